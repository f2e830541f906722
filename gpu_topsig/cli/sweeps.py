"""The commands that fill a store, and those that check the input and the machine beforehand."""

import shlex
from argparse import ArgumentParser
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from gpu_topsig.cli.common import (
    DONE,
    INTERRUPTED,
    LISTED,
    NOTHING_DONE,
    SOME_FAILED,
    Device,
    Json,
    StorePath,
    print_json,
    print_some,
    print_table,
    report_error,
    say,
    say_shared_subjects,
    settings_from,
)
from gpu_topsig.errors import RESUME, TopsigError

if TYPE_CHECKING:
    from gpu_topsig.api.doctor import DeviceReport, MachineReport
    from gpu_topsig.sweep.run import Summary

Input = Annotated[str, Argument(metavar="INPUT", help="A data set, or a store that `ingest` has filled.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE[,VALUE...]", help="A parameter. Several values make a grid."),
]
Workers = Annotated[int | None, Option(help="Local workers. Default: one for each core, or for each GPU.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS|FILE", help="Use a running Dask cluster.")]
Dashboard = Annotated[str | None, Option(metavar="HOST:PORT", help="The local dashboard. Default: 127.0.0.1:8787.")]
Recheck = Annotated[bool, Option("--recheck", help="Hash every input, instead of trusting sizes and times.")]
Add = Annotated[bool, Option("--add", help="Enrol these inputs beside the store's, and mark none as vanished.")]
Readmit = Annotated[bool, Option("--readmit", help="Take in again the inputs that `remove` has erased.")]
Pattern = Annotated[str | None, Option(help="Labels from paths, such as '{subject}/{condition}-{take}/{view}'.")]
LabelFile = Annotated[str | None, Option(metavar="FILE", help="Labels from a CSV file. Later runs read it again.")]
ForgetLabels = Annotated[bool, Option("--forget-labels", help="Forget the pattern and tables of earlier runs.")]


def run(
    input: Input,
    store: StorePath,
    method: Annotated[
        str, Option(metavar="NAME", help="gait, attractor, volume, shape, or an installed one.")
    ] = "gait",
    settings: Settings = None,
    engine: Annotated[Literal["fast", "gudhi"], Option(help="Both give the same results.")] = "fast",
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    dashboard: Dashboard = None,
    recheck: Recheck = False,
    add: Add = False,
    readmit: Readmit = False,
    pattern: Pattern = None,
    labels: LabelFile = None,
    forget_labels: ForgetLabels = False,
    as_json: Json = False,
) -> None:
    """Compute the signatures that a store lacks. Run it again to resume."""
    _sweep(**locals())


def ingest(
    input: Input,
    store: Annotated[str, Argument(metavar="MASKS", help="The store to fill, which is then an INPUT.")],
    settings: Settings = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dashboard: Dashboard = None,
    recheck: Recheck = False,
    add: Add = False,
    readmit: Readmit = False,
    pattern: Pattern = None,
    labels: LabelFile = None,
    forget_labels: ForgetLabels = False,
    as_json: Json = False,
) -> None:
    """Decode silhouettes once, so that later sweeps need not."""
    _sweep(**locals(), method="masks")


def _sweep(input: str, store: str, *, method: str, settings: list[str] | None, as_json: bool, **options: Any) -> None:
    """Call `run` with a command's arguments, print its summary, and exit."""
    try:
        from gpu_topsig.api.run import run
        from gpu_topsig.methods.registry import method_named

        parameters = settings_from(settings)
        method_named(method).parameters.require_known(parameters)  # so that no --set can pass for an option
        summary = run(input, store, method=method, **options, **parameters)
    except KeyboardInterrupt:
        report_error(TopsigError(f"Interrupted. {RESUME}"), as_json)
        raise Exit(INTERRUPTED) from None
    if as_json:
        print_json(asdict(summary))
    else:
        _print_summary(summary)
    if summary.failed and not summary.ok:
        raise Exit(NOTHING_DONE)
    raise Exit(SOME_FAILED if summary.failed or summary.lost else DONE)


def _print_summary(summary: "Summary") -> None:
    say(f"{summary.inputs:,} inputs: {summary.ok:,} ok, {summary.skipped:,} skipped, {summary.failed:,} failed.")
    if summary.computed:
        where = f"{' and '.join(summary.devices)} ({summary.engine} engine)"
        say(f"Computed {summary.computed:,} on {where} in {summary.seconds:,.1f} s.")
    else:
        say("No input needed reading again.")
    _print_sources(summary)
    if summary.migrated:
        say("The store was rewritten in a newer format. Its groups have new names, which `topsig info` lists.")
    print_some("Mended damage to", summary.repaired)
    if summary.lost:
        say(f"{summary.lost:,} inputs lost results to it. They are pending until a run has their inputs and settings.")
    print_table(summary.problems[:LISTED])
    say(f"Store: {summary.store} ({'; '.join(summary.configurations)})")


def _print_sources(summary: "Summary") -> None:
    changes = {
        "added": f"Added a source, with {summary.new:,} inputs.",
        "moved": "A source has moved here.",
        "copy": "This is a copy of a source, so the inputs that both have keep their rows.",
        "widened": "This folder holds a source of the store, and takes its place. Ids are now paths below it.",
    }
    if summary.source_change in changes:
        say(changes[summary.source_change])
        print_some("Sources", [f"{name} ({url})" for name, url in summary.sources.items()])
    say_shared_subjects(summary.shared_subjects)
    if summary.vanished:
        say(f"{summary.vanished:,} stored inputs have vanished. They keep their results, and recognition ignores them.")
    if summary.erased:
        say(f"{summary.erased:,} inputs were erased from this store, and stay out. --readmit takes them in again.")


class SweepCommand(TyperCommand):
    """Its help lists what `--set` takes under the `--method` that is on the same command line."""

    default_method = "gait"

    # Typer does not export the types of its context and its formatter.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--help` acts before any other option has been read, so the method is looked for beforehand."""
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--method", nargs="?")
        ctx.meta["method"] = parser.parse_known_args(args)[0].method or self.default_method
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from gpu_topsig.methods.parameters import help_rows
        from gpu_topsig.methods.registry import method_named

        method = method_named(ctx.meta.get("method", self.default_method))
        with formatter.section(f"Parameters of {method.name}, for --set, with their defaults"):
            formatter.write_dl(help_rows(method.parameters), col_max=24)


class IngestCommand(SweepCommand):
    """The same, for the command that always runs the method `masks`."""

    default_method = "masks"


def demo(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where the walks and the store go.")] = Path("topsig-demo"),
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Draw some walkers, sweep them, and say who was recognised."""
    from gpu_topsig.api.demo import demo

    summary, matches = demo(folder, device=device)
    correct = sum(match["subject"] == match["recognised_as"] for match in matches)
    if as_json:
        print_json({"sweep": asdict(summary), "matches": matches, "recognised": correct})
    else:
        _print_summary(summary)
        print_table(matches)
        say(f"Recognised {correct} of {len(matches)} people, each from a walk that was not enrolled.")
        _suggest_next_steps(folder)


def _suggest_next_steps(folder: Path) -> None:
    # A name that starts with a hyphen would be read as an option.
    store = str((folder.absolute() if str(folder).startswith("-") else folder) / "walks.zarr")
    commands = {
        "See who walks most like the first person": ["query", store, "001/nm-01/090"],
        "Measure how often it is right": ["evaluate", store, "--gallery", "take=01,02", "--report", "report.html"],
        "Check that your own data is read well": ["preview", "YOUR_FOLDER", "sheet.png"],
        "Compute its signatures": ["run", "YOUR_FOLDER", "yours.zarr"],
    }
    say("\nWhat to try next:")
    for purpose, arguments in commands.items():
        say(f"  # {purpose}.\n  topsig {shlex.join(arguments)}")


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


def doctor(
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS|FILE", help="Examine every worker of a running Dask cluster too.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is installed, and check and time each device. Put its output in a bug report."""
    from gpu_topsig.api.doctor import examine_this_machine, examine_workers

    machine = examine_this_machine()
    if not as_json:
        _print_machine(machine)
    workers = examine_workers(scheduler) if scheduler else {}
    lacks_workers = bool(scheduler) and not workers
    is_sound = not lacks_workers and all(report.is_sound for report in (machine, *workers.values()))
    if as_json:
        of_workers = {name: asdict(report) for name, report in workers.items()}
        print_json({"sound": is_sound, "machine": asdict(machine), "workers": of_workers})
    else:
        _print_workers(workers, machine)
        verdict = "Every check passed." if is_sound else "A check failed."
        say("The cluster has no workers." if lacks_workers else verdict)
    raise Exit(DONE if is_sound else SOME_FAILED)


def _print_machine(machine: "MachineReport") -> None:
    say(f"topsig {machine.version}, Python {machine.python}, {machine.system}, {machine.cores} cores")
    say(_listed(machine.packages))
    print_table([_device_row(device) for device in machine.devices], float_format=",.0f")
    if machine.why_no_gpu:
        say(f"A sweep here would use no GPU, since {machine.why_no_gpu}.")
    else:
        say("A sweep here would use the CPU's cores and the GPUs. CUDA_VISIBLE_DEVICES can hide any that is not ok.")


def _print_workers(workers: dict[str, "MachineReport"], client: "MachineReport") -> None:
    rows = [{"worker": name, **_device_row(device)} for name, report in workers.items() for device in report.devices]
    print_table(rows, float_format=",.0f")
    names_by_remark = defaultdict(list)
    for name, report in workers.items():
        if report.problem:
            say(report.problem)
        if report.why_no_gpu:
            names_by_remark[f"Would use no GPU, since {report.why_no_gpu}"].append(name)
        if others := dict(sorted(report.packages.items() - client.packages.items())):
            names_by_remark[f"Unlike this machine in having {_listed(others)}"].append(name)
    for remark, names in names_by_remark.items():
        print_some(remark, names)


def _device_row(device: "DeviceReport") -> dict[str, object]:
    speed = device.walks_per_second or float("nan")
    return {"device": device.name, "status": device.status, "walks a second": speed, "remark": device.remark}


def _listed(packages: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages.items())
