"""Every use of another library's private interfaces: scikit-learn's fitted trees.

scikit-learn reads these structures without bounds checks, so only tested versions are accepted.
"""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn

from .._utils._typing import Floats
from ._arrays import ExportTree

_TESTED_VERSIONS = ("1.10",)


def set_decision_tree(estimator: Any, tree: ExportTree, class_counts: Sequence[int]) -> None:
    """Make `tree` the fitted `tree_` of a scikit-learn decision tree."""
    _check_version()
    from sklearn.tree._tree import NODE_DTYPE, Tree
    from sklearn.tree._utils import SPLIT_LEAF, SPLIT_NUMERIC

    is_leaf = tree.left < 0
    nodes = np.zeros(len(is_leaf), NODE_DTYPE)
    nodes["left_child"] = tree.left
    nodes["right_child"] = np.where(is_leaf, -1, tree.left + 1)
    nodes["feature"] = np.where(is_leaf, -2, tree.feature)
    nodes["threshold"] = np.where(is_leaf, -2.0, tree.threshold)
    nodes["split_kind"] = np.where(is_leaf, SPLIT_LEAF, SPLIT_NUMERIC)
    nodes["missing_go_to_left"] = tree.missing_left
    nodes["impurity"] = tree.impurity
    nodes["n_node_samples"] = tree.rows
    nodes["weighted_n_node_samples"] = tree.weight
    feature_count = estimator.n_features_in_
    category_counts = np.full(feature_count, -1, np.intp)
    estimator.tree_ = Tree(
        feature_count, np.array(class_counts, np.intp), len(class_counts), category_counts
    )
    estimator.tree_.__setstate__(
        {"max_depth": tree.depth, "node_count": len(nodes), "nodes": nodes, "values": tree.value}
    )


def set_boosting_rounds(
    estimator: Any, rounds: Sequence[Sequence[ExportTree]], baseline: Floats
) -> None:
    """Replace the trees and the initial scores of a fitted `HistGradientBoosting*`."""
    _check_version()
    estimator._predictors = [list(map(_build_predictor, trees)) for trees in rounds]
    estimator._baseline_prediction = baseline[None]


def clip_boosting_predictions(estimator: Any) -> None:
    """Make a fitted `HistGradientBoostingRegressor` predict `max(score, 0)`."""
    estimator._loss.link = SimpleNamespace(link=np.positive, inverse=partial(np.maximum, 0.0))


def _quantize_weights(weights: Floats) -> Floats:
    """Scale node weights to uint32 counts. SHAP values depend only on their ratios."""
    max_count = 2.0**31
    if weights[0] <= max_count and np.array_equal(weights, np.rint(weights)):
        return weights
    return np.asarray(np.rint(weights / weights[0] * max_count).clip(1))


def _build_predictor(tree: ExportTree) -> Any:
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    is_leaf = tree.left < 0
    nodes = np.zeros(len(is_leaf), PREDICTOR_RECORD_DTYPE)
    nodes["is_leaf"], nodes["value"], nodes["count"] = (
        is_leaf,
        tree.value[:, 0, 0],
        _quantize_weights(tree.weight),
    )
    nodes["left"], nodes["right"] = tree.left.clip(0), tree.left + 1
    nodes["feature_idx"], nodes["missing_go_to_left"] = tree.feature.clip(0), tree.missing_left
    nodes["num_threshold"] = np.where(is_leaf, 0.0, tree.threshold)
    frontier, depth = np.zeros(1, np.intp), 0
    while len(frontier):
        nodes["depth"][frontier], left_children = depth, tree.left[frontier][~is_leaf[frontier]]
        frontier, depth = np.concatenate([left_children, left_children + 1]), depth + 1
    no_categories = np.zeros((0, 8), np.uint32)
    return TreePredictor(nodes, no_categories, no_categories)


def _check_version() -> None:
    if ".".join(sklearn.__version__.split(".")[:2]) not in _TESTED_VERSIONS:
        raise ImportError(
            f"to_sklearn and to_treelite write scikit-learn's internal trees, whose layout is "
            f"known for version {' or '.join(_TESTED_VERSIONS)}, but {sklearn.__version__} is "
            f"installed. Upgrade hornbeam, install 'scikit-learn=={_TESTED_VERSIONS[-1]}.*', or "
            "use to_onnx()."
        )
