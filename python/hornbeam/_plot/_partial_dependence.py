"""Partial dependence and ICE curves of one column, and heatmaps of two."""

import math
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from .._utils._typing import Array, Floats
from ._axes import (
    LEGEND_OPTIONS,
    ROTATED_LABEL_OPTIONS,
    format_label,
    get_colors,
    prepare_axes,
    prepare_categorical_axes,
    sample_indices,
    set_title,
)
from ._palette import GRAY

_MAX_CLASSES = 8
_MAX_ICE_CURVES = 100
_MAX_TICKS = 25


def plot_dependence_curves(
    ax: Axes | None,
    column_name: Any,
    grid: Array,
    kind: str,
    averages: Floats,
    individual: Floats | None,
    output_names: Sequence[str],
) -> Axes:
    """Plot `averages`, `(n_points, n_outputs)`, as lines or, for categories, as a dot plot."""
    shown_names, lines = output_names[:_MAX_CLASSES], []
    colors = get_colors(len(shown_names))
    value_label = format_label(
        f"mean {output_names[0] if len(output_names) == 1 else 'prediction'}"
    )
    if individual is not None:
        individual = individual[sample_indices(len(individual), _MAX_ICE_CURVES)]
    if kind in ("categorical", "ordered") or not _is_continuous(grid):
        positions = np.arange(len(grid))
        order = np.argsort(-averages[:, 0], kind="stable") if kind == "categorical" else positions
        ax = prepare_categorical_axes(ax, map(_get_tick_label, grid[order]))
        if individual is not None:
            ax.plot(individual.T[order], positions, "|", color=GRAY, alpha=0.4)
        for values, color in zip(averages.T, colors, strict=False):
            lines += ax.plot(values[order], positions, "o", color=color)
        ax.grid(axis="y", alpha=0.25)
        ax.set(xlabel=value_label, ylabel=format_label(column_name, 30))
    else:
        ax, order = prepare_axes(ax), np.argsort(grid)
        if individual is not None:
            ax.plot(grid[order], individual.T[order], color=GRAY, alpha=0.4, lw=0.6)
        for values, color in zip(averages.T, colors, strict=False):
            lines += ax.plot(grid[order], values[order], color=color, lw=2, marker="o", ms=3)
        _format_date_axis(ax.xaxis, grid)
        ax.grid(alpha=0.25)
        ax.set(xlabel=format_label(column_name), ylabel=value_label)
    if len(output_names) > 1:
        ax.legend(lines, [format_label(name, 24) for name in shown_names], **LEGEND_OPTIONS)
    if len(output_names) > len(shown_names):
        set_title(ax, f"The {len(shown_names)} of {len(output_names):,} classes that vary most")
    return ax


def plot_dependence_heatmap(
    ax: Axes | None,
    column_names: Sequence[Any],
    grids: Sequence[Array],
    is_discrete: Sequence[bool],
    average: Floats,
    output_name: str,
) -> Axes:
    ax = prepare_axes(ax, 7.2, 5.4)
    coordinates = []
    for index, (axis, grid) in enumerate(zip((ax.xaxis, ax.yaxis), grids, strict=True)):
        if is_discrete[index] or not _is_continuous(grid) or _is_unevenly_spaced(grid):
            coordinates.append(np.arange(len(grid)))
            ticks = coordinates[-1][:: math.ceil(len(grid) / _MAX_TICKS)]
            labels = [format_label(_get_tick_label(value), 24) for value in grid[ticks]]
            axis.set_ticks(ticks, labels, **(ROTATED_LABEL_OPTIONS if axis is ax.xaxis else {}))
        else:
            order = np.argsort(grid)
            coordinates.append(grid[order])
            average = average.take(order, axis=index)
        axis.set_label_text(format_label(column_names[index], 50))
    x, y = coordinates
    mesh = ax.pcolormesh(x, y, average.T, shading="nearest", cmap="viridis")
    _format_date_axis(ax.xaxis, x)
    _format_date_axis(ax.yaxis, y)
    ax.figure.colorbar(mesh, ax=ax, label=format_label(f"mean {output_name}"))
    return ax


def _has_dates(grid: Array) -> bool:
    return grid.dtype.kind == "M" or all(isinstance(value, date) for value in grid)


def _is_continuous(grid: Array) -> bool:
    """Whether every value is a finite number or a date."""
    return bool(np.isfinite(grid).all()) if grid.dtype.kind in "iufM" else _has_dates(grid)


def _is_unevenly_spaced(grid: Array) -> bool:
    """Whether one interval would cover more than a third of a linear axis."""
    intervals = np.diff(np.sort(grid))
    return len(intervals) == 0 or bool(intervals.max() * 3 > intervals.sum())


def _get_tick_label(value: Any) -> Any:
    return "missing" if value is None or str(value) in ("nan", "NaT", "<NA>") else value


def _format_date_axis(axis: Axis, grid: Array) -> None:
    if _has_dates(grid):
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
