"""A summary of one tree, modeled on R's `summary.rpart`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model._pruning import compute_distinct_subtrees
from .._model._state import FittedState, TreeState
from .._model._surrogates import AlternativeSplit
from .._utils._formatting import format_count, format_number, format_value
from .._utils._typing import Array, Floats
from ._outputs import check_single_output
from ._result import ColumnDict, TabularResult
from ._split_formatting import format_left_condition

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DISPLAY_NODES = 31


class SummaryTable(TabularResult):
    """One of the five tables of a `TreeSummary`.

    Attributes
    ----------
    title : str
        A one-line description of the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.view_tree(model).summary().splits["split"]
    ['age ≤ 22.5']
    """

    def __init__(self, title: str, columns: ColumnDict, label_key: str, value_key: str) -> None:
        self._title, self._columns = title, columns
        self._label_key, self._value_key = label_key, value_key

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return self._title

    def to_dict(self) -> ColumnDict:
        """Return the table as a dict of columns.

        Returns
        -------
        dict of str to array-like
            The columns that `TreeSummary` lists for this table.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> list(hb.view_tree(model).summary().importance.to_dict())
        ['feature', 'importance', 'improvement']
        """
        return self._columns

    def plot(self, ax: Axes | None = None, max_rows: int = 20) -> Axes:
        """Plot the table's main statistic, with one bar for each row.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_rows : int, default=20
            The maximum number of bars.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> ax = hb.view_tree(model).summary().importance.plot()
        """
        from .._plot._bars import plot_ranked_bars

        labels, values = list(self[self._label_key]), np.asarray(self[self._value_key])
        return plot_ranked_bars(ax, labels, values, None, self._value_key, max_rows)


class TreeSummary(TabularResult):
    """A summary of one tree in the style of R's `summary.rpart`, returned by `TreeView.summary`.

    Indexing, `to_pandas` and `to_polars` use the `pruning` table.

    Attributes
    ----------
    pruning : SummaryTable
        The cost-complexity pruning path: "complexity", "splits", "relative_error" and "ccp_alpha",
        and "cv_error" and "cv_stderr" if `ccp_alpha` was cross-validated.
    importance : SummaryTable
        By "feature", the "importance" in percent and the total "improvement", including surrogates.
    nodes : SummaryTable
        By "node", its "depth", "split", "left", "right", "rows", "weight", "value",
        "expected_loss" and weighted class counts.
    splits : SummaryTable
        Each node's primary and competing splits: "node", "feature", "split", "improvement" and
        "chosen".
    surrogates : SummaryTable
        Each node's surrogate splits: "node", "feature", "split", "agreement" and "adjusted".

    References
    ----------
    L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.view_tree(model).summary().pruning["relative_error"]
    array([1., 0.])
    """

    def __init__(
        self,
        state: FittedState,
        tree_index: int,
        arrays: Mapping[str, Array],
        node_table: ColumnDict,
        title: str,
    ) -> None:
        check_single_output(state, "summary")
        self._state, self._arrays, self._title = state, arrays, title
        self._conditions = node_table["split"]
        self._competitors: dict[int, list[AlternativeSplit]] = defaultdict(list)
        self._surrogates: dict[int, list[AlternativeSplit]] = defaultdict(list)
        if isinstance(state, TreeState) and state.surrogate_splits is not None:
            for split in state.surrogate_splits.competitors:
                self._competitors[split.node].append(split)
            for split in state.surrogate_splits.surrogates:
                self._surrogates[split.node].append(split)
        else:
            self.notes = (
                "Competing and surrogate splits require a decision tree fitted with "
                "keep_surrogates=True.",
            )
        left, costs = arrays["left"], arrays["weight"] * arrays["impurity"]
        self._internal_nodes = np.flatnonzero(left >= 0).tolist()
        self._gains = np.where(left >= 0, costs - costs[left] - costs[left + 1], 0.0)
        self.pruning = self._build_pruning_table(tree_index)
        self.importance = self._build_importance_table()
        self.nodes = self._build_node_table(node_table)
        self.splits = self._build_split_table()
        self.surrogates = self._build_surrogate_table()

    @property
    def title(self) -> str:
        """The tree's index and number of leaves."""
        return self._title

    def to_dict(self) -> ColumnDict:
        """Return the pruning table, with one row for each subtree on the pruning path.

        Returns
        -------
        dict of str to array-like
            The columns of `pruning`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.view_tree(model).summary().to_dict()["splits"]
        array([0, 1])
        """
        return self.pruning.to_dict()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the cross-validated error, or else the training error, by number of splits.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> ax = hb.view_tree(model).summary().plot()
        """
        from .._plot._curves import mark_selection, plot_score_curve

        table = {name: np.asarray(values) for name, values in self.to_dict().items()}
        key = "cv_error" if "cv_error" in table else "relative_error"
        ax = plot_score_curve(ax, table["splits"], table[key], "splits", key, self.title)
        if key == "cv_error":
            split_count = len(self._internal_nodes)
            mark_selection(ax, table["splits"], table[key], table["cv_stderr"], split_count)
        return ax

    def to_text(self, max_nodes: int | None = None) -> str:
        """Format the pruning table, the importances and the nodes in order of depth.

        Parameters
        ----------
        max_nodes : int, optional
            The maximum number of nodes to describe. The default is all nodes.

        Returns
        -------
        str
            The summary.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> print(hb.view_tree(model).summary().to_text(max_nodes=1))
        Tree 0, with 2 leaves
        ...
        Node 0: 4 rows, predicts 5, expected loss 16
        ...
        """
        order = np.argsort(self.nodes["depth"], kind="stable").tolist()
        blocks = ["\n".join(self._describe_node(node)) for node in order[:max_nodes]]
        if omitted_count := len(order) - len(blocks):
            blocks.append(f"… and {format_count(omitted_count, 'more node')}; to_text() lists all")
        sections = [self.title, repr(self.pruning), repr(self.importance), *blocks, *self.notes]
        return "\n\n".join(sections)

    def __repr__(self) -> str:
        return self.to_text(_MAX_DISPLAY_NODES)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _build_pruning_table(self, tree_index: int) -> SummaryTable:
        """For a cross-validated tree, the path starts from the tree before pruning."""
        state = self._state
        validation = state.validation if isinstance(state, TreeState) else None
        if validation is None:
            risk = "impurity" if state.classes is None else "misclassification"
            path = compute_distinct_subtrees(state.ensemble.select_tree(tree_index), risk)
        else:
            risk, path = validation.risk, validation.path
        alphas, risks, split_counts = path[::-1].T
        root_risk = risks[0] or 1.0
        columns = {
            "complexity": alphas / root_risk,
            "splits": split_counts.astype(np.int64),
            "relative_error": risks / root_risk,
            "ccp_alpha": alphas,
        }
        if validation is not None:
            columns |= {"cv_error": validation.errors[::-1], "cv_stderr": validation.stderrs[::-1]}
        return SummaryTable(f"Pruning by {risk}", columns, "splits", "relative_error")

    def _build_importance_table(self) -> SummaryTable:
        schema, nodes = self._state.schema, self._internal_nodes
        feature_gains = np.zeros(len(schema.category_counts))
        np.add.at(feature_gains, self._arrays["feature"][nodes], self._gains[nodes])
        for node, surrogates in self._surrogates.items():
            for split in surrogates:
                feature_gains[split.feature] += self._gains[node] * split.gain
        totals = schema.sum_by_column(feature_gains).clip(0)
        order = np.argsort(-totals, kind="stable")
        columns: ColumnDict = {
            "feature": [schema.columns[index].name for index in order],
            "importance": 100 * totals[order] / (totals.sum() or 1),
            "improvement": totals[order],
        }
        return SummaryTable("Variable importance, in percent", columns, "feature", "importance")

    def _build_node_table(self, node_table: ColumnDict) -> SummaryTable:
        arrays, classes = self._arrays, self._state.classes
        names = ("node", "depth", "split", "left", "right", "rows", "weight", "value")
        columns = {name: node_table[name] for name in names}
        if classes is None:
            columns["expected_loss"] = arrays["impurity"]
        else:
            columns["expected_loss"] = 1 - arrays["value"].max(axis=1)
            class_counts = _round_near_integers(arrays["value"].T * arrays["weight"])
            for label, counts in zip(classes, class_counts, strict=True):
                columns[f"count_{label}"] = counts
        return SummaryTable("Nodes", columns, "node", "expected_loss")

    def _build_split_table(self) -> SummaryTable:
        schema, rows = self._state.schema, []
        for node in self._internal_nodes:
            feature = self._arrays["feature"][node]
            rows.append((node, feature, self._conditions[node], self._gains[node], True))
            for split in self._competitors.get(node, ()):
                condition = format_left_condition(schema, split)
                rows.append((node, split.feature, condition, split.gain, False))
        columns = self._transpose_split_rows(rows, "improvement", "chosen")
        return SummaryTable("Primary and competing splits", columns, "split", "improvement")

    def _build_surrogate_table(self) -> SummaryTable:
        schema = self._state.schema
        rows = [
            (node, split.feature, format_left_condition(schema, split), split.score, split.gain)
            for node in self._internal_nodes
            for split in self._surrogates.get(node, ())
        ]
        columns = self._transpose_split_rows(rows, "agreement", "adjusted")
        return SummaryTable("Surrogate splits", columns, "split", "agreement")

    def _transpose_split_rows(
        self, rows: Iterable[tuple[Any, ...]], *statistics: str
    ) -> ColumnDict:
        """Convert rows of `(node, feature index, condition, *statistics)` to named columns."""
        schema, names = self._state.schema, ("node", "feature", "split", *statistics)
        columns: dict[str, list[object]] = {name: [] for name in names}
        for node, feature, *values in rows:
            row = node, schema.columns[schema.sources[feature]].name, *values
            for name, value in zip(names, row, strict=True):
                columns[name].append(value)
        return columns

    def _describe_node(self, node: int) -> Iterator[str]:
        arrays, schema, classes = self._arrays, self._state.schema, self._state.classes
        yield (
            f"Node {node}: {format_count(arrays['rows'][node], 'row')}, "
            f"predicts {format_value(self.nodes['value'][node])}, "
            f"expected loss {format_number(self.nodes['expected_loss'][node])}"
        )
        if classes is not None:
            pairs = zip(classes, arrays["value"][node] * arrays["weight"][node], strict=True)
            items = (f"{format_value(label)} {format_number(count)}" for label, count in pairs)
            yield f"  class counts: {', '.join(items)}"
        if (left := arrays["left"][node]) < 0:
            return
        sizes = [format_count(arrays["rows"][child], "row") for child in (left, left + 1)]
        yield f"  left: node {left} ({sizes[0]}), right: node {left + 1} ({sizes[1]})"
        yield "  Primary splits (condition for the left child):"
        yield f"    {self._conditions[node]}, improvement {format_number(self._gains[node], 5)}"
        for split in self._competitors.get(node, ()):
            condition = format_left_condition(schema, split)
            yield f"    {condition}, improvement {format_number(split.gain, 5)}"
        if node in self._surrogates:
            yield "  Surrogate splits:"
        for split in self._surrogates.get(node, ()):
            condition = format_left_condition(schema, split)
            yield f"    {condition}, agreement {split.score:.3f}, adjusted {split.gain:.3f}"


def _round_near_integers(counts: Floats) -> Floats:
    """Remove the rounding error of integer counts computed as probability times weight."""
    integers = counts.round()
    return np.where(np.isclose(counts, integers, rtol=1e-12, atol=0), integers, counts)
