"""The training data of a `fit`, validated and encoded once for any number of models."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from .. import _core
from .._utils._execution import ExecutionContext
from .._utils._memory import check_memory
from .._utils._typing import Array, Codes, Floats
from ._base_dataset import BaseDataset
from ._class_weight import ClassWeight, compute_row_class_weights
from ._duplicates import DuplicateDetector, create_detector
from ._extreme_rows import find_extreme_integer_rows, find_extreme_target_rows, has_large_integers
from ._factorize import encode_groups
from ._matrix import EncodedFeature, FeatureList, count_rows, replace_features
from ._row_subset import RowSubset
from ._schema import Schema
from ._schema_inference import infer_schema
from ._targets import OutputMode, convert_sample_weight, encode_targets, split_by_output

# A larger dataset is likely to be subsampled, so its targets are not copied only for validation.
_MAX_EAGER_TARGET_ROWS = 1 << 20
# Targets below this magnitude pass the core's validation.
_MAX_SAFE_TARGET = 1e300


class Dataset(BaseDataset):
    """Encoded features, targets, weights and groups in memory.

    `y` holds regression targets or indices into `classes`, with one column per output if there are
    several. `weights` is the user's `sample_weight`, which scores use. `fit_weights` also includes
    `class_weight`, and is what trees are fitted with.
    """

    def __init__(
        self,
        schema: Schema,
        classes: Array | None,
        class_counts: tuple[int, ...] | None,
        rows: RowSubset,
        groups: Codes | None = None,
    ) -> None:
        """Wrap arrays that are already encoded, and validate the targets and fit weights."""
        n_outputs = 1 if rows.y.ndim == 1 else rows.y.shape[1]
        super().__init__(
            schema, classes, class_counts, count_rows(rows.features), groups, n_outputs
        )
        self.features, self.y, self.weights = rows.features, rows.y, rows.weights
        self._overrides = dict(rows.overrides)
        self._ranked_matrix: _core.RankedMatrix | None = None
        self._row_hashes: _core.RowHashes | None = None
        # A tuple of the cached result, which may itself be `None`.
        self._duplicate_groups: tuple[Codes | None] | None = None
        self._set_fit_weights(rows.fit_weights)

    @classmethod
    def from_table(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        *,
        classify: bool,
        categorical_features: Any = "from_dtype",
        text_features: Any = "auto",
        n_jobs: int | None = None,
        outputs: OutputMode = "one",
        reference: tuple[Schema, object] | None = None,
    ) -> Self:
        """Encode the arguments of `fit`.

        The schema is inferred from `X`, unless `reference` is a fitted `(schema, model)`.
        """
        if reference is None:
            schema, features = infer_schema(X, categorical_features, n_jobs, text_features)
        else:
            schema, model = reference
            features = schema.encode_table(X, model)
        if (n_rows := count_rows(features)) == 0:
            raise ValueError("X has no rows")
        classes, class_counts, targets = encode_targets(y, outputs, classify=classify)
        weights = convert_sample_weight(sample_weight, n_rows)
        rows = RowSubset(features, targets, weights, weights, {})
        return cls(schema, classes, class_counts, rows, encode_groups(groups))

    @classmethod
    def from_subset(
        cls,
        schema: Schema,
        classes: Array | None,
        class_counts: tuple[int, ...] | None,
        subset: RowSubset,
    ) -> Self:
        """Wrap rows of another dataset, which may have come from another process."""
        # A subset that is only scored may have zero weight in every row.
        if subset.fit_weights is not None and not subset.fit_weights.any():
            subset = subset._replace(fit_weights=None)
        return cls(schema, classes, class_counts, subset.align_arrays())

    def copy(self, weights: Floats | None = None) -> Dataset:
        """Return a shallow copy that shares the features and their ranks, with optional weights."""
        rows = self.to_subset()
        if weights is not None:
            rows = rows._replace(weights=weights, fit_weights=weights)
        duplicate = Dataset(self.schema, self.classes, self.class_counts, rows, self.groups)
        duplicate._ranked_matrix, duplicate._row_hashes = self._ranked_matrix, self._row_hashes
        if weights is None:
            duplicate._duplicate_groups = self._duplicate_groups
        return duplicate

    def to_subset(self) -> RowSubset:
        return RowSubset(self.features, self.y, self.weights, self.fit_weights, self._overrides)

    @override
    def take_rows(self, rows: Codes) -> Dataset:
        subset = self.to_subset().take_rows(rows)
        return Dataset.from_subset(self.schema, self.classes, self.class_counts, subset)

    @override
    def select_oob_rows(self, sampler: _core.BagSampler, *, all_rows: bool) -> Codes | None:
        return None if all_rows else _core.select_oob_rows(sampler)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached core objects cannot be pickled.
        return Dataset.from_subset, (self.schema, self.classes, self.class_counts, self.to_subset())

    @cached_property
    def extreme_rows(self) -> Codes:
        """The rows that a subset must include to produce the same trees as the full dataset."""
        rows = find_extreme_target_rows(self.to_subset())
        if has_large_integers(self.features):
            return np.union1d(rows, find_extreme_integer_rows(self.features))
        return rows

    @cached_property
    def targets(self) -> _core.Targets:
        """The core's representation of `y` and `fit_weights`."""
        return self.build_targets(self.fit_weights)

    @property
    @override
    def has_fit_weights(self) -> bool:
        return self.fit_weights is not None

    @override
    def fetch_weight_chunks(self) -> list[Floats]:
        assert self.fit_weights is not None
        return [self.fit_weights]

    @property
    def is_ranked(self) -> bool:
        return self._ranked_matrix is not None

    def get_ranked_matrix(self, context: ExecutionContext) -> _core.RankedMatrix:
        """Return the rank-transformed training features, which are computed on the first call."""
        if self._ranked_matrix is None:
            features = self.get_training_features() if self._overrides else self.features
            self._ranked_matrix = _core.RankedMatrix(features, self.schema.category_counts, context)
        return self._ranked_matrix

    def set_ranked_matrix(self, ranked_matrix: _core.RankedMatrix) -> None:
        """Use known ranks of `features`, until some feature is overridden."""
        self._ranked_matrix = ranked_matrix

    def build_binned_matrix(
        self, max_bins: int | None, training_rows: Codes | None, context: ExecutionContext
    ) -> _core.RankedMatrix:
        """Return the features, for boosting, in the bins that `training_rows` determine."""
        features = self.get_training_features() if self._overrides else self.features
        counts = self.schema.category_counts
        return _core.RankedMatrix.for_boosting(features, counts, max_bins, training_rows, context)

    def get_row_hashes(self, context: ExecutionContext) -> _core.RowHashes:
        """Return the hashes of `features` and `y`, which are computed on the first call."""
        if self._row_hashes is None:
            counts = self.schema.category_counts
            self._row_hashes = _core.RowHashes(self.features, counts, self.targets, True, context)
        return self._row_hashes

    def create_duplicate_detector(self, context: ExecutionContext) -> DuplicateDetector:
        """Return the detector for the training features, in which identifiers may be masked."""
        features = self.get_training_features() if self._overrides else self.features
        hashes = None if self._overrides else self.get_row_hashes(context).hashes
        subset = RowSubset(features, self.y, None, None, {})
        return create_detector(subset, self.targets, self.positive_rows, context, hashes)

    @override
    def find_duplicate_groups(self, context: ExecutionContext) -> Codes | None:
        if self._duplicate_groups is None:
            self._duplicate_groups = (self.create_duplicate_detector(context).find_groups(),)
        return self._duplicate_groups[0]

    def get_training_features(self) -> FeatureList:
        """Return one array per feature, with the overrides applied."""
        return replace_features(self.features, self._overrides)

    @override
    def override_features(self, overrides: Mapping[int, EncodedFeature]) -> None:
        if overrides:
            self._overrides |= overrides
            self._ranked_matrix = self._duplicate_groups = None

    @override
    def apply_class_weight(self, class_weight: ClassWeight, *, by_row_count: bool = False) -> None:
        if class_weight is None or self.classes is None:
            return
        balancing_weights = self.weights
        if by_row_count and self.weights is not None:
            balancing_weights = np.sign(self.weights)
        classes = split_by_output(self.classes, self.class_counts)
        codes = self.y.reshape(self.n_rows, -1)
        factors = compute_row_class_weights(class_weight, classes, codes, balancing_weights)
        with np.errstate(over="ignore"):
            weights = factors if self.weights is None else factors * self.weights
        if np.isinf(weights).any():
            raise ValueError("class_weight times sample_weight overflows float64; rescale them")
        if not weights.any():
            raise ValueError("class_weight is zero for every row; some weight must be positive")
        self._set_fit_weights(weights)

    def recode_classes(self, classes: Array, class_counts: tuple[int, ...] | None) -> None:
        """Re-encode `y` in place as indices into a fitted model's `classes`, a superset."""
        assert self.classes is not None
        for new_labels, old_labels, codes in zip(
            split_by_output(classes, class_counts),
            split_by_output(self.classes, self.class_counts),
            self.y.reshape(self.n_rows, -1).T,
            strict=True,
        ):
            new_codes = {label: code for code, label in enumerate(new_labels.tolist())}
            if unseen := [label for label in old_labels.tolist() if label not in new_codes]:
                raise ValueError(f"y has classes that the earlier trees never saw: {unseen[:10]}")
            codes[:] = np.array([new_codes[label] for label in old_labels.tolist()])[codes]
        self.classes, self.class_counts, self._row_hashes = classes, class_counts, None
        self._set_fit_weights(self.fit_weights)

    def build_targets(self, weights: Floats | None) -> _core.Targets:
        """Return the core's representation of `y` and `weights`, which validates both."""
        n_classes = None if self.classes is None else len(self.classes)
        if self.y.ndim == 1:
            return _core.Targets(self.n_rows, self.y, n_classes, weights)
        matrix = self.build_target_matrix()
        return _core.Targets(self.n_rows, matrix, None, weights, self.y.shape[1])

    def build_target_matrix(self) -> Floats:
        """Return a multi-output `y` as floats, one-hot encoded for classification."""
        if self.class_counts is None:
            return self.y
        n_rows, n_classes = len(self.y), sum(self.class_counts)
        # One float64 copy is made here, and another in the core.
        subject = f"one-hot targets for {n_rows:,} rows and {n_classes:,} classes over all outputs"
        check_memory(16 * n_rows * n_classes, subject, "Fit a model for each output.")
        indicators = np.zeros((n_rows, n_classes))
        np.put_along_axis(indicators, self.y + np.cumsum([0, *self.class_counts[:-1]]), 1.0, axis=1)
        return indicators

    def _set_fit_weights(self, weights: Floats | None) -> None:
        self.fit_weights, self._duplicate_groups = weights, None
        for cached_name in ("extreme_rows", "targets"):
            vars(self).pop(cached_name, None)
        can_defer_targets = (
            weights is None
            and len(self.y) == self.n_rows > _MAX_EAGER_TARGET_ROWS
            and -_MAX_SAFE_TARGET < self.y.min() <= self.y.max() < _MAX_SAFE_TARGET
        )
        self.positive_rows = None if can_defer_targets else self.targets.positive_rows
        self.n_positive = self.n_rows if self.positive_rows is None else len(self.positive_rows)
