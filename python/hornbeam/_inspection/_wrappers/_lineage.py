"""Traces each output column of a pipeline's transformers to the raw column that it comes from."""

import re
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ..._preprocessing._table_encoder import TableEncoder
from ..._utils._typing import Array

#: The source of a column that depends on several raw columns, or on unknown ones.
NO_SOURCE = -1
_MARKER = re.compile(r"⟦(\d+)⟧")


def trace_sources(steps: Any, raw_names: Sequence[Any], output_names: Sequence[Any]) -> Array:
    """Return the index in `raw_names` of each output column's only source, or `NO_SOURCE`."""
    indices = {name: index for index, name in enumerate(raw_names)}

    def match_names(names: Any) -> Array:
        return np.array([indices.get(name, NO_SOURCE) for name in names], np.intp)

    sources: Array | None = np.arange(len(raw_names))
    for step in list_steps(steps):
        # After an opaque step, a column that has the name of a raw column is that column.
        if sources is None and hasattr(step, "feature_names_in_"):
            sources = match_names(step.feature_names_in_)
        sources = _trace_step(step, sources)
    if sources is None or len(sources) != len(output_names):
        return match_names(output_names)
    return sources


def list_steps(step: Any) -> list[Any]:
    """Return the transformers of `step` in order, with nested pipelines flattened."""
    if isinstance(step, Pipeline):
        return [leaf for _, child in step.steps for leaf in list_steps(child)]
    return [] if step in (None, "passthrough") else [step]


def _trace_step(step: Any, sources: Array | None) -> Array | None:
    """Convert the sources of the input columns to those of the outputs; `None` if unknown."""
    if sources is None:
        return None
    if isinstance(step, Pipeline | str):
        for child in list_steps(step):
            sources = _trace_step(child, sources)
        return sources
    if isinstance(step, ColumnTransformer):
        return _trace_column_transformer(step, sources)
    if isinstance(step, FeatureUnion):
        parts = [_trace_step(part, sources) for _, part in step.transformer_list if part != "drop"]
        known_parts = [part for part in parts if part is not None]
        return np.concatenate(known_parts) if len(known_parts) == len(parts) else None
    if isinstance(step, FunctionTransformer) and isinstance(step.func, np.ufunc | None):
        return sources
    if isinstance(step, TableEncoder):
        return sources.repeat([len(encoding.suffixes) for encoding in step._encodings])
    return _trace_by_markers(step, sources)


def _trace_column_transformer(step: Any, sources: Array) -> Array:
    names = list(getattr(step, "feature_names_in_", ()))
    result = np.full(max(outputs.stop for outputs in step.output_indices_.values()), NO_SOURCE)
    for name, transformer, columns in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.start == outputs.stop:
            continue
        inputs = sources[_to_positions(columns, names)]
        if (inputs == inputs[0]).all():
            result[outputs] = inputs[0]
        elif (traced := _trace_step(transformer, inputs)) is not None:
            result[outputs] = traced
    return result


def _to_positions(columns: Any, names: list[str]) -> Any:
    """Convert a column selector of `ColumnTransformer` to a NumPy index."""
    if isinstance(columns, slice):
        # A slice of names includes its end.
        start, stop = columns.start, columns.stop
        return slice(
            names.index(start) if isinstance(start, str) else start,
            names.index(stop) + 1 if isinstance(stop, str) else stop,
            columns.step,
        )
    keys = [columns] if np.isscalar(columns) else list(columns)
    return [names.index(key) if isinstance(key, str) else key for key in keys]


def _trace_by_markers(step: Any, sources: Array) -> Array | None:
    """Name the inputs by unique markers, and find those in the names of the outputs."""
    markers, renamed = np.array([f"⟦{index}⟧" for index in range(len(sources))], object), copy(step)
    try:
        renamed.feature_names_in_ = markers
        names = renamed.get_feature_names_out(markers)
    except AttributeError, TypeError, ValueError:  # A transformer need not name its output.
        return None
    found = [{sources[int(index)] for index in _MARKER.findall(str(name))} for name in names]
    if not any(found):
        return None
    return np.array([each.pop() if len(each) == 1 else NO_SOURCE for each in found], np.intp)
