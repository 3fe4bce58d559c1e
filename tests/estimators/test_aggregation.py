"""Saving, inspection and export of models whose trees are summed or weighted."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import treelite
from sklearn.base import clone, is_classifier
from sklearn.metrics import brier_score_loss
from sklearn.utils.estimator_checks import check_estimator

import hornbeam as hb

MODELS = {
    "prediction": (hb.AutoForestRegressor(30), None),
    "votes": (hb.AutoForestClassifier(30), [-1, 2]),
    "boosted prediction": (hb.GradientBoostingRegressor(20, learning_rate=0.3), None),
    "log-odds": (hb.GradientBoostingClassifier(20, learning_rate=0.3), [1]),
    "softmax score": (hb.GradientBoostingClassifier(20, learning_rate=0.3), [-1, 2]),
}


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2500, 3)).astype(np.float32), columns=["a", "b", "noise"])
    X["level"] = rng.choice(list("pqrs"), 2500)
    y = 3 * X.a + X.b**2 + (X.level == "q") + rng.normal(scale=0.1, size=2500)
    X.loc[::50, "b"] = np.nan
    model, bin_edges = MODELS[request.param]
    y = y.to_numpy() if bin_edges is None else np.digitize(y, bin_edges)
    model = clone(model).set_params(random_state=0).fit(X, y)
    return model, X, y, request.param.removeprefix("boosted ")


def predict_values(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def test_predictions_are_identical_after_saving_and_for_any_n_jobs(case, reload_model):
    model, X, y, _ = case
    expected = predict_values(model, X)
    refits = [clone(model).set_params(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)]
    for equivalent in (reload_model(model), pickle.loads(pickle.dumps(model)), *refits):
        np.testing.assert_array_equal(predict_values(equivalent, X), expected)
    np.testing.assert_array_equal(predict_values(model, X[:1]), expected[:1])


@pytest.mark.parametrize("method", ["shap", "path"])
def test_contributions_sum_to_the_prediction_on_the_reported_scale(case, method):
    model, X, _, scale = case
    result = hb.explain(model, X[:20], method)
    assert result.scale == scale
    np.testing.assert_allclose(
        result.base + result.values.sum(axis=1), result.prediction, atol=1e-9
    )
    if scale == "prediction":
        np.testing.assert_allclose(result.prediction, model.predict(X[:20]))
    elif scale == "votes":
        np.testing.assert_allclose(result.prediction, model.predict_trees(X[:20]).mean(axis=1))
    else:
        scores = result.prediction[:, 1] if scale == "log-odds" else result.prediction
        np.testing.assert_allclose(scores, model.decision_function(X[:20]))
    assert scale == "prediction" or scale in result.title


def test_partial_dependence_matches_brute_force(case):
    model, X, _, _ = case
    expected = np.array([predict_values(model, X.assign(a=value)) for value in (-1.0, 0.5)])
    result = hb.partial_dependence(model, X, "a", [-1.0, 0.5])
    np.testing.assert_allclose(result.average, expected.mean(axis=1))
    curves = hb.partial_dependence(model, X, "a", [-1.0, 0.5], ice=True).individual
    np.testing.assert_allclose(curves, expected.swapaxes(0, 1))


def test_scores_and_importances(case):
    model, X, y, _ = case
    curve = hb.score_curve(model, X, y, rows="new")
    assert len(curve.score) == model.n_estimators_
    if is_classifier(model):
        expected = brier_score_loss(y, model.predict_proba(X), scale_by_half="auto")
    else:
        expected = model.score(X, y)
    assert curve.score[-1] == pytest.approx(expected)
    held_out_metrics = hb.evaluate(model, X, y).metrics
    assert 0.85 < held_out_metrics.get("r2", held_out_metrics.get("accuracy")) < model.score(X, y)
    for method in ("permutation", "impurity", "shap"):
        ranked = hb.importance(model, X, y, method, max_rows=300).feature
        assert ranked[:2] == ["a", "b"]


def test_view_tree_neighbors_and_shift(case):
    model, X, y, _ = case
    tree = hb.view_tree(model, -1)
    assert len(tree.to_pandas()) > 1
    assert tree.to_text()
    assert len(tree.summary().to_pandas()) > 0
    assert hb.neighbors(model, X, X[:5], k=1).to_pandas().shape[0] == 5
    assert len(hb.shift(model, X.assign(a=99.0)).to_pandas()) >= 1
    plt.switch_backend("agg")
    assert tree.plot(max_depth=1).figure
    assert tree.plot_partition(X[:50], y[:50], features=["a", "b"]).figure
    plt.close("all")


def test_merge_rejects_the_model(case):
    with pytest.raises(TypeError, match="random forests or extra trees"):
        hb.merge([case[0], case[0]])


def test_exports_match_the_predictions(case):
    model, X, _, scale = case
    X = X[:200]
    features, expected = (
        np.ascontiguousarray(model.to_encoder().transform(X)),
        predict_values(model, X),
    )
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": features})[-1], expected, atol=1e-12)
    if scale == "votes":
        for export in (model.to_sklearn, model.to_treelite):
            with pytest.raises(ValueError, match="cannot express this model's calibration"):
                export(allow_rounding=True)
        return
    np.testing.assert_allclose(predict_values(model.to_sklearn(), features), expected, atol=1e-12)
    treelite_scores = treelite.gtil.predict(model.to_treelite(), features, nthread=1)[:, 0]
    expected_scores = expected.reshape(200, -1)[:, -treelite_scores.shape[1] :]
    np.testing.assert_allclose(
        treelite_scores, expected_scores, atol=1e-6
    )  # Its softmax is in float32.


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scale", list(MODELS)[:4])
def test_estimator_checks(scale):
    results = check_estimator(MODELS[scale][0], on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # Samples of weighted rows and of repeated rows differ, as in scikit-learn's ensembles.
    assert {name: e for name, e in failed.items() if "weight_equivalence" not in name} == {}
    assert len(results) > 50
