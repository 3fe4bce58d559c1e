"""The members that AutoEnsemble tries, and how they are scaled to the table's size."""

import math
from dataclasses import replace
from typing import Any

from ..._data._dataset import Dataset
from ..._data._matrix import MixedFeatures
from ._members import Inputs, Member

# With fewer rows, validation cannot tell members apart.
_MIN_PORTFOLIO_ROWS = 40
# Where few rows are separable, the validation loss would fall for thousands of rounds.
_MAX_ROUNDS_PER_ROW = 3
# The limit on a booster's rounds times their cost, unless that leaves fewer than `_MIN_ROUNDS`.
_MAX_TOTAL_COST, _MIN_ROUNDS = 6e8, 300
# Each boosting round has a tree for each class.
_MAX_BOOSTED_CLASSES = 100
# With more classes, these members cost more than they gain.
_MAX_CLASSES = {
    "boosting on arithmetic": 15,
    "boosting on category pairs": 15,
    "boosting on combinations": 8,
    "boosting on target statistics": 8,
    "extra trees on combinations": 8,
    "deep boosting": 30,
}
# With more classes, the learning rate grows as the square root of their count.
_MAX_FULL_RATE_CLASSES = 15
# From this many classes, a forest is more accurate than a booster that a time budget cuts short.
_MIN_FOREST_FIRST_CLASSES = 6
_MAX_SMALL_ROWS = 3000
# The factor by which a search of tokens slows a round.
_TEXT_COST_FACTOR = 4
# A forest's `min_samples_leaf` grows by 1 for so many rows, which bounds its size.
_ROWS_PER_LEAF_ROW = 25_000


def _create_booster(
    name: str, inputs: Inputs, exponent: float, rate: float, depth: int, leaf: int, **params: Any
) -> Member:
    params |= {"max_depth": depth, "min_samples_leaf": leaf}
    return Member(name, "boosting", inputs, exponent, rate, params=params)


def _create_forest(name: str, inputs: Inputs, exponent: float, leaf: int) -> Member:
    params = {"min_samples_leaf": leaf}
    return Member(name, "extra_trees", inputs, exponent, max_rounds=40, params=params)


_EXTRA_TREES = _create_forest("extra trees", "original", 0.85, 1)
_SHALLOW_PAIRS = _create_booster(
    "boosting on category pairs", "pairs", 1.0, 1.3, 3, 3, reg_lambda=0.1
)
# Each member, after the largest `_estimate_cost` that it is fitted for. A time budget drops members
# from the end.
_PORTFOLIO: list[tuple[float, Member]] = [
    (math.inf, _create_booster("boosting", "original", 0.65, 1.2, 6, 10)),
    (2e5, _create_booster("log kernel and boosting", "kernel", 0.65, 1.3, 6, 8, loss="tweedie")),
    (2e5, _create_booster("kernel and boosting", "kernel", 0.6, 1.3, 6, 6)),
    (1e6, _create_booster("boosting on arithmetic", "arithmetic", 0.55, 1.3, 6, 10)),
    (2e5, _EXTRA_TREES),
    (1e5, _SHALLOW_PAIRS),
    (1e6, _create_booster("boosting on combinations", "combinations", 0.55, 1.3, 5, 20)),
    (1e5, _create_forest("extra trees on combinations", "combinations", 0.65, 4)),
    (3e6, _create_booster("deep boosting", "original", 0.45, 1.5, 9, 3, reg_lambda=4.0)),
    (3e5, _create_booster("log boosting", "original", 0.6, 1.5, 6, 5, loss="poisson")),
    (5e3, _create_booster("shallow boosting", "original", 0.55, 2.5, 3, 4)),
    (1e5, _create_booster("boosting on target statistics", "statistics", 0.55, 1.5, 4, 20)),
]


def is_small_table(dataset: Dataset) -> bool:
    """Return whether a round costs so little that low learning rates and weak members pay."""
    return (
        dataset.n_positive * _count_round_trees(dataset) * _get_text_factor(dataset)
        <= _MAX_SMALL_ROWS
    )


def choose_fold_count(dataset: Dataset) -> int:
    """With more folds each model trains on more rows, which matters most for a small table."""
    cost = _estimate_cost(dataset)
    if cost > 3e5 or dataset.n_positive < 150:
        return 3
    return 5 if cost > 1.5e3 else 8


def select_members(
    dataset: Dataset, *, has_validation_rows: bool, has_time_budget: bool
) -> list[Member]:
    cost = _estimate_cost(dataset)
    members = [_scale_member(member, dataset) for limit, member in _PORTFOLIO if cost <= limit]
    if dataset.output_width > _MAX_BOOSTED_CLASSES:
        return [_scale_member(_EXTRA_TREES, dataset)]
    members = [
        each for each in members if dataset.output_width <= _MAX_CLASSES.get(each.name, math.inf)
    ]
    if dataset.n_positive < _MIN_PORTFOLIO_ROWS:
        return [replace(members[0], max_rounds=100, rate_factor=4.0)]
    if not has_validation_rows:
        return [replace(members[0], max_rounds=100)]
    if has_time_budget and dataset.output_width >= _MIN_FOREST_FIRST_CLASSES:
        members.sort(key=lambda member: member.name != _EXTRA_TREES.name)
    return members


def _scale_member(member: Member, dataset: Dataset) -> Member:
    row_count, leaf_size = dataset.n_positive, member.params["min_samples_leaf"]
    if member.family == "boosting":
        affordable = max(_MIN_ROUNDS, int(_MAX_TOTAL_COST / _estimate_cost(dataset)))
        max_rounds = min(member.max_rounds, _MAX_ROUNDS_PER_ROW * row_count, affordable)
        class_factor = math.sqrt(max(1, dataset.output_width / _MAX_FULL_RATE_CLASSES))
        member = replace(
            member, max_rounds=max_rounds, rate_factor=member.rate_factor * class_factor
        )
        leaf_size = min(leaf_size, 1 + row_count // 40)
    else:
        leaf_size += row_count // _ROWS_PER_LEAF_ROW
    return replace(member, params={**member.params, "min_samples_leaf": leaf_size})


def _estimate_cost(dataset: Dataset) -> float:
    """Return the cost of a boosting round, in rows of a table with 20 features and one output."""
    width_factor = math.sqrt(max(1, dataset.n_dense_features / 20)) * _get_text_factor(dataset)
    return dataset.n_positive * width_factor * math.pow(_count_round_trees(dataset), 0.7)


def _get_text_factor(dataset: Dataset) -> int:
    has_tokens = isinstance(dataset.features, MixedFeatures) and len(dataset.features.indices)
    return _TEXT_COST_FACTOR if has_tokens else 1


def _count_round_trees(dataset: Dataset) -> int:
    return 1 if dataset.output_width <= 2 else dataset.output_width
