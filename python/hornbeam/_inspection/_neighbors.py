"""Nearest neighbors by random forest proximity."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._utils._typing import Array, Floats
from .._utils._validation import is_integer, raise_invalid_parameter
from ._model_input import create_row_selection, get_fitted_state
from ._result import ColumnDict, TabularResult
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 30


@dataclass(frozen=True, eq=False, repr=False)
class NeighborsResult(TabularResult):
    """The nearest training rows of each row, returned by `neighbors`.

    Attributes
    ----------
    indices : ndarray of shape (n_rows, k)
        Row indices in `X_train`, nearest first.
    similarity : ndarray of shape (n_rows, k)
        The proximity: the fraction of trees in which both rows reach the same leaf.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> hb.neighbors(model, X, X[:1], k=1).similarity
    array([[1.]])
    """

    indices: Array
    similarity: Floats

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return "Nearest training rows, by fraction of shared leaves"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each pair of a row and a neighbor.

        Returns
        -------
        dict of str to array-like
            The columns "row", "rank" (from 1), "neighbor" and "similarity".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.neighbors(model, X, X[:2], k=2).to_dict()["rank"]
        array([1, 2, 1, 2])
        """
        rows, ranks = np.indices(self.indices.shape).reshape(2, -1)
        return {
            "row": rows,
            "rank": ranks + 1,
            "neighbor": self.indices.ravel(),
            "similarity": self.similarity.ravel(),
        }

    def plot(self, ax: Axes | None = None, *, row: int = 0) -> Axes:
        """Plot the similarities of one row's neighbors as bars.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        row : int, default=0
            The index of the row in `X`.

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
        >>> ax = hb.neighbors(model, X, X[:2]).plot(row=1)
        """
        from .._plot._bars import plot_ranked_bars

        names = [f"training row {index}" for index in self.indices[row]]
        x_label = f"fraction of leaves shared with row {row}"
        return plot_ranked_bars(ax, names, self.similarity[row], None, x_label, _MAX_BARS)


@accept_wrappers()
def neighbors(model: Any, X_train: Any, X: Any, k: int = 5) -> NeighborsResult:
    """Find the nearest training rows by random forest proximity.

    The proximity of two rows is the fraction of trees in which they reach the same leaf.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X_train : table of shape (n_training_rows, n_columns)
        The rows to search.
    X : table of shape (n_rows, n_columns)
        The query rows.
    k : int, default=5
        The number of neighbors of each query row, at most `n_training_rows`.

    Returns
    -------
    NeighborsResult
        The indices and proximities of the neighbors.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> indices = hb.neighbors(model, X, X[:1], k=3).indices[0]
    >>> y[indices].tolist()
    [0, 0, 0]
    """
    if not (is_integer(k) and 1 <= k <= _core.MAX_ROWS):
        raise_invalid_parameter("k", k, "an integer from 1 to the number of rows in X_train")
    state = get_fitted_state(model, "neighbors")
    candidates = create_row_selection(state, state.schema.encode_table(X_train, model))
    queries = create_row_selection(state, state.schema.encode_table(X, model))
    context = model._create_context("Finding neighbors")
    indices, shared_leaf_counts = queries.find_neighbors(candidates, k, context)
    return NeighborsResult(indices.astype(np.intp), shared_leaf_counts / state.ensemble.n_trees)
