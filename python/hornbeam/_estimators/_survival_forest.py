"""`RandomSurvivalForest`."""

from typing import Any, ClassVar, Literal, NoReturn, Self, cast

import numpy as np
from sklearn.utils import Tags

from .. import _core
from .._data._dataset import Dataset
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._data._survival_targets import convert_survival_targets, encode_outcomes
from .._data._targets import OutputMode, convert_sample_weight
from .._model._bootstrap import BootstrapConfig, build_bootstrap_config
from .._model._fingerprint import get_fingerprint
from .._model._oob import OutOfBag, should_compute_oob
from .._model._state import ForestState
from .._model._survival import ConcordanceScorer, SurvivalKind, compute_kaplan_meier
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils import _validation
from .._utils._execution import ExecutionContext
from .._utils._forest_memory import check_forest_memory
from .._utils._memory import check_memory
from .._utils._progress import Verbose
from .._utils._random import resolve_seed
from .._utils._typing import Floats
from ._base import BaseTreeModel, RandomState
from ._tree_params import resolve_tree_params

# A leaf's row index takes 4 bytes, and is copied once.
_BYTES_PER_LEAF_ROW = 8


@publish_class
@register_class("RandomSurvivalForest")
class RandomSurvivalForest(BaseTreeModel):
    """A random survival forest for right-censored times, with log-rank splits.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=15
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        The number or fraction of features sampled at each split. `None` means all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    bootstrap : bool, default=True
        Whether each tree samples its rows with replacement.
    oob_score : "auto" or bool, default="auto"
        Whether to compute out-of-bag (OOB) risk scores and their concordance. "auto" does so if any
        row is out of bag.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    max_samples : int, float or None, default=None
        The sample size of each tree, or a fraction of the rows of positive weight.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.

    Attributes
    ----------
    unique_times_ : ndarray of shape (n_times,)
        The sorted distinct training times, of events and of censored rows.
    oob_score_ : float
        Harrell's concordance of the out-of-bag risk scores.
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-bag risk score of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the variance of the trees' risk scores.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    References
    ----------
    H. Ishwaran, U. B. Kogalur, E. H. Blackstone and M. S. Lauer, "Random Survival Forests", The
    Annals of Applied Statistics 2(3), 2008.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"age": range(100)}
    >>> y = {"time": range(200, 100, -1), "event": [True, False] * 50}
    >>> model = hb.RandomSurvivalForest(random_state=0).fit(X, y)
    >>> young, old = model.predict({"age": [20, 80]})
    >>> bool(young < old)
    True
    """

    _state_class = ForestState
    _kind_class = SurvivalKind
    _output_mode: ClassVar[OutputMode] = "several"

    n_estimators: int
    bootstrap: bool
    oob_score: bool | Literal["auto"]
    random_state: RandomState
    max_samples: float | None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 15,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool | Literal["auto"] = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        max_samples: float | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the forest.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : table or structured array of shape (n_samples,)
            A table or dict with the columns `event` and `time`, or a structured array with one
            boolean field and one time field, as in scikit-survival. `event` is false if the row is
            censored at `time`.
        sample_weight : array-like of shape (n_samples,), optional
            Bootstrap samples draw rows in proportion to these weights, and never a row of weight 0.
        groups : array-like of shape (n_samples,), optional
            Group labels of any type. Each tree then samples whole groups, so that out-of-bag scores
            estimate the concordance on new groups.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> y = {"time": [5, 3, 5], "event": [True, True, False]}
        >>> hb.RandomSurvivalForest(3).fit([[0], [1], [2]], y).unique_times_
        array([3., 5.])
        """
        self._fit_dataset(self._read_dataset(X, convert_survival_targets(y), sample_weight, groups))
        return self

    def _fit_dataset(self, dataset: Dataset) -> None:
        n_trees = _validation.check_n_estimators(self.n_estimators)
        params = resolve_tree_params(self, dataset)
        context = self._create_context("Growing trees")
        rows = slice(None) if dataset.positive_rows is None else dataset.positive_rows
        unique_times, positive_outcomes = encode_outcomes(dataset.y[rows])
        # A row of weight 0 is in no bag, so its outcome is never read.
        outcomes = np.zeros(dataset.n_rows, np.uint32)
        outcomes[rows] = positive_outcomes
        is_event_time = np.bincount(positive_outcomes, minlength=2 * len(unique_times))[::2] > 0
        if not is_event_time.any():
            raise ValueError("y has no events: every row with a positive weight is censored")
        # A hazard increment raises the cumulative hazard at its own and every later event time.
        time_weights = is_event_time[::-1].cumsum()[::-1].astype(np.float64)
        bags = self._build_bags(dataset, context)
        sampler = bags.create_sampler()
        computes_oob = self._should_compute_oob(sampler)
        inputs = dataset.get_ranked_matrix(context), dataset.targets, outcomes, time_weights

        def fit_trees(count: int) -> tuple[_core.TreeEnsemble, Any]:
            return _core.fit_survival_forest(*inputs, sampler, params, count, bags.seed, context)

        check_memory(
            n_trees * sampler.bag_size * _BYTES_PER_LEAF_ROW,
            f"the leaf rows of a forest with n_estimators={n_trees:,}",
            "Lower n_estimators or max_samples.",
        )
        check_forest_memory(n_trees, sampler.bag_size, params, lambda count: fit_trees(count)[0])
        ensemble, leaf_rows = fit_trees(n_trees)
        weights = dataset.weights
        kind = SurvivalKind(
            unique_times,
            outcomes,
            None if weights is None else sampler.compute_tree_weights(dataset.targets),
            leaf_rows,
            compute_kaplan_meier(outcomes, weights, len(unique_times)),
        )
        self._state = ForestState(
            dataset.schema,
            ensemble,
            None,
            kind=kind,
            bags=bags,
            fingerprint=get_fingerprint(ensemble, dataset, context),
            oob=self._score_oob(ensemble, dataset, sampler) if computes_oob else None,
        )

    def _build_bags(self, dataset: Dataset, context: ExecutionContext) -> BootstrapConfig:
        seed = resolve_seed(self.random_state)
        max_samples = _validation.check_max_samples(self.max_samples)
        bootstrap = _validation.check_bool("bootstrap", self.bootstrap)
        has_oob_rows = bootstrap or max_samples is not None
        groups = None
        if dataset.groups is None and has_oob_rows:
            groups = dataset.find_duplicate_groups(context)
        return build_bootstrap_config(
            dataset, seed, max_samples, replace=bootstrap, duplicate_groups=groups
        )

    def _should_compute_oob(self, sampler: _core.BagSampler) -> bool:
        # Unlike other forests, this one takes no scoring function.
        if not (_validation.is_auto(self.oob_score) or isinstance(self.oob_score, bool | np.bool_)):
            _validation.raise_invalid_parameter(
                "oob_score", self.oob_score, "'auto', True or False"
            )
        return should_compute_oob(self.oob_score, self.bootstrap, sampler)

    def _score_oob(
        self, ensemble: _core.TreeEnsemble, dataset: Dataset, sampler: _core.BagSampler
    ) -> OutOfBag:
        context = self._create_context("Scoring out of bag")
        risks, counts = ensemble.predict_oob(dataset.features, sampler, context)
        weights = (counts > 0) * (1.0 if dataset.weights is None else dataset.weights)
        scorer = ConcordanceScorer(dataset.y, weights, self.n_jobs)
        return OutOfBag(risks, counts, scorer.compute_influences(risks)[0])

    def _export_sklearn(self, export_model: Any) -> NoReturn:
        SurvivalKind.raise_unsupported("to_sklearn")

    def predict(self, X: Any) -> Floats:
        """Predict the risk score of each row, which is higher for earlier events.

        It is the sum of the row's cumulative hazard over the distinct training event times.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The risk scores.

        Examples
        --------
        >>> import hornbeam as hb
        >>> y = {"time": [3, 5], "event": [True, True]}
        >>> hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y).predict([[0]])
        array([2.])
        """
        return self._predict_values(self._get_state(), X)

    def predict_survival_function(self, X: Any, times: Any = None) -> Floats:
        """Predict the probability that each row has had no event by each time.

        It is the mean of the Kaplan-Meier curves of the row's leaves.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        times : array-like of shape (n_times,), optional
            Non-negative times, in any order. The default is `unique_times_`. The curve is constant
            after the last of those.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The survival probabilities.

        Examples
        --------
        >>> import hornbeam as hb
        >>> y = {"time": [3, 5], "event": [True, False]}
        >>> model = hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y)
        >>> model.predict_survival_function([[0]], times=[1, 4])
        array([[1. , 0.5]])
        """
        return self._predict_curves(X, times, is_hazard=False)

    def predict_cumulative_hazard_function(self, X: Any, times: Any = None) -> Floats:
        """Predict the cumulative hazard of each row at each time.

        It is the mean of the Nelson-Aalen curves of the row's leaves.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        times : array-like of shape (n_times,), optional
            Non-negative times, in any order. The default is `unique_times_`. The curve is constant
            after the last of those.

        Returns
        -------
        ndarray of shape (n_samples, n_times)
            The cumulative hazards.

        Examples
        --------
        >>> import hornbeam as hb
        >>> y = {"time": [3, 5], "event": [True, True]}
        >>> model = hb.RandomSurvivalForest(1, bootstrap=False).fit([[0], [0]], y)
        >>> model.predict_cumulative_hazard_function([[0]])
        array([[0.5, 1.5]])
        """
        return self._predict_curves(X, times, is_hazard=True)

    def _predict_curves(self, X: Any, times: Any, *, is_hazard: bool) -> Floats:
        state = self._get_state()
        rows = _core.RowSelection(state.ensemble, self._encode_table(state, X))
        kind = cast("SurvivalKind", state.kind)
        return kind.predict_curves(rows, times, self._create_context(), is_hazard=is_hazard)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance of the risk scores: 1 is perfect, and 0.5 is chance.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        y : table or structured array of shape (n_samples,)
            The event indicators and times, as in `fit`.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of a pair of rows is the product of their weights.

        Returns
        -------
        float
            The fraction of comparable pairs in which the earlier event has the higher risk score.
            Equal scores count half.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[0], [1]], {"time": [3, 5], "event": [True, False]}
        >>> hb.RandomSurvivalForest(1, min_samples_leaf=1, bootstrap=False).fit(X, y).score(X, y)
        1.0
        """
        risks, targets = self.predict(X), convert_survival_targets(y)
        weights = convert_sample_weight(sample_weight, len(risks))
        # The constructor validates the lengths and the weights.
        _core.Targets(len(risks), targets, None, weights, 2)
        return ConcordanceScorer(targets, weights, self.n_jobs).score(risks)

    @property
    def unique_times_(self) -> Floats:
        """The sorted distinct training times, of events and of censored rows."""
        return cast("SurvivalKind", self._get_state().kind).unique_times.copy()

    @property
    def oob_score_(self) -> float:
        """Harrell's concordance of the out-of-bag risk scores, weighted by `sample_weight`."""
        return self._get_oob().score

    @property
    def oob_prediction_(self) -> Floats:
        """The out-of-bag risk score of each training row; NaN if it is in every bag."""
        return self._get_oob().predictions.copy()

    def _get_oob(self) -> OutOfBag:
        oob = cast("ForestState", self._get_state()).oob
        if oob is None:
            raise AttributeError(
                "this forest has no out-of-bag results: oob_score was False, or no row was left out"
            )
        return oob

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = False
        return tags
