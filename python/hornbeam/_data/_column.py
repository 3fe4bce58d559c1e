"""One column of a schema, and conversion between its original and encoded values."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_count
from .._utils._frozen import frozen_dataclass
from ._frames import to_raw_column
from ._matrix import EncodedFeature, compute_present_mask
from ._text import assemble_features

type ColumnName = str | int
type ColumnKind = Literal[
    "numeric", "categorical", "ordered", "datetime", "duration", "text", "empty"
]

_UNIX_EPOCH = datetime(1970, 1, 1)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MAX_DISPLAYED_CATEGORIES = 4
_MAX_DISPLAYED_LENGTH = 20


@frozen_dataclass
class Column:
    """A column of the training table, and its encoding as features.

    It is an item of a `Schema`: `model.schema_["shop"]`.

    Attributes
    ----------
    name : str or int
        The column name; `x0`, `x1`, ... if the table had no names.
    kind : {"numeric", "categorical", "ordered", "datetime", "duration", "text", "empty"}
        The inferred type. It is `"empty"` if every training value was missing.
    levels : tuple
        The categories of a categorical or ordered column, indexed by code.
    parts : tuple of str
        The date parts that a datetime column expands to.
    tokens : tuple of str
        The vocabulary of a text column. Its features are its length, then one for each token.
    time_zone : str or None
        The time zone of the date parts; `None` for UTC.

    Examples
    --------
    >>> import hornbeam as hb
    >>> column = hb.TableEncoder().fit({"shop": ["south", "north"]}).schema_["shop"]
    >>> column.kind, column.levels
    ('categorical', ('north', 'south'))
    """

    name: ColumnName
    _encoder: _core.Field | None = None

    @property
    def kind(self) -> ColumnKind:
        """The inferred type. It is `"empty"` if every training value was missing."""
        return "numeric" if self._encoder is None else self._encoder.kind

    @cached_property
    def levels(self) -> tuple[str | float, ...]:
        """The categories, indexed by code. Empty unless the column is categorical or ordered."""
        return () if self._encoder is None else tuple(self._encoder.get_categories())

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The date parts of a datetime column, starting with `"elapsed"`. Otherwise empty."""
        if self._encoder is None or self.kind != "datetime":
            return ()
        return ("elapsed", *self._encoder.date_parts)

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        """The vocabulary, with frequent tokens first. Empty unless the column is text."""
        return () if self._encoder is None else tuple(self._encoder.get_tokens())

    @property
    def time_zone(self) -> str | None:
        """The time zone of the date parts; `None` for UTC."""
        return self._encoder.time_zone if self._encoder else None

    @property
    def ticks_per_second(self) -> int:
        """The resolution of encoded times: 1, or 10⁹ if the training values had nanoseconds."""
        return self._encoder.units_per_second if self._encoder else 1

    @property
    def expanded_names(self) -> list[str]:
        """The names of the features that this column expands to."""
        return [f"{self.name}{suffix}" for suffix in self._suffixes]

    @property
    def _suffixes(self) -> list[str]:
        if self.kind == "text":
            return ["_length", *(f"_has_{token}" for token in self.tokens)]
        return [f"_{part}" for part in self.parts] or [""]

    def encode(self, values: Any) -> list[EncodedFeature]:
        """Encode values as the features that trees read.

        Parameters
        ----------
        values : array-like of shape (n_rows,)
            Values of this column, in any supported container.

        Returns
        -------
        list of tuple
            `(values, missing_mask)` for each of `expanded_names`. `missing_mask` may be `None`.
            A missing category has the code -1, and an unseen category -2.

        Examples
        --------
        >>> import hornbeam as hb
        >>> column = hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_["shop"]
        >>> [(codes, _)] = column.encode(["south", None, "west"])
        >>> codes.tolist()
        [1, -1, -2]
        """
        column, encoder, context = (
            (self.name, to_raw_column(values)),
            self._encoder,
            ExecutionContext(),
        )
        text_columns = {0: (*column, encoder)} if encoder and encoder.kind == "text" else {}
        features = _core.encode_columns([column], [encoder], context)
        return list(assemble_features(features, text_columns, context))

    def is_missing(self, encoded: EncodedFeature) -> NDArray[np.bool_]:
        """Find the values that trees treat as missing, which include unseen categories.

        Parameters
        ----------
        encoded : tuple
            One item of the result of `encode`.

        Returns
        -------
        ndarray of shape (n_rows,)
            A boolean mask.

        Examples
        --------
        >>> import hornbeam as hb
        >>> column = hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_["shop"]
        >>> column.is_missing(column.encode(["south", None, "west"])[0])
        array([False,  True,  True])
        """
        return ~compute_present_mask(encoded, is_categorical=self.kind == "categorical")

    def is_unseen(self, encoded: EncodedFeature) -> NDArray[np.bool_]:
        """Find the categories that did not occur in the training data.

        Parameters
        ----------
        encoded : tuple
            One item of the result of `encode`.

        Returns
        -------
        ndarray of shape (n_rows,)
            A boolean mask, which is false for missing values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> column = hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_["shop"]
        >>> column.is_unseen(column.encode(["south", None, "west"])[0])
        array([False, False,  True])
        """
        codes = encoded[0]
        if self.kind not in ("categorical", "ordered"):
            return np.zeros_like(codes, bool)
        return np.asarray(codes == _core.UNSEEN_CODE)

    def decode(self, number: float, part: int = 0) -> Any:
        """Convert a category code, encoded value or split threshold to the original value.

        A threshold is rounded down to a category, day or calendar part, so that
        `column <= result` is equivalent to the split.

        Parameters
        ----------
        number : float
            The value to decode.
        part : int, default=0
            The feature's index in `expanded_names`.

        Returns
        -------
        object
            A category, date, time, duration or number; `None` for NaN or a negative code. For a
            text column, its length or whether it has the token.

        Examples
        --------
        >>> import hornbeam as hb
        >>> column = hb.TableEncoder().fit({"day": ["2020-03-03", "2020-03-04"]}).schema_["day"]
        >>> column.decode(1.5, column.parts.index("weekday"))
        'Tuesday'
        """
        if math.isnan(number):
            return None
        match self.kind:
            case "categorical" | "ordered":
                return None if number < 0 else self.levels[int(min(number, len(self.levels) - 1))]
            case _ if math.isinf(number):
                return number
            case "text":
                return bool(number >= 1) if part else math.floor(number)
            case "duration":
                return timedelta(seconds=float(number) / self.ticks_per_second)
            case "datetime" if part == 0:
                return self._decode_timestamp(float(number) / self.ticks_per_second)
            case "datetime":
                return _decode_date_part(self.parts[part], number)
        return number

    def describe(self) -> str:
        """Summarize the categories or tokens, or the date range and date parts.

        Returns
        -------
        str
            One line, which is empty for other kinds of column.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_["shop"].describe()
        "2 levels: 'north', 'south'"
        """
        if self._encoder and (date_range := self._encoder.date_range):
            first, last = map(self._decode_timestamp, date_range)
            return f"{first} to {last}: {', '.join(self.parts)}"
        values, noun = (self.tokens, "token") if self.tokens else (self.levels, "level")
        if not values:
            return ""
        labels = [repr(_truncate(value)) for value in values[:_MAX_DISPLAYED_CATEGORIES]]
        if len(values) > _MAX_DISPLAYED_CATEGORIES:
            labels.append("...")
        separator = " < " if self.kind == "ordered" else ", "
        return f"{format_count(len(values), noun)}: {separator.join(labels)}"

    def __repr__(self) -> str:
        details = self.describe()
        return f"<Column {self.name!r}: {self.kind}{', ' * bool(details)}{details}>"

    def _decode_timestamp(self, seconds: float) -> date | np.datetime64:
        """Return a `date` if all training times were midnight, and a `datetime64` on overflow."""
        assert self._encoder is not None and self._encoder.date_range is not None
        try:
            local_time = self._to_local_time(seconds)
            earliest_time = self._to_local_time(self._encoder.date_range[0])
        except OverflowError:
            return np.datetime64(math.floor(seconds), "s")
        is_date_only = "time_of_day" not in self.parts and earliest_time.time() == time.min
        return local_time.date() if is_date_only else local_time

    def _to_local_time(self, seconds: float) -> datetime:
        utc_time = _UNIX_EPOCH + timedelta(seconds=seconds)
        if self._encoder is None or self.time_zone is None:
            return utc_time
        utc_offset = timedelta(seconds=self._encoder.get_utc_offset(math.floor(seconds)))
        return utc_time.replace(tzinfo=UTC).astimezone(timezone(utc_offset))


def _decode_date_part(part: str, number: float) -> time | str | int:
    if part == "time_of_day":
        return (_UNIX_EPOCH + timedelta(seconds=min(float(number), 86_399.999_999))).time()
    if part == "weekday":
        return _WEEKDAYS[int(number)]
    return number >= 1 if part.startswith("is_") else math.floor(number)


def _truncate(category: str | float) -> str | float:
    if isinstance(category, str) and len(category) > _MAX_DISPLAYED_LENGTH:
        return f"{category[: _MAX_DISPLAYED_LENGTH - 3]}..."
    return category
