"""Detection of copied rows, and its effect on internal validation."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import log_loss

import hornbeam as hb
from hornbeam import _core
from hornbeam._data._dataset import Dataset
from hornbeam._data._folds import find_validation_groups
from hornbeam._estimators._fit_backend import fit_trees_locally
from hornbeam._utils._execution import ExecutionContext


def make_noisy_classes(seed, row_count):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    return X, rng.random(row_count) < expit(X[:, 0])


def find_groups(X, y, weights=None):
    return find_validation_groups(
        Dataset.from_table(X, y, weights, None, classify=y.dtype.kind != "f")
    )


@pytest.mark.parametrize("convert", [np.asarray, csr_array, pd.DataFrame])
@pytest.mark.parametrize("copied_count", [16, 100, 400])
def test_copies_are_grouped(convert, copied_count):
    X, y = make_noisy_classes(0, 400)
    X[X < -1], X[::7, 1] = 0, np.nan
    X[:, 3:] = np.random.default_rng(1).normal(size=(400, 2))
    sources = np.r_[:400, :copied_count]
    np.testing.assert_array_equal(find_groups(convert(X[sources]), y[sources]), sources)


def test_an_oversampled_class_is_grouped():
    X, y = make_noisy_classes(0, 400)[0], np.arange(400) < 20
    sources = np.r_[:400, :20, :20]
    np.testing.assert_array_equal(find_groups(X[sources], y[sources]), sources)


def test_rows_of_weight_zero_are_not_copies():
    X, y = make_noisy_classes(0, 400)
    assert find_groups(np.tile(X, (2, 1)), np.tile(y, 2), np.arange(800) < 400) is None


@pytest.mark.parametrize("seed", range(10))
def test_chance_repeats_are_not_grouped(seed):
    rng = np.random.default_rng(seed)
    for feature_count in (3, 5, 8):
        codes = rng.integers(4, size=(2000, feature_count))
        for X in (codes, np.eye(4)[codes].reshape(2000, -1)):
            assert find_groups(X, rng.random(2000) < expit(codes[:, 0] - 2)) is None
            assert find_groups(X, codes.sum(axis=1) > 1.5 * feature_count) is None
            assert find_groups(X, codes[:, 0] + rng.normal(size=2000)) is None
            assert find_groups(X, np.round(9 * codes[:, 0] + 5 * rng.normal(size=2000))) is None
    # Every feature is a function of the store, so repeats are improbable under independence.
    stores = rng.normal(size=(500, 4))[rng.integers(500, size=2000)]
    assert find_groups(stores, rng.random(2000) < expit(stores[:, 0])) is None
    assert find_groups(stores, stores[:, 0] + rng.normal(size=2000)) is None


def test_a_balanced_design_is_not_grouped():
    X = np.tile(np.arange(50), 10)[:, None]
    assert find_groups(X, X[:, 0] % 2) is None


def test_a_replicated_discrete_table_is_grouped_in_pairs():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.integers(3, size=(300, 3)), (2, 1)), np.tile(rng.integers(2, size=300), 2)
    pairs = find_groups(X, y).argsort().reshape(300, 2)
    np.testing.assert_array_equal(*np.c_[X, y][pairs.T])
    assert find_groups(X, y).max() == 299


@pytest.mark.parametrize(
    "model",
    [
        hb.AutoForestClassifier(100),
        hb.GradientBoostingClassifier(),
        hb.DecisionTreeClassifier(ccp_alpha="cv"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_copies_do_not_raise_the_test_loss(model):
    (X, y), (X_test, y_test) = make_noisy_classes(0, 400), make_noisy_classes(1, 3000)
    model.set_params(random_state=0, n_jobs=1)
    original_loss = log_loss(y_test, model.fit(X, y).predict_proba(X_test))
    model.fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert log_loss(y_test, model.predict_proba(X_test)) < min(original_loss + 0.03, np.log(2))


@pytest.mark.parametrize("sources", [np.r_[:1000, :150], np.arange(400).repeat(30)], ids=len)
def test_oob_score_and_intervals_hold_for_new_rows(sources):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4))
    y = X[:, 0] + 0.6 * rng.normal(size=5000)
    model = hb.RandomForestRegressor(60, random_state=0).fit(X[sources], y[sources])
    assert model.oob_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.05)
    lower, upper = model.predict_interval(X[1000:]).T
    assert ((lower <= y[1000:]) & (y[1000:] <= upper)).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("encoding", ["codes", "sparse_one_hot"])
@pytest.mark.parametrize("estimator", [hb.RandomForestClassifier, hb.RandomForestRegressor])
def test_copies_among_chance_repeats_do_not_inflate_the_oob_score(estimator, encoding):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(6000, 6))
    y = X[:, 0] - X[:, 1] + 2 * rng.logistic(size=6000)
    y = y > 0 if estimator is hb.RandomForestClassifier else y
    X = X if encoding == "codes" else csr_array(np.eye(4)[X].reshape(6000, -1))
    sources = np.r_[:2000, :600]
    model = estimator(80, random_state=0).fit(X[sources], y[sources])
    assert model.oob_score_ == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.04)


def test_a_frequent_vector_with_noisy_targets_is_not_grouped_with_the_copies():
    X, y = make_noisy_classes(0, 600)
    X[400:], sources = np.nan, np.r_[:600, :100]
    np.testing.assert_array_equal(find_groups(X[sources], y[sources]), sources)


def test_a_forest_with_copies_is_grown_once():
    X, y = make_noisy_classes(0, 200)
    model, tree_counts = hb.RandomForestClassifier(5), []

    def fit_trees(dataset, spec, tree_indices, context):
        tree_counts.append(len(tree_indices))
        return fit_trees_locally(dataset, spec, tree_indices, context)

    model._fit_dataset(model._read_dataset(X.repeat(2, 0), y.repeat(2), None, None), fit_trees)
    assert tree_counts == [5]
    np.testing.assert_array_equal(model.oob_counts_[::2], model.oob_counts_[1::2])


def test_a_warm_start_from_ungrouped_bags_excludes_copies_from_oob_results(monkeypatch):
    X, y = (values.repeat(2, axis=0) for values in make_noisy_classes(0, 200))
    model = hb.RandomForestClassifier(5, warm_start=True, random_state=0)
    with monkeypatch.context() as patch:
        patch.setattr(Dataset, "find_duplicate_groups", lambda *_: None)
        model.fit(X, y)
    model.set_params(n_estimators=60).fit(X, y)
    is_oob = [~np.isin(np.arange(400) // 2, bag // 2) for bag in model.estimators_samples_]
    np.testing.assert_array_equal(model.oob_counts_, np.sum(is_oob, axis=0))


def test_auto_forest_predicts_repeats_of_a_table_with_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4))
    y = np.sin(2 * X).sum(axis=1) + 0.5 * rng.normal(size=500)
    sources = np.r_[:500, :60]
    model = hb.AutoForestRegressor(60, random_state=0).fit(X[sources], y[sources])
    assert model.oob_score_ < 0.8
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("value_count", [10, 20_000, 10**6])
def test_hash_counts_match_numpy(value_count):
    rng = np.random.default_rng(0)
    hashes = rng.choice(rng.integers(2**64, size=value_count, dtype=np.uint64), 20_000)
    indices, first_positions, counts = _core.count_hashes(hashes)
    expected = np.unique_all(hashes)
    np.testing.assert_array_equal(first_positions, np.sort(expected.indices))
    np.testing.assert_array_equal(hashes[first_positions][indices], hashes)
    np.testing.assert_array_equal(counts, np.bincount(indices))


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_row_probabilities_are_products_of_value_frequencies(convert):
    codes = np.random.default_rng(0).integers(3, size=(200, 2))
    expected = np.prod([(np.bincount(column) / 200)[column] for column in codes.T], axis=0)
    X = convert(np.c_[codes[:, 0], np.eye(3)[codes[:, 1]]])
    features = Dataset.from_table(X, np.zeros(200), None, None, classify=False).features
    actual = _core.compute_log_probabilities(features, features, ExecutionContext())
    np.testing.assert_allclose(np.exp(actual), expected)


@pytest.mark.parametrize("convert", [np.asarray, csr_array, pd.DataFrame])
@pytest.mark.parametrize("offset", [0, 2**60])
def test_hashes_before_growth_equal_those_of_the_fitted_model(convert, offset):
    X = convert(offset + np.random.default_rng(0).integers(-2, 3, size=(300, 3)))
    dataset = Dataset.from_table(X, np.arange(300.0), None, None, classify=False)
    ensemble = hb.RandomForestRegressor(1).fit(X, dataset.y)._get_state().ensemble
    selection, context = _core.RowSelection(ensemble, dataset.features), ExecutionContext()
    hashes, ranges = selection.compute_fingerprint(dataset.targets, context)
    cached = dataset.get_row_hashes(context)
    assert cached.has_key_encodings_of(ensemble)
    np.testing.assert_array_equal(cached.hashes, hashes)
    np.testing.assert_array_equal(cached.feature_ranges, ranges)


@pytest.mark.parametrize(
    "estimator_class",
    [hb.RandomForestRegressor, hb.GradientBoostingRegressor, hb.AutoForestRegressor],
)
def test_random_draws_from_few_records_are_predicted_exactly(estimator_class):
    rng = np.random.default_rng(0)
    attributes, prices = rng.normal(size=(50, 4)), rng.normal(size=50)
    products = rng.integers(50, size=1000)
    model = estimator_class(100, random_state=0).fit(attributes[products], prices[products])
    assert model.score(attributes, prices) > 0.98
