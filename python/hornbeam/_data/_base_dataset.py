"""The interface that forest training needs, whether the rows are in memory or partitioned."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._typing import Array, Codes, Floats
from ._class_weight import ClassWeight
from ._matrix import EncodedFeature
from ._schema import Schema

if TYPE_CHECKING:
    from ._dataset import Dataset


class BaseDataset(ABC):
    """The metadata of a training set. Its rows are accessed through `take_rows`.

    `classes` is `None` for regression. For multi-output classification it concatenates the classes
    of all outputs, and `class_counts` has the number for each. `positive_rows` has the sorted
    indices of the rows with positive fit weight, or is `None` if that is all rows.
    """

    def __init__(
        self,
        schema: Schema,
        classes: Array | None,
        class_counts: tuple[int, ...] | None,
        n_rows: int,
        groups: Codes | None,
        n_outputs: int,
    ) -> None:
        self.schema = schema
        self.classes = classes
        self.class_counts = class_counts
        self.n_rows = n_rows
        self.groups = groups
        self.n_outputs = n_outputs
        self.n_features = len(schema.category_counts)
        #: The features that `max_features` counts. Tokens are sampled separately.
        self.n_dense_features = self.n_features - schema._n_tokens
        self.positive_rows: Codes | None = None
        self.n_positive = n_rows
        #: `False` if duplicate rows were ruled out while the dataset was read.
        self.may_have_duplicates = True

    @property
    def output_width(self) -> int:
        """The number of values predicted per row: one per class, or per regression output."""
        return self.n_outputs if self.classes is None else len(self.classes)

    @property
    @abstractmethod
    def has_fit_weights(self) -> bool:
        """Whether rows have a sample weight or a class weight."""

    @abstractmethod
    def fetch_weight_chunks(self) -> list[Floats]:
        """Return the fit weights, in chunks of consecutive rows. Requires `has_fit_weights`."""

    @abstractmethod
    def apply_class_weight(self, class_weight: ClassWeight, *, by_row_count: bool = False) -> None:
        """Set each row's fit weight to its sample weight times its class weight.

        "balanced" equalizes the classes' total weights or, if `by_row_count`, their numbers of rows
        with positive weight.
        """

    @abstractmethod
    def override_features(self, overrides: Mapping[int, EncodedFeature]) -> None:
        """Substitute values, by feature index, when fitting trees but not when scoring them."""

    @abstractmethod
    def select_oob_rows(self, sampler: _core.BagSampler, *, all_rows: bool) -> Codes | None:
        """Return the rows for out-of-bag scoring and the training fingerprint; `None` for all."""

    @abstractmethod
    def find_duplicate_groups(self, context: ExecutionContext) -> Codes | None:
        """Return `DuplicateDetector.find_groups` for the rows of positive weight."""

    @abstractmethod
    def take_rows(self, rows: Codes) -> Dataset:
        """Return an in-memory dataset of the sorted row indices `rows`, without groups."""
