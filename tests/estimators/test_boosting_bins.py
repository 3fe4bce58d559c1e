"""`max_bins`: the limit on thresholds, agreement with the exact search, and extreme inputs."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import hornbeam as hb


def fit_regressor(X, y, sample_weight=None, **params):
    model = hb.GradientBoostingRegressor(20, learning_rate=0.5, random_state=0, **params)
    return model.fit(X, y, sample_weight)


@pytest.mark.parametrize("max_bins", [2, 16, 255, 256, 700])
def test_one_feature_has_at_most_max_bins_predictions(max_bins):
    x = np.random.default_rng(0).normal(size=(3000, 1))
    model = fit_regressor(x, x[:, 0], max_bins=max_bins, min_samples_leaf=1, max_depth=None)
    assert 0.9 * max_bins <= len(np.unique(model.predict(x))) <= max_bins


def test_few_distinct_values_give_the_exact_model():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(1500, 5)).astype(float) ** 2
    y = np.sin(X[:, 0]) + X[:, 1] / 500 + rng.normal(size=1500)
    X[rng.random(X.shape) < 0.1] = np.nan
    predictions = [fit_regressor(X, y, max_bins=count).predict(X) for count in (255, None)]
    np.testing.assert_array_equal(*predictions)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_rare_value_gets_its_own_bin(container):
    x = np.zeros((70_000, 1))
    x[::20_000] = 1
    model = fit_regressor(container(x), 5 * x[:, 0], min_samples_leaf=1, reg_lambda=0)
    np.testing.assert_allclose(model.predict([[0], [1]]), [0, 5], atol=0.01)


def test_rows_of_zero_weight_do_not_move_bins():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 2)), np.repeat([1, 0], 1000)
    X[1000:] += 2
    params = {"max_bins": 8, "subsample": 1, "early_stopping": False}
    expected = fit_regressor(X[:1000], X[:1000].sum(axis=1), **params).predict(X)
    np.testing.assert_allclose(
        fit_regressor(X, X.sum(axis=1), weights, **params).predict(X), expected
    )


def test_a_huge_weight_does_not_round_away_the_other_rows():
    x = np.arange(400.0)[:, None] // 2
    y, weights = np.where(x[:, 0] < 77, 1.0, 3.0), np.r_[1e30, np.ones(399)]
    model = fit_regressor(x, y, weights, subsample=1, early_stopping=False)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-3)


def test_threads_and_batch_sizes_change_no_bit():
    rng = np.random.default_rng(0)
    shops = rng.integers(600, size=20_000)
    X = pl.DataFrame({"x": rng.normal(size=20_000), "shop": shops.astype(str), "k": shops % 3})
    y = X["x"].to_numpy() + shops % 2 + rng.normal(size=20_000) > 0
    models = [hb.GradientBoostingClassifier(8, n_jobs=count, random_state=0) for count in (1, 3)]
    expected = models[0].fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(models[1].fit(X, y).predict_proba(X), expected)
    np.testing.assert_array_equal(models[1].predict_proba(X[:50]), expected[:50])


@pytest.mark.parametrize("max_bins", [1, 0, 2.5, "auto"])
def test_invalid_max_bins_is_named(max_bins):
    with pytest.raises(ValueError, match="max_bins"):
        fit_regressor([[0], [1]], [0, 1], max_bins=max_bins)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_large_node_finds_the_exact_threshold_without_bins(is_weighted):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(5000, size=(70_000, 1)), rng.random(70_000) if is_weighted else None
    params = {"max_depth": 1, "reg_lambda": 0, "subsample": 1, "early_stopping": False}
    model = hb.GradientBoostingRegressor(1, learning_rate=1, max_bins=None, **params)
    model.fit(x, 1.0 + (x[:, 0] > 1234), weights)
    np.testing.assert_allclose(model.predict([[1234], [1235]]), [1, 2])
