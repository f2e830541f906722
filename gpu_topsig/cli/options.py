"""Arguments and options that several commands take, and how their text becomes values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import gpu_topsig as ts

if TYPE_CHECKING:
    from gpu_topsig.api.signature_store import SignatureStore
    from gpu_topsig.recognition.filters import Filter

FILTER = "LABEL=A,B"

StorePath = Annotated[str, Argument(metavar="STORE", help="A Zarr store: a path or an fsspec URL.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Choice = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Choose a configuration.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where to compute.")]
Where = Annotated[
    list[str] | None, Option(metavar=FILTER, help="Only these sequences. LABEL!=A and LABEL=FIRST..LAST work too.")
]


def settings_from(texts: list[str] | None) -> dict[str, Any]:
    """The values of each `--set` or `--option`, by name."""
    from gpu_topsig.methods.settings import parse_settings

    return parse_settings(texts or [])


def filter_from(texts: list[str] | None) -> Filter:
    """The filter that these conditions make together."""
    from gpu_topsig.recognition.filters import parse_filter

    return parse_filter(texts)


def store_choice(location: str, texts: list[str] | None) -> tuple[SignatureStore, dict[str, Any]]:
    """The store, and the settings of `--set`, checked so that none can pass for another keyword."""
    store = ts.open_store(location)
    settings = settings_from(texts)
    store.method.parameters.require_known(settings)
    return store, settings
