"""Coordinate search: step along one hyperparameter's values at a time while the loss decreases."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data._dataset import Dataset
from .._utils._typing import Codes, Floats

type Params = dict[str, Any]

MAX_TRIALS = 10
# A candidate must lower the loss by this many standard errors of the paired difference.
_MIN_STANDARD_ERRORS = 0.5


class ParameterAxis(NamedTuple):
    """A hyperparameter's ordered values. The search tries index `start`, then `start + step`."""

    values: Sequence[Any]
    start: int
    step: int = 1


class Trial(NamedTuple):
    """One candidate's loss on each evaluation row, and whether it was the best so far."""

    params: Params
    losses: Floats
    is_best: bool


def build_forest_axes(dataset: Dataset) -> dict[str, ParameterAxis]:
    """Return a forest's search space, with the most influential hyperparameter first."""
    n_rows, n_features = dataset.n_positive, dataset.n_dense_features
    is_classification = dataset.classes is not None
    # On a very large dataset, single-row leaves take gigabytes and barely lower the loss.
    min_size = 1 + n_rows // 500_000
    leaf_sizes = [min_size * size for size in (1, 3, 8, 20, 50, 125, 300)]
    leaf_sizes = [size for size in leaf_sizes if size == min_size or size <= n_rows / 10]
    default = math.sqrt(n_features) if is_classification else n_features / 3
    counts = sorted({min(n_features, max(1, round(default * 2.0**k))) for k in range(-3, 5)})
    axes = {
        "min_samples_leaf": ParameterAxis(leaf_sizes, min(1, len(leaf_sizes) - 1), -1),
        "max_features": ParameterAxis(counts, counts.index(max(1, round(default)))),
        "max_samples": ParameterAxis((0.3, 0.5, 1.0, 1.6), 2),
    }
    if is_classification:
        axes["criterion"] = ParameterAxis(("gini", "entropy"), 0)
    return axes


def start_at_interpolation(axes: Mapping[str, ParameterAxis]) -> dict[str, ParameterAxis]:
    """Return forest `axes` that start at the values that best reproduce the training targets."""
    samples = axes["max_samples"]
    return dict(axes) | {
        "min_samples_leaf": axes["min_samples_leaf"]._replace(start=0),
        "max_samples": samples._replace(start=len(samples.values) - 1),
    }


def get_initial_params(axes: Mapping[str, ParameterAxis]) -> Params:
    return {name: axis.values[axis.start] for name, axis in axes.items()}


def run_coordinate_search(
    axes: Mapping[str, ParameterAxis],
    compute_losses: Callable[[Params], Floats],
    weights: Floats,
    groups: Codes | None = None,
) -> Iterator[Trial]:
    """Yield each trial as it completes. The last one with `is_best` is the optimum."""
    params = get_initial_params(axes)
    best, trial_count = Trial(params, compute_losses(params), True), 1
    yield best
    for name, (values, start, first_step) in axes.items():
        for step in (first_step, -first_step):
            index = start + step
            while 0 <= index < len(values) and trial_count < MAX_TRIALS:
                params = best.params | {name: values[index]}
                # A row that this trial could not score counts as a tie.
                losses = compute_losses(params)
                losses = np.where(np.isnan(losses), best.losses, losses)
                trial = Trial(params, losses, _is_improvement(losses, best.losses, weights, groups))
                trial_count += 1
                yield trial
                if not trial.is_best:
                    break
                best, index = trial, index + step
            if best.params[name] != values[start]:
                break


def compute_mean_loss(losses: Floats, weights: Floats) -> float:
    """Return the weighted mean of the `losses` that are not NaN."""
    is_scored = ~np.isnan(losses)
    if not is_scored.any():
        return math.nan
    return float(np.average(losses[is_scored], weights=weights[is_scored]))


def _is_improvement(
    losses: Floats, best_losses: Floats, weights: Floats, groups: Codes | None
) -> bool:
    gains = best_losses - losses
    mean_gain = compute_mean_loss(gains, weights)
    deviations = np.nan_to_num(weights * (gains - mean_gain))
    if groups is not None:  # Rows of a group are not independent.
        deviations = np.bincount(groups, deviations)
    standard_error = math.sqrt((deviations**2).sum()) / weights.sum()
    return bool(mean_gain > _MIN_STANDARD_ERRORS * standard_error)
