"""Predictions for a non-negative target are clipped at 0 on every prediction path."""

import pickle

import numpy as np
import onnxruntime
import pytest
import treelite

import hornbeam as hb

MODELS = {
    "boosting": lambda: hb.GradientBoostingRegressor(
        40, learning_rate=0.3, max_depth=2, random_state=0
    ),
    "auto_forest": lambda: hb.AutoForestRegressor(30, random_state=0),
}


def make_counts(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 5)).astype(np.float32)
    return X, rng.poisson(10 * np.maximum(X.sum(axis=1), 0)).astype(float)


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]().fit(*make_counts(0))


def test_predictions_are_clipped_at_zero(model, tmp_path):
    X, _ = make_counts(1)
    predictions = model.predict(X)
    assert predictions.min() == 0
    assert model.predict(X[[predictions.argmin()]])[0] == 0
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(hb.load(tmp_path / "model").predict(X), predictions)
    if isinstance(model, hb.AutoForestRegressor):
        assert np.nanmin(model.oob_prediction_) == 0
    else:
        np.testing.assert_array_equal(list(model.staged_predict(X))[-1], predictions)


@pytest.mark.parametrize("name", MODELS)
def test_only_rows_of_positive_weight_determine_clipping(name):
    X, y = make_counts(0)
    y[0] = -1
    assert MODELS[name]().fit(X, y).predict(X).min() < 0
    assert MODELS[name]().fit(X, y, y >= 0).predict(X).min() == 0


@pytest.mark.parametrize("method", ["shap", "path"])
def test_contributions_sum_to_the_clipped_prediction(model, method):
    X = make_counts(1)[0][:60]
    explanation, expected = hb.explain(model, X, method), model.predict(X)
    assert (expected == 0).any()
    np.testing.assert_allclose(explanation.prediction, expected, atol=1e-9)
    np.testing.assert_allclose(explanation.base + explanation.values.sum(1), expected, atol=1e-9)


def test_exports_clip_or_raise(model):
    X, _ = make_counts(1)
    expected = model.predict(X)
    exported = pickle.loads(pickle.dumps(model.to_sklearn()))
    np.testing.assert_allclose(exported.predict(X), expected, atol=1e-9)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X.astype(float)})[0], expected, atol=1e-9)
    with pytest.raises(ValueError, match="allow_negative=True"):
        model.to_treelite()
    scores = treelite.gtil.predict(model.to_treelite(allow_negative=True), X.astype(float))
    np.testing.assert_allclose(np.maximum(scores.ravel(), 0), expected, atol=1e-9)
