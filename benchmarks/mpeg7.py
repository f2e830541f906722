"""python -m benchmarks.mpeg7 FOLDER: the table of MPEG-7's outlines in docs/accuracy.md.

The folder has the 1,400 outlines of CE-Shape-1 part B, as `class-number.png`.
"""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import typer

import gpu_topsig as ts


def scores(distances: pd.DataFrame, classes: np.ndarray) -> dict[str, float]:
    """Rank 1 and the bullseye score, in per cent, of each half's probes and of all. Every outline is in the gallery."""
    matrix = distances.to_numpy(copy=True)
    np.fill_diagonal(matrix, -np.inf)
    is_classmate = classes[matrix.argsort(axis=1, kind="stable")] == classes[:, None]
    # By custom, the bullseye counts the probe itself among its class, and looks at twice as many as the class has.
    measures = {"rank 1": is_classmate[:, 1], "bullseye": is_classmate[:, :40].sum(axis=1) / 20}
    is_tuning = np.isin(classes, sorted(set(classes), key=str.casefold)[::2])
    probes = {"tuning": is_tuning, "held out": ~is_tuning, "all": slice(None)}
    return {f"{name}, {half}": 100 * measures[name][probes[half]].mean() for name, half in product(measures, probes)}


def main(folder: Path) -> None:
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "mpeg7.zarr"
        ts.run(folder, path, method="shape", pattern="{subject}-{take}", progress=False)
        store = ts.open_store(path)
        rows = {}
        for matcher, pose in product(["persistence", "euler"], ["any", "fixed"]):
            distances = store.distances(matcher=matcher, options={"pose": pose})
            rows[matcher, pose] = scores(distances, store.table().loc[distances.index, "subject"].to_numpy())
    print(f"{len(distances):,} outlines")
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
