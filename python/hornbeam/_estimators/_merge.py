"""Merges forests that were fitted separately."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from sklearn.base import clone

from .. import _core
from .._data._schema_merge import map_to_merged_schema, merge_schemas
from .._data._targets import merge_classes, split_by_output
from .._model._fingerprint import ShardFingerprint, TrainingFingerprint
from .._model._model_support import check_model_operation
from .._model._state import ForestState
from .._utils._execution import ExecutionContext
from .._utils._typing import Array
from ._bagging import BaseForest
from ._base import BaseTreeModel
from ._warm_start import merge_fingerprints


def merge[Forest: BaseForest](forests: Iterable[Forest]) -> Forest:
    """Merge forests that were fitted separately into one forest.

    Their rows, categories, date ranges and classes may differ: each tree's predictions are
    preserved.

    Parameters
    ----------
    forests : iterable of random forests or extra trees
        Fitted forests of one class and criterion, with the same columns.

    Returns
    -------
    estimator
        A forest with all the trees in order, and the parameters of the first forest. It has no
        out-of-bag results, prediction intervals, prediction sets or quantiles.

    Examples
    --------
    >>> import hornbeam as hb
    >>> cats = hb.RandomForestClassifier(3).fit([[0]], ["cat"])
    >>> dogs = hb.RandomForestClassifier(1).fit([[1]], ["dog"])
    >>> hb.merge([cats, dogs]).predict_proba([[0]])
    array([[0.75, 0.25]])
    """
    if isinstance(forests, BaseTreeModel):
        raise TypeError("merge takes a list of forests, not a single one")
    models = list(forests)
    states = _get_compatible_states(models)
    schema = merge_schemas([state.schema for state in states])
    classes, class_counts = merge_classes([(state.classes, state.class_counts) for state in states])
    members = [
        (
            state.ensemble,
            *map_to_merged_schema(state.schema, schema),
            _map_output_indices(state, classes, class_counts),
        )
        for state in states
    ]
    output_width = states[0].ensemble.output_width if classes is None else len(classes)
    ensemble = _core.merge_forests(
        members, schema.category_counts, output_width, ExecutionContext(models[0].n_jobs)
    )
    # Row hashes are computed from encoded values, so they stay valid only if the encoding does.
    has_same_encoding = all(
        _core.have_same_key_encodings(state.ensemble, ensemble)
        and feature_indices == list(range(ensemble.n_features))
        and (classes is None or output_indices == list(range(len(output_indices))))
        for state, (_, feature_indices, _, output_indices) in zip(states, members, strict=True)
    )
    merged: Forest = clone(models[0]).set_params(n_estimators=ensemble.n_trees)
    merged._state = ForestState(
        schema,
        ensemble,
        classes,
        fingerprint=_merge_all_fingerprints(states) if has_same_encoding else None,
        class_counts=class_counts,
        shards=_collect_shards(states),
    )
    return merged


def _collect_shards(states: list[ForestState]) -> tuple[ShardFingerprint, ...]:
    """Return the fingerprint of each forest, or `()` if any forest lacks one."""
    shards: list[ShardFingerprint] = []
    for state in states:
        if state.shards:
            shards += state.shards
        elif state.fingerprint is not None:
            single_leaf = _core.prune_ensemble(
                state.ensemble.select_tree(0), sys.float_info.max, "impurity", ExecutionContext(1)
            )
            shards.append(
                ShardFingerprint(state.schema, single_leaf, state.classes, state.fingerprint)
            )
        else:
            return ()
    return tuple(shards)


def _get_compatible_states(models: Sequence[BaseForest]) -> list[ForestState]:
    if not models:
        raise ValueError("merge requires at least one forest")
    for model in models:
        check_model_operation(model, "merge")
        if not isinstance(model, BaseForest):
            raise TypeError(
                f"merge takes random forests or extra trees, not {type(model).__name__}"
            )
        if model._stored_as != models[0]._stored_as:
            class_names = f"{type(models[0]).__name__} with {type(model).__name__}"
            raise ValueError(f"merge takes forests of one class; it cannot join {class_names}")
    states = [model._get_state() for model in models]
    if len({state.n_outputs for state in states}) > 1:
        raise ValueError("the forests predict different numbers of outputs")
    fit_keys = [
        (state.bags.seed, state.fingerprint.hashes.tobytes())
        for state in states
        if state.bags and state.fingerprint
    ]
    if len(set(fit_keys)) < len(fit_keys):
        message = "some of the forests had the same rows and random_state, so their trees repeat"
        warnings.warn(message, stacklevel=3)
    return states


def _map_output_indices(
    state: ForestState, classes: Array | None, class_counts: tuple[int, ...] | None
) -> list[int]:
    """Return the index in the merged leaf values of each of the leaf values of `state`."""
    if state.classes is None or classes is None:
        return list(range(state.ensemble.output_width))
    indices, start = [], 0
    classes_by_output = split_by_output(state.classes, state.class_counts)
    for labels, merged_labels in zip(
        classes_by_output, split_by_output(classes, class_counts), strict=True
    ):
        indices += (start + np.searchsorted(merged_labels, labels)).tolist()
        start += len(merged_labels)
    return indices


def _merge_all_fingerprints(states: list[ForestState]) -> TrainingFingerprint | None:
    fingerprints = [state.fingerprint for state in states]
    if (
        len(
            {
                None if fingerprint is None else fingerprint.prior.shape
                for fingerprint in fingerprints
            }
        )
        > 1
    ):
        return None
    return reduce(
        lambda previous, current: current and merge_fingerprints(previous, current), fingerprints
    )
