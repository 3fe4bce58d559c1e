"""The options that override the reader's inferences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

from .._serialization._records import StoredAs
from .._utils._exceptions import InputError, Option
from ._names import find_name


@dataclass(frozen=True)
class ReadOptions:
    """See `hornbeam.read_table`."""

    separator: Annotated[str | None, StoredAs("separator")] = None
    encoding: Annotated[str | None, StoredAs("encoding")] = None
    header: Annotated[bool | None, StoredAs("header")] = None
    quotes: Annotated[bool, StoredAs("quotes")] = True
    sheet: Annotated[str | None, StoredAs("sheet")] = None
    missing: Annotated[Sequence[str], StoredAs("missing")] = ()
    decimal: Annotated[str | None, StoredAs("decimal")] = None
    date_format: Annotated[str | Mapping[str, str] | None, StoredAs("date_format")] = None
    categorical: Annotated[Sequence[str], StoredAs("categorical")] = ()
    numeric: Annotated[Sequence[str], StoredAs("numeric")] = ()
    skip_rows: Annotated[int | None, StoredAs("skip_rows")] = None
    header_rows: Annotated[int | None, StoredAs("header_rows")] = None
    footer_rows: Annotated[int | None, StoredAs("footer_rows")] = None
    default_missing: Annotated[bool, StoredAs("default_missing")] = True
    merge_labels: Annotated[bool, StoredAs("merge_labels")] = True
    allow_long_rows: Annotated[bool, StoredAs("allow_long_rows")] = False

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(t"{Option('separator', self.separator)} must be one character")
        if self.decimal not in (None, ".", ","):
            raise InputError(t"{Option('decimal', self.decimal)} must be '.' or ','")
        for keyword, minimum in (("skip_rows", 0), ("header_rows", 1), ("footer_rows", 0)):
            count = getattr(self, keyword)
            if count is not None and (type(count) is not int or count < minimum):
                raise InputError(t"{Option(keyword, count)} must be an integer >= {minimum}")
        if self.header is False and self.header_rows:
            raise InputError(t"{Option('header_rows')} conflicts with {Option('header', False)}")

    def resolve_names(self, names: list[str]) -> ReadOptions:
        """Return the options with each column name replaced by its match in `names`."""
        formats = self.date_format
        for value in formats.values() if isinstance(formats, Mapping) else [formats or "%F"]:
            if "%" not in value:
                raise ValueError(f"{value!r} is not a date format such as '%d/%m/%Y'")
        if isinstance(formats, Mapping):
            formats = {find_name(name, names): value for name, value in formats.items()}
        categorical = [find_name(name, names) for name in self.categorical]
        numeric = [find_name(name, names) for name in self.numeric]
        return replace(self, date_format=formats, categorical=categorical, numeric=numeric)

    def get_date_format(self, name: str) -> str:
        formats = self.date_format or ""
        return formats if isinstance(formats, str) else formats.get(name, "")

    def inherit(self, training: ReadOptions) -> ReadOptions:
        """Add the training file's options that apply to any file."""
        return replace(
            self,
            header=training.header if self.header is None and not self.header_rows else self.header,
            quotes=self.quotes and training.quotes,
            missing=[*self.missing, *training.missing],
            default_missing=self.default_missing and training.default_missing,
            merge_labels=self.merge_labels and training.merge_labels,
        )


class ReadHints(NamedTuple):
    """What the caller expects of a file.

    The `training` file's separator, encoding and sheet apply if they fit this file. With
    `keep_all_rows`, empty rows and totals are data, so that output rows align with input rows.
    With `keep_extra_fields`, the fields beyond the header become columns.
    """

    names: Sequence[str] = ()
    training: ReadOptions = ReadOptions()
    keep_all_rows: bool = False
    keep_extra_fields: bool = False
