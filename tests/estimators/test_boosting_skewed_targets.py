"""Default boosting on rare counts, skewed amounts, large means and dominant weights."""

import numpy as np
import pytest
from sklearn.metrics import mean_poisson_deviance, r2_score

import hornbeam as hb


def make_rates(row_count, seed):
    """Return a generator, features, and true rates whose mean is 1."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 4))
    return rng, X, np.exp(0.7 * X[:, 0] - 0.245)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
@pytest.mark.parametrize("seed", range(6))
def test_rare_counts_are_not_overfitted(loss, seed):
    rng, X, rates = make_rates(3000, seed)
    rates *= 0.01
    y = rng.poisson(rates[:1000])
    model = hb.GradientBoostingRegressor(loss=loss, random_state=seed).fit(X[:1000], y)
    predictions, constant = model.predict(X[1000:]), np.full(2000, y.mean())
    deviance, baseline = (mean_poisson_deviance(rates[1000:], p) for p in (predictions, constant))
    assert deviance < 2 * baseline
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_predicted_total_of_skewed_amounts_is_unbiased(loss):
    rng, X, rates = make_rates(8000, 0)
    exposures, weights = rng.uniform(0.5, 2, 8000), rng.integers(0, 3, 4000)
    y = (rates * exposures * rng.gamma(0.4, 1 / 0.4, 8000))[:4000]
    offset = np.log(exposures)
    model = hb.GradientBoostingRegressor(loss=loss, random_state=0)
    predictions = model.fit(X[:4000], y, weights, offset=offset[:4000]).predict(X, offset)
    assert predictions[:4000] @ weights == pytest.approx(y @ weights)
    assert predictions[4000:].sum() == pytest.approx((rates * exposures)[4000:].sum(), rel=0.08)


def test_one_outlier_does_not_scale_every_prediction():
    rng, X, rates = make_rates(1200, 0)
    y = rates * rng.gamma(20, 1 / 20, 1200)
    y[0] = 1e6
    model = hb.GradientBoostingRegressor(loss="gamma", random_state=0)
    model.fit(X[:800], y[:800], X_val=X[800:], y_val=y[800:])
    assert np.median(model.predict(X[800:]) / rates[800:]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_log_link_learns_a_small_signal_on_a_large_mean(loss):
    _, X, _ = make_rates(800, 0)
    model = hb.GradientBoostingRegressor(100, loss=loss, learning_rate=0.2, random_state=0)
    assert model.fit(X, 1e6 + X[:, 0]).score(X, 1e6 + X[:, 0]) > 0.95


@pytest.mark.parametrize("weight", [1e12, 1e30])
@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
def test_other_rows_are_learned_despite_a_dominant_weight(loss, weight):
    _, X, _ = make_rates(800, 0)
    model = hb.GradientBoostingRegressor(100, loss=loss, learning_rate=0.2, random_state=0)
    model.fit(X, X[:, 0], np.r_[weight, np.ones(799)])
    assert r2_score(X[:, 0], model.predict(X)) > 0.9


def test_sklearn_export_of_many_classes_does_not_warn():
    X, y = np.arange(90.0)[:, None], np.arange(90) // 3
    model = hb.GradientBoostingClassifier(2, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))
