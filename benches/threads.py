"""How well default 100-tree fits use the cores."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import hornbeam as hb

from .harness import Case
from .problems import ROW_COUNT, bin_target, make_friedman, make_raw_table, make_sparse_problem


def measure_serial_percent(model: Any, X: Any, y: Any) -> float:
    """Return the calling thread's percentage of a fit's CPU time; the rest is the pool's."""
    model.fit(X, y)
    thread_seconds, process_seconds = time.thread_time(), time.process_time()
    model.fit(X, y)
    return 100 * (time.thread_time() - thread_seconds) / (time.process_time() - process_seconds)


def generate_cases() -> Iterator[Case]:
    X, y = make_friedman(ROW_COUNT)
    table, target = make_raw_table(ROW_COUNT, 6, 15, 1)
    X_sparse, y_sparse = make_sparse_problem(5_000, 5_000, 0.005)
    for name, kind, features, labels in (
        ("numbers", hb.RandomForestRegressor, X, y),
        ("classes", hb.RandomForestClassifier, X, bin_target(y)),
        ("a raw table", hb.RandomForestClassifier, table, target > 0),
        ("sparse", hb.RandomForestClassifier, X_sparse, bin_target(y_sparse)),
    ):
        one, two = (kind(n_jobs=threads, random_state=0) for threads in (1, 2))
        peers = {"one thread": partial(one.fit, features, labels)}
        yield Case(f"{name}: two threads", partial(two.fit, features, labels), peers)
        serial_percent = partial(measure_serial_percent, two, features, labels)
        yield Case(f"{name}: all serial stages", serial_percent, unit="%")
