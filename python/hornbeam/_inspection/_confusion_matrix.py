"""The confusion matrix of an evaluation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils._names import deduplicate_names
from .._utils._typing import Array, Floats
from ._result import ColumnDict, TabularResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMatrix(TabularResult):
    """Row counts by actual and predicted class, from `EvaluationResult.confusion`.

    `numpy.asarray` converts it to `counts`.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The model's classes, followed by any labels in `y` that did not occur in training.
    counts : ndarray of shape (n_classes, n_classes)
        `counts[i, j]` rows of class `classes[i]` were predicted as `classes[j]`. Unweighted.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> hb.evaluate(model, X, y).confusion.counts.sum(axis=1)
    array([50, 50, 50])
    """

    classes: Array
    counts: Array

    @property
    def errors(self) -> Floats:
        """The error rate (1 - recall) of each class; NaN for a class without rows."""
        with np.errstate(invalid="ignore"):
            return np.asarray(1 - self.counts.diagonal() / self.counts.sum(axis=1))

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return "Confusion matrix: actual class by predicted class"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each actual class.

        Returns
        -------
        dict of str to array-like
            The columns "actual", one for each predicted class, and "error".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> list(hb.evaluate(model, X, y).confusion.to_dict())
        ['actual', '0', '1', '2', 'error']
        """
        names = deduplicate_names(["actual", "error", *map(str, self.classes)])
        class_columns = dict(zip(names[2:], self.counts.T, strict=True))
        return {"actual": self.classes, **class_columns, "error": self.errors}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot a heatmap of the 40 most frequent classes, normalized by row.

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
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.evaluate(model, X, y).confusion.plot()
        """
        from .._plot._confusion_matrix import plot_confusion_matrix

        return plot_confusion_matrix(ax, self.classes, self.counts, self.errors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.counts, dtype=dtype, copy=copy)
