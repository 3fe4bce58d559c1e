"""The `IsolationForest` estimator. `_model/_isolation.py` computes its scores."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .. import _core
from .._data._dataset import Dataset
from .._data._matrix import FeatureMatrix, count_rows
from .._data._row_subset import RowSubset
from .._data._schema import Schema
from .._data._schema_inference import TextFeatures, infer_schema
from .._data._targets import convert_sample_weight
from .._model._bootstrap import build_bootstrap_config
from .._model._isolation import IsolationKind, list_split_features
from .._model._rarity import compute_table_rarity
from .._model._state import FittedState, ForestState, TreeState
from .._serialization._pickling import dump_bytes, publish_class
from .._serialization._records import register_class
from .._utils import _validation
from .._utils._forest_memory import check_forest_memory
from .._utils._progress import Verbose
from .._utils._random import resolve_seed
from .._utils._tree_params import TreeParams
from .._utils._typing import Codes, Floats
from ._base import BaseTreeModel, RandomState
from ._decision_tree import DecisionTreeRegressor
from ._warm_start import check_tree_count

if TYPE_CHECKING:
    from .._export._arrays import ExportModel

_DEFAULT_SAMPLE_SIZE = 256
# The score of a row whose path length is that of an average row in a random tree.
_DEFAULT_OFFSET = -0.5
# For a table with categories, "auto" marks at most this fraction of a sample of this many rows.
_MAX_AUTO_CONTAMINATION = 0.1
_MAX_THRESHOLD_ROWS = 2_000


@publish_class
@register_class("IsolationForest")
class IsolationForest(OutlierMixin, BaseTreeModel):  # type: ignore[misc]
    """Detect anomalies as the rows that few random splits isolate.

    It has the parameters, methods and score scale of scikit-learn's `IsolationForest`. It also
    reads categories, dates and missing values, and `hornbeam.explain` attributes a row's score to
    its columns.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The number of rows that each tree samples, or their fraction. "auto" is at most 256.
    contamination : "auto" or float, default="auto"
        The fraction of training rows that `predict` marks as anomalies, in (0, 0.5]. "auto" marks
        the rows that score below -0.5, but at most about 10% if `X` has categories.
    max_features : int or float, default=1.0
        The number of columns that each tree samples, or their fraction.
    bootstrap : bool, default=False
        Whether rows are sampled with replacement.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The names, indices or mask of further columns to treat as categorical.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns that hold free text, of which trees
        use only the length. `"auto"` selects columns of mostly distinct values with several words.
    n_jobs : int, optional
        The number of threads, for fitting and for scoring. The default is all available cores.
    random_state : int or RandomState, optional
        The seed.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows one for a long call in a terminal.
    warm_start : bool, default=False
        Whether `fit` keeps the existing trees, and adds trees up to `n_estimators`.

    Attributes
    ----------
    offset_ : float
        The threshold on `score_samples` below which a row is an anomaly.
    max_samples_ : int
        The number of rows that each tree sampled.
    estimators_ : list of DecisionTreeRegressor
        The trees, which predict path lengths.
    estimators_samples_ : list of ndarray
        The row indices that each tree sampled.
    estimators_features_ : list of ndarray
        The column indices that each tree could split on.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str
        The training column names, if `X` had any.

    References
    ----------
    F. T. Liu, K. M. Ting and Z.-H. Zhou, "Isolation forest", IEEE International Conference on Data
    Mining, 2008.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"amount": [9, 10, 10, 11, 10] * 100, "currency": ["EUR"] * 500}
    >>> model = hb.IsolationForest(random_state=0).fit(X)
    >>> model.predict({"amount": [10, 10, None], "currency": ["EUR", "XAU", "EUR"]})
    array([ 1, -1, -1])
    """

    _state_class = ForestState
    _kind_class = IsolationKind

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_samples: Literal["auto"] | float = "auto",
        contamination: Literal["auto"] | float = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        categorical_features: Any = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        warm_start: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.contamination = contamination
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.categorical_features = categorical_features
        self.text_features = text_features
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the forest.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : None
            Ignored. It exists for use in a pipeline.
        sample_weight : array-like of shape (n_samples,), optional
            The relative frequency of each row. A row of weight 0 has no effect.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.IsolationForest().fit([[0.1], [0.2], [9.0]]).max_samples_
        3
        """
        if (previous := self._get_warm_start_state()) is None:
            schema, features = infer_schema(
                X, self.categorical_features, self.n_jobs, self.text_features
            )
        else:
            schema, features = previous.schema, previous.schema.encode_table(X, self)
        n_rows = count_rows(features)
        weights = convert_sample_weight(sample_weight, n_rows)
        rows = RowSubset(features, np.zeros(n_rows), weights, weights, {})
        self._fit_dataset(Dataset(schema, None, None, rows))
        return self

    def score_samples(self, X: Any) -> Floats:
        """Return the normality score of each row: the lower, the more anomalous.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            `-2 ** -(h / c)`, from -1 to 0, where `h` is the row's mean path length and `c` is the
            expected path length in a tree of `max_samples_` rows.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[0.1], [0.2], [0.3], [9.0]]
        >>> int(hb.IsolationForest().fit(X).score_samples(X).argmin())
        3
        """
        state = self._get_state()
        features, context = state.schema.encode_table(X, self), self._create_context("Scoring")
        return _get_kind(state).compute_scores(state.ensemble, features, context)

    def decision_function(self, X: Any) -> Floats:
        """Return `score_samples(X) - offset_`, which is negative for an anomaly.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The shifted scores.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.IsolationForest().fit([[0.1], [0.2], [0.3], [9.0]]).decision_function([[8]]) < 0
        array([ True])
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Predict whether each row is normal or an anomaly.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 for a normal row, and -1 for an anomaly.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.IsolationForest().fit([[0.1], [0.2], [0.3], [9.0]]).predict([[0.2], [8]])
        array([ 1, -1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def offset_(self) -> float:
        """The threshold on `score_samples` below which a row is an anomaly."""
        return _get_kind(self._get_state()).offset

    @property
    def max_samples_(self) -> int:
        """The number of rows that each tree sampled."""
        return _get_kind(self._get_state()).sample_size

    @property
    def estimators_(self) -> list[DecisionTreeRegressor]:
        """The trees, which predict path lengths from a numeric table."""
        state = self._get_state()
        if "trees" not in state.cache:
            schema, n_features = state.schema, state.ensemble.n_features
            labels = schema.labels if n_features == len(schema) else schema.expanded_names
            numeric_schema = Schema(n_features, labels, {})
            state.cache["trees"] = [DecisionTreeRegressor() for _ in range(len(self))]
            for index, tree in enumerate(state.cache["trees"]):
                tree._state = TreeState(numeric_schema, state.ensemble.select_tree(index), None)
        return list(state.cache["trees"])

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The row indices that each tree sampled, with repeats."""
        if (bags := self._get_state().bags) is None:
            raise AttributeError("estimators_samples_ requires trees that sampled in the same way")
        return list(map(bags.create_sampler().sample_row_indices, range(len(self))))

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The column indices that each tree could split on."""
        return [
            np.arange(self.n_features_in_) if columns is None else columns.astype(np.intp)
            for columns in _get_kind(self._get_state()).tree_columns
        ]

    @property
    def feature_importances_(self) -> Floats:
        """Not available, since the splits are random. Use `hornbeam.explain`."""
        raise AttributeError(
            "feature_importances_ has no meaning for an isolation forest; use hornbeam.explain"
        )

    def __len__(self) -> int:
        return self._get_state().ensemble.n_trees

    def __bool__(self) -> bool:
        """Return `True`. The default calls `__len__`, which raises for an unfitted forest."""
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _fit_dataset(self, dataset: Dataset) -> None:
        n_trees = _validation.check_n_estimators(self.n_estimators)
        contamination, previous = self._check_contamination(), self._get_warm_start_state()
        _validation.check_verbose(self.verbose)
        if previous is not None:
            check_tree_count(previous, n_trees)
        state = previous
        if state is None or state.ensemble.n_trees < n_trees:
            state = self._add_trees(dataset, previous, n_trees)
        kind, offset = _get_kind(state), _DEFAULT_OFFSET
        context = self._create_context("Scoring")
        if contamination is not None:
            scores = kind.compute_scores(state.ensemble, dataset.features, context)
            offset = _compute_quantile(scores, contamination, dataset.weights)
        elif kind.rarity.categories:
            # Categories give short paths, so that the default can mark every row as an anomaly.
            sample = _sample_threshold_rows(dataset)
            scores = kind.compute_scores(state.ensemble, sample.features, context)
            offset = min(offset, _compute_quantile(scores, _MAX_AUTO_CONTAMINATION, sample.weights))
        self._state = replace(state, kind=replace(kind, offset=offset))

    def _add_trees(
        self, dataset: Dataset, previous: ForestState | None, n_trees: int
    ) -> ForestState:
        """Return a state with `n_trees` trees, starting with those of `previous`."""
        schema, context = dataset.schema, self._create_context("Growing trees")
        seed = resolve_seed(self.random_state)
        if previous is not None and previous.bags is not None:
            seed = previous.bags.seed
        bootstrap = _validation.check_bool("bootstrap", self.bootstrap)
        sample_size = self._resolve_sample_size(dataset)
        bags = build_bootstrap_config(dataset, seed, sample_size, replace=bootstrap)
        sampler = bags.create_sampler()
        if previous is None:
            rarity = compute_table_rarity(schema, dataset.features, dataset.weights)
            start, old_kind = 0, IsolationKind(rarity, [], 0, 0.0, _DEFAULT_OFFSET)
        else:
            start, old_kind = previous.ensemble.n_trees, _get_kind(previous)
        features = old_kind.rarity.build_tree_input(dataset.features)
        tree_columns: list[Codes | None] = []

        def fit_trees(count: int) -> _core.TreeEnsemble:
            tree_columns[:] = self._sample_columns(len(schema), seed, range(start, start + count))
            distinct_columns = tree_columns[:1] if tree_columns[0] is None else tree_columns
            feature_sets = list_split_features(schema, distinct_columns)
            return _core.fit_isolation_forest(
                features,
                dataset.targets,
                sampler,
                feature_sets,
                (start, start + count),
                seed,
                context,
            )

        check_forest_memory(n_trees, sample_size, TreeParams("", 1, None, 2, 1), fit_trees)
        ensemble = fit_trees(n_trees - start)
        # Trees from a warm start may have had another sample size.
        old_length = old_kind.expected_path_length
        new_length = _core.compute_expected_path_length(sampler.bag_size)
        kind = replace(
            old_kind,
            tree_columns=old_kind.tree_columns + tree_columns,
            sample_size=sampler.bag_size,
            expected_path_length=new_length + (old_length - new_length) * start / n_trees,
        )
        if previous is None:
            return ForestState(schema, ensemble, None, bags=bags, kind=kind)
        known_bags = bags if dump_bytes(bags) == dump_bytes(previous.bags) else None
        ensemble = previous.ensemble.concatenate(ensemble)
        return ForestState(schema, ensemble, None, bags=known_bags, kind=kind)

    def _check_contamination(self) -> float | None:
        value: Any = self.contamination
        if _validation.is_auto(value):
            return None
        if not (_validation.is_float(value) and 0 < value <= 0.5):
            expected = "'auto' or a float in (0, 0.5]"
            _validation.raise_invalid_parameter("contamination", value, expected)
        return float(value)

    def _resolve_sample_size(self, dataset: Dataset) -> int:
        value: Any = self.max_samples
        n_rows = dataset.n_positive
        if _validation.is_auto(value):
            return min(_DEFAULT_SAMPLE_SIZE, n_rows)
        if _validation.is_float(value) and 0 < value <= 1:
            return max(1, int(value * n_rows))
        if not (_validation.is_integer(value) and value >= 1):
            expected = "'auto', an integer of at least 1 or a float in (0, 1]"
            _validation.raise_invalid_parameter("max_samples", value, expected)
        if value > n_rows:
            warnings.warn(
                f"max_samples ({value}) is greater than the total number of samples ({n_rows}). "
                "max_samples will be set to n_samples for estimation.",
                stacklevel=5,
            )
        return min(int(value), n_rows)

    def _sample_columns(self, n_columns: int, seed: int, trees: range) -> list[Codes | None]:
        """Return each tree's ascending column indices, or `None` for all columns."""
        value = self.max_features
        if _validation.is_float(value) and 0 < value <= 1:
            count = max(1, int(value * n_columns))
        elif _validation.is_integer(value) and 1 <= value <= n_columns:
            count = int(value)
        else:
            expected = f"an integer from 1 to {n_columns} or a float in (0, 1]"
            _validation.raise_invalid_parameter("max_features", value, expected)
        if count == n_columns:
            return [None] * len(trees)
        generators = (np.random.default_rng([seed, index]) for index in trees)
        return [
            np.sort(rng.choice(n_columns, count, False)).astype(np.uint32) for rng in generators
        ]

    def _get_state(self) -> ForestState:
        return cast("ForestState", super()._get_state())

    def _get_warm_start_state(self) -> ForestState | None:
        warm_start = _validation.check_bool("warm_start", self.warm_start)
        return self._get_state() if warm_start and self._state is not None else None

    def _encode_table(self, state: FittedState, X: Any) -> FeatureMatrix:
        return _get_kind(state).rarity.build_tree_input(super()._encode_table(state, X))

    def _export_sklearn(self, export_model: ExportModel) -> Any:
        IsolationKind.raise_unsupported("to_sklearn")

    def _is_state_consistent(self) -> bool:
        state = self._get_state()
        return _get_kind(state).matches_model(state.schema, state.ensemble)


def _get_kind(state: FittedState) -> IsolationKind:
    return cast("IsolationKind", state.kind)


def _sample_threshold_rows(dataset: Dataset) -> RowSubset:
    """Return up to `_MAX_THRESHOLD_ROWS` rows of positive weight."""
    count = min(dataset.n_positive, _MAX_THRESHOLD_ROWS)
    indices = np.sort(np.random.default_rng(0).choice(dataset.n_positive, count, replace=False))
    rows = indices if dataset.positive_rows is None else dataset.positive_rows[indices]
    return dataset.to_subset().take_rows(rows.astype(np.uint32))


def _compute_quantile(scores: Floats, fraction: float, weights: Floats | None) -> float:
    if weights is not None:
        scores, weights = scores[weights > 0], weights[weights > 0] / weights.max()
    if weights is None or weights.min() == 1:
        return float(np.quantile(scores, fraction))
    return float(np.quantile(scores, fraction, method="inverted_cdf", weights=weights))
