"""Class labels of every dtype, and sample weights of every magnitude."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["pear", "äpple", ""]),
        np.array(["pear", "apple", "\ud800"], object),
        np.array(["pear", "apple"], "T"),
        np.array([b"x", b"\xff"]),
        np.array([True, False]),
        np.array([127, -128, 3], np.int8),
        np.array([10**15, -7, 2**60 + 1, 2**60]),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([3, -1, 1e20], np.float32),
        np.array([10**30, 5], object),
        np.array(["2020-01-02", "1999-12-31"], "M8[D]"),
        np.array([datetime.date(2020, 1, 2), datetime.date(1999, 12, 31)]),
        np.array([Decimal("1.50"), Decimal(1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_predicted_labels_keep_their_dtype(labels, reload_model):
    X = np.arange(len(labels)).reshape(-1, 1)
    fitted = hb.RandomForestClassifier(2, bootstrap=False).fit(X, labels)
    for model in (fitted, reload_model(fitted), pickle.loads(pickle.dumps(fitted))):
        assert model.predict(X).dtype == labels.dtype
        assert repr(model.predict(X).tolist()) == repr(labels.tolist())
        assert_array_equal(model.classes_, np.sort(labels))


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_series_of_labels_is_read_by_position(dtype):
    y = pd.Series(["b", "a", "c"], index=[2, 0, 1], dtype=dtype)
    model = hb.RandomForestClassifier(1, bootstrap=False).fit([[0], [1], [2]], y)
    assert model.predict([[0], [1], [2]]).tolist() == ["b", "a", "c"]


def test_one_class_gives_a_constant_model(regression_data):
    X, _ = regression_data
    model = hb.RandomForestClassifier(3).fit(X, ["only"] * len(X))
    assert_array_equal(model.predict_proba(X), np.ones((len(X), 1)))
    assert set(model.predict(X)) == {"only"}


def test_class_with_one_row_has_a_probability_column(classification_data):
    X, y = classification_data
    y[0] = 9
    probabilities = hb.RandomForestClassifier(20, random_state=0).fit(X, y).predict_proba(X)
    assert probabilities.shape == (300, 4)
    assert probabilities[0, 3] > 0
    assert_allclose(probabilities.sum(axis=1), 1)


def test_model_size_is_small_with_many_classes(tmp_path):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    model = hb.RandomForestClassifier(4).fit(X, np.arange(5000) // 2)
    model.save(tmp_path / "model")
    # One byte for each node and class would be 60 MB.
    assert max((tmp_path / "model").stat().st_size, len(pickle.dumps(model))) < 2e6


def test_zero_weight_rows_have_no_effect(forest_and_data):
    forest_class, X, y = forest_and_data
    parameters = {"random_state": 0, "min_samples_leaf": 0.01, "max_samples": 0.8}
    is_kept = np.arange(len(X)) % 3 > 0
    corrupted_y = np.where(is_kept, y, 1e300 if y.dtype.kind == "f" else 2 - y)
    weighted = forest_class(10, **parameters).fit(X, corrupted_y, is_kept)
    dropped = forest_class(10, **parameters).fit(X[is_kept], y[is_kept])
    assert_array_equal(weighted.predict_trees(X), dropped.predict_trees(X))
    assert weighted.oob_score_ == pytest.approx(dropped.oob_score_, rel=1e-12)


@pytest.mark.parametrize("forest_class", [hb.RandomForestRegressor, hb.RandomForestClassifier])
def test_weight_of_three_equals_a_tripled_row(forest_class):
    X, y = np.array([[0], [0], [1]]), np.array([0, 1, 1])
    weighted = forest_class(1, bootstrap=False).fit(X, y, [3, 1, 1])
    tripled = forest_class(1, bootstrap=False).fit(X[[0, 0, 0, 1, 2]], y[[0, 0, 0, 1, 2]])
    assert_allclose(weighted.predict_trees(X), tripled.predict_trees(X), rtol=1e-15)


@pytest.mark.parametrize("weight", [1e300, 1e-300, 1.7e308])
def test_equal_weights_equal_no_weights(forest_and_data, weight):
    forest_class, X, y = forest_and_data
    weighted = forest_class(5, random_state=0).fit(X, y, np.full(len(X), weight))
    unweighted = forest_class(5, random_state=0).fit(X, y)
    assert_array_equal(weighted.predict_trees(X), unweighted.predict_trees(X))
    assert weighted.oob_score_ == pytest.approx(unweighted.oob_score_, rel=1e-12)


def test_one_dominant_weight_does_not_prevent_fitting_other_rows(forest_and_data):
    forest_class, X, y = forest_and_data
    weights = np.ones(len(X))
    weights[0] = 1e6
    assert forest_class(20, random_state=0).fit(X, y, weights).score(X, y) > 0.95


def test_small_weights_are_not_lost_to_rounding():
    model = hb.RandomForestRegressor(1, bootstrap=False).fit([[0]] * 3, [0, 1, 1], [2**25, 1, 1])
    assert_allclose(model.predict([[0]]), 2 / (2**25 + 2), rtol=1e-12)
