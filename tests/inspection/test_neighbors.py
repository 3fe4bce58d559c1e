"""`neighbors`: random forest proximity."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


def test_matches_brute_force_proximity(model_and_data):
    model, X, _ = model_and_data
    result, leaves = hb.neighbors(model, X[5:], X[:5], k=3), model.apply(X)
    fractions = (leaves[:5, None] == leaves[None, 5:]).mean(axis=2)
    assert_array_equal(result.indices, np.argsort(-fractions, kind="stable")[:, :3])
    assert_allclose(result.similarity, np.take_along_axis(fractions, result.indices, 1))
