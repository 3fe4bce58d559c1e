"""Out-of-sample scoring of training rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam._inspection._labeled_data import read_labeled_data
from hornbeam._inspection._scoring import score_out_of_sample


def test_clustered_stderr_matches_the_sum_over_groups(noise_data):
    X, y = noise_data
    groups = np.arange(len(y)) % 10
    model = hb.RandomForestRegressor(40, random_state=0).fit(X, y, groups=groups)
    scorer = score_out_of_sample(read_labeled_data(model, X, y, None), "auto")
    metric = scorer.choose_metric("mse")
    mean, stderr = scorer.compute_permutation_importance(metric, [[0]], 2, 0)
    group_means = []
    for group in range(10):
        scorer.weights = (groups == group).astype(float)
        group_means.append(scorer.compute_permutation_importance(metric, [[0]], 2, 0)[0][0])
    assert mean[0] == pytest.approx(np.mean(group_means))
    assert stderr[0] == pytest.approx(np.std(group_means) * np.sqrt(2 / 10))


def test_training_rows_are_scored_out_of_bag_in_any_order(model_and_data, reload_model):
    model, X, y = model_and_data
    order = np.random.default_rng(0).permutation(len(y))
    result = hb.evaluate(reload_model(model), X.iloc[order, ::-1], y[order])
    score = result.metrics.get("r2", result.metrics.get("accuracy"))
    assert (score, result.n_train) == (pytest.approx(model.oob_score_), len(y))
    curve = hb.score_curve(model, X.iloc[order], y[order])
    assert curve.score[-1] == pytest.approx(result.metrics.get("r2", result.metrics.get("brier")))


def test_mixed_table_scores_only_training_rows_out_of_bag(regressor_and_data):
    model, X, y = regressor_and_data
    modified_y = np.where(np.arange(100) < 40, y[:100], y[:100] + 1)
    result = hb.evaluate(model, X[:100], modified_y)
    assert "40 training rows, out of bag, and 60 new rows" in repr(result)
    assert_allclose(result.predicted[:40], model.oob_prediction_[:40])
    assert_allclose(result.predicted[40:], model.predict(X[40:100]))


@pytest.mark.parametrize("params", [{}, {"oob_score": False}, {"bootstrap": False}])
def test_random_targets_score_at_chance(noise_data, params):
    X, y = noise_data
    model = hb.RandomForestRegressor(20, random_state=0, **params).fit(X, y)
    result = hb.evaluate(model, X, y)
    assert result.metrics["r2"] < 0.05
    assert ("cross-validated" in repr(result)) == ("bootstrap" in params)
    assert hb.score_curve(model, X, y).score.max() < 0.05
    assert hb.select_features(model, X, y).score.max() < 0.05
    for method in ("permutation", "drop_column"):
        result = hb.importance(model, X, y, method)
        assert (np.abs(result.importance) < 4 * result.stderr).all()


@pytest.mark.parametrize("bootstrap", [True, False])
def test_refits_do_not_split_groups(noise_data, bootstrap):
    X, y = (np.repeat(part[:100], 5, axis=0) for part in noise_data)
    model = hb.RandomForestRegressor(20, bootstrap=bootstrap, random_state=0)
    model.fit(X, y, groups=np.arange(500) // 5)
    assert hb.evaluate(model, X, y).metrics["r2"] < 0.2
    assert hb.select_features(model, X, y).score.max() < 0.2


def test_rows_without_stored_hashes_are_excluded():
    X, y = np.arange(210_000.0)[:, None], np.random.default_rng(0).normal(size=210_000)
    model = hb.RandomForestRegressor(2, max_samples=100, random_state=0).fit(X, y)
    result = hb.evaluate(model, X, y)
    assert_array_equal(result.rows, np.flatnonzero(model.oob_counts_))
    assert "10,000 other rows excluded" in repr(result)
