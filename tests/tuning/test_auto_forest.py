"""AutoForest: accuracy gains, unbiased OOB results, trials and the time budget."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_friedman1
from sklearn.metrics import brier_score_loss, mean_squared_error

import hornbeam as hb
from hornbeam._tuning import _auto_forest_fit


@pytest.fixture(scope="module")
def friedman():
    X, y = make_friedman1(3000, 8, noise=1, random_state=0)
    return hb.AutoForestRegressor(100, random_state=0).fit(X[:1000], y[:1000]), X, y


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order], y[order]
    return hb.AutoForestClassifier(100, random_state=0).fit(X[:1000], y[:1000]), X, y


def test_residual_forest_lowers_the_test_error(friedman):
    model, X, y = friedman
    uncorrected = hb.RandomForestRegressor(random_state=0, **model.best_params_).fit(
        X[:1000], y[:1000]
    )
    errors = [mean_squared_error(y[1000:], m.predict(X[1000:])) for m in (model, uncorrected)]
    assert model.correction_["residual_forest"] > 0
    assert errors[0] < 0.8 * errors[1]
    assert uncorrected.oob_score_ < model.oob_score_ < model.score(X[1000:], y[1000:]) + 0.02


def test_oob_results_and_intervals_include_the_correction(friedman):
    model, X, y = friedman
    evaluation = hb.evaluate(model, X[:1000], y[:1000])
    np.testing.assert_allclose(evaluation.predicted, model.oob_prediction_)
    assert evaluation.metrics["r2"] == pytest.approx(model.oob_score_)
    low, high = model.predict_interval(X[1000:], 0.8).T
    # Each bound is calibrated separately, so an interval is only nearly symmetric.
    np.testing.assert_allclose((low + high) / 2, model.predict(X[1000:]), atol=0.4)
    assert 0.77 < np.mean((low <= y[1000:]) & (y[1000:] <= high)) < 0.88


def test_prediction_is_the_mean_of_rounds(friedman):
    model, X, _ = friedman
    rounds, correction = model.predict_trees(X[:20]), model.correction_
    trees = np.array([tree.predict(X[:20]) for tree in model.estimators_]).T
    expected = (
        correction["intercept"]
        + correction["forest"] * trees[:, ::2]
        + correction["residual_forest"] * trees[:, 1::2]
    )
    np.testing.assert_allclose(rounds, expected)
    np.testing.assert_allclose(rounds.mean(axis=1), model.predict(X[:20]))
    np.testing.assert_allclose(rounds.std(axis=1), model.predict_std(X[:20]))
    bags = model.estimators_samples_
    assert len(bags) == 200
    np.testing.assert_array_equal(bags[6], bags[7])


def test_calibration_lowers_the_brier_score(digits):
    model, X, y = digits
    proba, uncalibrated = model.predict_proba(X[1000:]), model.predict_trees(X[1000:]).mean(axis=1)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert model.correction_["exponent"] > 2
    assert brier_score_loss(y[1000:], proba) < 0.5 * brier_score_loss(y[1000:], uncalibrated)
    assert model.oob_score_ == np.mean(model.oob_decision_function_.argmax(axis=1) == y[:1000])
    assert model.predict_set(X[1000:], 0.99)[np.arange(len(y) - 1000), y[1000:]].mean() > 0.975


def test_trials_record_the_selected_params(friedman, reload_model):
    model, X, _ = friedman
    table = model.trials_.to_pandas()
    assert table[table.chosen].iloc[0][list(model.best_params_)].to_dict() == model.best_params_
    assert len(table) > 3
    assert "kept" in repr(model.trials_)
    loaded = reload_model(model)
    assert repr(loaded.trials_) == repr(model.trials_)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_extrapolated_loss_matches_a_large_forest():
    X, y = make_friedman1(12_000, 5, noise=3, random_state=0)
    trials = hb.AutoForestRegressor(120, random_state=0).fit(X, y).trials_
    index = [settings["min_samples_leaf"] for settings in trials.settings].index(1)
    large_forest = hb.RandomForestRegressor(330, random_state=0, **trials.settings[index]).fit(X, y)
    assert trials.loss[index] == pytest.approx(
        mean_squared_error(y, large_forest.oob_prediction_), rel=0.02
    )


@pytest.mark.parametrize("seed", range(3))
def test_noise_scores_at_chance(seed):
    rng = np.random.default_rng(seed)
    X = {"x": rng.normal(size=1500), "z": rng.integers(9, size=1500), "id": np.arange(1500)}
    X["level"] = rng.integers(300, size=1500).astype(str)
    regressor = hb.AutoForestRegressor(60, random_state=seed).fit(X, rng.normal(size=1500))
    assert abs(regressor.oob_score_) < 0.015
    classifier = hb.AutoForestClassifier(60, random_state=seed).fit(X, rng.integers(2, size=1500))
    assert abs(classifier.oob_score_ - 0.5) < 0.045
    assert np.abs(classifier.predict_proba(X) - 0.5).mean() < 0.08


def test_groups_prevent_leakage_into_the_oob_score():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X, y = rng.normal(size=(100, 3))[groups], rng.normal(size=100)[groups]
    X += rng.normal(scale=1e-6, size=X.shape)  # Exact copies would be grouped without `groups`.
    model = hb.AutoForestRegressor(60, random_state=0)
    assert model.fit(X, y, groups=groups).oob_score_ < 0.1
    assert model.fit(X, y).oob_score_ > 0.95


@pytest.mark.parametrize("scale", [2.0**-400, 2.0**600])
def test_target_scale_and_zero_weight_rows_do_not_change_predictions(regression_data, scale):
    X, y = regression_data
    weights = np.arange(300) % 3.0
    expected = hb.AutoForestRegressor(30, random_state=0).fit(X, y, weights)
    corrupted_y = np.where(weights > 0, y * scale, 1e300)
    model = hb.AutoForestRegressor(30, random_state=0).fit(X, corrupted_y, weights * scale)
    np.testing.assert_allclose(model.predict(X) / scale, expected.predict(X))
    assert model.oob_score_ == pytest.approx(expected.oob_score_)


def test_time_budget_limits_trials_and_trees(regression_data, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(_auto_forest_fit, "monotonic", lambda: next(clock))
    model = hb.AutoForestRegressor(time_budget=4, random_state=0).fit(*regression_data)
    assert (len(model.trials_.loss), model.n_estimators_) == (1, 16)
    assert model.oob_score_ > 0.5
    with pytest.raises(ValueError, match="time_budget"):
        model.set_params(time_budget=0).fit(*regression_data)


@pytest.mark.parametrize("n_rows", [1, 2, 19, 60])
def test_tiny_and_constant_tables(n_rows):
    X = np.arange(n_rows)[:, None]
    assert hb.AutoForestRegressor(20).fit(X, [0.1] * n_rows).predict(X) == pytest.approx(0.1)
    assert (hb.AutoForestClassifier(20).fit(X, ["a"] * n_rows).predict_proba(X) == 1).all()
    for estimator_class in (hb.AutoForestRegressor, hb.AutoForestClassifier):
        assert np.isfinite(
            estimator_class(1).fit(X, X[:, 0] % 2, groups=X[:, 0] * 0).predict(X)
        ).all()
