"""Every public function and class explains each of its parameters, and has an example."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import gpu_topsig as ts

REFERENCE = "".join(page.read_text("utf-8") for page in Path(__file__).parents[2].glob("docs/reference/api*.md"))


def public_objects():
    """The package's own names, and whatever else the API reference shows."""
    found = [getattr(ts, name) for name in dir(ts)]
    found += [getattr(ts.plots, name) for name in ts.plots.__all__]
    found += map(resolve_name, re.findall(r"auto(?:function|class):: ([\w.]+)", REFERENCE))
    for module in map(resolve_name, re.findall(r"automodule:: ([\w.]+)", REFERENCE)):
        found += [value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__]
    callables = [value for value in found if inspect.isfunction(value) or inspect.isclass(value)]
    return [value for value in dict.fromkeys(callables) if not value.__name__.startswith("_")]


def own_attributes(kind):
    """The names that a class defines, or inherits from another of this package."""
    return [name for base in kind.__mro__ if base.__module__.startswith("gpu_topsig.") for name in vars(base)]


def unexplained(documented, function):
    """The parameters of `function` that a docstring never names."""
    names = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]
    return [name for name in names if not re.search(rf"\b{name}\b", inspect.getdoc(documented) or "")]


@pytest.mark.parametrize("public", public_objects(), ids=lambda public: public.__name__)
def test_it_is_documented(public):
    assert ">>>" in public.__doc__
    assert not re.search(r"^ *\{\w+\}$", public.__doc__, re.MULTILINE)
    if inspect.isfunction(public):
        assert unexplained(public, public) == []
        return
    if inspect.isfunction(public.__init__):
        assert unexplained(public, public.__init__) == []
    for name in own_attributes(public):
        method = getattr(public, name, None)
        if not name.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            assert (name, unexplained(method, method)) == (name, [])
            assert inspect.getdoc(method), name


def test_parameters_are_listed_from_their_one_definition():
    assert "voxel : float, default 0.04" in ts.carve.__doc__
    assert "windows : int, default 24" in ts.run.__doc__
