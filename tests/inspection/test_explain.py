"""`explain`: TreeSHAP and decision-path contributions."""

import itertools

import numpy as np
import pytest
import shap
from inspection.helpers import predict_response
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


@pytest.mark.parametrize("method", ["shap", "path"])
def test_contributions_sum_to_prediction(model_and_data, method):
    model, X, _ = model_and_data
    result = hb.explain(model, X[:70], method)
    assert result.features == list(X)
    assert_array_equal(result.prediction, predict_response(model, X[:70]))
    assert_allclose(result.base + result.values.sum(axis=1), result.prediction, atol=1e-12)
    assert_array_equal(hb.explain(model, X[69:70], method).values[0], result.values[69])
    assert hb.explain(model, X[:0], method).values.shape == (0, *result.values.shape[1:])


@pytest.mark.parametrize("method", ["shap", "path"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.eye(120), np.random.default_rng(0).normal(size=120)),
        (np.arange(5000.0)[:, None], np.arange(5000) % 2),
    ],
)
def test_contributions_are_accurate_in_deep_trees(X, y, method):
    model = hb.RandomForestRegressor(1, bootstrap=False).fit(X, y)
    result = hb.explain(model, X[-120:], method)
    assert_allclose(result.base + result.values.sum(axis=1), y[-120:], rtol=0, atol=1e-9)


def test_shap_values_match_brute_force_shapley_values(forest_and_data):
    forest, X, y = forest_and_data
    model, row = forest(3, max_depth=5, random_state=0).fit(X[:, :4], y), X[0, :4]

    def compute_expectation(tree, coalition, node=0):
        left, column = tree.children_left[node], tree.feature[node]
        if left < 0:
            return tree.value[node, 0]
        fractions = (
            tree.weighted_n_node_samples[left : left + 2] / tree.weighted_n_node_samples[node]
        )
        if column in coalition:
            fractions = np.eye(2)[int(row[column] > tree.threshold[node])]
        return fractions @ [
            compute_expectation(tree, coalition, child) for child in (left, left + 1)
        ]

    orders = list(itertools.permutations(range(4)))
    marginal_contributions = [
        [
            compute_expectation(tree.tree_, order[: index + 1])
            - compute_expectation(tree.tree_, order[:index])
            for index in np.argsort(order)
        ]
        for order, tree in itertools.product(orders, model)
    ]
    result = hb.explain(model, [row]).values
    assert_allclose(result.ravel(), np.mean(marginal_contributions, axis=0).ravel(), atol=1e-12)


def test_explanation_copies_its_input(forest_and_data):
    forest, X, y = forest_and_data
    rows = X[:2].copy()
    result = hb.explain(forest(2).fit(X, y), rows)
    expected = result.format_feature_values()
    rows += 1
    assert_array_equal(result.format_feature_values(), expected)


def test_shap_values_match_shap_package(forest_and_data):
    forest, X, y = forest_and_data
    model = forest(5, random_state=0).fit(X, y)
    trees = []
    for index in range(5):
        nodes = hb.view_tree(model, index).arrays
        right = np.where(nodes["left"] < 0, -1, nodes["left"] + 1)
        trees.append(
            {
                "children_left": nodes["left"],
                "children_right": right,
                "children_default": right,
                "features": nodes["feature"],
                "thresholds": nodes["threshold"],
                "values": nodes["value"] / 5,
                "node_sample_weight": nodes["weight"],
            }
        )
    result = hb.explain(model, X[:20])
    assert_allclose(
        result.values, shap.TreeExplainer({"trees": trees}).shap_values(X[:20]), atol=1e-8
    )
    assert_array_equal(result.to_shap().values, result.values)


@pytest.mark.parametrize("method", ["shap", "path"])
def test_single_row_and_batch_are_bit_identical(model_and_data, method):
    model, X, _ = model_and_data
    separate = [hb.explain(model, X[row : row + 1], method).values for row in range(12)]
    assert np.array_equal(np.concatenate(separate), hb.explain(model, X[:12], method).values)
