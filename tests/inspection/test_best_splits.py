"""`best_splits`, compared with brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb


def compute_entropy(y):
    fractions = np.unique(y, return_counts=True)[1] / len(y)
    return -(fractions * np.log2(fractions)).sum()


IMPURITIES = {
    "std": lambda y: y.std(ddof=1) if len(y) > 1 else 0,
    "squared_error": np.var,
    "absolute_error": lambda y: np.abs(y - np.median(y)).mean(),
    "entropy": compute_entropy,
    "gain_ratio": compute_entropy,
}


@pytest.mark.parametrize("criterion", IMPURITIES)
def test_best_splits_match_brute_force(criterion):
    rng, impurity = np.random.default_rng(0), IMPURITIES[criterion]
    X = rng.integers(12, size=(60, 4))
    y = (X[:, 2] + rng.integers(8, size=60)) // 5

    def score_split(is_left):
        child_impurity = is_left.mean() * impurity(y[is_left]) + (~is_left).mean() * impurity(
            y[~is_left]
        )
        return (
            (compute_entropy(y) - child_impurity) / compute_entropy(is_left)
            if criterion == "gain_ratio"
            else child_impurity
        )

    select_best = max if criterion == "gain_ratio" else min
    expected = [
        select_best(score_split(values <= threshold) for threshold in np.unique(values)[:-1])
        for values in X.T
    ]
    actual = hb.best_splits(X, y, criterion=criterion)
    order = np.argsort(expected)[:: -1 if select_best is max else 1]
    assert actual["feature"] == [f"x{index}" for index in order]
    assert_allclose(actual["score"], np.take(expected, order))
    assert_allclose(score_split(X[:, order[0]] <= actual["threshold"][0]), select_best(expected))


def test_best_splits_refer_to_input_columns():
    days = pd.date_range("2020-01-01", periods=200)
    table = pd.DataFrame({"id": days.astype(str) + "x", "day": days, "port": list("SCQS") * 50})
    actual = hb.best_splits(table, np.where(days.day_of_week > 4, "off", "on"))
    assert_array_equal(actual["feature"], ["day", "port", "id"])
    assert actual["split"][::2] == ["day_weekday ≤ Friday", None]
    assert actual["score"][0] == 0
    assert len(actual.plot().patches) == 2
