"""Loads a saved model."""

import os
from typing import Any

# Importing an estimator's module registers the stored names of its classes.
from ._estimators import _causal_forest as _causal_forest
from ._estimators import _forest as _forest
from ._estimators import _gradient_boosting as _gradient_boosting
from ._estimators import _isolation_forest as _isolation_forest
from ._estimators import _one_rule as _one_rule
from ._estimators import _survival_forest as _survival_forest
from ._estimators._base import BaseTreeModel
from ._estimators._log_target import LogTargetRegressor
from ._imputation._imputer import ForestImputer
from ._model import _state_record as _state_record
from ._serialization._codec import decode_sections, open_sections
from ._tuning import _auto_forest as _auto_forest
from ._tuning._ensemble import _estimators as _estimators


def load(path: str | os.PathLike[str]) -> Any:
    """Load an estimator that `save` wrote.

    The file contains no pickle, and loading it executes no code from it.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is corrupt, is not a model file, or requires a newer hornbeam.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0]).save("model.hornbeam")
    >>> hb.load("model.hornbeam").predict([[1]])
    array([4.])
    """
    with open_sections(path) as sections:
        model = decode_sections(sections)
        estimator = model.estimator_ if isinstance(model, LogTargetRegressor) else model
        is_estimator = isinstance(estimator, BaseTreeModel | ForestImputer)
        if not (is_estimator and estimator.__sklearn_is_fitted__()):
            raise ValueError("it holds no fitted estimator")
    return model
