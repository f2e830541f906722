"""The `topsig` command. Commands import the rest of the package late, so that `--help` is quick."""

import atexit
import gc
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from gpu_topsig import __version__
from gpu_topsig.cli import recognition, segmenter, stores, sweeps
from gpu_topsig.cli.common import NOTHING_DONE, print_json, report_error, report_warning
from gpu_topsig.errors import TopsigError


class Commands(TyperGroup):
    """Under `--json`, a mistake in the command line is printed as JSON too, as any other error is."""

    # Typer exports neither the type of its context nor that of its usage errors.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_errors_as_json():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _usage_errors_as_json():
            return super().invoke(ctx)


@contextmanager
def _usage_errors_as_json() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if "--json" in sys.argv and hasattr(error, "format_message"):
            print_json({"error": error.format_message()})
        raise


def _print_version(asked: bool) -> None:
    if asked:
        print(f"topsig {__version__}")
        raise typer.Exit


def _own_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options that come before a command's name."""


app = typer.Typer(
    cls=Commands,
    callback=_own_options,
    help="Persistent-homology signatures of human motion and other shapes.",
    epilog="Exit status: 0 done (skipped sequences included), 1 some sequences failed, 2 nothing could be done.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sweeps.demo)
app.command(cls=sweeps.SweepCommand)(sweeps.run)
app.command(cls=sweeps.IngestCommand)(sweeps.ingest)
app.command()(sweeps.preview)
app.command()(segmenter.segmenter)
app.command()(stores.info)
app.command()(stores.verify)
app.command()(stores.export)
app.command()(stores.remove)
app.command()(stores.merge)
app.command()(recognition.query)
app.command()(recognition.identify)
app.command()(recognition.evaluate)
app.command()(recognition.explain)
app.command()(recognition.compare)
app.command()(recognition.fit)
app.command()(recognition.mistakes)
app.command()(sweeps.doctor)


def main() -> None:
    """Run the command, and turn any error into a message and an exit status."""
    atexit.register(gc.freeze)  # spares a last search for garbage among Numba's objects, which takes 0.2 s
    try:
        with warnings.catch_warnings():
            warnings.showwarning = report_warning
            app(prog_name="topsig")
    except Exception as error:
        if not isinstance(error, TopsigError | OSError):  # Python's own status would say that some sequences failed
            traceback.print_exc()
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(NOTHING_DONE)
