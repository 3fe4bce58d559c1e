"""Fits one member of the portfolio on one fold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ... import _core
from ..._data._dataset import Dataset
from ..._estimators._boosting_data import BoostingData
from ..._estimators._boosting_params import build_boosting_params, resolve_objective
from ..._estimators._forest import ExtraTreesClassifier, ExtraTreesRegressor
from ..._estimators._gradient_boosting import GradientBoostingClassifier, GradientBoostingRegressor
from ..._estimators._token_screening import screen_tokens
from ..._model._bootstrap import build_bootstrap_config
from ..._model._objective import LOG_LINK_LOSSES
from ..._model._weighted._component import Component
from ..._model._weighted._generators import FeatureGenerator, append_features
from ..._model._weighted._kernel import KernelModel
from ..._utils._execution import ExecutionContext
from ..._utils._typing import Floats
from ._features import fit_arithmetic_features, fit_category_pairs, fit_target_statistics
from ._folds import Fold
from ._kernel_fit import fit_kernel_model
from ._tasks import TaskContext

type Family = Literal["boosting", "extra_trees"]
type Inputs = Literal["original", "arithmetic", "pairs", "statistics", "combinations", "kernel"]

MAX_BINS = 255
# The coefficient of variation below which a log link changes little.
_MIN_VARIATION = 0.3
# The regressor and the classifier whose parameters each family takes.
_ESTIMATOR_CLASSES: dict[Family, tuple[Any, Any]] = {
    "boosting": (GradientBoostingRegressor, GradientBoostingClassifier),
    "extra_trees": (ExtraTreesRegressor, ExtraTreesClassifier),
}


@dataclass(frozen=True)
class Member:
    """A model configuration."""

    name: str
    family: Family
    inputs: Inputs = "original"
    #: The features that each split samples, as an exponent of their count.
    feature_exponent: float = 0.65
    #: The learning rate, relative to that of `GradientBoosting*`.
    rate_factor: float = 1.0
    #: A forest's trees in each fold, or the limit of a booster's rounds.
    max_rounds: int = 2000
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_log_link(self) -> bool:
        return self.params.get("loss") in LOG_LINK_LOSSES


class MemberInputs(NamedTuple):
    """What a member's trees train on in one fold."""

    ranked: _core.RankedMatrix
    generator: FeatureGenerator | None = None
    kernel: KernelModel | None = None
    #: The scores of `kernel` for every row.
    offsets: Floats | None = None


def prepare_inputs(
    member: Member,
    fold: Fold,
    binned: _core.RankedMatrix,
    importances: Floats,
    context: TaskContext,
) -> MemberInputs | None:
    """Return `None` if the table has no features that suit `member.inputs`."""
    dataset = fold.dataset
    if member.has_log_link and not _is_skewed_amount(fold):
        return None
    if member.inputs == "original":
        return MemberInputs(
            binned if member.family == "boosting" else dataset.get_ranked_matrix(context)
        )
    if member.inputs == "kernel":
        kernel = fit_kernel_model(fold, importances, context, has_log_link=member.has_log_link)
        if kernel is None:
            return None
        return MemberInputs(binned, None, kernel, kernel.predict(dataset.features))
    if member.inputs == "arithmetic":
        result = fit_arithmetic_features(fold, importances)
    elif member.inputs == "pairs":
        result = fit_category_pairs(fold, importances)
    else:
        result = fit_target_statistics(fold, importances, 1 if member.inputs == "statistics" else 3)
    if result is None:
        return None
    generator, generated = result
    features = append_features(dataset.features, generated)
    counts = [*dataset.schema.category_counts, *generator.category_counts]
    if member.family != "boosting":
        return MemberInputs(_core.RankedMatrix(features, counts, context), generator)
    rows = dataset.positive_rows
    ranked = _core.RankedMatrix.for_boosting(features, counts, MAX_BINS, rows, context)
    return MemberInputs(ranked, generator)


def fit_component(
    member: Member,
    fold: Fold,
    inputs: MemberInputs,
    context: ExecutionContext,
    *,
    stops_early: bool = False,
) -> Component:
    """Fit `member.max_rounds` rounds or trees, or with `stops_early` the best number."""
    round_count = member.max_rounds
    dataset = fold.training_set
    estimator = _ESTIMATOR_CLASSES[member.family][dataset.classes is not None](**member.params)
    generated_count = 0 if inputs.generator is None else len(inputs.generator.attribution)
    max_features = math.ceil(
        (dataset.n_dense_features + generated_count) ** member.feature_exponent
    )
    # Members must not share their row and feature samples.
    seed = int(np.random.SeedSequence([fold.seed, *member.name.encode()]).generate_state(1)[0])
    if member.family != "boosting":
        tree_params = estimator._build_tree_params(dataset)._replace(max_features=max_features)
        bags = build_bootstrap_config(dataset, seed, None, replace=estimator.bootstrap)
        sampler = bags.create_sampler()
        trees = _core.fit_forest(
            inputs.ranked, dataset.targets, sampler, tree_params, round_count, seed, context
        )
        return Component(trees, inputs.generator)

    estimator.set_params(n_estimators=round_count, early_stopping=stops_early, random_state=seed)
    data = BoostingData(dataset, inputs.offsets, fold.training_rows)
    if stops_early:
        scored: Dataset = fold.select_rows(np.append(fold.training_rows, fold.validation_rows))
        data = data._replace(dataset=scored, validation_rows=fold.validation_rows)
    objective = resolve_objective(estimator, dataset, has_offset=inputs.offsets is not None)
    params, sampler = build_boosting_params(estimator, objective, dataset, data, [])
    params = params._replace(
        max_features=max_features, learning_rate=min(params.learning_rate * member.rate_factor, 0.6)
    )
    trees, _, _ = _core.fit_boosting(inputs.ranked, data.dataset.targets, sampler, params, context)
    return Component(trees, inputs.generator, inputs.kernel)


def screen_text(dataset: Dataset, seed: int, n_jobs: int | None) -> Dataset:
    """Return `dataset`, without its tokens if they are uninformative."""
    estimator_class = _ESTIMATOR_CLASSES["boosting"][dataset.classes is not None]
    estimator = estimator_class(early_stopping=False, random_state=seed)
    data = BoostingData(dataset, None, dataset.positive_rows)
    objective = resolve_objective(estimator, dataset, has_offset=False)
    params, sampler = build_boosting_params(estimator, objective, dataset, data, [])
    return screen_tokens(data, sampler, params, n_jobs)


def _is_skewed_amount(fold: Fold) -> bool:
    """Return whether the target is non-negative, and varies widely relative to its mean."""
    dataset = fold.dataset
    y = dataset.y if dataset.positive_rows is None else dataset.y[dataset.positive_rows]
    if dataset.classes is not None or y.min() < 0 or not dataset.y[fold.training_rows].any():
        return False
    y = y / y.max()
    return bool(y.std() > _MIN_VARIATION * y.mean())
