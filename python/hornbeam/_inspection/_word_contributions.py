"""The contributions of the single words in text columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .. import _core
from .._data._matrix import FeatureMatrix, MixedFeatures
from .._data._schema import Schema
from .._model._kind import ModelKind, explain_rows
from .._model._weighted._explainer import create_explainer
from .._model._weighted._rows import take_matrix_rows
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_value
from .._utils._typing import Array, Floats

# The number of `rows x features x outputs` contributions that are held at once.
_MAX_BATCH_VALUES = 1 << 22
_MAX_LISTED_WORDS = 4


@dataclass(frozen=True, eq=False)
class WordExplainer:
    """Explains rows on demand with each token as a feature of its own."""

    schema: Schema
    ensemble: _core.TreeEnsemble
    matrix: MixedFeatures
    uses_shap: bool
    n_jobs: int | None
    kind: ModelKind | None
    background: FeatureMatrix | None = None
    #: Maps the model's column indices to those of the results, if they differ.
    result_indices: Mapping[int, int] = field(default_factory=dict)

    def iterate_contributions(self, rows: Array) -> Iterator[dict[int, tuple[list[str], Floats]]]:
        """Yield, for each row, each text column's words and their `(n_words, n_outputs)` values.

        The words are those of the row that contribute, in descending order of magnitude.
        """
        schema, matrix, offsets = self.schema, self.matrix, self.schema.feature_offsets
        groups = self._feature_groups
        explainer = create_explainer(self.ensemble, groups.tolist())
        batch_size = max(1, _MAX_BATCH_VALUES // (len(matrix) * self.ensemble.output_width))
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size].astype(np.uint32)
            context = ExecutionContext(self.n_jobs)
            if self.background is None:
                _, values, _ = explain_rows(
                    explainer, self.kind, matrix, batch, self.uses_shap, context
                )
            else:
                _, values, _ = explainer.compute_interventional(
                    take_matrix_rows(matrix, batch), self.background, context
                )
            for row, row_values in zip(batch.tolist(), values, strict=True):
                features = matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
                magnitudes = np.abs(row_values[groups[features]]).sum(axis=1)
                order = np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)]
                result = {}
                for index in schema._text_indices:
                    own = features[order][schema.sources[features[order]] == index]
                    tokens = schema.columns[index].tokens
                    words = [tokens[token] for token in own - offsets[index] - 1]
                    result[self.result_indices.get(index, index)] = words, row_values[groups[own]]
                yield result

    def format_leading_words(self, rows: Array) -> dict[int, list[str]]:
        """Return, for each text column, a string for each row that lists its leading words."""
        offsets = {
            self.result_indices.get(index, index): self.schema.feature_offsets.item(index)
            for index in self.schema._text_indices
        }
        labels: dict[int, list[str]] = {index: [] for index in offsets}
        for row, contributions in zip(rows, self.iterate_contributions(rows), strict=True):
            for index, (words, _) in contributions.items():
                length = self.matrix[offsets[index]][0][row]
                listed = ", ".join(f"“{format_value(word)}”" for word in words[:_MAX_LISTED_WORDS])
                labels[index].append(listed or ("missing" if np.isnan(length) else "no known word"))
        return labels

    @cached_property
    def _feature_groups(self) -> Array:
        """Each token is a group. The other features of a column form one."""
        starts_group = np.ones(len(self.matrix), bool)
        starts_group[list(self.matrix.dense)] = False
        starts_group[self.schema.feature_offsets[:-1]] = True
        return starts_group.cumsum() - 1
