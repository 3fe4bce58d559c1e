"""Exceptions with structured messages, so that no caller has to parse one."""

from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


class ColumnError(ValueError, TypeError):
    """A column is missing or duplicated, or has values of an unsupported type.

    The message names the column. It is both a `ValueError` and a `TypeError`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.DecisionTreeRegressor().fit({"area": [30, 60]}, [1, 2])
    >>> try:
    ...     model.predict({"Area": [45]})
    ... except hb.ColumnError as error:
    ...     print(error)
    X is missing the column 'area' seen at fit; did you mean 'Area'?
    """


class RowError(ValueError):
    """A value in one row is invalid, such as a missing class label or group.

    The message ends with the row index, relative to the array that was passed.

    Examples
    --------
    >>> import hornbeam as hb
    >>> try:
    ...     hb.DecisionTreeClassifier().fit([[0], [1]], ["a", None])
    ... except hb.RowError as error:
    ...     print(error)
    y holds a missing value (None or NaN) in row 1
    """


@dataclass(frozen=True)
class Option:
    """A reference to an option: `decimal=','` in Python, `--decimal ','` on the command line."""

    keyword: str
    value: object = ...

    def __str__(self) -> str:
        return f"{self.keyword}={'...' if self.value is ... else repr(self.value)}"

    def format_flag(self) -> str:
        """Return the equivalent command-line arguments."""
        name = self.keyword.replace("_", "-")
        arguments: list[object]
        match self.value:
            case bool(is_enabled):
                return f"--{name}" if is_enabled else f"--no-{name}"
            case dict(values):
                arguments = [f"{key}={value}" for key, value in values.items()]
            case list(values):
                arguments = values
            case value:
                arguments = [] if value is ... else [value]
        return " ".join([f"--{name}", *map(repr, arguments)])


type Message = str | Template


def format_message(message: Message, *, use_flags: bool = False) -> str:
    """Render a t-string as an f-string would, with each `Option` as a keyword or as a flag."""
    if isinstance(message, str):
        return message
    parts = []
    for part in message:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, Template):
            parts.append(format_message(part.value, use_flags=use_flags))
        elif isinstance(part.value, Option) and use_flags:
            parts.append(part.value.format_flag())
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return "".join(parts)


class InputError(ValueError):
    """The input is invalid, or is ambiguous without an additional option.

    `str(error)` shows options as Python keywords. The command line shows them as flags.

    Parameters
    ----------
    message : str or string.templatelib.Template
        The message. A template interpolates the options that it refers to.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("area,price\\n30,1\\n60,2\\n")
    >>> try:
    ...     hb.read_table("sales.csv", categorical=["aera"])
    ... except hb.InputError as error:
    ...     print(error)
    sales.csv: there is no column 'aera'; did you mean 'area'?
    """

    def __init__(self, message: Message) -> None:
        super().__init__(format_message(message))
        self.message = message

    def __reduce__(self) -> tuple[type[Self], tuple[Message]]:
        return type(self), (self.message,)
