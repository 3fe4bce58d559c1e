"""The estimators pass scikit-learn's estimator checks and work in its meta-estimators."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hornbeam as hb

REGRESSORS = [
    hb.RandomForestRegressor(10, random_state=0),
    hb.ExtraTreesRegressor(10, random_state=0),
    hb.DecisionTreeRegressor(random_state=0),
]
CLASSIFIERS = [
    hb.RandomForestClassifier(10, random_state=0),
    hb.ExtraTreesClassifier(10, random_state=0),
    hb.DecisionTreeClassifier(random_state=0),
    hb.OneRClassifier(),
]


def get_class_name(model):
    return type(model).__name__


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS, ids=get_class_name)
def test_estimator_checks(model):
    results = check_estimator(model, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if getattr(model, "bootstrap", False):
        # Bootstrap samples of weighted rows and of repeated rows differ, as in scikit-learn.
        for layout in ("dense", "sparse"):
            failed.pop(f"check_sample_weight_equivalence_on_{layout}_data", None)
    assert len(results) > 50
    assert failed == {}


@pytest.mark.parametrize("model", REGRESSORS, ids=get_class_name)
def test_regressors_in_meta_estimators(model):
    X, y = make_regression(150, 5, n_informative=2, shuffle=False, random_state=3)
    pipeline = make_pipeline(StandardScaler(), model)
    depth = f"{get_class_name(model).lower()}__max_depth"
    assert GridSearchCV(pipeline, {depth: [1, 8]}, cv=2).fit(X, y).best_params_ == {depth: 8}
    assert RFE(model, n_features_to_select=2).fit(X, y).support_[:2].all()
    assert not SelectFromModel(model).fit(X, y).get_support()[2:].any()
    assert BaggingRegressor(model, 3, random_state=0).fit(X, y).score(X, y) > 0.8

    fitted = clone(model).fit(X, y)
    assert permutation_importance(fitted, X, y, n_repeats=1).importances_mean.argmax() < 2
    curve = partial_dependence(fitted, X, [0], grid_resolution=4).average[0]
    assert curve[-1] > curve[0]

    incomplete = np.column_stack([X[:, 0], X[:, 0]])
    incomplete[::10, 1] = np.nan
    imputed = IterativeImputer(model, max_iter=3, tol=1).fit_transform(incomplete)
    assert np.abs(imputed[:, 1] - X[:, 0]).mean() < 0.05


@pytest.mark.parametrize("model", CLASSIFIERS, ids=get_class_name)
def test_classifiers_in_meta_estimators(model):
    X, y = make_classification(200, 5, n_clusters_per_class=1, class_sep=2, random_state=0)
    assert CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y) > 0.9
    assert AdaBoostClassifier(model, n_estimators=3).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("output_count", [1, 2])
@pytest.mark.parametrize("tree_class", [hb.DecisionTreeRegressor, hb.DecisionTreeClassifier])
def test_tree_structure_applies_and_predicts_as_in_sklearn(
    tree_class, output_count, classification_data
):
    X, y = (
        classification_data[0].astype(np.float32),
        np.column_stack([classification_data[1], classification_data[1] % 2]),
    )
    model = tree_class(max_depth=3).fit(X, y[:, :output_count].squeeze())
    expected = model.to_sklearn().tree_
    np.testing.assert_array_equal(model.tree_.split_kind, expected.split_kind, strict=True)
    np.testing.assert_array_equal(model.tree_.apply(X), expected.apply(X))
    np.testing.assert_array_equal(model.tree_.predict(X), expected.predict(X), strict=True)


def test_is_categorical_marks_unordered_columns():
    X, y = {"size": [1, 2, 3], "store": [7, 8, 7], "town": ["a", "b", "a"]}, [1, 2, 3]
    model = hb.RandomForestRegressor(2, categorical_features=["store"])
    assert model.fit(X, y).is_categorical_.tolist() == [False, True, True]
    assert hb.RandomForestRegressor(2).fit({"size": X["size"]}, y).is_categorical_ is None
