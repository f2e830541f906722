"""The command that shows what a sweep would measure."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option

from gpu_topsig.cli.options import Json, settings_from
from gpu_topsig.cli.output import SOME_FAILED, print_json, say


def preview(
    input: Annotated[str, Argument(metavar="INPUT", help="One sequence, or a data set.")],
    file: Annotated[str, Argument(metavar="FILE", help="The picture to write: PNG, JPEG, PDF or SVG.")],
    method: Annotated[Literal["gait", "attractor", "volume"], Option(help="Whose input it is.")] = "gait",
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A parameter, as for run.")] = None,
    frames: Annotated[int, Option(help="How many frames of each sequence to show.")] = 8,
    sequences: Annotated[int, Option(help="How many sequences to show, spread over the data set.")] = 4,
    as_json: Json = False,
) -> None:
    """Draw a contact sheet of what a sweep would measure."""
    from gpu_topsig.api.preview import draw_preview

    _, panels = draw_preview(input, file, method, frames, sequences, settings_from(settings))
    if as_json:
        shown = [{"sequence": panel.name, "status": panel.status, "remark": panel.remark} for panel in panels]
        print_json({"file": file, "sequences": shown})
    else:
        for panel in panels:
            say(f"{panel.name}: {panel.status}. {panel.remark}")
        say(f"Wrote {file}.")
    if any(panel.status == "failed" for panel in panels):
        raise Exit(SOME_FAILED)
