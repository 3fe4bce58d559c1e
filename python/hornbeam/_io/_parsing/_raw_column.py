"""A column of strings, and the values that it may represent."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal, Self

import polars as pl

from ..._serialization._records import StoredAs
from .._names import format_values
from .._options import ReadOptions
from .._strings import MISSING_VALUES, normalize_strings, strip_padding

type ValueKind = Literal["number", "date", "time", "boolean", "text"]


@dataclass(frozen=True)
class ColumnFormat:
    """How a column of the training file was parsed.

    `style` is a decimal mark, a date order or a strftime format, or empty if that had no effect.
    `is_lenient` says that invalid values became missing, and `is_verbatim` that values were taken
    as stored. In `version` 0, `15%` is 15, and `%y` has Polars' pivot year.
    """

    kind: Annotated[ValueKind, StoredAs("kind")]
    style: Annotated[str, StoredAs("style")] = ""
    unit: Annotated[str, StoredAs("unit")] = ""
    is_lenient: Annotated[bool, StoredAs("lenient")] = False
    is_verbatim: Annotated[bool, StoredAs("verbatim")] = False
    version: Annotated[int, StoredAs("version")] = 0


@dataclass
class RawColumn:
    """`source` has each row's string. `typed` has a spreadsheet's values, which are not parsed."""

    source: pl.Series
    lines: pl.Series
    options: ReadOptions
    typed: pl.Series | None = None

    def __post_init__(self) -> None:
        self.name, self.cells = self.source.name, self.source
        if self.typed is not None and not self.typed.count():
            self.typed = None
        if tokens := self.options.missing:
            is_missing = strip_padding(self.cells).is_in(tokens)
            self.cells = self.cells.set(is_missing, None)
            self.typed = None if self.typed is None else self.typed.set(is_missing, None)
        if self.typed is not None:
            self.cells = self.cells.set(self.typed.is_not_null(), None)

    @property
    def typed_kind(self) -> ValueKind | None:
        if self.typed is None:
            return None
        if (dtype := self.typed.dtype).is_temporal():
            return "date" if dtype in (pl.Date, pl.Datetime) else "time"
        return "boolean" if dtype == pl.Boolean else "number"

    def drop_typed(self) -> RawColumn:
        """Return the column with a spreadsheet's typed cells as strings."""
        return self if self.typed is None else replace(self, typed=None)

    @cached_property
    def unique_cells(self) -> pl.Series:
        return self.cells.unique(maintain_order=True).drop_nulls()

    @cached_property
    def strings(self) -> pl.Series:
        """The `unique_cells`, normalized. Parsers read these, so that each is parsed once."""
        return normalize_strings(self.unique_cells)

    def mask_missing(self, strings: pl.Series) -> pl.Series:
        """Replace with null the normalized `strings` that mean a missing number or date."""
        tokens = MISSING_VALUES if self.options.default_missing else []
        return strings.set(strings.str.to_lowercase().is_in(tokens), None)

    def expand(self, values: pl.Series) -> pl.Series:
        """Return a value for each row, given one for each of `strings`."""
        if values is self.unique_cells:
            return self.cells
        if len(values) < len(self.cells):
            values = values.gather(self.cells.cast(pl.Enum(self.unique_cells)).to_physical())
        if self.typed is None or not values.count():
            return values if self.typed is None else self.typed
        pair = [self.typed, values]
        if {self.typed.dtype, values.dtype} == {pl.Time(), pl.Duration("us")}:
            pair = [series.cast(pl.Duration("us")) for series in pair]
        return pl.select(pl.coalesce(*pair)).to_series()

    def find_invalid(self, is_unparsed: pl.Series) -> pl.DataFrame:
        """Return the `string` and `line` of each unparsed cell that is not a missing value."""
        mask = is_unparsed & (self.cells != "")
        strings = self.cells.filter(mask)
        if len(strings):
            strings = self.mask_missing(normalize_strings(strings))
        return pl.DataFrame({"string": strings, "line": self.lines.filter(mask)}).drop_nulls()


@dataclass(frozen=True)
class ParsedColumn:
    """Each row's value under each style, which is a decimal mark or a date order."""

    raw: RawColumn
    kind: ValueKind
    candidates: dict[str, pl.Series]
    unit: str = ""

    @classmethod
    def from_unique(
        cls, raw: RawColumn, kind: ValueKind, candidates: dict[str, pl.Series], unit: str = ""
    ) -> Self:
        """Expand values of `raw.strings`. If the candidates are all equal, the style is empty."""
        first, *others = candidates.values()
        if others and all(map(first.equals, others)):
            candidates = {"": first}
        return cls(raw, kind, {key: raw.expand(values) for key, values in candidates.items()}, unit)

    @cached_property
    def styles(self) -> list[str]:
        """The styles that parse the most cells. If there are several, the column is ambiguous."""
        min_count = min(values.null_count() for values in self.candidates.values())
        return [key for key, values in self.candidates.items() if values.null_count() == min_count]

    @property
    def values(self) -> pl.Series:
        return self.candidates[self.styles[0]]

    @cached_property
    def invalid(self) -> pl.DataFrame | None:
        """The result of `RawColumn.find_invalid`, unless that is empty."""
        if self.kind == "text" or not self.values.has_nulls():
            return None
        return cells if len(cells := self.raw.find_invalid(self.values.is_null())) else None

    def select_style(self, style: str) -> Self:
        return replace(self, candidates={style: self.candidates[style]})


def describe_cells(cells: pl.DataFrame) -> str:
    """Return examples from a result of `RawColumn.find_invalid`, and the line of the first."""
    strings = cells["string"].unique(maintain_order=True).to_list()
    return f"{format_values(strings)} ({'first ' * (len(strings) > 1)}on line {cells['line'][0]})"
