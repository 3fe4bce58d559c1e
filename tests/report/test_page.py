"""The report's scores and diagnostics, and the page in a real browser."""

import shutil
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import hornbeam as hb

ROW_COUNT = 600
BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
MARKUP = "<script>document.title='x'</script>{{ 7 * 7 }}$x^2$"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(
        {
            "a": rng.normal(size=ROW_COUNT),
            "b": rng.normal(size=ROW_COUNT),
            "shop": rng.choice(["north", "south"], ROW_COUNT),
            "day": [date(2024, 1, 1) + timedelta(index) for index in range(ROW_COUNT)],
        }
    )
    return X, (X["a"] + X["b"] + (X["shop"] == "north")).to_numpy() + rng.normal(0, 0.3, ROW_COUNT)


def build_report(X, y, **options):
    forest = hb.RandomForestRegressor if y.dtype.kind == "f" else hb.RandomForestClassifier
    return hb.report(forest(30, random_state=0).fit(X, y), X, y, **options)


def test_training_oob_and_validation_scores_are_all_reported(table):
    X, y = table
    model = hb.RandomForestRegressor(30, random_state=0).fit(X[:400], y[:400])
    report = hb.report(model, X[:400], y[:400], valid=(X[400:], y[400:]))
    constant = 1 - np.mean((y[400:] - y[:400].mean()) ** 2) / y[400:].var()
    assert {method: scores["r2"] for method, scores in report.scores.items()} == pytest.approx(
        {
            "Training rows": model.score(X[:400], y[:400]),
            "Out of bag": model.oob_score_,
            "Validation rows": model.score(X[400:], y[400:]),
            "Baseline": constant,
        }
    )
    assert list(hb.report(model, X[400:], y[400:]).scores)[:2] == ["Out of bag, at fit", "New rows"]


def test_model_without_oob_rows_is_cross_validated(table):
    X, y = table[0], np.random.default_rng(1).normal(size=ROW_COUNT)
    report = hb.report(hb.RandomForestRegressor(3, bootstrap=False).fit(X, y), X, y)
    assert report.scores["Training rows"]["r2"] > 0.99 > 0 > report.scores["Cross-validated"]["r2"]


def test_clean_table_has_no_diagnostics(table):
    X, y = table
    assert build_report(X, y, time="day").worries == []
    assert build_report(X, y > 0).worries == []


IS_LATE = np.arange(ROW_COUNT) >= 0.8 * ROW_COUNT
SUBJECTS = np.arange(ROW_COUNT) % 60
EFFECTS = 2 * np.random.default_rng(2).normal(size=60)[SUBJECTS]
FLAWS = {
    "leak": (lambda X, y: (X.with_columns(tax=y / 5), y), "'tax'"),
    "id": (lambda X, y: (X.with_columns(ref=np.arange(ROW_COUNT) * 7), y), "'ref'"),
    "duplicates": (lambda X, y: (pl.concat([X, X[:100]]), np.r_[y, y[:100]]), "100 rows"),
    "gap": (lambda X, y: (X, y + 3 * IS_LATE), "later rows"),
    "drift": (lambda X, y: (X.with_columns(b=X["b"] + 3 * IS_LATE), y), "'b'"),
    "rare_class": (lambda X, y: (X, np.where(y > np.sort(y)[-7], "fraud", "fine")), "(6 rows)"),
    "repeated_id": (lambda X, y: (X.with_columns(patient=SUBJECTS), y + EFFECTS), "'patient'"),
    "low_recall": (lambda X, y: (X, np.random.default_rng(1).random(ROW_COUNT) < 0.11), "'True'"),
    "missing_code": (lambda X, y: (X.with_columns(X["a"].scatter(range(9), -999)), y), "-999"),
    "no_skill": (lambda X, y: (X, np.random.default_rng(1).permutation(y)), "no better"),
}


@pytest.mark.parametrize("kind", FLAWS)
def test_each_flaw_has_a_diagnostic(table, kind):
    add_flaw, expected_text = FLAWS[kind]
    report = build_report(*add_flaw(*table), time="day")
    [title] = [diagnostic.title for diagnostic in report.worries if diagnostic.kind == kind]
    assert expected_text in title and f'data-kind="{kind}"' in report.html


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("y", [[1.0, 1.0, 1.0, 1.0, 1.0], [0.0, 1e30, 3, 4, 5], list("aabbc")])
def test_tiny_and_degenerate_tables_render(y):
    X = {
        "x": [1, np.inf, np.nan, 4, 5],
        "none": [None] * 5,
        "same": [7] * 5,
        "wait": [timedelta(hours=index) for index in range(5)],
        "flag": [True, False, True, None, True],
    }
    page = build_report(X, np.array(y)).html
    assert "How each column was read" in page and "nan" not in page.lower()


def test_any_container_gives_the_same_page(table):
    X, y = table[0].drop("day"), table[1]
    assert (
        build_report(X, y).html
        == build_report(X.to_pandas(), y).html
        == build_report(X.to_dicts(), y).html
    )
    assert "x1" in build_report(X["a", "b"].to_numpy(), y).html


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
def test_page_escapes_markup_and_fits_the_viewport(table, tmp_path):
    X, y = table
    X = X.with_columns(X["shop"].replace("north", MARKUP)).rename({"a": MARKUP, "b": "b" * 120})
    classes = np.char.add(MARKUP, np.clip(3 * y, -5, 5).astype(int).astype(str))
    with sync_playwright() as driver:
        page, requests = driver.chromium.launch(executable_path=BROWSER).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for name, target in (("numbers.html", y), ("classes.html", classes)):
            build_report(X, target, time="day", target=MARKUP).save(tmp_path / name)
            page.goto((tmp_path / name).as_uri())
            assert page.title() == page.inner_text("h1") == f"Predicting {MARKUP}"
            assert page.locator("script").count() == 0
            for width in (1200, 360):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                script = "marks => marks.map(mark => mark.getBoundingClientRect().width)"
                chart_widths = page.eval_on_selector_all("svg, .track, .mosaic-row", script)
                assert len(chart_widths) > 20 and min(chart_widths) > 60
    assert requests == [(tmp_path / name).as_uri() for name in ("numbers.html", "classes.html")]
