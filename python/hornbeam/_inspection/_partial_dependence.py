"""Partial dependence and individual conditional expectation (ICE)."""

import math
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data._column import Column, ColumnKind, ColumnName
from .._data._frames import is_scalar
from .._data._indexing import count_container_rows, take_rows
from .._data._matrix import (
    EncodedFeature,
    compute_present_mask,
    count_rows,
    split_features,
    take_feature_rows,
)
from .._model._causal import CausalKind
from .._model._state import FittedState
from .._model._trimming import OverlapError
from .._utils._names import deduplicate_names
from .._utils._typing import Array, Codes, Floats
from .._utils._validation import is_integer, raise_invalid_parameter
from ._model_input import create_row_selection, get_feature_indices, get_fitted_state, sample_rows
from ._outputs import get_class_index, get_output_labels, squeeze_output_axis
from ._result import ColumnDict, TabularResult
from ._wrappers._decorator import accept_wrappers
from ._wrappers._log_target import compute_log_target_dependence
from ._wrappers._raw_columns import fill_column, find_raw_columns, predict_outputs
from ._wrappers._steps import get_inner_model, split_pipeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GRID_POINTS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependenceResult(TabularResult):
    """Partial dependence and ICE curves, returned by `partial_dependence`.

    Attributes
    ----------
    features : tuple
        The names of the one or two columns.
    grids : tuple of ndarray
        The grid values of each column.
    kinds : tuple of str
        The `Column.kind` of each column.
    average : ndarray of shape (n_points[, n_points][, n_classes])
        The mean prediction or class probability at each grid point.
    individual : ndarray of shape (n_rows, n_points[, n_points][, n_classes]) or None
        The ICE curve of each of `rows`, if `ice=True`.
    rows : ndarray of shape (n_rows,)
        The indices in `X` of the rows that were averaged.
    classes : ndarray or None
        The labels of the last axis of `average`; `None` for a single-output regressor.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> result = hb.partial_dependence(model, X, "age", [10, 50], ice=True)
    >>> result.average.shape, result.individual.shape
    ((2,), (4, 2))
    """

    features: tuple[ColumnName, ...]
    grids: tuple[Array, ...]
    kinds: tuple[ColumnKind, ...]
    average: Floats
    individual: Floats | None
    rows: Array
    classes: Array | None
    _is_classification: bool
    notes: tuple[str, ...] = ()
    _prediction_name: str = "prediction"

    @property
    def grid(self) -> Any:
        """The grid values: one array, or a pair of arrays for two columns."""
        return self.grids[0] if len(self.grids) == 1 else self.grids

    @property
    def discrete(self) -> tuple[bool, ...]:
        """Whether each column is categorical, ordered or text."""
        return tuple(kind in ("categorical", "ordered", "text") for kind in self.kinds)

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        quantity = "probability" if self._is_classification else self._prediction_name
        return f"Mean {quantity} by {' and '.join(map(str, self.features))}"

    def to_dict(self) -> ColumnDict:
        """Return the table in long format, with one row for each grid point and class.

        Returns
        -------
        dict of str to array-like
            One column for each of `features`, "class" unless `classes` is `None`, and "average".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.partial_dependence(model, X, "age", [10, 50]).to_dict()
        {'age': array([10, 50]), 'average': array([9., 1.])}
        """
        axes, names = list(self.grids), list(map(str, self.features))
        if self.classes is not None:
            axes.append(self.classes)
            names.append("class")
        indices = np.indices(self.average.shape).reshape(len(axes), -1)
        columns = [axis[axis_indices] for axis, axis_indices in zip(axes, indices, strict=True)]
        names = deduplicate_names([*names, "average"])
        return dict(zip(names, [*columns, self.average.ravel()], strict=True))

    def plot(self, ax: Axes | None = None, *, label: Any = None) -> Axes:
        """Plot curves for one column, or a heatmap for two.

        A categorical column gives a dot plot. Up to 100 ICE curves are included.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        label : object, optional
            The class to plot. The default is the second class of a binary classifier, and otherwise
            the 8 classes whose probability varies most (one class in a heatmap).

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.partial_dependence(model, X, "petal width (cm)", ice=True).plot(label=2)
        """
        from .._plot._partial_dependence import plot_dependence_curves, plot_dependence_heatmap

        average, individual, names = (
            self.average[..., None],
            self.individual,
            [self._prediction_name],
        )
        if self.classes is not None:
            shown = self._select_classes(self.classes, label)
            average = self.average[..., shown]
            names = [
                f"P({name})" if self._is_classification else name for name in self.classes[shown]
            ]
            individual = None if individual is None or len(shown) > 1 else individual[..., shown[0]]
        if len(self.grids) == 2:
            return plot_dependence_heatmap(
                ax, self.features, self.grids, self.discrete, average[..., 0], names[0]
            )
        return plot_dependence_curves(
            ax, self.features[0], self.grids[0], self.kinds[0], average, individual, names
        )

    def _select_classes(self, classes: Array, label: Any) -> list[int]:
        if label is not None:
            return [get_class_index(classes, label)]
        if len(classes) == 2:
            return [1]
        ranges = np.ptp(self.average.reshape(-1, len(classes)), axis=0)
        return [int(index) for index in np.argsort(-ranges, kind="stable")]


def _compute_pipeline_dependence(
    model: Any, X: Any, features: Any, grid: Any, ice: bool, max_rows: int | None
) -> PartialDependenceResult | None:
    """Vary raw columns through the whole pipeline. Return `None` for transformed columns."""
    steps, estimator = split_pipeline(model)
    state = get_fitted_state(get_inner_model(estimator), "partial_dependence")
    found = find_raw_columns(X, [features] if is_scalar(features) else features)
    if found is None:
        return None
    _check_column_indices([index for index, _, _ in found], features)
    grids = _build_grids([(column, encoded) for _, column, encoded in found], grid)
    rows, notes = sample_rows(count_container_rows(X), max_rows)
    sample, outputs = take_rows(X, rows.astype(np.intp)), []
    for point in product(*grids):
        table = sample
        for (index, _, _), value in zip(found, point, strict=True):
            table = fill_column(table, index, value)
        predictions = predict_outputs(estimator, steps.transform(table))
        outputs.append(predictions if ice else predictions.mean(axis=0))
    stacked = np.stack(outputs, axis=-2)
    columns = [column for _, column, _ in found]
    return _build_result(state, columns, grids, stacked, rows, notes, has_ice=bool(ice))


@accept_wrappers(compute_log_target_dependence, _compute_pipeline_dependence)
def partial_dependence(
    model: Any,
    X: Any,
    features: Any,
    grid: Any = 20,
    ice: bool = False,
    *,
    max_rows: int | None = 100_000,
) -> PartialDependenceResult:
    """Compute partial dependence and individual conditional expectation (ICE) curves.

    The result equals setting the columns to each grid point in every row, predicting and averaging,
    like scikit-learn's `method="brute"`.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        The rows to average over.
    features : str, int or list
        The name or index of a column, or a list of one or two.
    grid : int or array-like, default=20
        The number of grid points, or their values. A number selects evenly spaced quantiles of the
        column, or its most frequent categories. Values may be categories, dates or missing. For two
        columns, pass one number, or a pair with a number or values for each.
    ice : bool, default=False
        Whether to also return the curve of each row.
    max_rows : int or None, default=100_000
        The maximum number of rows to average over. A larger table is sampled with a fixed seed.

    Returns
    -------
    PartialDependenceResult
        The grid, and the mean prediction at each of its points.

    References
    ----------
    J. H. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", The Annals of
    Statistics 29(5), 2001.

    A. Goldstein, A. Kapelner, J. Bleich and E. Pitkin, "Peeking Inside the Black Box: Visualizing
    Statistical Learning With Plots of Individual Conditional Expectation", Journal of Computational
    and Graphical Statistics 24(1), 2015.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.partial_dependence(model, X, "age", grid=[10, 50]).average
    array([9., 1.])
    """
    state = get_fitted_state(model, "partial_dependence")
    schema = state.schema
    keys = [features] if is_scalar(features) else features
    indices = [schema.get_column_index(key) for key in keys]
    _check_column_indices(indices, features)
    matrix = model._encode_table(state, X)
    rows, notes = sample_rows(count_rows(matrix), max_rows)
    columns, encoded = [schema.columns[index] for index in indices], split_features(matrix)
    first_features = [encoded[schema.feature_offsets[index]] for index in indices]
    grids = _build_grids(list(zip(columns, first_features, strict=True)), grid)
    shape = tuple(map(len, grids))
    grid_indices = np.indices(shape).reshape(len(shape), -1)
    points = [
        take_feature_rows(feature, value_indices)
        for column, values, value_indices in zip(columns, grids, grid_indices, strict=True)
        for feature in column.encode(values)
    ]
    context = model._create_context("Computing partial dependence")
    trimming = state.kind.trimming if isinstance(state.kind, CausalKind) else None
    # A default grid holds values of `X`, whose rows `_encode_table` has checked for overlap.
    if trimming is not None and not all(map(is_scalar, _split_grid(grid, len(columns)))):
        selection = _core.RowSelection(trimming.tree, matrix, rows)
        overlap_fractions = selection.compute_partial_dependence(
            get_feature_indices(schema, indices), points, False, context
        )
        _check_grid_overlap(columns, grids, overlap_fractions.reshape(shape), count_rows(matrix))

    def compute_outputs(selected_rows: Codes, is_individual: bool) -> Floats:
        return create_row_selection(state, matrix, selected_rows).compute_partial_dependence(
            get_feature_indices(schema, indices), points, is_individual, context
        )

    if state.kind is None:
        predictions = compute_outputs(rows, bool(ice))
    else:
        predictions = state.kind.compute_dependence(compute_outputs, rows, bool(ice))
    return _build_result(state, columns, grids, predictions, rows, notes, has_ice=bool(ice))


def _check_column_indices(indices: list[int], features: Any) -> None:
    if len(indices) not in (1, 2) or len(set(indices)) < len(indices):
        raise_invalid_parameter("features", features, "one column or two different columns")


def _check_grid_overlap(
    columns: list[Column], grids: tuple[Array, ...], overlap_fractions: Floats, row_count: int
) -> None:
    """Raise `OverlapError` if a grid point puts every row in a causal forest's trimmed region."""
    if len(trimmed_points := np.argwhere(overlap_fractions == 0)):
        point = " and ".join(
            f"{column.name!r} = {values[index]}"
            for column, values, index in zip(columns, grids, trimmed_points[0], strict=True)
        )
        raise OverlapError(
            f"treated and untreated rows do not overlap at {point}, so the effect cannot be "
            "estimated there. Remove this point from grid",
            np.zeros(row_count, bool),
        )


def _build_grids(columns: list[tuple[Column, EncodedFeature]], grid: Any) -> tuple[Array, ...]:
    grids = tuple(
        _build_grid(*column, column_grid)
        for column, column_grid in zip(columns, _split_grid(grid, len(columns)), strict=True)
    )
    if (point_count := math.prod(map(len, grids))) > _MAX_GRID_POINTS:
        raise ValueError(f"grid has {point_count:,} points; the limit is {_MAX_GRID_POINTS:,}")
    return grids


def _build_result(
    state: FittedState,
    columns: list[Column],
    grids: tuple[Array, ...],
    predictions: Floats,
    rows: Codes,
    notes: tuple[str, ...],
    *,
    has_ice: bool,
) -> PartialDependenceResult:
    """`predictions` has the shape `([n_rows, ]n_points, n_outputs)`."""
    shape = tuple(map(len, grids))
    predictions = predictions.reshape(*predictions.shape[:-2], *shape, predictions.shape[-1])
    predictions = squeeze_output_axis(state, predictions)
    return PartialDependenceResult(
        features=tuple(column.name for column in columns),
        grids=grids,
        kinds=tuple(column.kind for column in columns),
        average=predictions.mean(axis=0) if has_ice else predictions,
        individual=predictions if has_ice else None,
        rows=rows.astype(np.intp),
        classes=get_output_labels(state),
        _is_classification=state.classes is not None,
        notes=notes,
        _prediction_name="prediction" if state.kind is None else state.kind.prediction_name,
    )


def _split_grid(grid: Any, column_count: int) -> list[Any]:
    """Split the `grid` parameter into a point count or a list of values for each column."""
    if is_scalar(grid):
        return [grid] * column_count
    if column_count == 1:
        is_nested = isinstance(grid, list | tuple) and len(grid) == 1 and not is_scalar(grid[0])
        return list(grid) if is_nested else [grid]
    if len(grid) != 2:
        raise_invalid_parameter(
            "grid", grid, "an integer, or a pair of integers or lists of values"
        )
    return list(grid)


def _build_grid(column: Column, encoded: EncodedFeature, grid: Any) -> Array:
    if not is_scalar(grid) and len(grid) > 0:
        return grid if isinstance(grid, np.ndarray) else _convert_to_array(list(grid))
    if not (is_integer(grid) and grid >= 1):
        raise_invalid_parameter("grid", grid, "an integer of at least 1, or a non-empty list")
    if column.kind == "text":
        raise ValueError(
            f"column {column.name!r} is text, which has no default grid; pass a list of strings as "
            "grid, or use explain for the effect of each word"
        )
    present = encoded[0][compute_present_mask(encoded, is_categorical=bool(column.levels))]
    values, counts = np.unique(present[np.isfinite(present)], return_counts=True)
    if len(values) == 0:
        raise ValueError(f"column {column.name!r} of X has no finite values; pass values as grid")
    if len(values) > grid and column.kind == "categorical":
        values = values[np.sort(np.argsort(-counts, kind="stable")[:grid])]
    elif len(values) > grid:
        steps = np.arange(grid)
        indices = np.searchsorted(counts.cumsum(), (steps + 0.5) / grid * counts.sum())
        # Quantiles that coincide because of ties are moved to adjacent unique values.
        values = values[np.maximum.accumulate(indices - steps).clip(0, len(values) - grid) + steps]
    if column.kind == "numeric":
        return values
    return _convert_to_array([column.decode(value) for value in values.tolist()])


def _convert_to_array(values: list[Any]) -> Array:
    """Use a native dtype if it preserves `values`, and otherwise the object dtype."""
    if all(isinstance(value, int | float | np.number | np.datetime64) for value in values):
        return np.array(values)
    if all(type(value) is date for value in values):
        return np.array(values, "datetime64[D]")
    return np.fromiter(values, object, len(values))
