"""The public random forest and extra trees classes: constructors and defaults."""

from typing import Any

from .._data._class_weight import ClassWeight
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils._progress import Verbose
from ._bagging import ForestClassifier, ForestRegressor
from ._base import RandomState
from ._forest_fit import OobScore


@publish_class
@register_class("RandomForestRegressor")
class RandomForestRegressor(ForestRegressor):
    """A random forest regressor: the mean of trees that are fitted on bootstrap samples.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson", "std"}, default="squared_error"
        The impurity that splits minimize.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        The number or fraction of features sampled at each split. `None` means all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    bootstrap : bool, default=True
        Whether each tree samples its rows with replacement.
    oob_score : "auto", bool or callable, default="auto"
        Whether to compute out-of-bag (OOB) predictions and their score. "auto" does so if any row
        is out of bag. A callable is the metric, called as `metric(y, y_pred)`.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    warm_start : bool, default=False
        Whether `fit` keeps the existing trees and adds more, up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The complexity parameter for minimal cost-complexity pruning of each tree.
    max_samples : int, float or None, default=None
        The sample size of each tree, or a fraction of the rows of positive weight.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    keep_quantiles : bool, default=False
        Whether to store the training targets of each leaf, which `predict_quantiles` requires.

    Attributes
    ----------
    estimators_ : tuple of decision trees
        The fitted trees.
    estimators_samples_ : list of ndarray
        The row indices that each tree sampled.
    oob_score_ : float
        The out-of-bag R².
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag prediction of each training row.
    oob_counts_ : ndarray of shape (n_samples,)
        The number of trees for which each training row is out of bag.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.
    n_outputs_ : int
        The number of outputs.

    References
    ----------
    L. Breiman, "Random Forests", Machine Learning 45(1), 2001.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.RandomForestRegressor(bootstrap=False).fit([[0], [1]], [2.0, 4.0])
    >>> model.predict([[0.9]])
    array([4.])
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        keep_quantiles: bool = False,
    ) -> None:
        self._store_parameters(locals())


@publish_class
@register_class("RandomForestClassifier")
class RandomForestClassifier(ForestClassifier):
    """A random forest classifier, which averages the class probabilities of its trees.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits minimize.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        The number or fraction of features sampled at each split. `None` means all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    bootstrap : bool, default=True
        Whether each tree samples its rows with replacement.
    oob_score : "auto", bool or callable, default="auto"
        Whether to compute out-of-bag (OOB) predictions and their score. "auto" does so if any row
        is out of bag. A callable is the metric, called as `metric(y, y_pred)`.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    warm_start : bool, default=False
        Whether `fit` keeps the existing trees and adds more, up to `n_estimators`.
    class_weight : {"balanced", "balanced_subsample"}, dict, list of dicts or None, default=None
        Multiplies the weight of each row by that of its class. "balanced" is inversely proportional
        to class frequency, and "balanced_subsample" is equivalent.
    ccp_alpha : float, default=0.0
        The complexity parameter for minimal cost-complexity pruning of each tree.
    max_samples : int, float or None, default=None
        The sample size of each tree, or a fraction of the rows of positive weight.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name. They apply to the probability of the second of two classes.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    estimators_ : tuple of decision trees
        The fitted trees.
    estimators_samples_ : list of ndarray
        The row indices that each tree sampled.
    oob_score_ : float
        The out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag class probabilities of each training row.
    oob_counts_ : ndarray of shape (n_samples,)
        The number of trees for which each training row is out of bag.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.
    n_outputs_ : int
        The number of outputs.

    References
    ----------
    L. Breiman, "Random Forests", Machine Learning 45(1), 2001.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.RandomForestClassifier(bootstrap=False).fit([[0], [1]], ["no", "yes"])
    >>> model.predict([[0.9]]).tolist()
    ['yes']
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
    ) -> None:
        self._store_parameters(locals())


@publish_class
@register_class("ExtraTreesRegressor")
class ExtraTreesRegressor(ForestRegressor):
    """An extremely randomized trees regressor, with one random threshold per sampled feature.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson", "std"}, default="squared_error"
        The impurity that splits minimize.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        The number or fraction of features sampled at each split. `None` means all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    bootstrap : bool, default=False
        Whether each tree samples its rows with replacement.
    oob_score : "auto", bool or callable, default="auto"
        Whether to compute out-of-bag (OOB) predictions and their score. "auto" does so if any row
        is out of bag. A callable is the metric, called as `metric(y, y_pred)`.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    warm_start : bool, default=False
        Whether `fit` keeps the existing trees and adds more, up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The complexity parameter for minimal cost-complexity pruning of each tree.
    max_samples : int, float or None, default=None
        The sample size of each tree, or a fraction of the rows of positive weight.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    keep_quantiles : bool, default=False
        Whether to store the training targets of each leaf, which `predict_quantiles` requires.

    Attributes
    ----------
    estimators_ : tuple of decision trees
        The fitted trees.
    estimators_samples_ : list of ndarray
        The row indices that each tree sampled.
    oob_score_ : float
        The out-of-bag R².
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag prediction of each training row.
    oob_counts_ : ndarray of shape (n_samples,)
        The number of trees for which each training row is out of bag.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.
    n_outputs_ : int
        The number of outputs.

    References
    ----------
    P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63(1), 2006.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.ExtraTreesRegressor().fit([[0], [1]], [2.0, 4.0])
    >>> model.predict([[1]])
    array([4.])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: OobScore = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        keep_quantiles: bool = False,
    ) -> None:
        self._store_parameters(locals())


@publish_class
@register_class("ExtraTreesClassifier")
class ExtraTreesClassifier(ForestClassifier):
    """An extremely randomized trees classifier, with one random threshold per sampled feature.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits minimize.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        The number or fraction of features sampled at each split. `None` means all.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    bootstrap : bool, default=False
        Whether each tree samples its rows with replacement.
    oob_score : "auto", bool or callable, default="auto"
        Whether to compute out-of-bag (OOB) predictions and their score. "auto" does so if any row
        is out of bag. A callable is the metric, called as `metric(y, y_pred)`.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.
    warm_start : bool, default=False
        Whether `fit` keeps the existing trees and adds more, up to `n_estimators`.
    class_weight : {"balanced", "balanced_subsample"}, dict, list of dicts or None, default=None
        Multiplies the weight of each row by that of its class. "balanced" is inversely proportional
        to class frequency, and "balanced_subsample" is equivalent.
    ccp_alpha : float, default=0.0
        The complexity parameter for minimal cost-complexity pruning of each tree.
    max_samples : int, float or None, default=None
        The sample size of each tree, or a fraction of the rows of positive weight.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name. They apply to the probability of the second of two classes.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    estimators_ : tuple of decision trees
        The fitted trees.
    estimators_samples_ : list of ndarray
        The row indices that each tree sampled.
    oob_score_ : float
        The out-of-bag accuracy.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag class probabilities of each training row.
    oob_counts_ : ndarray of shape (n_samples,)
        The number of trees for which each training row is out of bag.
    feature_importances_ : ndarray of shape (n_features,)
        The normalized impurity decrease of each column.
    schema_ : Schema
        The names, types and categories of the training columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The training column names, if `X` had any.
    n_outputs_ : int
        The number of outputs.

    References
    ----------
    P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63(1), 2006.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.ExtraTreesClassifier().fit([[0], [1]], ["no", "yes"])
    >>> model.predict([[1]]).tolist()
    ['yes']
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: OobScore = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
    ) -> None:
        self._store_parameters(locals())
