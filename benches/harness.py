"""Benchmark cases, timing and Markdown output. Each group is a module with `generate_cases()`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

Task = Callable[[], Any]
Clock = Callable[[], float]

HEADER = "| case | hornbeam | peer | peer's | ratio |\n|---|--:|---|--:|--:|"
SKLEARN = "scikit-learn"
# A task is repeated until it has taken this long, and the best run counts.
MIN_TOTAL_SECONDS = 0.15
# A task faster than this runs twice, since the first run may import modules.
MAX_WARMUP_SECONDS = 2.0


@dataclass
class Case:
    """One task in hornbeam and in each peer. It is measured before the next case is created.

    With a `unit`, the task is not timed: it runs once and returns its measurement.
    """

    name: str
    hornbeam_task: Task
    peers: Mapping[str, Task] = field(default_factory=dict)
    unit: str | None = None


def import_if_installed(name: str) -> ModuleType | None:
    return import_module(name) if find_spec(name.partition(".")[0]) else None


def format_rows(case: Case, clock: Clock) -> Iterator[str]:
    """Yield a row for each peer. The ratio is the peer's measurement over hornbeam's."""

    def format_measurement(value: float) -> str:
        return f"{_format_number(value)} {case.unit}" if case.unit else _format_duration(value)

    own_value = case.hornbeam_task() if case.unit else _measure_best_time(case.hornbeam_task, clock)
    start = f"| {case.name} | {format_measurement(own_value)} |"
    if not case.peers:
        yield f"{start} | | |"
    for peer, task in case.peers.items():
        peer_value = task() if case.unit else _measure_best_time(task, clock)
        ratio = _format_number(peer_value / own_value, 2)
        yield f"{start} {peer} | {format_measurement(peer_value)} | {ratio} |"


def _measure_best_time(task: Task, clock: Clock) -> float:
    def run() -> float:
        start = clock()
        task()
        return clock() - start

    best = total_seconds = run()
    if best < MAX_WARMUP_SECONDS:
        best = total_seconds = min(best, run())
    while total_seconds < MIN_TOTAL_SECONDS:
        seconds = run()
        best, total_seconds = min(best, seconds), total_seconds + seconds
    return best


def _format_number(number: float, digits: int = 3) -> str:
    return f"{number:,.0f}" if number >= 10 ** (digits - 1) else f"{number:#.{digits}g}".rstrip(".")


def _format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{_format_number(seconds)} s"
    return (
        f"{_format_number(seconds * 1e3)} ms"
        if seconds >= 1e-3
        else f"{_format_number(seconds * 1e6)} µs"
    )
