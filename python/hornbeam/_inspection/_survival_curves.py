"""`survival_curves`: predicted curves as a table and a plot."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model._kind import UnsupportedModelError
from .._model._survival import SurvivalKind, convert_times
from .._utils._formatting import format_count
from .._utils._typing import Floats
from .._utils._validation import check_bool
from ._model_input import create_row_selection, get_fitted_state
from ._result import ColumnDict, TabularResult
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DEFAULT_TIMES = 200


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalCurves(TabularResult):
    """One predicted curve for each row, returned by `survival_curves`.

    Attributes
    ----------
    times : ndarray of shape (n_times,)
        The times, in ascending order.
    values : ndarray of shape (n_rows, n_times)
        The curves.
    quantity : {"survival probability", "cumulative hazard"}
        What `values` holds.

    Examples
    --------
    >>> import hornbeam as hb
    >>> y = {"time": [3, 5], "event": [True, False]}
    >>> model = hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y)
    >>> hb.survival_curves(model, [[0]]).values
    array([[1. , 0.5, 0.5]])
    """

    times: Floats
    values: Floats
    quantity: str

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Predicted {self.quantity} of {format_count(len(self.values), 'row')}"

    def to_dict(self) -> ColumnDict:
        """Return the table in long format, with one row for each point of each curve.

        Returns
        -------
        dict of str to array-like
            The columns "row", "time" and "value".

        Examples
        --------
        >>> import hornbeam as hb
        >>> y = {"time": [3, 5], "event": [True, False]}
        >>> model = hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y)
        >>> hb.survival_curves(model, [[0]], [4]).to_dict()
        {'row': array([0]), 'time': array([4.]), 'value': array([0.5])}
        """
        rows, points = np.indices(self.values.shape).reshape(2, -1)
        return {"row": rows, "time": self.times[points], "value": self.values.ravel()}

    def plot(self, ax: Axes | None = None, *, labels: Any = None) -> Axes:
        """Plot up to 100 curves as step functions, with a legend for up to 8.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        labels : sequence of shape (n_rows,), optional
            The legend entry of each row. The default is its index.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": range(100)}, {"time": range(200, 100, -1), "event": [True, False] * 50}
        >>> model = hb.RandomSurvivalForest(random_state=0).fit(X, y)
        >>> ax = hb.survival_curves(model, {"age": [20, 80]}).plot(labels=["young", "old"])
        """
        from .._plot._survival import plot_survival_curves

        row_count = len(self.values)
        names = [f"row {row}" for row in range(row_count)] if labels is None else list(labels)
        if len(names) != row_count:
            raise ValueError(f"labels has {len(names):,} entries, but there are {row_count:,} rows")
        return plot_survival_curves(ax, self.times, self.values, names, self.quantity)


@accept_wrappers()
def survival_curves(
    model: Any, X: Any, times: Any = None, *, cumulative_hazard: bool = False
) -> SurvivalCurves:
    """Predict survival curves, as a result that prints as a table and plots.

    Parameters
    ----------
    model : RandomSurvivalForest
        A fitted survival forest.
    X : table of shape (n_rows, n_columns)
        The rows to predict.
    times : array-like of shape (n_times,), optional
        Non-negative times. The default is 0 and up to 200 evenly ranked training times.
    cumulative_hazard : bool, default=False
        Whether to predict the cumulative hazard instead of the survival probability.

    Returns
    -------
    SurvivalCurves
        The curve of each row.

    Examples
    --------
    >>> import hornbeam as hb
    >>> y = {"time": [3, 5], "event": [True, False]}
    >>> model = hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y)
    >>> hb.survival_curves(model, [[0]], [1, 4], cumulative_hazard=True).values
    array([[0. , 0.5]])
    """
    state = get_fitted_state(model, "survival_curves")
    if not isinstance(kind := state.kind, SurvivalKind):
        raise UnsupportedModelError(
            f"survival_curves has no meaning for a {type(model).__name__}; "
            "it requires a RandomSurvivalForest"
        )
    is_hazard = check_bool("cumulative_hazard", cumulative_hazard)
    if times is None:
        indices = np.linspace(0, len(kind.unique_times) - 1, _MAX_DEFAULT_TIMES).round()
        times = np.append(0, kind.unique_times[indices.astype(np.intp)])
    times = np.unique(convert_times(times))
    rows = create_row_selection(state, state.schema.encode_table(X, model))
    values = kind.predict_curves(rows, times, model._create_context(), is_hazard=is_hazard)
    return SurvivalCurves(
        times, values, "cumulative hazard" if is_hazard else "survival probability"
    )
