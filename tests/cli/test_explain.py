"""`hornbeam explain`."""

import re

import polars as pl
import pytest

import hornbeam as hb


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        ("AutoForestClassifier", pl.col("size") > 5),
        ("GradientBoostingClassifier", pl.col("price") > 1500),
        ("GradientBoostingClassifier", pl.col("price") // 1000),
        ("GradientBoostingRegressor", pl.col("price")),
        ("LogTargetRegressor", pl.col("price")),
    ],
)
def test_explain_steps_end_at_the_prediction(run_command, sales, estimator, target):
    X, y = sales.select("sold", "size"), sales.select(target).to_series()
    arguments = [hb.AutoForestRegressor(random_state=0)] * (estimator == "LogTargetRegressor")
    model = getattr(hb, estimator)(*arguments).fit(X, y)
    model.save("m")
    row = int(sales["size"].arg_max())
    summary, table = run_command(f"explain m sales.csv --row {row}").split("\n\n")
    start = re.search(r"([\d,.]+)%?\sfor\sthe\saverage", summary)[1]
    steps = re.findall(r"  ([+-][\d,.]+)", table)
    total = sum(float(number.replace(",", "")) for number in [start, *steps])
    if estimator.endswith("Regressor"):
        assert total == pytest.approx(model.predict(X)[row], abs=2)
    else:
        probabilities = model.predict_proba(X)[row]
        expected = probabilities[1] if len(probabilities) == 2 else probabilities.max()
        assert total == pytest.approx(100 * expected, abs=0.21)
    assert ("calibration" in table) == (estimator == "AutoForestClassifier")
