"""Text columns: inference, tokens, and the sparse features that the core reads."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from text_table import make_text_table

import hornbeam as hb
from hornbeam._data._schema_inference import infer_schema


def get_tokens(text):
    return set(infer_schema({"a": [text, text]}, text_features=["a"])[0]["a"].tokens)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP, don\u2019t stop.", {"don't", "stop"}),
        ("Straße STRASSE", {"strasse"}),
        ("caf\u00e9 CAFE\u0301 \uff21\uff22", {"café", "ab"}),
        ("Win £3.50! 🎉", {"win", "£", "3.50", "!", "🎉"}),
        ("免费中奖。你", {"免", "费", "中", "奖", "免费", "费中", "中奖", "你"}),
        ("ขาย", {"ข", "า", "ย", "ขา", "าย"}),
        ("x" * 200 + " short", {"short"}),
        ("", set()),
    ],
)
def test_tokens(text, expected):
    assert get_tokens(text) == expected


@pytest.mark.parametrize(
    ("template", "distinct_count", "expected"),
    [
        ("order number {}", 100, "text"),
        ("订单已经发货{}", 100, "text"),
        ("order number {}", 30, "categorical"),
        ("ab-cd-{}", 100, "categorical"),
        ("ID {}", 100, "categorical"),
        ("user{}@example.com", 100, "categorical"),
    ],
)
def test_auto_selects_mostly_distinct_multi_word_strings(template, distinct_count, expected):
    values = [template.format(index % distinct_count) for index in range(100)]
    assert infer_schema({"a": values})[0]["a"].kind == expected
    assert infer_schema({"a": values + [None, ""] * 200})[0]["a"].kind == expected


def test_declared_types_override_inference():
    X, _ = make_text_table(100)
    assert infer_schema(X, text_features=None)[0]["note"].kind == "categorical"
    assert infer_schema(X, ["note"])[0]["note"].kind == "categorical"
    assert infer_schema(X.astype({"note": "category"}))[0]["note"].kind == "categorical"
    for selection in (["shop"], [2], [False, False, True, False]):
        schema, _ = infer_schema(X, text_features=selection)
        assert (schema["shop"].kind, schema["note"].kind) == ("text", "categorical")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"text_features": "note"}, "text_features must be 'auto' or a list"),
        ({"text_features": ["absent"]}, "in text_features, .*absent"),
        ({"text_features": ["size"]}, "column 'size' holds the number .* text column"),
        ({"text_features": [1], "categorical_features": [1]}, "column 'note' is in both"),
        ({"monotonic_cst": {"note": 1}}, "text column 'note'"),
    ],
)
def test_invalid_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        hb.RandomForestRegressor(2, **params).fit(*make_text_table(100))


def test_vocabulary_is_bounded_and_independent_of_row_order():
    texts = [f"common w{index % 3000} unique{index}" for index in range(6000)]
    schema, features = infer_schema({"a": texts})
    assert len(schema["a"].tokens) == 2048 and schema["a"].tokens[0] == "common"
    assert not any(token.startswith("unique") for token in schema["a"].tokens)
    assert schema == infer_schema({"a": texts[::-1]})[0]
    assert len(features.indices) == 6000 + 2 * 2047


def test_features_equal_a_naive_encoding():
    X, _ = make_text_table(200)
    X["title"] = X["note"][::-1].to_numpy()
    schema, features = infer_schema(X)
    by_name = dict(zip(schema.expanded_names, features, strict=True))
    for name in ("note", "title"):
        np.testing.assert_array_equal(by_name[f"{name}_length"][0], X[name].str.len())
        for token in schema[name].tokens:
            expected = [token in text.split() for text in X[name].fillna("")]
            assert by_name[f"{name}_has_{token}"][0].tolist() == expected


@pytest.mark.parametrize(
    "estimator_class",
    [
        hb.RandomForestRegressor,
        hb.ExtraTreesRegressor,
        hb.GradientBoostingRegressor,
        hb.DecisionTreeRegressor,
    ],
)
def test_estimators_learn_words_and_predict_identically_everywhere(estimator_class, tmp_path):
    X, y = make_text_table(600)
    params = {"n_estimators": 20} if estimator_class is not hb.DecisionTreeRegressor else {}
    if estimator_class is hb.GradientBoostingRegressor:
        params["learning_rate"] = 0.4
    model = estimator_class(random_state=0, n_jobs=1, **params).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.75
    expected = model.predict(X)
    model.save(tmp_path / "model")
    for predictions in (
        model.set_params(n_jobs=2).fit(X[:400], y[:400]).predict(X),
        hb.load(tmp_path / "model").predict(X),
        pickle.loads(pickle.dumps(model)).predict(X),
        model.predict(pl.from_pandas(X)),
        model.predict(pa.table(X[X.columns[::-1]])),
        [model.predict(row)[0] for row in X.to_dict("records")],
    ):
        np.testing.assert_array_equal(predictions, expected)
    assert model.predict(X[:0]).shape == (0,)


@pytest.mark.parametrize("max_features", [None, 1])
def test_a_tree_separates_rows_that_differ_only_in_words(max_features):
    X = {"note": [f"a{index % 16:02} b{index // 16:02}" for index in range(256)]}
    y = np.random.default_rng(0).normal(size=256)
    model = hb.DecisionTreeRegressor(max_features=max_features, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)


def test_noise_tokens_do_not_displace_numeric_columns():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(2000, 10))).rename(columns=str)
    y = X.sum(axis=1) > 0
    notes = [" ".join(f"w{i}" for i in row) for row in random.integers(1000, size=(2000, 12))]
    scores = [
        hb.RandomForestClassifier(60, random_state=0).fit(table, y).oob_score_
        for table in (X, X.assign(note=notes))
    ]
    assert scores[1] > scores[0] - 0.02


def test_table_encoder_limits_tokens_and_flags_missing_text():
    X = {"note": ["red tea", "red wine", None, "Red, red tea"]}
    encoder = hb.TableEncoder(text_features=["note"], max_tokens=1).fit(X)
    assert encoder.get_feature_names_out().tolist() == ["note_length", "note_has_red", "note_na"]
    assert encoder.transform(X).tolist() == [[7, 1, 0], [8, 1, 0], [0, 0, 1], [12, 1, 0]]


def test_merge_takes_the_union_of_vocabularies():
    X, y = make_text_table(400)
    forests = [
        hb.RandomForestRegressor(4, random_state=0).fit(X[rows], y[rows])
        for rows in (slice(60), slice(60, None))
    ]
    assert forests[0].schema_["note"].tokens != forests[1].schema_["note"].tokens
    expected = np.mean([forest.predict(X) for forest in forests], axis=0)
    np.testing.assert_allclose(hb.merge(forests).predict(X), expected, atol=1e-12)
    categorical = hb.RandomForestRegressor(2, text_features=None).fit(X, y)
    with pytest.raises(ValueError, match="column 'note' is text in one table and categorical"):
        hb.merge([forests[0], categorical])
