"""`hornbeam fit --text` declares a text column, and `--categorical` prevents its detection."""

import json

import numpy as np
import polars as pl
import pytest

from hornbeam._cli._main import main

COMMAND = "fit notes.csv --target y --model tree --json"


@pytest.fixture(autouse=True)
def write_notes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.arange(120)
    columns = {
        "note": [f"order {row} was sent" for row in rows],
        "reason": np.array(["too late", "too small", "very late"])[rows % 3],
        "y": rows % 3 + rows / 1000,
        "event": rows % 2,
    }
    pl.DataFrame(columns).write_csv("notes.csv")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["text", "categorical"]),
        ("--categorical note", ["categorical", "categorical"]),
        ("--text Reason", ["categorical", "text"]),
        ("--text note reason --model auto --event event", ["text", "text"]),
    ],
)
def test_flags_set_the_column_types(run_command, flags, expected):
    columns = json.loads(run_command(f"{COMMAND} {flags}"))["columns"]
    assert [columns["note"], columns["reason"]] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--text notes", "there is no column 'notes'"),
        ("--text y", "not a feature"),
        ("--text note --categorical note", "both --text and --categorical"),
        ("--text event", "'event'"),
    ],
)
def test_invalid_text_column_is_rejected(flags, message, capsys):
    assert main(f"{COMMAND} {flags}".split()) != 0
    assert message in capsys.readouterr().err
