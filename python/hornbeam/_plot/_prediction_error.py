"""A scatter plot of actual against predicted values."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from .._utils._formatting import format_number
from .._utils._typing import Floats
from ._axes import prepare_axes, sample_indices, set_title
from ._palette import BLUE, DARK_GRAY

_MAX_POINTS = 5_000


def plot_prediction_error(
    ax: Axes | None, actual: Floats, predicted: Floats, metrics: Mapping[str, float]
) -> Axes:
    ax = prepare_axes(ax, 5.2, 4.8)
    rows = sample_indices(len(actual), _MAX_POINTS)
    opacity = float(np.clip(600 / len(rows), 0.2, 0.8))
    ax.scatter(predicted[rows], actual[rows], 9, BLUE, alpha=opacity, lw=0, rasterized=True)
    limits = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    ax.plot(limits, limits, color=DARK_GRAY, lw=0.8)
    ax.set(xlabel="predicted", ylabel="actual")
    ax.locator_params(nbins=6)
    suffix = f" ({len(rows):,} rows shown)" if len(rows) < len(actual) else ""
    set_title(ax, f"R² {metrics['r2']:.3f}, RMSE {format_number(metrics['rmse'])}{suffix}")
    return ax
