"""Additive explanations of predictions: TreeSHAP and decision-path contributions."""

from typing import Any, Literal

import numpy as np

from .. import _core
from .._data._matrix import (
    FeatureMatrix,
    MixedFeatures,
    count_rows,
)
from .._model._kind import Contributions, explain_rows
from .._model._state import FittedState
from .._model._weighted._explainer import create_explainer
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes
from .._utils._validation import check_option
from ._explained_inputs import copy_first_features
from ._explanation import METHOD_TITLES, Explanation
from ._model_input import get_fitted_state
from ._outputs import (
    get_additive_scale,
    get_output_labels,
    squeeze_output_axis,
)
from ._shap_variants import check_shap_variant
from ._word_contributions import WordExplainer
from ._wrappers._decorator import accept_wrappers
from ._wrappers._log_target import explain_log_target


@accept_wrappers(explain_log_target)
def explain(
    model: Any,
    X: Any,
    method: Literal["shap", "path"] = "shap",
    *,
    interactions: bool = False,
    background: Any = None,
) -> Explanation:
    """Attribute each prediction to the columns, by TreeSHAP or along the decision path.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        The rows to explain.
    method : {"shap", "path"}, default="shap"
        "shap" computes exact SHAP values by path-dependent TreeSHAP. "path" (Saabas values) assigns
        the change in node value at each split on the row's path to that split's column. It is much
        faster, and is biased toward splits near the leaves.
    interactions : bool, default=False
        Whether to also compute the exact SHAP interaction values, as `interaction_values`.
    background : table of shape (n_background_rows, n_columns), optional
        Reference rows for exact interventional SHAP values, in which an absent column takes its
        value from each reference row. All rows are used, and the time is proportional to their
        number; about 100 usually suffice. It cannot be combined with `interactions`.

    Returns
    -------
    Explanation
        The base value, and the contribution of each column to each row.

    References
    ----------
    S. M. Lundberg et al., "From local explanations to global understanding with explainable AI for
    trees", Nature Machine Intelligence 2, 2020.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> explanation = hb.explain(model, X[:5])
    >>> explanation.values.shape
    (5, 4, 3)
    >>> total = explanation.base + explanation.values.sum(axis=1)
    >>> bool(abs(total - model.predict_proba(X[:5])).max() < 1e-12)
    True
    """
    check_option("method", method, METHOD_TITLES)
    state = get_fitted_state(model, "explain")
    check_shap_variant(state, method, interactions, background)
    schema, context = state.schema, model._create_context("Explaining")
    # `encode_table` returns a dense array for one row, even of text.
    encode_table = schema.encode_features if schema._text_indices else schema.encode_table
    matrix, reference = encode_table(X, model), None
    if background is not None:
        try:
            reference = encode_table(background, model)
        except (TypeError, ValueError) as error:
            error.add_note("The invalid table is background, not X.")
            raise
    word_explainer = None
    if isinstance(matrix, MixedFeatures) and (state.kind is None or state.kind.uses_tokens):
        copied = matrix.map_arrays(np.array)
        if isinstance(reference, MixedFeatures):
            reference = reference.map_arrays(np.array)
        word_explainer = WordExplainer(
            schema, state.ensemble, copied, method == "shap", model.n_jobs, state.kind, reference
        )
    interaction_values = None
    if interactions:
        base, pairs, prediction = get_explainer(state).compute_interactions(matrix, context)
        pairs = pairs.reshape(len(pairs), len(schema), len(schema), len(base))
        values, interaction_values = pairs.sum(axis=2), squeeze_output_axis(state, pairs)
    elif reference is not None:
        base, values, prediction = get_explainer(state).compute_interventional(
            matrix, reference, context
        )
    else:
        base, values, prediction = compute_contributions(
            state, matrix, None, method == "shap", context
        )
    return Explanation(
        base=squeeze_output_axis(state, base)[()],
        values=squeeze_output_axis(state, values),
        interaction_values=interaction_values,
        background_row_count=None if reference is None else count_rows(reference),
        prediction=prediction,
        classes=get_output_labels(state),
        method=method,
        scale=get_additive_scale(state),
        excludes_offset=state.has_offset,
        _schema=state.schema,
        _matrix=copy_first_features(matrix, state.schema),
        _word_explainer=word_explainer,
    )


def compute_contributions(
    state: FittedState,
    matrix: FeatureMatrix,
    rows: Codes | None,
    uses_shap: bool,
    context: ExecutionContext,
) -> Contributions:
    """Explain the predictions of `rows` of `matrix`, or of all rows for `None`."""
    return explain_rows(get_explainer(state), state.kind, matrix, rows, uses_shap, context)


def get_explainer(state: FittedState) -> _core.Explainer:
    """Return the state's cached explainer, which reuses its per-tree data across calls."""
    if "explainer" not in state.cache:
        state.cache["explainer"] = create_explainer(state.ensemble, state.schema.sources.tolist())
    explainer: _core.Explainer = state.cache["explainer"]
    return explainer
