"""The missForest iteration (Stekhoven and Bühlmann, 2012), within a limit on the model's size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._row_subset import RowSubset
from .._data._schema import Schema
from .._metrics import compute_accuracy, compute_r2
from .._model._bootstrap import build_bootstrap_config
from .._model._imputed_values import ValueFormat
from .._model._imputer import (
    ColumnModel,
    ImputerKind,
    impute_initial_values,
    list_predicted_columns,
    predict_feature,
    sort_by_missing_rate,
)
from .._model._imputer_layout import Mask, MatrixLayout
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._tree_params import TreeParams
from .._utils._typing import Array, Codes, Floats
from ._oob_sample import MAX_OOB_ROWS, OobSample, draw_oob_sample

# Only the final forests have `n_estimators` trees. The others have this fraction of them.
_AUXILIARY_TREE_FRACTION = 1 / 3
# The initial forests learn from columns with at least this missing rate, so that they handle a
# missing value in a column that was complete.
_MIN_MISSING_RATE = 0.1
# A leaf, its split and its statistics. Class probabilities take more.
_BYTES_PER_LEAF = 52
# With `min_samples_leaf` above 1, a leaf holds about this multiple of it.
_LEAF_SIZE_RATIO = 1.5
# A larger bag costs more time and, at a fixed number of leaves, gains little accuracy.
_MAX_DRAWS_PER_LEAF = 12
_MAX_OOB_BATCH_VALUES = 1 << 22


@dataclass(frozen=True)
class ImputerParams:
    """The validated parameters of `ForestImputer`."""

    n_trees: int
    max_iter: int
    max_features: int
    min_samples_leaf: int
    max_depth: int | None
    max_model_bytes: int
    seed: int


@dataclass(frozen=True, eq=False)
class ImputerTrainer:
    """Fits the forests of an imputer. `matrix` is from `build_matrix`, and is not modified."""

    layout: MatrixLayout
    formats: list[ValueFormat]
    matrix: Floats
    is_missing: Mask
    weights: Floats | None
    groups: Codes | None
    params: ImputerParams
    n_jobs: int | None

    def fit_state(self, context: ExecutionContext) -> ImputerKind:
        params, layout = self.params, self.layout
        column_order = sort_by_missing_rate(self._predicted_columns, self.formats)
        masked_matrix = self._mask_random_values()
        context.label = "Fitting initial forests"
        initial_forests, initial_errors = {}, {}
        for column in iterate_with_progress(column_order, context):
            forest, sampler = self._fit_forest(masked_matrix, column, 0)
            initial_forests[column] = forest
            initial_errors[column] = self._compute_direct_oob_error(column, forest, sampler)
        del masked_matrix
        imputed = self.matrix.copy()
        inner_context = self._create_context()
        impute_initial_values(imputed, self.is_missing, layout, initial_forests, inner_context)

        # With one incomplete column, no forest's input depends on an imputed value.
        incomplete_columns = [each for each in column_order if self.is_missing[:, each].any()]
        n_iter, previous_change = 1, math.inf
        while n_iter < params.max_iter and len(incomplete_columns) > 1:
            context.label, change = f"Imputing, iteration {n_iter}", 0.0
            for column in iterate_with_progress(incomplete_columns, context):
                forest, _ = self._fit_forest(imputed, column, n_iter)
                change += self._update_column(imputed, column, forest, imputed)
            n_iter += 1
            if change >= previous_change:
                break
            previous_change = change

        context.label = "Fitting final forests"
        models, errors = {}, np.full(len(layout.schema), np.nan)
        oob_inputs = self._generate_oob_inputs(column_order, initial_forests)
        for column, (sample, inputs) in zip(
            iterate_with_progress(column_order, context), oob_inputs, strict=True
        ):
            forest, sampler = self._fit_forest(imputed, column, n_iter, is_final=True)
            errors[column] = self._compute_oob_error(column, forest, sampler, sample, inputs)
            reads_imputed_values = True
            # Imputed inputs were predicted from this column, so a forest can learn to decode it
            # from them. That fails where the column is missing, and a direct forest does better.
            if initial_errors[column] < errors[column]:
                direct_forest, sampler = self._fit_forest(
                    self._mask_random_values(), column, n_iter, is_final=True
                )
                direct_error = self._compute_direct_oob_error(column, direct_forest, sampler)
                if direct_error < errors[column]:
                    forest, errors[column] = direct_forest, direct_error
                    reads_imputed_values = False
            inputs = imputed if reads_imputed_values else self.matrix
            self._update_column(imputed, column, forest, inputs)
            models[column] = ColumnModel(initial_forests[column], forest, reads_imputed_values)
        return ImputerKind(layout, self.formats, models, errors, n_iter)

    @cached_property
    def _predicted_columns(self) -> list[int]:
        return list_predicted_columns(self.layout.schema)

    def _create_context(self) -> ExecutionContext:
        return ExecutionContext(self.n_jobs)

    def _get_targets(self, column: int) -> Floats:
        return self.matrix[:, self.layout.offsets[column]]

    def _find_training_rows(self, column: int) -> Array:
        return np.flatnonzero(np.isfinite(self._get_targets(column)))

    def _mask_random_values(self) -> Floats:
        """Return a copy of `matrix` in which each column has about `_MIN_MISSING_RATE` or more."""
        masked, rng = self.matrix.copy(), np.random.default_rng(self.params.seed)
        for column, missing_rate in enumerate(self.is_missing.mean(axis=0)):
            is_masked = rng.random(len(masked)) < _MIN_MISSING_RATE - missing_rate
            masked[is_masked, self.layout.get_slice(column)] = np.nan
        return masked

    def _fit_forest(
        self, inputs: Floats, column: int, iteration: int, *, is_final: bool = False
    ) -> tuple[_core.TreeEnsemble, _core.BagSampler]:
        """Fit extra trees that predict `column` from the other columns of `inputs`."""
        params, context = self.params, self._create_context()
        dataset = self._build_dataset(inputs, column)
        ranked_matrix = _core.RankedMatrix(dataset.features, self.layout.category_counts, context)
        auxiliary_tree_count = math.ceil(params.n_trees * _AUXILIARY_TREE_FRACTION)
        n_trees = params.n_trees if is_final else auxiliary_tree_count
        stored_tree_count = params.n_trees + auxiliary_tree_count
        max_tree_bytes = params.max_model_bytes / (len(self._predicted_columns) * stored_tree_count)
        max_bytes = n_trees * max_tree_bytes
        max_leaf_count = max(1, int(max_tree_bytes / _BYTES_PER_LEAF))
        fraction = min(1.0, _MAX_DRAWS_PER_LEAF * max_leaf_count / dataset.n_rows)
        seed = (params.seed + iteration * len(self.formats) + column) % 2**64
        # A tree that sampled a copy of a row would underestimate the row's out-of-bag error.
        # Random masking would hide the copies, so they are found in `matrix`.
        groups = None
        if is_final and self.groups is None:
            groups = self._build_dataset(self.matrix, column).find_duplicate_groups(context)
        bags = build_bootstrap_config(
            dataset, seed, fraction, replace=True, duplicate_groups=groups
        )
        sampler = bags.create_sampler()
        distinct_row_count = dataset.n_rows * -math.expm1(-fraction)
        min_leaf_size = params.min_samples_leaf
        if distinct_row_count > max_leaf_count:
            leaf_size = distinct_row_count / (_LEAF_SIZE_RATIO * max_leaf_count)
            min_leaf_size = max(min_leaf_size, 2, math.ceil(leaf_size))
        tree_params = TreeParams(
            criterion="squared_error" if dataset.classes is None else "gini",
            max_features=params.max_features,
            max_depth=params.max_depth,
            min_samples_split=2,
            min_samples_leaf=min_leaf_size,
            splitter="random",
        )

        def fit_trees(indices: range) -> _core.TreeEnsemble:
            arguments = (tree_params, len(indices), seed, context, indices.start)
            return _core.fit_forest(ranked_matrix, dataset.targets, sampler, *arguments)

        # Class probabilities and category orders can exceed the estimate. Fewer trees then fit.
        forest = fit_trees(range(n_trees))
        while forest.byte_count > max_bytes:
            if forest.n_trees == 1:
                raise ValueError(
                    f"max_model_bytes={params.max_model_bytes:,} is too small for one tree for "
                    f"the column {self.layout.schema.columns[column].name!r}; raise it"
                )
            forest = fit_trees(range(max(1, int(forest.n_trees * max_bytes / forest.byte_count))))
        return forest, sampler

    def _build_dataset(self, inputs: Floats, column: int) -> Dataset:
        rows, codes = self._find_training_rows(column), self.layout.category_codes[column]
        features, y = inputs[rows], self._get_targets(column)[rows]
        # Trees ignore constant features, so every forest can read the same matrix.
        features[:, self.layout.get_slice(column)] = 0
        weights = None if self.weights is None else self.weights[rows]
        subset = RowSubset(
            features, y if codes is None else y.astype(np.uint32), weights, weights, {}
        )
        groups = None if self.groups is None else self.groups[rows]
        return Dataset(Schema(features.shape[1], None, {}), codes, None, subset, groups)

    def _update_column(
        self, imputed: Floats, column: int, forest: _core.TreeEnsemble, inputs: Floats
    ) -> float:
        """Predict the missing values of `column` again. Return their change, from 0 to 1."""
        rows, feature = np.flatnonzero(self.is_missing[:, column]), self.layout.offsets[column]
        if rows.size == 0:
            return 0.0
        previous = imputed[rows, feature]
        imputed[rows, feature] = current = predict_feature(
            forest, inputs[rows], self._create_context()
        )
        if forest.n_classes is not None:
            return 1 - compute_accuracy(current, previous, None)
        return min(1.0, 1 - compute_r2(current, previous, None)) if rows.size > 1 else 0.0

    def _generate_oob_inputs(
        self, columns: list[int], initial_forests: dict[int, _core.TreeEnsemble]
    ) -> Iterator[tuple[OobSample, Floats]]:
        """Yield each column's sample, and its rows with the other columns imputed.

        They are imputed without the column. Imputed with it, as in training, they would leak its
        value, and the out-of-bag error would be too low.
        """
        batch_size = _MAX_OOB_BATCH_VALUES // self.matrix[:MAX_OOB_ROWS].size
        for batch in batched(columns, max(1, batch_size), strict=False):
            samples = list(map(self._draw_oob_sample, batch))
            inputs = np.concatenate(list(map(self._read_oob_inputs, batch, samples, strict=True)))
            is_missing = np.concatenate([sample.is_missing for sample in samples])
            context = self._create_context()
            impute_initial_values(inputs, is_missing, self.layout, initial_forests, context)
            boundaries = np.cumsum([len(sample.rows) for sample in samples[:-1]], dtype=np.intp)
            yield from zip(samples, np.split(inputs, boundaries), strict=True)

    def _draw_oob_sample(self, column: int) -> OobSample:
        rows, is_numeric = (
            self._find_training_rows(column),
            self.layout.category_codes[column] is None,
        )
        targets = self._get_targets(column)[rows] if is_numeric else None
        return draw_oob_sample(self.is_missing, column, rows, targets, self.params.seed)

    def _read_oob_inputs(self, column: int, sample: OobSample) -> Floats:
        """Return the sample's rows, with NaN for `column` and for its missing values."""
        inputs = self.matrix[sample.rows]
        inputs[sample.is_missing.repeat(np.diff(self.layout.offsets), axis=1)] = np.nan
        inputs[:, self.layout.get_slice(column)] = np.nan
        return inputs

    def _compute_direct_oob_error(
        self, column: int, forest: _core.TreeEnsemble, sampler: _core.BagSampler
    ) -> float:
        """Return the error of a forest that reads the other columns without imputation."""
        sample = self._draw_oob_sample(column)
        inputs = self._read_oob_inputs(column, sample)
        return self._compute_oob_error(column, forest, sampler, sample, inputs)

    def _compute_oob_error(
        self,
        column: int,
        forest: _core.TreeEnsemble,
        sampler: _core.BagSampler,
        sample: OobSample,
        inputs: Floats,
    ) -> float:
        """Return the normalized root mean squared error, or the misclassification rate."""
        sampler = sampler.restrict_to_rows(sample.positions)
        predictions, tree_counts = forest.predict_oob(inputs, sampler, self._create_context())
        is_scored = tree_counts > 0
        rows, predictions = sample.rows[is_scored], predictions[is_scored]
        if rows.size < 2:
            return math.nan
        y, weights = self._get_targets(column)[rows], self.weights
        row_weights = sample.weights[is_scored]
        if weights is not None:
            row_weights *= weights[rows] / weights.max()
        if forest.n_classes is None:
            if y.min() == y.max():
                return 0.0
            imputed = self.formats[column].round_numbers(predictions)
            return math.sqrt(1 - compute_r2(y, imputed, row_weights))
        # A category that the forest does not use is never predicted.
        is_observed = ~self.is_missing[:, column]
        coverage = np.average(
            np.isfinite(self._get_targets(column)[is_observed]),
            weights=None if weights is None else weights[is_observed],
        )
        return 1 - float(coverage) * compute_accuracy(y, predictions.argmax(axis=1), row_weights)
