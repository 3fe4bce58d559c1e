"""Model files of the first release load, and mutated files raise `ValueError` or predict."""

import json
import os
import random
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
from models.make import DIRECTORY, MODEL_SPECS, collect_outputs, make_tables
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils._execution import ExecutionContext

N_SEEDS = int(os.environ.get("HORNBEAM_SEEDS", 40))
INVALID_VALUES = [
    *(None, True, -1, 0, 1, 2**30, 2**64, 0.5, "", "0", [], {}),
    *(["list"], ["tuple", 2**40], ["dict"], ["float", "nan"], ["decimal", "x"]),
    *("<u4", "<f8", "<i1", "|b1", "<U1", "|S0", "<M8[x]", "|O", [0], [-1], [-1, 1], [2**40] * 2),
    *(["object", name, {}] for name in ("Model", "Fitted", "Votes", "Popen", "os.system")),
]


@pytest.mark.parametrize("name", MODEL_SPECS)
def test_saved_model_reproduces_its_recorded_outputs(name):
    estimator, target = MODEL_SPECS[name]
    model = hb.load(DIRECTORY / f"{name}.hornbeam")
    assert type(model) is type(estimator)
    actual = collect_outputs(model, target)
    with np.load(DIRECTORY / f"{name}.npz") as recorded:
        for key, expected in recorded.items():
            if expected.dtype.kind == "f":
                assert_allclose(actual[key], expected, 1e-9, 1e-12, err_msg=key)
            else:
                assert_array_equal(actual[key], expected, err_msg=key)


def test_every_estimator_has_a_saved_model():
    estimators = {name for name in hb.__all__ if name.endswith(("Regressor", "Classifier"))}
    assert {type(estimator).__name__ for estimator, _ in MODEL_SPECS.values()} == estimators


def iterate_entries(node):
    """Yield `(container, key)` for every entry of every list and dict in a JSON document."""
    if isinstance(node, list | dict):
        for key in range(len(node)) if isinstance(node, list) else node:
            yield node, key
            yield from iterate_entries(node[key])


def mutate_json(text, rng):
    document = json.loads(text)
    entries = list(iterate_entries(document))
    (node, key), (other, other_key) = rng.choices(entries, k=2)
    if key == "json":
        node[key] = mutate_json(node[key], rng)
    elif rng.random() < 0.1:
        del node[key]
    else:
        copied = json.loads(json.dumps(other[other_key]))
        node[key] = copied if rng.random() < 0.2 else rng.choice(INVALID_VALUES)
    return json.dumps(document)


def write_mutated_file(name, rng, path):
    """Write a fixture with one JSON value or array mutated, and a valid checksum."""
    sections = _core.load(DIRECTORY / f"{name}.hornbeam", ExecutionContext())
    section_name = rng.choice(
        [section_name for section_name, content in sections.items() if isinstance(content, bytes)]
    )
    if section_name == "model" or rng.random() < 0.7:
        sections["model"] = mutate_json(sections["model"], rng).encode()
    else:
        offset, replacement = (
            rng.randrange(len(sections[section_name]) + 1),
            rng.choice([bytes(8), b"\xff" * 8, b"\x7f"]),
        )
        sections[section_name] = (
            sections[section_name][:offset]
            + replacement
            + sections[section_name][offset + len(replacement) :]
        )
    path.unlink(missing_ok=True)
    path.write_bytes(_core.dumps(sections, ExecutionContext()))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MODEL_SPECS)
def test_mutated_file_is_rejected_or_predicts(name, tmp_path):
    X_test, path = make_tables()[1], tmp_path / "crafted.hornbeam"
    for seed in range(N_SEEDS):
        write_mutated_file(name, random.Random(seed), path)
        try:
            model = hb.load(path)
        except ValueError as error:
            assert path.name in str(error)
            continue
        assert type(model) is type(MODEL_SPECS[name][0])
        try:
            attributes = filter(re.compile("[a-z].*_").fullmatch, dir(type(model)))
            assert sum(hasattr(model, attribute) for attribute in attributes) >= 3
            assert len(model.predict(X_test)) == len(X_test)
        except ValueError as error:
            assert re.search("column|n_jobs|max_features", str(error))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"fit":[', '"fit":null,"other":['),
        ('"recipe":null', '"recipe":null,"n_outputs":3'),
        ('"sizes":["array","<f8"', '"sizes":["array","<u8"'),
        ('"row_shape":["tuple"]', '"row_shape":["tuple","text",1000000000000]'),
        (",624,0,0.0]", ",2000000000,0,0.0]"),
    ],
    ids=["unfitted", "unknown field", "wrong dtype", "string in shape", "RNG index out of range"],
)
def test_invalid_record_is_rejected(old, new, regression_data, tmp_path):
    path, model = (
        tmp_path / "crafted",
        hb.RandomForestRegressor(3, random_state=0).fit(*regression_data),
    )
    model.set_params(random_state=np.random.RandomState(0)).save(path)
    sections = _core.load(path, ExecutionContext())
    assert old.encode() in sections["model"]
    sections["model"] = sections["model"].replace(old.encode(), new.encode())
    path.write_bytes(_core.dumps(sections, ExecutionContext()))
    with pytest.raises(ValueError, match=r"cannot load .*crafted"):
        hb.load(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("boosting_value", {"learning_rate": "quick"}),
        ("boosting_value", {"train_score": np.zeros(1000)}),
        ("boosting_flag", None),
        ("auto_label", None),
        ("auto_label", {"chosen": 99}),
        ("auto_label", {"settings": [1], "losses": np.zeros(1), "chosen": 0}),
        ("auto_label", {"settings": [{"depth": 1}], "losses": np.zeros(1), "chosen": 0}),
        ("auto_value", {"corrected_losses": ("a", "b")}),
    ],
)
def test_invalid_history_is_rejected(name, change, tmp_path, monkeypatch):
    model = hb.load(DIRECTORY / f"{name}.hornbeam")
    record = model._state.to_record()
    record = replace(record, history={} if change is None else record.history | change)
    monkeypatch.setattr(type(model._state), "to_record", lambda _: record)
    model.save(tmp_path / "crafted")
    with pytest.raises(ValueError, match=r"cannot load .*crafted"):
        hb.load(tmp_path / "crafted")


def test_huge_category_count_is_rejected_before_an_export_allocates(tmp_path):
    body = (DIRECTORY / "tree_value.hornbeam").read_bytes()[:-4]
    length = int.from_bytes(body[12:20], "little")
    header = body[20:][:length].replace(b'"count":5', b'"count":4000000000')
    body = body[:12] + len(header).to_bytes(8, "little") + header + body[20 + length :]
    (tmp_path / "crafted").write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with pytest.raises(ValueError, match=r"too many (levels|categories)"):
        hb.load(tmp_path / "crafted").to_onnx()
