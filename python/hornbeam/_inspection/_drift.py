"""Drift detection by adversarial validation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._data._column import Column
from .._data._frames import to_frame
from .._data._matrix import (
    EncodedFeature,
    compute_present_mask,
    concatenate_feature,
    count_rows,
    get_dense_features,
    take_feature_rows,
)
from .._data._schema import Schema
from .._data._schema_inference import CategoricalFeatures, infer_schema
from .._estimators._forest import RandomForestClassifier
from .._metrics import compute_auc
from .._utils._execution import ExecutionContext
from .._utils._formatting import format_count
from .._utils._random import resolve_seed
from ._column_groups import resolve_column_groups
from ._importance import ImportanceResult, describe_measure, rank_and_test
from ._labeled_data import read_labeled_data, to_masked_array
from ._model_input import sample_rows
from ._scoring import score_out_of_sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PERMUTATION_COUNT = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DriftResult(ImportanceResult):
    """The result of adversarial validation, returned by `drift`.

    The attributes of `ImportanceResult` hold the classifier's permutation importances, which
    identify the columns that drifted.

    Attributes
    ----------
    auc : float
        The classifier's out-of-bag ROC AUC: about 0.5 if both tables have the same distribution,
        and 1 if they are fully separable.

    Examples
    --------
    >>> import hornbeam as hb
    >>> result = hb.drift({"year": list(range(50))}, {"year": list(range(100, 150))})
    >>> result.auc
    1.0
    """

    auc: float

    @property
    def title(self) -> str:
        """A one-line description of the table."""
        return f"Adversarial validation: AUC {self.auc:.3f} (0.5 is chance)"

    def plot(self, ax: Axes | None = None, *, max_features: int = 10) -> Axes:
        """Plot the largest permutation importances, with the AUC as the title.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.
        max_features : int, default=10
            The maximum number of columns to plot.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import hornbeam as hb
        >>> ax = hb.drift({"year": list(range(50))}, {"year": list(range(100, 150))}).plot()
        """
        from .._plot._axes import set_title

        ax = super().plot(ax, max_features=max_features)
        set_title(ax, self.title)
        return ax


def drift(
    X_train: Any,
    X: Any,
    *,
    max_rows: int | None = 10_000,
    categorical_features: CategoricalFeatures = "from_dtype",
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> DriftResult:
    """Detect covariate shift between two tables by adversarial validation.

    A random forest is fitted to classify which table each row comes from, and is scored out of
    bag. This is also called a classifier two-sample test.

    Parameters
    ----------
    X_train : table of shape (n_training_rows, n_columns)
        The reference table.
    X : table
        The new table. Columns that `X_train` does not have are ignored.
    max_rows : int or None, default=10_000
        The maximum number of rows to sample from each table.
    categorical_features : "from_dtype" or list, default="from_dtype"
        The columns to treat as categorical, as in `RandomForestRegressor`.
    n_jobs : int, optional
        The number of threads, as in `RandomForestRegressor`.
    random_state : int, RandomState or None, default=0
        The seed of the row samples, the forest and the permutations.

    Returns
    -------
    DriftResult
        The classifier's AUC and its permutation importances.

    References
    ----------
    D. Lopez-Paz and M. Oquab, "Revisiting Classifier Two-Sample Tests", ICLR, 2017.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X_train = {"size": [1, 2] * 25, "year": list(range(50))}
    >>> X = {"size": [1, 2] * 25, "year": list(range(100, 150))}
    >>> hb.drift(X_train, X).significant_features
    ['year']
    """
    schema, training_matrix = infer_schema(X_train, categorical_features, n_jobs)
    seed = resolve_seed(random_state)
    model = RandomForestClassifier(
        50,
        min_samples_leaf=5,
        oob_score=False,
        n_jobs=n_jobs,
        random_state=seed,
    )
    old_features = get_dense_features(training_matrix)
    new_features = _encode_with_unseen_categories(schema, X, model)
    old_rows, old_notes = sample_rows(count_rows(training_matrix), max_rows, seed)
    new_rows, new_notes = sample_rows(len(new_features[0][0]), max_rows, seed + 1)
    table = {}
    for index, old in old_features.items():
        samples = [
            take_feature_rows(old, old_rows),
            take_feature_rows(new_features[index], new_rows),
        ]
        table[str(index)] = to_masked_array(
            concatenate_feature(samples), schema.category_counts[index]
        )
    # Text is tokenized again: a vocabulary from `X_train` alone would identify its rows.
    old_texts, new_texts = (schema._read_texts(each, model) for each in (X_train, X))
    text_names = {index: str(schema.feature_offsets[index]) for index in old_texts}
    for index, name in text_names.items():
        table[name] = np.concatenate([old_texts[index][old_rows], new_texts[index][new_rows]])
    model.set_params(
        categorical_features=[schema.category_counts[index] is not None for index in old_features],
        text_features=list(text_names.values()),
    )
    is_new = np.repeat([0, 1], [len(old_rows), len(new_rows)])
    model.fit(table, is_new)
    scorer = score_out_of_sample(read_labeled_data(model, table, is_new, None), "train")
    probabilities = scorer.predict()
    is_scored = ~np.isnan(probabilities[:, 0])
    auc = compute_auc(is_new[is_scored], probabilities[is_scored], scorer.weights[is_scored])

    groups, metric = resolve_column_groups(schema, None), scorer.choose_metric("brier")
    sources = schema.sources[list(old_features)][model.schema_.sources]
    features = [np.flatnonzero(np.isin(sources, group.columns)).tolist() for group in groups]
    values, stderrs = scorer.compute_permutation_importance(
        metric, features, _PERMUTATION_COUNT, seed
    )
    note = (
        f"Scored out of bag on {len(old_rows):,} old and {format_count(len(new_rows), 'new row')}."
    )
    measure, notes = describe_measure(metric, "permuted"), (note, *old_notes, *new_notes)
    result = rank_and_test(groups, values, stderrs, measure, notes, scorer.sample_size)
    return DriftResult(**vars(result), auc=auc)


def _encode_with_unseen_categories(
    schema: Schema, X: Any, model: object
) -> dict[int, EncodedFeature]:
    """Encode `X` by `schema`, with an additional code for each unseen category.

    Encoding them as missing would identify every new row of an identifier column, although the
    reference table's identifiers are equally rare.
    """
    features, frame = get_dense_features(schema.encode_features(X, model)), to_frame(X)
    frame_indices = schema._match_columns(frame, model)
    for column, index, frame_index in zip(
        schema, schema.feature_offsets.tolist(), frame_indices, strict=False
    ):
        is_unseen = column.is_unseen(features[index])
        if column.kind == "empty":
            codes = _factorize(column, frame.get_column(frame_index))
            is_present = compute_present_mask(codes, is_categorical=True)
            features[index] = np.where(is_present, 0.0, np.nan), None
        elif column.kind == "categorical" and is_unseen.any():
            new_codes = _factorize(column, frame.get_column(frame_index))[0] + len(column.levels)
            features[index] = np.where(is_unseen, new_codes, features[index][0]), None
    return features


def _factorize(column: Column, values: Any) -> EncodedFeature:
    [(_, encoded)] = _core.fit_encode_columns([(column.name, values)], [True], ExecutionContext())
    return encoded[0]
