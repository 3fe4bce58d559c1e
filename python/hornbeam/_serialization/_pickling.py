"""Pickles that hold a public class name, the parameters, and the fitted state as a model file."""

import copyreg
import inspect
from typing import Any, ClassVar, Self

from .. import _core
from .._pickle_migration import pop_released_attributes
from .._utils._execution import ExecutionContext
from ._codec import decode_sections, encode_sections

_PUBLIC_MODULE = "hornbeam"


def publish_class[T: type](cls: T) -> T:
    """Make pickle and skops refer to `cls` as `hornbeam.<name>`, whichever module defines it."""
    cls.__module__ = _PUBLIC_MODULE
    # `inspect` would apply this line number to the source file of the public module.
    if "__firstlineno__" in vars(cls):
        delattr(cls, "__firstlineno__")
    return cls


class PickledAsFile:
    """Pickles fitted attributes in the model file format, and other attributes unchanged."""

    #: The stored name of each fitted attribute.
    _fitted_attributes: ClassVar[dict[str, str]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return dump_pickle_state(vars(self), self._fitted_attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(load_pickle_state(type(self), state, self._fitted_attributes))

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate


def dump_pickle_state(attributes: dict[str, Any], stored_names: dict[str, str]) -> dict[str, Any]:
    """Return `attributes`, with those in `stored_names` replaced by the bytes of a model file."""
    state = dict(attributes)
    if fitted := {key: state.pop(name) for name, key in stored_names.items() if name in state}:
        state["model_objects"] = []
        state["model_file"] = dump_bytes(fitted, state["model_objects"])
    return state


def load_pickle_state(
    cls: type, state: dict[str, Any], stored_names: dict[str, str]
) -> dict[str, Any]:
    """Invert `dump_pickle_state`, and return the attributes of an instance of `cls`."""
    state = dict(state)
    if "model_file" in state:
        fitted = load_bytes(state.pop("model_file"), state.pop("model_objects"))
    else:
        fitted = pop_released_attributes(state)
    state |= {name: fitted[key] for name, key in stored_names.items() if key in fitted}
    # An earlier release's pickle lacks the parameters that were added since.
    return get_default_parameters(cls) | state


def get_default_parameters(cls: type) -> dict[str, Any]:
    """Return the constructor defaults of the public hornbeam class that `cls` is or extends."""
    public = next(base for base in cls.__mro__ if base.__module__ == _PUBLIC_MODULE)
    parameters = inspect.signature(public).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def dump_bytes(value: object, user_objects: list[Any] | None = None) -> bytes:
    return _core.dumps(encode_sections(value, user_objects), ExecutionContext())


def load_bytes(content: bytes, user_objects: list[Any] | None = None) -> Any:
    return decode_sections(
        _core.loads(content, ExecutionContext()), user_objects=user_objects or ()
    )


# Dask sends ensembles between processes.
copyreg.pickle(_core.TreeEnsemble, lambda ensemble: (load_bytes, (dump_bytes(ensemble),)))
