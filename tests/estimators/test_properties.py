"""Property tests: for any valid estimator, parameters and data, all prediction paths agree.

`HORNBEAM_SEEDS=5000 pytest tests/estimators/test_properties.py` runs more examples.
"""

import os
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier

import hornbeam as hb

EXAMPLE_COUNT = int(os.environ.get("HORNBEAM_SEEDS", 150))
FORESTS = ("RandomForest", "ExtraTrees")
# These families predict leaf values unchanged, and support multiple outputs.
AVERAGING_FAMILIES = (*FORESTS, "DecisionTree")
FAMILY_WEIGHTS = dict.fromkeys(AVERAGING_FAMILIES, 3) | {
    "GradientBoosting": 2,
    "AutoForest": 1,
    "OneR": 1,
}
EXTREME_VALUES = [-np.inf, -1.7e308, -0.0, 0, 1.7e308, np.inf]
PARAMETER_VALUES = {
    "max_depth": [1, 3, 2**40],
    "min_samples_split": [5, 0.3, 1.0],
    "min_samples_leaf": [2, 9, 0.4],
    "min_weight_fraction_leaf": [1e-9, 0.1, 0.5],
    "max_features": [1, "sqrt", 0.5, None],
    "max_leaf_nodes": [2, 7, 10**12],
    "min_impurity_decrease": [1e-300, 0.01, 1e300],
    "ccp_alpha": [1e-300, 0.01, 1e300],
    "bootstrap": [True, False],
    "max_samples": [1, 0.01, 0.6, 1.0],
    "class_weight": ["balanced"],
    "splitter": ["random"],
    "keep_surrogates": [True, False],
    "keep_quantiles": [True],
    "learning_rate": [1e-300, 0.5, 1],
    "min_child_weight": [1e-3, 5, 1e300],
    "reg_lambda": [0, 1, 1e300],
    "subsample": [0.01, 0.5, 1],
    "early_stopping": [False],
}


@dataclass
class Case:
    """An unfitted model and valid arguments of its `fit`."""

    model: Any
    X: Any
    y: np.ndarray
    fit_params: dict[str, Any]

    @property
    def n_outputs(self):
        return self.y[0].size


def choice(*values):
    return st.sampled_from(values)


# Hypothesis selects distributions and seeds. NumPy fills the arrays, which would exceed
# Hypothesis's limit on the size of an example.
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def finite_columns(draw, row_count):
    rng = draw(generators)
    match draw(choice("normal", "scaled", "integer", "sequence", "log_uniform", "sparse")):
        case "normal":
            return rng.normal(size=row_count)
        case "scaled":
            return rng.normal(size=row_count) * draw(choice(1e-320, 1e-150, 1e30, 1e300))
        case "integer":
            return rng.integers(draw(choice(2, 1, 5, 300)), size=row_count) * 1.0
        case "sequence":
            return np.arange(row_count) * draw(choice(1, -(2.0**-52))) + 1.0
        case "log_uniform":
            return rng.choice([-1, 1], row_count) * 10 ** rng.uniform(-300, 300, row_count)
        case "sparse":
            return rng.normal(size=row_count) * (rng.random(row_count) < 0.1)


@st.composite
def missing_masks(draw, row_count):
    return draw(generators).random(row_count) < draw(choice(0, 0, 0.1, 0.9, 1))


@st.composite
def float_columns(draw, row_count):
    if draw(st.integers(0, 9)) == 9:
        values = draw(generators).choice(EXTREME_VALUES, row_count)
    else:
        values = draw(finite_columns(row_count))
    return np.where(draw(missing_masks(row_count)), np.nan, values)


@st.composite
def series(draw, row_count):
    codes = draw(generators).integers(draw(choice(6, 1, 2, 70, 5000)), size=row_count)
    match draw(choice("float", "string", "category", "Int64", "boolean", "datetime", "duration")):
        case "float":
            values = draw(float_columns(row_count))
        case "string":
            values = pd.array(codes.astype(str), "string")
        case "category":
            values = pd.Categorical(codes.astype(str), ordered=draw(st.booleans()))
        case "Int64":
            values = pd.array(codes + draw(choice(0, 2**60, -(2**63))), "Int64")
        case "boolean":
            values = pd.array(codes % 2, "boolean")
        case "datetime":
            offsets = (codes * draw(choice(1, 10**11))).astype("m8[us]")
            values = np.datetime64("1969-12-25", "us") + offsets
        case "duration":
            values = codes.astype("m8[s]")
    return pd.Series(values).mask(draw(missing_masks(row_count)))


@st.composite
def dataframes(draw, row_count):
    columns = {f"c{index}": draw(series(row_count)) for index in range(draw(choice(1, 2, 3, 6)))}
    return draw(choice(pd.DataFrame, pl.from_pandas, pa.table))(pd.DataFrame(columns))


@st.composite
def matrices(draw, row_count):
    column_count = draw(choice(1, 2, 3, 6, 20))
    X = np.column_stack([draw(float_columns(row_count)) for _ in range(column_count)])
    with np.errstate(over="ignore"):
        X = X.astype(draw(choice(np.float64, np.float32)))
    return draw(choice(np.array, np.asfortranarray, sparse.csr_array, sparse.csc_matrix))(X)


@st.composite
def targets(draw, row_count, is_classification):
    if is_classification:
        return draw(generators).integers(draw(choice(2, 1, 2, 3, 9, 40)), size=row_count) * 7 - 3
    return draw(finite_columns(row_count)) + draw(choice(0, 0, 1e9))


@st.composite
def sample_weights(draw, row_count):
    rng = draw(generators)
    match draw(choice("integer", "uniform", "log_uniform", "dominant", "single_row")):
        case "integer":
            weights = rng.integers(4, size=row_count) * 1.0
        case "uniform":
            weights = rng.random(row_count) * draw(choice(1, 1e-300, 1e300))
        case "log_uniform":
            weights = 10 ** rng.uniform(-300, 300, row_count)
        case "dominant":
            weights = np.where(rng.random(row_count) < 0.05, 1e12, 1)
        case "single_row":
            weights = np.zeros(row_count)
    weights[rng.integers(row_count)] = weights.max() or 1
    return weights


@st.composite
def optional_parameters(draw, family, case):
    """Draw values for a few parameters, among those that are valid for the case's data."""
    values, weights = dict(PARAMETER_VALUES), case.fit_params["sample_weight"]
    weighted_y = case.y if weights is None else case.y[weights > 0]
    can_cross_validate = case.n_outputs == 1 and "groups" not in case.fit_params
    if family == "DecisionTree" and can_cross_validate and 1e-100 < np.ptp(weighted_y) < 1e100:
        values["ccp_alpha"] = [*values["ccp_alpha"], "cv", "cv_1se"]
    if family in FORESTS:
        values["class_weight"] = ["balanced", "balanced_subsample"]
    if case.n_outputs > 1:
        del values["keep_quantiles"]
        if weights is not None and weights.max() > 1e100:
            del values["class_weight"]  # The product of the outputs' class weights could overflow.
    names = [name for name in values if name in vars(case.model) and draw(st.integers(0, 4)) == 4]
    return {name: draw(choice(*values[name])) for name in names}


@st.composite
def cases(draw, family):
    is_classification = family == "OneR" or draw(st.booleans())
    model = getattr(hb, family + ("Classifier" if is_classification else "Regressor"))()
    row_count = draw(choice(40, 1, 2, 3, 7, 17, 65, 130, 300, 1100))
    output_count = draw(choice(1, 1, 1, 2, 3)) if family in AVERAGING_FAMILIES else 1
    X = draw(matrices(row_count) | dataframes(row_count))
    outputs = [draw(targets(row_count, is_classification)) for _ in range(output_count)]
    y = outputs[0] if output_count == 1 else np.column_stack(outputs)
    fit_params = {"sample_weight": draw(st.none() | sample_weights(row_count))}
    if family != "OneR" and draw(choice(False, False, False, True)):
        fit_params["groups"] = draw(generators).integers(draw(choice(30, 1, 2)), size=row_count)

    params = {"n_estimators": draw(choice(2, 1, 5)), "random_state": 0, "n_jobs": 1}
    if is_classification:
        params["criterion"] = draw(choice("gini", "entropy", *["gain_ratio"] * (output_count == 1)))
    elif family in AVERAGING_FAMILIES:
        params["criterion"] = draw(choice("squared_error", "absolute_error", "poisson", "std"))
        if params["criterion"] == "poisson":
            y = np.abs(y) + draw(choice(1, 1e-300))
    is_matrix = isinstance(X, np.ndarray) or sparse.issparse(X)
    is_scalar_target = output_count == 1 and not (is_classification and len(set(y)) > 2)
    if is_matrix and is_scalar_target and draw(st.booleans()):
        params["monotonic_cst"] = draw(generators).integers(-1, 2, X.shape[1])
    case = Case(model, X, y, fit_params)
    params |= draw(optional_parameters(family, case))
    model.set_params(**{name: params[name] for name in params.keys() & vars(model)})
    return case


def predict_values(model, X):
    """Return the predictions, or the class probabilities of all outputs, as one 2D array."""
    values = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    return np.column_stack(values if isinstance(values, list) else [values])


def check_prediction_range(family, case, predictions):
    assert np.isfinite(predictions).all()
    if is_classifier(case.model):
        assert predictions.min() >= 0
        assert_allclose(predictions.sum(axis=1), case.n_outputs)
    elif family in AVERAGING_FAMILIES:
        # All outputs use one scale, in which a far smaller output with a small weight underflows.
        magnitudes = np.abs(case.y).max(axis=0)
        tolerance = 1e-9 * magnitudes + 1e-200 * magnitudes.max() + 1e-322
        assert (case.y.min(axis=0) - tolerance <= predictions).all()
        assert (predictions <= case.y.max(axis=0) + tolerance).all()


def check_feature_importances(model):
    importances = model.feature_importances_
    assert importances.min() >= 0
    assert not importances.any() or importances.sum() == pytest.approx(1)


def check_tree_predictions(case, predictions):
    per_tree = case.model.predict_trees(case.X).reshape(len(case.y), -1, predictions.shape[1])
    if not isinstance(case.model, hb.AutoForestClassifier):
        tolerance = 1e-12 * np.abs(per_tree).max() + 1e-322
        assert_allclose(per_tree.mean(axis=1), predictions, atol=tolerance)
    assert np.isfinite(case.model.predict_std(case.X)).all()


def check_explanations(case, predictions):
    X, expected = case.X[:20], predictions[:20]
    magnitude = 1 if is_classifier(case.model) else np.abs(case.y).max()
    for method in ("shap", "path"):
        result = hb.explain(case.model, X, method)
        assert np.isfinite(result.values).all()
        tolerance = 1e-9 * max(magnitude, np.abs(result.prediction).max()) + 1e-320
        assert_allclose(result.base + result.values.sum(axis=1), result.prediction, atol=tolerance)
        if result.scale in ("prediction", "probability"):
            assert_allclose(result.prediction.reshape(expected.shape), expected, atol=tolerance)


def check_monotonicity(case):
    X = case.X.toarray() if sparse.issparse(case.X) else case.X
    for column, constraint in enumerate(case.model.monotonic_cst):
        grid = np.union1d(X[:30, column][~np.isnan(X[:30, column])], [0])
        rows = np.repeat(X[:5], len(grid), axis=0)
        rows[:, column] = np.tile(grid, len(X[:5]))
        curves = predict_values(case.model, rows)[:, -1].reshape(-1, len(grid))
        assert (constraint * np.diff(curves) >= -1e-12 * np.abs(curves).max()).all()


def check_case(family, case, path):
    model, X = case.model.fit(case.X, case.y, **case.fit_params), case.X
    predictions = predict_values(model, X)
    check_prediction_range(family, case, predictions)
    check_feature_importances(model)
    refitted = clone(model).set_params(n_jobs=2).fit(X, case.y, **case.fit_params)
    model.save(path)
    for equivalent in (hb.load(path), pickle.loads(pickle.dumps(model)), refitted):
        assert_array_equal(predict_values(equivalent, X), predictions)
    assert_array_equal(predict_values(model, X[:1]), predictions[:1])
    if sparse.issparse(X):
        assert_array_equal(predict_values(model, X.toarray()), predictions)
    if hasattr(model, "predict_trees"):
        check_tree_predictions(case, predictions)
    if getattr(model, "monotonic_cst", None) is not None:
        check_monotonicity(case)
    check_explanations(case, predictions)


@pytest.mark.parametrize("family", FAMILY_WEIGHTS)
def test_prediction_paths_agree(family, tmp_path):
    fraction = FAMILY_WEIGHTS[family] / sum(FAMILY_WEIGHTS.values())

    @settings(
        max_examples=max(1, round(EXAMPLE_COUNT * fraction)),
        derandomize=True,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(cases(family))
    def check_examples(case):
        check_case(family, case, tmp_path / "model.hornbeam")

    check_examples()
