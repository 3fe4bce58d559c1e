"""An AutoEnsemble as an ordinary model: files, inspection, the report and the command."""

import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from models import make_category_pairs
from models.small_ensemble import fit_all_members

import hornbeam as hb
from hornbeam._cli._main import main


@cache
def build_table():
    rng, count = np.random.default_rng(0), 150
    words = rng.choice(["good", "poor", "tea", "late", "box", "red", "cup", "old"], (count, 4))
    X = pl.DataFrame(
        {
            "width": rng.random(count),
            "height": np.where(rng.random(count) < 0.1, np.nan, rng.random(count)),
            "shop": rng.choice(list("abcd"), count),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 99, count).astype("m8[D]"),
            "note": [" ".join(row) for row in words],
        }
    )
    is_a, is_good = (X["shop"] == "a").to_numpy(), X["note"].str.contains("good").to_numpy()
    return X, 4 * X["width"].to_numpy() + 2 * is_a + 2 * is_good + rng.normal(0, 0.8, count)


@pytest.fixture(scope="module", params=[None, [3], [2, 4]], ids=["value", "binary", "multiclass"])
def fitted(request):
    X, y = build_table()
    estimator_class = hb.AutoEnsembleClassifier if request.param else hb.AutoEnsembleRegressor
    y = np.digitize(y, request.param) if request.param else np.maximum(y - 2, 0)
    model = estimator_class(text_features=["note"], random_state=0)
    return fit_all_members(model, X, y, max_rounds=15), X, y


def predict_outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def test_file_pickle_and_single_row_give_the_same_predictions(fitted, tmp_path):
    model, X, _ = fitted
    X = X.with_columns(pl.col("shop").replace("b", "unseen"))
    expected = predict_outputs(model, X)
    model.save(tmp_path / "model.hornbeam")
    for loaded in (hb.load(tmp_path / "model.hornbeam"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(predict_outputs(loaded, X), expected)
        assert loaded.oob_score_ == model.oob_score_
    for index in range(20):
        assert np.array_equal(predict_outputs(model, X.row(index, named=True))[0], expected[index])
        assert np.array_equal(predict_outputs(model, X[index])[0], expected[index])
    assert len(predict_outputs(model, X[:0])) == 0


def test_prediction_in_blocks_changes_no_bit(fitted, monkeypatch):
    model, X, _ = fitted
    expected = predict_outputs(model, X)
    monkeypatch.setattr("hornbeam._model._weighted._ensemble._BLOCK_ROWS", 64)
    assert np.array_equal(predict_outputs(model, X), expected)


def test_inconsistent_members_are_rejected_on_load(fitted):
    ensemble = fitted[0]._state.ensemble
    folds = tuple(replace(fold, weights=fold.weights[1:]) for fold in ensemble.folds)
    with pytest.raises(ValueError, match="members of its ensemble"):
        pickle.loads(pickle.dumps(replace(ensemble, folds=folds)))


def test_leaderboard_lists_each_member(fitted):
    table = fitted[0].leaderboard_.to_polars()
    assert table.columns == ["member", "loss", "weight", "seconds"]
    assert table.height > 5
    assert table["loss"].is_sorted()
    assert table["weight"].sum() == pytest.approx(1)


def test_training_rows_are_evaluated_out_of_fold(fitted):
    model, X, y = fitted
    metrics = hb.evaluate(model, X, y).metrics
    assert metrics.get("r2", metrics.get("accuracy")) == pytest.approx(model.oob_score_)


@pytest.mark.parametrize("method", ["shap", "path"])
def test_contributions_are_by_column_and_sum_to_the_prediction(fitted, method):
    model, X, _ = fitted
    explanation = hb.explain(model, X[:30], method)
    assert explanation.features == X.columns
    totals = explanation.base + explanation.values.sum(axis=1)
    assert totals == pytest.approx(explanation.prediction, abs=1e-9)
    if explanation.classes is not None:
        totals = np.exp(totals / (2 if explanation.scale == "log-odds" else 1))
        totals /= totals.sum(axis=1, keepdims=True)
    assert totals == pytest.approx(predict_outputs(model, X[:30]), abs=1e-9)
    row = X["note"].str.contains("good").arg_max()
    assert "good" in explanation.compute_word_contributions(row)["note"]


@pytest.mark.parametrize("method", ["permutation", "shap", "impurity"])
def test_importance_finds_the_informative_columns(fitted, method):
    model, X, y = fitted
    leading = hb.importance(model, X, y, method, n_repeats=2, max_rows=150).feature
    assert leading[0] in ("width", "note")
    assert method == "impurity" or set(leading[:3]) == {"width", "shop", "note"}


@pytest.mark.parametrize(
    ("name", "grid"), [("width", [0.1, 0.9]), ("shop", ["a", "new"]), ("note", ["good tea", "old"])]
)
def test_partial_dependence_equals_overwriting_the_column(fitted, name, grid):
    model, X, _ = fitted
    expected = [predict_outputs(model, X.with_columns(pl.lit(x).alias(name))) for x in grid]
    result = hb.partial_dependence(model, X, name, grid, ice=True)
    assert result.individual == pytest.approx(np.stack(expected, axis=1))
    assert hb.partial_dependence(model, X, name, grid).average == pytest.approx(result.average)


def test_report_and_shift(fitted, tmp_path):
    model, X, y = fitted
    hb.report(model, X, y).save(tmp_path / "report.html")
    assert type(model).__name__ in (tmp_path / "report.html").read_text()
    assert hb.shift(model, X.with_columns(width=9.0)).to_dict()["feature"][0] == "width"


def test_operations_on_single_trees_explain_why_they_are_unsupported(fitted):
    model, X, y = fitted
    for call in (
        model.to_sklearn,
        model.to_onnx,
        model.to_treelite,
        model.to_encoder,
        lambda: model.apply(X),
        lambda: hb.view_tree(model),
        lambda: hb.neighbors(model, X, X),
        lambda: hb.score_curve(model, X, y),
    ):
        with pytest.raises(hb.UnsupportedModelError, match="combines several models"):
            call()


@pytest.mark.parametrize("flags", [["--time-budget", "60"], ["--time", "day", "--log-target"]])
def test_command_fits_predicts_and_explains(flags, tmp_path, capsys):
    X, y = build_table()
    data, model = str(tmp_path / "data.csv"), str(tmp_path / "model.hornbeam")
    X.drop("note").with_columns(y=np.abs(y))[:38].write_csv(data)
    main(["fit", data, "--target", "y", "--model", "ensemble", "-o", model, "--json", *flags])
    assert json.loads(capsys.readouterr().out)["task"] == "regression"
    main(["predict", model, data, "--interval", "0.8"])
    predictions = pl.read_csv(capsys.readouterr().out.encode())
    assert predictions["prediction"].to_numpy() == pytest.approx(hb.load(model).predict(X[:38]))
    main(["explain", model, data, "--row", "0"])
    assert "width = " in capsys.readouterr().out


def test_results_describe_time_folds():
    days = np.arange(38)
    X, y = {"day": np.datetime64("2020-01-01") + days.astype("m8[D]")}, 1.0 * (days % 7 > 4)
    model = hb.AutoEnsembleRegressor(random_state=0).fit(X, y, time="day")
    assert "19 rows excluded: no fold validates them." in hb.evaluate(model, X, y).notes
    assert "time" not in [worry.kind for worry in hb.report(model, X, y).worries]
    model.fit(X, y)
    assert "time" in [worry.kind for worry in hb.report(model, X, y).worries]


def test_select_features_ranks_the_columns_of_each_refit():
    X = np.random.default_rng(0).random((36, 3))
    model = hb.AutoEnsembleClassifier(random_state=0, n_jobs=1).fit(X, X[:, 1] > 0.5)
    assert "x1" in hb.select_features(model, X, X[:, 1] > 0.5).features


def test_saved_category_pairs_reproduce_their_recorded_predictions():
    model, (X, _) = hb.load(make_category_pairs.PATH), make_category_pairs.make_table()
    assert "boosting on category pairs" in model.leaderboard_.member
    with np.load(make_category_pairs.PATH.with_suffix(".npz")) as recorded:
        assert model.predict(X) == pytest.approx(recorded["predict"], rel=1e-9, abs=1e-12)
