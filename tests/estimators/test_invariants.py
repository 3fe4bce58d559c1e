"""Invariants on invalid and extreme input that hold for every estimator."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import hornbeam as hb

STEPS = np.arange(4)
MODELS = [
    hb.ExtraTreesRegressor(3, random_state=0),
    hb.ExtraTreesClassifier(3, random_state=0),
    hb.DecisionTreeRegressor(random_state=0),
    hb.DecisionTreeClassifier(random_state=0),
    hb.OneRClassifier(),
    hb.GradientBoostingRegressor(3, random_state=0),
    hb.GradientBoostingClassifier(3, random_state=0),
    hb.AutoForestRegressor(3, random_state=0),
    hb.AutoForestClassifier(3, random_state=0),
]
parametrize_models = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__
)


def predict_values(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@parametrize_models
def test_invalid_data_raises_and_keeps_the_previous_fit(model):
    valid = {"X": STEPS[:, None], "y": STEPS // 2}
    model = clone(model).fit(**valid)
    previous_predictions = predict_values(model, valid["X"])
    for arguments, message in [
        ({"y": [0, np.nan, 1, 1]}, "y holds NaN"),
        ({"y": [0, np.inf, 1, 1]}, "infinity"),
        ({"y": [0, 1]}, "4 rows, but y has 2"),
        ({"X": np.empty((0, 1)), "y": []}, "0 sample"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"sample_weight": [0, 0, 0, 0]}, "zero in every row"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(**valid | arguments)
    assert_array_equal(predict_values(model, valid["X"]), previous_predictions)
    assert model.predict(valid["X"][:0]).shape == (0,)


@parametrize_models
def test_equal_weights_and_zero_weight_rows_do_not_change_predictions(model, classification_data):
    X, y = classification_data[0][:90], classification_data[1][:90]
    is_kept = np.arange(len(X)) % 3 > 0
    expected = predict_values(clone(model).fit(X[is_kept], y[is_kept]), X)
    for weight in (1e-300, 1, 1e300):
        weighted = clone(model).fit(X, np.where(is_kept, y, 2 - y), is_kept * weight)
        assert_allclose(predict_values(weighted, X), expected, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        *MODELS[:4],
        hb.DecisionTreeRegressor(criterion="absolute_error"),
        hb.GradientBoostingRegressor(1, learning_rate=1, reg_lambda=0, subsample=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_adjacent_and_extreme_values_are_separated(model, reload_model):
    extremes = [-np.inf, 1.2e308, 1.6e308, np.inf]
    for x in (1.7e9 + STEPS, 2**60 + STEPS, STEPS * 5e-324, 1 + STEPS * 2.0**-52, extremes):
        X = np.reshape(x, (-1, 1))
        assert_allclose(reload_model(clone(model).fit(X, STEPS)).predict(X), STEPS, atol=1e-12)


def test_very_deep_tree_can_be_pickled_and_inspected():
    X, y = np.arange(20_000)[:, None], np.arange(20_000) % 2
    model = pickle.loads(pickle.dumps(hb.DecisionTreeClassifier().fit(X, y)))
    assert model.get_depth() > 10_000
    for method in ("shap", "path"):
        result = hb.explain(model, X[[0, -1]], method)
        assert_allclose(result.base + result.values.sum(axis=1), np.eye(2), atol=1e-9)
    assert_array_equal(hb.partial_dependence(model, X[:3], 0, grid=[8, 9]).average, np.eye(2))
    assert hb.view_tree(model).to_text(max_depth=2)


def test_absolute_error_on_100_000_weighted_rows():
    """Recomputing the medians for each threshold would take hours."""
    rng, x = np.random.default_rng(0), np.arange(100_000)
    model = hb.DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    model.fit(x[:, None], 10 * (x >= 70_000) + rng.random(len(x)), rng.random(len(x)))
    assert model.tree_.threshold[0] == 69_999.5


def test_unique_id_has_no_importance():
    rng = np.random.default_rng(0)
    X = {"id": [f"id{row}" for row in range(2000)], "noise": rng.random(2000)}
    y = rng.integers(0, 2, 2000)
    model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
    assert_allclose(hb.importance(model, X, y).importance, 0, atol=0.04)


@pytest.mark.parametrize("scale", [1e-200, 1e-100, 1e100, 1e200])
def test_importances_are_correct_or_raise_at_extreme_target_scales(scale, regression_data):
    X, y = regression_data[0], regression_data[1] * scale
    model = hb.RandomForestRegressor(5, random_state=0).fit(X, y)
    for options in ({"method": "shap"}, {"metric": "mae"}):
        result = hb.importance(model, X, y, **options)
        assert result.feature[0] == "x0"
        assert 0 < result.stderr[0] < result.importance[0] < 10 * scale
    if 1e-140 < scale < 1e140:
        result = hb.importance(model, X, y)
        assert 0 < result.stderr[0] < 1 < result.importance[0] < 2.5
    else:
        with pytest.raises(ValueError, match="rescale y"):
            hb.importance(model, X, y)
