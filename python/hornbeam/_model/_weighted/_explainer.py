"""Additive explanations of a weighted ensemble: the weighted sum of its components'."""

from typing import TYPE_CHECKING

import numpy as np

from ... import _core
from ..._data._matrix import FeatureMatrix, count_rows
from ..._utils._execution import ExecutionContext, iterate_with_progress
from ..._utils._memory import check_memory
from ..._utils._typing import Codes, Floats
from ._component import rescale_contributions
from ._ensemble import WeightedEnsemble
from ._rows import take_matrix_rows

if TYPE_CHECKING:
    _ExplainerBase = _core.Explainer
else:
    _ExplainerBase = object


class WeightedExplainer(_ExplainerBase):  # type: ignore[misc]
    """The counterpart of the core's `Explainer`."""

    def __init__(self, ensemble: WeightedEnsemble, feature_groups: list[int]) -> None:
        self._ensemble, self._groups = ensemble, np.array(feature_groups)
        self._terms = [
            (weight, component, component.create_tree_explainer(self._groups))
            for weight, component in ensemble.terms
        ]

    def compute_contributions(
        self, matrix: FeatureMatrix, rows: Codes | None, shap: bool, context: ExecutionContext
    ) -> tuple[Floats, Floats, Floats]:
        ensemble, matrix = self._ensemble, take_matrix_rows(matrix, rows)
        shape = (count_rows(matrix), int(self._groups.max()) + 1, ensemble.output_width)
        check_memory(24 * shape[0] * shape[1] * shape[2], "the contributions", "Pass fewer rows.")
        base, values = ensemble.intercepts.copy(), np.zeros(shape)
        quiet = ExecutionContext(context.n_jobs)
        for weight, component, explainer in iterate_with_progress(self._terms, context):
            own_base, own_values = component.compute_contributions(
                explainer, self._groups, matrix, shap, quiet
            )
            base += weight * own_base
            values += weight * own_values
        scores = base + values.sum(axis=1)
        if ensemble.link == "non_negative":
            base, scores = np.maximum(base, 0), np.maximum(scores, 0)
            values = rescale_contributions(values, scores - base)
        return base, values, scores[:, 0] if ensemble.n_classes is None else scores


def create_explainer(ensemble: _core.TreeEnsemble, feature_groups: list[int]) -> _core.Explainer:
    if isinstance(ensemble, WeightedEnsemble):
        return WeightedExplainer(ensemble, feature_groups)
    return _core.Explainer(ensemble, feature_groups)
