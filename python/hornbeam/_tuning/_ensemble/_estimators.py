"""The AutoEnsemble estimators. `_fit` has the fitting procedure."""

from typing import Any, NoReturn, Self, cast

import numpy as np
from numpy.typing import NDArray

from ..._data._dataset import Dataset
from ..._data._schema_inference import CategoricalFeatures, TextFeatures
from ..._estimators._base import BaseTreeModel, RandomState, TreeClassifierMixin, TreeRegressorMixin
from ..._export._arrays import ExportModel
from ..._model._conformal import (
    ClassificationConformalScores,
    RegressionConformalScores,
    check_coverage,
)
from ..._model._conformal._boosting import compute_error_scales
from ..._model._oob import OutOfBag
from ..._model._state import ConformalScores
from ..._model._weighted._ensemble import WeightedEnsemble
from ..._model._weighted._state import EnsembleState
from ..._preprocessing._time_split import encode_times
from ..._serialization._pickling import publish_class
from ..._serialization._records import register_class
from ..._utils._progress import Verbose
from ..._utils._random import resolve_seed
from ..._utils._typing import Array, Floats
from ..._utils._validation import check_bool, check_verbose, is_auto
from .._auto_forest_fit import compute_deadline
from ._fit import CONFORMAL_OBJECTIVE, fit_ensemble
from ._leaderboard import Leaderboard, build_leaderboard

_NO_VALIDATION_ROWS = "requires out-of-fold predictions, which need at least 2 rows or groups"


class BaseAutoEnsemble(BaseTreeModel):
    """A weighted ensemble of cross-validated members."""

    _state_class = EnsembleState
    _unsupported_operations = dict.fromkeys(
        {"to_encoder", "to_onnx", "to_sklearn", "to_treelite"}
        | {"apply", "neighbors", "score_curve", "view_tree"},
        "needs one sequence of trees on the table's own features, but an AutoEnsemble combines "
        "several models, generated features and a kernel model. Fit a GradientBoosting or "
        "AutoForest estimator for it.",
    )

    time_budget: float | None
    random_state: RandomState

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Cross-validate the members, and select their weights.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in every member's fit, and in the selection of the members.
        groups : array-like of shape (n_samples,), optional
            Group labels of any type. No fold splits a group, so scores estimate the error on new
            groups. By default, duplicate rows that are too frequent for chance form a group.
        time : str, int or array-like of shape (n_samples,), optional
            The name or index of a column of `X`, or each row's time. Each fold is then validated
            on rows that are later than its training rows, and the final members train on all rows.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"day": list(range(30))}, [day % 7 for day in range(30)]
        >>> model = hb.AutoEnsembleRegressor(random_state=0).fit(X, y, time="day")
        >>> float(model.oob_prediction_[0])
        nan
        """
        deadline = compute_deadline(self.time_budget)  # The budget includes reading `X`.
        dataset = self._read_dataset(X, y, sample_weight, groups)
        times = None if time is None else encode_times(X, time, "time")
        if times is not None and len(times) != dataset.n_rows:
            raise ValueError(f"time has {len(times):,} values, but X has {dataset.n_rows:,} rows")
        self._fit_dataset(dataset, times, deadline)
        return self

    def _fit_dataset(
        self, dataset: Dataset, times: Array | None = None, deadline: float | None = None
    ) -> None:
        if deadline is None:
            deadline = compute_deadline(self.time_budget)
        check_verbose(self.verbose)
        seed, progress = resolve_seed(self.random_state), self._create_context("Fitting members")
        self._state = fit_ensemble(
            dataset, times, seed, deadline, progress, screens_text=is_auto(self.text_features)
        )

    def _get_state(self) -> EnsembleState:
        return cast("EnsembleState", super()._get_state())

    def _is_state_consistent(self) -> bool:
        state = self._get_state()
        ensemble, history = state.ensemble, state.history
        return (
            isinstance(ensemble, WeightedEnsemble)
            and (state.bags is None or ensemble.row_folds.shape == (state.bags.n_rows,))
            and {each.shape for each in (history.losses, history.weights, history.seconds)}
            == {(len(history.names),)}
        )

    def _export_sklearn(self, export_model: ExportModel) -> NoReturn:
        raise AssertionError("to_sklearn is in _unsupported_operations")

    def _get_oob_results(self) -> OutOfBag:
        if (oob := self._get_state().oob) is None:
            raise AttributeError(f"this attribute {_NO_VALIDATION_ROWS}")
        return oob

    def _get_conformal_scores(self) -> ConformalScores:
        if (scores := self._get_state().conformal_scores) is None:
            raise ValueError(f"conformal prediction {_NO_VALIDATION_ROWS}")
        return scores

    @property
    def leaderboard_(self) -> Leaderboard:
        """The out-of-fold loss, the weight and the fit time of each member."""
        state = self._get_state()
        return build_leaderboard(state.history, "RMSE" if state.classes is None else "log loss")

    @property
    def oob_score_(self) -> float:
        """The out-of-fold R² or accuracy, weighted by `sample_weight`."""
        return self._get_oob_results().score


@publish_class
@register_class("AutoEnsembleRegressor")
class AutoEnsembleRegressor(TreeRegressorMixin, BaseAutoEnsemble):
    """The most accurate regressor: a weighted ensemble with no parameters to tune.

    It cross-validates boosters, forests and a kernel model, some of them on generated features, and
    weights them by greedy selection on their out-of-fold predictions.

    Parameters
    ----------
    time_budget : float or None, default=None
        The time limit of `fit`, in seconds. Members that would exceed it are dropped, so
        `random_state` no longer determines the model. One member is always fitted.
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
    leaderboard_ : Leaderboard
        The out-of-fold loss, the weight and the fit time of each member.
    oob_score_ : float
        The out-of-fold R².
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-fold prediction of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the members' normalized importances of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    References
    ----------
    R. Caruana, A. Niculescu-Mizil, G. Crew and A. Ksikes, "Ensemble Selection from Libraries of
    Models", ICML 2004.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(30)], [2.0 * x for x in range(30)]
    >>> hb.AutoEnsembleRegressor(random_state=0).fit(X, y).predict([[15]]).round(-1)
    array([30.])
    """

    @property
    def oob_prediction_(self) -> Floats:
        """Each training row's prediction by the fold that validates it; NaN if none does."""
        return self._get_oob_results().predictions.copy()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict conformal prediction intervals, calibrated on the out-of-fold residuals.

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
        >>> X, y = [[x] for x in range(30)], [x % 10 for x in range(30)]
        >>> hb.AutoEnsembleRegressor(random_state=0).fit(X, y).predict_interval([[15]]).shape
        (1, 2)
        """
        check_coverage(coverage)
        scores = self._get_conformal_scores()
        assert isinstance(scores, RegressionConformalScores)
        predictions = self.predict(X)
        scales = compute_error_scales(
            CONFORMAL_OBJECTIVE, predictions, is_nonnegative=scores.is_nonnegative
        )
        return scores.compute_intervals(predictions, scales, coverage)


@publish_class
@register_class("AutoEnsembleClassifier")
class AutoEnsembleClassifier(TreeClassifierMixin, BaseAutoEnsemble):
    """The most accurate classifier: a weighted ensemble with no parameters to tune.

    It cross-validates boosters, forests and a kernel model, some of them on generated features, and
    weights their log-odds by greedy selection on their out-of-fold predictions.

    Parameters
    ----------
    time_budget : float or None, default=None
        The time limit of `fit`, in seconds. Members that would exceed it are dropped, so
        `random_state` no longer determines the model. One member is always fitted.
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
    leaderboard_ : Leaderboard
        The out-of-fold loss, the weight and the fit time of each member.
    oob_score_ : float
        The out-of-fold accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-fold class probabilities of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        The weighted mean of the members' normalized importances of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(30)], [x > 15 for x in range(30)]
    >>> hb.AutoEnsembleClassifier(random_state=0).fit(X, y).predict([[3], [27]]).tolist()
    [False, True]
    """

    @property
    def oob_decision_function_(self) -> Floats:
        """Each training row's probabilities by the fold that validates it; NaN if none does."""
        return self._get_oob_results().predictions.copy()

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = True
    ) -> NDArray[np.bool_]:
        """Predict conformal prediction sets, calibrated on the out-of-fold probabilities.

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
        >>> X, y = [[x] for x in range(30)], [x > 15 for x in range(30)]
        >>> hb.AutoEnsembleClassifier(random_state=0).fit(X, y).predict_set([[27]]).shape
        (1, 2)
        """
        check_coverage(coverage)
        scores = self._get_conformal_scores()
        assert isinstance(scores, ClassificationConformalScores)
        per_class = check_bool("per_class", per_class)
        return scores.compute_prediction_sets(self.predict_proba(X), coverage, per_class=per_class)
