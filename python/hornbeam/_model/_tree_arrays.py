"""A fitted tree's nodes as arrays, in the layout of scikit-learn's `tree_`."""

from typing import Any

import numpy as np

from .. import _core
from .._data._targets import split_by_output
from .._utils._execution import ExecutionContext
from .._utils._memory import check_memory
from .._utils._typing import Array, Floats
from ._state import FittedState

_LEAF, _UNDEFINED = -1, -2


class TreeStructure:
    """The nodes of a fitted tree as read-only arrays: the type of `tree_`.

    The attributes match those of scikit-learn's `tree_`. Each array has one item per node, indexed
    as in `apply`. Node 0 is the root.

    Attributes
    ----------
    node_count, capacity : int
        The number of nodes.
    n_leaves : int
        The number of leaves.
    max_depth : int
        The depth of the deepest leaf.
    n_features : int
        The number of features, after date columns are expanded.
    n_outputs : int
        The number of targets.
    n_classes : ndarray of shape (n_outputs,)
        The number of classes of each output; 1 for regression.
    max_n_classes : int
        The maximum of `n_classes`.
    children_left, children_right : ndarray of shape (node_count,)
        The index of each child; -1 for a leaf.
    feature : ndarray of shape (node_count,)
        The index of the split feature; -2 for a leaf.
    threshold : ndarray of shape (node_count,)
        Rows whose value is at most the threshold go left. It is -2 for a leaf, and NaN for a
        categorical split, which `left_levels` describes.
    split_kind : ndarray of shape (node_count,)
        -1 for a leaf, 0 for a threshold split and 1 for a categorical split.
    missing_go_to_left : ndarray of shape (node_count,)
        1 if missing values go to the left child.
    impurity : ndarray of shape (node_count,)
        The value of the split criterion.
    n_node_samples : ndarray of shape (node_count,)
        The number of distinct training rows in the node.
    weighted_n_node_samples : ndarray of shape (node_count,)
        The total weight of those rows.
    value : ndarray of shape (node_count, n_outputs, max_n_classes)
        The class probabilities, or the predicted value.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.DecisionTreeRegressor().fit([[0], [1], [2]], [5.0, 5.0, 8.0])
    >>> model.tree_.children_left.tolist()
    [1, -1, -1]
    >>> model.tree_.threshold.tolist()
    [1.5, -2.0, -2.0]
    """

    def __init__(self, state: FittedState) -> None:
        self._state = state
        tree = state.ensemble
        check_memory(
            tree.n_nodes * count_node_values(state) * 16,
            f"tree_.value for {tree.n_nodes:,} nodes and {tree.output_width:,} outputs",
        )
        arrays = _core.TreeNodes(tree, 0).to_arrays()
        left, feature = arrays["left"], arrays["feature"]
        is_leaf = left < 0
        is_categorical = np.array([count is not None for count in state.schema.category_counts])
        threshold = np.where(is_categorical[feature], np.nan, arrays["threshold"])
        n_classes = [1] * state.n_outputs if state.classes is None else state.class_counts
        vars(self).update(
            node_count=len(left),
            capacity=len(left),
            n_leaves=(len(left) + 1) // 2,
            max_depth=tree.max_depth,
            n_features=tree.n_features,
            n_outputs=state.n_outputs,
            n_classes=np.array(n_classes or [tree.output_width], np.intp),
            children_left=left,
            children_right=np.where(is_leaf, _LEAF, left + 1),
            feature=np.where(is_leaf, _UNDEFINED, feature),
            threshold=np.where(is_leaf, float(_UNDEFINED), threshold),
            split_kind=np.where(is_leaf, _LEAF, is_categorical[feature]).astype(np.int8),
            missing_go_to_left=arrays["missing_left"].astype(np.uint8),
            impurity=arrays["impurity"],
            n_node_samples=arrays["rows"],
            weighted_n_node_samples=arrays["weight"],
            value=reshape_values_by_output(state, arrays["value"]),
        )
        vars(self)["max_n_classes"] = int(self.n_classes.max())
        for item in vars(self).values():
            if isinstance(item, np.ndarray):
                item.flags.writeable = False

    node_count: int
    capacity: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    n_classes: Array
    max_n_classes: int
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Floats
    split_kind: Array
    missing_go_to_left: Array
    impurity: Floats
    n_node_samples: Array
    weighted_n_node_samples: Floats
    value: Floats

    def apply(self, X: Any) -> Array:
        """Return the index of the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Any input that the estimator's `predict` accepts.

        Returns
        -------
        ndarray of shape (n_rows,)
            Indices into the node arrays.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1], [2]], [5.0, 5.0, 8.0])
        >>> model.tree_.apply([[0], [9]]).tolist()
        [1, 2]
        """
        features = self._state.schema.encode_table(X, self)
        return self._state.ensemble.predict_leaf_indices(features, ExecutionContext())[:, 0]

    def predict(self, X: Any) -> Floats:
        """Return `value` at the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Any input that the estimator's `predict` accepts.

        Returns
        -------
        ndarray of shape (n_rows, max_n_classes) or (n_rows, n_outputs, max_n_classes)
            The leaf values. The output axis is omitted if there is one output.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1], [2]], [5.0, 5.0, 8.0])
        >>> model.tree_.predict([[0], [9]]).tolist()
        [[5.0], [8.0]]
        """
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def left_levels(self, node: int) -> list[str | float]:
        """Return the training categories that a categorical split sends to the left child.

        Parameters
        ----------
        node : int
            The index of a node whose `split_kind` is 1.

        Returns
        -------
        list of str or float
            The categories, in the order of the column's `levels`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit({"port": ["C", "Q", "S"]}, [1.0, 9.0, 1.0])
        >>> model.tree_.left_levels(0)
        ['C', 'S']
        """
        schema, feature = self._state.schema, int(self.feature[node])
        if feature < 0 or schema.category_counts[feature] is None:
            raise ValueError(f"node {node} is not a categorical split")
        categories = schema.columns[schema.sources[feature]].levels
        codes = np.arange(float(len(categories)))
        goes_left = _core.TreeNodes(self._state.ensemble, 0).goes_left(node, codes)
        return [categories[code] for code in np.flatnonzero(goes_left)]

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return the total weighted impurity decrease of each feature's splits.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to scale the importances to sum to 1.

        Returns
        -------
        ndarray of shape (n_features,)
            One importance per feature, after date columns are expanded.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0, 7], [1, 7]], [5.0, 8.0])
        >>> model.tree_.compute_feature_importances().tolist()
        [1.0, 0.0]
        """
        splits = np.flatnonzero(self.children_left != _LEAF)
        cost = self.impurity * (self.weighted_n_node_samples / self.weighted_n_node_samples[0])
        gains = cost[splits] - cost[self.children_left[splits]] - cost[self.children_right[splits]]
        totals = np.bincount(self.feature[splits], gains.clip(0), self.n_features).astype(float)
        return totals / totals.sum() if normalize and totals.any() else totals

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "_state":
            raise AttributeError("tree_ is read-only; to_sklearn() returns an editable tree")
        super().__setattr__(name, value)


def count_node_values(state: FittedState) -> int:
    """Return the number of values per node in the result of `reshape_values_by_output`."""
    if state.class_counts is None:
        return state.ensemble.output_width
    return state.n_outputs * max(state.class_counts)


def reshape_values_by_output(state: FittedState, values: Floats) -> Floats:
    """Reshape `(n, output_width)` to `(n, n_outputs, max_n_classes)`, padding with zeros."""
    if state.classes is None:
        return values[:, :, None]
    if state.class_counts is None:
        return values[:, None, :]
    padded = np.zeros((len(values), state.n_outputs, max(state.class_counts)))
    for output, probabilities in enumerate(split_by_output(values, state.class_counts)):
        padded[:, output, : probabilities.shape[1]] = probabilities
    return padded
