"""`hornbeam predict` imports few modules, which tests in one process cannot observe."""

import subprocess
import sys

PROGRAM = """
import importlib, pkgutil
import hornbeam._cli._commands._predict, hornbeam._model as package
from hornbeam._serialization._records import Storable

registered = set(Storable._classes)
for module in pkgutil.walk_packages(package.__path__, "hornbeam._model."):
    importlib.import_module(module.name)
print(sorted(set(Storable._classes) - registered))
"""


def test_predict_can_decode_every_class_of_a_fitted_state():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).strip() == "[]"
