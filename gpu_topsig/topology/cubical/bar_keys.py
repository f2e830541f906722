"""Fast engine, step 4: sort the bars. Each is packed into a 64-bit *key*, so that one sort orders a whole batch.

    bits   63 ... 33   32          31 ... 16   15 ... 0
           plane       dimension   birth       death

Planes are counted through (stack, plane). So the upper half of a key is the number of its barcode.
"""

import numpy as np
from numpy import uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Array, Int, Word
from gpu_topsig.topology.cubical.graphs import PLANE_COUNT

H0, H1, DIMENSIONS = range(3)

BIRTH_SHIFT = 16
BARCODE_SHIFT = 32
PLANE_SHIFT = 33

# A key read as four 16-bit numbers, on a little-endian machine.
DEATH_QUARTER = 0
BIRTH_QUARTER = 1


@step
def bar_key(plane: Int, dimension: Int, birth: Int, death: Int) -> Word:
    barcode = DIMENSIONS * plane + dimension
    return (uint64(barcode) << uint64(BARCODE_SHIFT)) | (uint64(birth) << uint64(BIRTH_SHIFT)) | uint64(death)


def sort_bars(keys: Array, stacks: int, planes: list[int], device: Device) -> tuple[Array, np.ndarray]:
    """The bars (bar, 2) of these planes in order, on the device, and their counts (stack, plane, dimension)."""
    xp = device.xp
    keys = keys.view(np.int64)
    if planes != list(range(PLANE_COUNT)):
        keys = _keep_planes(keys, planes, device)
    keys.sort()

    least_keys = xp.arange(stacks * len(planes) * DIMENSIONS + 1) << BARCODE_SHIFT
    offsets = to_host(xp.searchsorted(keys, least_keys))
    counts = np.diff(offsets).reshape(stacks, len(planes), DIMENSIONS)

    quarters = keys.view(np.uint16)
    bars = xp.empty((len(keys), 2), np.uint16)
    bars[:, 0] = quarters[BIRTH_QUARTER::4]
    bars[:, 1] = quarters[DEATH_QUARTER::4]
    return bars, counts


def _keep_planes(keys: Array, planes: list[int], device: Device) -> Array:
    """Drop the other planes' bars, and number the planes that are left by their order in `planes`."""
    position_of_plane = np.full(PLANE_COUNT, -1)
    position_of_plane[planes] = range(len(planes))
    old_planes = keys >> PLANE_SHIFT
    stacks = old_planes // PLANE_COUNT
    positions = device.upload(position_of_plane)[old_planes & (PLANE_COUNT - 1)]
    new_planes = stacks * len(planes) + positions
    lower_bits = keys & ((1 << PLANE_SHIFT) - 1)
    renumbered = (new_planes << PLANE_SHIFT) | lower_bits
    return renumbered[positions >= 0]
