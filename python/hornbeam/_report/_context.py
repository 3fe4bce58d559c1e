"""A model and a table, with the cached measurements that the checks and sections share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._data._column import Column
from .._data._duplicates import find_duplicate_groups
from .._data._folds import select_holdout
from .._data._frames import is_scalar
from .._data._indexing import take_rows
from .._data._matrix import EncodedFeature, FeatureList, split_features
from .._data._schema_inference import infer_schema
from .._estimators._log_target import LogTargetRegressor
from .._inspection._evaluate import evaluate
from .._inspection._evaluation_result import EvaluationResult
from .._inspection._importance import ImportanceResult, importance
from .._inspection._labeled_data import read_labeled_data
from .._inspection._model_input import convert_to_floats, get_fitted_state
from .._inspection._redundancy import redundancy
from .._inspection._row_origins import RowsOption
from .._inspection._wrappers._pipeline import PipelineInput
from .._model._offsets import to_offset_argument
from .._preprocessing._time_split import time_split
from .._utils._formatting import format_count, format_value
from .._utils._typing import Array, Codes, Floats
from ._subtables import sample_table

MAX_INSPECTION_ROWS = 10_000
#: The maximum number of float64 values in one rows x classes matrix (64 MB).
MAX_PREDICTED_VALUES = 8_000_000
_MIN_SCORED_ROWS = 2_000
_MAX_PERMUTED_VALUES = 1_000_000
_MAX_IN_SAMPLE_ROWS = 20_000
_MAX_LEADING_COLUMNS = 4
_MAX_REDUNDANCY_COLUMNS = 200
_MAX_REDUNDANCY_ROWS = 5_000


@dataclass(frozen=True)
class ScoringSet:
    """Labeled rows, the model to score on them, and the `rows` argument for `evaluate`."""

    model: Any
    X: Any
    y: Array
    weights: Floats | None
    rows: RowsOption = "new"
    #: The `offset` argument for these rows.
    offset: Any = None
    #: The rows before the steps of a pipeline.
    raw_X: Any = None

    def evaluate(self, max_rows: int | None) -> EvaluationResult:
        options: dict[str, Any] = {"sample_weight": self.weights, "rows": self.rows}
        return evaluate(
            self.model, self.X, self.y, max_rows=max_rows, offset=self.offset, **options
        )

    def get_weights(self, evaluation: EvaluationResult) -> Floats:
        """Return the sample weights of the rows that `evaluation` scored."""
        if self.weights is None:
            return np.ones(len(evaluation.rows))
        return self.weights[evaluation.rows]


class SignificantGroup(NamedTuple):
    """Correlated columns, and the importance of permuting them together."""

    columns: list[Column]
    importance: float
    stderr: float

    @property
    def label(self) -> str:
        others = format_count(len(self.columns) - 1, "correlated column")
        return f"{format_value(self.columns[0].name)} and {others}"


class ReportContext:
    """Computes each measurement on first use. `hornbeam.report` documents the parameters.

    For a `LogTargetRegressor`, `model` is its fitted estimator, and targets are on the log scale.
    For a `pipeline`, `model` and `X` follow its steps, while `schema` has the user's columns.
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        *,
        target: str,
        time: Any = None,
        valid: tuple[Any, ...] | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        rows: RowsOption = "auto",
        pipeline: PipelineInput | None = None,
    ) -> None:
        if time is not None and valid is not None:
            raise ValueError("pass time or valid, not both")
        self.log_target = model if isinstance(model, LogTargetRegressor) else None
        y = self._to_model_scale(y)
        self.model = model if self.log_target is None else self.log_target.estimator_
        self.data = read_labeled_data(self.model, X, y, sample_weight, offset)
        self.classes, self.pipeline = self.data.classes, pipeline
        self.target, self.time, self.groups = target, time, groups
        self.time_name = time if is_scalar(time) else getattr(time, "name", None)
        self.n_rows = len(self.data.y)
        labels = self.data.y if self.classes is None else self.classes[self.data.y]
        weights = None if sample_weight is None else self.data.weights
        offset = to_offset_argument(self.data.offsets)
        self.full_set = ScoringSet(self.model, X, labels, weights, rows, offset, self._get_raw("X"))
        self._valid = valid
        self.schema, self._matrix = self.data.state.schema, self.data.matrix
        if pipeline is not None:
            self.schema, self._matrix = infer_schema(self.get_table(self.full_set))

    def get_table(self, scoring_set: ScoringSet) -> Any:
        """Return the rows of `scoring_set` with the columns of `schema`."""
        if self.pipeline is None:
            return scoring_set.X
        return self.pipeline.mapping.build_table(scoring_set.raw_X, scoring_set.X)

    def get_model_column(self, column: Column) -> Column:
        """Return the first of the model's columns that `column` becomes."""
        if self.pipeline is None:
            return column
        group = self.pipeline.mapping.groups[self.schema.columns.index(column)]
        return self.data.state.schema.columns[group.columns[0]]

    def to_target_units(self, values: Any) -> Floats:
        """Convert predictions or targets from the scale of `model` to the original units."""
        array = np.asarray(values)
        return array if self.log_target is None else self.log_target.from_log(array)

    @property
    def max_scored_rows(self) -> int | None:
        """The row limit that bounds memory with many classes; `None` scores every row."""
        class_count = self.data.n_classes or 1
        if class_count <= 20:
            return None
        return max(_MIN_SCORED_ROWS, MAX_PREDICTED_VALUES // class_count)

    @cached_property
    def out_of_sample(self) -> EvaluationResult:
        """The evaluation on `X`, in which training rows are out of bag or cross-validated."""
        return self.full_set.evaluate(self.max_scored_rows)

    @property
    def is_training_table(self) -> bool:
        return 2 * self.out_of_sample.n_train > len(self.out_of_sample.rows)

    @cached_property
    def has_oob_rows(self) -> bool:
        return self.data.state.create_oob_sampler() is not None

    @cached_property
    def in_sample(self) -> EvaluationResult | None:
        """The evaluation of all trees on the training rows; `None` for new rows."""
        if not self.is_training_table:
            return None
        max_rows = min(_MAX_IN_SAMPLE_ROWS, len(self.out_of_sample.rows))
        return replace(self.full_set, rows="new").evaluate(max_rows)

    @cached_property
    def holdout_split(self) -> tuple[ScoringSet, ScoringSet] | None:
        """The training set and the holdout set that `valid` or `time` defines."""
        if self._valid is not None:
            if self.data.state.has_offset and len(self._valid) < 3:
                raise ValueError("this model has an offset, so valid must be (X, y, offset)")
            X, y, *offset = self._valid
            targets = np.asarray(self._to_model_scale(y))
            holdout_set = ScoringSet(self.model, X, targets, None, "new", *offset)
            return self.full_set, replace(holdout_set, raw_X=(self._get_raw("valid") or [None])[0])
        if self.time is None or not self.is_training_table:
            return None
        _, _, earlier, later = time_split(self.full_set.X, np.arange(self.n_rows), by=self.time)
        return self._refit_on_split(earlier, later)

    @property
    def holdout_set(self) -> ScoringSet | None:
        return None if self.holdout_split is None else self.holdout_split[1]

    @cached_property
    def holdout_evaluation(self) -> EvaluationResult | None:
        return None if self.holdout_set is None else self.holdout_set.evaluate(self.max_scored_rows)

    @property
    def headline(self) -> EvaluationResult:
        """The best available estimate of the score on future rows."""
        return self.holdout_evaluation or self.grouped_evaluation or self.out_of_sample

    @property
    def headline_set(self) -> ScoringSet:
        return self.holdout_set or self.full_set

    @cached_property
    def duplicate_groups(self) -> Codes | None:
        """A group index that duplicate training rows share; `None` if chance explains them."""
        if not self.is_training_table:
            return None
        weights = self.data.weights
        rows = None if weights.all() else np.flatnonzero(weights).astype(np.uint32)
        return find_duplicate_groups(self.data.matrix, self.data.y, rows)

    @cached_property
    def duplicate_count(self) -> int:
        """The number of rows of positive weight that copy an earlier row."""
        if self.duplicate_groups is None:
            return 0
        groups = self.duplicate_groups[self.data.weights > 0]
        return len(groups) - int(groups.max()) - 1

    @cached_property
    def has_user_groups(self) -> bool:
        """Whether `groups` was passed. A fit may also group duplicate rows automatically."""
        fitted_groups = getattr(self.data.state.bags, "groups", None)
        if self.groups is not None or fitted_groups is None:
            return self.groups is not None
        return self.duplicate_groups is None or self.duplicate_groups.max() != fitted_groups.max()

    @cached_property
    def grouped_set(self) -> ScoringSet | None:
        """A refit whose bags keep duplicate rows together, if the model's bags separate them."""
        bags, full = self.data.state.bags, self.full_set
        if bags is None or bags.groups is not None or bags.n_rows != self.n_rows:
            return None
        if not self.has_oob_rows or self.duplicate_groups is None:
            return None
        model = clone(self.model).fit(full.X, full.y, full.weights, groups=self.duplicate_groups)
        return replace(full, model=model, rows="train")

    @cached_property
    def grouped_evaluation(self) -> EvaluationResult | None:
        return None if self.grouped_set is None else self.grouped_set.evaluate(self.max_scored_rows)

    @cached_property
    def inspection_set(self) -> ScoringSet:
        """The rows for importance and the score curve, which need no cross-validation."""
        if self.has_oob_rows or not self.is_training_table:
            weights = self.data.weights * self._mark_first_occurrences()
            return replace(self.grouped_set or self.full_set, weights=weights)
        if self.holdout_set is not None:
            return self.holdout_set
        rows = np.flatnonzero(self.data.weights > 0)
        groups = self.duplicate_groups if self.groups is None else np.asarray(self.groups)
        is_held_out = select_holdout(
            len(rows),
            0.2,
            labels=None if self.classes is None else self.data.y[rows],
            groups=None if groups is None else groups[rows],
        )
        test_rows = rows[is_held_out & self._mark_first_occurrences()[rows]]
        return self._refit_on_split(rows[~is_held_out], test_rows)[1]

    @cached_property
    def importance(self) -> ImportanceResult:
        return self._compute_importance(None)

    def _compute_importance(self, groups: Any) -> ImportanceResult:
        if self.pipeline is not None:
            groups = self.pipeline.mapping.resolve_groups(groups)
        scoring_set = self.inspection_set
        row_budget = _MAX_PERMUTED_VALUES // len(self.schema)
        max_rows = int(np.clip(row_budget, _MIN_SCORED_ROWS, MAX_INSPECTION_ROWS))
        return importance(
            scoring_set.model,
            scoring_set.X,
            scoring_set.y,
            feature_groups=groups,
            n_repeats=int(np.clip(max_rows // len(scoring_set.y), 1, 3)),
            max_rows=min(max_rows, self.max_scored_rows or max_rows),
            sample_weight=scoring_set.weights,
            offset=scoring_set.offset,
            rows=scoring_set.rows,
        )

    @cached_property
    def ranked_columns(self) -> list[Column]:
        """All columns, in descending order of permutation importance."""
        columns_by_name = {column.name: column for column in self.schema}
        return [columns_by_name[name] for name in self.importance.feature]

    @cached_property
    def significant_columns(self) -> list[Column]:
        """The `ranked_columns` whose importance is statistically significant."""
        names = set(self.importance.significant_features or ())
        return [column for column in self.ranked_columns if column.name in names]

    @cached_property
    def redundant_groups(self) -> list[tuple[list[Column], float]]:
        """Each cluster of correlated columns by importance, and its mean absolute correlation."""
        columns = self.ranked_columns[:_MAX_REDUNDANCY_COLUMNS]
        if len(columns) < 2:
            return []
        table, categorical = sample_table(self.encoded_columns, columns, _MAX_REDUNDANCY_ROWS)
        result, groups = redundancy(table, categorical_features=categorical), []
        for names in (cluster for cluster in result.clusters if len(cluster) > 1):
            indices = [result.features.index(name) for name in names]
            correlations = np.abs(result.correlation[np.ix_(indices, indices)])
            mean = float(correlations[np.triu_indices(len(indices), 1)].mean())
            groups.append(([columns[index] for index in indices], mean))
        return groups

    @cached_property
    def significant_groups(self) -> list[SignificantGroup]:
        """The `redundant_groups` that are significant only when they are permuted as a whole."""
        significant = set(self.significant_columns)
        groups = {
            columns[0].name: columns
            for columns, _ in self.redundant_groups
            if significant.isdisjoint(columns)
        }
        if not groups:
            return []
        result = self._compute_importance(
            {name: [column.name for column in columns] for name, columns in groups.items()}
        )
        names = set(result.significant_features or ()) & groups.keys()
        rows = zip(result.feature, result.importance, result.stderr, strict=True)
        return [SignificantGroup(groups[name], *values) for name, *values in rows if name in names]

    @cached_property
    def influential_columns(self) -> list[Column]:
        """The `significant_columns` and each significant group's first column, by importance."""
        importances = dict(zip(self.ranked_columns, self.importance.importance, strict=True))
        values = {column: importances[column] for column in self.significant_columns}
        values |= {group.columns[0]: group.importance for group in self.significant_groups}
        return sorted(values, key=values.__getitem__, reverse=True)

    @cached_property
    def leading_columns(self) -> list[Column]:
        """The first `significant_columns` with at least 5% of the largest importance."""
        importances = dict(zip(self.ranked_columns, self.importance.importance, strict=True))
        columns = self.significant_columns[:_MAX_LEADING_COLUMNS]
        threshold = 0.05 * max((importances[column] for column in columns), default=0)
        return [column for column in columns if importances[column] >= threshold]

    @cached_property
    def encoded_columns(self) -> dict[Column, EncodedFeature]:
        return self.map_columns_to_features(split_features(self._matrix))

    def map_columns_to_features(self, features: FeatureList) -> dict[Column, EncodedFeature]:
        """Return each column's first feature: numbers, category codes, elapsed time or length."""
        pairs = zip(self.schema, self.schema.feature_offsets, strict=False)
        return {column: features[offset] for column, offset in pairs}

    @cached_property
    def table_columns(self) -> dict[Column, EncodedFeature]:
        """As `encoded_columns`, but a text column has its strings, for an auxiliary model."""
        return self.encoded_columns | self.read_text_columns(self.get_table(self.full_set))

    def read_text_columns(self, X: Any) -> dict[Column, EncodedFeature]:
        texts = self.schema._read_texts(X, self.model)
        return {self.schema.columns[index]: (strings, None) for index, strings in texts.items()}

    def get_values(self, column: Column) -> Floats:
        """Return the encoded `column` as floats, with NaN for missing values."""
        return convert_to_floats(column, self.encoded_columns[column])

    def _mark_first_occurrences(self) -> Array:
        """Return a mask that excludes later duplicates, which would shrink standard errors."""
        is_first = self.data.weights > 0
        if self.duplicate_groups is not None and not self.has_user_groups:
            rows, is_first = np.flatnonzero(is_first), np.zeros(self.n_rows, bool)
            is_first[rows[np.unique(self.duplicate_groups[rows], return_index=True)[1]]] = True
        return is_first

    def _get_raw(self, argument: str) -> Any:
        return None if self.pipeline is None else self.pipeline.raw_arguments[argument]

    def _to_model_scale(self, y: Any) -> Any:
        return y if self.log_target is None else self.log_target.to_log(y)

    def _refit_on_split(self, train_rows: Array, test_rows: Array) -> tuple[ScoringSet, ScoringSet]:
        """Fit a clone of the model on `train_rows`, and return it with each set of rows."""
        full = self.full_set

        def select_rows(rows: Array) -> tuple[Any, Array, Floats | None]:
            weights = None if full.weights is None else full.weights[rows]
            return take_rows(full.X, rows), full.y[rows], weights

        options = {} if self.groups is None else {"groups": take_rows(self.groups, train_rows)}
        options |= self.data.get_offset_argument(train_rows)
        model = clone(self.model).fit(*select_rows(train_rows), **options)

        def create_set(rows: Array, option: RowsOption) -> ScoringSet:
            offset = to_offset_argument(self.data.get_offsets(rows, get_fitted_state(model)))
            raw_X = None if full.raw_X is None else take_rows(full.raw_X, rows)
            return ScoringSet(model, *select_rows(rows), option, offset, raw_X)

        return create_set(train_rows, "train"), create_set(test_rows, "new")
