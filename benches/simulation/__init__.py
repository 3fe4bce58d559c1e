"""Compares what hornbeam reports with the truth, on simulated tables, over many seeds."""

from collections.abc import Sequence

from . import checks, coverage, scores

SECTIONS = {"bias": scores, "coverage": coverage, "checks": checks}


def print_simulation(words: Sequence[str], seed_count: int) -> None:
    """Prints a Markdown table for each section that `words` name, or for all."""
    for name in [word for word in words if word in SECTIONS] or SECTIONS:
        print(f"\n### simulation: {name}, {seed_count} seeds\n\n{SECTIONS[name].__doc__}\n")
        for line in SECTIONS[name].format_rows(range(seed_count)):
            print(line, flush=True)
