"""Results are bit-identical across thread counts, SIMD levels, batch sizes and processes."""

import hashlib
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

import hornbeam as hb
from hornbeam import _core

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def compute_model_digest(n_jobs=None):
    """Hash the models and predictions of fits that together use every split search path."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    X[:, 0] = X[:, 0].round()
    y, weights = X.sum(axis=1) + rng.normal(size=3000), rng.uniform(size=3000)
    X[::9, 1] = np.nan
    digest = hashlib.sha256()
    for model, target in [
        (hb.RandomForestRegressor(), y),
        (hb.RandomForestClassifier(), y > 0),
        (hb.RandomForestClassifier(), y.round()),
        (hb.RandomForestClassifier(criterion="entropy"), y.round()),
    ]:
        for sample_weight in (None, weights):
            model.set_params(n_estimators=3, random_state=0, n_jobs=n_jobs)
            digest.update(model.fit(X, target, sample_weight).predict_trees(X).tobytes())
            digest.update(pickle.dumps(model.set_params(n_jobs=None)))
    for model in (hb.ExtraTreesRegressor(2), hb.GradientBoostingRegressor(3)):
        model.set_params(categorical_features=[0], random_state=0, n_jobs=n_jobs).fit(X, y)
        digest.update(hb.explain(model, X[:3]).values.tobytes() + model.predict(X).tobytes())
    return digest.hexdigest()


def test_results_are_independent_of_thread_count():
    assert compute_model_digest(1) == compute_model_digest(2) == compute_model_digest(8)


@pytest.mark.parametrize("simd_level", ["avx512", "avx2", "portable"])
def test_results_are_independent_of_simd_level(simd_level, run_python):
    if simd_level == _core.get_simd_level():
        assert run_python("from hornbeam import _core; print(_core.get_simd_level())") == simd_level
        return
    script = f"""
        import runpy
        from hornbeam import _core
        print(_core.get_simd_level(), runpy.run_path({__file__!r})["compute_model_digest"]())
    """
    actual_level, digest = run_python(script, HORNBEAM_SIMD=simd_level).split()
    if actual_level != simd_level != "portable":
        pytest.skip(f"this CPU does not support {simd_level}")
    assert (actual_level, digest) == (simd_level, compute_model_digest())


def test_predictions_are_independent_of_batch_size(forest_and_data):
    forest_class, X, y = forest_and_data
    model = forest_class(40, min_samples_leaf=3).fit(X, y)
    predict = getattr(model, "predict_proba", model.predict)
    for size in (1, 7, 64):
        batches = [predict(X[start : start + size]) for start in range(0, len(X), size)]
        assert_array_equal(np.concatenate(batches), predict(X))


@unix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_and_predicts():
    expected = compute_model_digest(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_model_digest, [2]).get(timeout=60) == expected


def test_concurrent_python_threads_fit_and_predict(regression_data):
    X, y = regression_data
    shared = hb.RandomForestRegressor(30, random_state=0).fit(X, y)

    def fit_and_predict(_):
        return shared.predict(X), hb.RandomForestRegressor(30, random_state=0).fit(X, y).predict(X)

    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(fit_and_predict, range(8)):
            assert_array_equal(results, [shared.predict(X)] * 2)


def test_a_grid_search_in_worker_processes(regression_data):
    model = hb.RandomForestRegressor(10, random_state=0)
    search = GridSearchCV(model, {"max_depth": [1, None]}, cv=2, n_jobs=2).fit(*regression_data)
    assert search.best_params_ == {"max_depth": None}
