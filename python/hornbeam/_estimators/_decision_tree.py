"""Decision trees. A forest's `estimators_` are also instances of these classes."""

from typing import Any, Literal

from .._data._class_weight import ClassWeight
from .._data._schema_inference import CategoricalFeatures, TextFeatures
from .._serialization._pickling import publish_class
from .._serialization._records import register_class
from .._utils._progress import Verbose
from .._utils._typing import Floats
from ._base import RandomState, TreeRegressorMixin
from ._base_decision_tree import BaseDecisionTree, BaseTreeClassifier


@publish_class
@register_class("DecisionTreeRegressor")
class DecisionTreeRegressor(TreeRegressorMixin, BaseDecisionTree):
    """A CART regression tree with native categorical splits and missing values.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "std"}, default="squared_error"
        The impurity that splits minimize.
    splitter : {"best", "random"}, default="best"
        Whether each sampled feature is split at its best threshold or at a random one.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        The number or fraction of features sampled at each split. `None` means all.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    ccp_alpha : float, "cv" or "cv_1se", default=0.0
        The complexity parameter for minimal cost-complexity pruning. "cv" selects the subtree with
        the lowest cross-validated error, and "cv_1se" the smallest subtree within one standard
        error of that.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name.
    cv_folds : int, default=10
        The number of cross-validation folds when `ccp_alpha` is "cv" or "cv_1se".
    keep_surrogates : "auto" or bool, default="auto"
        Whether to store the competing and surrogate splits that `view_tree(model).summary()` shows.
        "auto" does so for a tree that is pruned by misclassification or cross-validation, and
        whenever it takes about a millisecond.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.

    Attributes
    ----------
    tree_ : TreeStructure
        The nodes, as scikit-learn's arrays.
    max_features_ : int
        The number of features sampled at each split.
    ccp_alpha_ : float
        The complexity parameter that cross-validation selected, if it was used.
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
    L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.DecisionTreeRegressor().fit({"size": ["S", "M", "L"]}, [1.0, 5.0, 1.0])
    >>> model.get_n_leaves()
    2
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | Literal["cv", "cv_1se"] = 0.0,
        monotonic_cst: Any = None,
        cv_folds: int = 10,
        keep_surrogates: bool | Literal["auto"] = "auto",
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())

    def predict(self, X: Any, check_input: bool = True) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.
        check_input : bool, default=True
            scikit-learn's permission to skip validation. The input is validated either way.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.predict([[0], [1]])
        array([2., 4.])
        """
        return super().predict(X)


@publish_class
@register_class("DecisionTreeClassifier")
class DecisionTreeClassifier(BaseTreeClassifier):
    """A CART classification tree with native categorical splits and missing values.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The impurity that splits minimize.
    splitter : {"best", "random"}, default="best"
        Whether each sampled feature is split at its best threshold or at a random one.
    max_depth : int or None, default=None
        The maximum depth of a tree. `None` means no limit.
    min_samples_split : int or float, default=2
        The minimum number of distinct rows in a node that is split, or a fraction of all rows.
    min_samples_leaf : int or float, default=1
        The minimum number of distinct rows in a leaf, or a fraction of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of a tree's total weight in a leaf.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        The number or fraction of features sampled at each split. `None` means all.
    random_state : int, RandomState or None, default=None
        The seed. One seed gives the same model for any `n_jobs`.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree. If set, trees grow best-first.
    min_impurity_decrease : float, default=0.0
        The minimum impurity decrease of a split, times the node's fraction of the weight.
    class_weight : "balanced", dict, list of dicts or None, default=None
        Multiplies the weight of each row by that of its class. "balanced" is inversely proportional
        to class frequency.
    ccp_alpha : float, "cv" or "cv_1se", default=0.0
        The complexity parameter for minimal cost-complexity pruning. "cv" selects the subtree with
        the lowest cross-validated error, and "cv_1se" the smallest subtree within one standard
        error of that.
    monotonic_cst : array-like, dict or None, default=None
        The monotonic constraint of each column: 1 (increasing), -1 (decreasing) or 0 (none). A dict
        gives them by column name. They apply to the probability of the second of two classes.
    prune_by : {"impurity", "misclassification"}, default="impurity"
        The cost that pruning measures. With "misclassification", as in R's rpart, even
        `ccp_alpha=0` removes the splits that correct no errors.
    cv_folds : int, default=10
        The number of cross-validation folds when `ccp_alpha` is "cv" or "cv_1se".
    keep_surrogates : "auto" or bool, default="auto"
        Whether to store the competing and surrogate splits that `view_tree(model).summary()` shows.
        "auto" does so for a tree that is pruned by misclassification or cross-validation, and
        whenever it takes about a millisecond.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        String, categorical and enum columns are always categorical. Column names, indices or a
        boolean mask mark further columns, such as ids that are stored as numbers.
    text_features : "auto", array-like or None, default="auto"
        Names, indices or a boolean mask of the string columns to split into tokens. `"auto"`
        selects columns of mostly distinct values with several words.
    n_jobs : int or None, default=None
        The number of threads. `None` means all available cores. Results do not depend on it.
    verbose : "auto", bool or int, default="auto"
        Whether to show a progress bar. "auto" shows it after 2 s, in a terminal or notebook.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    tree_ : TreeStructure
        The nodes, as scikit-learn's arrays.
    max_features_ : int
        The number of features sampled at each split.
    ccp_alpha_ : float
        The complexity parameter that cross-validation selected, if it was used.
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
    L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> model.tree_.threshold[0].item()
    0.5
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomState = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float | Literal["cv", "cv_1se"] = 0.0,
        monotonic_cst: Any = None,
        prune_by: Literal["impurity", "misclassification"] = "impurity",
        cv_folds: int = 10,
        keep_surrogates: bool | Literal["auto"] = "auto",
        categorical_features: CategoricalFeatures = "from_dtype",
        text_features: TextFeatures = "auto",
        n_jobs: int | None = None,
        verbose: Verbose = "auto",
    ) -> None:
        self._store_parameters(locals())
