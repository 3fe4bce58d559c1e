"""Write the unsupervised models that every later release must load, and their expected outputs.

Run it as `python -m models.make_unsupervised` in `tests`. Existing fixtures are never overwritten.
"""

import numpy as np

import hornbeam as hb

from .make import DIRECTORY, make_tables

UNSUPERVISED_MODELS = {
    "isolation_forest": hb.IsolationForest(4, max_features=3, contamination=0.1, random_state=0),
    "imputer": hb.ForestImputer(2, max_depth=3, random_state=0),
}


def collect_unsupervised_outputs(model):
    """Return the model's outputs by name. Together they read every record in its file."""
    X = make_tables()[1]
    X = X.assign(shop=X["shop"].mask(X.index % 3 == 0), day=X["day"].mask(X.index % 4 == 0))
    if isinstance(model, hb.ForestImputer):
        filled = model.transform(X)
        labels = filled[["shop", "day"]].to_numpy().astype(str)
        return {"x": filled["x"].to_numpy(), "labels": labels, "oob_error_": model.oob_error_}
    return {
        "decision_function": model.decision_function(X),
        "explain": hb.explain(model, X).values,
        "estimators_samples_": model.estimators_samples_[-1],
        "estimators_features_": model.estimators_features_[-1],
    }


if __name__ == "__main__":
    for name, model in UNSUPERVISED_MODELS.items():
        if not (path := DIRECTORY / f"{name}.hornbeam").exists():
            model.fit(make_tables()[0]).save(path)
            np.savez_compressed(path.with_suffix(".npz"), **collect_unsupervised_outputs(model))
