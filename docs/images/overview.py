"""Draws overview.png, the README's picture, from a synthetic walker: python docs/images/overview.py"""

from dataclasses import replace
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import gpu_topsig as ts
from gpu_topsig import plots
from gpu_topsig.geometry.walkers import Walker, film

PLANE = "right"
SHOWN_PLANES = ("left", "right", "bottom", "top")

rng = np.random.default_rng(1)
walker = replace(Walker.random(rng), frames_per_stride=60)
stack = ts.align(film(walker, rng, frames=120, noise=0.04))

figure = plt.figure(figsize=(12.5, 3.1), layout="constrained")
panels = figure.subfigures(1, 4, width_ratios=[2.5, 3.3, 2.8, 3.9], wspace=0.02)
axes = [panel.subplots() for panel in panels]
plots.stack(stack[:25], frames=3, ax=axes[0])
plots.surface(stack, PLANE, ax=axes[1])
plots.barcode(ts.barcodes(stack)[PLANE], ax=axes[2])
plots.signature(ts.signatures([stack], planes=SHOWN_PLANES)[0], planes=SHOWN_PLANES, ax=axes[3])
titles = "Silhouettes", "Their surface in time", "Its barcode, from the right", "The signature (4 of 8 planes)"
for panel, title in zip(panels, titles, strict=True):
    panel.suptitle(title, fontweight="bold")

figure.savefig(Path(__file__).with_suffix(".png"), dpi=140)
