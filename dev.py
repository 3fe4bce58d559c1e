"""Project tasks. Each does its own set-up, in .venv, and needs only Python 3.14 and Rust.

demo   run `hornbeam demo`: a model, a report and predictions from a sample table
check  run every formatter, linter, type check and test, and build the documentation
docs   build the documentation site in docs/_build
lock   rewrite requirements.lock after a change to the dependencies in pyproject.toml
"""

import argparse
import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
LOCK = "requirements.lock"
SPHINX = ("sphinx", "--fail-on-warning", "--quiet", "--jobs", "auto", "docs", "docs/_build")
PYTHON = str(ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))


def run_command(*command: str) -> None:
    print("+", *command, flush=True)
    # Without cached bytecode, each subprocess of a test would compile its imports again.
    env = os.environ | {"PYO3_PYTHON": PYTHON, "PYTHONDONTWRITEBYTECODE": ""}
    if status := subprocess.call(command, cwd=ROOT, env=env):
        sys.exit(status)


def run_module(*command: str) -> None:
    run_command(PYTHON, "-m", *command)


def create_environment() -> None:
    if not Path(PYTHON).exists():
        venv.create(ROOT / ".venv", with_pip=True)


def install_packages(*packages: str) -> None:
    create_environment()
    run_module(
        "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *packages
    )


def run_demo() -> None:
    install_packages("--constraint", LOCK, "--editable", ".")
    run_module("hornbeam", "demo")


def check_rust() -> None:
    run_command("cargo", "fmt", "--check")
    run_command("cargo", "fmt", "--check", "--manifest-path", "fuzz/Cargo.toml")
    options = ("--quiet", "--locked")
    run_command("cargo", "clippy", *options, "--all-targets", "--all-features", "--", "-Dwarnings")
    run_command("cargo", "test", *options, "--lib")


def lint_python() -> None:
    run_module("ruff", "format", "--check")
    run_module("ruff", "check")
    run_command(str(Path(PYTHON).with_name("lint-imports")), "--no-cache")
    run_module("mypy")
    run_module("mypy.stubtest", "--mypy-config-file", "pyproject.toml", "hornbeam._core")
    run_module(*SPHINX)


def run_checks() -> None:
    create_environment()
    # Downloads, mypy and parts of each build use one core, so the steps overlap.
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(check_rust)]
        install_packages("--requirement", LOCK, "--editable", ".")
        futures.append(executor.submit(lint_python))
        run_module("pytest", "--quiet", "--numprocesses", "auto", "--dist", "loadfile")
        for future in futures:
            future.result()


def build_docs() -> None:
    install_packages("--requirement", LOCK, "--editable", ".")
    run_module(*SPHINX)


def update_lock_file() -> None:
    install_packages("uv")
    sources = ["pyproject.toml", "--all-extras", "--group", "dev"]
    options = ["--universal", "--python-version", "3.14", "--no-header", "--no-annotate"]
    run_module(
        "uv", "pip", "compile", "--quiet", "--upgrade", *sources, *options, "--output-file", LOCK
    )


if __name__ == "__main__":
    tasks = {"demo": run_demo, "check": run_checks, "docs": build_docs, "lock": update_lock_file}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=tasks)
    tasks[parser.parse_args().task]()
