"""Argument validation of the inspection functions."""

import pytest

import hornbeam as hb


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X, y: hb.evaluate(model, X, y[:5]), "y has 5"),
        (lambda model, X, y: hb.evaluate(model, X[:0], y[:0]), "no rows"),
        (lambda model, X, y: hb.evaluate(model, X, y, rows="old"), "rows must be"),
        (lambda model, X, y: hb.score_curve(model, X, y, metric="auc"), "metric must be"),
        (lambda model, X, y: hb.importance(model, X), "y is None"),
        (lambda model, X, y: hb.importance(model, X, y, "gain"), "method must be"),
        (lambda model, X, y: hb.importance(model, X, y, feature_groups=[["sise"]]), "mean 'size'"),
        (lambda model, X, y: hb.importance(model, X, y, n_repeats=10**30), "n_repeats"),
        (lambda model, X, y: hb.partial_dependence(model, X, ["size", "size"]), "two different"),
        (lambda model, X, y: hb.partial_dependence(model, X, "size", 0), "grid must be"),
        (lambda model, X, y: hb.neighbors(model, X[:3], X), "k must be"),
        (lambda model, X, y: hb.view_tree(model, 30), "index must be"),
        (lambda model, X, y: hb.explain(type(model)(), X), "not fitted"),
    ],
)
def test_invalid_argument_raises_error_naming_it(regressor_and_data, call, message):
    with pytest.raises(ValueError, match=message):
        call(*regressor_and_data)
