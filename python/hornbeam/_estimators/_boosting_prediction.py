"""The prediction methods of the gradient boosting estimators, which all accept an offset."""

from collections.abc import Iterator
from typing import Any, override

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score

from .. import _core
from .._data._matrix import FeatureMatrix, count_rows
from .._data._targets import convert_regression_targets, convert_sample_weight
from .._metrics import compute_r2
from .._model._boosting_state import BoostingState
from .._model._conformal import (
    ClassificationConformalScores,
    RegressionConformalScores,
    check_coverage,
)
from .._model._conformal._boosting import compute_error_scales
from .._model._offsets import add_offsets, apply_link, convert_offsets, convert_scoring_offsets
from .._model._state import ConformalScores
from .._utils._typing import Array, Floats
from .._utils._validation import check_bool
from ._base import BaseTreeModel, TreeClassifierMixin, TreeRegressorMixin


class BoostingRegressorMixin(TreeRegressorMixin):
    """Prediction and scoring for `GradientBoostingRegressor`."""

    @override
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,), default=0
            Added to the raw score. Under a log link, it is the log of the exposure.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> import numpy as np
        >>> model = hb.GradientBoostingRegressor(loss="poisson", subsample=1)
        >>> model.fit([[0], [0]], [1, 3]).predict([[0], [0]], offset=np.log([1, 10])).round()
        array([ 2., 20.])
        """
        return _predict_with_offset(self, X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Predict the target after each boosting round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,), default=0
            Added to the raw score. Under a log link, it is the log of the exposure.

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
            The predicted values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingRegressor(2, learning_rate=0.5, reg_lambda=0, subsample=1)
        >>> list(model.fit([[0], [1]], [2.0, 4.0]).staged_predict([[1]]))
        [array([3.5]), array([3.75])]
        """
        return _predict_stages(self, X, offset)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> Floats:
        """Predict conformal prediction intervals.

        Each bound is calibrated on the residuals of the early-stopping rows, from before any tree
        trained on them. If no training target is negative, neither is any bound.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        coverage : float, default=0.9
            The target coverage, between 0 and 1.
        offset : array-like of shape (n_samples,), default=0
            Added to the raw score. Under a log link, it is the log of the exposure.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper bounds.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X = [[x] for x in range(200)]
        >>> model = hb.GradientBoostingRegressor(random_state=0).fit(X, range(200))
        >>> lower, upper = model.predict_interval([[50]])[0]
        >>> bool(lower < 50 < upper)
        True
        """
        check_coverage(coverage)
        scores, objective = _get_conformal_scores(self), self._get_state().objective
        assert isinstance(scores, RegressionConformalScores)
        assert objective is not None
        predictions = self.predict(X, offset)
        scales = compute_error_scales(objective, predictions, is_nonnegative=scores.is_nonnegative)
        return scores.compute_intervals(predictions, scales, coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R², under every loss. `hornbeam.evaluate` also gives the loss's own metric.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        offset : array-like of shape (n_samples,), optional
            As in `predict`, and required if `fit` had one.

        Returns
        -------
        float
            1 for exact predictions, and 0 for the mean of `y`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[0], [1]], [2.0, 4.0]
        >>> model = hb.GradientBoostingRegressor(loss="gamma", subsample=1).fit(X, y)
        >>> round(model.score(X, y), 2)
        1.0
        """
        predictions = self.predict(X, offset)
        n_rows = len(predictions)
        convert_scoring_offsets(self._get_state(), offset, n_rows)
        targets = convert_regression_targets(y)
        weights = convert_sample_weight(sample_weight, n_rows)
        # The constructor validates the lengths and values of the targets and weights.
        _core.Targets(n_rows, targets, None, weights)
        return compute_r2(targets, predictions, weights)


class BoostingClassifierMixin(TreeClassifierMixin):
    """Prediction and scoring for `GradientBoostingClassifier`."""

    @override
    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels. A tie resolves to the class that is first in `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> model.predict([[0], [0]], offset=[0, 5]).tolist()
        ['no', 'yes']
        """
        if offset is None:
            return super().predict(X)
        labels: Array = self.classes_.take(self.predict_proba(X, offset).argmax(axis=1))
        return labels

    @override
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> model.predict_proba([[1]]).shape
        (1, 2)
        """
        return _predict_with_offset(self, X, offset)

    @override
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """Predict the natural logarithm of the class probabilities of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, which are `-inf` where the probability is 0.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> bool(model.predict_log_proba([[1]]).max() < 0)
        True
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset))

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """Compute the raw scores, before the link function.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of the second class or, for more than two classes, the score of each class.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> (model.decision_function([[0], [1]]) > 0).tolist()
        [False, True]
        """
        return _squeeze_binary_scores(_predict_scores(self, X, offset))

    def predict_set(
        self, X: Any, coverage: float = 0.9, *, per_class: bool = True, offset: Any = None
    ) -> NDArray[np.bool_]:
        """Predict conformal prediction sets.

        They are calibrated on the probabilities of the early-stopping rows, from before any tree
        trained on them, and always contain the most probable class.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        coverage : float, default=0.9
            The target coverage, between 0 and 1.
        per_class : bool, default=True
            Whether the coverage holds for each class, however rare (Mondrian conformal prediction).
            Otherwise it holds only on average, and a rare class may be in almost no set.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        ndarray of bool of shape (n_samples, n_classes)
            Whether each class is in each row's set.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(400)], [x >= 200 for x in range(400)]
        >>> hb.GradientBoostingClassifier(random_state=0).fit(X, y).predict_set([[390]]).tolist()
        [[False, True]]
        """
        check_coverage(coverage)
        scores, per_class = _get_conformal_scores(self), check_bool("per_class", per_class)
        assert isinstance(scores, ClassificationConformalScores)
        probabilities = self.predict_proba(X, offset)
        return scores.compute_prediction_sets(probabilities, coverage, per_class=per_class)

    def staged_decision_function(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Compute `decision_function` after each boosting round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        iterator of ndarray of shape (n_samples,) or (n_samples, n_classes)
            The log-odds of the second class or, for more than two classes, the score of each class.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> len(list(model.staged_decision_function([[1]])))
        3
        """
        return map(_squeeze_binary_scores, _predict_staged_scores(self, X, offset))

    def staged_predict_proba(self, X: Any, offset: Any = None) -> Iterator[Floats]:
        """Predict the class probabilities after each boosting round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        iterator of ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> next(model.staged_predict_proba([[1]])).shape
        (1, 2)
        """
        return _predict_stages(self, X, offset)

    def staged_predict(self, X: Any, offset: Any = None) -> Iterator[Array]:
        """Predict the most probable class after each boosting round.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=0
            Added to the raw scores, which `decision_function` returns.

        Returns
        -------
        iterator of ndarray of shape (n_samples,)
            The predicted labels.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> next(model.staged_predict([[1]])).tolist()
        ['yes']
        """
        classes, stages = self.classes_, _predict_stages(self, X, offset)
        return (classes.take(probabilities.argmax(axis=1)) for probabilities in stages)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), optional
            As in `predict`, and required if `fit` had one.

        Returns
        -------
        float
            The weighted fraction of rows whose predicted label is correct.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.GradientBoostingClassifier(3, subsample=1).fit([[0], [1]], ["no", "yes"])
        >>> model.score([[0], [1]], ["no", "yes"])
        1.0
        """
        labels = self.predict(X, offset)
        convert_scoring_offsets(self._get_state(), offset, len(labels))
        return float(accuracy_score(y, labels, sample_weight=sample_weight))


def _encode_rows(model: BaseTreeModel, X: Any, offset: Any) -> tuple[FeatureMatrix, Floats | None]:
    state = model._get_state()
    features = model._encode_table(state, X)
    if offset is None:
        return features, None
    return features, convert_offsets(offset, count_rows(features), state.ensemble.output_width)


def _predict_scores(model: BaseTreeModel, X: Any, offset: Any) -> Floats:
    features, offsets = _encode_rows(model, X, offset)
    scores = _core.predict_scores(model._get_state().ensemble, features, model._create_context())
    return add_offsets(scores, offsets)


def _predict_with_offset(model: BaseTreeModel, X: Any, offset: Any) -> Floats:
    state = model._get_state()
    if offset is None:
        return model._predict_values(state, X)
    return apply_link(state.ensemble, _predict_scores(model, X, offset))


def _predict_staged_scores(model: BaseTreeModel, X: Any, offset: Any) -> Iterator[Floats]:
    features, offsets = _encode_rows(model, X, offset)
    ensemble, context = model._get_state().ensemble, model._create_context()
    sums = np.zeros(count_rows(features) * ensemble.output_width)
    return (
        add_offsets(_core.predict_next_stage(ensemble, index, features, sums, context), offsets)
        for index in range(ensemble.n_rounds)
    )


def _predict_stages(model: BaseTreeModel, X: Any, offset: Any) -> Iterator[Floats]:
    ensemble = model._get_state().ensemble
    return (apply_link(ensemble, scores) for scores in _predict_staged_scores(model, X, offset))


def _get_conformal_scores(model: BaseTreeModel) -> ConformalScores:
    state = model._get_state()
    assert isinstance(state, BoostingState)
    if state.conformal_scores is None:
        raise ValueError(
            "intervals and sets are calibrated on the early-stopping rows, and this model stores "
            "none. Fit with early_stopping=True and a validation_fraction, or with X_val and y_val."
        )
    return state.conformal_scores


def _squeeze_binary_scores(scores: Floats) -> Floats:
    return scores[:, 1].copy() if scores.shape[1] == 2 else scores
