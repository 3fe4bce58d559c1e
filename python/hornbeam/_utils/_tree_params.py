"""Tree hyperparameters, validated and resolved against the size of a dataset."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._validation import (
    check_non_negative,
    check_option,
    check_optional_integer,
    is_float,
    is_integer,
    raise_invalid_parameter,
)

# Each accepted value of `criterion`, and its name in the core.
REGRESSION_CRITERIA = {
    **{name: name for name in ("squared_error", "absolute_error", "poisson", "std")},
    "friedman_mse": "squared_error",
}
CLASSIFICATION_CRITERIA = {
    **{name: name for name in ("gini", "entropy", "gain_ratio")},
    "log_loss": "entropy",
}


class TreeParams(NamedTuple):
    """Tree hyperparameters, with fractions resolved to counts. The core reads them by name."""

    criterion: str
    max_features: int
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    max_leaf_nodes: int | None = None
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    monotonic_constraints: Sequence[int] = ()
    splitter: str = "best"
    features_in_order: bool = False
    parallel_subtrees: bool = False


def build_tree_params(
    model: Any, criteria: Mapping[str, str], n_rows: int, n_features: int
) -> TreeParams:
    """Validate `model`'s tree parameters, and resolve them for `n_rows` rows of positive weight."""

    def get_limit(name: str, minimum: int) -> int | None:
        return check_optional_integer(name, getattr(model, name, None), minimum, n_rows + 1)

    def get_threshold(name: str, maximum: float = math.inf) -> float:
        return check_non_negative(name, getattr(model, name, 0.0), maximum)

    def get_row_count(name: str, minimum: int) -> int:
        return resolve_row_count(name, getattr(model, name), minimum, n_rows)

    return TreeParams(
        criterion=criteria[
            check_option("criterion", getattr(model, "criterion", "squared_error"), criteria)
        ],
        max_features=resolve_max_features(model.max_features, n_features),
        max_depth=get_limit("max_depth", 1),
        min_samples_split=get_row_count("min_samples_split", 2),
        min_samples_leaf=get_row_count("min_samples_leaf", 1),
        max_leaf_nodes=get_limit("max_leaf_nodes", 2),
        min_weight_fraction_leaf=get_threshold("min_weight_fraction_leaf", 0.5),
        min_impurity_decrease=get_threshold("min_impurity_decrease"),
    )


def resolve_row_count(name: str, value: Any, minimum: int, n_rows: int) -> int:
    """Convert a count, or a fraction of `n_rows`, to a count of at least `minimum`."""
    if is_integer(value) and value >= minimum:
        return min(int(value), n_rows + 1)
    if not (is_float(value) and 0 < value <= 1):
        expected = f"an integer of at least {minimum} or a float in (0, 1]"
        raise_invalid_parameter(name, value, expected)
    return max(minimum, math.ceil(float(value) * n_rows))


def resolve_max_features(max_features: Any, n_features: int) -> int:
    """Return the number of features to sample for each split."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str) and max_features in ("sqrt", "log2"):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if is_integer(max_features) and max_features >= 1:
        return min(int(max_features), n_features)
    if not (is_float(max_features) and 0 < max_features <= 1):
        expected = "'sqrt', 'log2', None, an integer of at least 1 or a float in (0, 1]"
        raise_invalid_parameter("max_features", max_features, expected)
    return max(1, int(max_features * n_features))
