"""Recursive feature elimination by permutation importance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._metrics import Metric, compute_auc
from .._model._state import FittedState
from .._utils._execution import iterate_with_progress
from .._utils._typing import Codes, Floats
from ._labeled_data import LabeledData
from ._repredict import compute_permutation_increases
from ._row_origins import RowOrigins
from ._scorer import ScoredFold, Scorer
from ._scoring import bind_rows, score_refit

_PERMUTATION_COUNT = 2


@dataclass(frozen=True)
class RecursiveElimination:
    """An elimination that keeps `sizes[i]` groups of columns at step `i`."""

    #: The feature indices of each group.
    groups: list[list[int]]
    origins: RowOrigins
    sizes: list[int]
    metric: Metric
    max_rows: int | None
    seed: int

    def iterate_steps(
        self, data: LabeledData, *, first_fold_only: bool = False
    ) -> Iterator[tuple[list[int], FittedState]]:
        """Yield each step's group indices, and the state of a model fitted on them."""
        ranking = list(range(len(self.groups)))
        for size in iterate_with_progress(self.sizes, data.model._create_context("Refitting")):
            columns = sorted(ranking[:size])
            features = self._list_features(columns)
            scorer = score_refit(
                data,
                features,
                self.origins,
                self.max_rows,
                self.seed,
                first_fold_only=first_fold_only,
            )
            yield columns, scorer.folds[0].state
            if size > 1:
                # Accuracy is too coarse to rank weak columns, and a metric without a per-row loss
                # too slow.
                can_rank = self.metric.has_core_loss and self.metric.name != "accuracy"
                metric = self.metric if can_rank else scorer.choose_metric(None)
                groups = [np.searchsorted(features, self.groups[i]).tolist() for i in columns]
                increases, _ = compute_permutation_increases(
                    scorer, metric, groups, _PERMUTATION_COUNT, self.seed
                )
                ranking = [columns[index] for index in np.argsort(-increases, kind="stable")]

    def score_held_out_rows(
        self, data: LabeledData, held_out_rows: Codes, scored_rows: Codes
    ) -> tuple[Floats, Floats]:
        """Eliminate without `held_out_rows`, and score their subset `scored_rows`.

        Return the `(n_steps, n_rows)` losses, and each step's AUC, or 0 where it is undefined.
        """
        weights = data.weights.copy()
        weights[held_out_rows] = 0
        steps = self.iterate_steps(replace(data, weights=weights), first_fold_only=True)
        losses, aucs = [], []
        for columns, state in steps:
            features = self._list_features(columns)
            selection = bind_rows(data, state, features, scored_rows)
            fold = ScoredFold(state, selection, np.arange(len(scored_rows)))
            scorer = Scorer(data, self.origins, scored_rows, [fold], ())
            predicted = scorer.predict()
            losses.append(scorer.bind_metric(self.metric).compute_losses(scorer.y, predicted))
            has_auc = self.metric.is_classification
            arguments = scorer.y, predicted, scorer.weights, scorer.find_unlearned_classes()
            aucs.append(compute_auc(*arguments) if has_auc else 0.0)
        return np.array(losses), np.nan_to_num(aucs)

    def _list_features(self, group_indices: list[int]) -> list[int]:
        return sorted({feature for index in group_indices for feature in self.groups[index]})
