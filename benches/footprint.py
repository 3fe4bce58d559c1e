"""What a default regression forest costs in memory and on disk. The peer saves by pickle."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import hornbeam as hb

from .harness import SKLEARN, Case
from .memory import measure_peak_megabytes
from .problems import ROW_COUNT, ROW_COUNTS, fit_model_pair, make_friedman, make_model_pair


def generate_file_cases(
    size_label: str, model: Any, peer_model: Any, directory: Path
) -> Iterator[Case]:
    model_path, peer_path = directory / "own", directory / "other"

    def dump() -> None:
        peer_path.write_bytes(pickle.dumps(peer_model))

    model.save(model_path)
    dump()
    yield Case(f"save, {size_label}", partial(model.save, model_path), {SKLEARN: dump})
    peers = {SKLEARN: lambda: pickle.loads(peer_path.read_bytes())}
    yield Case(f"load, {size_label}", partial(hb.load, model_path), peers)
    peers = {SKLEARN: partial(pickle.dumps, peer_model)}
    yield Case(f"pickle, {size_label}", partial(pickle.dumps, model), peers)
    peers = {SKLEARN: partial(pickle.loads, peer_path.read_bytes())}
    yield Case(f"unpickle, {size_label}", partial(pickle.loads, pickle.dumps(model)), peers)
    peers = {SKLEARN: lambda: peer_path.stat().st_size / 1e6}
    yield Case(f"file size, {size_label}", lambda: model_path.stat().st_size / 1e6, peers, "MB")


def generate_cases() -> Iterator[Case]:
    model, peers = make_model_pair("RandomForestRegressor")
    X, y = make_friedman(ROW_COUNT)
    task, peer_task = (
        partial(measure_peak_megabytes, partial(m.fit, X, y)) for m in (model, peers[SKLEARN])
    )
    yield Case(f"memory that a fit adds, {ROW_COUNT:,} rows", task, {SKLEARN: peer_task}, "MB")
    with tempfile.TemporaryDirectory() as directory:
        for n_rows in ROW_COUNTS:
            models = fit_model_pair("RandomForestRegressor", *make_friedman(n_rows))
            yield from generate_file_cases(f"{n_rows:,} rows", *models, Path(directory))
