"""scikit-learn, Treelite and ONNX exports reproduce the model's predictions."""

import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import shap
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.tree import export_text

import hornbeam as hb
from hornbeam._export._arrays import parse_aggregation

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X[:, 0] + X[:, 1] ** 2
X[RNG.random(X.shape) < 0.1] = np.nan
Y += 3 * np.isnan(X[:, 2])
CODES = np.digitize(Y, [0, 2])
TARGETS = {
    "Regressor": [1e9 + Y, np.column_stack([Y, -(Y**2)]), np.full(200, 0.1)],
    "Classifier": [
        np.array(["a", "b", "c"])[CODES],
        Y > 1,
        np.column_stack([CODES * 7, Y > 1]),
        np.zeros(200, int),
    ],
}
FAMILIES = {
    "RandomForest": {"n_estimators": 4, "min_samples_leaf": 2},
    "ExtraTrees": {"n_estimators": 4},
    "DecisionTree": {},
}


def run_onnx(exported, features):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    return session.run(None, {"X": np.ascontiguousarray(features)})


def predict_padded(model, rows):
    """Return predictions as `(n_rows, n_outputs, max_n_classes)`, padded with zeros."""
    if not hasattr(model, "predict_proba"):
        return model.predict(rows).reshape(len(rows), -1, 1)
    proba = model.predict_proba(rows)
    outputs = proba if isinstance(proba, list) else [proba]
    max_classes = max(output.shape[1] for output in outputs)
    return np.stack([np.pad(p, [(0, 0), (0, max_classes - p.shape[1])]) for p in outputs], axis=1)


def assert_exports_agree(model, rows, features):
    expected = predict_padded(model, rows)
    if getattr(model, "n_classes_", None) == 1:
        with pytest.raises(ValueError, match="need two classes"):
            model.to_treelite()
    else:
        by_treelite = treelite.gtil.predict(model.to_treelite(), features, nthread=1)
        assert_allclose(by_treelite, expected, rtol=1e-14)
    by_onnx = run_onnx(model.to_onnx(), features)
    assert_allclose(by_onnx[-1].reshape(expected.shape), expected, rtol=1e-14)
    if hasattr(model, "classes_"):
        assert_array_equal(by_onnx[0], model.predict(rows))
    else:
        assert by_onnx[0].shape == model.predict(rows).shape


def create_threshold_rows(model, dtype):
    """Return the training rows, and rows with a value at or adjacent to each threshold."""
    batches = [X.astype(dtype)]
    for tree in getattr(model, "estimators_", [model]):
        splits = np.flatnonzero((tree.tree_.feature >= 0) & np.isfinite(tree.tree_.threshold))
        split_rows = tree.decision_path(X).toarray()[:, splits].argmax(axis=0)
        nearest = tree.tree_.threshold[splits].astype(dtype)
        for features in (
            np.nextafter(nearest, dtype(-9)),
            nearest,
            np.nextafter(nearest, dtype(9)),
        ):
            batches.append(X[split_rows].astype(dtype))
            batches[-1][np.arange(len(splits)), tree.tree_.feature[splits]] = features
    return np.concatenate(batches)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("task", "y"), [(task, y) for task in TARGETS for y in TARGETS[task]])
def test_exports_agree_at_thresholds_and_on_missing_values(family, task, y):
    model = getattr(hb, family + task)(random_state=0, **FAMILIES[family]).fit(X, y)
    rows64, rows32 = (create_threshold_rows(model, dtype) for dtype in (np.float64, np.float32))
    assert_exports_agree(model, rows64, rows64)
    exported, expected = model.to_sklearn(), predict_padded(model, rows32)
    assert type(exported).__name__ == type(model).__name__
    assert_allclose(predict_padded(exported, rows32), expected, rtol=1e-14)
    assert_array_equal(exported.apply(rows32), model.apply(rows32))
    assert_allclose(exported.feature_importances_, model.feature_importances_, atol=1e-6)
    assert_allclose(run_onnx(model.to_onnx("float32"), rows32)[-1].ravel(), expected.ravel())


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestRegressor(6, random_state=0),
        hb.ExtraTreesClassifier(6, random_state=0),
        hb.DecisionTreeRegressor(),
        hb.OneRClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_encoder_converts_categories_and_dates(model):
    rng = np.random.default_rng(1)
    codes = np.minimum(rng.geometric(0.2, 200), 25)
    table = pd.DataFrame(
        {
            "x": X[:, 0].astype(np.float32),
            "level": pd.Series(codes).map("level{}".format).where(codes != 3),
            "size": pd.Categorical.from_codes(codes % 4 - 1, ["S", "M", "L"], ordered=True),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=200), "D"),
        }
    )
    model.fit(table, (codes % 3 == 0) * 4 + CODES // 2 + (table["day"].dt.month > 9))
    new = table.assign(level=np.roll(table["level"], 1), day=table["day"].shift(3))
    new.loc[:9, "level"] = "unseen"
    rows = pd.concat([table, new]).iloc[:, ::-1]
    encoder, exported = model.to_encoder(), model.to_sklearn()
    assert_exports_agree(model, rows, encoder.transform(rows))
    assert_allclose(make_pipeline(exported.encoder_, exported).predict(rows), model.predict(rows))
    assert len(encoder.get_feature_names_out()) == len(encoder.sources) == exported.n_features_in_
    by_source = np.bincount(encoder.sources, exported.feature_importances_)
    assert_allclose(by_source, model.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("estimator_class", [hb.DecisionTreeRegressor, hb.ExtraTreesRegressor])
def test_dtype_that_merges_split_values_raises(estimator_class, reload_model):
    table = pd.DataFrame({"flat": 0.0, "stamp": [0, 1.7e9, 1.7e9 + 1, 3e9]})
    model = reload_model(estimator_class().fit(table, [0, 0, 1, 1]))
    for export in (model.to_sklearn, lambda: model.to_onnx(np.float32)):
        with pytest.raises(ValueError, match=r"float32.*'stamp'"):
            export()
    assert_exports_agree(model, table, table.to_numpy())
    assert len(set(model.to_sklearn(allow_rounding=True).predict(table)[1:3])) == 1
    # Rounding may merge values that no split separates.
    assert estimator_class().fit(table, [0, 1, 1, 1]).to_sklearn().predict(table).tolist() == [
        0,
        1,
        1,
        1,
    ]

    model = estimator_class().fit(pd.DataFrame({"id": 2**60 + np.arange(4)}), [0, 0, 1, 1])
    for export in (model.to_treelite, model.to_onnx):
        with pytest.raises(ValueError, match=r"float64.*'id'"):
            export()


def test_sklearn_export_supports_export_text_and_refit():
    exported = (
        hb.DecisionTreeClassifier().fit(pd.DataFrame({"age": [1, 3]}), ["no", "yes"]).to_sklearn()
    )
    assert export_text(exported, feature_names=exported.feature_names_in_).startswith(
        "|--- age <= 2.00"
    )
    forest = hb.RandomForestClassifier(3, criterion="gain_ratio").fit(X, CODES).to_sklearn()
    assert forest.fit(X, CODES).score(X, CODES) > 0.8


def test_shap_explains_the_export():
    features = X.astype(np.float32)
    model = hb.RandomForestRegressor(4, random_state=0).fit(features, Y)
    values = shap.TreeExplainer(model.to_sklearn()).shap_values(features)
    assert_allclose(values, hb.explain(model, features).values, atol=1e-6)


@pytest.mark.parametrize("export", ["to_sklearn", "to_treelite"])
@pytest.mark.parametrize(
    "estimator_class", [hb.RandomForestRegressor, hb.GradientBoostingRegressor]
)
def test_untested_sklearn_version_raises(estimator_class, export, monkeypatch):
    model = estimator_class(2).fit(X.astype(np.float32), Y)
    monkeypatch.setattr("sklearn.__version__", "9.1.0")
    with pytest.raises(ImportError, match=r"9\.1\.0 is installed.*to_onnx"):
        getattr(model, export)()


def test_export_does_not_inherit_categorical_features():
    frame = pd.DataFrame({"store": CODES, "size": np.arange(len(CODES))})
    model = hb.RandomForestRegressor(3, categorical_features=["store"]).fit(frame, Y)
    exported = model.to_sklearn()
    assert exported.categorical_features is None
    assert exported.is_categorical_ is None
    assert_allclose(exported.predict(exported.encoder_.transform(frame)), model.predict(frame))


def test_unknown_link_is_not_exported():
    aggregation = '{"terms": [], "averages": false, "base": [0.0], "link": "probit"}'
    with pytest.raises(ValueError, match="probit"):
        parse_aggregation(aggregation)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_exports_that_exceed_the_address_space_raise(run_python):
    script = """
        import resource
        import numpy as np, onnx, treelite
        import hornbeam as hb

        rng = np.random.default_rng(0)
        X, y = rng.random((20_000, 3), np.float32), rng.integers(1000, size=20_000)
        model = hb.RandomForestClassifier(4, oob_score=False, n_jobs=1).fit(X, y)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 150_000_000, resource.RLIM_INFINITY))
        for export in model.to_sklearn, model.to_treelite, model.to_onnx, lambda: model[0].tree_:
            try:
                export()
            except ValueError as error:
                print(error)
    """
    messages = run_python(script).splitlines()
    assert len(messages) == 4
    assert all("would need about" in each and "ulimit -v" in each for each in messages)
