"""Line plots of a score against a count of trees, columns or splits."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._utils._typing import Array, Floats
from ._axes import prepare_axes, set_title
from ._palette import BLUE, ORANGE


def plot_score_curve(
    ax: Axes | None, counts: Array, scores: Floats, x_label: str, y_label: str, title: str
) -> Axes:
    ax = prepare_axes(ax, height=3.6)
    ax.plot(counts, scores, color=BLUE, marker="o" if len(counts) <= 30 else "", markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.grid(alpha=0.25)
    set_title(ax, title)
    return ax


def mark_selection(
    ax: Axes, counts: Array, scores: Floats, stderrs: Floats, selected_count: int
) -> Axes:
    """Add a band of one standard error, and a vertical line at `selected_count`."""
    ax.fill_between(counts, scores - stderrs, scores + stderrs, color=BLUE, alpha=0.2, lw=0)
    ax.axvline(selected_count, color=ORANGE, ls="--", lw=1)
    return ax
