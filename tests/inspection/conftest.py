"""A table with numeric, categorical and date columns, and forests fitted on it."""

import matplotlib
import numpy as np
import pandas as pd
import pytest

import hornbeam as hb

matplotlib.use("agg")


@pytest.fixture(scope="session")
def sales_data():
    """The target depends on `size`, `kind` and `sold`, and not on `noise` or `count`."""
    rng, row_count = np.random.default_rng(0), 600
    days = rng.integers(0, 900, row_count)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "kind": rng.choice(["barn", "flat", "house", None], row_count),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "noise": rng.normal(size=row_count),
            "count": rng.integers(0, 5, row_count),
        }
    )
    y = (
        3 * X["size"].fillna(0)
        + 4 * (X["kind"] == "flat")
        + days / 200
        + rng.normal(size=row_count) / 2
    )
    return X, y.to_numpy()


@pytest.fixture(scope="session")
def regressor_and_data(sales_data):
    return hb.RandomForestRegressor(30, random_state=0).fit(*sales_data), *sales_data


@pytest.fixture(scope="session")
def classifier_and_data(sales_data):
    X, y = sales_data
    labels = np.array(["low", "mid", "top"])[np.digitize(y, [2, 5])]
    return hb.RandomForestClassifier(30, random_state=0).fit(X, labels), X, labels


@pytest.fixture(params=["regressor_and_data", "classifier_and_data"])
def model_and_data(request):
    """A fitted forest, with its `X` and `y`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def noise_data():
    """Targets that are independent of `X`, so that only in-sample scores exceed chance."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(500, 4)), rng.normal(size=500)
