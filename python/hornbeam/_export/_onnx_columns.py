"""ONNX nodes that encode the user's columns as `ExportEncoder.transform` does."""

import json
import re
from typing import NoReturn

import numpy as np
from onnx import TensorProto

from .._data._column import Column
from .._utils._typing import Array
from ._encoder import ExportEncoder
from ._onnx_dates import add_time_features
from ._onnx_graph import GraphBuilder

_FIXED_OFFSET_ZONE = re.compile(r"[+-][\d:]+|(Etc/)?(UTC|UCT|Zulu|Universal|GMT([+-]?\d+)?)")


def add_column_inputs(graph: GraphBuilder, encoder: ExportEncoder, output_names: set[str]) -> str:
    """Add a 1-D input for each column, and return the `(n_rows, n_features)` matrix."""
    schema, blocks, feature_indices = encoder.schema, [], []
    lookups_by_feature: dict[int, dict[int, Array]] = {}
    for index, (feature, lookup) in enumerate(encoder.lookups, schema.feature_offsets[-1]):
        lookups_by_feature.setdefault(feature, {})[index] = lookup
    for column, start in zip(schema, schema.feature_offsets.tolist(), strict=False):
        _check_column(column, output_names)
        name, lookups = str(column.name), lookups_by_feature.get(start, {})
        if column.kind in ("categorical", "ordered"):
            values = graph.add_input(name, object)
            blocks.append(_add_category_features(graph, values, column, [*lookups.values()]))
        elif column.kind in ("datetime", "duration"):
            blocks.append(add_time_features(graph, graph.add_input(name, np.int64), column))
        else:
            blocks.append(graph.add_node("Unsqueeze", graph.add_input(name, float), np.array([1])))
        feature_indices += [*range(start, start + len(column.expanded_names)), *lookups]
    matrix = graph.add_node("Concat", *blocks, axis=1)
    if not encoder.lookups:
        return matrix
    return graph.add_node("Gather", matrix, np.argsort(feature_indices), axis=1)


def _check_column(column: Column, output_names: set[str]) -> None:
    def raise_unsupported(cause: str, remedy: str) -> NoReturn:
        raise ValueError(
            f"inputs='columns' cannot express column {column.name!r}: {cause}. {remedy} before "
            "fitting, or use inputs='matrix' with to_encoder()."
        )

    if str(column.name) in {"", *output_names}:
        raise_unsupported("its name is empty, or is that of an output of the graph", "Rename it")
    if column.kind == "text":
        raise_unsupported("it is free text", "Drop it")
    if column.time_zone and not _FIXED_OFFSET_ZONE.fullmatch(column.time_zone):
        cause = f"its date parts depend on the rules of the time zone {column.time_zone}"
        raise_unsupported(cause, "Convert it to UTC or remove its time zone")
    if column.ticks_per_second != 1:
        raise_unsupported("it has nanosecond precision", "Round it to microseconds")


def _add_category_features(
    graph: GraphBuilder, strings: str, column: Column, lookups: list[Array]
) -> str:
    """Return the code and each lookup's value. They are NaN for a string that is no category."""
    category_count, codes_by_key = len(column.levels), _list_category_keys(column)
    codes = graph.add_node(
        "LabelEncoder",
        strings,
        keys_strings=list(codes_by_key),
        values_int64s=list(codes_by_key.values()),
        default_int64=category_count,
    )
    # Codes and lookup values are integers below 2²⁴, which float32 stores exactly.
    table = np.full((category_count + 1, 1 + len(lookups)), np.nan, np.float32)
    table[:-1] = np.column_stack([np.arange(category_count, dtype=np.float32), *lookups])
    return graph.add_node("Cast", graph.add_node("Gather", table, codes), to=TensorProto.DOUBLE)


def _list_category_keys(column: Column) -> dict[str, int]:
    """Return each category's code by its label and, for a number, by its other usual formats."""
    assert column._encoder is not None
    labels = json.loads(column._encoder.to_json())["spellings"]
    aliases: dict[str, int] = {}
    if not isinstance(column.levels[0], str):
        aliases = {str(float(level)): code for code, level in enumerate(column.levels)}
        if set(column.levels) <= {0, 1}:
            for code, level in enumerate(column.levels):
                aliases |= {str(bool(level)): code, str(bool(level)).lower(): code}
    return aliases | {label: code for code, label in enumerate(labels)}
