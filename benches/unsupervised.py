"""`IsolationForest` and `ForestImputer`: time and error. Both libraries get the same parameters."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score

import hornbeam as hb

from .harness import SKLEARN, Case

ISOLATION_SHAPES = ((1_000, 10), (20_000, 200), (300_000, 20))
IMPUTER_SHAPES = ((300, 6), (5_000, 8))
AUC_SEED_COUNT = 10
# scikit-learn's defaults, 100 trees and 10 iterations, would take minutes.
IMPUTER_TREE_COUNT, IMPUTER_ITERATION_COUNT = 30, 3


def make_anomalies(n_rows: int, n_columns: int) -> tuple[Any, Any]:
    """Return normal rows, of which 2% have twice the spread in a third of the columns."""
    rng = np.random.default_rng(0)
    X, is_anomaly = rng.standard_normal((n_rows, n_columns), np.float32), rng.random(n_rows) < 0.02
    X[is_anomaly, : n_columns // 3] *= 2
    return X, is_anomaly


def compute_mean_auc(estimator_class: Any, X: Any, is_anomaly: Any) -> float:
    """Return the AUC in percent on up to 20,000 rows, averaged over seeds."""
    models = (estimator_class(random_state=seed).fit(X) for seed in range(AUC_SEED_COUNT))
    scores = (-model.score_samples(X[:20_000]) for model in models)
    return 100 * float(np.mean([roc_auc_score(is_anomaly[:20_000], each) for each in scores]))


def generate_isolation_cases(n_rows: int, n_columns: int) -> Iterator[Case]:
    (X, is_anomaly), shape = make_anomalies(n_rows, n_columns), f"{n_rows:,} x {n_columns}"
    model, peer = hb.IsolationForest(), ensemble.IsolationForest()
    parallel_peer = ensemble.IsolationForest(n_jobs=-1)
    fit_peers = {
        SKLEARN: partial(peer.fit, X),
        f"{SKLEARN}, n_jobs=-1": partial(parallel_peer.fit, X),
    }
    yield Case(f"IsolationForest fit, {shape}", partial(model.fit, X), fit_peers)
    yield Case(
        f"IsolationForest score_samples, {shape}",
        partial(model.fit(X).score_samples, X),
        {SKLEARN: partial(peer.fit(X).score_samples, X)},
    )
    yield Case(
        f"IsolationForest AUC, {shape}",
        partial(compute_mean_auc, hb.IsolationForest, X, is_anomaly),
        {SKLEARN: partial(compute_mean_auc, ensemble.IsolationForest, X, is_anomaly)},
        unit="%",
    )


def generate_imputer_cases(n_rows: int, n_columns: int) -> Iterator[Case]:
    rng, shape = np.random.default_rng(0), f"{n_rows:,} x {n_columns}"
    X = np.tanh(rng.normal(size=(n_rows, 3)) @ rng.normal(size=(3, n_columns)))
    X += 0.2 * rng.normal(size=X.shape)
    is_missing = rng.random(X.shape) < 0.2
    params = {"max_iter": IMPUTER_ITERATION_COUNT, "random_state": 0}
    forest = ensemble.RandomForestRegressor(IMPUTER_TREE_COUNT, n_jobs=-1, random_state=0)
    imputers = {
        "hornbeam": hb.ForestImputer(IMPUTER_TREE_COUNT, **params),
        SKLEARN: IterativeImputer(forest, **params),
    }
    filled = {}

    def impute_table(name: str) -> None:
        filled[name] = imputers[name].fit_transform(np.where(is_missing, np.nan, X))

    def compute_rmse(name: str) -> float:
        if name not in filled:
            impute_table(name)
        return float(np.sqrt(np.mean((filled[name] - X)[is_missing] ** 2)))

    for label, task, unit in (
        ("fit_transform", impute_table, None),
        ("error", compute_rmse, "RMSE"),
    ):
        peers = {SKLEARN: partial(task, SKLEARN)}
        yield Case(f"ForestImputer {label}, {shape}", partial(task, "hornbeam"), peers, unit)


def generate_cases() -> Iterator[Case]:
    for shape in ISOLATION_SHAPES:
        yield from generate_isolation_cases(*shape)
    for shape in IMPUTER_SHAPES:
        yield from generate_imputer_cases(*shape)
