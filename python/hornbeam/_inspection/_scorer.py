"""Predictions, losses and permutation importances of rows that are assigned to fitted models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import _core
from .._metrics import Metric, compute_mean_and_stderr
from .._model._fingerprint import compute_prior
from .._model._objective_metrics import predict_baseline
from .._model._score_metrics._resolve import MetricOption, resolve_metric
from .._model._state import FittedState
from .._utils._memory import check_memory
from .._utils._typing import Array, Codes, Floats
from ._labeled_data import LabeledData
from ._outputs import map_to_class_indices
from ._row_origins import RowOrigins, find_row_groups

# Groups are pooled into this many clusters, which bounds the memory for their sums.
_MAX_CLUSTERS = 256


@dataclass(frozen=True)
class ScoredFold:
    """A fitted model and the rows that it scores, which are at `positions` in `Scorer.rows`."""

    state: FittedState
    selection: _core.RowSelection
    positions: Array


class Scorer:
    """Scores `rows` of `data`. Each row belongs to one of `folds`."""

    def __init__(
        self,
        data: LabeledData,
        origins: RowOrigins,
        rows: Codes,
        folds: list[ScoredFold],
        notes: Sequence[str],
        *,
        is_refit: bool = False,
    ) -> None:
        self.data, self.origins, self.rows, self.folds = data, origins, rows, folds
        self.notes, self.n_train = tuple(notes), int(origins.is_training[rows].sum())
        self.y = data.y[rows]
        self.weights = data.weights[rows] / data.weights[rows].max()
        self._context = data.model._create_context("Scoring")
        # Out of bag or across folds, two similar rows each predict the other. Their loss
        # differences are then correlated, which at most doubles the variance of the mean.
        self._stderr_factor = math.sqrt(1 + (1 if is_refit else self.n_train / len(rows)))

    @cached_property
    def clusters(self) -> Array | None:
        """A cluster index for each row, shared by the rows of a group; `None` without groups."""
        groups = find_row_groups(self.data, self.origins)
        if groups is None:
            return None
        indices = np.unique(groups[self.rows], return_inverse=True)[1]
        return (indices % _MAX_CLUSTERS).astype(np.uint8)

    @property
    def sample_size(self) -> float:
        """Kish's effective number of independent rows or clusters."""
        weights = (
            self.weights if self.clusters is None else np.bincount(self.clusters, self.weights)
        )
        return float(weights.sum() ** 2 / (weights**2).sum())

    def average_differences(self, differences: Floats) -> tuple[float, float]:
        """Return the mean of per-row loss differences, ignoring NaN, and its standard error."""
        weights = self.weights
        if self.clusters is not None:
            row_weights = np.where(np.isnan(differences), 0, weights)
            weights = np.bincount(self.clusters, row_weights)
            sums = np.bincount(self.clusters, row_weights * np.nan_to_num(differences))
            differences, weights = sums[weights > 0] / weights[weights > 0], weights[weights > 0]
        mean, stderr = compute_mean_and_stderr(differences, weights)
        return mean, stderr * self._stderr_factor

    def choose_metric(self, option: MetricOption) -> Metric:
        classes, objective = self.data.classes, self.data.state.objective
        arguments = self.y, self.weights, classes, objective, self.data.positive_index
        return self.bind_metric(resolve_metric(option, *arguments))

    def bind_metric(self, metric: Metric) -> Metric:
        if metric.has_core_loss:
            return metric
        return metric.bind_rows(self.weights, self.clusters, self.find_unlearned_classes())

    def predict_constant(self) -> Floats:
        """Return the predictions of the constant score that best fits these rows."""
        objective, offsets = self.data.state.objective, self.data.get_offsets(self.rows)
        if objective is not None and self.data.classes is None:
            return predict_baseline(objective, self.y, self.weights, offsets)
        prior = compute_prior(self.y, self.data.n_classes, self.weights)
        return np.broadcast_to(prior, (len(self.y), len(prior)))

    def predict(self, selections: Sequence[_core.RowSelection] | None = None) -> Floats:
        """Return `(n_rows, n_outputs)` predictions; NaN for a row that is in every tree's bag.

        `selections` replace those of the folds.
        """
        is_replaced = selections is not None
        selections = selections or [fold.selection for fold in self.folds]
        classes, first = self.data.classes, self.folds[0]
        shape = (len(self.rows), self.data.n_classes or 1)
        is_direct = len(self.folds) == 1 and (classes is None or first.state.classes is classes)
        check_memory(
            8 * math.prod(shape) * (1 if is_direct else 2),
            f"scoring {shape[0]:,} rows with {shape[1]:,} outputs each",
            "Pass fewer rows, or set max_rows.",
        )
        if is_direct:
            predicted = selections[0].predict(self._context)
        else:
            predicted = np.zeros(shape)
            for fold, selection in zip(self.folds, selections, strict=True):
                values, outputs = selection.predict(self._context), np.zeros(1, np.uint32)
                if classes is not None and fold.state.classes is not None:
                    outputs = map_to_class_indices(classes, fold.state.classes)
                predicted[np.ix_(fold.positions, outputs)] = values
                predicted[fold.positions[np.isnan(values[:, 0])]] = np.nan
        if not is_replaced:
            _check_any_scored(predicted[:, 0])
        return predicted

    def find_unlearned_classes(self) -> list[int]:
        """Return the indices of classes that have a row scored by trees without that class."""
        classes, indices = self.data.classes, set(self._find_single_unit_classes())
        for fold in self.folds:
            if classes is None or fold.state.classes is None or fold.state is self.data.state:
                continue
            learned = map_to_class_indices(classes, fold.state.classes)
            indices.update(np.setdiff1d(self.y[fold.positions], learned).tolist())
        return sorted(indices)

    def _find_single_unit_classes(self) -> list[int]:
        """Return the classes whose only training row or group is scored out of bag."""
        data, bags, fingerprint = self.data, self.data.state.bags, self.data.state.fingerprint
        if data.classes is None or bags is None or fingerprint is None or not self.n_train:
            return []
        is_training = self.origins.is_training
        labels, rows = data.y[is_training], self.origins.indices[is_training]
        # Without all training rows, only the class frequencies give a class's number of rows.
        is_complete = len(rows) >= bags.n_rows
        units = rows if bags.groups is None or not is_complete else bags.groups[rows]
        first_units = np.zeros(len(data.classes), units.dtype)
        first_units[labels] = units
        scored_labels = self.y[is_training[self.rows]]
        single_unit_classes = np.setdiff1d(scored_labels, labels[units != first_units[labels]])
        rare_classes = np.flatnonzero(fingerprint.prior * fingerprint.n_rows < 1.5)
        return [int(index) for index in single_unit_classes if is_complete or index in rare_classes]

    def compute_losses(self, metric: Metric) -> Floats:
        return metric.compute_losses(self.y, self.predict())

    def compute_loss_curve(self, metric: Metric) -> Floats:
        """Return the mean loss after each tree."""
        curves = [
            fold.selection.compute_loss_curve(
                *self._get_targets(fold), metric.core_loss, self._context
            )
            for fold in self.folds
        ]
        # The curve of a fold that stopped early is padded with its last loss.
        max_length = max(map(len, curves))
        curves = [np.pad(curve, (0, max_length - len(curve)), "edge") for curve in curves]
        curve: Floats = (np.array(curves) * self._compute_fold_weights()).sum(axis=0)
        _check_any_scored(curve)
        return curve

    def compute_permutation_importance(
        self, metric: Metric, feature_groups: list[list[int]], n_repeats: int, seed: int
    ) -> tuple[Floats, Floats]:
        """Return the scaled loss increase from permuting each group, and its standard error."""
        context = self.data.model._create_context("Permuting columns")
        increases = [
            fold.selection.compute_permutation_importance(
                *self._get_targets(fold),
                metric.core_loss,
                feature_groups,
                (n_repeats, seed),
                context,
                None if self.clusters is None else self.clusters[fold.positions],
            )
            for fold in self.folds
        ]
        fold_weights = self._compute_fold_weights()
        means, stderrs = np.transpose(increases, (2, 0, 1)) * fold_weights * metric.scale
        _check_any_scored(means)
        return means.sum(axis=0), np.hypot.reduce(stderrs) * self._stderr_factor

    def _compute_fold_weights(self) -> Floats:
        """Return each fold's fraction of the total weight, with shape `(n_folds, 1)`."""
        totals = np.array([[self.weights[fold.positions].sum()] for fold in self.folds])
        return np.asarray(totals / totals.sum())

    def _get_targets(self, fold: ScoredFold) -> tuple[_core.Targets, Floats]:
        """Return the fold's targets, in the class encoding of its model, and their weights."""
        y, n_classes = self.y[fold.positions], None
        if self.data.classes is not None and fold.state.classes is not None:
            y = map_to_class_indices(fold.state.classes, self.data.classes)[y]
            n_classes = len(fold.state.classes) + 1
        return _core.Targets(len(y), y, n_classes, None), self.weights[fold.positions]


def _check_any_scored(values: Floats) -> None:
    if np.isnan(values).all():
        raise ValueError("no row of X is out of bag for any tree; increase n_estimators")
