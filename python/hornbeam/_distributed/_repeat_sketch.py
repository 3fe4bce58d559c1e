"""Rules out duplicate rows in the first pass over the partitions, which saves a further pass.

Each partition keeps its smallest row hashes. A row and its copies have one hash, so they are kept
or dropped together, in whichever partitions they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._duplicate_rules import Hashes
from .._data._duplicates import hash_features
from .._data._matrix import MixedFeatures
from .._utils._execution import ExecutionContext

_SKETCH_SIZE = 1 << 13


class RepeatSketch(NamedTuple):
    """The smallest hashes of one partition's numeric columns and regression targets."""

    is_numeric: tuple[bool, ...]
    hashes: Hashes


def build_repeat_sketch(dataset: Dataset, context: ExecutionContext) -> RepeatSketch:
    # Category codes, date parts and class indices differ between partitions until they are merged.
    is_numeric = tuple(column.kind == "numeric" for column in dataset.schema)
    features, row_count = dataset.features, dataset.n_rows
    if isinstance(features, list | MixedFeatures):
        offsets = dataset.schema.feature_offsets[:-1][list(is_numeric)]
        features = [features[offset] for offset in offsets] or [(np.zeros(row_count), None)]
    targets = dataset.targets
    if dataset.classes is not None:
        targets = _core.Targets(row_count, np.zeros(row_count), None, None)
    hashes = hash_features(features, targets, context, is_inferred=False)
    if row_count > _SKETCH_SIZE:
        hashes = np.partition(hashes, _SKETCH_SIZE)[:_SKETCH_SIZE].copy()
    return RepeatSketch(is_numeric, hashes)


def may_have_repeats(sketches: Sequence[RepeatSketch]) -> bool:
    """Whether a sampled hash repeats, or the partitions hashed different columns."""
    if len({sketch.is_numeric for sketch in sketches}) > 1:
        return True
    hashes = np.sort(np.concatenate([sketch.hashes for sketch in sketches]))
    return bool((hashes[1:] == hashes[:-1]).any())
