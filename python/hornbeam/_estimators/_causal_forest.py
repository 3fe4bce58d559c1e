"""`CausalForest`."""

from typing import Any, ClassVar, NoReturn, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from .._data._dataset import Dataset
from .._data._matrix import FeatureMatrix
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._data._targets import convert_float_vector
from .._model._causal import CausalKind, CausalState, estimate_mean
from .._model._state import FittedState
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils import _validation
from .._utils._exceptions import RowError
from .._utils._progress import Verbose
from .._utils._random import resolve_seed
from .._utils._typing import Floats
from ._average_effect import AverageTreatmentEffect
from ._base import BaseTreeModel, RandomState
from ._causal_fit import CausalParams, fit_causal_forest
from ._tree_params import resolve_tree_params


@publish_class
@register_class("CausalForest")
class CausalForest(BaseTreeModel):
    """An honest causal forest, which estimates how a treatment's effect depends on the features.

    The estimates are causal only if `X` has every common cause of the treatment and the outcome,
    and nothing that the treatment affects. The data cannot confirm this.

    Parameters
    ----------
    n_estimators : int, default=1000
        The number of trees, rounded up to an even number. More trees narrow the intervals.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=20
        The minimum number of rows in a leaf, among those that choose the splits, or a fraction of
        all rows.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        The number or fraction of features sampled at each split. `None` means all.
    max_samples : float, default=0.5
        The fraction of the rows or groups that each tree samples, at most 0.5. Half of them choose
        its splits, and the other half estimate the effects in its leaves.
    max_trimmed_fraction : float, default=0.05
        The fraction of the rows that may lack overlap, because similar rows all had the same
        treatment. The fit excludes them, and the model raises `OverlapError` for such rows.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,)
        The out-of-bag effect of each training row.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's fraction of the variance of the trees' leaf moments.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    References
    ----------
    S. Athey, J. Tibshirani and S. Wager, "Generalized Random Forests", The Annals of Statistics
    47(2), 2019.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import numpy as np
    >>> age, is_treated = np.arange(1000) / 10, np.arange(1000) % 2
    >>> y = 3.0 * is_treated * (age > 50)
    >>> model = hb.CausalForest(100, random_state=0).fit({"age": age}, y, treatment=is_treated)
    >>> abs(model.predict({"age": [20, 80]})).round()
    array([0., 3.])
    """

    _state_class = CausalState
    _kind_class = CausalKind
    # Metadata routing passes `treatment` to `fit` without a request.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"treatment": True}

    n_estimators: int
    max_samples: float
    max_trimmed_fraction: float
    random_state: RandomState

    def __init__(
        self,
        n_estimators: int = 1000,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 20,
        max_features: float | str | None = 1.0,
        max_samples: float = 0.5,
        max_trimmed_fraction: float = 0.05,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, treatment: Any, groups: Any = None
    ) -> Self:
        """Fit the forest.

        If the fit fails or is interrupted, the previous fit is kept.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            What was known about each row before its treatment. It may contain numbers, strings,
            categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The outcomes, as numbers or booleans.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in every average.
        treatment : array-like of shape (n_samples,)
            Booleans or numbers. An effect is the change in `y` for one more unit of it.
        groups : array-like of shape (n_samples,), optional
            Cluster labels of any type. Trees sample whole clusters, and standard errors allow for
            correlation within them.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        OverlapError
            If `X` determines the treatment of more than `max_trimmed_fraction` of the rows.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, is_treated = [[x] for x in range(200)], [0, 1] * 100
        >>> hb.CausalForest(10).fit(X, [5, 7] * 100, treatment=is_treated).n_features_in_
        1
        """
        dataset = self._read_dataset(X, y, sample_weight, groups)
        values, params = (
            _convert_treatment(treatment, dataset.n_rows),
            self._resolve_params(dataset),
        )
        self._state = fit_causal_forest(dataset, values, params, self._create_context("Centering"))
        return self

    def _fit_dataset(self, dataset: Dataset) -> None:
        CausalKind.raise_unsupported("a fit without a treatment")

    def _export_sklearn(self, export_model: Any) -> NoReturn:
        CausalKind.raise_unsupported("to_sklearn")

    def _resolve_params(self, dataset: Dataset) -> CausalParams:
        n_trees, limit = (
            _validation.check_n_estimators(self.n_estimators),
            self.max_trimmed_fraction,
        )
        if not (_validation.is_float(self.max_samples) and 0 < self.max_samples <= 0.5):
            expected = "a float above 0 and at most 0.5"
            _validation.raise_invalid_parameter("max_samples", self.max_samples, expected)
        if not ((_validation.is_float(limit) or _validation.is_integer(limit)) and 0 <= limit < 1):
            expected = "a number of at least 0 and below 1"
            _validation.raise_invalid_parameter("max_trimmed_fraction", limit, expected)
        return CausalParams(
            n_trees + n_trees % 2,
            resolve_tree_params(self, dataset),
            self.max_samples,
            limit,
            resolve_seed(self.random_state),
        )

    def _get_kind(self) -> CausalKind:
        return cast("CausalKind", self._get_state().kind)

    def _encode_table(self, state: FittedState, X: Any) -> FeatureMatrix:
        matrix = super()._encode_table(state, X)
        self._get_kind().check_overlap(matrix, self._create_context())
        return matrix

    def predict_overlap(self, X: Any) -> NDArray[np.bool_]:
        """Predict whether treated and untreated training rows overlap near each row.

        It is false in the regions that `fit` trimmed, where other methods raise `OverlapError`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            A mask of the rows that have an effect estimate.

        Examples
        --------
        >>> import hornbeam as hb
        >>> age = list(range(1000))
        >>> is_treated = [each > 200 and each % 2 == 0 for each in age]
        >>> model = hb.CausalForest(10, max_trimmed_fraction=0.3, random_state=0)
        >>> model.fit({"age": age}, age, treatment=is_treated).predict_overlap({"age": [50, 600]})
        array([False,  True])
        """
        matrix = self._get_state().schema.encode_table(X, self)
        return self._get_kind().predict_overlap(matrix, self._create_context())

    def predict(self, X: Any) -> Floats:
        """Predict the conditional average treatment effect of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The average change in the outcome, among similar rows, for one more unit of treatment.

        Raises
        ------
        OverlapError
            If `predict_overlap` is false for a row.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, is_treated = [[x] for x in range(200)], [0, 1] * 100
        >>> model = hb.CausalForest(random_state=0).fit(X, [5, 7] * 100, treatment=is_treated)
        >>> model.predict([[50]]).round(1)
        array([2.])
        """
        return self._get_kind().convert_outputs(self._predict_values(self._get_state(), X))[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Return a confidence interval for the conditional average effect of each row.

        It is pointwise and asymptotic, and does not include the bias from smoothing. It is not an
        interval for the effect on one individual.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        coverage : float, default=0.9
            The confidence level, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper bounds.

        Raises
        ------
        OverlapError
            If `predict_overlap` is false for a row.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, is_treated = [[x] for x in range(200)], [0, 1] * 100
        >>> model = hb.CausalForest(random_state=0).fit(X, [5, 7] * 100, treatment=is_treated)
        >>> model.predict_interval([[50]]).round(1)
        array([[2., 2.]])
        """
        state = self._get_state()
        matrix, context = self._encode_table(state, X), self._create_context()
        return self._get_kind().predict_interval(state.ensemble, matrix, coverage, context)

    def average_treatment_effect(self, subset: Any = None) -> AverageTreatmentEffect:
        """Estimate the average effect over the training rows, by augmented inverse weighting.

        The estimate is doubly robust: its bias is the product of the errors in the models of the
        treatment and of the outcome.

        Parameters
        ----------
        subset : array-like of bool of shape (n_samples,), optional
            The training rows to average over. It must depend only on `X`.

        Returns
        -------
        AverageTreatmentEffect
            The estimate and its standard error.

        Raises
        ------
        OverlapError
            If the rows include one that `fit` trimmed.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, is_treated = [[x] for x in range(200)], [0, 1] * 100
        >>> model = hb.CausalForest(random_state=0).fit(X, [5, 7] * 100, treatment=is_treated)
        >>> round(model.average_treatment_effect(subset=[x < 100 for [x] in X]).estimate, 1)
        2.0
        """
        kind, bags = self._get_kind(), self._get_state().bags
        is_used = kind.weights > 0
        mask = np.ones_like(is_used) if subset is None else np.asarray(subset)
        if mask.dtype != bool or mask.shape != is_used.shape:
            raise ValueError(
                f"subset must have a boolean for each of the {len(is_used):,} training rows, "
                f"but has dtype {mask.dtype} and shape {mask.shape}"
            )
        if (trimming := kind.trimming) is not None and not trimming.has_overlap[mask].all():
            advice = "For the average over the other rows, pass subset=error.has_overlap"
            raise trimming.create_error(trimming.has_overlap, advice)
        is_used &= mask
        groups = None if bags is None or bags.groups is None else bags.groups[is_used]
        count = int(is_used.sum()) if groups is None else len(np.unique(groups))
        if count < 2:
            raise ValueError(f"subset must select at least 2 rows or groups, but selects {count}")
        mean, stderr, size = estimate_mean(
            kind.compute_scores()[is_used], kind.weights[is_used], groups
        )
        return AverageTreatmentEffect(
            kind.offset + kind.scale * mean, kind.scale * stderr, max(1, round(size) - 1)
        )

    @property
    def oob_prediction_(self) -> Floats:
        """The out-of-bag effect of each training row; NaN if it is in every bag or was trimmed."""
        kind = self._get_kind()
        return kind.offset + kind.scale * kind.oob_ratios

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _convert_treatment(treatment: Any, n_rows: int) -> Floats:
    try:
        values = convert_float_vector(treatment, "treatment")
    except ValueError as error:
        raise ValueError(f"{error}. For two labels, pass `labels == treated_label`") from None
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but treatment has {len(values)}")
    if not (is_finite := np.isfinite(values)).all():
        raise RowError(f"treatment holds NaN or infinity in row {is_finite.argmin()}")
    return values
