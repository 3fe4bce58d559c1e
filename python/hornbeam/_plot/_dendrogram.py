"""A dendrogram of a hierarchical clustering of columns."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.cluster.hierarchy import leaves_list

from .._utils._typing import Floats
from ._axes import prepare_categorical_axes, set_title
from ._palette import DARK_GRAY, GRAY, ORANGE

_MAX_LEAVES = 80


def plot_dendrogram(
    ax: Axes | None, names: Sequence[Any], linkage: Floats, threshold: float
) -> Axes:
    """Plot the first merges of `linkage`, up to `_MAX_LEAVES` columns."""
    merges = [
        (int(left), int(right), 1 - distance) for left, right, distance, _ in linkage.tolist()
    ]
    leaves: set[int] = set()
    for step, (left, right, _) in enumerate(merges):
        new_leaves = {node for node in (left, right) if node < len(names)}
        if len(leaves) + len(new_leaves) > _MAX_LEAVES:
            merges = merges[:step]
            break
        leaves |= new_leaves
    order = [leaf for leaf in leaves_list(linkage).tolist() if leaf in leaves]
    ax = prepare_categorical_axes(ax, [names[leaf] for leaf in order])
    coordinates = {leaf: (1.0, float(y)) for y, leaf in enumerate(order)}
    links = []
    for step, (left, right, similarity) in enumerate(merges):
        start, end = coordinates[left], coordinates[right]
        links.append([start, (similarity, start[1]), (similarity, end[1]), end])
        coordinates[len(names) + step] = (similarity, (start[1] + end[1]) / 2)
    colors = [ORANGE if similarity >= threshold - 1e-12 else DARK_GRAY for *_, similarity in merges]
    ax.add_collection(LineCollection(links, colors=colors, linewidths=1.2))
    ax.axvline(threshold, color=GRAY, ls="--", lw=1)
    ax.set_xlim(1.01, -0.01)
    ax.set_xlabel("mean absolute correlation")
    if len(order) < len(names):
        set_title(ax, f"The {len(order)} most correlated of {len(names):,} columns")
    return ax
