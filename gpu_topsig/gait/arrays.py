"""The gait method's public functions, for data in memory, with no cluster and no store."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, starmap
from typing import TypeAlias, TypeVar

import numpy as np

from gpu_topsig.backend.devices import Device, DeviceChoice, cpu_count, cupy_for_arrays, is_on_gpu
from gpu_topsig.backend.interchange import as_array, as_host_array, is_array
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.columns import Columns, bounded_spans, dense, join
from gpu_topsig.errors import EmptySequenceError, InputError, warn
from gpu_topsig.gait import reader
from gpu_topsig.gait.cropping import LEFT, TOP, Masks, crop
from gpu_topsig.gait.method import SELF_CHECKS, Gait, masks_to_located
from gpu_topsig.gait.parameters import GaitParameters, MaskParameters, Part, Scale
from gpu_topsig.gait.signatures import LOCATED_SIZES, NO_CUBE, count_in_windows
from gpu_topsig.masks.foreground import map_foreground
from gpu_topsig.masks.tracking import Followed, Refused
from gpu_topsig.methods.base import Computed, Context, NamedDiagrams
from gpu_topsig.methods.parameters import documents
from gpu_topsig.readers import paths
from gpu_topsig.readers.video.segmenters import SegmenterChoice
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import check_engine, count_events, find_barcodes
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import check_shapes, pack, shapes_of, working_bytes
from gpu_topsig.topology.engines import Engine

Result = TypeVar("Result")
Compute: TypeAlias = Callable[[Columns, Sequence[GaitParameters], Context], Computed]  # as `Gait.compute`

ALIGNMENT = ["invert", "least_quality", "height", "scale", "part", "mirror"]  # the parameters that make a stack
GPU_THREADS = 4  # some prepare their batches while the others' run
SEQUENCES_PER_BATCH = 256  # that are held, cropped, at one time


@documents(MaskParameters)
def read(
    path: str | os.PathLike[str],
    *,
    start: int = 0,
    stop: int | None = None,
    region: Sequence[int] = (),
    segmenter: SegmenterChoice | None = None,
    least_quality: int = MaskParameters.least_quality,
    invert: bool = False,
    pickle: str = "",
    pass_gap: int = MaskParameters.pass_gap,
) -> np.ndarray | list[np.ndarray]:
    """Read one sequence of silhouettes as masks.

    Foreground is what is above half of the sequence's brightest value or, with `invert`, what is not.
    In a video it is one person in each pass, and a frame without them is blank.

    Parameters
    ----------
    path : str or path
        A folder of images, an array, a pickle or a video, on disk or at a URL. It may lead into an archive or a
        file of many arrays, as `masks.mat/daria_walk` does, or into a store of masks. A store keeps only the
        usable frames, and not the size of the picture.
    {parameters}

    Returns
    -------
    ndarray of bool, shape (frames, rows, columns)
        True in the foreground. If the frames differ in size, it is a list of arrays (rows, columns).

    Examples
    --------
    >>> np.save("walk.npy", [[[0, 200, 90]], [[0, 10, 255]]])
    >>> ts.read("walk.npy").tolist()
    [[[False, True, False]], [[False, False, True]]]
    """
    excerpt = {"start": start, "stop": stop, "region": region}
    of_video = {"segmenter": segmenter, "least_quality": least_quality, "pass_gap": pass_gap}
    parameters = MaskParameters.of(excerpt | of_video | {"invert": invert, "pickle": pickle})
    url = paths.as_url(path)
    stored = _read_stored(url, parameters)
    if stored is not None:
        return stored
    sources = reader.find(url)
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} sequences, such as {sources[0].id}. Name one, or use run().")
    files = reader.list_files(sources[0])
    frames = reader.open_frames(files, parameters.reading)
    if isinstance(frames.pictures, Followed):
        for one in frames.pictures.passes:
            if isinstance(one, Refused):
                warn(f"Frames {start + one.frames[0]} to {start + one.frames[-1]} are left blank. {one.reason}")
        return frames.pictures.stacked()
    masks = map_foreground(np.asarray, frames.pictures, parameters.invert)
    if not masks:
        raise EmptySequenceError(f"{path} has no frames.")
    shapes = {mask.shape for mask in masks}
    return np.stack(masks) if len(shapes) == 1 else masks


@documents(GaitParameters, only=ALIGNMENT)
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
    return np.ascontiguousarray(Gait().frames(_cropped(frames, parameters), parameters))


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

    [[diagrams]] = _map_stacks(to_diagrams, [stack], parameters.planes, engine, device, threads=1)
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
        return count_in_windows(found, [parameters.windows])[0]

    batches = _map_stacks(to_counts, stacks, parameters.planes, engine, device, threads)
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


@documents(GaitParameters, only=ALIGNMENT)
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
    batches = map_sequences(masks_to_located, sequences, parameters, engine, device)
    no_rows = np.empty((0, *LOCATED_SIZES.values()), np.int32)
    return np.concatenate([no_rows, *(dense(computed.shared["located"]) for computed in batches)])


def _read_stored(url: str, parameters: MaskParameters) -> np.ndarray | None:
    """The masks at a path such as `masks.zarr/001/nm-01/090`, or None if it does not lead into a store.

    Those of the `parameters` that are not defaults choose among the store's configurations.
    """
    # Late, so that the other functions do without Zarr.
    from gpu_topsig.store.layout import OK
    from gpu_topsig.store.results import Results
    from gpu_topsig.store.root import Store, read_attributes
    from gpu_topsig.sweep.inputs import choose_ingested

    store, name, later_steps = (url, "", []) if paths.is_folder(url) else reader.split_at_last_folder(url)
    if read_attributes(store) is None:
        return None
    defaults = MaskParameters().settings()
    choice = {key: value for key, value in parameters.settings().items() if value != defaults[key]}
    opened = Store(store)
    if opened.method.name != Gait.ingested_by:
        raise InputError(f"{opened.url} is a store of {opened.method.name}, which is not an input for gait.")
    opened.require_no_unfinished_erasure()
    results = Results(opened, choose_ingested(opened, choice)[0])
    id = "/".join([name, *later_steps])
    if id not in results.ids:
        example = next((other for other in results.ids if other.startswith(f"{id}#")), results.ids[0])
        raise InputError(f"{store} has no sequence {id!r}. Name one, as in {paths.join(store, example)}.")
    row = results.ids.index(id)
    if results.status[row] != OK:
        reason = results.table["reason"].iloc[row] or "Finish the ingest."
        raise InputError(f"{store} has no masks of {id}. {reason}")
    return drawn(Masks.of(results.read(["boxes", "bits"], np.array([row]))))


def drawn(masks: Masks) -> np.ndarray:
    """One sequence's figures in their places, in a picture just large enough that none touches its edge."""
    figures = masks.figures(0)
    corners = masks.boxes.values[:, [TOP, LEFT]]
    corners = corners + (corners.min(axis=0) == 0)
    ends = corners + [figure.shape for figure in figures]
    pictures = np.zeros((len(figures), *ends.max(axis=0) + 1), bool)
    for picture, figure, (top, left), (bottom, right) in zip(pictures, figures, corners, ends, strict=True):
        picture[top:bottom, left:right] = figure
    return pictures


def map_sequences(
    compute: Compute,
    sequences: Iterable[Iterable[np.ndarray]],
    parameters: GaitParameters,
    engine: Engine,
    choice: DeviceChoice,
) -> Iterator[Computed]:
    """What `compute` makes of the masks of sequences, a batch at a time. One that it skips is an error."""
    check_engine(engine, parameters.planes)

    def compute_batch(masks: Columns, device: Device) -> Computed:
        return compute(masks, [parameters], Context(engine, device))

    def cropped(index: int, frames: Iterable[np.ndarray]) -> Columns:
        try:
            return _cropped(frames, parameters)
        except InputError as error:
            raise type(error)(f"Sequence {index}: {error}") from error

    masks = starmap(cropped, enumerate(sequences))
    done = 0
    while batch := list(islice(masks, SEQUENCES_PER_BATCH)):
        computed = compute_on(choice, SELF_CHECKS, partial(compute_batch, join(batch)))
        if computed.skipped:
            row = min(computed.skipped)
            raise EmptySequenceError(f"Sequence {done + row}: {computed.skipped[row]}")
        done += len(batch)
        yield computed


def _cropped(frames: Iterable[np.ndarray], parameters: GaitParameters) -> Columns:
    """A caller's frames as masks. Cropping needs them in the host's memory, and may go through them twice."""
    if is_array(frames):
        frames = as_host_array(frames)
    elif isinstance(frames, list | tuple):
        frames = [as_host_array(frame) for frame in frames]
    elif not isinstance(frames, Sequence):  # a sequence may read each frame only when asked
        # Others may run only once, as a progress bar round a generator does, or put every frame in one buffer.
        frames = [as_host_array(frame).copy() for frame in frames]
    return crop(frames, parameters.invert, parameters.least_quality).columns()


def _map_stacks(
    summarise: Callable[[Barcodes], Result],
    stacks: Iterable[Array],
    planes: Sequence[str],
    engine: Engine,
    choice: DeviceChoice,
    threads: int | None,
) -> list[Result]:
    """What `summarise` makes of each batch's barcodes, in order. A stack with no cube is an error."""
    check_engine(engine, planes)
    # Those that have only a shape, such as Zarr's, are read when their batch is.
    listed = [as_array(stack) if is_array(stack) or not hasattr(stack, "shape") else stack for stack in stacks]
    shapes = shapes_of(listed)
    check_shapes(shapes)
    costs = working_bytes(shapes)
    threads = _ready_threads(threads, listed, engine)

    def compute_share(device: Device, share: slice) -> list[Result]:
        """One thread's turn. It halves its share if the device runs out of memory."""

        def compute_batch(batch: slice) -> Result:
            first = share.start + batch.start
            bars = find_barcodes(pack(listed[first : share.start + batch.stop], device), planes, engine)
            if not bars.found.all():
                raise EmptySequenceError(f"Stack {first + bars.found.argmin()}: {NO_CUBE}")
            return summarise(bars)

        with device.own_queue():
            return device.map_batches(compute_batch, costs[share])

    def compute(device: Device) -> list[Result]:
        shares = _shares(costs, threads, device)
        if threads == 1 or len(shares) <= 1:
            return [result for share in shares for result in compute_share(device, share)]
        with ThreadPoolExecutor(threads) as pool:
            return [result for results in pool.map(partial(compute_share, device), shares) for result in results]

    return compute_on(choice, SELF_CHECKS, compute)


def _ready_threads(threads: int | None, stacks: Sequence[Array], engine: Engine) -> int:
    """How many threads to use, once it is safe for them to read the stacks."""
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    threads = threads or cpu_count()
    one_of_each_type = {type(stack): stack for stack in stacks}.values()
    if not any(map(is_on_gpu, one_of_each_type)):
        return threads
    cupy_for_arrays().cuda.get_current_stream().synchronize()  # the caller's kernels may still be writing these stacks
    return threads if engine == "gudhi" else min(threads, GPU_THREADS)


def _shares(costs: np.ndarray, threads: int, device: Device) -> list[slice]:
    """Spans of stacks that each fit the device's memory, and are enough in number to keep every thread busy."""
    budget = device.batch_bytes()
    if device.kind == "gpu":  # its threads share one memory
        budget //= max(1, threads // GPU_THREADS)
    even_share = costs.sum() // threads + costs.max(initial=0)
    return list(bounded_spans(costs, min(budget, even_share)))
