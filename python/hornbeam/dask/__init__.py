"""Distributed fitting and prediction on a Dask cluster."""

from importlib.util import find_spec

if not (find_spec("dask") and find_spec("distributed")):
    raise ModuleNotFoundError("hornbeam.dask needs Dask: install hornbeam[dask]", name="dask")

from ._fit import fit
from ._predict import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]
