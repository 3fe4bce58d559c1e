"""`hornbeam fit --max-samples` on Parquet batches equals a fit on the whole table."""

import json
import pickle

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam._cli._main import main
from hornbeam._io import _read_table
from hornbeam._io._formats import _parquet

ROW_COUNT = 3_000


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Save a table sorted by `price` as one file, and as a directory partitioned by `band`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_parquet, "_VALUES_PER_BATCH", 3_000)
    monkeypatch.setattr(_parquet, "_VALUES_PER_SAMPLE", 800)
    rng, row = np.random.default_rng(0), np.arange(ROW_COUNT)
    price = np.sort(rng.gamma(2, 2, ROW_COUNT))
    price[200] = 0
    table = pl.DataFrame(
        {
            "size": price + rng.normal(size=ROW_COUNT),
            "shop": [f"s{code}" for code in row // 300],
            "sold": (np.datetime64("2024-01-01") + (row // 20).astype("m8[D]")).astype(str),
            "sparse": np.where((row > 700) & (row < 720), 1.0, np.nan),
            "weight": np.where(row < 1_000, 0, row % 3),
            "fraud": row == 1_111,
            "price": np.where(row % 500 == 3, np.nan, price),
            "buyer": [f"b{code}" if code else None for code in row * 7 % 450],
            "band": row // 1_000,
        }
    ).fill_nan(None)
    table.write_parquet("sales.parquet", row_group_size=700)
    table.write_parquet("sales", partition_by="band")
    (tmp_path / "sales" / "_SUCCESS").write_text("done")
    return table


@pytest.mark.parametrize(
    "flags",
    [
        "sales.parquet --target price --weight weight --log-target --categorical band",
        "sales --target band --model extra --drop price --time sold",
        "sales.parquet --target fraud",
        "sales.parquet --target price --group buyer --weight weight --time sold",
    ],
)
def test_streaming_fit_equals_the_in_memory_fit(flags, monkeypatch, capsys):
    fits = []
    for max_rows in (ROW_COUNT, 100):
        monkeypatch.setattr(_parquet, "_MAX_UNSAMPLED_ROWS", max_rows)
        assert main(f"fit {flags} --max-samples 20 --json -o model".split()) == 0
        model, summary = hb.load("model"), json.loads(capsys.readouterr().out)
        state = (model.estimator_ if "--log" in flags else model)._state
        fits.append((pickle.dumps(state.ensemble), state.schema, state.read_config, summary))
    assert fits[0][3]["rows"] >= ROW_COUNT - 13
    assert fits[1] == fits[0]


def test_groups_do_not_load_the_whole_file(monkeypatch):
    monkeypatch.setattr(_parquet, "_MAX_UNSAMPLED_ROWS", 100)
    monkeypatch.setattr(_read_table, "read_batches", None)
    assert main(["fit", "sales", "--target=price", "--max-samples=200", "--group=buyer"]) == 0
    bags = hb.load("sales.hornbeam")._state.bags
    assert len(set(bags.groups)) == 449
    assert bags.create_sampler().bag_size == pytest.approx(200, abs=4)


def test_summary_of_a_large_file_is_from_a_sample(capsys):
    y = np.arange(210_000) // 70_000
    pl.DataFrame({"x": y + np.arange(len(y)) % 7 / 10, "y": y}).write_parquet("large.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_parquet, "_VALUES_PER_BATCH", 100_000)
        assert main(["fit", "large.parquet", "--target", "y", "--max-samples", "99", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["oob_score"], summary["metrics"]["accuracy"]) == (
        210_000,
        1,
        1,
    )
    assert summary["notes"] == ["Scores and checks are from a sample of 200,000 of 210,000 rows."]


def test_only_forests_accept_max_samples(capsys):
    assert main(["fit", "sales", "--target=price", "--max-samples=5", "--model=tree"]) == 1
    assert "--max-samples is for forests" in capsys.readouterr().err
