"""The fitted state of AutoEnsemble."""

from dataclasses import dataclass
from typing import Annotated

from ... import _core
from ..._serialization._records import StoredAs
from ..._utils._typing import Floats
from .._oob import OutOfBag
from .._state import ConformalScores, FittedState
from ._ensemble import WeightedEnsemble


@dataclass(frozen=True, eq=False)
class EnsembleHistory:
    """The results of each member that was fitted."""

    names: Annotated[tuple[str, ...], StoredAs("names")]
    #: NaN for a member that was dropped before its last fold.
    losses: Annotated[Floats, StoredAs("losses")]
    weights: Annotated[Floats, StoredAs("weights")]
    seconds: Annotated[Floats, StoredAs("seconds")]
    ensemble_loss: Annotated[float, StoredAs("ensemble_loss")]


@dataclass(frozen=True, eq=False, kw_only=True)
class EnsembleState(FittedState):
    """`ensemble` is a `WeightedEnsemble`, in which a row is out of bag for one fold."""

    _history_class = EnsembleHistory
    unscored_reason = "no fold validates them"

    history: EnsembleHistory
    oob: OutOfBag | None = None
    conformal_scores: ConformalScores | None = None

    @property
    def has_time_folds(self) -> bool:
        return isinstance(self.ensemble, WeightedEnsemble) and self.ensemble.first_averaged_fold > 0

    def create_oob_sampler(self) -> _core.BagSampler | None:
        return None if self.bags is None or self.oob is None else self.bags.create_sampler()
