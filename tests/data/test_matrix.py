"""Extreme values, missing values, dtypes and memory layouts of numeric `X` and `y`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam as hb

NAN, INF = np.nan, np.inf
OFFSETS = np.arange(4)


def as_column(x):
    return np.asarray(x).reshape(-1, 1)


def fit_single_tree(x, y, forest_class=hb.RandomForestRegressor, **parameters):
    return forest_class(1, bootstrap=False, max_features=None, **parameters).fit(as_column(x), y)


@pytest.mark.parametrize("forest_class", [hb.RandomForestRegressor, hb.RandomForestClassifier])
@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + OFFSETS,
        2**60 + OFFSETS,
        -(2**63) + OFFSETS,
        np.uint64(2**64 - 4) + OFFSETS.astype(np.uint64),
        OFFSETS * 1e-9,
        OFFSETS * 1e300,
        OFFSETS * 5e-324,
        1 + OFFSETS * 2.0**-52,
        (1 + OFFSETS * 2.0**-23).astype(np.float32),
        [1.2e308, 1.2e308, 1.6e308, 1.6e308],
        [-INF, -INF, INF, INF],
        [-INF, -1e308, 1e308, INF],
    ],
    ids=str,
)
def test_adjacent_and_extreme_values_remain_distinct(forest_class, x, reload_model):
    y = np.unique(x, return_inverse=True)[1]
    model = fit_single_tree(x, y, forest_class)
    assert_array_equal(model.predict(as_column(x)), y)
    assert_array_equal(reload_model(model).predict(as_column(x)), y)


def test_signed_zeros_are_equal():
    assert_array_equal(
        fit_single_tree([0.0, -0.0], [0, 1]).predict(as_column([0.0, -0.0])), [0.5, 0.5]
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_goes_left_and_the_next_float_right(dtype):
    model = fit_single_tree(np.array([1, 2], dtype), [0, 1])
    assert_array_equal(model.predict(as_column([1.5, np.nextafter(1.5, 2)])), [0, 1])


@pytest.mark.parametrize(
    "y",
    [
        1e9 + np.sin(np.arange(120)),
        1e-10 * np.sin(np.arange(120)),
        1e30 * np.sin(np.arange(120)),
        2.0 ** np.arange(120),
        np.arange(20_000) % 2,
    ],
    ids=["offset", "tiny", "huge", "powers", "alternating"],
)
def test_targets_of_any_scale_and_depth_fit(y, reload_model):
    x = np.arange(len(y))
    model = reload_model(fit_single_tree(x, y))
    assert_array_equal(model.predict(as_column(x)), y)
    assert_array_equal(model.feature_importances_, [1])


def test_a_constant_target_makes_one_leaf(regression_data):
    X, _ = regression_data
    model = hb.RandomForestRegressor(10).fit(X, np.full(len(X), 0.1))
    assert not model.apply(X).any()
    assert_array_equal(model.feature_importances_, np.zeros(5))
    assert_allclose(model.predict(X), 0.1, rtol=1e-15)
    assert model.oob_score_ == 1


def test_missingness_alone_is_a_split(reload_model):
    model = reload_model(fit_single_tree([7, 7, NAN, NAN], [0, 0, 1, 1]))
    assert_array_equal(model.predict(as_column([7, NAN, INF])), [0, 1, 0])


def test_missing_value_direction_is_learned():
    x = [NAN, NAN, 1, 2]
    model = fit_single_tree(x, [1, 1, 1, 9])
    assert_array_equal(model.predict(as_column(x)), [1, 1, 1, 9])
    assert_array_equal(model.apply(as_column(x))[:, 0], [1, 1, 1, 2])


@pytest.mark.parametrize("y", [[5, 5, 5, 9], [9, 5, 5, 5]])
def test_value_missing_only_at_predict_follows_the_heavier_child(y):
    assert_array_equal(fit_single_tree(OFFSETS, y).predict(as_column([*OFFSETS, NAN])), [*y, 5])


def test_empty_and_constant_columns_are_ignored():
    X = np.column_stack([np.full(4, NAN), np.ones(4), OFFSETS])
    model = hb.RandomForestRegressor(5, bootstrap=False, max_features=1).fit(X, OFFSETS)
    assert_array_equal(model.predict(X), OFFSETS)
    assert_array_equal(model.feature_importances_, [0, 0, 1])


def make_read_only(X, _):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


def make_unaligned(X, _):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


def make_record_field(X, _):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


def make_memory_mapped(X, directory):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


LAYOUTS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X, _: X[::-1, ::-1].copy()[::-1, ::-1],
    "lists": lambda X, _: X.tolist(),
    **{
        make.__name__: make
        for make in (make_read_only, make_unaligned, make_record_field, make_memory_mapped)
    },
    **{
        dtype: lambda X, _, dtype=dtype: X.astype(dtype)
        for dtype in [">f8", ">f4", ">i2", "f2", "g", "i1", "u2", "i4", "u4", "i8", "u8", "O"]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_array_layout_and_dtype_do_not_change_predictions(layout, regression_data, tmp_path):
    X, y = np.abs(regression_data[0] * 20).round(), regression_data[1]
    converted = LAYOUTS[layout](X, tmp_path)
    reference = hb.RandomForestRegressor(3, random_state=0).fit(X, y)
    model = hb.RandomForestRegressor(3, random_state=0).fit(converted, y)
    assert_array_equal(model.predict(X + 0.25), reference.predict(X + 0.25))
    assert_array_equal(reference.predict(converted), reference.predict(X))


def test_booleans_are_zero_and_one():
    model = fit_single_tree([False, True], [3, 4])
    assert_array_equal(model.predict(as_column([0.0, 1.0])), [3, 4])


def test_masked_values_are_missing():
    X = np.ma.masked_array(as_column([7, 7, 7, 7]), as_column([0, 0, 1, 1]))
    model = hb.RandomForestRegressor(1, bootstrap=False).fit(X, [0, 0, 1, 1])
    assert_array_equal(model.predict(as_column([7, NAN])), [0, 1])


def test_no_rows_at_predict_give_empty_arrays(forest_and_data):
    forest_class, X, y = forest_and_data
    model = forest_class(3).fit(X, y)
    assert model.predict(X[:0]).shape == (0,)
    assert model.apply(X[:0]).shape == model.predict_trees(X[:0]).shape[:2] == (0, 3)


def test_one_row_gives_a_constant_model(forest_and_data):
    forest_class, X, y = forest_and_data
    assert_allclose(forest_class(3).fit(X[:1], y[:1]).predict(X), y[0])
