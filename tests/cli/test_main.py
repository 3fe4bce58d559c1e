"""What all commands share: model support, help, errors and exit statuses."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from cli.helpers import parse_predictions, parse_rows

import hornbeam as hb
from hornbeam._cli._main import main
from hornbeam._cli._models import MODELS


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("target", ["price --log-target", "shop"])
def test_each_model_fits_reports_predicts_and_explains(run_command, model, target):
    fit = f"fit sales.csv --target {target} --drop id --model {model} --report r.html --json"
    result = json.loads(run_command(fit))
    metric = "accuracy" if target == "shop" else "r2"
    assert result["metrics"][metric] > result["baseline"][metric] + 0.3
    assert "Which columns matter" in Path("r.html").read_text(encoding="utf-8")
    predicted = [
        row["prediction"] for row in parse_rows(run_command("predict sales.hornbeam sales.csv"))
    ]
    expected = hb.load("sales.hornbeam").predict(hb.read_table("sales.csv")).tolist()
    assert [text.lstrip("'") for text in predicted] == list(map(str, expected))
    assert "Row 299 (line 301)" in run_command("explain sales.hornbeam sales.csv --row 299")


def test_commands_accept_a_model_fitted_in_python(run_command, sales):
    X = sales.select("shop", "size").with_columns(shop=" " + pl.col("shop"))
    model = hb.RandomForestRegressor(10).fit(X[:200], sales["price"][:200])
    model.save("m")
    assert parse_predictions(run_command("predict m sales.csv")) == model.predict(X).tolist()
    sales[200:].write_csv("new.csv")
    assert "was not trained on" in run_command("report m new.csv --target price --output r.html")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit sales.csv --target prize", "did you mean 'price'?"),
        ("fit sales.csv --target price --drop siez", "did you mean 'size'?"),
        ("fit absent.csv --target price", "absent.csv: No such file"),
        ("fit sales.csv --target id", "--task classification"),
        ("fit sales.csv --target shop --log-target", "needs numbers"),
        ("fit sales.csv --target price --time shop", "--time needs dates"),
        ("fit sales.csv --target price --output ./sales.csv", "is an input"),
        ("fit sales.csv --target price --output x --report x", "another output"),
        ("fit sales.csv --target price --report no/r.html", "no directory"),
        ("predict sales.csv sales.csv", "cannot load sales.csv"),
        ("predict m sales.csv --output m", "is an input"),
        ("predict m sales.csv --proba", "--proba is for classifiers"),
        ("predict m renamed.csv", "'size'; did you mean 'sizes'?"),
        ("predict m bad.csv --output old.csv", "'big' (on line 302)"),
        ("explain m sales.csv --row 300", "has 300 rows"),
        ("report m sales.csv --output r.html", "--target"),
    ],
)
def test_error_is_one_line_and_changes_no_file(sales, capsys, command, message):
    hb.RandomForestRegressor(2).fit(sales["shop", "size"], sales["price"]).save("m")
    sales.rename({"size": "sizes"}).write_csv("renamed.csv")
    Path("bad.csv").write_text(sales.write_csv() + "1,2024-01-01,north,big,1\n")
    Path("old.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(command.split()) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file size limit")
@pytest.mark.parametrize(
    "command",
    ["predict m sales.csv", "predict m sales.csv --output old.csv", "--version"],
)
def test_short_write_is_an_error(sales, command):
    hb.RandomForestRegressor(2).fit(sales["shop", "size"], sales["price"]).save("m")
    Path("old.csv").write_text("earlier")
    script = (
        "import resource; from hornbeam._cli._main import start;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)); start()"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(hb.__file__).parents[1])}
    with open("out.txt", "w") as output:
        arguments = [sys.executable, "-uBc", script, *command.split()]
        child = subprocess.run(arguments, env=environment, stdout=output, stderr=subprocess.PIPE)
    assert (child.returncode, child.stderr) == (1, b"hornbeam: File too large\n")
    assert Path("old.csv").read_text() == "earlier"


def test_help_has_examples_and_imports_no_numeric_library(run_python):
    script = """
        import sys
        from hornbeam._cli._main import main
        main([])
        print({"numpy", "polars", "sklearn"} & set(sys.modules))
    """
    output = run_python(script)
    assert "hornbeam fit sales.csv --target price" in output and output.endswith("set()")


def test_demo_writes_predictions_and_a_report(run_command):
    assert "p_malignant" in run_command("demo")
    page = Path("hornbeam-demo/report.html").read_text(encoding="utf-8")
    assert "Predicting diagnosis" in page
    assert "How they change the prediction" in page
