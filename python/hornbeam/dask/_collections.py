"""Converts Dask DataFrames and arrays to row partitions, aligned by position."""

import math
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed
from distributed import Client

from .. import _core


def rechunk_by_rows(X: Any) -> Any:
    """Return `X` partitioned by rows only."""
    if not (hasattr(X, "npartitions") and getattr(X, "ndim", None) == 2):
        raise TypeError(f"X must be a Dask DataFrame or a 2-D Dask array, not {type(X).__name__}")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) else X


def align_partitions(client: Client, X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Return the delayed `X`, `y` and `sample_weight` of each partition."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if isinstance(X, da.Array) and X.shape[0] > _core.MAX_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows; the limit is {_core.MAX_ROWS:,}")
    X = rechunk_by_rows(X)
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    projected = _project_columns(X, {n: v for n, v in inputs.items() if is_dask_collection(v)})
    aligned = [
        projected.get(name) or _repartition_like(client, X, v, name) for name, v in inputs.items()
    ]
    return list(zip(*aligned, strict=True))


def _project_columns(X: Any, collections: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the partitions of DataFrames that read only the columns in use, where that is safe.

    They are simplified as one expression. Otherwise `X` and `y` would each get their own
    copy of a shared shuffle, whose row order is not deterministic.
    """
    frames = collections.values()
    if any(not hasattr(each, "simplify") or each.npartitions != X.npartitions for each in frames):
        return {}
    options = dict.fromkeys(["align_dataframes", "enforce_metadata", "transform_divisions"], False)
    bundled = X.map_partitions(
        _bundle_partitions, *list(frames)[1:], meta=(None, object), **options
    )
    bundles = _get_partitions(bundled.simplify())
    return {name: [each[index] for each in bundles] for index, name in enumerate(collections)}


def _bundle_partitions(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _get_partitions(collection: Any) -> list[Any]:
    # Without optimization, `X` and `y` share their common upstream tasks, such as a shuffle.
    return list(np.ravel(_to_object_array(collection.to_delayed(optimize_graph=False))))


def _to_object_array(partitions: Any) -> Any:
    return partitions if isinstance(partitions, np.ndarray) else np.fromiter(partitions, object)


def _repartition_like(client: Client, X: Any, values: Any, name: str) -> list[Any]:
    """Return the partitions of `values`, split at the same rows as `X`."""
    if values is None or isinstance(values, Real):
        return [values] * X.npartitions
    if not is_dask_collection(values):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    if isinstance(values, da.Array) and values.ndim == 2:
        values = rechunk_by_rows(values)
    lengths, x_lengths = _get_known_lengths(values), _get_known_lengths(X)
    if values.npartitions == X.npartitions and (
        lengths is None or x_lengths is None or lengths == x_lengths
    ):
        return _get_partitions(values)
    lengths, x_lengths = (
        lengths or _compute_lengths(client, values),
        x_lengths or _compute_lengths(client, X),
    )
    if sum(lengths) != sum(x_lengths):
        raise ValueError(f"X has {sum(x_lengths):,} rows, but {name} has {sum(lengths):,}")
    sources, starts, ends = _get_partitions(values), np.cumsum([0, *lengths]), np.cumsum(x_lengths)
    partitions = []
    for start, end in zip(ends - x_lengths, ends, strict=True):
        first = min(int(starts.searchsorted(start, "right")), len(lengths)) - 1
        last = max(first + 1, int(starts.searchsorted(end)))
        slices = [
            delayed(_slice_rows)(sources[index], max(0, start - starts[index]), end - starts[index])
            for index in range(first, last)
        ]
        partitions.append(delayed(np.concatenate)(slices))
    return partitions


def _slice_rows(values: Any, start: int, end: int) -> Any:
    return np.asarray(values)[start:end]


def _get_known_lengths(collection: Any) -> tuple[int, ...] | None:
    lengths: Any = collection.chunks[0] if isinstance(collection, da.Array) else (math.nan,)
    return None if any(map(math.isnan, lengths)) else tuple(lengths)


def _compute_lengths(client: Client, collection: Any) -> tuple[int, ...]:
    return tuple(client.compute(list(map(delayed(len), _get_partitions(collection))), sync=True))
