"""Holm's correction."""

import numpy as np

from hornbeam._inspection._significance import find_significant


def test_holm_correction_steps_down():
    z_scores = np.array([1.0, 2.4, 0.0, 2.25, -9.0])
    stderrs = np.array([1.0, 1.0, 0.0, 1.0, 1.0])
    assert find_significant(z_scores, stderrs, 1e9).tolist() == [False, True, False, True, False]
    assert not find_significant(np.full(5, 2.25), np.ones(5), 1e9).any()
