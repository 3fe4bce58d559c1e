"""Conversion of any `tzinfo` to a description that a model can store."""

from bisect import bisect_left
from datetime import datetime, timedelta, tzinfo
from functools import cache
from importlib.resources import files
from itertools import pairwise

# Mirrors the core's `Zone`: a name, or a label with `(Unix time, UTC offset)` transitions.
type Zone = str | tuple[str, list[tuple[int, int]]]

# A zone without an IANA name is sampled weekly from 1970 to 2100.
_SAMPLE_TIMES = range(2 * 86_400, 4_102_444_800, 7 * 86_400)
_UNIX_EPOCH = datetime(1970, 1, 1)


def describe_time_zone(zone: tzinfo) -> Zone:
    """Return the IANA name of `zone`, else its fixed offset, else its transitions."""
    if name := _find_iana_name(zone):
        return name
    offsets = {zone.utcoffset(_UNIX_EPOCH + timedelta(seconds=time)) for time in _SAMPLE_TIMES}
    if len(offsets) == 1:
        return _format_offset(offsets.pop() or timedelta())
    return type(zone).__name__, _find_transitions(zone)


def _find_iana_name(zone: tzinfo) -> str | None:
    # zoneinfo has `key`, pytz has `zone`, and dateutil prints the path of the zone's file.
    _, separator, path_end = repr(zone).rpartition("zoneinfo/")
    file_name = path_end.removesuffix("')") if separator else None
    names = (getattr(zone, "key", None), getattr(zone, "zone", None), file_name)
    return next((name for name in names if name in _read_iana_names()), None)


@cache
def _read_iana_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


def _format_offset(offset: timedelta) -> str:
    if not offset:
        return "UTC"
    clock_time = (_UNIX_EPOCH + abs(offset)).strftime("%H:%M:%S").removesuffix(":00")
    return f"{'-' if offset < timedelta() else '+'}{clock_time}"


def _find_transitions(zone: tzinfo) -> list[tuple[int, int]]:
    def get_offset(time: int) -> int:
        local_time = datetime.fromtimestamp(time, zone).replace(tzinfo=None)
        return (local_time - _UNIX_EPOCH) // timedelta(seconds=1) - time

    def find_change(start: int, end: int, old_offset: int) -> int:
        return start + bisect_left(
            range(start, end), True, key=lambda t: get_offset(t) != old_offset
        )

    samples = [(time, get_offset(time)) for time in _SAMPLE_TIMES]
    return samples[:1] + [
        (find_change(start, end, old_offset), new_offset)
        for (start, old_offset), (end, new_offset) in pairwise(samples)
        if new_offset != old_offset
    ]
