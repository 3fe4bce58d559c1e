"""Selects the cost-complexity pruning parameter `ccp_alpha` by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._folds import assign_dataset_folds
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext
from .._utils._typing import Floats

RISKS = ("impurity", "misclassification")
SELECTION_RULES = ("cv", "cv_1se")
# An alpha can be in squared target units, which must be representable in float64.
_MAX_TARGET_RANGE = 1e140


@dataclass(frozen=True, eq=False)
class PruningResults(Storable, stored_as="Validation"):
    """A tree's nested subtrees, largest first, with their cross-validated errors.

    `path` has each subtree's alpha, risk and split count. `errors` and `stderrs` are relative to
    the training error of the root.
    """

    risk: Annotated[str, StoredAs("risk")]
    path: Annotated[Floats, StoredAs("path")]
    errors: Annotated[Floats, StoredAs("errors")]
    stderrs: Annotated[Floats, StoredAs("stderrs")]
    best_index: Annotated[int, StoredAs("chosen")]

    @property
    def alpha(self) -> float:
        return float(self.path[self.best_index, 0])

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        count = len(self.errors)
        if (self.path.shape, len(self.stderrs)) != ((count, 3), count) or self.best_index >= count:
            raise ValueError("the arrays of its pruning table have invalid shapes")


def compute_distinct_subtrees(tree: _core.TreeEnsemble, risk: str) -> Floats:
    """Return `(alpha, risk, split_count)` for each subtree that is optimal at some alpha."""
    path = _core.compute_pruning_path(tree, risk)
    return path.compress(np.append(path[1:, 0] > path[:-1, 0] * (1 + 1e-9), True), axis=0)


def cross_validate_pruning(
    tree: _core.TreeEnsemble,
    dataset: Dataset,
    fit_tree: Callable[[Floats], _core.TreeEnsemble],
    *,
    risk: str,
    selection_rule: str,
    n_folds: int,
    seed: int,
    job: ExecutionContext,
) -> PruningResults:
    """`fit_tree` refits `tree` with the given weights, which are zero in the held-out fold."""
    weights = np.ones(dataset.n_rows) if dataset.fit_weights is None else dataset.fit_weights
    fractions = weights / weights.max()
    fractions /= fractions.sum()
    target_range = float(np.ptp(dataset.y[weights > 0], axis=0).max()) or 1.0
    if not 1 / _MAX_TARGET_RANGE < target_range < _MAX_TARGET_RANGE:
        raise ValueError(
            f"y spans {target_range:.3g}, so ccp_alpha is out of float64 range; rescale y"
        )
    path = compute_distinct_subtrees(tree, risk)
    # Each subtree is evaluated at the geometric mean of the range of alphas where it is optimal.
    alphas = [*np.sqrt(path[:-1, 0]) * np.sqrt(path[1:, 0]), np.inf]

    def compute_loss_moments(
        tree: _core.TreeEnsemble, row_weights: Floats, alphas: list[float]
    ) -> Floats:
        rows = (dataset.features, dataset.targets, row_weights)
        return _core.compute_pruned_losses(tree, rows, alphas, risk, target_range, job)

    folds = assign_dataset_folds(dataset, n_folds, seed)
    sums = np.zeros((len(path), 2))
    for fold in range(folds.max() + 1):
        fold_tree = fit_tree(weights * (folds != fold))
        sums += compute_loss_moments(fold_tree, fractions * (folds == fold), alphas)
    errors, squares = sums.T
    stderrs = np.sqrt(np.maximum(squares - errors**2, 0) * (fractions**2).sum())
    best_index = np.flatnonzero(errors <= errors.min() + 1e-12 * errors.max())[-1]
    if selection_rule == "cv_1se":
        best_index = np.flatnonzero(errors <= errors[best_index] + stderrs[best_index])[-1]
    root_error = compute_loss_moments(tree, fractions, [np.inf])[0, 0] or 1.0
    return PruningResults(risk, path, errors / root_error, stderrs / root_error, int(best_index))
