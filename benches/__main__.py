"""Times hornbeam beside its peers, and prints a Markdown table for each group of cases.

A keyword that names a group selects it. Any other selects the cases whose names contain it.
Peers that are not installed are skipped.

`simulation` compares reported scores, intervals and checks with the truth, and times nothing. It
runs only when named. The keywords `bias`, `coverage` and `checks` select its sections.
"""

import argparse
import os
import time
import warnings
from importlib import import_module

from .harness import HEADER, format_rows

GROUPS = (
    "forests",
    "estimators",
    "million",
    "shapes",
    "criteria",
    "methods",
    "tables",
    "inspection",
    "unsupervised",
    "threads",
    "footprint",
    "command_line",
)


def get_cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benches", description=__doc__, epilog=f"Groups: {', '.join(GROUPS)}."
    )
    parser.add_argument("keywords", nargs="*", metavar="KEYWORD")
    parser.add_argument(
        "--cpu",
        action="store_true",
        help="count CPU time, which is steadier on a busy machine",
    )
    parser.add_argument("--seeds", type=int, default=20, help="the simulation's number of seeds")
    options = parser.parse_args()
    if "simulation" in options.keywords:
        if options.seeds < 2:
            parser.error(f"--seeds must be at least 2, not {options.seeds}")
        import_module(".simulation", __package__).print_simulation(options.keywords, options.seeds)
        return
    groups = [keyword for keyword in options.keywords if keyword in GROUPS]
    keywords = [keyword for keyword in options.keywords if keyword not in GROUPS]
    clock = get_cpu_seconds if options.cpu else time.perf_counter
    warnings.simplefilter("ignore")
    for group in groups or GROUPS:
        print(f"\n## {group}\n\n{HEADER}")
        for case in import_module(f".{group}", __package__).generate_cases():
            if not keywords or any(keyword in case.name for keyword in keywords):
                print(*format_rows(case, clock), sep="\n", flush=True)


if __name__ == "__main__":
    main()
