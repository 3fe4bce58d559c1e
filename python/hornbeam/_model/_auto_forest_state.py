"""The fitted state of AutoForest."""

from dataclasses import dataclass
from typing import Annotated, Any

from .._serialization._records import StoredAs
from .._utils._typing import Floats
from ._state import ForestState


@dataclass(frozen=True, eq=False)
class SearchHistory:
    """The parameters and loss of each AutoForest trial, and the correction of the final forest."""

    params: Annotated[list[dict[str, Any]], StoredAs("settings")]
    losses: Annotated[Floats, StoredAs("losses")]
    best_index: Annotated[int, StoredAs("chosen")]
    correction: Annotated[dict[str, float], StoredAs("correction")]
    #: The out-of-bag loss before and after the correction, if one was evaluated.
    corrected_losses: Annotated[tuple[float, float] | None, StoredAs("corrected_losses")] = None
    has_clipped_rows: Annotated[bool, StoredAs("has_clipped_rows")] = False


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoForestState(ForestState):
    """The state of AutoForest's corrected forest, with the search that selected its parameters."""

    _history_class = SearchHistory

    history: SearchHistory

    @property
    def has_clipped_rows(self) -> bool:
        return self.history.has_clipped_rows
