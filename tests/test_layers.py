"""Rust modules import only from lower layers. import-linter checks the same for Python."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
# Lowest first. Modules that read a fitted model come before those that grow trees.
LAYERS = [
    *("error", "rng", "simd", "memory", "executor", "short_tasks"),
    *("data", "encoding", "sampling", "dataset"),
    *(
        "model",
        "metrics",
        "predict",
        "criterion",
        "serialization",
        "export",
        "inspection",
        "pruning",
    ),
    *("split", "tree", "surrogates", "forest", "boosting", "tuning", "python"),
]


def find_imported_modules(path):
    """Return the top-level modules that a file names outside its tests and comments."""
    code = re.split(r"#\[cfg\(test\)\]\nmod \w+ \{", path.read_text(encoding="utf-8"))[0]
    code = re.sub("//.*", "", code)
    grouped = ",".join(re.findall(r"crate::\{(.*?)\};", code, re.DOTALL))
    return {*re.findall(r"crate::(\w+)", code), *re.findall(r"\w+", grouped)} & set(LAYERS)


def test_every_rust_module_has_a_layer():
    assert {path.stem for path in SOURCE.iterdir()} - {"lib"} == set(LAYERS)


def test_rust_modules_import_only_lower_layers():
    violations = []
    for path in SOURCE.rglob("*.rs"):
        parts = path.relative_to(SOURCE).with_suffix("").parts
        if not {"lib", "tests"} & set(parts):
            higher_layers = set(LAYERS[LAYERS.index(parts[0]) + 1 :])
            violations += [(parts, name) for name in find_imported_modules(path) & higher_layers]
    assert violations == []
