from collections.abc import Mapping, Sequence
from os import PathLike
from typing import IO, Any, Final, Self, final

import numpy as np
from numpy.typing import NDArray

from ._data._column import ColumnKind
from ._data._matrix import MixedFeatures, SparseFeatures
from ._estimators._boosting_params import BoostingParams
from ._tuning._evaluation_set import EvaluationSet
from ._utils._execution import ExecutionContext
from ._utils._tree_params import TreeParams

__all__ = [
    "MAX_FEATURES",
    "MAX_ROWS",
    "MAX_TREES",
    "UNMATCHED_ROW",
    "UNSEEN_CODE",
    "VERSION",
    "ArrowColumn",
    "BagSampler",
    "Explainer",
    "Field",
    "RankedMatrix",
    "RowHashes",
    "RowSelection",
    "Targets",
    "TreeEnsemble",
    "TreeNodes",
    "aggregate_ensembles",
    "apply_calibration",
    "compute_associations",
    "compute_expected_path_length",
    "compute_isolation_scores",
    "compute_log_probabilities",
    "compute_pruned_losses",
    "compute_pruning_path",
    "count_available_cores",
    "count_concordant_pairs",
    "count_hashes",
    "count_tokens",
    "dump",
    "dumps",
    "encode_columns",
    "encode_row",
    "encode_tokens",
    "export_numeric_splits",
    "extrapolate_oob_losses",
    "find_alternative_splits",
    "find_best_splits",
    "find_precision_loss_features",
    "fit_boosting",
    "fit_calibrations",
    "fit_causal_forest",
    "fit_encode_columns",
    "fit_forest",
    "fit_isolation_forest",
    "fit_survival_forest",
    "get_aggregation_json",
    "get_memory_limit",
    "get_simd_level",
    "get_values_by_key",
    "hash_targets",
    "have_same_key_encodings",
    "load",
    "loads",
    "match_training_rows",
    "merge_forests",
    "predict_effect_moments",
    "predict_next_stage",
    "predict_scores",
    "predict_survival_curves",
    "prune_ensemble",
    "read_arrow_table",
    "read_memory_limit",
    "select_oob_rows",
    "shift_base_scores",
]

type _EncodedFeature = tuple[NDArray[Any], NDArray[np.bool_] | None]
type _FeatureMatrix = NDArray[Any] | list[_EncodedFeature] | SparseFeatures | MixedFeatures
type _Floats = NDArray[np.float64]
# The name of an enum variant, or a dict from the name to the variant's parameter.
type _Variant = str | dict[str, float]
type _Codes = NDArray[np.uint32]
type _Sections = dict[str, bytes | TreeEnsemble]

MAX_FEATURES: Final[int]
MAX_ROWS: Final[int]
MAX_TREES: Final[int]
UNSEEN_CODE: Final[int]
UNMATCHED_ROW: Final[int]
VERSION: Final[str]

@final
class ArrowColumn: ...

@final
class Field:
    @property
    def is_passthrough(self) -> bool: ...
    def __new__(cls, json: str) -> Self: ...
    def to_json(self) -> str: ...
    @staticmethod
    def merge_encoders(encoders: Sequence[Field | None]) -> Field: ...
    @staticmethod
    def from_token_counts(counts: Sequence[tuple[str, int]]) -> Field: ...
    def get_tokens(self) -> list[str]: ...
    @property
    def n_tokens(self) -> int: ...
    def map_codes_to(self, superset: Field) -> list[int] | None: ...
    @property
    def kind(self) -> ColumnKind: ...
    @property
    def n_categories(self) -> int: ...
    def get_categories(self) -> list[str | float]: ...
    @property
    def date_parts(self) -> list[str]: ...
    @property
    def time_zone(self) -> str | None: ...
    @property
    def date_range(self) -> tuple[float, float] | None: ...
    @property
    def units_per_second(self) -> int: ...
    def get_utc_offset(self, seconds: int) -> int: ...

def read_arrow_table(table: object) -> tuple[list[str], list[ArrowColumn], int] | None: ...
def get_values_by_key(rows: Sequence[Mapping[Any, Any]], key: object) -> list[Any]: ...
def fit_encode_columns(
    columns: Sequence[tuple[object, object]],
    force_categorical: Sequence[bool],
    context: ExecutionContext,
    is_text: Sequence[bool | None] = ...,
) -> list[tuple[Field, list[_EncodedFeature]]]: ...
def count_tokens(
    columns: Sequence[tuple[object, object]], context: ExecutionContext
) -> list[list[tuple[str, int]]]: ...
def encode_tokens(
    columns: Sequence[tuple[object, object]], encoders: Sequence[Field], context: ExecutionContext
) -> list[tuple[NDArray[np.int64], NDArray[np.int32]]]: ...
def encode_columns(
    columns: Sequence[tuple[object, object]],
    encoders: Sequence[Field | None],
    context: ExecutionContext,
) -> list[list[_EncodedFeature]]: ...
def encode_row(
    names: tuple[object, ...], row: Sequence[object], encoders: Sequence[Field | None]
) -> _Floats | None: ...

@final
class RankedMatrix:
    def __new__(
        cls,
        matrix: _FeatureMatrix,
        category_counts: Sequence[int | None],
        context: ExecutionContext,
    ) -> Self: ...
    @staticmethod
    def for_boosting(
        matrix: _FeatureMatrix,
        category_counts: Sequence[int | None],
        max_bins: int | None,
        training_rows: _Codes | None,
        context: ExecutionContext,
    ) -> RankedMatrix: ...
    def reorder_features(
        self, matrix: _FeatureMatrix, first_feature: int, source_rows: _Codes
    ) -> RankedMatrix | None: ...

@final
class Targets:
    def __new__(
        cls,
        n_rows: int,
        y: _Floats | _Codes,
        n_classes: int | None,
        weights: _Floats | None,
        n_outputs: int | None = None,
    ) -> Self: ...
    @property
    def positive_rows(self) -> _Codes | None: ...

@final
class BagSampler:
    def __new__(
        cls,
        seed: int,
        n_rows: int,
        positive_rows: _Codes | None,
        groups: _Codes | None,
        bag_size: float | None,
        replace: bool,
    ) -> Self: ...
    @property
    def bag_size(self) -> int: ...
    @property
    def has_oob_rows(self) -> bool: ...
    def with_draw_weights(
        self,
        strata: NDArray[np.uint16],
        stratum_weights: list[float],
        withheld_fraction: float,
        is_exact: bool,
    ) -> BagSampler: ...
    def with_duplicate_groups(self, groups: _Codes) -> BagSampler: ...
    def with_paired_trees(self) -> BagSampler: ...
    def compute_tree_weights(self, targets: Targets) -> _Floats: ...
    def restrict_to_rows(self, rows: _Codes) -> BagSampler: ...
    def collect_sampled_rows(self, start: int, stop: int, context: ExecutionContext) -> _Codes: ...
    def sample_row_indices(self, tree: int) -> NDArray[np.int32]: ...

@final
class TreeEnsemble:
    @property
    def byte_count(self) -> int: ...
    @property
    def n_trees(self) -> int: ...
    @property
    def n_rounds(self) -> int: ...
    @property
    def n_nodes(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def n_classes(self) -> int | None: ...
    @property
    def output_width(self) -> int: ...
    @property
    def max_depth(self) -> int: ...
    def concatenate(self, other: TreeEnsemble) -> TreeEnsemble: ...
    def compute_decision_paths(
        self, matrix: _FeatureMatrix, context: ExecutionContext
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int64]]: ...
    def select_tree(self, index: int) -> TreeEnsemble: ...
    def predict(self, matrix: _FeatureMatrix, context: ExecutionContext) -> _Floats: ...
    def predict_classes(
        self, matrix: _FeatureMatrix, context: ExecutionContext
    ) -> NDArray[np.int64]: ...
    def predict_std(self, matrix: _FeatureMatrix, context: ExecutionContext) -> _Floats: ...
    def predict_per_tree(self, matrix: _FeatureMatrix, context: ExecutionContext) -> _Floats: ...
    def predict_leaf_indices(
        self, matrix: _FeatureMatrix, context: ExecutionContext
    ) -> NDArray[np.int64]: ...
    def predict_oob(
        self, matrix: _FeatureMatrix, sampler: BagSampler, context: ExecutionContext
    ) -> tuple[_Floats, _Codes]: ...
    def compute_impurity_importances(self, context: ExecutionContext) -> _Floats: ...

@final
class RowSelection:
    def __new__(
        cls,
        ensemble: TreeEnsemble,
        matrix: _FeatureMatrix,
        rows: _Codes | None = None,
        offsets: _Floats | None = None,
    ) -> Self: ...
    def with_in_bag_masks(
        self, sampler: BagSampler, training_rows: _Codes, context: ExecutionContext
    ) -> RowSelection: ...
    def with_matrix(self, matrix: _FeatureMatrix) -> RowSelection: ...
    def predict(self, context: ExecutionContext) -> _Floats: ...
    def predict_with_std(self, context: ExecutionContext) -> _Floats: ...
    def compute_loss_curve(
        self, targets: Targets, weights: _Floats, loss: _Variant, context: ExecutionContext
    ) -> _Floats: ...
    def compute_permutation_importance(
        self,
        targets: Targets,
        weights: _Floats,
        loss: _Variant,
        groups: list[list[int]],
        shuffles: tuple[int, int],
        context: ExecutionContext,
        clusters: NDArray[np.uint8] | None = None,
    ) -> _Floats: ...
    def compute_partial_dependence(
        self,
        features: list[int],
        points: _FeatureMatrix,
        individual: bool,
        context: ExecutionContext,
    ) -> _Floats: ...
    def compute_fingerprint(
        self, targets: Targets, context: ExecutionContext
    ) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]: ...
    def count_out_of_range(
        self, ranges: NDArray[np.uint64], context: ExecutionContext
    ) -> NDArray[np.uint64]: ...
    def collect_leaf_rows(
        self, sampler: BagSampler, context: ExecutionContext
    ) -> tuple[_Codes, _Codes]: ...
    def pool_leaf_rows(
        self, leaf_rows: tuple[_Codes, _Codes], max_rows: int, context: ExecutionContext
    ) -> tuple[_Codes, _Codes, _Codes]: ...
    def predict_quantiles(
        self,
        leaf_rows: tuple[_Codes, _Codes],
        start_offsets: _Codes | None,
        targets: _Floats,
        weights: _Floats,
        quantiles: list[float],
        context: ExecutionContext,
    ) -> _Floats: ...
    def find_neighbors(
        self, candidates: RowSelection, k: int, context: ExecutionContext
    ) -> tuple[_Codes, _Codes]: ...

@final
class Explainer:
    def __new__(cls, ensemble: TreeEnsemble, feature_groups: list[int]) -> Self: ...
    def compute_contributions(
        self, matrix: _FeatureMatrix, rows: _Codes | None, shap: bool, context: ExecutionContext
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_interactions(
        self, matrix: _FeatureMatrix, context: ExecutionContext
    ) -> tuple[_Floats, _Floats, _Floats]: ...
    def compute_interventional(
        self, matrix: _FeatureMatrix, background: _FeatureMatrix, context: ExecutionContext
    ) -> tuple[_Floats, _Floats, _Floats]: ...

@final
class TreeNodes:
    def __new__(cls, ensemble: TreeEnsemble, index: int) -> Self: ...
    def to_arrays(self) -> dict[str, NDArray[Any]]: ...
    def goes_left(self, node: int, values: _Floats) -> NDArray[np.bool_]: ...
    def get_integer_threshold(self, node: int) -> int | None: ...
    def decode_key(self, feature: int, key: int) -> float: ...

def compute_associations(ranked_matrix: RankedMatrix, context: ExecutionContext) -> _Floats: ...

@final
class RowHashes:
    def __new__(
        cls,
        matrix: _FeatureMatrix,
        category_counts: Sequence[int | None],
        targets: Targets,
        is_inferred: bool,
        context: ExecutionContext,
    ) -> Self: ...
    @property
    def hashes(self) -> NDArray[np.uint64]: ...
    @property
    def feature_ranges(self) -> NDArray[np.uint64]: ...
    def has_key_encodings_of(self, ensemble: TreeEnsemble) -> bool: ...

def hash_targets(targets: Targets, rows: _Codes) -> NDArray[np.uint64]: ...
def count_hashes(hashes: NDArray[np.uint64]) -> tuple[_Codes, _Codes, _Codes]: ...
def compute_log_probabilities(
    reference: _FeatureMatrix, matrix: _FeatureMatrix, context: ExecutionContext
) -> _Floats: ...
def match_training_rows(
    training_hashes: NDArray[np.uint64], hashes: NDArray[np.uint64]
) -> _Codes: ...
def select_oob_rows(sampler: BagSampler) -> _Codes | None: ...
def fit_forest(
    ranked_matrix: RankedMatrix,
    targets: Targets,
    sampler: BagSampler,
    params: TreeParams,
    n_trees: int,
    seed: int,
    context: ExecutionContext,
    first: int = 0,
) -> TreeEnsemble: ...
def fit_isolation_forest(
    matrix: _FeatureMatrix,
    targets: Targets,
    sampler: BagSampler,
    feature_sets: Sequence[_Codes],
    tree_range: tuple[int, int],
    seed: int,
    context: ExecutionContext,
) -> TreeEnsemble: ...
def compute_expected_path_length(row_count: float) -> float: ...
def compute_isolation_scores(path_lengths: _Floats) -> _Floats: ...
def fit_survival_forest(
    ranked_matrix: RankedMatrix,
    targets: Targets,
    outcomes: _Codes,
    time_weights: _Floats,
    sampler: BagSampler,
    params: TreeParams,
    n_trees: int,
    seed: int,
    context: ExecutionContext,
) -> tuple[TreeEnsemble, tuple[_Codes, _Codes, _Codes]]: ...
def predict_survival_curves(
    selection: RowSelection,
    leaf_rows: tuple[_Codes, _Codes, _Codes],
    outcomes: _Codes,
    weights: _Floats | None,
    first_points: _Codes,
    n_points: int,
    is_hazard: bool,
    context: ExecutionContext,
) -> _Floats: ...
def count_concordant_pairs(
    outcomes: _Codes, weights: _Floats, risk_ranks: _Codes, context: ExecutionContext
) -> _Floats: ...
def fit_causal_forest(
    ranked_matrix: RankedMatrix,
    targets: Targets,
    sampler: BagSampler,
    groups: _Codes | None,
    bag_fraction: float,
    params: TreeParams,
    n_trees: int,
    seed: int,
    context: ExecutionContext,
) -> TreeEnsemble: ...
def predict_effect_moments(
    ensemble: TreeEnsemble, matrix: _FeatureMatrix, context: ExecutionContext
) -> _Floats: ...
def merge_forests(
    inputs: Sequence[
        tuple[TreeEnsemble, Sequence[int], Sequence[Sequence[int] | None], Sequence[int]]
    ],
    category_counts: Sequence[int | None],
    width: int,
    context: ExecutionContext,
) -> TreeEnsemble: ...
def prune_ensemble(
    ensemble: TreeEnsemble, alpha: float, risk: str, context: ExecutionContext
) -> TreeEnsemble: ...
def compute_pruning_path(ensemble: TreeEnsemble, risk: str) -> _Floats: ...
def compute_pruned_losses(
    ensemble: TreeEnsemble,
    rows: tuple[_FeatureMatrix, Targets, _Floats],
    alphas: list[float],
    risk: str,
    target_scale: float,
    context: ExecutionContext,
) -> _Floats: ...
def find_best_splits(
    ranked_matrix: RankedMatrix, targets: Targets, params: TreeParams, context: ExecutionContext
) -> tuple[_Floats, _Codes]: ...
def find_alternative_splits(
    ensemble: TreeEnsemble,
    ranked_matrix: RankedMatrix,
    targets: Targets,
    params: TreeParams,
    context: ExecutionContext,
) -> list[tuple[_Floats, _Codes]]: ...
def export_numeric_splits(
    ensemble: TreeEnsemble,
) -> tuple[_Floats, NDArray[np.int64], list[tuple[int, NDArray[np.float32]]]]: ...
def find_precision_loss_features(ensemble: TreeEnsemble, in_float64: bool) -> list[int]: ...
def have_same_key_encodings(ensemble: TreeEnsemble, other: TreeEnsemble) -> bool: ...
def fit_boosting(
    ranked_matrix: RankedMatrix,
    targets: Targets,
    sampler: BagSampler,
    params: BoostingParams,
    context: ExecutionContext,
) -> tuple[TreeEnsemble, list[_Floats], bool]: ...
def shift_base_scores(ensemble: TreeEnsemble, shift: float) -> TreeEnsemble: ...
def aggregate_ensembles(
    ensembles: Sequence[TreeEnsemble], aggregation_json: str
) -> TreeEnsemble: ...
def get_aggregation_json(ensemble: TreeEnsemble) -> str | None: ...
def extrapolate_oob_losses(
    ensemble: TreeEnsemble,
    sampler: BagSampler,
    evaluation_set: EvaluationSet,
    n_planned_trees: int,
    context: ExecutionContext,
) -> _Floats: ...
def fit_calibrations(
    probabilities: _Floats,
    labels: _Codes,
    weights: _Floats,
    class_prior: list[float],
    context: ExecutionContext,
) -> list[str]: ...
def apply_calibration(probabilities: _Floats, link: str) -> _Floats: ...
def predict_scores(
    ensemble: TreeEnsemble, matrix: _FeatureMatrix, context: ExecutionContext
) -> _Floats: ...
def predict_next_stage(
    ensemble: TreeEnsemble,
    round: int,
    matrix: _FeatureMatrix,
    sums: _Floats,
    context: ExecutionContext,
) -> _Floats: ...
def dumps(sections: _Sections, context: ExecutionContext) -> bytes: ...
def loads(file: bytes, context: ExecutionContext) -> _Sections: ...
def dump(file: IO[bytes], sections: _Sections, context: ExecutionContext) -> None: ...
def load(path: str | PathLike[str], context: ExecutionContext) -> _Sections: ...
def count_available_cores() -> int: ...
def get_memory_limit() -> int: ...
def read_memory_limit() -> tuple[str, int, int]: ...
def get_simd_level() -> str: ...
