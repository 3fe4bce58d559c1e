"""The out-of-sample score as a function of the number of trees."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .._model._model_support import check_model_operation
from .._model._score_metrics._resolve import MetricOption
from .._utils._typing import Array, Floats
from ._labeled_data import read_labeled_data
from ._repredict import compute_prefix_losses
from ._result import ColumnDict, TabularResult
from ._row_origins import RowsOption
from ._scoring import score_out_of_sample
from ._wrappers._decorator import accept_wrappers

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCurve(TabularResult):
    """The score by number of trees, returned by `score_curve`.

    Attributes
    ----------
    trees : ndarray of shape (n_trees,)
        The numbers of trees or boosting rounds, from 1.
    score : ndarray of shape (n_trees,)
        `score[i]` is the score of the first `trees[i]` trees.
    metric : str
        The display name of the metric.
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> curve = hb.score_curve(model, X, y)
    >>> curve.metric, curve.score.shape
    ('Brier score', (30,))
    """

    trees: Array
    score: Floats
    metric: str
    notes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"{self.metric[0].upper()}{self.metric[1:]} by number of trees"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each number of trees.

        Returns
        -------
        dict of str to array-like
            The columns "trees" and "score".

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.score_curve(model, X, y).to_dict()["trees"][:3]
        array([1, 2, 3])
        """
        return {"trees": self.trees, "score": self.score}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the score against the number of trees.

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
        >>> ax = hb.score_curve(model, X, y).plot()
        """
        from .._plot._curves import plot_score_curve

        return plot_score_curve(ax, self.trees, self.score, "trees", self.metric, self.title)


@accept_wrappers()
def score_curve(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: MetricOption = None,
    sample_weight: Any = None,
    offset: Any = None,
    rows: RowsOption = "auto",
    max_rows: int | None = None,
) -> ScoreCurve:
    """Compute the out-of-sample score after each tree or boosting round.

    The curve shows whether a larger `n_estimators` would help. A training row is included from the
    first tree for which it is out of bag.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator with one output.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        Training rows in any order or subset, new rows, or both.
    y : array-like of shape (n_rows,)
        The targets.
    metric : str or callable, optional
        "r2" (the default), "mse" or "mae" for a regressor; "brier" (the default), "accuracy",
        "log_loss", "auc" or "average_precision" for a classifier; a function `(y_true, y_pred)` or
        a scikit-learn scorer. A boosted regressor defaults to the metric of its loss.
        "auc", "average_precision" and callables are computed at up to 100 numbers of trees.
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row in the metric.
    offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
        The offset of each row, which a boosted model requires if its `fit` had one.
    rows : {"auto", "new", "train"}, default="auto"
        Whether `X` holds training rows, as in `evaluate`.
    max_rows : int, optional
        The maximum number of rows to score. A larger table is sampled with a fixed seed.

    Returns
    -------
    ScoreCurve
        The score for each number of trees.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> curve = hb.score_curve(model, X, y, metric="accuracy")
    >>> bool(curve.score[-1] > 0.9)
    True
    """
    check_model_operation(model, "score_curve")
    data = read_labeled_data(model, X, y, sample_weight, offset)
    scorer = score_out_of_sample(data, rows, max_rows)
    scoring = scorer.choose_metric(metric)
    if scoring.has_core_loss:
        losses = scorer.compute_loss_curve(scoring)
        counts = np.arange(1, len(losses) + 1)
    else:
        counts, losses = compute_prefix_losses(scorer, scoring)
    return ScoreCurve(counts, scoring.to_score(losses), scoring.title, scorer.notes)
