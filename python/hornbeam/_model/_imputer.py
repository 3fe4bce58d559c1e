"""The fitted state of `ForestImputer`, and the imputation of an encoded matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from .. import _core
from .._data._schema import Schema
from .._serialization._records import Storable, StoredAs
from .._utils._execution import ExecutionContext, iterate_with_progress
from .._utils._typing import Floats
from ._imputed_values import ValueFormat
from ._imputer_layout import Mask, MatrixLayout
from ._kind import ModelKind

# Further passes feed the forests their own predictions, which does not lower the error.
_REFINEMENT_PASS_COUNT = 2


@dataclass(frozen=True, eq=False)
class ColumnModel(Storable, stored_as="ImputerColumn"):
    """The forests that predict one column from the others."""

    #: Fitted on incomplete rows. It starts the imputation of a row with several missing values.
    initial_forest: Annotated[_core.TreeEnsemble, StoredAs("initial_forest")]
    final_forest: Annotated[_core.TreeEnsemble, StoredAs("final_forest")]
    #: Whether `final_forest` reads the other columns after their imputation, or with their NaN.
    reads_imputed_values: Annotated[bool, StoredAs("reads_imputed_values")]


@dataclass(frozen=True, eq=False)
class ImputerKind(ModelKind, stored_as="ImputerKind"):
    """The whole fitted state of an imputer, which has no single ensemble."""

    model_name: ClassVar[str] = "an imputer"
    prediction_name: ClassVar[str] = "imputed value"
    operations: ClassVar[frozenset[str]] = frozenset({"transform"})

    layout: Annotated[MatrixLayout, StoredAs("layout")]
    #: One for each column.
    formats: Annotated[list[ValueFormat], StoredAs("formats")]
    #: By column index, for each of `list_predicted_columns`.
    models: Annotated[dict[int, ColumnModel], StoredAs("models")]
    oob_errors: Annotated[Floats, StoredAs("oob_errors")]
    n_iter: Annotated[int, StoredAs("n_iter")]

    def impute_matrix(self, matrix: Floats, is_missing: Mask, context: ExecutionContext) -> None:
        """Overwrite the missing values of the result of `build_matrix` with predictions."""
        # A row with one missing value needs only one prediction, by the final forest.
        missing_counts = is_missing[:, list(self.models)].sum(axis=1, keepdims=True)
        is_coupled = is_missing & (missing_counts > 1)
        iterated = [column for column, model in self.models.items() if model.reads_imputed_values]
        inner_context = ExecutionContext(context.n_jobs)
        forests = {
            column: model.initial_forest if model.reads_imputed_values else model.final_forest
            for column, model in self.models.items()
        }
        is_initial = is_missing.copy()
        is_initial[:, iterated] = is_coupled[:, iterated]
        impute_initial_values(matrix, is_initial, self.layout, forests, inner_context)
        masks = [*[is_coupled] * (_REFINEMENT_PASS_COUNT - 1), is_missing]
        columns = sort_by_missing_rate(iterated, self.formats)
        steps = [(column, mask[:, column]) for mask in masks for column in columns]
        for column, mask in iterate_with_progress(steps, context):
            if (rows := np.flatnonzero(mask)).size:
                forest, feature = self.models[column].final_forest, self.layout.offsets[column]
                matrix[rows, feature] = predict_feature(forest, matrix[rows], inner_context)

    def _load_state(self, state: dict[str, Any]) -> None:
        super()._load_state(state)
        layout, schema = self.layout, self.layout.schema
        if not (
            len(self.formats) == len(self.oob_errors) == len(schema)
            and sorted(self.models) == list_predicted_columns(schema)
        ):
            raise ValueError("its imputer does not have one model for each column")
        for column, model in self.models.items():
            codes = layout.category_codes[column]
            n_classes = None if codes is None else codes.size
            if any(
                (forest.n_features, forest.n_classes, forest.output_width)
                != (len(layout.feature_indices), n_classes, n_classes or 1)
                for forest in (model.initial_forest, model.final_forest)
            ):
                name = schema.columns[column].name
                raise ValueError(f"its forests do not match the column {name!r}")


def sort_by_missing_rate(columns: Iterable[int], formats: Sequence[ValueFormat]) -> list[int]:
    """Return `columns` in missForest's order, by the missing rate in training."""
    return sorted(columns, key=lambda column: (formats[column].missing_rate, column))


def list_predicted_columns(schema: Schema) -> list[int]:
    """Return the indices of the columns that have forests, which are all but free text."""
    return [index for index, column in enumerate(schema) if column.kind != "text"]


def impute_initial_values(
    matrix: Floats,
    is_missing: Mask,
    layout: MatrixLayout,
    forests: dict[int, _core.TreeEnsemble],
    context: ExecutionContext,
) -> None:
    """Impute `matrix` in place from its observed values alone. `forests` are by column index."""
    updates = [
        (rows, layout.offsets[column], predict_feature(forest, matrix[rows], context))
        for column, forest in forests.items()
        if (rows := np.flatnonzero(is_missing[:, column])).size
    ]
    for rows, feature, predictions in updates:
        matrix[rows, feature] = predictions


def predict_feature(forest: _core.TreeEnsemble, rows: Floats, context: ExecutionContext) -> Floats:
    """Return the predicted number, or category index, of each row."""
    if forest.n_classes is None:
        return forest.predict(rows, context)
    return forest.predict_classes(rows, context).astype(np.float64)
