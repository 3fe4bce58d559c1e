"""Simulated survival times and treatments, whose true curves and effects are known."""

import numpy as np


def make_survival_table(row_count, seed=0):
    """Return `X` and `y`. The hazard is constant in time, and is `exp(X[:, 0])`."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 3))
    event_times, censoring_times = (
        random.exponential(np.exp(-X[:, 0])),
        random.exponential(3, row_count),
    )
    return X, {
        "time": np.minimum(event_times, censoring_times),
        "event": event_times <= censoring_times,
    }


def compute_step_effect(X):
    return 1.0 + 2 * (X[:, 0] > 0.5)


def make_treatment_table(row_count, seed=0, compute_effect=compute_step_effect):
    """Return `X`, `y` and a binary treatment. Column 1 raises both the propensity and `y`."""
    random = np.random.default_rng(seed)
    X = random.random((row_count, 3))
    treatment = random.random(row_count) < 0.2 + 0.6 * X[:, 1]
    return X, 4 * X[:, 1] + compute_effect(X) * treatment + random.normal(size=row_count), treatment
