"""Invalid data raises an error that names the cause, and preserves any previous fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from hornbeam._data._dataset import Dataset
from hornbeam._utils._execution import ExecutionContext

VALID_DATA = {"X": np.arange(8.0).reshape(4, 2), "y": [0, 0, 1, 1]}
FOREST_CLASSES = [hb.RandomForestRegressor, hb.RandomForestClassifier]


@pytest.mark.parametrize("forest_class", FOREST_CLASSES)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [0, np.nan, 1, 1]}, "y holds NaN.* row 1"),
        ({"y": [0, 1, np.inf, 1]}, "y holds .*infinity.* row 2"),
        ({"y": [0, None, 1, 1]}, "y holds .*NaN.* row 1"),
        ({"y": None}, "y is None"),
        ({"y": [0, 1]}, "4 rows, but y has 2"),
        ({"X": np.empty((0, 2)), "y": []}, "0 sample"),
        ({"X": np.empty((4, 0))}, "0 feature"),
        ({"X": np.arange(4)}, "Reshape your data"),
        ({"X": np.broadcast_to(0.0, (2**30 + 1, 1))}, "limit"),
        ({"sample_weight": [1, 1]}, "4 rows, but sample_weight has 2"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
        ({"sample_weight": [0, 0, 0, 0]}, "zero in every row"),
        ({"sample_weight": [1, np.nan, 1, 1]}, "sample_weight holds NaN"),
        ({"sample_weight": list("abcd")}, "sample_weight must hold a number"),
        ({"groups": [1, 2]}, "4 rows, but groups has 2"),
        ({"groups": ["a", None, "b", "b"]}, "groups holds a missing value"),
    ],
)
def test_invalid_data_raises_and_preserves_the_previous_fit(forest_class, arguments, message):
    model = forest_class(3).fit(**VALID_DATA)
    expected = model.predict(VALID_DATA["X"])
    with pytest.raises(ValueError, match=message):
        model.fit(**VALID_DATA | arguments)
    assert_array_equal(model.predict(VALID_DATA["X"]), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 1, 1, 1], "Unknown label type: continuous"),
        (["a", np.nan, "b", "b"], "missing value"),
        (pd.Series(["a", pd.NA, "b", "b"], dtype="string"), "missing value"),
        (["a", 1, "b", "b"], "int, str"),
    ],
)
def test_invalid_labels_are_rejected(y, message):
    with pytest.raises(ValueError, match=message):
        hb.RandomForestClassifier().fit(VALID_DATA["X"], y)


def test_failing_oob_metric_preserves_the_previous_fit(regression_data):
    X, y = regression_data
    model = hb.RandomForestRegressor(5).fit(X, y)
    expected = model.predict(X), model.oob_score_
    with pytest.raises(ZeroDivisionError):
        model.set_params(oob_score=lambda *_: 1 / 0).fit(X[:, :2], -y)
    assert_array_equal(model.predict(X), expected[0])
    assert model.oob_score_ == expected[1]


def test_wrong_column_count_is_rejected():
    with pytest.raises(ValueError, match=r"X has 3 features, but .* 2"):
        hb.RandomForestRegressor(1).fit(**VALID_DATA).predict(np.ones((1, 3)))


@pytest.mark.parametrize("forest_class", FOREST_CLASSES)
def test_unfitted_model_raises_not_fitted_error(forest_class, tmp_path):
    assert not hasattr(forest_class(), "feature_importances_")
    with pytest.raises(NotFittedError):
        forest_class().predict(VALID_DATA["X"])
    with pytest.raises(NotFittedError):
        forest_class().save(tmp_path / "model")


def test_overflowing_weight_product_is_rejected():
    model = hb.RandomForestClassifier(1, class_weight={0: 1e200, 1: 1})
    with pytest.raises(ValueError, match="class_weight times sample_weight"):
        model.fit(**VALID_DATA, sample_weight=[1e200, 1, 1, 1])


def test_copy_shares_ranks_but_not_weights_or_overrides():
    dataset = Dataset.from_table(**VALID_DATA, sample_weight=None, groups=None, classify=True)
    ranked_matrix = dataset.get_ranked_matrix(ExecutionContext())
    duplicate = dataset.copy(np.array([1.0, 0, 1, 1]))
    assert duplicate.get_ranked_matrix(ExecutionContext()) is ranked_matrix
    duplicate.override_features({0: (np.zeros(4), None)})
    assert (duplicate.n_positive, duplicate.is_ranked) == (3, False)
    assert (dataset.n_positive, dataset.is_ranked) == (4, True)
    assert_array_equal(dataset.get_training_features()[0][0], VALID_DATA["X"][:, 0])
