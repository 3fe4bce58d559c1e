"""Inspection of multi-output models."""

import numpy as np
import pytest
from inspection.helpers import predict_response
from numpy.testing import assert_allclose

import hornbeam as hb


def test_multiple_outputs_form_the_last_axis(forest_and_data):
    forest, X, y = forest_and_data
    model = forest(4, random_state=0).fit(X, np.column_stack([y, y[::-1]]))
    expected = predict_response(model, X[:3])
    expected = np.hstack(expected) if isinstance(expected, list) else expected
    result = hb.explain(model, X[:3])
    assert_allclose(result.base + result.values.sum(axis=1), expected, atol=1e-12)
    curves = hb.partial_dependence(model, X, 0, 3).to_pandas()
    assert curves["class"].nunique() == expected.shape[1]
    assert result.classes[-1] in hb.view_tree(model).to_pandas()
    with pytest.raises(ValueError, match="one output"):
        hb.evaluate(model, X, y)
    with pytest.raises(ValueError, match="needs a model of one output, not 2"):
        (model.predict_set if hasattr(model, "classes_") else model.predict_interval)(X)
