"""`to_onnx(inputs="columns")`, run in ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb
from hornbeam._export._onnx_columns import add_column_inputs
from hornbeam._export._onnx_graph import GraphBuilder

SERVING_SCRIPT = """
import sys
import numpy, onnxruntime
feeds = {name: values.astype(object) if values.dtype.kind == "U" else values
         for name, values in numpy.load("inputs.npz").items()}
numpy.save("outputs.npy", onnxruntime.InferenceSession("model.onnx").run(None, feeds)[0])
assert "hornbeam" not in sys.modules
"""


def make_table(seed, cities=("Oslo", "São Paulo", "東京", None)):
    rng, row_count = np.random.default_rng(seed), 300
    times = pd.Series(pd.to_datetime(rng.integers(-(10**14), 10**15, row_count), unit="us"))
    X = pd.DataFrame(
        {
            "city": rng.choice(np.array(cities, object), row_count),
            "area m²": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "sold": times.mask(rng.random(row_count) < 0.1),
            "zone": pd.Categorical(rng.integers(0, 9 + seed, row_count)),
            "grade": pd.Categorical(rng.choice(["low", "high"], row_count), ["low", "high"], True),
            "delay": pd.to_timedelta(rng.integers(-(10**9), 10**9, row_count), unit="us"),
            "is_new": rng.random(row_count) < 0.5,
            "unused": np.nan,
        }
    )
    y = (X["city"] == "Oslo") + X["area m²"].fillna(1) + times.dt.day_of_week / 3 + X["is_new"]
    return X, np.exp(y + X["zone"].astype(int) % 2 + rng.normal(size=row_count) / 4).to_numpy()


def convert_to_feeds(X):
    def convert_column(column):
        if column.dtype.kind in "mM":
            return column.dt.as_unit("us").array.asi8
        if column.dtype.kind in "biuf":
            return column.to_numpy(float)
        return np.array(["" if pd.isna(value) else str(value) for value in column], object)

    return {name: convert_column(X[name]) for name in X}


def run_graph(graph, feeds):
    onnx.checker.check_model(graph, full_check=True)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, feeds)


TRAIN, Y = make_table(0)
TEST = pd.concat([TRAIN, make_table(1, ("Oslo", "Lima", "oslo", None))[0]])
TEST["zone"] = TEST["zone"].astype("category")


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "GradientBoosting", "AutoForest"])
def test_predictions_match_on_unseen_and_missing_values(family):
    options, feeds = {"n_estimators": 8, "random_state": 0}, convert_to_feeds(TEST)
    regressor = getattr(hb, f"{family}Regressor")(**options).fit(TRAIN, Y)
    graph = regressor.to_onnx(inputs="columns")
    assert [value.name for value in graph.graph.input] == list(TRAIN)
    assert_allclose(run_graph(graph, feeds)[0], regressor.predict(TEST), 1e-12, 1e-12)
    labels = np.array(["a", "b", "c"])[np.digitize(Y, [5, 20])]
    classifier = getattr(hb, f"{family}Classifier")(**options).fit(TRAIN, labels)
    _, probabilities = run_graph(classifier.to_onnx(inputs="columns"), feeds)
    assert_allclose(probabilities, classifier.predict_proba(TEST), atol=1e-12)


@pytest.mark.parametrize("y", [Y, (Y - 5).clip(0)])
def test_log_target_is_served_without_hornbeam(y, tmp_path):
    model = hb.LogTargetRegressor(hb.DecisionTreeRegressor()).fit(TRAIN, y)
    onnx.save(model.to_onnx(inputs="columns"), tmp_path / "model.onnx")
    feeds = convert_to_feeds(TEST)
    strings = {name: values.astype(str) for name, values in feeds.items() if values.dtype == object}
    np.savez(tmp_path / "inputs.npz", **feeds | strings)
    subprocess.run([sys.executable, "-c", SERVING_SCRIPT], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "outputs.npy"), model.predict(TEST), 1e-12, 1e-12)


@pytest.mark.parametrize("zone", [None, "UTC", "-03:30"])
def test_date_parts_equal_the_encoder_on_each_day_of_a_calendar_cycle(zone):
    days = np.arange("1799-12-20", "2200-01-10", dtype="datetime64[D]")[
        :: 1 if zone is None else 17
    ]
    offsets = np.random.default_rng(0).integers(0, 86_400 * 10**6, len(days))
    times = pd.Series(days + offsets.astype("timedelta64[us]"))
    times[0] = pd.NaT
    X = pd.DataFrame({"time": times.dt.tz_localize(zone)})
    encoder = hb.DecisionTreeRegressor(max_depth=1).fit(X[:999], range(999)).to_encoder()
    assert len(encoder.schema["time"].parts) == 14
    graph = GraphBuilder()
    graph.add_output("features", add_column_inputs(graph, encoder, set()), float, 14)
    assert_array_equal(run_graph(graph.build_model(), convert_to_feeds(X))[0], encoder.transform(X))


def test_numeric_and_boolean_categories_accept_their_usual_formats():
    X = {"zone": [1, 2, 3, 3], "is_new": [False, False, False, True]}
    model = hb.DecisionTreeRegressor(categorical_features=list(X))
    graph = model.fit(X, [1, 2, 3, 4]).to_onnx(inputs="columns")
    feeds = {"zone": ["1", "2.0", "3", "3.0"], "is_new": ["0", "false", "False", "True"]}
    feeds = {name: np.array(values, object) for name, values in feeds.items()}
    assert run_graph(graph, feeds)[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("sold", pd.date_range("2024", periods=4, tz="Europe/Oslo"), "time zone Europe/Oslo"),
        ("tick", pd.to_datetime([1, 2, 3, 4], unit="ns"), "nanosecond"),
        ("note", ["good tea", "good jam", "poor tea", "poor jam"], "free text"),
        ("prediction", [1, 2, 3, 4], "output of the graph"),
    ],
)
def test_unsupported_column_is_named(name, values, message):
    model = hb.DecisionTreeRegressor(text_features=[name] if name == "note" else None)
    with pytest.raises(ValueError, match=f"column '{name}'.*{message}"):
        model.fit(pd.DataFrame({name: values}), [1, 2, 3, 4]).to_onnx(inputs="columns")


def test_invalid_options_are_rejected():
    model = hb.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="inputs must be"):
        model.to_onnx(inputs="rows")
    with pytest.raises(ValueError, match="dtype must be float64"):
        model.to_onnx(np.float32, inputs="columns")
