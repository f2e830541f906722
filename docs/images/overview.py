"""Draws overview.png, the README's picture, from a synthetic walker: python docs/images/overview.py"""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gpu_topsig as ts
from gpu_topsig import plots
from gpu_topsig.geometry.walkers import Walker, film

PLANE = "bottom-right"

rng = np.random.default_rng(1)
walker = replace(Walker.random(rng), frames_per_stride=60)
frames = film(walker, rng, frames=120, noise=0.04)
stack = ts.align(frames)

figure = plt.figure(figsize=(12, 3.2), layout="constrained")
panels = figure.subfigures(1, 4, width_ratios=[2.7, 3.4, 3, 2.9], wspace=0.02)
axes = [panel.subplots() for panel in panels]
plots.stack(stack[:25], frames=3, ax=axes[0])
plots.surface(stack, PLANE, ax=axes[1])
plots.barcode(ts.barcodes(stack)[PLANE], ax=axes[2])
plots.located(ts.located_signatures([frames])[0], ax=axes[3])
titles = "Silhouettes", "Their surface in time", "Its barcode, from one corner", "The located signature"
for panel, title in zip(panels, titles, strict=True):
    panel.suptitle(title, fontweight="bold")

figure.savefig(Path(__file__).with_suffix(".png"), dpi=140)
