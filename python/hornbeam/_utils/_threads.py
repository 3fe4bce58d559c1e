"""Resolution of `n_jobs`. It happens on each call, so a model never stores a thread count."""

import os
from functools import lru_cache
from numbers import Integral
from time import monotonic

from .. import _core

_MAX_THREADS = 1024


def resolve_thread_count(n_jobs: int | None) -> int:
    """`None` and -1 mean all cores available to the process, -2 all but one, and so on."""
    if n_jobs is None:
        return _count_usable_cores()
    if not isinstance(n_jobs, int | Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    count = int(n_jobs)
    return min(count, _MAX_THREADS) if count > 0 else max(1, _count_usable_cores() + 1 + count)


def _count_usable_cores() -> int:
    affinity_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    core_count = _count_available_cores(affinity_count, int(monotonic()))
    # joblib sets this variable in its workers to prevent oversubscription.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(core_count, int(limit)) if limit.isdecimal() and int(limit) > 0 else core_count


@lru_cache(1)
def _count_available_cores(_affinity_count: int | None, _second: int) -> int:
    """The arguments are only a cache key: reading cgroup files is slower than a small `predict`."""
    return _core.count_available_cores()
