"""`monotonic_cst` and `class_weight` in boosting and in AutoForest."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone, is_classifier

import hornbeam as hb

BOOSTING_PARAMS = {"n_estimators": 30, "learning_rate": 0.3, "early_stopping": False}


@pytest.mark.parametrize(
    "estimator",
    [
        *(
            hb.GradientBoostingRegressor(loss=loss, reg_lambda=10, **BOOSTING_PARAMS)
            for loss in ("squared_error", "absolute_error", "huber", "quantile", "poisson")
        ),
        hb.GradientBoostingClassifier(**BOOSTING_PARAMS),
        hb.AutoForestRegressor(30),
        hb.AutoForestClassifier(30),
    ],
    ids=lambda estimator: f"{type(estimator).__name__}-{getattr(estimator, 'loss', '')}",
)
def test_predictions_are_monotonic_in_numbers_and_dates(estimator):
    rng = np.random.default_rng(0)
    x, days, other = rng.uniform(size=400), rng.integers(0, 900, 400), rng.uniform(size=400)
    X = pd.DataFrame(
        {"x": x, "day": np.datetime64("2024-01-01") + days.astype("m8[D]"), "other": other}
    )
    y = 9 + 4 * x + np.sin(20 * x) - days / 300 + (days % 7 > 4) + 3 * other + rng.normal(size=400)
    model = clone(estimator).set_params(monotonic_cst={"x": 1, "day": -1}, random_state=0)
    model.fit(X, y > 11 if is_classifier(model) else y)
    assert getattr(model, "correction_", True)
    for column, direction in (("x", 1), ("day", -1)):
        grid = X.loc[np.repeat(np.arange(15), 400)]
        grid[column] = np.tile(np.sort(X[column]), 15)
        values = model.predict_proba(grid)[:, 1] if is_classifier(model) else model.predict(grid)
        steps = direction * np.diff(values.reshape(15, 400))
        assert steps.min() >= -1e-12
        assert steps.sum(axis=1).mean() > 0.2


@pytest.mark.parametrize(
    "estimator", [hb.GradientBoostingClassifier(max_depth=2), hb.AutoForestClassifier(40)]
)
@pytest.mark.parametrize("class_weight", ["balanced", {True: 3}])
def test_class_weights_multiply_the_odds(estimator, class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    log_odds = X[:, 0] - (2 if class_weight == "balanced" else 0)
    y = rng.uniform(size=3000) < expit(log_odds)
    ratio = (~y).sum() / y.sum() if class_weight == "balanced" else 3
    model = clone(estimator).set_params(class_weight=class_weight, random_state=0)
    probabilities = model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert np.abs(probabilities - expit(log_odds[2000:] + np.log(ratio))).mean() < 0.07
    if hasattr(model, "oob_score_"):
        accuracy = (model.oob_decision_function_.argmax(axis=1) == y[:2000]).mean()
        assert model.oob_score_ == pytest.approx(accuracy)


@pytest.mark.parametrize("estimator", [hb.GradientBoostingClassifier, hb.AutoForestClassifier])
def test_constraints_require_two_classes(estimator):
    with pytest.raises(ValueError, match="not supported with multiclass"):
        estimator(monotonic_cst=[1]).fit([[0], [1], [2]], [0, 1, 2])
