"""An Arrow stream whose column name is not UTF-8, which PyArrow itself refuses to export."""

import ctypes

import pyarrow as pa
import pytest

import hornbeam as hb


class ArrowSchema(ctypes.Structure):
    pass


ArrowSchema._fields_ = [
    *((name, ctypes.c_void_p) for name in ("format", "name", "metadata")),
    *((name, ctypes.c_int64) for name in ("flags", "n_children")),
    ("children", ctypes.POINTER(ctypes.POINTER(ArrowSchema))),
]
GetSchema = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ArrowSchema))
GetPointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


class InvalidNameTable:
    def __arrow_c_stream__(self, requested_schema=None):
        capsule = pa.table({"name": [1.0, 2.0]}).__arrow_c_stream__()
        get_pointer = GetPointer(("PyCapsule_GetPointer", ctypes.pythonapi))
        first_field = ctypes.c_void_p.from_address(get_pointer(capsule, b"arrow_array_stream"))
        get_valid_schema = GetSchema(first_field.value)

        def get_schema(stream, schema):
            status = get_valid_schema(stream, schema)
            ctypes.memmove(schema[0].children[0][0].name, b"\xff", 1)
            return status

        self.callback = GetSchema(get_schema)
        first_field.value = ctypes.cast(self.callback, ctypes.c_void_p).value
        return capsule


def test_a_column_name_that_is_not_utf8_is_an_error():
    with pytest.raises(ValueError, match="column name or type is not UTF-8"):
        hb.DecisionTreeRegressor().fit(InvalidNameTable(), [1.0, 2.0])
