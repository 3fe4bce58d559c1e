"""`EvaluationResult`: the metrics of a model and of a baseline."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils._formatting import format_value
from .._utils._memory import check_memory
from .._utils._typing import Array, Floats
from ._confusion_matrix import ConfusionMatrix
from ._result import ColumnDict, TabularResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult(TabularResult):
    """The metrics of a model and of a constant baseline, returned by `evaluate`.

    Attributes
    ----------
    metrics : dict of str to float
        "rmse", "mae" and "r2" for a regressor; "accuracy", "log_loss", "brier" and "auc" for a
        classifier. Multiclass "auc" is the one-vs-rest macro average. With two classes there are
        also "average_precision", "precision" and "recall" of `pos_label`. A boosted regressor with
        another loss than the squared error also has the metric of that loss, such as
        "poisson_deviance" or "pinball_loss", and "d2", the fraction of the baseline's that it
        removes. A quantile model has "coverage", the fraction of targets up to the prediction.
    baseline : dict of str to float
        The same metrics for predicting the training mean or the training class frequencies.
        For such a loss, or a regressor with offsets, it is the best constant for the scored rows.
    rows : ndarray of shape (n_scored,)
        The indices in `X` of the scored rows.
    actual : ndarray of shape (n_scored,)
        Their targets; for a classifier, as indices into `classes`.
    predicted : ndarray of shape (n_scored,) or (n_scored, n_classes)
        Their out-of-sample predictions or class probabilities.
    classes : ndarray of shape (n_classes,) or None
        The model's classes, followed by any labels in `y` that did not occur in training.
    n_train : int
        The number of scored rows that are training rows.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.
    pos_label : object or None
        The positive class of a binary classifier.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> result = hb.evaluate(model, X, y)
    >>> result.n_train, result.predicted.shape
    (150, (150, 3))
    """

    metrics: dict[str, float]
    baseline: dict[str, float]
    rows: Array
    actual: Array
    predicted: Floats
    classes: Array | None
    n_train: int
    notes: tuple[str, ...] = ()
    pos_label: Any = field(default=None, kw_only=True)

    @cached_property
    def confusion(self) -> ConfusionMatrix | None:
        """The confusion matrix, or `None` for a regressor."""
        if self.classes is None:
            return None
        size = len(self.classes)
        check_memory(8 * size**2, f"the confusion matrix of {size:,} classes")
        flat_indices = self.actual.astype(np.intp) * size + self.predicted.argmax(axis=1)
        counts = np.bincount(flat_indices, minlength=size**2).reshape(size, size)
        return ConfusionMatrix(self.classes, counts)

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        constant = "mean" if self.classes is None else "majority class"
        if "d2" in self.metrics:
            constant = "best constant"
        title = f"Metrics of the model and of a baseline that predicts the {constant}"
        if self.pos_label is None:
            return title
        return f"{title}; the positive class is {format_value(self.pos_label)}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each metric.

        Returns
        -------
        dict of str to array-like
            The columns "metric", "model" and "baseline".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.evaluate(model, X, y).to_dict()["metric"]
        ['accuracy', 'log_loss', 'brier', 'auc']
        """
        return {
            "metric": list(self.metrics),
            "model": list(self.metrics.values()),
            "baseline": list(self.baseline.values()),
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the confusion matrix or, for a regressor, actual against predicted values.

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
        >>> ax = hb.evaluate(model, X, y).plot()
        """
        from .._plot._prediction_error import plot_prediction_error

        if self.confusion is not None:
            return self.confusion.plot(ax)
        return plot_prediction_error(ax, self.actual, self.predicted, self.metrics)

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self.confusion is None else f"\n\n{self.confusion!r}")

    def _repr_html_(self) -> str:
        confusion_html = "" if self.confusion is None else self.confusion._repr_html_()
        return super()._repr_html_() + confusion_html
