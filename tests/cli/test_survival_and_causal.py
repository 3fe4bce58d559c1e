"""`hornbeam fit --event` and `--treatment`, and the other commands on their models."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.helpers import parse_rows
from outcome_tables import make_survival_table, make_treatment_table

import hornbeam as hb
from hornbeam._cli._main import main

SURVIVAL = "fit patients.csv --target days --event status"
CAUSAL = "fit offers.csv --target spend --treatment arm"


@pytest.fixture(autouse=True)
def write_tables(sales):
    X, y = make_survival_table(300)
    columns = {"days": 100 * y["time"], "status": np.where(y["event"], "dead", "alive")}
    patients = pl.DataFrame({"age": X[:, 0], "ward": np.where(X[:, 1] > 0, "a", "b"), **columns})
    patients.write_csv("patients.csv")
    X, y, treatment = make_treatment_table(500)
    columns = {"spend": y, "arm": pl.Series(treatment.astype(int)).scatter(0, None)}
    pl.DataFrame({"visits": X[:, 0], "income": X[:, 1], **columns}).write_csv("offers.csv")


def test_survival_model_fits_predicts_explains_and_reports(run_command):
    summary = run_command(f"{SURVIVAL} --positive dead --report fit.html")
    model = hb.load("patients.hornbeam")
    assert model.feature_names_in_.tolist() == ["age", "ward"]
    assert f"Concordance is {model.oob_score_:.3f}" in summary
    assert "mostly 'age'" in summary
    assert "Survival by quartile" in Path("fit.html").read_text(encoding="utf-8")
    rows = parse_rows(run_command("predict patients.hornbeam patients.csv --times 50 100"))
    X = pl.read_csv("patients.csv")
    assert list(rows[0]) == ["prediction", "survival_50", "survival_100"]
    expected = np.column_stack([model.predict(X), model.predict_survival_function(X, [50, 100])])
    assert np.array([list(row.values()) for row in rows], float) == pytest.approx(expected)
    explanation = run_command("explain patients.hornbeam patients.csv --row 0")
    assert "age =" in explanation
    assert "Predicted a risk score of" in explanation
    report = run_command("report patients.hornbeam patients.csv --output report.html")
    assert f"Concordance is {model.oob_score_:.3f}" in report


def test_column_that_only_events_have_is_reported_as_a_leak(run_command):
    table = pl.read_csv("patients.csv")
    assert "leak" not in run_command(f"{SURVIVAL} --positive dead")
    cause = pl.when(pl.col("status") == "dead").then(pl.lit("stroke"))
    table.with_columns(cause=cause).write_csv("patients.csv")
    assert "'cause' may leak the event" in run_command(f"{SURVIVAL} --positive dead")


def test_causal_model_fits_predicts_explains_and_reports(run_command):
    results = json.loads(run_command(f"{CAUSAL} --json"))
    model = hb.load("offers.hornbeam")
    assert (results["task"], results["rows"]) == ("causal", 499)
    assert results["metrics"]["average_effect"] == model.average_treatment_effect().estimate
    assert results["interval"][0] < 2 < results["interval"][1]
    assert results["significant_columns"] == ["visits"]
    rows = parse_rows(run_command("predict offers.hornbeam offers.csv --interval 0.9"))
    assert list(rows[0]) == ["prediction", "lower", "upper"]
    effects = [float(row["prediction"]) for row in rows]
    assert effects == pytest.approx(model.predict(pl.read_csv("offers.csv")))
    assert "visits =" in run_command("explain offers.hornbeam offers.csv --row 0")
    assert "mostly 'visits'" in run_command("report offers.hornbeam offers.csv -o report.html")


def test_rows_without_overlap_are_excluded_and_get_no_effect(run_command, capsys):
    X, y, treatment = make_treatment_table(600)
    is_north = np.arange(600) < 100
    columns = {"spend": y, "arm": treatment & ~is_north, "income": X[:, 1]}
    pl.DataFrame({"shop": np.where(is_north, "north", "south"), **columns}).write_csv("offers.csv")
    assert main(CAUSAL.split()) != 0
    summary = run_command(f"{CAUSAL} --max-trimmed-fraction 0.2 --report fit.html")
    assert "excludes 100 rows" in " ".join(summary.split())
    rows = parse_rows(run_command("predict offers.hornbeam offers.csv --interval 0.9"))
    assert [not any(row.values()) for row in rows] == is_north.tolist()
    assert main(["explain", "offers.hornbeam", "offers.csv", "--row", "3"]) == 1
    assert "--row 3 has no estimated effect" in capsys.readouterr().err


def test_effect_on_an_outcome_of_yes_and_no_is_on_the_rate_of_yes(run_command):
    X, _, treatment = make_treatment_table(300)
    has_bought = X[:, 0] < 0.2 + 0.6 * treatment
    spend, arm = np.where([has_bought, treatment], "Yes", "No")
    columns = {"spend": spend, "arm": arm, "income": X[:, 1]}
    pl.DataFrame(columns).write_csv("offers.csv")
    lower, upper = json.loads(run_command(f"{CAUSAL} --json"))["interval"]
    assert 0.3 < lower < 0.6 < upper


def test_model_fitted_in_python_needs_its_columns_named(run_command, capsys):
    table = pl.read_csv("patients.csv")
    y = {"time": table["days"], "event": table["status"] == "dead"}
    hb.RandomSurvivalForest(10, random_state=0).fit(table[["age"]], y).save("model")
    command = "report model patients.csv -o report.html --target days"
    assert main(command.split()) != 0
    assert "--event" in capsys.readouterr().err
    assert "out of bag" in run_command(f"{command} --event status --positive dead")
    assert main(["predict", "model", "patients.csv", "--interval", "0.9"]) != 0
    assert "--times" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (SURVIVAL, "name the value that marks an event with --positive"),
        (f"{SURVIVAL} --positive died", "'died' is in no row of 'status'"),
        (f"{SURVIVAL} --time age", "name the column of times with --target"),
        (f"{SURVIVAL} --model boosting", "cannot be combined with --model boosting"),
        (f"{CAUSAL} --log-target", "--log-target cannot be combined with --treatment"),
        ("fit patients.csv --target status --treatment age", "recode it as 0 and 1"),
        ("fit patients.csv --target age --event status --positive dead", "cannot be negative"),
        ("fit patients.csv --target days --positive dead", "--positive names a value"),
        ("fit patients.csv --target days --event days", "no other flag may name it"),
    ],
)
def test_invalid_flags_name_the_cause(command, message, capsys):
    assert main(command.split()) != 0
    assert message in " ".join(capsys.readouterr().err.split())
