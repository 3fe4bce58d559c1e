"""Exports a model as an ONNX graph with a float64 `TreeEnsemble` operator."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from typing import Any, assert_never

import numpy as np
import onnx
from onnx import TensorProto

from .._data._targets import split_by_output
from .._utils._memory import check_memory
from .._utils._typing import Array, Floats
from ._arrays import (
    SIZE_ADVICE,
    ExportModel,
    ExportTree,
    FixedLink,
    Link,
    Mean,
    PowerLink,
    Sum,
    WeightedMean,
)
from ._onnx_columns import add_column_inputs
from ._onnx_graph import GraphBuilder

_MAX_MODEL_BYTES = 2**31 - 1
# A lower bound on the serialized size of one split and one leaf.
_BYTES_PER_SPLIT = 30
# Arrays, Python lists and protocol buffers each hold a copy while the graph is built.
_PEAK_BYTES_PER_NODE = 250
_PEAK_TABLE_COPIES = 6


def export_onnx(
    model: ExportModel, dtype: Any, inputs: str, log_offset: int | None
) -> onnx.ModelProto:
    """Export `model` with an input `X` of this `dtype`, or with an input for each column.

    `log_offset` is the `offset_` of a `LogTargetRegressor`, whose transform the graph inverts.
    """
    state, graph = model.state, GraphBuilder()
    lookups = model.encoder.lookups if inputs == "columns" else ()
    lookup_bytes = sum(lookup.nbytes for _, lookup in lookups)
    _check_size(state.ensemble.n_nodes // 2 * _BYTES_PER_SPLIT + lookup_bytes)
    model.check_memory(node_bytes=_PEAK_BYTES_PER_NODE, value_copies=0)
    if inputs == "columns":
        output_names = {"prediction"} if state.classes is None else {"label", "probabilities"}
        graph.features = add_column_inputs(graph, model.encoder, output_names)
    else:
        graph.features = graph.add_input("X", dtype, model.n_features)
    if dtype != np.float64:
        graph.features = graph.add_node("Cast", graph.features, to=TensorProto.DOUBLE)
    match model.aggregation:
        case Mean() | WeightedMean():
            scores = _add_mean(graph, model)
        case Sum():
            scores = _add_sum(graph, model, model.aggregation)
        case _:
            assert_never(model.aggregation)
    result = _add_link(graph, scores, model.link)
    if log_offset is not None:
        result = _add_link(graph, result, FixedLink.LOG)
        result = graph.add_node("Sub", result, np.array(float(log_offset)))
        result = _add_link(graph, result, FixedLink.NON_NEGATIVE)
    if state.classes is None:
        graph.add_output(
            "prediction", result, np.float64, *[state.n_outputs] * (state.n_outputs > 1)
        )
    else:
        _add_class_outputs(graph, result, split_by_output(state.classes, state.class_counts))
    return graph.build_model()


def _add_mean(graph: GraphBuilder, model: ExportModel) -> str:
    if model.state.ensemble.output_width == 1:
        sums = _add_tree_ensemble(
            graph, ((tree, 0, tree.value[:, 0, 0]) for tree in model.iter_trees()), 1
        )
    else:
        sums = _add_vector_sums(graph, model)
    return graph.add_node("Div", sums, np.array(float(model.state.ensemble.n_trees)))


def _add_sum(graph: GraphBuilder, model: ExportModel, aggregation: Sum) -> str:
    """An output without trees has a score of 0, as the first class of a logistic link does."""
    base_scores = np.array(aggregation.base_scores)
    base_scores[: aggregation.output_indices[0]] = 0.0
    pairs = zip(model.iter_trees(), cycle(aggregation.output_indices))
    trees = ((tree, output, tree.value[:, 0, 0]) for tree, output in pairs)
    return graph.add_node("Add", _add_tree_ensemble(graph, trees, len(base_scores)), base_scores)


def _add_link(graph: GraphBuilder, scores: str, link: Link) -> str:
    match link:
        case FixedLink.IDENTITY:
            return scores
        case FixedLink.NON_NEGATIVE:
            return graph.add_node("Max", scores, np.array(0.0))
        case FixedLink.LOG:
            return graph.add_node("Exp", scores)
        # The logistic function of a score is the softmax of 0 and that score.
        case FixedLink.LOGISTIC | FixedLink.SOFTMAX:
            return graph.add_node("Softmax", scores, axis=1)
        case PowerLink(exponent, floor, offsets):
            logs = graph.add_node("Log", graph.add_node("Add", scores, np.array(floor)))
            scaled = graph.add_node("Mul", logs, np.array(exponent))
            logits = graph.add_node("Add", scaled, np.array(offsets))
            return graph.add_node("Softmax", logits, axis=1)
        case _:
            assert_never(link)


def _add_tree_ensemble(
    graph: GraphBuilder, trees: Iterable[tuple[ExportTree, int, Floats]], n_targets: int
) -> str:
    """Add a `TreeEnsemble` node whose output has the shape `(n_rows, n_targets)`.

    Each item of `trees` is a tree, the index of the target that it adds to, and its node values.
    """
    chunks: dict[str, list[Any]] = defaultdict(list)
    n_splits = n_leaves = 0
    for tree, target, node_values in trees:
        is_leaf = tree.left < 0
        # Splits and leaves have separate id sequences.
        ids = np.where(is_leaf, is_leaf.cumsum() + n_leaves, (~is_leaf).cumsum() + n_splits) - 1
        splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
        left, right = tree.left[splits], tree.left[splits] + 1
        if len(splits) == 0:  # A single leaf is written as a split with that leaf as both children.
            splits = left = right = leaves
        tree_attributes = {
            "tree_roots": [n_splits],
            "nodes_featureids": tree.feature[splits].clip(0),
            "nodes_splits": np.where(is_leaf[splits], 0.0, tree.threshold[splits]),
            "nodes_modes": np.zeros(len(splits), np.uint8),
            "nodes_missing_value_tracks_true": tree.missing_left[splits].astype(np.int64),
            "nodes_truenodeids": ids[left],
            "nodes_trueleafs": is_leaf[left].astype(np.int64),
            "nodes_falsenodeids": ids[right],
            "nodes_falseleafs": is_leaf[right].astype(np.int64),
            "leaf_targetids": np.full(len(leaves), target),
            "leaf_weights": node_values[leaves],
        }
        for name, values in tree_attributes.items():
            chunks[name].append(values)
        n_splits, n_leaves = n_splits + len(splits), n_leaves + len(leaves)
    attributes = {name: np.concatenate(values) for name, values in chunks.items()}
    return graph.add_node("TreeEnsemble", graph.features, n_targets=n_targets, **attributes)


def _add_class_outputs(graph: GraphBuilder, probabilities: str, classes: list[Array]) -> None:
    """`classes` has each output's labels. `probabilities` is padded to the largest class count."""
    n_outputs, max_classes = len(classes), max(map(len, classes))
    labels = np.concatenate(classes)
    if labels.dtype.kind == "O":
        labels = np.array(labels.tolist())
    if labels.dtype.kind not in "biuf":
        labels = np.array(list(map(str, labels)), dtype=object)
    by_output = graph.add_node("Reshape", probabilities, np.array([-1, n_outputs, max_classes]))
    class_indices = graph.add_node("ArgMax", by_output, axis=2, keepdims=0)
    label_indices = graph.add_node("Add", class_indices, np.cumsum([0, *map(len, classes[:-1])]))
    output_shape = [n_outputs] * (n_outputs > 1)
    graph.add_output(
        "label", graph.add_node("Gather", labels, label_indices), labels.dtype, *output_shape
    )
    graph.add_output("probabilities", by_output, np.float64, *output_shape, max_classes)


def _add_vector_sums(graph: GraphBuilder, model: ExportModel) -> str:
    """Sum vector-valued leaves. An ONNX leaf is a scalar, so it indexes a table of the vectors."""
    tables: list[Floats] = []

    def iter_indexed_trees() -> Iterable[tuple[ExportTree, int, Floats]]:
        n_rows = 0
        for index, tree in enumerate(model.iter_trees()):
            is_leaf, table_indices = tree.left < 0, np.zeros(len(tree.left))
            vectors = tree.value[is_leaf].reshape(is_leaf.sum(), -1)
            as_bytes = vectors.view(np.dtype((np.void, vectors[0].nbytes))).ravel()
            _, unique_indices, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
            table_indices[is_leaf] = inverse + n_rows
            tables.append(vectors[unique_indices])
            n_rows += len(unique_indices)
            _check_size(
                model.state.ensemble.n_nodes // 2 * _BYTES_PER_SPLIT + n_rows * vectors[0].nbytes
            )
            check_memory(
                _PEAK_TABLE_COPIES * n_rows * vectors[0].nbytes,
                f"an ONNX table of {n_rows:,} or more leaves with {vectors.shape[1]:,} values each",
                SIZE_ADVICE,
            )
            yield tree, index, table_indices

    leaf_values = _add_tree_ensemble(graph, iter_indexed_trees(), model.state.ensemble.n_trees)
    indices = graph.add_node("Cast", leaf_values, to=TensorProto.INT64)
    vectors = graph.add_node("Gather", np.concatenate(tables), indices)
    return graph.add_node("ReduceSum", vectors, np.array([1]), keepdims=0)


def _check_size(n_bytes: int) -> None:
    if n_bytes > _MAX_MODEL_BYTES:
        raise ValueError(
            "this model exceeds the 2 GB limit of an ONNX file. Use fewer or smaller "
            "trees, or to_treelite()."
        )
