"""The base class of results: text and HTML display, and conversion to data frames."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils._formatting import format_value, truncate_middle
from .._utils._typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type ColumnDict = Mapping[str, Array | Sequence[Any]]

_MAX_DISPLAY_ROWS = 30
_MAX_DISPLAY_COLUMNS = 30
_MAX_VALUE_LENGTH = 60


class TabularResult(ABC):
    """Base class of results that display as a table, convert to a data frame and plot.

    `result["name"]` returns one column of the table. A subclass implements `title`, `to_dict` and
    `plot`.

    Attributes
    ----------
    notes : tuple of str
        Which rows were used, and how they were scored or sampled.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
    >>> result = hb.evaluate(model, X, y)
    >>> isinstance(result, hb.TabularResult)
    True
    >>> result["metric"]
    ['accuracy', 'log_loss', 'brier', 'auc']
    """

    notes: tuple[str, ...] = ()

    @property
    @abstractmethod
    def title(self) -> str:
        """A one-line description of the table."""

    @abstractmethod
    def to_dict(self) -> ColumnDict:
        """Return the table as a dict of columns.

        Returns
        -------
        dict of str to array-like
            Columns of equal length, by name.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> list(hb.evaluate(model, X, y).to_dict())
        ['metric', 'model', 'baseline']
        """

    @abstractmethod
    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the result with Matplotlib.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.evaluate(model, X, y).plot()
        """

    def to_pandas(self) -> Any:
        """Convert the table to a pandas data frame. Requires pandas.

        Returns
        -------
        pandas.DataFrame
            The columns of `to_dict`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.evaluate(model, X, y).to_pandas().shape
        (4, 3)
        """
        import pandas

        return pandas.DataFrame(dict(self.to_dict()))

    def to_polars(self) -> Any:
        """Convert the table to a Polars data frame.

        Returns
        -------
        polars.DataFrame
            The columns of `to_dict`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.evaluate(model, X, y).to_polars().columns
        ['metric', 'model', 'baseline']
        """
        import polars

        columns = {name: _convert_for_polars(values) for name, values in self.to_dict().items()}
        return polars.DataFrame(columns, strict=False)

    def __getitem__(self, name: str) -> Array | Sequence[Any]:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        columns, truncation_notes = self._format_columns()
        padded = []
        for texts, is_numeric in columns:
            width = max(map(len, texts))
            padded.append(
                [text.rjust(width) if is_numeric else text.ljust(width) for text in texts]
            )
        lines = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        return "\n".join([self.title, *lines, *truncation_notes, *self.notes])

    def _repr_html_(self) -> str:
        columns, truncation_notes = self._format_columns()
        alignments = ["right" if is_numeric else "left" for _, is_numeric in columns]
        rows = []
        for index, row in enumerate(zip(*(texts for texts, _ in columns), strict=True)):
            tag = "td" if index else "th"
            elements = (
                f'<{tag} style="text-align:{alignment}">{escape(text)}</{tag}>'
                for alignment, text in zip(alignments, row, strict=True)
            )
            rows.append(f"<tr>{''.join(elements)}</tr>")
        notes = (*truncation_notes, *self.notes)
        footer = "".join(f"<div><small>{escape(note)}</small></div>" for note in notes)
        # These classes stop MathJax from typesetting text between dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(self.title)}</b>'
            f"<table>{''.join(rows)}</table>{footer}</div>"
        )

    def _format_columns(self) -> tuple[list[tuple[list[str], bool]], list[str]]:
        """Return `(header and values, is_numeric)` by displayed column, and truncation notes."""
        table, selection_notes = self._select_displayed_rows()
        columns = []
        for name, values in list(table.items())[:_MAX_DISPLAY_COLUMNS]:
            head = [name, *values[:_MAX_DISPLAY_ROWS]]
            texts = [
                "" if value is None else truncate_middle(format_value(value), _MAX_VALUE_LENGTH)
                for value in head
            ]
            columns.append((texts, isinstance(head[-1], int | float | np.number)))
        omitted = {
            "rows": len(next(iter(table.values()))) - _MAX_DISPLAY_ROWS,
            "columns": len(table) - _MAX_DISPLAY_COLUMNS,
        }
        notes = [f"… and {count:,} more {noun}" for noun, count in omitted.items() if count > 0]
        return columns, [*notes, *selection_notes]

    def _select_displayed_rows(self) -> tuple[ColumnDict, list[str]]:
        """Return the table to display, and notes on how it differs from `to_dict`."""
        return self.to_dict(), []


def _convert_for_polars(values: Array | Sequence[Any]) -> Any:
    """Convert a non-numeric array to a list, so that Polars infers a dtype other than `Object`."""
    if not isinstance(values, np.ndarray) or values.dtype.kind in "biuf":
        return values
    return values.tolist()
