"""Exact random forests, fast.

Names are imported on first use, so that importing the package costs nothing.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from ._pickle_migration import ReleasedModuleImporter

if TYPE_CHECKING:
    from ._data._column import Column as Column
    from ._data._schema import Schema as Schema
    from ._estimators._average_effect import AverageTreatmentEffect as AverageTreatmentEffect
    from ._estimators._causal_forest import CausalForest as CausalForest
    from ._estimators._decision_tree import DecisionTreeClassifier as DecisionTreeClassifier
    from ._estimators._decision_tree import DecisionTreeRegressor as DecisionTreeRegressor
    from ._estimators._forest import ExtraTreesClassifier as ExtraTreesClassifier
    from ._estimators._forest import ExtraTreesRegressor as ExtraTreesRegressor
    from ._estimators._forest import RandomForestClassifier as RandomForestClassifier
    from ._estimators._forest import RandomForestRegressor as RandomForestRegressor
    from ._estimators._gradient_boosting import (
        GradientBoostingClassifier as GradientBoostingClassifier,
    )
    from ._estimators._gradient_boosting import (
        GradientBoostingRegressor as GradientBoostingRegressor,
    )
    from ._estimators._isolation_forest import IsolationForest as IsolationForest
    from ._estimators._log_target import LogTargetRegressor as LogTargetRegressor
    from ._estimators._merge import merge as merge
    from ._estimators._one_rule import OneRClassifier as OneRClassifier
    from ._estimators._survival_forest import RandomSurvivalForest as RandomSurvivalForest
    from ._export._encoder import ExportEncoder as ExportEncoder
    from ._imputation._imputer import ForestImputer as ForestImputer
    from ._inspection._best_splits import BestSplitsResult as BestSplitsResult
    from ._inspection._best_splits import best_splits as best_splits
    from ._inspection._boruta import BorutaResult as BorutaResult
    from ._inspection._confusion_matrix import ConfusionMatrix as ConfusionMatrix
    from ._inspection._drift import DriftResult as DriftResult
    from ._inspection._drift import drift as drift
    from ._inspection._evaluate import evaluate as evaluate
    from ._inspection._evaluation_result import EvaluationResult as EvaluationResult
    from ._inspection._explain import explain as explain
    from ._inspection._explanation import Explanation as Explanation
    from ._inspection._importance import ImportanceResult as ImportanceResult
    from ._inspection._importance import importance as importance
    from ._inspection._neighbors import NeighborsResult as NeighborsResult
    from ._inspection._neighbors import neighbors as neighbors
    from ._inspection._partial_dependence import PartialDependenceResult as PartialDependenceResult
    from ._inspection._partial_dependence import partial_dependence as partial_dependence
    from ._inspection._redundancy import RedundancyResult as RedundancyResult
    from ._inspection._redundancy import redundancy as redundancy
    from ._inspection._result import TabularResult as TabularResult
    from ._inspection._row_origins import UndecidableRowsError as UndecidableRowsError
    from ._inspection._score_curve import ScoreCurve as ScoreCurve
    from ._inspection._score_curve import score_curve as score_curve
    from ._inspection._selection import FeatureSelectionResult as FeatureSelectionResult
    from ._inspection._selection import select_features as select_features
    from ._inspection._shift import ShiftResult as ShiftResult
    from ._inspection._shift import shift as shift
    from ._inspection._survival_curves import SurvivalCurves as SurvivalCurves
    from ._inspection._survival_curves import survival_curves as survival_curves
    from ._inspection._survival_evaluation import SurvivalEvaluation as SurvivalEvaluation
    from ._inspection._threshold_curve import ThresholdCurve as ThresholdCurve
    from ._inspection._threshold_curve import threshold_curve as threshold_curve
    from ._inspection._tree_summary import SummaryTable as SummaryTable
    from ._inspection._tree_summary import TreeSummary as TreeSummary
    from ._inspection._tree_view import TreeView as TreeView
    from ._inspection._tree_view import view_tree as view_tree
    from ._io._read_table import read_table as read_table
    from ._load import load as load
    from ._model._kind import UnsupportedModelError as UnsupportedModelError
    from ._model._tree_arrays import TreeStructure as TreeStructure
    from ._model._trimming import OverlapError as OverlapError
    from ._preprocessing._table_encoder import TableEncoder as TableEncoder
    from ._preprocessing._time_split import time_split as time_split
    from ._report._checks._diagnostic import Diagnostic as Diagnostic
    from ._report._dispatch import report as report
    from ._report._page import Report as Report
    from ._tuning._auto_forest import AutoForestClassifier as AutoForestClassifier
    from ._tuning._auto_forest import AutoForestRegressor as AutoForestRegressor
    from ._tuning._baselines import BaselinesResult as BaselinesResult
    from ._tuning._baselines import baselines as baselines
    from ._tuning._ensemble._estimators import AutoEnsembleClassifier as AutoEnsembleClassifier
    from ._tuning._ensemble._estimators import AutoEnsembleRegressor as AutoEnsembleRegressor
    from ._tuning._ensemble._leaderboard import Leaderboard as Leaderboard
    from ._tuning._trials import Trials as Trials
    from ._tuning._tune import TuningResult as TuningResult
    from ._tuning._tune import tune as tune
    from ._utils._exceptions import ColumnError as ColumnError
    from ._utils._exceptions import InputError as InputError
    from ._utils._exceptions import RowError as RowError

    __version__: str

_DEFINING_MODULES = {
    "AutoEnsembleClassifier": "_tuning._ensemble._estimators",
    "AutoEnsembleRegressor": "_tuning._ensemble._estimators",
    "AutoForestClassifier": "_tuning._auto_forest",
    "AutoForestRegressor": "_tuning._auto_forest",
    "AverageTreatmentEffect": "_estimators._average_effect",
    "BaselinesResult": "_tuning._baselines",
    "BestSplitsResult": "_inspection._best_splits",
    "BorutaResult": "_inspection._boruta",
    "CausalForest": "_estimators._causal_forest",
    "Column": "_data._column",
    "ColumnError": "_utils._exceptions",
    "ConfusionMatrix": "_inspection._confusion_matrix",
    "DecisionTreeClassifier": "_estimators._decision_tree",
    "DecisionTreeRegressor": "_estimators._decision_tree",
    "Diagnostic": "_report._checks._diagnostic",
    "DriftResult": "_inspection._drift",
    "EvaluationResult": "_inspection._evaluation_result",
    "Explanation": "_inspection._explanation",
    "ExportEncoder": "_export._encoder",
    "ExtraTreesClassifier": "_estimators._forest",
    "ExtraTreesRegressor": "_estimators._forest",
    "FeatureSelectionResult": "_inspection._selection",
    "ForestImputer": "_imputation._imputer",
    "GradientBoostingClassifier": "_estimators._gradient_boosting",
    "GradientBoostingRegressor": "_estimators._gradient_boosting",
    "ImportanceResult": "_inspection._importance",
    "InputError": "_utils._exceptions",
    "IsolationForest": "_estimators._isolation_forest",
    "Leaderboard": "_tuning._ensemble._leaderboard",
    "LogTargetRegressor": "_estimators._log_target",
    "NeighborsResult": "_inspection._neighbors",
    "OneRClassifier": "_estimators._one_rule",
    "OverlapError": "_model._trimming",
    "PartialDependenceResult": "_inspection._partial_dependence",
    "RandomForestClassifier": "_estimators._forest",
    "RandomForestRegressor": "_estimators._forest",
    "RandomSurvivalForest": "_estimators._survival_forest",
    "RedundancyResult": "_inspection._redundancy",
    "Report": "_report._page",
    "RowError": "_utils._exceptions",
    "Schema": "_data._schema",
    "ScoreCurve": "_inspection._score_curve",
    "ShiftResult": "_inspection._shift",
    "SummaryTable": "_inspection._tree_summary",
    "SurvivalCurves": "_inspection._survival_curves",
    "SurvivalEvaluation": "_inspection._survival_evaluation",
    "TableEncoder": "_preprocessing._table_encoder",
    "TabularResult": "_inspection._result",
    "ThresholdCurve": "_inspection._threshold_curve",
    "TreeStructure": "_model._tree_arrays",
    "TreeSummary": "_inspection._tree_summary",
    "TreeView": "_inspection._tree_view",
    "Trials": "_tuning._trials",
    "TuningResult": "_tuning._tune",
    "UndecidableRowsError": "_inspection._row_origins",
    "UnsupportedModelError": "_model._kind",
    "baselines": "_tuning._baselines",
    "best_splits": "_inspection._best_splits",
    "drift": "_inspection._drift",
    "evaluate": "_inspection._evaluate",
    "explain": "_inspection._explain",
    "importance": "_inspection._importance",
    "load": "_load",
    "merge": "_estimators._merge",
    "neighbors": "_inspection._neighbors",
    "partial_dependence": "_inspection._partial_dependence",
    "read_table": "_io._read_table",
    "redundancy": "_inspection._redundancy",
    "report": "_report._dispatch",
    "score_curve": "_inspection._score_curve",
    "select_features": "_inspection._selection",
    "shift": "_inspection._shift",
    "survival_curves": "_inspection._survival_curves",
    "threshold_curve": "_inspection._threshold_curve",
    "time_split": "_preprocessing._time_split",
    "tune": "_tuning._tune",
    "view_tree": "_inspection._tree_view",
}

sys.meta_path.append(ReleasedModuleImporter())

if not TYPE_CHECKING:
    __all__ = sorted(_DEFINING_MODULES)

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("._core", __name__).VERSION
        if name == "dask":
            return import_module(".dask", __name__)
        if name not in _DEFINING_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(
            import_module(f".{_DEFINING_MODULES[name]}", __name__), name
        )
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
