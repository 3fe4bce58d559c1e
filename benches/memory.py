"""Peak memory of a task, measured in a subprocess to isolate it. Linux only."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from .harness import Task


def read_status_megabytes(field: str, process: int | str = "self") -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def run_in_subprocess(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure_peak_megabytes(task: Task) -> float:
    """Return the increase in peak resident memory while `task` runs in a new process."""
    return run_in_subprocess(_measure_peak_increase, task)


def _measure_peak_increase(task: Task) -> float:
    before = read_status_megabytes("VmRSS")
    task()
    return read_status_megabytes("VmHWM") - before
