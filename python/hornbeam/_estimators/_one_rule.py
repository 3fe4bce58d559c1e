"""The decision stump that serves as a baseline classifier."""

from typing import ClassVar

from sklearn.utils import Tags

from .._data._class_weight import ClassWeight
from .._data._dataset import Dataset
from .._data._rare_categories import MinCategoryRows, mask_rare_categories
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._data._targets import OutputMode
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from ._base_decision_tree import BaseTreeClassifier


@publish_class
@register_class("OneRClassifier")
class OneRClassifier(BaseTreeClassifier):
    """A decision stump: the single split that best separates the classes, as a baseline.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits minimize.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_level_rows : int or "auto", default="auto"
        Categories with fewer rows are pooled with the missing values, so that an id column is not
        selected. "auto" is the square root of the row count, clipped to [2, 20].
    class_weight : "balanced", dict or None, default=None
        Multiplies the weight of each row by that of its class. "balanced" is inversely proportional
        to class frequency.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    tree_ : TreeStructure
        The nodes, as scikit-learn's arrays.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X = {"id": ["a", "b", "c", "d"], "age": [3, 5, 40, 60]}
    >>> hb.OneRClassifier().fit(X, [1, 1, 0, 0]).feature_importances_
    array([0., 1.])
    """

    _output_mode: ClassVar[OutputMode] = "one"

    min_level_rows: MinCategoryRows
    max_depth = 1
    min_samples_split = 2
    random_state = 0
    verbose = 0

    def __init__(
        self,
        *,
        criterion: str = "gini",
        min_samples_leaf: float = 1,
        min_level_rows: MinCategoryRows = "auto",
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _mask_identifiers(self, dataset: Dataset) -> None:
        mask_rare_categories(dataset, self.min_level_rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
