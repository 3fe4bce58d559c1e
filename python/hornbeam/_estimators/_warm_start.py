"""Warm start: checks a dataset against the previous fit, whose bags refer to its own rows."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._data._base_dataset import BaseDataset
from .._data._dataset import Dataset
from .._model._bootstrap import BootstrapConfig
from .._model._fingerprint import TrainingFingerprint, get_fingerprint
from .._model._state import ForestState
from .._serialization._records import Storable, dump_fields
from .._utils._execution import ExecutionContext

# A warning points to the first frame outside this package, which is the user's call.
_PACKAGE_PREFIXES = (f"{Path(__file__).parents[1]}{os.sep}",)


def match_targets(previous: ForestState, dataset: Dataset) -> None:
    """Encode the targets of `dataset` as in the `previous` fit, or raise `ValueError`."""
    n_outputs = dataset.n_outputs
    if n_outputs != previous.n_outputs:
        raise ValueError(
            f"warm_start requires the {previous.n_outputs} output(s) of the previous fit; "
            f"y has {n_outputs}"
        )
    if previous.classes is not None:
        dataset.recode_classes(previous.classes, previous.class_counts)


def check_tree_count(previous: ForestState, n_trees: int) -> None:
    """Raise if `n_trees` is less than the previous tree count, and warn if it is equal."""
    previous_count = previous.ensemble.n_trees
    if n_trees < previous_count:
        raise ValueError(
            f"n_estimators={n_trees} must be larger or equal to len(estimators_)={previous_count} "
            "when warm_start==True"
        )
    if n_trees == previous_count:
        message = "Warm-start fitting without increasing n_estimators does not fit new trees."
        warnings.warn(message, skip_file_prefixes=_PACKAGE_PREFIXES)


def report_changed_bags(*, keep_quantiles: bool, oob_score: bool) -> None:
    """Raise or warn for each requested result that requires the bags of all trees."""
    cause = "warm_start is adding trees whose rows or bags differ from those of the previous fit"
    if keep_quantiles:
        raise ValueError(f"{cause}, so keep_quantiles=True is not supported")
    if oob_score:
        message = f"{cause}, so there are no out-of-bag results"
        warnings.warn(message, skip_file_prefixes=_PACKAGE_PREFIXES)


def get_reusable_bags(
    previous: ForestState, dataset: BaseDataset, bags: BootstrapConfig, context: ExecutionContext
) -> BootstrapConfig | None:
    """Return the previous bags if `bags` samples the same rows in the same way, else `None`."""
    previous_bags, fingerprint = previous.bags, previous.fingerprint
    if (
        previous_bags is None
        or fingerprint is None
        or type(previous_bags.max_samples) is not type(bags.max_samples)
    ):
        return None
    bags = replace(bags, seed=previous_bags.seed, duplicate_groups=previous_bags.duplicate_groups)
    if not _are_equal(previous_bags, bags):
        return None
    assert isinstance(dataset, Dataset)  # A partitioned fit rejects warm starts.
    hashed_rows = dataset if fingerprint.rows is None else dataset.take_rows(fingerprint.rows)
    hashes = get_fingerprint(previous.ensemble, hashed_rows, context).hashes
    return previous_bags if np.array_equal(hashes, fingerprint.hashes) else None


def _are_equal(first: Any, second: Any) -> bool:
    """Compare arrays, scalars, or records of them."""
    if isinstance(first, Storable) and isinstance(second, Storable):
        fields = dump_fields(second)
        return all(_are_equal(value, fields[key]) for key, value in dump_fields(first).items())
    return np.array_equal(first, second)


def merge_fingerprints(
    previous: TrainingFingerprint | None, current: TrainingFingerprint
) -> TrainingFingerprint | None:
    """Return a fingerprint of the rows of both fits, so that none is evaluated as held out."""
    if previous is None:
        return None
    # Duplicate hashes are kept: they estimate the probability that a new row matches by chance.
    is_same_table = np.array_equal(np.sort(previous.hashes), np.sort(current.hashes))
    hashes = current.hashes if is_same_table else np.concatenate([previous.hashes, current.hashes])
    stacked_ranges = np.stack([previous.feature_ranges, current.feature_ranges])
    feature_ranges = np.column_stack(
        [
            stacked_ranges[..., 0].min(0),
            stacked_ranges[..., 1].max(0),
            stacked_ranges[..., 2].sum(0),
        ]
    )
    n_rows = previous.n_rows + current.n_rows
    prior = (previous.prior * previous.n_rows + current.prior * current.n_rows) / n_rows
    if previous.rows is None and current.rows is None:
        return TrainingFingerprint(len(hashes), None, hashes, feature_ranges, prior)
    return TrainingFingerprint(
        n_rows, np.arange(len(hashes), dtype=np.uint32), hashes, feature_ranges, prior
    )
