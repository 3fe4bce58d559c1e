"""The estimators that `--model` selects."""

from typing import Any, NamedTuple


class ModelChoice(NamedTuple):
    class_prefix: str
    description: str


MODELS = {
    "auto": ModelChoice("AutoForest", "an automatically tuned forest"),
    "forest": ModelChoice("RandomForest", "a random forest"),
    "extra": ModelChoice("ExtraTrees", "extremely randomized trees"),
    "tree": ModelChoice("DecisionTree", "one decision tree"),
    "boosting": ModelChoice("GradientBoosting", "gradient boosting"),
    "ensemble": ModelChoice("AutoEnsemble", "the most accurate model, and the slowest"),
}
#: The values of `--loss`.
LOSSES = (
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "log_loss",
)


def get_class_name(model: str, task: str) -> str:
    return MODELS[model].class_prefix + ("Regressor" if task == "regression" else "Classifier")


def unwrap_log_target(model: Any) -> Any:
    """Return the estimator inside a fitted `LogTargetRegressor`, or else `model` itself."""
    return model.estimator_ if hasattr(model, "offset_") else model
