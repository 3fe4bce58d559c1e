"""How a fit's time and memory grow with the table: `python -m benches.scale`. Linux only.

Name the parts to run: sampled, parquet, rows, columns, cluster. The first two write 2 GB of
temporary files each. Every fit runs in a process of its own. Its memory is the peak increase in
the process's anonymous pages, which exclude mapped files.
"""

import contextlib
import io
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb

from .memory import read_status_megabytes, run_in_subprocess

ROW_COUNTS = (1_000_000, 50_000_000)
PARTITION_ROW_COUNT = 1_000_000
read_anonymous_megabytes = partial(read_status_megabytes, "RssAnon")


def make_friedman(n_rows, n_columns=10, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns), np.float32)
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    return X, y + 5 * X[:, 4] + rng.standard_normal(n_rows, np.float32)


def make_partition(seed):
    X, y = make_friedman(PARTITION_ROW_COUNT, seed=seed)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def measure_time_and_memory(task, processes=("self",)):
    before, added = [read_anonymous_megabytes(process) for process in processes], [0.0]
    done = threading.Event()

    def poll_memory():
        while not done.wait(0.02):
            added.extend(
                read_anonymous_megabytes(p) - b for p, b in zip(processes, before, strict=True)
            )

    poller, start = threading.Thread(target=poll_memory), time.perf_counter()
    poller.start()
    try:
        task()
    finally:
        done.set()
    return f"{time.perf_counter() - start:6.2f} s {max(added):6.0f} MB"


def fit_mapped(directory, n_rows, classify):
    X, y = (np.load(directory / name, mmap_mode="r")[:n_rows] for name in ("X.npy", "y.npy"))
    forest = hb.RandomForestClassifier if classify else hb.RandomForestRegressor
    y = y > 14 if classify else y
    return measure_time_and_memory(
        lambda: forest(100, max_samples=100_000, random_state=0).fit(X, y)
    )


def run_sampled(directory):
    X = np.lib.format.open_memmap(directory / "X.npy", "w+", np.float32, (ROW_COUNTS[-1], 10))
    y = np.lib.format.open_memmap(directory / "y.npy", "w+", np.float32, (ROW_COUNTS[-1],))
    for start in range(0, len(y), PARTITION_ROW_COUNT):
        X[start : start + PARTITION_ROW_COUNT], y[start : start + PARTITION_ROW_COUNT] = (
            make_friedman(PARTITION_ROW_COUNT, seed=start)
        )
    for classify in (False, True):
        for n_rows in ROW_COUNTS:
            print(
                f"{n_rows:>12,} rows, {classify=!s:5}",
                run_in_subprocess(fit_mapped, directory, n_rows, classify),
            )


def fit_files(data):
    from hornbeam._cli._main import main

    command = ["fit", str(data), "--target", "y", "--max-samples", "100000", "-o", f"{data}.model"]
    with contextlib.redirect_stdout(io.StringIO()):
        return measure_time_and_memory(lambda: main(command))


def run_parquet(directory):
    for n_rows in ROW_COUNTS:
        (data := directory / str(n_rows)).mkdir()
        for seed in range(n_rows // PARTITION_ROW_COUNT):
            make_partition(seed).to_parquet(data / f"{seed}.parquet", use_dictionary=False)
        print(f"{n_rows:>12,} rows", run_in_subprocess(fit_files, data))


def fit_full_bootstrap(n_rows, n_columns):
    X, y = make_friedman(n_rows, n_columns)
    model = hb.RandomForestRegressor(2, random_state=0)
    return measure_time_and_memory(lambda: model.fit(X, y))


def run_rows(_):
    for n_rows in (100_000, 1_000_000, 10_000_000):
        print(f"{n_rows:>12,} rows", run_in_subprocess(fit_full_bootstrap, n_rows, 10))


def run_columns(_):
    for n_columns in (100, 1_000, 10_000):
        print(f"{n_columns:>12,} columns", run_in_subprocess(fit_full_bootstrap, 10_000, n_columns))


def run_cluster(_):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        workers = [nanny.pid for nanny in local.workers.values()]
        model, (X, y) = hb.RandomForestRegressor(100, random_state=0), make_friedman(100_000)
        hb.dask.fit(model, X[:100], y[:100], client)
        print("100,000 rows, one process    ", measure_time_and_memory(lambda: model.fit(X, y)))
        print(
            "100,000 rows, two workers    ",
            measure_time_and_memory(lambda: hb.dask.fit(model, X, y), workers),
        )
        table = dd.from_map(
            make_partition, range(ROW_COUNTS[-1] // PARTITION_ROW_COUNT), meta=make_partition(0)[:0]
        )
        X, y, model.max_samples = table.drop(columns="y"), table["y"], 100_000
        print(
            "50,000,000 rows, two workers ",
            measure_time_and_memory(lambda: hb.dask.fit(model, X, y), workers),
        )


if __name__ == "__main__":
    parts = {
        part.__name__.removeprefix("run_"): part
        for part in (run_sampled, run_parquet, run_rows, run_columns, run_cluster)
    }
    for name in sys.argv[1:] or parts:
        print(name)
        with tempfile.TemporaryDirectory() as directory:
            parts[name](Path(directory))
