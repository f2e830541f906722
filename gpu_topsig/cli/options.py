"""Arguments and options that several commands take, and how their text becomes values."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import gpu_topsig as ts
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.api.store import SignatureStore
    from gpu_topsig.recognition.evaluate.protocols import TrainChoice
    from gpu_topsig.recognition.filters import Filter

FILTER = "LABEL=A,B"

StorePath = Annotated[str, Argument(metavar="STORE", help="A Zarr store: a path or an fsspec URL.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Choice = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Choose a configuration.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where to compute.")]
Where = Annotated[
    list[str] | None, Option(metavar=FILTER, help="Only these sequences. LABEL!=A and LABEL=FIRST..LAST work too.")
]
MatcherName = Annotated[
    str | None, Option(metavar="NAME|FILE", help="Such as located, learned or angle, or a file that `fit` wrote.")
]
Options = Annotated[list[str] | None, Option("--option", metavar="KEY=VALUE", help="An option of the matcher.")]
Target = Annotated[str | None, Option(metavar="LABEL", help="What to recognise, in place of the protocol's choice.")]


def settings_from(texts: list[str] | None) -> dict[str, Any]:
    """The values of each `--set` or `--option`, by name."""
    from gpu_topsig.methods.parameters import parse_settings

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


def training_from(texts: list[str] | None) -> TrainChoice:
    """`--train` takes one of two words, or a filter."""
    if texts == ["others"]:
        return "others"
    if texts == ["gallery"]:
        return "gallery"
    return filter_from(texts)


def options_from(texts: list[str] | None) -> dict[str, object]:
    """A matcher's options. Unlike a sweep's parameters, they make no grid."""
    options = {}
    for name, values in settings_from(texts).items():
        if len(values) > 1:
            raise InputError(f"The option {name} takes one value. Write a list as {name}=[A,B].")
        options[name] = values[0]
    return options


def cluster_from(scheduler: str | None, workers: int | None) -> AbstractContextManager[Client | None]:
    """A cluster, if either option asks for one."""
    if scheduler is None and workers is None:
        return nullcontext()
    from gpu_topsig.sweep.cluster import connect

    return connect("cpu", workers, scheduler, dashboard=None, decoding=False)
