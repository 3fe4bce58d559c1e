"""Conformal intervals and sets, and quantile regression forests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam import _core
from hornbeam._model._conformal import compute_holdout_conformal_scores
from hornbeam._model._quantiles import LeafTargets
from hornbeam._utils._execution import ExecutionContext


@pytest.fixture(scope="module")
def heteroscedastic():
    """Train and test data whose noise increases with the first feature."""
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = 3 * X[:, 1] + X[:, 0] ** 2 * rng.normal(size=6000)
    return X[:3000], y[:3000], X[3000:], y[3000:]


@pytest.mark.parametrize("coverage", [0.6, 0.9])
def test_intervals_cover_and_widen_with_the_noise(heteroscedastic, coverage, reload_model):
    X, y, X_new, y_new = heteroscedastic
    model = hb.RandomForestRegressor(60, random_state=0).fit(X, y)
    low, high = reload_model(model).predict_interval(X_new, coverage).T
    assert ((low <= y_new) & (y_new <= high)).mean() == pytest.approx(coverage, abs=0.03)
    assert (high - low)[X_new[:, 0] > 0.8].mean() > 2 * (high - low)[X_new[:, 0] < 0.2].mean()
    assert ((low < model.predict(X_new)) & (model.predict(X_new) < high)).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_interval_width_follows_target_scale(scale, offset):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 4)), rng.normal(size=500)
    model = hb.RandomForestRegressor(20, random_state=0).fit(X, y * scale + offset)
    assert 2.5 < np.diff(model.predict_interval(X[::-1] + 0.5)).mean() / scale < 5


def test_sets_cover_and_are_never_empty(heteroscedastic, reload_model):
    X, y, X_new, y_new = heteroscedastic
    y, y_new = (np.digitize(values, [1, 2, 3.2]) for values in (y, y_new))
    model = reload_model(
        hb.RandomForestClassifier(60, min_samples_leaf=5, random_state=0).fit(X, y)
    )
    rows = np.arange(len(y_new))
    marginal_sets = model.predict_set(X_new, per_class=False)
    assert marginal_sets[rows, y_new].mean() == pytest.approx(0.9, abs=0.025)
    assert model.predict_set(X_new, 0.01).sum(axis=1).tolist() == [1] * len(rows)
    covered = model.predict_set(X_new)[rows, y_new]
    assert min(covered[y_new == label].mean() for label in range(4)) > 0.85


def test_rare_class_is_covered_but_not_in_every_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 6))
    y = X[:, 0] + rng.logistic(size=len(X)) > 2.8
    model = hb.RandomForestClassifier(random_state=0).fit(X[:8000], y[:8000])
    has_rare = model.predict_set(X[8000:])[:, 1]
    assert has_rare[y[8000:]].mean() > 0.87
    assert has_rare.mean() < 0.9


@pytest.mark.parametrize("params", [{"bootstrap": False}, {"oob_score": False}])
def test_intervals_and_sets_require_oob_rows(forest_and_data, params):
    forest, X, y = forest_and_data
    model = forest(3, **params).fit(X, y)
    with pytest.raises(ValueError, match="out-of-bag rows"):
        (getattr(model, "predict_set", None) or model.predict_interval)(X)


@pytest.mark.parametrize("coverage", [0, 1.0, 90, "high", np.nan, 0.9999])
def test_invalid_or_unattainable_coverage_raises(regression_data, coverage):
    X, y = regression_data
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, coverage)


def test_quantiles_of_one_leaf_are_the_weighted_targets():
    model = hb.RandomForestRegressor(2, bootstrap=False, keep_quantiles=True)
    model.fit(np.zeros((4, 1)), [1, 2, 3, 99], [1, 1, 2, 0])
    assert model.predict_quantiles([[0]], [0, 0.25, 0.5, 0.6, 1]).tolist() == [[1, 1, 2, 3, 3]]


def test_quantiles_are_calibrated_and_saved(heteroscedastic, reload_model):
    X, y, X_new, y_new = heteroscedastic
    model = hb.RandomForestRegressor(30, min_samples_leaf=10, keep_quantiles=True, random_state=0)
    quantiles = model.fit(X, y).predict_quantiles(X_new, [0.1, 0.5, 0.9])
    assert_allclose((y_new[:, None] <= quantiles).mean(axis=0), [0.1, 0.5, 0.9], atol=0.04)
    assert_array_equal(reload_model(model).predict_quantiles(X_new, 0.5), quantiles[:, 1:2])
    with pytest.raises(ValueError, match="q must be"):
        model.predict_quantiles(X_new, [50])
    with pytest.raises(ValueError, match="keep_quantiles=True"):
        model.set_params(keep_quantiles=False).fit(X, y).predict_quantiles(X_new, 0.5)


def generate_wages(row_count, seed=0):
    """Discrete features, and a skewed target whose noise grows with its mean."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [11, 45, 2, 4], size=(row_count, 4))
    log_mean = 5 + 0.12 * X[:, 0] + 0.05 * X[:, 1] - 0.0009 * X[:, 1] ** 2 + 0.15 * X[:, 2]
    return X, np.exp(log_mean + 0.55 * rng.normal(size=row_count))


def find_covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def test_intervals_cover_each_quintile_of_a_skewed_target():
    (X, y), (X_test, y_test) = generate_wages(6_000), generate_wages(10_000, seed=1)
    model = hb.RandomForestRegressor(random_state=0).fit(X, y)
    predictions, bounds = model.predict(X_test), model.predict_interval(X_test)
    is_covered = find_covered(bounds, y_test)
    for rows in np.array_split(predictions.argsort(), 5):
        assert is_covered[rows].mean() == pytest.approx(0.9, abs=0.035)
    assert (y_test < bounds[:, 0]).mean() == pytest.approx(0.05, abs=0.02)
    below, above = np.abs(bounds.T - predictions)[:, predictions < np.median(predictions)]
    assert above.mean() > 1.5 * below.mean()
    wider = model.predict_interval(X_test, 0.99)
    assert ((wider[:, 0] <= bounds[:, 0]) & (bounds[:, 1] < wider[:, 1])).all()
    assert wider.min() == 0
    assert model.fit(X, -y).predict_interval(X_test).min() < 0


@pytest.mark.parametrize("forest", [hb.RandomForestRegressor, hb.ExtraTreesRegressor])
def test_quantiles_of_fully_grown_trees_cover_a_noisy_target(forest, reload_model):
    (X, y), (X_test, y_test) = generate_wages(4_000), generate_wages(4_000, seed=1)
    model = reload_model(forest(keep_quantiles=True, random_state=0).fit(X, y))
    assert 0.87 < find_covered(model.predict_quantiles(X_test, [0.05, 0.95]), y_test).mean() < 0.93


def test_pooled_quantiles_match_a_naive_reference(regression_data):
    X, y = regression_data
    model = hb.RandomForestRegressor(3, random_state=0).fit(X, y)
    state, context, pool_size = model._state, ExecutionContext(), 20
    rows = _core.RowSelection(state.ensemble, X)
    leaf_targets = LeafTargets(
        rows.collect_leaf_rows(state.bags.create_sampler(), context), y, np.ones(len(y))
    )
    q = [0.013, 0.377, 0.941]
    actual = leaf_targets.pool_leaves(rows, pool_size, context).predict_quantiles(rows, q, context)

    weights = np.zeros((len(y), len(y)))
    for tree, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        paths = tree.decision_path(X).toarray()
        node_counts = paths.T * np.bincount(bag, minlength=len(y))
        for row, path in enumerate(map(np.flatnonzero, paths)):
            node = next((node for node in path if node_counts[node].sum() <= pool_size), path[-1])
            weights[row] += node_counts[node] / node_counts[node].sum()
    expected = [np.quantile(y, q, weights=row, method="inverted_cdf") for row in weights]
    assert_array_equal(actual, expected)


def test_intervals_and_quantiles_follow_sample_weight():
    """The weights restore a population in which 80% of the rows are noisy."""
    rng = np.random.default_rng(0)
    is_noisy = rng.random(2_500) < 0.2
    X, y = rng.random((2_500, 2)), rng.normal(size=2_500) * np.where(is_noisy, 5, 1)
    model = hb.RandomForestRegressor(60, keep_quantiles=True, random_state=0)
    model.fit(X, y, np.where(is_noisy, 16, 1))
    X_test = rng.random((4_000, 2))
    y_test = rng.normal(size=4_000) * np.where(rng.random(4_000) < 0.8, 5, 1)
    for bounds in (model.predict_interval(X_test), model.predict_quantiles(X_test, [0.05, 0.95])):
        assert find_covered(bounds, y_test).mean() == pytest.approx(0.9, abs=0.03)


def test_one_extreme_weight_does_not_determine_intervals(heteroscedastic):
    X, y, X_test, y_test = heteroscedastic
    weights = np.where(np.arange(len(y)) == 0, 1e9, 1)
    model = hb.RandomForestRegressor(60, random_state=0).fit(X, y, weights)
    assert find_covered(model.predict_interval(X_test), y_test).mean() == pytest.approx(
        0.9, abs=0.04
    )


@pytest.mark.parametrize("copy_count", [2, 3])
def test_duplicate_rows_do_not_shrink_intervals_sets_or_quantiles(heteroscedastic, copy_count):
    X, y, X_test, y_test = heteroscedastic
    X, y = X[:800].repeat(copy_count, axis=0), y[:800].repeat(copy_count)
    model = hb.RandomForestRegressor(keep_quantiles=True, random_state=0).fit(X, y)
    for bounds in (model.predict_interval(X_test), model.predict_quantiles(X_test, [0.05, 0.95])):
        assert 0.86 < find_covered(bounds, y_test).mean() < 0.96
    labels, test_labels = (np.floor(values * 2).astype(int) % 2 for values in (y, y_test))
    sets = hb.RandomForestClassifier(random_state=0).fit(X, labels).predict_set(X_test)
    assert sets[np.arange(len(sets)), test_labels].mean() > 0.87


@pytest.mark.parametrize("estimator", [hb.RandomForestRegressor, hb.GradientBoostingRegressor])
def test_holdout_calibration_covers_shifted_rows(heteroscedastic, estimator):
    X, y, X_later, y_later = heteroscedastic
    model, y_later = estimator(30, random_state=0).fit(X, y), 1.3 * y_later
    scores = compute_holdout_conformal_scores(model, X_later[:1_500], y_later[:1_500])
    X_test, y_test = X_later[1_500:], y_later[1_500:]
    stds = model.predict_std(X_test) if scores.stds.any() else np.zeros(len(X_test))
    bounds = scores.compute_intervals(model.predict(X_test), stds, 0.9)
    assert find_covered(bounds, y_test).mean() == pytest.approx(0.9, abs=0.03)


def test_holdout_calibration_covers_a_class_absent_from_training():
    X, y = np.arange(90).reshape(-1, 1) % 3, np.array(["a", "b", "c"] * 30)
    model = hb.RandomForestClassifier(5, random_state=0).fit(X[y != "a"], y[y != "a"])
    scores = compute_holdout_conformal_scores(model, X, y, classes=np.unique(y))
    sets = scores.compute_prediction_sets(np.eye(3), 0.9, per_class=True)
    assert sets.tolist() == [[True, False, False], [True, True, False], [True, False, True]]
