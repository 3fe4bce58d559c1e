"""The printed form of an explanation of one row."""

import numpy as np
import pytest

import hornbeam as hb


@pytest.mark.parametrize("class_count", [None, 2, 3])
def test_one_row_lists_the_largest_contributions_and_sums_the_others(class_count):
    X = np.random.default_rng(0).normal(size=(200, 40))
    if class_count is None:
        model = hb.RandomForestRegressor(10, random_state=0).fit(X, X[:, 30])
    else:
        labels = np.digitize(X[:, 30], [0, 1][: class_count - 1])
        model = hb.RandomForestClassifier(10, max_features=20, random_state=0).fit(X, labels)
    explanation = hb.explain(model, X[[X[:, 30].argmax()]])
    title, _, *lines = repr(explanation).splitlines()
    assert len(lines) == 13
    assert lines[0].startswith("x30") and lines[-1].startswith("28 other columns")
    values = np.array([float(line.split()[-1]) for line in lines])
    assert (np.diff(np.abs(values[:-1])) <= 0).all()
    expected = np.ravel(explanation.prediction - explanation.base)[-1]
    assert values.sum() == pytest.approx(expected, abs=2e-3)
    assert class_count is None or f"P({class_count - 1})" in title
    assert len(explanation["contribution"]) == 40 * (class_count or 1)
