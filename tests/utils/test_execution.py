"""Thread counts, cancellation, progress bars and lazy imports."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils import _execution, _progress
from hornbeam._utils._threads import resolve_thread_count

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def test_thread_count_in_joblib_workers_avoids_oversubscription():
    counts = Parallel(2)(delayed(resolve_thread_count)(None) for _ in range(2))
    assert sum(counts) <= max(2, _core.count_available_cores()) or "OMP_NUM_THREADS" in os.environ


def test_thread_count_respects_n_jobs_and_omp_num_threads(monkeypatch):
    monkeypatch.setattr("hornbeam._utils._threads._count_available_cores", lambda *_: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [resolve_thread_count(n) for n in (None, -1, -2, -99, 3)] == [8, 8, 7, 1, 3]
    for setting, expected in {"2": 2, "3,1": 3, "64": 8, "0": 8, "many": 8}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert resolve_thread_count(None) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_thread_count_respects_cpu_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert resolve_thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)


@unix_only
@pytest.mark.parametrize(
    "call", ["fit", "boost", "predict", "explain", "interactions", "background"]
)
def test_sigint_cancels_a_long_call(call, regression_data):
    X, y = regression_data
    model = hb.RandomForestRegressor(2000, random_state=0).fit(X[:50], y[:50])
    before = model.predict(X)
    row_indices, rows = np.arange(1_000_000), np.broadcast_to(X[0], (20_000_000, 5))
    booster = hb.GradientBoostingClassifier(10**5, early_stopping=False)
    calls = {
        "fit": lambda: model.fit(row_indices[:, None], row_indices % 2),
        "boost": lambda: booster.fit(row_indices[:, None], row_indices % 2),
        "predict": lambda: model.predict(rows),
        "explain": lambda: hb.explain(model, rows[:2_000_000]),
        "interactions": lambda: hb.explain(model, rows[:200_000], interactions=True),
        "background": lambda: hb.explain(model, X[:1], background=rows),
    }
    model.set_params(n_estimators=1, bootstrap=False)
    # The timer's thread can only send the signal if the call has released the GIL.
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            calls[call]()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "seconds", "is_shown"),
    [(1, False, 0, True), (0, True, 9, False)]
    + [
        ("auto", is_terminal, s, is_terminal and s > 2)
        for is_terminal in (False, True)
        for s in (1, 3)
    ],
)
def test_progress_bar_visibility(
    verbose, is_terminal, seconds, is_shown, regression_data, capsys, monkeypatch
):
    clock = iter(range(0, 10**6, max(seconds, 1)))
    monkeypatch.setattr(_execution, "monotonic", lambda: next(clock) if seconds > 2 else 0)
    monkeypatch.setattr(_progress, "_is_interactive", lambda: is_terminal)
    hb.RandomForestRegressor(20, verbose=verbose).fit(*regression_data)
    output = capsys.readouterr()
    assert ("Growing trees" in output.err) == is_shown
    assert not output.out


def test_package_import_does_not_import_numpy_or_sklearn(run_python):
    script = "import sys, hornbeam; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert run_python(script) == "set()"
