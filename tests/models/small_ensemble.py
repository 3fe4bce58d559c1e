"""Fits a small AutoEnsemble that holds every kind of component."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from hornbeam._tuning._ensemble import _fit, _search, _weights


def fit_all_members(model, X, y, max_rounds):
    """Fit two folds of at most `max_rounds` rounds, and give every member the same weight."""
    select_members = _fit.select_members

    def select_small_members(*arguments, **options):
        members = select_members(*arguments, **options)
        return [replace(each, max_rounds=max_rounds, rate_factor=6.0) for each in members]

    def select_equal_weights(rows):
        return np.full(len(rows.deviations), 1.1 / len(rows.deviations))

    with (
        patch.object(_fit, "select_members", select_small_members),
        patch.object(_fit, "choose_fold_count", return_value=2),
        patch.object(_search.PortfolioSearch, "_is_promising", return_value=True),
        patch.object(_weights.ScoredRows, "select_weights", select_equal_weights),
    ):
        return model.fit(X, y)
