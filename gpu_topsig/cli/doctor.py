"""The command that examines this machine, or a cluster."""

from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from gpu_topsig.cli.options import Json
from gpu_topsig.cli.output import DONE, SOME_FAILED, print_json, print_some, print_table, say

if TYPE_CHECKING:
    from gpu_topsig.api.doctor import DeviceReport, MachineReport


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
    print_table([_row(device) for device in machine.devices], float_format=",.0f")
    if machine.why_no_gpu:
        say(f"A sweep here would use no GPU, since {machine.why_no_gpu}.")
    else:
        say("A sweep here would use the CPU's cores and the GPUs. CUDA_VISIBLE_DEVICES can hide any that is not ok.")


def _print_workers(workers: dict[str, "MachineReport"], client: "MachineReport") -> None:
    rows = [{"worker": name, **_row(device)} for name, report in workers.items() for device in report.devices]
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


def _row(device: "DeviceReport") -> dict[str, object]:
    speed = device.walks_per_second or float("nan")
    return {"device": device.name, "status": device.status, "walks a second": speed, "remark": device.remark}


def _listed(packages: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in packages.items())
