"""The `--loss` and `--exposure` flags, which select a boosted model's loss and offset."""

from argparse import Namespace
from typing import Any

import numpy as np
import polars as pl

from .._model._objective import LOG_LINK_LOSSES, Objective
from .._model._state import FittedState
from .._utils._formatting import format_count
from .._utils._typing import Floats
from ._conversion import convert_to_numbers


def resolve_loss_params(args: Namespace) -> dict[str, Any]:
    """Return the boosting parameters that the flags of `fit` set; empty if there is no loss."""
    loss, params = args.loss, {}
    for name, flag_loss in (("quantile", "quantile"), ("tweedie_power", "tweedie")):
        if (value := getattr(args, name)) is not None:
            loss, params[name] = loss or flag_loss, value
            if loss != flag_loss:
                raise ValueError(
                    f"--{name.replace('_', '-')} is for --loss {flag_loss}, not {loss}"
                )
    if args.exposure is not None:
        loss = loss or "poisson"
        if loss not in LOG_LINK_LOSSES:
            raise ValueError(f"--exposure is for --loss poisson, gamma or tweedie, not {loss}")
    if loss is None:
        return {}
    if args.model not in ("auto", "boosting"):
        raise ValueError(f"--loss {loss} is for --model boosting, not for --model {args.model}")
    if args.log_target and loss in (*LOG_LINK_LOSSES, "log_loss"):
        raise ValueError(f"--log-target cannot be combined with --loss {loss}")
    if args.task not in (None, get_loss_task(loss)):
        raise ValueError(f"--loss {loss} is for {get_loss_task(loss)}, not for --task {args.task}")
    return {"loss": loss, **params}


def get_loss_task(loss: str) -> str:
    return "classification" if loss == "log_loss" else "regression"


def check_loss_domain(params: dict[str, Any], y: pl.Series, weights: pl.Series | None) -> None:
    """Raise an error that names the column if a target is outside the domain of the loss."""
    if params["loss"] in LOG_LINK_LOSSES:
        weight_array = None if weights is None else weights.to_numpy()
        Objective(params["loss"]).check_targets(y.to_numpy(), weight_array, repr(y.name))


def resolve_exposure_column(state: FittedState, name: str | None) -> str | None:
    """Check that a saved model has the exposure column `name` if, and only if, it needs one."""
    if not state.has_offset:
        if name is not None:
            raise ValueError("--exposure is for a model that was fitted with an exposure")
    elif state.objective is None or state.objective.loss not in LOG_LINK_LOSSES:
        raise ValueError(
            "this model was fitted with an offset that is not an exposure; load it in Python with "
            "hornbeam.load, and pass offset="
        )
    elif name is None:
        raise ValueError(
            "this model was fitted with an offset, so name the column of exposures with --exposure"
        )
    return name


def convert_exposures(column: pl.Series) -> Floats:
    """Return the non-negative exposures, with NaN for a missing one."""
    column = column.fill_nan(None) if column.dtype.is_float() else column
    exposures = np.full(len(column), np.nan)
    if column.count():
        values = convert_to_numbers(column.drop_nulls(), "--exposure")
        exposures[column.is_not_null().to_numpy()] = values
    if (exposures < 0).any():
        raise ValueError(
            f"--exposure needs numbers >= 0, but {column.name!r} has {np.nanmin(exposures):g}"
        )
    return exposures


def drop_unexposed_rows(frame: pl.DataFrame, name: str, notes: list[str]) -> pl.DataFrame:
    """Drop the rows whose exposure is 0, which carry no information about a rate."""
    is_exposed = convert_exposures(frame[name]) > 0
    if not is_exposed.any():
        raise ValueError(f"--exposure needs positive numbers, but {name!r} is 0 in every row")
    if count := int((~is_exposed).sum()):
        notes.append(f"Dropped {format_count(count, 'row')} whose {name!r} is 0.")
    return frame.filter(is_exposed)
