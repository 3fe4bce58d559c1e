"""The examples in the README and the manual run, and the manual covers the public names."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import hornbeam as hb

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(page for page in ROOT.glob("docs/**/*.md") if "_build" not in page.parts)]
# An example that needs what a test cannot provide follows the line "<!-- not run -->".
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_link_targets(page):
    return {page.parent / target for target in re.findall(r"\]\(([^):#]+)[)#]", read_page(page))}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(read_page(page))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, namespace = read_page(page), {}
    for example in EXAMPLE.finditer(text):
        # Padding makes a traceback give the page's line number.
        padding = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(padding + example[1], page, "exec"), namespace)
    plt.close("all")
    assert namespace["hb"] is hb


def test_examples_do_not_need_pandas():
    examples = [code for page in PAGES for code in EXAMPLE.findall(read_page(page))]
    assert not [code for code in examples if re.search("pandas|as_frame", code)]


def test_links_have_targets():
    assert not [
        target for page in PAGES for target in find_link_targets(page) if not target.exists()
    ]


def test_readme_lists_every_guide_page():
    assert not set(ROOT.glob("docs/guide/*.md")) - find_link_targets(README)


def test_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", read_page(ROOT / "docs/reference/index.rst"), re.MULTILINE)
    assert sorted(listed) == hb.__all__


def test_architecture_page_names_existing_files():
    """Its paths are relative to the root, `src/` or the package."""
    page = read_page(ROOT / "docs/development/architecture.md")
    paths = re.findall(r"`([\w/]+(?:\.rs|\.py|/))`", page)
    roots = [ROOT, ROOT / "src", ROOT / "python/hornbeam"]
    assert len(paths) > 20
    assert not [path for path in paths if not any((root / path).exists() for root in roots)]
