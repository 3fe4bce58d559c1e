"""Out-of-sample scoring: no row is scored by a tree that was fitted on it.

A new row is scored by all trees, and a training row by its out-of-bag trees. For a model without
out-of-bag rows, training rows are scored by cross-validation.
"""

from collections.abc import Sequence

import numpy as np

from .. import _core
from .._data._folds import assign_folds
from .._model._state import FittedState
from .._utils._execution import iterate_with_progress
from .._utils._formatting import format_count
from .._utils._typing import Codes
from ._labeled_data import LabeledData
from ._model_input import create_row_selection, sample_rows
from ._row_origins import RowOrigins, RowsOption, find_row_groups, find_row_origins
from ._scorer import ScoredFold, Scorer

_FOLD_COUNT = 5


def score_out_of_sample(
    data: LabeledData, rows: RowsOption, max_rows: int | None = None, seed: int = 0
) -> Scorer:
    """Return a scorer of the fitted model if it can score `data` out of sample, else of refits."""
    state, origins = data.state, find_row_origins(data, rows)
    is_training, is_usable, notes = origins.is_training, data.weights > 0, []
    sampler = state.create_oob_sampler()
    if sampler is None and (origins.has_unhashed_rows or is_training.mean() >= 0.5):
        return score_refit(data, range(state.ensemble.n_features), origins, max_rows, seed)
    if sampler is None and (is_usable & is_training).any():
        excluded_count = int((is_usable & is_training).sum())
        notes.append(f"{format_count(excluded_count, 'training row')} excluded.")
        is_usable &= ~is_training
    elif origins.has_unhashed_rows:
        excluded_count = int((is_usable & ~is_training).sum())
        notes.append(
            f"{format_count(excluded_count, 'other row')} excluded: this model "
            "stores hashes for only a sample of its training rows."
        )
        is_usable &= is_training
    if not is_usable.any():
        raise ValueError("no row of X with a positive sample_weight can be scored out of sample")
    sample, sample_notes = sample_rows(int(is_usable.sum()), max_rows, seed)
    indices = np.flatnonzero(is_usable).astype(np.uint32)[sample]
    selection = create_row_selection(state, data.matrix, indices, data.get_offsets(indices))
    n_train = int(is_training[indices].sum())
    if sampler is not None and n_train:
        context = data.model._create_context("Finding out-of-bag rows")
        selection = selection.with_in_bag_masks(sampler, origins.indices[indices], context)
    phrases = [f"{format_count(n_train, 'training row')}, out of bag"] if n_train else []
    if len(indices) > n_train:
        phrases.append(format_count(len(indices) - n_train, "new row"))
    notes = [f"Scored on {', and '.join(phrases)}.", *sample_notes, *notes]
    fold = ScoredFold(state, selection, np.arange(len(indices)))
    return Scorer(data, origins, indices, [fold], notes)


def score_refit(
    data: LabeledData,
    features: Sequence[int],
    origins: RowOrigins,
    max_rows: int | None,
    seed: int,
    *,
    first_fold_only: bool = False,
) -> Scorer:
    """Refit the model on `features`, and return an out-of-bag or cross-validation scorer.

    With `first_fold_only` there is always a single fit.
    """
    usable_rows = np.flatnonzero(data.weights > 0).astype(np.uint32)
    groups = find_row_groups(data, origins)
    if data.state.create_oob_sampler() is not None:
        sample, sample_notes = sample_rows(len(usable_rows), max_rows, seed)
        rows = usable_rows[sample]
        state = data.refit(features, usable_rows, groups)
        assert state.bags is not None
        selection = bind_rows(data, state, features, rows).with_in_bag_masks(
            state.bags.create_sampler(), sample, data.model._create_context("")
        )
        folds = [ScoredFold(state, selection, np.arange(len(rows)))]
        method = "out of bag, by a refit on them"
    else:
        fold_indices = assign_row_folds(data, usable_rows, groups, _FOLD_COUNT)
        candidates = np.flatnonzero((fold_indices == 0) | (not first_fold_only))
        sample, sample_notes = sample_rows(len(candidates), max_rows, seed)
        rows, row_folds = usable_rows[candidates[sample]], fold_indices[candidates[sample]]
        folds, context = [], data.model._create_context("Cross-validating")
        for index in iterate_with_progress(np.unique(row_folds).tolist(), context):
            state = data.refit(features, usable_rows[fold_indices != index], groups)
            positions = np.flatnonzero(row_folds == index)
            selection = bind_rows(data, state, features, rows[positions])
            folds.append(ScoredFold(state, selection, positions))
        method = (
            f"by a {fold_indices.max() + 1}-fold cross-validated refit: "
            "the model has no out-of-bag rows"
        )
    notes = [f"Scored on {format_count(len(rows), 'row')}, {method}.", *sample_notes]
    return Scorer(data, origins, rows, folds, notes, is_refit=True)


def bind_rows(
    data: LabeledData, state: FittedState, features: Sequence[int], rows: Codes
) -> _core.RowSelection:
    """Encode `rows` of `data` for the `state` of a refit on `features`."""
    matrix = state.schema.encode_table(data.build_table(features, rows), data.model)
    return create_row_selection(state, matrix, None, data.get_offsets(rows, state))


def assign_row_folds(
    data: LabeledData, rows: Codes, groups: Codes | None, fold_count: int, seed: int = 0
) -> Codes:
    """Return a stratified fold index for each of `rows`. No group is split."""
    return assign_folds(
        len(rows),
        fold_count,
        labels=None if data.classes is None else data.y[rows],
        groups=None if groups is None else groups[rows],
        seed=seed,
    )
