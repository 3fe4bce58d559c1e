"""The methods of a fitted 40-tree random forest, on a test set as large as the training set."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import hornbeam as hb

from .harness import SKLEARN, Case, import_if_installed
from .problems import ROW_COUNTS, bin_target, fit_model_pair, make_friedman, make_method_case

TREE_COUNT = 40
QUANTILES = [0.05, 0.5, 0.95]


def generate_regressor_cases(
    size_label: str, X: Any, y: Any, X_new: Any, y_new: Any
) -> Iterator[Case]:
    model, peer_model = fit_model_pair("RandomForestRegressor", X, y, n_estimators=TREE_COUNT)
    peers = {SKLEARN: peer_model}

    def predict_per_tree() -> Any:
        return np.column_stack([tree.predict(X_new) for tree in peer_model.estimators_])

    yield make_method_case(
        f"predict, one row, model of {size_label}", model, peers, "predict", X_new[:1]
    )
    yield make_method_case(f"score, {size_label}", model, peers, "score", X_new, y_new)
    for method in ("apply", "decision_path"):
        yield make_method_case(f"{method}, {size_label}", model, peers, method, X_new)
    yield Case(
        f"predict_trees, {size_label}",
        partial(model.predict_trees, X_new),
        {SKLEARN: predict_per_tree},
    )
    std_peers = {SKLEARN: lambda: predict_per_tree().std(axis=1)}
    yield Case(f"predict_std, {size_label}", partial(model.predict_std, X_new), std_peers)
    yield make_method_case(f"predict_interval, {size_label}", model, {}, "predict_interval", X_new)
    yield Case(f"merge, {size_label}", partial(hb.merge, [model, model]))


def generate_export_cases(size_label: str, X: Any, y: Any) -> Iterator[Case]:
    model, peer_model = fit_model_pair("RandomForestRegressor", X, y, n_estimators=4)
    size_label = f"4 trees, {size_label}"
    yield make_method_case(f"to_sklearn, {size_label}", model, {}, "to_sklearn")
    if treelite := import_if_installed("treelite"):
        peer = {"Treelite": partial(treelite.sklearn.import_model, peer_model)}
        yield Case(f"to_treelite, {size_label}", model.to_treelite, peer)
    if skl2onnx := import_if_installed("skl2onnx"):
        peer = {"skl2onnx": partial(skl2onnx.to_onnx, peer_model, X[:1])}
        yield Case(f"to_onnx, {size_label}", model.to_onnx, peer)


def generate_classifier_cases(size_label: str, X: Any, y: Any, X_new: Any) -> Iterator[Case]:
    model, peer_model = fit_model_pair(
        "RandomForestClassifier", X, bin_target(y), n_estimators=TREE_COUNT
    )
    for method in ("predict_proba", "predict_log_proba"):
        yield make_method_case(
            f"{method}, {size_label}", model, {SKLEARN: peer_model}, method, X_new
        )
    yield make_method_case(f"predict_set, {size_label}", model, {}, "predict_set", X_new)


def generate_quantile_cases(size_label: str, X: Any, y: Any, X_new: Any) -> Iterator[Case]:
    model, peers = hb.RandomForestRegressor(TREE_COUNT, keep_quantiles=True).fit(X, y), {}
    if library := import_if_installed("quantile_forest"):
        peer_model = library.RandomForestQuantileRegressor(TREE_COUNT, n_jobs=-1).fit(X, y)
        peers["quantile-forest"] = partial(peer_model.predict, X_new, QUANTILES)
    yield Case(
        f"predict_quantiles, {size_label}", lambda: model.predict_quantiles(X_new, QUANTILES), peers
    )


def generate_cases() -> Iterator[Case]:
    for n_rows in ROW_COUNTS:
        (X, y), (X_new, y_new) = make_friedman(n_rows), make_friedman(n_rows, seed=1)
        size_label = f"{n_rows:,} rows"
        yield from generate_regressor_cases(size_label, X, y, X_new, y_new)
        yield from generate_classifier_cases(size_label, X, y, X_new)
        yield from generate_export_cases(size_label, X, y)
        yield from generate_quantile_cases(size_label, X, y, X_new)
