"""The demo: draw walkers, sweep them, and recognise each from their last walk."""

from pathlib import Path

from gpu_topsig.api.run import run
from gpu_topsig.api.store import open_store
from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.geometry.walkers import write_walks
from gpu_topsig.sweep.run import Summary

PEOPLE = 8
TAKES = 4
MARKER = ".topsig-demo"


def demo(folder: Path, device: DeviceChoice = "auto") -> tuple[Summary, list[dict[str, object]]]:
    """The sweep's summary, and who each person's last walk was taken for."""
    _claim(folder)
    write_walks(folder / "walks", PEOPLE, TAKES)
    summary = run(folder / "walks", folder / "walks.zarr", device=device)

    store = open_store(folder / "walks.zarr")
    defaults = GaitParameters().settings()  # the user may since have swept other configurations into it
    walks = store.table(**defaults)
    probes = walks[walks["take"] == f"{TAKES:02}"]
    found = store.query(probes.index, k=2, templates="subject", device=device, **defaults)
    matches = [
        {
            "probe": probe,
            "subject": probes.loc[probe, "subject"],
            "recognised_as": nearest["subject"].iloc[0],
            "distance": float(nearest["distance"].iloc[0]),
            "runner_up_distance": float(nearest["distance"].iloc[1]),
        }
        for probe, nearest in found.groupby("probe")
    ]
    return summary, matches


def _claim(folder: Path) -> None:
    """Make the folder the demo's own, unless it holds something else."""
    marker = folder / MARKER
    in_use = folder.is_file() or (folder.is_dir() and any(folder.iterdir()))
    if in_use and not marker.exists():
        raise InputError(f"{folder} is not empty, so it was left alone. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
