"""Checks on the values of single columns: missing-value codes and identifiers."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..._data._column import Column
from .._context import ReportContext
from .._formatting import join_names, quote_name
from ._diagnostic import MIN_ROWS, Diagnostic

ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:[psu]?id|key|no|nr|nbr|index)$|^id[\W_])|[a-z]I[dD]$")


def check_missing_codes(context: ReportContext) -> Iterator[Diagnostic]:
    """Find a repeated negative integer, such as -999, far below the other values of its column."""
    names_by_code: dict[float, list[str]] = {}
    has_numeric_target = context.classes is None and context.log_target is None
    targets = [(context.target, context.data.y)] if has_numeric_target else []
    columns = (
        (column.name, context.get_values(column))
        for column in context.schema
        if column.kind == "numeric"
    )
    for name, values in chain(targets, columns):
        minimum = np.fmin.reduce(values)
        if not (minimum <= -9 and minimum.is_integer() and (values == minimum).sum() >= 3):
            continue
        others = values[values > minimum]
        if len(np.unique(others)) <= 10:
            continue
        if others.min() >= 0 or others.min() - minimum > np.ptp(others):
            names_by_code.setdefault(minimum, []).append(quote_name(name))
    for code, names in names_by_code.items():
        yield Diagnostic(
            "missing_code",
            f"{code:.0f} may be a code for a missing value in {join_names(names)}",
            f"It is far below all other values. If so, read it as missing (--missing={code:.0f}).",
        )


def check_identifiers(context: ReportContext) -> Iterator[Diagnostic]:
    names = [
        quote_name(column.name)
        for column in context.schema
        if column.name != context.time_name and _is_identifier(context, column)
    ]
    if names:
        is_singular = len(names) == 1
        yield Diagnostic(
            "id",
            f"{join_names(names)} {'looks like an id' if is_singular else 'look like ids'}",
            "Most rows have a unique value. What the model learns from an id rarely "
            f"holds for new rows, so consider dropping {'it' if is_singular else 'them'}.",
        )


def _is_identifier(context: ReportContext, column: Column) -> bool:
    if column.kind not in ("numeric", "categorical"):
        return False
    values = context.get_values(column)
    values = values[np.isfinite(values)]
    count, has_id_name = len(values), bool(ID_NAME.search(str(column.name)))
    if count < MIN_ROWS or np.ptp(values) < count / 2 or (values % 1).any():
        return False
    unique_fraction = len(np.unique(values)) / count
    if has_id_name or column.kind == "categorical":
        return unique_fraction >= (0.5 if has_id_name else 0.9)
    is_serial_number = np.ptp(values) < 2 * count or (np.diff(values) > 0).all()
    return bool(unique_fraction >= 0.99 and is_serial_number)
