"""`threshold_curve`, and the positive class of `evaluate`."""

from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn import metrics

import hornbeam as hb


def make_data(row_count, seed):
    """The probability of "yes" equals the first column, whose mean is 1/3."""
    rng = np.random.default_rng(seed)
    X = rng.random((row_count, 2)) ** 2
    return X, np.where(rng.random(row_count) < X[:, 0], "yes", "no")


@pytest.fixture(scope="module")
def model():
    forest = hb.RandomForestClassifier(20, min_samples_leaf=100, max_features=2, random_state=0)
    return forest.fit(*make_data(6000, 0))


@pytest.mark.parametrize("label", ["yes", "no"])
def test_rates_and_costs_match_scikit_learn_and_brute_force(model, label):
    (X, y), weights = make_data(300, 1), np.arange(1.0, 301)
    options = {"pos_label": label, "sample_weight": weights}
    curve = hb.threshold_curve(model, X, y, false_positive_cost=2, false_negative_cost=5, **options)
    scores = model.predict_proba(X)[:, int(label == "yes")]
    precision, recall, thresholds = metrics.precision_recall_curve(y, scores, **options)
    assert_allclose(curve.threshold[:-1], thresholds)
    assert_allclose([curve.precision, curve.recall], [precision, recall])
    rates = metrics.roc_curve(y, scores, drop_intermediate=False, **options)[0]
    assert_allclose(curve.false_positive_rate, rates[::-1])
    is_flagged = scores >= curve.threshold[:, None]
    costs = np.average(np.where(y == label, 5 * ~is_flagged, 2 * is_flagged), 1, weights)
    assert_allclose(curve.cost, costs)
    assert curve.best_threshold == curve.threshold[costs.argmin()]
    expected = metrics.recall_score(y, model.predict(X), **options)
    assert hb.evaluate(model, X, y, **options).metrics["recall"] == pytest.approx(expected)


@pytest.mark.parametrize("cost", [0.5, 1, 4])
def test_best_threshold_is_near_the_bayes_threshold(model, cost):
    curve = hb.threshold_curve(model, *make_data(6000, 0), false_negative_cost=cost)
    assert curve.best_threshold == pytest.approx(1 / (1 + cost), abs=0.08)


@pytest.mark.parametrize("estimator", [hb.RandomForestClassifier, hb.DecisionTreeClassifier])
def test_training_rows_with_random_labels_cost_as_much_as_chance(estimator, noise_data):
    X, y = noise_data[0], noise_data[1] > 0
    assert hb.threshold_curve(estimator(random_state=0).fit(X, y), X, y).cost.min() > 0.42


def test_no_row_is_flagged_if_false_negatives_are_free(model):
    X, y = make_data(300, 1)
    curve = hb.threshold_curve(model, X, np.roll(y, 1), false_negative_cost=0)
    assert curve.best_threshold > model.predict_proba(X)[:, 1].max()


def test_display_is_short_and_plots_show_the_curves(model):
    curve = hb.threshold_curve(model, *make_data(300, 1))
    assert len(repr(curve).splitlines()) <= 16 < len(curve.to_polars())
    for kind, values in {"cost": curve.cost, "roc": curve.recall}.items():
        assert_allclose(curve.plot(Figure().subplots(), kind=kind).lines[0].get_ydata(), values)
    assert curve.plot(Figure().subplots(), kind="precision_recall").get_ylabel() == "precision"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_positive_cost": -1}, "false_positive_cost must be"),
        ({"false_negative_cost": np.nan}, "false_negative_cost must be"),
        ({"false_positive_cost": 0, "false_negative_cost": 0}, "both 0"),
        ({"pos_label": "maybe"}, "pos_label must be one of"),
        ({"y": ["no"] * 50}, "none of the 50 scored rows have the label 'yes'"),
    ],
)
def test_invalid_arguments_are_named(model, options, message):
    X, y = make_data(50, 1)
    with pytest.raises(ValueError, match=message):
        hb.threshold_curve(model, X, **{"y": y} | options)


def test_other_tasks_are_rejected(model_and_data):
    with pytest.raises(ValueError, match="two classes"):
        hb.threshold_curve(*model_and_data)
    with pytest.raises(ValueError, match="two classes"):
        hb.evaluate(*model_and_data, pos_label="low")


def test_report_charts_the_minority_class_and_counts_calibration_bins():
    X, y = make_data(400, 0)
    y = np.where((y == "yes") & (X[:, 0] > 0.5), "fraud", "valid")
    model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
    html = hb.report(model, X, y).html
    assert "ROC curve" in html and "Precision-recall curve" in html
    assert "fraud" in html.split("recall of ")[1][:20]
    probabilities = hb.evaluate(model, X, y).predicted[:, 0]
    labels = html.split('<div class="point-labels">')[1].split("</div>")[0]
    assert f">{(probabilities * 5 >= 4).sum()}</span>" in labels


@pytest.mark.parametrize(
    ("rare_label", "frequent_label", "expected"),
    [
        ("churned", "stayed", "churned"),
        ("spam", "ham", "spam"),
        (1, 2, 1),
        (0, 1, 1),
        (False, True, True),
        ("No", "Yes", "Yes"),
    ],
)
def test_all_functions_share_the_default_positive_class(rare_label, frequent_label, expected):
    (X, y), (X_test, y_test) = make_data(300, 0), make_data(200, 1)
    y = np.where((y == "yes") & (X[:, 0] > 0.6), rare_label, frequent_label)
    # The scored rows have other class frequencies than the training rows.
    y_test = np.where((y_test == "yes") & (X_test[:, 0] > 0.5), rare_label, frequent_label)
    model = hb.RandomForestClassifier(5, min_samples_leaf=5, random_state=0).fit(X, y)
    result = hb.evaluate(model, X_test, y_test)
    assert result.pos_label == hb.threshold_curve(model, X_test, y_test).pos_label == expected
    recall = metrics.recall_score(y_test, model.predict(X_test), pos_label=expected)
    assert result.metrics["recall"] == pytest.approx(recall)
    bound_metric = partial(metrics.average_precision_score, pos_label=expected)
    for metric in ("average_precision", metrics.average_precision_score, bound_metric):
        score = hb.score_curve(model, X_test, y_test, metric=metric).score[-1]
        assert score == pytest.approx(result.metrics["average_precision"])
    scores = hb.report(model, X_test, y_test).scores["New rows"]
    if expected == rare_label:
        assert scores == pytest.approx(result.metrics)
    else:
        specificity = metrics.recall_score(y_test, model.predict(X_test), pos_label=rare_label)
        assert scores["specificity"] == pytest.approx(specificity)
        assert "recall" not in scores
