"""`ForestImputer` recovers known values, and changes nothing else in a table."""

import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import IterativeImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import hornbeam as hb

KEYS = [0, 1] * 15
MISSING_ROWS = (2, 5)


def create_imputer(n_estimators=12, **params):
    return hb.ForestImputer(n_estimators, **{"random_state": 0, "n_jobs": 1} | params)


def make_factor_table(n_rows, seed, missing_rate=0.2):
    """Return 6 noisy mixtures of 2 factors, and a copy with values missing at random."""
    rng, loadings = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(2, 6))
    X = rng.normal(size=(n_rows, 2)) @ loadings + 0.3 * rng.normal(size=(n_rows, 6))
    return X, np.where(rng.random(X.shape) < missing_rate, np.nan, X)


def compute_column_errors(filled, X, incomplete):
    errors = np.where(np.isnan(incomplete), filled - X, np.nan)
    return np.sqrt(np.nanmean(errors**2, axis=0)) / X.std(axis=0)


def make_columns(pair):
    """Return a column that `KEYS` determines, and a copy without `MISSING_ROWS`."""
    complete = [pair[key] for key in KEYS]
    return complete, [None if row in MISSING_ROWS else each for row, each in enumerate(complete)]


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks():
    results = check_estimator(create_imputer(3, max_iter=2), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert failed == {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_error_is_no_higher_than_that_of_iterative_imputer():
    (_, training), (X, incomplete) = make_factor_table(400, 0), make_factor_table(1000, 1)
    peer = IterativeImputer(RandomForestRegressor(12, random_state=0), max_iter=3)
    error, peer_error = (
        compute_column_errors(each.fit(training).transform(incomplete), X, incomplete).mean()
        for each in (create_imputer(), peer)
    )
    assert error <= peer_error


def test_oob_error_estimates_the_error_on_new_rows():
    (_, training), (X, incomplete) = (
        make_factor_table(1500, 0, 0.3),
        make_factor_table(4000, 1, 0.3),
    )
    imputer = create_imputer(40).fit(training)
    errors = compute_column_errors(imputer.transform(incomplete), X, incomplete)
    assert imputer.oob_error_ == pytest.approx(errors, rel=0.15)


def test_oob_error_includes_the_rounding_of_an_integer_column():
    # The mean has the error 1. Rounded, it is off by 2 standard deviations in half of the rows.
    rng = np.random.default_rng(0)
    X = {"noise": rng.random(1000), "count": rng.integers(2, size=1000)}
    assert create_imputer().fit(X).oob_error_[1] == pytest.approx(2**0.5, abs=0.07)


def test_oob_error_is_that_of_the_imputed_values_if_columns_are_missing_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2)).repeat(2, axis=1) + 0.05 * rng.normal(size=(2000, 4))
    # The first two columns are missing in the same rows, and the last two independently.
    is_missing = rng.random((2000, 3))[:, [0, 0, 1, 2]] < 0.2
    incomplete = np.where(is_missing, np.nan, X)
    imputer = create_imputer(30).fit(incomplete)
    errors = compute_column_errors(imputer.transform(incomplete), X, incomplete)
    assert errors[:2].min() > 0.9 > 0.6 > errors[2:].max()
    assert imputer.oob_error_ == pytest.approx(errors, abs=0.1)


def test_oob_error_of_a_large_table_includes_its_rare_extreme_values():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, 1)).repeat(2, axis=1)
    # Three values that nothing predicts make 80% of the variance, and add noise to their leaves.
    X[:3, 1] += 200
    for seed in range(3):
        imputer = create_imputer(min_samples_leaf=50, random_state=seed).fit(X)
        assert 0.8**0.5 - 0.01 < imputer.oob_error_[1] < 0.95


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_tokens_of_free_text_predict_other_columns(container, tmp_path):
    rng = np.random.default_rng(0)
    is_child, is_missing = rng.random(300) < 0.5, np.arange(300) % 5 == 0
    titles = np.where(is_child, "Master", "Mister")
    names = [f"{title} first{row:03} last{row:03}" for row, title in enumerate(titles)]
    ages = np.where(is_child, 8.0, 40.0)
    X = container({"name": [*names[:-1], None], "age": np.where(is_missing, np.nan, ages)})

    def compute_mean_error(imputer):
        return abs(np.asarray(imputer.transform(X)["age"]) - ages)[is_missing].mean()

    create_imputer().fit(X).save(tmp_path / "imputer")
    imputer = hb.load(tmp_path / "imputer")
    assert (
        compute_mean_error(imputer)
        < 1
        < 10
        < compute_mean_error(create_imputer(text_features=None).fit(X))
    )
    assert np.asarray(imputer.transform(X)["name"]).tolist() == [*names[:-1], ""]
    assert np.isnan(imputer.oob_error_).tolist() == [True, False]
    assert imputer.transform({"name": "Master of none", "age": None})["age"] < 10


def test_table_of_only_free_text_gets_empty_strings():
    imputer = create_imputer(text_features=["note"])
    assert imputer.fit_transform({"note": ["a b", None, "a c"]}) == {"note": ["a b", "", "a c"]}


def test_oob_error_is_at_chance_for_noise_with_groups_or_copied_rows():
    rng, groups = np.random.default_rng(0), np.arange(1200) // 4
    X = pd.DataFrame(rng.normal(size=(300, 3))[groups]).assign(
        label=rng.choice([*"ab"], 300)[groups]
    )
    copied_errors = create_imputer(30).fit(X).oob_error_
    X[0] += 1e-3 * rng.normal(size=1200)
    for errors in (copied_errors, create_imputer(30).fit(X, groups=groups).oob_error_):
        assert errors[:3].min() > 0.95
        assert errors[3] == pytest.approx(0.5, abs=0.1)


def test_mostly_missing_column_does_not_degrade_the_others(tmp_path):
    rng = np.random.default_rng(0)
    grade, is_missing = rng.integers(3, size=800), rng.random(800) < 0.15
    # Only one grade has a cabin, so an imputed cabin would hide that signal.
    cabins = np.where(grade == 0, rng.integers(100, size=800).astype(str).astype(object), None)
    X = pd.DataFrame({"cabin": cabins, "noise": rng.random(800)})
    X["grade"] = np.where(is_missing, np.nan, grade == 0)
    imputer = create_imputer().fit(X)
    filled = imputer.transform(X)
    assert abs(filled["grade"] - (grade == 0))[is_missing].mean() < 0.1
    imputer.save(tmp_path / "imputer")
    assert_frame_equal(hb.load(tmp_path / "imputer").transform(X), filled)


def test_columns_that_were_complete_are_imputed():
    (training, _), (X, incomplete) = make_factor_table(800, 0), make_factor_table(800, 1)
    filled = create_imputer().fit(training).transform(incomplete)
    assert compute_column_errors(filled, X, incomplete).mean() < 0.5
    assert np.isfinite(create_imputer().fit(training).transform(np.full((1, 6), np.nan))).all()


def test_result_is_independent_of_threads_batches_and_storage(tmp_path):
    _, X = make_factor_table(300, 0)
    original, imputer = X.copy(), create_imputer()
    expected = imputer.fit_transform(X)
    assert_array_equal(X, original)
    assert_array_equal(expected[~np.isnan(X)], X[~np.isnan(X)])
    imputer.save(tmp_path / "imputer")
    for other in (
        create_imputer(n_jobs=3).fit(X),
        hb.load(tmp_path / "imputer"),
        pickle.loads(pickle.dumps(imputer)),
    ):
        assert_array_equal(other.transform(X), expected)
        assert_array_equal(other.oob_error_, imputer.oob_error_)
    assert_array_equal(np.vstack([imputer.transform(row[None]) for row in X[:20]]), expected[:20])
    assert imputer.transform(X[:0]).shape == (0, 6)


NOON = datetime(2024, 3, 1, 12)
PAIRS = {
    "float": (0.5, 2.0),
    "int": (3, 200),
    "bool": (False, True),
    "str": ("north", "south"),
    "decimal": (Decimal("1.25"), Decimal("7.50")),
    "date": (date(2024, 1, 1), date(2024, 7, 9)),
    "datetime": (NOON, NOON + timedelta(days=90, seconds=7)),
    "aware": (NOON.replace(tzinfo=UTC), NOON.replace(hour=20, tzinfo=UTC)),
    "timedelta": (timedelta(minutes=5), timedelta(hours=30)),
    "time": (time(8, 30), time(17)),
    "date string": ("2024-01-01", "2024-07-09"),
    "timestamp string": ("2024-01-01T10:00:00", "2024-07-09T11:30:00"),
    "offset string": ("2024-01-01 10:00:00+02:00", "2024-07-09 11:30:00+02:00"),
    "decimal string": ("0.5", "2.25"),
}
CONTAINERS = {
    "dict": (dict, dict),
    "rows": (
        lambda columns: [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
        list,
    ),
    "pandas": (pd.DataFrame, lambda table: (table.to_dict("list"), list(table.dtypes))),
    "polars": (pl.DataFrame, lambda table: (table.to_dict(as_series=False), table.schema)),
    "arrow": (pa.table, lambda table: (table.to_pydict(), table.schema)),
    "batch": (pa.record_batch, lambda table: (table.to_pydict(), table.schema)),
    "pandas arrow": (
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: (table.to_dict("list"), list(table.dtypes)),
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("value_type", PAIRS)
def test_container_and_value_type_are_kept(container, value_type):
    build_table, describe_table = CONTAINERS[container]
    expected, X = (build_table({"key": KEYS, "x": x}) for x in make_columns(PAIRS[value_type]))
    if container == "pandas":
        expected = expected.astype(X.dtypes)
    imputer = create_imputer(2).fit(expected)
    filled = imputer.transform(X)
    assert type(filled) is type(X)
    assert repr(describe_table(filled)).replace("7.5'", "7.50'") == repr(describe_table(expected))
    # A single row has no dtype, and no observed value of the column.
    if container != "pandas":
        assert imputer.transform({"key": 1, "x": None}) == {"key": 1, "x": PAIRS[value_type][1]}


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        ((3, 200), "UInt8"),
        ((0.5, 2.0), "float32"),
        ((False, True), "boolean"),
        ((False, True), "category"),
        (("a", "b"), "string[python]"),
        (("a", "b"), object),
        (("low", "high"), pd.CategoricalDtype(["low", "middle", "high"], ordered=True)),
        ((pd.Interval(0, 0.5), pd.Interval(0.5, 2)), "category"),
        ((pd.Period("2024-01"), pd.Period("2024-06")), "period[M]"),
        (PAIRS["aware"], "datetime64[s, Asia/Tokyo]"),
        (PAIRS["datetime"], "datetime64[ns]"),
    ],
)
def test_pandas_dtypes_and_index_are_kept(pair, dtype):
    expected, X = (
        pd.DataFrame({"key": KEYS, "x": pd.Series(x, dtype=object).astype(dtype)}).set_axis(KEYS)
        for x in make_columns(pair)
    )
    assert_frame_equal(create_imputer(2).fit_transform(X), expected)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["b", "a"])])
def test_dictionary_dtypes_are_kept(dtype):
    expected, X = (
        pl.DataFrame({"key": KEYS, "x": pl.Series(x, dtype=dtype)}) for x in make_columns("ab")
    )
    filled = create_imputer(2).fit_transform(X)
    assert filled.equals(expected)
    assert filled.schema == X.schema
    filled = create_imputer(2).fit_transform(X.to_arrow())
    assert (filled.to_pydict(), filled.schema) == (
        expected.to_arrow().to_pydict(),
        X.to_arrow().schema,
    )


def test_numpy_containers_are_kept():
    expected = np.column_stack([KEYS, make_columns((3, 8))[0]])
    mask = np.zeros(expected.shape, bool)
    mask[MISSING_ROWS, 1] = True
    filled = create_imputer(2).fit_transform(np.ma.masked_array(expected * ~mask, mask))
    assert (type(filled), filled.dtype, filled.tolist()) == (
        np.ma.MaskedArray,
        int,
        expected.tolist(),
    )
    records = np.rec.fromarrays(np.where(mask, np.nan, expected).T, formats="i4,f4")
    filled = create_imputer(2).fit_transform(records)
    assert (filled.dtype, filled["f1"].tolist()) == (records.dtype, expected[:, 1].tolist())
    labels, incomplete = make_columns("ab")
    assert (
        create_imputer(2).fit_transform([*zip(KEYS, incomplete, strict=True)])[:, 1].tolist()
        == labels
    )


def test_new_rows_keep_their_layout_and_unseen_categories():
    imputer = create_imputer(2).fit(pd.DataFrame({"key": KEYS, "x": make_columns("ab")[0]}))
    X = pd.DataFrame({"other": [None, 1.0], "x": [None, "z"], "key": [1, 0]})
    assert_frame_equal(imputer.transform(X), X.assign(x=["b", "z"]))
    for column in ([np.nan], pd.Categorical([None], ["a"])):
        assert imputer.transform(pd.DataFrame({"key": [1], "x": column}))["x"].tolist() == ["b"]
    for build_table in (pl.DataFrame, pa.table):
        expected = build_table({"key": [1], "x": ["b"]})
        assert imputer.transform(build_table({"key": [1], "x": [None]})).equals(expected)
    with pytest.raises(hb.ColumnError, match="lacks the imputed category 'b'"):
        imputer.transform(pl.DataFrame({"key": [1], "x": pl.Series([None], dtype=pl.Enum(["a"]))}))
    with pytest.raises(hb.ColumnError, match="exactly the training columns"):
        imputer.set_output(transform="pandas").transform(X[["x", "key"]])


def test_imputer_in_a_pipeline():
    X, incomplete = make_factor_table(200, 0)
    pipeline = make_pipeline(create_imputer(), hb.RandomForestRegressor(10))
    pipeline.set_output(transform="pandas").fit(incomplete, X[:, 0])
    assert list(pipeline[0].transform(incomplete)) == [f"x{index}" for index in range(6)]
    assert pipeline.score(incomplete, X[:, 0]) > 0.9


def test_rows_of_weight_zero_have_no_effect_and_infinity_is_kept():
    _, X = make_factor_table(100, 0)
    X[0, 0] = np.inf
    weights = np.repeat([1, 0], 100)
    filled = create_imputer().fit_transform(np.vstack([X, X + 50]), sample_weight=weights)
    assert_array_equal(filled[:100], create_imputer().fit_transform(X))
    assert np.flatnonzero(~np.isfinite(filled[:100])).tolist() == [0]


@pytest.mark.parametrize("n_rows", [1_000, 8_000])
def test_model_size_is_bounded(n_rows):
    X, incomplete = make_factor_table(n_rows, 0)
    table = pd.DataFrame(incomplete).assign(id=[f"id{row}" for row in range(n_rows)])
    imputer = create_imputer(max_model_bytes=1_000_000, max_iter=1)
    filled = imputer.fit_transform(table).to_numpy()[:, :6].astype(float)
    forests = [(each.initial_forest, each.final_forest) for each in imputer._state.models.values()]
    assert sum(forest.byte_count for pair in forests for forest in pair) <= 1_000_000
    assert compute_column_errors(filled, X, incomplete).mean() < 0.6
    assert imputer.oob_error_[-1] > 0.99


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"X": {"a": [1, 2], "b": [None, None]}}, "column 'b' has no observed value"),
        ({}, {"X": {"a": [1, 2], "b": [None, 1]}, "sample_weight": [1, 0]}, "'b' has no observed"),
        ({}, {"X": [[np.inf], [np.nan]]}, "no finite value"),
        ({}, {"X": {"a": [1.0, 1e305]}}, "column 'a' has a value beyond"),
        ({}, {"X": csr_array(np.eye(2))}, "sparse"),
        ({}, {"sample_weight": [1, -1]}, "negative weight"),
        ({}, {"groups": [1]}, "groups has 1"),
        ({"max_iter": 0}, {}, "max_iter must be"),
        ({"n_estimators": 10**12}, {}, "n_estimators must be"),
        ({"max_features": "all"}, {}, "max_features must be"),
        ({"max_model_bytes": 10}, {}, "max_model_bytes=10 is too small"),
    ],
)
def test_invalid_input_is_rejected_and_keeps_the_previous_fit(params, arguments, message):
    imputer = create_imputer(2).fit([[1.0, 2.0, 3.0]]).set_params(**params)
    with pytest.raises((ValueError, TypeError), match=message):
        imputer.fit(**{"X": [[1.0], [2.0]]} | arguments)
    assert imputer.transform([[None, 5.0, None]]).tolist() == [[1.0, 5.0, 3.0]]
    assert not clone(imputer).__sklearn_is_fitted__()
