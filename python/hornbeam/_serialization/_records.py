"""Stored names of classes and fields, which are independent of their Python identifiers."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np


class StoredAs(str):
    """The key of a dataclass field in model files: `seed: Annotated[int, StoredAs("seed")]`."""


class Storable:
    """A class that model files may hold: `class Record(Storable, stored_as="Record")`.

    A dataclass stores its `StoredAs` fields; any other class overrides `_dump_state` and
    `_load_state`. A subclass without `stored_as` is stored as the class that it extends.
    """

    _classes: ClassVar[dict[str, Any]] = {}
    _stored_as: ClassVar[str]

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if stored_as is not None:
            register_class(stored_as)(cls)

    def _dump_state(self) -> dict[str, Any]:
        """Return the values to store, by stored name."""
        return dump_fields(self)

    def _load_state(self, state: dict[str, Any]) -> None:
        """Populate an uninitialized instance from `state`. Raise `ValueError` if it is invalid."""
        vars(self).update(_read_fields(type(self), state))

    def __getstate__(self) -> dict[str, Any]:
        return self._dump_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._load_state(state)


def register_class[T: type](stored_as: str) -> Callable[[T], T]:
    """Return a class decorator that lets model files hold a class that does not extend `Storable`.

    The class must define `_dump_state` and `_load_state`.
    """

    def register(cls: T) -> T:
        if Storable._classes.setdefault(stored_as, cls).__qualname__ != cls.__qualname__:
            raise TypeError(f"two classes have stored_as={stored_as!r}")
        cls._stored_as = stored_as  # type: ignore[attr-defined]
        return cls

    return register


def dump_fields(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass instance, by stored name."""
    return {key: getattr(record, name) for name, (key, _) in _get_layout(type(record)).items()}


def load_fields[Record](record_type: type[Record], state: Mapping[str, Any]) -> Record:
    """Build a dataclass instance from the result of `dump_fields`, checking each type."""
    fields = _read_fields(record_type, state)
    return record_type(**{name: fields[name] for name in _get_layout(record_type)})


def _compute_layout(record_type: Any) -> dict[str, tuple[str, Any]]:
    """Return the stored name and the type of each constructor field, by attribute name."""
    hints, layout = get_type_hints(record_type, include_extras=True), {}
    for name in (field.name for field in dataclasses.fields(record_type) if field.init):
        match get_args(hints[name]):
            case (hint, StoredAs() as key):
                layout[name] = str(key), hint
            case _:
                raise TypeError(f"{record_type.__name__}.{name} has no StoredAs annotation")
    return layout


_get_layout: Callable[[Any], dict[str, tuple[str, Any]]] = cache(_compute_layout)


def _read_fields(record_type: Any, state: Mapping[str, Any]) -> dict[str, Any]:
    """Return each field's stored value, or else its default, by attribute name."""
    layout, values = _get_layout(record_type), {}
    record_name = getattr(record_type, "_stored_as", record_type.__name__)
    for field in dataclasses.fields(record_type):
        factory = field.default_factory
        values[field.name] = field.default if factory is dataclasses.MISSING else factory()
        if field.init:
            key, hint = layout[field.name]
            values[field.name] = state.get(key, values[field.name])
            if not _matches_type(values[field.name], hint):
                raise ValueError(f"its {record_name}.{key} is missing or of the wrong type")
    if unknown := sorted(state.keys() - {key for key, _ in layout.values()}):
        raise ValueError(f"its {record_name}.{unknown[0]} is damaged or needs a newer hornbeam")
    return values


def _matches_type(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return True
    if getattr(origin, "__name__", None) in ("ndarray", "NDArray"):
        dtype = (get_args(arguments[-1]) or arguments)[0]
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        return is_array and (dtype is Any or value.dtype == dtype)
    if isinstance(hint, TypeAliasType):
        return _matches_type(value, hint.__value__)
    if origin is Annotated:
        return _matches_type(value, arguments[0])
    if origin is Union:
        return any(_matches_type(value, option) for option in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if not isinstance(value, {int: Integral, float: Real}.get(origin, origin)):
        return False
    if origin is tuple:
        items = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return len(items) == len(value) and all(map(_matches_type, value, items, strict=False))
    if len(arguments) == 2:
        return all(all(map(_matches_type, pair, arguments, strict=False)) for pair in value.items())
    return not arguments or all(_matches_type(item, arguments[0]) for item in value)
