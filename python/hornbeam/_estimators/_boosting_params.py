"""Validates the boosting parameters and resolves each "auto" value for the Rust core."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._model._bootstrap import BootstrapConfig
from .._model._fingerprint import compute_prior
from .._model._objective import LOG_LINK_LOSSES, REGRESSION_LOSSES, Objective
from .._utils import _validation
from .._utils._random import resolve_seed
from .._utils._tree_params import resolve_max_features, resolve_row_count
from .._utils._typing import Codes, Floats
from .._utils._validation import is_auto
from ._boosting_data import BoostingData
from ._early_stopping import find_dominant_weights, resolve_n_iter_no_change, split_holdouts

# The largest Newton step of a leaf, in log-odds. The unbounded step is up to 1 / probability.
_MAX_LOG_ODDS_STEP = 16.0
# The same under a log link, where the unbounded step is up to target / prediction.
_MAX_LOG_STEP = 2.0
# The minimum gain of a split per unit of mean sample weight, as in XGBoost.
_MIN_GAIN = 1e-6
# For rare nonzero targets, `reg_lambda="auto"` is the Hessian of rows that hold this many of them.
_PRIOR_EVENT_COUNT = 10


class BoostingParams(NamedTuple):
    """The parameters of `_core.fit_boosting`, which reads them by attribute name.

    Each of `holdouts` is a pair of validation rows and a sampler of the remaining rows.
    """

    #: The name, or a dict from the name to the loss's parameter.
    loss: str | dict[str, float]
    max_rounds: int
    learning_rate: float
    max_features: int
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_leaf: int
    min_child_weight: float
    reg_lambda: float
    min_gain: float
    monotonic_constraints: list[int]
    base_score: float | None
    offsets: Floats | None
    max_step: float
    seed: int
    holdouts: list[tuple[Codes, _core.BagSampler]]
    trains_on_holdouts: bool
    n_iter_no_change: int | None


def resolve_objective(model: Any, dataset: Dataset, *, has_offset: bool) -> Objective:
    """Validate the loss and its parameters. `huber_delta="auto"` is left as `None`."""
    if dataset.classes is not None:
        _validation.check_option("loss", model.loss, ["log_loss"])
        return Objective("log_loss", None, has_offset)
    _validation.check_option("loss", model.loss, REGRESSION_LOSSES)
    parameters: dict[str, float | None] = {
        "quantile": _check_open_interval("quantile", model.quantile, 0, 1),
        "tweedie": _check_open_interval("tweedie_power", model.tweedie_power, 1, 2),
    }
    if not is_auto(model.huber_delta):
        parameters["huber"] = _check_open_interval("huber_delta", model.huber_delta, 0, math.inf)
    return Objective(model.loss, parameters.get(model.loss), has_offset)


def build_boosting_params(
    model: Any, objective: Objective, dataset: Dataset, data: BoostingData, constraints: list[int]
) -> tuple[BoostingParams, _core.BagSampler]:
    """Return the resolved parameters of `model`, and a sampler of all training rows.

    `dataset` has only the training rows of `data`.
    """
    seed, subsample = resolve_seed(model.random_state), _check_subsample(model.subsample)

    def create_sampler(rows: Codes | None) -> _core.BagSampler:
        n_rows, groups = data.dataset.n_rows, data.dataset.groups
        return BootstrapConfig(seed, n_rows, rows, groups, subsample, False).create_sampler()

    has_validation_set = data.validation_rows is not None
    n_iter_no_change = resolve_n_iter_no_change(
        model.early_stopping, model.n_iter_no_change, dataset, has_validation_set=has_validation_set
    )
    sampler, holdouts, fraction = create_sampler(data.training_rows), [], model.validation_fraction
    if fraction is not None:
        fraction = _check_open_interval("validation_fraction", fraction, 0, 1)
    if data.validation_rows is not None:
        holdouts = [(data.validation_rows, sampler)]
    elif fraction is not None and n_iter_no_change is not None:
        splits = split_holdouts(dataset, fraction, seed)
        holdouts = [(held_out, create_sampler(others)) for held_out, others in splits]

    mean_weight, hessian_scale = (
        _compute_mean_weight(dataset),
        _compute_hessian_scale(objective, dataset),
    )
    reg_lambda = mean_weight * _compute_sparsity_factor(objective, dataset)
    offsets, parameter = data.offsets, objective.parameter
    if not is_auto(model.reg_lambda):
        reg_lambda = _validation.check_non_negative("reg_lambda", model.reg_lambda) / hessian_scale
    min_child_weight = _validation.check_non_negative("min_child_weight", model.min_child_weight)
    if offsets is not None:
        # Two classes have one tree in each round, for the score of the second.
        offsets = offsets[:, 1].copy() if dataset.output_width == 2 else offsets.ravel()
    params = BoostingParams(
        loss=objective.loss if parameter is None else {objective.loss: parameter},
        max_rounds=_validation.check_n_estimators(model.n_estimators),
        learning_rate=_resolve_learning_rate(model.learning_rate, dataset),
        max_features=_resolve_max_features(model.max_features, dataset),
        max_depth=_validation.check_optional_integer("max_depth", model.max_depth, 1, 2**31),
        max_leaf_nodes=_validation.check_optional_integer(
            "max_leaf_nodes", model.max_leaf_nodes, 2, 2**31
        ),
        min_samples_leaf=_resolve_min_samples_leaf(
            model.min_samples_leaf, objective, dataset.n_positive
        ),
        min_child_weight=min_child_weight / hessian_scale,
        reg_lambda=reg_lambda,
        min_gain=_MIN_GAIN * mean_weight * _compute_gain_scale(objective, data),
        monotonic_constraints=constraints,
        base_score=_check_base_score(model.base_score),
        offsets=offsets,
        max_step=_get_max_step(objective),
        seed=seed,
        holdouts=holdouts,
        trains_on_holdouts=not has_validation_set,
        n_iter_no_change=n_iter_no_change,
    )
    return params, sampler


def _resolve_learning_rate(value: Any, dataset: Dataset) -> float:
    if not is_auto(value):
        if not (isinstance(value, Real) and 0 < float(value) <= 2):
            _validation.raise_invalid_parameter(
                "learning_rate", value, "'auto' or a number in (0, 2]"
            )
        return float(value)
    rate = float(np.clip(0.04 * (dataset.n_positive / 10_000) ** 0.3, 0.03, 0.2))
    # Each round of softmax costs one tree per class.
    return round(rate * (2 if dataset.output_width > 2 else 1), 3)


def _resolve_max_features(value: Any, dataset: Dataset) -> int:
    # Only `max_features=None` searches every token of a text column.
    n_features = dataset.n_features if value is None else dataset.n_dense_features
    count = math.ceil(math.pow(n_features, 0.65)) if is_auto(value) else value
    return resolve_max_features(count, n_features)


def _resolve_min_samples_leaf(value: Any, objective: Objective, n_rows: int) -> int:
    if is_auto(value):
        # A leaf's quantile is biased unless the leaf has a row in the tail.
        quantile = objective.quantile or 0.5
        min_rows = 10 if objective.loss in {"squared_error", "log_loss"} else 20
        value = int(min(max(min_rows, 1 / min(quantile, 1 - quantile)), 1 + n_rows // 40))
    return resolve_row_count("min_samples_leaf", value, 1, n_rows)


def _get_max_step(objective: Objective) -> float:
    if objective.loss == "log_loss":
        return _MAX_LOG_ODDS_STEP
    return math.inf if objective.variance_power is None else _MAX_LOG_STEP


def _check_subsample(value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        _validation.raise_invalid_parameter("subsample", value, "a number in (0, 1]")
    return float(value)


def _check_open_interval(name: str, value: Any, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low < float(value) < high):
        _validation.raise_invalid_parameter(name, value, f"a number in ({low}, {high})")
    return float(value)


def _check_base_score(value: Any) -> float | None:
    if not (value is None or (isinstance(value, Real) and math.isfinite(value))):
        _validation.raise_invalid_parameter("base_score", value, "None or a finite number")
    return None if value is None else float(value)


def _compute_mean_weight(dataset: Dataset) -> float:
    """Return the mean weight without dominant weights, which would inflate `reg_lambda`."""
    if dataset.fit_weights is None:
        return 1.0
    weights = dataset.fit_weights[dataset.fit_weights > 0]
    weights = weights[~find_dominant_weights(weights)]
    return float((weights / weights.max()).mean() * weights.max())


def _compute_hessian_scale(objective: Objective, dataset: Dataset) -> float:
    """Return the unit of the core's Hessians. Under a log link, it divides `y` by its mean."""
    if objective.variance_power is None:
        return 1.0
    [mean] = compute_prior(dataset.y, None, dataset.weights)
    if mean == 0:
        raise ValueError(
            f"loss={objective.loss!r} requires a positive target, but y is 0 in every row"
        )
    return math.pow(mean, 2 - objective.variance_power)


def _compute_sparsity_factor(objective: Objective, dataset: Dataset) -> float:
    """Return the factor of `reg_lambda="auto"` for a target that is often 0, under a log link.

    A leaf's precision depends on its number of nonzero targets, not on its number of rows.
    """
    if objective.variance_power is None:
        return 1.0
    y = dataset.y if dataset.positive_rows is None else dataset.y[dataset.positive_rows]
    return 1 + _PRIOR_EVENT_COUNT * (len(y) / int(np.count_nonzero(y)) - 1)


def _compute_gain_scale(objective: Objective, data: BoostingData) -> float:
    """Return the factor of `min_gain`. Gains scale with the square of the spread of `y`.

    Under a log link the spread is relative to the mean. It is weighted, as the core's unit is.
    """
    if objective.loss == "log_loss":
        return 1.0
    y, weights, has_log_link = (
        data.dataset.y,
        data.dataset.weights,
        objective.loss in LOG_LINK_LOSSES,
    )
    if data.offsets is not None and not has_log_link:
        y = y - data.offsets[:, 0]
    if (rows := data.training_rows) is not None:
        y, weights = y[rows], None if weights is None else weights[rows]
    [mean] = compute_prior(y, None, weights)
    [spread] = compute_prior(np.abs(y - mean), None, weights)
    return min(1.0, float(spread / mean if has_log_link else spread)) ** 2
