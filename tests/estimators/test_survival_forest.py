"""`RandomSurvivalForest` against naive estimators, a brute-force split search and known curves."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outcome_tables import make_survival_table
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV
from text_table import make_text_table

import hornbeam as hb


def fit_one_tree(X, y, weights=None, **params):
    model = hb.RandomSurvivalForest(1, bootstrap=False, max_features=None, random_state=0, **params)
    return model.fit(X, y, weights)


def make_tied_outcomes(row_count, random):
    times = random.integers(0, row_count // 3, row_count).astype(float)
    return times, random.random(row_count) < 0.6


def compute_hazards(times, events, weights):
    """Return the distinct times, and the weight of the events at each over the weight at risk."""
    grid = np.unique(times)
    return grid, np.array(
        [weights[(times == t) & events].sum() / weights[times >= t].sum() for t in grid]
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_one_leaf_gives_the_kaplan_meier_and_nelson_aalen_curves(is_weighted):
    random = np.random.default_rng(0)
    times, events = make_tied_outcomes(90, random)
    weights = random.uniform(0.1, 5, 90) if is_weighted else np.ones(90)
    model = fit_one_tree(np.zeros((90, 1)), {"time": times, "event": events}, weights)
    grid, hazards = compute_hazards(times, events, weights)
    assert_array_equal(model.unique_times_, grid)
    assert_allclose(model.predict_survival_function([[0]])[0], np.cumprod(1 - hazards), atol=1e-14)
    assert_allclose(model.predict_cumulative_hazard_function([[0]])[0], hazards.cumsum())
    assert_allclose(model.predict([[0]]), hazards.cumsum()[hazards > 0].sum())


def test_curves_are_right_continuous_at_any_times_in_any_order():
    model = fit_one_tree([[0]] * 4, {"time": [2, 4, 4, 6], "event": [True, True, False, False]})
    curve = model.predict_survival_function([[0]], [np.inf, 2, 0, 1.99, 4, 2])
    assert_allclose(curve, [[0.5, 0.75, 1, 1, 0.5, 0.75]])
    assert model.predict_survival_function(np.zeros((0, 1)), [1, 2]).shape == (0, 2)
    assert model.predict_survival_function([[0]], []).shape == (1, 0)


def compute_log_rank(times, events, weights, goes_left):
    grid, hazards = compute_hazards(times, events, weights)
    expected = weights * hazards.cumsum()[grid.searchsorted(times)]
    children = [mask for mask in (goes_left, ~goes_left) if expected[mask].sum() > 0]
    return sum(
        (weights * events - expected)[mask].sum() ** 2 / expected[mask].sum() for mask in children
    )


@pytest.mark.parametrize("seed", range(6))
def test_each_split_maximizes_the_log_rank_statistic(seed):
    random = np.random.default_rng(seed)
    row_count = (30, 70, 200)[seed % 3]
    X = np.column_stack([random.normal(size=row_count).round(1), random.integers(0, 6, row_count)])
    X[random.random(row_count) < 0.1, 0] = np.nan
    times, events = make_tied_outcomes(row_count, random)
    weights = random.uniform(0.2, 3, row_count) if seed % 2 else np.ones(row_count)
    y = {"time": times, "event": events}
    parents, split_count = np.zeros(row_count), 0
    for depth in (1, 2, 3):
        leaves = fit_one_tree(X, y, weights, max_depth=depth, min_samples_leaf=3).apply(X)[:, 0]
        for parent in np.unique(parents):
            rows = parents == parent
            if len(np.unique(leaves[rows])) == 1:
                continue
            masks = [
                (column <= threshold) | (np.isnan(column) & is_missing_left)
                for column in X[rows].T
                for threshold in np.unique(column)
                for is_missing_left in (False, True)
            ]
            node = times[rows], events[rows], weights[rows]
            valid_masks = [mask for mask in masks if 3 <= mask.sum() <= rows.sum() - 3]
            expected = max(compute_log_rank(*node, mask) for mask in valid_masks)
            actual = compute_log_rank(*node, leaves[rows] == leaves[rows][0])
            assert actual == pytest.approx(expected, rel=1e-9)
            split_count += 1
        parents = leaves
    assert split_count >= 3


def test_concordance_matches_a_count_of_all_pairs():
    random = np.random.default_rng(0)
    times, events = make_tied_outcomes(150, random)
    X, weights = random.integers(0, 4, (150, 2)), random.uniform(0, 2, 150)
    y = {"time": times, "event": events}
    model = hb.RandomSurvivalForest(20, min_samples_leaf=5, random_state=0).fit(X, y, weights)

    def count_pairs(risks):
        is_earlier = (times[:, None] < times) | ((times[:, None] == times) & ~events)
        pair_weights = (is_earlier & events[:, None]) * np.outer(weights, weights)
        pair_weights *= np.outer(~np.isnan(risks), ~np.isnan(risks))
        signs = np.nan_to_num(np.sign(risks[:, None] - risks))
        return np.average((1 + signs) / 2, weights=pair_weights)

    assert model.score(X, y, weights) == pytest.approx(count_pairs(model.predict(X)))
    assert model.oob_score_ == pytest.approx(count_pairs(model.oob_prediction_))


def test_forest_recovers_the_true_curves_and_its_oob_score_predicts_new_rows():
    (X, y), (X_new, y_new) = make_survival_table(3000), make_survival_table(3000, 1)
    model = hb.RandomSurvivalForest(40, random_state=0).fit(X, y)
    times = np.array([0.2, 0.7, 1.5])
    expected = np.exp(-np.exp(X_new[:, :1]) * times)
    assert np.abs(model.predict_survival_function(X_new, times) - expected).mean() < 0.06
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new), abs=0.02)
    hazards = model.predict_cumulative_hazard_function(X_new[:5], np.unique(y["time"][y["event"]]))
    assert_allclose(model.predict(X_new[:5]), hazards.sum(axis=1))


@pytest.mark.parametrize("has_groups", [False, True])
def test_repeated_rows_do_not_inflate_the_oob_score(has_groups):
    X, y = make_survival_table(200)
    rows = np.repeat(np.arange(200), 5)
    model = hb.RandomSurvivalForest(30, min_samples_leaf=2, random_state=0)
    y = {name: values[rows] for name, values in y.items()}
    assert model.fit(X[rows, 1:], y, groups=rows if has_groups else None).oob_score_ < 0.58


def test_model_size_does_not_depend_on_the_number_of_distinct_times():
    X, y = make_survival_table(2000)
    sizes = [
        len(pickle.dumps(hb.RandomSurvivalForest(30, random_state=0).fit(X, y | {"time": times})))
        for times in (y["time"], np.ceil(4 * y["time"]))
    ]
    assert sizes[0] < 1.15 * sizes[1]
    assert sizes[0] < 12 * 2000 * 30


def test_results_are_identical_for_any_thread_count_container_and_saved_copy(tmp_path):
    X, y = make_survival_table(600)
    X[np.abs(X) < 0.5] = 0
    structured = np.rec.fromarrays([y["event"], y["time"]], names="status,days")
    inputs = [(X, y, 1), (csr_array(X), structured, 2), (X, pd.DataFrame(y).astype(float), 3)]
    inputs += [(X, pl.DataFrame(y), 2), (X, pa.table(y), 2)]
    models = [hb.RandomSurvivalForest(8, n_jobs=n, random_state=0).fit(a, b) for a, b, n in inputs]
    models[0].save(tmp_path / "model")
    for model in (*models, hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(models[0]))):
        assert model.oob_score_ == models[0].oob_score_
        assert_array_equal(
            model.predict_survival_function(X), models[0].predict_survival_function(X)
        )


def test_rows_of_weight_zero_have_no_effect():
    X, y = make_survival_table(300)
    weights = np.arange(300) < 200
    padded = fit_one_tree(X, y, weights)
    expected = fit_one_tree(X[:200], {name: values[:200] for name, values in y.items()})
    assert_array_equal(padded.unique_times_, expected.unique_times_)
    assert_allclose(padded.predict_survival_function(X), expected.predict_survival_function(X))


def test_text_categories_and_dates_are_features():
    X, log_hazard = make_text_table(800)
    times = np.random.default_rng(1).exponential(np.exp(-log_hazard))
    y = {"time": times, "event": np.ones(800, bool)}
    model = hb.RandomSurvivalForest(30, random_state=0).fit(X, y)
    assert model.oob_score_ > 0.78
    assert set(hb.importance(model, X, y, n_repeats=1).significant_features) == {"note", "size"}


def test_grid_search_uses_the_concordance():
    X, y = make_survival_table(300)
    model = hb.RandomSurvivalForest(10, random_state=0)
    search = GridSearchCV(model, {"min_samples_leaf": [10, 300]}, cv=2).fit(X, pd.DataFrame(y))
    assert search.cv_results_["mean_test_score"][1] == 0.5 < search.best_score_


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (
            {"time": [1, -2], "event": [1, 0]},
            "time must be finite and not negative, but is -2 in row 1",
        ),
        ({"time": [np.nan, 2], "event": [1, 0]}, "time must be finite"),
        ({"time": [1, 2], "event": [1, 2]}, "event must be true or 1.* is 2 in row 1"),
        ({"time": [1, 2], "event": ["dead", "alive"]}, "event must hold a number"),
        ({"time": [1, 2], "event": [0, 0]}, "y has no events"),
        ({"time": [1, 2], "event": [1]}, "2 times, but 1 event"),
        ({"time": [1, 2, 3], "event": [1, 1, 1]}, "X has 2 rows, but y has 3"),
        ({"days": [1, 2], "event": [1, 1]}, "columns 'event' and 'time'.*'days'"),
        (np.ones((2, 2)), "unlabeled ndarray"),
        (None, "y is None"),
    ],
)
def test_invalid_targets_name_the_cause_and_keep_the_previous_fit(y, message):
    model = hb.RandomSurvivalForest(2).fit([[0], [1]], {"time": [7, 8], "event": [1, 1]})
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1]], y)
    assert model.unique_times_.tolist() == [7, 8]


def test_invalid_queries_name_the_cause():
    model = fit_one_tree([[0], [1]], {"time": [7, 8], "event": [1, 1]})
    for times in ([-1], [np.nan], [[1]], ["1"]):
        with pytest.raises(ValueError, match="times must be"):
            model.predict_survival_function([[0]], times)
    with pytest.raises(ValueError, match="concordance is undefined"):
        model.score([[0], [1]], {"time": [7, 8], "event": [0, 0]})
    assert not hasattr(model, "oob_score_")
