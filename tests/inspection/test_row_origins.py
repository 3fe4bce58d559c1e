"""Identification of training rows, including tables whose rows repeat by chance."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, roc_auc_score

import hornbeam as hb


def make_discrete_table(row_count, seed=0):
    """About half of 600 rows equal another, target included."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.geometric(p, row_count) for p in (0.15, 0.4, 0.6, 0.7)])
    return X, (rng.random(row_count) < np.where(X[:, 1] > 1, 0.7, 0.2)).astype(int)


def make_binary_table(row_count, seed, accuracy=0.9):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (row_count, 2))
    return X, X[:, 0] ^ (rng.random(row_count) > accuracy)


@pytest.mark.parametrize("estimator", [hb.RandomForestClassifier, hb.GradientBoostingClassifier])
def test_discrete_test_set_is_scored_as_in_scikit_learn(estimator):
    model = estimator(20, random_state=0).fit(*make_discrete_table(600))
    X, y = make_discrete_table(300, seed=1)
    result, probabilities = hb.evaluate(model, X, y), model.predict_proba(X)[:, 1]
    assert (result.n_train, len(result.rows)) == (0, 300)
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(y, probabilities))
    expected_brier = brier_score_loss(y, probabilities)
    assert hb.score_curve(model, X, y).score[-1] == pytest.approx(expected_brier)
    expected = hb.importance(model, X, y, rows="new")
    assert_allclose(hb.importance(model, X, y).importance, expected.importance)


def test_discrete_training_set_and_its_subsets_are_scored_out_of_bag():
    X, y = make_discrete_table(900)
    model = hb.RandomForestClassifier(40, random_state=0).fit(X[:600], y[:600])
    assert_allclose(hb.evaluate(model, X[:600], y[:600]).predicted, model.oob_decision_function_)
    subset = np.random.default_rng(0).permutation(600)[:100]
    assert hb.evaluate(model, X[subset], y[subset]).n_train == 100
    assert hb.evaluate(model, X, y).n_train == 600
    with pytest.raises(ValueError, match="rows='new'"):
        hb.evaluate(model, X[300:], y[300:])


def test_undecidable_table_raises_until_rows_is_given():
    X, y = make_binary_table(1000, seed=0)
    model = hb.RandomForestClassifier(40, random_state=0).fit(X, y)
    for function in (hb.evaluate, hb.score_curve, hb.importance):
        with pytest.raises(ValueError, match=r"rows='new'.*rows='train'"):
            function(model, X[:200], y[:200])
    assert hb.evaluate(model, X[:200], y[:200], rows="train").n_train == 200
    assert hb.evaluate(model, X[:200], y[:200], rows="new").n_train == 0
    assert hb.evaluate(model, X[::-1], y[::-1]).n_train == 1000


@pytest.mark.parametrize("row_count", [100, 2000, 5000])
def test_reversed_relation_is_scored_as_new(row_count):
    model = hb.GradientBoostingClassifier(20, random_state=0).fit(*make_binary_table(2000, seed=0))
    X, y = make_binary_table(row_count, seed=1, accuracy=0.1)
    assert hb.evaluate(model, X, y).metrics["accuracy"] == pytest.approx(model.score(X, y))
    assert model.score(X, y) < 0.2


@pytest.mark.parametrize("estimator", [hb.RandomForestRegressor, hb.RandomForestClassifier])
def test_merged_forest_matches_rows_of_shards_with_different_encodings(estimator, reload_model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "store": np.tile(list("bac"), 200)})
    y = rng.integers(0, 3, 600)
    train, test = np.arange(450), np.arange(450, 600)
    shards = [train[index::3] for index in range(3)]
    models = [estimator(10, random_state=0).fit(X.iloc[rows], y[rows]) for rows in shards]
    merged = reload_model(hb.merge([hb.merge(models[:2]), models[2]]))
    for rows in (train, train[:200]):
        result = hb.evaluate(merged, X.iloc[rows], y[rows])
        assert result.n_train == len(rows)
        assert result.metrics.get("r2", 0) < 0.05 and result.metrics.get("auc", 0) < 0.6
    metrics = hb.evaluate(merged, X.iloc[test], y[test]).metrics
    expected = merged.score(X.iloc[test], y[test])
    assert metrics.get("r2", metrics.get("accuracy")) == pytest.approx(expected)


def test_model_without_hashes_requires_rows(noise_data):
    model = hb.RandomForestRegressor(5, random_state=0).fit(*noise_data)
    model._state = replace(model._state, fingerprint=None, bags=None)
    with pytest.raises(ValueError, match=r"no hashes.*rows='new'"):
        hb.evaluate(model, *noise_data)
    assert hb.evaluate(model, *noise_data, rows="train").metrics["r2"] < 0.05


def test_rows_parameter_overrides_hash_matching(regressor_and_data):
    model, X, y = regressor_and_data
    assert hb.evaluate(model, X, y, rows="new").metrics["r2"] == pytest.approx(model.score(X, y))
    assert_allclose(hb.evaluate(model, X, y + 1e-9, rows="train").predicted, model.oob_prediction_)
    with pytest.raises(ValueError, match="all 600 training rows"):
        hb.evaluate(model, X[:9], y[:9] + 1, rows="train")
