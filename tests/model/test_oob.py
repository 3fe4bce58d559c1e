"""Bootstrap samples and out-of-bag results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score, roc_auc_score

import hornbeam as hb


def get_oob_predictions(model):
    return getattr(model, "oob_prediction_", getattr(model, "oob_decision_function_", None))


@pytest.mark.parametrize(
    "params",
    [{}, {"max_samples": 10}, {"max_samples": 1.5}, {"max_samples": 0.5, "bootstrap": False}],
)
def test_oob_predictions_average_the_trees_that_exclude_each_row(
    forest_and_data, params, reload_model
):
    forest, X, y = forest_and_data
    weights = np.arange(len(X)) % 4
    model = reload_model(forest(3, random_state=0, **params).fit(X, y, weights))
    is_oob = np.column_stack([~np.isin(range(len(X)), bag) for bag in model.estimators_samples_])
    assert_array_equal(model.oob_counts_, is_oob.sum(axis=1))

    is_scored = is_oob.any(axis=1)
    per_tree = model.predict_trees(X)
    expected = np.array(
        [per_tree[row, is_oob[row]].mean(axis=0) for row in np.flatnonzero(is_scored)]
    )
    assert_allclose(get_oob_predictions(model)[is_scored], expected)
    assert np.isnan(get_oob_predictions(model)[~is_scored]).all()

    metric, predicted = (
        (r2_score, expected) if per_tree.ndim == 2 else (accuracy_score, expected.argmax(1))
    )
    assert model.oob_score_ == pytest.approx(
        metric(y[is_scored], predicted, sample_weight=weights[is_scored])
    )


def test_estimators_samples_are_the_training_rows_of_each_tree(regression_data):
    X, y = regression_data
    model = hb.RandomForestRegressor(4, max_samples=50).fit(X, y)
    for tree, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert len(bag) == 50
        assert_array_equal(np.flatnonzero(tree.predict(X) == y), np.unique(bag))


def test_rows_in_every_bag_are_not_scored(regression_data):
    X, y = regression_data
    model = hb.RandomForestRegressor(3, random_state=0).fit(X, y + 100)
    assert np.isnan(model.oob_prediction_).any()
    assert model.oob_score_ > 0.7


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_oob_score_is_invariant_to_target_scale(regression_data, scale):
    X, y = regression_data
    unscaled, scaled = (
        hb.RandomForestRegressor(9, random_state=0).fit(X, y * s) for s in (1, scale)
    )
    assert scaled.oob_score_ == pytest.approx(unscaled.oob_score_, abs=0.01)


def test_heavily_weighted_rare_class_has_oob_predictions():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 4)), rng.random(4000) < 0.03
    model = hb.RandomForestClassifier(40, random_state=0).fit(X, y, np.where(y, 32, 1))
    assert model.oob_counts_[y].min() > 0
    assert roc_auc_score(y, model.oob_decision_function_[:, 1]) == pytest.approx(0.5, abs=0.08)


def test_bags_sample_whole_groups(reload_model):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(100), 10)
    X, y = rng.normal(size=(100, 3))[ids], rng.normal(size=100)[ids]
    X += rng.normal(scale=1e-4, size=X.shape)
    assert hb.RandomForestRegressor(30, random_state=0).fit(X, y).oob_score_ > 0.95
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y, groups=ids.astype(str))
    assert model.oob_score_ < 0.1
    counts = np.bincount(reload_model(model).estimators_samples_[0], minlength=1000).reshape(
        100, 10
    )
    assert (counts == counts[:, :1]).all()


def test_auto_scores_a_sample_when_bags_are_small():
    X = np.arange(210_000, dtype=np.float32).reshape(-1, 1)
    model = hb.RandomForestRegressor(4, max_samples=20, random_state=0)
    assert np.count_nonzero(model.fit(X, X[:, 0]).oob_counts_) == 200_000
    assert model.set_params(oob_score=True).fit(X, X[:, 0]).oob_counts_.all()


def test_custom_metric_receives_scored_rows_and_weights(regression_data, reload_model):
    X, y = regression_data
    weights = 1 + np.arange(len(X)) % 3
    model = hb.RandomForestRegressor(3, oob_score=mean_absolute_error).fit(X, y, weights)
    rows = model.oob_counts_ > 0
    expected = np.average(abs(y - model.oob_prediction_)[rows], weights=weights[rows])
    assert reload_model(model).oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("parameters", [{"oob_score": False}, {"bootstrap": False}])
def test_refit_without_oob_discards_previous_results(forest_and_data, parameters):
    forest, X, y = forest_and_data
    model = forest(3).fit(X, y).set_params(**parameters).fit(X, y)
    assert not hasattr(model, "oob_score_")
    assert get_oob_predictions(model) is None


def test_oob_score_without_oob_rows_raises(regression_data):
    with pytest.raises(ValueError, match="requires out-of-bag rows"):
        hb.RandomForestRegressor(bootstrap=False, oob_score=True).fit(*regression_data)


@pytest.mark.parametrize("copy_count", [2, 5, 12])
def test_oob_results_are_unbiased_with_duplicate_rows(copy_count, reload_model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5_000, 4))
    y = X[:, 0] + 0.5 * rng.normal(size=len(X))
    X_train, y_train = X[:600].repeat(copy_count, axis=0), y[:600].repeat(copy_count)
    model = reload_model(hb.RandomForestRegressor(random_state=0).fit(X_train, y_train))
    assert model.oob_score_ == pytest.approx(model.score(X[600:], y[600:]), abs=0.06)
    assert model.oob_counts_.mean() == pytest.approx(37, abs=2)
    lower, upper = model.predict_interval(X[600:]).T
    assert ((lower <= y[600:]) & (y[600:] <= upper)).mean() == pytest.approx(0.9, abs=0.04)
    expected = model.oob_score_
    model.set_params(oob_score=False).fit(X_train, y_train)
    assert hb.evaluate(model, X_train, y_train).metrics["r2"] == pytest.approx(expected)
    model.set_params(n_estimators=2, max_samples=120).fit(X_train, y_train)
    assert [len(bag) for bag in model.estimators_samples_] == [120, 120]


def test_oob_auc_is_unbiased_with_an_oversampled_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8_000, 4))
    y = 1.5 * X[:, 0] + rng.logistic(size=len(X)) > 2.5
    rows = np.arange(2_000).repeat(np.where(y[:2_000], 8, 1))
    model = hb.RandomForestClassifier(random_state=0).fit(X[rows], y[rows])
    assert model.oob_counts_.min() > 15
    expected = roc_auc_score(y[2_000:], model.predict_proba(X[2_000:])[:, 1])
    actual = roc_auc_score(y[rows], model.oob_decision_function_[:, 1])
    assert actual == pytest.approx(expected, abs=0.04)


def test_small_bags_of_a_large_table_sample_duplicates_together():
    X = np.random.default_rng(0).normal(size=(105_000, 2)).repeat(2, axis=0)
    model = hb.RandomForestRegressor(3, max_samples=2_000, oob_score=True, random_state=0)
    model.fit(X, X[:, 0])
    is_oob = [~np.isin(np.arange(len(X)) // 2, bag // 2) for bag in model.estimators_samples_]
    assert_array_equal(model.oob_counts_, np.sum(is_oob, axis=0))
    expected = model.estimators_samples_
    assert np.isin(expected[0] ^ 1, expected[0]).all()
    assert_array_equal(
        model.set_params(oob_score="auto").fit(X, X[:, 0]).estimators_samples_, expected
    )


def test_duplicate_groups_survive_warm_start_and_zero_weights(regression_data):
    X, y = (values.repeat(2, axis=0) for values in regression_data)
    weights = np.arange(len(y)) >= 20
    expected = hb.RandomForestRegressor(20, random_state=0).fit(X, y, weights)
    model = hb.RandomForestRegressor(5, random_state=0, warm_start=True).fit(X, y, weights)
    model.set_params(n_estimators=20).fit(X, y, weights)
    assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
    assert_array_equal(model.oob_counts_[::2], model.oob_counts_[1::2])
    assert (model.oob_counts_[:20] == 20).all()
