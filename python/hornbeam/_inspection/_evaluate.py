"""Out-of-sample metrics of a model and of a constant baseline."""

from typing import Any

import numpy as np

from .._metrics import compute_binary_metrics, compute_metrics, split_into_chunks
from .._model._fingerprint import compute_prior
from .._model._objective_metrics import compute_objective_metrics
from .._model._survival import SurvivalKind
from .._utils._formatting import format_count
from .._utils._typing import Array, Floats
from ._evaluation_result import EvaluationResult
from ._labeled_data import read_labeled_data
from ._model_input import get_fitted_state
from ._outputs import get_positive_index, squeeze_output_axis
from ._row_origins import RowsOption
from ._scoring import score_out_of_sample
from ._survival_evaluation import evaluate_survival
from ._wrappers._decorator import accept_wrappers
from ._wrappers._log_target import evaluate_log_target


@accept_wrappers(evaluate_log_target)
def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    rows: RowsOption = "auto",
    max_rows: int | None = None,
) -> EvaluationResult:
    """Compute out-of-sample metrics of a model and of a constant baseline.

    A new row is scored by all trees. A training row is scored out of bag or, if the model has no
    out-of-bag rows, by 5-fold cross-validation on `X`.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator with one output.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        Training rows in any order or subset, new rows, or both.
    y : array-like of shape (n_rows,)
        The targets.
    pos_label : object, optional
        The positive class of a binary classifier. The default is 1, `True` or "yes" for such
        labels. For others it is the minority class of an imbalanced target, else `classes_[1]`.
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row in the metrics.
    offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
        The offset of each row, which a boosted model requires if its `fit` had one.
    rows : {"auto", "new", "train"}, default="auto"
        "auto" identifies training rows by the hashes that the model stores. "new" declares that
        `X` has no training rows. "train" declares that it has only training rows; if their hashes
        do not match, `X` must be the whole training set in its original order.
    max_rows : int, optional
        The maximum number of rows to score. A larger table is sampled with a fixed seed.

    Returns
    -------
    EvaluationResult
        The metrics, the predictions and, for a classifier, the confusion matrix. For a survival
        forest, it is a `SurvivalEvaluation`.

    Raises
    ------
    UndecidableRowsError
        If `rows="auto"` cannot distinguish training rows from chance matches.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> result = hb.evaluate(model, X, y)
    >>> result.notes
    ('Scored on 150 training rows, out of bag.',)
    >>> result.metrics["accuracy"] > 0.9 > result.baseline["accuracy"]
    True
    """
    state, positive_index = get_fitted_state(model, "evaluate"), None
    if state.classes is not None and len(state.classes) == 2:
        positive_index = get_positive_index(state, pos_label)
        pos_label = state.classes.tolist()[positive_index]
    elif pos_label is not None:
        raise ValueError(f"pos_label={pos_label!r} requires a classifier of two classes")
    if isinstance(kind := state.kind, SurvivalKind):
        if offset is not None:
            kind.raise_unsupported("offset")
        return evaluate_survival(kind, model, X, y, sample_weight, rows, max_rows)
    data = read_labeled_data(model, X, y, sample_weight, offset)
    scorer = score_out_of_sample(data, rows, max_rows)
    predicted, notes = scorer.predict(), scorer.notes
    is_scored = ~np.isnan(predicted[:, 0])
    if n_unscored := int((~is_scored).sum()):
        notes += (f"{format_count(n_unscored, 'row')} excluded: {state.unscored_reason}.",)
    actual, weights = scorer.y[is_scored], scorer.weights[is_scored]
    predicted = _compact_rows(predicted, is_scored)
    if data.state.fingerprint is None:
        prior = compute_prior(actual, data.n_classes, weights)
    else:
        prior = data.state.fingerprint.prior
    baseline = np.broadcast_to(np.pad(prior, (0, predicted.shape[1] - len(prior))), predicted.shape)
    objective = data.state.objective
    if (
        objective is not None
        and data.classes is None
        and (objective.metric_name or data.offsets is not None)
    ):
        baseline = scorer.predict_constant()
    # Such a class has probability 0 on exactly its own rows, so its AUC would be below chance.
    if unlearned_classes := scorer.find_unlearned_classes():
        notes += (
            f"The AUC omits {len(unlearned_classes):,} of the {data.n_classes:,} classes: a class "
            "whose rows are all held out together cannot be learned from the other rows.",
        )

    def score(values: Floats) -> dict[str, float]:
        metrics = compute_objective_metrics(
            objective, actual, values, baseline, weights
        ) | compute_metrics(
            actual,
            values,
            weights,
            is_classification=data.classes is not None,
            auc_excluded_classes=unlearned_classes,
        )
        if positive_index is None:
            return metrics
        return metrics | compute_binary_metrics(actual, values, weights, positive_index)

    return EvaluationResult(
        metrics=score(predicted),
        baseline=score(baseline),
        rows=scorer.rows[is_scored].astype(np.intp),
        actual=actual,
        predicted=squeeze_output_axis(data.state, predicted),
        classes=data.classes,
        n_train=scorer.n_train - n_unscored,
        notes=notes,
        pos_label=pos_label,
    )


def _compact_rows(matrix: Floats, mask: Array) -> Floats:
    """Return `matrix[mask]` in the memory of `matrix`, which may be too large to copy."""
    if mask.all():
        return matrix
    indices = np.flatnonzero(mask)
    for chunk in split_into_chunks(len(indices), matrix.shape[1]):
        matrix[chunk] = matrix[indices[chunk]]
    return matrix[: len(indices)]
