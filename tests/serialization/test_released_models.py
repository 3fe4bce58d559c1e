"""Pickles and model files of released versions load, and new pickles hold no private name."""

import enum
import io
import lzma
import pickle
import pickletools
from dataclasses import dataclass
from typing import Annotated

import joblib
import numpy as np
import pytest
import skops.io
from models.make import make_tables
from models.make_released import DIRECTORY, collect_results, predict_csv
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam._serialization._records import StoredAs, dump_fields, load_fields

FIXTURES = sorted(path.stem for path in DIRECTORY.glob("*.xz"))
PICKLES = [filename for filename in FIXTURES if filename.endswith(".pickle")]


class Size(enum.StrEnum):
    LARGE = "large"
    SMALL = "small"


def load_fixture(filename, directory):
    content = lzma.decompress((DIRECTORY / f"{filename}.xz").read_bytes())
    if filename.endswith(".hornbeam"):
        (directory / filename).write_bytes(content)
        return hb.load(directory / filename)
    return joblib.load(io.BytesIO(content)) if "joblib" in filename else pickle.loads(content)


def assert_recorded_results(filename, model):
    name = filename.partition(".")[0]
    actual = collect_results(name, model)
    with np.load(DIRECTORY / f"{name}.npz") as recorded:
        for key in recorded.keys() - {"predict_csv"}:
            if recorded[key].dtype.kind == "f":
                assert_allclose(actual[key], recorded[key], 1e-9, 1e-12, err_msg=key)
            else:
                assert_array_equal(actual[key], recorded[key], err_msg=key)


@pytest.mark.parametrize("filename", FIXTURES)
def test_released_fixture_gives_its_recorded_results(filename, tmp_path):
    assert_recorded_results(filename, load_fixture(filename, tmp_path))


@pytest.mark.parametrize("filename", ["command_line.hornbeam", "command_line.pickle"])
def test_released_model_keeps_its_reading_options(filename, tmp_path):
    load_fixture(filename, tmp_path).save(tmp_path / "model")
    with np.load(DIRECTORY / "command_line.npz") as recorded:
        assert_allclose(predict_csv(tmp_path / "model", tmp_path), recorded["predict_csv"])


@pytest.mark.parametrize("name", ["auto_value", "export_encoder", "subclass", "table_encoder"])
def test_released_pickle_loads_in_a_new_process(name, run_python):
    script = f"""
        import lzma, pickle, sys
        sys.path.append({str(DIRECTORY.parents[1])!r})
        print(type(pickle.load(lzma.open({str(DIRECTORY / f"{name}.pickle.xz")!r}))).__module__)
    """
    assert run_python(script) == ("models.make_released" if name == "subclass" else "hornbeam")


@pytest.mark.parametrize("filename", PICKLES)
def test_new_pickle_holds_only_public_names(filename, tmp_path):
    content = pickle.dumps(load_fixture(filename, tmp_path))
    strings = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    other_libraries = {"_reconstruct", "_frombuffer", "_sklearn_version"}
    assert not {each for each in strings if each.startswith(("hornbeam.", "_"))} - other_libraries
    assert_recorded_results(filename, pickle.loads(content))


@pytest.mark.parametrize("filename", PICKLES)
def test_skops_round_trip(filename, tmp_path):
    content = skops.io.dumps(load_fixture(filename, tmp_path))
    types = skops.io.get_untrusted_types(data=content)
    assert not [name for name in types if name.startswith("hornbeam._")]
    assert_recorded_results(filename, skops.io.loads(content, trusted=types))


def test_pickle_keeps_the_type_of_labels():
    X = make_tables()[0]
    labels = np.array([Size.LARGE, Size.SMALL] * (len(X) // 2), object)
    model = hb.DecisionTreeClassifier().fit(X, labels)
    assert pickle.loads(pickle.dumps(model)).classes_[0] is model.classes_[0]


def test_pickle_gets_defaults_for_parameters_that_it_lacks():
    model = hb.RandomForestRegressor(7)
    del model.max_depth
    assert pickle.loads(pickle.dumps(model)).get_params() == (
        hb.RandomForestRegressor(7).get_params()
    )


def test_stored_names_are_independent_of_identifiers():
    @dataclass
    class Record:
        row_count: Annotated[int, StoredAs("n")]

    @dataclass
    class UnnamedRecord:
        row_count: int

    assert dump_fields(Record(3)) == {"n": 3}
    assert load_fields(Record, {"n": 3}) == Record(3)
    with pytest.raises(TypeError, match="row_count has no StoredAs"):
        dump_fields(UnnamedRecord(3))
