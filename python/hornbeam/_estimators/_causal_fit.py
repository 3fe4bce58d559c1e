"""Fits a causal forest: trims the rows without overlap, centers the others, and grows trees."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._model._bootstrap import BootstrapConfig
from .._model._causal import CausalKind, CausalState, compute_ratios
from .._model._fingerprint import get_fingerprint
from .._model._trimming import Trimming
from .._utils._execution import ExecutionContext
from .._utils._forest_memory import check_forest_memory
from .._utils._tree_params import TreeParams
from .._utils._typing import Array, Floats
from ._local_centering import LocalCenterer, TreatmentModel, fit_trimming

# Half-samples, their two halves and a standard error need at least this many rows or groups.
_MIN_UNIT_COUNT = 4
# If more rows lack overlap, the others lie at a boundary and do not support an estimate.
_MAX_SUGGESTED_FRACTION = 0.9


class CausalParams(NamedTuple):
    """The validated parameters of `CausalForest`."""

    n_trees: int
    tree: TreeParams
    max_samples: float
    max_trimmed_fraction: float
    seed: int


def fit_causal_forest(
    dataset: Dataset, treatment: Floats, params: CausalParams, context: ExecutionContext
) -> CausalState:
    centerer, treatment_model, trimming = _trim_rows(dataset, treatment, params, context)
    dataset, weights = centerer.dataset, centerer.weights
    bags = replace(centerer.bags, max_samples=0.5)
    outcome, outcome_unit, _ = _standardize(dataset.y, weights)
    treatment, treatment_unit, is_binary = _standardize(treatment, weights)
    centered = centerer.center_outcome(outcome, treatment, treatment_model.residuals)
    residuals = np.column_stack([centered.outcome, centered.treatment])
    targets = _core.Targets(dataset.n_rows, residuals, None, dataset.weights, 2)
    sampler = bags.create_sampler().with_paired_trees()
    inputs = dataset.get_ranked_matrix(context), targets, sampler, bags.groups

    def fit_trees(count: int) -> _core.TreeEnsemble:
        bag_fraction = 2 * params.max_samples
        return _core.fit_causal_forest(
            *inputs, bag_fraction, params.tree, count, bags.seed, context
        )

    context.label = "Growing trees"
    rows_per_tree = int(sampler.bag_size * params.max_samples)
    check_forest_memory(params.n_trees, rows_per_tree, params.tree, fit_trees)
    ensemble = fit_trees(params.n_trees)
    context.label = "Predicting out of bag"
    moments, _ = ensemble.predict_oob(dataset.features, sampler, context)
    if trimming is not None:
        moments[~trimming.has_overlap] = np.nan
    scale = outcome_unit / treatment_unit
    kind = CausalKind(
        centered.pilot_effect * scale,
        scale,
        is_binary,
        _compute_slope(treatment, outcome, weights) * scale,
        residuals,
        treatment_model.variance,
        compute_ratios(moments),
        weights,
        trimming,
    )
    fingerprint = get_fingerprint(ensemble, dataset, context)
    return CausalState(
        dataset.schema, ensemble, None, kind=kind, bags=bags, fingerprint=fingerprint
    )


def _trim_rows(
    dataset: Dataset, treatment: Floats, params: CausalParams, context: ExecutionContext
) -> tuple[LocalCenterer, TreatmentModel, Trimming | None]:
    """Model the treatment, and give rows without overlap the weight 0 until none is left."""
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    weights = weights / weights.max()
    kept, has_overlap, trimming = dataset, np.ones(dataset.n_rows, bool), None
    while True:
        centerer = LocalCenterer(
            kept, _build_bags(kept, params, context), weights * has_overlap, context
        )
        scaled, _, is_binary = _standardize(treatment, centerer.weights)
        _check_arms(scaled, centerer.bags, is_binary=is_binary)
        model = centerer.fit_treatment(scaled, is_binary=is_binary)
        if model.has_overlap.all():
            return centerer, model, trimming
        has_overlap = has_overlap & model.has_overlap
        trimming = fit_trimming(dataset, has_overlap, scaled, context)
        fraction = np.average(~has_overlap, weights=weights)
        if fraction > params.max_trimmed_fraction:
            advice = "Remove any column that was recorded after the treatment"
            if fraction < _MAX_SUGGESTED_FRACTION:
                # A fit on the other rows may trim a few more.
                advice += (
                    f", or set max_trimmed_fraction to {fraction + 0.05:.2f} to estimate the "
                    "effect for the other rows"
                )
            raise trimming.create_error(has_overlap, advice)
        kept = dataset.copy(weights * has_overlap)


def _build_bags(
    dataset: Dataset, params: CausalParams, context: ExecutionContext
) -> BootstrapConfig:
    """Return samples of the groups. Copied rows are a group, or honesty would fail."""
    groups, rows = dataset.groups, dataset.positive_rows
    if groups is None:
        groups = dataset.find_duplicate_groups(context)
    bags = BootstrapConfig(params.seed, dataset.n_rows, rows, groups, params.max_samples, False)
    bags.create_sampler()  # The core validates the length of `groups`.
    if (count := _count_units(bags)) < _MIN_UNIT_COUNT:
        unit = "rows" if groups is None else "groups"
        raise ValueError(
            f"a causal forest needs at least {_MIN_UNIT_COUNT} {unit} with a positive weight, "
            f"but X has {count}"
        )
    return bags


def _standardize(values: Floats, weights: Floats) -> tuple[Floats, float, bool]:
    """Map the rows of positive weight to [0, 1], and the others to 0.

    Also returns the length of that range in the original units, and whether there are two values.
    """
    low, high = values[weights > 0].min(), values[weights > 0].max()
    unit = float(high - low) or 1.0
    standardized = (np.where(weights > 0, values, low) - low) / unit
    return standardized, unit, bool(((standardized == 0) | (standardized == 1)).all())


def _check_arms(treatment: Floats, bags: BootstrapConfig, *, is_binary: bool) -> None:
    """Raise unless the standardized `treatment` varies enough for an estimate."""
    if not treatment.any():
        raise ValueError(
            "treatment is constant, so its effect cannot be estimated; it needs at least two "
            "values among the rows with a positive weight"
        )
    if is_binary and min(_count_units(bags, treatment == arm) for arm in (0, 1)) < 2:
        raise ValueError(
            "one of the two values of treatment occurs in only one row or group, so its "
            "effect cannot be separated from chance"
        )


def _compute_slope(x: Floats, y: Floats, weights: Floats) -> float:
    deviations = x - np.average(x, weights=weights)
    return float((weights * deviations * y).sum() / (weights * deviations**2).sum())


def _count_units(bags: BootstrapConfig, mask: Array | None = None) -> int:
    """Count the groups, or the rows, that have a positive weight and are in `mask`."""
    units = np.arange(bags.n_rows) if bags.groups is None else bags.groups
    rows = slice(None) if bags.positive_rows is None else bags.positive_rows
    return len(np.unique(units[rows] if mask is None else units[rows][mask[rows]]))
