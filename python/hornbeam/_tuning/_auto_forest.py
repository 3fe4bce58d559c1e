"""The AutoForest estimators. `_auto_forest_fit` has the fitting procedure."""

from copy import deepcopy
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from .._data._class_weight import ClassWeight
from .._data._dataset import Dataset
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._estimators._bagging import BaseForest
from .._estimators._base import BaseTreeModel, RandomState, TreeClassifierMixin, TreeRegressorMixin
from .._estimators._base_decision_tree import BaseDecisionTree
from .._estimators._forest import RandomForestClassifier, RandomForestRegressor
from .._export._arrays import ExportModel
from .._model._auto_forest_state import AutoForestState
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils._formatting import format_number
from .._utils._progress import Verbose
from .._utils._random import resolve_seed
from .._utils._typing import Floats
from .._utils._validation import check_verbose
from ._auto_forest_fit import compute_deadline, fit_auto_forest
from ._coordinate_search import Params
from ._trials import Trials


class BaseAutoForest(BaseTreeModel):
    """Holds a tuned and corrected random forest, to which it delegates the forest methods."""

    _state_class = AutoForestState
    _forest_class: ClassVar[type[BaseForest]]
    _loss_name: ClassVar[str]

    n_estimators: int | Literal["auto"]
    time_budget: float | None
    monotonic_cst: Any
    class_weight: ClassWeight = None
    random_state: RandomState

    def __init__(
        self,
        n_estimators: int | Literal["auto"] = "auto",
        *,
        time_budget: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Search the parameters, fit the forest and correct its bias.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,)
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
        >>> model = hb.AutoForestRegressor(3).fit([[0], [1]], [2.0, 4.0])
        >>> sorted(model.best_params_)
        ['max_features', 'max_samples', 'min_samples_leaf']
        """
        deadline = compute_deadline(self.time_budget)  # The budget includes reading `X`.
        self._fit_dataset(self._read_dataset(X, y, sample_weight, groups), deadline)
        return self

    def _fit_dataset(self, dataset: Dataset, deadline: float | None = None) -> None:
        if deadline is None:
            deadline = compute_deadline(self.time_budget)
        check_verbose(self.verbose)
        seed = resolve_seed(self.random_state)
        dataset.apply_class_weight(self.class_weight)
        self._state = fit_auto_forest(
            dataset, self._create_forest, self.n_estimators, seed, deadline
        )

    def _get_state(self) -> AutoForestState:
        return cast("AutoForestState", super()._get_state())

    def _create_forest(self, **params: Any) -> BaseForest:
        params.setdefault("monotonic_cst", self.monotonic_cst)
        return self._forest_class(n_jobs=self.n_jobs, verbose=self.verbose, **params)

    def _get_forest(self) -> BaseForest:
        """Return the fitted forest, which shares this estimator's state.

        It is created on each call, so that it has the current `n_jobs` and `verbose`.
        """
        state = self._get_state()
        forest = self._create_forest(**state.history.params[state.history.best_index])
        forest._state, forest._owner = state, self
        return forest

    def _is_state_consistent(self) -> bool:
        state, valid_names = self._get_state(), self._forest_class().get_params().keys()
        history = state.history
        return (
            state.bags is not None
            and history.losses.shape == (len(history.params),)
            and 0 <= history.best_index < len(history.params)
            and all(params.keys() <= valid_names for params in history.params)
        )

    def _export_sklearn(self, export_model: ExportModel) -> Any:
        from .._export._sklearn import clip_forest_predictions

        exported = self._forest_class(**self.best_params_)._export_sklearn(export_model)
        if export_model.has_clipped_rows:
            return clip_forest_predictions(exported, export_model)
        return exported

    @property
    def n_estimators_(self) -> int:
        """The number of trees, excluding residual trees."""
        return self._get_state().ensemble.n_rounds

    @property
    def best_params_(self) -> Params:
        """The selected random forest parameters."""
        return self.trials_.best_params_

    @property
    def correction_(self) -> dict[str, float]:
        """The coefficients of the correction; empty if no correction lowered the loss."""
        return dict(self._get_state().history.correction)

    @property
    def trials_(self) -> Trials:
        """The parameters and loss of each trial, and the effect of the correction."""
        history = deepcopy(self._get_state().history)
        notes = [
            "Losses are extrapolated from small forests. "
            "A trial is selected only if its improvement exceeds the noise."
        ]
        if history.corrected_losses is not None:
            before, after = map(format_number, history.corrected_losses)
            outcome = "kept" if history.correction else "discarded"
            notes.append(
                f"The correction changed the loss from {before} to {after}, and is {outcome}."
            )
        loss_name = f"out-of-bag {self._loss_name}"
        return Trials(history.params, history.losses, history.best_index, loss_name, tuple(notes))

    def predict_trees(self, X: Any) -> Floats:
        """Return the prediction of each tree, combined with its residual tree if it has one.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples, `n_estimators_`) or (n_samples, `n_estimators_`, n_classes)
            The predicted values, or the class probabilities before calibration.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.AutoForestRegressor(3).fit([[0], [1]], [2.0, 4.0])
        >>> model.predict_trees([[1]]).shape
        (1, 3)
        """
        return self._get_forest().predict_trees(X)

    def predict_std(self, X: Any) -> Floats:
        """Return the standard deviation of `predict_trees` over the trees.

        It measures disagreement between trees, and is not a prediction interval.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The standard deviations.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.AutoForestRegressor(3).fit([[0], [1]], [2.0, 2.0]).predict_std([[1]])
        array([0.])
        """
        return self._get_forest().predict_std(X)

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
        >>> model = hb.AutoForestRegressor(3).fit([[0], [1]], [2.0, 4.0])
        >>> model.decision_path([[1]])[1].shape
        (4,)
        """
        return self._get_forest().decision_path(X)

    @property
    def estimator_(self) -> BaseDecisionTree:
        """An unfitted tree with the selected parameters."""
        return self._get_forest().estimator_

    @property
    def estimator(self) -> BaseDecisionTree:
        """The same as `estimator_` or, before `fit`, a tree with a random forest's defaults."""
        return self._create_forest().estimator if self._state is None else self.estimator_

    @property
    def estimators_(self) -> tuple[BaseDecisionTree, ...]:
        """The fitted trees. With a residual forest, each is followed by its residual tree."""
        return self._get_forest().estimators_

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The row indices that each tree sampled. A residual tree shares the previous tree's."""
        return self._get_forest().estimators_samples_

    @property
    def oob_score_(self) -> float:
        """The out-of-bag R² or accuracy after the correction, weighted by `sample_weight`."""
        return self._get_forest().oob_score_

    @property
    def oob_counts_(self) -> NDArray[np.int64]:
        """The number of trees for which each training row is out of bag."""
        return self._get_forest().oob_counts_

    def __len__(self) -> int:
        return len(self._get_forest())

    def __bool__(self) -> bool:
        """Return `True`. The default calls `__len__`, which raises for an unfitted model."""
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]


@publish_class
@register_class("AutoForestRegressor")
class AutoForestRegressor(TreeRegressorMixin, BaseAutoForest):
    """A self-tuning random forest regressor with bias correction.

    It selects parameters by out-of-bag loss, fits a forest with them, and adds a second forest on
    the out-of-bag residuals if that lowers the loss.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        The number of trees. "auto" is 100 to 500: fewer for a large table, and for parameters that
        make each tree expensive.
    time_budget : float or None, default=None
        The time limit of `fit`, in seconds. The search stops early and fewer trees are fitted to
        meet it, so `random_state` no longer determines the model. At least one trial and 16 trees
        are always fitted.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For each column, or by column name: 1 if the prediction must not decrease with it, -1 if it
        must not increase, and 0 otherwise. The correction preserves this.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.

    Attributes
    ----------
    best_params_ : dict
        The selected random forest parameters.
    trials_ : Trials
        The parameters and out-of-bag loss of each trial.
    correction_ : dict
        The coefficients of the correction; empty if no correction lowered the loss.
    n_estimators_ : int
        The number of trees, excluding residual trees.
    estimators_ : tuple of decision trees
        The fitted trees.
    oob_score_ : float
        The out-of-bag R².
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag prediction of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = [[x] for x in range(100)]
    >>> model = hb.AutoForestRegressor(random_state=0).fit(X, [2.0 * x for x in range(100)])
    >>> model.predict([[50]]).round(-1)
    array([100.])
    """

    _forest_class = RandomForestRegressor
    _loss_name = "squared error"

    def _get_forest(self) -> RandomForestRegressor:
        return cast("RandomForestRegressor", super()._get_forest())

    @property
    def oob_prediction_(self) -> Floats:
        """The corrected out-of-bag prediction of each training row; NaN if it is in every bag."""
        return self._get_forest().oob_prediction_

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict conformal prediction intervals, as `RandomForestRegressor.predict_interval` does.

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
        >>> model = hb.AutoForestRegressor(30, random_state=0).fit(X, range(100))
        >>> model.predict_interval([[50]]).shape
        (1, 2)
        """
        return self._get_forest().predict_interval(X, coverage)

    def predict_quantiles(self, X: Any, q: Any) -> Floats:
        """Raise `ValueError`, because AutoForest does not store the targets of its leaves.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        q : array-like of shape (n_quantiles,)
            The quantiles, between 0 and 1.

        Returns
        -------
        ndarray
            Never returned. Fit a `RandomForestRegressor` with `best_params_`, as below.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[x] for x in range(100)]
        >>> params = hb.AutoForestRegressor(30).fit(X, range(100)).best_params_
        >>> forest = hb.RandomForestRegressor(keep_quantiles=True, **params).fit(X, range(100))
        >>> forest.predict_quantiles([[50]], [0.1, 0.9]).shape
        (1, 2)
        """
        return self._get_forest().predict_quantiles(X, q)


@publish_class
@register_class("AutoForestClassifier")
class AutoForestClassifier(TreeClassifierMixin, BaseAutoForest):
    """A self-tuning random forest classifier with calibrated probabilities.

    It selects parameters by out-of-bag loss, fits a forest with them, and calibrates the
    probabilities on the out-of-bag predictions if that lowers the loss.

    Parameters
    ----------
    n_estimators : int or "auto", default="auto"
        The number of trees. "auto" is 100 to 500: fewer for a large table, and for parameters that
        make each tree expensive.
    time_budget : float or None, default=None
        The time limit of `fit`, in seconds. The search stops early and fewer trees are fitted to
        meet it, so `random_state` no longer determines the model. At least one trial and 16 trees
        are always fitted.
    class_weight : dict or "balanced", default=None
        Multiplies each row's weight in the search, the trees and the calibration. "balanced" gives
        every class the same total weight.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For each column, or by column name: 1 if the probability of the second class must not
        decrease with it, -1 if it must not increase, and 0 otherwise. It requires two classes.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    best_params_ : dict
        The selected random forest parameters.
    trials_ : Trials
        The parameters and out-of-bag loss of each trial.
    correction_ : dict
        The coefficients of the correction; empty if no correction lowered the loss.
    n_estimators_ : int
        The number of trees, excluding residual trees.
    estimators_ : tuple of decision trees
        The fitted trees.
    oob_score_ : float
        The out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag class probabilities of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = [[x] for x in range(100)]
    >>> model = hb.AutoForestClassifier(random_state=0).fit(X, [x > 50 for x in range(100)])
    >>> model.predict([[10], [90]]).tolist()
    [False, True]
    """

    _forest_class = RandomForestClassifier
    _loss_name = "Brier score"

    def __init__(
        self,
        n_estimators: int | Literal["auto"] = "auto",
        *,
        time_budget: float | None = None,
        class_weight: ClassWeight = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())

    def _get_forest(self) -> RandomForestClassifier:
        return cast("RandomForestClassifier", super()._get_forest())

    @property
    def oob_decision_function_(self) -> Floats:
        """The calibrated out-of-bag probabilities of each row; NaN if it is in every bag."""
        return self._get_forest().oob_decision_function_

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = True
    ) -> NDArray[np.bool_]:
        """Predict conformal prediction sets, as `RandomForestClassifier.predict_set` does.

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
        >>> model = hb.AutoForestClassifier(30, random_state=0).fit(X, [0] * 50 + [1] * 50)
        >>> model.predict_set([[90]]).shape
        (1, 2)
        """
        return self._get_forest().predict_set(X, coverage, per_class=per_class)
