"""The rows that a causal forest excludes, because similar rows all had the same treatment."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._data._matrix import FeatureMatrix
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext


class OverlapError(ValueError):
    """The features determine the treatment of some rows, so their effect is not identified.

    Parameters
    ----------
    message : str
        The message.
    has_overlap : ndarray of bool of shape (n_samples,)
        The value of the attribute.

    Attributes
    ----------
    has_overlap : ndarray of bool of shape (n_samples,)
        Whether the treatment varies among similar rows, for each row of the call that failed.

    Examples
    --------
    >>> import hornbeam as hb
    >>> age = list(range(200))
    >>> try:
    ...     hb.CausalForest().fit({"age": age}, age, treatment=[each > 65 for each in age])
    ... except hb.OverlapError as error:
    ...     print(error.has_overlap.any())
    False
    """

    def __init__(self, message: str, has_overlap: NDArray[np.bool_]) -> None:
        super().__init__(message)
        self.has_overlap = has_overlap

    def __reduce__(self) -> tuple[type[Self], tuple[str, NDArray[np.bool_]]]:
        return type(self), (str(self), self.has_overlap)


@dataclass(frozen=True, eq=False)
class Trimming(Storable, stored_as="Trimming"):
    """The region without overlap."""

    #: One value for each training row.
    has_overlap: Annotated[NDArray[np.bool_], StoredAs("has_overlap")]
    #: One tree that predicts `has_overlap`, exactly for the training rows.
    tree: Annotated[_core.TreeEnsemble, StoredAs("tree")]
    #: The column that contributes the most to the region's definition.
    column_name: Annotated[str | int, StoredAs("column_name")]

    def predict_overlap(
        self, matrix: FeatureMatrix, context: ExecutionContext
    ) -> NDArray[np.bool_]:
        return self.tree.predict(matrix, context) > 0.5

    def create_error(self, has_overlap: NDArray[np.bool_], advice: str) -> OverlapError:
        return OverlapError(
            f"treated and untreated rows do not overlap: for {(~has_overlap).sum():,} of "
            f"{len(has_overlap):,} rows, the columns of X (mostly {self.column_name!r}) determine "
            f"the treatment, so its effect cannot be estimated. {advice}",
            has_overlap.copy(),
        )
