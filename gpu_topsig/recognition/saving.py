"""Writes a finished result, such as a table, a picture or a report, to a path or a URL."""

import os

import fsspec

from gpu_topsig.errors import InputError
from gpu_topsig.readers.places import require_bucket


def save_file(content: bytes, path: str | os.PathLike[str], what: str) -> None:
    """Write the file, with any folders that it needs. An error calls it the `what`."""
    require_bucket(os.fspath(path))  # or fsspec would make it
    try:
        with fsspec.open(os.fspath(path), "wb") as file:
            file.write(content)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"The {what} cannot be written to {path}: {error}") from error
