"""`Report`, which renders the sections and diagnostics as one self-contained page."""

import os
from collections.abc import Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import _core
from .._inspection._result import ColumnDict, TabularResult
from .._utils._atomic_write import open_atomic
from .._utils._formatting import format_count, format_value
from ._checks._diagnostic import Diagnostic
from ._checks._runner import run_checks
from ._context import ReportContext
from ._scores import BASELINE, METRIC_LABELS, build_score_table, format_score
from ._sections._columns import build_class_legend, build_target_chart, profile_column
from ._sections._errors import build_error_charts, build_score_curve_chart
from ._sections._headline import describe_evaluation_method, describe_score, describe_totals
from ._sections._importance import build_importance_chart, find_redundant_groups
from ._sections._partial_dependence import build_dependence_chart
from ._sections._row_explanations import build_explanation_charts
from ._sections._summary_tree import build_summary_tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CHARTED_COLUMNS = 6
_MAX_PROFILED_COLUMNS = 200


class Report(TabularResult):
    """The result of `report`: an HTML page, with its scores and diagnostics.

    It prints as a table of scores, and a notebook displays the page.

    Attributes
    ----------
    html : str
        The page. It has no scripts and loads no other files.
    scores : dict of str to dict of str to float
        The metrics by evaluation method, such as ``scores["Out of bag"]["r2"]``. The last two
        methods are the headline's and ``"Baseline"``.
    worries : list of Diagnostic
        The problems that the checks found.
    notes : tuple of str
        How the headline score was measured, and the title of each diagnostic.

    Examples
    --------
    >>> import hornbeam as hb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
    >>> list(hb.report(model, X, y).scores)
    ['Training rows', 'Out of bag', 'Baseline']
    """

    def __init__(
        self,
        context: ReportContext,
        read_notes: Sequence[str] = (),
        file_name: str = "",
        method_notes: Sequence[str] = (),
    ) -> None:
        self.scores = build_score_table(context)
        self.worries: list[Diagnostic] = run_checks(context)
        self._headline: TabularResult = context.headline
        self._title = describe_score(context)
        method = " ".join([describe_evaluation_method(context), *method_notes])
        totals = describe_totals(context)
        checks = (f"Check: {diagnostic.title}." for diagnostic in self.worries)
        self.notes = tuple(filter(None, (method, totals, *checks)))
        self.html = _render_page(
            context,
            file_name,
            score_summary=self._title,
            evaluation_method=method,
            totals=totals,
            scores=self.scores,
            diagnostics=self.worries,
            read_notes=read_notes,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file.

        Parameters
        ----------
        path : str or path-like
            The HTML file. An existing file is replaced atomically.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
        >>> hb.report(model, X, y).save("report.html")
        """
        with open_atomic(path) as file:
            file.write(self.html.encode(errors="replace"))

    @property
    def title(self) -> str:
        """The sentences that compare the headline score with the baseline's."""
        return self._title

    def to_dict(self) -> ColumnDict:
        """Return the scores as columns.

        Returns
        -------
        dict of str to list
            The names of the metrics under ``"metric"``, and their values under each evaluation
            method. A metric that a method lacks is NaN.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
        >>> hb.report(model, X, y).to_dict()["metric"]
        ['accuracy', 'auc', 'brier', 'log_loss']
        """
        metrics = list(self.scores[BASELINE])
        columns = {
            method: [scores.get(metric, np.nan) for metric in metrics]
            for method, scores in self.scores.items()
        }
        return {"metric": metrics, **columns}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the headline's confusion matrix, or its predicted against actual values.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the plot.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> model = hb.RandomForestClassifier(20, random_state=0).fit(X, y)
        >>> ax = hb.report(model, X, y).plot()
        """
        return self._headline.plot(ax)

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html)}" style="width:100%;height:40em"></iframe>'


def render_template(name: str, **variables: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "_templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name).render(variables)


def _render_page(context: ReportContext, file_name: str, **variables: Any) -> str:
    """Build the charts, and render `page.html` with them and with `variables`."""
    columns_with_values = (
        column
        for column in context.influential_columns
        if np.isfinite(context.get_values(column)).any()
        # The words of a text that a pipeline vectorizes are not known to the model.
        and (column.kind != "text" or context.get_model_column(column).kind == "text")
    )
    charted = list(islice(columns_with_values, _MAX_CHARTED_COLUMNS))
    profiled = set(context.ranked_columns[:_MAX_PROFILED_COLUMNS])
    subtitle_parts = [
        file_name,
        format_count(context.n_rows, "row"),
        format_count(len(context.schema), "column"),
        "regression" if context.classes is None else f"{len(context.classes):,} classes",
    ]
    return render_template(
        "page.html",
        **variables,
        target=format_value(context.target),
        subtitle_parts=[format_value(part) for part in subtitle_parts if part],
        model_name=type(context.model).__name__,
        tree_count=format_count(context.data.state.ensemble.n_trees, "tree"),
        has_baseline_offset=context.data.offsets is not None and context.classes is None,
        has_log_target=context.log_target is not None,
        version=_core.VERSION,
        metric_labels=METRIC_LABELS,
        format_score=format_score,
        has_later_rows=context.holdout_set is not None or not context.is_training_table,
        importance_chart=build_importance_chart(context),
        dependence_charts=[build_dependence_chart(context, column) for column in charted],
        redundant_groups=find_redundant_groups(context),
        score_curve_chart=build_score_curve_chart(context),
        error_charts=build_error_charts(context),
        summary_tree=build_summary_tree(context),
        explanation_charts=build_explanation_charts(context),
        profiles=[
            profile_column(context, column) for column in context.schema if column in profiled
        ],
        omitted_column_count=len(context.schema) - len(profiled),
        class_legend=[] if context.classes is None else build_class_legend(context),
        target_charts=[build_target_chart(context, column) for column in charted],
    )
