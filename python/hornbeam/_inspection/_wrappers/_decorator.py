"""The decorator that makes an inspection function accept a wrapped model."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from sklearn.pipeline import Pipeline

from ..._estimators._log_target import LogTargetRegressor
from ._log_target import LogTargetHandler, add_notes, call_on_log_scale
from ._pipeline import PipelineInput, unwrap_pipeline


def accept_wrappers[**P, R](
    log_target_handler: LogTargetHandler = call_on_log_scale,
    pipeline_handler: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator for a function whose first parameter is `model`.

    The function must use the usual parameter names, such as `X`, `y`, `rows` and `metric`.
    `pipeline_handler` gets the call for a `Pipeline` first, and returns `None` to decline it.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call_function(*args: P.args, **kwargs: P.kwargs) -> Any:
            model = args[0] if args else kwargs.get("model")
            if not isinstance(model, Pipeline | LogTargetRegressor):
                return function(*args, **kwargs)
            bound = inspect.signature(function).bind(*args, **kwargs)
            if pipeline_handler is not None and isinstance(model, Pipeline):
                bound.apply_defaults()
                if (result := pipeline_handler(**bound.arguments)) is not None:
                    return result
            arguments, notes, pipeline = unwrap_pipeline(bound.arguments)
            if pipeline is not None and "feature_groups" in bound.signature.parameters:
                groups = pipeline.mapping.resolve_groups(arguments.get("feature_groups"))
                arguments = arguments | {"feature_groups": groups}
            inner_function: Callable[..., Any] = function
            if isinstance(arguments["model"], LogTargetRegressor):
                result = log_target_handler(inner_function, arguments)
            else:
                result = inner_function(**arguments)
            if pipeline is not None:
                result = _restore_rows_and_columns(result, pipeline, arguments.get("X"))
            return add_notes(result, *notes)

        return call_function

    return decorate


def _restore_rows_and_columns(result: Any, pipeline: PipelineInput, transformed_X: Any) -> Any:
    """Make `result` refer to the user's table."""
    if pipeline.holdout_rows is not None and hasattr(result, "rows"):
        return replace(result, rows=pipeline.holdout_rows[result.rows])
    if hasattr(result, "interaction_values"):
        return pipeline.mapping.sum_explanation(result, pipeline.raw_arguments["X"], transformed_X)
    return result
