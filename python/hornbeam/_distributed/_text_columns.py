"""Selects the text columns and their vocabularies over all partitions."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from .. import _core
from .._data._frames import to_frame
from .._data._schema import Schema
from .._utils._execution import ExecutionContext
from ._backend import PartitionBackend
from ._gather import Partition, PartitionSummary


def resolve_text_columns(summaries: Sequence[PartitionSummary]) -> list[int] | None:
    """Return the `text_features` with which to read the partitions again, if they disagree.

    A column is text if it is in the partitions that hold most of its rows.
    """
    row_counts = Counter[tuple[int, str]]()
    for summary in summaries:
        for index, column in enumerate(summary.schema):
            row_counts[index, column.kind] += summary.n_rows
    indices = sorted(index for index, kind in row_counts if kind == "text")
    if not any(row_counts[index, "categorical"] for index in indices):
        return None
    return [i for i in indices if row_counts[i, "text"] >= row_counts[i, "categorical"]]


def fit_vocabularies(schema: Schema, backend: PartitionBackend) -> Schema:
    """Return `schema` with vocabularies from the token counts of all partitions, in one pass."""
    if not schema._text_indices:
        return schema
    totals = [Counter[str]() for _ in schema._text_indices]
    # The workers need no vocabulary, and the union of the partitions' may be large.
    names_only = _replace_vocabularies(schema, totals)
    for counts_by_column in backend.map_partitions(partial(_count_tokens, names_only)):
        for total, counts in zip(totals, counts_by_column, strict=False):
            total.update(dict(counts))
    return _replace_vocabularies(schema, totals)


def _replace_vocabularies(schema: Schema, token_counts: Sequence[Counter[str]]) -> Schema:
    encoders = {
        index: _core.Field.from_token_counts(list(counts.items()))
        for index, counts in zip(schema._text_indices, token_counts, strict=True)
    }
    return Schema(schema.n_columns, schema.labels, schema._encoders | encoders)


def _count_tokens(schema: Schema, partition: Partition) -> list[list[tuple[str, int]]]:
    if len(partition[1]) == 0:
        return []
    frame = to_frame(partition[0])
    frame_indices = schema._match_columns(frame, None)
    columns = [(schema._names[i], frame.get_column(frame_indices[i])) for i in schema._text_indices]
    return _core.count_tokens(columns, ExecutionContext(1))
