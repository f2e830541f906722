"""The two engines, which give the same bars: our own, and GUDHI's matrix reduction."""

from importlib.util import find_spec
from typing import Literal, TypeAlias, get_args

from gpu_topsig.errors import InputError, require_choice

Engine: TypeAlias = Literal["fast", "gudhi"]


def require_engine(engine: str) -> None:
    """Raise `InputError` unless this names an engine that is installed."""
    require_choice("engine", engine, get_args(Engine))
    if engine == "gudhi" and find_spec("gudhi") is None:
        raise InputError(
            "The gudhi engine and `verify` need GUDHI, which PyPI lacks for Linux on ARM. "
            "Install it from conda-forge: conda install -c conda-forge gudhi"
        )
