"""`merge` concatenates forests and preserves each tree's predictions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import hornbeam as hb

SHARDS = [slice(0, 90), slice(90, 3_000), slice(3_000, None)]


@pytest.mark.parametrize("forest_class", [hb.RandomForestRegressor, hb.ExtraTreesRegressor])
def test_shards_with_different_categories_dates_and_column_order(
    forest_class, sorted_table, reload_model
):
    X, y = sorted_table
    X = X.drop(columns="id") if forest_class is hb.ExtraTreesRegressor else X
    tables = [X[SHARDS[0]], X[SHARDS[1]].iloc[:, ::-1], X[SHARDS[2]]]
    models = [
        forest_class(3).fit(table, y[rows]) for table, rows in zip(tables, SHARDS, strict=True)
    ]
    merged = reload_model(hb.merge(models))
    assert merged.n_estimators == len(merged.estimators_) == 9
    assert merged.schema_ == forest_class(1).fit(X, y).schema_
    assert np.array_equal(merged.predict_trees(X), np.hstack([m.predict_trees(X) for m in models]))
    assert not hasattr(merged, "oob_score_")


def test_shards_with_different_classes(sorted_table):
    X, y = sorted_table
    labels = np.array(["low", "mid", "high", "huge"])[np.digitize(y, [1, 3, 9])]
    models = [hb.RandomForestClassifier(2, min_samples_leaf=5).fit(X[r], labels[r]) for r in SHARDS]
    merged = hb.merge(iter(models))
    probabilities = [pd.DataFrame(m.predict_proba(X), columns=m.classes_) for m in models]
    expected = (
        sum(frame.reindex(columns=merged.classes_, fill_value=0) for frame in probabilities) / 3
    )
    assert merged.classes_.tolist() == ["high", "huge", "low", "mid"]
    np.testing.assert_allclose(merged.predict_proba(X), expected, atol=1e-12)


def test_large_integers_with_different_offsets():
    X = np.array([-3, -2, 2**60, 2**60 + 1, 2**62, 2**62 + 1])[:, None]
    models = [
        hb.RandomForestRegressor(1, bootstrap=False).fit(X[start : start + 2], [0, 1])
        for start in (4, 0, 2)
    ]
    assert hb.merge(models).predict_trees(X).sum(axis=1).tolist() == [0, 1, 1, 2, 2, 3]
    float_model = hb.RandomForestRegressor(1, bootstrap=False).fit([[0.1], [0.2]], [0, 1])
    with pytest.raises(ValueError, match="integers beyond"):
        hb.merge([models[0], float_model])


def test_merged_forest_is_not_evaluated_on_its_training_rows(regression_data):
    X, noise = regression_data[0], np.random.default_rng(1).normal(size=300)
    models = [hb.RandomForestRegressor(10, random_state=seed).fit(X, noise) for seed in (0, 1)]
    assert hb.evaluate(hb.merge(models), X, noise).metrics["r2"] < 0.1
    with pytest.warns(UserWarning, match="their trees repeat"):
        hb.merge([models[0], models[0]])


def test_incompatible_forests_raise():
    def fit_forest(columns, y=(0, 1), forest_class=hb.RandomForestClassifier, **options):
        return forest_class(1, **options).fit(pd.DataFrame(columns), list(y))

    first = fit_forest({"a": [1, 2]})
    for other, message in [
        (fit_forest({"b": [1, 2]}), "'b' is in only some"),
        (fit_forest({"a": [1, 2], "b": [1, 2]}), "1 columns, and another has 2"),
        (fit_forest({"a": ["x", "y"]}), "'a' is numeric in one table and categorical in another"),
        (fit_forest({"a": [1, 2]}, "xy"), "cannot be sorted"),
        (fit_forest({"a": [1, 2]}, criterion="entropy"), "different criteria"),
        (fit_forest({"a": [1, 2]}, forest_class=hb.RandomForestRegressor), "one class"),
    ]:
        with pytest.raises(ValueError, match=message):
            hb.merge([first, other])
    with pytest.raises(NotFittedError):
        hb.merge([first, hb.RandomForestClassifier()])
    with pytest.raises(ValueError, match="at least one"):
        hb.merge([])
