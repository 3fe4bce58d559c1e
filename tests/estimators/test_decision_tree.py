"""Decision trees: id columns and batched prediction."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb


@pytest.mark.parametrize("estimator_class", [hb.DecisionTreeClassifier, hb.DecisionTreeRegressor])
def test_tree_splits_on_an_id_column_only_without_other_features(estimator_class):
    x = np.arange(200)
    table = pd.DataFrame({"name": [f"n{min(row, 150)}" for row in x], "x": x % 4, "flat": 1.0})
    y = (x % 4 > 1) ^ (x % 25 == 0)
    model = estimator_class().fit(table, y)
    assert model.feature_importances_.tolist() == [0, 1, 0]
    assert (model.predict(table.assign(name="new")).round() == (x % 4 > 1)).all()
    metric = "accuracy" if hasattr(model, "classes_") else "r2"
    assert hb.score_curve(model, table, y, metric=metric).score[-1] > 0.75
    assert estimator_class().fit(table[:150].drop(columns="x"), y[:150]).get_n_leaves() == 2
    duplicated = pd.concat([table[:150]] * 2)
    assert estimator_class().fit(duplicated, np.tile(y[:150], 2)).get_n_leaves() == 2


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_small_tree_predictions_do_not_depend_on_batch_size(container):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((4000, 24)) < 0.1, np.nan, rng.integers(9, size=(4000, 24)))
    y = (np.nan_to_num(X[:, 3]) * np.nan_to_num(X[:, 23], nan=5)) % 3
    for estimator_class in (hb.DecisionTreeClassifier, partial(hb.RandomForestClassifier, 2)):
        model = estimator_class(max_depth=2, categorical_features=[3], random_state=0).fit(
            container(X), y
        )
        batch_predictions = [model.predict(container(rows)) for rows in np.split(X, 100)]
        assert_array_equal(model.predict(container(X)), np.concatenate(batch_predictions))
