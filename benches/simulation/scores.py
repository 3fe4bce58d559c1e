"""Bias is the reported score minus the same model's score on a large sample of new rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

import hornbeam as hb

from . import populations
from .populations import Population

ROW_COUNT = 300
TEST_ROW_COUNT = 2_000
TREE_COUNT = 50

type Comparison = tuple[float, float]


def fit_model(estimator: Any, seed: int, X: Any, y: Any, weights: Any = None) -> Any:
    return clone(estimator).set_params(random_state=seed).fit(X, y, weights)


def sample_tables(population: Population, seed: int, has_copies: bool = False) -> tuple[Any, ...]:
    """Returns training features and targets, and then a large sample of new ones."""
    rng = np.random.default_rng(seed)
    train = population(rng, ROW_COUNT)
    return *(populations.copy_rows(train) if has_copies else train), *population(
        rng, TEST_ROW_COUNT
    )


def compare_oob(estimator: Any, population: Population, has_copies: bool, seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(population, seed, has_copies)
    model = fit_model(estimator, seed, X, y)
    return model.oob_score_, model.score(X_test, y_test)


def compare_weighted_oob(seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(populations.sample_imbalanced, seed)
    model = fit_model(CLASSIFIER, seed, X, y, np.where(y, 8.0, 1.0))
    return model.oob_score_, model.score(X_test, y_test, np.where(y_test, 8.0, 1.0))


def compare_evaluate(estimator: Any, population: Population, rows: str, seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(population, seed)
    model = fit_model(estimator, seed, X, y)
    scored = (X, y) if rows == "train" else (X_test[:300], y_test[:300])
    truth = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    return hb.evaluate(model, *scored).metrics["auc"], truth


def compare_selection(population: Population, seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(population, seed)
    selection = hb.select_features(fit_model(CLASSIFIER, seed, X, y), X, y, metric="brier")
    model = fit_model(CLASSIFIER, seed, X[selection.features], y)
    truth = brier_score_loss(y_test, model.predict_proba(X_test)[:, 1])
    return selection.score[selection.n_features == len(selection.features)][0], truth


def compare_baselines(has_copies: bool, seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(populations.sample_regression, seed, has_copies)
    result = hb.baselines(X, y, random_state=seed)
    predicted = result.estimators["forest"].predict(X_test)
    return result.score[result.model.index("forest")], r2_score(y_test, predicted)


def get_headline(report: Any) -> float:
    """Returns R² from the last column before the baseline's."""
    return float(list(report.scores.values())[-2]["r2"])


def compare_report(estimator: Any, has_copies: bool, seed: int) -> Comparison:
    X, y, X_test, y_test = sample_tables(populations.sample_regression, seed, has_copies)
    model = fit_model(estimator, seed, X, y)
    return get_headline(hb.report(model, X, y)), model.score(X_test, y_test)


def compare_report_on_trend(time: str | None, seed: int) -> Comparison:
    """The training rows are ten waves 60 days apart, and the truth is from the next two waves."""
    X, y, X_test, y_test = sample_tables(populations.sample_regression, seed)
    start = np.random.default_rng(seed).integers(365)
    X, y = populations.add_trend((X, y), start + 60 * (np.arange(ROW_COUNT) % 10))
    X_test, y_test = populations.add_trend(
        (X_test, y_test), start + 60 * (np.arange(len(y_test)) % 2 + 10)
    )
    model = fit_model(REGRESSOR, seed, X, y)
    return get_headline(hb.report(model, X, y, time=time)), model.score(X_test, y_test)


REGRESSOR = hb.RandomForestRegressor(TREE_COUNT)
CLASSIFIER = hb.RandomForestClassifier(TREE_COUNT)
AUTO, BOOSTER = hb.AutoForestRegressor(TREE_COUNT), hb.GradientBoostingClassifier()
NUMERIC, BALANCED = populations.sample_regression, populations.sample_balanced
DISCRETE, RANDOM = populations.sample_discrete, populations.sample_random_labels
CASES = {
    "`oob_score_`, forest | R²": partial(compare_oob, REGRESSOR, NUMERIC, False),
    "`oob_score_`, forest | accuracy": partial(compare_oob, CLASSIFIER, BALANCED, False),
    "`oob_score_`, forest, weights 1 and 8 | accuracy": compare_weighted_oob,
    "`oob_score_`, forest, each row twice | R²": partial(compare_oob, REGRESSOR, NUMERIC, True),
    "`oob_score_`, AutoForest | R²": partial(compare_oob, AUTO, NUMERIC, False),
    "`oob_score_`, AutoForest, each row twice | R²": partial(compare_oob, AUTO, NUMERIC, True),
    "`evaluate`, forest, training rows | AUC": partial(
        compare_evaluate, CLASSIFIER, BALANCED, "train"
    ),
    "`evaluate`, boosting, training rows | AUC": partial(
        compare_evaluate, BOOSTER, BALANCED, "train"
    ),
    "`evaluate`, forest, new discrete rows | AUC": partial(
        compare_evaluate, CLASSIFIER, DISCRETE, "new"
    ),
    "`evaluate`, boosting, new discrete rows | AUC": partial(
        compare_evaluate, BOOSTER, DISCRETE, "new"
    ),
    "`select_features` | Brier": partial(compare_selection, BALANCED),
    "`select_features`, random labels | Brier": partial(compare_selection, RANDOM),
    "`baselines`, forest | R²": partial(compare_baselines, False),
    "`baselines`, forest, each row twice | R²": partial(compare_baselines, True),
    "`report`, forest | R²": partial(compare_report, REGRESSOR, False),
    "`report`, forest, each row twice | R²": partial(compare_report, REGRESSOR, True),
    "`report`, a trend, with `time` | R²": partial(compare_report_on_trend, "day"),
    "`report`, a trend, without `time` | R²": partial(compare_report_on_trend, None),
}


def format_rows(seeds: range) -> Iterator[str]:
    yield "| score | metric | reported | true | bias | standard error |\n|---|---|--:|--:|--:|--:|"
    for name, compare in CASES.items():
        reported, truth = np.array([compare(seed) for seed in seeds]).T
        errors = reported - truth
        stderr = errors.std(ddof=1) / np.sqrt(len(seeds))
        figures = f"{reported.mean():.3f} | {truth.mean():.3f} | {errors.mean():+.3f}"
        yield f"| {name} | {figures} | {stderr:.3f} |"
