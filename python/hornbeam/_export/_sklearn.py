"""Exports a model as a fitted scikit-learn forest or decision tree."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from typing import Any, assert_never

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor

from .._data._targets import split_by_output
from .._model._state import TreeState
from .._utils._tree_params import resolve_max_features
from ._arrays import ExportModel, ExportTree, FixedLink, Mean, PowerLink, Sum, WeightedMean
from ._sklearn_internals import set_decision_tree

_NODE_BYTES = 96
# The export's input is numeric, so `categorical_features` does not apply to it.
_UNCOPIED_PARAMETERS = {"oob_score", "verbose", "categorical_features"}

# Substitutes for the criteria that scikit-learn rejects. They affect only a refit.
_NEAREST_CRITERIA = {
    "std": "squared_error",
    "friedman_mse": "squared_error",
    "gain_ratio": "entropy",
}


def export_sklearn_tree(model: ExportModel, parameters: Mapping[str, Any]) -> Any:
    """Export a single-tree model, copying the estimator `parameters` that scikit-learn accepts."""
    _check_is_mean(model)
    estimator_class = (
        tree.DecisionTreeRegressor if model.state.classes is None else tree.DecisionTreeClassifier
    )
    model.check_memory(node_bytes=_NODE_BYTES, value_copies=1)
    estimator = set_fitted_attributes(_create_estimator(estimator_class, model, parameters), model)
    return _attach_tree(estimator, model, next(model.iter_trees()))


def export_sklearn_forest(
    model: ExportModel, parameters: Mapping[str, Any], *, extra: bool = False
) -> Any:
    """Export the mean of the trees as `RandomForest*`, or as `ExtraTrees*` if `extra` is set."""
    _check_is_mean(model)
    model.check_memory(node_bytes=_NODE_BYTES, value_copies=1)
    task = "Regressor" if model.state.classes is None else "Classifier"
    estimator_class = getattr(ensemble, ("ExtraTrees" if extra else "RandomForest") + task)
    forest = set_fitted_attributes(_create_estimator(estimator_class, model, parameters), model)
    forest.n_estimators = model.state.ensemble.n_trees
    forest.max_samples = forest.max_samples if forest.bootstrap else None
    forest.estimator_ = forest.estimator
    tree_params = {name: getattr(forest, name) for name in forest.estimator_params}
    member = set_fitted_attributes(
        clone(forest.estimator).set_params(**tree_params), model, is_member=True
    )
    forest.estimators_ = [
        _attach_tree(copy(member), model, export_tree) for export_tree in model.iter_trees()
    ]
    return forest


def clip_forest_predictions(forest: Any, model: ExportModel) -> Any:
    """Wrap an exported regressor so that it predicts `max(mean of the trees, 0)`."""
    wrapper = TransformedTargetRegressor(
        DummyRegressor(), func=np.positive, inverse_func=partial(np.maximum, 0), check_inverse=False
    )
    wrapper.fit(np.zeros((1, model.n_features)), np.zeros(1))
    wrapper.regressor, wrapper.regressor_ = clone(forest), forest
    for name in vars(forest).keys() & {"encoder_", "feature_names_in_"}:
        setattr(wrapper, name, getattr(forest, name))
    return wrapper


def _check_is_mean(model: ExportModel) -> None:
    """Raise `ValueError` unless the mean of `model.iter_trees()` is the model's prediction."""
    match model.aggregation:
        case Mean() | WeightedMean():
            pass
        case Sum():
            raise ValueError("a scikit-learn forest averages its trees, but this model sums them")
        case _:
            assert_never(model.aggregation)
    match model.link:
        # `clip_forest_predictions` applies the non-negative link where it has an effect.
        case FixedLink.IDENTITY | FixedLink.NON_NEGATIVE:
            pass
        case FixedLink.LOG | FixedLink.LOGISTIC | FixedLink.SOFTMAX | PowerLink():
            raise ValueError(
                "scikit-learn's forests average their trees, and cannot express "
                "this model's calibration. Use to_onnx(), or export an uncalibrated forest: "
                "RandomForestClassifier(**model.best_params_)."
            )
        case _:
            assert_never(model.link)


def _create_estimator(
    estimator_class: Any, model: ExportModel, parameters: Mapping[str, Any]
) -> Any:
    estimator = estimator_class()
    names = (estimator.get_params().keys() & parameters.keys()) - _UNCOPIED_PARAMETERS
    params = {name: parameters[name] for name in names}
    if (criterion := params.get("criterion")) in _NEAREST_CRITERIA:
        params["criterion"] = _NEAREST_CRITERIA[criterion]
    if isinstance(model.state, TreeState) and model.state.validation is not None:
        params["ccp_alpha"] = model.state.validation.alpha
    if model.needs_encoder or isinstance(params.get("monotonic_cst"), Mapping):
        params["monotonic_cst"] = None
    return estimator.set_params(**params)


def set_fitted_attributes(estimator: Any, model: ExportModel, *, is_member: bool = False) -> Any:
    """Set the feature and class attributes. A forest's member trees use class indices as labels."""
    state = model.state
    estimator.n_features_in_, estimator.n_outputs_ = model.n_features, state.n_outputs
    estimator.is_categorical_ = None
    if state.classes is not None:
        classes = split_by_output(state.classes.copy(), state.class_counts)
        if is_member:
            classes = [np.arange(float(len(labels))) for labels in classes]
        counts = list(map(len, classes))
        is_single_output = state.n_outputs == 1
        estimator.classes_ = classes[0] if is_single_output else classes
        estimator.n_classes_ = counts[0] if is_single_output else counts
    if is_member:
        return estimator
    if model.needs_encoder:
        estimator.encoder_ = model.encoder
    elif state.schema.names is not None:
        estimator.feature_names_in_ = state.schema.names
    return estimator


def _attach_tree(estimator: Any, model: ExportModel, export_tree: ExportTree) -> Any:
    class_counts = np.atleast_1d(getattr(estimator, "n_classes_", [1] * model.state.n_outputs))
    estimator.max_features_ = resolve_max_features(estimator.max_features, model.n_features)
    set_decision_tree(estimator, export_tree, class_counts.tolist())
    return estimator
