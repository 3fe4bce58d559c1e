"""Validation of estimator parameters."""

import numpy as np
import pytest

import hornbeam as hb

VALID_DATA = {"X": np.arange(8.0).reshape(4, 2), "y": [0, 0, 1, 1]}
FOREST_CLASSES = [hb.RandomForestRegressor, hb.RandomForestClassifier]


@pytest.mark.parametrize("forest_class", FOREST_CLASSES)
@pytest.mark.parametrize(
    ("name", "values"),
    {
        "n_estimators": [0, 2.5, "9", 10**12, 10**30],
        "criterion": ["best", None, ["gini"]],
        "max_depth": [0, 1.5],
        "min_samples_split": [1, 1.5, None],
        "min_samples_leaf": [0, np.nan, -0.1],
        "max_features": [0, 1.5, "auto"],
        "max_samples": [0, -0.5, np.inf, 1e30, 10**30, "all"],
        "bootstrap": ["no", None],
        "oob_score": ["yes", None],
        "n_jobs": [0, 1.5],
        "random_state": [-1, "seed", 2**64],
        "verbose": ["loud", -1],
    }.items(),
)
def test_invalid_parameter_error_names_the_parameter(forest_class, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            forest_class(**{name: value}).fit(**VALID_DATA)
