"""Boosting and AutoEnsemble search a text column's tokens only if they predict the residuals."""

import numpy as np
import pytest
from models.small_ensemble import fit_all_members

import hornbeam as hb


def build_table(seed, row_count=800):
    """Return a table, a target that ignores its text, and whether each text has the word `w0`."""
    rng = np.random.default_rng(seed)
    words = rng.choice([f"w{index}" for index in range(60)], (row_count, 6))
    X = {"a": rng.random(row_count), "b": rng.random(row_count), "note": list(map(" ".join, words))}
    return X, 10 * X["a"] + rng.normal(0, 0.3, row_count), (words == "w0").any(axis=1)


def uses_tokens(model, X):
    """Replace each word by another of the same length."""
    other = X | {"note": [note.replace("w", "x") for note in X["note"]]}
    predict = getattr(model, "predict_proba", model.predict)
    return not np.array_equal(predict(X), predict(other))


def fit_booster(X, y, **params):
    estimator = hb.GradientBoostingClassifier if y.dtype == bool else hb.GradientBoostingRegressor
    return estimator(30, learning_rate=0.3, random_state=0, n_jobs=1, **params).fit(X, y)


@pytest.mark.parametrize("is_classification", [False, True])
def test_noise_text_is_excluded_in_most_tables(is_classification):
    tables = [build_table(seed) for seed in range(30)]
    kept = [uses_tokens(fit_booster(X, y > 5 if is_classification else y), X) for X, y, _ in tables]
    assert sum(kept) <= 10


@pytest.mark.parametrize("loss", ["squared_error", "huber", "poisson"])
@pytest.mark.parametrize("effect", ["weak", "interaction"])
def test_secondary_effect_of_a_word_is_kept(effect, loss):
    X, y, has_word = build_table(0)
    y = y + 5 + has_word * (0.4 if effect == "weak" else 3 * (X["b"] - 0.5))
    assert uses_tokens(fit_booster(X, y, loss=loss), X)


def test_declared_text_is_not_screened():
    X, y, _ = build_table(0)
    assert not uses_tokens(fit_booster(X, y), X)
    assert uses_tokens(fit_booster(X, y, text_features=["note"]), X)


def test_validation_set_does_not_affect_the_screening():
    (X, y, _), (X_val, y_val, has_word) = build_table(0), build_table(1)
    model = hb.GradientBoostingRegressor(30, random_state=0)
    assert not uses_tokens(model.fit(X, y, X_val=X_val, y_val=y_val + 9 * has_word), X)


def test_ensemble_without_tokens_recognizes_its_training_rows():
    X, y, _ = build_table(0)
    model = fit_all_members(hb.AutoEnsembleRegressor(random_state=0), X, y, max_rounds=10)
    assert not uses_tokens(model, X)
    assert hb.evaluate(model, X, y).metrics["r2"] == pytest.approx(model.oob_score_)
