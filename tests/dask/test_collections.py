"""Dask DataFrames are read lazily, and predictions can be written back to Parquet."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from pyarrow.parquet import ParquetFile

import hornbeam as hb

ROW_COUNT = 400


@pytest.fixture(scope="module")
def client():
    with Client(processes=False, protocol="tcp", dashboard_address="127.0.0.1:0") as client:
        yield client


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((ROW_COUNT, 20))).add_prefix("c")
    frame["y"] = frame["c0"]
    for index in range(4):
        frame[index::4].to_parquet(tmp_path / f"part.{index}.parquet", index=False)
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_fit_reads_only_the_columns_in_use(client, table, is_shuffled, monkeypatch):
    read, columns_read = ParquetFile.read, set()

    def record_columns(self, *arguments, **options):
        result = read(self, *arguments, **options)
        columns_read.update(result.column_names)
        return result

    monkeypatch.setattr(ParquetFile, "read", record_columns)
    table = table.shuffle("c1") if is_shuffled else table
    model = hb.dask.fit(hb.RandomForestRegressor(20), table[["c0", "c1"]], table["y"], client)
    assert columns_read == {"c0", "c1", "y"}
    assert model.oob_score_ > 0.99


def test_survival_causal_and_isolation_forests_predict_partitions(client, table):
    X = table[["c0", "c1", "c2"]].compute()
    rows = X[:200]
    y, is_even = rows["c0"].to_numpy(), np.arange(200) % 2 == 0
    for model in (
        hb.RandomSurvivalForest(4).fit(rows, {"time": y, "event": is_even}),
        hb.CausalForest(4).fit(rows, y * is_even, treatment=is_even),
        hb.IsolationForest(4).fit(rows),
    ):
        assert np.array_equal(hb.dask.predict(model, table).compute(), model.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"], object),
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([3, 7]),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=["objects", "strings", "booleans", "integers", "dates"],
)
def test_predictions_can_be_written_to_parquet(client, table, labels, tmp_path_factory):
    X = table[["c0", "c1"]].compute()
    model = hb.RandomForestClassifier(3).fit(X, labels[(X["c0"] > 0.5).astype(int)])
    predicted, probabilities = tmp_path_factory.mktemp("labels"), tmp_path_factory.mktemp("proba")
    hb.dask.predict(model, table).to_frame().to_parquet(predicted)
    hb.dask.predict_proba(model, table).to_parquet(probabilities)
    assert pd.read_parquet(predicted)["prediction"].tolist() == model.predict(X).tolist()
    written = pd.read_parquet(probabilities)
    assert list(written) == list(map(str, labels))
    assert np.array_equal(written, model.predict_proba(X))
