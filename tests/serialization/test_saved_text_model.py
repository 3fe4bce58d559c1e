"""A saved model with a text column keeps its tokens and its predictions."""

import numpy as np
from models.make_text import PATH, collect_outputs
from numpy.testing import assert_allclose

import hornbeam as hb


def test_saved_model_reproduces_its_recorded_outputs():
    model = hb.load(PATH)
    assert model.schema_["note"].kind == "text"
    with np.load(PATH.with_suffix(".npz")) as recorded:
        for key, actual in collect_outputs(model).items():
            assert_allclose(actual, recorded[key], 1e-9, 1e-12, err_msg=key)
