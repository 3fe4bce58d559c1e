"""Memory checks, against mocked limits and against real resource limits in a subprocess."""

import re
import subprocess
import sys

import numpy as np
import pytest

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils import _memory
from hornbeam._utils._memory import MemoryLimit, check_memory

CHILD_PROGRAM = """
import resource, sys
from pathlib import Path
import numpy as np
import hornbeam as hb

X = np.random.default_rng(0).random((200_000, 4))
y, labels = X.sum(axis=1), np.arange(len(X)) % 1000
regressor = hb.RandomForestRegressor(1000, max_depth=2, n_jobs=1).fit(X[:50], y[:50])
classifier = hb.RandomForestClassifier(2, n_jobs=1).fit(X[:2000], labels[:2000])
tall_X = np.broadcast_to(X[0], (20_000_000, 4))
tall_dates = np.zeros(5_000_000, "M8[s]")
calls = {
    "forest": lambda: hb.RandomForestRegressor(500).fit(X, y),
    "ranking": lambda: hb.DecisionTreeClassifier().fit(tall_X, tall_X[:, 0] > 0),
    "boosting": lambda: hb.GradientBoostingClassifier(n_estimators=5).fit(X, labels),
    "dates": lambda: hb.TableEncoder().fit({"day": tall_dates}),
    "predict_proba": lambda: classifier.predict_proba(X),
    "predict_trees": lambda: regressor.predict_trees(X),
    "threads": lambda: hb.RandomForestRegressor(4, n_jobs=256).fit(X[:5000], y[:5000]),
}

resource_id, field_index = getattr(resource, sys.argv[1]), int(sys.argv[2])
used_bytes = int(Path("/proc/self/statm").read_text().split()[field_index]) * resource.getpagesize()
resource.setrlimit(resource_id, (used_bytes + 400_000_000,) * 2)
for name, call in calls.items():
    try:
        call()
        print(name, "finished")
    except ValueError as error:
        print(name, error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(
    ("resource_name", "statm_index", "flag"), [("RLIMIT_AS", 0, "-v"), ("RLIMIT_DATA", 5, "-d")]
)
def test_oversized_calls_are_rejected_under_a_resource_limit(resource_name, statm_index, flag):
    command = [sys.executable, "-c", CHILD_PROGRAM, resource_name, str(statm_index)]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert child.returncode == 0, child.stderr
    outcomes = dict(line.split(" ", 1) for line in child.stdout.splitlines())
    assert outcomes.pop("threads") == "finished"
    assert len(outcomes) == 6
    for message in outcomes.values():
        assert re.search(rf"would need about [\d.]+ [MG]B .*ulimit {flag}: [\d.]+ [MG]B", message)
    assert "n_estimators=500" in outcomes["forest"]


def test_memory_in_use_counts_against_the_limit(monkeypatch):
    limit = MemoryLimit("test limit", total_bytes=2 * 10**9, used_bytes=15 * 10**8)
    monkeypatch.setattr(_memory, "read_memory_limit", lambda: limit)
    check_memory(5 * 10**8, "the export")
    with pytest.raises(ValueError, match="would need") as raised:
        check_memory(10**9, "the export", "Use fewer trees.")
    assert str(raised.value) == (
        "the export would need about 1.0 GB of memory, but 500 MB is available "
        "(test limit: 2.0 GB). Use fewer trees."
    )


def test_oversized_forest_is_rejected(regression_data, monkeypatch):
    assert _core.get_memory_limit() > 1e8
    monkeypatch.setattr(_core, "read_memory_limit", lambda: ("test limit", 10**8, 0))
    X, y = regression_data
    with pytest.raises(ValueError, match=r"n_estimators=1,000,000 would need about [\d.]+ GB"):
        hb.RandomForestRegressor(10**6).fit(X, y)
    # The upper bound exceeds the limit here too, but the actual trees are small.
    assert hb.RandomForestClassifier(11_000).fit(X, X[:, 0] > 9).oob_score_ == 1


def test_oversized_oob_results_are_rejected():
    ids = np.arange(10**6)
    with pytest.raises(ValueError, match=r"8,000.0 GB.*oob_score=False"):
        hb.RandomForestClassifier().fit(ids[:, None], ids)
