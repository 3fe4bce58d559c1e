"""Progress bars on standard error."""

import sys
import warnings
from typing import Any, Literal

type Verbose = int | Literal["auto"]

_AUTO_DELAY_SECONDS = 2.0


def should_show_bar(verbose: Verbose, elapsed_seconds: float) -> bool:
    """With `verbose="auto"`, a bar appears after a delay, and only in an interactive session."""
    if verbose != "auto":
        return bool(verbose)
    return elapsed_seconds >= _AUTO_DELAY_SECONDS and _is_interactive()


def create_progress_bar(label: str, completed: int, total: int, *, leave: bool) -> Any:
    """Return a tqdm bar: a widget in a notebook that supports one, and text elsewhere."""
    with warnings.catch_warnings(action="ignore"):  # tqdm warns if ipywidgets is not installed.
        from tqdm.auto import tqdm

    bar_format = "{l_bar}{bar}| {remaining} left"
    return tqdm(desc=label, initial=completed, total=total, leave=leave, bar_format=bar_format)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
