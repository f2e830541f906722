"""The errors that users are meant to read."""

RESUME = "What was finished is kept. Run the same command again to resume."


class TopsigError(Exception):
    """Something that the user can put right. The message says what."""


class InputError(TopsigError, ValueError):
    """Input, a parameter or a choice that cannot be used."""


class EmptySequenceError(InputError):
    """A readable sequence that has nothing to compute from. A sweep marks it `skipped`."""


class DeviceError(TopsigError, RuntimeError):
    """The requested device is not there."""


class StoreError(TopsigError, RuntimeError):
    """A store that cannot be opened or written."""


class ClusterError(TopsigError, RuntimeError):
    """A Dask cluster that cannot be reached or used."""
