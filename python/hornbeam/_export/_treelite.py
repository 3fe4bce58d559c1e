"""Exports a model to Treelite, with float64 thresholds and leaves."""

from typing import Any, assert_never

from treelite.sklearn import import_model

from ._arrays import ExportModel, FixedLink, Mean, PowerLink, Sum, WeightedMean
from ._sklearn import export_sklearn_forest
from ._sklearn_boosting import export_sklearn_boosting


def export_treelite(model: ExportModel) -> Any:
    """Export through scikit-learn, whose arrays Treelite imports in one call."""
    if model.state.classes is not None and len(model.state.classes) == model.state.n_outputs:
        raise ValueError("Treelite's classifiers need two classes, but y had only one")
    match model.link:
        # Treelite infers these from the scikit-learn class and its loss.
        case FixedLink.IDENTITY | FixedLink.LOG | FixedLink.LOGISTIC | FixedLink.SOFTMAX:
            pass
        # Treelite does not clip, so `to_treelite` requires `allow_negative` where that matters.
        case FixedLink.NON_NEGATIVE:
            pass
        case PowerLink():
            raise ValueError(
                "Treelite cannot express this model's calibration. Use to_onnx(), or export an "
                "uncalibrated forest: RandomForestClassifier(**model.best_params_)."
            )
        case _:
            assert_never(model.link)
    # The scikit-learn export, the contiguous copy that Treelite reads, and Treelite's trees.
    model.check_memory(node_bytes=300, value_copies=3)
    match model.aggregation:
        case Mean() | WeightedMean():
            return import_model(export_sklearn_forest(model, {}))
        case Sum():
            return import_model(export_sklearn_boosting(model))
        case _:
            assert_never(model.aggregation)
