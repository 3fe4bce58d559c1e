"""A tree diagram. Depth runs from left to right, so that long conditions fit."""

from collections.abc import Sequence
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb

from .._utils._typing import Floats
from ._axes import format_label, get_colors, prepare_axes
from ._palette import BLUE, DARK_GRAY, GRAY, ORANGE

_MAX_LEAVES = 256
_MAX_DEPTH_COUNT = 32
_MAX_LINE_LENGTH = 30
_MAX_LINES = 3
_DEPTH_INCHES = 2.45
_LINE_INCHES = 0.145
_FONT_SIZE = 8


class NodeBox(NamedTuple):
    """The box of one node. `is_truncated` marks a node whose children are not plotted."""

    node: int
    parent: int | None
    depth: int
    condition: str
    prediction: str
    is_truncated: bool


def plot_tree(
    ax: Axes | None, boxes: Sequence[NodeBox], values: Floats, *, is_classification: bool
) -> Axes:
    """Plot `boxes`, which are in preorder. Each is colored by its row of `values`."""
    parents = {box.parent for box in boxes}
    leaves = [box.node for box in boxes if box.node not in parents]
    depth_count = max(box.depth for box in boxes) + 1
    if len(leaves) > _MAX_LEAVES or depth_count > _MAX_DEPTH_COUNT:
        raise ValueError(
            f"cannot plot {len(leaves):,} leaves at depths up to {depth_count - 1:,}: the limits "
            f"are {_MAX_LEAVES} leaves and depth {_MAX_DEPTH_COUNT - 1}; reduce max_depth"
        )
    y_by_node = {node: float(y) for y, node in enumerate(leaves)}
    for box in reversed(boxes):
        if box.parent is not None:
            y_by_node[box.parent] = y_by_node.get(box.parent, 0) + y_by_node[box.node] / 2
    texts = [_wrap_text(box) for box in boxes]
    row_inches = _LINE_INCHES * max(map(len, texts)) + 0.2
    ax = prepare_axes(ax, _DEPTH_INCHES * depth_count, row_inches * len(leaves) + 0.2)
    # Axes that the caller passed may be smaller, and then the font is scaled down.
    width, height = np.divide(ax.bbox.size, ax.figure.dpi)
    scale = min(width / (_DEPTH_INCHES * depth_count), height / (row_inches * len(leaves)))
    font_size = _FONT_SIZE * min(1.0, scale / 0.75)
    colors, edges = _compute_fill_colors(values, is_classification), []
    for box, lines, color in zip(boxes, texts, colors, strict=True):
        x, y = box.depth, y_by_node[box.node]
        line_style = "--" if box.is_truncated else "-"
        bbox = {"boxstyle": "round,pad=0.4", "fc": color, "ec": GRAY, "ls": line_style}
        text = ax.text(
            x, y, "\n".join(lines), va="center", size=font_size, color=DARK_GRAY, bbox=bbox
        )
        text.set_in_layout(False)
        if box.parent is not None:
            parent_y = y_by_node[box.parent]
            edges.append([(x - 1, parent_y), (x - 0.09, parent_y), (x - 0.09, y), (x, y)])
    ax.add_collection(LineCollection(edges, colors=GRAY, linewidths=1))
    ax.set(xlim=(-0.05, depth_count - 0.08), ylim=(len(leaves) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _wrap_text(box: NodeBox) -> list[str]:
    lines = wrap(box.condition, _MAX_LINE_LENGTH, break_on_hyphens=False)
    # Excess lines are joined and truncated in the middle, which keeps the threshold at the end.
    lines[_MAX_LINES - 1 :] = filter(None, [" ".join(lines[_MAX_LINES - 1 :])])
    return [format_label(line, _MAX_LINE_LENGTH + 2) for line in [*lines, box.prediction]]


def _compute_fill_colors(values: Floats, is_classification: bool) -> list[tuple[float, ...]]:
    """Color by class and probability, or by the signed difference from the root's value."""
    if is_classification:
        _, indices = np.unique(values.argmax(axis=1), return_inverse=True)
        palette = get_colors(indices.max() + 1)
        hues = [palette[index] for index in indices]
        chance = 1 / values.shape[1]
        saturations = (values.max(axis=1) - chance) / ((1 - chance) or 1)
    else:
        differences = values[:, 0] - values[0, 0]
        hues = [ORANGE if difference > 0 else BLUE for difference in differences]
        saturations = np.abs(differences) / (np.abs(differences).max() or 1)
    opacities = 0.04 + 0.46 * saturations[:, None]
    return list(map(tuple, 1 - (1 - np.array([to_rgb(hue) for hue in hues])) * opacities))
