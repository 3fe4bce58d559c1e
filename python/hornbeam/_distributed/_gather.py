"""The functions that run on a worker: summarize a partition, select its rows, run a task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from .. import _core
from .._data._class_weight import expand_class_weights
from .._data._dataset import Dataset
from .._data._duplicate_rules import Hashes
from .._data._duplicates import hash_features
from .._data._extreme_rows import (
    find_extreme_integer_rows,
    find_extreme_target_rows,
    has_large_integers,
)
from .._data._matrix import EncodedFeature
from .._data._row_subset import RowSubset, concatenate_subsets, get_feature_arrays
from .._data._schema import Schema
from .._data._targets import convert_sample_weight
from .._estimators._bagging import BaseForest
from .._estimators._fit_backend import ForestSpec
from .._utils._exceptions import RowError
from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Codes, Floats
from ._repeat_sketch import RepeatSketch, build_repeat_sketch

#: One partition's `X`, `y` and `sample_weight`.
type Partition = tuple[Any, Any, Any]
#: The indices of the trees to fit on the gathered rows, or `None` to return the rows themselves.
type Task = range | None

_CHECKSUM_ROWS = 64
ROWS_CHANGED_MESSAGE = (
    "X returned different rows, or another order, when it was read again; "
    "write it to files or persist it first"
)


class PartitionSummary(NamedTuple):
    """The result of the first pass for one partition. Row indices are relative to its start."""

    n_rows: int
    n_bytes: int
    schema: Schema
    classes: Array | None
    class_counts: tuple[int, ...] | None
    #: The total sample weight of each class.
    class_totals: Floats | None
    n_outputs: int
    has_weights: bool
    extreme_target_rows: Codes
    has_large_integers: bool
    extreme_integer_rows: Codes
    repeat_sketch: RepeatSketch


@dataclass(frozen=True, eq=False)
class RowGatherer:
    """Encodes partitions with the merged schema and classes, and runs `tasks` on their rows."""

    #: An unfitted estimator, whose parameters determine how a partition is read.
    reader: BaseForest
    schema: Schema
    classes: Array | None
    class_counts: tuple[int, ...] | None
    extreme_rows: Codes
    #: For each output, the weight of each class.
    class_weights: list[Floats] | None = None
    constant_features: tuple[int, ...] = ()
    spec: ForestSpec | None = None
    tasks: Sequence[Task] = ()

    def encode_partition(self, partition: Partition) -> RowSubset | None:
        """Return all rows of `partition`, or `None` if it is empty."""
        dataset = _read_partition(self.reader, partition, self.schema)
        if dataset is None:
            return None
        if self.classes is not None:
            dataset.recode_classes(self.classes, self.class_counts)
        weights = fit_weights = _read_weights(partition, dataset.n_rows)
        if self.class_weights is not None:
            labels = dataset.y.reshape(dataset.n_rows, -1)
            factors = expand_class_weights(self.class_weights, labels)
            fit_weights = factors if weights is None else factors * weights
        constant = (np.zeros(dataset.n_rows, np.uint8), None)
        overrides: dict[int, EncodedFeature] = dict.fromkeys(self.constant_features, constant)
        return RowSubset(dataset.features, dataset.y, weights, fit_weights, overrides)

    def read_fit_weights(self, partition: Partition) -> Floats:
        encoded = self.encode_partition(partition)
        if encoded is None or encoded.fit_weights is None:
            return np.empty(0)
        return encoded.fit_weights

    def hash_rows(self, partition: Partition) -> tuple[Hashes, Hashes]:
        """Return the hashes of the rows of `partition`, and those of their targets."""
        if (encoded := self.encode_partition(partition)) is None:
            return np.empty(0, np.uint64), np.empty(0, np.uint64)
        dataset = Dataset.from_subset(self.schema, self.classes, self.class_counts, encoded)
        targets, context = dataset.targets, ExecutionContext(self.reader.n_jobs)
        return (
            hash_features(dataset.features, targets, context, is_inferred=False),
            _core.hash_targets(targets, np.arange(dataset.n_rows, dtype=np.uint32)),
        )

    def select_rows(
        self, partition: Partition, rows_by_task: list[Codes]
    ) -> tuple[int, list[RowSubset | None]]:
        """Return a checksum of `partition`, and the subset of its rows for each task."""
        encoded = self.encode_partition(partition)
        n_rows = 0 if encoded is None else len(encoded.y)
        if any(len(rows) and rows[-1] >= n_rows for rows in rows_by_task):
            raise ValueError(ROWS_CHANGED_MESSAGE)
        if encoded is None:
            return 0, [None] * len(rows_by_task)
        sample = encoded.take_rows(np.linspace(0, n_rows - 1, _CHECKSUM_ROWS).astype(np.uint32))
        arrays = [*get_feature_arrays(sample.features), sample.y]
        checksum = crc32(b"".join(array.tobytes() for array in arrays), n_rows)
        return checksum, list(map(encoded.take_rows, rows_by_task))

    def run_task(
        self, task_index: int, subsets: list[RowSubset | None], context: ExecutionContext
    ) -> RowSubset | _core.TreeEnsemble:
        """Run a task on `subsets`, which has its rows from each partition."""
        gathered = concatenate_subsets([subset for subset in subsets if subset is not None])
        trees = self.tasks[task_index]
        if trees is None or self.spec is None:
            return gathered
        dataset = Dataset.from_subset(self.schema, self.classes, self.class_counts, gathered)
        rows = self.spec.collect_required_rows(trees, self.extreme_rows, context)
        return self.spec.fit_trees(dataset, rows, trees, context)


def summarize_partition(reader: BaseForest, partition: Partition) -> PartitionSummary | None:
    """Return the summary of `partition`, or `None` if it is empty."""
    try:
        dataset = _read_partition(reader, partition, None)
        if dataset is None:
            return None
        schema, weights = dataset.schema, _read_weights(partition, dataset.n_rows)
    except RowError as error:
        raise RowError(f"{error} of one of the partitions") from None
    except ValueError as error:
        # The core's errors for targets and weights may also have a partition-relative row index.
        if type(error) is not ValueError:
            raise
        raise ValueError(f"{error} (in one of the partitions)") from None
    subset = dataset.to_subset()._replace(weights=weights, fit_weights=weights)
    class_totals = None
    if dataset.classes is not None:
        outputs = dataset.y.reshape(dataset.n_rows, -1).T
        totals = [np.bincount(labels, weights) for labels in outputs]
        class_totals = np.concatenate(totals, dtype=np.float64)
    # Time features are encoded as integers if any partition has nanosecond precision.
    offsets = zip(schema.feature_offsets.tolist(), schema, strict=False)
    times = [offset for offset, column in offsets if column.kind in ("datetime", "duration")]
    return PartitionSummary(
        dataset.n_rows,
        subset.n_bytes,
        schema,
        dataset.classes,
        dataset.class_counts,
        class_totals,
        dataset.n_outputs,
        weights is not None,
        find_extreme_target_rows(subset),
        has_large_integers(subset.features),
        find_extreme_integer_rows(subset.features, times),
        build_repeat_sketch(dataset, ExecutionContext(reader.n_jobs)),
    )


def _read_partition(
    reader: BaseForest, partition: Partition, schema: Schema | None
) -> Dataset | None:
    """Read `X` and `y`, or return `None` if they are empty.

    The weights are read separately, since they may all be zero in one partition.
    """
    X, y, _ = partition
    if X.shape[0] != len(y):
        raise ValueError(f"a partition of X has {X.shape[0]:,} rows, but that of y has {len(y):,}")
    return reader._read_dataset(X, y, None, None, schema) if len(y) else None


def _read_weights(partition: Partition, n_rows: int) -> Floats | None:
    weights = convert_sample_weight(partition[2], n_rows)
    if weights is not None and (len(weights) != n_rows or weights.any()):
        _core.Targets(n_rows, np.zeros(n_rows), None, weights)  # Validates the weights.
    return weights
