"""One fitted model of a weighted ensemble, on the ensemble's additive scale.

That scale is the target's for regression, log-odds for two classes and softmax scores for more.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from ... import _core
from ..._data._matrix import FeatureMatrix
from ..._serialization._records import Storable, StoredAs
from ..._utils._execution import ExecutionContext
from ..._utils._typing import Array, Floats
from ._generators import FeatureGenerator
from ._kernel import KernelModel

# Added to a forest's probabilities before the logarithm, in units of `1 / n_classes`.
_PROBABILITY_FLOOR = 0.02


@dataclass(frozen=True, eq=False)
class Component(Storable, stored_as="Component"):
    """Trees, which may read generated features, plus the kernel model that they correct."""

    trees: Annotated[_core.TreeEnsemble, StoredAs("trees")]
    generator: Annotated[FeatureGenerator | None, StoredAs("generator")] = None
    kernel: Annotated[KernelModel | None, StoredAs("kernel")] = None

    def predict_scores(self, matrix: FeatureMatrix, context: ExecutionContext) -> Floats:
        """Return `(n_rows, n_outputs)` scores."""
        extended = matrix if self.generator is None else self.generator.extend_matrix(matrix)
        if self._link == "non_negative":  # As in the core's explanations, these are clipped.
            scores = self.trees.predict(extended, context)
        else:
            scores = _core.predict_scores(self.trees, extended, context)
        scores = scores.reshape(-1, self.trees.output_width)
        if self.kernel is not None:
            scores += self.kernel.predict(matrix)
        return self._convert_scores(scores)

    def create_tree_explainer(self, groups: Array) -> _core.Explainer:
        """Each generated feature is a group of its own, after the `groups` of the others."""
        generated = groups.max() + 1 + np.arange(self.trees.n_features - len(groups))
        return _core.Explainer(self.trees, [*groups.tolist(), *generated.tolist()])

    def compute_contributions(
        self,
        explainer: _core.Explainer,
        groups: Array,
        matrix: FeatureMatrix,
        uses_shap: bool,
        context: ExecutionContext,
    ) -> tuple[Floats, Floats]:
        """Return the base scores and the `(n_rows, n_groups, n_outputs)` contributions."""
        extended = matrix if self.generator is None else self.generator.extend_matrix(matrix)
        base, values, _ = explainer.compute_contributions(extended, None, uses_shap, context)
        values = self._attribute_to_inputs(values, groups)
        if self.kernel is not None:
            kernel_base, by_input = self.kernel.compute_contributions(matrix)
            np.add.at(values, (slice(None), groups[self.kernel.inputs.features.indices]), by_input)
            base = base + kernel_base
        if self._link in ("log", None):
            scores, base = map(self._convert_scores, (base + values.sum(axis=1), base))
            values = rescale_contributions(values, scores - base)
        return base, values

    def compute_importances(self, feature_count: int, context: ExecutionContext) -> Floats:
        """Return each feature's fraction of the impurity decrease, or of the kernel's precision."""
        if self.kernel is not None:
            indices, precisions = self.kernel.inputs.features.indices, self.kernel.precisions
            return np.bincount(indices, precisions / precisions.sum(), feature_count).astype(float)
        importances = self.trees.compute_impurity_importances(context)
        by_feature = self._attribute_to_inputs(importances[None, :, None], np.arange(feature_count))
        return by_feature[0, :, 0]

    def has_shape(self, feature_count: int, output_width: int) -> bool:
        """Return whether the parts read `feature_count` features and have `output_width` scores."""
        subsets, generated_count = [], 0
        if (generator := self.generator) is not None:
            subsets, generated_count = [generator.inputs], len(generator.attribution)
        if (kernel := self.kernel) is not None:
            subsets.append(kernel.inputs.features)
        return (
            self.trees.n_features == feature_count + generated_count
            and self.trees.output_width == output_width
            and (kernel is None or kernel.intercepts.shape == (output_width,))
            and all((subset.indices < feature_count).all() for subset in subsets)
        )

    @cached_property
    def _link(self) -> str | None:
        """The link of a booster; `None` for a forest."""
        aggregation = _core.get_aggregation_json(self.trees)
        return None if aggregation is None else str(json.loads(aggregation)["link"])

    def _convert_scores(self, scores: Floats) -> Floats:
        """Convert from the scale on which the trees are additive to that of the ensemble."""
        if self._link == "log":
            return np.asarray(np.exp(scores))
        if self._link is not None or (class_count := self.trees.n_classes) is None:
            return scores
        logs = np.log(scores + _PROBABILITY_FLOOR / class_count)
        return np.asarray(logs - logs[..., ::-1] if class_count == 2 else logs)

    def _attribute_to_inputs(self, values: Floats, groups: Array) -> Floats:
        """Move the `values` of the generated features, on axis 1, to the groups of their inputs."""
        if self.generator is None:
            return values
        own, generated = np.split(values, [groups.max() + 1], axis=1)
        by_input = np.einsum("rgo,gi->rio", generated, self.generator.attribution)
        np.add.at(own, (slice(None), groups[self.generator.inputs.indices]), by_input)
        return own


def rescale_contributions(values: Floats, totals: Floats) -> Floats:
    """Scale `(n_rows, n_groups, n_outputs)` values, so that they sum to `totals` on axis 1."""
    sums = values.sum(axis=1)
    # Where the values cancel, the ratio would be one of two rounding errors.
    is_nonzero = np.abs(sums) > 1e-13 * np.abs(values).sum(axis=1)
    return values * np.divide(totals, sums, out=np.ones_like(sums), where=is_nonzero)[:, None]
