"""The weighted ensemble, which has the prediction interface of the core's `TreeEnsemble`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray

from ... import _core
from ..._data._matrix import FeatureMatrix, count_rows
from ..._serialization._records import Storable, StoredAs
from ..._utils._execution import ExecutionContext, iterate_with_progress
from ..._utils._typing import Floats
from ._component import Component
from ._rows import take_matrix_rows

# A state holds a `WeightedEnsemble` in place of a `TreeEnsemble`, so that prediction needs no
# dispatch. A function of the core rejects it with a `TypeError`.
if TYPE_CHECKING:
    _EnsembleBase = _core.TreeEnsemble
else:
    _EnsembleBase = object

#: In `WeightedEnsemble.row_folds`, a row that no fold validates.
NO_FOLD = 255
# The rows that are predicted at once, which bounds the memory of their generated features.
_BLOCK_ROWS = 1 << 15


@dataclass(frozen=True, eq=False)
class FoldModel(Storable, stored_as="FoldModel"):
    """A weighted sum of the components that were fitted on one fold's training rows."""

    intercepts: Annotated[Floats, StoredAs("intercepts")]
    weights: Annotated[tuple[float, ...], StoredAs("weights")]
    components: Annotated[tuple[Component, ...], StoredAs("components")]

    def predict_scores(self, matrix: FeatureMatrix, context: ExecutionContext) -> Floats:
        terms = list(zip(self.weights, self.components, strict=True))
        return _sum_scores(self.intercepts, terms, matrix, context)


@dataclass(frozen=True, eq=False)
class WeightedEnsemble(Storable, _EnsembleBase, stored_as="WeightedEnsemble"):  # type: ignore[misc]
    """The mean score of several fold models, with a link."""

    #: Single-leaf trees, which carry the table's key encodings and the outputs' width.
    stub: Annotated[_core.TreeEnsemble, StoredAs("stub")]
    #: The core's JSON name of the link.
    link: Annotated[str, StoredAs("link")]
    folds: Annotated[tuple[FoldModel, ...], StoredAs("folds")]
    #: The folds before this index only score training rows.
    first_averaged_fold: Annotated[int, StoredAs("first_averaged_fold")]
    #: For each training row, the fold that validates it, or `NO_FOLD`.
    row_folds: Annotated[NDArray[np.uint8], StoredAs("row_folds")]

    @property
    def averaged_folds(self) -> tuple[FoldModel, ...]:
        return self.folds[self.first_averaged_fold :]

    @cached_property
    def terms(self) -> list[tuple[float, Component]]:
        """Each component of the prediction, with its coefficient."""
        return [
            (weight / len(self.averaged_folds), component)
            for fold in self.averaged_folds
            for weight, component in zip(fold.weights, fold.components, strict=True)
        ]

    @cached_property
    def intercepts(self) -> Floats:
        return np.sum(
            [fold.intercepts / len(self.averaged_folds) for fold in self.averaged_folds], 0
        )

    @property
    def n_features(self) -> int:
        return self.stub.n_features

    @property
    def n_classes(self) -> int | None:
        return self.stub.n_classes

    @property
    def output_width(self) -> int:
        return self.stub.output_width

    @property
    def n_trees(self) -> int:
        return sum(component.trees.n_trees for _, component in self.terms)

    def predict_outputs(self, matrix: FeatureMatrix, context: ExecutionContext) -> Floats:
        """Return `(n_rows, n_outputs)` predictions or probabilities."""
        return self.apply_link(_sum_scores(self.intercepts, self.terms, matrix, context))

    def apply_link(self, scores: Floats) -> Floats:
        return _core.apply_calibration(scores, f'"{self.link}"')

    def predict(self, matrix: FeatureMatrix, context: ExecutionContext) -> Floats:
        outputs = self.predict_outputs(matrix, context)
        return outputs[:, 0] if self.n_classes is None else outputs

    def predict_classes(
        self, matrix: FeatureMatrix, context: ExecutionContext
    ) -> NDArray[np.int64]:
        return np.asarray(self.predict_outputs(matrix, context).argmax(axis=1))

    def compute_impurity_importances(self, context: ExecutionContext) -> Floats:
        total = np.zeros(self.n_features)
        for weight, component in self.terms:
            total += weight * component.compute_importances(self.n_features, context)
        return total / (total.sum() or 1.0)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        links = ("identity", "non_negative") if self.n_classes is None else ("logistic", "softmax")
        if not (
            self.link in links
            and (self.link != "logistic" or self.n_classes == 2)
            and 0 <= self.first_averaged_fold < len(self.folds)
            and all(
                fold.intercepts.shape == (self.output_width,)
                and len(fold.weights) == len(fold.components)
                and all(
                    each.has_shape(self.n_features, self.output_width) for each in fold.components
                )
                for fold in self.folds
            )
        ):
            raise ValueError("the members of its ensemble do not match its columns or classes")


def _sum_scores(
    intercepts: Floats,
    terms: list[tuple[float, Component]],
    matrix: FeatureMatrix,
    context: ExecutionContext,
) -> Floats:
    """Return `intercepts` plus the weighted scores of the components, with one progress bar."""
    row_count, quiet = count_rows(matrix), ExecutionContext(context.n_jobs)
    scores = np.tile(intercepts, (row_count, 1))
    if row_count == 1:
        matrix = _convert_single_row(matrix)
    starts = range(0, row_count, _BLOCK_ROWS)
    for start in iterate_with_progress(starts, context) if len(starts) > 1 else starts:
        block_scores, block = scores[start : start + _BLOCK_ROWS], matrix
        if len(starts) > 1:
            block = take_matrix_rows(matrix, np.arange(start, start + len(block_scores)))
        for weight, component in terms:
            block_scores += weight * component.predict_scores(block, quiet)
    return scores


def _convert_single_row(matrix: FeatureMatrix) -> FeatureMatrix:
    """Return a float64 array if it holds the row exactly. Each component reads that much faster."""
    if isinstance(matrix, np.ndarray):
        values = matrix[0].tolist()
    elif isinstance(matrix, list):
        values = [np.nan if mask is not None and mask[0] else each.item() for each, mask in matrix]
    else:
        return matrix
    is_exact = all(type(value) is float or abs(value) <= 2**53 for value in values)
    return np.array([values], np.float64) if is_exact else matrix


def get_core_ensemble(ensemble: _core.TreeEnsemble) -> _core.TreeEnsemble:
    """Return trees with the key encodings of `ensemble`, for hashing rows and comparing ranges."""
    return ensemble.stub if isinstance(ensemble, WeightedEnsemble) else ensemble
