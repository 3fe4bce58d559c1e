"""A short script pays for each imported module, so a fit imports only what it uses."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import hornbeam as hb

FIT_SCRIPT = """
import sys
import hornbeam as hb

X, y = [[0], [1], [2], [3]], [1, 1, 0, 1]
hb.RandomSurvivalForest(3).fit(X, {"time": [4, 3, 2, 1], "event": y}).predict(X)
hb.RandomForestRegressor(3).fit(X, y).predict(X)
hb.GradientBoostingClassifier().fit(X, y).predict(X)
print(*sys.modules)
"""
UNUSED_MODULE_PREFIXES = (
    "hornbeam._export",
    "hornbeam._inspection",
    "hornbeam._model._causal",
    "hornbeam._model._imputer",
    "hornbeam._model._isolation",
    "hornbeam._model._state_record",
    "hornbeam._model._weighted",
)


def run_python(script, stdin=b""):
    return subprocess.check_output([sys.executable, "-c", script], input=stdin).decode()


def test_fit_imports_no_export_or_record_of_another_model():
    modules = run_python(FIT_SCRIPT).split()
    assert "hornbeam._model._state" in modules
    assert [name for name in modules if name.startswith(UNUSED_MODULE_PREFIXES)] == []


@pytest.mark.parametrize("has_log_target", [False, True])
def test_pickle_loads_in_a_process_that_has_registered_no_record(has_log_target):
    model = hb.RandomForestRegressor(3, random_state=0)
    model = hb.LogTargetRegressor(model) if has_log_target else model
    model.fit(np.arange(20)[:, None], np.arange(1, 21))
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).predict([[3]]).item())"
    assert float(run_python(script, pickle.dumps(model))) == model.predict([[3]]).item()
