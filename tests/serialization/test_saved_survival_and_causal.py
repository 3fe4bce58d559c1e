"""Saved survival and causal forests load, and mutated files raise `ValueError` or predict."""

import random
from contextlib import suppress

import numpy as np
import pytest
from models.make import DIRECTORY, make_tables
from models.make_survival_and_causal import NAMES, collect_outputs
from numpy.testing import assert_allclose
from serialization.test_saved_models import N_SEEDS, write_mutated_file

import hornbeam as hb


@pytest.mark.parametrize("name", NAMES)
def test_saved_model_reproduces_its_recorded_outputs(name):
    actual = collect_outputs(name, hb.load(DIRECTORY / f"{name}.hornbeam"))
    with np.load(DIRECTORY / f"{name}.npz") as recorded:
        for key, expected in recorded.items():
            assert_allclose(actual[key], expected, 1e-9, 1e-12, err_msg=key)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_mutated_file_is_rejected_or_predicts(name, tmp_path):
    X_test, path = make_tables()[1], tmp_path / "crafted.hornbeam"
    for seed in range(N_SEEDS):
        write_mutated_file(name, random.Random(seed), path)
        with suppress(ValueError):
            model = hb.load(path)
            predict = (
                model.predict_survival_function if name == "survival" else model.predict_interval
            )
            assert len(predict(X_test)) == len(X_test)
