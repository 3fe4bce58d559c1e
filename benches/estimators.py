"""Every estimator on a small and a medium table, as an array and as frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn import ensemble
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import hornbeam as hb

from .harness import SKLEARN, Case, import_if_installed
from .problems import (
    ROW_COUNT,
    ROW_COUNTS,
    bin_target,
    make_fit_and_predict_cases,
    make_frames,
    make_friedman,
    make_method_case,
    make_model_pair,
    make_target,
)

KINDS = ("Regressor", "Classifier")
BOOSTING = {"n_estimators": 20, "learning_rate": 0.1, "max_depth": 6, "subsample": 1.0}
GRID = {"max_features": [0.33, 1.0], "min_samples_leaf": [1, 5]}


def generate_boosting_cases(size_label: str, X: Any, y: Any) -> Iterator[Case]:
    """scikit-learn's and this XGBoost's splits are exact. LightGBM's and hornbeam's are binned."""
    parameters = BOOSTING | {"max_features": 1.0, "min_samples_leaf": 1, "early_stopping": False}
    model = hb.GradientBoostingRegressor(**parameters)
    peers = {SKLEARN: ensemble.GradientBoostingRegressor(**BOOSTING)}
    if xgboost := import_if_installed("xgboost"):
        peers["XGBoost, exact"] = xgboost.XGBRegressor(**BOOSTING, tree_method="exact")
    if lightgbm := import_if_installed("lightgbm"):
        peers["LightGBM, binned"] = lightgbm.LGBMRegressor(
            **BOOSTING, num_leaves=64, min_child_samples=1, verbose=-1
        )
    yield from make_fit_and_predict_cases(
        f"GradientBoostingRegressor, {size_label}", model, peers, X, y
    )
    model = hb.GradientBoostingClassifier(**parameters)
    peers = {SKLEARN: ensemble.GradientBoostingClassifier(**BOOSTING)}
    yield from make_fit_and_predict_cases(
        f"GradientBoostingClassifier, {size_label}", model, peers, X, bin_target(y, 2)
    )


def generate_search_cases(size_label: str, X: Any, y: Any) -> Iterator[Case]:
    for kind in KINDS:
        auto = getattr(hb, f"AutoForest{kind}")(random_state=0)
        yield from make_fit_and_predict_cases(
            f"AutoForest{kind}, {size_label}", auto, {}, X, make_target(kind, y)
        )
    model, peers = make_model_pair("RandomForestRegressor", n_estimators=10)
    search = GridSearchCV(peers[SKLEARN], GRID, cv=3)
    tune = partial(hb.tune, model, X, y, GRID)
    yield Case(f"tune, {size_label}", tune, {"GridSearchCV, 3 folds": partial(search.fit, X, y)})


def generate_cases() -> Iterator[Case]:
    for n_rows in ROW_COUNTS:
        (X, y), size_label = make_friedman(n_rows), f"{n_rows:,} rows"
        trees = {"n_estimators": 20 if n_rows == ROW_COUNT else 100}
        for family in ("RandomForest", "ExtraTrees", "DecisionTree"):
            for name in (family + kind for kind in KINDS):
                models = make_model_pair(name, **({} if family == "DecisionTree" else trees))
                yield from make_fit_and_predict_cases(
                    f"{name}, {size_label}", *models, X, make_target(name, y)
                )
        if n_rows < ROW_COUNT:  # Only a small tree finds surrogate splits by default.
            model, peers = make_model_pair("DecisionTreeClassifier")
            name = f"DecisionTreeClassifier, {size_label}, keep_surrogates=False: fit"
            yield make_method_case(
                name, model.set_params(keep_surrogates=False), peers, "fit", X, bin_target(y)
            )
        for library, table in make_frames(X).items():
            models = make_model_pair("RandomForestClassifier", **trees)
            name = f"RandomForestClassifier, {size_label}, {library}"
            yield from make_fit_and_predict_cases(name, *models, table, bin_target(y))
        stump = {"a scikit-learn stump": DecisionTreeClassifier(max_depth=1)}
        name = f"OneRClassifier, {size_label}"
        yield from make_fit_and_predict_cases(name, hb.OneRClassifier(), stump, X, bin_target(y))
        yield from generate_boosting_cases(size_label, X, y)
        yield from generate_search_cases(size_label, X, y)
