"""The best single split of each column."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data._dataset import Dataset
from .._data._rare_categories import MinCategoryRows, mask_rare_categories
from .._data._schema import Schema
from .._data._schema_inference import CategoricalFeatures
from .._model._surrogates import AlternativeSplit, PackedSplits
from .._utils._execution import ExecutionContext
from .._utils._tree_params import (
    CLASSIFICATION_CRITERIA,
    REGRESSION_CRITERIA,
    TreeParams,
    resolve_row_count,
)
from .._utils._validation import check_option, is_auto
from ._result import ColumnDict, TabularResult
from ._split_formatting import format_left_condition

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERIA = REGRESSION_CRITERIA | CLASSIFICATION_CRITERIA


class BestSplitsResult(TabularResult):
    """The best split of each column, best first, returned by `best_splits`.

    `to_dict` describes the table. Columns that cannot be split come last.

    Attributes
    ----------
    criterion : str
        The criterion that scored the splits.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.best_splits({"age": [3, 5, 40, 60]}, ["a", "a", "b", "b"]).criterion
    'gini'
    """

    def __init__(self, schema: Schema, splits: PackedSplits, criterion: str) -> None:
        self._schema, self.criterion = schema, criterion
        self._splits_by_column: dict[int, AlternativeSplit] = {}
        for split in splits:
            column = schema.sources[split.feature]
            self._splits_by_column.setdefault(column, _add_rare_categories(schema, split))

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        direction = "higher" if self.criterion == "gain_ratio" else "lower"
        return f"Best split of each column, by {self.criterion} ({direction} is better)"

    def to_dict(self) -> ColumnDict:
        """Return the table, with one row for each column of `X`.

        Returns
        -------
        dict of str to array-like
            "feature" is the column's name, and "split" the condition for the left child. "score" is
            the weighted mean impurity of the children, or the gain ratio. "improvement" is the
            decrease in weight times impurity. "threshold" is NaN for a categorical split. "missing"
            is the child that receives missing values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> hb.best_splits({"age": [3, 5, 40, 60]}, [1, 1, 0, 0]).to_dict()["threshold"]
        array([22.5])
        """
        schema, splits = self._schema, self._splits_by_column.values()
        unsplit = [index for index in range(len(schema)) if index not in self._splits_by_column]
        nones, nans = [None] * len(unsplit), [np.nan] * len(unsplit)
        thresholds = [np.nan if len(split.left) else split.threshold for split in splits]
        missing_sides = ["right" if split.missing_goes_right else "left" for split in splits]
        return {
            "feature": [
                schema.columns[index].name for index in [*self._splits_by_column, *unsplit]
            ],
            "split": [*(format_left_condition(schema, split) for split in splits), *nones],
            "score": np.array([*(split.score for split in splits), *nans]),
            "improvement": np.array([*(split.gain for split in splits), *nans]),
            "threshold": np.array([*thresholds, *nans]),
            "missing": [*missing_sides, *nones],
        }

    def plot(self, ax: Axes | None = None, max_features: int = 20) -> Axes:
        """Plot the improvement of each split as a bar.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_features : int, default=20
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> ax = hb.best_splits({"age": [3, 5, 40, 60]}, [1, 1, 0, 0]).plot()
        """
        from .._plot._bars import plot_ranked_bars

        table, split_count = self.to_dict(), len(self._splits_by_column)
        gains = np.asarray(table["improvement"][:split_count])
        conditions = list(table["split"][:split_count])
        return plot_ranked_bars(ax, conditions, gains, None, "improvement", max_features)


def _add_rare_categories(schema: Schema, split: AlternativeSplit) -> AlternativeSplit:
    """Add the categories that were masked as rare to the child that receives missing values."""
    codes = np.arange(schema.category_counts[split.feature] or 0)
    if split.missing_goes_right:
        return split._replace(right=np.setdiff1d(codes, split.left))
    return split._replace(left=np.setdiff1d(codes, split.right))


def best_splits(
    X: Any,
    y: Any,
    criterion: str = "auto",
    *,
    sample_weight: Any = None,
    min_samples_leaf: float = 1,
    min_level_rows: MinCategoryRows = "auto",
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
) -> BestSplitsResult:
    """Find the best single split (decision stump) of each column.

    Parameters
    ----------
    X : table of shape (n_rows, n_columns)
        The input table.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The targets.
    criterion : str, default="auto"
        Any criterion of `DecisionTreeRegressor` or `DecisionTreeClassifier`. "auto" is
        "squared_error" for integer and float targets, and otherwise "gini".
    sample_weight : array-like of shape (n_rows,), optional
        The weight of each row.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in each child. A float is a fraction of the rows.
    min_level_rows : int or "auto", default="auto"
        Categories with fewer rows are pooled, as in `OneRClassifier`, so that an identifier column
        does not rank first.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The columns to treat as categorical, as in `RandomForestRegressor`.
    n_jobs : int, optional
        The number of threads, as in `RandomForestRegressor`.

    Returns
    -------
    BestSplitsResult
        One split for each column, best first.

    Examples
    --------
    >>> import hornbeam as hb
    >>> hb.best_splits({"age": [3, 5, 40, 60]}, [1, 1, 0, 0])["split"]
    ['age ≤ 22.5']
    """
    if is_auto(criterion):
        is_categorical = getattr(getattr(y, "dtype", None), "name", "") == "category"
        is_numeric = not is_categorical and np.asarray(y).dtype.kind in "iuf"
        criterion = "squared_error" if is_numeric else "gini"
    check_option("criterion", criterion, _CRITERIA, "'auto'")
    dataset = Dataset.from_table(
        X,
        y,
        sample_weight,
        None,
        classify=criterion in CLASSIFICATION_CRITERIA,
        categorical_features=categorical_features,
        n_jobs=n_jobs,
        outputs="any",
    )
    mask_rare_categories(dataset, min_level_rows)
    min_leaf_rows = resolve_row_count("min_samples_leaf", min_samples_leaf, 1, dataset.n_positive)
    params = TreeParams(_CRITERIA[criterion], 1, 1, 2, min_leaf_rows)
    context = ExecutionContext(n_jobs)
    splits = _core.find_best_splits(
        dataset.get_ranked_matrix(context), dataset.targets, params, context
    )
    return BestSplitsResult(dataset.schema, PackedSplits(*splits), criterion)
