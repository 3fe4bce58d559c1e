"""`frozen_dataclass` behaves as a frozen dataclass does."""

from dataclasses import FrozenInstanceError, replace

import pytest

from hornbeam._utils._frozen import frozen_dataclass


@frozen_dataclass
class Point:
    x: int
    y: int = 2


def test_fields_are_assigned_only_by_the_constructor():
    point = Point(1)
    assert vars(replace(point, y=3)) == {"x": 1, "y": 3}
    with pytest.raises(FrozenInstanceError, match="'y'"):
        point.y = 4
