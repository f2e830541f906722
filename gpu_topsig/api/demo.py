"""The demo: draw walkers, sweep them, and recognise each from their last walk."""

from pathlib import Path
from typing import Any

import numpy as np

from gpu_topsig.api.signature_store import open_store
from gpu_topsig.api.sweeps import run
from gpu_topsig.errors import InputError
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.geometry.walkers import write_walks
from gpu_topsig.sweep.runner import Summary
from gpu_topsig.topology.distances import angle_distances

PEOPLE, TAKES = 8, 4
MARKER = ".topsig-demo"


def demo(folder: Path, **options: Any) -> tuple[Summary, list[dict[str, Any]]]:
    """The sweep's summary, and for each probe who it was taken for."""
    marker = folder / MARKER
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, so it was left alone. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    write_walks(folder / "walks", PEOPLE, TAKES)
    summary = run(folder / "walks", folder / "walks.zarr", **options)

    walks = open_store(folder / "walks.zarr").dataset(**GaitParameters().settings())["signature"].load()
    is_probe = walks["take"] == f"{TAKES:02}"
    probes, templates = walks[is_probe], walks[~is_probe].groupby("subject").mean()
    distances = angle_distances(probes.values, templates.values)
    return summary, [
        {
            "probe": probe,
            "subject": subject,
            "recognised_as": templates["subject"].values[row.argmin()],
            "distance": float(row.min()),
            "runner_up_distance": float(np.sort(row)[1]),
        }
        for probe, subject, row in zip(probes["sequence"].values, probes["subject"].values, distances, strict=True)
    ]
