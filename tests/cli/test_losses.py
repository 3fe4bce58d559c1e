"""`--loss` and `--exposure`, from `fit` through `predict`, `explain` and `report`."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam._cli._main import main
from hornbeam._cli._models import LOSSES
from hornbeam._model._objective import REGRESSION_LOSSES


@pytest.fixture
def policies():
    """Return a table whose first row has no exposure, which is also saved as policies.csv."""
    rng = np.random.default_rng(0)
    region, years = rng.choice(["north", "south"], 300), rng.uniform(1, 90, 300).round(2)
    years[0] = 0
    claims = rng.poisson(years * np.where(region == "north", 3, 1))
    table = pl.DataFrame({"region": region, "years": years, "claims": claims})
    table.write_csv("policies.csv")
    return table


def test_flag_lists_every_loss():
    assert (*REGRESSION_LOSSES, "log_loss") == LOSSES


def test_exposure_is_an_offset_in_every_command(policies, run_command):
    fit = "fit policies.csv --target claims --loss poisson --exposure years --json"
    summary = json.loads(run_command(fit))
    assert (summary["rows"], list(summary["columns"])) == (299, ["region"])
    assert summary["metrics"]["poisson_deviance"] == pytest.approx(1, abs=0.3)
    model = hb.load("policies.hornbeam")
    rates = model.predict({"region": ["north", "south"]})
    np.testing.assert_allclose(rates, [3, 1], rtol=0.1)

    Path("new.csv").write_text("region,years\nnorth,2\nsouth,0\nsouth,\n")
    output = run_command("predict policies.hornbeam new.csv --interval 0.8")
    bounds = model.predict_interval({"region": ["north"]}, 0.8, offset=np.log(2))[0]
    first, second, third = pl.read_csv(io.StringIO(output)).rows()
    assert first == pytest.approx((2 * rates[0], *bounds))
    assert (second, third) == ((0, 0, 0), (None, None, None))
    explanation = run_command("explain policies.hornbeam new.csv --row 0")
    assert f"Predicted {2 * rates[0]:.3g}," in explanation
    assert "(exposure)" in explanation
    report = run_command("report policies.hornbeam policies.csv -o report.html")
    assert f"deviance is {summary['metrics']['poisson_deviance']:.4g}" in report


def test_model_with_an_offset_requires_an_exposure_column(policies, run_command, capsys):
    policies = policies[1:]
    model = hb.GradientBoostingRegressor(3, loss="poisson")
    model.fit(policies[["region"]], policies["claims"], offset=policies["years"].log())
    model.save("model.hornbeam")
    for flags, message in (("", "--exposure"), ("--exposure days", "needs the column 'days'")):
        assert main(f"predict model.hornbeam policies.csv {flags}".split()) != 0
        assert message in capsys.readouterr().err
    output = run_command("predict model.hornbeam policies.csv --exposure years")
    expected = model.predict(policies[["region"]], policies["years"].log())
    np.testing.assert_allclose(pl.read_csv(io.StringIO(output))["prediction"][1:], expected)


def test_quantile_summary_states_the_coverage(policies, run_command):
    summary = run_command("fit policies.csv --target claims --loss quantile --quantile 0.9")
    assert "at most their predicted 0.9 quantile" in summary
    assert hb.load("policies.hornbeam").quantile == 0.9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--loss gamma", "loss='gamma' requires positive targets, but 'claims' is 0.0"),
        ("--loss huber --exposure years", "--exposure is for --loss poisson"),
        ("--loss poisson --model forest", "is for --model boosting"),
        ("--loss poisson --log-target", "cannot be combined"),
        ("--loss poisson --task classification", "is for regression"),
        ("--loss poisson --quantile 0.9", "--quantile is for --loss quantile"),
        ("--exposure region", "--exposure needs numbers"),
    ],
)
def test_invalid_loss_flags_are_reported(policies, capsys, flags, message):
    assert main(f"fit policies.csv --target claims {flags}".split()) != 0
    assert message in capsys.readouterr().err
