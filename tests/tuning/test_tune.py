"""`tune`: grid search and coordinate search."""

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

import hornbeam as hb
from hornbeam import _core


def test_grid_matches_separate_fits_and_ranks_once(regression_data, monkeypatch):
    X, y = regression_data
    model, ranked, calls = hb.RandomForestRegressor(30, random_state=0), _core.RankedMatrix, []
    monkeypatch.setattr(_core, "RankedMatrix", lambda *args: calls.append(1) or ranked(*args))
    result = hb.tune(model, X, y, {"min_samples_leaf": [40, 2], "max_features": [1, 1.0]})
    assert len(calls) == 1
    assert not hasattr(model, "classes_") and model.min_samples_leaf == 1
    assert result.best_params_ == {"max_features": 1.0, "min_samples_leaf": 2}
    for params, loss, score in zip(result.settings, result.loss, result.score, strict=True):
        separate = hb.RandomForestRegressor(30, random_state=0, **params).fit(X, y)
        assert loss == pytest.approx(mean_squared_error(y, separate.oob_prediction_))
        assert score == pytest.approx(separate.oob_score_)
    np.testing.assert_array_equal(result.best_estimator_.predict(X), separate.predict(X))
    assert result.best_score_ == pytest.approx(result.best_estimator_.oob_score_)


def test_class_weights_do_not_leak_between_trials(classification_data):
    model = hb.RandomForestClassifier(20, random_state=0, min_samples_leaf=10)
    both = hb.tune(model, *classification_data, {"class_weight": [{0: 99}, None]})
    assert (
        both.loss[1]
        == hb.tune(model, *classification_data, {"class_weight": [None]}).loss[0]
        < both.loss[0]
    )


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (hb.RandomForestRegressor(30), "out-of-bag"),
        (hb.ExtraTreesRegressor(30), "cross-validated"),
        (hb.DecisionTreeRegressor(), "cross-validated"),
        (hb.GradientBoostingRegressor(30), "cross-validated"),
    ],
)
def test_default_search_does_not_overfit_grouped_noise(model, method):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 4)
    X, y = rng.normal(size=(150, 4))[groups], rng.normal(size=150)[groups]
    result = hb.tune(model.set_params(random_state=0), X, y, groups=groups)
    assert method in result.title
    assert len(result.to_pandas()) > 1
    assert result.best_score_ < 0.05
    assert result.best_params_.items() <= result.best_estimator_.get_params().items()


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"depth": [1]}, "depth"),
        ({"max_depth": [0]}, "max_depth"),
        ([], "0 candidates"),
        ({"categorical_features": [[0]]}, "read only once"),
    ],
)
def test_invalid_grid_raises(regression_data, grid, cause):
    with pytest.raises(ValueError, match=cause):
        hb.tune(hb.RandomForestRegressor(3), *regression_data, grid)


@pytest.fixture
def duplicated_noise():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 4)).repeat(2, axis=0), rng.normal(size=200).repeat(2)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_tune_keeps_duplicate_rows_together(duplicated_noise, bootstrap):
    model = hb.RandomForestRegressor(20, bootstrap=bootstrap, random_state=0)
    result = hb.tune(model, *duplicated_noise, {"min_samples_leaf": [1, 60]})
    assert result.best_params_ == {"min_samples_leaf": 60}
    assert result.best_score_ < 0.05


def test_auto_forest_is_tuned_out_of_bag_and_needs_a_grid(regression_data):
    model = hb.AutoForestRegressor(random_state=0)
    assert "out-of-bag" in hb.tune(model, *regression_data, {"n_estimators": [16]}).title
    with pytest.raises(ValueError, match="grid is required"):
        hb.tune(model, *regression_data)
