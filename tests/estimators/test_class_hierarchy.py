"""The estimators' class hierarchy is flat, and AutoForest delegates to the forest that it holds."""

import pickle

import pytest
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from hornbeam._estimators._saved_model import STORED_ESTIMATOR_NAMES, SavedModel
from hornbeam._model import _auto_forest_state, _boosting_state, _state

ESTIMATOR_NAMES = [
    name for name in hb.__all__ if name.endswith(("Regressor", "Classifier", "Forest", "Imputer"))
]
X, Y = [[0], [1], [2], [3]], [0, 0, 1, 1]


def list_hornbeam_classes(classes):
    return [each for each in classes if each.__module__.startswith("hornbeam")]


@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_estimator_has_at_most_four_base_classes_and_no_diamond(name):
    classes = list_hornbeam_classes(getattr(hb, name).__mro__)
    assert len(classes[1:]) <= 4
    direct_bases = [base for each in classes for base in list_hornbeam_classes(each.__bases__)]
    assert len(direct_bases) == len(set(direct_bases))


def test_saved_model_knows_every_estimator(tmp_path):
    assert set(ESTIMATOR_NAMES) == STORED_ESTIMATOR_NAMES
    model = hb.LogTargetRegressor(hb.RandomForestRegressor(3, n_jobs=1)).fit(X, Y)
    model.save(tmp_path / "model")
    saved = SavedModel.load(tmp_path / "model")
    assert (saved.state.ensemble.n_trees, saved.n_jobs, saved.log_offset) == (3, 1, 1)


@pytest.mark.parametrize(
    ("model", "state_class"),
    [
        (hb.DecisionTreeClassifier(), _state.TreeState),
        (hb.RandomForestRegressor(3), _state.ForestState),
        (hb.GradientBoostingRegressor(3), _boosting_state.BoostingState),
        (hb.AutoForestClassifier(3), _auto_forest_state.AutoForestState),
    ],
)
def test_state_keeps_its_family_after_loading(model, state_class, tmp_path):
    model.fit(X, Y).save(tmp_path / "model")
    for each in (model, hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert type(each._state) is state_class
    assert type(pickle.loads(pickle.dumps(model._state))) is state_class


@pytest.mark.parametrize("task", ["Regressor", "Classifier"])
def test_auto_forest_has_every_method_and_fitted_attribute_of_a_forest(task):
    model, forest = getattr(hb, f"AutoForest{task}")(3), getattr(hb, f"RandomForest{task}")()
    expected = {name for name in dir(forest) if not name.startswith("_")}
    parameter_names = {*forest.get_params(), "class_weight", "keep_quantiles"}
    assert expected - parameter_names <= set(dir(model))
    with pytest.raises(NotFittedError, match="AutoForest"):
        model.predict_trees(X)
    assert len(model.fit(X, Y)) == len(list(model)) == 3
    with pytest.raises(ValueError, match=f"AutoForest{task} is expecting 1"):
        model.predict_trees([[0, 1]])


def test_warm_start_warning_points_to_the_caller():
    model = hb.RandomForestRegressor(2, warm_start=True).fit(X, Y)
    with pytest.warns(UserWarning, match="does not fit new trees") as records:
        model.fit(X, Y)
    assert records[0].filename == __file__
