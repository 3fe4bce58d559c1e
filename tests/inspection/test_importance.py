"""`importance` on data with known informative columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb


def test_rare_class_ranks_signal_above_noise():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = np.column_stack([rng.integers(0, 2, 1500), rng.normal(size=1500)])
        y = rng.random(1500) < np.where(X[:, 0], 0.2, 0.02)
        model = hb.RandomForestClassifier(30, min_samples_leaf=20, random_state=seed).fit(X, y)
        result = hb.importance(model, X, y)
        assert "Brier" in result.measure
        assert result.significant_features == ["x0"]


def test_separable_wide_table_has_nonzero_importances():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.normal(size=(60, 300)) + 4 * y[:, None] * (np.arange(300) < 30)
    result = hb.importance(hb.RandomForestClassifier(random_state=0).fit(X, y), X, y)
    assert result.importance[9] > 0
    assert all(int(name[1:]) < 30 for name in result.feature[:10])


@pytest.mark.parametrize("group_size", [1, 10])
@pytest.mark.parametrize("method", ["permutation", "drop_column"])
def test_noise_columns_are_rarely_significant(method, group_size):
    false_alarm_count = detection_count = 0
    groups = np.arange(60 * max(group_size, 5)) // group_size
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(groups[-1] + 1, 5))[groups]
        y = 2 * X[:, 0] + rng.normal(size=groups[-1] + 1)[groups]
        model = hb.RandomForestRegressor(20, random_state=seed)
        model.fit(X, y, groups=groups if group_size > 1 else None)
        features = hb.importance(model, X, y, method, n_repeats=2).significant_features
        false_alarm_count += bool(set(features) - {"x0"})
        detection_count += "x0" in features
    assert false_alarm_count <= 1
    assert detection_count >= 18


def test_impurity_has_no_significance(regressor_and_data):
    assert hb.importance(regressor_and_data[0], method="impurity").significant_features is None


@pytest.mark.parametrize("method", ["permutation", "drop_column", "impurity", "shap"])
def test_informative_columns_rank_first(model_and_data, method):
    result = hb.importance(*model_and_data, method).to_pandas()
    assert list(result) == ["feature", "importance", "stderr"]
    assert set(result.feature[:3]) == {"size", "kind", "sold"}
    assert result.importance.is_monotonic_decreasing


def test_feature_groups_may_overlap_and_omit_columns(regressor_and_data):
    groups = {"both": ["size", "kind"], "size_only": ["size"]}
    result = hb.importance(*regressor_and_data, feature_groups=groups)
    separate = hb.importance(*regressor_and_data)
    assert result.feature[:3] == ["both", "size_only", "sold"]
    assert result.importance[1] == pytest.approx(separate.importance[0])


def test_result_is_independent_of_n_jobs_and_notes_sampling(regressor_and_data):
    model, X, y = regressor_and_data
    serial_model = hb.RandomForestRegressor(30, random_state=0, n_jobs=1).fit(X, y)
    assert_array_equal(
        hb.importance(serial_model, X, y).importance, hb.importance(model, X, y).importance
    )
    assert "sample of 50 of the 600 rows" in repr(hb.importance(model, X, y, max_rows=50))
