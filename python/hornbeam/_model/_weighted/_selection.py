"""Rows that are bound to a weighted ensemble: the counterpart of the core's `RowSelection`.

Generated features depend on the original ones, so a changed row is always predicted anew.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_array

from ... import _core
from ..._data._matrix import (
    EncodedFeature,
    FeatureList,
    FeatureMatrix,
    MixedFeatures,
    count_rows,
    replace_features,
    split_features,
    take_feature_rows,
)
from ..._utils._execution import ExecutionContext, iterate_with_progress
from ..._utils._memory import check_memory
from ..._utils._typing import Array, Codes, Floats
from ._ensemble import WeightedEnsemble
from ._rows import take_matrix_rows

if TYPE_CHECKING:
    _SelectionBase = _core.RowSelection
else:
    _SelectionBase = object


@dataclass(frozen=True, eq=False)
class WeightedRowSelection(_SelectionBase):  # type: ignore[misc]
    """All rows of `matrix`."""

    ensemble: WeightedEnsemble
    matrix: FeatureMatrix
    #: The fold that predicts each row; -1 for the whole ensemble.
    row_folds: Array | None = None

    def with_in_bag_masks(
        self, _sampler: _core.BagSampler, training_rows: Codes, _context: ExecutionContext
    ) -> Self:
        """Predict each training row by the fold that validates it, and as NaN if none does."""
        is_training, folds = training_rows != _core.UNMATCHED_ROW, np.full(len(training_rows), -1)
        folds[is_training] = self.ensemble.row_folds[training_rows[is_training]]
        return replace(self, row_folds=folds)

    def predict(self, context: ExecutionContext) -> Floats:
        ensemble = self.ensemble
        if self.row_folds is None:
            return ensemble.predict_outputs(self.matrix, context)
        outputs = np.full((len(self.row_folds), ensemble.output_width), np.nan)
        if len(rows := np.flatnonzero(self.row_folds < 0)):
            outputs[rows] = ensemble.predict_outputs(take_matrix_rows(self.matrix, rows), context)
        for index, fold in enumerate(ensemble.folds):
            if len(rows := np.flatnonzero(self.row_folds == index)):
                scores = fold.predict_scores(take_matrix_rows(self.matrix, rows), context)
                outputs[rows] = ensemble.apply_link(scores)
        return outputs

    def with_matrix(self, matrix: FeatureMatrix) -> Self:
        return replace(self, matrix=matrix)

    def compute_partial_dependence(
        self,
        features: list[int],
        points: FeatureMatrix,
        individual: bool,
        context: ExecutionContext,
    ) -> Floats:
        """Return `([n_rows, ]n_points, n_outputs)` outputs with `features` set to each point."""
        row_count, point_count = count_rows(self.matrix), count_rows(points)
        shape = (row_count if individual else 1, point_count, self.ensemble.output_width)
        check_memory(8 * shape[0] * shape[1] * shape[2], "the ICE curves", "Pass fewer rows.")
        result, quiet = np.empty(shape), ExecutionContext(context.n_jobs)
        original, point_features = split_features(self.matrix), list(split_features(points))
        for point in iterate_with_progress(range(point_count), context):
            values = [take_feature_rows(each, np.array([point])) for each in point_features]
            matrix = _set_features(original, dict(zip(features, values, strict=True)))
            outputs = replace(self, matrix=matrix).predict(quiet)
            result[:, point] = outputs if individual else outputs.mean(axis=0)
        return result if individual else result[0]

    def compute_fingerprint(self, targets: _core.Targets, context: ExecutionContext) -> Any:
        selection = _core.RowSelection(self.ensemble.stub, self.matrix)
        return selection.compute_fingerprint(targets, context)


def _set_features(features: FeatureList, values: Mapping[int, EncodedFeature]) -> FeatureMatrix:
    """Set each feature in `values` to its one value, in every row."""
    first_rows = np.zeros(count_rows(features), np.intp)
    tokens = []
    if isinstance(features, MixedFeatures):
        tokens = [index for index in values if index not in features.dense]
    dense = values.keys() - set(tokens)
    matrix = replace_features(
        features, {i: take_feature_rows(values[i], first_rows) for i in dense}
    )
    if not (tokens and isinstance(matrix, MixedFeatures)):
        return matrix
    row = np.zeros((1, len(matrix)), np.uint8)
    row[0, tokens] = [values[index][0][0] for index in tokens]
    is_kept = np.ones(len(matrix), np.uint8)
    is_kept[tokens] = 0
    indicators = (matrix.to_token_csr() * is_kept + csr_array(row)[first_rows]).tocsr()
    indicators.eliminate_zeros()
    return MixedFeatures.from_csr(matrix.dense, indicators, len(matrix))
