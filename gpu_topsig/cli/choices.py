"""Options that choose among what a store holds."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import gpu_topsig as ts
from gpu_topsig.cli.options import settings_from
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    from gpu_topsig.api.signature_store import SignatureStore

FILTER = "LABEL=A,B"
Where = Annotated[
    list[str] | None, Option(metavar=FILTER, help="Only these sequences. LABEL!=A and LABEL=FIRST..LAST work too.")
]


def store_choice(location: str, texts: list[str] | None) -> tuple["SignatureStore", dict[str, Any]]:
    """The store, and the settings of `--set`, checked so that none can pass for another keyword."""
    store, settings = ts.open_store(location), settings_from(texts)
    known = store.configurations[0] if store.configurations else {}
    for name in settings.keys() - known.keys():
        raise InputError(f"Unknown parameter {name!r}. The parameters are {', '.join(known)}.")
    return store, settings


def filter_from(texts: list[str] | None) -> dict[str, Any] | None:
    from gpu_topsig.recognition.filters import parse_filter

    return parse_filter(texts)
