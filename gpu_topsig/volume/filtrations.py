"""The paper's step 3: a solid stack, filtered by distance from each plane, and the H0 bars of those filtrations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Ragged, join_ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.topology.bars import require_intact
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import Stacks, pack, shapes_of, working_bytes
from gpu_topsig.topology.engines import Engine
from gpu_topsig.volume.cell_counts import cells_by_level
from gpu_topsig.volume.parameters import check_planes


@dataclass(frozen=True)
class Filtrations:
    """What the signature needs of some filtrations, with a row for each."""

    bars: Ragged  # the birth and death levels of H0
    cells: Ragged  # how many cells enter at each level

    @classmethod
    def checked(
        cls, *, bars: np.ndarray, bar_counts: np.ndarray, cells: np.ndarray, level_counts: np.ndarray
    ) -> Filtrations:
        """Rebuild them from a store's flat arrays and each filtration's share of those, refusing any damage."""
        bar_counts = bar_counts.ravel()
        level_counts = level_counts.ravel()
        if cells.min(initial=0) < 0 or level_counts.min(initial=0) < 0 or level_counts.sum() != len(cells):
            raise InputError("These filtrations are damaged: their levels do not match their cells.")
        require_intact(bars, bar_counts, np.maximum(level_counts - 1, 0))
        return cls(Ragged(bars, offsets_of(bar_counts)), Ragged(cells, offsets_of(level_counts)))

    @classmethod
    def joined(cls, parts: Sequence[Filtrations]) -> Filtrations:
        """The rows of each part in turn."""
        return cls(join_ragged([part.bars for part in parts]), join_ragged([part.cells for part in parts]))

    def __len__(self) -> int:
        return len(self.bars)

    def __getitem__(self, rows: np.ndarray) -> Filtrations:
        return Filtrations(self.bars[rows], self.cells[rows])


def filter_solids(stacks: Stacks, planes: Sequence[str], engine: Engine = "fast") -> Filtrations:
    """A filtration for each stack, and within it for each plane. A stack is cropped to its voxels, or has none."""
    check_planes(planes)
    barcodes = find_barcodes(stacks, planes, engine, solid=True)
    h0_counts = barcodes.counts[:, :, 0]
    bars = Ragged(barcodes.on_host().bars, offsets_of(h0_counts.ravel()))
    return Filtrations(bars, cells_by_level(stacks, planes, barcodes.found))


def filter_in_batches(stacks: Sequence[np.ndarray], planes: Sequence[str], context: Context) -> Filtrations:
    """As `filter_solids`, for boolean arrays, as many at a time as suit the device."""

    def filter_batch(span: slice) -> Filtrations:
        return filter_solids(pack(stacks[span], context.device), planes, context.engine)

    return Filtrations.joined(context.device.map_batches(filter_batch, working_bytes(shapes_of(stacks))))
