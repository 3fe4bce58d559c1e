"""A regressor that is fitted on the logarithm of its target."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._data._log_scale import apply_log, invert_log
from .._data._schema import Schema
from .._data._targets import convert_regression_targets
from .._model import _state_record as _state_record
from .._serialization._codec import save_model
from .._serialization._pickling import PickledAsFile, publish_class
from .._serialization._records import register_class
from .._utils._typing import Floats
from ._base import TreeRegressorMixin
from ._stored_keys import INNER_ESTIMATOR_KEY, LOG_OFFSET_KEY

type TargetTransform = Callable[[Any], Floats]


@publish_class
@register_class("LogTargetRegressor")
class LogTargetRegressor(PickledAsFile, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor that is fitted on log(y) and predicts in the original units.

    Errors then count in proportion to the target. Functions such as `evaluate` and `importance`
    take the model itself, and `y` in the original units.

    Parameters
    ----------
    estimator : hornbeam regressor
        The regressor that is cloned and fitted on the logarithm of the target.

    Attributes
    ----------
    estimator_ : hornbeam regressor
        The regressor that was fitted on the log scale.
    offset_ : int
        The value added to `y` before the logarithm: 1 if a training target is 0, else 0.
    oob_score_ : float
        The out-of-bag R² on the log scale, if `estimator_` has one.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    Examples
    --------
    >>> import hornbeam as hb
    >>> forest = hb.RandomForestRegressor(bootstrap=False)
    >>> hb.LogTargetRegressor(forest).fit([[0], [0]], [10, 1000]).predict([[0]]).round(6)
    array([100.])
    """

    estimator_: Any
    offset_: int

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit a clone of `estimator` on the logarithm of `y`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, sparse matrix, list of rows, or pandas, Polars or Arrow table. It may contain
            numbers, strings, categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The targets, which must be non-negative.
        sample_weight : array-like of shape (n_samples,), optional
            Passed to the estimator's `fit`.
        groups : array-like of shape (n_samples,), optional
            Passed to the estimator's `fit`.
        time : str, int or array-like of shape (n_samples,), optional
            Passed to the `fit` of an `AutoEnsembleRegressor`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit([[0], [1]], [0, 9]).offset_
        1
        """
        options = {"groups": groups, "time": time}
        options = {name: value for name, value in options.items() if value is not None}
        self._fit_with(y, lambda model, to_log: model.fit(X, to_log(y), sample_weight, **options))
        return self

    def _fit_with(self, y: Any, fit_estimator: Callable[[Any, TargetTransform], object]) -> None:
        """Call `fit_estimator` with a clone of `estimator` and the transform for its targets.

        `y` determines `offset_`. A streamed fit passes a sample of the targets.
        """
        if not isinstance(self.estimator, TreeRegressorMixin):
            class_name = type(self.estimator).__name__
            raise TypeError(f"estimator must be a hornbeam regressor, not {class_name}")
        estimator, offset = clone(self.estimator), int((convert_regression_targets(y) == 0).any())
        fit_estimator(estimator, partial(_transform_targets, offset=offset))
        self.estimator_, self.offset_ = estimator, offset

    def to_log(self, y: Any) -> Floats:
        """Transform targets to the scale of `estimator_`.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            The targets, in the original units.

        Returns
        -------
        ndarray of shape (n_samples,)
            The natural logarithm of `y + offset_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit([[0], [1]], [1, 100])
        >>> model.to_log([1])
        array([0.])
        """
        check_is_fitted(self)
        return _transform_targets(y, self.offset_)

    def from_log(self, values: Floats) -> Floats:
        """Invert `to_log`.

        Parameters
        ----------
        values : ndarray
            Values on the scale of `estimator_`.

        Returns
        -------
        ndarray
            The values in the original units.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit([[0], [1]], [1, 100])
        >>> model.from_log(model.to_log([50])).round(6)
        array([50.])
        """
        return invert_log(values, self.offset_)

    def predict(self, X: Any) -> Floats:
        """Predict the target of each row, in the original units.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit([[0], [1]], [1, 100])
        >>> model.predict([[1]]).round(6)
        array([100.])
        """
        check_is_fitted(self)
        return self.from_log(self.estimator_.predict(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Predict the conformal intervals of `estimator_`, in the original units.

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
        >>> model = hb.LogTargetRegressor(hb.RandomForestRegressor()).fit(X, range(100))
        >>> model.predict_interval([[50]]).shape
        (1, 2)
        """
        check_is_fitted(self)
        return self.from_log(self.estimator_.predict_interval(X, coverage))

    @property
    def oob_score_(self) -> float:
        """The out-of-bag R² on the log scale."""
        score: float = self.estimator_.oob_score_
        return score

    @property
    def schema_(self) -> Schema:
        """The names, types, categories and date parts of the training columns."""
        schema: Schema = self.estimator_.schema_
        return schema

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return len(self.schema_)

    @property
    def feature_names_in_(self) -> Any:
        """The training column names, if `X` had any."""
        return self.estimator_.feature_names_in_

    def to_onnx(
        self,
        dtype: Any = np.float64,
        *,
        inputs: Literal["matrix", "columns"] = "matrix",
        allow_rounding: bool = False,
    ) -> Any:
        """Export the model to ONNX. The graph predicts in the original units.

        Parameters
        ----------
        dtype : {np.float64, np.float32}, default=np.float64
            The type of the graph's input, `X`.
        inputs : {"matrix", "columns"}, default="matrix"
            One matrix, or one input for each column, as in the `to_onnx` of `estimator_`.
        allow_rounding : bool, default=False
            Whether to export even if `dtype` merges training values that a split separates.

        Returns
        -------
        onnx.ModelProto
            A model whose output is `prediction`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit({"age": [3, 9]}, [1, 100])
        >>> [value.name for value in model.to_onnx(inputs="columns").graph.input]
        ['age']
        """
        check_is_fitted(self)
        return self.estimator_._export_onnx(dtype, inputs, allow_rounding, self.offset_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted model to a file that `hornbeam.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit([[0], [1]], [1, 100])
        >>> model.save("model.hornbeam")
        """
        check_is_fitted(self)
        save_model(self, path, self.estimator_.n_jobs)

    def _dump_state(self) -> dict[str, Any]:
        return {INNER_ESTIMATOR_KEY: self.estimator_, LOG_OFFSET_KEY: self.offset_}

    def _load_state(self, state: dict[str, Any]) -> None:
        estimator, offset = state[INNER_ESTIMATOR_KEY], state[LOG_OFFSET_KEY]
        if not (isinstance(estimator, TreeRegressorMixin) and offset in (0, 1)):
            raise ValueError("its log target has an invalid estimator or offset")
        self.estimator_, self.offset_ = estimator, offset
        self.estimator = clone(self.estimator_)


def _transform_targets(y: Any, offset: int) -> Floats:
    return apply_log(convert_regression_targets(y), offset)
