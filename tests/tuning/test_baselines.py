"""`baselines`: a comparison of models on a holdout set."""

import warnings
from contextlib import redirect_stdout
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.neural_network import MLPRegressor

import hornbeam as hb

MODEL_NAMES = [
    "constant",
    "OneR",
    "tree",
    "linear",
    "neural net",
    "forest",
    "boosting",
    "ensemble",
    "average",
]


def test_linear_model_is_best_on_a_linear_target(regression_data):
    X, _ = regression_data
    result = hb.baselines(csr_array(X), X @ np.arange(5.0))
    scores = dict(zip(result["model"], result["score"], strict=True))
    assert list(scores) == MODEL_NAMES
    assert scores["constant"] <= 0 < scores["OneR"] < scores["forest"] < 0.99 < scores["linear"]
    assert (result.seconds > 0).all()


def test_baselines_split_a_raw_table_by_time():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "kind": rng.choice(["p", "q", None], 300)})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(300), "D")
    y = np.where((X.a > 0) ^ (X.kind == "p"), "yes", "no").astype(object)
    y[X.day.rank() > 285] = "new"
    X.loc[0, "a"] = np.inf
    X["id"] = [f"row {row}" for row in range(300)]
    result = hb.baselines(X, y, by="day", metric="accuracy")
    scores = dict(zip(result["model"], result["score"], strict=True))
    assert scores["linear"] < 0.65 < scores["boosting"] <= 0.75
    assert result.estimators["tree"].feature_importances_[-1] == 0
    assert "the latest 60" in repr(result)
    plt.switch_backend("agg")
    assert len(result.plot().patches) == len(MODEL_NAMES)
    plt.close("all")


def test_baselines_rank_a_rare_class_by_brier_score():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    y = rng.random(1000) < 0.3 / (1 + np.exp(1 - 3 * X[:, 0]))
    result = hb.baselines(X, y)
    assert result.metric == "Brier score"
    assert "constant" not in result.notes[-1]
    assert result.score[-1] < result.score[0]
    assert result.estimators["constant"].class_prior_[1] == pytest.approx(y.mean(), abs=0.001)


@pytest.fixture
def duplicated_noise():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 4)).repeat(2, axis=0), rng.normal(size=200).repeat(2)


def test_baselines_keep_duplicate_rows_together(duplicated_noise):
    assert hb.baselines(*duplicated_noise).score.max() < 0.15


@pytest.mark.parametrize("n_valid", [0, 300, 1.0, "half"])
def test_baselines_reject_invalid_holdout_size(regression_data, n_valid):
    with pytest.raises(ValueError, match="n_valid"):
        hb.baselines(*regression_data, n_valid=n_valid)


def test_interrupt_during_the_neural_net_propagates(regression_data, monkeypatch):
    class InterruptingStream:
        def write(self, text):
            raise KeyboardInterrupt

    # A verbose net prints inside the loop where scikit-learn catches the interrupt.
    monkeypatch.setattr(
        "hornbeam._tuning._baselines.MLPRegressor", partial(MLPRegressor, verbose=True)
    )
    with (
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(InterruptingStream()),
        pytest.raises(KeyboardInterrupt),
    ):
        hb.baselines(*regression_data)
