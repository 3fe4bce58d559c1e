"""The gradient boosting estimators. `_boosting_fit` has the fitting procedure."""

from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from .. import _core
from .._data._class_weight import ClassWeight
from .._data._dataset import Dataset
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._model._boosting_state import BoostingState
from .._model._offsets import convert_offsets
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils import _validation
from .._utils._progress import Verbose
from .._utils._typing import Floats
from ._base import BaseTreeModel, RandomState
from ._boosting_data import ValidationSet, read_validation_set
from ._boosting_fit import fit_boosting
from ._boosting_prediction import BoostingClassifierMixin, BoostingRegressorMixin

if TYPE_CHECKING:
    from .._export._arrays import ExportModel


class BaseGradientBoosting(BaseTreeModel):
    """A sum of trees, each fitted to the gradients of the loss of the previous ones."""

    _state_class = BoostingState
    _sklearn_input_dtype = np.float64

    loss: str

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the boosted trees.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's gradient and Hessian.
        groups : array-like of shape (n_samples,), optional
            Group labels. Each round then samples whole groups, and early stopping holds out whole
            groups. By default, duplicate rows that are too frequent for chance form a group.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            Added to each row's raw score, such as the log of its exposure under a log link. More
            than two classes take one for each class. Pass the offsets of new rows to `predict`.
        X_val : table of shape (n_val_samples, n_features), optional
            The rows for early stopping and for calibration, in place of `validation_fraction` of
            `X`. No tree trains on them.
        y_val : array-like of shape (n_val_samples,), optional
            The targets of `X_val`.
        sample_weight_val : array-like of shape (n_val_samples,), optional
            The weights of `X_val`.
        offset_val : array-like, optional
            The offsets of `X_val`, which are required with `offset`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.GradientBoostingRegressor(3).fit([[0], [1]], [2.0, 4.0]).n_estimators_
        3
        """
        dataset = self._read_dataset(X, y, sample_weight, groups)
        if offset is not None:
            offset = convert_offsets(offset, dataset.n_rows, dataset.output_width)
        validation = read_validation_set(self, dataset, X_val, y_val, sample_weight_val, offset_val)
        self._fit_dataset(dataset, offset, validation)
        return self

    def _fit_dataset(
        self,
        dataset: Dataset,
        offsets: Floats | None = None,
        validation: ValidationSet | None = None,
    ) -> None:
        _validation.check_verbose(self.verbose)
        self._state = fit_boosting(self, dataset, offsets, validation)

    def _get_state(self) -> BoostingState:
        return cast("BoostingState", super()._get_state())

    def _is_state_consistent(self) -> bool:
        state = self._get_state()
        ensemble, history = state.ensemble, state.history
        return (
            _core.get_aggregation_json(ensemble) is not None
            and history.train_score.shape == history.oob_improvement.shape == (ensemble.n_rounds,)
            and (state.conformal_scores is None or state.objective is not None)
        )

    def _export_sklearn(self, export_model: ExportModel) -> Any:
        from .._export._sklearn_boosting import export_sklearn_boosting

        return export_sklearn_boosting(export_model)

    @property
    def n_estimators_(self) -> int:
        """The number of fitted rounds."""
        return len(self.train_score_)

    @property
    def learning_rate_(self) -> float:
        """The learning rate that was used."""
        return float(self._get_state().history.learning_rate)

    @property
    def train_score_(self) -> Floats:
        """The mean loss on the in-bag rows after each round."""
        return np.array(self._get_state().history.train_score)

    @property
    def oob_improvement_(self) -> Floats:
        """The loss decrease on the out-of-bag rows in each round."""
        improvement = np.array(self._get_state().history.oob_improvement)
        if np.isnan(improvement).all():
            raise AttributeError("oob_improvement_ requires subsample < 1")
        return improvement

    @property
    def validation_score_(self) -> Floats:
        """The validation loss after each round that early stopping evaluated."""
        return np.array(self._get_state().history.validation_score)


@publish_class
@register_class("GradientBoostingRegressor")
class GradientBoostingRegressor(BoostingRegressorMixin, BaseGradientBoosting):
    """A gradient boosted trees regressor with Newton steps and early stopping.

    Parameters
    ----------
    n_estimators : int, default=2000
        The maximum number of boosting rounds.
    loss : str, default="squared_error"
        "squared_error" predicts the mean. "absolute_error" predicts the median, "quantile" any
        quantile, and "huber" a mean that resists outliers. "poisson" (for counts), "gamma" (for
        positive amounts) and "tweedie" (for amounts that are often 0) predict the mean through a
        log link.
    quantile : float, default=0.5
        The quantile that `loss="quantile"` predicts, between 0 and 1.
    tweedie_power : float, default=1.5
        The variance power of `loss="tweedie"`, between 1 (Poisson) and 2 (gamma).
    huber_delta : float or "auto", default="auto"
        The residual at which `loss="huber"` becomes linear. "auto" is twice the median absolute
        residual of a short fit.
    learning_rate : float or "auto", default="auto"
        The shrinkage factor of each tree's output. "auto" is smaller for fewer rows.
    max_depth : int or None, default=8
        The maximum depth of a tree. `None` means no limit.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    max_bins : int or None, default=255
        The maximum number of histogram bins of a numeric feature, at least 2. Splits fall
        between bins. Over 255 is slower, and `None`, which considers every threshold, is slowest.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of rows in a leaf, or a fraction of all rows. "auto" is at most 20,
        or more for an extreme `quantile`.
    min_child_weight : float, default=0.0
        The minimum sum of weighted Hessians in a leaf.
    reg_lambda : float or "auto", default="auto"
        The L2 penalty on leaf values, in units of weighted Hessians. "auto" is the mean sample
        weight (1 without `sample_weight`), excluding any weight that dominates the sum. Under a
        log link it is in units of an average row's Hessian, and larger if many targets are 0.
    subsample : float, default=0.8
        The fraction of rows, or groups, that each round samples without replacement.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        The number or fraction of features sampled at each split. `None` means all, and "auto" means
        `ceil(n_features ** 0.65)`.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For each column, or by column name: 1 if the prediction must not decrease with it, -1 if it
        must not increase, and 0 otherwise.
    base_score : float or None, default=None
        The prediction before the first round. `None` means the best constant.
    early_stopping : bool or "auto", default="auto"
        Whether to select the number of rounds on validation rows, which the final rounds then also
        train on. "auto" does so with at least 50 rows and, given groups, 10 groups.
    validation_fraction : float or None, default=0.1
        The fraction of rows, or groups, that early stopping holds out. With `None`, early stopping
        uses the training loss.
    n_iter_no_change : int or None, default=30
        Boosting stops after this many rounds without a lower loss. `None` disables this.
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
    n_estimators_ : int
        The number of fitted rounds.
    learning_rate_ : float
        The learning rate that was used.
    huber_delta_ : float
        The residual at which the loss became linear, if `loss="huber"`.
    train_score_ : ndarray of shape (`n_estimators_`,)
        The loss on the in-bag rows after each round.
    oob_improvement_ : ndarray of shape (`n_estimators_`,)
        The loss decrease on the out-of-bag rows in each round, if `subsample < 1`.
    validation_score_ : ndarray
        The validation loss after each round that early stopping evaluated.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    References
    ----------
    J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
    29(5), 2001.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.GradientBoostingRegressor(1, learning_rate=1, reg_lambda=0, subsample=1)
    >>> model.fit([[0], [1]], [2.0, 4.0]).predict([[0.9]])
    array([4.])
    """

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        loss: str = "squared_error",
        quantile: float = 0.5,
        tweedie_power: float = 1.5,
        huber_delta: float | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        max_depth: int | None = 8,
        max_leaf_nodes: int | None = None,
        max_bins: int | None = 255,
        min_samples_leaf: float | Literal["auto"] = "auto",
        min_child_weight: float = 0.0,
        reg_lambda: float | Literal["auto"] = "auto",
        subsample: float = 0.8,
        max_features: float | str | None = "auto",
        monotonic_cst: Any = None,
        base_score: float | None = None,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | None = 30,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())

    @property
    def huber_delta_(self) -> float:
        """The residual at which the Huber loss became linear."""
        objective = self._get_state().objective
        if objective is None or objective.loss != "huber" or objective.parameter is None:
            raise AttributeError("huber_delta_ requires loss='huber'")
        return objective.parameter


@publish_class
@register_class("GradientBoostingClassifier")
class GradientBoostingClassifier(BoostingClassifierMixin, BaseGradientBoosting):
    """A gradient boosted trees classifier with Newton steps and early stopping.

    Parameters
    ----------
    n_estimators : int, default=2000
        The maximum number of boosting rounds. A round fits one tree, or one tree per class for more
        than two classes.
    loss : {"log_loss"}, default="log_loss"
        The loss to minimize: logistic loss for two classes, softmax cross-entropy for more.
    learning_rate : float or "auto", default="auto"
        The shrinkage factor of each tree's output. "auto" is smaller for fewer rows.
    max_depth : int or None, default=8
        The maximum depth of a tree. `None` means no limit.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    max_bins : int or None, default=255
        The maximum number of histogram bins of a numeric feature, at least 2. Splits fall
        between bins. Over 255 is slower, and `None`, which considers every threshold, is slowest.
    min_samples_leaf : int, float or "auto", default="auto"
        The minimum number of rows in a leaf, or a fraction of all rows. "auto" is at most 10.
    min_child_weight : float, default=0.0
        The minimum sum of weighted Hessians in a leaf.
    reg_lambda : float or "auto", default="auto"
        The L2 penalty on leaf values, in units of weighted Hessians. "auto" is the mean sample
        weight (1 without `sample_weight`), excluding any weight that dominates the sum.
    subsample : float, default=0.8
        The fraction of rows, or groups, that each round samples without replacement.
    max_features : {"auto", "sqrt", "log2"}, int, float or None, default="auto"
        The number or fraction of features sampled at each split. `None` means all, and "auto" means
        `ceil(n_features ** 0.65)`.
    class_weight : dict or "balanced", default=None
        Multiplies each row's weight. "balanced" gives every class the same total weight.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        For each column, or by column name: 1 if the probability of the second class must not
        decrease with it, -1 if it must not increase, and 0 otherwise. It requires two classes.
    base_score : float or None, default=None
        The probability of the second class before the first round. `None` means the best constant.
    early_stopping : bool or "auto", default="auto"
        Whether to select the number of rounds on validation rows, which the final rounds then also
        train on. "auto" does so with at least 50 rows and, given groups, 10 groups.
    validation_fraction : float or None, default=0.1
        The fraction of each class's rows, or groups, that early stopping holds out. With `None`,
        early stopping uses the training loss.
    n_iter_no_change : int or None, default=30
        Boosting stops after this many rounds without a lower loss. `None` disables this.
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
    n_estimators_ : int
        The number of fitted rounds.
    learning_rate_ : float
        The learning rate that was used.
    train_score_ : ndarray of shape (`n_estimators_`,)
        The loss on the in-bag rows after each round.
    oob_improvement_ : ndarray of shape (`n_estimators_`,)
        The loss decrease on the out-of-bag rows in each round, if `subsample < 1`.
    validation_score_ : ndarray
        The validation loss after each round that early stopping evaluated.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    References
    ----------
    J. Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", Annals of Statistics
    29(5), 2001.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.GradientBoostingClassifier(10, subsample=1).fit([[0], [1]], ["no", "yes"])
    >>> model.predict([[0.9]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        loss: str = "log_loss",
        learning_rate: float | Literal["auto"] = "auto",
        max_depth: int | None = 8,
        max_leaf_nodes: int | None = None,
        max_bins: int | None = 255,
        min_samples_leaf: float | Literal["auto"] = "auto",
        min_child_weight: float = 0.0,
        reg_lambda: float | Literal["auto"] = "auto",
        subsample: float = 0.8,
        max_features: float | str | None = "auto",
        class_weight: ClassWeight = None,
        monotonic_cst: Any = None,
        base_score: float | None = None,
        early_stopping: bool | Literal["auto"] = "auto",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int | None = 30,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())
