"""Conversion between objects and the sections of a model file.

An object becomes one JSON document, whose arrays and ensembles have sections of their own.
Decoding builds only the value types listed here and registered classes: a file runs no code.
"""

import datetime
import json
import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import numpy as np

from .. import _core
from .._utils._atomic_write import open_atomic
from .._utils._execution import ExecutionContext
from .._utils._typing import Array
from ._records import Storable

type Sections = dict[str, bytes | _core.TreeEnsemble]

_DOCUMENT_SECTION = "model"
_MT19937_KEY_COUNT = 624
# Booleans, numbers, times and fixed-width strings.
_POINTER_FREE_KINDS = "biufmMSU"
_POINTER_FREE_DTYPE = rf"[<|][{_POINTER_FREE_KINDS}]\d+(\[\w+\])?"
# The type, formatter and parser of each value that is stored as a string. Subtypes come first.
_STRING_CODECS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}


def encode_sections(value: object, user_objects: list[Any] | None = None) -> Sections:
    """Encode `value`. Labels of a user's own type are appended to `user_objects`, if given."""
    encoder = _Encoder(user_objects)
    document = json.dumps(encoder.encode(value), separators=(",", ":"), allow_nan=False)
    return encoder.sections | {_DOCUMENT_SECTION: document.encode()}


def decode_sections(
    sections: Sections, *, as_dicts: Container[str] = (), user_objects: Sequence[Any] = ()
) -> Any:
    """Invert `encode_sections`. Objects whose stored name is in `as_dicts` stay state dicts."""
    decoder = _Decoder(sections, as_dicts, user_objects)
    return decoder.decode(json.loads(decoder.pop_section(_DOCUMENT_SECTION, bytes)))


def save_model(model: object, path: str | os.PathLike[str], n_jobs: int | None = None) -> None:
    """Write `model` to a model file, atomically."""
    sections = encode_sections(model)
    try:
        with open_atomic(path) as file:
            _core.dump(file, sections, ExecutionContext(n_jobs))
    except OSError as error:
        # An error from `write`, such as a full disk, has no filename.
        error.filename = error.filename or os.fspath(path)
        raise


@contextmanager
def open_sections(path: str | os.PathLike[str]) -> Iterator[Sections]:
    """Read a file's sections. A failure to decode them becomes a `ValueError` that names `path`."""
    name = os.fspath(path)
    try:
        yield _core.load(name, ExecutionContext())
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    except (TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot load {name}: its contents are invalid ({error!r})") from None


class _Encoder:
    def __init__(self, user_objects: list[Any] | None) -> None:
        self.sections: Sections = {}
        self._user_objects = user_objects

    def encode(self, value: Any) -> Any:
        """Return a JSON scalar, or a list that starts with a type tag."""
        match value:
            case np.generic():
                return ["scalar", self._encode_array(np.asarray(value))]
            case float() if not np.isfinite(value):
                return ["float", str(value)]
            case None | bool() | int() | float() | str():
                return value
            case list() | tuple():
                return ["list" if isinstance(value, list) else "tuple", *map(self.encode, value)]
            case dict():
                return ["dict", *(list(map(self.encode, pair)) for pair in value.items())]
            case np.ndarray():
                return self._encode_array(value)
            case _core.TreeEnsemble():
                return ["forest", self._add_section(value)]
            case np.random.RandomState():
                return ["random_state", self.encode(value.get_state())]
            case _ if hasattr(type(value), "_stored_as"):
                state = {name: self.encode(item) for name, item in value._dump_state().items()}
                return ["object", value._stored_as, state]
        for tag, (value_type, format_value, _) in _STRING_CODECS.items():
            if isinstance(value, value_type):
                return [tag, format_value(value)]
        return self._encode_user_object(value)

    def _encode_array(self, array: Array) -> list[Any]:
        if array.dtype.kind in _POINTER_FREE_KINDS:
            little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
            section_name = self._add_section(little_endian.tobytes())
            return ["array", little_endian.dtype.str, array.shape, section_name]
        tag = "strings" if array.dtype.kind == "T" else "objects"
        return [tag, array.shape, list(map(self._encode_label, array.ravel().tolist()))]

    def _encode_label(self, label: Any) -> Any:
        # A pickle keeps the exact type of a label, such as an enum that extends `str`.
        if self._user_objects is None or type(label) in (str, int, float, bool):
            return self.encode(label)
        return self._encode_user_object(label)

    def _encode_user_object(self, value: Any) -> list[Any]:
        if self._user_objects is None:
            raise TypeError(
                f"a model file cannot hold {value!r}, of type {type(value).__name__}; "
                "use pickle instead"
            )
        self._user_objects.append(value)
        return ["user_object", len(self._user_objects) - 1]

    def _add_section(self, content: bytes | _core.TreeEnsemble) -> str:
        name = str(len(self.sections))
        self.sections[name] = content
        return name


class _Decoder:
    def __init__(
        self, sections: Sections, as_dicts: Container[str], user_objects: Sequence[Any]
    ) -> None:
        self._sections, self._as_dicts, self._user_objects = sections, as_dicts, user_objects

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["float", str(text)]:
                return float(text)
            case ["list", *items]:
                return list(map(self.decode, items))
            case ["tuple", *items]:
                return tuple(map(self.decode, items))
            case ["dict", *pairs]:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case ["scalar", array]:
                return self.decode(array)[()]
            case ["array", str(dtype), shape, name] if re.fullmatch(_POINTER_FREE_DTYPE, dtype):
                data = self.pop_section(name, bytes)
                values = np.frombuffer(data, dtype) if data else np.empty(0, dtype)
                return values.reshape(shape).astype(values.dtype.newbyteorder("="))
            case ["objects" | "strings" as tag, shape, items]:
                values = np.fromiter(map(self.decode, items), object).reshape(shape)
                return values.astype("T") if tag == "strings" else values
            case ["forest", name]:
                return self.pop_section(name, _core.TreeEnsemble)
            case ["random_state", state]:
                return _build_random_state(self.decode(state))
            case ["object", str(name), dict(state)]:
                return self._decode_object(name, state)
            case ["user_object", int(index)]:
                return self._user_objects[index]
            case [str(tag), str(text)] if tag in _STRING_CODECS:
                return _STRING_CODECS[tag][2](text)
        raise ValueError(f"it holds a value of an unknown type: {node!r:.60}")

    def pop_section(self, name: str, section_type: type) -> Any:
        # Each section is used once, so that a small file cannot expand into a huge model.
        section = self._sections.pop(name, None)
        if not isinstance(section, section_type):
            raise ValueError(f"its section {name!r} is missing or of the wrong type")
        return section

    def _decode_object(self, name: str, encoded_state: dict[str, Any]) -> Any:
        if name not in self._as_dicts and name not in Storable._classes:
            raise ValueError(f"it holds a {name}, which needs a newer hornbeam")
        state = {key: self.decode(item) for key, item in encoded_state.items()}
        if name in self._as_dicts:
            return state
        instance = object.__new__(Storable._classes[name])
        instance._load_state(state)
        return instance


def _build_random_state(state: Any) -> np.random.RandomState:
    # NumPy reads its keys at this position without a bounds check.
    if not (isinstance(state, tuple) and state[2] in range(_MT19937_KEY_COUNT + 1)):
        raise ValueError("its random_state is damaged")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator
