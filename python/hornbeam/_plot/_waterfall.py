"""A waterfall chart of one row's contributions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from .._utils._formatting import format_number
from .._utils._typing import Floats
from .._utils._validation import check_integer
from ._axes import format_label, prepare_categorical_axes, set_title
from ._palette import BLUE, DARK_GRAY, GRAY, ORANGE


def plot_waterfall(
    ax: Axes | None,
    names: Sequence[str],
    base: float,
    contributions: Floats,
    output_name: str,
    max_features: int,
) -> Axes:
    """Accumulate `contributions` from `base` downwards, in decreasing order of magnitude."""
    check_integer("max_features", max_features, 1)
    order = np.argsort(-np.abs(contributions), kind="stable")
    shown, pooled = np.split(order, [max_features if len(order) > max_features + 1 else len(order)])
    labels, widths = [names[index] for index in shown], contributions[shown]
    if len(pooled):
        labels.append(f"{len(pooled):,} other columns")
        widths = np.append(widths, contributions[pooled].sum())
    ax, positions = prepare_categorical_axes(ax, labels, 48), np.arange(len(widths))
    ends = base + widths.cumsum()
    starts = ends - widths
    ax.barh(
        positions, widths, 0.7, starts, color=[ORANGE if width > 0 else BLUE for width in widths]
    )
    ax.vlines(ends[:-1], positions[:-1] - 0.35, positions[1:] + 0.35, color=GRAY, lw=0.8)
    for y, width, x in zip(positions, widths, np.maximum(starts, ends), strict=True):
        text = ("+" if width > 0 else "") + format_number(width, 3)
        ax.annotate(text, (x, y), (4, 0), textcoords="offset points", va="center", size=8)
    ax.axvline(base, color=GRAY, ls="--", lw=0.8, zorder=0)
    ax.plot(ends[-1], len(widths) - 0.5, "^", color=DARK_GRAY, clip_on=False)
    low, high = min(base, ends.min()), max(base, ends.max())
    x_range = (high - low) or abs(high) or 1.0
    ax.set_xlim(low - 0.05 * x_range, high + 0.18 * x_range)
    ax.set_xlabel(format_label(output_name))
    set_title(ax, f"Base value {format_number(base)}, prediction {format_number(ends[-1])}")
    return ax
