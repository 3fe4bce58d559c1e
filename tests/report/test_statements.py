"""The report's and the summary's statements, on tables whose truth is known."""

import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import hornbeam as hb
from hornbeam._cli._main import main

ROW_COUNT = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pl.DataFrame(rng.normal(size=(ROW_COUNT, 4)), list("abcd"))


@pytest.fixture
def run_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        assert main(command.split()) == 0
        return " ".join(capsys.readouterr().out.split())

    return run


def build_report(X, y, **options):
    y = np.asarray(y)
    forest = hb.RandomForestRegressor if y.dtype.kind == "f" else hb.RandomForestClassifier
    model = forest(40, random_state=0).fit(X, y, groups=options.get("groups"))
    return hb.report(model, X, y, **options)


def find_titles(X, y, **options):
    return {
        diagnostic.kind: diagnostic.title for diagnostic in build_report(X, y, **options).worries
    }


def sample_discrete(rng, row_count, *, is_reversed=False):
    """Return two categorical columns, and a target that follows one of them in 90% of rows."""
    X = pl.DataFrame({name: rng.choice(["u", "v"], row_count) for name in ("first", "second")})
    return X, (X["first"] == "u").to_numpy() ^ (rng.random(row_count) < 0.1) ^ is_reversed


@pytest.mark.parametrize("estimator", [hb.RandomForestClassifier, hb.GradientBoostingClassifier])
def test_new_rows_that_equal_training_rows_are_scored_as_new(rng, estimator):
    (X, y), (X_test, y_test) = sample_discrete(rng, 700), sample_discrete(rng, 300)
    model = estimator(random_state=0).fit(X, y)
    expected = metrics.roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    validated = hb.report(model, X, y, valid=(X_test, y_test))
    assert validated.scores["Validation rows"]["auc"] == pytest.approx(expected)
    new = hb.report(model, X_test, y_test, rows="new")
    assert new.scores["New rows"]["auc"] == pytest.approx(expected)


def test_rows_overrides_the_detection(X, rng):
    y = rng.normal(size=ROW_COUNT)
    model = hb.RandomForestRegressor(30, random_state=0).fit(X, y)
    as_new = hb.report(model, X, y, rows="new").scores["New rows"]["r2"]
    assert as_new == pytest.approx(model.score(X, y))
    perturbed = hb.report(model, X + 1e-9, y, rows="train").scores["Out of bag"]["r2"]
    assert perturbed == pytest.approx(model.oob_score_)
    with pytest.raises(ValueError, match="rows"):
        hb.report(model, X, y, rows="test")


def test_a_reversed_relation_in_a_new_file_is_not_refitted(rng, run_command):
    for name, is_reversed in (("old.csv", False), ("new.csv", True)):
        X, y = sample_discrete(rng, 500, is_reversed=is_reversed)
        X.with_columns(y=y).write_csv(name)
    run_command("fit old.csv --target y --model boosting --output model")
    expected = np.mean((X["first"] == "u").to_numpy() == y)
    assert expected < 0.15
    for flag in ("", "--rows new"):
        summary = run_command(f"report model new.csv --output page.html {flag}")
        assert f"The model is right for {expected:.1%}" in summary


def test_a_merged_forest_has_no_skill_on_its_own_noise(X, rng):
    shard = np.repeat(["p", "q", "r", "s"], ROW_COUNT // 4)
    X, y = X.with_columns(shard=shard), rng.normal(size=ROW_COUNT)
    halves = (slice(300), slice(300, None))
    model = hb.merge(
        hb.RandomForestRegressor(10, random_state=0).fit(X[half], y[half]) for half in halves
    )
    scores = hb.report(model, X, y).scores
    assert "New rows" not in scores
    assert scores["Cross-validated"]["r2"] < 0.02


@pytest.mark.parametrize("estimator", [hb.RandomForestRegressor, hb.GradientBoostingRegressor])
def test_duplicate_rows_do_not_inflate_the_headline(X, rng, estimator):
    X, y = pl.concat([X] * 2), np.tile(rng.normal(size=ROW_COUNT), 2)
    report = hb.report(estimator(n_estimators=30, random_state=0).fit(X, y), X, y)
    assert list(report.scores.values())[-2]["r2"] < 0.02
    assert {"duplicates", "no_skill"} <= {diagnostic.kind for diagnostic in report.worries}
    assert "No single column" in report.html


def test_interchangeable_columns_are_significant_as_a_group(rng):
    signal = rng.normal(size=(300, 1))
    X = np.c_[signal + 0.2 * rng.normal(size=(300, 40)), rng.normal(size=(300, 2)).repeat(2, 1)]
    y = signal[:, 0] + rng.normal(size=300)
    model = hb.RandomForestRegressor(50, max_features="sqrt", random_state=0).fit(X, y)
    assert not hb.importance(model, X, y).significant_features
    html = hb.report(model, X, y).html
    assert "and 39 correlated columns" in html
    assert "and 1 correlated column" not in html
    assert "Partial dependence" in html


def test_noise_columns_are_neither_named_nor_charted(X, rng, run_command):
    y = X["a"].to_numpy() + rng.normal(size=ROW_COUNT)
    X.with_columns(y=y).write_csv("data.csv")
    assert "Uses mostly 'a' Model" in run_command("fit data.csv --target y --model forest")
    X = X.rename({name: f"noise_{name}" for name in "bcd"})
    charts = (
        build_report(X, y).html.split("Which columns matter")[1].split("Example predictions")[0]
    )
    assert "noise_" not in charts
    assert "No single column" in build_report(X, rng.permutation(y)).html


@pytest.mark.parametrize("minority", ["churned", "withdrew"])
def test_an_imbalanced_target_is_scored_on_its_minority_class(X, rng, minority):
    is_minority = 2 * X["a"].to_numpy() + rng.logistic(size=ROW_COUNT) > 3.2
    y = np.where(is_minority, minority, "stayed")
    model = hb.RandomForestClassifier(30, random_state=0).fit(X[:400], y[:400])
    report = hb.report(model, X[400:], y[400:])
    actual, predicted = is_minority[400:], model.predict(X[400:]) == minority
    probabilities = model.predict_proba(X[400:])[:, model.classes_.tolist().index(minority)]
    expected = {
        "recall": metrics.recall_score(actual, predicted),
        "precision": metrics.precision_score(actual, predicted),
        "average_precision": metrics.average_precision_score(actual, probabilities),
    }
    assert {name: report.scores["New rows"][name] for name in expected} == pytest.approx(expected)
    assert report.title.startswith("AUC is")
    assert f"{actual.mean():.1%} of rows are '{minority}'" in report.title


def test_a_class_that_is_never_predicted_is_reported(X, rng):
    y = np.where(0.7 * X["a"].to_numpy() + rng.logistic(size=ROW_COUNT) > 2.3, "yes", "no")
    model = hb.RandomForestClassifier(30, min_samples_leaf=50, random_state=0).fit(X, y)
    report = hb.report(model, X, y)
    assert [diagnostic.kind for diagnostic in report.worries] == ["low_recall"]
    assert "never predicts 'yes'" in report.worries[0].title
    assert "never predicts it" in report.title and "No problems found" not in report.html


def test_a_strong_cause_is_no_leak_but_a_noisy_copy_is(X, rng):
    a, b, c, _ = X.to_numpy().T
    price = np.exp(0.2 * (5 * a + b + c + 0.2 * rng.normal(size=ROW_COUNT)))
    assert find_titles(X, price) == find_titles(X, np.log(price)) == {}
    y = a + b + rng.normal(size=ROW_COUNT)
    estimate = y + 0.35 * rng.normal(size=ROW_COUNT)
    assert "'estimate'" in find_titles(X.with_columns(estimate=estimate), y)["leak"]
    assert "'a' and 'b'" in find_titles(X, 1.5 * a + b)["leak"]


@pytest.mark.parametrize(("placeholder", "state"), [(np.nan, "filled"), (0.0, "nonzero")])
def test_a_column_filled_for_one_class_is_a_leak(X, rng, placeholder, state):
    y = X["a"].to_numpy() + rng.logistic(size=ROW_COUNT) > 1.5
    is_filled, amounts = rng.random(ROW_COUNT) < 0.5, rng.random(ROW_COUNT)
    leaky = X.with_columns(refund=np.where(is_filled & y, amounts, placeholder))
    assert f"'refund' is {state} only where" in find_titles(leaky, y)["leak"]
    independent = X.with_columns(refund=np.where(is_filled, amounts, placeholder))
    assert "leak" not in find_titles(independent, y)


@pytest.mark.parametrize("name", ["subject_id", "code"])
def test_a_repeated_id_is_reported_until_it_is_passed_as_groups(X, rng, name):
    subjects = rng.permutation(np.arange(ROW_COUNT) // 6)
    X = X.with_columns(pl.Series(name, subjects).cast(pl.String))
    y = (rng.random(ROW_COUNT) < 0.5)[subjects]
    assert f"'{name}'" in find_titles(X, y)["repeated_id"]
    assert "repeated_id" not in find_titles(X, y, groups=subjects)
    assert find_titles(X, X["a"].to_numpy() + rng.normal(size=ROW_COUNT)) == {}


def test_a_leading_date_is_reported_until_it_is_passed_as_time(X, rng):
    days = rng.permutation(ROW_COUNT)
    X = X.with_columns(day=pl.Series(days + 19_000).cast(pl.Date))
    y = X["a"].to_numpy() + rng.normal(size=ROW_COUNT)
    assert find_titles(X, y) == {}
    assert "'day'" in find_titles(X, y + days / 150)["time"]
    assert "time" not in find_titles(X, y + days / 150, time="day")


def test_rows_with_the_latest_time_are_held_out_together(X, rng):
    year = 2020 + np.arange(ROW_COUNT) % 4
    y = 2.0 * year + 0.5 * rng.normal(size=ROW_COUNT)
    report = build_report(X.with_columns(year=year), y, time="year")
    assert "latest 150 rows" in report.notes[0]
    assert report.scores["Latest rows"]["r2"] < 0


def test_a_log_target_states_the_fraction_of_the_total(X, rng, run_command):
    y = np.exp(X["a"].to_numpy() + 1.2 * rng.normal(size=ROW_COUNT))
    X.with_columns(spending=y).write_csv("data.csv")
    command = "fit data.csv --target spending --model forest --output model --log-target"
    ratio = json.loads(run_command(f"{command} --json"))["total_ratio"]
    assert ratio == pytest.approx(
        np.exp(hb.load("model").estimator_.oob_prediction_).sum() / y.sum()
    )
    summary = run_command(command)
    assert f"typical values, not means: they add up to {ratio:.0%}" in summary
    assert "squared error" in summary


def test_many_classes_need_less_than_one_dense_matrix(rng, monkeypatch):
    monkeypatch.setattr("hornbeam._report._context.MAX_PREDICTED_VALUES", 1_000_000)
    row_count, class_count = 20_000, 500
    y = np.arange(row_count) % class_count
    X = np.column_stack([y + rng.normal(size=row_count), rng.normal(size=row_count)])
    model = hb.RandomForestClassifier(5, oob_score=False, random_state=0).fit(X, y)
    build_page = hb.report  # The lazy import is not counted.
    tracemalloc.start()
    try:
        report = build_page(model, X, y)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * row_count * class_count
    assert "a sample of 20,000" in report.notes[0]
