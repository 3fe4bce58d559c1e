"""The estimator parameters that `--categorical` and `--text` set."""

from collections.abc import Sequence
from typing import Any

from .._io._names import find_name
from ._read_config import ReadConfig


def build_column_params(
    features: Sequence[str], config: ReadConfig, text_names: Sequence[str]
) -> dict[str, Any]:
    """`text_names` are the arguments of `--text`. Without any, text columns are detected."""
    categorical = [name for name in config.options.categorical if name in features]
    text = [find_name(name, config.column_names) for name in text_names]
    for name in text:
        if name not in features:
            raise ValueError(f"--text names {name!r}, which is not a feature")
        if name in categorical:
            raise ValueError(f"{name!r} is in both --text and --categorical")
    return {"categorical_features": categorical, "text_features": text or "auto"}
