"""Resolves the tree parameters that single trees and forests share."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from .._data._base_dataset import BaseDataset
from .._utils import _validation
from .._utils._tree_params import (
    CLASSIFICATION_CRITERIA,
    REGRESSION_CRITERIA,
    TreeParams,
    build_tree_params,
)


def resolve_tree_params(model: Any, dataset: BaseDataset) -> TreeParams:
    """Validate the tree parameters of `model`, and resolve them for `dataset`."""
    criteria = REGRESSION_CRITERIA if dataset.classes is None else CLASSIFICATION_CRITERIA
    # Only `max_features=None` searches every token of a text column.
    n_features = dataset.n_features if model.max_features is None else dataset.n_dense_features
    params = build_tree_params(model, criteria, dataset.n_positive, n_features)
    _validation.check_verbose(model.verbose)
    if params.criterion == "gain_ratio" and dataset.n_outputs > 1:
        raise ValueError("criterion='gain_ratio' requires one output, but y has several")
    if getattr(model, "monotonic_cst", None) is None:
        return params
    constraints = resolve_monotonic_constraints(model.monotonic_cst, dataset)
    return params._replace(monotonic_constraints=constraints)


def resolve_monotonic_constraints(monotonic_cst: Any, dataset: BaseDataset) -> list[int]:
    """Return the constraint of each feature, given `monotonic_cst` for the input columns.

    A constrained date column is split only on elapsed time: its other parts are periodic, so they
    are replaced with a constant in `dataset`.
    """
    schema = dataset.schema
    if dataset.n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs")
    if dataset.output_width > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass targets")
    if isinstance(monotonic_cst, Mapping):
        by_index = {schema.get_column_index(name): value for name, value in monotonic_cst.items()}
        monotonic_cst = [by_index.get(index, 0) for index in range(len(schema))]
    by_column = np.asarray(monotonic_cst)
    if by_column.shape != (len(schema),):
        raise ValueError(
            f"monotonic_cst has shape {by_column.shape}, but X has {len(schema)} features"
        )
    if not np.isin(by_column, (-1, 0, 1)).all():
        _validation.raise_invalid_parameter(
            "monotonic_cst", monotonic_cst, "None or an array-like of -1, 0 or 1"
        )
    constraints, constant = np.zeros(dataset.n_features, int), np.zeros(dataset.n_rows, np.uint8)
    for index, (start, end) in enumerate(pairwise(schema.feature_offsets.tolist())):
        constraints[start] = by_column[index]
        if not constraints[start]:
            continue
        if schema.columns[index].kind == "text":
            raise ValueError(
                f"monotonic_cst cannot apply to the text column {schema.columns[index].name!r}"
            )
        if schema.category_counts[start] is not None:
            name = schema.columns[index].name
            raise ValueError(
                f"monotonic_cst cannot apply to {name!r}: its categories are unordered"
            )
        dataset.override_features(dict.fromkeys(range(start + 1, end), (constant, None)))
    return list(constraints.tolist())
