"""Functions and commands that have no meaning for an unsupervised model say so."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam._cli._main import main

X = np.random.default_rng(0).normal(size=(40, 2))
MODELS = {
    "an isolation forest": hb.IsolationForest(3).fit(X),
    "an imputer": hb.ForestImputer(3).fit(X),
}
CALLS = {
    "evaluate": lambda model: hb.evaluate(model, X, X[:, 0]),
    "score_curve": lambda model: hb.score_curve(model, X, X[:, 0]),
    "importance": lambda model: hb.importance(model, X, X[:, 0]),
    "select_features": lambda model: hb.select_features(model, X, X[:, 0]),
    "threshold_curve": lambda model: hb.threshold_curve(model, X, X[:, 0]),
    "report": lambda model: hb.report(model, X, X[:, 0]),
    "tune": lambda model: hb.tune(model, X, X[:, 0]),
    "partial_dependence": lambda model: hb.partial_dependence(model, X, 0),
    "neighbors": lambda model: hb.neighbors(model, X, X),
    "shift": lambda model: hb.shift(model, X),
    "view_tree": hb.view_tree,
    "merge": lambda model: hb.merge([model, model]),
    "dask.fit": lambda model: hb.dask.fit(model, X, X[:, 0]),
}


@pytest.mark.parametrize("model_name", MODELS)
@pytest.mark.parametrize("function", CALLS)
def test_function_is_refused(function, model_name):
    with pytest.raises(
        hb.UnsupportedModelError, match=f"{function} has no meaning for {model_name}"
    ):
        CALLS[function](MODELS[model_name])


def test_exports_and_explanations_are_refused():
    for method in ("to_encoder", "to_sklearn", "to_treelite", "to_onnx"):
        with pytest.raises(hb.UnsupportedModelError, match=f"{method} has no meaning"):
            getattr(MODELS["an isolation forest"], method)()
    with pytest.raises(hb.UnsupportedModelError, match="explain has no meaning for an imputer"):
        hb.explain(MODELS["an imputer"], X)
    with pytest.raises(hb.UnsupportedModelError, match="predict has no meaning for an imputer"):
        hb.dask.predict(MODELS["an imputer"], X)


@pytest.mark.parametrize("model_name", MODELS)
@pytest.mark.parametrize("command", ["predict", "explain", "report"])
def test_command_is_refused(command, model_name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    MODELS[model_name].save("model.hornbeam")
    np.savetxt("rows.csv", X, delimiter=",")
    options = {"explain": ["--row", "1"], "report": ["--output", "report.html"]}.get(command, [])
    assert main([command, "model.hornbeam", "rows.csv", *options]) == 1
    assert f"{command} has no meaning for {model_name}" in capsys.readouterr().err
