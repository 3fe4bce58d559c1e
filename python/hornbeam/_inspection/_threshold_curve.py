"""Precision, recall and misclassification cost by decision threshold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, override

import numpy as np

from .._metrics import ScoreCounts
from .._model._model_support import check_model_operation
from .._utils._formatting import format_number, format_value
from .._utils._typing import Array, Floats
from .._utils._validation import check_non_negative, check_option
from ._labeled_data import read_labeled_data
from ._outputs import get_positive_index
from ._result import ColumnDict, TabularResult
from ._row_origins import RowsOption
from ._scoring import score_out_of_sample
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISPLAYED_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdCurve(TabularResult):
    """The errors of a binary classifier at each threshold, returned by `threshold_curve`.

    A row is predicted positive if its probability of `pos_label` is at least the threshold.

    Attributes
    ----------
    threshold : ndarray of shape (n_thresholds,)
        The unique probabilities in ascending order, then a threshold above all of them.
    precision, recall, false_positive_rate : ndarray of shape (n_thresholds,)
        The rates at each threshold. As in scikit-learn's `precision_recall_curve`, the last
        precision is 1.
    cost : ndarray of shape (n_thresholds,)
        The mean cost per row.
    best_index : int
        The index of the lowest cost.
    pos_label : object
        The positive class.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> curve = hb.threshold_curve(model, X, y)
    >>> bool(curve.recall[curve.best_index] > 0.9)
    True
    """

    threshold: Floats
    precision: Floats
    recall: Floats
    false_positive_rate: Floats
    cost: Floats
    best_index: int
    pos_label: Any
    notes: tuple[str, ...] = ()

    @property
    def best_threshold(self) -> float:
        """The threshold with the lowest cost."""
        return float(self.threshold[self.best_index])

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return (
            f"Thresholds for class {format_value(self.pos_label)}: the lowest cost is at "
            f"{format_number(self.best_threshold)}"
        )

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each threshold.

        Returns
        -------
        dict of str to array-like
            The columns "threshold", "precision", "recall", "false_positive_rate" and "cost".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> list(hb.threshold_curve(model, X, y).to_dict())
        ['threshold', 'precision', 'recall', 'false_positive_rate', 'cost']
        """
        names = "threshold", "precision", "recall", "false_positive_rate", "cost"
        return {name: getattr(self, name) for name in names}

    def plot(
        self, ax: Axes | None = None, *, kind: Literal["cost", "roc", "precision_recall"] = "cost"
    ) -> Axes:
        """Plot the cost, the ROC curve or the precision-recall curve, and mark the best threshold.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        kind : {"cost", "roc", "precision_recall"}, default="cost"
            The curve to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_breast_cancer
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.threshold_curve(model, X, y).plot(kind="roc")
        """
        from .._plot._threshold_curve import plot_threshold_curve

        axes = {
            "cost": {"threshold": self.threshold, "mean cost per row": self.cost},
            "roc": {"false positive rate": self.false_positive_rate, "recall": self.recall},
            "precision_recall": {"recall": self.recall, "precision": self.precision},
        }
        check_option("kind", kind, axes)
        return plot_threshold_curve(ax, kind, axes[kind], self.best_index, self.title)

    @override
    def _select_displayed_rows(self) -> tuple[ColumnDict, list[str]]:
        thresholds = np.union1d(_DISPLAYED_THRESHOLDS, self.best_threshold)
        indices = np.searchsorted(self.threshold, thresholds)
        is_displayed = (indices < len(self.threshold) - 1) | (thresholds == self.best_threshold)
        table = {
            name: np.asarray(values)[indices[is_displayed]]
            for name, values in self.to_dict().items()
        }
        note = f"to_pandas() has all {len(self.threshold):,} thresholds."
        return table | {"threshold": thresholds[is_displayed]}, [note]


@accept_wrappers()
def threshold_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    false_positive_cost: float = 1,
    false_negative_cost: float = 1,
    pos_label: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    rows: RowsOption = "auto",
    max_rows: int | None = None,
) -> ThresholdCurve:
    """Compute precision, recall and cost at each decision threshold of a binary classifier.

    The probabilities are out of sample, as in `evaluate`, so `X` may be the training set.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam classifier of two classes.
        It may be the last step of a `Pipeline`.
    X : table of shape (n_rows, n_columns)
        Training rows in any order or subset, new rows, or both.
    y : array-like of shape (n_rows,)
        The labels.
    false_positive_cost : float, default=1
        The cost of predicting the positive class for a negative row.
    false_negative_cost : float, default=1
        The cost of predicting the negative class for a positive row.
    pos_label : object, optional
        The positive class. The default is that of `evaluate`.
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row in the rates and in the cost.
    offset : array-like of shape (n_rows,), optional
        The offset of each row, which a boosted model requires if its `fit` had one.
    rows : {"auto", "new", "train"}, default="auto"
        Whether `X` holds training rows, as in `evaluate`.
    max_rows : int, optional
        The maximum number of rows to score. A larger table is sampled with a fixed seed.

    Returns
    -------
    ThresholdCurve
        The rates and the cost by threshold, and `best_threshold`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> hb.threshold_curve(model, X, y, false_negative_cost=20).best_threshold < 0.5
    True
    """
    check_model_operation(model, "threshold_curve")
    costs = (
        check_non_negative("false_positive_cost", false_positive_cost),
        check_non_negative("false_negative_cost", false_negative_cost),
    )
    if not any(costs):
        raise ValueError("false_positive_cost and false_negative_cost are both 0")
    data = read_labeled_data(model, X, y, sample_weight, offset)
    classes = data.state.classes
    if classes is None or len(classes) != 2:
        actual = "is a regressor" if classes is None else f"has {len(classes):,}"
        raise ValueError(f"threshold_curve needs a classifier of two classes, but model {actual}")
    positive = get_positive_index(data.state, pos_label)
    scorer = score_out_of_sample(data, rows, max_rows)
    scores = scorer.predict()[:, positive]
    is_scored = ~np.isnan(scores)
    is_positive = scorer.y[is_scored] == positive
    label = classes.tolist()[positive]
    if is_positive.all() or not is_positive.any():
        quantifier = "all" if is_positive.any() else "none"
        raise ValueError(
            f"threshold_curve needs rows of both classes, but {quantifier} of the "
            f"{len(is_positive):,} scored rows have the label {label!r}"
        )
    arguments = is_positive, scores[is_scored], scorer.weights[is_scored]
    return compute_threshold_curve(*arguments, label, costs, scorer.notes)


def compute_threshold_curve(
    is_positive: Array,
    scores: Floats,
    weights: Floats,
    pos_label: Any,
    costs: tuple[float, float] = (1, 1),
    notes: tuple[str, ...] = (),
) -> ThresholdCurve:
    """`costs` are those of a false positive and of a false negative. Both classes must occur."""
    counts = ScoreCounts.from_scores(is_positive, scores, weights)
    true_positives, false_positives = (
        np.append(fractions.cumsum()[::-1], 0) for fractions in (counts.positives, counts.negatives)
    )
    highest = counts.scores[0]
    thresholds = np.append(counts.scores[::-1], max((highest + 1) / 2, np.nextafter(highest, 2)))
    cost = costs[0] * false_positives + costs[1] * (true_positives[0] - true_positives)
    # Of equal costs, prefer the threshold nearest to the optimum for calibrated probabilities.
    ties = np.flatnonzero(cost <= cost.min() * (1 + 1e-12))
    best_index = ties[np.abs(thresholds[ties] - costs[0] / sum(costs)).argmin()]
    return ThresholdCurve(
        threshold=thresholds,
        precision=np.append(true_positives[:-1] / (true_positives + false_positives)[:-1], 1),
        recall=true_positives / true_positives[0],
        false_positive_rate=false_positives / false_positives[0],
        cost=cost,
        best_index=int(best_index),
        pos_label=pos_label,
        notes=notes,
    )
