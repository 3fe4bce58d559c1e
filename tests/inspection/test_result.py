"""Display, conversion and plots of every result type."""

import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import hornbeam as hb

MARKUP = r"<script>$\x^2$"


RESULT_FACTORIES = {
    "evaluate": hb.evaluate,
    "score_curve": hb.score_curve,
    "importance": hb.importance,
    "select_features": hb.select_features,
    "curves": lambda model, X, y: hb.partial_dependence(model, X, "sold", ice=True),
    "categories": lambda model, X, y: hb.partial_dependence(model, X, MARKUP, ice=True),
    "heatmap": lambda model, X, y: hb.partial_dependence(model, X, [MARKUP, "sold"], 4),
    "waterfall": lambda model, X, y: hb.explain(model, X[:1]),
    "beeswarm": lambda model, X, y: hb.explain(model, X[:30]),
    "neighbors": lambda model, X, y: hb.neighbors(model, X, X[:2]),
    "shift": lambda model, X, y: hb.shift(model, X.assign(**{MARKUP: "new"})),
    "drift": lambda model, X, y: hb.drift(X[:50], X[50:]),
    "redundancy": lambda model, X, y: hb.redundancy(X),
    "tree": lambda model, X, y: hb.view_tree(model),
}


CLASSIFICATION_CASES = ["evaluate", "curves", "heatmap", "waterfall", "tree"]


def render_svg(ax):
    """Render the figure as SVG, with text as text elements, and close it."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    pyplot.close(ax.figure)
    return svg.getvalue()


def fit_with_markup(sales_data, is_classification):
    X, y = sales_data[0][:150].rename(columns={"kind": MARKUP}), sales_data[1][:150]
    X = X.replace({"flat": MARKUP})
    y = np.array([MARKUP, "b", "c"])[np.digitize(y, [2, 5])] if is_classification else y
    forest = hb.RandomForestClassifier if is_classification else hb.RandomForestRegressor
    return forest(8, random_state=0).fit(X, y), X, y


@pytest.mark.parametrize(
    ("name", "is_classification"),
    [(name, False) for name in RESULT_FACTORIES] + [(name, True) for name in CLASSIFICATION_CASES],
)
def test_results_convert_plot_and_escape_user_text(sales_data, name, is_classification):
    result = RESULT_FACTORIES[name](*fit_with_markup(sales_data, is_classification))
    frame = result.to_pandas()
    assert (result.to_polars().columns, result.to_polars().height) == (list(frame), len(frame))
    assert repr(result).startswith(result.title)
    assert "<script>" not in result._repr_html_()
    svg = render_svg(result.plot())
    if name in (
        "importance",
        "categories",
        "heatmap",
        "waterfall",
        "beeswarm",
        "shift",
        "redundancy",
    ):
        assert r"&lt;script&gt;$\x^2$" in svg


@pytest.mark.parametrize("is_classification", [False, True])
def test_plot_partition_uses_given_axes(sales_data, is_classification):
    model, X, y = fit_with_markup(sales_data, is_classification)
    _, ax = pyplot.subplots()
    assert hb.view_tree(model).plot_partition(X, y, features=["sold", MARKUP], ax=ax) is ax
    assert "barn" in render_svg(ax)
