"""The check that an estimator, which need not be fitted, supports an operation.

An estimator with a `_kind_class` supports only the operations that its kind lists. A regressor or
classifier supports all but those in its `_unsupported_operations`, which maps each to the reason.
"""

from ._kind import ModelKind, UnsupportedModelError


def check_model_operation(model: object, operation: str | None) -> None:
    """Raise `UnsupportedModelError` unless `model` supports `operation`. No kind has `None`."""
    kind_class: type = getattr(model, "_kind_class", object)
    if issubclass(kind_class, ModelKind):
        kind_class.check_operation(operation)
    if reason := getattr(model, "_unsupported_operations", {}).get(operation):
        raise UnsupportedModelError(f"{operation} {reason}")
