"""An export without clipping requires a proof that no input has a negative score."""

from itertools import product

import numpy as np
import pytest
import treelite

import hornbeam as hb
from hornbeam._export import _clipping
from hornbeam._export._arrays import ExportModel

VALUES = [0.0, 1.0, 2.0, 3.0, np.nan]
ALL_INPUTS = np.array(list(product(VALUES, repeat=4)))


def fit_booster(seed, minimum):
    rng = np.random.default_rng(seed)
    X, y = rng.choice(VALUES, (60, 4)), rng.normal(size=60)
    model = hb.GradientBoostingRegressor(
        12, learning_rate=0.5, max_depth=3, min_samples_leaf=2, early_stopping=False, random_state=0
    )
    return model.fit(X, y - y.min() + minimum)


@pytest.mark.parametrize("seed", range(4))
def test_the_proof_agrees_with_brute_force(seed):
    model = fit_booster(seed, 100)
    export, min_score = ExportModel(model._get_state()), model.predict(ALL_INPUTS).min()
    base_score = export.aggregation.base_scores[0] - min_score
    assert _clipping.prove_non_negative(export.iter_trees(), base_score + 1e-9)
    assert not _clipping.prove_non_negative(export.iter_trees(), base_score - 1e-9)


def test_treelite_export_requires_a_finished_proof(monkeypatch):
    min_score = fit_booster(0, 100).predict(ALL_INPUTS).min()
    model = fit_booster(0, max(100.05 - min_score, 0))
    scores = treelite.gtil.predict(model.to_treelite(), ALL_INPUTS)
    np.testing.assert_allclose(scores.ravel(), model.predict(ALL_INPUTS))
    monkeypatch.setattr(_clipping, "_MAX_REGIONS", 1)
    with pytest.raises(ValueError, match="allow_negative=True"):
        model.to_treelite()
