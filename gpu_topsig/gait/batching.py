"""Takes sequences or stacks that are already in memory through the pipeline, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeAlias, TypeVar

import numpy as np

from gpu_topsig.backend.devices import Device, DeviceChoice, cpu_count, cupy_for_arrays, is_on_gpu
from gpu_topsig.backend.interchange import as_array, as_host_array, is_array
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.columns import Columns, bounded_spans, join
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.self_check import SELF_CHECKS
from gpu_topsig.methods.base import Computed, Context
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.cubical.stacks import check_shapes, pack, shapes_of, working_bytes
from gpu_topsig.topology.engines import Engine

Result = TypeVar("Result")
Compute: TypeAlias = Callable[[Columns, Sequence[GaitParameters], Context], Computed]  # as in `pipeline`

GPU_THREADS = 4  # some prepare their batches while the others' run
SEQUENCES_PER_BATCH = 256  # that are held, cropped, at one time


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

    masks = (_masks(frames, index, parameters) for index, frames in enumerate(sequences))
    done = 0
    while batch := list(islice(masks, SEQUENCES_PER_BATCH)):
        computed = compute_on(choice, SELF_CHECKS, partial(compute_batch, join(batch)))
        if computed.skipped:
            row = min(computed.skipped)
            raise EmptySequenceError(f"Sequence {done + row}: {computed.skipped[row]}")
        done += len(batch)
        yield computed


def held(frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """A caller's frames in the host's memory, where they are cropped, and in a form that can be gone through twice.

    Other iterables may run only once, as a progress bar round a generator does, or put every frame in one buffer.
    """
    if is_array(frames):
        return as_host_array(frames)
    if isinstance(frames, list | tuple):
        return [as_host_array(frame) for frame in frames]
    if isinstance(frames, Sequence):  # it may read each frame only when asked
        return frames
    return [as_host_array(frame).copy() for frame in frames]


def _masks(frames: Iterable[np.ndarray], index: int, parameters: GaitParameters) -> Columns:
    """One sequence, cropped. An error says which of the sequences it was."""
    try:
        return pipeline.frames_to_masks(held(frames), invert=parameters.invert, least_quality=parameters.least_quality)
    except InputError as error:
        raise type(error)(f"Sequence {index}: {error}") from error


def map_stacks(
    summarise: Callable[[Barcodes], Result],
    stacks: Iterable[Array],
    parameters: GaitParameters,
    engine: Engine,
    choice: DeviceChoice,
    threads: int | None,
) -> list[Result]:
    """What `summarise` makes of each batch's barcodes, in order. A stack with no cube is an error."""
    check_engine(engine, parameters.planes)
    # Those that have only a shape, such as Zarr's, are read when their batch is.
    listed = [as_array(stack) if is_array(stack) or not hasattr(stack, "shape") else stack for stack in stacks]
    shapes = shapes_of(listed)
    check_shapes(shapes)
    costs = working_bytes(shapes)
    threads = _ready_threads(threads, listed, engine)

    def compute(device: Device) -> list[Result]:
        return _map_in_shares(summarise, listed, costs, parameters, Context(engine, device), threads)

    return compute_on(choice, SELF_CHECKS, compute)


def _map_in_shares(
    summarise: Callable[[Barcodes], Result],
    stacks: Sequence[Array],
    costs: np.ndarray,
    parameters: GaitParameters,
    context: Context,
    threads: int,
) -> list[Result]:
    """Threads take a share of the stacks at a time, and halve it if the device runs out of memory."""

    def compute_share(share: slice) -> list[Result]:
        def compute_batch(batch: slice) -> Result:
            first = share.start + batch.start
            packed = pack(stacks[first : share.start + batch.stop], context.device)
            barcodes = pipeline.stacks_to_barcodes(packed, parameters, context)
            if not barcodes.found.all():
                raise EmptySequenceError(f"Stack {first + barcodes.found.argmin()}: {pipeline.NO_CUBE}")
            return summarise(barcodes)

        with context.device.own_queue():
            return context.device.map_batches(compute_batch, costs[share])

    shares = _shares(costs, threads, context.device)
    if threads == 1 or len(shares) <= 1:
        results = [compute_share(share) for share in shares]
    else:
        with ThreadPoolExecutor(threads) as pool:
            results = list(pool.map(compute_share, shares))
    return [result for of_share in results for result in of_share]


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
