"""The `topsig` command. Commands import the rest of the package late, so that `--help` is quick."""

import sys
import traceback
import warnings

import typer

from gpu_topsig.cli import recognition, stores, sweeps
from gpu_topsig.cli.output import NOTHING_DONE, report_error, report_warning
from gpu_topsig.errors import TopsigError

app = typer.Typer(
    help="Persistent-homology signatures of human motion.",
    epilog="Exit status: 0 done (skipped sequences included), 1 some sequences failed, 2 nothing could be done.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(sweeps.demo, sweeps.run, sweeps.ingest),
    *(stores.info, stores.verify, stores.export),
    *(recognition.query, recognition.evaluate, recognition.fit),
):
    app.command()(command)


def main() -> None:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = report_warning
            app(prog_name="topsig")
    except Exception as error:
        if not isinstance(error, TopsigError | OSError):  # Python's own status would say that some sequences failed
            traceback.print_exc()
        report_error(error, as_json="--json" in sys.argv)
        sys.exit(NOTHING_DONE)
