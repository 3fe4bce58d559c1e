"""Saving and loading: round trips, corrupted files and I/O errors."""

import copy
import json
import pickle
import stat
import sys
import zlib

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils._execution import ExecutionContext

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix files")


@pytest.fixture
def path(tmp_path, classification_data):
    """The path of a small saved classifier."""
    X, y = classification_data
    path = tmp_path / "small.hornbeam"
    hb.RandomForestClassifier(2, max_depth=2, random_state=0).fit(X[:20], y[:20]).save(path)
    return path


def replace_file(path, content):
    path.unlink()  # Some file systems flush to disk when a file is truncated.
    path.write_bytes(content)


def append_checksum(body):
    return body + zlib.crc32(body).to_bytes(4, "little")


def test_round_trip_preserves_parameters_predictions_and_attributes(
    forest_and_data, reload_model, tmp_path
):
    forest_class, X, y = forest_and_data
    X[::7, 0] = np.nan
    model = forest_class(4, min_samples_leaf=np.int64(3), max_samples=0.9, random_state=3)
    model.fit(X, y, np.linspace(0, 2, len(X)))
    joblib.dump(model, tmp_path / "joblib")
    copies = [reload_model(model), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for loaded in [*copies, joblib.load(tmp_path / "joblib"), reload_model(copies[0])]:
        assert type(loaded) is forest_class
        assert loaded.get_params() == model.get_params()
        assert_array_equal(loaded.predict_trees(X), model.predict_trees(X))
        for name in ("oob_score_", "oob_counts_", "feature_importances_", "estimators_samples_"):
            assert_array_equal(getattr(loaded, name), getattr(model, name))


def test_a_random_state_and_a_single_tree_can_be_saved(regression_data, reload_model):
    X, y = regression_data
    model = hb.RandomForestRegressor(2, random_state=np.random.RandomState(0)).fit(X, y)
    assert reload_model(model).random_state.rand() == model.random_state.rand()
    assert_array_equal(reload_model(model.estimators_[1]).predict(X), model.predict_trees(X)[:, 1])


@pytest.mark.parametrize("min_samples_leaf", [1, 5, 50])
def test_a_node_takes_at_most_16_bytes(min_samples_leaf, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 40)).astype(np.float32), rng.normal(size=10_000)
    model = hb.RandomForestRegressor(
        8, min_samples_leaf=min_samples_leaf, max_features=1, oob_score=False, random_state=0
    )
    model.fit(X, y).save(tmp_path / "model")
    node_count = (model.apply(X).max(axis=0) + 1).sum()
    metadata_bytes, fingerprint_bytes = 1600, 8 * len(X) + 24 * X.shape[1]
    assert (
        tmp_path / "model"
    ).stat().st_size <= 16 * node_count + metadata_bytes + fingerprint_bytes


def test_truncation_and_bit_flips_are_detected(path):
    content = path.read_bytes()
    for offset in range(0, len(content), 3):
        for corrupted in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 16]) + content[offset + 1 :],
        ):
            replace_file(path, corrupted)
            with pytest.raises(ValueError, match=r"small\.hornbeam"):
                hb.load(path)


def test_corruption_with_a_valid_checksum_is_rejected_or_predicts(path, classification_data):
    body = path.read_bytes()[:-4]
    rejected_count = 0
    for offset in range(len(body)):
        replace_file(
            path,
            append_checksum(
                body[:offset] + bytes([body[offset] ^ 1 << offset % 8]) + body[offset + 1 :]
            ),
        )
        try:
            model = hb.load(path)
        except ValueError as error:
            assert path.name in str(error)
            rejected_count += 1
        else:
            assert model.predict_proba(classification_data[0]).shape == (300, 3)
    assert rejected_count > len(body) / 2


def test_newer_format_version_is_rejected(path):
    body = path.read_bytes()[:-4]
    path.write_bytes(append_checksum(body[:8] + (2).to_bytes(4, "little") + body[12:]))
    with pytest.raises(ValueError, match=r"small\.hornbeam.*version 2.*newer hornbeam"):
        hb.load(path)


def test_other_file_format_is_rejected(path):
    path.write_bytes(pickle.dumps(hb.RandomForestRegressor()))
    with pytest.raises(ValueError, match=r"small\.hornbeam: it is not a hornbeam model"):
        hb.load(path)


@pytest.mark.parametrize(
    "document", [["object", "FutureForest", {}], ["array", "|O", [1], "0"], 7], ids=str
)
def test_document_without_an_estimator_is_rejected(path, document):
    sections = {"0": bytes(8), "model": json.dumps(document).encode()}
    path.write_bytes(_core.dumps(sections, ExecutionContext()))
    with pytest.raises(ValueError, match=r"small\.hornbeam"):
        hb.load(path)


def test_nonexistent_path_raises_file_not_found(path):
    with pytest.raises(FileNotFoundError, match="nonexistent"):
        hb.load(path.parent / "nonexistent")
    with pytest.raises(FileNotFoundError, match="nonexistent"):
        hb.load(path).save(path.parent / "nonexistent" / "model")


@unix_only
def test_failed_save_preserves_the_existing_file(path, regression_data):
    import resource

    original_content, model = path.read_bytes(), hb.RandomForestRegressor(20).fit(*regression_data)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*small\.hornbeam"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == original_content
    assert list(path.parent.iterdir()) == [path]


@unix_only
def test_save_preserves_symlinks_and_permissions(path, regression_data):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o640)
    hb.RandomForestRegressor(1).fit(*regression_data).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert isinstance(hb.load(path), hb.RandomForestRegressor)
