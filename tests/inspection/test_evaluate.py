"""`evaluate`: metrics, baseline and confusion matrix."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.datasets import load_diabetes

import hornbeam as hb


def test_probability_matrix_is_not_copied():
    X, y = np.arange(6000.0)[:, None], np.arange(6000) // 6
    model = hb.RandomForestClassifier(4, oob_score=False, random_state=0).fit(X, y)
    tracemalloc.start()
    try:
        result = hb.evaluate(model, X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The matrix itself is allocated by the extension, which tracemalloc does not trace.
    assert peak_bytes < 0.5 * result.predicted.nbytes
    expected = hb.RandomForestClassifier(4, random_state=0).fit(X, y).oob_decision_function_
    assert len(result.rows) < len(y)
    assert np.array_equal(result.predicted, expected[result.rows])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_metrics_match_scikit_learn(classification_data, n_classes):
    X, y = classification_data[0], classification_data[1] % n_classes
    model = hb.RandomForestClassifier(10, min_samples_leaf=4, random_state=0).fit(X[:150], y[:150])
    X, y, weights = X[150:], y[150:], np.arange(1.0, 151)
    result, probabilities = hb.evaluate(model, X, y, sample_weight=weights), model.predict_proba(X)
    scores, options = (
        probabilities[:, 1] if n_classes == 2 else probabilities,
        {"sample_weight": weights},
    )
    expected = {
        "accuracy": model.score(X, y, weights),
        "log_loss": metrics.log_loss(y, probabilities, **options),
        "brier": metrics.brier_score_loss(y, scores, **options),
        "auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **options),
    }
    if n_classes == 2:
        expected["average_precision"] = metrics.average_precision_score(y, scores, **options)
        expected["precision"] = metrics.precision_score(y, model.predict(X), **options)
        expected["recall"] = metrics.recall_score(y, model.predict(X), **options)
    assert result.metrics == pytest.approx(expected)
    for name in ("accuracy", "log_loss", "brier"):
        curve = hb.score_curve(model, X, y, metric=name, **options)
        assert curve.score[-1] == pytest.approx(expected[name])
    assert_array_equal(result.confusion, metrics.confusion_matrix(y, model.predict(X)))
    assert_allclose(
        result.confusion.errors, 1 - metrics.recall_score(y, model.predict(X), average=None)
    )
    assert result.baseline["auc"] == pytest.approx(0.5)


def test_regression_metrics_and_baseline(regressor_and_data):
    model, X, y = regressor_and_data
    result, errors = hb.evaluate(model, X, y), y - model.oob_prediction_
    assert result.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result.metrics["mae"] == pytest.approx(np.abs(errors).mean())
    assert result.baseline["rmse"] == pytest.approx(y.std())


def test_unseen_class_counts_as_error(classifier_and_data):
    model, X, y = classifier_and_data
    labels = np.where(np.arange(len(y)) < 50, "other", y)
    confusion = hb.evaluate(model, X, labels).confusion
    assert (confusion.classes[-1], confusion.errors[-1]) == ("other", 1)
    assert np.isfinite(hb.importance(model, X, labels, metric="log_loss").importance).all()


def test_cross_validated_auc_omits_a_singleton_class(classification_data):
    X, y = classification_data[0], np.minimum(classification_data[1], 1)
    y[0] = 2
    model = hb.GradientBoostingClassifier(10, random_state=0).fit(X, y)
    result = hb.evaluate(model, X, y)
    areas = [metrics.roc_auc_score(y == label, result.predicted[:, label]) for label in (0, 1)]
    assert result.metrics["auc"] == pytest.approx(np.mean(areas))
    assert "The AUC omits 1 of the 3 classes" in repr(result)
    assert "AUC omits" not in repr(hb.evaluate(model, X, y, rows="new"))


@pytest.mark.parametrize("row_count", [300, 200])
def test_oob_auc_omits_a_class_with_one_row(row_count):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = np.where(np.arange(300) == 0, 2, X[:, 0] > 0)
    model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    result = hb.evaluate(model, X[:row_count], y[:row_count])
    assert result.metrics["auc"] > 0.98
    assert "omits 1 of the 3 classes" in result.notes[-1]


def test_the_baseline_r2_of_training_rows_has_no_rounding_error():
    X, y = load_diabetes(return_X_y=True)
    model = hb.RandomForestRegressor(40, random_state=0).fit(X, y)
    assert hb.evaluate(model, X, y).baseline["r2"] == 0
