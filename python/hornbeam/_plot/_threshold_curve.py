"""The cost, ROC and precision-recall curves of a binary classifier."""

from matplotlib.axes import Axes

from .._utils._typing import Floats
from ._axes import prepare_axes, set_title
from ._palette import BLUE, ORANGE


def plot_threshold_curve(
    ax: Axes | None, kind: str, values: dict[str, Floats], best_index: int, title: str
) -> Axes:
    """`values` has the label and the values of the x axis, then those of the y axis."""
    (x_label, x), (y_label, y) = values.items()
    ax = prepare_axes(ax, width=5.6)
    drawstyle = {"cost": "steps-pre", "roc": "default", "precision_recall": "steps-post"}[kind]
    ax.plot(x, y, color=BLUE, drawstyle=drawstyle)
    if kind != "cost":
        chance = [0, 1] if kind == "roc" else [y[0], y[0]]
        ax.plot([0, 1], chance, color="gray", ls="--", lw=1, label="chance")
    ax.plot(x[best_index], y[best_index], "o", color=ORANGE, label="lowest cost")
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.grid(alpha=0.25)
    ax.legend(frameon=False)
    set_title(ax, title)
    return ax
