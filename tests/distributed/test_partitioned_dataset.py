"""Trees fitted on row subsets or partitions equal those fitted on the full table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam._data._dataset import Dataset
from hornbeam._distributed import _gather
from hornbeam._distributed._local_backend import LocalBackend
from hornbeam._distributed._partitioned_dataset import fit_partitions
from hornbeam._estimators import _fit_backend

ROW_COUNT = 6_000
REGRESSOR = hb.RandomForestRegressor(7, max_samples=300, random_state=1)
CLASSIFIER = hb.RandomForestClassifier(7, max_samples=300, random_state=1)
MODELS = [
    REGRESSOR,
    CLASSIFIER,
    clone(REGRESSOR).set_params(criterion="poisson", bootstrap=False, max_features=2),
    clone(REGRESSOR).set_params(criterion="absolute_error", ccp_alpha=0.01, max_samples=0.05),
    clone(REGRESSOR).set_params(monotonic_cst={"day": 1}),
    clone(CLASSIFIER).set_params(class_weight="balanced", criterion="entropy"),
    clone(CLASSIFIER).set_params(class_weight="balanced_subsample"),
    clone(CLASSIFIER).set_params(class_weight={"c0": 0, "c1": 3}),
    hb.ExtraTreesRegressor(7, max_samples=300, random_state=1),
]


def serialize_trees(model):
    return pickle.dumps(model._state.ensemble)


def create_target(model, y):
    return np.char.add("c", (y // 4).astype(int).astype(str)) if is_classifier(model) else y


def fit_partitioned(model, X, y, weights=None, *, offsets=(0, 700, 700, 2_000, 5_990), memory=None):
    slices = [slice(*pair) for pair in zip(offsets, [*offsets[1:], None], strict=True)]
    backend = LocalBackend(
        lambda: [(X[c], y[c], None if weights is None else weights[c]) for c in slices]
    )
    backend.worker_memory = memory or backend.worker_memory
    model = clone(model)
    fit_partitions(model, backend, _fit_backend.fit_trees_locally)
    return model


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(_fit_backend, "MAX_BATCH_BYTES", 40_000)


def fit_on_subsets_and_full_table(monkeypatch, model, *data, **options):
    ranked, get_ranked_matrix = [], Dataset.get_ranked_matrix
    monkeypatch.setattr(
        Dataset,
        "get_ranked_matrix",
        lambda d, context: ranked.append(d) or get_ranked_matrix(d, context),
    )
    on_subsets = clone(model).set_params(n_jobs=2).fit(*data, **options)
    assert max(table.n_rows for table in ranked) < ROW_COUNT / 2
    monkeypatch.setattr(Dataset, "is_ranked", True)
    expected = clone(model).fit(*data, **options)
    assert ranked[-1].n_rows == ROW_COUNT
    return serialize_trees(on_subsets), serialize_trees(expected)


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_subsets_and_partitions_give_identical_trees(
    model, sorted_table, small_batches, monkeypatch
):
    X, y = sorted_table[0], create_target(model, sorted_table[1])
    on_subsets, expected = fit_on_subsets_and_full_table(monkeypatch, model, X, y)
    assert on_subsets == expected
    partitioned = fit_partitioned(model, X, y, memory=500_000)
    assert serialize_trees(partitioned) == expected
    assert partitioned.schema_ == clone(model).fit(X, y).schema_


@pytest.mark.parametrize("case", ["weights", "groups", "sparse", "strided", "outputs", "labels"])
def test_subsets_support_every_input_type(case, small_batches, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 4)).round(2) * (rng.random((ROW_COUNT, 4)) < 0.5)
    y, model, options = X[:, 0] + X[:, 1] ** 2, REGRESSOR, {}
    if case == "weights":
        options["sample_weight"] = np.where(np.arange(ROW_COUNT) < 900, 0, 0.3)
        options["sample_weight"][-1], y[5] = 77, 1e200
    elif case == "groups":
        model, options = (
            clone(model).set_params(max_samples=50),
            {"groups": np.arange(ROW_COUNT) % 1_000},
        )
    elif case in ("sparse", "strided"):
        X = csr_array(X) if case == "sparse" else np.asfortranarray(X)
    elif case == "outputs":
        y = np.column_stack([y, 1e3 * X[:, 2]])
    else:
        model, y = CLASSIFIER, np.column_stack([y > 1, np.arange(ROW_COUNT) // 2_000])
    on_subsets, expected = fit_on_subsets_and_full_table(monkeypatch, model, X, y, **options)
    assert on_subsets == expected
    if case != "groups":
        assert (
            serialize_trees(fit_partitioned(model, X, y, *options.values(), memory=300_000))
            == expected
        )


def test_sampled_oob_results_match_full_results(reload_model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(230_000, 2))
    y = X[:, 0] + rng.normal(size=len(X))
    model = hb.RandomForestRegressor(4, max_samples=2_000, random_state=0, keep_quantiles=True)
    fully_scored = clone(model).set_params(oob_score=True).fit(X, y)
    partitioned = fit_partitioned(model, X, y, offsets=(0, 100_000))
    for sampled in (
        model.fit(X, y),
        reload_model(model),
        pickle.loads(pickle.dumps(model)),
        partitioned,
    ):
        is_scored = sampled.oob_counts_ > 0
        assert is_scored.sum() == 200_000
        assert np.isnan(sampled.oob_prediction_[~is_scored]).all()
        assert np.array_equal(
            sampled.oob_prediction_[is_scored], fully_scored.oob_prediction_[is_scored]
        )
        assert np.array_equal(sampled.oob_counts_[is_scored], fully_scored.oob_counts_[is_scored])
        assert sampled.oob_score_ == model.oob_score_
        quantiles = sampled.predict_quantiles(X[:50], [0.1, 0.9])
        assert np.array_equal(quantiles, fully_scored.predict_quantiles(X[:50], [0.1, 0.9]))
    assert hb.evaluate(model, X, y).metrics["r2"] == pytest.approx(model.oob_score_, abs=0.02)


def test_invalid_target_in_an_unsampled_row_raises():
    y = np.zeros(1_100_000)
    y[1_000_001] = np.nan
    with pytest.raises(ValueError, match="row 1000001"):
        hb.RandomForestRegressor(1, max_samples=10).fit(np.zeros((len(y), 1), np.uint8), y)


def test_table_larger_than_worker_memory_is_never_concatenated(sorted_table, monkeypatch):
    sizes, concatenate = [], _gather.concatenate_subsets

    def record_size(subsets):
        result = concatenate(subsets)
        sizes.append(len(result.y))
        return result

    monkeypatch.setattr(_gather, "concatenate_subsets", record_size)
    model = fit_partitioned(REGRESSOR, *sorted_table, memory=500_000)
    assert max(sizes) == np.count_nonzero(model.oob_counts_) < ROW_COUNT / 3
    with pytest.raises(ValueError, match=r"set max_samples to [\d,]+ or less"):
        fit_partitioned(hb.RandomForestRegressor(), *sorted_table, memory=500_000)


def test_inconsistent_or_changing_partitions_raise(sorted_table):
    X, y = sorted_table
    mixed = pd.DataFrame({"code": pd.Series([1] * 700 + ["a"] * (ROW_COUNT - 700), dtype=object)})
    with pytest.raises(ValueError, match="'code' is numeric in one table and categorical in"):
        fit_partitioned(REGRESSOR, mixed, y)
    shuffled = LocalBackend(lambda: [(X.sample(frac=1), y, None)])
    shuffled.worker_memory = 500_000
    with pytest.raises(ValueError, match="another order"):
        fit_partitions(clone(REGRESSOR), shuffled, _fit_backend.fit_trees_locally)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_partitions_draw_the_same_weighted_bags(bootstrap):
    rng = np.random.default_rng(0)
    X, weights = (
        rng.normal(size=(ROW_COUNT, 3)),
        rng.lognormal(sigma=2, size=ROW_COUNT) * (np.arange(ROW_COUNT) >= 800),
    )
    y = X[:, 0] > 1
    model = clone(CLASSIFIER).set_params(class_weight={False: 1, True: 7}, bootstrap=bootstrap)
    partitioned = fit_partitioned(model, X, y, weights, memory=300_000)
    model.fit(X, y, weights)
    assert serialize_trees(partitioned) == serialize_trees(model)
    assert np.array_equal(partitioned.estimators_samples_, model.estimators_samples_)


def test_partitions_group_duplicate_rows_as_a_local_fit_does():
    X = np.tile(np.random.default_rng(0).normal(size=(ROW_COUNT // 3, 3)), (3, 1))
    partitioned, local = fit_partitioned(REGRESSOR, X, X[:, 0]), clone(REGRESSOR).fit(X, X[:, 0])
    assert serialize_trees(partitioned) == serialize_trees(local)
    assert np.array_equal(partitioned.oob_counts_, local.oob_counts_)
    assert (np.bincount(local.estimators_samples_[0]) > 0).sum() % 3 == 0


def test_partitions_that_exceed_memory_group_copies_across_partitions():
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 3))
    X[-300:] = X[:300]
    partitioned = fit_partitioned(REGRESSOR, X, X[:, 0], memory=300_000)
    assert serialize_trees(partitioned) == serialize_trees(clone(REGRESSOR).fit(X, X[:, 0]))
    for bag in partitioned.estimators_samples_:
        counts = np.bincount(bag, minlength=ROW_COUNT)
        assert np.array_equal(counts[-300:], counts[:300])
