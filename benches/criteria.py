"""Each criterion and tree parameter: one tree or ten, fitted to 10,000 rows by 20 columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .harness import SKLEARN, Case
from .problems import (
    bin_target,
    make_friedman,
    make_method_case,
    make_model_pair,
    make_sparse_problem,
)

FEATURE_COUNT = 20
# scikit-learn's substitutes for the criteria that it lacks.
NEAREST_CRITERIA = {"std": "squared_error", "gain_ratio": "entropy"}


def generate_variants() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each case's class, kind of target and parameters."""
    for family in ("DecisionTree", "RandomForest", "ExtraTrees"):
        regressor, classifier = f"{family}Regressor", f"{family}Classifier"
        for criterion in ("squared_error", "absolute_error", "poisson", "std"):
            yield regressor, "numbers", {"criterion": criterion}
        for criterion in ("gini", "log_loss", "gain_ratio"):
            yield classifier, "classes", {"criterion": criterion}
        yield regressor, "3 numbers", {}
        yield classifier, "3 classes", {}
    yield "DecisionTreeClassifier", "classes", {"max_depth": 1}
    yield "DecisionTreeClassifier", "classes", {"max_depth": 5}
    yield "DecisionTreeRegressor", "numbers", {"splitter": "random"}
    for parameters in (
        {"max_leaf_nodes": 256},
        {"min_impurity_decrease": 1e-3},
        {"min_weight_fraction_leaf": 1e-3},
        {"ccp_alpha": 1e-3},
        {"monotonic_cst": [0, 0, 0, 1, 1] + [0] * (FEATURE_COUNT - 5)},
    ):
        yield "RandomForestRegressor", "numbers", parameters
    for class_weight in ("balanced", "balanced_subsample"):
        yield "RandomForestClassifier", "classes", {"class_weight": class_weight}


def generate_cases() -> Iterator[Case]:
    X, y = make_friedman(10_000, FEATURE_COUNT)
    y_multioutput = np.column_stack([y, y * X[:, 5], y * X[:, 6]])
    targets = {
        "numbers": y,
        "classes": bin_target(y),
        "3 numbers": y_multioutput,
        "3 classes": y_multioutput > np.median(y_multioutput, axis=0),
    }
    for name, target, parameters in generate_variants():
        labels = [k if isinstance(v, list) else f"{k}={v}" for k, v in parameters.items()]
        title = ", ".join([name, *labels] + ["3 outputs"] * target[0].isdigit())
        trees = {} if name.startswith("Decision") else {"n_estimators": 10}
        model, peers = make_model_pair(name, **parameters, **trees)
        if nearest := NEAREST_CRITERIA.get(model.criterion):
            peers = {f"none; its {nearest}": peers[SKLEARN].set_params(criterion=nearest)}
        yield make_method_case(title, model, peers, "fit", X, targets[target])
    for n_columns, density in ((500, 0.02), (5_000, 0.005)):
        X, y = make_sparse_problem(4_000, n_columns, density)
        for name in ("RandomForestClassifier", "ExtraTreesClassifier", "RandomForestRegressor"):
            trees, target = (2, y) if name.endswith("Regressor") else (10, bin_target(y))
            title = f"{name}, {trees} trees, sparse 4,000 by {n_columns:,}"
            yield make_method_case(
                title, *make_model_pair(name, n_estimators=trees), "fit", X, target
            )
