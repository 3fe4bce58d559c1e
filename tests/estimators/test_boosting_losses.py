"""The regression losses of boosting: reference rounds, known truth, scales, metrics and exports."""

import pickle
from functools import cache

import numpy as np
import onnxruntime
import pytest
import treelite
from estimators.test_gradient_boosting import DETERMINISTIC_PARAMS, compute_reference_steps
from scipy.stats import norm
from sklearn import metrics

import hornbeam as hb

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.3}
LOSSES = ["absolute_error", "huber", "quantile", *POWERS]
LOSS_PARAMS = {"quantile": 0.8, "tweedie_power": 1.3, "random_state": 0}


def make_amounts(row_count, seed=0):
    """Return features, positive targets and their true means."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (row_count, 3)).round(2)
    means = np.exp(3 + X[:, 0] + 0.5 * (X[:, 1] > 0))
    return X, rng.gamma(8, means / 8), means


@cache
def fit_amounts(loss):
    X, y, _ = make_amounts(500)
    model = hb.GradientBoostingRegressor(25, loss=loss, learning_rate=0.2, max_depth=3)
    return model.set_params(**LOSS_PARAMS).fit(X, y)


@pytest.mark.parametrize(("loss", "power"), POWERS.items())
def test_log_link_rounds_match_the_reference_implementation(loss, power):
    X, y, _ = make_amounts(80)
    rng = np.random.default_rng(1)
    weights, offset = rng.uniform(0.5, 2, 80), rng.normal(0, 0.2, 80)
    params = {"learning_rate": 0.5, "max_depth": 2, "reg_lambda": 2, "min_child_weight": 5}
    model = hb.GradientBoostingRegressor(3, loss=loss, tweedie_power=1.3, **params)
    model.set_params(**DETERMINISTIC_PARAMS | {"max_bins": None}).fit(X, y, weights, offset=offset)
    rate = np.average(y / np.exp(offset), weights=weights * np.exp((2 - power) * offset))
    means = rate * np.exp(offset)
    for stage in model.staged_predict(X, offset):
        observed, expected = weights * y * means ** (1 - power), weights * means ** (2 - power)
        hessians = (power - 1) * observed + (2 - power) * expected
        steps = compute_reference_steps(X, expected - observed, hessians, 2, 2, 5)
        means *= np.exp(0.5 * steps.clip(-2, 2))
        np.testing.assert_allclose(stage, means)
    deviance = metrics.mean_tweedie_deviance(y, means, sample_weight=weights, power=power)
    assert model.train_score_[-1] == pytest.approx(deviance)


@pytest.mark.parametrize(
    ("params", "expected", "mean_loss"),
    [
        ({"loss": "absolute_error"}, [2, 102], 100 / 5),
        ({"loss": "quantile", "quantile": 0.7}, [3, 103], (0.3 * 6 + 0.7 * 95) / 5),
        ({"loss": "huber", "huber_delta": 3}, [2.25, 102.25], (3.59375 + 3 * 94.25) / 5),
    ],
)
def test_leaves_converge_to_the_minimizer_of_the_loss(params, expected, mean_loss):
    X, y = np.repeat([[0], [1]], 5, axis=0), np.add.outer([0, 100], [0, 1, 2, 3, 98]).ravel()
    model = hb.GradientBoostingRegressor(5, learning_rate=1, **params, **DETERMINISTIC_PARAMS)
    np.testing.assert_allclose(model.fit(X, y).predict([[0], [1]]), expected, atol=0.25)
    assert model.train_score_[-1] == pytest.approx(mean_loss, rel=0.01)


@pytest.mark.parametrize("loss", POWERS)
def test_log_link_defaults_recover_the_mean(loss):
    X, y, means = make_amounts(4000)
    model = hb.GradientBoostingRegressor(loss=loss, random_state=0).fit(X[:2000], y[:2000])
    ratios = model.predict(X[2000:]) / means[2000:]
    assert np.abs(np.log(ratios)).mean() < 0.1
    assert ratios.mean() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.9])
def test_quantiles_have_their_coverage_on_new_rows(quantile):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(9000, 4))
    means, deviations = 6 * X[:, 0], 0.5 + 2 * X[:, 1]
    y = rng.normal(means, deviations)
    model = hb.GradientBoostingRegressor(loss="quantile", quantile=quantile, random_state=0)
    predictions = model.fit(X[:4000], y[:4000]).predict(X[4000:])
    coverage = norm.cdf(predictions, means[4000:], deviations[4000:]).mean()
    assert coverage == pytest.approx(quantile, abs=0.06 * np.sqrt(quantile * (1 - quantile)))


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_outliers_that_are_smaller_than_the_signal_are_resisted(loss):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (1500, 2))
    truth = 1000.0 * X[:, 0]
    y = truth + rng.normal(size=1500) + 300 * (rng.uniform(size=1500) < 0.1)
    model = hb.GradientBoostingRegressor(loss=loss, learning_rate=0.2, random_state=0).fit(X, y)
    assert np.abs(model.predict(X) - truth).mean() < 1
    assert hasattr(model, "huber_delta_") == (loss == "huber")


# Below 2**-500 the minimum gain underflows, which also allows splits of equal gradients.
@pytest.mark.parametrize("scale", [2.0**-400, 2.0**900])
@pytest.mark.parametrize("loss", LOSSES)
def test_predictions_scale_with_the_target_and_ignore_rows_of_zero_weight(loss, scale):
    X, y, _ = make_amounts(200)
    weights = np.arange(200) % 3.0
    model = hb.GradientBoostingRegressor(5, loss=loss, max_depth=2, **LOSS_PARAMS)
    expected, expected_score = model.fit(X, y, weights).predict(X), model.score(X, y)
    model.fit(X, np.where(weights > 0, y * scale, -1), weights)
    np.testing.assert_allclose(model.predict(X) / scale, expected, rtol=1e-6)
    assert model.score(X, y * scale) == pytest.approx(expected_score)


@pytest.mark.parametrize("loss", POWERS)
def test_targets_across_many_orders_of_magnitude_give_finite_predictions(loss):
    X = np.arange(300.0)[:, None]
    y = 10 ** np.linspace(-200, 200, 300)
    model = hb.GradientBoostingRegressor(30, loss=loss, learning_rate=1, reg_lambda=0)
    predictions = model.set_params(random_state=0).fit(X, y).predict(X)
    assert (np.isfinite(predictions) & (predictions > 0)).all()


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "poisson"}, [1, -2.5], r"'poisson' requires non-negative.*-2\.5 in row 1"),
        ({"loss": "tweedie"}, [-1, 2], r"'tweedie' requires non-negative.*-1\.0 in row 0"),
        ({"loss": "gamma"}, [1, 0], r"'gamma' requires positive.*0\.0 in row 1"),
        ({"loss": "poisson"}, [0, 0], "'poisson'.*y is 0 in every row"),
        ({"loss": "gamma", "base_score": 0}, [1, 2], "base_score must be positive"),
        ({"loss": "quantile", "quantile": 1}, [1, 2], "quantile"),
        ({"loss": "tweedie", "tweedie_power": 2.5}, [1, 2], "tweedie_power"),
        ({"loss": "huber", "huber_delta": 0}, [1, 2], "huber_delta"),
    ],
)
def test_invalid_target_or_loss_parameter_raises(params, y, message):
    with pytest.raises(ValueError, match=message):
        hb.GradientBoostingRegressor(**params).fit([[0], [1]], y)


@pytest.mark.parametrize("loss", LOSSES)
def test_inspection_uses_the_metric_of_the_loss_and_score_is_r2(loss):
    model, (X, y, _) = fit_amounts(loss), make_amounts(201, seed=1)
    arguments = y, model.predict(X)
    name, expected = "mae", metrics.mean_absolute_error(*arguments)
    expected_d2 = metrics.d2_absolute_error_score(*arguments)
    if loss in POWERS:
        name = f"{loss}_deviance"
        expected = metrics.mean_tweedie_deviance(*arguments, power=POWERS[loss])
        expected_d2 = metrics.d2_tweedie_score(*arguments, power=POWERS[loss])
    elif loss == "quantile":
        name, expected = "pinball_loss", metrics.mean_pinball_loss(*arguments, alpha=0.8)
        expected_d2 = metrics.d2_pinball_score(*arguments, alpha=0.8)
    evaluation = hb.evaluate(model, X, y)
    assert evaluation.metrics[name] == pytest.approx(expected)
    assert evaluation.metrics["d2"] == pytest.approx(expected_d2)
    assert model.score(X, y) == pytest.approx(metrics.r2_score(*arguments))
    curve, importance = hb.score_curve(model, X, y), hb.importance(model, X, y)
    assert curve.score[-1] == pytest.approx(expected)
    assert curve.metric in importance.measure
    # The trees also split on the noise feature, so its importance is small rather than 0.
    assert importance.significant_features[:2] == ["x0", "x1"]
    assert abs(importance.importance[2]) < 0.05 * importance.importance[0]


def test_tune_selects_by_the_metric_of_the_loss():
    X, y, _ = make_amounts(200)
    result = hb.tune(fit_amounts("quantile"), X, y, {"n_estimators": [1, 10]})
    assert result.measure == "cross-validated pinball loss"
    assert result.best_params_ == {"n_estimators": 10}


@pytest.mark.parametrize("loss", LOSSES)
def test_files_explanations_and_exports_agree_with_predict(loss, tmp_path):
    model, (X, y, _) = fit_amounts(loss), make_amounts(50, seed=1)
    expected = model.predict(X)
    model.save(tmp_path / "model.hornbeam")
    for loaded in (hb.load(tmp_path / "model.hornbeam"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
        assert loaded.score(X, y) == model.score(X, y)
    explanation = hb.explain(model, X)
    totals = explanation.base + explanation.values.sum(axis=1)
    assert explanation.scale == ("log" if loss in POWERS else "prediction")
    np.testing.assert_allclose(np.exp(totals) if loss in POWERS else totals, expected)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0], expected)
    np.testing.assert_allclose(model.to_sklearn().predict(X), expected)
    np.testing.assert_allclose(treelite.gtil.predict(model.to_treelite(), X).ravel(), expected)


def test_treelite_export_raises_if_only_unseen_rows_are_clipped():
    X = np.repeat([[1.0, 1], [0, 1], [1, 0]], 10, axis=0)
    model = hb.GradientBoostingRegressor(60, learning_rate=0.5, max_depth=1, subsample=1)
    model.set_params(max_features=None).fit(X, 10 * X.sum(axis=1) - 9)
    assert model.predict(X).min() > 0.5
    assert model.predict([[0, 0]]) == 0
    with pytest.raises(ValueError, match="allow_negative=True"):
        model.to_treelite()
