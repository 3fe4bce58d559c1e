"""A standard output stream that never drops bytes silently."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress


@contextmanager
def buffer_standard_output() -> Iterator[None]:
    """Replace `sys.stdout` with a buffered stream, which the caller must flush.

    Under `PYTHONUNBUFFERED`, `sys.stdout` discards the remainder of a short write. A buffered
    stream retries until every byte is written, or raises `OSError`.
    """
    descriptor, encoding = sys.stdout.fileno(), sys.stdout.encoding
    with open(descriptor, "w", encoding=encoding, errors="replace", closefd=False) as stream:
        try:
            with redirect_stdout(stream):
                yield
        finally:
            with suppress(OSError):  # Closing repeats a failed write, which the caller reported.
                stream.close()
