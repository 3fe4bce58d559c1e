"""A default `fit` command, and parsers for the output of `predict`."""

import csv
import io

FIT_COMMAND = "fit sales.csv --target price --model forest --drop id"


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def parse_predictions(text):
    return [float(row["prediction"]) for row in parse_rows(text)]
