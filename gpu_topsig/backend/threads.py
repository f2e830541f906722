"""Shares pieces of array work among the threads that BLAS would have used.

A thread for each piece is faster than BLAS's own threads on middle-sized matrices, and does the work between the
products too. It also spares NumPy's and SciPy's two copies of BLAS from keeping each other's threads waiting.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")


def map_in_threads(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """The function's result for each piece, in order. A user's limit, such as `OMP_NUM_THREADS`, holds here too."""
    threads = min(len(pieces), thread_count()) if len(pieces) > 1 else 1
    if threads == 1:
        return [function(piece) for piece in pieces]
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, pieces))


def thread_count() -> int:
    """How many threads BLAS may use."""
    return max((library["num_threads"] for library in _blas().info()), default=1)


@cache
def _blas() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # only the libraries that are loaded by now are found
    return ThreadpoolController().select(user_api="blas")
