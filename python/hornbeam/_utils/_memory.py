"""The process's memory limits, and checks of size estimates against them before allocation."""

from typing import NamedTuple

from .. import _core

# Smaller allocations are not checked, since reading the limits would dominate their cost.
_MIN_CHECKED_BYTES = 1 << 24


class MemoryLimit(NamedTuple):
    """A limit on the process's memory, and the usage that counts against it."""

    name: str
    total_bytes: int
    used_bytes: int

    @property
    def available_bytes(self) -> int:
        return max(0, self.total_bytes - self.used_bytes)


def check_memory(required_bytes: float, subject: str, advice: str = "") -> None:
    """Raise `ValueError` unless the process can allocate `required_bytes` more.

    The message starts with `subject`, a noun phrase, and ends with `advice`, a full sentence.
    """
    if required_bytes < _MIN_CHECKED_BYTES:
        return
    limit = read_memory_limit()
    if required_bytes > limit.available_bytes:
        raise ValueError(
            f"{subject} would need about {format_bytes(required_bytes)} of memory, but "
            f"{format_bytes(limit.available_bytes)} is available ({limit.name}: "
            f"{format_bytes(limit.total_bytes)}). {advice}".rstrip()
        )


def fits_in_memory(required_bytes: float) -> bool:
    """Return whether `check_memory` would accept `required_bytes`."""
    is_small = required_bytes < _MIN_CHECKED_BYTES
    return is_small or required_bytes <= read_memory_limit().available_bytes


def read_memory_limit() -> MemoryLimit:
    """Return the limit with the minimum `available_bytes`."""
    return MemoryLimit(*_core.read_memory_limit())


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.0f} MB"
