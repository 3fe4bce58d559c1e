"""Out-of-bag (OOB) results: each training row predicted by the trees whose bags exclude it."""

import inspect
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._targets import compute_argmax_classes
from .._metrics import compute_accuracy, compute_r2
from .._serialization._records import Storable
from .._utils._execution import ExecutionContext
from .._utils._forest_memory import check_oob_memory
from .._utils._typing import Codes, Floats
from .._utils._validation import is_auto, raise_invalid_parameter
from ._oob_compression import check_compressed, compress_predictions, decompress_predictions

type ScoreFunction = Callable[..., float]


class OutOfBag(Storable, stored_as="OutOfBag"):
    """Each row's OOB prediction and OOB tree count, and the overall score.

    `predictions` is NaN where `counts` is 0. A loaded instance decompresses it on first access.
    """

    _compressed_state: dict[str, Any] | None = None

    def __init__(self, predictions: Floats, counts: Codes, score: float) -> None:
        self.predictions = predictions
        self.counts = counts
        self.score = score

    @cached_property
    def predictions(self) -> Floats:
        return decompress_predictions(self._dump_state())

    def _dump_state(self) -> dict[str, Any]:
        if self._compressed_state is not None:
            return self._compressed_state
        return {"score": self.score, **compress_predictions(self.predictions, self.counts)}

    def _load_state(self, state: dict[str, Any]) -> None:
        self.score = state["score"]
        self.counts = state["counts"].astype(np.uint32, casting="safe")
        check_compressed(state)
        self._compressed_state = state


class SampledOutOfBag(OutOfBag, stored_as="SampledOutOfBag"):
    """OOB results for the sample `rows` of `n_rows` rows, expanded to full length on access."""

    def __init__(self, sample: OutOfBag, rows: Codes, n_rows: int) -> None:
        self.sample, self.rows, self.n_rows, self.score = sample, rows, n_rows, sample.score

    @cached_property
    def predictions(self) -> Floats:
        row_shape = self.sample.predictions.shape[1:]
        check_oob_memory(self.n_rows, math.prod(row_shape))
        predictions = np.full((self.n_rows, *row_shape), np.nan)
        predictions[self.rows] = self.sample.predictions
        return predictions

    @cached_property
    def counts(self) -> Codes:  # type: ignore[override]
        counts = np.zeros(self.n_rows, np.uint32)
        counts[self.rows] = self.sample.counts
        return counts

    def _dump_state(self) -> dict[str, Any]:
        return {"sample": self.sample, "rows": self.rows, "n_rows": self.n_rows}

    def _load_state(self, state: dict[str, Any]) -> None:
        sample, rows, n_rows = state["sample"], state["rows"], state["n_rows"]
        matches_sample = rows.dtype == np.uint32 and rows.shape == sample.counts.shape
        if not (matches_sample and rows.max() < n_rows <= _core.MAX_ROWS):
            raise ValueError("its out-of-bag predictions do not match their row indices")
        SampledOutOfBag.__init__(self, sample, rows, n_rows)


def should_compute_oob(oob_score: object, bootstrap: bool, sampler: _core.BagSampler) -> bool:
    """Resolve the `oob_score` parameter, and raise if it asks for rows that no bag omits."""
    if is_auto(oob_score):
        return sampler.has_oob_rows
    if not (callable(oob_score) or isinstance(oob_score, bool | np.bool_)):
        raise_invalid_parameter("oob_score", oob_score, "'auto', True, False or a function")
    if bool(oob_score) and not (bootstrap or sampler.has_oob_rows):
        raise ValueError(
            "oob_score requires out-of-bag rows: set bootstrap=True or lower max_samples"
        )
    return bool(oob_score)


def compute_oob_results(
    ensemble: _core.TreeEnsemble,
    dataset: Dataset,
    sampler: _core.BagSampler,
    context: ExecutionContext,
    metric: ScoreFunction | None = None,
) -> OutOfBag:
    """Predict every row out of bag, and score those with a prediction and a positive weight.

    The default `metric` is R² for regression and accuracy for classification.
    """
    predictions, counts = ensemble.predict_oob(dataset.features, sampler, context)
    weights = dataset.weights
    is_scored = counts > 0 if weights is None else (counts > 0) & (weights > 0)
    if not is_scored.any():
        return OutOfBag(predictions, counts, math.nan)
    y_pred = predictions
    if dataset.classes is not None:
        # Before selecting rows, which would copy the `(n_rows, n_classes)` matrix.
        y_pred = compute_argmax_classes(predictions, dataset.class_counts)
    rows = slice(None) if is_scored.all() else is_scored
    y_true, y_pred = dataset.y[rows], y_pred[rows]
    weights = None if weights is None else weights[rows]
    if dataset.classes is not None:
        y_true = y_true.astype(np.intp)
    if metric is None:
        default_metric = compute_r2 if dataset.classes is None else compute_accuracy
        return OutOfBag(predictions, counts, default_metric(y_true, y_pred, weights))
    is_weighted = weights is not None and "sample_weight" in inspect.signature(metric).parameters
    options = {"sample_weight": weights} if is_weighted else {}
    return OutOfBag(predictions, counts, metric(y_true.copy(), y_pred.copy(), **options))
