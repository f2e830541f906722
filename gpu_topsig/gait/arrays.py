"""From files to signatures in memory, with no cluster and no store."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, choose_device, cpu_count, is_on_gpu
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import bounded_spans
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.pipeline import NO_CUBE
from gpu_topsig.gait.windows import count_in_windows
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import check_engine, find_barcodes
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import check_shapes, pack, shapes_of, working_bytes

GPU_THREADS = 4  # some prepare batches while others' run


def align(
    frames: Iterable[np.ndarray],
    *,
    height: int = 128,
    part: str = "body",
    mirror: str | bool = "auto",
    invert: bool = False,
) -> np.ndarray:
    """Crop, scale and centre the figure in each frame, and stack them as booleans (frame, row, column).

    Blank frames and those with a figure half out of the picture are dropped. `part="legs"` keeps the lowest
    quarter. `mirror` is "auto", which mirrors a figure that travels right, "never", or True for always.
    """
    parameters = GaitParameters.of({"height": height, "part": part, "mirror": mirror, "invert": invert})
    masks = pipeline.frames_to_masks([np.asarray(frame) for frame in frames], invert=parameters.invert)
    return np.ascontiguousarray(pipeline.masks_to_stacks(masks, parameters, CPU).unpack(0))


def barcodes(
    stack: Array,
    *,
    planes: Sequence[str] = PLANES,
    height: float | None = None,
    engine: str = "fast",
    device: str = "auto",
) -> dict[str, list[np.ndarray]]:
    """For each plane, the H0 and H1 bars of an aligned stack, as rows of (birth, death) over Z/2.

    Distances are in units of `height` rows, which is all of the stack's unless you say otherwise, as you
    would for legs alone. A bar that never dies ends at infinity.
    """
    planes = GaitParameters.of({"planes": planes}).planes
    if height is not None and not height > 0:
        raise InputError(f"height must be above 0, not {height}.")
    found = _barcodes([stack if is_on_gpu(stack) else np.asarray(stack)], 0, planes, engine, choose_device(device))
    return found.diagrams(planes, height or np.shape(stack)[1])[0]


def signatures(
    stacks: Iterable[Array],
    *,
    windows: int = 24,
    planes: Sequence[str] = PLANES,
    engine: str = "fast",
    device: str = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """Counts (sequence, plane, dimension, 2 * windows) for aligned stacks, NumPy or CuPy, of any shapes.

    Entry 2s counts the bars alive at the start of window s, and entry 2s + 1 those born in it.
    `threads` defaults to the cores that this process may use.
    """
    parameters, chosen = GaitParameters.of({"windows": windows, "planes": planes}), choose_device(device)
    check_engine(engine, parameters.planes)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    listed = [stack if hasattr(stack, "shape") else np.asarray(stack) for stack in stacks]
    shapes = shapes_of(listed)
    check_shapes(shapes)
    costs = working_bytes(shapes)
    counts = np.empty((len(listed), len(parameters.planes), 2, 2 * parameters.windows), np.int32)

    def fill(share: slice) -> None:
        def fill_span(span: slice) -> None:
            rows = slice(share.start + span.start, share.start + span.stop)
            found = _barcodes(listed[rows], rows.start, parameters.planes, engine, chosen)
            (counts[rows],) = count_in_windows(found, [parameters.windows])

        with chosen.own_queue():
            chosen.map_batches(fill_span, costs[share])

    threads = threads or cpu_count()
    if any(map(is_on_gpu, {type(stack): stack for stack in listed}.values())):
        choose_device("gpu").finish()  # the caller's kernels may still be writing these stacks
        threads = threads if engine == "gudhi" else min(threads, GPU_THREADS)
    # Threads on one GPU share its memory.
    budget = chosen.batch_bytes() // (max(1, threads // GPU_THREADS) if chosen.kind == "gpu" else 1)
    shares = list(bounded_spans(costs, min(budget, costs.sum() // threads + costs.max(initial=0))))
    with ThreadPoolExecutor(threads) as pool:
        list((pool.map if min(threads, len(shares)) > 1 else map)(fill, shares))
    return counts


def _barcodes(stacks: Sequence[Array], first: int, planes: Sequence[str], engine: str, device: Device) -> Barcodes:
    found = find_barcodes(pack(stacks, device), planes, engine)
    if not found.found.all():
        raise EmptySequenceError(f"Stack {first + found.found.argmin()}: {NO_CUBE}")
    return found
