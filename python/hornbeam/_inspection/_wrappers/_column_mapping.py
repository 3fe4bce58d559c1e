"""Expresses the results of a pipeline's final model in the columns of the user's table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data._frames import Frame, to_frame
from ..._data._matrix import split_features, take_feature_rows
from ..._data._schema import Schema
from ..._data._schema_inference import infer_schema
from ..._utils._names import deduplicate_names, generate_column_names, match_columns_by_name
from ..._utils._typing import Floats
from .._column_groups import ColumnGroup, resolve_column_groups
from ._lineage import NO_SOURCE, trace_sources


@dataclass(frozen=True)
class ColumnMapping:
    """The columns that results name: the raw columns in use, then the derived columns.

    A derived column is an input of the model without a single source, such as a PCA component.
    """

    #: Each result column's name, and the model's columns that it sums.
    groups: list[ColumnGroup]
    raw_names: list[Any]
    #: The index in `raw_names` of each of the leading `groups`.
    raw_indices: list[int]

    @classmethod
    def from_steps(cls, steps: Any, schema: Schema, X: Any) -> Self:
        """`schema` is that of the final model. The raw table `X` may be `None`."""
        frame, names = _read_frame(X), [column.name for column in schema]
        raw_names = list(getattr(steps, "feature_names_in_", ()))
        if frame is None and X is not None:
            raw_names = []
        elif not raw_names:
            count = getattr(steps, "n_features_in_", 0) if frame is None else frame.n_columns
            raw_names = list((frame and frame.names) or generate_column_names(count))
        sources = np.full(len(names), NO_SOURCE)
        if raw_names:
            sources = trace_sources(steps, raw_names, schema.labels or [None] * len(names))
        members: dict[int, list[int]] = {}
        for index, source in enumerate(sources.tolist()):
            members.setdefault(source, []).append(index)
        derived = members.pop(NO_SOURCE, [])
        groups = [ColumnGroup(raw_names[source], members[source]) for source in sorted(members)]
        all_names = [*(group.name for group in groups), *(names[index] for index in derived)]
        derived_names = deduplicate_names(map(str, all_names))[len(groups) :]
        groups += [ColumnGroup(name, [i]) for name, i in zip(derived_names, derived, strict=True)]
        return cls(groups, raw_names, sorted(members))

    def resolve_groups(self, feature_groups: Any) -> list[ColumnGroup]:
        """Convert `feature_groups`, which names result columns, to groups of the model's."""
        schema = Schema(len(self.groups), [group.name for group in self.groups], {})
        return [
            ColumnGroup(name, [column for i in indices for column in self.groups[i].columns])
            for name, indices in resolve_column_groups(schema, feature_groups)
        ]

    def build_table(self, raw_X: Any, transformed_X: Any) -> Frame:
        """Return a table with the values of the result columns."""
        transformed, positions = to_frame(transformed_X), self.raw_indices
        raw = to_frame(raw_X) if positions else transformed
        if positions and raw.names is not None:
            positions = match_columns_by_name([self.raw_names[i] for i in positions], raw.names)

        def get_column(index: int) -> Any:
            if index < len(positions):
                return raw.get_column(positions[index])
            return transformed.get_column(self.groups[index].columns[0])

        names = [group.name for group in self.groups]
        return Frame(names, transformed.n_rows, len(names), get_column)

    def sum_explanation(self, explanation: Any, raw_X: Any, transformed_X: Any) -> Any:
        """Sum the contributions of each result column, and display its raw values."""
        if not self.raw_indices:
            return explanation
        schema, matrix = infer_schema(self.build_table(raw_X, transformed_X), text_features=None)
        features, rows = split_features(matrix), np.arange(len(explanation.values))
        interactions, words = explanation.interaction_values, explanation._word_explainer
        if interactions is not None:
            interactions = self._sum_columns(self._sum_columns(interactions, 1), 2)
        if words is not None:
            indices = {i: index for index, group in enumerate(self.groups) for i in group.columns}
            words = replace(words, result_indices=indices)
        return replace(
            explanation,
            values=self._sum_columns(explanation.values, 1),
            interaction_values=interactions,
            _schema=schema,
            _matrix=[take_feature_rows(features[i], rows) for i in schema.feature_offsets[:-1]],
            _word_explainer=words,
        )

    def _sum_columns(self, values: Floats, axis: int) -> Floats:
        order = np.concatenate([group.columns for group in self.groups])
        starts = np.cumsum([0, *(len(group.columns) for group in self.groups[:-1])])
        return np.add.reduceat(values.take(order, axis), starts, axis)


def _read_frame(X: Any) -> Frame | None:
    """Return `None` unless `X` is a dense table of types that a model could read."""
    try:
        frame = to_frame(X)
        if frame.sparse is not None:
            return None
        infer_schema(frame, text_features=None)
    except TypeError, ValueError:  # A vectorizer, for example, takes a list of documents.
        return None
    return frame
