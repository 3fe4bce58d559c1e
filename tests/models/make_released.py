"""Write the fixtures in `released/`: pickles, and model files from sampled, weighted and CLI fits.

Run it with a build of a released commit. Existing fixtures are never overwritten, since they
represent the files that users hold. Each fixture has an `.npz` file of its expected results.
"""

import io
import lzma
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import UUID

import joblib
import numpy as np
from models.make import MODEL_SPECS, make_tables
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline

import hornbeam as hb

DIRECTORY = Path(__file__).parent / "released"
SHALLOW_PARAMS = {"max_depth": 3, "random_state": 0}
READ_FLAGS = [
    *("--separator", ";", "--encoding", "cp1252", "--header", "--decimal", ","),
    *("--missing=-999", "--date-format", "day=%d/%m/%Y", "--categorical", "store"),
    *("--numeric", "size"),
]


class SubclassedForest(hb.RandomForestRegressor):
    """A user's subclass, with an attribute of its own."""

    def fit(self, X, y):
        self.row_count_ = len(y)
        return super().fit(X, y)


def make_large_table():
    """Return more rows than a sampled fit scores out of bag. Few values keep the file small."""
    rng = np.random.RandomState(0)
    X = rng.randint(2, size=(200_100, 2)).astype(float)
    return X, X[:, 0] > X[:, 1]


def write_csv(path):
    """Write a file that needs `READ_FLAGS`."""
    rng, lines = np.random.RandomState(0), ["day;store;café;size;cost;share;weight;price"]
    for index in range(120):
        day, store, size = rng.randint(1, 13), rng.randint(4), rng.randint(1, 9)
        cost = rng.randint(1000, 9999)
        price = 5 + day + 3 * (store % 2) + size + cost / 1000
        values = [
            *(f"{day:02}/{1 + index // 40:02}/2024", store, ["thé", "crème"][index % 2]),
            "unknown" if index % 17 == 0 else size,
            -999 if index % 13 == 0 else f"{cost // 1000},{cost % 1000:03}",
            *(f"{rng.randint(100)}%", 1 + index % 3, f"{price:.2f}".replace(".", ",")),
        ]
        lines.append(";".join(map(str, values)))
    path.write_text("\n".join(lines), encoding="cp1252")


def run_command(*arguments):
    command = [sys.executable, "-m", "hornbeam", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def predict_csv(model_path, directory):
    """Return what `hornbeam predict` gives for `write_csv`'s file, with no reading flags."""
    write_csv(directory / "sales.csv")
    output = run_command("predict", model_path, directory / "sales.csv")
    return np.loadtxt(io.StringIO(output), skiprows=1)


def collect_results(name, model):
    """Return the results that a later release must reproduce."""
    X = make_large_table()[0][:12] if name.startswith("sampled") else make_tables()[1]
    if name.startswith("command_line"):
        return {"oob_score_": model.oob_score_}
    if name == "schema":
        return {"json": model.to_json()}
    if name == "unfitted":
        return {"parameters": repr(clone(model))}
    methods = ("predict", "predict_proba", "transform")
    results = {method: getattr(model, method)(X) for method in methods if hasattr(model, method)}
    if name == "custom_labels":
        results["predict"] = list(map(repr, results["predict"]))
    if isinstance(results.get("predict_proba"), list):
        results["predict_proba"] = np.hstack(results["predict_proba"])
    attributes = (
        *("feature_importances_", "oob_score_", "oob_prediction_", "oob_decision_function_"),
        *("oob_counts_", "estimators_samples_", "train_score_", "row_count_"),
    )
    results |= {key: getattr(model, key) for key in attributes if hasattr(model, key)}
    if "estimators_samples_" in results:
        results["estimators_samples_"] = np.concatenate(results["estimators_samples_"])
    return results


def fit_saved_models(directory):
    """Return the models to store as model files."""
    X, _, targets = make_tables()
    weights, groups = np.arange(len(X)) % 7 * 0.5, np.arange(len(X)) // 4
    weighted = hb.RandomForestClassifier(6, class_weight={"high": 9, "low": 2}, **SHALLOW_PARAMS)
    balanced = hb.RandomForestClassifier(6, class_weight="balanced_subsample", **SHALLOW_PARAMS)
    grouped = hb.RandomForestRegressor(6, max_samples=0.5, keep_quantiles=True, **SHALLOW_PARAMS)
    write_csv(directory / "sales.csv")
    run_command(
        *("fit", directory / "sales.csv", "--target", "price", "--weight", "weight"),
        *("--time", "day", "--model", "forest", "--max-samples", 20, "--log-target"),
        *(*READ_FLAGS, "--output", directory / "model"),
    )
    return {
        "command_line": hb.load(directory / "model"),
        "sampled": hb.RandomForestClassifier(3, max_samples=50, **SHALLOW_PARAMS).fit(
            *make_large_table()
        ),
        "weighted": weighted.fit(X, targets["label"], weights),
        "weighted_subsample": balanced.fit(X, targets["label"], weights),
        "weighted_groups": grouped.fit(X, targets["value"], weights, groups=groups),
    }


def fit_pickled_models():
    """Return the objects to store as pickles alone."""
    X, _, targets = make_tables()
    models = {name: model.fit(X, targets[target]) for name, (model, target) in MODEL_SPECS.items()}
    y, encoder = targets["value"], hb.TableEncoder(max_one_hot=5, max_levels=3)
    uuids = np.array([UUID(int=int(flag)) for flag in targets["flag"]])
    scored = hb.RandomForestRegressor(4, oob_score=mean_absolute_error, **SHALLOW_PARAMS)
    return models | {
        "unfitted": hb.LogTargetRegressor(hb.ExtraTreesRegressor(7, max_depth=2)),
        "subclass": SubclassedForest(3, **SHALLOW_PARAMS).fit(X, y),
        "custom_labels": hb.RandomForestClassifier(3, **SHALLOW_PARAMS).fit(X, uuids),
        "custom_metric": scored.fit(X, y),
        "pipeline": make_pipeline(encoder, hb.RandomForestRegressor(3, **SHALLOW_PARAMS)).fit(X, y),
        "table_encoder": encoder,
        "export_encoder": models["forest_value"].to_encoder(),
        "schema": models["forest_value"].schema_,
        "forest_member": models["forest_label"].estimators_[1],
    }


def write_fixture(filename, content, results):
    name = filename.partition(".")[0]
    if not (path := DIRECTORY / f"{filename}.xz").exists():
        path.write_bytes(lzma.compress(content))
    if not (path := DIRECTORY / f"{name}.npz").exists():
        np.savez_compressed(path, **results)


def write_fixtures(directory):
    DIRECTORY.mkdir(exist_ok=True)
    saved = fit_saved_models(directory)
    for name, model in (saved | fit_pickled_models()).items():
        results = collect_results(name, model)
        if name in saved:
            model.save(path := directory / "model")
            if name == "command_line":
                results["predict_csv"] = predict_csv(path, directory)
            write_fixture(f"{name}.hornbeam", path.read_bytes(), results)
        write_fixture(f"{name}.pickle", pickle.dumps(model), results)
        if name == "forest_value":
            joblib.dump(model, directory / "joblib")
            write_fixture(f"{name}.joblib", (directory / "joblib").read_bytes(), results)


if __name__ == "__main__":
    # Pickles name a class by its module, which must be the one that the tests import.
    from models import make_released

    with TemporaryDirectory() as temporary:
        make_released.write_fixtures(Path(temporary))
