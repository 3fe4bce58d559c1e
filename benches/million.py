"""A million rows by 10 columns. Forests have two trees, so that the peer is affordable."""

from collections.abc import Iterator
from functools import partial

import hornbeam as hb

from .harness import Case
from .problems import (
    bin_target,
    make_fit_and_predict_cases,
    make_frames,
    make_friedman,
    make_method_case,
    make_model_pair,
    make_target,
)

ESTIMATORS = {
    "RandomForestRegressor": {"n_estimators": 2},
    "ExtraTreesClassifier": {"n_estimators": 2},
    "DecisionTreeClassifier": {"max_depth": 4},
}


def generate_cases() -> Iterator[Case]:
    X, y = make_friedman(1_000_000)
    for name, parameters in ESTIMATORS.items():
        title = name + ", depth 4" * ("max_depth" in parameters)
        yield from make_fit_and_predict_cases(
            title, *make_model_pair(name, **parameters), X, make_target(name, y)
        )
    for library, table in make_frames(X).items():
        models = make_model_pair("RandomForestClassifier", n_estimators=2)
        yield from make_fit_and_predict_cases(
            f"RandomForestClassifier, {library}", *models, table, bin_target(y)
        )
    boosting = hb.GradientBoostingRegressor(10, early_stopping=False, random_state=0)
    yield make_method_case("GradientBoostingRegressor, 10 rounds: fit", boosting, {}, "fit", X, y)
    yield Case("best_splits", partial(hb.best_splits, X, y))
    model = hb.RandomForestRegressor(10, max_samples=20_000, random_state=0).fit(X, y)
    for function in (hb.evaluate, hb.score_curve, hb.importance):
        yield Case(f"{function.__name__}, 10 trees", partial(function, model, X, y))
    yield Case("partial_dependence, 10 trees", partial(hb.partial_dependence, model, X, 0))
    yield Case("shift", partial(hb.shift, model, X))
