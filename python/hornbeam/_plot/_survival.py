"""Step plots of survival curves and cumulative hazards."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from .._utils._typing import Floats
from ._axes import LEGEND_OPTIONS, format_label, get_colors, prepare_axes, sample_indices, set_title
from ._palette import BLUE, CATEGORICAL_COLORS

_MAX_CURVES = 100


def plot_survival_curves(
    ax: Axes | None, times: Floats, curves: Floats, labels: Sequence[Any], quantity: str
) -> Axes:
    ax = _prepare_time_axes(ax, quantity)
    if 0 < len(curves) <= len(CATEGORICAL_COLORS):
        pairs = zip(curves, get_colors(len(curves)), strict=True)
        lines = [ax.step(times, curve, where="post", color=color)[0] for curve, color in pairs]
        ax.legend(lines, [format_label(label) for label in labels], **LEGEND_OPTIONS)
    else:
        shown = curves[sample_indices(len(curves), _MAX_CURVES)]
        ax.step(times, shown.T, where="post", color=BLUE, alpha=0.25, lw=1)
    ax.set_ylim(bottom=0)
    return ax


def plot_risk_groups(ax: Axes | None, times: Floats, groups: Mapping[str, Floats]) -> Axes:
    """`groups` has the observed and the predicted curve of each group."""
    ax = _prepare_time_axes(ax, "survival probability")
    for (name, curves), color in zip(groups.items(), get_colors(len(groups)), strict=True):
        ax.plot(times, curves[0], color=color, label=name)
        ax.plot(times, curves[1], color=color, ls="--", lw=1)
    ax.legend(**LEGEND_OPTIONS)
    set_title(ax, "Observed (solid) and predicted (dashed) survival, by quartile of risk")
    return ax


def _prepare_time_axes(ax: Axes | None, quantity: str) -> Axes:
    ax = prepare_axes(ax)
    ax.set(xlabel="time", ylabel=quantity)
    ax.grid(alpha=0.25)
    return ax
