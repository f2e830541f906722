"""Draws explain.png, the guide's picture, from the demo's synthetic walkers: python docs/images/explain.py"""

import tempfile
from pathlib import Path

import gpu_topsig as ts
from gpu_topsig.api.demo import demo

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        demo(Path(folder))
        ts.open_store(Path(folder) / "walks.zarr").explain("001/nm-01/090").save(Path(__file__).with_suffix(".png"))
