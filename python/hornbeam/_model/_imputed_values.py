"""Converts predicted numbers and category codes to values of a column's type."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy as np

from .._data._column import Column
from .._serialization._records import Storable, StoredAs
from .._utils._typing import Array, Floats

type ValueType = Literal[
    "float", "int", "bool", "decimal", "str", "date", "datetime", "aware", "time", "timedelta"
]

# The start of each type's name in Python, NumPy, pandas, Polars and Arrow. The first match counts.
_TYPE_NAME_PATTERNS: dict[ValueType, str] = {
    "float": "float|double|halffloat",
    "int": r"u?int(?!erval)",
    "bool": "bool",
    "decimal": "decimal",
    "str": "(large_)?str|categor|enum|dictionary",
    "datetime": "datetime|timestamp|period",
    "date": "date",
    "timedelta": "timedelta|duration",
    "time": "time",
}
_NUMBER_TYPES = ("float", "int", "bool", "decimal")
_TYPES_BY_KIND = {"datetime": ("date", "datetime", "aware"), "duration": ("time", "timedelta")}
_TIME_STEPS_IN_SECONDS = (86_400, 3_600, 60, 1)
_MICROSECONDS_PER_SECOND = 1_000_000


@dataclass(frozen=True, eq=False)
class ValueFormat(Storable, stored_as="ImputerValueFormat"):
    """The properties of a training column that its encoder does not record."""

    #: The type of the values, for a container that has no dtype. "aware" has a time zone.
    value_type: Annotated[ValueType, StoredAs("value_type")]
    missing_rate: Annotated[float, StoredAs("missing_rate")]
    #: For times: a step that separates all training values, and one of them. Both are encoded.
    time_grid: Annotated[tuple[float, float] | None, StoredAs("time_grid")]
    #: For timestamps in strings: the character between the date and the time.
    time_separator: Annotated[Literal["T", " "], StoredAs("time_separator")]

    def round_numbers(self, numbers: Floats) -> Floats:
        """Return the nearest numbers that the training column could hold."""
        if self.time_grid is not None:
            step, origin = self.time_grid
            return origin + np.rint((numbers - origin) / step) * step
        return np.rint(numbers) if self.value_type in ("int", "bool") else numbers


@dataclass(frozen=True, eq=False)
class ImputedValues:
    """The predictions for the missing `rows` of a column, as numbers or category codes.

    Free text is not predicted: it becomes an empty string.
    """

    column: Column
    value_format: ValueFormat
    rows: Array
    numbers: Floats

    def is_representable_as(self, value_type: ValueType | None) -> bool:
        column = self.column
        if value_type == "str":
            return column.kind != "duration"
        if column.kind == "text" or (column.levels and isinstance(column.levels[0], str)):
            return False
        return value_type in _TYPES_BY_KIND.get(column.kind, _NUMBER_TYPES)

    def to_array(self, value_type: ValueType) -> Array:
        """Return an array whose `tolist()` has values of `value_type`. Timestamps are in UTC."""
        column = self.column
        if column.levels:
            values: Array = np.array(column.levels, object)[self.numbers.astype(np.intp)]
            if not self.is_representable_as(value_type):
                return values
        elif column.kind == "text":
            return np.full(len(self.rows), "", object)
        elif self.value_format.time_grid is not None:
            numbers = self.value_format.round_numbers(self.numbers)
            if value_type != "str":
                return _convert_times(numbers, column, value_type)
            separator = self.value_format.time_separator
            strings = [
                str(column.decode(each)).replace(" ", separator) for each in numbers.tolist()
            ]
            return np.array(strings, object)
        else:
            values = self.numbers
        match value_type:
            case "int":
                return np.array(list(map(round, values.tolist())), object)
            case "bool":
                return np.asarray(values >= 0.5, bool)
            case "decimal":
                return np.array([Decimal(repr(value)) for value in values.tolist()], object)
            case "str":
                return np.array(list(map(str, values.tolist())), object)
        return values.astype(np.float64)

    def to_objects(self, candidates: Any) -> list[Any]:
        """Return Python values of the type in training.

        A category may be any object, of which the schema has only a label. It is therefore taken
        from `candidates` if it occurs there.
        """
        values: list[Any] = self.to_array(self.value_format.value_type).tolist()
        if not self.column.levels:
            return values
        [(codes, _)] = self.column.encode(candidates)
        value_by_code = dict(zip(codes.tolist(), candidates, strict=True))
        return list(map(value_by_code.get, self.numbers.astype(int).tolist(), values, strict=True))


def infer_value_format(
    column: Column, dtype_name: str, examples: list[Any], observed: Floats, missing_rate: float
) -> ValueFormat:
    """Describe a training column, given observed values as Python `examples` and as encoded."""
    value_type = parse_type_name(dtype_name)
    # These dtypes do not identify a category's type, or whether a timestamp has a time zone.
    if value_type in (None, "str", "datetime"):
        value_type = _infer_value_type(examples) or value_type
    has_iso_separator = isinstance(examples[0], str) and "T" in examples[0]
    return ValueFormat(
        value_type or "str",
        missing_rate,
        _find_time_grid(column, observed),
        "T" if has_iso_separator else " ",
    )


def parse_type_name(name: str) -> ValueType | None:
    """Return the type that a dtype or class has this name for, or `None` if it is not specific."""
    matches = (key for key, start in _TYPE_NAME_PATTERNS.items() if re.match(start, name.lower()))
    return next(matches, None)


def _infer_value_type(values: list[Any]) -> ValueType | None:
    """Return the type of the Python `values`, none of which is missing."""
    value_types = {parse_type_name(each.__name__) for each in set(map(type, values))}
    if value_types == {"datetime"} and getattr(values[0], "tzinfo", None) is not None:
        return "aware"
    # Mixed types need the most general one.
    priority: tuple[ValueType, ...] = ("str", "float", "decimal", "int", *_TYPE_NAME_PATTERNS)
    return next((each for each in priority if each in value_types), None)


def _find_time_grid(column: Column, observed: Floats) -> tuple[float, float] | None:
    """Return the coarsest step of a day, hour, minute or second that fits the observed times."""
    if column.kind not in _TYPES_BY_KIND:
        return None
    origin = float(observed[0])
    for seconds in _TIME_STEPS_IN_SECONDS:
        if not ((observed - origin) % (step := seconds * column.ticks_per_second)).any():
            return float(step), origin
    return column.ticks_per_second / _MICROSECONDS_PER_SECOND, origin


def _convert_times(numbers: Floats, column: Column, value_type: ValueType) -> Array:
    microseconds = np.rint(numbers * (_MICROSECONDS_PER_SECOND / column.ticks_per_second))
    durations = microseconds.astype(np.int64).view("m8[us]")
    timestamps = durations.view("M8[us]")
    values: list[datetime] | list[time]
    match value_type:
        case "timedelta":
            return durations
        case "datetime":
            return timestamps
        case "date":
            return timestamps.astype("M8[D]")
        case "time":
            values = [timestamp.time() for timestamp in timestamps.tolist()]
        case _:
            values = [datetime.replace(each, tzinfo=UTC) for each in timestamps.tolist()]
    return np.array(values, object)
