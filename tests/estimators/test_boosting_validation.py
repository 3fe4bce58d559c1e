"""Boosting's validation set, and the intervals and sets that early-stopping rows calibrate."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import gamma
from sklearn.metrics import log_loss, mean_squared_error

import hornbeam as hb
from hornbeam._model._conformal._boosting import HoldoutConformalScores

FAST_PARAMS = {"learning_rate": 0.2, "max_depth": 4, "random_state": 0}


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": rng.normal(size=row_count), "shop": rng.choice(list("abcd"), row_count)},
    )
    return X, X["x"].to_numpy() + (X["shop"] == "a").to_numpy() + rng.normal(size=row_count)


def test_validation_set_selects_the_round_and_affects_nothing_else():
    (X, y), (X_val, y_val) = make_table(400, 0), make_table(200, 1)
    X_val.loc[:9, "shop"] = "unseen"
    weights = np.arange(200) % 3 * 1e6
    model = hb.GradientBoostingRegressor(**FAST_PARAMS)
    training_weights = 1 + np.arange(400) % 2
    model.fit(X, y, training_weights, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    assert model.n_estimators_ == model.validation_score_.argmin() + 1
    assert model.validation_score_.min() == pytest.approx(
        mean_squared_error(y_val, model.predict(X_val), sample_weight=weights)
    )
    expected = hb.GradientBoostingRegressor(
        model.n_estimators_, early_stopping=False, **FAST_PARAMS
    ).fit(X, y, training_weights)
    np.testing.assert_allclose(model.predict(X_val), expected.predict(X_val))
    assert hb.explain(model, X[:1]).base == pytest.approx(hb.explain(expected, X[:1]).base)
    assert model.schema_["shop"].levels == expected.schema_["shop"].levels
    assert hb.evaluate(model, X_val, y_val).n_train == 0


def test_validation_labels_get_the_class_weights_and_their_offsets():
    (X, y), (X_val, y_val) = make_table(400, 0), make_table(200, 1)
    y, y_val = (np.where(values > 1, "yes", "no") for values in (y, y_val))
    model = hb.GradientBoostingClassifier(class_weight={"yes": 4}, **FAST_PARAMS)
    groups, offset_val = np.arange(400) // 2, X_val["x"]
    model.fit(X, y, groups=groups, offset=X["x"], X_val=X_val, y_val=y_val, offset_val=offset_val)
    weights = np.where(y_val == "yes", 4, 1)
    expected = log_loss(y_val, model.predict_proba(X_val, offset_val), sample_weight=weights)
    assert model.validation_score_.min() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y_val": None}, "both X_val and y_val"),
        ({}, {"y_val": [0, 1]}, "X_val, y_val or sample_weight_val is invalid"),
        ({}, {"X_val": [[0, 1]]}, "X_val, y_val or sample_weight_val is invalid"),
        ({}, {"y_val": [2]}, r"y_val has classes that are not in y: \[2\]"),
        ({}, {"offset": [0, 0]}, "both offset and offset_val"),
        ({"early_stopping": False}, {}, "X_val is for early stopping"),
    ],
)
def test_invalid_validation_set_raises(params, arguments, message):
    arguments = {"X_val": [[0]], "y_val": [0]} | arguments
    with pytest.raises(ValueError, match=message):
        hb.GradientBoostingClassifier(**params).fit([[0], [1]], [0, 1], **arguments)


@pytest.mark.parametrize("loss", ["squared_error", "gamma", "quantile"])
def test_intervals_cover_each_quintile_of_the_prediction(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (20_000, 3)).round(2)
    offset = X[:, 2] if loss == "gamma" else None
    distribution = gamma(3, scale=np.exp(X[:, 0] + 0.5 * X[:, 1] + X[:, 2]))
    model = hb.GradientBoostingRegressor(loss=loss, quantile=0.8, **FAST_PARAMS)
    model.set_params(validation_fraction=0.25)
    model.fit(X, distribution.rvs(random_state=0), offset=offset)
    lower, upper = model.predict_interval(X, offset=offset).T
    coverages = distribution.cdf(upper) - distribution.cdf(lower)
    assert coverages.mean() == pytest.approx(0.9, abs=0.02)
    for rows in np.array_split(model.predict(X, offset).argsort(), 5):
        assert coverages[rows].mean() == pytest.approx(0.9, abs=0.04)
    assert lower.min() >= 0


def test_intervals_from_few_rows_grow_with_the_errors():
    rng, coverages = np.random.default_rng(0), []
    means = np.geomspace(1, 30, 500)
    for _ in range(20):
        predictions = rng.choice(means, 200)
        residuals = rng.gamma(3, predictions / 3) - predictions
        scores = HoldoutConformalScores(residuals, predictions, predictions, None, True)
        bounds = scores.compute_intervals(means, means, 0.9)
        coverages.append(np.diff(gamma.cdf(bounds, 3, scale=means[:, None] / 3)).reshape(5, -1))
    np.testing.assert_allclose(np.mean(coverages, axis=(0, 2)), 0.9, atol=0.05)


def test_intervals_are_calibrated_before_the_final_rounds_memorize_the_holdout():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y = 3 * X[:, 0] + rng.normal(size=6000)
    model = hb.GradientBoostingRegressor(min_samples_leaf=1, reg_lambda=0, validation_fraction=0.3)
    model.set_params(learning_rate=0.5, max_depth=None, random_state=0).fit(X[:2000], y[:2000])
    lower, upper = model.predict_interval(X[2000:]).T
    assert ((lower <= y[2000:]) & (y[2000:] <= upper)).mean() == pytest.approx(0.9, abs=0.05)


def test_sets_cover_each_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(24_000, 2)).round(1)
    probabilities = softmax(np.column_stack([2 * X, np.full(len(X), -1.5)]), axis=1)
    y = (rng.uniform(size=(len(X), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    model = hb.GradientBoostingClassifier(**FAST_PARAMS)
    model.fit(X[:3000], y[:3000], X_val=X[3000:9000], y_val=y[3000:9000])
    sets, y = model.predict_set(X[9000:]), y[9000:]
    for label in range(3):
        assert sets[y == label, label].mean() == pytest.approx(0.9, abs=0.035)
    assert sets.sum(axis=1).mean() < 1.8


@pytest.mark.parametrize("params", [{"early_stopping": False}, {"validation_fraction": None}])
def test_intervals_and_sets_require_early_stopping_rows(params):
    X, y = make_table(100, 0)
    with pytest.raises(ValueError, match="calibrated on the early-stopping rows"):
        hb.GradientBoostingRegressor(2, **params).fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="calibrated on the early-stopping rows"):
        hb.GradientBoostingClassifier(2, **params).fit(X, y > 0).predict_set(X)
