"""Draws the README's chart from the group "forests", as docs/benchmark-results.md records it."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = re.compile(r"^\| (.+): fit \| (\S+) (\S+) \| (.+?) \| (\S+) (\S+) \|", re.MULTILINE)
SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6}
COLOURS = ("#1b7f4b", "#c9c9c9", "#6f8fb5", "#d9a566")


def read_fit_seconds() -> dict[str, dict[str, float]]:
    """By library, then by table."""
    page = (DOCS / "benchmark-results.md").read_text(encoding="utf-8")
    group = page.partition("## forests")[2].partition("##")[0]
    seconds: dict[str, dict[str, float]] = defaultdict(dict)
    for table, our_time, our_unit, peer, peer_time, their_unit in ROW.findall(group):
        seconds["hornbeam"][table] = float(our_time) * SECONDS[our_unit]
        seconds[peer][table] = float(peer_time) * SECONDS[their_unit]
    return seconds


def main() -> None:
    seconds = read_fit_seconds()
    tables = list(seconds["hornbeam"])
    figure = Figure((9, 2.1), layout="constrained")
    figure.suptitle("Seconds to fit 100 trees on two cores", fontweight="bold")
    for axes, table in zip(figure.subplots(1, len(tables), sharey=True), tables, strict=True):
        lengths = np.array([by_table[table] for by_table in seconds.values()])
        axes.bar_label(axes.barh(list(seconds), lengths, color=COLOURS), fmt="%.2g", padding=3)
        axes.set(xlim=(0, 1.3 * lengths.max()), ylim=(len(seconds) - 0.5, -0.5), xticks=[])
        axes.set_title(table, fontsize=10, loc="left")
        axes.tick_params(left=False)
        axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "pictures" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
