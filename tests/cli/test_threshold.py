"""`hornbeam predict --threshold`."""

import polars as pl
import pytest
from cli.helpers import parse_rows

from hornbeam._cli._main import main


@pytest.fixture(autouse=True)
def fit_classifier(sales, run_command):
    sales.select("size", is_expensive=pl.col("price") > 1000).write_csv("flags.csv")
    run_command("fit flags.csv --target is_expensive --model forest --output model.hornbeam")


@pytest.mark.parametrize(("flags", "label"), [("", "true"), ("--pos-label false", "false")])
def test_positive_class_is_predicted_from_the_threshold(run_command, flags, label):
    command = f"predict model.hornbeam flags.csv --proba --threshold 0.2 {flags}"
    rows = parse_rows(run_command(command))
    probabilities = [float(row[f"p_{label}"]) for row in rows]
    assert any(0.2 <= probability < 0.5 for probability in probabilities)
    assert [row["prediction"] == label for row in rows] == [p >= 0.2 for p in probabilities]


def test_the_default_positive_class_is_that_of_evaluate(sales, run_command):
    is_rare = pl.col("price") > pl.col("price").quantile(0.8)
    label = pl.when(is_rare).then(pl.lit("expensive")).otherwise(pl.lit("ordinary"))
    sales.select("size", label=label).write_csv("labels.csv")
    run_command("fit labels.csv --target label --model forest --output labels.hornbeam")
    rows = parse_rows(run_command("predict labels.hornbeam labels.csv --threshold 0"))
    assert {row["prediction"] for row in rows} == {"expensive"}


def test_invalid_labels_and_models_are_rejected(run_command, capsys):
    run_command("fit flags.csv --target size --model forest --output size.hornbeam")
    for arguments, message in {
        "model.hornbeam flags.csv --pos-label true": "requires --threshold",
        "model.hornbeam flags.csv --threshold 0.2 --pos-label yes": "'false' or 'true'",
        "size.hornbeam flags.csv --threshold 0.2": "is not a classifier",
    }.items():
        assert main(["predict", *arguments.split()]) != 0
        assert message in capsys.readouterr().err
