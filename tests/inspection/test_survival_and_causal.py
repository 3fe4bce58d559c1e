"""Inspection and reports of survival and causal forests."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from outcome_tables import make_survival_table, make_treatment_table

import hornbeam as hb


@pytest.fixture(scope="module")
def survival():
    X, y = make_survival_table(800)
    return hb.RandomSurvivalForest(30, random_state=0).fit(X, y), X, y


@pytest.fixture(scope="module")
def causal():
    X, y, treatment = make_treatment_table(800)
    return hb.CausalForest(60, random_state=0).fit(X, y, treatment=treatment), X, y


@pytest.fixture(params=["survival", "causal"])
def fitted(request):
    return request.getfixturevalue(request.param)


def test_evaluate_scores_training_rows_out_of_bag(survival):
    model, X, y = survival
    result = hb.evaluate(model, X, y)
    assert result.n_train == 800
    assert result.metrics["concordance"] == model.oob_score_ < model.score(X, y)
    assert result.metrics["integrated_brier"] < 0.85 * result.baseline["integrated_brier"]
    assert len(result.plot(Figure().subplots()).lines) == 8
    unbagged = hb.RandomSurvivalForest(2, bootstrap=False).fit(X, y)
    with pytest.raises(ValueError, match="no out-of-bag rows"):
        hb.evaluate(unbagged, X, y)


@pytest.mark.parametrize("has_ties", [False, True])
def test_brier_score_equals_that_of_the_uncensored_times(survival, has_ties):
    random = np.random.default_rng(1)
    X = random.normal(size=(6000, 3))
    times, censoring_times = random.exponential(np.exp(-X[:, 0])), random.exponential(1.5, 6000)
    if has_ties:
        times, censoring_times = np.ceil(2 * times) / 2, np.ceil(2 * censoring_times) / 2
    y = {"time": np.minimum(times, censoring_times), "event": times <= censoring_times}
    result = hb.evaluate(survival[0], X, y)
    errors = survival[0].predict_survival_function(X, result.times) - (
        times[:, None] > result.times
    )
    assert_allclose(result.brier_scores, (errors**2).mean(axis=0), atol=0.012)
    assert result.metrics["integrated_brier"] == pytest.approx((errors**2).mean(), abs=0.005)


def test_survival_curves_plot_with_literal_labels(survival):
    model, X, _ = survival
    curves = hb.survival_curves(model, X[:2], [2, 1])
    assert_allclose(curves.values, model.predict_survival_function(X[:2], [1, 2]))
    legend = curves.plot(Figure().subplots(), labels=["$x^2$", "_b"]).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [r"\$x^2\$", "_b"]
    assert len(hb.survival_curves(model, X).plot(Figure().subplots()).lines) == 100


def test_importance_finds_only_the_column_that_changes_the_prediction(fitted):
    model, X, y = fitted
    assert hb.importance(model, X, y).significant_features == ["x0"]
    for method in ("shap", "impurity"):
        assert hb.importance(model, X[:50], method=method).feature[0] == "x0"
    with pytest.raises(ValueError, match="metric"):
        hb.importance(model, X, y, metric="r2")


def test_causal_importance_without_training_rows_measures_the_change_in_the_effect(causal):
    X, y, _ = make_treatment_table(300, 1)
    for result in (hb.importance(causal[0], X), hb.importance(causal[0], X, y)):
        assert result.significant is None
        # A permutation moves half of the rows across a step of 2.
        assert result.importance == pytest.approx([2, 0, 0], abs=0.6)


def test_partial_dependence_equals_overwriting_and_predicting(fitted):
    model, X, _ = fitted
    expected = np.transpose(
        [model.predict(np.column_stack([[x] * 800, X[:, 1:]])) for x in (0.2, 0.9)]
    )
    assert_allclose(hb.partial_dependence(model, X, 0, [0.2, 0.9], ice=True).individual, expected)
    result = hb.partial_dependence(model, X, 0, [0.2, 0.9])
    assert_allclose(result.average, expected.mean(axis=0))
    assert result.title in ("Mean risk score by x0", "Mean treatment effect by x0")


@pytest.mark.parametrize("method", ["shap", "path"])
def test_contributions_sum_to_the_prediction(fitted, method):
    model, X, _ = fitted
    explanation = hb.explain(model, X[:20], method)
    assert_allclose(explanation.prediction, model.predict(X[:20]))
    assert_allclose(explanation.base + explanation.values.sum(axis=1), explanation.prediction)
    assert explanation.scale in ("risk score", "treatment effect")


def test_neighbors_and_shift_apply(fitted):
    model, X, _ = fitted
    assert hb.neighbors(model, X, X[:1], k=1).indices.tolist() == [[0]]
    assert hb.shift(model, X + 99).out_of_range.tolist() == [800] * 3


def test_other_functions_have_no_meaning(fitted):
    model, X, y = fitted
    calls = [
        lambda: hb.score_curve(model, X, y),
        lambda: hb.select_features(model, X, y),
        lambda: hb.importance(model, X, y, "drop_column"),
        lambda: hb.view_tree(model),
        lambda: hb.tune(model, X, y),
        lambda: hb.merge([model, model]),
        model.to_sklearn,
    ]
    if isinstance(model, hb.CausalForest):
        calls += [lambda: hb.evaluate(model, X, y), lambda: hb.survival_curves(model, X)]
        calls += [model.to_onnx, model.to_treelite]
    for call in calls:
        with pytest.raises(hb.UnsupportedModelError, match="has no meaning for a"):
            call()


def test_survival_forest_exports_its_risk_score(survival):
    import treelite

    model, X, _ = survival
    assert_allclose(treelite.gtil.predict(model.to_treelite(), X).ravel(), model.predict(X))


def test_survival_report_states_the_out_of_bag_or_validation_concordance(survival):
    model, X, y = survival
    report = hb.report(model, X, y, target="<script>")
    assert report.scores["Out of bag"]["concordance"] == model.oob_score_
    assert f"{model.oob_score_:.3f}" in report.title
    assert "<script>" not in report.html
    assert report.worries == []
    X_new, y_new = make_survival_table(40, 1)
    report = hb.report(model, X, y, valid=(-X_new, y_new))
    assert report.scores["New rows"]["concordance"] == model.score(-X_new, y_new)
    assert [each.kind for each in report.worries] == ["few_events", "weak"]
    with pytest.raises(ValueError, match="time has no meaning"):
        hb.report(model, X, y, time=np.arange(800))


def test_causal_report_claims_heterogeneity_only_if_there_is_any(causal):
    report = hb.report(*causal)
    assert (
        report.scores["Adjusted"]["average_effect"] == causal[0].average_treatment_effect().estimate
    )
    assert "The effect differs" in report.html
    assert "every common cause" in report.html
    X, y, treatment = make_treatment_table(800, 0, lambda X: 2)
    report = hb.report(hb.CausalForest(60, random_state=0).fit(X, y, treatment=treatment), X, y)
    assert "no evidence that the effect differs" in report.html
    naive_effect = y[treatment].mean() - y[~treatment].mean()
    assert report.scores["Baseline"]["average_effect"] == pytest.approx(naive_effect)
