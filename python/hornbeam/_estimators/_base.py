"""The base class of the tree estimators, and the mixins for regression and classification.

Every fit is `_fit_dataset(_read_dataset(...))`. It assigns one `FittedState` to the estimator as
its last step, so a fit that fails or is interrupted keeps the previous state.
"""

import os
from abc import ABC, abstractmethod
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._data._dataset import Dataset
from .._data._matrix import FeatureMatrix
from .._data._schema import Schema
from .._data._targets import OutputMode, compute_argmax_classes, split_by_output
from .._model._kind import ModelKind
from .._model._model_support import check_model_operation
from .._model._state import FittedState
from .._serialization._codec import save_model
from .._serialization._pickling import dump_pickle_state, get_default_parameters, load_pickle_state
from .._utils._execution import ExecutionContext
from .._utils._progress import Verbose
from .._utils._typing import Array, Floats
from .._utils._validation import check_bool, check_option, raise_invalid_parameter
from ._stored_keys import PARAMETERS_KEY, STATE_KEY

# Methods import the exports and the stored records, which would double the time to import this.
if TYPE_CHECKING:
    from .._export._arrays import ExportModel
    from .._export._encoder import ExportEncoder

type RandomState = int | np.random.RandomState | None

_PICKLED_ATTRIBUTES = {"_state": STATE_KEY}


class BaseTreeModel(BaseEstimator, ABC):  # type: ignore[misc]
    """An estimator whose fitted attributes are read from one `FittedState`."""

    _state_class: ClassVar[type[FittedState]]
    _kind_class: ClassVar[type[ModelKind | None]] = type(None)
    _stored_as: ClassVar[str]
    _output_mode: ClassVar[OutputMode] = "one"
    #: The float type to which the exported scikit-learn estimator casts its input.
    _sklearn_input_dtype: ClassVar[Any] = np.float32

    n_jobs: int | None = None
    verbose: Verbose = "auto"
    categorical_features: Any = "from_dtype"
    text_features: Any = "auto"
    _state: FittedState | None = None
    #: The estimator that holds this one. Errors in the input name it instead.
    _owner: BaseTreeModel | None = None

    @abstractmethod
    def _fit_dataset(self, dataset: Dataset) -> None:
        """Fit on `dataset`, which may be modified, and assign `_state`."""

    @abstractmethod
    def _export_sklearn(self, export_model: ExportModel) -> Any:
        """Convert the model to the corresponding scikit-learn estimator."""

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn requires."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _read_dataset(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, schema: Schema | None = None
    ) -> Dataset:
        """Validate and encode the arguments of `fit`. Without a `schema`, infer one from `X`."""
        return Dataset.from_table(
            X,
            y,
            sample_weight,
            groups,
            classify=isinstance(self, TreeClassifierMixin),
            categorical_features=self.categorical_features,
            text_features=self.text_features,
            n_jobs=self.n_jobs,
            outputs=self._output_mode,
            reference=None if schema is None else (schema, self),
        )

    def _get_state(self) -> FittedState:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._state

    def _create_context(self, label: str = "Predicting") -> ExecutionContext:
        return ExecutionContext(self.n_jobs, self.verbose, label)

    def _encode_table(self, state: FittedState, X: Any) -> FeatureMatrix:
        return state.schema.encode_table(X, self._owner or self)

    def _predict_values(self, state: FittedState, X: Any) -> Floats:
        return state.ensemble.predict(self._encode_table(state, X), self._create_context())

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the index of the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_trees)
            The node indices.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.apply([[0]]).shape
        (1, 3)
        """
        check_model_operation(self, "apply")
        state = self._get_state()
        features = self._encode_table(state, X)
        return state.ensemble.predict_leaf_indices(features, self._create_context())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted model to a file that `hornbeam.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.save("model.hornbeam")
        """
        self._get_state()
        save_model(self, path, self.n_jobs)

    @property
    def schema_(self) -> Schema:
        """The names, types, categories and date parts of the training columns."""
        return self._get_state().schema

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return self._get_state().schema.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The training column names, if `X` had any."""
        names = self._get_state().schema.names
        if names is None:
            raise AttributeError("feature_names_in_ requires a fit on an X with column names")
        return names

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """A mask of the unordered categorical columns, or `None` if there are none."""
        mask = np.array([column.kind == "categorical" for column in self._get_state().schema])
        return mask if mask.any() else None

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        return self._get_state().n_outputs

    @property
    def feature_importances_(self) -> Floats:
        """The impurity decrease of each column, normalized to sum to 1; zeros without splits."""
        state = self._get_state()
        if "importances" not in state.cache:
            by_feature = state.ensemble.compute_impurity_importances(ExecutionContext(self.n_jobs))
            state.cache["importances"] = state.schema.sum_by_column(by_feature)
        return np.array(state.cache["importances"])

    def to_encoder(self) -> ExportEncoder:
        """Return the transformer that converts a raw table to the input of the exported models.

        Exported models read only numbers, so categories and dates must be encoded first.

        Returns
        -------
        ExportEncoder
            A fitted scikit-learn transformer.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit({"size": ["S", "L"]}, [2.0, 4.0])
        >>> model.to_encoder().transform({"size": ["S"]}).dtype
        dtype('float64')
        """
        from .._export._arrays import ExportModel

        check_model_operation(self, "to_encoder")
        return ExportModel(self._get_state()).encoder

    def to_sklearn(self, *, allow_rounding: bool = False) -> Any:
        """Export the model to scikit-learn, with equal predictions for every float32 input.

        Parameters
        ----------
        allow_rounding : bool, default=False
            Whether to export even if the target's float type merges training values that a split
            separates. By default, that raises `ValueError`.

        Returns
        -------
        estimator
            A fitted scikit-learn estimator. If it requires the encoder, that is its `encoder_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> model.to_sklearn().predict([[1]])
        array([4.])
        """
        check_model_operation(self, "to_sklearn")
        dtype = self._sklearn_input_dtype
        return self._export_sklearn(self._build_export_model("scikit-learn", dtype, allow_rounding))

    def to_treelite(self, *, allow_rounding: bool = False, allow_negative: bool = False) -> Any:
        """Export the model to Treelite, with equal predictions for every float64 input.

        Parameters
        ----------
        allow_rounding : bool, default=False
            Whether to export even if the target's float type merges training values that a split
            separates. By default, that raises `ValueError`.
        allow_negative : bool, default=False
            Whether to export a model that may clip some prediction at 0, as boosting and
            AutoForest do for a non-negative target. Treelite cannot clip, so by default that raises
            `ValueError`, unless every score is proven to be non-negative.

        Returns
        -------
        treelite.Model
            The exported model.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.to_treelite().num_tree
        3
        """
        check_model_operation(self, "to_treelite")
        _require_package("treelite")
        from .._export._treelite import export_treelite

        export_model = self._build_export_model("Treelite", np.float64, allow_rounding)
        if not check_bool("allow_negative", allow_negative) and export_model.has_clipped_rows:
            raise ValueError(
                "this model clips negative scores at 0, which Treelite cannot express. Use "
                "to_onnx(), or pass allow_negative=True and apply np.maximum(predictions, 0)."
            )
        return export_treelite(export_model)

    def to_onnx(
        self,
        dtype: Any = np.float64,
        *,
        inputs: Literal["matrix", "columns"] = "matrix",
        allow_rounding: bool = False,
    ) -> Any:
        """Export the model to ONNX.

        Parameters
        ----------
        dtype : {np.float64, np.float32}, default=np.float64
            The type of the graph's input, `X`.
        inputs : {"matrix", "columns"}, default="matrix"
            "matrix" has one input, `X`: a numeric table or the output of `to_encoder()`. "columns"
            has a 1-D input for each column, under its name: strings for categories, float64 for
            numbers, and int64 microseconds for timestamps and durations.
        allow_rounding : bool, default=False
            Whether to export even if the target's float type merges training values that a split
            separates. By default, that raises `ValueError`.

        Returns
        -------
        onnx.ModelProto
            A model whose outputs are `prediction`, or `label` and `probabilities`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeRegressor().fit([[0], [1]], [2.0, 4.0])
        >>> [output.name for output in model.to_onnx().graph.output]
        ['prediction']
        """
        return self._export_onnx(dtype, inputs, allow_rounding, None)

    def _export_onnx(
        self, dtype: Any, inputs: str, allow_rounding: bool, log_offset: int | None
    ) -> Any:
        check_option("inputs", inputs, ("matrix", "columns"))
        if inputs == "columns" and np.dtype(dtype) != np.float64:
            raise_invalid_parameter("dtype", dtype, "float64 if inputs='columns'")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise_invalid_parameter("dtype", dtype, "float32 or float64")
        check_model_operation(self, "to_onnx")
        _require_package("onnx")
        from .._export._onnx import export_onnx

        dtype = np.dtype(dtype)
        export_model = self._build_export_model("this ONNX model", dtype, allow_rounding)
        return export_onnx(export_model, dtype, inputs, log_offset)

    def _build_export_model(self, target: str, dtype: Any, allow_rounding: bool) -> ExportModel:
        from .._export._arrays import ExportModel

        export_model = ExportModel(self._get_state())
        if not check_bool("allow_rounding", allow_rounding):
            export_model.check_precision(target, dtype)
        return export_model

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._output_mode != "one"
        return tags

    def _dump_state(self) -> dict[str, Any]:
        """Return the contents of a model file, by stored name."""
        names = sorted(get_default_parameters(type(self)))
        return {
            PARAMETERS_KEY: {name: getattr(self, name) for name in names},
            STATE_KEY: self._state and self._state.to_record(),
        }

    def _load_state(self, stored: dict[str, Any]) -> None:
        """Initialize a blank instance from the result of `_dump_state`."""
        # The constructor supplies the default of each parameter that the file lacks.
        type(self).__init__(self, **stored[PARAMETERS_KEY])
        self._load_record(stored[STATE_KEY])

    def _load_record(self, record: object) -> None:
        from .._model._state_record import StateRecord

        if record is None:
            return
        is_classifier = isinstance(self, TreeClassifierMixin)
        if (
            isinstance(record, StateRecord)
            and isinstance(record.kind, self._kind_class)
            and (record.classes is not None) == is_classifier
        ):
            self._state = self._state_class.from_record(record)
        if self._state is None or not self._is_state_consistent():
            raise ValueError(f"its fitted state is invalid for a {type(self).__name__}")

    def _is_state_consistent(self) -> bool:
        """Return whether the fields of a loaded state agree with each other."""
        return True

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        if self._state is not None:
            attributes["_state"] = self._state.to_record()
        return dump_pickle_state(attributes, _PICKLED_ATTRIBUTES)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        from .._model import _state_record as _state_record

        attributes = load_pickle_state(type(self), pickled, _PICKLED_ATTRIBUTES)
        record = attributes.pop("_state", None)
        self.__dict__.update(attributes)
        self._load_record(record)

    def __copy__(self) -> Self:
        # The default implementation would serialize the state, through `__getstate__`.
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(vars(self))
        return duplicate


def _require_package(package: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"to_{package} requires the {package} package: pip install {package}")


# The mixins call methods of the `BaseTreeModel` that they are combined with.
if TYPE_CHECKING:
    _MixinBase = BaseTreeModel
else:
    _MixinBase = object


class TreeRegressorMixin(RegressorMixin, _MixinBase):  # type: ignore[misc]
    """Prediction for regressors."""

    def predict(self, X: Any) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.RandomForestRegressor(3, bootstrap=False).fit([[0], [1]], [2.0, 4.0])
        >>> model.predict([[0], [1]])
        array([2., 4.])
        """
        return self._predict_values(self._get_state(), X)


class TreeClassifierMixin(ClassifierMixin, _MixinBase):  # type: ignore[misc]
    """Prediction and class attributes for classifiers."""

    @property
    def classes_(self) -> Any:
        """The sorted labels, with the dtype of `y`; a list of them for multiple outputs."""
        state = self._get_state()
        assert state.classes is not None
        labels = state.classes.copy()
        return labels if state.class_counts is None else split_by_output(labels, state.class_counts)

    @property
    def n_classes_(self) -> Any:
        """The number of classes; a list of counts for multiple outputs."""
        class_counts = self._get_state().class_counts
        return len(self.classes_) if class_counts is None else list(class_counts)

    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels. A tie resolves to the class that is first in `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.ExtraTreesClassifier(3).fit([[0], [1]], ["no", "yes"])
        >>> model.predict([[1]]).tolist()
        ['yes']
        """
        state = self._get_state()
        assert state.classes is not None
        if (class_counts := state.class_counts) is None:
            features = self._encode_table(state, X)
            class_indices = state.ensemble.predict_classes(features, self._create_context())
        else:
            probabilities = self._predict_values(state, X)
            output_offsets = np.cumsum([0, *class_counts[:-1]])
            class_indices = compute_argmax_classes(probabilities, class_counts) + output_offsets
        labels: Array = state.classes.take(class_indices)
        return labels

    def predict_proba(self, X: Any) -> Any:
        """Predict the class probabilities of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one per output
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.ExtraTreesClassifier(3).fit([[0], [1]], ["no", "yes"])
        >>> model.predict_proba([[1]])
        array([[0., 1.]])
        """
        state = self._get_state()
        probabilities = self._predict_values(state, X)
        if state.class_counts is None:
            return probabilities
        return split_by_output(probabilities, state.class_counts)

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the natural logarithm of the class probabilities of each row.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The rows, with the columns of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list with one per output
            The log-probabilities, which are `-inf` where the probability is 0.

        Examples
        --------
        >>> import hornbeam as hb
        >>> model = hb.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
        >>> model.predict_log_proba([[1]]).tolist()
        [[-inf, 0.0]]
        """
        probabilities = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            if isinstance(probabilities, list):
                return list(map(np.log, probabilities))
            return np.log(probabilities)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags
