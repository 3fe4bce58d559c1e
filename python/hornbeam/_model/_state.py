"""The fitted state that all estimators have, and that of trees and forests.

Prediction from a state does not import scikit-learn.
"""

from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .. import _core
from .._data._schema import Schema
from .._serialization._records import dump_fields, load_fields
from .._utils._typing import Array

# A fit imports only the records that it creates.
if TYPE_CHECKING:
    from ._bootstrap import BootstrapConfig
    from ._conformal import ClassificationConformalScores, RegressionConformalScores
    from ._fingerprint import ShardFingerprint, TrainingFingerprint
    from ._kind import ModelKind
    from ._objective import Objective
    from ._oob import OutOfBag
    from ._pruning import PruningResults
    from ._quantiles import LeafTargets
    from ._state_record import StateRecord
    from ._surrogates import SurrogateSplits

type ConformalScores = RegressionConformalScores | ClassificationConformalScores


@dataclass(frozen=True, eq=False, repr=False)
class FittedState:
    """The fitted fields that all families have."""

    #: The type of the `history` field, in the families that have one.
    _history_class: ClassVar[type | None] = None
    #: Why a training row may have no out-of-bag prediction.
    unscored_reason: ClassVar[str] = "in the bag of every tree"

    schema: Schema
    ensemble: _core.TreeEnsemble
    #: The sorted labels; for multiple outputs, those of all outputs concatenated.
    classes: Array | None
    _: KW_ONLY
    #: The number of classes of each output, for multiple outputs only.
    class_counts: tuple[int, ...] | None = None
    bags: BootstrapConfig | None = None
    fingerprint: TrainingFingerprint | None = None
    #: How the command line read the training file, as plain values.
    read_config: dict[str, Any] | None = None
    #: The loss of a boosted model.
    objective: Objective | None = None
    #: `None` for regression and classification.
    kind: ModelKind | None = None
    #: Lazily computed values, which are not saved.
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_outputs(self) -> int:
        if self.classes is None:
            return self.ensemble.output_width if self.kind is None else 1
        return 1 if self.class_counts is None else len(self.class_counts)

    @property
    def has_clipped_rows(self) -> bool:
        """Whether the prediction of a training row is clipped at 0."""
        return False

    @property
    def has_time_folds(self) -> bool:
        """Whether each out-of-bag prediction comes from a model of earlier rows only."""
        return False

    @property
    def has_offset(self) -> bool:
        """Whether the model was fitted with an offset, which its trees do not include."""
        return self.objective is not None and self.objective.has_offset

    def create_oob_sampler(self) -> _core.BagSampler | None:
        """Return the sampler of the trees' bags, or `None` if no row is known to be out of bag."""
        sampler = None if self.bags is None else self.bags.create_sampler()
        return sampler if sampler is not None and sampler.has_oob_rows else None

    def drop_training_data(self) -> Self:
        """Return a copy without the optional fields, none of which `predict` reads."""
        names = ("schema", "ensemble", "classes", "class_counts", "history", "objective", "kind")
        return type(self)(**{name: value for name, value in vars(self).items() if name in names})

    @classmethod
    def from_record(cls, record: StateRecord) -> Self:
        """Select this family's fields from `record`. Raise `ValueError` if one is invalid."""
        values = cls._get_field_values(record)
        if cls._history_class is not None:
            values["history"] = load_fields(cls._history_class, record.history)
        return cls(**values)

    def to_record(self) -> StateRecord:
        from ._state_record import StateRecord

        values = self._get_field_values(self)
        if self._history_class is not None:
            values["history"] = dump_fields(values["history"])
        return StateRecord(**values)

    @classmethod
    def _get_field_values(cls, source: StateRecord | FittedState) -> dict[str, Any]:
        return {each.name: getattr(source, each.name) for each in fields(cls) if each.init}

    def __reduce__(self) -> tuple[Any, ...]:
        # The record omits `cache`, whose values cannot all be pickled.
        return type(self).from_record, (self.to_record(),)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TreeState(FittedState):
    """The state of a single decision tree."""

    #: The results of cross-validated pruning.
    validation: PruningResults | None = None
    surrogate_splits: SurrogateSplits | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForestState(FittedState):
    """The state of a random forest or of extra trees."""

    oob: OutOfBag | None = None
    conformal_scores: ConformalScores | None = None
    leaf_targets: LeafTargets | None = None
    #: For a merged forest, the training rows of each forest that it contains.
    shards: tuple[ShardFingerprint, ...] = ()
