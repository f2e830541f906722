"""The two engines, which give the same bars: our own, and GUDHI's matrix reduction."""

from typing import Literal, TypeAlias, get_args

from gpu_topsig.errors import require_choice

Engine: TypeAlias = Literal["fast", "gudhi"]


def require_engine(engine: str) -> None:
    """Raise `InputError` unless this names an engine."""
    require_choice("engine", engine, get_args(Engine))
