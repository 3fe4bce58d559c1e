"""The fit, pruning and node access that all single trees share."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import Bunch, metadata_routing

from .. import _core
from .._data._class_weight import ClassWeight
from .._data._dataset import Dataset
from .._data._rare_categories import mask_identifier_features
from .._data._targets import OutputMode
from .._model._bootstrap import BootstrapConfig
from .._model._fingerprint import get_fingerprint
from .._model._pruning import RISKS, SELECTION_RULES, PruningResults, cross_validate_pruning
from .._model._state import FittedState, TreeState
from .._model._surrogates import find_surrogate_splits, is_surrogate_search_cheap
from .._model._tree_arrays import TreeStructure
from .._utils import _validation
from .._utils._execution import ExecutionContext
from .._utils._random import resolve_seed
from .._utils._threads import resolve_thread_count
from .._utils._tree_params import TreeParams, resolve_max_features
from .._utils._typing import Array
from ._base import BaseTreeModel, RandomState, TreeClassifierMixin
from ._decision_path import compute_decision_paths
from ._tree_params import resolve_tree_params

if TYPE_CHECKING:
    from .._export._arrays import ExportModel

_SPLITTERS = {"best": "subsets", "random": "random"}
_CHECK_INPUT_REQUEST = {"check_input": metadata_routing.UNUSED}


class BaseDecisionTree(BaseTreeModel):
    """A single tree that is fitted on all rows.

    Methods accept scikit-learn's `check_input`, a permission to skip validation, and always
    validate.
    """

    _state_class = TreeState
    _output_mode: ClassVar[OutputMode] = "any"
    __metadata_request__fit = _CHECK_INPUT_REQUEST
    __metadata_request__predict = _CHECK_INPUT_REQUEST

    max_depth: int | None
    random_state: RandomState
    splitter: str = "best"
    class_weight: ClassWeight = None
    monotonic_cst: Any = None
    max_features: float | str | None = None
    ccp_alpha: float | str = 0.0
    cv_folds: int = 10
    prune_by: str = "impurity"
    keep_surrogates: bool | str = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        groups: Any = None,
    ) -> Self:
        """Fit the tree.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.
        groups : array-like of shape (n_samples,), optional
            Group labels. Cross-validated pruning keeps each group in one fold.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).get_depth()
        1
        """
        self._fit_dataset(self._read_dataset(X, y, sample_weight, groups))
        return self

    def _fit_dataset(self, dataset: Dataset) -> None:
        if isinstance(self.class_weight, str) and self.class_weight != "balanced":
            _validation.raise_invalid_parameter(
                "class_weight", self.class_weight, "None, 'balanced' or a dict"
            )
        dataset.apply_class_weight(self.class_weight, by_row_count=True)
        self._mask_identifiers(dataset)
        tree_params = self._build_tree_params(dataset)
        seed = resolve_seed(self.random_state)
        context = self._create_context("Growing a tree")
        context.n_jobs = resolve_thread_count(self.n_jobs)
        tree, validation = self._fit_pruned_tree(dataset, tree_params, seed, context)
        surrogate_splits = None
        if self._should_keep_surrogates(tree, dataset):
            surrogate_splits = find_surrogate_splits(tree, dataset, tree_params, context)
        self._state = TreeState(
            dataset.schema,
            tree,
            dataset.classes,
            class_counts=dataset.class_counts,
            bags=BootstrapConfig(
                seed, dataset.n_rows, dataset.positive_rows, dataset.groups, None, False
            ),
            fingerprint=get_fingerprint(tree, dataset, context),
            validation=validation,
            surrogate_splits=surrogate_splits,
        )

    def _get_state(self) -> TreeState:
        return cast("TreeState", super()._get_state())

    def _mask_identifiers(self, dataset: Dataset) -> None:
        mask_identifier_features(dataset)

    def _build_tree_params(self, dataset: Dataset) -> TreeParams:
        splitter = _SPLITTERS[_validation.check_option("splitter", self.splitter, _SPLITTERS)]
        return resolve_tree_params(self, dataset)._replace(
            splitter=splitter, features_in_order=splitter != "random", parallel_subtrees=True
        )

    def _fit_pruned_tree(
        self,
        dataset: Dataset,
        tree_params: TreeParams,
        seed: int,
        context: ExecutionContext,
    ) -> tuple[_core.TreeEnsemble, PruningResults | None]:
        """Return the pruned tree, and the results of cross-validating `ccp_alpha`, if any."""
        risk, alpha = self._check_pruning_params(dataset)
        ranked = dataset.get_ranked_matrix(context)

        def fit_tree(targets: _core.Targets) -> _core.TreeEnsemble:
            rows = targets.positive_rows
            sampler = _core.BagSampler(seed, dataset.n_rows, rows, None, None, False)
            return _core.fit_forest(ranked, targets, sampler, tree_params, 1, seed, context)

        tree, validation = fit_tree(dataset.targets), None
        if isinstance(alpha, str):
            validation = cross_validate_pruning(
                tree,
                dataset,
                lambda weights: fit_tree(dataset.build_targets(weights)),
                risk=risk,
                selection_rule=alpha,
                n_folds=min(self.cv_folds, dataset.n_rows),
                seed=seed,
                job=context,
            )
            alpha = validation.alpha
        if alpha > 0 or validation is not None or risk != "impurity":
            tree = _core.prune_ensemble(tree, alpha, risk, context)
        return tree, validation

    def _should_keep_surrogates(self, tree: _core.TreeEnsemble, dataset: Dataset) -> bool:
        if _validation.is_auto(self.keep_surrogates):
            # Users of rpart's pruning rules expect its summary, which has surrogate splits.
            is_rpart_pruning = self.prune_by != "impurity" or isinstance(self.ccp_alpha, str)
            return dataset.n_outputs == 1 and (
                is_rpart_pruning or is_surrogate_search_cheap(tree, dataset)
            )
        if not isinstance(self.keep_surrogates, bool | np.bool_):
            _validation.raise_invalid_parameter(
                "keep_surrogates", self.keep_surrogates, "'auto', True or False"
            )
        return bool(self.keep_surrogates)

    def _export_sklearn(self, export_model: ExportModel) -> Any:
        from .._export._sklearn import export_sklearn_tree

        return export_sklearn_tree(export_model, self.get_params() | {"max_depth": self.max_depth})

    def _check_pruning_params(self, dataset: Dataset) -> tuple[str, float | str]:
        risk, alpha = _validation.check_option("prune_by", self.prune_by, RISKS), self.ccp_alpha
        _validation.check_integer("cv_folds", self.cv_folds, 2)
        if dataset.class_counts is not None and (isinstance(alpha, str) or risk != "impurity"):
            raise ValueError(
                "prune_by='misclassification' and a cross-validated ccp_alpha need one output"
            )
        if isinstance(alpha, str):
            return risk, _validation.check_option(
                "ccp_alpha", alpha, SELECTION_RULES, "a number of at least 0"
            )
        return risk, _validation.check_non_negative("ccp_alpha", alpha)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Compute the minimal cost-complexity pruning path of a tree fitted on this data.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        Bunch
            `ccp_alphas` has the values at which the tree shrinks, and `impurities` the total leaf
            impurity of each subtree. With `prune_by="misclassification"`, `impurities` has the
            misclassified fraction of the weight.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor()
        >>> model.cost_complexity_pruning_path([[0], [1]], [2.0, 4.0]).ccp_alphas
        array([0., 1.])
        """
        unpruned = clone(self)
        unpruned.ccp_alpha, unpruned.keep_surrogates = 0.0, False
        path = _core.compute_pruning_path(
            unpruned.fit(X, y, sample_weight)._get_state().ensemble, self.prune_by
        )
        return Bunch(ccp_alphas=path[:, 0].copy(), impurities=path[:, 1].copy())

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        """Return the index of the leaf that each row reaches.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.

        Returns
        -------
        ndarray of shape (n_samples,)
            The node indices.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.apply([[0], [1]]).tolist()
        [1, 2]
        """
        return super().apply(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return the nodes on the path of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            An indicator matrix in CSR format.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.decision_path([[1]]).toarray().tolist()
        [[1, 0, 1]]
        """
        return compute_decision_paths(self, X)[0]

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        int
            The maximum number of splits between the root and a leaf.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.get_depth()
        1
        """
        return self._get_state().ensemble.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves.

        Returns
        -------
        int
            The number of leaves after pruning.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.get_n_leaves()
        2
        """
        return (self._get_state().ensemble.n_nodes + 1) // 2

    @property
    def tree_(self) -> TreeStructure:
        """The nodes, as scikit-learn's arrays."""
        state = self._get_state()
        if "structure" not in state.cache:
            # A reference to `state` from its own cache would form a cycle, and delay deallocation.
            uncached_state = FittedState(
                state.schema, state.ensemble, state.classes, class_counts=state.class_counts
            )
            state.cache["structure"] = TreeStructure(uncached_state)
        structure: TreeStructure = state.cache["structure"]
        return structure

    @property
    def max_features_(self) -> int:
        """The number of features sampled at each split."""
        return resolve_max_features(self.max_features, self._get_state().ensemble.n_features)

    @property
    def ccp_alpha_(self) -> float:
        """The complexity parameter that cross-validation selected."""
        validation = self._get_state().validation
        if validation is None:
            raise AttributeError("ccp_alpha_ requires a fit with ccp_alpha='cv' or 'cv_1se'")
        return validation.alpha


class BaseTreeClassifier(TreeClassifierMixin, BaseDecisionTree):
    """A classification tree, whose prediction methods accept `check_input`."""

    __metadata_request__predict_proba = _CHECK_INPUT_REQUEST

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels. A tie resolves to the class that is first in `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
        >>> model.predict([[1]]).tolist()
        ['yes']
        """
        return super().predict(X)

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict class probabilities: the weighted class fractions in each row's leaf.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one per output
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
        >>> model.predict_proba([[1]])
        array([[0., 1.]])
        """
        return super().predict_proba(X)
