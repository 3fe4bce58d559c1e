"""The fitted state of gradient boosting."""

from dataclasses import dataclass
from typing import Annotated

from .._serialization._records import StoredAs
from .._utils._typing import Floats
from ._state import ConformalScores, FittedState


@dataclass(frozen=True, eq=False)
class BoostingHistory:
    """The losses after each boosting round, and the resolved learning rate."""

    train_score: Annotated[Floats, StoredAs("train_score")]
    oob_improvement: Annotated[Floats, StoredAs("oob_improvement")]
    validation_score: Annotated[Floats, StoredAs("validation_score")]
    learning_rate: Annotated[float, StoredAs("learning_rate")]
    has_clipped_rows: Annotated[bool, StoredAs("has_clipped_rows")] = False


@dataclass(frozen=True, eq=False, kw_only=True)
class BoostingState(FittedState):
    """The state of gradient boosted trees."""

    _history_class = BoostingHistory

    history: BoostingHistory
    conformal_scores: ConformalScores | None = None

    @property
    def has_clipped_rows(self) -> bool:
        return self.history.has_clipped_rows
