"""Raw tables of 6 numeric and 15 text columns, beside a pipeline that encodes the text."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import hornbeam as hb

from .harness import SKLEARN, Case
from .problems import (
    ROW_COUNTS,
    make_fit_and_predict_cases,
    make_method_case,
    make_model_pair,
    make_raw_table,
)


def make_encoder(string_columns: list[str], others: Any = "passthrough") -> Any:
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_column_transformer((codes, string_columns), remainder=others)


def generate_forest_cases(
    size_label: str, X: pd.DataFrame, y: Any, string_columns: list[str]
) -> Iterator[Case]:
    def make_models() -> tuple[Any, dict[str, Any]]:
        model, peers = make_model_pair(
            "RandomForestRegressor", n_estimators=20, max_features="sqrt"
        )
        return model, {SKLEARN: make_pipeline(make_encoder(string_columns), peers[SKLEARN])}

    tables = {
        "pandas": X,
        "pandas objects": X.astype(dict.fromkeys(string_columns, object)),
        "Polars": pl.from_pandas(X),
    }
    for library, table in tables.items():
        yield from make_fit_and_predict_cases(f"{library}, {size_label}", *make_models(), table, y)
    yield from make_fit_and_predict_cases(
        f"Arrow, {size_label}", make_models()[0], {}, pa.table(X), y
    )
    (model, peers), row = make_models(), pa.table(X[:1]).to_pylist()[0]
    model, pipeline = model.fit(X, y), peers[SKLEARN].fit(X, y)
    peer = {SKLEARN: lambda: pipeline.predict(pd.DataFrame([row]))}
    yield Case(f"one dict, model of {size_label}", partial(model.predict, row), peer)
    yield make_method_case(f"one pandas row, model of {size_label}", model, peers, "predict", X[:1])


def generate_preprocessing_cases(
    size_label: str, X: pd.DataFrame, y: Any, string_columns: list[str]
) -> Iterator[Case]:
    peers = {
        SKLEARN: make_encoder(string_columns, SimpleImputer(strategy="median", add_indicator=True))
    }
    yield make_method_case(
        f"TableEncoder, {size_label}", hb.TableEncoder(), peers, "fit_transform", X
    )

    def split_by_sorting() -> Any:
        order = X["number0"].argsort().to_numpy()
        return train_test_split(X.iloc[order], y[order], test_size=0.2, shuffle=False)

    split = partial(hb.time_split, X, y, by="number0")
    yield Case(f"time_split, {size_label}", split, {"pandas and scikit-learn": split_by_sorting})


def generate_cases() -> Iterator[Case]:
    for n_rows in ROW_COUNTS:
        X, y = make_raw_table(n_rows, 6, 15)
        string_columns = [name for name in X if name.startswith("text")]
        yield from generate_forest_cases(f"{n_rows:,} rows", X, y, string_columns)
        yield from generate_preprocessing_cases(f"{n_rows:,} rows", X, y, string_columns)
