"""`view_tree`: split conditions, node table and decision regions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import hornbeam as hb


def test_plot_partition_matches_predictions(regression_data):
    X, y = regression_data[0][:, :2], regression_data[1]
    model = hb.RandomForestRegressor(1, max_depth=4).fit(X, y)
    mesh = hb.view_tree(model).plot_partition().collections[0]
    corners = mesh.get_coordinates().data
    centers = (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2
    assert mesh.get_array().ravel().tolist() == model.predict(centers).tolist()
    pyplot.close()


@pytest.mark.parametrize(
    ("values", "splits"),
    [
        ([1, 2, 3, 4], ["x ≤ 2.5"]),
        (1.7e9 + np.arange(4), ["x ≤ 1700000001.5"]),
        (2**60 + np.arange(4), [f"x ≤ {2**60 + 1}"]),
        (1 + np.arange(4) * 1e-9, ["x ≤ 1.0000000015"]),
        ([7, 7, np.nan, np.nan], ["x is not missing"]),
        ([np.nan, 1, 3, 4], ["x ≤ 2 or missing"]),
        (["A", "B", "C", "D"], ["x in {A, B}", "x in {C, D}"]),
        (pd.Categorical(list("SMLL"), list("SML"), ordered=True), ["x ≤ M"]),
        (
            pd.to_datetime([f"{2010 + i}-03-04" for i in (0, 0, 1, 1)]),
            ["x ≤ 2010-09-02", "x_year ≤ 2010", "x_weekday ≤ Thursday"],
        ),
    ],
)
def test_split_conditions_use_original_values(values, splits):
    model = hb.RandomForestRegressor(1, bootstrap=False, random_state=0)
    tree = hb.view_tree(model.fit(pd.DataFrame({"x": values}), [0, 0, 1, 1]))
    nodes = tree.to_pandas()
    assert nodes["split"][0] in splits
    assert nodes["split"][0] in tree.to_text()
    assert nodes.loc[0, ["rows", "weight", "impurity", "value"]].tolist() == [4, 4, 0.25, 0.5]


def test_left_levels_lists_all_categories():
    X = pd.DataFrame({"x": np.repeat([f"L{code:02}" for code in range(30)], 30)})
    model = hb.RandomForestRegressor(1, bootstrap=False).fit(X, np.arange(900) >= 450)
    root = hb.view_tree(model).to_pandas().loc[0]
    assert root["left_levels"] == list(X["x"][:450:30])
    assert root["split"].endswith("L07, … 7 more}")


def test_node_indices_match_apply(regressor_and_data):
    model, X, _ = regressor_and_data
    values = hb.view_tree(model, 3).to_pandas()["value"]
    assert values[model.apply(X)[:, 3]].tolist() == model.predict_trees(X)[:, 3].tolist()
