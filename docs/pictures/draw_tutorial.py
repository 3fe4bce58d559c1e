"""Runs the tutorial, and saves each example's figure as the picture that follows it."""

import re
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

GUIDE = Path(__file__).resolve().parents[1] / "guide"
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n!\[[^]]*\]\((\S+)\))?", re.MULTILINE | re.DOTALL)

pyplot.switch_backend("agg")
namespace = {}
for code, image_path in EXAMPLE.findall((GUIDE / "tutorial.md").read_text(encoding="utf-8")):
    exec(code, namespace)
    if image_path:
        pyplot.savefig(GUIDE / image_path, dpi=90)
        pyplot.close()
        # A palette makes the file a third of the size.
        indexed = (
            Image.open(GUIDE / image_path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        )
        indexed.save(GUIDE / image_path, optimize=True)
