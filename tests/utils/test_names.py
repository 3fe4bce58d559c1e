"""Column name deduplication and suggestions."""

import pytest

from hornbeam._utils._names import deduplicate_names, format_suggestion, number_duplicate_names


def test_duplicates_get_underscores():
    assert deduplicate_names(["a", "a", "a_", "b"]) == ["a", "a_", "a__", "b"]


def test_numbering_skips_existing_names():
    assert number_duplicate_names(["a", "a", "a_2", "a"]) == ["a", "a_3", "a_2", "a_4"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("aera", "; did you mean 'area'?"),
        ("AREA", "; did you mean 'area'?"),
        ("price", "; did you mean 'Sale price in euros'?"),
        ("weight", ""),
    ],
)
def test_suggestion_for_a_misspelled_name(query, expected):
    assert format_suggestion(query, ["area", "Sale price in euros", 7]) == expected
