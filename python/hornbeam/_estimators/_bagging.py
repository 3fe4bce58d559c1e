"""The base classes of random forests and extra trees. `_forest_fit` has the fitting procedure."""

import copy
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data._base_dataset import BaseDataset
from .._data._class_weight import ClassWeight
from .._data._dataset import Dataset
from .._data._schema import Schema
from .._data._targets import OutputMode
from .._model._bootstrap import build_bootstrap_config
from .._model._conformal import (
    ClassificationConformalScores,
    RegressionConformalScores,
    check_coverage,
)
from .._model._oob import OutOfBag
from .._model._state import ForestState, TreeState
from .._model._tree_arrays import reshape_values_by_output
from .._utils import _validation
from .._utils._random import resolve_seed
from .._utils._threads import resolve_thread_count
from .._utils._tree_params import TreeParams
from .._utils._typing import Floats
from ._base import BaseTreeModel, RandomState, TreeClassifierMixin, TreeRegressorMixin
from ._base_decision_tree import BaseDecisionTree
from ._decision_path import compute_decision_paths
from ._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from ._fit_backend import FitBackend, ForestSpec, fit_trees_locally
from ._forest_fit import ForestParams, OobScore, fit_forest
from ._stored_keys import PARAMETERS_KEY
from ._tree_params import resolve_tree_params
from ._warm_start import match_targets

if TYPE_CHECKING:
    from .._export._arrays import ExportModel


def _build_conformal_error(method_name: str, output_count: int) -> ValueError:
    """Return the error for a model that has no conformal scores."""
    if output_count > 1:
        return ValueError(f"{method_name} needs a model of one output, not {output_count}")
    return ValueError(
        f"{method_name} needs out-of-bag rows: fit with bootstrap=True and without "
        "oob_score=False. If X has many duplicates of each row, drop them or identify them with "
        "groups"
    )


class BaseForest(BaseTreeModel):
    """An average of trees, each fitted on its own sample of the rows."""

    _state_class = ForestState
    _output_mode: ClassVar[OutputMode] = "several"
    _splitter: ClassVar[str] = "best"
    _tree_class: ClassVar[type[DecisionTreeRegressor | DecisionTreeClassifier]]

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: OobScore
    random_state: RandomState
    ccp_alpha: float = 0.0
    warm_start: bool = False
    monotonic_cst: Any = None
    class_weight: ClassWeight = None
    keep_quantiles: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the forest.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            Bootstrap samples draw rows in proportion to these weights, and never a row of weight 0.
        groups : array-like of shape (n_samples,), optional
            Group labels of any type. Each tree then samples whole groups, so that out-of-bag scores
            estimate the error on new groups.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> len(hb.RandomForestRegressor(3).fit([[0], [1]], [2.0, 4.0]).estimators_)
        3
        """
        self._fit_dataset(self._read_dataset(X, y, sample_weight, groups))
        return self

    def _read_dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, schema: Schema | None = None
    ) -> Dataset:
        if (previous := self._get_warm_start_state()) is None:
            return super()._read_dataset(X, y, sample_weight, groups, schema)
        dataset = super()._read_dataset(X, y, sample_weight, groups, previous.schema)
        match_targets(previous, dataset)
        return dataset

    def _fit_dataset(self, dataset: BaseDataset, backend: FitBackend = fit_trees_locally) -> None:
        dataset.apply_class_weight(self.class_weight)
        n_trees = _validation.check_n_estimators(self.n_estimators)
        tree_params = self._build_tree_params(dataset)
        ccp_alpha = _validation.check_non_negative("ccp_alpha", self.ccp_alpha)
        bootstrap = _validation.check_bool("bootstrap", self.bootstrap)
        context = self._create_context("Growing trees")
        context.n_jobs = resolve_thread_count(self.n_jobs)
        seed = resolve_seed(self.random_state)
        max_samples = _validation.check_max_samples(self.max_samples)
        bags = build_bootstrap_config(dataset, seed, max_samples, replace=bootstrap)
        spec = ForestSpec(bags, tree_params, ccp_alpha)
        params = ForestParams(
            spec, n_trees, bootstrap, max_samples, self.oob_score, self.keep_quantiles
        )
        self._state = fit_forest(dataset, params, self._get_warm_start_state(), backend, context)

    def _build_tree_params(self, dataset: BaseDataset) -> TreeParams:
        return resolve_tree_params(self, dataset)._replace(splitter=self._splitter)

    def _get_state(self) -> ForestState:
        return cast("ForestState", super()._get_state())

    def _get_warm_start_state(self) -> ForestState | None:
        """Return the state to which `fit` adds trees, or `None` if it starts a new forest."""
        warm_start = _validation.check_bool("warm_start", self.warm_start)
        return self._get_state() if warm_start and self._state is not None else None

    def _export_sklearn(self, export_model: ExportModel) -> Any:
        from .._export._sklearn import export_sklearn_forest

        is_extra_trees = self._splitter == "random"
        return export_sklearn_forest(export_model, self.get_params(), extra=is_extra_trees)

    def predict_trees(self, X: Any) -> Floats:
        """Return the prediction of each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_trees) or (n_samples, n_trees, n_values)
            The last axis, if present, has the classes or outputs.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.predict_trees([[1]])
        array([[4., 4., 4.]])
        """
        state = self._get_state()
        return state.ensemble.predict_per_tree(self._encode_table(state, X), self._create_context())

    def predict_std(self, X: Any) -> Floats:
        """Return the standard deviation of the trees' predictions.

        It measures disagreement between trees, and is not a prediction interval.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_values)
            The last axis, if present, has the classes or outputs.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.predict_std([[1]])
        array([0.])
        """
        state = self._get_state()
        return state.ensemble.predict_std(self._encode_table(state, X), self._create_context())

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Return the nodes on the path of each row through each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            An indicator matrix in CSR format.
        n_nodes_ptr : ndarray of shape (n_trees + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` up to `n_nodes_ptr[i + 1]`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.decision_path([[1]])[1].tolist()
        [0, 3, 6, 9]
        """
        return compute_decision_paths(self, X)

    @property
    def estimator_(self) -> BaseDecisionTree:
        """An unfitted tree with the parameters of this forest's trees."""
        self._get_state()
        return self.estimator

    @property
    def estimator(self) -> BaseDecisionTree:
        """The same as `estimator_`, but also available before `fit`."""
        tree = self._tree_class(splitter=self._splitter)
        shared_names = (tree.get_params().keys() & vars(self).keys()) - {"class_weight"}
        tree._store_parameters({name: getattr(self, name) for name in shared_names})
        return tree

    @property
    def estimators_(self) -> tuple[BaseDecisionTree, ...]:
        """The trees, as fitted decision trees that share the forest's memory."""
        state = self._get_state()
        if "trees" not in state.cache:
            template = self.estimator
            state.cache["trees"] = tuple(
                _create_tree_view(template, state, index) for index in range(state.ensemble.n_trees)
            )
        trees: tuple[BaseDecisionTree, ...] = state.cache["trees"]
        return trees

    def __len__(self) -> int:
        return self._get_state().ensemble.n_trees

    def __bool__(self) -> bool:
        """Return `True`. The default calls `__len__`, which raises for an unfitted forest."""
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The row indices that each tree sampled, with repeats."""
        state = self._get_state()
        if state.bags is None:
            raise AttributeError("estimators_samples_ requires trees fitted on the same rows")
        sampler, ensemble = state.bags.create_sampler(), state.ensemble
        # The trees of one round share a bag. Only AutoForest has two trees in a round.
        trees_per_round = ensemble.n_trees // ensemble.n_rounds
        return [
            sampler.sample_row_indices(index // trees_per_round)
            for index in range(ensemble.n_trees)
        ]

    def _get_oob(self) -> OutOfBag:
        oob = self._get_state().oob
        if oob is None:
            raise AttributeError(
                "this forest has no out-of-bag results: oob_score was False, no row was left out, "
                "or its trees were fitted on different rows"
            )
        return oob

    @property
    def oob_score_(self) -> float:
        """The R² or accuracy of the out-of-bag predictions, weighted by `sample_weight`."""
        return self._get_oob().score

    @property
    def oob_counts_(self) -> NDArray[np.int64]:
        """The number of trees for which each training row is out of bag."""
        return self._get_oob().counts.astype(np.int64)

    def _dump_state(self) -> dict[str, Any]:
        stored = super()._dump_state()
        if callable(self.oob_score):  # A model file cannot store a function, only its score.
            stored[PARAMETERS_KEY]["oob_score"] = True
        return stored


def _create_tree_view(
    template: BaseDecisionTree, state: ForestState, index: int
) -> BaseDecisionTree:
    tree = copy.copy(template)
    tree._state = TreeState(
        state.schema,
        state.ensemble.select_tree(index),
        state.classes,
        class_counts=state.class_counts,
        fingerprint=state.fingerprint,
    )
    return tree


class ForestRegressor(TreeRegressorMixin, BaseForest):
    """A forest with prediction intervals and quantiles."""

    _tree_class = DecisionTreeRegressor

    @property
    def oob_prediction_(self) -> Floats:
        """The out-of-bag prediction of each training row; NaN if it is in every bag."""
        return self._get_oob().predictions.copy()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict conformal prediction intervals.

        Each bound is calibrated separately, on the out-of-bag residuals of rows with similar
        predictions. Intervals are wider where the trees disagree. If no training target is
        negative, neither is any bound.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        coverage : float, default=0.9
            The target coverage, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper bounds.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[x] for x in range(100)]
        >>> model = hb.RandomForestRegressor(random_state=0).fit(X, range(100))
        >>> lower, upper = model.predict_interval([[50]])[0]
        >>> bool(lower < 50 < upper)
        True
        """
        check_coverage(coverage)
        state = self._get_state()
        if not isinstance(state.conformal_scores, RegressionConformalScores):
            raise _build_conformal_error("predict_interval", self.n_outputs_)
        rows = _core.RowSelection(state.ensemble, self._encode_table(state, X))
        predictions, stds = rows.predict_with_std(self._create_context()).T
        return state.conformal_scores.compute_intervals(predictions, stds, coverage)

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Predict conditional quantiles, as a quantile regression forest.

        It requires `keep_quantiles=True`. If the leaves are too small for the quantiles to cover
        out-of-bag targets, the leaves of each small subtree are pooled.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        q : array-like of shape (n_quantiles,)
            The quantiles, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles)
            The quantiles of the training targets in each row's leaves.

        References
        ----------
        N. Meinshausen, "Quantile Regression Forests", JMLR 7, 2006.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[x] for x in range(100)]
        >>> model = hb.RandomForestRegressor(keep_quantiles=True).fit(X, range(100))
        >>> model.predict_quantiles([[50]], [0.1, 0.5, 0.9]).shape
        (1, 3)
        """
        state = self._get_state()
        if state.leaf_targets is None:
            raise ValueError("predict_quantiles requires a forest fitted with keep_quantiles=True")
        rows = _core.RowSelection(state.ensemble, self._encode_table(state, X))
        return state.leaf_targets.predict_quantiles(rows, q, self._create_context())


class ForestClassifier(TreeClassifierMixin, BaseForest):
    """A forest with prediction sets."""

    _tree_class = DecisionTreeClassifier

    @property
    def oob_decision_function_(self) -> Floats:
        """The out-of-bag class probabilities of each training row; NaN if it is in every bag.

        For multiple outputs, the shape is `(n_samples, n_classes, n_outputs)`.
        """
        state, probabilities = self._get_state(), self._get_oob().predictions.copy()
        if state.class_counts is None:
            return probabilities
        return reshape_values_by_output(state, probabilities).transpose(0, 2, 1)

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = True
    ) -> NDArray[np.bool_]:
        """Predict conformal prediction sets.

        They are calibrated on out-of-bag probabilities, and always contain the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        coverage : float, default=0.9
            The target coverage, between 0 and 1.
        per_class : bool, default=True
            Whether the coverage holds for each class, however rare (Mondrian conformal prediction).
            Otherwise it holds only on average, and a rare class may be in almost no set.

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            Whether each class is in each row's set.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[x] for x in range(100)]
        >>> y = [x > 50 for x in range(100)]
        >>> hb.RandomForestClassifier(random_state=0).fit(X, y).predict_set([[90]]).tolist()
        [[False, True]]
        """
        check_coverage(coverage)
        scores = self._get_state().conformal_scores
        if not isinstance(scores, ClassificationConformalScores):
            raise _build_conformal_error("predict_set", self.n_outputs_)
        per_class = _validation.check_bool("per_class", per_class)
        return scores.compute_prediction_sets(self.predict_proba(X), coverage, per_class=per_class)
