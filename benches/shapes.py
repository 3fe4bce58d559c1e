"""Unusual tables and parameters for a random forest: 10 trees on 20,000 rows, unless named."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from .harness import SKLEARN, Case
from .problems import (
    ROW_COUNT,
    bin_target,
    make_fit_and_predict_cases,
    make_friedman,
    make_model_pair,
    make_sparse_problem,
)


def generate_shapes() -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    rng = np.random.default_rng(0)
    X, y = make_friedman(80, 20_000)
    yield "80 by 20,000, numbers", X, y, {}
    yield "80 by 20,000, classes, 100 trees", X, bin_target(y), {"n_estimators": 100}
    X, y = make_friedman(ROW_COUNT, 100)
    yield "95 of 100 columns binary", np.hstack([X[:, :5], X[:, 5:] < 0.1]), bin_target(y), {}
    X, y = make_friedman(ROW_COUNT)
    yield "500 classes", X, bin_target(y, 500), {}
    yield "a class of 0.5%", X, (y > np.quantile(y, 0.995)).astype(int), {}
    yield "80% of values missing", np.where(rng.random(X.shape) < 0.8, np.nan, X), y, {}
    yield "sorted input", np.sort(X, axis=0), np.sort(y), {}
    yield "one column", X[:, :1].copy(), y, {}
    yield "a heavy-tailed target", X, np.exp(y), {}
    yield "float64 in column order", np.asfortranarray(X + rng.random(X.shape) / 1e6), y, {}
    X_sparse, y_sparse = make_sparse_problem(5_000, 5_000, 0.005)
    yield "sparse, 5,000 by 5,000", X_sparse, bin_target(y_sparse), {}
    yield "depth 3, 100 trees", X, bin_target(y), {"max_depth": 3, "n_estimators": 100}
    yield "leaves of 500 rows", X, y, {"min_samples_leaf": 500}
    yield "one tree", X, y, {"n_estimators": 1}
    yield "2,000 trees, 500 rows", X[:500], y[:500], {"n_estimators": 2_000}


def generate_high_cardinality_cases() -> Iterator[Case]:
    X, y = make_friedman(100_000, 5)
    ids = np.random.default_rng(0).permutation(len(y)) % 50_000
    table = pd.DataFrame(X).add_prefix("x").assign(id=[f"id{each}" for each in ids])
    model, peers = make_model_pair("RandomForestRegressor", n_estimators=10)
    encoder = make_column_transformer((OrdinalEncoder(), ["id"]), remainder="passthrough")
    peers = {SKLEARN: make_pipeline(encoder, peers[SKLEARN])}
    yield from make_fit_and_predict_cases("50,000 categories, 100,000 rows", model, peers, table, y)


def generate_cases() -> Iterator[Case]:
    for name, X, y, parameters in generate_shapes():
        estimator = "RandomForestRegressor" if y.dtype.kind == "f" else "RandomForestClassifier"
        yield from make_fit_and_predict_cases(
            name, *make_model_pair(estimator, **{"n_estimators": 10} | parameters), X, y
        )
    yield from generate_high_cardinality_cases()
