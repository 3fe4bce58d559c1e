"""A scikit-learn transformer from a raw table to a float64 matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data._column import Column
from .._data._matrix import EncodedFeature, FeatureList, count_rows, split_features
from .._data._schema import Schema
from .._data._schema_inference import CategoricalFeatures, TextFeatures, infer_schema
from .._serialization._pickling import PickledAsFile, publish_class
from .._serialization._records import Storable, StoredAs
from .._utils._memory import check_memory
from .._utils._names import deduplicate_names
from .._utils._typing import Array, Floats
from .._utils._validation import check_integer, check_optional_integer, raise_invalid_parameter

type FillStrategy = Literal["median", "mode"] | None


@publish_class
class TableEncoder(PickledAsFile, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode a raw table as a float64 matrix, for models from other libraries.

    It expands dates into calendar parts, applies ordinal or one-hot encoding to categories, splits
    text into tokens, and imputes missing values. Column types are inferred as in hornbeam's
    estimators, which accept raw tables and do not need this transformer.

    Parameters
    ----------
    max_one_hot : int, default=0
        An unordered categorical column is one-hot encoded if it retains at most this many
        categories. Otherwise it becomes one column of ordinal codes.
    max_levels : int, optional
        The number of most frequent categories to retain in an unordered column. The remaining and
        the unseen categories are encoded as one "other" category. By default, all are retained.
    fill : {"median", "mode"} or None, default="median"
        The imputation strategy; unordered columns always use the mode. A column with missing
        training values also gets a missing indicator, with the suffix `_na`. `None` preserves NaN
        and adds no indicators.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, indices or a boolean mask of additional columns to treat as categorical.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    max_tokens : int, default=256
        A text column becomes its length, and indicators of at most this many frequent tokens.

    Attributes
    ----------
    schema_ : Schema
        The names, kinds, categories and date parts of the training columns.
    n_features_in_ : int
        The number of columns in the training table.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names. Defined only if all of them are strings.

    Examples
    --------
    >>> import hornbeam as hb
    >>> table = {"age": [20, None, 40], "port": ["S", "C", "S"]}
    >>> encoder = hb.TableEncoder(max_one_hot=5).fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'age_na', 'port_C', 'port_S']
    >>> encoder.transform({"age": None, "port": "S"})
    array([[30.,  1.,  0.,  1.]])
    """

    _fitted_attributes: ClassVar = {"schema_": "schema", "_encodings": "encodings"}

    def __init__(
        self,
        max_one_hot: int = 0,
        max_levels: int | None = None,
        fill: FillStrategy = "median",
        *,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        max_tokens: int = 256,
    ) -> None:
        self.max_one_hot = max_one_hot
        self.max_levels = max_levels
        self.fill = fill
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.max_tokens = max_tokens

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the column types, categories and imputation values.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training table, in any container that the estimators accept.
        y : None
            Ignored. It exists for compatibility with `Pipeline`.

        Returns
        -------
        TableEncoder
            This encoder.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit({"port": ["S", "C", "S"]}).schema_["port"].levels
        ('C', 'S')
        """
        self._fit_features(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit the encoder and transform `X`, reading it only once.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The training table, in any container that the estimators accept.
        y : None
            Ignored. It exists for compatibility with `Pipeline`.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            The encoded table.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder(max_one_hot=2).fit_transform({"port": ["S", "C"]})
        array([[0., 1.],
               [1., 0.]])
        """
        return self._build_matrix(self._fit_features(X))

    def transform(self, X: Any) -> Floats:
        """Encode a table.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A table with the training columns, which are matched by name if it has names.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            The encoded table. `get_feature_names_out` returns its column names.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit({"fare": [1.0, 2.0, 9.0]}).transform({"fare": [5.0, None]})
        array([[5.],
               [2.]])
        """
        check_is_fitted(self)
        return self._build_matrix(self.schema_.encode_features(X, self))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names for the input columns. They must equal `feature_names_in_` if that is defined.

        Returns
        -------
        ndarray of shape (n_features_out,)
            Unique names.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.TableEncoder().fit([[1.0], [None]]).get_feature_names_out(["age"]).tolist()
        ['age', 'age_na']
        """
        check_is_fitted(self)
        names = [str(column.name) for column in self.schema_]
        if input_features is not None:
            input_names = list(map(str, input_features))
            if self.schema_.names is not None and input_names != names:
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_names) != len(names):
                raise ValueError(f"input_features should have length equal to {len(names)}")
            names = input_names
        output_names = (
            name + suffix
            for name, encoding in zip(names, self._encodings, strict=True)
            for suffix in encoding.suffixes
        )
        return np.array(deduplicate_names(output_names), dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return self.schema_.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The column names of the training table. Defined only if all of them are strings."""
        if (names := self.schema_.names) is None:
            raise AttributeError("feature_names_in_ needs a fit on a table with column names")
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def _fit_features(self, X: Any) -> FeatureList:
        """Set the fitted attributes, and return the features of `X`."""
        check_integer("max_one_hot", self.max_one_hot, 0)
        check_integer("max_tokens", self.max_tokens, 0)
        check_optional_integer("max_levels", self.max_levels, 1)
        if not (isinstance(self.fill, str | None) and self.fill in ("median", "mode", None)):
            raise_invalid_parameter("fill", self.fill, "'median', 'mode' or None")
        schema, matrix = infer_schema(X, self.categorical_features, None, self.text_features)
        features = split_features(matrix)
        self._encodings = [
            self._fit_column(column, [features[index] for index in indices])
            if column.kind != "text"
            else self._fit_text_column(column, features[indices[0]])
            for column, indices in _iterate_feature_ranges(schema)
        ]
        self.schema_ = schema
        return features

    def _fit_text_column(self, column: Column, lengths: EncodedFeature) -> _ColumnEncoding:
        """A missing text is encoded as an empty one, unless `fill` is `None`."""
        suffixes = column._suffixes[: 1 + self.max_tokens]
        fill_values = [np.nan if self.fill is None else 0.0] * len(suffixes)
        has_indicator = self.fill is not None and bool(column.is_missing(lengths).any())
        suffixes += ["_na"] * has_indicator
        return _ColumnEncoding(suffixes, fill_values, has_indicator, None, False)

    def _fit_column(self, column: Column, features: list[EncodedFeature]) -> _ColumnEncoding:
        suffixes = column._suffixes
        arrays = _convert_to_floats(column, features)
        has_indicator = self.fill is not None and bool(np.isnan(arrays[0]).any())
        strategy, code_map, is_one_hot = self.fill, None, False
        if column.kind == "categorical":
            codes = features[0][0]
            frequencies = np.bincount(codes[codes >= 0])
            retained = np.sort(np.argsort(-frequencies, kind="stable")[: self.max_levels])
            code_map = np.full(len(frequencies) + 2, float(len(retained)))
            code_map[retained], code_map[-1] = np.arange(len(retained)), np.nan
            # Impute the most frequent original category, even if "other" has more rows.
            strategy, arrays = strategy and "mode", [code_map[[frequencies.argmax()]]]
            if is_one_hot := len(retained) <= self.max_one_hot:
                suffixes = [f"_{column.levels[code]}" for code in retained]
                suffixes += ["_other"] * (len(retained) < len(frequencies))
        suffixes += ["_na"] * has_indicator
        fill_values = [_compute_fill_value(values, strategy) for values in arrays]
        return _ColumnEncoding(suffixes, fill_values, has_indicator, code_map, is_one_hot)

    def _build_matrix(self, features: FeatureList) -> Floats:
        n_features_out = sum(len(encoding.suffixes) for encoding in self._encodings)
        n_rows = count_rows(features)
        subject = f"a matrix of {n_rows:,} rows and {n_features_out:,} columns"
        check_memory(8 * n_rows * n_features_out, subject, "Transform X in batches.")
        matrix, start = np.empty((n_rows, n_features_out), order="F"), 0
        pairs = _iterate_feature_ranges(self.schema_)
        for encoding, (column, indices) in zip(self._encodings, pairs, strict=True):
            column_features = [features[index] for index in indices[: len(encoding.fill_values)]]
            stop = start + len(encoding.suffixes)
            encoding.write_output(column, column_features, out=matrix[:, start:stop])
            start = stop
        return matrix


@dataclass(frozen=True, eq=False)
class _ColumnEncoding(Storable, stored_as="ColumnEncoding"):
    """The mapping from one input column to its output columns.

    `code_map` is indexed by the schema's category codes, so its last two entries are for unseen
    (-2) and missing (-1) values.
    """

    suffixes: Annotated[list[str], StoredAs("suffixes")]
    fill_values: Annotated[list[float], StoredAs("fills")]
    has_missing_indicator: Annotated[bool, StoredAs("flagged")]
    code_map: Annotated[Floats | None, StoredAs("new_codes")]
    is_one_hot: Annotated[bool, StoredAs("one_hot")]

    def write_output(self, column: Column, features: list[EncodedFeature], out: Floats) -> None:
        if self.code_map is None:
            first = _convert_to_floats(column, features[:1])[0]
        else:
            first = self.code_map[features[0][0]]
        is_missing: NDArray[np.bool_] = np.isnan(first)
        arrays = chain([first], (values.astype(np.float64) for values, _ in features[1:]))
        if self.has_missing_indicator:
            out[:, -1] = is_missing
            out = out[:, :-1]
        for index, (values, fill_value) in enumerate(zip(arrays, self.fill_values, strict=True)):
            values[is_missing] = fill_value
            if self.is_one_hot:
                np.equal(values[:, None], np.arange(out.shape[1]), out=out)
                out[np.isnan(values)] = np.nan
            else:
                out[:, index] = values


def _iterate_feature_ranges(schema: Schema) -> Iterator[tuple[Column, range]]:
    offsets = schema.feature_offsets
    for column, start, stop in zip(schema, offsets, offsets[1:], strict=False):
        yield column, range(start, stop)


def _convert_to_floats(column: Column, features: list[EncodedFeature]) -> list[Floats]:
    """Return float64 copies, with NaN for missing values and times in seconds."""
    arrays = [values.astype(np.float64) for values, _ in features]
    arrays[0][column.is_missing(features[0])] = np.nan
    if column.ticks_per_second != 1:
        arrays[0] /= column.ticks_per_second
    return arrays


def _compute_fill_value(values: Floats, strategy: FillStrategy) -> float:
    if strategy is None:
        return np.nan
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return 0.0
    if strategy == "median":
        return float(np.median(finite_values))
    unique_values, counts = np.unique(finite_values, return_counts=True)
    return float(unique_values[counts.argmax()])
