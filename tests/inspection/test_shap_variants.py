"""`explain` with `interactions=True` and with `background`."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import shap
from inspection.helpers import predict_response
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbeam as hb


def create_data(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)).astype(np.float32).astype(float)
    return X, 3 * X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=row_count)


def list_coalitions(column_count):
    """Row `k` holds the bits of `k`."""
    return (np.arange(2**column_count)[:, None] >> np.arange(column_count)) % 2 == 1


def compute_shapley_index(payoffs, columns):
    """The Shapley value of one column, or the interaction index of two, from all coalitions."""
    coalitions = list_coalitions(len(payoffs).bit_length() - 1)
    other_count = coalitions.shape[1] - len(columns)
    included_counts = coalitions[:, columns].sum(axis=1)
    sizes = coalitions.sum(axis=1) - included_counts
    weights = np.array([1 / ((other_count + 1) * math.comb(other_count, size)) for size in sizes])
    return (weights * (-1.0) ** (len(columns) - included_counts)) @ payoffs


def compute_interventional_reference(predict, row, background):
    """`row` is a DataFrame of one row."""
    coalitions, row_count = list_coalitions(row.shape[1]), len(background)
    indices = np.where(coalitions[:, None], row_count, np.arange(row_count)[:, None])
    indices = indices.reshape(-1, row.shape[1])
    table = pd.concat([background, row], ignore_index=True)
    hybrid = pd.DataFrame({name: table[name].array[indices[:, i]] for i, name in enumerate(table)})
    outputs = predict(hybrid)
    payoffs = outputs.reshape(len(coalitions), row_count, *outputs.shape[1:]).mean(axis=1)
    return np.array([compute_shapley_index(payoffs, [i]) for i in range(row.shape[1])])


def compute_path_dependent_payoffs(nodes, row, coalitions, node=0):
    left, column = nodes["left"][node], nodes["feature"][node]
    if left < 0:
        return np.tile(nodes["value"][node], (len(coalitions), 1))
    goes_left = row[column] <= nodes["threshold"][node]
    fraction = nodes["weight"][left] / nodes["weight"][node]
    fractions = np.where(coalitions[:, [column]], goes_left, fraction)
    children = [compute_path_dependent_payoffs(nodes, row, coalitions, left + i) for i in (0, 1)]
    return fractions * children[0] + (1 - fractions) * children[1]


@pytest.mark.parametrize("class_count", [None, 2, 3])
def test_forest_interactions_match_brute_force(class_count):
    X, y = create_data(300, 10)
    if class_count is None:
        model = hb.RandomForestRegressor(2, max_features=2, random_state=0).fit(X, y)
    else:
        labels = np.digitize(y, [0, 2][: class_count - 1])
        model = hb.RandomForestClassifier(2, random_state=0).fit(X, labels)
    result = hb.explain(model, X[:70], interactions=True)
    trees, coalitions = [hb.view_tree(model, i).arrays for i in range(2)], list_coalitions(10)
    for row in (0, 69):
        payoffs = (
            sum(compute_path_dependent_payoffs(tree, X[row], coalitions) for tree in trees) / 2
        )
        for i, j in itertools.combinations(range(10), 2):
            expected = compute_shapley_index(payoffs, [i, j]) / 2
            assert_allclose(result.interaction_values[row, i, j], expected, atol=1e-7)
    assert_array_equal(result.interaction_values, result.interaction_values.swapaxes(1, 2))
    assert_allclose(result.values, hb.explain(model, X[:70]).values, atol=1e-12)


def test_boosting_interactions_match_brute_force():
    # On a full factorial design, path-dependent expectations are means over the table.
    X = np.tile(list_coalitions(4), (40, 1)).astype(float)
    y = 3 * X[:, 0] * X[:, 1] - 2 * X[:, 1] * X[:, 2] * X[:, 3] - 1
    model = hb.GradientBoostingRegressor(20, early_stopping=False, subsample=1.0, random_state=0)
    result = hb.explain(model.fit(X, y), X[:16], interactions=True)
    for row, matrix in zip(X[:16], result.interaction_values, strict=True):
        payoffs = [model.predict(np.where(mask, row, X[:16])).mean() for mask in list_coalitions(4)]
        for i, j in itertools.combinations(range(4), 2):
            assert_allclose(matrix[i, j], compute_shapley_index(payoffs, [i, j]) / 2, atol=1e-7)


def test_interactions_match_shap_package():
    X, y = create_data(200, 5)
    model = hb.RandomForestRegressor(3, random_state=0).fit(X, y)
    expected = shap.TreeExplainer(model.to_sklearn()).shap_interaction_values(X[:5])
    result = hb.explain(model, X[:5], interactions=True)
    assert_allclose(result.interaction_values, expected, atol=1e-6)


def test_forest_interventional_values_match_brute_force(model_and_data):
    model, X, _ = model_and_data
    background = X[400:550]
    result = hb.explain(model, X[:300], background=background)
    assert_allclose(result.base, predict_response(model, background).mean(axis=0))
    assert "against 150 background rows" in result.title
    for row in (0, 299):
        expected = compute_interventional_reference(
            lambda table: predict_response(model, table), X[row : row + 1], background
        )
        assert_allclose(result.values[row], expected, atol=1e-11)


def test_interventional_values_match_brute_force_on_long_paths():
    X = pd.DataFrame(np.eye(14)).add_prefix("x")
    model = hb.DecisionTreeRegressor().fit(X, 3.0 ** np.arange(14))
    rows = pd.DataFrame(np.random.default_rng(0).random((9, 14)) < 0.15, columns=X.columns) * 1.0
    result = hb.explain(model, rows[:3], background=rows[3:])
    for row in range(3):
        expected = compute_interventional_reference(model.predict, rows[row : row + 1], rows[3:])
        assert_allclose(result.values[row], expected, atol=1e-6)


@pytest.mark.parametrize("class_count", [None, 2, 3])
def test_boosting_variants(sales_data, class_count):
    X, y = sales_data
    if class_count is None:
        model = hb.GradientBoostingRegressor(15, random_state=0).fit(X, y)
    else:
        labels = np.digitize(y, [2, 5][: class_count - 1])
        model = hb.GradientBoostingClassifier(15, random_state=0).fit(X, labels)

    def predict_scores(table):
        if class_count == 2:
            return logit(model.predict_proba(table))
        return model.decision_function(table) if class_count else model.predict(table)

    result = hb.explain(model, X[:40], background=X[100:120])
    expected = compute_interventional_reference(predict_scores, X[39:40], X[100:120])
    assert_allclose(result.values[39], expected, atol=1e-9)
    result, plain = hb.explain(model, X[:40], interactions=True), hb.explain(model, X[:40])
    assert_allclose(result.interaction_values.sum(axis=1), plain.values, atol=1e-12)
    assert_array_equal(result.base, plain.base)


def test_variants_are_accurate_in_deep_trees():
    X, y = np.eye(120), np.random.default_rng(0).normal(size=120)
    model = hb.RandomForestRegressor(1, bootstrap=False, random_state=0).fit(X, y)
    for options in ({"interactions": True}, {"background": X}):
        result = hb.explain(model, X[:10], **options)
        assert_allclose(result.base + result.values.sum(axis=1), y[:10], rtol=0, atol=1e-9)


@pytest.mark.parametrize("attribute", ["interaction_values", "values"])
def test_variants_do_not_depend_on_threads_or_other_rows(attribute):
    X, y = create_data(300, 6)
    model = hb.RandomForestRegressor(5, random_state=0).fit(X, y)
    options = {"background": X[:130]} if attribute == "values" else {"interactions": True}

    def compute_values(rows, n_jobs):
        return getattr(hb.explain(model.set_params(n_jobs=n_jobs), rows, **options), attribute)

    expected = compute_values(X, 1)
    assert_array_equal(compute_values(X, 3), expected)
    assert_array_equal(compute_values(X[77:78], 1), expected[77:78])
    assert compute_values(X[:0], 1).shape == (0, *expected.shape[1:])


@pytest.mark.parametrize("max_depth", [3, 8, 12])
def test_interventional_values_do_not_depend_on_the_row_count(max_depth):
    # Many rows use per-leaf tables where a path has at most 8 columns; one row never does.
    X, y = create_data(700, 10)
    X, y = pd.DataFrame(X).add_prefix("x"), y - 20
    model = hb.GradientBoostingRegressor(
        4, max_depth=max_depth, min_samples_leaf=2, early_stopping=False, random_state=0
    ).fit(X, y)
    values = hb.explain(model, X, background=X[:140]).values
    for row in (0, 351, 699):
        single = hb.explain(model, X[row : row + 1], background=X[:140])
        assert_array_equal(single.values[0], values[row])
    expected = compute_interventional_reference(model.predict, X[699:], X[:140])
    assert_allclose(values[699], expected, atol=1e-11)


@pytest.mark.parametrize("options", [{}, {"interactions": True}])
def test_values_are_additive_with_extreme_sample_weights(options):
    X, y = create_data(200, 4)
    weights = 10.0 ** np.random.default_rng(0).uniform(-12, 0, 200)
    model = hb.DecisionTreeRegressor(random_state=0).fit(X, y, sample_weight=weights)
    result = hb.explain(model, X, **options)
    assert_allclose(result.base + result.values.sum(axis=1), model.predict(X), atol=1e-11)


def test_values_are_additive_for_an_ensemble_that_is_too_large_to_cache():
    # Each output has its own copy of the splits: 2.5 million in all.
    X, y = create_data(1000, 4)
    model = hb.RandomForestRegressor(40, oob_score=False, random_state=0)
    model.fit(X, y[:, None] + np.arange(1, 101))
    result = hb.explain(model, X[:1])
    assert_allclose(result.base + result.values.sum(axis=1), model.predict(X[:1]))
    assert_allclose(result.values - result.values[..., :1], 0, atol=1e-11)


def test_options_apply_to_the_transformed_columns_of_a_pipeline():
    X, y = create_data(200, 4)
    pipeline = make_pipeline(StandardScaler(), hb.RandomForestRegressor(5, random_state=0))
    X = 10 * X + 50
    scaled = pipeline.fit(X, y)[0].transform(X)
    assert_array_equal(
        hb.explain(pipeline, X[:5], interactions=True).interaction_values,
        hb.explain(pipeline[-1], scaled[:5], interactions=True).interaction_values,
    )
    table = pd.DataFrame(X)
    expected = compute_interventional_reference(
        lambda rows: pipeline.predict(rows.to_numpy()), table[:1], table[50:80]
    )
    assert_allclose(hb.explain(pipeline, X[:1], background=X[50:80]).values[0], expected)


def test_options_explain_the_predictions_of_auto_forest():
    X, y = create_data(150, 3)
    X = pd.DataFrame(X).add_prefix("x")
    model = hb.AutoForestRegressor(random_state=0).fit(X, y)
    result = hb.explain(model, X[:5], interactions=True)
    assert_allclose(result.base + result.interaction_values.sum(axis=(1, 2)), model.predict(X[:5]))
    assert_allclose(result.values, hb.explain(model, X[:5]).values, atol=1e-12)
    expected = compute_interventional_reference(model.predict, X[:1], X[50:80])
    assert_allclose(hb.explain(model, X[:1], background=X[50:80]).values[0], expected, atol=1e-11)


def test_text_is_one_column_and_words_use_the_background():
    X = {"note": ["very good", "good tea", "very poor", "poor tea"] * 3, "size": range(12)}
    model = hb.DecisionTreeRegressor(text_features=["note"]).fit(pd.DataFrame(X), [9, 9, 1, 1] * 3)
    rows = pd.DataFrame({"note": ["good tea", "poor tea"], "size": [1, 1]})
    assert hb.explain(model, rows, interactions=True).interaction_values.shape == (2, 2, 2)
    contributions = []
    for row in range(2):
        result = hb.explain(model, rows, background=rows.iloc[[1 - row]])
        assert_allclose(result.values[row], [8 - 16 * row, 0])
        contributions.extend(result.compute_word_contributions(row)["note"].values())
    assert_allclose(np.abs(contributions), [8])


def test_plot_ranks_the_interacting_pair_first():
    X, y = create_data(500, 4)
    X = pd.DataFrame(X, columns=list("abcd"))
    for model in (
        hb.RandomForestRegressor(10, random_state=0).fit(X, y),
        hb.RandomForestClassifier(10, random_state=0).fit(X, y > 0),
    ):
        result = hb.explain(model, X[:60], interactions=True)
        ax = result.plot_interactions(max_pairs=3)
        assert ax.get_yticklabels()[0].get_text() == "a \N{MULTIPLICATION SIGN} b"
        assert len(ax.patches) == 3
        assert_allclose(
            ax.patches[0].get_width(), 2 * abs(result.interaction_values[:, 0, 1]).mean()
        )
    with pytest.raises(ValueError, match="interactions=True"):
        hb.explain(model, X[:2]).plot_interactions()


def test_invalid_arguments_raise(regressor_and_data):
    model, X, _ = regressor_and_data
    for options, message in [
        ({"interactions": True, "background": X}, "cannot be combined"),
        ({"interactions": True, "method": "path"}, "requires method='shap'"),
        ({"background": X, "method": "path"}, "requires method='shap'"),
        ({"interactions": "yes"}, "True or False"),
        ({"background": X[:0]}, "background has no rows"),
        ({"background": X.drop(columns="size")}, "invalid table is background"),
    ]:
        with pytest.raises(ValueError, match=message):
            hb.explain(model, X[:2], **options)
    with pytest.raises(TypeError, match=r"background must be a table.* not 100"):
        hb.explain(model, X[:2], background=100)


def test_model_kinds_are_supported_or_rejected():
    X, y = create_data(100, 3)
    survival = hb.RandomSurvivalForest(3, random_state=0).fit(
        X, {"event": y > -2, "time": np.exp(y)}
    )
    isolation = hb.IsolationForest(3, random_state=0).fit(X)
    for options in ({"interactions": True}, {"background": X}):
        result = hb.explain(survival, X[:5], **options)
        assert_allclose(result.base + result.values.sum(axis=1), survival.predict(X[:5]))
        with pytest.raises(hb.UnsupportedModelError, match="an isolation forest"):
            hb.explain(isolation, X[:5], **options)


@pytest.mark.parametrize("model_name", ["a causal forest", "an AutoEnsemble"])
def test_options_are_rejected_where_predictions_are_not_sums(model_name):
    X, y = create_data(120, 3)
    if model_name == "a causal forest":
        model = hb.CausalForest(4, random_state=0).fit(X, y, treatment=np.arange(120) % 2)
    else:
        model = hb.AutoEnsembleRegressor(random_state=0).fit(X[:10], y[:10])
    for name, value in (("interactions", True), ("background", X)):
        with pytest.raises(hb.UnsupportedModelError, match=f"support {name}.* for {model_name}"):
            hb.explain(model, X[:5], **{name: value})


def test_oversized_interactions_exceed_the_memory_limit():
    X, y = create_data(20, 20_000)
    model = hb.DecisionTreeRegressor(max_depth=1).fit(X, y)
    with pytest.raises(ValueError, match="fewer rows"):
        hb.explain(model, np.tile(X, (20, 1)), interactions=True)
