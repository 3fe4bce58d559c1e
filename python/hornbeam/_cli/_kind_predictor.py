"""The output of `hornbeam predict` for a survival or causal forest."""

from argparse import Namespace

import numpy as np
import polars as pl

from .. import _core
from .._data._matrix import FeatureMatrix
from .._model._causal import CausalKind
from .._model._kind import ModelKind
from .._model._survival import SurvivalKind
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_count


class KindPredictor:
    """Predicts batches of rows, and counts those that have no effect estimate."""

    def __init__(
        self, kind: ModelKind, ensemble: _core.TreeEnsemble, n_jobs: int | None, args: Namespace
    ) -> None:
        self._kind, self._ensemble, self._n_jobs, self._args = kind, ensemble, n_jobs, args
        self._trimmed_count = 0

    def predict_columns(self, features: FeatureMatrix) -> list[pl.Series]:
        """Return the prediction, and the columns of `--times` or `--interval`."""
        kind, args, context = self._kind, self._args, ExecutionContext(self._n_jobs)
        rows = _core.RowSelection(self._ensemble, features)
        columns = {"prediction": kind.convert_outputs(rows.predict(context))[:, 0]}
        if isinstance(kind, SurvivalKind) and args.times:
            curves = kind.predict_curves(rows, args.times, context, is_hazard=False)
            names = [f"survival_{time:.15g}" for time in args.times]
            columns |= zip(names, curves.T, strict=True)
        if isinstance(kind, CausalKind):
            if args.interval is not None:
                bounds = kind.predict_interval(self._ensemble, features, args.interval, context)
                columns |= zip(("lower", "upper"), bounds.T, strict=True)
            has_overlap = kind.predict_overlap(features, context)
            self._trimmed_count += int((~has_overlap).sum())
            columns = {name: np.where(has_overlap, each, np.nan) for name, each in columns.items()}
        return [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]

    def format_notes(self) -> list[str]:
        note = (
            f"The effect is empty for {format_count(self._trimmed_count, 'row')}: "
            "similar training rows all had the same treatment."
        )
        return [note] if self._trimmed_count else []
