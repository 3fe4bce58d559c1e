"""A beeswarm plot of many rows' contributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from .._utils._typing import Array, Floats
from .._utils._validation import check_integer
from ._axes import format_label, prepare_categorical_axes, sample_indices, set_title
from ._palette import BLUE, DARK_GRAY, GRAY, ORANGE

_MAX_ROWS = 2_000
_BIN_COUNT = 80


def plot_beeswarm(
    ax: Axes | None,
    names: Sequence[Any],
    contributions: Floats,
    feature_values: Floats,
    output_name: str,
    max_features: int,
) -> Axes:
    """Plot `contributions`, `(n_rows, n_columns)`, colored by `feature_values`. NaN is gray."""
    check_integer("max_features", max_features, 1)
    order = np.argsort(-np.abs(contributions).mean(axis=0), kind="stable")[:max_features]
    selection = np.ix_(sample_indices(len(contributions), _MAX_ROWS), order)
    x = contributions[selection].T
    ax = prepare_categorical_axes(ax, [names[index] for index in order])
    bins = ((x - x.min()) / (np.ptp(x) or 1) * _BIN_COUNT).astype(int)
    y = [position + _compute_y_offsets(column_bins) for position, column_bins in enumerate(bins)]
    colormap = LinearSegmentedColormap.from_list("", [BLUE, "#9a6fa8", ORANGE])
    points = ax.scatter(
        x,
        np.array(y),
        8,
        np.array([_normalize_ranks(values) for values in feature_values[selection].T]),
        cmap=colormap.with_extremes(bad=GRAY),
        vmin=0,
        vmax=1,
        lw=0,
        plotnonfinite=True,
        rasterized=True,
    )
    ax.axvline(0, color=DARK_GRAY, lw=0.8, zorder=0)
    ax.set_xlabel(format_label(f"contribution to {output_name}"))
    colorbar = ax.figure.colorbar(points, ax=ax, aspect=40)
    colorbar.set_ticks([0, 1], labels=["low", "high"])
    colorbar.set_label("value (gray: category or NaN)", labelpad=-14, size=9)
    if len(order) < len(names):
        set_title(ax, f"Top {len(order)} of {len(names):,} columns")
    return ax


def _compute_y_offsets(bins: Array) -> Floats:
    """Stack the points of each bin alternately above and below the center line."""
    order = np.argsort(bins, kind="stable")
    layers = np.empty(len(bins), int)
    layers[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = (layers + 1) // 2 * (layers % 2 * 2 - 1)
    return np.asarray(offsets * 0.4 / max(offsets.max(), 4))


def _normalize_ranks(values: Floats) -> Floats:
    """Map `values` to [0, 1] by rank, so that outliers do not dominate the color scale."""
    is_missing = np.isnan(values)
    if is_missing.all():
        return values
    sorted_values = np.sort(values[~is_missing])
    ranks = sorted_values.searchsorted(values) + sorted_values.searchsorted(values, "right")
    ranks = np.where(is_missing, np.nan, ranks)
    low, high = np.nanmin(ranks), np.nanmax(ranks)
    return np.asarray((ranks - low) / (high - low) if high > low else ranks * 0 + 0.5)
