"""Axes, colors and text escaping shared by all plots."""

from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from .._utils._formatting import format_value, truncate_middle
from .._utils._typing import Array
from ._palette import CATEGORICAL_COLORS

LEGEND_OPTIONS: dict[str, Any] = {"frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}
ROTATED_LABEL_OPTIONS: dict[str, Any] = {"rotation": 40, "ha": "right"}
_ROW_INCHES = 0.28


def prepare_axes(ax: Axes | None, width: float = 6.8, height: float = 4.2) -> Axes:
    """Style `ax` or, for `None`, the axes of a new figure of this size in inches."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def prepare_categorical_axes(ax: Axes | None, names: Iterable[Any], max_length: int = 36) -> Axes:
    """Return axes with one y tick for each of `names`, from top to bottom."""
    labels = [format_label(name, max_length) for name in names]
    width = 5.6 + 0.07 * max(map(len, labels))
    ax = prepare_axes(ax, width, max(2.0, 1.2 + _ROW_INCHES * len(labels)))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", alpha=0.25)
    ax.locator_params(axis="x", nbins=6)
    return ax


def format_label(value: Any, max_length: int = 60) -> str:
    """Format and truncate `value`, and escape it so that Matplotlib does not parse mathtext."""
    return truncate_middle(format_value(value, 6), max_length).replace("$", r"\$")


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(format_label(title, 80), loc="left", fontsize="medium")


def get_colors(count: int) -> list[Any]:
    """Return `count` colors of a qualitative palette, which repeats after 40."""
    if count <= len(CATEGORICAL_COLORS):
        return list(CATEGORICAL_COLORS[:count])
    colormaps = [matplotlib.colormaps[name] for name in ("tab20", "tab20b")]
    colors = [colormap(index) for colormap in colormaps for index in range(20)]
    return [colors[index % len(colors)] for index in range(count)]


def sample_indices(count: int, max_count: int) -> Array:
    """Return at most `max_count` indices below `count`, in a fixed random order."""
    return np.random.default_rng(0).permutation(count)[:max_count]
