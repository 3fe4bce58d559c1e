"""Chart geometry in percent of the chart's size, which `_templates/charts.html` renders.

The browser lays out the labels as HTML, so charts fit any page width and need no Matplotlib.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from .._plot._palette import CATEGORICAL_COLORS
from .._utils._typing import Array, Floats
from ._formatting import format_amount

type MarkStyle = Literal["line", "reference", "marker", "points", "faint-points"]

_MAX_TICK_INTERVALS = 6
_GOLDEN_ANGLE = 137.5


def get_color(index: int) -> str:
    """Return the CSS color of a class or a series."""
    if index < len(CATEGORICAL_COLORS):
        return CATEGORICAL_COLORS[index]
    return f"hsl({index * _GOLDEN_ANGLE % 360:.0f} 45% 47%)"


class Axis:
    """A linear axis that spans the finite `values`, plus a relative `margin` at each end."""

    def __init__(
        self, values: Any, title: str = "", *, is_percent: bool = False, margin: float = 0.04
    ) -> None:
        values = np.asarray(values, float)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
        if high - low <= 1e-12 * abs(high):
            low, high = low - (abs(low) / 10 or 1) * bool(margin), high + (abs(high) / 10 or 1)
        self.low, self.high = low - margin * (high - low), high + margin * (high - low)
        self.title, self._is_percent = title, is_percent

    def to_positions(self, values: Any) -> Floats:
        """Map `low` to 0 and `high` to 100."""
        fractions = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return np.asarray(np.nan_to_num(100 * fractions).round(2))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Positions and labels at multiples of 1, 2 or 5 times a power of ten."""
        # `matplotlib.ticker.MaxNLocator` does this, but importing it takes about 0.4 s.
        min_step = (self.high - self.low) / _MAX_TICK_INTERVALS
        if not 0 < min_step < math.inf:
            return []
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [
            (float(self.to_positions(value)), self._format_tick(value)) for value in values.tolist()
        ]

    def _format_tick(self, value: float) -> str:
        if self._is_percent:
            return f"{100 * value + 0.0:.6g}%"
        if abs(value) >= 1e15:
            return format_amount(value)
        for magnitude, suffix in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
            if max(-self.low, self.high) >= 10 * magnitude and value:
                return f"{value / magnitude:.8g}{suffix}"
        return f"{value + 0.0:.8g}"


class FixedTickAxis(Axis):
    """An axis whose ticks are given as pairs of a value and a label."""

    def __init__(self, values: Any, ticks: Sequence[tuple[float, str]]) -> None:
        super().__init__(values)
        self._ticks = ticks

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(float(self.to_positions(value)), label) for value, label in self._ticks]


class Mark(NamedTuple):
    """An SVG path. `style` is its CSS class."""

    style: MarkStyle
    path: str
    color: str
    label: str


@dataclass(frozen=True)
class XYChart:
    """Lines and points on two axes."""

    title: str
    x: Axis
    y: Axis
    caption: str = ""
    marks: list[Mark] = field(default_factory=list)
    #: The left position, the bottom position and the text of each point's label.
    point_labels: list[tuple[float, float, str]] = field(default_factory=list)
    kind = "plot"

    @property
    def legend(self) -> list[tuple[str, str]]:
        return [(mark.label, mark.color) for mark in self.marks if mark.label]

    def add_mark(
        self, style: MarkStyle, x_values: Any, y_values: Any, color_index: int = 0, label: str = ""
    ) -> Self:
        is_finite = np.isfinite(np.asarray([x_values, y_values], float)).all(axis=0)
        x_positions = self.x.to_positions(x_values)[is_finite]
        y_positions = 100 - self.y.to_positions(y_values)[is_finite]
        points = [f"{x:.1f} {y:.1f}" for x, y in zip(x_positions, y_positions, strict=True)]
        if style in ("line", "reference") and points:
            path = "M" + "L".join(points)
        else:  # A segment of length 0 with round caps is a dot.
            path = "".join(f"M{point}h0" for point in points)
        self.marks.append(Mark(style, path, get_color(color_index), label))
        return self

    def add_point_labels(self, x_values: Any, y_values: Any, labels: Sequence[str]) -> Self:
        positions = self.x.to_positions(x_values).tolist(), self.y.to_positions(y_values).tolist()
        self.point_labels.extend(zip(*positions, labels, strict=True))
        return self


class Bar(NamedTuple):
    """`error_bar` is a left position and a width."""

    label: str
    left: float
    width: float
    value_label: str
    is_negative: bool
    error_bar: tuple[float, float] | None


class BarChart(NamedTuple):
    title: str
    bars: list[Bar]
    caption: str = ""
    kind: str = "bars"


def build_bars(
    labels: Sequence[str],
    ends: Floats,
    value_labels: Sequence[str],
    starts: Any = 0,
    errors: Any = None,
) -> list[Bar]:
    """Return horizontal bars from `starts` to `ends`, with error bars at `ends` ± `errors`."""
    starts = np.broadcast_to(starts, len(ends))
    errors = np.nan_to_num(np.zeros(len(ends)) if errors is None else errors)
    lows, highs = ends - errors, ends + errors
    axis = Axis([starts, lows, highs], margin=0)
    positions = (axis.to_positions(values).tolist() for values in (starts, ends, lows, highs))
    bars = []
    for label, text, start, end, low, high in zip(labels, value_labels, *positions, strict=True):
        error_bar = (low, high - low) if high > low else None
        bars.append(Bar(label, min(start, end), abs(end - start), text, end < start, error_bar))
    return bars


class MosaicTile(NamedTuple):
    """A class, and its fraction of one mosaic row."""

    label: str
    color: str
    fraction: float


class MosaicRow(NamedTuple):
    """A group of table rows, and its fraction of the table."""

    label: str
    fraction: float
    tiles: list[MosaicTile]


class MosaicChart(NamedTuple):
    title: str
    rows: list[MosaicRow]
    caption: str = ""
    kind: str = "mosaic"


class ConfusionChart(NamedTuple):
    """`counts` is indexed by actual class and predicted class."""

    title: str
    labels: list[str]
    counts: Array
    caption: str = ""
    kind: str = "matrix"


type Chart = XYChart | BarChart | MosaicChart | ConfusionChart
