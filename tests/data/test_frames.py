"""Every table container and dtype gives the same model and predictions."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam as hb

N_ROWS = 300


def make_forest(**parameters):
    return hb.RandomForestRegressor(**{"n_estimators": 10, "random_state": 0} | parameters)


def make_single_tree(**parameters):
    return make_forest(n_estimators=1, bootstrap=False, **parameters)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    shops = ["shop1", "shop2", "shop10", "", "Łódź", "a shop with a very long name", None]
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
            "count": rng.integers(0, 9, N_ROWS),
            "shop": pd.Series(rng.choice(np.array(shops, object), N_ROWS), dtype="str"),
            "sold": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 20_000, N_ROWS), "h"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, N_ROWS), "ms"),
            "new": rng.random(N_ROWS) < 0.5,
        }
    )
    X.loc[::17, ["sold", "wait"]] = pd.NaT
    y = X["size"].fillna(3) + X["count"] + X.shop.str.len().fillna(9) + X.sold.dt.month.fillna(0)
    return X, y.to_numpy() + rng.normal(size=N_ROWS)


@pytest.fixture(scope="module")
def model(sales):
    return make_forest().fit(*sales)


def to_chunked_table(X):
    table = pa.table(X)
    return pa.concat_tables([table[:3], table[3:3], table[3:101], table[101:]])


def make_shop_converter(arrow_type):
    return lambda X: pa.table(X).set_column(2, "shop", pa.array(X.shop).cast(arrow_type))


def to_row_dicts(X):
    return pa.table(X).to_pylist()


NAMED_CONVERTERS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda X: pl.from_pandas(X).cast({"shop": pl.Categorical}),
    "polars chunks": lambda X: pl.from_arrow(to_chunked_table(X), rechunk=False),
    "arrow": pa.table,
    "arrow chunks": to_chunked_table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow reader": lambda X: to_chunked_table(X).to_reader(),
    "arrow string": make_shop_converter(pa.string()),
    "arrow view": make_shop_converter(pa.string_view()),
    "arrow dictionary": lambda X: to_chunked_table(X.astype({"shop": "category"})),
    "pandas objects": lambda X: X.astype(object),
    "pandas python string": lambda X: X.astype({"shop": "string[python]"}),
    "pandas categorical": lambda X: X.astype({"shop": "category"}),
    "pandas nullable": lambda X: X.convert_dtypes(),
    "pandas arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "pandas sparse": lambda X: X.astype({"size": "Sparse[float]"}),
    "shuffled index": lambda X: X.set_axis(np.random.default_rng(0).permutation(len(X))),
    "arrow with an index": lambda X: pa.table(X.set_axis(np.arange(len(X)) ** 2)),
    "dicts": to_row_dicts,
    "pandas dicts": lambda X: X.to_dict("records"),
    "dict of lists": lambda X: pa.table(X).to_pydict(),
    "dict of series": dict,
    "records": lambda X: X.to_records(index=False),
}
UNNAMED_CONVERTERS = {
    "object array": lambda X: X.to_numpy(),
    "lists": lambda X: [list(row.values()) for row in to_row_dicts(X)],
    "numpy scalars": lambda X: [tuple(row) for row in X.to_records(index=False)],
}


@pytest.mark.parametrize("container", NAMED_CONVERTERS | UNNAMED_CONVERTERS)
def test_every_container_gives_the_same_model_and_predictions(sales, model, container):
    X, y = sales
    convert = (NAMED_CONVERTERS | UNNAMED_CONVERTERS)[container]
    expected = model.predict(X)
    np.testing.assert_array_equal(model.predict(convert(X)), expected)
    refitted = make_forest().fit(convert(X), y)
    np.testing.assert_array_equal(refitted.predict(X), expected)
    assert (refitted.schema_ == model.schema_) == (container in NAMED_CONVERTERS)


def test_single_row_prediction_matches_batch(sales, model):
    X, _ = sales
    expected = model.predict(X)
    for index, row in enumerate(to_row_dicts(X[:40])):
        single_rows = [row, [row], [list(row.values())], X[index : index + 1], pl.DataFrame([row])]
        assert [model.predict(variant)[0] for variant in single_rows] == [expected[index]] * len(
            single_rows
        )


def test_empty_table_gives_empty_predictions(sales, model):
    for empty in (sales[0][:0], pl.from_pandas(sales[0])[:0], pa.table(sales[0])[:0], []):
        assert model.predict(empty).shape == (0,)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, to_row_dicts])
def test_reordered_and_extra_columns_do_not_change_predictions(sales, model, convert):
    X, _ = sales
    variant = X[X.columns[::-1]].assign(tags=[[1, 2]] * N_ROWS)
    np.testing.assert_array_equal(model.predict(convert(variant)), model.predict(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, to_row_dicts])
@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda X: X.drop(columns="shop"), "missing the column 'shop'"),
        (lambda X: X.rename(columns={"shop": "Shop"}), "did you mean 'Shop'"),
        (lambda X: X.assign(count="many"), "'count' holds the string \"many\" where numbers"),
        (lambda X: X.assign(count=X.sold), "'count' holds the date"),
        (lambda X: X.assign(sold="5/3/2012"), "'sold' holds the string .* where dates"),
        (lambda X: X.assign(sold="12-05-03"), "'sold' holds the string .* where dates"),
        (lambda X: X.assign(sold=3), "'sold' holds the number 3"),
        (lambda X: X.assign(wait=3), "'wait' holds the number 3"),
        (lambda X: X.assign(shop=[[1]] * N_ROWS), "'shop' .*(?i:list)"),
    ],
)
def test_errors_at_predict_name_the_column(sales, model, convert, modify, message):
    with pytest.raises(ValueError, match=message):
        model.predict(convert(modify(sales[0])))


def test_errors_in_one_dict_name_the_column(sales, model):
    row = to_row_dicts(sales[0])[1]
    for name, value in [("count", "many"), ("shop", ["a"]), ("size", [1.0]), ("size", 1j)]:
        with pytest.raises(ValueError, match=f"column '{name}'"):
            model.predict(row | {name: value})
    del row["wait"]
    with pytest.raises(ValueError, match="'wait'"):
        model.predict(row)


def test_duplicate_names_and_list_columns_are_rejected(sales, model):
    X, y = sales
    duplicated = pd.concat([X, X["count"]], axis=1)
    for call in (model.predict, lambda X: make_forest().fit(X, y)):
        with pytest.raises(ValueError, match="2 columns named 'count'"):
            call(duplicated)
    for convert in (pd.DataFrame, pl.from_pandas):
        with pytest.raises(ValueError, match="'tags'"):
            make_forest().fit(convert(X.assign(tags=[[1, 2]] * N_ROWS)), y)
    with pytest.raises(ValueError, match="differ in length"):
        make_forest().fit([[1, "a"], [2]], [0, 1])


def test_category_order_and_dtype_do_not_change_predictions(sales, model):
    X, _ = sales
    categories = ["unused", *sorted(X.shop.dropna().unique(), reverse=True)]
    variants = [
        X.astype({"shop": pd.CategoricalDtype(categories)}),
        X.astype({"shop": pd.CategoricalDtype(categories, ordered=True)}),
        pl.from_pandas(X).cast({"shop": pl.Enum(categories)}),
    ]
    for variant in variants:
        np.testing.assert_array_equal(model.predict(variant), model.predict(X))


def test_numeric_category_matches_across_dtypes():
    ids = np.arange(60) % 6
    model = make_single_tree(categorical_features=["id"]).fit({"id": ids}, ids % 2)
    assert model.schema_["id"].levels == (0, 1, 2, 3, 4, 5)
    floats = ids.astype(float)
    for variant in (
        floats,
        floats.astype("f4"),
        ids.astype(str),
        floats.astype(str),
        floats.tolist(),
    ):
        np.testing.assert_array_equal(model.predict({"id": variant}), ids % 2)


def test_string_categories_match_their_parsed_numbers():
    model = make_single_tree().fit({"code": ["007", "26.50", "x", "1", "01"]}, [1, 2, 3, 4, 5])
    assert model.predict({"code": [7, 26.5, 1]}).tolist() == [1, 2, 4]


def test_unseen_category_is_treated_as_missing(sales, model):
    X, _ = sales
    for unseen in ("!", "shop3", "zzz", 5):
        np.testing.assert_array_equal(
            model.predict(X.assign(shop=unseen)), model.predict(X.assign(shop=None))
        )


def test_ordered_categoricals_keep_their_order():
    sizes = ["small", "medium", "large", "huge"]
    values = ["small", "large", "huge", "small"]
    pandas = pd.DataFrame({"size": pd.Categorical(values, sizes, ordered=True)})
    polars = pl.DataFrame({"size": values}, {"size": pl.Enum(sizes)})
    for X in (pandas, polars, pa.table(pandas)):
        model = make_single_tree().fit(X, [0, 1, 2, 0])
        assert (model.schema_["size"].kind, model.schema_["size"].levels) == ("ordered", (*sizes,))
        assert model.predict({"size": ["huge", "medium", "large"]}).tolist() == [2, 0, 1]
        assert model.predict({"size": "tiny"}) == model.predict({"size": None})


def test_interval_categories():
    X = pd.DataFrame({"age": pd.cut([5, 15, 150, 5], [0, 10, 100, 200])})
    assert make_single_tree().fit(X, [0, 1, 2, 0]).predict(X[::-1]).tolist() == [0, 2, 1, 0]


@pytest.mark.parametrize("n_categories", [33, 65, 257, 100_000])
def test_high_cardinality_categories(n_categories):
    ids = np.arange(n_categories)
    X = pl.DataFrame({"id": ids}).select("category" + pl.col("id").cast(str))
    model = make_single_tree().fit(X, ids)
    assert len(model.schema_[0].levels) == n_categories
    np.testing.assert_array_equal(model.predict(X), ids)


def test_unique_identifier_gives_chance_accuracy():
    rng = np.random.default_rng(0)
    X = {"id": [f"id{row}" for row in range(2000)], "noise": rng.random(2000)}
    model = hb.RandomForestClassifier(50, random_state=0).fit(X, rng.integers(0, 2, 2000))
    assert model.oob_score_ == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("is_monotonic", [False, True])
def test_grouped_oob_score_matches_score_on_new_groups(is_monotonic):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(400), 10)
    y = (np.arange(400.0) if is_monotonic else rng.normal(size=400))[ids]
    X = pd.DataFrame({"id": [f"id{number}" for number in ids]})
    is_train = ids % 2 == 0
    model = make_forest(n_estimators=50).fit(X[is_train], y[is_train], groups=X.id[is_train])
    assert model.oob_score_ == pytest.approx(model.score(X[~is_train], y[~is_train]), abs=0.15)
    assert model.oob_score_ < 0.05


def test_groups_of_any_type(sales):
    X, y = sales
    ids = np.arange(N_ROWS) % 30
    variants = [
        ids.tolist(),
        ids / 2,
        [f"patient{number}" for number in ids],
        pl.Series(ids).cast(str).cast(pl.Categorical),
        pa.array(ids),
        pd.Categorical(ids),
        ids.astype("M8[D]"),
        pd.DataFrame({"ward": ids // 10, "bed": (ids % 10).astype(str)}),
        [(number // 10, number % 10) for number in ids],
    ]
    expected = make_forest().fit(X, y, groups=ids).oob_prediction_
    for groups in variants:
        np.testing.assert_array_equal(
            make_forest().fit(X, y, groups=groups).oob_prediction_, expected
        )
    for groups, message in [
        ([None] + ["a"] * (N_ROWS - 1), "missing"),
        ("shop", "each row"),
        ([1], "1"),
    ]:
        with pytest.raises(ValueError, match=f"groups.*{message}"):
            make_forest().fit(X, y, groups=groups)


def test_categorical_features_by_name_index_or_mask(sales):
    X, y = sales
    for categorical_features in (
        ["count"],
        [1],
        [-5],
        X.columns == "count",
        X.columns[1:2],
        {"count"},
    ):
        kinds = [
            column.kind
            for column in make_forest(categorical_features=categorical_features).fit(X, y).schema_
        ]
        assert kinds == ["numeric", "categorical", "categorical", "datetime", "duration", "numeric"]
    matrix = X[["size", "count"]].to_numpy()
    assert make_forest(categorical_features=[1]).fit(matrix, y).schema_[1].levels == (*range(9),)
    for categorical_features, message in [
        (["cuont"], "mean 'count'"),
        ([6], "6"),
        ([True], "mask"),
        ("count", "list"),
    ]:
        with pytest.raises(ValueError, match=f"categorical_features.*{message}"):
            make_forest(categorical_features=categorical_features).fit(X, y)


def test_units_and_time_zones(sales):
    X, y = sales
    utc = X.sold.dt.tz_localize("UTC")
    for fitted in (X.sold, utc, utc.dt.tz_convert("America/New_York")):
        model = make_forest().fit(X.assign(sold=fitted.dt.as_unit("us")), y)
        expected = model.predict(X.assign(sold=fitted))
        for zone, unit in [("UTC", "ns"), ("Asia/Kolkata", "s"), ("+03:00", "ms")]:
            variant = X.assign(sold=utc.dt.tz_convert(zone).dt.as_unit(unit))
            variant["wait"] = X.wait.dt.as_unit("ns")
            for convert in (pd.DataFrame, pa.table, pl.from_pandas, to_row_dicts):
                np.testing.assert_array_equal(model.predict(convert(variant)), expected)


def test_date_matches_across_dtypes():
    days = np.arange("2019-12-20", "2020-03-05", dtype="M8[D]")
    y = np.arange(len(days))
    model = make_single_tree().fit({"day": days.tolist()}, y)
    periods = pd.Series(days).dt.to_period("D")
    for variant in (days, days.astype("M8[ns]"), days.astype(str), pl.Series(days), periods):
        np.testing.assert_array_equal(model.predict({"day": variant}), y)
    for text in ("2019-12-21", "2019-12-21 00:00", "2019-12-21T01:00:00+01:00"):
        assert model.predict({"day": text}) == 1


@pytest.mark.parametrize(
    "values",
    [
        np.datetime64("2024-01-01", "ns") + np.arange(4).astype("m8[ns]"),
        np.datetime64("2024-01-01", "us") + np.arange(4).astype("m8[us]"),
        np.timedelta64(10**18, "ns") + np.arange(4).astype("m8[ns]"),
        [dt.date.min, dt.date(1969, 12, 31), dt.date(2020, 2, 29), dt.date.max],
        pl.Series([dt.time(hour) for hour in range(4)]),
        [2**60 + step for step in range(3)] + [None],
        pd.array([2**60 + step for step in range(3)] + [None], "Int64"),
        pl.Series([2**64 - step for step in range(1, 4)] + [None], dtype=pl.UInt64),
        pl.Series([2**60 + step for step in range(4)], dtype=pl.Int128),
        pl.Series([-3, 1, 2, None], dtype=pl.Int8),
        pl.Series([Decimal(2**60 + step) for step in range(4)]),
        pl.Series([Decimal("0.1"), Decimal("0.3"), Decimal("12345678901234567.89"), None]),
        [Decimal("0.1"), Decimal(2**60), Decimal("NaN"), 1],
        ["a", 1, 2.5, None],
        [b"\xff", b"\xfe", "\ud800", "\ud801"],
    ],
)
def test_adjacent_values_remain_distinct(values):
    X = {"x": values if isinstance(values, np.ndarray | list | pl.Series) else pd.Series(values)}
    model = make_single_tree().fit(X, range(4))
    assert model.predict(X).tolist() == [0, 1, 2, 3]
    assert [model.predict({"x": value})[0] for value in values] == [0, 1, 2, 3]


def test_nullable_booleans():
    values = [True, False, None]
    for column in (values, pd.Series(values, dtype="boolean"), pl.Series(values)):
        assert make_single_tree().fit({"x": column}, [0, 1, 2]).predict({"x": values}).tolist() == [
            0,
            1,
            2,
        ]


def test_integer_column_names(sales, model):
    X, y = sales
    numbered = X.set_axis([5, 4, 3, 2, 1, 0], axis=1)
    fitted = make_forest().fit(numbered, y)
    assert not hasattr(fitted, "feature_names_in_")
    for variant in (numbered.sort_index(axis=1), pl.from_pandas(numbered), X.to_numpy()):
        np.testing.assert_array_equal(fitted.predict(variant), model.predict(X))


def test_all_missing_column_at_fit_or_predict(sales, model):
    X, y = sales
    fitted = make_forest().fit(X.assign(note=np.nan), y)
    assert fitted.schema_["note"].kind == "empty"
    np.testing.assert_array_equal(
        fitted.predict(X.assign(note="text")), fitted.predict(X.assign(note=None))
    )
    missing_rows = [pd.DataFrame(np.nan, [0], X.columns), pl.DataFrame(dict.fromkeys(X, (None,)))]
    missing_rows.append(missing_rows[1].cast(pl.String))
    assert {model.predict(missing_row)[0] for missing_row in missing_rows} == {
        *model.predict(dict.fromkeys(X))
    }


def test_numeric_columns_of_a_string_array_are_parsed():
    X = np.array([[1.5, "a"], [10, "7"], [2, "a"]])
    model = make_single_tree().fit(X, [0, 1, 2])
    assert [column.kind for column in model.schema_] == ["numeric", "categorical"]
    assert [model.predict(X[[row]])[0] for row in range(3)] == [0, 1, 2]


def test_the_schema_is_saved_with_the_model(sales, model, tmp_path):
    X, _ = sales
    model.save(tmp_path / "model")
    for copy in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.schema_ == model.schema_
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_fitted_attributes_refer_to_input_columns(sales, model):
    assert model.feature_names_in_.tolist() == list(sales[0])
    assert model.n_features_in_ == len(model.feature_importances_) == 6
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("library", "blocked_library"), [("pandas", "polars"), ("polars", "pandas")]
)
def test_dataframe_libraries_are_independently_optional(library, blocked_library):
    program = f"""
import sys, datetime
class ImportBlocker:
    def find_spec(self, name, *_):
        if name in ("{blocked_library}", "pyarrow"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, ImportBlocker())
import {library} as library, hornbeam as hb
X = library.DataFrame({{"a": ["x", "y", None], "b": [datetime.datetime(2020, 1, 1)] * 3}})
model = hb.RandomForestRegressor(1, bootstrap=False).fit(X, [1, 2, 3])
assert model.predict(X).tolist() == [1, 2, 3]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
