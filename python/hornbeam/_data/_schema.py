"""The column names and encoders inferred at fit time, and their application to later tables.

A *column* belongs to the user's table. A *feature* is an input of the trees: a datetime or
text column expands to several features, and any other column to one.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._serialization._pickling import dump_bytes, load_bytes, publish_class
from .._serialization._records import Storable
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_count
from .._utils._names import (
    deduplicate_names,
    find_column_index,
    generate_column_names,
    match_columns_by_name,
)
from .._utils._typing import Array, Floats
from ._column import Column, ColumnName
from ._frames import Frame, is_scalar, to_frame
from ._matrix import (
    NATIVE_DTYPES,
    EncodedFeature,
    FeatureList,
    FeatureMatrix,
    convert_dense_matrix,
    is_numeric_array,
    is_string_array,
    parse_numeric_strings,
    split_features,
    to_native_dtype,
)
from ._text import assemble_features, read_strings

_MAX_COLUMNS_IN_REPR = 100


@publish_class
class Schema(Storable, stored_as="Schema"):
    """The columns of a training table: their names, kinds, categories and date parts.

    A fitted estimator's `schema_` is a sequence of `Column`, indexed by position or by name. Trees
    split on *features*: a datetime or text column expands to several, and any other column to one.

    Attributes
    ----------
    columns : tuple of Column
        The columns, in the order of the training table.
    n_columns : int
        The number of columns.
    expanded_names : list of str
        The name of each feature.
    sources : ndarray of shape (n_features,)
        The column index of each feature.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"area": [30, 45, 60], "shop": ["north", "south", "north"]}
    >>> schema = hb.DecisionTreeRegressor().fit(X, [1, 2, 3]).schema_
    >>> schema
    Schema of 2 columns
      area  numeric
      shop  categorical  2 levels: 'north', 'south'
    >>> schema["shop"].levels
    ('north', 'south')
    """

    def __init__(
        self, n_columns: int, labels: Iterable[ColumnName] | None, encoders: dict[int, _core.Field]
    ) -> None:
        # `encoders` omits numeric columns, so the cost does not grow with a matrix's width.
        self.n_columns = n_columns
        self.labels = None if labels is None else tuple(labels)
        self._encoders = encoders

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """The columns, in the order of the training table."""
        return tuple(map(Column, self._names, self._column_encoders, strict=False))

    @property
    def names(self) -> Array | None:
        """The column names if all are strings, as in scikit-learn's `feature_names_in_`."""
        has_names = self.labels is not None and all(isinstance(name, str) for name in self.labels)
        return np.array(self.labels, dtype=object) if has_names else None

    @property
    def expanded_names(self) -> list[str]:
        """The name of each feature, after datetime and text columns are expanded."""
        return list(self._expanded_names)

    @cached_property
    def _expanded_names(self) -> list[str]:
        return deduplicate_names(chain.from_iterable(column.expanded_names for column in self))

    @cached_property
    def feature_offsets(self) -> NDArray[np.intp]:
        """Column `i` expands to the features `feature_offsets[i]:feature_offsets[i + 1]`."""
        feature_counts = np.ones(self.n_columns, np.intp)
        for index, encoder in self._encoders.items():
            feature_counts[index] += len(encoder.date_parts) + encoder.n_tokens
        return _make_read_only(np.concatenate([[0], feature_counts.cumsum()]))

    @cached_property
    def sources(self) -> NDArray[np.intp]:
        """The column index of each feature."""
        return _make_read_only(np.repeat(np.arange(self.n_columns), np.diff(self.feature_offsets)))

    @cached_property
    def category_counts(self) -> tuple[int | None, ...]:
        """The number of categories of each feature; `None` unless it is unordered categorical."""
        n_features = self.feature_offsets[-1] if self._encoders else self.n_columns
        counts: list[int | None] = [None] * n_features
        for index, encoder in self._encoders.items():
            if encoder.kind == "categorical":
                counts[self.feature_offsets[index]] = encoder.n_categories
        return tuple(counts)

    def get_column_index(self, name: ColumnName) -> int:
        """Return the index of a column.

        Parameters
        ----------
        name : str or int
            A column name. An integer that is not a name is an index, and may be negative.

        Returns
        -------
        int
            The column's index in the training table.

        Examples
        --------
        >>> import hornbeam as hb
        >>> schema = hb.TableEncoder().fit({"area": [30], "shop": ["north"]}).schema_
        >>> schema.get_column_index("shop")
        1
        """
        return find_column_index(self._names, name)

    def decode(self, expanded: int, number: float) -> Any:
        """Convert a feature's category code or split threshold to the original value.

        Parameters
        ----------
        expanded : int
            The feature's index in `expanded_names`.
        number : float
            A category code, an encoded value or a split threshold.

        Returns
        -------
        object
            The category, date, duration or number, as `Column.decode` returns it.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_.decode(0, 1)
        'south'
        """
        index = self.sources.item(expanded)
        return self.columns[index].decode(number, expanded - self.feature_offsets.item(index))

    def sum_by_column(self, feature_values: Floats, axis: int = 0) -> Floats:
        """Sum per-feature values, such as importances, over the features of each column.

        Parameters
        ----------
        feature_values : ndarray
            An array with one entry per feature along `axis`.
        axis : int, default=0
            The feature axis.

        Returns
        -------
        ndarray
            An array with one entry per column along `axis`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> import numpy as np
        >>> schema = hb.TableEncoder().fit({"day": ["2020-03-03", "2020-03-04"]}).schema_
        >>> schema.sum_by_column(np.ones(len(schema.expanded_names)))
        array([4.])
        """
        return np.add.reduceat(feature_values, self.feature_offsets[:-1], axis)

    def encode_table(self, X: Any, model: object) -> FeatureMatrix:
        """Encode a table as the feature matrix that trees read, copying as little as possible.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Columns are matched by name if both tables have names, and otherwise by position.
        model : estimator or None
            Supplies `n_jobs`, and the class name for error messages.

        Returns
        -------
        ndarray, list or tuple
            A 2D array, the result of `encode_features`, or the CSR arrays of a sparse `X`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> schema = hb.TableEncoder().fit({"area": [30, 45], "shop": ["north", "south"]}).schema_
        >>> schema.encode_table({"shop": "south", "area": 50}, None)
        array([[50.,  1.]])
        """
        if type(X) is np.ndarray:
            is_native = X.ndim == 2 and X.dtype in NATIVE_DTYPES and X.flags.aligned
            if is_native and not self._encoders and X.shape[1] == self.n_columns:
                return X
        elif type(X) is EncodedTable:
            return X.features
        elif (row := self._extract_single_row(X)) is not None:
            matrix = _core.encode_row(self._names, row, self._column_encoders)
            if matrix is not None:
                return matrix
        return self._encode_frame(X, model)

    def encode_features(self, X: Any, model: object) -> FeatureList:
        """Encode a table as one array per feature.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Columns are matched by name if both tables have names, and otherwise by position.
        model : estimator or None
            Supplies `n_jobs`, and the class name for error messages.

        Returns
        -------
        sequence of tuple
            `(values, missing_mask)` for each feature. `missing_mask` may be `None`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> schema = hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_
        >>> [(codes, _)] = schema.encode_features({"shop": ["south", "north"]}, None)
        >>> codes.tolist()
        [1, 0]
        """
        return split_features(self._encode_frame(X, model))

    def _extract_single_row(self, X: Any) -> Sequence[Any] | None:
        """Return the values in column order if `X` is one row, as a builtin list or dict."""
        if type(X) is list and len(X) == 1:
            X = X[0]
            if type(X) is list and len(X) == self.n_columns:
                return X
        if type(X) is not dict or self.labels is None:
            return None
        try:
            row = [X[name] for name in self.labels]
        except KeyError:
            return None
        return row if is_scalar(row[0]) else None

    def _encode_frame(self, X: Any, model: object) -> FeatureMatrix:
        if isinstance(X, list | tuple) and not X:
            X = np.empty((0, self.n_columns))
        frame = to_frame(X)
        frame_indices = self._match_columns(frame, model)
        if frame.sparse is not None and not self._encoders:
            return frame.sparse
        if is_numeric_array(frame.matrix) and not self._encoders:
            return convert_dense_matrix(frame.matrix)

        # Numeric arrays pass through. The core encodes all other columns in one parallel call.
        features_by_column: list[list[EncodedFeature]] = [[]] * self.n_columns
        pending_indices, pending_columns, pending_encoders = [], [], []
        for index, encoder in enumerate(self._column_encoders):
            raw_column = frame.get_column(frame_indices[index])
            if encoder is None and is_string_array(frame.matrix):
                raw_column = parse_numeric_strings(raw_column)
            if encoder is None and is_numeric_array(raw_column):
                features_by_column[index] = [(to_native_dtype(raw_column), None)]
            else:
                pending_indices.append(index)
                pending_columns.append((self._names[index], raw_column))
                pending_encoders.append(encoder)
        context = ExecutionContext(getattr(model, "n_jobs", None))
        encoded_columns = _core.encode_columns(pending_columns, pending_encoders, context)
        for index, features in zip(pending_indices, encoded_columns, strict=True):
            features_by_column[index] = features
        text_columns = {
            index: (*column, self._encoders[index])
            for index, column in zip(pending_indices, pending_columns, strict=True)
            if index in self._text_indices
        }
        return assemble_features(features_by_column, text_columns, context)

    def _read_texts(self, X: Any, model: object) -> dict[int, Array]:
        """Return the strings of each text column of `X`, by column index."""
        if not self._text_indices:
            return {}
        frame = to_frame(X)
        frame_indices = self._match_columns(frame, model)
        return {
            index: read_strings(self._names[index], frame.get_column(frame_indices[index]))
            for index in self._text_indices
        }

    def _select_columns(self, indices: Sequence[int]) -> Schema:
        encoders = {
            position: self._encoders[index]
            for position, index in enumerate(indices)
            if index in self._encoders
        }
        return Schema(len(indices), [self._names[index] for index in indices], encoders)

    @cached_property
    def _text_indices(self) -> list[int]:
        return sorted(index for index, encoder in self._encoders.items() if encoder.kind == "text")

    @cached_property
    def _n_tokens(self) -> int:
        return sum(encoder.n_tokens for encoder in self._encoders.values())

    def _match_columns(self, frame: Frame, model: object) -> Sequence[int]:
        """Return each column's index in `frame`: by name if both have names, else by position."""
        names, identity = frame.names, range(self.n_columns)
        if names is not None and self.labels is not None:
            if tuple(names) == self.labels:
                return identity
            # The names 0, 1, ... are pandas' default for a table without names.
            if list(names) != list(identity) or self.names is None:
                return match_columns_by_name(self.labels, names)
        if frame.n_columns != self.n_columns:
            raise ValueError(
                f"X has {frame.n_columns} features, but {type(model).__name__} is expecting "
                f"{self.n_columns} features as input"
            )
        return identity

    @cached_property
    def _names(self) -> tuple[ColumnName, ...]:
        return self.labels or generate_column_names(self.n_columns)

    @cached_property
    def _column_encoders(self) -> list[_core.Field | None]:
        return list(map(self._encoders.get, range(self.n_columns)))

    def to_json(self) -> str:
        """Serialize the schema.

        Returns
        -------
        str
            A JSON document that `Schema.from_json` reads.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit({"area": [30, 45]}).schema_.to_json()
        '{"n_features": 1, "names": ["area"], "fields": {}}'
        """
        fields = {index: json.loads(encoder.to_json()) for index, encoder in self._encoders.items()}
        return json.dumps({"n_features": self.n_columns, "names": self.labels, "fields": fields})

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Deserialize a schema.

        Parameters
        ----------
        text : str
            The result of `to_json`.

        Returns
        -------
        Schema
            A schema equal to the one that was serialized.

        Examples
        --------
        >>> import hornbeam as hb
        >>> schema = hb.TableEncoder().fit({"shop": ["north", "south"]}).schema_
        >>> hb.Schema.from_json(schema.to_json()) == schema
        True
        """
        match json.loads(text):
            case {"n_features": int(count), "names": None | [*_] as names, "fields": dict(fields)}:
                encoders = {int(key): _core.Field(json.dumps(item)) for key, item in fields.items()}
                has_valid_names = names is None or (
                    len(set(names)) == len(names) == count and {str, int} >= set(map(type, names))
                )
                has_valid_indices = all(0 <= index < count for index in encoders)
                if has_valid_names and has_valid_indices and 0 < count <= _core.MAX_FEATURES:
                    return cls(count, names, encoders)
        raise ValueError("the schema JSON is damaged: n_features, names or fields is invalid")

    def _dump_state(self) -> dict[str, Any]:
        return {"json": self.to_json()}

    def _load_state(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.from_json(state["json"])))

    def __getstate__(self) -> dict[str, Any]:
        return {"model_file": dump_bytes(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(load_bytes(state["model_file"])))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.to_json() == other.to_json()

    def __len__(self) -> int:
        return self.n_columns

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __getitem__(self, name: ColumnName) -> Column:
        return self.columns[self.get_column_index(name)]

    def __repr__(self) -> str:
        columns = self.columns[:_MAX_COLUMNS_IN_REPR]
        width = max(len(str(column.name)) for column in columns)
        lines = [f"Schema of {format_count(len(self), 'column')}"]
        if len(self.category_counts) > len(self):
            expanded = "text and dates" if self._text_indices else "dates"
            lines[0] += f" ({len(self.category_counts):,} after {expanded} expand)"
        lines += [f"  {c.name!s:{width}}  {c.kind:11}  {c.describe()}".rstrip() for c in columns]
        if len(self) > len(columns):
            lines.append(f"  ... and {len(self) - len(columns):,} more")
        return "\n".join(lines)


class EncodedTable(NamedTuple):
    """Features that are already encoded by `schema`. An internal refit passes it as `X`."""

    schema: Schema
    features: FeatureMatrix


def _make_read_only(array: NDArray[np.intp]) -> NDArray[np.intp]:
    array.flags.writeable = False
    return array
