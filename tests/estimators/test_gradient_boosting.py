"""Gradient boosting: a naive reference implementation, early stopping, weights and errors."""

import numpy as np
import pytest
import shap
from scipy.special import expit, softmax
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_squared_error

import hornbeam as hb

DETERMINISTIC_PARAMS = {
    "subsample": 1,
    "max_features": 1.0,
    "early_stopping": False,
    "min_samples_leaf": 1,
}


def compute_reference_steps(X, gradients, hessians, depth, reg_lambda, min_child_weight):
    """Return each row's Newton step in a tree that is grown by exhaustive search."""
    G, H = gradients.sum(), hessians.sum()
    best_gain, best_left = 1e-6, None
    for is_left in (x <= threshold for x in X.T for threshold in np.unique(x)[:-1] if depth):
        g, h = gradients[is_left].sum(), hessians[is_left].sum()
        gain = (
            g**2 / (h + reg_lambda) + (G - g) ** 2 / (H - h + reg_lambda) - G**2 / (H + reg_lambda)
        )
        if gain > best_gain and min(h, H - h) >= min_child_weight:
            best_gain, best_left = gain, is_left
    steps = np.full(len(X), -G / (H + reg_lambda))
    for rows in () if best_left is None else (best_left, ~best_left):
        steps[rows] = compute_reference_steps(
            X[rows], gradients[rows], hessians[rows], depth - 1, reg_lambda, min_child_weight
        )
    return steps


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_rounds_match_the_reference_implementation(n_classes, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(90, 3)).round(1), rng.uniform(0.5, 2, 90)
    y = X[:, 0] + rng.normal(size=90)
    params = {"learning_rate": 0.5, "max_depth": 2, "reg_lambda": 2, "min_child_weight": 1.5}
    if n_classes is None:
        targets, link, hessian_factor = y[:, None], lambda scores: scores, None
        model = hb.GradientBoostingRegressor(4, base_score=0, **params, **DETERMINISTIC_PARAMS)
        stages = model.fit(X, y, weights).staged_predict(X)
    else:
        y = np.digitize(y, [0, 1][: n_classes - 1])
        targets, link, hessian_factor = np.eye(3)[y], lambda scores: softmax(scores, axis=1), 1.5
        if n_classes == 2:
            targets, link, hessian_factor = y[:, None], expit, 1
        model = hb.GradientBoostingClassifier(4, base_score=0.5, **params, **DETERMINISTIC_PARAMS)
        stages = model.fit(X, y, weights).staged_predict_proba(X)
    scores = np.zeros(targets.shape)
    for stage in stages:
        for output, p in enumerate(link(scores).T.copy()):
            hessians = weights * (1 if hessian_factor is None else hessian_factor * p * (1 - p))
            gradients = weights * (p - targets[:, output])
            scores[:, output] += 0.5 * compute_reference_steps(X, gradients, hessians, 2, 2, 1.5)
        np.testing.assert_allclose(stage.reshape(90, -1)[:, -targets.shape[1] :], link(scores))
    final_predictions = model.predict(X) if n_classes is None else model.predict_proba(X)
    np.testing.assert_array_equal(stage, final_predictions)
    loss = mean_squared_error if n_classes is None else log_loss
    assert model.train_score_[-1] == pytest.approx(
        loss(y, final_predictions, sample_weight=weights)
    )
    assert not hasattr(model, "oob_improvement_")


def test_defaults_stop_near_the_best_round_and_beat_a_forest():
    X, y = make_friedman1(3000, 8, noise=1, random_state=0)
    model = hb.GradientBoostingRegressor(random_state=0).fit(X[:1000], y[:1000])
    errors = [mean_squared_error(y[1000:], stage) for stage in model.staged_predict(X[1000:])]
    forest = hb.RandomForestRegressor(random_state=0).fit(X[:1000], y[:1000])
    assert len(errors) == model.n_estimators_ < 1000
    assert errors[-1] < 1.02 * min(errors)
    assert errors[-1] < 0.7 * mean_squared_error(y[1000:], forest.predict(X[1000:]))
    assert model.oob_improvement_[:20].min() > 0
    assert model.oob_improvement_.shape == (model.n_estimators_,)


def test_early_stopping_holds_out_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), 5)
    X, y = rng.normal(size=(300, 3))[groups], rng.normal(size=300)[groups]
    X += rng.normal(scale=1e-6, size=X.shape)  # Exact copies would be grouped without `groups`.
    model = hb.GradientBoostingRegressor(200, random_state=0)
    assert model.fit(X, y).n_estimators_ == 200
    assert model.fit(X, y, groups=groups).n_estimators_ < 40
    assert hb.evaluate(model, X, y).metrics["r2"] < 0.05


@pytest.mark.parametrize("scale", [2.0**-200, 2.0**600])
def test_target_scale_and_zero_weight_rows_do_not_change_predictions(regression_data, scale):
    X, y = regression_data
    weights = np.arange(300) % 3.0
    expected = hb.GradientBoostingRegressor(30, random_state=0).fit(X, y, weights).predict(X)
    corrupted_y = np.where(weights > 0, y * scale, 1e300)
    model = hb.GradientBoostingRegressor(30, random_state=0).fit(X, corrupted_y, weights * scale)
    np.testing.assert_allclose(model.predict(X) / scale, expected)


def test_constant_targets_rare_classes_and_saturated_probabilities(regression_data):
    X, y = regression_data
    constant = hb.GradientBoostingRegressor().fit(X, np.full(300, 0.1))
    assert (constant.predict(X) == 0.1).all()
    assert not constant.feature_importances_.any()
    assert (hb.GradientBoostingClassifier().fit(X, ["a"] * 300).predict_proba(X) == 1).all()
    labels = np.where(y > 0, "up", "down")
    labels[0] = "odd"
    unregularized = hb.GradientBoostingClassifier(
        150, learning_rate=2, reg_lambda=0, **DETERMINISTIC_PARAMS
    )
    np.testing.assert_allclose(unregularized.fit(X, labels).predict_proba(X).sum(axis=1), 1)
    assert next(unregularized.staged_predict(X)).dtype == labels.dtype


def make_rare_class(seed, row_count):
    X, y = np.random.default_rng(seed).normal(size=(row_count, 5)), np.arange(row_count) % 25 == 0
    X[y, :2] += [2.0, 1.0]
    return X, y


def test_eight_positives_beat_a_constant_for_every_seed():
    X_test, y_test = make_rare_class(99, 2000)
    constant_loss = log_loss(y_test, np.full(2000, 0.04))
    for seed in range(20):
        model = hb.GradientBoostingClassifier(100, random_state=seed, n_jobs=1)
        model.fit(*make_rare_class(seed, 200))
        assert log_loss(y_test, model.predict_proba(X_test)) < 0.95 * constant_loss


def test_few_large_groups_stop_early():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 10)
    X, y = rng.normal(size=(30, 3))[groups], rng.normal(size=30)[groups] + rng.normal(size=300)
    assert hb.GradientBoostingRegressor(random_state=0).fit(X, y, groups=groups).n_estimators_ < 200


@pytest.mark.parametrize("class_count", [2, 3])
def test_steps_are_bounded_without_regularization(class_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = np.where(np.arange(1000) < 4, class_count - 1, (X[:, 0] > 0) * (class_count - 2))
    model = hb.GradientBoostingClassifier(
        30, learning_rate=1, reg_lambda=0, early_stopping=False, random_state=0
    )
    stages = np.array(list(model.fit(X, y).staged_decision_function(X)))
    assert np.abs(np.diff(stages, axis=0)).max() == pytest.approx(16)
    np.testing.assert_array_equal(stages[-1], model.decision_function(X))


@pytest.mark.parametrize("seed", range(4))
def test_one_dominant_weight_does_not_prevent_fitting_other_rows(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(900, 3)), np.r_[1e9, np.ones(299)]
    y = 2 * X[:, 0] + X[:, 1]
    parameters = {"n_estimators": 150, "validation_fraction": 0.4, "random_state": seed}
    regressor = hb.GradientBoostingRegressor(**parameters).fit(X[:300], y[:300], weights)
    assert regressor.score(X[300:], y[300:]) > 0.85
    classifier = hb.GradientBoostingClassifier(**parameters).fit(X[:300], y[:300] > 0, weights)
    assert classifier.score(X[300:], y[300:] > 0) > 0.85


@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 0.7, 1000)], ids=["none", "weighted"])
def test_shap_base_is_the_mean_score_in_the_model_and_its_export(weights):
    X = np.repeat([0.0, 1.0], [900, 100])[:, None]
    y = np.r_[np.arange(900) % 100 == 0, np.arange(100) % 2 == 0]
    model = hb.GradientBoostingClassifier(
        60, learning_rate=0.2, early_stopping=False, random_state=0
    ).fit(X, y, weights)
    explanation = hb.explain(model, X[[0, -1]])
    mean_score = np.average(model.decision_function(X), weights=weights)
    assert explanation.base[1] == pytest.approx(mean_score)
    assert weights is not None or mean_score == pytest.approx(-4.14, abs=0.1)
    exported = shap.TreeExplainer(model.to_sklearn())(X[[0, -1]])
    np.testing.assert_allclose(exported.base_values, mean_score, rtol=1e-6)
    np.testing.assert_allclose(exported.values, explanation.values[..., 1], rtol=1e-6)


def test_feature_importances_are_hessian_weighted_gains():
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [400, 100, 60, 40], axis=0)
    y = np.random.default_rng(0).random(600) < expit(X @ [3, 1.5] - 3)
    model = hb.GradientBoostingClassifier(
        3, learning_rate=1, max_depth=1, reg_lambda=0, **DETERMINISTIC_PARAMS
    )
    stages = list(model.fit(X, y).staged_predict_proba(X))
    gains = np.zeros(2)
    for p in [np.full(600, y.mean()), *(stage[:, 1] for stage in stages[:-1])]:
        sums = np.array([[np.bincount(x, y - p), np.bincount(x, p * (1 - p))] for x in X.T])
        split_gains = (sums[:, 0] ** 2 / sums[:, 1]).sum(1) - (y - p).sum() ** 2 / sums[0, 1].sum()
        gains[split_gains.argmax()] += split_gains.max()
    assert gains.all()
    np.testing.assert_allclose(model.feature_importances_, gains / gains.sum())


def test_n_iter_no_change_none_disables_early_stopping(regression_data):
    X, y = regression_data
    model = hb.GradientBoostingRegressor(50, n_iter_no_change=None, random_state=0).fit(X, y)
    expected = hb.GradientBoostingRegressor(50, early_stopping=False, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


def test_validation_fraction_none_stops_on_the_training_loss():
    X = np.repeat([0.0, 1.0], 100)[:, None]
    y = X[:, 0] + np.random.default_rng(0).normal(size=200)
    model = hb.GradientBoostingRegressor(learning_rate=0.5, subsample=1, validation_fraction=None)
    assert 3 < model.fit(X, y).n_estimators_ < 15
    assert len(model.validation_score_) == 0
    np.testing.assert_allclose(model.predict([[0], [1]]), y.reshape(2, -1).mean(1), atol=0.01)


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 10**12},
        {"n_estimators": 10**6},
        {"loss": "huber"},
        {"learning_rate": 0},
        {"subsample": 1.5},
        {"validation_fraction": 1},
        {"base_score": 1},
        {"reg_lambda": -1},
        {"min_child_weight": np.nan},
        {"early_stopping": "yes"},
        {"n_iter_no_change": 0},
        {"n_iter_no_change": None, "early_stopping": True},
        {"max_leaf_nodes": 1},
    ],
    ids=str,
)
def test_invalid_parameter_raises_and_keeps_the_previous_fit(classification_data, params):
    X, y = classification_data
    model = hb.GradientBoostingClassifier(3).fit(X, y)
    previous_probabilities = model.predict_proba(X)
    with pytest.raises(ValueError, match=next(iter(params))):
        model.set_params(**params).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), previous_probabilities)
