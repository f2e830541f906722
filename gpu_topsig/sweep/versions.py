"""Tells which code a process has. Two checkouts may share a version number, and still compute other results."""

from functools import cache
from pathlib import Path

import xxhash

import gpu_topsig


@cache
def code_version() -> str:
    """The version, and after a plus a hash of the package's source, as it was when this was first asked."""
    root = Path(gpu_topsig.__file__).parent
    digest = xxhash.xxh32()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("[!.]*.py")):
        digest.update(name.encode())
        digest.update((root / name).read_text("utf-8").encode())  # as text, so that line endings do not count
    return f"{gpu_topsig.__version__}+{digest.hexdigest()}"


def version_mismatch(worker_name: object, theirs: str | None, ours: str | None = None) -> str:
    """What to tell the user. `ours` is the client's version, which by default is this process's."""
    ours = ours or code_version()
    has = f"gpu_topsig {theirs}" if theirs else "no gpu_topsig"
    return f"Worker {worker_name} has {has}, but this client has {ours}. Install the same code there, and restart both."
