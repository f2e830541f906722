"""Opens a store for writing: takes its lease, and leaves it whole and in the current format."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpu_topsig.errors import RESUME, StoreError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.readers.places import as_url, require_bucket
from gpu_topsig.store import files
from gpu_topsig.store import lease as leases
from gpu_topsig.store.attributes import ROOT_FILES, UNFINISHED_ROOT, new_attributes, read_attributes, write_attributes
from gpu_topsig.store.erasing import finish_erasure
from gpu_topsig.store.repair import Repairs, repair
from gpu_topsig.store.rewriting import migrate, remove_leftovers
from gpu_topsig.store.root import Store

# What a writer leaves if it dies while it creates a store, and what a Mac leaves in any folder.
_LEFTOVER = re.compile(rf"{leases.FOLDER}|{UNFINISHED_ROOT}|\.DS_Store")


@contextmanager
def open_for_writing(location: str | os.PathLike[str], method: AnyMethod) -> Iterator[tuple[Store, leases.Lease]]:
    """Take the store's lease, and create the store if the place is empty.

    A first run that is refused leaves nothing behind.
    """
    url = as_url(location)
    if read_attributes(url) is None:
        require_bucket(url)
        if not all(_LEFTOVER.fullmatch(name) for name in files.names_in(url)):
            raise StoreError(f"{url} is not empty and is not a gpu_topsig store, so it was left alone.")
    with _explaining_full_disk(url), _removed_if_left_empty(url), leases.hold(url) as lease:
        is_new = read_attributes(url) is None
        if is_new:
            write_attributes(url, new_attributes(method.name))
        store = Store(url, method, writing=True)
        try:
            yield store, lease
        except BaseException:
            if is_new:
                _remove_root_if_unused(store)
            raise


def make_whole(store: Store, lease: leases.Lease) -> Repairs:
    """Bring a store into the current format, mend it, and finish or clear up what a killed writer left."""
    if store.is_of_format_1:
        migrate(store, lease)
    repairs = repair(store)
    remove_leftovers(store)
    if store.needs_migration:
        migrate(store, lease)
    repairs.emptied = repairs.emptied[:, finish_erasure(store, lease)]
    return repairs


def _remove_root_if_unused(store: Store) -> None:
    if len(store) == 0 and not store.configurations and files.names_in(store.url) <= {*ROOT_FILES, leases.FOLDER}:
        for name in ROOT_FILES:
            files.delete(f"{store.url}/{name}")


@contextmanager
def _removed_if_left_empty(url: str) -> Iterator[None]:
    """Removes a local folder that was made meanwhile, unless something is in it."""
    is_new = not os.path.lexists(url)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(url)


@contextmanager
def _explaining_full_disk(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StoreError(f"There is no room to write {url} ({error.strerror}). Free some space. {RESUME}") from error
