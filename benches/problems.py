"""Generated data, and pairs of models with the same parameters."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import ensemble, tree

import hornbeam as hb

from .harness import SKLEARN, Case

ROW_COUNT = 20_000
ROW_COUNTS = (150, ROW_COUNT)


def make_friedman(n_rows: int, n_columns: int = 10, seed: int = 0) -> tuple[Any, Any]:
    """Friedman's first problem, with float32 features and a positive target."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns), np.float32)
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    return X, np.abs(y + 5 * X[:, 4] + rng.standard_normal(n_rows))


def make_sparse_problem(n_rows: int, n_columns: int, density: float) -> tuple[Any, Any]:
    """A sparse matrix, and a target that is linear in it."""
    rng = np.random.default_rng(0)
    shape = (n_rows, n_columns)
    X = sparse.random_array(shape, density=density, format="csr", dtype="f", rng=rng)
    return X, X @ rng.normal(size=n_columns)


def bin_target(y: Any, count: int = 3) -> Any:
    """Return `count` equal-frequency bins of the target, as classes."""
    return np.digitize(y, np.quantile(y, np.arange(1, count) / count))


def make_target(estimator: str, y: Any) -> Any:
    return bin_target(y) if estimator.endswith("Classifier") else y


def make_frames(X: Any) -> dict[str, Any]:
    table = pd.DataFrame(X).add_prefix("x")
    return {"pandas": table, "Polars": pl.from_pandas(table)}


def make_raw_table(
    n_rows: int, numeric_count: int, string_count: int, date_count: int = 0
) -> tuple[pd.DataFrame, Any]:
    """Return a mixed table. String columns have 3 to 700 categories and 5% missing values."""
    rng = np.random.default_rng(0)
    X, y = {}, rng.normal(size=n_rows)
    for index in range(numeric_count):
        X[f"number{index}"] = values = rng.normal(size=n_rows).round(1)
        y += values / (1 + index)
    for index in range(string_count):
        category_count = (3, 5, 12, 60, 700)[index % 5]
        codes = (category_count * rng.random(n_rows) ** 3).astype(int)
        categories = np.array([f"category {code}" for code in range(category_count)], object)
        X[f"text{index}"] = np.where(rng.random(n_rows) < 0.05, np.array(None), categories[codes])
        y += rng.normal(size=category_count)[codes] / (1 + index)
    for index in range(date_count):
        X[f"date{index}"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, n_rows).astype(
            "m8[D]"
        )
    return pd.DataFrame(X), y


def make_model_pair(estimator: str, **parameters: Any) -> tuple[Any, dict[str, Any]]:
    """hornbeam's estimator, and scikit-learn's as its peer, each on all the cores it can use."""
    model = getattr(hb, estimator)(random_state=0, **parameters)
    if hasattr(tree, estimator):
        return model, {SKLEARN: getattr(tree, estimator)(random_state=0, **parameters)}
    return model, {SKLEARN: getattr(ensemble, estimator)(random_state=0, n_jobs=-1, **parameters)}


def fit_model_pair(estimator: str, X: Any, y: Any, **parameters: Any) -> tuple[Any, Any]:
    """hornbeam's model and scikit-learn's."""
    model, peers = make_model_pair(estimator, **parameters)
    return model.fit(X, y), peers[SKLEARN].fit(X, y)


def make_method_case(
    name: str, model: Any, peers: dict[str, Any], method: str, *arguments: Any
) -> Case:
    """The same call on every model."""
    tasks = {peer: partial(getattr(model, method), *arguments) for peer, model in peers.items()}
    return Case(name, partial(getattr(model, method), *arguments), tasks)


def make_fit_and_predict_cases(
    name: str, model: Any, peers: dict[str, Any], X: Any, y: Any, X_new: Any = None
) -> Iterator[Case]:
    yield make_method_case(f"{name}: fit", model, peers, "fit", X, y)
    if hasattr(model, "n_features_in_"):  # The fit may not be among the selected cases.
        yield make_method_case(
            f"{name}: predict", model, peers, "predict", X if X_new is None else X_new
        )
