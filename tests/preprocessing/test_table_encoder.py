"""`TableEncoder`."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import hornbeam as hb

TABLE = {
    "age": [10, 10, None, 40, 90, 50],
    "port": ["S", "C", "S", None, "Q", "S"],
    "deck": pd.Categorical(["low", "top", "top", "top", "low", None], ["top", "low"], ordered=True),
}


def transform_to_dict(encoder, X):
    names, matrix = encoder.get_feature_names_out(), encoder.transform(X)
    return dict(zip(names, matrix.T.tolist(), strict=True))


def test_ordinal_codes_median_imputation_and_missing_indicators():
    assert transform_to_dict(hb.TableEncoder().fit(TABLE), TABLE) == {
        "age": [10, 10, 40, 40, 90, 50],
        "age_na": [0, 0, 1, 0, 0, 0],
        "port": [2, 0, 2, 2, 1, 2],
        "port_na": [0, 0, 0, 1, 0, 0],
        "deck": [1, 0, 0, 0, 1, 0],
        "deck_na": [0, 0, 0, 0, 0, 1],
    }


def test_mode_imputation_one_hot_encoding_and_max_levels():
    encoder = hb.TableEncoder(max_one_hot=2, max_levels=2, fill="mode").fit(TABLE)
    assert transform_to_dict(
        encoder, {"age": [None, 1], "port": ["new", "C"], "deck": ["new", "low"]}
    ) == {
        "age": [10, 1],
        "age_na": [1, 0],
        "port_C": [0, 1],
        "port_S": [0, 0],
        "port_other": [1, 0],
        "port_na": [0, 0],
        "deck": [0, 1],
        "deck_na": [1, 0],
    }
    assert transform_to_dict(hb.TableEncoder(max_levels=1).fit(TABLE), TABLE)["port"] == [
        0,
        1,
        0,
        0,
        1,
        0,
    ]


def test_fill_none_preserves_nan():
    encoder = hb.TableEncoder(max_one_hot=3, fill=None).fit(TABLE)
    assert encoder.get_feature_names_out().tolist() == ["age", "port_C", "port_Q", "port_S", "deck"]
    assert np.isnan(encoder.transform(dict.fromkeys(TABLE))).all()


def test_value_missing_only_at_transform_is_imputed():
    encoder = hb.TableEncoder().fit({"fare": [1.0, 2.0, 9.0]})
    assert transform_to_dict(encoder, {"fare": None}) == {"fare": [2]}


def test_date_parts_are_imputed_and_output_names_are_unique():
    X = {"on": [dt.date(2020, 3, 3), None, dt.date(2020, 3, 17)], "on_day": [1, 2, 3]}
    columns = transform_to_dict(hb.TableEncoder().fit(X), X)
    assert list(columns) == [
        "on_elapsed",
        "on_week",
        "on_day",
        "on_day_of_year",
        "on_na",
        "on_day_",
    ]
    assert columns["on_day"] == [3, 10, 17]


def test_pipeline_does_not_modify_its_input():
    X = pd.DataFrame(TABLE, index=[5, 3, 1, 0, 2, 4])
    original, y = X.copy(), np.arange(6)
    pipeline = make_pipeline(hb.TableEncoder(max_one_hot=3), Ridge(1e-9)).fit(X, y)
    assert pipeline.score(X, y) == pytest.approx(1)
    frame = hb.TableEncoder().set_output(transform="pandas").fit_transform(X)
    assert frame.index.equals(X.index) and frame.columns[1] == "age_na"
    pd.testing.assert_frame_equal(X, original)


@estimator_checks.parametrize_with_checks([hb.TableEncoder()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_sklearn_feature_name_checks(check):
    check("TableEncoder", hb.TableEncoder())


@pytest.mark.parametrize("invalid", [{"max_one_hot": -1}, {"max_levels": 0}, {"fill": "mean"}])
def test_invalid_parameters_are_rejected(invalid):
    with pytest.raises(ValueError, match=next(iter(invalid))):
        hb.TableEncoder(**invalid).fit(TABLE)
