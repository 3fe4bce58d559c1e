"""`hornbeam demo`: runs the other commands on a table that ships with scikit-learn."""

import shlex
from argparse import Namespace

import polars as pl
from sklearn.datasets import load_breast_cancer

from ..._utils._atomic_write import open_atomic
from .._arguments import build_parser
from . import run_command

_NEW_ROW_COUNT = 5


def run(args: Namespace) -> None:
    output_directory, dataset = args.output, load_breast_cancer()
    table = pl.DataFrame(dataset.data, schema=dataset.feature_names.tolist(), orient="row")
    # The 30 columns are three statistics of 10 measurements. With all three, each column has close
    # substitutes, so none has a significant importance for the report to chart.
    table = table.select("^worst .*$")
    table = table.with_columns(diagnosis=pl.Series(dataset.target_names[dataset.target]))
    table = table.sample(fraction=1, shuffle=True, seed=0)
    train_path, new_path, model_path, report_path = (
        output_directory / name
        for name in ("tumours.csv", "new.csv", "tumours.hornbeam", "report.html")
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, rows in ((train_path, table[_NEW_ROW_COUNT:]), (new_path, table[:_NEW_ROW_COUNT])):
        with open_atomic(path) as file:
            file.write(rows.write_csv().encode())
    print("Cell measurements of breast tumours, by Wolberg, Street and Mangasarian (Wisconsin).")
    for command in (
        [
            "fit",
            train_path,
            "--target",
            "diagnosis",
            "--output",
            model_path,
            "--report",
            report_path,
        ],
        ["predict", model_path, new_path, "--proba", "--keep", "diagnosis"],
        ["explain", model_path, new_path, "--row", "0"],
    ):
        arguments = list(map(str, command))
        print(f"\n$ hornbeam {shlex.join(arguments)}", flush=True)
        run_command(build_parser().parse_args(arguments))
    print(f"\nOpen the report in a browser: {report_path.resolve().as_uri()}")
