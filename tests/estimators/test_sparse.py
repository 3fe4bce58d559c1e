"""A sparse matrix gives the same model and predictions as its dense equivalent."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import hornbeam as hb


def make_sparse_data(seed, n_rows=900, n_columns=120, density=0.01):
    """Mix sparse and dense columns, with ties, negative values, NaN and explicit zeros."""
    rng = np.random.default_rng(seed)
    densities = np.where(np.arange(n_columns) < seed % 3, 0.4, density)
    is_stored = rng.random((n_rows, n_columns)) < densities
    values = rng.choice([-2.0, -1, 0, 1, 1, 1, 2, 3.5, np.nan], is_stored.sum())
    values += (rng.random(len(values)) < 0.3) * rng.random(len(values))
    X = sparse.csr_array((values, is_stored.nonzero()), is_stored.shape)
    y = np.nan_to_num(X.toarray(), nan=3) @ rng.normal(size=n_columns) + rng.normal(size=n_rows)
    return X, y


def fit_forest(X, y, sample_weight=None, **parameters):
    forest_class = hb.RandomForestRegressor if y.dtype.kind == "f" else hb.RandomForestClassifier
    return forest_class(3, random_state=0, **parameters).fit(X, y, sample_weight)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("class_count", [0, 2, 5])
def test_trees_match_the_dense_fit(seed, class_count):
    X, y = make_sparse_data(seed, density=0.02)
    y = (
        np.digitize(y, np.quantile(y, np.arange(1, class_count) / class_count))
        if class_count
        else y
    )
    weights = np.random.default_rng(seed).integers(1, 4, len(y)) if seed % 2 else None
    params = {"max_features": [None, 1, 9, 40][seed % 4], "min_samples_leaf": 1 + seed // 6 * 3}
    sparse_model, dense_model = (
        fit_forest(matrix, y, weights, **params) for matrix in (X, X.toarray())
    )
    assert_array_equal(sparse_model.apply(X), dense_model.apply(X.toarray()))
    assert_array_equal(sparse_model.predict_trees(X), dense_model.predict_trees(X.toarray()))
    assert sparse_model.oob_score_ == dense_model.oob_score_


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("row_count", [1, 20, 900])
def test_leaf_indices_match_dense_input_for_any_batch_size(seed, row_count):
    X, y = make_sparse_data(seed)
    model = hb.RandomForestRegressor(4, max_features="sqrt", random_state=0).fit(X, y)
    X_test = make_sparse_data(seed + 3)[0][:row_count]
    assert_array_equal(model.apply(X_test), model.apply(X_test.toarray()))


def test_unpruned_tree_fits_every_distinct_row():
    X, y = make_sparse_data(0, density=0.03)
    _, unique_rows = np.unique(np.nan_to_num(X.toarray(), nan=99), axis=0, return_index=True)
    model = hb.RandomForestRegressor(1, max_features=3, bootstrap=False).fit(
        X[unique_rows], y[unique_rows]
    )
    assert_array_equal(model.predict(X[unique_rows]), y[unique_rows])


@pytest.mark.parametrize(
    "sparse_format", ["coo_matrix", "csc_array", "lil_array", "dok_array", "bsr_matrix"]
)
def test_every_sparse_format_is_accepted(sparse_format):
    X, y = make_sparse_data(1, n_rows=200, n_columns=30)
    converted = getattr(sparse, sparse_format)(X)
    assert_array_equal(fit_forest(converted, y).predict(converted), fit_forest(X, y).predict(X))


def test_duplicate_entries_are_summed_without_modifying_the_input():
    X = sparse.csr_array(([1, 1, 5, 1], [1, 0, 1, 1], [0, 2, 4, 4]), (3, 2))
    model = fit_forest(X, np.array([1.0, 2.0, 3.0]), bootstrap=False)
    assert model.predict([[1, 1], [0, 6], [0, 0]]).tolist() == [1, 2, 3]
    assert X.indices.tolist() == [1, 0, 1, 1]


def test_large_integers_remain_distinct():
    X = sparse.csr_array(np.array([[0], [2**60], [2**60 + 1]]))
    model = fit_forest(X, np.array([1.0, 2.0, 3.0]), bootstrap=False)
    assert model.predict(X).tolist() == [1, 2, 3]


def test_wide_matrix_is_not_densified():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 200_000), density=5e-5, rng=rng, format="csr")
    y = rng.integers(2, size=3000)
    tracemalloc.start()
    model = hb.RandomForestClassifier(2, max_depth=20, random_state=0).fit(X, y)
    assert model.predict(X).shape == (3000,)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_training_rows_are_recognized_in_sparse_and_dense_form():
    X, y = make_sparse_data(2, n_rows=300, n_columns=40, density=0.03)
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y)
    for matrix in (X, X.toarray()):
        assert hb.evaluate(model, matrix, y).metrics["r2"] == pytest.approx(model.oob_score_)


def test_invalid_indices_and_categorical_features_raise():
    X, y = make_sparse_data(0, n_rows=50, n_columns=9, density=0.2)
    with pytest.raises(ValueError, match="sparse"):
        hb.RandomForestRegressor(categorical_features=[0]).fit(X, y)
    X.indices[-1] = 9
    with pytest.raises(ValueError, match="column indices"):
        hb.RandomForestRegressor().fit(X, y)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "std", "absolute_error"])
def test_near_tied_thresholds_match_the_dense_fit(criterion):
    X, y = make_sparse_data(3, n_rows=3_000, n_columns=12, density=0.03)
    weights = None if criterion != "squared_error" else np.r_[1e9, np.ones(len(y) - 1)]
    sparse_model, dense_model = (
        fit_forest(matrix, 1e4 + y, weights, criterion=criterion, max_depth=5)
        for matrix in (X, X.toarray())
    )
    assert_array_equal(sparse_model.apply(X), dense_model.apply(X.toarray()))
