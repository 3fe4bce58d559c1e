"""A training dataset in partitions, which no process has to hold in memory at once.

The first pass merges the partitions' schemas and classes. Bags are then sampled over the row
indices of the concatenated partitions, and each further pass gathers the rows of as many trees as
fit in memory. The forest is therefore identical to one fitted on the concatenated table.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .. import _core
from .._data._base_dataset import BaseDataset
from .._data._class_weight import ClassWeight, compute_class_weights
from .._data._dataset import Dataset
from .._data._duplicates import DuplicateDetector
from .._data._factorize import encode_groups
from .._data._matrix import EncodedFeature
from .._data._row_subset import RowSubset
from .._data._schema_merge import find_categorical_mask, merge_schemas
from .._data._targets import merge_classes, split_by_output
from .._estimators._bagging import BaseForest
from .._estimators._fit_backend import (
    BatchContext,
    FitBackend,
    ForestSpec,
    concatenate_ensembles,
    track_batches,
)
from .._model._subsampling import subsample_rows
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes, Floats
from ._backend import PartitionBackend
from ._gather import ROWS_CHANGED_MESSAGE, RowGatherer, Task, summarize_partition
from ._planner import MemoryPlanner
from ._repeat_sketch import may_have_repeats
from ._text_columns import fit_vocabularies, resolve_text_columns


class PartitionedDataset(BaseDataset):
    """A dataset that holds only metadata, and gathers rows from `backend` on demand."""

    def __init__(self, reader: BaseForest, backend: PartitionBackend, groups: Codes | None) -> None:
        summaries = backend.map_partitions(partial(summarize_partition, reader))
        if (text_indices := resolve_text_columns(list(filter(None, summaries)))) is not None:
            reader = clone(reader).set_params(text_features=text_indices)
            summaries = backend.map_partitions(partial(summarize_partition, reader))
        # A string column may parse as numbers or dates in only some of the partitions.
        if mask := find_categorical_mask([summary.schema for summary in summaries if summary]):
            reader = clone(reader).set_params(categorical_features=mask)
            summaries = backend.map_partitions(partial(summarize_partition, reader))
        self._offsets = np.cumsum([0, *(each.n_rows if each else 0 for each in summaries)])
        n_rows = int(self._offsets[-1])
        if not 0 < n_rows <= _core.MAX_ROWS:
            raise ValueError(f"X has {n_rows:,} rows; fitting needs 1 to {_core.MAX_ROWS:,}")
        self._summaries = [summary for summary in summaries if summary]
        schema = merge_schemas([summary.schema for summary in self._summaries])
        schema = fit_vocabularies(schema, backend)
        classes, class_counts = merge_classes(
            [(summary.classes, summary.class_counts) for summary in self._summaries]
        )
        n_outputs = self._summaries[0].n_outputs
        super().__init__(schema, classes, class_counts, n_rows, groups, n_outputs)
        self.may_have_duplicates = may_have_repeats(
            [summary.repeat_sketch for summary in self._summaries]
        )
        self._backend = backend
        n_bytes = sum(summary.n_bytes for summary in self._summaries)
        self._planner = MemoryPlanner(backend, n_rows, n_bytes)
        self._gatherer = RowGatherer(
            reader, schema, classes, class_counts, self._merge_extreme_rows()
        )
        self._checksums: list[int] | None = None
        self._oob_rows: Codes | None = None
        # The contents of `_oob_rows`, gathered with the first trees unless they are needed earlier.
        self._oob_subset: RowSubset | None = None
        self._weight_chunks: list[Floats] | None = None

    @property
    def has_fit_weights(self) -> bool:
        return self._gatherer.class_weights is not None or self._summaries[0].has_weights

    def override_features(self, overrides: Mapping[int, EncodedFeature]) -> None:
        """Make these features constant, which is the only override that a forest uses."""
        indices = {*self._gatherer.constant_features, *overrides}
        self._gatherer = replace(self._gatherer, constant_features=tuple(indices))

    def apply_class_weight(self, class_weight: ClassWeight, *, by_row_count: bool = False) -> None:
        if class_weight is not None and self.classes is not None:
            class_weights = self._compute_class_weights(class_weight)
            self._gatherer = replace(self._gatherer, class_weights=class_weights)
        if self.has_fit_weights:
            self._read_weights()

    def fetch_weight_chunks(self) -> list[Floats]:
        """Return each partition's fit weights, and release them: they take 8 bytes per row."""
        chunks, self._weight_chunks = self._weight_chunks, None
        return chunks or self._backend.map_partitions(self._gatherer.read_fit_weights)

    def select_oob_rows(self, sampler: _core.BagSampler, *, all_rows: bool) -> Codes:
        """Select rows as `oob_score="auto"` does, limited to those that fit in memory."""
        rows = _core.select_oob_rows(sampler)
        if rows is None:
            rows = np.arange(self.n_rows, dtype=np.uint32)
        if not self._planner.fits_on_worker:
            rows = subsample_rows(rows, max(1, self._planner.max_fetched_rows))
        self._oob_rows = rows
        return rows

    def find_duplicate_groups(self, context: ExecutionContext) -> Codes | None:
        chunks = self._backend.map_partitions(self._gatherer.hash_rows)
        row_hashes, target_hashes = map(np.concatenate, zip(*chunks, strict=True))
        del chunks
        if len(row_hashes) != self.n_rows:
            raise ValueError(ROWS_CHANGED_MESSAGE)
        has_classes = self.classes is not None and self.n_outputs == 1
        return DuplicateDetector(
            row_hashes,
            target_hashes.take,
            self._read_rows,
            self.positive_rows,
            has_classes,
            context,
        ).find_groups()

    def take_rows(self, rows: Codes) -> Dataset:
        subset = self._oob_subset if rows is self._oob_rows else None
        if subset is None:
            if len(rows) > self._planner.max_fetched_rows and rows is not self._oob_rows:
                raise ValueError(
                    f"keep_quantiles needs all {len(rows):,} in-bag rows, which do not fit in "
                    "memory; lower max_samples or n_estimators"
                )
            with track_batches(ExecutionContext(), 0) as context:
                [subset] = self._run_pass(None, [None], [rows], context)
            if rows is self._oob_rows:
                self._oob_subset = subset
        return Dataset.from_subset(self.schema, self.classes, self.class_counts, subset)

    def fit_trees(
        self, spec: ForestSpec, trees: range, context: ExecutionContext, fit_in_memory: FitBackend
    ) -> _core.TreeEnsemble:
        """Fit `trees` in passes, or with `fit_in_memory` if OOB scoring gathers all rows anyway."""
        if self._oob_rows is not None and len(self._oob_rows) == self.n_rows:
            return fit_in_memory(self.take_rows(self._oob_rows), spec, trees, context)
        ensembles: list[_core.TreeEnsemble] = []
        extreme_rows = self._gatherer.extreme_rows
        with track_batches(context, len(trees)) as progress:
            thread_count = progress.get_thread_count()
            for batches in self._planner.plan_passes(spec.sampler.bag_size, trees, thread_count):
                tasks: list[Task] = list(batches)
                rows = [spec.collect_required_rows(b, extreme_rows, progress) for b in batches]
                if self._oob_rows is not None and self._oob_subset is None:
                    tasks.append(None)
                    rows.append(self._oob_rows)
                results = self._run_pass(spec, tasks, rows, progress)
                if tasks[-1] is None:
                    self._oob_subset = results.pop()
                ensembles += results
        return concatenate_ensembles(ensembles)

    def _read_rows(self, rows: Codes) -> Iterator[RowSubset]:
        """Yield the ascending `rows` in chunks that fit in memory."""
        chunk_size = max(1, self._planner.max_fetched_rows)
        for start in range(0, len(rows), chunk_size):
            yield self.take_rows(rows[start : start + chunk_size]).to_subset()

    def _run_pass(
        self,
        spec: ForestSpec | None,
        tasks: Sequence[Task],
        rows_by_task: list[Codes],
        context: BatchContext,
    ) -> list[Any]:
        """Return the result of each task. `rows_by_task` has ascending dataset-wide indices."""
        bounds = [rows.searchsorted(self._offsets.astype(np.uint32)) for rows in rows_by_task]
        row_indices = [
            [
                rows[task_bounds[index] : task_bounds[index + 1]] - offset
                for rows, task_bounds in zip(rows_by_task, bounds, strict=True)
            ]
            for index, offset in enumerate(self._offsets[:-1].tolist())
        ]
        gatherer = replace(self._gatherer, spec=spec, tasks=tasks)
        checksums, results = self._backend.run_tasks(
            gatherer, row_indices, context, lambda index: context.advance(len(tasks[index] or ()))
        )
        if self._checksums not in (None, checksums):
            raise ValueError(ROWS_CHANGED_MESSAGE)
        self._checksums = checksums
        return results

    def _merge_extreme_rows(self) -> Codes:
        """Return the rows that every subset needs in order to be scaled as the full dataset is."""
        needs_integers = any(summary.has_large_integers for summary in self._summaries)
        chunks, offset = [], 0
        for summary in self._summaries:
            chunks.append(offset + summary.extreme_target_rows)
            if needs_integers:
                chunks.append(offset + summary.extreme_integer_rows)
            offset += summary.n_rows
        return np.unique(np.concatenate(chunks))

    def _compute_class_weights(self, class_weight: ClassWeight) -> list[Floats]:
        assert self.classes is not None
        classes = split_by_output(self.classes, self.class_counts)
        label_indices = [{label: i for i, label in enumerate(each.tolist())} for each in classes]
        totals = [np.zeros(len(labels)) for labels in classes]
        for summary in self._summaries:
            assert summary.classes is not None and summary.class_totals is not None
            partition_classes = split_by_output(summary.classes, summary.class_counts)
            partition_totals = split_by_output(summary.class_totals, summary.class_counts)
            for output, labels in enumerate(partition_classes):
                indices = [label_indices[output][label] for label in labels.tolist()]
                totals[output][indices] += partition_totals[output]
        return compute_class_weights(class_weight, classes, totals.__getitem__)

    def _read_weights(self) -> None:
        """Read and validate the fit weights in one pass, and set `positive_rows` from them."""
        self._weight_chunks = chunks = self._backend.map_partitions(self._gatherer.read_fit_weights)
        if list(map(len, chunks)) != np.diff(self._offsets).tolist():
            raise ValueError(ROWS_CHANGED_MESSAGE)
        if any(np.isinf(chunk).any() for chunk in chunks):
            raise ValueError("class_weight times sample_weight overflows float64; rescale them")
        # Trees scale their weights by the largest, which class weights can move to another row.
        index = np.argmax([chunk.max(initial=0) for chunk in chunks])
        max_weight_row = np.uint32(self._offsets[index] + chunks[index].argmax())
        extreme_rows = np.union1d(self._gatherer.extreme_rows, max_weight_row)
        self._gatherer = replace(self._gatherer, extreme_rows=extreme_rows)
        if all(map(np.all, chunks)):
            return
        self.positive_rows = np.concatenate(
            [
                (offset + np.flatnonzero(chunk)).astype(np.uint32)
                for offset, chunk in zip(self._offsets, chunks, strict=False)
            ]
        )
        self.n_positive = len(self.positive_rows)
        if self.n_positive == 0:
            raise ValueError("the weight is zero in every row; some weight must be positive")


def fit_partitions(
    estimator: BaseForest, backend: PartitionBackend, fit_in_memory: FitBackend, groups: Any = None
) -> None:
    """Fit `estimator` as `fit` would on the concatenated partitions, which `groups` refers to."""
    if estimator.warm_start and estimator._state is not None:
        raise ValueError("warm_start needs a table in memory; fit another forest and merge the two")
    # The reader is pickled for the workers, so it must not hold a state or an OOB metric function.
    reader = clone(estimator).set_params(oob_score=False, n_jobs=backend.n_jobs)
    dataset = PartitionedDataset(reader, backend, encode_groups(groups))
    fit_trees = partial(PartitionedDataset.fit_trees, fit_in_memory=fit_in_memory)
    estimator._fit_dataset(dataset, fit_trees)
