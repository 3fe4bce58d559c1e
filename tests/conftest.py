"""Fixtures shared by all test modules."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb


@pytest.fixture
def regression_data():
    """`(X, y)` with 300 rows and 5 features, of which the first two are informative."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    return X, 3 * X[:, 0] + X[:, 1] ** 2 + rng.normal(scale=0.1, size=300)


@pytest.fixture
def classification_data(regression_data):
    """`regression_data` with its target binned into three classes."""
    X, y = regression_data
    return X, np.digitize(y, [-1, 2])


@pytest.fixture(params=["regression", "classification"])
def forest_and_data(request):
    """`(forest_class, X, y)` for each task."""
    is_regression = request.param == "regression"
    forest_class = hb.RandomForestRegressor if is_regression else hb.RandomForestClassifier
    return forest_class, *request.getfixturevalue(f"{request.param}_data")


@pytest.fixture(scope="session")
def sorted_table():
    """6,000 rows sorted by target, so that row ranges differ in categories, dates and extremes."""
    rng, row = np.random.default_rng(0), np.arange(6_000)
    y = np.sort(rng.gamma(2, 2, len(row)))
    columns = {
        "noisy": np.where(row % 9 == 0, np.nan, y + rng.normal(size=len(row))),
        "shop": [f"s{code}" for code in row // 400 + rng.integers(0, 3, len(row))],
        "late": np.where(row < 2_500, None, rng.choice(["x", "y", "z"], len(row))),
        "day": np.datetime64("2023-12-20")
        + (row // 100 + rng.integers(0, 3, len(row))).astype("m8[D]"),
        "id": rng.integers(-50, 50, len(row)) + np.where(row > 5_995, 2**60, 0),
        "count": pd.array(np.where(row % 1_500 == 7, None, row % 11), "Int64"),
    }
    return pd.DataFrame(columns), y


@pytest.fixture
def reload_model(tmp_path):
    """A function that saves a model to a file and returns the loaded copy."""

    def save_and_load(model):
        model.save(tmp_path / "model.hornbeam")
        return hb.load(tmp_path / "model.hornbeam")

    return save_and_load


@pytest.fixture
def run_python(tmp_path):
    """A function that runs a script in a subprocess, and returns its standard output."""

    def run_script(script, **environment_variables):
        paths = [str(Path(hb.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        python_path = os.pathsep.join(filter(None, paths))
        env = os.environ | {"PYTHONPATH": python_path} | environment_variables
        command = [sys.executable, "-c", textwrap.dedent(script)]
        process = subprocess.run(
            command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run_script
