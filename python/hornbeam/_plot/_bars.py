"""Horizontal bar charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .._utils._typing import Floats
from .._utils._validation import check_integer
from ._axes import LEGEND_OPTIONS, format_label, get_colors, prepare_categorical_axes, set_title
from ._palette import BLUE, DARK_GRAY


def plot_ranked_bars(
    ax: Axes | None,
    names: Sequence[Any],
    values: Floats,
    errors: Floats | None,
    x_label: str,
    max_bars: int,
) -> Axes:
    """Plot the first `max_bars` of `values`, with `errors` as error bars."""
    check_integer("max_features", max_bars, 1)
    ax = prepare_categorical_axes(ax, names[:max_bars])
    ax.barh(
        np.arange(len(names[:max_bars])),
        values[:max_bars],
        0.7,
        xerr=None if errors is None or np.isnan(errors).all() else errors[:max_bars],
        color=BLUE,
        error_kw={"ecolor": DARK_GRAY, "lw": 1},
    )
    ax.axvline(0, color=DARK_GRAY, lw=0.8)
    ax.set_xlabel(format_label(x_label))
    if len(names) > max_bars:
        set_title(ax, f"Top {max_bars} of {len(names):,}")
    return ax


def plot_stacked_fractions(
    ax: Axes | None, names: Sequence[Any], fractions: Mapping[str, Floats], title: str
) -> Axes:
    """Plot one bar for each of `names`, with a segment for each entry of `fractions`."""
    ax = prepare_categorical_axes(ax, names)
    totals = np.zeros(len(names))
    for (label, values), color in zip(fractions.items(), get_colors(len(fractions)), strict=True):
        if values.any():
            ax.barh(np.arange(len(names)), values, 0.7, totals, color=color, label=label)
            totals = totals + values
    if totals.any():
        ax.legend(**LEGEND_OPTIONS)
    else:
        ax.text(0.5, 0.5, "none", ha="center", va="center", transform=ax.transAxes)
    ax.set_xlim(0, totals.max() * 1.05 or 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("fraction of rows")
    set_title(ax, title)
    return ax
