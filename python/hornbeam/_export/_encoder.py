"""Encodes a raw table as the numeric input of an exported model."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from .._data._matrix import count_rows
from .._data._schema import Schema
from .._serialization._pickling import publish_class
from .._utils._memory import check_memory
from .._utils._names import deduplicate_names
from .._utils._typing import Array, Floats


@publish_class
class ExportEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode a table as the numeric input of `to_sklearn`, `to_treelite` and `to_onnx` models.

    An estimator's `to_encoder` method creates it. The first output features are the table's
    columns, with dates expanded and categories as integer codes. Then there is one feature for each
    further category ordering or partition that the trees use. Missing values and unseen categories
    are NaN.

    Parameters
    ----------
    schema : Schema
        The schema of the training table.
    lookups : sequence of (int, ndarray)
        For each further feature, the index of a categorical feature and a lookup table from its
        codes to the output values.

    Attributes
    ----------
    sources : ndarray of shape (n_features_out,)
        The index of the table column from which each output feature is derived.

    Examples
    --------
    >>> import hornbeam as hb
    >>> table = {"port": ["S", "C", "Q", "S"], "fare": [7.0, 71.0, 8.0, 53.0]}
    >>> encoder = hb.DecisionTreeRegressor().fit(table, [0, 1, 0, 0]).to_encoder()
    >>> encoder.get_feature_names_out().tolist()
    ['port', 'fare', 'port_1']
    >>> encoder.sources.tolist()
    [0, 1, 0]
    """

    def __init__(self, schema: Schema, lookups: Sequence[tuple[int, Array]]) -> None:
        self.schema = schema
        self.lookups = lookups

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Return the encoder unchanged. This method exists for scikit-learn pipelines.

        Parameters
        ----------
        X, y : object, optional
            Ignored: the model that created the encoder determines the encoding.

        Returns
        -------
        ExportEncoder
            This encoder.

        Examples
        --------
        >>> import hornbeam as hb
        >>> encoder = hb.DecisionTreeRegressor().fit([[0], [1]], [0, 1]).to_encoder()
        >>> encoder.fit() is encoder
        True
        """
        return self

    def transform(self, X: Any) -> Floats:
        """Encode a table as a float64 matrix.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Any input that the estimator's `predict` accepts.

        Returns
        -------
        ndarray of shape (n_rows, n_features_out)
            The features that `get_feature_names_out` names.

        Examples
        --------
        >>> import hornbeam as hb
        >>> table = {"port": ["S", "C", "Q", "S"], "fare": [7.0, 71.0, 8.0, 53.0]}
        >>> encoder = hb.DecisionTreeRegressor().fit(table, [0, 1, 0, 0]).to_encoder()
        >>> encoder.transform({"port": ["unseen"], "fare": [9.5]}).tolist()
        [[nan, 9.5, nan]]
        """
        schema, encoded = self.schema, self.schema.encode_features(X, self)
        shape = len(self.sources), count_rows(encoded)
        subject = f"a matrix of {shape[1]:,} rows and {shape[0]:,} columns"
        check_memory(8 * shape[0] * shape[1], subject, "Transform X in batches.")
        matrix = np.empty(shape)
        for index, (source, values) in enumerate(zip(schema.sources, encoded, strict=True)):
            matrix[index] = np.where(schema.columns[source].is_missing(values), np.nan, values[0])
        for index, (feature, lookup) in enumerate(self.lookups, len(encoded)):
            codes = np.nan_to_num(matrix[feature], nan=len(lookup)).astype(np.intp)
            matrix[index] = np.concatenate([lookup, [np.nan]])[codes]
        return matrix.T

    @property
    def sources(self) -> Array:
        """The index of the table column from which each output feature is derived."""
        sources = self.schema.sources
        return np.concatenate([sources, sources[[feature for feature, _ in self.lookups]]])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output features.

        Parameters
        ----------
        input_features : object, optional
            Ignored: the names come from the training table.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names. A lookup feature has its column's name and a numeric suffix.

        Examples
        --------
        >>> import hornbeam as hb
        >>> table = {"port": ["S", "C", "Q", "S"], "fare": [7.0, 71.0, 8.0, 53.0]}
        >>> encoder = hb.DecisionTreeRegressor().fit(table, [0, 1, 0, 0]).to_encoder()
        >>> encoder.get_feature_names_out().tolist()
        ['port', 'fare', 'port_1']
        """
        names, lookup_counts = list(self.schema.expanded_names), Counter[int]()
        for feature, _ in self.lookups:
            lookup_counts[feature] += 1
            names.append(f"{names[feature]}_{lookup_counts[feature]}")
        return np.array(deduplicate_names(names), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"<ExportEncoder of {len(self.schema):,} columns into {len(self.sources):,}>"
