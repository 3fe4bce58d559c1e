"""`hornbeam fit`: its flags, its task inference and its calibration on later rows."""

import json
import re

import numpy as np
import polars as pl
import pytest
from cli.helpers import FIT_COMMAND, parse_predictions

import hornbeam as hb
from hornbeam._cli._main import main


def test_fit_matches_the_python_estimator(run_command, sales):
    result = json.loads(run_command(f"{FIT_COMMAND} --seed 3 --json"))
    X = sales.drop("id", "price")
    reference = hb.RandomForestRegressor(random_state=3).fit(X, sales["price"])
    assert (result["task"], result["rows"], result["oob_score"]) == (
        "regression",
        300,
        reference.oob_score_,
    )
    assert result["columns"] == {"sold": "datetime", "shop": "categorical", "size": "numeric"}
    assert (
        parse_predictions(run_command("predict sales.hornbeam sales.csv"))
        == reference.predict(X).tolist()
    )


def test_time_scores_the_latest_rows_and_saves_a_fit_on_all_rows(run_command, sales):
    sales.reverse().write_csv("sales.csv")
    result = json.loads(run_command(f"{FIT_COMMAND} --time sold --json"))
    X, y = sales.drop("id", "price"), sales["price"]
    earlier_model = hb.RandomForestRegressor(random_state=0).fit(X[:240], y[:240])
    assert result["metrics"]["r2"] == pytest.approx(earlier_model.score(X[240:], y[240:]))
    assert len(hb.load("sales.hornbeam").oob_prediction_) == 300
    assert "latest 60 rows" in run_command("report sales.hornbeam sales.csv --output r.html")


@pytest.mark.parametrize("minimum", [0, 50])
def test_log_target_predicts_in_the_original_units(run_command, sales, minimum):
    sales = sales.with_columns(sales["price"].scatter(0, minimum))
    sales.write_csv("sales.csv")
    result, model = (
        json.loads(run_command(f"{FIT_COMMAND} --log-target --json")),
        hb.load("sales.hornbeam"),
    )
    assert np.median(model.predict(sales) / sales["price"].clip(1)) == pytest.approx(1, abs=0.02)
    errors = np.log1p(model.from_log(model.estimator_.oob_prediction_)) - np.log1p(sales["price"])
    assert result["metrics"]["rmsle"] == pytest.approx(np.sqrt((errors**2).mean()))
    table = pl.read_csv(run_command("predict sales.hornbeam sales.csv --interval 0.9").encode())
    assert table["prediction"].to_list() == model.predict(sales).tolist()
    assert sales["price"].is_between(table["lower"], table["upper"]).mean() > 0.9


def test_weight_group_and_categorical_are_passed_to_the_estimator(run_command, sales):
    extra = {"w": np.arange(300) % 3, "customer": np.arange(300) // 10, "code": np.arange(300) % 7}
    sales.with_columns(**extra).write_csv("sales.csv")
    result = json.loads(
        run_command(f"{FIT_COMMAND} --weight w --group customer --categorical code --json")
    )
    X = sales.drop("id", "price").with_columns(code=extra["code"])
    reference = hb.RandomForestRegressor(categorical_features=["code"], random_state=0)
    assert (
        result["oob_score"]
        == reference.fit(X, sales["price"], extra["w"], groups=extra["customer"]).oob_score_
    )


def test_the_task_is_inferred_and_rows_without_a_target_are_counted(sales, capsys):
    sales.with_columns(price=(sales["size"] // 3).scatter([0, 1], None)).write_csv("sales.csv")
    assert main(FIT_COMMAND.split()) == 0
    output = capsys.readouterr()
    assert "classification of 'price'" in output.out and "298 rows" in output.out
    assert "Dropped 2 rows with no 'price'" in output.err


def test_count_target_requires_a_task(run_command, sales, capsys):
    counts = np.random.default_rng(0).poisson(sales["size"] / 5).clip(0, 9)
    sales.with_columns(price=counts).write_csv("sales.csv")
    assert main(FIT_COMMAND.split()) == 1
    assert "could be counts or class labels; pass --task" in capsys.readouterr().err
    run_command(f"{FIT_COMMAND} --task regression")
    total = sum(parse_predictions(run_command("predict sales.hornbeam sales.csv")))
    assert total == pytest.approx(counts.sum(), rel=0.05)


@pytest.mark.parametrize("target", ["y", "y --log-target", "label"])
def test_time_calibrates_on_later_rows(run_command, target):
    # `rate` identifies the month, so trees learn the offsets of out-of-bag rows but not later ones.
    rng, month = np.random.default_rng(0), np.arange(6_000) // 6
    x, (rate, offset) = rng.normal(size=6_000), rng.normal(size=(2, 1_000))[:, month]
    y = 20 + x / 4 + offset
    table = pl.DataFrame({"month": month, "rate": rate, "x": x, "y": y, "label": y > 20})
    table.select("month", "rate", "x", target.split()[0])[:4_000].write_csv("past.csv")
    future = table[4_000:]
    future.write_csv("future.csv")
    run_command(f"fit past.csv --target {target} --time month --drop month --model forest")
    output = pl.read_csv(run_command("predict past.hornbeam future.csv --interval 0.9").encode())
    if target == "label":
        is_covered = output["set"].str.contains(future["label"].cast(pl.String))
    else:
        is_covered = future["y"].is_between(output["lower"], output["upper"])
    assert 0.85 < is_covered.mean() < 0.95


def test_time_intervals_cover_a_shift_in_the_other_direction(run_command):
    rng, day = np.random.default_rng(0), np.arange(600)
    y = rng.normal(size=600) + 5 * ((day >= 400) & (day < 500))
    table = pl.DataFrame({"day": day, "y": y})
    table[:500].write_csv("past.csv")
    table[500:].write_csv("future.csv")
    run_command("fit past.csv --target y --time day --model forest")
    output = pl.read_csv(run_command("predict past.hornbeam future.csv --interval 0.9").encode())
    assert table["y"][500:].is_between(output["lower"], output["upper"]).mean() > 0.6


def test_time_interval_widths_do_not_overfit_the_latest_period(run_command):
    # Errors are small for x = 0 only during the calibration period, days 1,600 to 1,999.
    rng, day = np.random.default_rng(0), np.arange(3_000)
    x = rng.integers(2, size=len(day))
    is_low_noise = (x == 0) & (day >= 1_600) & (day < 2_000)
    y = 20 * x + rng.normal(size=len(day)) * np.where(is_low_noise, 0.05, 1)
    table = pl.DataFrame({"day": day, "x": x, "y": y})
    table[:2_000].write_csv("past.csv")
    future = table[2_000:].filter(x=0)
    future.write_csv("future.csv")
    run_command("fit past.csv --target y --time day --drop day --model forest")
    output = pl.read_csv(run_command("predict past.hornbeam future.csv --interval 0.9").encode())
    assert future["y"].is_between(output["lower"], output["upper"]).mean() > 0.55


def test_time_interval_requires_enough_calibration_rows(run_command, capsys):
    run_command(f"{FIT_COMMAND} --time sold")
    assert main(["predict", "sales.hornbeam", "sales.csv", "--interval", "0.99"]) == 1
    assert re.search(r"at least 99 .* 60\b", capsys.readouterr().err)


def test_time_holds_out_tied_times_together(run_command, sales, capsys):
    year = 2020 + np.arange(300) // 75
    sales.with_columns(year=year, price=sales["size"] + 10 * year, constant=1).write_csv(
        "waves.csv"
    )
    fit = "fit waves.csv --target price --model forest --drop id sold --json --time"
    # The forest cannot extrapolate the trend, so it misses the last wave by 10 in every row.
    assert json.loads(run_command(f"{fit} year"))["metrics"]["rmse"] == pytest.approx(10, abs=0.5)
    assert main(f"{fit} constant".split()) == 1
    assert "at least 2 distinct times" in capsys.readouterr().err
