"""The result of a check."""

from typing import NamedTuple

#: Checks that estimate a statistic skip tables with fewer rows.
MIN_ROWS = 20


class Diagnostic(NamedTuple):
    """A problem that a check of `report` found. `Report.worries` lists them.

    Attributes
    ----------
    kind : str
        The identifier of the check, such as ``"leak"``, ``"id"`` or ``"drift"``.
    title : str
        The finding, in one line.
    detail : str
        The evidence, and the recommended action.

    Examples
    --------
    >>> import hornbeam as hb
    >>> import numpy as np
    >>> y, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> X = {"tax": y / 5, "noise": noise}
    >>> model = hb.RandomForestRegressor(20, random_state=0).fit(X, y)
    >>> diagnostic = hb.report(model, X, y).worries[0]
    >>> diagnostic.kind, diagnostic.title
    ('leak', "'tax' may leak the target")
    """

    kind: str
    title: str
    detail: str
