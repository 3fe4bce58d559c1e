"""Excludes the tokens of uninformative text from a boosting fit.

Searching the tokens costs several times as much as searching the other features. So a short fit
without them comes first, and a permutation test relates the tokens to its residuals.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .. import _core
from .._data._dataset import Dataset
from .._data._matrix import MixedFeatures
from .._utils._execution import ExecutionContext
from .._utils._typing import Floats
from ._boosting_data import BoostingData
from ._boosting_params import BoostingParams

# With fewer rows the test has little power, and the tokens cost little.
_MIN_ROWS = 500
_PILOT_BINS, _PILOT_ROUNDS, _PILOT_DEPTH, _PILOT_LEARNING_RATE = 255, 30, 4, 0.25
# Each of the 6 test statistics keeps uninformative tokens with a probability of 1 / (1 + this).
_PERMUTATION_COUNT = 50
# Added to each token's row count, so that the rarest tokens do not dominate the statistics.
_PRIOR_ROW_COUNT = 10


def screen_tokens(
    data: BoostingData, sampler: _core.BagSampler, params: BoostingParams, n_jobs: int | None
) -> Dataset:
    """Return `data.dataset`, or a copy in which no row has a token if they predict no residual."""
    dataset, features, rows = data.dataset, data.dataset.features, data.training_rows
    if rows is None:
        rows = np.arange(dataset.n_rows, dtype=np.uint32)
    if not isinstance(features, MixedFeatures) or len(rows) < _MIN_ROWS:
        return dataset
    context, screened = ExecutionContext(n_jobs), dataset.copy()
    screened.features = replace(
        features, indptr=np.zeros_like(features.indptr), indices=features.indices[:0]
    )
    params = params._replace(
        loss="absolute_error" if params.loss == "huber" else params.loss,
        max_rounds=_PILOT_ROUNDS,
        max_depth=_PILOT_DEPTH,
        learning_rate=_PILOT_LEARNING_RATE,
        holdouts=[] if params.trains_on_holdouts else params.holdouts,
        n_iter_no_change=None if params.trains_on_holdouts else _PILOT_ROUNDS,
    )
    ranked = screened.build_binned_matrix(_PILOT_BINS, data.training_rows, context)
    pilot, _, _ = _core.fit_boosting(ranked, dataset.targets, sampler, params, context)
    offsets = None if data.offsets is None else data.offsets[rows]
    predictions = _core.RowSelection(pilot, screened.features, rows, offsets).predict(context)
    y = dataset.y[rows, None]
    targets = y if dataset.classes is None else y == np.arange(dataset.output_width)
    weights = np.ones(len(rows)) if dataset.fit_weights is None else dataset.fit_weights[rows]
    tokens = features.to_token_csr()[rows].T.astype(np.float64)
    is_informative = _has_association(tokens, targets - predictions, weights, params.seed)
    return dataset if is_informative else screened


def _has_association(tokens: Any, residuals: Floats, weights: Floats, seed: int) -> bool:
    """Return whether a test statistic exceeds its value under every permutation of the rows.

    `tokens` is a sparse `(n_features, n_rows)` matrix, and `residuals` is `(n_rows, n_outputs)`.
    """
    # Ranks resist outliers. Magnitudes reveal a token that only interacts with other features.
    scaled = residuals / (np.abs(residuals).max() or 1.0)
    values = np.hstack([scaled, rankdata(residuals, axis=0), rankdata(np.abs(residuals), axis=0)])
    weights = weights[:, None] / weights.max()
    values = weights * (values - (weights * values).sum(axis=0) / weights.sum())
    counts = tokens.sum(axis=1)
    variances = counts * (1 - counts / len(values)) + _PRIOR_ROW_COUNT

    def compute_statistics(row_values: Floats) -> Floats:
        """The maximum detects one strong token, and the sum many weak ones."""
        scores = ((tokens @ row_values) ** 2).reshape(len(counts), 3, -1) / variances[:, None, None]
        return np.array([scores.max(axis=(0, 2)), scores.sum(axis=(0, 2))])

    observed, rng = compute_statistics(values), np.random.default_rng(seed)
    is_extreme = np.ones(observed.shape, bool)
    for _ in range(_PERMUTATION_COUNT):
        is_extreme &= observed > compute_statistics(rng.permutation(values))
        if not is_extreme.any():
            return False
    return True
