"""Data-generating processes. Each returns independent rows, so a large sample gives the truth."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

type Sample = tuple[pl.DataFrame, NDArray[Any]]
type Population = Callable[[np.random.Generator, int], Sample]


def sample_features(rng: np.random.Generator, row_count: int) -> Sample:
    """Returns three signal columns and three noise columns, with the signal (variance near 2)."""
    X = pl.DataFrame(
        {
            "a": rng.normal(size=row_count),
            "b": rng.normal(size=row_count),
            "shop": rng.choice(["north", "south", "east"], row_count),
            "age": rng.integers(18, 80, row_count),
            "noise": rng.normal(size=row_count),
            "sparse": np.where(rng.random(row_count) < 0.3, np.nan, rng.normal(size=row_count)),
        }
    )
    return X, (X["a"] + 0.8 * X["b"] + (X["shop"] == "north")).to_numpy() - 1 / 3


def sample_regression(rng: np.random.Generator, row_count: int) -> Sample:
    X, signal = sample_features(rng, row_count)
    return X, signal + rng.normal(size=row_count)


def sample_skewed(rng: np.random.Generator, row_count: int) -> Sample:
    """A positive target whose spread grows with its mean, as a price's does."""
    X, signal = sample_features(rng, row_count)
    return X, np.exp(0.5 * signal + 0.4 * rng.normal(size=row_count))


def sample_dominant_cause(rng: np.random.Generator, row_count: int) -> Sample:
    """`size` explains 93% of the variance, and the other columns nearly all of the rest."""
    X, signal = sample_features(rng, row_count)
    size = rng.normal(size=row_count)
    return X.with_columns(size=size), 5 * size + signal + 0.2 * rng.normal(size=row_count)


def sample_balanced(rng: np.random.Generator, row_count: int) -> Sample:
    X, signal = sample_features(rng, row_count)
    return X, signal + rng.logistic(size=row_count) > 0


def sample_imbalanced(rng: np.random.Generator, row_count: int) -> Sample:
    """About 11% of the rows are positive."""
    X, signal = sample_features(rng, row_count)
    return X, signal + rng.logistic(size=row_count) > 2.7


def sample_discrete(rng: np.random.Generator, row_count: int) -> Sample:
    """There are 54 distinct feature vectors, so most new rows equal a training row."""
    values = rng.integers(0, [3, 3, 3, 2], (row_count, 4))
    X = pl.DataFrame(values, ["a", "b", "c", "d"], orient="row")
    return X, values[:, 0] - values[:, 1] + rng.logistic(size=row_count) > 0


def sample_random_labels(rng: np.random.Generator, row_count: int) -> Sample:
    return sample_features(rng, row_count)[0], rng.random(row_count) < 0.5


def add_trend(sample: Sample, days: NDArray[np.int64]) -> Sample:
    """Adds a `day` column, and a target that rises by 1 every 200 days."""
    X, y = sample
    return X.with_columns(day=pl.Series(days + 19_000).cast(pl.Date)), y + days / 200


def copy_rows(sample: Sample) -> Sample:
    """Returns each row twice."""
    X, y = sample
    return pl.concat([X, X]), np.r_[y, y]
