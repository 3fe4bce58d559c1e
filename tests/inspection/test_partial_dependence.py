"""`partial_dependence`: averages, ICE curves and grids."""

import datetime
import itertools

import numpy as np
import pandas as pd
import pytest
from inspection.helpers import predict_response
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


@pytest.mark.parametrize(
    ("features", "grid"),
    [
        (["size"], 7),
        (["size"], [[np.nan, -1, 9.5]]),
        (["count"], 20),
        (["kind"], 20),
        (["kind"], [["flat", None, "unseen"]]),
        (["sold"], 5),
        (["sold"], [[datetime.datetime(2021, 3, 31), datetime.datetime(1999, 1, 1)]]),
        (["sold", "kind"], 2),
        (["size", "count"], [3, [0, 4]]),
    ],
)
def test_matches_brute_force_predictions(model_and_data, features, grid):
    model, X, _ = model_and_data
    X = X[:60]
    result = hb.partial_dependence(model, X, features, grid, ice=True)
    points = itertools.product(*result.grids)
    modified_tables = [X.assign(**dict(zip(features, point, strict=True))) for point in points]
    expected = np.stack([predict_response(model, table) for table in modified_tables], axis=1)
    assert_array_equal(result.individual.reshape(expected.shape), expected)
    average = hb.partial_dependence(model, X, features, grid).average
    assert_allclose(average, result.individual.mean(axis=0), atol=1e-12)


def test_averages_over_rows_instead_of_node_weights():
    X = np.array([[0, 0]] * 3 + [[0, 1], [1, 0]] + [[1, 1]] * 3)
    model = hb.RandomForestRegressor(4, bootstrap=False).fit(X, X.all(axis=1))
    assert hb.partial_dependence(model, X, 0).average.tolist() == [0, 0.5]


def test_grid_has_requested_size_despite_ties():
    X = pd.DataFrame({"gain": [0] * 300 + list(range(1, 31))})
    model = hb.RandomForestRegressor(2).fit(X, X["gain"])
    grid = hb.partial_dependence(model, X, "gain", 10).grid
    assert len(set(grid)) == 10
    assert set(grid) <= set(X["gain"])
