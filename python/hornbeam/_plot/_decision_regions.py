"""A tree's decision regions in the plane of two features."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from .._utils._typing import Array, Floats
from ._axes import (
    LEGEND_OPTIONS,
    ROTATED_LABEL_OPTIONS,
    format_label,
    get_colors,
    prepare_axes,
    sample_indices,
)
from ._palette import DARK_GRAY, GRAY

_MAX_POINTS = 2_000
_MAX_BOUNDARY_SEGMENTS = 5_000
_MAX_LEGEND_ENTRIES = 40


class GridAxis(NamedTuple):
    """The bin `edges` of one axis, and `ticks` with labels unless the axis is numeric."""

    name: str
    edges: Floats
    ticks: Mapping[float, str] | None


def plot_decision_regions(
    ax: Axes | None,
    grid_axes: Sequence[GridAxis],
    values: Floats,
    classes: Array | None,
    points: Sequence[Floats] | None,
    targets: Array | None,
) -> Axes:
    """Plot `values`, `(n_x_bins, n_y_bins, n_outputs)`, under `points` colored by `targets`."""
    ax = prepare_axes(ax, 7.2, 5.2)
    x_edges, y_edges = (axis.edges for axis in grid_axes)
    point_count = 0 if points is None else len(points[0])
    colors: Any = np.tile(to_rgba_array(DARK_GRAY), (point_count, 1))
    if classes is None:
        mesh = ax.pcolormesh(x_edges, y_edges, values[..., 0].T, cmap="viridis", rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
        if targets is not None:
            mesh.set_clim(min(values.min(), targets.min()), max(values.max(), targets.max()))
            colors = mesh.to_rgba(targets)
    else:
        # The extra color is for labels that are not in `classes`.
        palette, predicted = to_rgba_array([*get_colors(len(classes)), GRAY]), values.argmax(axis=2)
        tints = 1 - (1 - palette[predicted]) * 0.5 * values.max(axis=2, keepdims=True)
        ax.pcolormesh(x_edges, y_edges, tints.clip(0, 1).swapaxes(0, 1), rasterized=True)
        colors = colors if targets is None else palette[targets]
        shown = np.unique(predicted) if targets is None else np.union1d(predicted, targets)
        shown = shown[shown < len(classes)][:_MAX_LEGEND_ENTRIES]
        ax.legend(
            [Patch(color=palette[index]) for index in shown],
            [format_label(classes[index], 24) for index in shown],
            ncols=1 + len(shown) // 20,
            **LEGEND_OPTIONS,
        )
    _draw_boundaries(ax, x_edges, y_edges, values)
    if points is not None:
        rows = sample_indices(point_count, _MAX_POINTS)
        size = 22 if len(rows) < 500 else 9
        ax.scatter(points[0][rows], points[1][rows], size, colors[rows], edgecolors="white", lw=0.4)
    for axis, (name, _, ticks) in zip((ax.xaxis, ax.yaxis), grid_axes, strict=True):
        axis.set_label_text(format_label(name, 50))
        if ticks is not None:
            labels = [format_label(label, 24) for label in ticks.values()]
            options = ROTATED_LABEL_OPTIONS if axis is ax.xaxis else {}
            axis.set_ticks(list(ticks), labels, **options)
    ax.set(xlim=(x_edges[0], x_edges[-1]), ylim=(y_edges[0], y_edges[-1]))
    return ax


def _draw_boundaries(ax: Axes, x: Floats, y: Floats, values: Floats) -> None:
    """Draw the edges, at coordinates `x` and `y`, between bins with different `values`."""
    vertical = np.argwhere((values[1:] != values[:-1]).any(axis=2))
    horizontal = np.argwhere((values[:, 1:] != values[:, :-1]).any(axis=2))
    if len(vertical) + len(horizontal) <= _MAX_BOUNDARY_SEGMENTS:
        segments = [[(x[i + 1], y[j]), (x[i + 1], y[j + 1])] for i, j in vertical]
        segments += [[(x[i], y[j + 1]), (x[i + 1], y[j + 1])] for i, j in horizontal]
        ax.add_collection(LineCollection(segments, colors=DARK_GRAY, linewidths=0.6))
