"""How `hornbeam fit` read the training file. It is saved, so that later files are read alike."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from .._io._options import ReadOptions
from .._io._parsing._raw_column import ColumnFormat
from .._serialization._records import StoredAs, dump_fields, load_fields

_OPTIONS_KEY, _FORMATS_KEY = "options", "spellings"


@dataclass(frozen=True)
class ReadConfig:
    """`column_names` lists all of the file's columns. A model fitted in Python has the defaults."""

    target: Annotated[str | None, StoredAs("target")] = None
    time: Annotated[str | None, StoredAs("time")] = None
    weight: Annotated[str | None, StoredAs("weight")] = None
    group: Annotated[str | None, StoredAs("group")] = None
    exposure: Annotated[str | None, StoredAs("exposure")] = field(default=None, kw_only=True)
    event: Annotated[str | None, StoredAs("event")] = field(default=None, kw_only=True)
    treatment: Annotated[str | None, StoredAs("treatment")] = field(default=None, kw_only=True)
    #: The value that marks an event or a treated row.
    positive: Annotated[str | None, StoredAs("positive")] = field(default=None, kw_only=True)
    column_names: Annotated[list[str], StoredAs("names")] = field(default_factory=list)
    options: Annotated[ReadOptions, StoredAs(_OPTIONS_KEY)] = field(default_factory=ReadOptions)
    formats: Annotated[dict[str, ColumnFormat], StoredAs(_FORMATS_KEY)] = field(
        default_factory=dict
    )

    @property
    def role_columns(self) -> list[str | None]:
        return [self.target, self.time, self.weight, self.group, self.exposure]

    @property
    def indicator_column(self) -> str | None:
        """The column of a survival forest's events, or of a causal forest's treatment."""
        return self.event or self.treatment

    def to_dict(self) -> dict[str, Any]:
        """Return built-in types only, so that loading a model does not import the file reader."""
        formats = {name: dump_fields(value) for name, value in self.formats.items()}
        options = dump_fields(self.options)
        del options["allow_long_rows"]  # It applies only to the file that it was passed for.
        return dump_fields(self) | {_OPTIONS_KEY: options, _FORMATS_KEY: formats}

    @classmethod
    def from_dict(cls, stored: dict[str, Any] | None) -> Self:
        if stored is None:
            return cls()
        try:
            formats = {
                name: load_fields(ColumnFormat, value)
                for name, value in stored[_FORMATS_KEY].items()
            }
            options = load_fields(ReadOptions, stored[_OPTIONS_KEY])
            return load_fields(cls, stored | {_OPTIONS_KEY: options, _FORMATS_KEY: formats})
        except ValueError, KeyError, AttributeError:
            raise ValueError(
                "the model's record of its training file needs a newer hornbeam"
            ) from None
