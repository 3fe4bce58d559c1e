"""The fraction of new rows that a 90% interval, quantile range or set covers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import hornbeam as hb

from . import populations
from .populations import Population
from .scores import fit_model

ROW_COUNT = 1_000
TEST_ROW_COUNT = 1_000
QUANTILE_FOREST = hb.RandomForestRegressor(keep_quantiles=True)
INTERVAL_CASES = {
    "`predict_interval`, forest": (hb.RandomForestRegressor(), populations.sample_regression),
    "`predict_interval`, forest, skewed": (hb.RandomForestRegressor(), populations.sample_skewed),
    "`predict_interval`, AutoForest, skewed": (
        hb.AutoForestRegressor(60),
        populations.sample_skewed,
    ),
    "`predict_quantiles`, forest": (QUANTILE_FOREST, populations.sample_regression),
    "`predict_quantiles`, forest, skewed": (QUANTILE_FOREST, populations.sample_skewed),
}
SET_CASES = {
    "`predict_set`, forest": hb.RandomForestClassifier(),
    "`predict_set`, AutoForest": hb.AutoForestClassifier(60),
}


def fit_and_sample(estimator: Any, population: Population, seed: int) -> tuple[Any, ...]:
    """Returns a fitted model, and new features and targets."""
    rng = np.random.default_rng(seed)
    model = fit_model(estimator, seed, *population(rng, ROW_COUNT))
    return model, *population(rng, TEST_ROW_COUNT)


def measure_interval_coverage(estimator: Any, population: Population, seed: int) -> list[float]:
    """Returns the coverage of all rows, and of each quintile of the prediction."""
    model, X, y = fit_and_sample(estimator, population, seed)
    if estimator is QUANTILE_FOREST:
        lower, upper = model.predict_quantiles(X, [0.05, 0.95]).T
    else:
        lower, upper = model.predict_interval(X, 0.9).T
    is_covered = ((lower <= y) & (y <= upper))[model.predict(X).argsort()]
    return [is_covered.mean(), *is_covered.reshape(5, -1).mean(axis=1)]


def measure_set_coverage(estimator: Any, seed: int) -> list[float]:
    """Returns the coverage of all rows, of the majority class and of the minority class."""
    model, X, y = fit_and_sample(estimator, populations.sample_imbalanced, seed)
    is_covered = model.predict_set(X, 0.9)[np.arange(len(y)), y.astype(int)]
    return [is_covered.mean(), is_covered[~y].mean(), is_covered[y].mean()]


def format_row(name: str, coverages: list[list[float]]) -> str:
    return f"| {name} | {' | '.join(f'{mean:.1%}' for mean in np.mean(coverages, axis=0))} |"


def format_rows(seeds: range) -> Iterator[str]:
    yield "| method | all rows | quintile 1 | 2 | 3 | 4 | 5 |\n|---|" + "--:|" * 6
    for name, case in INTERVAL_CASES.items():
        yield format_row(name, [measure_interval_coverage(*case, seed) for seed in seeds])
    yield "\n| method | all rows | 89% class | 11% class |\n|---|" + "--:|" * 3
    for name, estimator in SET_CASES.items():
        yield format_row(name, [measure_set_coverage(estimator, seed) for seed in seeds])
