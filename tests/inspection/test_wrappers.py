"""Inspection of a `Pipeline` and of a `LogTargetRegressor`."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

import hornbeam as hb


def make_data(seed, row_count=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, row_count),
            "city": rng.choice(["Oslo", "Lima", "Bern"], row_count),
            "noise": rng.normal(size=row_count),
        }
    )
    return X, (
        X["area"] * (1 + (X["city"] == "Oslo")) * rng.lognormal(0, 0.1, row_count)
    ).to_numpy()


def create_forest():
    return hb.RandomForestRegressor(20, random_state=0)


def create_pipeline(model, **options):
    columns = (StandardScaler(), ["area", "noise"]), (OneHotEncoder(), ["city"])
    transformer = make_column_transformer(*columns, verbose_feature_names_out=False, **options)
    return make_pipeline(transformer, model)


X, Y = make_data(0)
X_TEST, Y_TEST = make_data(1, 100)


def test_pipeline_results_are_those_of_its_model_under_the_raw_names():
    pipeline = create_pipeline(create_forest()).fit(X, Y)
    model, table = pipeline[-1], pipeline[0].transform(X)
    assert hb.evaluate(pipeline, X, Y).metrics["r2"] == pytest.approx(model.oob_score_)
    assert hb.evaluate(pipeline, X[:50], Y[:50]).n_train == 50
    score = hb.score_curve(pipeline, X_TEST, Y_TEST).score[-1]
    assert score == pytest.approx(pipeline.score(X_TEST, Y_TEST))
    result = hb.importance(model=pipeline, X=X, y=Y)
    assert result.feature[:2] == ["area", "city"]
    expected = hb.importance(model, table, Y, feature_groups=[[0], [2, 3, 4], [1]])
    assert_allclose(result.importance[:2], expected.importance[:2], rtol=0.15)
    assert "all" in hb.importance(pipeline, X, Y, feature_groups={"all": ["city", "area"]}).feature
    assert hb.importance(pipeline, method="impurity").feature[0] == "area"
    assert_allclose(hb.explain(pipeline, X_TEST).prediction, pipeline.predict(X_TEST))
    assert hb.neighbors(pipeline, X, X[7:8], 1).indices[0, 0] == 7
    assert hb.shift(pipeline, X.assign(area=999)).feature[0] == "area"
    assert "area" in hb.view_tree(pipeline).to_text()
    for method in ("rfe", "boruta"):
        assert hb.select_features(pipeline, X, Y, method).features == ["area", "city"]
    assert model.schema_.labels is None


def test_explanations_sum_the_features_of_each_raw_column():
    pipeline = create_pipeline(create_forest()).fit(X, Y)
    table = X_TEST[["noise", "city", "area"]][:5]
    result = hb.explain(pipeline, table, interactions=True)
    expected = hb.explain(pipeline[-1], pipeline[0].transform(table), interactions=True)
    sums = np.eye(3)[[0, 2, 1, 1, 1]]
    assert result.features == ["area", "city", "noise"]
    assert_allclose(result.values, expected.values @ sums)
    assert_allclose(result.interaction_values, sums.T @ expected.interaction_values @ sums)
    area, city, _ = result.format_feature_values()[0]
    assert (float(area), city) == (pytest.approx(table["area"][0], 1e-5), table["city"][0])


@pytest.mark.parametrize(
    ("transformers", "expected"),
    [
        ([(PCA(1), ["area", "noise"]), (OneHotEncoder(), [1])], ["city", "pca__pca0"]),
        ([(FunctionTransformer(np.cbrt), ["noise", "area"])], ["area", "noise"]),
        ([(CountVectorizer(), "city"), ("passthrough", [False, False, True])], ["city", "noise"]),
        ([(hb.TableEncoder(max_one_hot=5), slice("area", "city"))], ["area", "city"]),
        (
            [(make_pipeline(StandardScaler(), PolynomialFeatures(include_bias=False)), [0, 2])],
            ["area", "noise", "pipeline__area noise"],
        ),
    ],
)
def test_only_features_of_several_columns_keep_their_names(transformers, expected):
    model = hb.DecisionTreeRegressor(max_depth=3)
    pipeline = make_pipeline(make_column_transformer(*transformers), model).fit(X, Y)
    result = hb.explain(pipeline, X_TEST)
    assert result.features == expected
    assert_allclose(result.base + result.values.sum(axis=1), pipeline.predict(X_TEST))


def test_text_keeps_its_words_after_a_step_that_reorders_columns():
    table = X.assign(note=[f"flat in {city} number {i}" for i, city in enumerate(X["city"])])
    reorder = FunctionTransformer(lambda frame: frame[["note", "area"]])
    pipeline = make_pipeline(reorder, create_forest()).fit(table, Y)
    row = table[table["city"] == "Oslo"][:1]
    assert "oslo" in hb.explain(pipeline, row).compute_word_contributions()["note"]
    assert "“oslo”" in hb.report(pipeline, table, Y).html


def test_threshold_curve_of_a_nested_pipeline_is_out_of_bag():
    inner = make_pipeline("passthrough", hb.RandomForestClassifier(30, random_state=0))
    pipeline = create_pipeline(inner).fit(X, Y > 150)
    expected = np.unique(inner[-1].oob_decision_function_[:, 1])
    assert_allclose(hb.threshold_curve(pipeline, X, Y > 150).threshold[:-1], expected)


@pytest.mark.parametrize("convert", [lambda X: X, lambda X: pl.DataFrame(X.to_dict("list"))])
def test_partial_dependence_varies_raw_columns(convert):
    pipeline = create_pipeline(hb.LogTargetRegressor(create_forest())).fit(convert(X), Y)
    result = hb.partial_dependence(pipeline, convert(X), ["area", "city"], 3, ice=True)
    assert result.grid[0].min() > 20
    for row, column in np.ndindex(3, 3):
        table = X.assign(area=result.grid[0][row], city=result.grid[1][column])
        assert_allclose(result.individual[:, row, column], pipeline.predict(convert(table)))
    assert np.diff(hb.partial_dependence(pipeline, convert(X), "city_Oslo").average) > 20


@pytest.mark.parametrize("convert", [np.array, csr_array])
def test_partial_dependence_varies_the_columns_of_a_matrix(convert):
    table = X[["area", "noise"]].to_numpy(copy=True)
    pipeline = make_pipeline(MaxAbsScaler(), create_forest()).fit(convert(table), Y)
    result = hb.partial_dependence(pipeline, convert(table), 0, [50])
    table[:, 0] = 50
    assert_allclose(result.average, pipeline.predict(table).mean())


@pytest.mark.parametrize("step", ["select", "encode", "project"])
def test_steps_do_not_inflate_the_score_of_random_targets(step):
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(240, 2000 if step == "select" else 40)), rng.normal(size=240)
    table = (table * 30).round() if step == "encode" else table
    transformer = {
        "select": make_column_transformer((SelectKBest(f_regression, k=30), slice(0, 2000))),
        "encode": TargetEncoder(),
        "project": PCA(10),
    }[step]
    pipeline = make_pipeline(transformer, create_forest()).fit(table[:200], y[:200])
    for order in (np.arange(200), rng.permutation(200)):
        result = hb.evaluate(pipeline, table[order], y[order])
        assert result.metrics["r2"] < 0.03
        assert_array_equal(result.actual, y[order][result.rows])
    score = hb.evaluate(pipeline, table[200:], y[200:]).metrics["r2"]
    assert score == pytest.approx(pipeline.score(table[200:], y[200:]))


class OffsetScaler(StandardScaler):
    """Like `PCA`, it rounds differently in `fit_transform` than in `transform`."""

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X) + 1e-12


def test_training_rows_that_no_hash_identifies_are_not_scored_as_new(noise_data):
    table, y = noise_data
    pipeline = make_pipeline(OffsetScaler(), create_forest()).fit(table[:400], y[:400])
    score = hb.evaluate(pipeline, table[:400], y[:400]).metrics["r2"]
    assert score == pytest.approx(pipeline[-1].oob_score_)
    for row_count in (10, 300, 500):
        with pytest.raises(hb.UndecidableRowsError, match="Pipeline"):
            hb.evaluate(pipeline, table[:row_count], y[:row_count])


@pytest.mark.parametrize("step", [OffsetScaler(), TargetEncoder(cv=KFold(5))])
@pytest.mark.parametrize("is_classification", [False, True])
def test_a_training_subset_does_not_flatter_a_boosted_pipeline(step, is_classification):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.integers(300, size=1300), rng.normal(size=(1300, 8))])
    y = table[:, 1] + rng.normal(size=300)[table[:, 0].astype(int)] + rng.normal(size=1300)
    model = hb.GradientBoostingRegressor(random_state=0)
    if is_classification:
        model, y = hb.GradientBoostingClassifier(random_state=0), y > 1
    columns = [0] if isinstance(step, TargetEncoder) else slice(0, 9)
    pipeline = make_pipeline(
        make_column_transformer((step, columns), remainder="passthrough"), model
    )
    pipeline.fit(table[:1000], y[:1000])
    # A few rows can keep their hashes, in which case a clone is scored.
    with suppress(hb.UndecidableRowsError):
        assert "A clone of the Pipeline" in hb.evaluate(pipeline, table[:300], y[:300]).notes[-1]
    name = "accuracy" if is_classification else "r2"
    expected = pipeline.score(table[1000:], y[1000:])
    assert hb.evaluate(pipeline, table[1000:], y[1000:]).metrics[name] == pytest.approx(expected)


def test_an_unseen_category_proves_that_rows_are_new():
    rng = np.random.default_rng(0)
    table, y = rng.integers(200, size=(400, 1)), rng.normal(size=400)
    pipeline = make_pipeline(TargetEncoder(cv=KFold(5)), create_forest()).fit(table[:300], y[:300])
    score = hb.evaluate(pipeline, table[300:], y[300:]).metrics["r2"]
    assert score == pytest.approx(pipeline.score(table[300:], y[300:]))
    with pytest.raises(hb.UndecidableRowsError, match="Pipeline"):
        hb.evaluate(pipeline, table[:100], y[:100])


def test_a_declared_training_subset_is_scored_by_a_refit(noise_data):
    table, y = noise_data
    pipeline = make_pipeline(OffsetScaler(), create_forest()).fit(table, y)
    assert hb.evaluate(pipeline, table[:300], y[:300], rows="train").metrics["r2"] < 0.05


@pytest.mark.parametrize("model", [create_forest(), hb.GradientBoostingRegressor(n_estimators=20)])
def test_report_takes_a_pipeline_and_raw_tables(model):
    pipeline = create_pipeline(model, sparse_threshold=1).fit(X, Y)
    report = hb.report(pipeline, X, Y, valid=(X_TEST, Y_TEST))
    assert report.scores["Validation rows"]["r2"] == pytest.approx(pipeline.score(X_TEST, Y_TEST))
    assert "city = " in report.html and "city_Oslo" not in report.html
    assert f"{X['area'].min():.5g} to {X['area'].max():.5g}" in report.html
    assert "Latest rows" in hb.report(pipeline, X, Y, time="noise").scores


def test_report_states_that_a_supervised_pipeline_was_refitted():
    encoder = make_column_transformer((TargetEncoder(), ["city"]), remainder="passthrough")
    report = hb.report(make_pipeline(encoder, create_forest()).fit(X, Y), X, Y)
    assert "A clone of the Pipeline was fitted on 225 rows" in report.html


def test_pipeline_must_end_in_a_fitted_hornbeam_model():
    with pytest.raises(TypeError, match=r"last step of a Pipeline .* not Ridge"):
        hb.evaluate(create_pipeline(Ridge()).fit(X, Y), X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        hb.evaluate(create_pipeline(create_forest()), X, Y)


@pytest.mark.parametrize("y", [Y, (Y - 50).clip(0)])
def test_log_target_results_are_in_the_original_units(y):
    model = hb.LogTargetRegressor(create_forest()).fit(X, y)
    predicted, result = model.predict(X_TEST), hb.evaluate(model, X_TEST, Y_TEST)
    assert_allclose(result.predicted, predicted)
    expected = metrics.mean_absolute_error(Y_TEST, predicted)
    assert result.metrics["mae"] == pytest.approx(expected)
    assert result.metrics["r2"] == pytest.approx(model.score(X_TEST, Y_TEST))
    rmsle = metrics.root_mean_squared_log_error(Y_TEST, predicted)
    assert result.metrics["rmsle"] == pytest.approx(rmsle)
    assert hb.evaluate(model, X, y).metrics["log_r2"] == pytest.approx(model.oob_score_)
    scores = hb.report(model, X_TEST, Y_TEST).scores["New rows"]
    assert scores == pytest.approx(result.metrics)
    for metric in ("mae", metrics.mean_absolute_error):
        curve = hb.score_curve(model, X_TEST, Y_TEST, metric=metric)
        assert curve.score[-1] == pytest.approx(expected)
    dependence = hb.partial_dependence(model, X, "area", [90])
    assert_allclose(dependence.average, model.predict(X.assign(area=90)).mean())
    assert hb.importance(model, X, y, metric="mae").importance[0] > 20


def test_log_target_is_explained_and_ranked_on_the_log_scale():
    model = hb.LogTargetRegressor(create_forest()).fit(X, Y)
    explanation = hb.explain(model, X_TEST)
    assert explanation.scale == "log"
    assert_allclose(np.exp(explanation.base + explanation.values.sum(1)), model.predict(X_TEST))
    result = hb.importance(model, X, Y)
    assert result.significant_features == ["area", "city"]
    assert result.notes[-1] == "The target is log(y)."
    assert hb.select_features(model, X, Y, metric="mae").features[:2] == ["area", "city"]
    assert hb.shift(model, X).out_of_range.sum() == 0
    assert hb.neighbors(model, X, X[7:8], 1).indices[0, 0] == 7
    assert hb.view_tree(model).to_text() == hb.view_tree(model.estimator_).to_text()


def test_report_omits_an_oob_score_that_a_supervised_step_inflates():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(160, 2000)), rng.normal(size=160)
    forest = hb.RandomForestRegressor(40, random_state=0)
    pipeline = make_pipeline(SelectKBest(f_regression, k=10), forest).fit(X[:60], y[:60])
    assert forest.oob_score_ > 0.1
    scores = hb.report(pipeline, X[60:], y[60:], rows="new").scores
    assert max(row["r2"] for row in scores.values()) < 0.05
