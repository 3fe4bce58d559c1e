"""Offsets in boosting: fitting, prediction, inspection and the report."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, mean_poisson_deviance, r2_score

import hornbeam as hb

FAST_PARAMS = {"learning_rate": 0.2, "max_depth": 3, "random_state": 0}


def make_claims(row_count, seed=0):
    """Return features, counts, offsets and true rates. Column 1 predicts only the exposure."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(row_count, 2))
    offset, rates = 3 * X[:, 1] + rng.normal(0, 0.5, row_count), np.where(X[:, 0] > 0.5, 2.0, 0.5)
    return X, rng.poisson(rates * np.exp(offset)), offset, rates


@cache
def fit_claims():
    X, y, offset, _ = make_claims(1000)
    return hb.GradientBoostingRegressor(loss="poisson", **FAST_PARAMS).fit(X, y, offset=offset)


def test_poisson_model_predicts_rates_times_exposures():
    model, (X, _, offset, rates) = fit_claims(), make_claims(500, seed=1)
    ratios = model.predict(X) / rates
    # Column 1 changes the exposure twentyfold, and must not change the rate.
    for rows in (*(X > 0.5).T, *(X <= 0.5).T):
        assert ratios[rows].mean() == pytest.approx(1, abs=0.08)
    np.testing.assert_allclose(model.predict(X, offset), model.predict(X) * np.exp(offset))
    np.testing.assert_allclose(list(model.staged_predict(X, offset))[-1], model.predict(X, offset))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_offset_is_equivalent_to_shifting_the_target(loss):
    X, y, offset, _ = make_claims(200)
    offset = np.rint(10 * offset)
    model = hb.GradientBoostingRegressor(5, loss=loss, **FAST_PARAMS)
    expected = model.fit(X, y - offset).predict(X) + offset
    np.testing.assert_allclose(model.fit(X, y, offset=offset).predict(X, offset), expected)


@pytest.mark.parametrize("class_count", [2, 3])
def test_classifier_learns_what_the_offset_omits(class_count):
    rng = np.random.default_rng(0)
    X, offsets = rng.uniform(-1, 1, (4000, 2)), rng.normal(size=(4000, class_count))
    offsets[:, 1] += 20
    truth = softmax(offsets + np.eye(class_count)[1] * (2 * X[:, :1] - 20), axis=1)
    y = (rng.uniform(size=(4000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    offset = offsets[:, 1] - offsets[:, 0] if class_count == 2 else offsets
    model = hb.GradientBoostingClassifier(**FAST_PARAMS)
    model.fit(X[:2000], y[:2000], offset=offset[:2000])
    assert model.train_score_[0] < np.log(class_count)
    X, y, offset, truth = X[2000:], y[2000:], offset[2000:], truth[2000:]
    probabilities, scores = model.predict_proba(X, offset), model.decision_function(X, offset)
    assert np.abs(probabilities - truth).mean() < 0.05
    expected = expit(scores) if class_count == 2 else softmax(scores, axis=1)[:, -1]
    np.testing.assert_allclose(probabilities[:, -1], expected)
    np.testing.assert_allclose(list(model.staged_predict_proba(X, offset))[-1], probabilities)
    metrics = hb.evaluate(model, X, y, offset=offset).metrics
    assert metrics["log_loss"] == pytest.approx(log_loss(y, probabilities))
    assert metrics["accuracy"] == pytest.approx(model.score(X, y, offset=offset))


def test_cross_validation_drops_the_offset_of_a_class_that_a_fold_lacks():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1)), np.r_[0, 1 + np.arange(59) % 2]
    offset = 8 * np.eye(3)[y]
    model = hb.GradientBoostingClassifier(2, **FAST_PARAMS).fit(X, y, offset=offset)
    assert hb.evaluate(model, X, y, offset=offset).metrics["accuracy"] == pytest.approx(59 / 60)


def test_inspection_scores_new_and_training_rows_with_their_offsets():
    model, (X, y, offset, _) = fit_claims(), make_claims(1000, seed=1)
    deviance = mean_poisson_deviance(y, model.predict(X, offset))
    baseline = mean_poisson_deviance(y, np.exp(offset) * y.sum() / np.exp(offset).sum())
    evaluation = hb.evaluate(model, X, y, offset=offset)
    assert evaluation.metrics["poisson_deviance"] == pytest.approx(deviance)
    assert evaluation.baseline["poisson_deviance"] == pytest.approx(baseline)
    assert evaluation.metrics["d2"] == pytest.approx(1 - deviance / baseline)
    assert model.score(X, y, offset=offset) == pytest.approx(r2_score(y, model.predict(X, offset)))
    assert hb.score_curve(model, X, y, offset=offset).score[-1] == pytest.approx(deviance)
    for method in ("permutation", "drop_column"):
        result = hb.importance(model, X, y, method, offset=offset)
        assert result.feature[0] == "x0"
        assert abs(result.importance[1]) < 0.05 * result.importance[0]
    X, y, offset, _ = make_claims(1000)
    cross_validated = hb.evaluate(model, X, y, offset=offset).metrics["poisson_deviance"]
    assert cross_validated == pytest.approx(deviance, rel=0.15)


def test_report_and_explanations_state_the_exposure():
    model, (X, y, offset, _) = fit_claims(), make_claims(300, seed=1)
    report = hb.report(model, X, y, offset=offset)
    assert report.scores["New rows"]["r2"] == pytest.approx(model.score(X, y, offset=offset))
    assert "best constant rate" in report.title
    assert "(exposure)" in report.html
    assert "predicted the target at an exposure of 1" in report.html
    assert hb.explain(model, X).title.endswith("in log units, without the offset")
    with pytest.raises(ValueError, match=r"valid must be \(X, y, offset\)"):
        hb.report(model, X, y, offset=offset, valid=(X, y))


@pytest.mark.parametrize(
    "function",
    [hb.GradientBoostingRegressor.score, hb.evaluate, hb.importance, hb.score_curve, hb.report],
)
def test_scoring_without_the_offset_raises(function):
    X, y, _, _ = make_claims(50)
    with pytest.raises(ValueError, match="fitted with an offset"):
        function(fit_claims(), X, y)


@pytest.mark.parametrize(
    ("offset", "message"),
    [
        ([0.0], r"shape \(1,\), but shape \(2,\)"),
        ([0, -np.inf], "-inf in row 1.*exposure of 0"),
        ([None, 0], "nan in row 0"),
        (["a", "b"], "must hold a number"),
    ],
)
def test_invalid_offset_raises(offset, message):
    with pytest.raises(ValueError, match=f"offset .*{message}"):
        hb.GradientBoostingRegressor().fit([[0], [1]], [1, 2], offset=offset)
