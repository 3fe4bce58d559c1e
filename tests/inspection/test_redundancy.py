"""`redundancy`: correlations and clusters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats.contingency import association

import hornbeam as hb


def test_numeric_columns_use_pairwise_complete_spearman_correlation(sales_data):
    X = (
        sales_data[0]
        .drop(columns="kind")
        .assign(other=lambda X: -X["count"].where(X["noise"] > -1))
    )
    expected = X.assign(sold=X["sold"].astype("int64")).corr("spearman")
    assert_allclose(hb.redundancy(X).correlation, expected, atol=1e-12)


def test_pair_with_few_complete_rows_is_not_clustered():
    X = np.arange(200.0)[:, None].repeat(2, axis=1)
    X[:98, 0] = X[101:, 1] = np.nan
    assert hb.redundancy(X).clusters == [["x0"], ["x1"]]


def test_categorical_columns_use_cramers_v_and_correlation_ratio():
    rng = np.random.default_rng(0)
    a = rng.integers(0, 4, 5000)
    X = pd.DataFrame(
        {"a": a, "b": (a + rng.integers(0, 2, 5000)) % 5, "c": a % 2 + rng.random(5000) * 2}
    )
    result = hb.redundancy(X, categorical_features=["a", "b"]).correlation
    ranks = X["c"].rank()
    assert result[0, 1] == pytest.approx(association(pd.crosstab(X["a"], X["b"])), abs=0.002)
    assert result[0, 2] == pytest.approx(ranks.corr(ranks.groupby(a).transform("mean")), abs=0.002)


def test_transformed_copies_are_clustered_and_identifier_is_not(sales_data):
    X, y = sales_data
    X = X.assign(
        cube=X["size"] ** 3, label=X["kind"].str.upper(), id=X.index.astype(str), constant=1
    )
    result = hb.redundancy(X)
    assert [names for names in result.clusters if len(names) > 1] == [
        ["size", "cube"],
        ["kind", "label"],
    ]
    scores = result.to_pandas().set_index("feature")["predictability"]
    assert scores[["size", "cube", "kind", "label"]].min() > 0.9
    assert scores[["noise", "id"]].max() < 0.1
    model = hb.RandomForestRegressor(10, random_state=0).fit(X, y)
    assert hb.importance(model, X, y, feature_groups=result).feature[0] == "size + cube"
