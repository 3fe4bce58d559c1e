"""Loads pickles of commit 6a276a1, which name private modules, classes and attributes.

Their records have the state of file format 1, so only the names need translation.
"""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_RELEASED_NAMES = {
    "hornbeam._alternatives": ("Alternatives", "Splits"),
    "hornbeam._auto": (),
    "hornbeam._auto._estimators": ("AutoForestClassifier", "AutoForestRegressor"),
    "hornbeam._bags": ("Bags",),
    "hornbeam._boosting": ("GradientBoostingClassifier", "GradientBoostingRegressor"),
    "hornbeam._calibration": ("Errors", "Votes"),
    "hornbeam._decision_tree": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
    "hornbeam._encoder": ("TableEncoder", "_Recipe"),
    "hornbeam._export._encoder": ("ExportEncoder",),
    "hornbeam._fitted": ("Fitted",),
    "hornbeam._forest": (
        *("ExtraTreesClassifier", "ExtraTreesRegressor"),
        *("RandomForestClassifier", "RandomForestRegressor"),
    ),
    "hornbeam._log_target": ("LogTargetRegressor",),
    "hornbeam._one_rule": ("OneRClassifier",),
    "hornbeam._oob": ("OutOfBag", "SampledOutOfBag"),
    "hornbeam._pruning": ("Validation",),
    "hornbeam._quantiles": ("LeafTargets",),
    "hornbeam._recall": ("Recall",),
    "hornbeam._saving": ("_unpickle_forest",),
    "hornbeam._schema": ("Schema",),
}
_STORED_NAMES = {"_Recipe": "ColumnEncoding"}
_STORED_KEYS = {"_fit": "fit", "_recipes": "encodings", "schema_": "schema"}


def pop_released_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """Remove the fitted attributes from an estimator's `state`, and return them by stored name."""
    return {key: state.pop(name) for name, key in _STORED_KEYS.items() if name in state}


class ReleasedModuleImporter:
    """Provides the released modules that no longer exist. It is last on `sys.meta_path`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in _RELEASED_NAMES else None

    def create_module(self, spec: ModuleSpec) -> None:
        """Use the default module type."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_resolve_name, module.__name__)


def _resolve_name(module_name: str, name: str) -> Any:
    if name not in _RELEASED_NAMES[module_name]:
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
    package = sys.modules["hornbeam"]
    if name in package.__all__:
        return getattr(package, name)
    if name == "_unpickle_forest":
        return import_module("hornbeam._serialization._pickling").load_bytes
    # The pickle named an estimator first, whose module registered any other record class.
    import_module("hornbeam._model._state_record")
    records = import_module("hornbeam._serialization._records").Storable._classes
    return records[_STORED_NAMES.get(name, name)]
