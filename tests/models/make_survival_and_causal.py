"""As `make.py`, for the survival and causal forests. Run it from `tests/` with `python -m`."""

import numpy as np
from models.make import DIRECTORY, N_TRAIN_ROWS, make_tables

import hornbeam as hb

NAMES = ("survival", "causal", "causal_trimmed")
IS_ODD_ROW = np.arange(N_TRAIN_ROWS) % 2 == 1


def get_training_data(name):
    X, _, targets = make_tables()
    if name == "survival":
        return X, {"time": targets["value"].round(1), "event": IS_ODD_ROW}
    return X, targets["value"] * (1 + IS_ODD_ROW)


def fit_trimmed_model():
    """Rows with `x` below 100 are never treated."""
    x = np.arange(400)
    treatment = (x >= 100) & (x % 2 == 0)
    model = hb.CausalForest(4, max_trimmed_fraction=0.3, random_state=0)
    return model.fit({"x": x}, np.sin(x) + treatment, treatment=treatment)


def fit_model(name):
    if name == "causal_trimmed":
        return fit_trimmed_model()
    data = *get_training_data(name), 1 + np.arange(N_TRAIN_ROWS) % 3
    if name == "survival":
        return hb.RandomSurvivalForest(4, random_state=0).fit(*data)
    model = hb.CausalForest(8, min_samples_leaf=5, random_state=0)
    return model.fit(*data, treatment=IS_ODD_ROW, groups=np.arange(N_TRAIN_ROWS) // 3)


def collect_outputs(name, model):
    """Return the model's outputs by name. Together they read every record in its file."""
    if name == "causal_trimmed":
        has_overlap = model.predict_overlap({"x": np.arange(400)})
        average = model.average_treatment_effect(has_overlap).compute_interval()
        return {"predict_overlap": has_overlap.astype(float), "average": average}
    X_test = make_tables()[1]
    outputs = {
        "predict": model.predict(X_test),
        "oob_prediction_": model.oob_prediction_,
        "explain": hb.explain(model, X_test[:2]).values,
    }
    if name == "survival":
        # `evaluate` matches the training rows by hash, and regenerates their bags.
        result = hb.evaluate(model, *get_training_data(name))
        scores = [*result.metrics.values(), *result.baseline.values()]
        return outputs | {"curves": model.predict_survival_function(X_test), "evaluate": scores}
    interval = model.average_treatment_effect().compute_interval()
    return outputs | {"intervals": model.predict_interval(X_test), "average": interval}


if __name__ == "__main__":
    for name in NAMES:
        if not (path := DIRECTORY / f"{name}.hornbeam").exists():
            (model := fit_model(name)).save(path)
            np.savez_compressed(path.with_suffix(".npz"), **collect_outputs(name, model))
