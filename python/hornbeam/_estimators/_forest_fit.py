"""Fits a bagged forest: its trees, then its out-of-bag results and quantile targets."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from .. import _core
from .._data._base_dataset import BaseDataset
from .._data._dataset import Dataset
from .._model._bootstrap import BootstrapConfig, build_bootstrap_config
from .._model._conformal import compute_oob_conformal_scores
from .._model._fingerprint import get_fingerprint
from .._model._oob import SampledOutOfBag, ScoreFunction, compute_oob_results, should_compute_oob
from .._model._quantiles import LeafTargets, collect_leaf_targets, select_pool_size
from .._model._state import ForestState
from .._utils._execution import ExecutionContext
from .._utils._forest_memory import check_forest_memory, check_oob_memory
from .._utils._typing import Codes
from .._utils._validation import check_bool, is_auto
from ._fit_backend import FitBackend, ForestSpec
from ._warm_start import (
    check_tree_count,
    get_reusable_bags,
    merge_fingerprints,
    report_changed_bags,
)

type OobScore = bool | Literal["auto"] | ScoreFunction

_PILOT_TREE_COUNT = 40


@dataclass(frozen=True)
class ForestParams:
    """The parameters of one fit. `fit_forest` validates the last two against the data."""

    spec: ForestSpec
    n_trees: int
    bootstrap: bool
    max_samples: float | None
    oob_score: OobScore
    keep_quantiles: bool


def fit_forest(
    dataset: BaseDataset,
    params: ForestParams,
    previous: ForestState | None,
    backend: FitBackend,
    context: ExecutionContext,
) -> ForestState:
    """Return the state of a new forest or, for a warm start, of `previous` with trees added."""
    spec = params.spec
    if previous is not None:
        check_tree_count(previous, params.n_trees)
    computes_oob = should_compute_oob(params.oob_score, params.bootstrap, spec.sampler)
    if check_bool("keep_quantiles", params.keep_quantiles) and dataset.n_outputs > 1:
        raise ValueError("keep_quantiles requires one output, but y has several")
    is_oob_requested = computes_oob and not is_auto(params.oob_score)
    scored_rows = dataset.select_oob_rows(spec.sampler, all_rows=is_oob_requested)
    subset = groups = None
    # Also without OOB results, since inspection scores the training rows through the bags.
    if dataset.groups is None and dataset.may_have_duplicates and spec.sampler.has_oob_rows:
        subset = _take_rows(dataset, scored_rows)
        groups = _find_duplicate_groups(dataset, subset, context)
    if groups is not None:
        spec = _group_duplicates(dataset, params, groups)

    # Whether one bootstrap configuration describes the bags of all trees, old and new.
    has_known_bags = True
    if previous is not None:
        if bags := _find_reusable_bags(previous, dataset, params.spec, spec, context):
            spec = replace(spec, bags=bags)
            # The sample depends on the seed, which is now that of the previous fit.
            scored_rows = dataset.select_oob_rows(
                replace(params.spec.bags, seed=bags.seed).create_sampler(),
                all_rows=is_oob_requested,
            )
            subset = None
        elif params.n_trees == previous.ensemble.n_trees:
            return previous
        else:
            report_changed_bags(keep_quantiles=params.keep_quantiles, oob_score=is_oob_requested)
            has_known_bags = computes_oob = False
    if computes_oob:
        scored_count = dataset.n_rows if scored_rows is None else len(scored_rows)
        check_oob_memory(scored_count, dataset.output_width)

    ensemble = _fit_ensemble(dataset, spec, params.n_trees, previous, backend, context)
    subset = subset or _take_rows(dataset, scored_rows)
    fingerprint = get_fingerprint(ensemble, subset, context)
    state = ForestState(
        dataset.schema,
        ensemble,
        dataset.classes,
        class_counts=dataset.class_counts,
        bags=spec.bags if has_known_bags else None,
    )
    oob = None
    if computes_oob:
        context.label = "Scoring out of bag"
        metric = params.oob_score if callable(params.oob_score) else None
        sampler = _restrict_sampler(spec, scored_rows)
        oob = compute_oob_results(ensemble, subset, sampler, context, metric)
        if subset.n_outputs == 1:
            scores = compute_oob_conformal_scores(ensemble, subset, sampler, oob, context)
            state = replace(state, conformal_scores=scores)
    if scored_rows is not None and len(scored_rows) < dataset.n_rows:
        fingerprint = fingerprint.expand_to_dataset(scored_rows, dataset.n_rows)
        oob = oob and SampledOutOfBag(oob, scored_rows, dataset.n_rows)
    state = replace(state, fingerprint=fingerprint, oob=oob)
    if previous is not None and not has_known_bags:
        state = replace(state, fingerprint=merge_fingerprints(previous.fingerprint, fingerprint))
    if params.keep_quantiles:
        sampled_rows = None
        if scored_rows is not None:
            sampled_rows = spec.sampler.collect_sampled_rows(0, params.n_trees, context)
        subset = _take_rows(dataset, sampled_rows)
        sampler = _restrict_sampler(spec, sampled_rows)
        leaf_targets = _fit_leaf_targets(ensemble, subset, sampler, spec, context)
        state = replace(state, leaf_targets=leaf_targets)
    return state


def _fit_ensemble(
    dataset: BaseDataset,
    spec: ForestSpec,
    n_trees: int,
    previous: ForestState | None,
    backend: FitBackend,
    context: ExecutionContext,
) -> _core.TreeEnsemble:
    """Return `n_trees` trees, starting with those of `previous`."""
    start = 0 if previous is None else previous.ensemble.n_trees

    def fit_trees(count: int) -> _core.TreeEnsemble:
        return backend(dataset, spec, range(start, start + count), context)

    bag_size = min(spec.sampler.bag_size, dataset.n_positive)
    check_forest_memory(n_trees, bag_size, spec.tree_params, fit_trees)
    if previous is None:
        return fit_trees(n_trees)
    if n_trees == start:
        return previous.ensemble
    return previous.ensemble.concatenate(fit_trees(n_trees - start))


def _find_duplicate_groups(
    dataset: BaseDataset, sample: Dataset, context: ExecutionContext
) -> Codes | None:
    """Return each row's group of copies. All rows are hashed only if `sample` has copies."""
    if sample.n_rows == dataset.n_rows:
        return sample.find_duplicate_groups(context)
    detector = sample.create_duplicate_detector(context)
    if detector.find_groups(sample.n_rows / dataset.n_rows) is None:
        return None
    return dataset.find_duplicate_groups(context)


def _find_reusable_bags(
    previous: ForestState,
    dataset: BaseDataset,
    ungrouped: ForestSpec,
    grouped: ForestSpec,
    context: ExecutionContext,
) -> BootstrapConfig | None:
    """Return the bags of `previous` if they sample `dataset` as one of the two specs does."""
    bags = get_reusable_bags(previous, dataset, grouped.bags, context)
    if bags is not None or grouped is ungrouped:
        return bags
    # A loaded forest may have sampled copies separately.
    bags = get_reusable_bags(previous, dataset, ungrouped.bags, context)
    return bags and replace(bags, duplicate_groups=grouped.bags.groups)


def _group_duplicates(dataset: BaseDataset, params: ForestParams, groups: Codes) -> ForestSpec:
    """Return `params.spec` with bags that sample each of the duplicate `groups` as a whole."""
    seed = params.spec.bags.seed
    bags = build_bootstrap_config(
        dataset, seed, params.max_samples, replace=params.bootstrap, duplicate_groups=groups
    )
    return replace(params.spec, bags=bags)


def _take_rows(dataset: BaseDataset, rows: Codes | None) -> Dataset:
    """Restrict `dataset` to `rows`, where `None` means all rows."""
    if rows is None:
        assert isinstance(dataset, Dataset)  # Only an in-memory dataset selects all rows.
        return dataset
    return dataset.take_rows(rows)


def _restrict_sampler(spec: ForestSpec, rows: Codes | None) -> _core.BagSampler:
    if rows is None:
        return spec.sampler
    sampler = spec.sampler.restrict_to_rows(rows)
    if (groups := spec.bags.duplicate_groups) is None:
        return sampler
    indices = np.unique(groups[rows], return_inverse=True)[1]
    return sampler.with_duplicate_groups(indices.astype(np.uint32))


def _fit_leaf_targets(
    ensemble: _core.TreeEnsemble,
    dataset: Dataset,
    sampler: _core.BagSampler,
    spec: ForestSpec,
    context: ExecutionContext,
) -> LeafTargets:
    """Collect each leaf's targets. `dataset` has every sampled row, and `sampler` indexes it."""
    rows = _core.RowSelection(ensemble, dataset.features)
    leaf_targets = pilot_targets = collect_leaf_targets(rows, dataset, sampler, context)
    if not sampler.has_oob_rows:
        # The pool size is selected by out-of-bag coverage, so a small bootstrap forest measures it.
        groups = dataset.find_duplicate_groups(context) if dataset.groups is None else None
        bags = build_bootstrap_config(
            dataset, spec.bags.seed, None, replace=True, duplicate_groups=groups
        )
        pilot_spec = replace(spec, bags=bags)
        ensemble = pilot_spec.fit_trees(dataset, None, range(_PILOT_TREE_COUNT), context)
        sampler = pilot_spec.sampler
        pilot_rows = _core.RowSelection(ensemble, dataset.features)
        pilot_targets = collect_leaf_targets(pilot_rows, dataset, sampler, context)
    pool_size = select_pool_size(ensemble, pilot_targets, dataset, sampler, context)
    return leaf_targets.pool_leaves(rows, pool_size, context)
