"""Fixtures that pass text to `read_table`."""

import pytest

import hornbeam as hb


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return hb.read_table(tmp_path / "t.csv", **options)

    return read_text


@pytest.fixture
def read_column(read_text):
    """Return a function that reads `cells` as one column of a CSV file."""

    def read_column(cells, separator=",", **options):
        rows = "".join(f'r{index}{separator}"{cell}"\n' for index, cell in enumerate(cells))
        return read_text(f"name{separator}x\n{rows}", **options)["x"].to_list()

    return read_column
