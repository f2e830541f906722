"""Arguments and options that several commands take."""

from typing import Annotated, Any

from typer import Argument, Option

StorePath = Annotated[str, Argument(metavar="STORE", help="A Zarr store: a path or an fsspec URL.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Choice = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Choose a configuration.")]
Device = Annotated[str, Option(metavar="auto|cpu|gpu", help="Where to compute.")]


def settings_from(texts: list[str] | None) -> dict[str, Any]:
    from gpu_topsig.methods.settings import parse_settings

    return parse_settings(texts or [])
