"""Barcodes in whole levels, as both engines give them and as stores keep them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.topology.bars import NEVER, require_intact
from gpu_topsig.topology.cubical.planes import directions


@dataclass(frozen=True)
class Barcodes:
    """The bars of a batch of stacks, sorted by stack, plane, dimension, birth and death."""

    bars: Array  # uint16 (bar, 2): birth and death
    counts: np.ndarray  # (stack, plane, dimension)
    top: np.ndarray  # (stack, plane): the greatest level
    device: Device = CPU

    @classmethod
    def checked(cls, bars: Ragged, counts: np.ndarray, top: np.ndarray) -> Barcodes:
        """Take a store's arrays, in which `bars` has a row for each stack, unless they are damaged."""
        counts = counts.astype(np.int64)
        top = top.astype(np.int64)
        top_by_dimension = top[:, :, None].repeat(counts.shape[2], axis=2)
        require_intact(bars, counts, top_by_dimension)
        return cls(bars.values, counts, top)

    @property
    def found(self) -> np.ndarray:
        """Whether each stack has a complex at all."""
        return self.counts[:, 0, 0] > 0

    def on_host(self) -> Barcodes:
        """The bars alone, in host memory."""
        return Barcodes(to_host(self.bars), self.counts, self.top)

    def diagrams(self, planes: Sequence[str], unit: float = 1) -> list[dict[str, list[np.ndarray]]]:
        """Each stack's bars by plane and dimension, as true distances divided by `unit`."""
        levels = to_host(self.bars)
        bars = np.where(levels == NEVER, np.inf, levels)
        barcodes = iter(Ragged(bars, offsets_of(self.counts.ravel())))
        levels_per_unit = unit * np.linalg.norm(directions(planes), axis=1)
        diagrams = []
        for _stack in self.counts:
            by_plane = {}
            for plane, scale in zip(planes, levels_per_unit, strict=True):
                components = next(barcodes)
                loops = next(barcodes)
                by_plane[plane] = [components / scale, loops / scale]
            diagrams.append(by_plane)
        return diagrams
