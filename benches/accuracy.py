"""AutoForest and boosting against their peers: `python benches/accuracy.py [auto] [boosting]`.

Boosting is timed at equal rounds and depth against XGBoost and LightGBM, which must
be installed. AutoForest is compared with scikit-learn's default forest on all cores.
"""

import sys
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1

import hornbeam as hb

ROW_COUNT = 20_000
ROUNDS = 200
DEPTH = 6


def make_datasets() -> list[tuple[str, str, Any, Any]]:
    """Each has as many rows again to score on."""
    shape = {"n_informative": 10, "n_clusters_per_class": 4, "random_state": 0}
    return [
        ("numbers", "Regressor", *make_friedman1(2 * ROW_COUNT, 20, noise=1, random_state=0)),
        ("2 classes", "Classifier", *make_classification(2 * ROW_COUNT, 20, **shape)),
        ("5 classes", "Classifier", *make_classification(2 * ROW_COUNT, 20, n_classes=5, **shape)),
    ]


def make_boosters(kind: str) -> dict[str, Any]:
    import lightgbm  # type: ignore[import-not-found, unused-ignore]
    import xgboost  # type: ignore[import-not-found, unused-ignore]

    shared_parameters = {
        "n_estimators": ROUNDS,
        "max_depth": DEPTH,
        "learning_rate": 0.1,
        "reg_lambda": 1,
    }
    shared_parameters |= {"min_child_weight": 1}
    no_sampling = {
        "subsample": 1,
        "max_features": 1.0,
        "min_samples_leaf": 1,
        "early_stopping": False,
    }
    lightgbm_parameters = {
        "num_leaves": 2**DEPTH,
        "min_child_samples": 1,
        "verbose": -1,
        "n_jobs": -1,
    }
    return {
        "hornbeam": getattr(hb, f"GradientBoosting{kind}")(**shared_parameters, **no_sampling),
        "XGBoost": getattr(xgboost, f"XGB{kind}")(**shared_parameters),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(**shared_parameters, **lightgbm_parameters),
    }


def make_forests(kind: str) -> dict[str, Any]:
    return {
        "AutoForest": getattr(hb, f"AutoForest{kind}")(random_state=0),
        "scikit-learn": getattr(ensemble, f"RandomForest{kind}")(n_jobs=-1, random_state=0),
    }


def compute_loss(model: Any, X: Any, y: Any) -> float:
    """Mean squared error, or the Brier score summed over classes."""
    if not hasattr(model, "predict_proba"):
        return float(np.mean((model.predict(X) - y) ** 2))
    proba = model.predict_proba(X)
    return float(((proba - np.eye(proba.shape[1])[y]) ** 2).sum(axis=1).mean())


def main(group_names: list[str]) -> None:
    for group_name in group_names or ["auto", "boosting"]:
        for table, kind, X, y in make_datasets():
            X_float32 = X.astype(np.float32)
            for name, model in {"auto": make_forests, "boosting": make_boosters}[group_name](
                kind
            ).items():
                start = perf_counter()
                model.fit(X_float32[:ROW_COUNT], y[:ROW_COUNT])
                seconds, test_loss = (
                    perf_counter() - start,
                    compute_loss(model, X_float32[ROW_COUNT:], y[ROW_COUNT:]),
                )
                print(f"{table:10} {name:14} {seconds:6.2f} s  loss {test_loss:.4f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
