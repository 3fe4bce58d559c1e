"""A builder of ONNX graphs."""

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from .. import _core
from .._utils._typing import Array

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
# Internal names must differ from the names of the user's columns.
_NAME_PREFIX = "hornbeam/"


class GraphBuilder:
    """Builds an ONNX graph. Each node has one output, and is referred to by that output's name."""

    #: The name of the float64 matrix that the trees read.
    features: str

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="hornbeam")

    def add_input(self, name: str, dtype: Any, *row_shape: int) -> str:
        self._graph.input.append(_make_value_info(name, dtype, *row_shape))
        return name

    def add_node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node and return its output name. An input is a name or a constant array."""
        name = f"{_NAME_PREFIX}{operator}_{len(self._graph.node)}"
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, input=names, output=[name], domain=domain)
        for key, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(helper.make_attribute(key, value))
            elif value.dtype == np.int64:
                node.attribute.add(name=key, type=AttributeProto.INTS, ints=value.tolist())
            else:
                node.attribute.append(helper.make_attribute(key, numpy_helper.from_array(value)))
        return name

    def add_output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        shaped = self.add_node("Reshape", value, np.array([-1, *row_shape]))
        self._graph.node.append(helper.make_node("Identity", [shaped], [name]))
        self._graph.output.append(_make_value_info(name, dtype, *row_shape))

    def build_model(self) -> onnx.ModelProto:
        return helper.make_model_gen_version(
            self._graph,
            opset_imports=_OPSETS,
            producer_name="hornbeam",
            producer_version=_core.VERSION,
        )

    def _add_constant(self, array: Array) -> str:
        name = f"{_NAME_PREFIX}constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _make_value_info(name: str, dtype: Any, *row_shape: int) -> onnx.ValueInfoProto:
    tensor_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, tensor_type, ["rows", *row_shape])
