"""Write the model files that every later release must load, and their expected outputs.

Run it after adding an entry to `MODEL_SPECS`. Existing fixtures are never overwritten, since they
represent the files that users hold.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb

DIRECTORY = Path(__file__).parent
N_TRAIN_ROWS, N_TEST_ROWS = 120, 12


def make_tables():
    """Return `(X_train, X_test, targets)`. NumPy guarantees that `RandomState` is stable."""
    rng, size = np.random.RandomState(0), N_TRAIN_ROWS + N_TEST_ROWS
    x, shop, count = rng.uniform(-2, 2, size), rng.randint(5, size=size), rng.randint(9, size=size)
    X = pd.DataFrame(
        {
            "x": np.where(np.arange(size) % 11 == 0, np.nan, x),
            "shop": np.array(["a", "b", "c", "d", "é"])[shop],
            "id": 2**60 + count,
            "day": np.datetime64("2024-01-01") + rng.randint(20, size=size).astype("m8[D]"),
        }
    )
    value = (6 + 2 * x + shop % 2 + count / 4 + rng.uniform(size=size))[:N_TRAIN_ROWS]
    label = np.array(["low", "middle", "high"])[np.digitize(value, [6.5, 9])]
    targets = {
        "value": value,
        "values": np.column_stack([value, -shop[:N_TRAIN_ROWS]]),
        "flag": value > 8,
        "label": label,
        "labels": np.column_stack([np.digitize(value, [6.5, 9]), shop[:N_TRAIN_ROWS] % 2]),
    }
    return X[:N_TRAIN_ROWS], X[N_TRAIN_ROWS:], targets


SHALLOW_PARAMS = {"max_depth": 3, "random_state": 0}
MODEL_SPECS = {
    "forest_value": (hb.RandomForestRegressor(4, keep_quantiles=True, **SHALLOW_PARAMS), "value"),
    "forest_label": (
        hb.RandomForestClassifier(4, class_weight="balanced", **SHALLOW_PARAMS),
        "label",
    ),
    "forest_values": (
        hb.RandomForestRegressor(2, criterion="absolute_error", **SHALLOW_PARAMS),
        "values",
    ),
    "forest_labels": (
        hb.RandomForestClassifier(2, criterion="entropy", **SHALLOW_PARAMS),
        "labels",
    ),
    "extra_value": (hb.ExtraTreesRegressor(2, criterion="poisson", **SHALLOW_PARAMS), "value"),
    "extra_flag": (hb.ExtraTreesClassifier(2, monotonic_cst={"x": 1}, **SHALLOW_PARAMS), "flag"),
    "tree_value": (hb.DecisionTreeRegressor(keep_surrogates=True, random_state=0), "value"),
    "tree_label": (hb.DecisionTreeClassifier(ccp_alpha="cv", random_state=0), "label"),
    "one_rule": (hb.OneRClassifier(), "label"),
    "boosting_value": (hb.GradientBoostingRegressor(3, **SHALLOW_PARAMS), "value"),
    "boosting_poisson": (
        hb.GradientBoostingRegressor(3, loss="poisson", **SHALLOW_PARAMS),
        "value",
    ),
    "boosting_flag": (hb.GradientBoostingClassifier(3, **SHALLOW_PARAMS), "flag"),
    "boosting_label": (hb.GradientBoostingClassifier(2, **SHALLOW_PARAMS), "label"),
    "auto_value": (hb.AutoForestRegressor(12, random_state=0), "value"),
    "auto_label": (hb.AutoForestClassifier(12, random_state=0), "label"),
    "ensemble_value": (hb.AutoEnsembleRegressor(random_state=0), "value"),
    "ensemble_flag": (hb.AutoEnsembleClassifier(random_state=0), "flag"),
    "log_target": (hb.LogTargetRegressor(hb.RandomForestRegressor(2, **SHALLOW_PARAMS)), "value"),
}


def collect_outputs(model, target):
    """Return the model's outputs by name. Together they read every record in its file."""
    X, X_test, targets = make_tables()
    getters = {
        "predict": lambda: model.predict(X_test),
        "predict_proba": lambda: np.hstack(model.predict_proba(X_test)),
        "feature_importances_": lambda: model.feature_importances_,
        "oob_score_": lambda: model.oob_score_,
        "estimators_samples_": lambda: model.estimators_samples_[-1],
        "train_score_": lambda: model.train_score_,
    }
    outputs = {name: get_output() for name, get_output in getters.items() if hasattr(model, name)}
    if hasattr(model, "apply"):
        outputs["explain"] = hb.explain(model, X_test[:2]).values
    if (hasattr(model, "oob_counts_") or hasattr(model, "leaderboard_")) and model.n_outputs_ == 1:
        # `evaluate` matches the training rows by hash, and regenerates their bags.
        outputs["evaluate"] = list(hb.evaluate(model, X, targets[target]).metrics.values())
        if hasattr(model, "predict_set"):
            outputs["coverage"] = model.predict_set(X_test, 0.8, per_class=False)
        else:
            outputs["coverage"] = model.predict_interval(X_test, 0.8)
    if getattr(model, "loss", None) == "poisson":
        outputs["coverage"] = model.predict_interval(X_test, 0.8)
        outputs["score"] = hb.evaluate(model, X, targets[target], rows="new").metrics["d2"]
    if getattr(model, "keep_quantiles", False):
        outputs["quantiles"] = model.predict_quantiles(X_test, [0.2, 0.8])
    return outputs


if __name__ == "__main__":
    from small_ensemble import fit_all_members

    X, _, targets = make_tables()
    for name, (model, target) in MODEL_SPECS.items():
        if not (path := DIRECTORY / f"{name}.hornbeam").exists():
            if name.startswith("ensemble"):
                fit_all_members(model, X, targets[target], max_rounds=4).save(path)
            else:
                model.fit(X, targets[target]).save(path)
            np.savez_compressed(path.with_suffix(".npz"), **collect_outputs(model, target))
