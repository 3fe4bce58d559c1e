"""Task inference."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hornbeam._data._task import infer_task, require_task


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False], "classification"),
        ([0] * 99 + [1], "classification"),
        (np.arange(100) % 10, "classification"),
        ([200] * 50 + [404] * 5 + [500], "classification"),
        ([-1] * 50 + [0] * 5 + [1], "classification"),
        (pd.Series([0] * 50 + [1] * 5 + [2], dtype="category"), "classification"),
        (np.arange(100) % 11, "regression"),
        ([0.5, 1.5] * 50, "regression"),
        ([Decimal("0.5"), Decimal("1.5")] * 50, "regression"),
        ([1, 2, 3, 4], "regression"),
        (np.zeros((10, 2)), "regression"),
    ],
)
def test_unambiguous_target(y, expected):
    assert infer_task(y).task == expected


@pytest.mark.parametrize("mean", [0.1, 1, 3, 6])
def test_counts_require_a_task(mean):
    counts = np.random.default_rng(0).poisson(mean, 1_000).clip(0, 9)
    with pytest.raises(ValueError, match="pass task='regression'"):
        require_task(counts)
