"""The core rejects calls that would otherwise return a wrong result without an error."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hornbeam as hb
from hornbeam import _core
from hornbeam._utils._execution import ExecutionContext

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] + X[:, 1] ** 2
CONTEXT = ExecutionContext(1)


def fit_ensemble(model, y=Y):
    return model.set_params(random_state=0).fit(X, y)._get_state().ensemble


def average_forests(forests, weights):
    terms = [{"output": 0, "weight": weight} for weight in weights]
    aggregation = {"terms": terms, "averages": True, "base": [0.0], "link": "identity"}
    return _core.aggregate_ensembles(forests, json.dumps(aggregation))


@pytest.mark.parametrize("description", ["a boosted model", "a corrected or calibrated forest"])
def test_operations_that_would_drop_the_aggregation_raise(description):
    forest = fit_ensemble(hb.RandomForestRegressor(2))
    ensemble = average_forests([forest], [2.0])
    if description == "a boosted model":
        ensemble = fit_ensemble(hb.GradientBoostingRegressor(2))
    merge_input = (ensemble, [0, 1], [None, None], [0])
    for operation, call in [
        ("concatenate", lambda: ensemble.concatenate(forest)),
        ("concatenate", lambda: forest.concatenate(ensemble)),
        ("prune", lambda: _core.prune_ensemble(ensemble, 0.0, "impurity", CONTEXT)),
        ("merge", lambda: _core.merge_forests([merge_input], [None, None], 1, CONTEXT)),
        ("aggregate", lambda: average_forests([ensemble], [1.0])),
    ]:
        with pytest.raises(ValueError, match=f"cannot {operation} {description}"):
            call()


def test_importances_of_a_weighted_mean_follow_the_tree_weights():
    forests = [fit_ensemble(hb.DecisionTreeRegressor(max_depth=1), X[:, i] > 0) for i in (0, 1)]
    gains = np.var(X > 0, axis=0) * np.array([1.0, 3.0]) ** 2
    importances = average_forests(forests, [1.0, 3.0]).compute_impurity_importances(CONTEXT)
    assert_allclose(importances, gains / gains.sum())


def test_next_stage_checks_the_round_and_the_length_of_sums():
    ensemble = fit_ensemble(hb.GradientBoostingRegressor(2, early_stopping=False))
    with pytest.raises(ValueError, match=r"sums has 59 values.*need 60"):
        _core.predict_next_stage(ensemble, 0, X, np.zeros(59), CONTEXT)
    with pytest.raises(ValueError, match="round 2 is out of range"):
        _core.predict_next_stage(ensemble, 2, X, np.zeros(60), CONTEXT)


def test_loss_extrapolation_checks_the_length_of_the_class_prior():
    labels = (Y > 1).astype(np.uint32)
    evaluation_set = SimpleNamespace(
        matrix=X,
        targets=_core.Targets(60, labels, 2, None),
        rows=np.arange(60, dtype=np.uint32),
        weights=np.ones(60),
        class_prior=[0.2, 0.3, 0.5],
        target_scale=1.0,
    )
    forest = fit_ensemble(hb.RandomForestClassifier(4), labels)
    sampler = _core.BagSampler(0, 60, None, None, None, True)
    with pytest.raises(ValueError, match="class_prior has 3 values for 2 classes"):
        _core.extrapolate_oob_losses(forest, sampler, evaluation_set, 100, CONTEXT)


@pytest.mark.parametrize(
    ("loss", "message"),
    [("log_loss", "loss='log_loss' requires"), ("hinge", "unknown variant `hinge`")],
)
def test_the_core_selects_the_loss_by_name(loss, message, monkeypatch):
    fit_boosting = _core.fit_boosting

    def fit_with_loss(matrix, targets, sampler, params, context):
        return fit_boosting(matrix, targets, sampler, params._replace(loss=loss), context)

    monkeypatch.setattr(_core, "fit_boosting", fit_with_loss)
    with pytest.raises((ValueError, TypeError)) as error:
        hb.GradientBoostingRegressor(2).fit(X, Y)
    assert message in str(error.value.__cause__ or error.value)


def test_an_unknown_simd_level_raises(run_python):
    script = """
        import hornbeam as hb
        try:
            hb.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
        except ValueError as error:
            print(error)
    """
    message = run_python(script, HORNBEAM_SIMD="avx")
    assert message.startswith("HORNBEAM_SIMD must be one of")
    assert message.endswith('not "avx"')


def test_dump_writes_the_bytes_of_dumps():
    sections, file = {"data": bytes(3 << 20)}, io.BytesIO()
    _core.dump(file, sections, CONTEXT)
    assert file.getvalue() == _core.dumps(sections, CONTEXT)
