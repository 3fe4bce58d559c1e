"""Repeated fits and predictions leak no memory, objects or threads."""

import sys

import pytest

# A subprocess prevents other tests' threads and freed memory from masking a leak.
SCRIPT = """
    import gc, os, pickle, sys
    import numpy as np, polars as pl
    import hornbeam as hb

    rng = np.random.default_rng(0)
    array, y = rng.normal(size=(100, 3)), rng.normal(size=100)
    frame = pl.DataFrame(array).with_columns(category=pl.int_range(100).mod(7).cast(str))
    cases = [
        (hb.RandomForestRegressor(4), array, y),
        (hb.ExtraTreesClassifier(4), frame, y > 0),
        (hb.GradientBoostingRegressor(2, early_stopping=False), array, y),
    ]

    def run_and_measure(n_iterations):
        for iteration in range(n_iterations):
            model, X, target = cases[iteration % len(cases)]
            model.set_params(n_jobs=2 + iteration // 50 % 2).fit(X, target).predict(X)
            if iteration % 10 == 0:
                pickle.loads(pickle.dumps(model)).predict(X)
        gc.collect()
        sys._clear_internal_caches()
        with open("/proc/self/statm") as statm:
            resident_bytes = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        thread_count = len(os.listdir("/proc/self/task"))
        return np.array([resident_bytes, sys.getallocatedblocks(), thread_count])

    before = run_and_measure(200)
    print(*run_and_measure(2_000) - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_repeated_fit_and_predict_does_not_leak(run_python):
    resident_bytes, object_count, thread_count = map(int, run_python(SCRIPT).split())
    # One leaked copy of the table, or of a model, per iteration would exceed 4 MB.
    assert resident_bytes < 2e6
    assert object_count < 300
    assert thread_count <= 0
