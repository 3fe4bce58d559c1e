"""Sphinx configuration. `python3 dev.py docs` builds the site."""

import hornbeam

project = "hornbeam"
release = hornbeam.__version__
html_title = "hornbeam"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

autodoc_typehints = "none"
numpydoc_show_class_members = False


def list_documented_members(class_name: str, member_names: list[str]) -> list[str]:
    """Return the public members that hornbeam defines, and not those of scikit-learn's bases."""
    cls = getattr(hornbeam, class_name)
    own_bases = [base for base in cls.__mro__ if base.__module__.startswith("hornbeam")]
    return [
        name
        for name in member_names
        if not (name.startswith("_") or name.endswith("_request"))
        and callable(getattr(cls, name, None))
        and any(name in vars(base) for base in own_bases)
    ]


autosummary_context = {"list_documented_members": list_documented_members}
# That function cannot be pickled, which only disables caching of the configuration.
suppress_warnings = ["config.cache"]

html_theme = "pydata_sphinx_theme"
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"footer_start": [], "footer_end": []}
