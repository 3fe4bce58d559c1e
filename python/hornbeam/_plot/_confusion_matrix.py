"""A heatmap of a confusion matrix."""

import numpy as np
from matplotlib.axes import Axes

from .._utils._typing import Array, Floats
from ._axes import ROTATED_LABEL_OPTIONS, format_label, prepare_axes, set_title
from ._palette import DARK_GRAY

_MAX_CLASSES = 40


def plot_confusion_matrix(
    ax: Axes | None, classes: Array, counts: Array, error_rates: Floats
) -> Axes:
    """Plot `counts`, with colors normalized by row so that rare classes remain visible."""
    totals = counts.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    counts, size = counts[np.ix_(shown, shown)], len(shown)
    labels = [format_label(label, 22) for label in classes[shown]]
    max_length = max(map(len, labels))
    inches = max(2.6, size * max(0.3, 0.075 * len(f"{counts.max():,}"))) + 0.06 * max_length
    ax = prepare_axes(ax, inches + 1.7, inches + 0.9)
    fractions = counts / np.maximum(totals[shown], 1)[:, None]
    ax.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    font_size = 10 if size <= 10 else 7
    for row, column in np.argwhere((counts > 0) | (size <= 10)).tolist():
        color = "white" if fractions[row, column] > 0.35 else DARK_GRAY
        text = f"{counts[row, column]:,}"
        ax.text(column, row, text, ha="center", va="center", color=color, size=font_size)
    is_rotated = max_length * size > 36 and max_length > 2
    ax.set_xticks(range(size), labels, **(ROTATED_LABEL_OPTIONS if is_rotated else {}))
    ax.set_yticks(range(size), labels)
    ax.set(xlabel="predicted", ylabel="actual")
    error_axis = ax.secondary_yaxis("right")
    error_labels = ["" if np.isnan(rate) else f"{rate:.1%}" for rate in error_rates[shown]]
    error_axis.set_yticks(range(size), error_labels)
    error_axis.set_ylabel("error")
    for axes in (ax, error_axis):
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    if size < len(classes):
        set_title(ax, f"The {size} most frequent of {len(classes):,} classes")
    return ax
