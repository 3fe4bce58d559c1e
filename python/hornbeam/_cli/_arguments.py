"""The argument parser and its help. It imports no third-party library."""

import argparse
import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from ._models import LOSSES, MODELS
from ._reading_flags import accept_list, add_reading_flags

_EXAMPLES = {
    "fit": [
        "fit sales.csv --target price --report report.html",
        "fit sales.csv --target price --time saledate --log-target --drop id",
        "fit policies.csv --target claims --loss poisson --exposure years",
        "fit survey.csv --target answer --encoding cp1252 --missing=-999",
    ],
    "predict": [
        "predict sales.hornbeam new.csv --keep id --output predictions.csv",
        "predict sales.hornbeam new.csv --interval 0.9 | head",
    ],
    "explain": ["explain sales.hornbeam new.csv --row 0"],
    "report": ["report sales.hornbeam last_month.csv --output report.html"],
    "demo": ["demo"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hornbeam",
        description="Fit a model on a table in a file, and write a report and predictions.",
        **_build_parser_options([examples[0] for examples in _EXAMPLES.values()]),
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, add_arguments, summary in (
        ("fit", _add_fit_arguments, "fit a model that predicts one column, and save it"),
        ("predict", _add_predict_arguments, "write a prediction for each row of a file, as CSV"),
        ("explain", _add_explain_arguments, "print each column's contribution to one prediction"),
        ("report", _add_report_arguments, "write an HTML report from rows with known targets"),
        ("demo", _add_demo_arguments, "run fit, predict and explain on a sample table"),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        options = _build_parser_options(_EXAMPLES[name])
        add_arguments(commands.add_parser(name, help=summary, description=description, **options))
    return parser


def _build_parser_options(examples: list[str]) -> dict[str, Any]:
    return {
        "epilog": "examples:\n" + "\n".join(f"  hornbeam {example}" for example in examples),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_data_argument(parser)
    add("--target", required=True, metavar="COL", help="the column to predict")
    add("--drop", **accept_list("COL"), help="columns to exclude")
    add("--categorical", **accept_list("COL"), help="columns of categories, not numbers or text")
    add("--text", **accept_list("COL"), help="the columns to split into words (default: detected)")
    add("--time", metavar="COL", help="score on the latest fifth of the rows by this column")
    add(
        "--task",
        choices=["regression", "classification"],
        help="inferred by default; required for integers that could be counts or class labels",
    )
    indicators = parser.add_mutually_exclusive_group().add_argument
    indicators(
        "--event",
        metavar="COL",
        help="fit a survival forest: --target is a time, and COL is false if it is censored",
    )
    indicators("--treatment", metavar="COL", help="fit a causal forest: COL's effect on --target")
    add(
        "--positive", metavar="VALUE", help="the value of that column for an event or a treated row"
    )
    add(
        "--max-trimmed-fraction",
        type=float,
        metavar="F",
        help="with --treatment, the fraction of rows that may lack overlap (default: 0.05)",
    )
    add("--weight", metavar="COL", help="the column of sample weights")
    add("--group", metavar="COL", help="a group id, such as a customer; scores are for new groups")
    add("--log-target", action="store_true", help="fit on log y, for prices and other amounts")
    add("--seed", type=_parse_unsigned, default=0, metavar="N", help="the random seed (default: 0)")
    models = "; ".join(f"{name}: {choice.description}" for name, choice in MODELS.items())
    add("--model", choices=MODELS, default="auto", help=f"{models} (default: %(default)s)")
    add(
        "--time-budget",
        type=float,
        metavar="SECONDS",
        help="the time limit of the fit, for --model ensemble or auto",
    )
    losses = ", ".join(LOSSES)
    add("--loss", choices=LOSSES, metavar="NAME", help=f"{losses}; implies --model boosting")
    add("--quantile", type=_parse_fraction, metavar="Q", help="for --loss quantile (default: 0.5)")
    add("--tweedie-power", type=float, metavar="P", help="for --loss tweedie (default: 1.5)")
    add(
        "--exposure",
        metavar="COL",
        help="a column, such as years insured, to which the mean target is proportional; "
        "for --loss poisson (the default with it), gamma or tweedie",
    )
    add(
        "--max-samples",
        type=_parse_positive,
        metavar="N",
        help="rows sampled for each tree of a forest; Parquet may then be larger than memory",
    )
    add("--output", "-o", type=Path, metavar="MODEL", help="default: DATA's name with .hornbeam")
    add("--report", type=Path, metavar="FILE", help="also write a report, as one HTML file")
    add("--json", action="store_true", help="print the results as one JSON object")
    add_reading_flags(parser)


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_and_data_arguments(parser)
    add("--output", "-o", type=Path, metavar="FILE", help="default: standard output")
    add("--proba", action="store_true", help="add each class's probability")
    add(
        "--threshold",
        type=_parse_probability,
        metavar="P",
        help="of two classes, predict the positive one where its probability is at least P",
    )
    add(
        "--pos-label",
        metavar="CLASS",
        help="the class for --threshold (default: 1, true, yes, a rare class, or the second)",
    )
    add(
        "--interval",
        type=_parse_fraction,
        metavar="FRACTION",
        help="add a prediction interval, or a set of classes, that covers this fraction of rows",
    )
    add(
        "--times",
        type=float,
        nargs="+",
        default=[],
        metavar="TIME",
        help="for a survival forest, add the probability of no event by each time",
    )
    add("--keep", **accept_list("COL"), help="columns to copy from DATA, such as an id")
    add_reading_flags(parser)


def _add_explain_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_and_data_arguments(parser)
    add("--row", type=_parse_unsigned, required=True, metavar="N", help="the row's index, from 0")
    add_reading_flags(parser)


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _add_model_and_data_arguments(parser)
    add("--output", "-o", type=Path, required=True, metavar="FILE", help="the HTML file to write")
    add("--target", metavar="COL", help="the target column (default: the one used at fit)")
    add("--event", metavar="COL", help="a survival forest's event column (default: as at fit)")
    add("--positive", metavar="VALUE", help="its value for an event (default: as at fit)")
    add(
        "--rows",
        choices=["auto", "new", "train"],
        default="auto",
        help="whether DATA holds new rows or the training rows (default: auto, which detects it)",
    )
    add_reading_flags(parser)


def _add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        default="hornbeam-demo",
        metavar="DIRECTORY",
        help="the output directory (default: %(default)s)",
    )


def _add_model_and_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model_path", type=Path, metavar="MODEL", help="a saved model")
    _add_data_argument(parser)
    parser.add_argument(
        "--exposure", metavar="COL", help="the column of exposures (default: the one used at fit)"
    )


def _add_data_argument(parser: argparse.ArgumentParser) -> None:
    formats = "a CSV, TSV, Parquet, Arrow or Excel file, or a directory of Parquet files"
    parser.add_argument("data_path", type=Path, metavar="DATA", help=formats)


def _parse_unsigned(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected an integer >= 0, got {text!r}")
    return int(text)


def _parse_positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"expected an integer >= 1, got {text!r}")
    return int(text)


def _parse_probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (probability := float(text)) <= 1:
            return probability
    raise argparse.ArgumentTypeError(f"expected a probability from 0 to 1, got {text!r}")


def _parse_fraction(text: str) -> float:
    fraction = math.nan
    with suppress(ValueError):
        fraction = float(text)
    if not 0 < fraction < 1:
        raise argparse.ArgumentTypeError(
            f"expected a fraction between 0 and 1, such as 0.9, got {text!r}"
        )
    return fraction
