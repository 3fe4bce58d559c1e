"""The flags that control how a data file is read, and their conversion to `ReadOptions`."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._io._options import ReadOptions


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    description = "Needed only if a message asks for one. A model stores all except --*-rows."
    add = parser.add_argument_group("reading DATA", description).add_argument
    add("--separator", type=_parse_separator, metavar="CHAR", help="between fields, or 'tab'")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--header", action="store_true", default=None, help="the first row has the column names")
    add(
        "--no-header",
        dest="header",
        action="store_false",
        default=None,
        help="name the columns column_1, column_2, ...",
    )
    add("--skip-rows", type=int, metavar="N", help="lines above the header")
    add("--header-rows", type=int, metavar="N", help="rows of the header: names, then units")
    add("--footer-rows", type=int, metavar="N", help="rows to skip at the end, such as totals")
    add("--allow-long-rows", action="store_true", help="ignore the fields beyond the header")
    add("--no-quotes", dest="quotes", action="store_false", help='read " as literal text')
    add("--sheet", metavar="NAME", help="the spreadsheet's sheet (default: the first table)")
    add("--missing", **accept_list("VALUE"), help="additional values that mean missing")
    add(
        "--no-default-missing",
        dest="default_missing",
        action="store_false",
        help="keep NA, ? and similar strings as values",
    )
    add(
        "--no-merge-labels",
        dest="merge_labels",
        action="store_false",
        help="do not merge labels that differ only in letter case",
    )
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', if 1,234 is ambiguous")
    add("--date-format", **accept_list("[COL=]FORMAT"), help="such as %%d/%%m/%%Y")
    add("--numeric", **accept_list("COL"), help="columns in which non-numeric values are missing")


def accept_list(metavar: str) -> dict[str, Any]:
    """Return the `add_argument` options for a repeatable flag with one or more values."""
    return {"nargs": "+", "action": "extend", "default": [], "metavar": metavar}


def build_read_options(args: argparse.Namespace) -> ReadOptions:
    from .._io._options import ReadOptions  # It imports NumPy, which `--help` does not need.

    assignments = [value.rpartition("=") for value in args.date_format]
    date_formats = {name: date_format for name, _, date_format in assignments}
    if "" in date_formats and len(assignments) > 1:
        raise ValueError("--date-format takes one FORMAT, or COL=FORMAT for each column")
    return ReadOptions(
        separator=args.separator,
        encoding=args.encoding,
        header=args.header,
        skip_rows=args.skip_rows,
        header_rows=args.header_rows,
        footer_rows=args.footer_rows,
        default_missing=args.default_missing,
        merge_labels=args.merge_labels,
        allow_long_rows=args.allow_long_rows,
        quotes=args.quotes,
        sheet=args.sheet,
        missing=args.missing,
        decimal=args.decimal,
        date_format=date_formats.get("", date_formats or None),
        categorical=getattr(args, "categorical", []),
        numeric=args.numeric,
    )


def _parse_separator(text: str) -> str:
    return "\t" if text.lower() in ("tab", r"\t") else text
