"""Saved isolation forests and imputers load, and mutated files raise `ValueError` or work."""

import random
from contextlib import suppress

import numpy as np
import pytest
from models.make import DIRECTORY
from models.make_unsupervised import UNSUPERVISED_MODELS, collect_unsupervised_outputs
from serialization.test_saved_models import N_SEEDS, write_mutated_file

import hornbeam as hb


@pytest.mark.parametrize("name", UNSUPERVISED_MODELS)
def test_saved_model_reproduces_its_recorded_outputs(name):
    model = hb.load(DIRECTORY / f"{name}.hornbeam")
    assert model.get_params() == UNSUPERVISED_MODELS[name].get_params()
    actual = collect_unsupervised_outputs(model)
    with np.load(DIRECTORY / f"{name}.npz") as recorded:
        for key, expected in recorded.items():
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual[key], expected, 1e-9, 1e-12, err_msg=key)
            else:
                np.testing.assert_array_equal(actual[key], expected, err_msg=key)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", UNSUPERVISED_MODELS)
def test_mutated_file_is_rejected_or_usable(name, tmp_path):
    path = tmp_path / "crafted.hornbeam"
    for seed in range(N_SEEDS):
        write_mutated_file(name, random.Random(seed), path)
        try:
            model = hb.load(path)
        except ValueError as error:
            assert path.name in str(error)
            continue
        assert type(model) is type(UNSUPERVISED_MODELS[name])
        # A mutated parameter or column name is reported when it is used.
        with suppress(ValueError):
            collect_unsupervised_outputs(model)
