"""Inspection of a 40-tree random forest, on a test set a fifth the size of the training set.

The SHAP and Boruta cases have their own models. They run on one thread, as `shap` does.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble, inspection, metrics, tree

import hornbeam as hb

from .harness import SKLEARN, Case, import_if_installed
from .problems import ROW_COUNT, ROW_COUNTS, fit_model_pair, make_friedman

MAX_REFIT_ROWS = 2_000
SHAP_ROW_COUNTS = (1, 16, 256)
BACKGROUND_ROW_COUNT = 100


def generate_peer_cases(
    size_label: str, model: Any, peer_model: Any, X: Any, y: Any
) -> Iterator[Case]:
    shap = import_if_installed("shap")
    explainer = shap and shap.TreeExplainer(peer_model)
    peers = {"shap": partial(explainer.shap_values, X, approximate=True)} if shap else {}
    yield Case(f"path contributions, {size_label}", partial(hb.explain, model, X, "path"), peers)

    peers = {SKLEARN: partial(inspection.permutation_importance, peer_model, X, y, n_repeats=5)}
    yield Case(f"permutation importance, {size_label}", partial(hb.importance, model, X, y), peers)
    dependence = partial(hb.partial_dependence, model, X, 0)
    grid = {0: dependence().grid}
    brute = partial(
        inspection.partial_dependence, peer_model, X, [0], custom_values=grid, method="brute"
    )
    yield Case(f"partial_dependence, {size_label}", dependence, {SKLEARN: brute})

    def compute_scores() -> Any:
        predicted = peer_model.predict(X)
        scorers = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        return [score(y, predicted) for score in scorers]

    def compute_score_curve() -> Any:
        total = 0
        for count, member in enumerate(peer_model.estimators_, 1):
            total += member.predict(X)
            metrics.r2_score(y, total / count)

    yield Case(
        f"evaluate, {size_label}", partial(hb.evaluate, model, X, y), {SKLEARN: compute_scores}
    )
    yield Case(
        f"score_curve, {size_label}",
        partial(hb.score_curve, model, X, y),
        {SKLEARN: compute_score_curve},
    )
    peers = {SKLEARN: partial(tree.export_text, peer_model[0], max_depth=10)}
    yield Case(
        f"a tree as text, {size_label}", lambda: hb.view_tree(model).to_text(max_depth=10), peers
    )


def convert_to_shap_model(model: Any, tree_count: int, value_scale: float) -> dict[str, Any]:
    """Return the trees of a regressor in the dictionary format of `shap.TreeExplainer`."""
    trees = []
    for index in range(tree_count):
        nodes = hb.view_tree(model, index).arrays
        right = np.where(nodes["left"] < 0, -1, nodes["left"] + 1)
        trees.append(
            {
                "children_left": nodes["left"],
                "children_right": right,
                "children_default": right,
                "features": nodes["feature"],
                "thresholds": nodes["threshold"],
                "values": nodes["value"].reshape(len(right), 1) * value_scale,
                "node_sample_weight": nodes["weight"],
            }
        )
    return {"trees": trees}


def generate_shap_cases(
    model_label: str, model: Any, shap_model: dict[str, Any], X: Any, background: Any
) -> Iterator[Case]:
    methods = {}
    if shap := import_if_installed("shap"):
        create_explainer = partial(shap.TreeExplainer, shap_model, enable_experimental=True)
        methods = {
            "SHAP values": partial(create_explainer().shap_values, check_additivity=False),
            "SHAP interactions": create_explainer().shap_interaction_values,
            "interventional SHAP": partial(
                create_explainer(background).shap_values, check_additivity=False
            ),
        }
    options_by_kind: dict[str, dict[str, Any]] = {
        "SHAP values": {},
        "SHAP interactions": {"interactions": True},
        "interventional SHAP": {"background": background},
    }
    for kind, options in options_by_kind.items():
        for row_count in SHAP_ROW_COUNTS:
            rows = X[:row_count]
            yield Case(
                f"{kind} of {row_count} row{'s' * (row_count > 1)}, {model_label}",
                partial(hb.explain, model, rows, **options),
                {"shap": partial(methods[kind], rows)} if methods else {},
            )


def generate_shap_model_cases() -> Iterator[Case]:
    (X, y), (X_new, _) = make_friedman(ROW_COUNT), make_friedman(max(SHAP_ROW_COUNTS), seed=1)
    options: dict[str, Any] = {"random_state": 0, "n_jobs": 1}
    forest = hb.RandomForestRegressor(4, **options).fit(X, y)
    booster = hb.GradientBoostingRegressor(100, early_stopping=False, **options).fit(X, y)
    for label, model, shap_model in (
        ("4 full-depth trees", forest, convert_to_shap_model(forest, 4, 1 / 4)),
        ("100 boosted trees", booster, convert_to_shap_model(booster, 100, 1)),
    ):
        yield from generate_shap_cases(label, model, shap_model, X_new, X[:BACKGROUND_ROW_COUNT])


def create_boruta_case() -> Case:
    """A wide table with 20 relevant columns. Both forests have 100 trees."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 1000)), np.arange(80) % 4
    X[:, :20] += 2 * (y[:, None] == np.arange(20) % 4)
    model = hb.RandomForestClassifier(100, random_state=0, n_jobs=1).fit(X, y)
    peers = {}
    if boruta := import_if_installed("boruta"):
        selector = boruta.BorutaPy(ensemble.RandomForestClassifier(), 100, random_state=0)
        peers["boruta"] = partial(selector.fit, X, y)
    task = partial(hb.select_features, model, X, y, method="boruta")
    return Case("Boruta, 80 rows by 1,000 columns", task, peers)


def generate_standalone_cases(
    size_label: str, model: Any, X: Any, y: Any, X_new: Any
) -> Iterator[Case]:
    tasks = {
        "neighbors": partial(hb.neighbors, model, X, X_new),
        "shift": partial(hb.shift, model, X_new),
        "drift": partial(hb.drift, X, X_new),
        "redundancy": partial(hb.redundancy, X),
        "best_splits": partial(hb.best_splits, X, y),
        "report": partial(hb.report, model, X, y),
    }
    for name, task in tasks.items():
        yield Case(f"{name}, {size_label}", task)


def generate_refit_cases(n_rows: int) -> Iterator[Case]:
    X, y = make_friedman(n_rows)
    model = hb.RandomForestRegressor(40, random_state=0).fit(X, y)
    tasks = {
        "select_features": partial(hb.select_features, model, X, y),
        "drop-column importance": partial(hb.importance, model, X, y, "drop_column"),
        "baselines": partial(hb.baselines, X, y),
    }
    for name, task in tasks.items():
        yield Case(f"{name}, {n_rows:,} rows", task)


def generate_cases() -> Iterator[Case]:
    for n_rows in ROW_COUNTS:
        (X, y), (X_new, y_new) = make_friedman(n_rows), make_friedman(n_rows // 5, seed=1)
        model, peer_model = fit_model_pair("RandomForestRegressor", X, y, n_estimators=40)
        yield from generate_peer_cases(f"{n_rows:,} rows", model, peer_model, X_new, y_new)
        yield from generate_standalone_cases(f"{n_rows:,} rows", model, X, y, X_new)
        yield from generate_refit_cases(min(n_rows, MAX_REFIT_ROWS))
    yield from generate_shap_model_cases()
    yield create_boruta_case()
