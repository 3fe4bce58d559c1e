"""Decides whether rows are new if a pipeline's steps change their hashes after the fit.

Rows are accepted only on evidence: a value that no training row has, or many errors as large as
those of the rows that the model held out. Otherwise they may be a subset of the training set.
"""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.preprocessing import OrdinalEncoder

from ..._data._matrix import split_features
from ..._model._conformal._calibration import build_classification_scores
from ..._model._conformal._sets import ClassificationConformalScores
from ..._model._shift_counts import count_shifted_values
from ..._model._weighted._rows import take_matrix_rows
from ..._utils._typing import Array
from .._labeled_data import LabeledData
from .._model_input import sample_rows
from .._row_origins import UndecidableRowsError
from .._scoring import score_out_of_sample
from ._lineage import list_steps

_MAX_SCORED_ROWS = 20_000
_MAX_CHECKED_VALUES = 10_000_000
# Limits on how much lower the errors of X may rank than the held-out errors, in standard errors.
_MAX_Z_WITH_NEW_ROW = 3.5
_MAX_Z = 1.0
# With a larger standard error of the mean quantile, errors cannot show that rows are new.
_MAX_STDERR = 0.02
# Values move toward their median by this fraction, which exceeds the error of a randomized SVD.
_RANGE_TOLERANCE = 0.02


def check_new_rows(data: LabeledData, steps: Any, raw_X: Any, is_stable: Array) -> None:
    """Raise unless `data` can be scored as new rows.

    `is_stable` marks the columns whose training rows keep their values, apart from rounding.
    """
    cause = "the Pipeline transforms training rows differently after its fit, and X "
    fingerprint = data.state.fingerprint
    if fingerprint is None or len(data.y) > fingerprint.n_rows:
        raise UndecidableRowsError(f"{cause}is large enough to contain the training set")
    has_new_row = _has_values_out_of_range(data, is_stable) or _has_unseen_categories(steps, raw_X)
    decrease, stderr = _compare_errors(data) or (0.0, np.inf)
    if decrease > (_MAX_Z_WITH_NEW_ROW if has_new_row else _MAX_Z) * stderr:
        raise UndecidableRowsError(f"{cause}scores better than the rows that the model held out")
    if not has_new_row and stderr > _MAX_STDERR:
        raise UndecidableRowsError(f"{cause}has no value that proves a row to be new")


def _has_unseen_categories(steps: Any, X: Any) -> bool:
    """Return whether an encoder that reads the raw table finds a category that it never saw."""
    step, encoders = list_steps(steps)[0], []
    parts = (
        step.transformers_ if isinstance(step, ColumnTransformer) else [("", step, slice(0, None))]
    )
    for _, part, columns in parts:
        encoder: Any = next(iter(list_steps(part)), None)
        categories = getattr(encoder, "categories_", None)
        if categories is not None and getattr(encoder, "categories", None) == "auto":
            options = {"handle_unknown": "use_encoded_value", "unknown_value": -1}
            encoders.append((OrdinalEncoder(categories=categories, **options), columns))
    if not encoders:
        return False
    transformer = make_column_transformer(*encoders).set_output(transform="default")
    return bool((transformer.fit_transform(X) == -1).any())


def _has_values_out_of_range(data: LabeledData, is_stable: Array) -> bool:
    if not is_stable.any():
        return False
    # The check makes a sparse matrix dense, so it reads a sample of the rows.
    max_rows = max(1, _MAX_CHECKED_VALUES // data.state.ensemble.n_features)
    sample = take_matrix_rows(data.matrix, sample_rows(len(data.y), max_rows)[0])
    features = [(_move_toward_median(values), mask) for values, mask in split_features(sample)]
    counts = count_shifted_values(data.state, features, data.model._create_context(""))
    return bool((counts.below + counts.above + counts.unseen)[is_stable].any())


def _move_toward_median(values: Array) -> Array:
    if values.dtype.kind != "f" or not len(finite := values[np.isfinite(values)]):
        return values
    offsets = np.nan_to_num(np.median(finite) - values, posinf=0, neginf=0)
    return np.asarray(values + _RANGE_TOLERANCE * offsets)


def _compare_errors(data: LabeledData) -> tuple[float, float] | None:
    """Return by how much the errors' mean quantile is below that of held-out rows, and its stderr.

    This is the Mann-Whitney statistic, stratified by class. `None` means that it is undefined.
    """
    held_out = getattr(data.state, "conformal_scores", None)
    if held_out is None:
        return None
    scorer = score_out_of_sample(data, "new", _MAX_SCORED_ROWS)
    predicted, y = scorer.predict(), scorer.y
    if isinstance(held_out, ClassificationConformalScores):
        scores = build_classification_scores(predicted, y, None, np.arange(len(y)))
        strata = [
            [-each.probabilities[each.labels == label] for each in (scores, held_out)]
            for label in np.intersect1d(scores.labels, held_out.labels)
        ]
    else:
        strata = [[np.abs(y - predicted[:, 0]), np.abs(held_out.residuals)]]
    decreases, variances, total_weight = 0.0, 0.0, 0.0
    for errors, reference in strata:
        ranks = rankdata(np.concatenate([errors, reference]))
        quantiles = ranks / len(ranks)
        # Ties carry no information: all correctly classified rows have the same stored score.
        count = len(errors) * len(reference) / len(ranks)
        decreases += count * (quantiles[len(errors) :].mean() - quantiles[: len(errors)].mean())
        variances += count * quantiles.var(ddof=1)
        total_weight += count * 12 * quantiles.var()
    if not total_weight:
        return None
    return decreases / total_weight, float(np.sqrt(variances)) / total_weight
