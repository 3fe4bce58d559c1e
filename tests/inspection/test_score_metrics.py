"""Ranking metrics and callables as `metric`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import hornbeam as hb
from hornbeam._metrics import compute_mean_and_stderr
from hornbeam._model._score_metrics._resolve import resolve_metric

CLASSES = np.array(["no", "yes"])
AVERAGE_PRECISION = partial(metrics.average_precision_score, pos_label="yes")
F1 = partial(metrics.f1_score, pos_label="yes")


def make_data(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, CLASSES[(2 * X[:, 1] + rng.normal(size=row_count) > 1.5).astype(int)]


def make_scores(rng, row_count):
    y = (rng.random(row_count) < 0.3).astype(np.uint32)
    scores = (1 / (1 + np.exp(rng.normal(size=row_count) - y))).round(2)
    return y, np.column_stack([1 - scores, scores])


def compute_mean_difference(y_true, y_pred):
    return y_pred[y_true == "yes"].mean() - y_pred[y_true == "no"].mean()


@pytest.mark.parametrize(
    ("option", "function", "takes_labels", "is_maximized"),
    [
        ("auc", metrics.roc_auc_score, False, True),
        ("average_precision", AVERAGE_PRECISION, False, True),
        (metrics.roc_auc_score, metrics.roc_auc_score, False, True),
        (metrics.log_loss, metrics.log_loss, False, False),
        (F1, F1, True, True),
        ("f1", F1, True, True),
        ("recall", partial(metrics.recall_score, pos_label="yes"), True, True),
        ("balanced_accuracy", metrics.balanced_accuracy_score, True, True),
        (metrics.f1_score, F1, True, True),
        (metrics.average_precision_score, AVERAGE_PRECISION, False, True),
        (metrics.zero_one_loss, metrics.zero_one_loss, True, False),
        (metrics.get_scorer("roc_auc"), metrics.roc_auc_score, False, True),
        (metrics.make_scorer(metrics.f1_score, pos_label="yes"), F1, True, True),
    ],
)
def test_weighted_score_matches_scikit_learn(option, function, takes_labels, is_maximized):
    (y, predicted), weights = make_scores(np.random.default_rng(0), 200), np.arange(1.0, 201)
    metric = resolve_metric(option, y, weights, CLASSES)
    y_pred = CLASSES[predicted.argmax(axis=1)] if takes_labels else predicted[:, 1]
    mean_loss = np.average(metric.compute_losses(y, predicted), weights=weights)
    expected = function(CLASSES[y], y_pred, sample_weight=weights)
    assert metric.to_score(mean_loss) == pytest.approx(expected)
    assert metric.higher_is_better == is_maximized


@pytest.mark.parametrize(
    ("option", "copy_count"), [("auc", 1), ("average_precision", 1), (compute_mean_difference, 4)]
)
def test_standard_error_matches_the_spread_over_samples(option, copy_count):
    rng, results = np.random.default_rng(0), []
    clusters = np.arange(250).repeat(copy_count)
    for _ in range(150 if callable(option) else 600):
        y, predicted = (values[clusters] for values in make_scores(rng, 250))
        weights = np.ones(len(y))
        metric = resolve_metric(option, y, weights, CLASSES).bind_rows(weights, clusters, ())
        cluster_means = metric.compute_losses(y, predicted).reshape(250, -1).mean(axis=1)
        results.append(compute_mean_and_stderr(cluster_means, np.ones(250)))
    means, stderrs = np.transpose(results)
    assert stderrs.mean() == pytest.approx(means.std(), rel=0.2)


def compute_accuracy(y_true, y_pred):
    return np.mean(y_true == y_pred)


def compute_absolute_error(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


@pytest.mark.parametrize("family", ["RandomForest", "AutoForest", "GradientBoosting"])
def test_score_curve_of_a_callable_equals_that_of_the_core(family, sales_data):
    X, y = (values[:200] for values in sales_data)
    for task, targets, name, function in (
        ("Regressor", y, "mae", compute_absolute_error),
        ("Classifier", np.digitize(y, [2, 5]), "accuracy", compute_accuracy),
        ("Classifier", y > 4, "accuracy", compute_accuracy),
    ):
        model = getattr(hb, family + task)(n_estimators=6, random_state=0).fit(X, targets)
        actual, expected = (hb.score_curve(model, X, targets, metric=m) for m in (function, name))
        assert_allclose(actual.score, expected.score)


def test_long_score_curve_is_sampled_and_ends_at_the_evaluation(classifier_and_data):
    _, X, y = classifier_and_data
    model = hb.RandomForestClassifier(110, max_depth=2, random_state=0).fit(X[:100], y[:100])
    curve = hb.score_curve(model, X[:100], y[:100], metric="auc")
    assert (len(curve.trees), curve.trees[-1]) == (100, 110)
    assert curve.score[-1] == pytest.approx(hb.evaluate(model, X[:100], y[:100]).metrics["auc"])


@pytest.mark.parametrize("method", ["permutation", "drop_column"])
@pytest.mark.parametrize("metric", ["auc", "average_precision", compute_mean_difference])
@pytest.mark.parametrize("estimator", [hb.RandomForestClassifier, hb.GradientBoostingClassifier])
def test_importance_finds_only_the_informative_column(estimator, metric, method):
    X, y = make_data(400, 0)
    model = estimator(n_estimators=20, random_state=0).fit(X, y)
    result = hb.importance(model, X, y, method, metric=metric)
    assert result.significant_features == ["x1"]
    assert result.measure.startswith("decrease in")


def test_permuting_the_only_informative_column_lowers_auc_to_chance():
    model, (X, y) = (
        hb.RandomForestClassifier(random_state=0).fit(*make_data(400, 0)),
        make_data(2000, 1),
    )
    expected = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1]) - 0.5
    result = hb.importance(model, X, y, metric="auc")
    assert result.importance[0] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("metric", ["auc", compute_mean_difference])
def test_selection_and_tuning_optimize_the_metric(metric):
    X, y = make_data(400, 0)
    model = hb.RandomForestClassifier(20, min_samples_leaf=10, random_state=0).fit(X, y)
    assert "x1" in hb.select_features(model, X, y, metric=metric).features
    result = hb.tune(model, X, y, {"min_samples_leaf": [300, 10]}, metric=metric)
    assert result.best_params_ == {"min_samples_leaf": 10}
    predicted = hb.evaluate(result.best_estimator_, X, y).predicted[:, 1]
    function = metrics.roc_auc_score if metric == "auc" else metric
    assert result.best_score_ == pytest.approx(function(y, predicted))


def test_baselines_report_auc():
    result = hb.baselines(*make_data(200, 0), metric="auc")
    assert result.score[0] == pytest.approx(0.5)
    assert result.score[result.model.index("linear")] > 0.85


def test_unusable_metrics_are_rejected(regressor_and_data):
    with pytest.raises(ValueError, match="direction is unknown"):
        hb.importance(*regressor_and_data, metric=lambda y_true, y_pred: 1.0)
    with pytest.raises(TypeError, match="must take sample_weight"):
        hb.importance(
            *regressor_and_data, metric=compute_absolute_error, sample_weight=np.arange(1, 601)
        )
    model, (X, y) = hb.RandomForestClassifier(5).fit(*make_data(99, 0)), make_data(99, 1)
    with pytest.raises(ValueError, match="needs at least two classes"):
        hb.score_curve(model, X[y == "no"], y[y == "no"], metric="auc")
