"""A frozen dataclass that is quick to define, for the modules that every fit imports."""

from dataclasses import FrozenInstanceError, dataclass, field
from typing import Any, dataclass_transform


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def frozen_dataclass[T](cls: type[T]) -> type[T]:
    """As `dataclass(frozen=True, eq=False, repr=False)`, in a third of the time.

    That compiles a `__setattr__`, a `__delattr__` and a longer `__init__` for each class.
    """
    cls.__setattr__ = _set_once  # type: ignore[method-assign]
    return dataclass(cls, eq=False, repr=False)


def _set_once(instance: object, name: str, value: Any) -> None:
    if name in (attributes := vars(instance)):
        raise FrozenInstanceError(f"cannot assign to field {name!r}")
    attributes[name] = value
