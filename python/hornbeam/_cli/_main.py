"""The entry point: runs one command, and reports an error as one line on standard error."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from .._utils._exceptions import InputError, format_message
from .._utils._standard_output import buffer_standard_output
from ._arguments import build_parser
from ._commands import run_command

_SIGINT_EXIT_STATUS = 130


def start() -> NoReturn:
    """Run `main` as the whole process, and exit with its status."""
    # Imports create many long-lived objects. Garbage collection among them, during the run and at
    # exit, would take a large fraction of a short command's time.
    gc.set_threshold(1_000_000)
    with buffer_standard_output():
        status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Return 0 on success and 1 for invalid input. Invalid arguments exit with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    parser = build_parser()
    args = parser.parse_args(arguments)
    try:
        if args.version:
            print("hornbeam", import_module("hornbeam").__version__)
        elif args.command is None:
            parser.print_help()
        else:
            run_command(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The pipe was closed, as by `head`. Python's flush at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return _SIGINT_EXIT_STATUS
    except (ValueError, OSError, MemoryError) as error:
        print(f"hornbeam: {_format_error(error)}", file=sys.stderr)
        return 1
    return 0


def _format_error(error: Exception) -> str:
    if isinstance(error, InputError):
        return format_message(error.message, use_flags=True)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or "there is not enough memory"
