"""Forest parameters and methods, compared with scikit-learn and with the individual trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as hb

# scikit-learn's forests also fail these checks.
EXPECTED_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")],
    "bootstrap samples of weighted rows and of repeated rows differ",
)


@parametrize_with_checks(
    [hb.RandomForestRegressor(5), hb.RandomForestClassifier(5)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy", "log_loss"])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 2},
        {"min_samples_leaf": 25},
        {"min_samples_leaf": 0.1},
        {"min_samples_split": 90},
        {"min_samples_split": 0.4},
    ],
    ids=str,
)
def test_single_tree_without_bootstrap_matches_sklearn(criterion, params, regression_data):
    X, y = regression_data[0].astype(np.float32), regression_data[1]
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, len(X))
    estimator_class, sklearn_class = hb.RandomForestRegressor, tree.DecisionTreeRegressor
    if criterion != "squared_error":
        estimator_class, sklearn_class = hb.RandomForestClassifier, tree.DecisionTreeClassifier
        y = np.digitize(y + rng.normal(scale=3, size=len(y)), [-1, 2])
    params = {"criterion": criterion, "max_features": None, **params}
    model = estimator_class(1, bootstrap=False, **params).fit(X, y, weights)
    reference = sklearn_class(random_state=0, **params).fit(X, y, weights)
    expected = getattr(reference, "predict_proba", reference.predict)(X)
    assert_allclose(model.predict_trees(X)[:, 0], expected, atol=1e-12)
    assert_allclose(model.feature_importances_, reference.feature_importances_, atol=1e-9)


def test_prediction_is_the_mean_of_tree_predictions(forest_and_data):
    forest_class, X, y = forest_and_data
    model = forest_class(7, min_samples_leaf=4).fit(X, y)
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    tree_predictions = np.stack(
        [getattr(estimator, method)(X) for estimator in model.estimators_], axis=1
    )
    assert_array_equal(model.predict_trees(X), tree_predictions)
    assert_allclose(getattr(model, method)(X), tree_predictions.mean(axis=1))
    assert_allclose(model.predict_std(X), tree_predictions.std(axis=1), atol=1e-12)
    assert_array_equal(model.apply(X).T, [estimator.apply(X) for estimator in model.estimators_])


@pytest.mark.parametrize("n_trees", [2, 7])
@pytest.mark.parametrize("n_rows", [0, 1, 20_000])
def test_predict_is_the_argmax_of_predict_proba(classification_data, n_trees, n_rows):
    model = hb.RandomForestClassifier(n_trees, random_state=0).fit(*classification_data)
    X = np.random.default_rng(1).normal(size=(n_rows, 5))
    assert np.array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


def test_predict_log_proba(classification_data):
    model = hb.RandomForestClassifier(5).fit(*classification_data)
    assert_allclose(
        np.exp(model.predict_log_proba(classification_data[0])),
        model.predict_proba(classification_data[0]),
    )


@pytest.mark.parametrize(
    ("max_features", "feature_count"), [("sqrt", 3), ("log2", 3), (0.5, 5), (None, 99)]
)
def test_equivalent_max_features_values_give_equal_predictions(
    max_features, feature_count, regression_data
):
    X, y = np.hstack([regression_data[0], regression_data[0] ** 2]), regression_data[1]
    actual, expected, single_feature = (
        hb.RandomForestRegressor(3, max_features=value, random_state=0).fit(X, y).predict(X)
        for value in (max_features, feature_count, 1)
    )
    assert_array_equal(actual, expected)
    assert (actual != single_feature).any()


def test_random_state_determines_the_model(regression_data):
    def compute_oob_score(seed):
        return hb.RandomForestRegressor(2, random_state=seed).fit(*regression_data).oob_score_

    assert compute_oob_score(1) == compute_oob_score(np.int32(1)) != compute_oob_score(2)
    assert compute_oob_score(np.random.RandomState(1)) == compute_oob_score(
        np.random.RandomState(1)
    )
    assert compute_oob_score(None) != compute_oob_score(None)
