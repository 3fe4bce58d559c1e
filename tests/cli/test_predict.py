"""`hornbeam predict`: parsing with the training formats, and the CSV output."""

import os
import subprocess
import sys
from contextlib import redirect_stdout
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
from cli.helpers import FIT_COMMAND, parse_predictions, parse_rows

import hornbeam as hb
from hornbeam._cli._main import main


def test_predict_reports_shifted_columns(run_command, sales, capsys):
    run_command(FIT_COMMAND)
    later = sales.with_columns(sold=sales["sold"] + timedelta(365), size=sales["size"] + 0.1)
    later.write_csv("later.csv")
    assert main(["predict", "sales.hornbeam", "later.csv"]) == 0
    assert capsys.readouterr().err == ""
    shops = sales["shop"].replace("north", "west")
    sales.with_columns(shop=shops, size=sales["size"] * 200).write_csv("shifted.csv")
    assert main(["predict", "sales.hornbeam", "shifted.csv"]) == 0
    size_note, shop_note = capsys.readouterr().err.splitlines()
    assert "300 values in 'size': 300 above the training range" in size_note
    assert f"'shop': {(shops == 'west').sum()} in unseen categories" in shop_note


def test_predict_does_not_append_to_its_input(run_command, capsys):
    run_command(FIT_COMMAND)
    with open("sales.csv", "a") as file, redirect_stdout(file):
        assert main(["predict", "sales.hornbeam", "sales.csv"]) == 1
    assert "is an input" in capsys.readouterr().err


def test_single_row_is_parsed_with_the_training_formats(run_command, sales):
    sales = sales.with_columns(shop=sales["shop"].replace("north", "Zürich"))
    text = sales.write_csv(separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    Path("sales.csv").write_bytes(text.encode("cp1252"))
    run_command(f"{FIT_COMMAND} --encoding cp1252 --missing=-1")
    model, day = hb.load("sales.hornbeam"), date(2024, 2, 1)
    for content, shop, size in [
        (b"sold;shop;size\n01/02/2024;007;2,125\n", "007", 2.125),
        (b"sold;shop;size\n01/02/2024;Z\xfcrich;-1\n", "Zürich", None),
        ("Size,SHOP,sold\n2.5,ZÜRICH,2024-02-01\n".encode("cp1252"), "Zürich", 2.5),
        (b"sold,shop,size\n1 Feb 2024,7,\n", "007", None),
    ]:
        Path("new.csv").write_bytes(content)
        expected = model.predict({"sold": day, "shop": shop, "size": size}).tolist()
        assert parse_predictions(run_command("predict sales.hornbeam new.csv")) == expected


def test_file_without_a_header_may_omit_the_target(run_command, sales):
    sales.select("price", "shop", "size").write_csv("sales.csv", include_header=False)
    sales.select("shop", "size").write_csv("new.csv", include_header=False)
    run_command("fit sales.csv --no-header --target column_1 --model forest")
    assert run_command("predict sales.hornbeam new.csv") == run_command(
        "predict sales.hornbeam sales.csv"
    )


def test_predict_keeps_order_across_batches_and_formats(run_command, sales):
    run_command(FIT_COMMAND)
    repeated = pl.concat([sales] * 4)
    repeated.write_csv("many.csv")
    repeated.write_parquet("many.parquet")
    text = run_command("predict sales.hornbeam many.csv --keep id")
    assert text == run_command("predict sales.hornbeam many.parquet --keep id")
    assert [row["id"] for row in parse_rows(text)] == repeated["id"].to_list()
    assert parse_predictions(text) == hb.load("sales.hornbeam").predict(repeated).tolist()
    repeated.clear().write_csv("none.csv")
    assert run_command("predict sales.hornbeam none.csv") == "prediction\n"


def test_predict_writes_one_row_for_each_input_row(run_command):
    run_command(FIT_COMMAND)
    Path("new.csv").write_text(
        "id,sold,shop,size\na,2024-01-01,north,2\n,,,\nb,,007,3\nTotal,,,5\n"
    )
    output = parse_rows(run_command("predict sales.hornbeam new.csv --keep id"))
    assert [row["id"] for row in output] == ["a", "", "b", "Total"]


def test_output_escapes_spreadsheet_formulas(run_command, sales):
    sales.with_columns(pl.lit(-5).alias("@n")).write_csv("sales.csv")
    run_command("fit sales.csv --target shop --drop id --model forest")
    result = parse_rows(
        run_command("predict sales.hornbeam sales.csv --proba --interval 0.9 --keep shop @n")
    )
    assert list(result[0]) == ["shop", "'@n", "prediction", "p_007", "p_=1+1", "p_north", "set"]
    assert {row["prediction"] for row in result} == {"007", "north", "'=1+1"}
    assert {row["'@n"] for row in result} == {"-5"}
    assert not any(value.startswith("=") for row in result for value in row.values())


def test_mixed_date_orders_are_an_error(run_command, capsys):
    run_command(FIT_COMMAND)
    Path("new.csv").write_text("sold,shop,size\n" + "13/1/2024,7,1\n" * 199 + "1/13/2024,7,1\n" * 9)
    assert main(["predict", "sales.hornbeam", "new.csv"]) == 1
    assert "'sold'" in capsys.readouterr().err


def test_predict_exits_without_an_error_on_a_closed_pipe(run_command, sales):
    run_command(FIT_COMMAND)
    pl.concat([sales] * 100).write_csv("many.csv")
    command = [sys.executable, "-m", "hornbeam", "predict", "sales.hornbeam", "many.csv"]
    env = os.environ | {"PYTHONPATH": str(Path(hb.__file__).parents[1])}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"prediction\n"
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_predict_does_not_import_sklearn(run_command, run_python):
    run_command(f"{FIT_COMMAND} --log-target")
    script = f"""
        import os, sys
        from hornbeam._cli._main import main
        os.chdir({os.getcwd()!r})
        print(main("predict sales.hornbeam sales.csv -o p.csv".split()), "sklearn" in sys.modules)
    """
    assert run_python(script) == "0 False"


@pytest.mark.parametrize("name", [name for name in hb.__all__ if name.endswith("Classifier")])
def test_every_classifier_predicts_as_in_python(run_command, sales, name):
    X, y = sales.select("size", "price"), sales["shop"].replace("=1+1", "south")
    model = getattr(hb, name)().fit(X[:60], y[:60])
    model.save("m")
    result = parse_rows(run_command("predict m sales.csv --proba"))
    assert [row["prediction"] for row in result] == model.predict(X).tolist()
    assert [float(row["p_007"]) for row in result] == model.predict_proba(X)[:, 0].tolist()
