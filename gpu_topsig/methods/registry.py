"""Finds methods by name, through the entry-point group `gpu_topsig.methods`.

A store records only its method's name. That name is looked up here and is never taken for a module, so
opening a store cannot run code that was not installed as a method.
"""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeAlias

from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.methods.base import AnyMethod, Method

GROUP = "gpu_topsig.methods"
DEFAULT_METHOD = "gait"

# Ours are listed here and not in pyproject.toml. That spares every command and worker a search of all
# installed packages, and no other package can take their names.
_BUILT_IN = {
    "gait": EntryPoint("gait", "gpu_topsig.gait.method:Gait", GROUP),
    "attractor": EntryPoint("attractor", "gpu_topsig.attractor.method:Attractor", GROUP),
    "volume": EntryPoint("volume", "gpu_topsig.volume.method:Volume", GROUP),
    "shape": EntryPoint("shape", "gpu_topsig.shape.method:Shape", GROUP),
    "masks": EntryPoint("masks", "gpu_topsig.gait.method:Ingest", GROUP),
}

# Classes that this process has been handed, so that the stores they fill open by name afterwards.
_given: dict[str, AnyMethod] = {}

# A method's name, or a subclass of `Method`.
MethodChoice: TypeAlias = str | type[AnyMethod]


def choose_method(choice: MethodChoice) -> AnyMethod:
    """The method that a name or a class stands for."""
    if isinstance(choice, str):
        return method_named(choice)
    if not (isinstance(choice, type) and issubclass(choice, Method)):
        raise InputError(f"method must be a name, or a subclass of gpu_topsig.Method, not {choice!r}.")
    method = choice()
    if method.name in _BUILT_IN and choice is not type(method_named(method.name)):
        raise InputError(f"{choice.__name__} needs a name of its own: its stores would pass for {method.name}'s.")
    _given[method.name] = method
    return method


def method_named(name: str) -> AnyMethod:
    """A built-in method, one whose class this process has been given, or one that a package has registered."""
    if name in _given:
        return _given[name]
    if name in _BUILT_IN:
        return _load(_BUILT_IN[name])
    installed = entry_points(group=GROUP)
    if name in installed.names:
        return _load(installed[name])
    known = [*_BUILT_IN, *sorted(installed.names - _BUILT_IN.keys())]
    raise InputError(
        f"Unknown method {name!r}.{suggestion(name, known)} The methods are {', '.join(known)}. "
        "For another, install its package, or give its class as method=."
    )


@cache
def _load(entry_point: EntryPoint) -> AnyMethod:
    method = entry_point.load()()
    if method.name != entry_point.name:
        raise InputError(f"The entry point {entry_point.name!r} leads to a method named {method.name!r}.")
    return method
