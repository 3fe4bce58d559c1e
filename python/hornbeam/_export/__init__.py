"""Exports to scikit-learn, Treelite and ONNX, each built from `_arrays.ExportModel`."""
