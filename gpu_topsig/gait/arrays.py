"""The gait method for data in memory, with no cluster and no store."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpu_topsig.backend.devices import CPU, DeviceChoice
from gpu_topsig.backend.interchange import as_array
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.columns import dense
from gpu_topsig.errors import InputError
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.batching import held, map_sequences, map_stacks
from gpu_topsig.gait.located import LOCATED_SIZES
from gpu_topsig.gait.parameters import GaitParameters, Part, Scale
from gpu_topsig.gait.self_check import SELF_CHECKS
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.methods.documentation import documents
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import count_events
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack, shapes_of
from gpu_topsig.topology.engines import Engine


@documents(GaitParameters, only=["invert", "least_quality", "height", "scale", "part", "mirror"])
def align(
    frames: Iterable[np.ndarray],
    *,
    height: int = GaitParameters.height,
    scale: Scale = GaitParameters.scale,
    part: Part = GaitParameters.part,
    mirror: str | bool = GaitParameters.mirror,
    invert: bool = GaitParameters.invert,
    least_quality: int = GaitParameters.least_quality,
) -> np.ndarray:
    """Crop, scale and centre the figure in each frame, and stack the frames, as a sweep does.

    Blank frames are dropped, and so are those whose figure is partly out of the picture.

    Parameters
    ----------
    frames : iterable of arrays, each of shape (row, column)
        One sequence of silhouettes, such as `read` gives.
    {parameters}

    Returns
    -------
    ndarray of bool, shape (frame, row, column)
        The aligned stack.

    Examples
    --------
    >>> frames = ts.read("topsig-demo/walks/001/nm-01/090")
    >>> ts.align(frames, height=64).shape[1]
    64
    """
    alignment = {"height": height, "scale": scale, "part": part, "mirror": mirror}
    parameters = GaitParameters.of(alignment | {"invert": invert, "least_quality": least_quality})
    masks = pipeline.frames_to_masks(held(frames), invert=parameters.invert, least_quality=parameters.least_quality)
    stacks = pipeline.masks_to_stacks(masks, parameters, CPU).stacks
    return np.ascontiguousarray(stacks.unpack(0))


@documents(GaitParameters, only=["planes"])
def barcodes(
    stack: Array,
    *,
    planes: Sequence[str] = PLANES,
    height: float | None = None,
    engine: Engine = "fast",
    device: DeviceChoice = "auto",
) -> NamedDiagrams:
    """Find the barcodes, over Z/2, of an aligned stack's surface.

    Parameters
    ----------
    stack : array, shape (frame, row, column)
        A binary stack, such as `align` gives. It may be NumPy's, CuPy's, PyTorch's or JAX's, on either device.
    {parameters}
    height : float, optional
        The number of rows that counts as a distance of 1. By default it is all of the stack's. For a stack of
        legs, give the `height` that it was aligned with.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.

    Returns
    -------
    dict of str to list of ndarray
        For each plane, its H0 bars and its H1 bars, each of shape (bar, 2). A bar is a birth and a death,
        and one that never dies ends at infinity.

    Examples
    --------
    A box has one component, which is born at the plane and never dies, and it has no loops.

    >>> components, loops = ts.barcodes(np.ones((3, 4, 4), bool))["left"]
    >>> components.tolist(), loops.tolist()
    ([[0.0, inf]], [])
    """
    parameters = GaitParameters.of({"planes": planes})
    if height is not None and not height > 0:
        raise InputError(f"height must be above 0, not {height}.")

    stack = as_array(stack)

    def to_diagrams(found: Barcodes) -> list[NamedDiagrams]:
        return found.diagrams(parameters.planes, unit=height or stack.shape[1])

    [[diagrams]] = map_stacks(to_diagrams, [stack], parameters, engine, device, threads=1)
    return diagrams


@documents(GaitParameters, only=["planes", "windows"])
def signatures(
    stacks: Iterable[Array],
    *,
    windows: int = GaitParameters.windows,
    planes: Sequence[str] = PLANES,
    engine: Engine = "fast",
    device: DeviceChoice = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """Compute the papers' signature of each aligned stack: its bars, counted in windows of levels.

    Parameters
    ----------
    stacks : iterable of arrays, each of shape (frame, row, column)
        Binary stacks, such as `align` gives. Their shapes may differ. They may be NumPy's, CuPy's, PyTorch's or
        JAX's, on either device.
    {parameters}
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.
    threads : int, optional
        How many threads share the stacks. By default, one for each core that this process may use.

    Returns
    -------
    ndarray of int32, shape (stack, plane, dimension, 2 * windows)
        Entry 2s counts the bars that are alive at the start of window s, and entry 2s + 1 those born in it.

    Examples
    --------
    >>> stack = ts.align(ts.read("topsig-demo/walks/001/nm-01/090"))
    >>> ts.signatures([stack]).shape
    (1, 8, 2, 48)
    """
    parameters = GaitParameters.of({"windows": windows, "planes": planes})

    def to_counts(found: Barcodes) -> np.ndarray:
        [columns] = pipeline.barcodes_to_signatures(found, [parameters])
        return dense(columns["signature"])

    batches = map_stacks(to_counts, stacks, parameters, engine, device, threads)
    no_rows = np.empty((0, len(parameters.planes), 2, 2 * parameters.windows), np.int32)
    return np.concatenate([no_rows, *batches])


def events(stack: Array, *, engine: Engine = "fast", device: DeviceChoice = "auto") -> np.ndarray:
    """List the events that the located signature counts: where components of a stack's surface are born.

    The surface is swept by a plane from each of the eight corners of space and time.

    Parameters
    ----------
    stack : array, shape (frame, row, column)
        A binary stack, such as `align` gives. It may be NumPy's, CuPy's, PyTorch's or JAX's, on either device.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the events. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.

    Returns
    -------
    ndarray of int64, shape (event, 4)
        Sorted rows of corner, kind, row and column. The surface faces the corner there: 0 to 3 are bottom-right,
        top-left, bottom-left and top-right. The kind is 0 where the outline advances, and 1 where it retreats.

    Examples
    --------
    A box has an event at each of its eight corners. These two are where its bottom right appears, and then goes.

    >>> ts.events(np.ones((2, 4, 6), bool))[:2].tolist()
    [[0, 0, 3, 5], [0, 1, 3, 5]]
    """
    stacks = [as_array(stack)]
    [(_frames, rows, columns)] = shapes_of(stacks)
    bins = Bins.of_pixels(rows, columns)
    [by_pixel] = compute_on(device, SELF_CHECKS, lambda chosen: count_events(pack(stacks, chosen), bins, engine))
    by_corner = by_pixel.transpose(2, 3, 0, 1)
    return np.argwhere(by_corner).repeat(by_corner[by_corner > 0], axis=0)


@documents(GaitParameters, only=["invert", "least_quality", "height", "scale", "part", "mirror"])
def located_signatures(
    sequences: Iterable[Iterable[np.ndarray]],
    *,
    height: int = GaitParameters.height,
    scale: Scale = GaitParameters.scale,
    part: Part = GaitParameters.part,
    mirror: str | bool = GaitParameters.mirror,
    invert: bool = GaitParameters.invert,
    least_quality: int = GaitParameters.least_quality,
    engine: Engine = "fast",
    device: DeviceChoice = "auto",
) -> np.ndarray:
    """Compute the located signature of each sequence, as a sweep does: its `events`, counted on a grid on the body.

    It takes frames, and not aligned stacks, because it is alignment that finds where the body is.

    Parameters
    ----------
    sequences : iterable
        Sequences of silhouettes, each as `read` gives it.
    {parameters}
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the events. Both give the same.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.

    Returns
    -------
    ndarray of int32, shape (sequence, 40, 32, 4, 2)
        The counts by the cell's row and column, the corner, and the kind of event.

    Examples
    --------
    >>> ts.located_signatures([ts.read("topsig-demo/walks/001/nm-01/090")]).shape
    (1, 40, 32, 4, 2)
    """
    alignment = {"height": height, "scale": scale, "part": part, "mirror": mirror}
    parameters = GaitParameters.of(alignment | {"invert": invert, "least_quality": least_quality})
    batches = map_sequences(pipeline.masks_to_located, sequences, parameters, engine, device)
    no_rows = np.empty((0, *LOCATED_SIZES.values()), np.int32)
    return np.concatenate([no_rows, *(dense(computed.shared["located"]) for computed in batches)])
