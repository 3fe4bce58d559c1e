"""Token features roll up to their text column in every result."""

import numpy as np
import pytest
from text_table import make_text_table

import hornbeam as hb

X, y = make_text_table(400)
X_NEW, Y_NEW = make_text_table(200, seed=1)
ROW = {"size": 0.0, "note": "w1 w2 REFUND <b>", "shop": "west", "day": X["day"][0]}


@pytest.fixture(scope="module")
def forest():
    return hb.RandomForestRegressor(30, random_state=0).fit(X, y)


def test_importance_ranks_the_text_column_first(forest):
    booster = hb.GradientBoostingRegressor(30, learning_rate=0.3, random_state=0).fit(X, y)
    for model in (forest, booster):
        assert model.feature_importances_.shape == (4,)
        assert model.feature_importances_.argmax() == 1
        assert list(hb.importance(model, X, y).feature[:2]) == ["note", "size"]


def test_permutation_importance_of_text_has_its_known_value(forest):
    result = hb.importance(forest, X_NEW, Y_NEW, metric="r2")
    # Permuting the word adds twice its variance to the squared error.
    assert result.importance[0] == pytest.approx(2 * 9 * 0.24 / Y_NEW.var(), rel=0.25)


def test_selection_keeps_the_text_column(forest):
    assert set(hb.select_features(forest, X, y).features) == {"note", "size"}


@pytest.mark.parametrize("method", ["shap", "path"])
def test_explanation_is_additive_and_names_the_word(forest, method):
    explanation = hb.explain(forest, ROW, method)
    assert explanation.values.shape == (1, 4)
    assert explanation.base + explanation.values.sum() == pytest.approx(forest.predict(ROW)[0])
    assert explanation.format_feature_values()[0, 1].startswith("“refund”")
    word, value = next(iter(explanation.compute_word_contributions()["note"].items()))
    assert word == "refund" and 0.5 < value < 2.2


def test_explanation_of_missing_text(forest):
    explanation = hb.explain(forest, X[:3])
    assert explanation.format_feature_values([0])[0, 1] == "missing"
    assert explanation.compute_word_contributions(0) == {"note": {}}


def test_partial_dependence_needs_a_grid_of_strings(forest):
    with pytest.raises(ValueError, match="column 'note' is text"):
        hb.partial_dependence(forest, X, "note")
    grid = ["w1 thanks", "w1 refund"]
    expected = [forest.predict(X.assign(note=text)).mean() for text in grid]
    assert hb.partial_dependence(forest, X, "note", grid).average == pytest.approx(expected)


def test_drift_detects_new_words_only():
    assert hb.drift(X, X_NEW).auc < 0.6
    changed = X_NEW.assign(note=X_NEW["note"].str.replace("thanks", "cheers"))
    assert hb.drift(X, changed).significant_features == ["note"]


def test_words_predict_a_redundant_column():
    table = X.assign(flag=X["note"].str.contains("refund").astype(float))
    result = hb.redundancy(table)
    assert result.predictability[result.features.index("flag")] > 0.8


def test_splits_name_the_word():
    tree = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert "“refund” in note" in str(hb.view_tree(tree))
    assert "“refund” not in note" in str(hb.best_splits(X, y, criterion="squared_error"))


@pytest.mark.parametrize("is_classification", [False, True])
def test_report_names_the_word(is_classification):
    estimator_class = hb.RandomForestClassifier if is_classification else hb.RandomForestRegressor
    table, target = X.rename(columns={"note": "<i>note"}), y > 1.5 if is_classification else y
    model = estimator_class(20, random_state=0).fit(table, target)
    html = hb.report(model, table, target).html
    assert "has “refund”" in html and "with each word" in html and "<i>note" not in html


def test_export_predicts_the_same(forest):
    encoded = forest.to_encoder().transform(X_NEW)
    exported = forest.to_sklearn(allow_rounding=True)
    np.testing.assert_allclose(exported.predict(encoded), forest.predict(X_NEW))
