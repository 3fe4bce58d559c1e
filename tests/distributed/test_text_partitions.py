"""A table with text gives the same forest in partitions, and through the command, as in memory."""

import numpy as np
import pytest
from sklearn.base import clone
from text_table import make_text_table

import hornbeam as hb
from hornbeam._cli._main import main
from hornbeam._distributed._local_backend import LocalBackend
from hornbeam._distributed._partitioned_dataset import fit_partitions
from hornbeam._estimators._fit_backend import fit_trees_locally


@pytest.mark.parametrize("estimator_class", [hb.RandomForestRegressor, hb.ExtraTreesRegressor])
def test_partitioned_fit_equals_the_fit_in_memory(estimator_class):
    X, y = make_text_table(2000)
    # These tokens occur once in each of two partitions.
    X.loc[1:, "note"] += [f" r{row % 1000}" for row in range(1, 2000)]
    model = estimator_class(4, max_samples=200, oob_score=False, random_state=0)
    # The last partition is too small to be inferred as text.
    slices = [slice(700), slice(700, 700), slice(700, 1990), slice(1990, None)]
    partitioned = clone(model)
    backend = LocalBackend(lambda: [(X[rows], y[rows], None) for rows in slices])
    fit_partitions(partitioned, backend, fit_trees_locally)
    assert partitioned.schema_ == model.fit(X, y).schema_
    np.testing.assert_array_equal(partitioned.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("name", "flags"), [("a.csv", []), ("a.parquet", ["--max-samples", "200"])]
)
def test_command_fits_and_explains_text(name, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = make_text_table(400)
    table = X.assign(y=y)
    (table.to_csv if name.endswith("csv") else table.to_parquet)(name, index=False)
    main(["fit", name, "--target", "y", "--model", "forest", "--output", "m", *flags])
    assert hb.load("m").schema_["note"].kind == "text"
    capsys.readouterr()
    main(["predict", "m", name])
    predictions = [float(line) for line in capsys.readouterr().out.split()[1:]]
    assert predictions == pytest.approx(hb.load("m").predict(X), abs=1e-4)
    main(["explain", "m", name, "--row", str(y.argmax())])
    assert "note = “refund”" in capsys.readouterr().out
