"""AutoEnsemble's fit: its folds, generated features, scores, time budget and edge cases."""

import itertools
import pickle
from threading import Event

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_friedman1
from sklearn.utils.estimator_checks import check_estimator

import hornbeam as hb
from hornbeam._data._dataset import Dataset
from hornbeam._model._weighted._generators import FeatureSubset
from hornbeam._model._weighted._kernel import KernelInputs
from hornbeam._tuning._ensemble import _fit, _portfolio, _search, _tasks
from hornbeam._tuning._ensemble._features import fit_target_statistics
from hornbeam._tuning._ensemble._folds import create_folds
from hornbeam._tuning._ensemble._kernel_fit import fit_kernel_model
from hornbeam._tuning._ensemble._weights import ScoredRows, compute_losses


def fit_regressor(X, y, *arguments, n_jobs=1, **options):
    return hb.AutoEnsembleRegressor(random_state=0, n_jobs=n_jobs).fit(X, y, *arguments, **options)


def fit_classifier(X, y, *arguments, **options):
    return hb.AutoEnsembleClassifier(random_state=0, n_jobs=1).fit(X, y, *arguments, **options)


def build_folds(X, y, *, groups=None, times=None, classify=False):
    dataset = Dataset.from_table(X, y, None, groups, classify=classify)
    return create_folds(dataset, 4, times, 0, has_user_groups=groups is not None)


def test_smooth_target_is_fitted_better_than_by_boosting_and_scored_without_optimism():
    X, y = make_friedman1(3300, 7, noise=0.5, random_state=0)
    model, (X_new, y_new) = fit_regressor(X[:300], y[:300]), (X[300:], y[300:])
    boosting = hb.GradientBoostingRegressor(random_state=0).fit(X[:300], y[:300])
    assert 1 - model.score(X_new, y_new) < 0.5 * (1 - boosting.score(X_new, y_new))
    assert model.oob_score_ == pytest.approx(model.score(X_new, y_new), abs=0.015)
    lower, upper = model.predict_interval(X_new).T
    assert 0.87 < np.mean((lower <= y_new) & (y_new <= upper)) < 0.97


def test_noise_with_identifiers_is_scored_at_chance():
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = {"id": rng.integers(0, 40, 200).astype(str), "a": rng.random(200), "b": rng.random(200)}
        scores.append(fit_regressor(X, rng.normal(size=200)).oob_score_)
    assert -0.08 < np.mean(scores) < 0.01


@pytest.mark.parametrize("has_user_groups", [True, False])
def test_groups_and_copies_do_not_leak_their_targets(has_user_groups):
    rng, groups = np.random.default_rng(0), np.arange(300) // 3
    X, y = rng.random((100, 3))[groups], rng.normal(size=100)[groups]
    if has_user_groups:
        X += rng.normal(0, 1e-3, X.shape)
    assert fit_regressor(X, y, groups=groups if has_user_groups else None).oob_score_ < 0.05


@pytest.mark.parametrize("row_count", [12, 30, 45])
def test_small_separable_table_is_learned(row_count):
    X = np.arange(row_count)[:, None]
    assert fit_classifier(X, X[:, 0] > row_count / 2).predict(X[[1, -2]]).tolist() == [False, True]


def test_many_classes_are_not_boosted():
    y = np.arange(600) // 4
    model = fit_classifier(np.arange(600)[:, None], y)
    assert model.leaderboard_.member == ["extra trees"]
    assert model.oob_score_ > 0.6


def test_votes_of_many_classes_are_sharpened():
    rng = np.random.default_rng(0)
    y = np.arange(2400) % 120
    X = rng.normal(size=(120, 8))[y] + rng.normal(0, 0.4, (2400, 8))
    probabilities = fit_classifier(X[:1200], y[:1200]).predict_proba(X[1200:])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[1200:])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)


def test_kernel_model_of_separable_classes_is_not_overconfident():
    rng = np.random.default_rng(0)
    centers, X = rng.normal(size=(8, 6)), rng.normal(size=(600, 6))
    y = (X @ centers.T).argmax(axis=1)
    fold = build_folds(X, y, classify=True)[0]
    kernel = fit_kernel_model(fold, np.ones(6), _tasks.TaskContext(1, Event(), np.inf))
    scores, y = kernel.predict(X[fold.validation_rows]), y[fold.validation_rows]
    assert compute_losses(y, scores).mean() < compute_losses(y, 0.7 * scores).mean()


def test_kernel_coordinates_equal_interpolation():
    knots, coordinates = np.array([0.0, 0, 1, 1, 4, 4]), np.array([-1.0, -1, 0, 0, 2, 2])
    features = FeatureSubset(np.arange(2, dtype=np.uint32), np.array([False, True]))
    inputs = KernelInputs(features, np.array([knots] * 2), np.array([coordinates] * 2))
    values = [-np.inf, -1, 0, 0.3, 1, 2.5, 4, 9, np.inf, np.nan]
    actual = inputs.compute_coordinates(np.column_stack([values, [7] * 9 + [np.nan]]))
    assert actual[:, 0] == pytest.approx([*np.interp(values[:-1], knots, coordinates), 0])
    assert actual[:, 1].tolist() == [7] * 9 + [-1]


def test_category_pairs_learn_the_equality_of_two_columns(tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 5, (900, 4))
    X = np.array(list("abcde"), object)[codes]
    y = 1.0 * (codes[:, 0] == codes[:, 1]) - (codes[:, 2] == codes[:, 3])
    model = fit_regressor(X[:140], y[:140])
    board = model.leaderboard_
    index = board.member.index("boosting on category pairs")
    assert board.weight[index] > 0
    assert board.loss[index] < 0.8 * board.loss[board.member.index("boosting")]
    assert model.score(X[140:], y[140:]) > 0.7
    X[0, 0], X[1, 1] = "unseen", None
    model.save(tmp_path / "model")
    loaded, expected = hb.load(tmp_path / "model"), model.predict(X)
    assert np.array_equal([loaded.predict(row[None])[0] for row in X[:4]], expected[:4])
    explanation = hb.explain(loaded, X[:4])
    assert explanation.base + explanation.values.sum(axis=1) == pytest.approx(expected[:4])


def test_single_row_keeps_the_precision_of_large_integers():
    X = 2**60 + np.arange(30)[:, None]
    model = fit_regressor(X, np.arange(30) // 15)
    assert np.array_equal([model.predict(row[None])[0] for row in X], model.predict(X))


def test_skewed_amount_selects_a_log_link():
    rng = np.random.default_rng(0)
    X = rng.random((140, 3))
    board = fit_regressor(X, np.exp(2 * X.sum(axis=1) + rng.normal(0, 0.05, 140))).leaderboard_
    assert board.member[0] == "log kernel and boosting"


def test_folds_are_stratified_and_partition_the_rows():
    y = np.arange(80) % 10 == 0
    folds = build_folds(np.arange(80.0)[:, None], y, classify=True)
    assert sorted(np.concatenate([fold.validation_rows for fold in folds])) == list(range(80))
    assert [y[fold.validation_rows].sum() for fold in folds] == [2] * 4


@pytest.mark.parametrize("groups", [None, np.arange(200) % 20])
def test_time_folds_validate_later_rows(groups):
    times = np.random.default_rng(0).integers(0, 30, 200)
    *folds, final = build_folds(times[:, None], times * 1.0, groups=groups, times=times)
    assert len(folds) == 4
    assert len(final.training_rows) == 200
    for fold in folds:
        assert times[fold.training_rows].max() < times[fold.validation_rows].min()
        if groups is not None:
            assert set(groups[fold.training_rows]).isdisjoint(groups[fold.validation_rows])


def test_time_scores_a_random_walk_as_unpredictable_and_trains_on_the_latest_rows():
    y = np.random.default_rng(0).normal(size=120).cumsum() + np.arange(120)
    model = fit_regressor({"day": np.arange(120)}, y, time="day")
    assert np.isnan(model.oob_prediction_[:60]).all()
    assert model.oob_score_ < 0.9
    assert model.predict({"day": [119]})[0] > y[105]


@pytest.mark.parametrize(
    ("time", "message"),
    [([1] * 50, "at least 2 distinct"), ([1, 2], "time has 2 values"), ([None, 1] * 25, "no time")],
)
def test_invalid_time_is_rejected(time, message):
    with pytest.raises(ValueError, match=message):
        fit_regressor(np.arange(50)[:, None], np.arange(50), time=time)


@pytest.mark.parametrize("times", [None, np.arange(200)])
def test_no_target_affects_its_own_statistics(times):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 5, (200, 3)), np.append([-9, 9], rng.normal(size=198))

    def generate(targets):
        fold = build_folds(X, targets, times=times)[0]
        return fold, fit_target_statistics(fold, np.ones(3), 3)[1]

    fold, expected = generate(y)
    row, changed = fold.training_rows[50], y.copy()
    changed[row] += 1
    changed[fold.validation_rows[2:]] = 0
    _, actual = generate(changed)
    assert np.array_equal(actual[row], expected[row])
    assert not np.array_equal(actual, expected)
    changed[row] = y[row]
    assert np.array_equal(generate(changed)[1], expected)


def test_target_statistics_equal_a_naive_computation():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (100, 2)), rng.random(100)
    fold = build_folds(X, y)[0]
    generator, _ = fit_target_statistics(fold, np.ones(2), 2)
    X, y = X[fold.training_rows], y[fold.training_rows] / np.ptp(y[fold.training_rows])
    matches = y[(X == [1, 2]).all(axis=1)]
    expected = [len(matches), (matches - y.mean()).sum() / (len(matches) + 10)]
    generated = generator.generate_features(np.array([[1, 2], [1, 7]]))
    assert generated[0, -2:] == pytest.approx(expected, rel=1e-6)
    assert not generated[1, 2:].any()


def test_kernel_contributions_equal_brute_force_shapley_values():
    rng = np.random.default_rng(0)
    X = rng.random((16, 3))
    fold = build_folds(X, X[:, 0] * X[:, 1] + X[:, 2])[0]
    kernel = fit_kernel_model(fold, np.ones(3), _tasks.TaskContext(1, Event(), np.inf))
    grid = np.array(list(itertools.product(*X[fold.training_rows].T)))

    def compute_expectation(known):
        return kernel.predict(np.where(np.isin(range(3), known), X[0], grid)).mean()

    expected = np.zeros(3)
    for order in itertools.permutations(range(3)):
        expected[list(order)] += np.diff([compute_expectation(order[:n]) for n in range(4)]) / 6
    base, values = kernel.compute_contributions(X[:1])
    assert base[0] == pytest.approx(compute_expectation(()))
    assert values[0, :, 0] == pytest.approx(expected)


def test_selection_recovers_known_weights_and_omits_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 20_000, 1))
    log_odds = 0.75 * scores[0, :, 0] + 0.25 * scores[1, :, 0]
    labels = (rng.logistic(size=20_000) < log_odds).astype(int)
    for y, deviations in [(log_odds, scores), (labels, scores * [-1, 1])]:
        rows = ScoredRows(y, np.ones(len(y)), 0 * deviations[0], deviations)
        assert rows.select_weights() == pytest.approx([0.75, 0.25, 0], abs=0.06)


def test_thread_count_and_batch_size_change_no_bit():
    X, y = make_friedman1(100, 5, random_state=0)
    expected = fit_regressor(X, y).predict(X)
    model = fit_regressor(X, y, n_jobs=3)
    assert np.array_equal(model.predict(X), expected)
    assert np.array_equal([model.predict(row[None])[0] for row in X[:5]], expected[:5])


def test_rows_of_weight_zero_have_no_effect():
    X, y = make_friedman1(100, 5, noise=3, random_state=0)
    weights = np.arange(100) % 4 * 1.0
    expected = fit_regressor(X, y, weights)
    actual = fit_regressor(X, np.where(weights > 0, y, 1e6), weights)
    assert np.array_equal(actual.predict(X), expected.predict(X))
    assert actual.oob_score_ == expected.oob_score_


def test_one_dominant_weight_does_not_prevent_learning_the_other_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1120, 3))
    y = X[:, 0] + rng.normal(0, 0.5, 1120)
    model = fit_regressor(X[:120], y[:120], np.append(1e6, np.ones(119)))
    assert model.score(X[120:], y[120:]) > 0.65
    assert model.oob_score_ > 0.6
    assert model.predict(X[:1]) == pytest.approx(y[0], abs=0.1)


def test_time_budget_drops_later_members_and_keeps_the_first(monkeypatch):
    ticks = itertools.count()
    for module in (_fit, _search, _tasks):
        monkeypatch.setattr(module, "monotonic", lambda: next(ticks))
    monkeypatch.setattr("hornbeam._tuning._auto_forest_fit.monotonic", lambda: 0)
    X, y = make_friedman1(200, 5, random_state=0)
    model = hb.AutoEnsembleRegressor(time_budget=5, random_state=0).fit(X, y)
    assert model.leaderboard_.member == ["boosting"]
    assert model.oob_score_ > 0.2


def test_time_budget_starts_with_a_forest_for_many_classes():
    model = hb.AutoEnsembleClassifier(time_budget=1e-9, random_state=0)
    model.fit(np.arange(120)[:, None], np.arange(120) // 15)
    assert model.leaderboard_.member == ["extra trees"]


def test_interrupt_stops_the_workers_and_keeps_the_previous_fit(monkeypatch):
    X, y = make_friedman1(30, 5, random_state=0)
    model = fit_regressor(X, y)
    expected = model.predict(X)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(_tasks, "wait", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y)
    assert np.array_equal(model.predict(X), expected)


def test_progress_bar_is_shown(capsys):
    hb.AutoEnsembleRegressor(verbose=1).fit([[0], [1], [2]], [0, 1, 2])
    assert "Fitting members: 100%" in capsys.readouterr().err


def test_one_row_one_class_and_a_constant_target():
    model = fit_regressor([[1]], [3.5])
    assert model.predict([[2]]).tolist() == [3.5]
    assert not hasattr(model, "oob_score_")
    X = np.arange(60)[:, None]
    assert fit_regressor(X, [0.1] * 60).predict(X) == pytest.approx(0.1, rel=1e-15)
    assert fit_classifier(X, ["a"] * 60).predict_proba(X[:1]).tolist() == [[1.0]]


def test_class_with_one_row_has_a_probability_column():
    y = np.append(np.arange(59) // 30, 2)
    model = fit_classifier(np.arange(60)[:, None], y)
    assert model.predict([[5], [45]]).tolist() == [0, 1]
    assert model.predict_proba([[5]]).sum() == pytest.approx(1)
    assert model.oob_decision_function_.shape == (60, 3)


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e300, 1e-10), (1e-9, 1e200)])
def test_extreme_scales_infinities_and_missing_values(x_scale, y_scale):
    rng = np.random.default_rng(0)
    X = rng.random((60, 3))
    y = (X[:, 0] + rng.normal(0, 0.1, 60)) * y_scale
    X[:3, 1], X[:, 2] = [np.inf, -np.inf, np.nan], np.nan
    model = fit_regressor(X * x_scale, y)
    assert model.oob_score_ > 0.7
    assert np.isfinite(model.predict(X * x_scale)).all()


def test_sparse_matrix_predicts_as_its_dense_form():
    X = np.random.default_rng(0).poisson(0.5, (80, 4)) * 1.0
    model = pickle.loads(pickle.dumps(fit_classifier(csr_array(X), X[:, 0] > 0)))
    assert model.oob_score_ == 1
    assert np.array_equal(model.predict_proba(csr_array(X)), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["AutoEnsembleRegressor", "AutoEnsembleClassifier"])
def test_estimator_checks(name, monkeypatch):
    monkeypatch.setattr(_portfolio, "_PORTFOLIO", _portfolio._PORTFOLIO[:1])
    results = check_estimator(getattr(hb, name)(random_state=0, n_jobs=1), on_fail=None)
    failed = {each["check_name"] for each in results if each["status"] == "failed"}
    # Weighted rows and repeated rows are assigned to different folds.
    assert failed <= {f"check_sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse")}
    assert len(results) > 50
