"""`hornbeam.report`, which selects the page that suits the model."""

from types import NoneType
from typing import Any

from .._inspection._row_origins import RowsOption
from .._inspection._wrappers._pipeline import unwrap_pipeline
from ._context import ReportContext
from ._kinds._page import build_kind_report
from ._page import Report


def report(
    model: Any,
    X: Any,
    y: Any,
    *,
    time: Any = None,
    valid: tuple[Any, ...] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    target: str | None = None,
    rows: RowsOption = "auto",
) -> Report:
    """Build an HTML report on a fitted model.

    The report compares the out-of-sample score with a constant baseline, and checks for target
    leakage, identifiers, duplicate rows, drift and rare classes. It charts permutation importance,
    partial dependence, residuals or calibration, and the SHAP values of three rows. A survival or
    causal forest gets a page with its own scores and checks.

    Parameters
    ----------
    model : estimator
        A fitted hornbeam estimator with one output.
        It may be the last step of a `Pipeline`, or be in a `LogTargetRegressor`.
    X : table of shape (n_rows, n_columns)
        The training rows, which are scored out of bag or by cross-validation, or new rows.
    y : array-like of shape (n_rows,)
        The targets.
    time : str or array-like of shape (n_rows,), optional
        A column name, or a time for each row. The headline score then comes from the latest fifth
        of the training rows, with a clone of `model` that is fitted on the earlier rows.
    valid : tuple of (X, y), optional
        Held-out rows for the headline score. They always count as new rows. It cannot be combined
        with `time`. A model that was fitted with an offset requires `(X, y, offset)`.
    sample_weight : array-like of shape (n_rows,), optional
        The weights that were passed to `fit`.
    groups : array-like of shape (n_rows,), optional
        The groups that were passed to `fit`.
    offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
        The offset of each row, which a boosted model requires if its `fit` had one.
    target : str, optional
        The target's name on the page. By default it is the name of `y`.
    rows : {"auto", "new", "train"}, default="auto"
        Whether `X` holds new rows or training rows, as in `evaluate`.

    Returns
    -------
    Report
        The page as `html`, with `scores`, `worries` and `save`.

    See Also
    --------
    evaluate : Compute only the scores.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = hb.RandomForestRegressor(30, random_state=0).fit(X, y)
    >>> report = hb.report(model, X, y, target="progression")
    >>> report.scores["Out of bag"]["r2"] > report.scores["Baseline"]["r2"]
    True
    >>> report.save("report.html")
    """
    name = target or str(getattr(y, "name", None) or "the target")
    options = {"time": time, "valid": valid, "sample_weight": sample_weight, "groups": groups}
    options, notes, pipeline = unwrap_pipeline(
        {"model": model, "X": X, "y": y, "offset": offset, "rows": rows} | options
    )
    if getattr(options["model"], "_kind_class", NoneType) is not NoneType:
        return build_kind_report(target=target, **options)
    return Report(ReportContext(target=name, pipeline=pipeline, **options), method_notes=notes)
