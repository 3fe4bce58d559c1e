"""Reads a saved estimator's fitted state without importing scikit-learn, which is slow."""

import os
from dataclasses import dataclass
from typing import Self

from .._model._imputer import ImputerKind
from .._model._state import FittedState
from .._model._state_record import StateRecord
from .._serialization._codec import decode_sections, open_sections
from ._stored_keys import INNER_ESTIMATOR_KEY, LOG_OFFSET_KEY, PARAMETERS_KEY, STATE_KEY

_FAMILIES = (
    "AutoEnsemble",
    "AutoForest",
    "DecisionTree",
    "ExtraTrees",
    "GradientBoosting",
    "RandomForest",
)
STORED_ESTIMATOR_NAMES = {
    "CausalForest",
    "ForestImputer",
    "IsolationForest",
    "LogTargetRegressor",
    "OneRClassifier",
    "RandomSurvivalForest",
    *(family + task for family in _FAMILIES for task in ("Regressor", "Classifier")),
}


@dataclass(frozen=True)
class SavedModel:
    """What prediction requires of a model file. `log_offset` is `None` without a log target."""

    state: FittedState
    n_jobs: int | None
    log_offset: int | None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with open_sections(path) as sections:
            outer = decode_sections(sections, as_dicts=STORED_ESTIMATOR_NAMES)
            inner, log_offset = outer.get(INNER_ESTIMATOR_KEY, outer), outer.get(LOG_OFFSET_KEY)
            if isinstance(inner[STATE_KEY], ImputerKind):
                ImputerKind.raise_unsupported("hornbeam predict")
            if not isinstance(inner[STATE_KEY], StateRecord) or log_offset not in (None, 0, 1):
                raise ValueError("it holds no fitted estimator")
            state = FittedState.from_record(inner[STATE_KEY])
            return cls(state, inner[PARAMETERS_KEY].get("n_jobs"), log_offset)
