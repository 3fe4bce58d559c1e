"""The `ForestImputer` transformer."""

import math
import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .. import _core
from .._data._factorize import encode_groups
from .._data._frames import to_frame
from .._data._matrix import FeatureList, count_rows, split_features
from .._data._schema import Schema
from .._data._schema_inference import TextFeatures, infer_schema
from .._data._targets import convert_sample_weight
from .._estimators._base import RandomState
from .._estimators._stored_keys import PARAMETERS_KEY, STATE_KEY
from .._model._imputed_values import ImputedValues, infer_value_format
from .._model._imputer import ImputerKind
from .._model._imputer_layout import MatrixLayout, find_missing_values
from .._serialization._codec import save_model
from .._serialization._pickling import PickledAsFile, get_default_parameters, publish_class
from .._serialization._records import register_class
from .._utils import _validation
from .._utils._exceptions import ColumnError
from .._utils._execution import ExecutionContext
from .._utils._progress import Verbose
from .._utils._random import resolve_seed
from .._utils._tree_params import resolve_max_features
from .._utils._typing import Array, Floats
from ._containers import (
    create_editor,
    fill_column,
    get_dtype_name,
    list_example_values,
    normalize_table,
)
from ._fit import ImputerParams, ImputerTrainer
from ._layout import select_layout

# Each column is a regression target, and this is the core's limit on a target.
_MAX_MAGNITUDE = 1e301


@publish_class
@register_class("ForestImputer")
class ForestImputer(PickledAsFile, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill missing values by predicting each column from the others with forests (missForest).

    Columns may hold numbers, categories, dates, durations and free text. `transform` returns a copy
    of its input, with the same container and dtypes, in which only the missing values differ.

    Parameters
    ----------
    n_estimators : int, default=60
        The number of trees in each column's final forest.
    max_iter : int, default=3
        The maximum number of iterations over the columns. Iteration also stops when the change in
        the imputed values no longer decreases.
    max_features : "auto", "sqrt", "log2", int, float or None, default="auto"
        The number of features sampled at each split. For `p` features, "auto" is the smaller of
        `0.7 * p` and `3 * sqrt(p)`.
    max_depth : int, optional
        The maximum depth of a tree.
    min_samples_leaf : int, default=1
        The minimum number of rows in a leaf. `max_model_bytes` may raise it.
    max_model_bytes : int, default=128_000_000
        The limit on the memory of all trees. A large table gets larger leaves and smaller samples.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The names, indices or mask of further columns to treat as categorical.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns that hold free text. Its length and
        32 of its tokens predict the other columns, and a missing text becomes an empty string.
        `"auto"` selects columns of mostly distinct values with several words.
    n_jobs : int, optional
        The number of threads. The default is all available cores.
    random_state : int or RandomState, optional
        The seed.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows one for a long fit in a terminal.

    Attributes
    ----------
    oob_error_ : ndarray of shape (n_columns,)
        The out-of-bag error of each column: the misclassification rate of a categorical column,
        and otherwise the root mean squared error divided by the standard deviation. It is NaN for
        free text.
    n_iter_ : int
        The number of iterations.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        The training column names, if `X` had any.

    References
    ----------
    D. J. Stekhoven and P. Bühlmann, "MissForest: non-parametric missing value imputation for
    mixed-type data", Bioinformatics 28, 2012.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"legs": [2, 4] * 20, "animal": ["hen", "cow"] * 20}
    >>> imputer = hb.ForestImputer(random_state=0).fit(X)
    >>> imputer.transform({"legs": [None, 2], "animal": ["cow", None]})
    {'legs': [4, 2], 'animal': ['cow', 'hen']}
    """

    _fitted_attributes: ClassVar[dict[str, str]] = {"_state": STATE_KEY}
    _kind_class = ImputerKind
    _state: ImputerKind | None = None

    def __init__(
        self,
        n_estimators: int = 60,
        *,
        max_iter: int = 3,
        max_features: str | float | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_model_bytes: int = 128_000_000,
        categorical_features: Any = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.max_iter = max_iter
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_model_bytes = max_model_bytes
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit forests for every column, including the columns that have no missing value.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, list of rows, dict of columns, or pandas, Polars or Arrow table.
        y : None
            Ignored. It exists for use in a pipeline.
        sample_weight : array-like of shape (n_samples,), optional
            Trees sample rows in proportion to these weights, and never a row of weight 0.
        groups : array-like of shape (n_samples,), optional
            Group labels. Each tree then samples whole groups, so that `oob_error_` estimates the
            error on new groups.

        Returns
        -------
        self
            The fitted imputer.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.ForestImputer().fit([[1.0, 2.0], [2.0, None], [3.0, 6.0]]).oob_error_.shape
        (2,)
        """
        self._fit_table(normalize_table(X), sample_weight, groups)
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of `X` with its missing values filled.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data. Other columns are returned unchanged.

        Returns
        -------
        table of shape (n_samples, n_features)
            The filled table, in the container of `X`. A list of lists becomes an array.

        Examples
        --------
        >>> import hornbeam as hb
        >>> imputer = hb.ForestImputer().fit({"legs": [2, 4] * 20, "animal": ["hen", "cow"] * 20})
        >>> imputer.transform({"legs": 4, "animal": None})
        {'legs': 4, 'animal': 'cow'}
        """
        state, table = self._get_state(), normalize_table(X)
        return self._fill_table(state, table, state.layout.schema.encode_features(table, self))

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> Any:
        """Return `fit(X).transform(X)`, encoding `X` only once.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, list of rows, dict of columns, or pandas, Polars or Arrow table.
        y : None
            Ignored. It exists for use in a pipeline.
        sample_weight : array-like of shape (n_samples,), optional
            As in `fit`.
        groups : array-like of shape (n_samples,), optional
            As in `fit`.

        Returns
        -------
        table of shape (n_samples, n_features)
            The filled table, as from `transform`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.ForestImputer().fit_transform({"size": [3.0, None, 3.0]})
        {'size': [3.0, 3.0, 3.0]}
        """
        table = normalize_table(X)
        features = self._fit_table(table, sample_weight, groups)
        return self._fill_table(self._get_state(), table, features)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted imputer to a file that `hornbeam.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.ForestImputer().fit({"size": [3.0, None, 5.0]}).save("imputer.hornbeam")
        """
        self._get_state()
        save_model(self, path, self.n_jobs)

    @property
    def oob_error_(self) -> Floats:
        """Each column's out-of-bag misclassification rate, or its RMSE over standard deviation."""
        return self._get_state().oob_errors.copy()

    @property
    def n_iter_(self) -> int:
        """The number of iterations over the columns."""
        return self._get_state().n_iter

    @property
    def schema_(self) -> Schema:
        """The names, types, categories and date parts of the training columns."""
        return self._get_state().layout.schema

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return self.schema_.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The training column names, if `X` had any."""
        if (names := self.schema_.names) is None:
            raise AttributeError("feature_names_in_ requires a fit on an X with column names")
        return names

    def _get_state(self) -> ImputerKind:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._state

    def _fit_table(self, table: Any, sample_weight: Any, groups: Any) -> FeatureList:
        """Assign the fitted state, and return the encoded features of all rows."""
        schema, encoded = infer_schema(
            table, self.categorical_features, self.n_jobs, self.text_features
        )
        features, n_rows = split_features(encoded), count_rows(encoded)
        weights, group_codes = convert_sample_weight(sample_weight, n_rows), encode_groups(groups)
        if group_codes is not None and len(group_codes) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but groups has {len(group_codes)}")
        # The core validates the weights.
        rows = _core.Targets(n_rows, np.zeros(n_rows), None, weights).positive_rows
        is_missing = find_missing_values(schema, features)
        if rows is not None and weights is not None:
            is_missing, weights = is_missing[rows], weights[rows]
            group_codes = None if group_codes is None else group_codes[rows]

        layout = select_layout(schema, features, rows)
        params = self._resolve_params(layout)
        matrix, editor, formats = layout.build_matrix(features, rows), create_editor(table), []
        for index, column in enumerate(schema):
            values = matrix[:, layout.offsets[index]]
            observed = np.flatnonzero(~is_missing[:, index])
            if not np.isfinite(values).any():
                raise ColumnError(
                    f"column {column.name!r} has no {'finite' if observed.size else 'observed'} "
                    "value of positive weight to learn from; drop the column"
                )
            if np.abs(values[np.isfinite(values)]).max() > _MAX_MAGNITUDE:
                raise ColumnError(
                    f"column {column.name!r} has a value beyond {_MAX_MAGNITUDE:g}; rescale it"
                )
            raw_column, missing_rate = editor.get_column(index), 1 - observed.size / len(values)
            examples = list_example_values(raw_column, observed if rows is None else rows[observed])
            dtype_name = get_dtype_name(raw_column)
            formats.append(
                infer_value_format(column, dtype_name, examples, values[observed], missing_rate)
            )

        trainer = ImputerTrainer(
            layout, formats, matrix, is_missing, weights, group_codes, params, self.n_jobs
        )
        self._state = trainer.fit_state(ExecutionContext(self.n_jobs, self.verbose))
        return features

    def _resolve_params(self, layout: MatrixLayout) -> ImputerParams:
        _validation.check_verbose(self.verbose)
        n_features = len(layout.feature_indices)
        if _validation.is_auto(self.max_features):
            # Tokens must not make a split less likely to sample each of the other features.
            count = len(layout.schema.sources) - sum(len(column.tokens) for column in layout.schema)
            max_features = max(1, round(n_features * min(0.7, 3 / math.sqrt(count))))
        else:
            max_features = resolve_max_features(self.max_features, n_features)
        min_samples_leaf = _validation.check_integer("min_samples_leaf", self.min_samples_leaf, 1)
        return ImputerParams(
            n_trees=_validation.check_n_estimators(self.n_estimators),
            max_iter=_validation.check_integer("max_iter", self.max_iter, 1),
            max_features=max_features,
            min_samples_leaf=min(min_samples_leaf, _core.MAX_ROWS),
            max_depth=_validation.check_optional_integer("max_depth", self.max_depth, 1),
            max_model_bytes=_validation.check_integer("max_model_bytes", self.max_model_bytes, 1),
            seed=resolve_seed(self.random_state),
        )

    def _fill_table(self, state: ImputerKind, table: Any, features: FeatureList) -> Any:
        layout, schema = state.layout, state.layout.schema
        table_indices = self._match_columns(schema, table)
        is_missing = find_missing_values(schema, features)
        # Complete rows need no prediction, so they are not copied.
        rows = np.flatnonzero(is_missing.any(axis=1))
        matrix, is_missing = layout.build_matrix(features, rows), is_missing[rows]
        context = ExecutionContext(self.n_jobs, self.verbose, "Imputing")
        state.impute_matrix(matrix, is_missing, context)
        editor, filled_columns = create_editor(table), {}
        for index in np.flatnonzero(is_missing.any(axis=0)).tolist():
            mask, table_index = is_missing[:, index], table_indices[index]
            numbers = matrix[mask, layout.offsets[index]]
            if (codes := layout.category_codes[index]) is not None:
                numbers = codes[numbers.astype(np.intp)].astype(np.float64)
            values = ImputedValues(schema.columns[index], state.formats[index], rows[mask], numbers)
            filled_columns[table_index] = fill_column(editor.get_column(table_index), values)
        return editor.replace_columns(filled_columns)

    def _match_columns(self, schema: Schema, table: Any) -> list[int]:
        """Return each training column's index in `table`."""
        frame = to_frame(table)
        indices = list(schema._match_columns(frame, self))
        # `set_output` labels the result with the training names by position, even an empty one.
        if indices != list(range(frame.n_columns)) and not isinstance(
            self.transform(np.empty((0, len(schema)))), np.ndarray
        ):
            raise ColumnError("with set_output, X must have exactly the training columns, in order")
        return indices

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _dump_state(self) -> dict[str, Any]:
        parameters = {name: getattr(self, name) for name in get_default_parameters(type(self))}
        return {PARAMETERS_KEY: parameters, STATE_KEY: self._state}

    def _load_state(self, stored: dict[str, Any]) -> None:
        type(self).__init__(self, **stored[PARAMETERS_KEY])
        if not isinstance(stored[STATE_KEY], ImputerKind):
            raise ValueError("it holds no fitted imputer")
        self._state = stored[STATE_KEY]
