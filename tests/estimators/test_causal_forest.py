"""`CausalForest` against known effects and a brute-force split search."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outcome_tables import compute_step_effect, make_treatment_table
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.utils import estimator_checks
from text_table import make_text_table

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils._execution import ExecutionContext
from hornbeam._utils._tree_params import TreeParams


def fit_forest(X, y, treatment, n_estimators=40, weights=None, groups=None, **params):
    model = hb.CausalForest(n_estimators, **({"random_state": 0, "n_jobs": 1} | params))
    return model.fit(X, y, weights, treatment=treatment, groups=groups)


def fit_core_tree(X, residuals, weights, depth):
    """Fit on two copies of the rows, as groups: one chooses splits, and one fills leaves."""
    row_count, context = 2 * len(X), ExecutionContext(1)
    groups = np.repeat(np.arange(2, dtype=np.uint32), len(X))
    ranks = _core.RankedMatrix(np.tile(X, (2, 1)), [None] * X.shape[1], context)
    targets = _core.Targets(row_count, np.tile(residuals, (2, 1)), None, np.tile(weights, 2), 2)
    sampler = _core.BagSampler(0, row_count, None, groups, None, False)
    params = TreeParams("squared_error", X.shape[1], depth, 2, 3)
    return _core.fit_causal_forest(ranks, targets, sampler, groups, 1.0, params, 1, 0, context)


def compute_gain(residuals, weights, goes_left):
    y, w = (residuals - np.average(residuals, axis=0, weights=weights)).T
    labels = w * (y - w * (weights * w * y).sum() / (weights * w * w).sum())
    masks = goes_left, ~goes_left
    return sum((weights * labels)[mask].sum() ** 2 / weights[mask].sum() for mask in masks)


@pytest.mark.parametrize("seed", range(4))
def test_each_split_maximizes_the_gain_in_effect_heterogeneity(seed):
    random, context = np.random.default_rng(seed), ExecutionContext(1)
    row_count = 30 if seed < 2 else 200
    X, residuals = random.normal(size=(row_count, 2)).round(1), random.normal(size=(row_count, 2))
    weights = random.uniform(0.2, 1, row_count) if seed % 2 else np.ones(row_count)
    parents, split_count = np.zeros(row_count), 0
    for depth in (1, 2, 3):
        tree = fit_core_tree(X, residuals, weights, depth)
        leaves, moments = tree.predict_leaf_indices(X, context)[:, 0], tree.predict(X, context)
        for parent in np.unique(parents):
            rows = parents == parent
            goes_left = leaves[rows] == leaves[rows][0]
            if goes_left.all():
                continue
            masks = [column <= value for column in X[rows].T for value in np.unique(column)]
            masks = [mask for mask in masks if 3 <= mask.sum() <= rows.sum() - 3]
            expected = max(compute_gain(residuals[rows], weights[rows], mask) for mask in masks)
            assert compute_gain(residuals[rows], weights[rows], goes_left) == pytest.approx(
                expected
            )
            split_count += 1
        rows, parents = leaves == leaves[0], leaves
        y, w = (residuals[rows] * np.sqrt(weights[rows, None])).T
        assert moments[0, 0] / moments[0, 1] == pytest.approx((w * y).sum() / (w * w).sum())
    assert split_count >= 3


def test_average_effect_interval_covers_zero_under_confounding():
    covered_count = naive_covered_count = 0
    for seed in range(100):
        X, y, treatment = make_treatment_table(300, seed, lambda X: 0)
        effect = fit_forest(X, y, treatment, 20, random_state=seed).average_treatment_effect()
        lower, upper = effect.compute_interval(0.95)
        covered_count += lower <= 0 <= upper
        naive_covered_count += abs(y[treatment].mean() - y[~treatment].mean()) < (upper - lower) / 2
    assert 90 <= covered_count < 100
    assert naive_covered_count < 5


def test_conditional_effects_and_their_intervals_match_the_truth():
    X, y, treatment = make_treatment_table(2000)
    model = fit_forest(X, y, treatment, 400)
    X_new = make_treatment_table(500, 1)[0]
    effects, expected = model.predict(X_new), compute_step_effect(X_new)
    lower, upper = model.predict_interval(X_new).T
    assert np.abs(effects - expected).mean() < 0.2
    assert np.abs(model.oob_prediction_ - compute_step_effect(X)).mean() < 0.2
    assert ((lower <= expected) & (expected <= upper)).mean() > 0.8
    assert (upper - lower).mean() < 1
    assert_allclose((lower + upper) / 2, effects)
    for is_high, effect in ((False, 1), (True, 3)):
        result = model.average_treatment_effect((X[:, 0] > 0.5) == is_high)
        assert abs(result.estimate - effect) < 3 * result.stderr < 0.3


def test_interval_width_matches_the_spread_between_datasets():
    bounds = np.array(
        [
            fit_forest(*make_treatment_table(300, seed, lambda X: 1), 200).predict_interval(
                [[0.5] * 3]
            )[0]
            for seed in range(25)
        ]
    )
    stderrs = (bounds[:, 1] - bounds[:, 0]) / (2 * 1.645)
    assert 0.75 < stderrs.mean() / bounds.mean(axis=1).std() < 1.6


def test_continuous_treatment_gives_the_slope():
    random = np.random.default_rng(0)
    X = random.random((1500, 3))
    dose = 3 * X[:, 1] + random.normal(size=1500)
    y = 4 * X[:, 1] + compute_step_effect(X) * dose + random.normal(size=1500)
    model = fit_forest(X, y, dose, 100)
    assert np.abs(model.predict(X) - compute_step_effect(X)).mean() < 0.2
    effect = model.average_treatment_effect()
    assert abs(effect.estimate - compute_step_effect(X).mean()) < 3 * effect.stderr < 0.2


def test_effects_follow_the_units_of_the_outcome_and_of_the_treatment():
    X, y, treatment = make_treatment_table(300)
    expected = fit_forest(X, y, treatment).predict_interval(X)
    scaled = fit_forest(X, y * 2.0**600, 1 + 4 * treatment).predict_interval(X)
    assert_allclose(scaled, expected * 2.0**598)


def test_groups_widen_the_standard_error_of_a_clustered_treatment():
    random, estimates, stderrs = np.random.default_rng(0), [], []
    groups = np.repeat(np.arange(40), 10)
    for _ in range(20):
        X, treatment = random.random((400, 2)), random.permutation(40)[groups] < 20
        y = random.normal(size=40)[groups] + 0.3 * random.normal(size=400)
        effect = fit_forest(X, y, treatment, 20, groups=groups).average_treatment_effect()
        estimates.append(effect.estimate)
        stderrs.append(effect.stderr)
    # Without groups the standard error would be a third of this.
    assert np.mean(stderrs) == pytest.approx(np.sqrt(4 / 40), rel=0.2)
    assert np.mean(np.abs(estimates) < 2 * np.array(stderrs)) >= 0.85


def test_weights_define_the_population():
    X, y, treatment = make_treatment_table(1500)
    weights = np.where(X[:, 0] > 0.5, 9.0, 1.0)
    weights[:100], y[:100] = 0, 1e12
    effect = fit_forest(X, y, treatment, weights=weights).average_treatment_effect()
    assert abs(effect.estimate - 2.8) < 3 * effect.stderr < 0.4


@pytest.mark.parametrize("design", ["threshold", "oblique", "never treated", "dose", "no dose"])
def test_lack_of_overlap_is_an_error(design):
    X, y, treatment = make_treatment_table(1000)
    treatment = {
        "threshold": X[:, 1] > 0.7,
        "oblique": X[:, 1] + X[:, 2] / 2 > 0.75,
        "never treated": treatment & (X[:, 1] > 0.3),
        "dose": np.exp(X[:, 1]),
        "no dose": (X[:, 1] > 0.4) * np.random.default_rng(1).random(1000),
    }[design]
    with pytest.raises(hb.OverlapError, match=r"do not overlap.*'x1'") as caught:
        fit_forest(X, y, treatment)
    if design == "never treated":
        rows = pickle.loads(pickle.dumps(caught.value)).has_overlap
        assert np.mean(rows == (X[:, 1] > 0.3)) > 0.95
        model = fit_forest(X, y, treatment, max_trimmed_fraction=0.4)
        assert model.predict_overlap([[0.5, 0.1, 0.5], [0.5, 0.6, 0.5]]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("row_count", "low", "high"), [(12, 0.5, 0.5), (500, 0.05, 0.95), (1500, 0.02, 0.02)]
)
def test_small_confounded_and_rare_treatments_are_accepted(row_count, low, high):
    for seed in range(4):
        X, y, _ = make_treatment_table(row_count, seed, lambda X: 0)
        treatment = np.random.default_rng(seed + 9).random(row_count) < np.where(
            X[:, 2] > 0.5, high, low
        )
        effect = fit_forest(X, y, treatment, 10).average_treatment_effect()
        assert abs(effect.estimate) < 4 * effect.stderr


def test_results_are_identical_for_any_thread_count_and_saved_copy(tmp_path):
    X, y, treatment = make_treatment_table(400)
    expected = fit_forest(X, y, treatment, 21)
    expected.save(tmp_path / "model")
    threaded = clone(expected).set_params(n_jobs=3).fit(X, y, treatment=treatment)
    for model in (threaded, hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(expected))):
        assert_array_equal(model.predict_interval(X), expected.predict_interval(X))
        assert_array_equal(model.oob_prediction_, expected.oob_prediction_)
        assert model.average_treatment_effect() == expected.average_treatment_effect()
    assert expected.predict_interval(X[:0]).shape == (0, 2)


def test_small_sample_without_overlap_is_an_error():
    X, y, _ = make_treatment_table(200)
    with pytest.raises(hb.OverlapError):
        fit_forest(X, y, X[:, 0] + X[:, 1] > 1)


@pytest.mark.parametrize("is_treated", [False, True])
@pytest.mark.parametrize("region", ["low", "high", "missing", "category"])
def test_small_region_without_overlap_is_an_error(region, is_treated):
    X, y, treatment = make_treatment_table(1200)
    is_fixed = X[:, 2] <= np.sort(X[:, 2])[49]
    treatment[is_fixed] = is_treated
    column = {
        "low": X[:, 2],
        "high": -X[:, 2],
        "missing": np.where(is_fixed, np.nan, X[:, 0]),
        "category": np.where(is_fixed, "north", "south"),
    }[region]
    table = {"income": X[:, 1], "shop": column}
    with pytest.raises(hb.OverlapError, match=r"of 1,200 rows.*'shop'") as caught:
        fit_forest(table, y, treatment, 2, max_trimmed_fraction=0)
    rows = caught.value.has_overlap
    assert not rows[is_fixed].any()
    assert (~rows).sum() < 60
    assert_array_equal(fit_forest(table, y, treatment, 2).predict_overlap(table), rows)


def test_trimmed_rows_get_errors_and_do_not_affect_the_others(tmp_path):
    X, y, treatment = make_treatment_table(2000, 0, lambda X: 0)
    is_north = np.arange(2000) < 60
    treatment[is_north] = False
    y = y + 2 * treatment + 100 * is_north
    ids = [f"id{row}" for row in range(2000)]
    table = {"id": ids, "income": X[:, 1], "shop": np.where(is_north, "north", "south")}
    fit_forest(table, y, treatment).save(tmp_path / "model")
    model = hb.load(tmp_path / "model")
    new = {"id": ["a", "b", "c"], "income": [0.5] * 3, "shop": ["north", "south", "unseen"]}
    for call in (
        model.predict,
        model.predict_interval,
        lambda X: hb.explain(model, X),
        lambda X: hb.importance(model, X),
        lambda X: hb.partial_dependence(model, X, "income"),
    ):
        with pytest.raises(hb.OverlapError, match=r"1 of 3 rows.*'shop'") as caught:
            call(new)
        assert caught.value.has_overlap.tolist() == [False, True, True]
    assert_array_equal(np.isnan(model.oob_prediction_), is_north)
    with pytest.raises(hb.OverlapError, match="60 of 2,000 rows") as caught:
        model.average_treatment_effect()
    lower, upper = model.average_treatment_effect(caught.value.has_overlap).compute_interval()
    assert 1.6 < lower < 2 < upper < 2.4
    assert "excludes 60 rows" in hb.report(model, table, y).html


def test_partial_dependence_rejects_grid_points_without_overlap():
    X, y, treatment = make_treatment_table(600)
    is_north = np.arange(600) < 100
    table = {"income": X[:, 1], "shop": np.where(is_north, "north", "south")}
    model = fit_forest(table, y, treatment & ~is_north, 20, max_trimmed_fraction=0.3)
    new = {"income": [0.4, 0.5, 0.6], "shop": ["south"] * 3}
    for features, grid in [("shop", ["south", "north"]), (["income", "shop"], [2, ["north"]])]:
        with pytest.raises(hb.OverlapError, match=r"'shop' = north.*from grid"):
            hb.partial_dependence(model, new, features, grid)
    result = hb.partial_dependence(model, new, "shop", ["south"])
    assert result.average == pytest.approx([model.predict(new).mean()])


def test_small_region_of_two_columns_is_trimmed():
    X, y, treatment = make_treatment_table(5000)
    treatment &= (X[:, 0] < 0.8) | (X[:, 1] < 0.82)
    rows = [[0.95, 0.95, 0.5], [0.95, 0.5, 0.5], [0.5, 0.95, 0.5]]
    assert fit_forest(X, y, treatment, 2).predict_overlap(rows).tolist() == [False, True, True]


@pytest.mark.parametrize("region", ["positive", "negative", "zero", "missing"])
def test_sparse_and_dense_tables_are_trimmed_alike(region):
    X, y, treatment = make_treatment_table(1200)
    is_fixed = np.arange(1200) < 45
    treatment[is_fixed] = True
    inside, outside = {"positive": (1, 0), "negative": (-1, 0), "zero": (0, 1)}.get(
        region, (np.nan, 0)
    )
    X[:, 0] = np.where(is_fixed, inside, outside)
    for table in (X, csr_array(X)):
        assert_array_equal(fit_forest(table, y, treatment, 2).predict_overlap(table), ~is_fixed)


def test_tail_of_a_smooth_propensity_is_not_trimmed():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(6000, 3))
        treatment = rng.logistic(size=6000) < X[:, 0] + X[:, 1]
        model = fit_forest(X, rng.normal(size=6000), treatment, 2, max_trimmed_fraction=0)
        assert np.isfinite(model.predict(3 * X[:100])).all()


def test_treatment_of_whole_groups_is_accepted():
    X, y, _ = make_treatment_table(2000)
    schools = np.arange(2000) % 40
    table = {"income": X[:, 1], "school_size": schools}
    assert fit_forest(table, y, schools % 2, 2, groups=schools).n_features_in_ == 2


def test_tails_of_a_smooth_propensity_are_accepted():
    X, y, _ = make_treatment_table(2500)
    treatment = np.random.default_rng(1).random(2500) < X[:, 2]
    assert fit_forest(X, y, treatment, 2).n_features_in_ == 3


def test_overlap_error_names_the_column_that_excludes_the_treatment():
    X, y, treatment = make_treatment_table(600)
    table = {"noise": X[:, 0], "region": np.where(X[:, 2] > 0.6, "north", "south")}
    with pytest.raises(hb.OverlapError, match="mostly 'region'"):
        fit_forest(table, y, treatment & (X[:, 2] <= 0.6))


def test_one_dominant_row_or_one_pair_of_trees_gives_a_wide_interval():
    X, y, treatment = make_treatment_table(300)
    model = fit_forest(X, y, treatment, 2, weights=np.append(1e6, np.ones(299)))
    lower, upper = model.average_treatment_effect().compute_interval()
    assert upper - lower > 2
    assert model.predict_interval(X[:1]).tolist() == [[-np.inf, np.inf]]


@pytest.mark.parametrize("model", [hb.CausalForest(), hb.RandomSurvivalForest()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimators_unfitted,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_sklearn_checks_that_need_no_plain_fit(model, check):
    check(type(model).__name__, model)


def test_text_categories_and_dates_are_features():
    X, effects = make_text_table(1000)
    treatment = np.random.default_rng(1).random(1000) < 0.5
    model = fit_forest(X, effects * treatment, treatment)
    assert np.corrcoef(model.predict(X), effects)[0, 1] > 0.9
    assert hb.explain(model, X[1:2]).compute_word_contributions()["note"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"treatment": [1] * 8}, "treatment is constant"),
        ({"sample_weight": [1, 0] * 4}, "treatment is constant"),
        ({"treatment": [0, 1]}, "X has 8 rows, but treatment has 2"),
        ({"treatment": [0, np.nan] * 4}, "treatment holds NaN or infinity in row 1"),
        ({"treatment": ["drug", "placebo"] * 4}, "labels == treated_label"),
        ({"groups": [0, 0, 1, 1] * 2}, "at least 4 groups"),
        ({"treatment": [1] + [0] * 7}, "occurs in only one row or group"),
        ({"groups": [0, 1]}, "X has 8 rows, but groups has 2"),
    ],
)
def test_invalid_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        hb.CausalForest(2).fit(
            [[x] for x in range(8)], range(8), **{"treatment": [0, 1] * 4} | arguments
        )


def test_invalid_parameters_name_the_cause():
    X, y, treatment = make_treatment_table(40)
    with pytest.raises(ValueError, match="max_samples must be a float above 0"):
        fit_forest(X, y, treatment, max_samples=0.8)
    model = fit_forest(X, np.ones(40), treatment, max_samples=0.2)
    assert_allclose(model.predict_interval(X), 0, atol=1e-12)
    with pytest.raises(ValueError, match="coverage must be"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="subset must have a boolean for each of the 40"):
        model.average_treatment_effect([0, 1])
