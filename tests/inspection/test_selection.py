"""`select_features` on data with known informative columns."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import hornbeam as hb


def test_keeps_weak_columns_with_a_strong_discrete_column():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(9000) < 0.15, rng.normal(size=(9000, 6))])
    log_odds = -2 + 2.5 * X[:, 0] + 0.45 * X[:, 1:4].sum(axis=1)
    y = rng.random(9000) < 1 / (1 + np.exp(-log_odds))

    def compute_test_auc(columns):
        model = hb.RandomForestClassifier(30, min_samples_leaf=5, random_state=0)
        model.fit(X[:3000, columns], y[:3000])
        return model, roc_auc_score(y[3000:], model.predict_proba(X[3000:, columns])[:, 1])

    model, full_auc = compute_test_auc(list(range(7)))
    columns = [int(name[1:]) for name in hb.select_features(model, X[:3000], y[:3000]).features]
    assert {0, 1, 2, 3} <= set(columns)
    assert compute_test_auc(columns)[1] > full_auc - 0.01


@pytest.mark.parametrize("bootstrap", [True, False])
def test_score_is_at_chance_on_random_labels(bootstrap):
    scores, chosen_scores = [], []
    for seed in range(3):
        X, y = np.random.default_rng(seed).normal(size=(50, 50)), np.arange(50) % 2
        model = hb.RandomForestClassifier(20, bootstrap=bootstrap, random_state=seed).fit(X, y)
        result = hb.select_features(model, X, y, metric="accuracy")
        scores.append(result.score)
        chosen_scores.append(result.score[result["chosen"]])
    assert np.mean(chosen_scores) < 0.6
    assert np.mean(scores) == pytest.approx(0.5, abs=0.06)
    assert np.mean(scores, axis=0).max() < 0.65


def test_drops_noise_columns(regressor_and_data, classifier_and_data):
    assert hb.select_features(*regressor_and_data).features == ["size", "kind", "sold"]
    assert hb.select_features(*classifier_and_data, tolerance=0.05).features == [
        "size",
        "kind",
        "sold",
    ]


def test_elimination_uses_the_offset_of_a_boosted_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    # The second column explains the counts only through their exposure.
    y, offset = rng.poisson(np.exp(1 + X.sum(axis=1) / 2)), X[:, 1] / 2
    model = hb.GradientBoostingRegressor(20, loss="poisson", max_depth=2, learning_rate=0.3)
    model.set_params(random_state=0).fit(X, y, offset=offset)
    assert hb.select_features(model, X, y, offset=offset).features == ["x0"]
    with pytest.raises(ValueError, match="no offset"):
        hb.select_features(model, X, y, "boruta", offset=offset)
