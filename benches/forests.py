"""Default 100-tree forests beside the fastest peers, which are configured for the same depth."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, make_classification

from .harness import Case, import_if_installed
from .problems import (
    ROW_COUNT,
    make_fit_and_predict_cases,
    make_friedman,
    make_model_pair,
    make_raw_table,
)

PREDICTED_ROWS = 50_000


def generate_problems() -> Iterator[tuple[str, Any, Any]]:
    yield "Friedman", *make_friedman(ROW_COUNT)
    yield "clusters", *make_classification(ROW_COUNT, 30, n_informative=10, random_state=0)
    table, y = make_raw_table(50_000, 6, 8)
    codes = table.apply(lambda column: column.factorize(sort=True)[0])
    yield "codes", codes.to_numpy(), (y > 0).astype(int)
    yield "digits", *load_digits(return_X_y=True)


def make_competing_models(classify: bool, n_columns: int) -> tuple[Any, dict[str, Any]]:
    name = "RandomForestClassifier" if classify else "RandomForestRegressor"
    model, peers = make_model_pair(name)
    if intelex := import_if_installed("sklearnex.ensemble"):
        peers["scikit-learn-intelex"] = getattr(intelex, name)(n_jobs=-1, random_state=0)
    if fast := import_if_installed("fastforest"):
        peers["fastforest"] = (fast.FastForestClassifier if classify else fast.FastForest)(
            n_trees=100,
            max_features=int(n_columns**0.5) / n_columns if classify else 1.0,
            min_node_size=2,
            replacement=True,
            bootstrap_max=None,
            target_statistics=False,
            seed=0,
        )
    return model, peers


def generate_cases() -> Iterator[Case]:
    for name, X, y in generate_problems():
        X = np.ascontiguousarray(X, np.float32)
        batch = X[np.random.default_rng(0).integers(len(X), size=PREDICTED_ROWS)]
        models = make_competing_models(y.dtype.kind != "f", X.shape[1])
        yield from make_fit_and_predict_cases(
            f"{name}, {len(X):,} by {X.shape[1]}", *models, X, y, batch
        )
