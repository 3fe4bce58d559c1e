"""A sales table in the working directory, and a command runner."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from hornbeam._cli._main import main


@pytest.fixture(autouse=True)
def sales(tmp_path, monkeypatch):
    """Return a table, which is also saved as sales.csv in the current directory."""
    monkeypatch.chdir(tmp_path)
    rng, row_count = np.random.default_rng(0), 300
    shop, size = rng.integers(0, 3, row_count), rng.uniform(1, 9, row_count).round(2)
    table = pl.DataFrame(
        {
            "id": [f"{index:04}" for index in range(row_count)],
            "sold": [date(2024, 1, 1) + timedelta(index) for index in range(row_count)],
            "shop": np.array(["007", "north", "=1+1"])[shop],
            "size": size,
            "price": (100 * size * (1 + shop) * rng.lognormal(0, 0.05, row_count)).round(2),
        }
    )
    table.write_csv("sales.csv")
    return table


@pytest.fixture
def run_command(capsys):
    """Return a function that runs a command, asserts success and returns its standard output."""

    def run_command(command):
        assert main(command.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run_command
