"""Tree summaries, compared with R's rpart on iris and with brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import hornbeam as hb


@pytest.fixture(scope="module")
def iris():
    data = load_iris(as_frame=True)
    return data.data.rename(columns=lambda name: name[:-5]), data.target_names[data.target]


@pytest.mark.parametrize("prune_by", ["misclassification", "impurity"])
def test_iris_pruning_table(iris, prune_by):
    model = hb.DecisionTreeClassifier(min_samples_split=20, min_samples_leaf=7, prune_by=prune_by)
    summary = hb.view_tree(model.fit(*iris)).summary()
    assert_allclose(summary["complexity"], [0.5, 0.44, 0])
    assert_allclose(summary["relative_error"], [1, 0.5, 0.06])
    assert summary["splits"].tolist() == [0, 1, 2]


def test_iris_summary_matches_rpart(iris, reload_model):
    model = hb.DecisionTreeClassifier(
        min_samples_split=20, min_samples_leaf=7, prune_by="misclassification"
    )
    summary = hb.view_tree(reload_model(model.fit(*iris))).summary()
    splits, surrogates = summary.splits.to_pandas(), summary.surrogates.to_pandas()
    assert splits["split"][:5].tolist() == [
        "petal length ≤ 2.45",
        "petal width ≤ 0.8",
        "sepal length ≤ 5.45",
        "sepal width ≤ 3.35",
        "petal width ≤ 1.75",
    ]
    assert_allclose(splits["improvement"][:5], [50, 50, 34.164, 19.039, 38.969], atol=1e-3)
    assert surrogates["split"][2] == "sepal width > 3.35"
    assert_allclose(surrogates["agreement"][:3], [1, 0.92, 0.833], atol=1e-3)
    assert summary.nodes["rows"].tolist() == [150, 50, 100, 54, 46]
    assert summary.nodes["count_virginica"].tolist() == [50, 0, 50, 5, 45]
    assert_allclose(summary.nodes["expected_loss"], [2 / 3, 0, 1 / 2, 5 / 54, 1 / 46])
    importance = summary.importance
    assert dict(zip(importance["feature"], importance["importance"].round(), strict=True)) == {
        "petal width": 34,
        "petal length": 31,
        "sepal length": 21,
        "sepal width": 14,
    }
    assert "class counts: setosa 0, versicolor 49, virginica 5" in repr(summary)


def test_iris_oob_error_matches_r(iris):
    X, y = iris
    model = hb.RandomForestClassifier(500, max_features=2, random_state=0).fit(X, y)
    assert 1 - model.oob_score_ == pytest.approx(0.04, abs=0.014)
    assert (model.oob_decision_function_[y == "setosa"].argmax(axis=1) == 0).all()


def test_summary_reports_cross_validation_errors(iris):
    model = hb.DecisionTreeClassifier(
        ccp_alpha="cv_1se", prune_by="misclassification", random_state=0
    )
    summary = hb.view_tree(model.fit(*iris)).summary()
    errors = summary["cv_error"]
    assert errors[0] == pytest.approx(1)
    assert summary["cv_stderr"][0] == pytest.approx(np.sqrt(2 / 9 / 150) * 1.5)
    chosen = summary["splits"].tolist().index(model.get_n_leaves() - 1)
    assert chosen == np.argmax(errors <= errors.min() + summary["cv_stderr"][errors.argmin()])
    assert summary.plot().get_ylabel() == "cv_error"


def test_summary_without_surrogates_names_keep_surrogates(iris):
    for model in (hb.RandomForestClassifier(2), hb.DecisionTreeClassifier(keep_surrogates=False)):
        summary = hb.view_tree(model.fit(*iris)).summary()
        assert "keep_surrogates=True" in repr(summary)
        assert all(summary.splits["chosen"])
        assert summary.importance["importance"].sum() == pytest.approx(100)
    with pytest.raises(ValueError, match="needs a model of one output"):
        hb.view_tree(hb.DecisionTreeRegressor().fit([[0], [1]], [[0, 1], [1, 0]])).summary()
    stump = hb.view_tree(hb.DecisionTreeRegressor().fit([[0], [0]], [1, 1])).summary()
    assert stump["splits"].tolist() == [0]


def test_categorical_surrogate_with_missing_values_and_weights():
    table = {"x": [1, 2, 3, 4, 5, 6, None], "level": ["a", "a", "b", "b", "b", None, "a"]}
    model = hb.DecisionTreeRegressor().fit(table, [0, 0, 0, 9, 9, 9, 9], [2, 2, 1, 1, 2, 2, 5])
    surrogates = hb.view_tree(model).summary().surrogates
    assert surrogates["split"] == ["level in {a}"]
    assert_allclose([*surrogates["agreement"], *surrogates["adjusted"]], [0.7, 0.4])


@pytest.mark.parametrize("seed", range(8))
def test_competing_and_surrogate_splits_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(9, size=(80, 5)) + rng.integers(4, size=(80, 1)) * 1.0
    y = (X[:, 0] + rng.integers(6, size=80)) // 5
    X[rng.random(X.shape) < [0.1 * (seed % 2), 0, 0, 0.1, 0]] = np.nan
    params = {"min_samples_leaf": 1 + seed % 3}
    weights = [None, np.full(80, 3.0), None, rng.integers(1, 4, size=80)][seed // 2]
    model = hb.DecisionTreeClassifier(keep_surrogates=True, **params).fit(X, y, weights)
    summary, is_in_node = hb.view_tree(model).summary(), model.decision_path(X).toarray() > 0
    surrogates, weights = (
        summary.surrogates.to_pandas(),
        np.ones(80) if weights is None else weights,
    )
    for node, splits in summary.splits.to_pandas().groupby("node"):
        rows, split_feature = is_in_node[:, node], model.tree_.feature[node]
        best = hb.best_splits(X[rows], y[rows], "gini", sample_weight=weights[rows], **params)
        best = best.to_pandas().dropna().set_index("feature").drop(f"x{split_feature}")
        competitors = splits[~splits["chosen"]].set_index("feature").loc[best.index]
        assert len(splits) == 1 + len(best)
        assert competitors["split"].tolist() == best["split"].tolist()
        assert_allclose(competitors["improvement"], best["improvement"], atol=1e-9)

        rows = rows & ~np.isnan(X[:, split_feature])
        goes_left, fractions = is_in_node[rows, model.tree_.children_left[node]], weights[rows]
        fractions, expected = fractions / fractions.sum(), {}
        for column, values in enumerate(X[rows].T):
            partitions = [
                (values <= threshold, values > threshold) for threshold in np.unique(values)
            ]
            pairs = [
                p for pair in partitions if min(map(sum, pair)) >= 2 for p in (pair, pair[::-1])
            ]
            max_agreement = max(
                (fractions @ np.where(goes_left, *pair) for pair in pairs), default=0
            )
            if (
                column != split_feature
                and max_agreement > max(fractions @ goes_left, fractions @ ~goes_left) + 1e-9
            ):
                expected[f"x{column}"] = pytest.approx(max_agreement)
        actual = surrogates[surrogates["node"] == node]
        assert dict(zip(actual["feature"], actual["agreement"], strict=True)) == expected
