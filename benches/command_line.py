"""Whole processes, from start to exit, on CSV files of 6 numeric and 8 text columns."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import hornbeam as hb

from .harness import SKLEARN, Case, Task
from .problems import ROW_COUNT, ROW_COUNTS, make_raw_table

MODULES = ("hornbeam", "sklearn.ensemble")
SCRIPT = "pandas and scikit-learn"
READ = """
import pickle, sys
import pandas as pd
X = pd.read_csv(sys.argv[1])
y = X.pop("label")
for name in X.select_dtypes(exclude="number"):
    X[name] = X[name].astype("category").cat.codes
"""
FIT = f"""{READ}
from sklearn.ensemble import RandomForestClassifier
pickle.dump(RandomForestClassifier(n_jobs=-1).fit(X, y), open(sys.argv[2], "wb"))
"""
# The measurements that take most of a report's time, on as many rows, and no page.
FIT_AND_INSPECT = f"""{READ}
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import partial_dependence, permutation_importance
X = X.astype(float)
model = RandomForestClassifier(n_jobs=-1, oob_score=True).fit(X, y)
pickle.dump(model, open(sys.argv[2], "wb"))
found = permutation_importance(model, X, y, n_repeats=1, max_samples=10_000)
for column in found.importances_mean.argsort()[-6:]:
    partial_dependence(model, X[:500], [column], grid_resolution=10)
"""
PREDICT = f"""{READ}
pd.Series(pickle.load(open(sys.argv[2], "rb")).predict(X)).to_csv(sys.stdout)
"""


def make_python_task(directory: Path, *arguments: object) -> Task:
    """Both sides run from compiled modules, as after `pip install`, whatever the installer was."""
    env = os.environ | {"PYTHONPYCACHEPREFIX": str(directory), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    return partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, env=env)


def write_csv_file(directory: Path, n_rows: int) -> Path:
    X, y = make_raw_table(n_rows, 6, 8)
    path = directory / f"{n_rows}.csv"
    pl.from_pandas(X.assign(label=np.where(y > np.median(y), "a", "b"))).write_csv(path)
    return path


def generate_command_cases(directory: Path) -> Iterator[Case]:
    python = partial(make_python_task, directory)
    hornbeam = partial(python, "-m", "hornbeam")
    files = {n_rows: write_csv_file(directory, n_rows) for n_rows in (*ROW_COUNTS, 1_000_000)}
    model_path, peer_path = directory / "own", directory / "other"
    for n_rows, data in files.items():
        size_label = f"{n_rows:,} rows"
        peers = {"pandas": partial(pd.read_csv, data)}
        yield Case(f"read_table, in process, {size_label}", partial(hb.read_table, data), peers)
        if n_rows <= ROW_COUNT:
            fit = hornbeam("fit", data, "--target", "label", "--model", "forest", "-o", model_path)
            yield Case(
                f"hornbeam fit, {size_label}", fit, {SCRIPT: python("-c", FIT, data, peer_path)}
            )
        if model_path.exists():  # The fit may not be among the selected cases.
            peers = {SCRIPT: python("-c", PREDICT, data, peer_path)}
            yield Case(
                f"hornbeam predict, {size_label}", hornbeam("predict", model_path, data), peers
            )
    if model_path.exists():
        yield Case(
            "hornbeam explain", hornbeam("explain", model_path, files[ROW_COUNT], "--row", 1)
        )
        page = directory / "report.html"
        fit = ("fit", files[ROW_COUNT], "--target", "label", "--model", "forest", "-o", model_path)
        scripts = {f"{SCRIPT}, fit only": FIT, f"{SCRIPT}, inspected": FIT_AND_INSPECT}
        peers = {
            peer: python("-c", code, files[ROW_COUNT], peer_path) for peer, code in scripts.items()
        }
        yield Case("hornbeam fit --report", hornbeam(*fit, "--report", page), peers)
        yield Case(
            "hornbeam report", hornbeam("report", model_path, files[ROW_COUNT], "--output", page)
        )


def generate_cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        python = partial(make_python_task, directory)
        # These compile the modules.
        python("-m", "hornbeam", "demo", "--output", directory)()
        python(
            "-c",
            "import sklearn.inspection\n" + FIT,
            write_csv_file(directory, 150),
            directory / "other",
        )()
        yield Case("import hornbeam", python("-c", "import hornbeam"))
        script, peer_script = (f"from {module} import RandomForestRegressor" for module in MODULES)
        yield Case("import a forest", python("-c", script), {SKLEARN: python("-c", peer_script)})
        yield Case("hornbeam --help", python("-m", "hornbeam", "--help"))
        yield from generate_command_cases(directory)
