"""The record that stores a fitted state.

Importing this module registers the stored name of every class that the record can hold, so it must
be imported before one is decoded. A fit does not import it.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

from .. import _core
from .._data._schema import Schema
from .._serialization._records import Storable, StoredAs
from .._utils._typing import Array
from . import _causal as _causal
from . import _isolation as _isolation
from . import _survival as _survival
from ._bootstrap import BootstrapConfig
from ._conformal import ClassificationConformalScores, RegressionConformalScores
from ._fingerprint import ShardFingerprint, TrainingFingerprint
from ._kind import ModelKind
from ._objective import Objective
from ._oob import OutOfBag
from ._pruning import PruningResults
from ._quantiles import LeafTargets
from ._surrogates import SurrogateSplits
from ._weighted._ensemble import WeightedEnsemble

type _ConformalScores = RegressionConformalScores | ClassificationConformalScores


@dataclass(frozen=True, eq=False)
class StateRecord(Storable, stored_as="Fitted"):
    """The layout of a fitted state in model files and pickles: the fields of all families."""

    schema: Annotated[Schema, StoredAs("schema")]
    ensemble: Annotated[_core.TreeEnsemble | WeightedEnsemble, StoredAs("forest")]
    classes: Annotated[Array | None, StoredAs("classes")]
    bags: Annotated[BootstrapConfig | None, StoredAs("bags")] = None
    oob: Annotated[OutOfBag | None, StoredAs("oob")] = None
    fingerprint: Annotated[TrainingFingerprint | None, StoredAs("recall")] = None
    conformal_scores: Annotated[_ConformalScores | None, StoredAs("calibration")] = None
    leaf_targets: Annotated[LeafTargets | None, StoredAs("leaf_targets")] = None
    class_counts: Annotated[tuple[int, ...] | None, StoredAs("class_counts")] = None
    validation: Annotated[PruningResults | None, StoredAs("validation")] = None
    surrogate_splits: Annotated[SurrogateSplits | None, StoredAs("alternatives")] = None
    read_config: Annotated[dict[str, Any] | None, StoredAs("recipe")] = None
    history: Annotated[dict[str, Any], StoredAs("history")] = field(default_factory=dict)
    shards: Annotated[tuple[ShardFingerprint, ...], StoredAs("shards")] = ()
    objective: Annotated[Objective | None, StoredAs("objective")] = None
    kind: Annotated[ModelKind | None, StoredAs("kind")] = None

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        ensemble, class_counts = self.ensemble, self.class_counts
        n_classes = None if self.classes is None else self.classes.shape[0]
        scores_class = (
            RegressionConformalScores if n_classes is None else ClassificationConformalScores
        )
        if not (
            isinstance(self.conformal_scores, scores_class | None)
            and ensemble.n_classes == (n_classes if class_counts is None else None)
            and (class_counts is None or sum(class_counts) == n_classes == ensemble.output_width)
            and len(self.schema) <= ensemble.n_features == len(self.schema.category_counts)
        ):
            raise ValueError("its trees do not match its columns or classes")
        if self.kind is not None:
            self.kind.check_ensemble(ensemble)
        if self.bags and self.fingerprint and self.bags.n_rows != self.fingerprint.n_rows:
            raise ValueError("its bags do not match its training rows")
