"""`IsolationForest` matches scikit-learn's on numbers, and finds anomalies in raw tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import hornbeam as hb


def fit_forest(X, sample_weight=None, **params):
    return hb.IsolationForest(**{"random_state": 0} | params).fit(X, sample_weight=sample_weight)


def compute_expected_length(row_count):
    if row_count <= 2:
        return row_count - 1
    return 2 * (np.log(row_count - 1) + np.euler_gamma) - 2 * (row_count - 1) / row_count


def make_anomalies(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X, is_anomaly = rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % 20 == 0
    X[is_anomaly, : n_columns // 2] *= 2
    return X, is_anomaly


def make_table(n_rows=3000):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "amount": rng.normal(size=n_rows),
            "weight": rng.normal(size=n_rows),
            "optional": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            "shop": rng.choice([*"abcde"], n_rows),
            "size": pd.Categorical(rng.choice([*"SML"], n_rows), [*"SMLX"], ordered=True),
            "id": [f"id{row}" for row in range(n_rows)],
            "time": np.datetime64("2024-01-01T12", "s")
            + rng.integers(300, size=n_rows).view("m8[D]"),
        }
    )


TYPICAL_ROW = {"amount": 0.0, "weight": 0.0, "optional": 0.0, "shop": "c", "size": "M", "id": "id7"}
TYPICAL_ROW["time"] = pd.Timestamp("2024-06-05T12")


@pytest.mark.filterwarnings("ignore")
def test_estimator_checks():
    results = check_estimator(hb.IsolationForest(20, random_state=0), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    # Samples of weighted rows and of repeated rows differ, as in scikit-learn.
    for layout in ("dense", "sparse"):
        failed.pop(f"check_sample_weight_equivalence_on_{layout}_data", None)
    assert len(results) > 40
    assert failed == {}


@pytest.mark.parametrize("n_rows", [300, 20_000], ids=["shared ranks", "ranks for each tree"])
def test_leaves_hold_the_path_lengths_of_fully_grown_trees(n_rows):
    X = make_anomalies(n_rows, 3)[0]
    model, lengths = fit_forest(X, n_estimators=5), []
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert len(set(rows)) == 256
        depths = tree.decision_path(X[rows]).sum(axis=1).A1 - 1
        _, inverse, counts = np.unique(tree.apply(X[rows]), False, True, True)
        assert depths.max() == 8
        assert ((counts[inverse] == 1) | (depths == 8)).all()
        expected = depths + [compute_expected_length(count) for count in counts[inverse]]
        assert_allclose(tree.predict(X[rows]), expected)
        lengths.append(tree.predict(X))
    expected = -(2 ** -(np.mean(lengths, axis=0) / compute_expected_length(256)))
    assert_allclose(model.score_samples(X), expected)
    assert_array_equal(model.score_samples(X)[:50], model.score_samples(X[:50]))


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((500, 4), {}),
        ((10_000, 6), {"bootstrap": True}),
        ((3_000, 60), {}),
        ((1_000, 6), {"max_features": 0.5, "max_samples": 0.1}),
    ],
)
def test_scores_match_scikit_learn(shape, params):
    X, is_anomaly = make_anomalies(*shape)
    peer = ensemble.IsolationForest(n_estimators=200, random_state=0, **params).fit(X)
    expected = peer.score_samples(X[:2000])
    scores = fit_forest(X, n_estimators=300, **params).score_samples(X[:2000])
    assert np.abs(scores - expected).mean() < 0.012
    auc, expected_auc = (roc_auc_score(is_anomaly[:2000], -each) for each in (scores, expected))
    assert auc > expected_auc - 0.02


@pytest.mark.parametrize(
    ("column", "value", "training_count"),
    [
        ("shop", "new", 0),
        ("shop", "rare", 4),
        ("shop", None, 0),
        ("size", "X", 0),
        ("size", "XXL", 0),
        ("amount", None, 0),
        ("amount", None, 4),
        ("id", None, 0),
        ("time", None, 0),
    ],
)
def test_improbable_value_is_an_anomaly_and_is_explained(column, value, training_count):
    X = make_table()
    if training_count:
        X.loc[: training_count - 1, column] = value
    model, row = fit_forest(X, contamination=0.01), TYPICAL_ROW | {column: value}
    assert model.predict([TYPICAL_ROW, row]).tolist() == [1, -1]
    assert model.score_samples(row) == model.score_samples([TYPICAL_ROW, row])[1]
    for method in ("shap", "path"):
        explanation = hb.explain(model, [row], method)
        assert explanation.features[explanation.values.argmin()] == column
        assert_allclose(explanation.base + explanation.values.sum(), explanation.prediction)
    score = -(2 ** -(explanation.prediction / compute_expected_length(256)))
    assert_allclose(model.score_samples(row), score)


def test_new_identifiers_common_missing_values_and_month_starts_are_normal():
    model = fit_forest(make_table())
    changes = [{}, {"id": "new"}, {"optional": None}, {"time": pd.Timestamp("2024-05-01T12")}]
    scores = model.score_samples([TYPICAL_ROW | change for change in changes])
    assert scores[1] == scores[0]
    assert scores.min() > -0.5


def test_extreme_values_are_isolated_and_explained():
    X = make_table(250)
    X.loc[0, "weight"], X.loc[1, "amount"], X.loc[2, "time"] = 40, np.inf, pd.Timestamp(0)
    model = fit_forest(X)
    assert set(model.score_samples(X).argsort()[:3]) == {0, 1, 2}
    assert hb.explain(model, X[:3]).values.argmin(axis=1).tolist() == [1, 0, 6]


def test_text_of_unusual_length_is_anomalous():
    X = make_table(250)[["amount", "shop"]].assign(
        note=[f"order {n} is on time" for n in range(250)]
    )
    X.loc[0, "note"], X.loc[1, "note"] = "very late " * 50, None
    model = fit_forest(X)
    assert model.schema_["note"].kind == "text"
    assert set(model.score_samples(X).argsort()[:2]) == {0, 1}
    explanation = hb.explain(model, X[:2])
    assert explanation.values.argmin(axis=1).tolist() == [2, 2]
    assert explanation.compute_word_contributions(0) == {}
    labels = [
        label.get_text() for label in explanation.plot(Figure().subplots(), row=0).get_yticklabels()
    ]
    assert any("note" in label and "500" in label for label in labels)


def test_rare_combination_of_frequent_categories_is_anomalous():
    X = {"a": [*"xy"] * 500, "b": [*"pq"] * 500}
    X["b"][:2] = "qp"
    scores = fit_forest(X).score_samples(X)
    assert scores[:2].max() < scores[2:].min() - 0.05


@pytest.mark.parametrize("convert", [np.asarray, csr_array, pd.DataFrame])
def test_missing_values_are_anomalous_only_if_rare_in_the_table(convert):
    X, is_anomaly = make_anomalies(2000, 20)
    complete_auc = roc_auc_score(is_anomaly, -fit_forest(X).score_samples(X))
    X[:, 1:][np.random.default_rng(1).random((2000, 19)) < 0.01] = np.nan
    X[1, 0] = np.nan
    scores = fit_forest(convert(X)).score_samples(convert(X))
    assert scores.argmin() == 1
    assert roc_auc_score(is_anomaly, -scores) > complete_auc - 0.03


def test_value_in_a_nearly_empty_column_is_anomalous():
    X = np.column_stack([make_anomalies(1000, 3)[0], np.full(1000, np.nan)])
    X[5, 3] = 1
    model = fit_forest(X)
    assert model.score_samples(X).argmin() == 5
    assert model.score_samples(X[5:6]) == model.score_samples(X)[5]


def test_sparse_rows_with_many_entries_are_anomalous():
    rng, is_anomaly = np.random.default_rng(0), np.arange(2000) < 40
    X = rng.random((2000, 500)) < np.where(is_anomaly, 0.05, 0.01)[:, None]
    model = fit_forest(csr_array(X))
    assert_array_equal(model.score_samples(csr_array(X)), model.score_samples(X))
    assert roc_auc_score(is_anomaly, -model.score_samples(X)) > 0.97


def test_contamination_sets_the_fraction_of_anomalies():
    X = make_table(1000)
    assert (hb.IsolationForest(contamination=0.05).fit_predict(X) == -1).sum() == 50
    assert fit_forest(X[["amount", "weight"]]).offset_ == -0.5
    weights = np.tile([0, 1, 5, 2], 250)
    is_anomaly = fit_forest(X, weights, contamination=0.1).predict(X) == -1
    assert np.average(is_anomaly, weights=weights) == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize("n_rows", [100, 10_000])
def test_weights_are_frequencies(n_rows):
    X = pd.DataFrame(make_anomalies(n_rows, 2)[0]).assign(label="a")
    is_shifted = np.arange(n_rows) < n_rows // 50
    X.loc[is_shifted, [0, 1]] += 10
    X.loc[is_shifted, "label"] = "b"
    zero, unit, heavy = (
        fit_forest(X, np.where(is_shifted, weight, 1)).score_samples(X[is_shifted]).mean()
        for weight in (0, 1, 50)
    )
    assert max(zero, unit) < -0.65 < -0.52 < heavy


def test_result_is_independent_of_threads_warm_starts_and_storage(tmp_path):
    X, params = make_table(1000), {"max_features": 4, "contamination": 0.1}
    model = fit_forest(X, n_jobs=1, **params)
    model.save(tmp_path / "model")
    resumed = fit_forest(X, n_estimators=30, warm_start=True, **params)
    for other in (
        fit_forest(X, n_jobs=3, **params),
        resumed.set_params(n_estimators=100).fit(X),
        hb.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_array_equal(other.decision_function(X), model.decision_function(X))
        assert_array_equal(other.estimators_samples_, model.estimators_samples_)
        assert_array_equal(other.estimators_features_, model.estimators_features_)
    for tree, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        features = tree.tree_.feature[tree.tree_.feature >= 0]
        assert len(columns) == 4
        assert set(model.schema_.sources[features]) <= set(columns)


@pytest.mark.parametrize("X", [[[1.0, 2.0]], np.ones((50, 2))], ids=["one row", "constant"])
def test_data_without_variation_has_no_anomalies(X):
    model = fit_forest(X)
    assert_allclose(model.score_samples([[1, 2], [5, 5]]), -0.5)
    assert model.predict(X).min() == 1
    assert model.predict(np.empty((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("contamination", 0.6),
        ("max_samples", 1.5),
        ("max_samples", 0),
        ("max_features", 3),
        ("n_estimators", 10**12),
        ("bootstrap", "yes"),
    ],
)
def test_invalid_parameter_is_rejected_and_keeps_the_previous_fit(name, value):
    model = fit_forest(np.eye(2))
    with pytest.raises(ValueError, match=f"{name} must be"):
        model.set_params(**{name: value}).fit(np.ones((5, 2)))
    assert model.max_samples_ == 2


def test_max_samples_above_the_row_count_warns():
    with pytest.warns(UserWarning, match="max_samples will be set") as records:
        assert hb.IsolationForest(max_samples=1000).fit(np.eye(9)).max_samples_ == 9
    assert records[0].filename == __file__


def test_default_threshold_marks_at_most_a_tenth_of_a_categorical_table():
    rng = np.random.default_rng(0)
    table = {name: rng.choice([*"abcd"], 3000) for name in "xyz"}
    table["x"][:5] = "e"
    labels = fit_forest(table).predict(table)
    assert (labels[:5] == -1).all()
    assert (labels[5:] == -1).mean() < 0.12
