"""The base of the comparison methods that are matched band by band, as located signatures are."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, row_count, take
from gpu_topsig.gait.baselines.frames import MASK_ARRAYS, FrameOptions, aligned_stacks
from gpu_topsig.gait.body_grid import BodyGrid
from gpu_topsig.gait.matchers.bands import BandMatcher
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.methods.parameters import parameter


@dataclass(frozen=True)
class MapOptions(FrameOptions):
    """By default, the very stacks that the located signature is computed from."""

    height: int = parameter(GaitParameters.height, "The number of rows that the frames are scaled to.", within=(8, 512))


class MapMatcher(BandMatcher):
    """Makes each sequence's map from its aligned stack."""

    Options = MapOptions
    arrays: Sequence[str] = MASK_ARRAYS

    @abstractmethod
    def map_of(self, stack: np.ndarray, grid: BodyGrid) -> np.ndarray:
        """The map (cell row, column, channel) of one stack (frame, row, column), which is the grid's only one."""

    def maps(self, stored: Columns) -> np.ndarray:
        rows = [take(stored, slice(row, row + 1)) for row in range(row_count(stored))]
        return np.array(map_in_threads(self._map_of_row, rows), np.float32)

    def _map_of_row(self, row: Columns) -> np.ndarray:
        options = self.options
        [(stack, grid)] = aligned_stacks(row, height=options.height, part=options.part, scale=options.scale)
        return self.map_of(stack, grid)
