"""Criteria, parameters and attributes of trees and forests have scikit-learn's semantics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.metrics import r2_score, roc_auc_score

import hornbeam as hb

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)).astype(np.float32)
Y = np.exp(X[:, 0] / 2) + X[:, 1] ** 2 + RNG.random(400)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [1.7, 2.7])]
# Unequal weights prevent ties between splits.
WEIGHTS = RNG.uniform(0.5, 2, 400)

GROWTH_LIMITS = [
    {"max_depth": 3},
    {"max_leaf_nodes": 9},
    {"min_impurity_decrease": 0.01},
    {"min_weight_fraction_leaf": 0.1},
    {"ccp_alpha": 0.01},
]


def fit_with_reference(name, y, **parameters):
    """Fit hornbeam's and scikit-learn's tree. `min_samples_leaf` avoids tied partitions."""
    estimator_classes = getattr(hb, name), getattr(tree, name)
    return [
        estimator_class(min_samples_leaf=8, **parameters).fit(X, y, WEIGHTS)
        for estimator_class in estimator_classes
    ]


def assert_same_nodes(model, reference):
    """Compare nodes along each row's decision path, because the node ids differ."""
    paths = model.decision_path(X), reference.decision_path(X)
    assert_array_equal(paths[0].indptr, paths[1].indptr)
    for name in ("value", "impurity", "n_node_samples", "weighted_n_node_samples", "feature"):
        actual, expected = getattr(model.tree_, name), getattr(reference.tree_, name)
        assert_allclose(
            actual[paths[0].indices], expected[paths[1].indices], atol=1e-9, err_msg=name
        )
    assert (model.get_depth(), model.get_n_leaves()) == (
        reference.get_depth(),
        reference.get_n_leaves(),
    )
    assert_allclose(model.feature_importances_, reference.feature_importances_, atol=1e-9)
    assert_allclose(
        model.tree_.compute_feature_importances(), model.feature_importances_, atol=1e-9
    )


@pytest.mark.parametrize("limit", GROWTH_LIMITS, ids=str)
@pytest.mark.parametrize("y", [Y, np.column_stack([Y, X[:, 2] ** 2])], ids=["one", "two"])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_regression_trees(criterion, y, limit):
    model, reference = fit_with_reference("DecisionTreeRegressor", y, criterion=criterion, **limit)
    assert_allclose(model.predict(X), reference.predict(X))
    assert_same_nodes(model, reference)


@pytest.mark.parametrize(
    "limit", [*GROWTH_LIMITS, {"class_weight": "balanced", "max_depth": 3}], ids=str
)
@pytest.mark.parametrize("is_multioutput", [False, True])
@pytest.mark.parametrize("criterion", ["gini", "log_loss"])
def test_classification_trees(criterion, is_multioutput, limit):
    y = (
        np.column_stack([LABELS, np.where(X[:, 2] > X[:, 3], "y", "z")])
        if is_multioutput
        else LABELS
    )
    model, reference = fit_with_reference("DecisionTreeClassifier", y, criterion=criterion, **limit)
    assert_array_equal(model.predict(X), reference.predict(X))
    for actual, expected in zip(model.predict_proba(X), reference.predict_proba(X), strict=True):
        assert_allclose(actual, expected, atol=1e-12)
    assert_allclose(
        model.tree_.impurity[model.apply(X)],
        reference.tree_.impurity[reference.apply(X)],
        atol=1e-9,
    )


@pytest.mark.parametrize(
    ("name", "y"), [("DecisionTreeRegressor", Y), ("DecisionTreeClassifier", LABELS)]
)
def test_pruning_path(name, y):
    model, reference = fit_with_reference(name, y)
    path, expected = (
        model.cost_complexity_pruning_path(X, y, WEIGHTS) for model in (model, reference)
    )
    # Rounding can make scikit-learn split a pure node, which adds a leading pruning step.
    extra_step_count = np.count_nonzero(expected.ccp_alphas[1:] < 1e-15)
    assert_allclose(path.ccp_alphas, expected.ccp_alphas[extra_step_count:], atol=1e-12)
    assert_allclose(path.impurities, expected.impurities[extra_step_count:])
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        pruned = model.set_params(ccp_alpha=alpha).fit(X, y, WEIGHTS)
        leaf_impurity = np.average(pruned.tree_.impurity[pruned.apply(X)], weights=WEIGHTS)
        assert leaf_impurity == pytest.approx(impurity)


@pytest.mark.parametrize("estimator_class", [hb.DecisionTreeRegressor, hb.ExtraTreesRegressor])
def test_pruned_categorical_splits_route_rows_after_loading(estimator_class, tmp_path):
    category = RNG.integers(12, size=400)
    table, y = pd.DataFrame({"x": X[:, 0], "level": category.astype(str)}), category % 3 + Y / 10
    model = estimator_class(ccp_alpha=0.01, random_state=0).fit(table, y)
    model.save(tmp_path / "model")
    estimator = getattr(hb.load(tmp_path / "model"), "estimators_", [model])[0]
    assert estimator.get_n_leaves() < 13
    assert_allclose(
        estimator.predict(table), pd.Series(y).groupby(estimator.apply(table)).transform("mean")
    )


def test_cross_validation_selects_the_true_leaf_count():
    y = 3.0 * (X[:, 0] > 0) + 2.0 * ((X[:, 0] > 0) & (X[:, 1] > 0)) + RNG.normal(size=400) / 2
    min_error_model, one_se_model = (
        hb.DecisionTreeRegressor(ccp_alpha=rule, random_state=0).fit(X, y)
        for rule in ("cv", "cv_1se")
    )
    assert 3 == one_se_model.get_n_leaves() <= min_error_model.get_n_leaves() < 8
    refitted = hb.DecisionTreeRegressor(ccp_alpha=one_se_model.ccp_alpha_).fit(X, y)
    assert_array_equal(refitted.predict(X), one_se_model.predict(X))


def test_cross_validation_does_not_split_groups():
    ids = np.repeat(np.arange(60), 6)
    y = np.random.default_rng(1).integers(2, size=60)[ids]
    model = hb.DecisionTreeClassifier(ccp_alpha="cv_1se", categorical_features=[0], random_state=0)
    assert model.fit(ids[:, None], y).get_n_leaves() == 2
    assert model.fit(ids[:, None], y, groups=ids).get_n_leaves() == 1


@pytest.mark.parametrize("estimator_class", [hb.ExtraTreesRegressor, hb.ExtraTreesClassifier])
def test_extra_trees_treat_integer_weights_as_repeated_rows(estimator_class):
    counts, y = np.random.default_rng(1).integers(4, size=400), Y.round()
    weighted = estimator_class(5, random_state=0).fit(X, y, counts)
    repeated = estimator_class(5, random_state=0).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_array_equal(weighted.predict(X + 0.1), repeated.predict(X + 0.1))


def test_weighted_absolute_error():
    model = hb.DecisionTreeRegressor(criterion="absolute_error", max_depth=1)
    model.fit([[1], [2], [3], [4]], [0, 10, 10, 4], [1, 1, 1, 5])
    assert model.tree_.threshold[0] == 3.5


@pytest.mark.parametrize("category_count", [33, 65, 257, 100_000])
@pytest.mark.parametrize("estimator_class", [hb.DecisionTreeRegressor, hb.DecisionTreeClassifier])
def test_odd_and_even_categories_are_separated_by_one_split(estimator_class, category_count):
    category = np.arange(category_count)[:, None]
    model = estimator_class(categorical_features=[0]).fit(category, category[:, 0] % 2)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(category), category[:, 0] % 2)
    assert len({category % 2 for category in model.tree_.left_levels(0)}) == 1


@pytest.mark.parametrize(
    "estimator_class", [hb.DecisionTreeRegressor, hb.RandomForestRegressor, hb.ExtraTreesRegressor]
)
def test_monotonic_cst_refers_to_input_columns(estimator_class):
    days = pd.date_range("2020-01-01", periods=400)
    table = pd.DataFrame({"day": days, "x": X[:, 0]})
    y = np.arange(400) / 100 + days.day_of_week - Y
    model = estimator_class(monotonic_cst=[1, -1], random_state=0).fit(table, y)
    predictions_by_day = model.predict(table.assign(x=0.0))
    assert np.diff(predictions_by_day).min() >= 0 < np.ptp(predictions_by_day)
    assert np.diff(model.predict(table.assign(day=days[9], x=np.sort(X[:, 0])))).max() <= 0
    dict_model = estimator_class(monotonic_cst={"x": -1, "day": 1}, random_state=0).fit(table, y)
    assert_array_equal(dict_model.predict(table), model.predict(table))


@pytest.mark.parametrize(
    "name",
    [
        f"{family}{task}"
        for family in ("RandomForest", "ExtraTrees", "DecisionTree")
        for task in ("Regressor", "Classifier")
    ],
)
def test_parameters_and_attributes(name):
    reference = getattr(tree if "Decision" in name else ensemble, name)()
    model = getattr(hb, name)()
    differing_defaults = {
        key for key, value in reference.get_params().items() if model.get_params()[key] != value
    }
    assert differing_defaults <= {"categorical_features", "oob_score", "verbose"}
    model.fit(X[:20], Y[:20] > 2), reference.fit(X[:20], Y[:20] > 2)
    fitted_attributes = [
        key for key in dir(reference) if key.endswith("_") and not key.startswith("_")
    ]
    assert [key for key in fitted_attributes if not hasattr(model, key)] == []


def test_forest_estimators_are_decision_trees():
    forest = hb.ExtraTreesClassifier(5, max_depth=4, random_state=0).fit(X, LABELS)
    paths, node_offsets = forest.decision_path(X)
    for index, estimator in enumerate(forest):
        assert isinstance(estimator, hb.DecisionTreeClassifier)
        assert (estimator.splitter, estimator.max_depth, estimator.max_features_) == (
            "random",
            4,
            2,
        )
        assert_array_equal(estimator.apply(X), forest.apply(X)[:, index])
        assert_array_equal(
            estimator.tree_.value[estimator.apply(X), 0], forest.predict_trees(X)[:, index]
        )
        assert (
            paths[:, node_offsets[index] : node_offsets[index + 1]] != estimator.decision_path(X)
        ).nnz == 0
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(X), estimator.predict(X))
    with pytest.raises(ValueError, match="read-only"):
        estimator.tree_.threshold[0] = 0


def test_multioutput_oob_results_and_saving(tmp_path):
    values = np.column_stack([Y, X[:, 2]])
    regressor = hb.RandomForestRegressor(40, random_state=0).fit(X, values)
    assert regressor.oob_score_ == pytest.approx(r2_score(values, regressor.oob_prediction_))
    labels = np.column_stack([np.digitize(Y, [1.7, 2.7]), X[:, 2] > 0])
    classifier = hb.RandomForestClassifier(40, random_state=0).fit(X, labels)
    probabilities = classifier.oob_decision_function_
    assert probabilities.shape == (400, 3, 2)
    assert classifier.oob_score_ == (probabilities.argmax(axis=1) == labels).all(axis=1).mean()
    for model in (regressor, classifier):
        model.save(tmp_path / "model")
        assert_array_equal(hb.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_class_weight_has_chance_oob_auc_on_noise(class_weight):
    rng = np.random.default_rng(2)
    noise, y = rng.normal(size=(3000, 3)), rng.random(3000) < 0.03
    model = hb.RandomForestClassifier(
        40, class_weight=class_weight, min_samples_leaf=20, random_state=0
    )
    probabilities = model.fit(noise, y).oob_decision_function_[:, 1]
    assert roc_auc_score(y, probabilities) == pytest.approx(0.5, abs=0.1)
    assert model.oob_score_ == pytest.approx(((probabilities > 0.5) == y).mean())
    assert model[0].tree_.value[0, 0, 1] == pytest.approx(0.5, abs=0.1)


def test_warm_start_on_the_same_rows_equals_one_fit():
    warm_started = hb.RandomForestRegressor(4, warm_start=True, random_state=1).fit(X, Y)
    warm_started.set_params(n_estimators=9).fit(X, Y)
    single_fit = hb.RandomForestRegressor(9, random_state=1).fit(X, Y)
    assert_array_equal(warm_started.predict(X), single_fit.predict(X))
    assert_array_equal(warm_started.oob_prediction_, single_fit.oob_prediction_)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm_started.fit(X, Y)
    with pytest.raises(ValueError, match="must be larger"):
        warm_started.set_params(n_estimators=3).fit(X, Y)


@pytest.mark.parametrize(
    ("rows", "params"),
    [(slice(None, None, -1), {}), (LABELS != "a", {}), (slice(None), {"max_samples": 0.5})],
)
def test_warm_start_with_different_bags_has_no_oob_score(rows, params):
    model = hb.RandomForestClassifier(5, warm_start=True, oob_score=True, random_state=0)
    previous_predictions = model.fit(X, LABELS).predict_trees(X)
    with pytest.warns(UserWarning, match="no out-of-bag results"):
        model.set_params(n_estimators=10, **params).fit(X[rows], LABELS[rows])
    assert not hasattr(model, "oob_score_")
    assert_array_equal(model.predict_trees(X)[:, :5], previous_predictions)
    assert model[9].score(X[rows], LABELS[rows]) > 0.7
    assert "cross-validated" in repr(hb.evaluate(model, X, LABELS))
    with pytest.raises(ValueError, match="never saw"):
        model.set_params(n_estimators=11).fit(X[:2], ["a", "new"])


def test_invalid_targets_raise():
    with pytest.raises(ValueError, match="missing value"):
        hb.DecisionTreeClassifier().fit(X[:2], [["a", 1], ["b", np.nan]])
    for scale in (1e-200, 1e200):
        with pytest.raises(ValueError, match="rescale y"):
            hb.DecisionTreeRegressor(ccp_alpha="cv").fit(X, Y * scale)
    with pytest.raises(ValueError, match="no rows"):
        hb.ExtraTreesRegressor(1, warm_start=True).fit(X, Y).fit(X[:0], Y[:0])


def test_one_rule_does_not_split_on_an_id_column():
    table = pd.DataFrame({"id": [f"row{i // 2}" for i in range(400)], "x": X[:, 0]})
    y = (X[:, 0] + RNG.normal(size=400) > 0).astype(int)
    assert hb.OneRClassifier().fit(table, y).tree_.feature.tolist() == [1, -2, -2]
    assert hb.OneRClassifier(min_level_rows=1).fit(table, y).tree_.feature[0] == 0


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaf_nodes": 1},
        {"min_impurity_decrease": -1},
        {"min_weight_fraction_leaf": 0.6},
        {"ccp_alpha": float("nan")},
        {"ccp_alpha": "best"},
        {"cv_folds": 1},
        {"splitter": "worst"},
        {"prune_by": None},
        {"class_weight": "balanced_subsample"},
        {"class_weight": {True: -1}},
        {"class_weight": {"true": 2}},
        {"class_weight": {True: 0, False: 0}},
        {"monotonic_cst": [1]},
        {"monotonic_cst": [2, 0, 0, 0]},
    ],
    ids=str,
)
def test_invalid_parameter_is_named_in_the_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        hb.DecisionTreeClassifier(**params).fit(X, Y > 2)


def test_large_constant_output_adds_no_impurity():
    def fit_tree(constant):
        model = hb.DecisionTreeRegressor(max_depth=4, random_state=0)
        return model.fit(X, np.column_stack([Y, np.full(len(Y), constant)]), WEIGHTS)

    assert_allclose(
        fit_tree(1.7e18).tree_.impurity, fit_tree(0.0).tree_.impurity, rtol=1e-9, atol=1e-12
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_binary_outputs_match_sklearn(criterion):
    binary_labels = np.column_stack([Y > 2, X[:, 2] + X[:, 0] > 0, X[:, 3] * X[:, 1] > 0.2])
    model, reference = (
        module.DecisionTreeClassifier(criterion=criterion, max_depth=3).fit(
            X, binary_labels, WEIGHTS
        )
        for module in (hb, tree)
    )
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-12)
    assert_allclose(np.sort(model.tree_.impurity), np.sort(reference.tree_.impurity), atol=1e-12)
