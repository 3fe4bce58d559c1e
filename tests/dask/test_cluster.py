"""Fits and predictions on worker processes equal those of a single process."""

import os
import pickle
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import hornbeam as hb
from hornbeam._estimators import _fit_backend
from hornbeam.dask import _cluster


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def small_workers(monkeypatch):
    """Limit each worker's reported memory to about the encoded size of `sorted_table`."""
    initialize = _cluster.DaskBackend.__init__

    def initialize_with_limit(self, *arguments):
        initialize(self, *arguments)
        self.worker_memory = 500_000

    monkeypatch.setattr(_cluster.DaskBackend, "__init__", initialize_with_limit)


def get_fit_results(model):
    return pickle.dumps(model._state.ensemble), model.schema_, model.oob_score_


@pytest.mark.parametrize("max_samples", [None, 100])
def test_in_memory_table_matches_local_fit(client, sorted_table, max_samples):
    X, y = sorted_table
    fit_options = {"sample_weight": np.arange(len(y)) % 3, "groups": np.arange(len(y)) // 4}
    model = hb.RandomForestRegressor(9, max_samples=max_samples, random_state=3)
    local = clone(model).fit(X, y, **fit_options)
    assert hb.dask.fit(model, X, y, **fit_options) is model
    assert get_fit_results(model) == get_fit_results(local)
    assert np.array_equal(model.oob_prediction_, local.oob_prediction_, equal_nan=True)


def test_sorted_table_larger_than_worker_memory_matches_local_fit(
    client, sorted_table, small_workers
):
    table = sorted_table[0].assign(label=(sorted_table[1] // 4).astype(int))
    lazy = dd.from_pandas(table, npartitions=7)
    model = hb.RandomForestClassifier(8, max_samples=300, random_state=0)
    local = clone(model).fit(table.drop(columns="label"), table["label"])
    hb.dask.fit(model, lazy.drop(columns="label"), lazy["label"], client)
    assert get_fit_results(model)[:2] == get_fit_results(local)[:2]
    assert np.array_equal(model.classes_, local.classes_)
    is_scored = model.oob_counts_ > 0
    assert 1_000 < is_scored.sum() < len(table) / 3
    assert np.array_equal(
        model.oob_decision_function_[is_scored], local.oob_decision_function_[is_scored]
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        lambda y: da.from_array(y, 70),
        lambda y: dd.from_pandas(pd.Series(y), npartitions=2),
    ],
    ids=["in memory", "other chunks", "series"],
)
def test_array_is_aligned_with_targets_by_position(client, regression_data, convert):
    X, y = regression_data
    model = hb.RandomForestRegressor(4, random_state=0)
    fitted = hb.dask.fit(clone(model), da.from_array(X, (64, 2)), convert(y))
    assert get_fit_results(fitted) == get_fit_results(model.fit(X, y))


def test_predictions_are_lazy_and_share_one_copy_of_the_model(
    client, sorted_table, classification_data
):
    X, y = sorted_table
    model = hb.RandomForestRegressor(3).fit(X, y)
    lazy = hb.dask.predict(model, dd.from_pandas(X, npartitions=5))
    assert sum("loads" in str(key) for key in lazy.optimize().dask) == 1
    pd.testing.assert_series_equal(lazy.compute(), pd.Series(model.predict(X), name="prediction"))
    with pytest.raises(ValueError, match="missing the column 'shop'"):
        hb.dask.predict(model, dd.from_pandas(X.drop(columns="shop"), npartitions=2))
    X, y = classification_data[0], np.array(["a", "b", "c"])[classification_data[1]]
    model, blocks = hb.RandomForestClassifier(3).fit(X, y), da.from_array(X, (64, 2))
    assert np.array_equal(hb.dask.predict(model, blocks).compute(), model.predict(X))
    assert np.array_equal(hb.dask.predict_proba(model, blocks).compute(), model.predict_proba(X))


def test_invalid_input_raises_with_its_cause(client, regression_data):
    X, y = da.from_array(regression_data[0], 100), regression_data[1]
    with pytest.raises(TypeError, match="cannot fit DecisionTreeRegressor"):
        hb.dask.fit(hb.DecisionTreeRegressor(), X, y)
    with pytest.raises(ValueError, match="the limit is"):
        hb.dask.fit(hb.RandomForestRegressor(), da.zeros((2**31, 1)), da.zeros(2**31))
    with pytest.raises(ValueError, match="X has 300 rows, but y has 299"):
        hb.dask.fit(hb.RandomForestRegressor(), X, y[1:])
    with pytest.raises(ValueError, match=r"y holds NaN.* one of the partitions"):
        hb.dask.fit(hb.RandomForestRegressor(), X, np.where(y > 3, np.nan, y))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_killed_worker_does_not_change_the_result(
    client, sorted_table, small_workers, is_lazy, monkeypatch
):
    X, y = sorted_table
    model = hb.RandomForestRegressor(16, max_samples=300 if is_lazy else None, random_state=0)
    client.wait_for_workers(2)
    worker_pids, advance = [min(client.run(os.getpid).values())], _fit_backend.BatchContext.advance

    def kill_worker_after_first_batch(context, count):
        if worker_pids:
            os.kill(worker_pids.pop(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        advance(context, count)

    expected = get_fit_results(clone(model).fit(X, y))[:2]
    monkeypatch.setattr(_fit_backend.BatchContext, "advance", kill_worker_after_first_batch)
    hb.dask.fit(model, dd.from_pandas(X, npartitions=4) if is_lazy else X, y)
    assert not worker_pids
    assert get_fit_results(model)[:2] == expected
