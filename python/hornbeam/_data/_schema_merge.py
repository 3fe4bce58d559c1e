"""Merging the schemas of a table's partitions, or of tables with the same columns."""

from collections.abc import Sequence

from .. import _core
from .._utils._exceptions import ColumnError
from ._schema import Schema


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return the schema of the concatenated tables, in the column order of the first."""
    first = schemas[0]
    index_maps = [_match_columns(first, schema) for schema in schemas]
    encoders_by_schema = [
        {index_map[index]: encoder for index, encoder in schema._encoders.items()}
        for schema, index_map in zip(schemas, index_maps, strict=True)
    ]
    merged_encoders = {}
    for index in sorted(set().union(*encoders_by_schema)):
        try:
            encoder = _core.Field.merge_encoders([each.get(index) for each in encoders_by_schema])
        except ValueError as error:
            raise ColumnError(f"column {first._names[index]!r} {error}") from None
        if not encoder.is_passthrough:
            merged_encoders[index] = encoder
    return Schema(first.n_columns, first.labels, merged_encoders)


def find_categorical_mask(schemas: Sequence[Schema]) -> list[bool] | None:
    """Return the `categorical_features` with which to read a table's partitions again, if needed.

    That is the case if a string column parses as dates or numbers in only some partitions.
    """
    mask, has_conflict = [], False
    for encoders in zip(*(schema._column_encoders for schema in schemas), strict=False):
        kinds = {encoder.kind for encoder in encoders if encoder is not None} - {"empty"}
        is_categorical = "categorical" in kinds
        if is_categorical and len(kinds) > 1:
            try:
                _core.Field.merge_encoders(encoders)
                is_categorical = False
            except ValueError:
                has_conflict = True
        mask.append(is_categorical)
    return mask if has_conflict else None


def map_to_merged_schema(
    schema: Schema, merged: Schema
) -> tuple[list[int], list[list[int] | None]]:
    """Return, for each feature of `schema`, its index and its category codes in `merged`.

    Raise `ColumnError` if the two schemas encode a value differently in any other respect.
    """
    feature_indices: list[int] = []
    code_maps: list[list[int] | None] = [None] * len(schema.category_counts)
    for source, index in zip(schema, _match_columns(merged, schema), strict=True):
        target, offset = merged.columns[index], int(merged.feature_offsets[index])
        if source.kind not in ("empty", target.kind):
            raise ColumnError(
                f"column {source.name!r} is {source.kind} in one table and {target.kind} in another"
            )
        if source.kind == "datetime" and source.time_zone != target.time_zone:
            raise ColumnError(f"column {source.name!r} is in different time zones")
        if source.kind == "ordered" and source.levels != target.levels:
            raise ColumnError(f"column {source.name!r} declares different ordered categories")
        if source.kind != "empty" and source.ticks_per_second != target.ticks_per_second:
            raise ColumnError(f"column {source.name!r} has nanoseconds in only some of the tables")
        if source.kind == "categorical" and source._encoder and target._encoder:
            code_maps[len(feature_indices)] = source._encoder.map_codes_to(target._encoder)
        positions = {suffix: position for position, suffix in enumerate(target._suffixes)}
        feature_indices += [offset + positions.get(suffix, 0) for suffix in source._suffixes]
    return feature_indices, code_maps


def _match_columns(reference: Schema, other: Schema) -> Sequence[int]:
    """Return the index in `reference` of each column of `other`."""
    if len(reference) != len(other):
        raise ColumnError(f"one table has {len(reference)} columns, and another has {len(other)}")
    if reference.labels == other.labels:
        return range(len(reference))
    if reference.labels is None or other.labels is None:
        raise ColumnError("one table has column names, and another has none")
    indices = {str(name): index for index, name in enumerate(reference.labels)}
    if unmatched := [name for name in other.labels if str(name) not in indices]:
        raise ColumnError(f"column {unmatched[0]!r} is in only some of the tables")
    return [indices[str(name)] for name in other.labels]
