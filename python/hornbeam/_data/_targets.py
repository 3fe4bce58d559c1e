"""Validation and encoding of `y` and `sample_weight`."""

import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from .._utils._memory import check_memory
from .._utils._typing import Array, Codes, Floats
from ._factorize import factorize
from ._frames import is_library_instance

# The outputs that an estimator supports. "several" and "any" accept a matrix `y`. A matrix of one
# column is a single output, and raises a `DataConversionWarning` unless the mode is "any".
type OutputMode = Literal["one", "several", "any"]


def encode_targets(
    y: Any, outputs: OutputMode, *, classify: bool
) -> tuple[Array | None, tuple[int, ...] | None, Array]:
    """Return `(classes, class_counts, y)`, where `y` holds float64 values or class indices.

    For multi-output classification, `classes` concatenates the classes of all outputs, and
    `class_counts` has the number for each output. Otherwise `class_counts` is `None`.
    """
    if y is not None and outputs != "one":
        y = _convert_to_array(y, "y")
        if y.ndim > 2:
            raise ValueError(f"y should be a 1d array or a matrix, but has shape {y.shape}")
        if y.ndim == 2 and y.shape[1] > 1:
            if not classify:
                return None, None, _convert_to_float64(y, "y")
            classes, codes = zip(*map(encode_labels, y.T), strict=True)
            return np.concatenate(classes), tuple(map(len, classes)), np.column_stack(codes)
        if outputs == "any" and y.ndim == 2 and y.shape[1] == 1:
            y = y[:, 0]
    labels, targets = encode_labels(y) if classify else (None, convert_regression_targets(y))
    return labels, None, targets


def merge_classes(
    partitions: Sequence[tuple[Array | None, tuple[int, ...] | None]],
) -> tuple[Array | None, tuple[int, ...] | None]:
    """Merge `(classes, class_counts)` pairs into those of the concatenated targets."""
    classes_by_partition = [
        split_by_output(classes, counts) for classes, counts in partitions if classes is not None
    ]
    if not classes_by_partition:
        return None, None
    # NumPy would coerce a mix of numbers and strings to strings.
    is_mixed = len({classes[0].dtype.kind in "biuf" for classes in classes_by_partition}) > 1
    merged = [
        encode_labels(np.concatenate(labels, dtype=object if is_mixed else None))[0]
        for labels in zip(*classes_by_partition, strict=True)
    ]
    return np.concatenate(merged), None if len(merged) == 1 else tuple(map(len, merged))


def split_by_output(values: Array, class_counts: tuple[int, ...] | None) -> list[Array]:
    """Split the last axis, which concatenates the classes of all outputs, into one per output."""
    if class_counts is None:
        return [values]
    return np.split(values, np.cumsum(class_counts[:-1]), axis=-1)


def compute_argmax_classes(probabilities: Floats, class_counts: tuple[int, ...] | None) -> Array:
    """Return the index of the most probable class: `(n_rows,)`, or `(n_rows, n_outputs)`."""
    indices = [output.argmax(axis=1) for output in split_by_output(probabilities, class_counts)]
    return indices[0] if class_counts is None else np.column_stack(indices)


def convert_regression_targets(y: Any) -> Floats:
    """Convert a single-output target to a float64 vector."""
    return _convert_to_float64(_convert_to_target_vector(y), "y")


def encode_labels(y: Any) -> tuple[Array, Codes]:
    """Return the sorted classes, in the dtype of `y`, and each row's class index."""
    classes, codes = factorize(_convert_to_target_vector(y), "y")
    if classes.dtype.kind in "fO" and any(map(_is_continuous, classes.tolist())):
        raise ValueError(
            "Unknown label type: continuous. y holds non-integer numbers, but a classifier needs "
            "class labels; use a regressor, or convert the labels to strings"
        )
    return classes, codes


def convert_sample_weight(sample_weight: Any, n_rows: int) -> Floats | None:
    """Convert a vector to float64, or broadcast a scalar. The core validates the values."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, float(sample_weight))
    return convert_float_vector(sample_weight, "sample_weight")


def convert_float_vector(values: Any, name: str) -> Floats:
    """Convert the argument `name` to a float64 vector."""
    return _convert_to_float64(_check_1d(_convert_to_array(values, name), name), name)


def _convert_to_target_vector(y: Any) -> Array:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    array = _convert_to_array(y, "y")
    if array.ndim == 2 and array.shape[1] == 1:
        # A slow import that prediction does not need.
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected; pass y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        array = array[:, 0]
    return _check_1d(array, "y")


def _convert_to_array(values: Any, name: str) -> Array:
    if issparse(values):
        raise ValueError(f"{name} must be dense, not sparse")
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} holds a masked value")
    array = np.asarray(_decode_dictionaries(values))
    # One float64 copy is made here, and another in the core.
    check_memory(16 * array.size, name, "Fit on fewer rows.")
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    # NumPy coerces NaN or a number in a list of strings to a string.
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        objects = np.array(values, dtype=object)
        if not all(issubclass(item_type, str) for item_type in set(map(type, objects.flat))):
            return objects
    return array


def _decode_dictionaries(values: Any) -> Any:
    """Decode Arrow dictionary columns, whose nulls pyarrow can convert to arbitrary categories."""
    if any(is_library_instance(values, "pyarrow", name) for name in ("Table", "RecordBatch")):
        columns = list(map(_decode_dictionaries, values.columns))
        return type(values).from_arrays(columns, names=values.column_names)
    if is_library_instance(getattr(values, "type", None), "pyarrow", "DictionaryType"):
        return values.cast(values.type.value_type)
    return values


def _check_1d(array: Array, name: str) -> Array:
    if array.ndim != 1:
        raise ValueError(f"{name} should be a 1d array, but has shape {array.shape}")
    return array


def _convert_to_float64(array: Array, name: str) -> Floats:
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    try:
        return np.require(array, np.float64, ["C", "A"])
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold a number in every row: {error}") from None


def _is_continuous(label: Any) -> bool:
    is_float = isinstance(label, Real) and not isinstance(label, Integral)
    return is_float and not float(label).is_integer()
