"""Weighted bootstrap: rows are sampled by weight, and every row has an OOB prediction."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier as ReferenceForest
from sklearn.metrics import roc_auc_score

import hornbeam as hb
from hornbeam._model._draw_weights import cap_weights

TRAIN_ROWS = 3_000
CLASS_WEIGHTS = {"balanced": "balanced", "1:50": {False: 1, True: 50}}


@pytest.fixture(scope="module")
def imbalanced():
    """About 11% of the rows are positive."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    y = X[:, 0] + 0.5 * X[:, 1] + rng.logistic(size=len(X)) > 2.5
    return X[:TRAIN_ROWS], y[:TRAIN_ROWS], X[TRAIN_ROWS:], y[TRAIN_ROWS:]


def compute_recall(model, data, **fit_options):
    X, y, X_test, y_test = data
    return model.fit(X, y, **fit_options).predict(X_test)[y_test].mean()


def count_draws(model, row_count):
    return np.array([np.bincount(bag, minlength=row_count) for bag in model.estimators_samples_])


@pytest.mark.parametrize("class_weight", CLASS_WEIGHTS.values(), ids=CLASS_WEIGHTS)
def test_class_weights_raise_recall_as_in_scikit_learn(imbalanced, class_weight):
    params = {"n_estimators": 50, "class_weight": class_weight, "random_state": 0}
    expected = compute_recall(ReferenceForest(**params), imbalanced)
    model = hb.RandomForestClassifier(**params)
    assert expected > compute_recall(clone(model).set_params(class_weight=None), imbalanced) + 0.1
    assert -0.05 < compute_recall(model, imbalanced) - expected < 0.1
    groups = np.arange(TRAIN_ROWS) // 6
    assert -0.05 < compute_recall(model, imbalanced, groups=groups) - expected < 0.1

    expected = compute_recall(ReferenceForest(**params, max_samples=900), imbalanced)
    for bootstrap in (True, False):
        model.set_params(max_samples=900, bootstrap=bootstrap)
        assert -0.05 < compute_recall(model, imbalanced) - expected < 0.1


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_weights_balance_each_bag(imbalanced, class_weight):
    X, y, *_ = imbalanced
    model = hb.RandomForestClassifier(10, class_weight=class_weight, random_state=0).fit(X, y)
    assert all(len(bag) == TRAIN_ROWS for bag in model.estimators_samples_)
    root_probabilities = [tree.tree_.value[0, 0, 1] for tree in model.estimators_]
    assert_allclose(root_probabilities, 0.5, atol=0.05)
    assert np.mean(root_probabilities) == pytest.approx(0.5, abs=0.015)


def test_inverse_probability_weights_correct_a_case_control_sample(imbalanced):
    *_, X, y = imbalanced
    rows = np.concatenate([np.flatnonzero(y), np.flatnonzero(~y)[::8]])
    weights = np.where(y[rows], 1, 8)

    def compute_bias(model, weights):
        return model.fit(X[rows], y[rows], weights).predict_proba(X)[:, 1].mean() - y.mean()

    model = hb.RandomForestClassifier(50, random_state=0)
    bias = compute_bias(model, weights)
    assert abs(bias) < 0.4 * compute_bias(model, None)
    assert bias < compute_bias(ReferenceForest(50, random_state=0), weights)


def test_oob_auc_of_a_random_rare_class_is_at_chance():
    scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(3_000, 4)), rng.random(3_000) < 0.03
        model = hb.RandomForestClassifier(class_weight="balanced", random_state=seed).fit(X, y)
        assert model.oob_counts_.min() > 25
        scores.append(roc_auc_score(y, model.oob_decision_function_[:, 1]))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


@pytest.mark.parametrize(
    ("params", "group_size"),
    [({}, None), ({"max_samples": 0.6, "bootstrap": False}, None), ({}, 4)],
)
def test_mean_leaf_weights_are_the_sample_weights(params, group_size):
    """Rounding and capping the draw weights must not change what a leaf estimates."""
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=2_000)
    y, groups = np.log(weights), group_size and np.arange(2_000) // group_size
    model = hb.RandomForestRegressor(200, random_state=0, **params)
    model.fit(np.zeros((2_000, 1)), y, weights, groups=groups)
    assert model.predict([[0]])[0] == pytest.approx(np.average(y, weights=weights), abs=0.02)


@pytest.mark.parametrize("heavy_weight", [1e6, 1e300])
def test_extreme_weights_are_capped_in_bags_but_not_in_leaves(heavy_weight):
    weights, y = np.ones(400), np.zeros(400)
    weights[:2], y[:2] = heavy_weight, 1
    model = hb.RandomForestRegressor(100, random_state=0).fit(np.zeros((400, 1)), y, weights)
    counts = count_draws(model, 400)
    assert counts[:, :2].sum() < 0.12 * counts.sum()
    assert model.oob_counts_.min() >= 10
    has_heavy_row = counts[:, :2].any(axis=1)
    assert_allclose(model.predict_trees([[0]])[0], has_heavy_row, atol=1e-3)


def test_cap_is_the_largest_that_bounds_each_fraction():
    rng = np.random.default_rng(0)
    for _ in range(50):
        weights, counts = rng.lognormal(sigma=3, size=12), rng.integers(1, 5, 12)
        capped = cap_weights(weights, counts, 8.5)
        expected_cap = weights.max()
        for _ in range(2_000):
            expected_cap = min(expected_cap, np.minimum(weights, expected_cap) @ counts / 8.5)
        assert_allclose(capped, np.minimum(weights, expected_cap))


def test_sampled_group_has_no_oob_rows():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X, y = rng.normal(size=(100, 3))[groups], rng.normal(size=100)[groups]
    weights = np.where(np.arange(1_000) % 10, 1, 20)
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y, weights, groups=groups)
    is_drawn = count_draws(model, 1_000).reshape(30, 100, 10).any(axis=2)
    assert_array_equal(model.oob_counts_, (~is_drawn).sum(axis=0)[groups])
    assert model.oob_score_ < 0.1


def test_weighted_bags_survive_reload_and_warm_start(forest_and_data, reload_model):
    forest, X, y = forest_and_data
    weights = np.random.default_rng(0).lognormal(size=len(X))
    expected = forest(8, random_state=0, n_jobs=1).fit(X, y, weights)
    model = reload_model(forest(3, random_state=0, warm_start=True).fit(X, y, weights))
    model.set_params(n_estimators=8).fit(X, y, weights)
    for actual in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(actual.estimators_samples_, expected.estimators_samples_)
        assert_array_equal(actual.predict_trees(X), expected.predict_trees(X))
        assert actual.oob_score_ == expected.oob_score_
    assert not hasattr(model.set_params(n_estimators=9).fit(X, y, weights[::-1]), "oob_score_")


def test_bags_do_not_depend_on_the_scale_of_the_weights(regression_data):
    X, y = regression_data
    weights = np.random.default_rng(0).lognormal(size=len(X))
    expected, *scaled = (
        hb.RandomForestRegressor(3, random_state=0).fit(X, y, weights * scale).estimators_samples_
        for scale in (1, 1e-200, 3e200)
    )
    assert_array_equal(scaled, [expected, expected])


def test_weighted_draws_are_stable_across_releases():
    """Saved models store only the seed and the draw weights."""
    X, weights = np.arange(12.0).reshape(-1, 1), [1, 1, 9, 0, 2, 1] * 2
    model = hb.RandomForestRegressor(1, random_state=0)
    bags = [
        model.fit(X, X[:, 0], weights).estimators_samples_[0],
        model.fit(X, X[:, 0], weights, groups=np.arange(12) // 3).estimators_samples_[0],
        model.set_params(bootstrap=False, max_samples=8)
        .fit(X, X[:, 0], weights)
        .estimators_samples_[0],
    ]
    assert [bag.tolist() for bag in bags] == [
        [0, 2, 8, 8, 8, 8, 8, 10, 10, 10],
        [2, 8, 8, 8],
        [0, 6, 8, 10],
    ]
