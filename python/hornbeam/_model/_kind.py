"""The interface of a model that is neither a regressor nor a classifier.

Inspection, the exports, the report and the command refuse such a model unless its kind lists them.
Where a kind needs its own algorithm, the higher layer dispatches on the kind's type.
"""

from collections.abc import Callable
from typing import ClassVar, NoReturn

from .. import _core
from .._data._matrix import FeatureMatrix
from .._serialization._records import Storable
from .._utils._execution import ExecutionContext
from .._utils._typing import Codes, Floats

#: The base values `(outputs,)`, the contributions `(rows, columns, outputs)` and the predictions.
type Contributions = tuple[Floats, Floats, Floats]


class UnsupportedModelError(TypeError, ValueError):
    """The operation has no meaning for this kind of model.

    The message lists the supported operations. It is both a `TypeError` and a `ValueError`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> X, y = [[0], [1]], {"event": [True, False], "time": [3, 5]}
    >>> try:
    ...     hb.score_curve(hb.RandomSurvivalForest(3).fit(X, y), X, y)
    ... except hb.UnsupportedModelError as error:
    ...     print(str(error).split(";")[0])
    score_curve has no meaning for a survival forest
    """


class ModelKind(Storable):
    """The fitted data of one kind of model, and its rule from tree outputs to one prediction.

    The defaults suit a prediction that is the mean of the trees.
    """

    #: For messages, such as "a survival forest".
    model_name: ClassVar[str]
    #: For titles, such as "risk score".
    prediction_name: ClassVar[str]
    #: The public functions, methods and commands that support this kind.
    operations: ClassVar[frozenset[str]]
    #: Whether trees can split on the tokens of a text column.
    uses_tokens: ClassVar[bool] = True

    @classmethod
    def check_operation(cls, operation: str | None) -> None:
        if operation not in cls.operations:
            cls.raise_unsupported(operation)

    @classmethod
    def raise_unsupported(cls, operation: str | None) -> NoReturn:
        raise UnsupportedModelError(
            f"{operation or 'this function'} has no meaning for {cls.model_name}; "
            f"it supports {', '.join(sorted(cls.operations))}"
        )

    def check_ensemble(self, ensemble: _core.TreeEnsemble) -> None:
        """Raise `ValueError` unless a loaded kind is consistent with `ensemble`."""

    def convert_outputs(self, outputs: Floats) -> Floats:
        """Map the ensemble's outputs, on the last axis, to predictions on an axis of length 1."""
        return outputs

    def compute_contributions(
        self, explain_outputs: Callable[[FeatureMatrix], Contributions], matrix: FeatureMatrix
    ) -> Contributions:
        """Explain the predictions of `matrix`, given a function that explains the outputs."""
        return explain_outputs(matrix)

    def compute_dependence(
        self, compute_outputs: Callable[[Codes, bool], Floats], rows: Codes, ice: bool
    ) -> Floats:
        """Return the partial dependence of the predictions, given that of the outputs."""
        return compute_outputs(rows, ice)


def explain_rows(
    explainer: _core.Explainer,
    kind: ModelKind | None,
    matrix: FeatureMatrix,
    rows: Codes | None,
    uses_shap: bool,
    context: ExecutionContext,
) -> Contributions:
    """Explain the predictions of `rows` of `matrix`, or of all rows for `None`."""

    def explain_outputs(features: FeatureMatrix) -> Contributions:
        return explainer.compute_contributions(features, rows, uses_shap, context)

    if kind is None:
        return explain_outputs(matrix)
    return kind.compute_contributions(explain_outputs, matrix)
