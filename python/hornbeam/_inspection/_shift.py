"""Counts of values that lie outside a model's training data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data._column import ColumnName
from .._data._matrix import count_rows
from .._model._shift_counts import count_shifted_values
from .._utils._formatting import format_count
from .._utils._typing import Array, Floats
from ._model_input import check_not_empty, get_fitted_state
from ._result import ColumnDict, TabularResult
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ShiftResult(TabularResult):
    """Counts of values outside the training data, by column, returned by `shift`.

    Attributes
    ----------
    feature : list
        The column names, in decreasing order of affected rows.
    below, above : ndarray of shape (n_columns,)
        The number of values below the training minimum, and above the training maximum.
    unseen_levels : ndarray of shape (n_columns,)
        The number of values whose category did not occur in training.
    newly_missing : ndarray of shape (n_columns,)
        The number of missing values, if the column had none in training.
    missing, missing_in_training : ndarray of shape (n_columns,)
        The fraction of missing values in `X`, and in training.
    n_rows : int
        The number of rows in `X`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> result = hb.shift(model, {"age": [1, 30, 70, 80]})
    >>> result.below, result.above
    (array([1]), array([2]))
    """

    feature: list[ColumnName]
    below: Array
    above: Array
    unseen_levels: Array
    newly_missing: Array
    missing: Floats
    missing_in_training: Floats
    n_rows: int

    @property
    def out_of_range(self) -> Array:
        """The number of values outside the training range, by column."""
        return np.asarray(self.below + self.above)

    @property
    def share(self) -> Floats:
        """The fraction of values that are out of range, unseen or newly missing, by column."""
        counts = self.out_of_range + self.unseen_levels + self.newly_missing
        return np.asarray(counts / self.n_rows)

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Values outside the training data, in {format_count(self.n_rows, 'row')}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each column of `X`.

        Returns
        -------
        dict of str to array-like
            The columns "feature", "out_of_range", "unseen_levels", "newly_missing", "share",
            "missing" and "missing_in_training".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.shift(model, {"age": [1, 30, 70, 80]}).to_dict()["share"]
        array([0.75])
        """
        names = ["feature", "out_of_range", "unseen_levels", "newly_missing", "share"]
        return {name: getattr(self, name) for name in [*names, "missing", "missing_in_training"]}

    def plot(self, ax: Axes | None = None, *, max_features: int = 20) -> Axes:
        """Plot the fraction of affected rows in each column as a stacked bar.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_features : int, default=20
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> ax = hb.shift(model, {"age": [1, 30, 70, 80]}).plot()
        """
        from .._plot._bars import plot_stacked_fractions

        bar_count = min(max_features, np.count_nonzero(self.share) or max_features)
        counts = {
            "below range": self.below,
            "above range": self.above,
            "unseen category": self.unseen_levels,
            "newly missing": self.newly_missing,
        }
        fractions = {label: values[:bar_count] / self.n_rows for label, values in counts.items()}
        return plot_stacked_fractions(ax, self.feature[:bar_count], fractions, self.title)


@accept_wrappers()
def shift(model: Any, X: Any) -> ShiftResult:
    """Count out-of-range values, unseen categories and newly missing values in each column.

    Trees do not extrapolate: outside the training range, the prediction is that at its boundary.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        The new rows.

    Returns
    -------
    ShiftResult
        The counts for each column.

    See Also
    --------
    drift : Compare the joint distributions of two tables, without a model.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> hb.shift(model, {"age": [1, 30, 70, 80]}).out_of_range
    array([3])
    """
    state = get_fitted_state(model, "shift")
    schema, fingerprint = state.schema, state.fingerprint
    if fingerprint is None:
        raise ValueError("model does not store its training ranges; use drift(X_train, X) instead")
    matrix = schema.encode_table(X, model)
    n_rows = count_rows(matrix)
    check_not_empty(n_rows)
    context = model._create_context("Comparing")
    below, above, unseen, newly_missing, missing = count_shifted_values(state, matrix, context)
    missing_in_training = fingerprint.feature_ranges[schema.feature_offsets[:-1], 2]
    order = np.argsort(-(below + above + unseen + newly_missing), kind="stable")
    return ShiftResult(
        feature=[schema.columns[index].name for index in order],
        below=below[order],
        above=above[order],
        unseen_levels=unseen[order],
        newly_missing=newly_missing[order],
        missing=missing[order] / n_rows,
        missing_in_training=missing_in_training[order] / fingerprint.n_rows,
        n_rows=n_rows,
    )
