"""The statistical test for overlap between two sets of row hashes."""

import numpy as np
import pytest

from hornbeam._inspection._overlap import Overlap, classify_overlap


@pytest.mark.parametrize("exponent", [1.05, 1.2, 1.5])
def test_overlap_is_never_misclassified_over_seeds(exponent):
    for seed in range(20):
        hashes = np.random.default_rng(seed).zipf(exponent, 1500).astype(np.uint64)
        training, test = hashes[:1000], hashes[1000:]
        assert classify_overlap(training, test) is Overlap.NONE
        assert classify_overlap(training, training[:400]) is Overlap.ALL_MATCHES
        assert classify_overlap(training, hashes) is Overlap.TRAINING_SET
        assert classify_overlap(training, test[test < 30]) is not Overlap.ALL_MATCHES
        assert classify_overlap(training, training[:10]) is not Overlap.NONE


def test_overlap_with_a_duplicated_training_set():
    training = np.arange(400, dtype=np.uint64).repeat(2)
    assert classify_overlap(training, training[::2]) is Overlap.ALL_MATCHES
    assert classify_overlap(training, training[:40]) is Overlap.ALL_MATCHES
    assert classify_overlap(training, training + np.uint64(400)) is Overlap.NONE
