"""The result of `explain`, with its tables and plots."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, override

import numpy as np

from .._data._column import ColumnName
from .._data._matrix import (
    FeatureMatrix,
    split_features,
    take_feature_rows,
)
from .._data._schema import Schema
from .._utils._formatting import format_count, format_number, format_value
from .._utils._typing import Array, Floats
from .._utils._validation import check_integer, is_integer, raise_invalid_parameter
from ._explained_inputs import format_encoded_values
from ._model_input import convert_to_floats
from ._outputs import (
    RESPONSE_SCALES,
    describe_scale,
    get_class_index,
)
from ._result import ColumnDict, TabularResult
from ._shap_variants import rank_column_pairs
from ._word_contributions import WordExplainer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_TITLES = {"shap": "SHAP values", "path": "Decision-path contributions"}
_MAX_DISPLAYED_COLUMNS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(TabularResult):
    """The contribution of each column to each prediction, returned by `explain`.

    `base + values.sum(axis=1)` equals `prediction`.

    Attributes
    ----------
    base : float or ndarray of shape (n_classes,)
        The expected prediction over the training rows, or over `background`.
    values : ndarray of shape (n_rows, n_columns[, n_classes])
        The contributions.
    interaction_values : ndarray of shape (n_rows, n_columns, n_columns[, n_classes]) or None
        With `interactions=True`, a symmetric matrix for each row, which sums over either column
        axis to `values`. The diagonal holds the main effects, and each of a pair's two entries is
        half of its interaction.
    background_row_count : int or None
        The number of `background` rows, if the values are interventional.
    prediction : ndarray of shape (n_rows[, n_classes])
        The predictions, on the scale that `scale` names.
    classes : ndarray or None
        The labels of the last axis of `values`; `None` for a single-output regressor.
    method : {"shap", "path"}
        The attribution method.
    scale : str
        The scale on which the contributions are additive: "prediction" or "probability"; "votes"
        (uncalibrated probability) for a calibrated forest; "log-odds" or "softmax score" for a
        boosted classifier; "risk score" or "treatment effect" for a survival or causal forest;
        "log" under a log link.
    excludes_offset : bool
        Whether the model was fitted with an offset. The explained predictions are then those at an
        offset of 0, which under a log link is an exposure of 1.
    notes : tuple of str
        Remarks that are printed below the table.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
    >>> model = hb.DecisionTreeRegressor().fit(X, y)
    >>> explanation = hb.explain(model, {"age": [4]})
    >>> float(explanation.base), explanation.values, explanation.prediction
    (5.0, array([[4.]]), array([9.]))
    """

    base: Any
    values: Floats
    prediction: Floats
    classes: Array | None
    method: str
    scale: str
    excludes_offset: bool
    _schema: Schema
    _matrix: FeatureMatrix
    interaction_values: Floats | None
    background_row_count: int | None
    _word_explainer: WordExplainer | None = None
    notes: tuple[str, ...] = ()

    @property
    def features(self) -> list[ColumnName]:
        """The column names, in the order of axis 1 of `values`."""
        return [column.name for column in self._schema]

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        title = f"{METHOD_TITLES[self.method]} for {format_count(len(self.values), 'row')}"
        if self.background_row_count is not None:
            title += f", against {format_count(self.background_row_count, 'background row')}"
        if self.scale not in RESPONSE_SCALES:
            title += f", in {describe_scale(self.scale)}"
        if self.excludes_offset:
            title += ", without the offset"
        if len(self.values) != 1:
            return title
        base, _, output_name = self._select_output(None, self.prediction[0])
        prediction = self.prediction.ravel()[self._get_output_index(None, self.prediction[0])]
        name = "prediction" if self.classes is None else format_value(output_name)
        return f"{title}: base value {format_number(base)}, {name} {format_number(prediction)}"

    def format_feature_values(self, rows: Any = slice(None)) -> Array:
        """Format the input values of the explained rows as strings.

        A text value is represented by the words with the largest contributions.

        Parameters
        ----------
        rows : slice or list of int, optional
            The rows to format. The default is all rows.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            An object array of strings.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.explain(model, X).format_feature_values([0, 3]).tolist()
        [['3'], ['60']]
        """
        columns = [
            format_encoded_values(column, take_feature_rows(encoded, rows))
            for column, encoded in zip(self._schema, split_features(self._matrix), strict=True)
        ]
        if self._word_explainer is not None:
            row_indices = np.arange(len(self.values))[rows]
            for index, labels in self._word_explainer.format_leading_words(row_indices).items():
                columns[index] = labels
        return np.array(columns, object).T

    def compute_word_contributions(
        self, row: int = 0, *, label: Any = None
    ) -> dict[ColumnName, dict[str, float]]:
        """Attribute one row's prediction to the words of its text columns.

        Each word is a feature of its own here. The contributions do not sum to their column's,
        which also includes the text's length and the absence of other words.

        Parameters
        ----------
        row : int, default=0
            The index of the explained row.
        label : object, optional
            The class to explain, as in `waterfall`.

        Returns
        -------
        dict
            For each text column, the contribution of each word, in descending order of magnitude.

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"note": ["very good", "good tea", "very poor", "poor tea"]}, [9, 9, 1, 1]
        >>> model = hb.DecisionTreeRegressor(text_features=["note"]).fit(X, y)
        >>> hb.explain(model, {"note": ["Good, not poor"]}).compute_word_contributions().keys()
        dict_keys(['note'])
        """
        self._check_row(row)
        if self._word_explainer is None:
            return {}
        output = self._get_output_index(label, self.prediction[row])
        [by_column] = self._word_explainer.iterate_contributions(np.array([row % len(self.values)]))
        return {
            self.features[index]: dict(
                sorted(
                    zip(words, values[:, output].tolist(), strict=True),
                    key=lambda item: -abs(item[1]),
                )
            )
            for index, (words, values) in by_column.items()
        }

    def to_dict(self) -> ColumnDict:
        """Return the table in long format, with one row for each contribution.

        Returns
        -------
        dict of str to array-like
            "row", "feature", "value" (the input as a string), "class" unless `classes` is `None`,
            and "contribution".

        Examples
        --------
        >>> import hornbeam as hb
        >>> X, y = {"age": [3, 5, 40, 60]}, [9.0, 9.0, 1.0, 1.0]
        >>> model = hb.DecisionTreeRegressor().fit(X, y)
        >>> hb.explain(model, X).to_dict()["contribution"]
        array([ 4.,  4., -4., -4.])
        """
        indices = np.indices(self.values.shape).reshape(self.values.ndim, -1)
        return {
            "row": indices[0],
            "feature": np.array(self.features, object)[indices[1]],
            "value": self.format_feature_values()[indices[0], indices[1]],
            **({} if self.classes is None else {"class": self.classes[indices[2]]}),
            "contribution": self.values.ravel(),
        }

    def plot(
        self,
        ax: Axes | None = None,
        *,
        row: int | None = None,
        label: Any = None,
        max_features: int = 12,
    ) -> Axes:
        """Plot a waterfall chart of one row, or a beeswarm plot of all rows.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        row : int, optional
            The row for `waterfall`. By default, several rows are plotted with `beeswarm`.
        label : object, optional
            The class to plot, as in `waterfall` and `beeswarm`.
        max_features : int, default=12
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.explain(model, X).plot(row=0)
        """
        if row is None and len(self.values) != 1:
            return self.beeswarm(ax, label=label, max_features=max_features)
        return self.waterfall(row or 0, ax, label=label, max_features=max_features)

    def waterfall(
        self, row: int = 0, ax: Axes | None = None, *, label: Any = None, max_features: int = 12
    ) -> Axes:
        """Plot one row's contributions, accumulated from the base value to the prediction.

        Parameters
        ----------
        row : int, default=0
            The index of the explained row.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        label : object, optional
            The class to plot. The default is the second class of a binary classifier, and otherwise
            the predicted class.
        max_features : int, default=12
            The number of columns to plot separately. The others are summed in one bar.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.explain(model, X).waterfall(row=100)
        """
        from .._plot._waterfall import plot_waterfall

        self._check_row(row)
        base, values, output_name = self._select_output(label, self.prediction[row])
        [texts] = self.format_feature_values([row])
        names = [f"{name} = {text}" for name, text in zip(self.features, texts, strict=True)]
        return plot_waterfall(ax, names, base, values[row], output_name, max_features)

    def beeswarm(
        self, ax: Axes | None = None, *, label: Any = None, max_features: int = 12
    ) -> Axes:
        """Plot the contributions of up to 2,000 rows as points, colored by the input value.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        label : object, optional
            The class to plot. The default is the second class of a binary classifier, and otherwise
            the class with the largest absolute contributions.
        max_features : int, default=12
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.explain(model, X).beeswarm(label=2)
        """
        from .._plot._beeswarm import plot_beeswarm

        if len(self.values) == 0:
            raise ValueError("cannot plot an explanation of 0 rows")
        _, values, output_name = self._select_output(label, np.abs(self.values).sum(axis=(0, 1)))
        feature_values = self._get_numeric_inputs()
        is_unordered = [column.kind in ("categorical", "text") for column in self._schema]
        feature_values[:, is_unordered] = np.nan
        return plot_beeswarm(ax, self.features, values, feature_values, output_name, max_features)

    def plot_interactions(
        self, ax: Axes | None = None, *, label: Any = None, max_pairs: int = 12
    ) -> Axes:
        """Plot the pairs of columns with the largest mean absolute interaction.

        A pair's interaction is the sum of its two entries in `interaction_values`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        label : object, optional
            The class to plot, as in `beeswarm`.
        max_pairs : int, default=12
            The maximum number of pairs to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> ax = hb.explain(model, X, interactions=True).plot_interactions(label=2)
        """
        from .._plot._bars import plot_ranked_bars

        check_integer("max_pairs", max_pairs, 1)
        if (interactions := self.interaction_values) is None:
            raise ValueError("plot_interactions requires explain(..., interactions=True)")
        if len(self.values) == 0 or len(self.features) < 2:
            raise ValueError("plot_interactions requires at least 1 row and 2 columns")
        priorities = np.abs(self.values).sum(axis=(0, 1))
        *_, output_name = self._select_output(label, priorities)
        if self.classes is not None:
            interactions = interactions[..., self._get_output_index(label, priorities)]
        # Summing row by row avoids a temporary copy of the whole array.
        totals = np.asarray(sum(map(np.abs, interactions)))
        names, strengths = rank_column_pairs(self.features, 2 * totals / len(interactions))
        x_label = f"mean absolute interaction in {output_name}"
        return plot_ranked_bars(ax, names, strengths, None, x_label, max_pairs)

    def to_shap(self) -> Any:
        """Convert to an explanation for the plots of the `shap` package, which is required.

        Returns
        -------
        shap.Explanation
            The same contributions and base values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = hb.RandomForestClassifier(30, random_state=0).fit(X, y)
        >>> hb.explain(model, X[:5]).to_shap().shape
        (5, 4, 3)
        """
        import shap

        return shap.Explanation(
            self.values,
            base_values=np.broadcast_to(self.base, self.prediction.shape).copy(),
            data=self._get_numeric_inputs(),
            display_data=self.format_feature_values(),
            feature_names=list(map(str, self.features)),
            output_names=None if self.classes is None else list(map(str, self.classes)),
        )

    @override
    def _select_displayed_rows(self) -> tuple[ColumnDict, list[str]]:
        """For one row, list the largest contributions to one output, then the sum of the others."""
        if len(self.values) != 1:
            return super()._select_displayed_rows()
        [values], [texts] = (
            self._select_output(None, self.prediction[0])[1],
            self.format_feature_values(),
        )
        order = np.argsort(-np.abs(values), kind="stable")
        shown_count = _MAX_DISPLAYED_COLUMNS + (len(order) == _MAX_DISPLAYED_COLUMNS + 1)
        shown, omitted = np.split(order, [shown_count])
        names = self.features
        rows = [(names[index], texts[index], values[index]) for index in shown]
        if len(omitted):
            rows.append((format_count(len(omitted), "other column"), "", values[omitted].sum()))
        columns = zip(*rows, strict=True)
        return dict(zip(("feature", "value", "contribution"), columns, strict=True)), []

    def _get_numeric_inputs(self) -> Floats:
        features = split_features(self._matrix)
        return np.column_stack(list(map(convert_to_floats, self._schema, features, strict=True)))

    def _check_row(self, row: Any) -> None:
        row_count = len(self.values)
        if not (is_integer(row) and -row_count <= row < row_count):
            raise_invalid_parameter("row", row, f"an index into the {row_count:,} explained rows")

    def _get_output_index(self, label: Any, priorities: Floats) -> int:
        if self.classes is None:
            return 0
        if label is not None:
            return get_class_index(self.classes, label)
        return 1 if len(self.classes) == 2 else int(priorities.argmax())

    def _select_output(self, label: Any, priorities: Floats) -> tuple[float, Floats, str]:
        """Return the base, values and axis label of `label`, by default the highest priority."""
        if self.classes is None:
            axis_label = "log of the prediction" if self.scale == "log" else self.scale
            return self.base, self.values, axis_label
        index = self._get_output_index(label, priorities)
        name = self.classes[index]
        axis_labels = {"prediction": name, "probability": f"P({name})"}
        axis_label = axis_labels.get(self.scale, f"{self.scale} for {name}")
        return self.base[index], self.values[..., index], axis_label
