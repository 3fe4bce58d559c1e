"""Notes to the user. They go to standard error, so that results can be piped."""

import sys
from collections.abc import Iterable

from .._utils._formatting import format_value


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {format_value(note)}", file=sys.stderr)
