"""What the tests of stores share."""

from contextlib import suppress

import numcodecs

from gpu_topsig.store.root import Store
from gpu_topsig.store.writing import make_whole, open_for_writing
from tests.support.sweeping import files_of

PATTERN = "{subject}/{take}"
KEPT = {"anna/1": 1, "anna/2": 2}
WALKS = KEPT | {"ben/1": 3, "ben/2": 4}  # each id's seed
BEN = {"subject": "ben"}
WANTED = KEPT | {"ben/1": 3}
UNWANTED = {"zacharias/1": 4, "zacharias/2": 5}  # a name that no file holds by chance
ZACHARIAS = {"subject": "zacharias"}


def mend(location):
    """Repair and migrate a store, as every writer first does."""
    with open_for_writing(location, Store(location).method) as (store, lease):
        return make_whole(store, lease)


def traces_of(text, store):
    """The files that hold some text, as it is or compressed."""
    found = []
    for path, content in files_of(store).items():
        with suppress(RuntimeError, ValueError):
            content += bytes(numcodecs.Zstd().decode(content[:-4]))
        if text.encode() in content:
            found.append(path)
    return found
