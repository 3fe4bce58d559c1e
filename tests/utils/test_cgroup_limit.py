"""The memory limit of the process's cgroup, mocked in a private mount namespace."""

import shutil
import subprocess
import sys

import pytest

UNSHARE = ["unshare", "--map-root-user", "--mount"]
# `exec` keeps the process id, so Python sees the mocked files as its own.
SHELL_SCRIPT = """
mount --bind cgroup /proc/$$/cgroup && mount --bind mountinfo /proc/$$/mountinfo || exit 77
exec "$@"
"""
PROGRAM = """
from hornbeam._utils._memory import check_memory
check_memory(100_000_000, "a small table")
check_memory(10**13, "a large table")
"""


def can_unshare():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode == 0


@pytest.mark.skipif(not can_unshare(), reason="needs unprivileged mount namespaces")
@pytest.mark.parametrize("limited_cgroup", ["job/step", "job"])
def test_the_limit_of_the_own_or_a_parent_cgroup_is_respected(tmp_path, limited_cgroup):
    root = tmp_path / "hierarchy"
    for directory in (root, root / "job", root / "job/step"):
        directory.mkdir()
        (directory / "memory.max").write_text("max\n")
        (directory / "memory.current").write_text("250000000\n")
        (directory / "memory.stat").write_text("anon 50000000\nfile 200000000\n")
        (directory / "memory.swap.current").write_text(f"{2**62}\n")
    (root / limited_cgroup / "memory.max").write_text("300000000\n")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    (tmp_path / "mountinfo").write_text(f"30 20 0:26 / {root} rw - cgroup2 cgroup2 rw\n")
    command = [*UNSHARE, "sh", "-c", SHELL_SCRIPT, "sh", sys.executable, "-c", PROGRAM]
    child = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    if child.returncode == 77:
        pytest.skip("needs bind mounts in /proc")
    assert "a large table would need" in child.stderr
    assert "250 MB is available (cgroup limit: 300 MB)" in child.stderr
