"""The errors that users are meant to read."""

import inspect
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

RESUME = "What was finished is kept. Run the same command again to resume."


class TopsigError(Exception):
    """Something that the user can put right. The message says what.

    Examples
    --------
    >>> try:
    ...     ts.open_store("nowhere.zarr")
    ... except ts.TopsigError as error:
    ...     print(error)
    There is no gpu_topsig store at ...nowhere.zarr.
    """


class InputError(TopsigError, ValueError):
    """Input, a parameter or a choice that cannot be used."""


class EmptySequenceError(InputError):
    """A readable sequence that has nothing to compute from. A sweep marks it `skipped`."""


class IncompatibleSequencesError(InputError):
    """Sequences that cannot be compared. Its arguments are the message, and the stored array in which they differ."""

    def __str__(self) -> str:
        return str(self.args[0])


class DeviceError(TopsigError, RuntimeError):
    """The requested device is not there, or cannot be used."""


class GpuFaultError(DeviceError):
    """A GPU that gave a wrong answer or an error. Its argument says what happened, as a clause."""

    @property
    def reason(self) -> str:
        """What happened."""
        return str(self.args[0])

    def __str__(self) -> str:
        return (
            f"The GPU cannot be used, since {self.reason}. Use device 'cpu' or 'auto' to go without. "
            "`topsig doctor` examines the card."
        )


class GpuMemoryError(GpuFaultError):
    """A GPU that has no room for even one input. Its other results are not in doubt."""


class StoreError(TopsigError, RuntimeError):
    """A store that cannot be opened or written."""


class ClusterError(TopsigError, RuntimeError):
    """A Dask cluster that cannot be reached or used."""


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package this is called."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(f"{__package__}."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def suggestion(mistyped: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, after a space, or nothing if none is near.

    >>> suggestion("worker", ["windows", "workers"])
    " Did you mean 'workers'?"
    """
    near = get_close_matches(str(mistyped), list(known), n=1, cutoff=0.7)
    return f" Did you mean {near[0]!r}?" if near else ""


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError` unless the argument called `name` has one of these values."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
