"""Every public class, method and function has a valid numpydoc docstring, whose example runs."""

import dataclasses
import doctest
import inspect
import pkgutil
from functools import cached_property
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.validate import validate

import hornbeam as hb
import hornbeam.dask

# See https://numpydoc.readthedocs.io/en/latest/validation.html.
CHECKS = {
    *("GL06", "GL07", "GL08", "SS01", "EX01", "RT01", "RT03", "YD01"),
    *("PR01", "PR02", "PR03", "PR04", "PR07", "PR10"),
}


def list_public_objects():
    """Return the public objects by dotted name. An inherited member is listed once."""
    names = [f"{module.__name__}.{name}" for module in (hb, hb.dask) for name in module.__all__]
    objects = {name: pkgutil.resolve_name(name) for name in names}
    members = {}
    for name, cls in objects.items():
        for base in cls.__mro__ if inspect.isclass(cls) else ():
            for key, member in vars(base).items():
                is_own = base.__module__.startswith("hornbeam") and not key.startswith("_")
                is_visible = is_own and inspect.getattr_static(cls, key) is member
                if is_visible and (inspect.isroutine(member) or isinstance(member, property)):
                    members.setdefault(id(member), (f"{name}.{key}", member))
    # scikit-learn generates a `set_<method>_request` method on each estimator.
    return objects | {name: each for name, each in members.values() if "_request" not in name}


OBJECTS = list_public_objects()
PROPERTIES = [
    name for name, each in OBJECTS.items() if isinstance(each, property | cached_property)
]
CALLABLES = [name for name in OBJECTS if name not in PROPERTIES]


@pytest.mark.parametrize("name", PROPERTIES)
def test_property_has_a_summary(name):
    assert OBJECTS[name].__doc__


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_is_valid(name):
    each, checks = OBJECTS[name], CHECKS
    if inspect.isclass(each):
        is_error = issubclass(each, Exception)
        assert is_error or "Attributes\n" in each.__doc__
        # Users receive results and errors, and never construct them.
        if is_error or dataclasses.is_dataclass(each) or not hasattr(each, "get_params"):
            checks = checks - {"PR01"}
    assert not [error for error in validate(name)["errors"] if error[0] in checks]


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    docstring = inspect.getdoc(pkgutil.resolve_name(name))
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, None)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(example)
    plt.close("all")
    assert result.attempted > 0
    assert result.failed == 0


def test_docstrings_are_literals():
    sources = Path(hb.__file__).parent.rglob("*.py")
    assert not [path for path in sources if "__doc__ =" in path.read_text(encoding="utf-8")]
