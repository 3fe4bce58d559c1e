"""`select_features(method="boruta")`."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam._data._dataset import Dataset


def select_columns(model, X, y, **options):
    return hb.select_features(model.fit(X, y), X, y, method="boruta", **options)


@pytest.mark.parametrize("model_class", [hb.RandomForestRegressor, hb.DecisionTreeRegressor])
def test_redundant_and_binary_columns_are_selected_and_noise_is_not(model_class):
    rng = np.random.default_rng(0)
    signal, is_member = rng.normal(size=300), rng.random(300) < 0.5
    X = {
        "id": rng.integers(0, 100, 300).astype(str),
        "signal": signal,
        "copy": signal + rng.normal(size=300) / 4,
        "noise": rng.normal(size=300),
        "is_member": is_member,
        "day": np.datetime64("2024-01-01") + rng.integers(0, 300, 300).astype("timedelta64[D]"),
    }
    y = signal + is_member + rng.normal(size=300) / 2
    options = {"n_estimators": 30} if model_class is hb.RandomForestRegressor else {}
    result = select_columns(model_class(random_state=0, **options), X, y)
    assert result.features == ["signal", "copy", "is_member"]
    assert result.p_values[[0, 3, 5]].min() > 0.2
    assert result["feature"][0] == "signal"
    assert len(result.plot(Figure().subplots()).patches) == 6


def test_wide_table_with_random_labels_rarely_selects_a_column():
    rng, counts = np.random.default_rng(0), []
    for _ in range(10):
        X, y = rng.normal(size=(60, 200)), rng.integers(0, 3, 60)
        counts.append(len(select_columns(hb.RandomForestClassifier(30), X, y).features))
    assert np.count_nonzero(counts) <= 1


def test_columns_that_only_identify_a_group_are_not_selected():
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(10)
    X = rng.normal(size=(40, 5))[groups] + rng.normal(size=(400, 5)) / 100
    y = rng.normal(size=40)[groups]
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y, groups=groups)
    assert hb.select_features(model, X, y, method="boruta").features == []


@pytest.mark.parametrize("metric", [None, "auc"])
def test_text_column_is_tested_as_one_column_on_any_thread_count(metric):
    rng = np.random.default_rng(0)
    words = rng.choice(["refund", "tea", "jam", "late", "box", "thanks"], (120, 3))
    X = {"note": [" ".join(row) for row in words], "noise": rng.normal(size=120)}
    y, options = (words == "refund").any(axis=1), {"text_features": ["note"]}
    first, second = (
        select_columns(hb.RandomForestClassifier(10, n_jobs=n_jobs, **options), X, y, metric=metric)
        for n_jobs in (1, 2)
    )
    assert first.features == ["note"]
    assert_array_equal(first.importance, second.importance)


@pytest.mark.parametrize("has_groups", [False, True])
def test_reused_ranks_give_the_same_result_as_new_ranks(monkeypatch, has_groups):
    rng = np.random.default_rng(0)
    X = {
        "value": np.where(rng.random(90) < 0.1, np.nan, rng.normal(size=90)),
        "count": rng.integers(0, 9, 90),
        "color": rng.choice(["red", "green", "blue"], 90),
    }
    y, groups = X["count"] + rng.normal(size=90), rng.integers(0, 30, 90) if has_groups else None
    model = hb.RandomForestRegressor(10, random_state=0).fit(X, y, groups=groups)
    reused, ignored_ranks = hb.select_features(model, X, y, method="boruta"), []
    monkeypatch.setattr(Dataset, "set_ranked_matrix", lambda _, ranks: ignored_ranks.append(ranks))
    expected = hb.select_features(model, X, y, method="boruta")
    assert len(ignored_ranks) == 19
    assert_array_equal(reused.importance, expected.importance)
    assert_array_equal(reused.shadow_importance, expected.shadow_importance)


def test_more_iterations_give_smaller_p_values():
    X, y = [[x] for x in range(50)], range(50)
    assert select_columns(hb.RandomForestRegressor(10), X, y, n_iter=39).p_values == [0.025]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "all"},
        {"n_iter": 30},
        {"n_iter": 5, "method": "boruta"},
        {"tolerance": 0.1, "method": "boruta"},
    ],
)
def test_invalid_options_are_named(regressor_and_data, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        hb.select_features(*regressor_and_data, **options)
