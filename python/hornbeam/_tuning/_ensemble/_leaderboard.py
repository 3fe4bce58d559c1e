"""The members of an AutoEnsemble, as a tabular result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..._inspection._result import ColumnDict, TabularResult
from ..._model._weighted._state import EnsembleHistory
from ..._utils._formatting import format_count, format_number
from ..._utils._typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Leaderboard(TabularResult):
    """The members of an AutoEnsemble by ascending loss: the type of its `leaderboard_`.

    Attributes
    ----------
    member : list of str
        The name of each member that was fitted.
    loss : ndarray of shape (n_members,)
        Each member's out-of-fold loss; NaN if it was dropped before its last fold.
    weight : ndarray of shape (n_members,)
        Each member's fraction of the ensemble. They sum to 1, or are all 0 for a constant model.
    seconds : ndarray of shape (n_members,)
        The time that each member took, over all folds.
    ensemble_loss : float
        The ensemble's out-of-fold loss.
    measure : str
        The name of the loss.
    notes : tuple of str
        Remarks that are printed below the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(30)], [x % 10 for x in range(30)]
    >>> hb.AutoEnsembleRegressor(random_state=0).fit(X, y).leaderboard_.measure
    'out-of-fold RMSE'
    """

    member: list[str]
    loss: Floats
    weight: Floats
    seconds: Floats
    ensemble_loss: float
    measure: str
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        """The member count and the loss, in one line."""
        return f"{format_count(len(self.member), 'member')}, by {self.measure}"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each member.

        Returns
        -------
        dict of str to array-like
            The columns "member", "loss", "weight" and "seconds".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(30)], [x % 10 for x in range(30)]
        >>> list(hb.AutoEnsembleRegressor(random_state=0).fit(X, y).leaderboard_.to_dict())
        ['member', 'loss', 'weight', 'seconds']
        """
        return {name: getattr(self, name) for name in ("member", "loss", "weight", "seconds")}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the weights as a bar chart.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the chart.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(30)], [x % 10 for x in range(30)]
        >>> ax = hb.AutoEnsembleRegressor(random_state=0).fit(X, y).leaderboard_.plot()
        """
        from ..._plot._bars import plot_ranked_bars

        order = np.argsort(-self.weight, kind="stable")
        names = [self.member[index] for index in order]
        return plot_ranked_bars(ax, names, self.weight[order], None, "weight", len(names))


def build_leaderboard(history: EnsembleHistory, loss_name: str) -> Leaderboard:
    order, notes = np.argsort(history.losses, kind="stable"), []
    if not np.isnan(history.ensemble_loss):
        notes.append(f"The ensemble's {loss_name} is {format_number(history.ensemble_loss)}.")
        if np.isnan(history.losses).any():
            notes.append("A member without a loss was dropped early, as too weak or too slow.")
    return Leaderboard(
        [history.names[index] for index in order],
        history.losses[order],
        history.weights[order] / (history.weights.sum() or 1.0),
        history.seconds[order],
        history.ensemble_loss,
        f"out-of-fold {loss_name}",
        tuple(notes),
    )
