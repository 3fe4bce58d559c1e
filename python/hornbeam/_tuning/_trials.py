"""The trials of a hyperparameter search, as a tabular result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._inspection._result import ColumnDict, TabularResult
from .._utils._formatting import format_count, format_value
from .._utils._typing import Floats
from ._coordinate_search import Params

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Trials(TabularResult):
    """The trials of a hyperparameter search: the type of AutoForest's `trials_`.

    Attributes
    ----------
    settings : list of dict
        The hyperparameters of each trial, in the order tried.
    loss : ndarray of shape (n_trials,)
        The validation loss of each trial.
    best_index_ : int
        The index of the selected trial.
    best_params_ : dict
        The hyperparameters of the selected trial.
    measure : str
        The name of the loss and of the validation method.
    notes : tuple of str
        Remarks that are printed below the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[x] for x in range(100)], [x % 20 for x in range(100)]
    >>> trials = hb.AutoForestRegressor(20, random_state=0).fit(X, y).trials_
    >>> trials.measure
    'out-of-bag squared error'
    """

    settings: list[Params]
    loss: Floats
    best_index_: int
    measure: str
    notes: tuple[str, ...]

    @property
    def best_params_(self) -> Params:
        """The hyperparameters of the selected trial."""
        return dict(self.settings[self.best_index_])

    @property
    def title(self) -> str:
        """The trial count and the loss, in one line."""
        return f"{format_count(len(self.settings), 'trial')}, by {self.measure}"

    def to_dict(self) -> ColumnDict:
        """Return the trials as columns.

        Returns
        -------
        dict
            One column per hyperparameter, then "loss" and the boolean "chosen".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(100)], [x % 20 for x in range(100)]
        >>> list(hb.AutoForestRegressor(20, random_state=0).fit(X, y).trials_.to_dict())
        ['min_samples_leaf', 'max_features', 'max_samples', 'loss', 'chosen']
        """
        names = dict.fromkeys(name for params in self.settings for name in params)
        return {
            **{name: [params.get(name) for params in self.settings] for name in names},
            "loss": self.loss,
            "chosen": np.arange(len(self.loss)) == self.best_index_,
        }

    def plot(self, ax: Axes | None = None, *, max_trials: int = 20) -> Axes:
        """Plot the loss of the best trials as a bar chart.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_trials : int, default=20
            The maximum number of bars.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the chart.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = [[x] for x in range(100)], [x // 10 % 2 for x in range(100)]
        >>> model = hb.RandomForestRegressor(20, random_state=0)
        >>> result = hb.tune(model, X, y, {"max_depth": [1, 9]})
        >>> len(result.plot().patches)
        2
        """
        from .._plot._bars import plot_ranked_bars

        order = np.argsort(self.loss, kind="stable")
        names = [
            ", ".join(f"{name}={format_value(value)}" for name, value in params.items())
            for params in (self.settings[index] for index in order)
        ]
        return plot_ranked_bars(ax, names, self.loss[order], None, self.measure, max_trials)
