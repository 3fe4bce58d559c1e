"""ONNX nodes that compute elapsed time and date parts from int64 microseconds."""

import numpy as np
from onnx import TensorProto

from .._data._column import Column
from ._onnx_graph import GraphBuilder

#: The integer value of NumPy's and pandas' `NaT`.
_MISSING_TIME = np.iinfo(np.int64).min
_SECONDS_PER_DAY = 86_400
# The Gregorian calendar repeats every 400 years. This is the first day of each year of one cycle.
_YEAR_STARTS = np.arange(401).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)
# Each day of a common year, then of a leap year.
_CALENDAR_DAYS = np.arange("1971", "1973", dtype="datetime64[D]")


def add_time_features(graph: GraphBuilder, times: str, column: Column) -> str:
    """Return the features of a datetime or duration column, with shape `(n_rows, n_features)`."""
    is_missing = graph.add_node("Equal", times, np.array(_MISSING_TIME))
    seconds, microseconds = _add_divmod(
        graph, graph.add_node("Where", is_missing, np.array(0), times), 1_000_000
    )
    fractions = graph.add_node("Div", _add_double_cast(graph, microseconds), np.array(1e6))
    features = [graph.add_node("Add", _add_double_cast(graph, seconds), fractions)]
    if column.parts[1:]:
        features += _add_date_parts(graph, seconds, fractions, column)
    masked = (graph.add_node("Where", is_missing, np.array(np.nan), each) for each in features)
    columns = [graph.add_node("Unsqueeze", each, np.array([1])) for each in masked]
    return graph.add_node("Concat", *columns, axis=1)


def _add_date_parts(graph: GraphBuilder, seconds: str, fractions: str, column: Column) -> list[str]:
    assert column._encoder is not None
    local_seconds = graph.add_node("Add", seconds, np.array(column._encoder.get_utc_offset(0)))
    days, seconds_of_day = _add_divmod(graph, local_seconds, _SECONDS_PER_DAY)
    year, _, calendar_index = _add_year_and_day(graph, days)
    # 1970-01-01 was a Thursday, whose weekday is 3.
    weekday = _add_divmod(graph, graph.add_node("Add", days, np.array(3)), 7)[1]
    calendar, features = column.encode(_CALENDAR_DAYS), []
    for index, part in enumerate(column.parts[1:], 1):
        match part:
            case "year":
                values = year
            case "weekday":
                values = weekday
            case "week":  # An ISO 8601 week belongs to the year of its Thursday.
                thursday = graph.add_node("Sub", graph.add_node("Add", days, np.array(3)), weekday)
                week_index = _add_divmod(graph, _add_year_and_day(graph, thursday)[1], 7)[0]
                values = graph.add_node("Add", week_index, np.array(1))
            case "time_of_day":  # The core stores it as float32.
                exact = graph.add_node("Add", _add_double_cast(graph, seconds_of_day), fractions)
                values = graph.add_node("Cast", exact, to=TensorProto.FLOAT)
            case _:  # The other parts depend only on the day of the year and on the year's length.
                values = graph.add_node("Gather", np.array(calendar[index][0]), calendar_index)
        features.append(_add_double_cast(graph, values))
    return features


def _add_year_and_day(graph: GraphBuilder, days: str) -> tuple[str, str, str]:
    """Return the year, the zero-based day of the year, and the index into `_CALENDAR_DAYS`."""
    cycle, day_of_cycle = _add_divmod(graph, days, int(_YEAR_STARTS[-1]))
    # Within a cycle, this estimate is the year or the one before it.
    estimate = graph.add_node("Div", day_of_cycle, np.array(366))
    next_start = graph.add_node("Gather", _YEAR_STARTS[1:], estimate)
    is_next = graph.add_node("GreaterOrEqual", day_of_cycle, next_start)
    index = graph.add_node("Add", estimate, graph.add_node("Cast", is_next, to=TensorProto.INT64))
    cycle_year = graph.add_node("Add", graph.add_node("Mul", cycle, np.array(400)), np.array(1970))
    day = graph.add_node("Sub", day_of_cycle, graph.add_node("Gather", _YEAR_STARTS, index))
    leap_offset = graph.add_node("Gather", 365 * (np.diff(_YEAR_STARTS) - 365), index)
    return graph.add_node("Add", cycle_year, index), day, graph.add_node("Add", day, leap_offset)


def _add_divmod(graph: GraphBuilder, values: str, divisor: int) -> tuple[str, str]:
    """Return the floor quotient and the remainder. ONNX's `Div` alone rounds toward zero."""
    remainders = graph.add_node("Mod", values, np.array(divisor))
    multiples = graph.add_node("Sub", values, remainders)
    return graph.add_node("Div", multiples, np.array(divisor)), remainders


def _add_double_cast(graph: GraphBuilder, values: str) -> str:
    return graph.add_node("Cast", values, to=TensorProto.DOUBLE)
