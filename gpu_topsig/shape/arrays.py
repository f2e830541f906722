"""The transforms of masks that are in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.backend.devices import Device, DeviceChoice, cpu_count
from gpu_topsig.backend.interchange import as_array, as_host_array, is_array
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.trust import compute_on
from gpu_topsig.errors import EmptySequenceError, InputError, require_choice
from gpu_topsig.topology.cubical.engines import Transform, check_mask_shape
from gpu_topsig.topology.cubical.octants import VOXEL_KINDS, VoxelKind
from gpu_topsig.topology.cubical.self_check import check_direction_kernels
from gpu_topsig.topology.cubical.stacks import as_booleans
from gpu_topsig.topology.engines import Engine, require_engine

Result = TypeVar("Result")

MAX_DIRECTIONS = 100_000
MAX_MAGNITUDE = 1e100  # of a direction or a spacing, and its inverse the least, so that heights are ordinary numbers
IN_RANGE = f"between {1 / MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g} in size"
GRAIN = 2.0**-30  # even directions are multiples of it, so that their heights are exact, and equal ones tie
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def pht(
    mask: ArrayLike | Sequence[Array],
    directions: ArrayLike | int,
    *,
    voxels: VoxelKind = "points",
    spacing: ArrayLike | None = None,
    device: DeviceChoice = "auto",
    engine: Engine = "fast",
    threads: int | None = None,
) -> list[Any]:
    """Compute the persistent homology transform: the barcodes of a shape, as a plane sweeps it from each direction.

    The mask is taken as it is. A voxel's centre has the height `(index * spacing) @ direction`.

    Parameters
    ----------
    mask : array of two or three axes, or a list of them
        Booleans, or zeros and one other number. It may be NumPy's, CuPy's, PyTorch's or JAX's, on either device. A
        side may have up to 16,000 voxels, and the whole about a billion. A list of arrays is a batch of shapes, whose
        sizes may differ.
    directions : array_like of shape (direction, axis), or int
        The directions in which height grows, which are not scaled to unit length. A number gives so many
        `even_directions`. There may be up to 100,000.
    voxels : {'points', 'cubes'}, default 'points'
        With 'points' a voxel is a vertex, and a cell is there if all of its vertices are, as in CubicalRipser. Voxels
        then join only through faces. With 'cubes' it is a closed cube, so that thin diagonal things stay whole.
    spacing : array_like of shape (axis,), optional
        The distance between voxels along each axis. By default it is 1.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the bars. Both give the same.
    threads : int, optional
        How many threads share a batch on the CPU. By default, one for each core that this process may use.

    Returns
    -------
    list of lists of ndarray
        `bars[i][k]` has a (birth, death) row for each bar of dimension k under direction i, in that order, with
        infinity for a bar that never dies. There is a dimension for each axis. A batch gives a list of these.

    Examples
    --------
    >>> cup = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    >>> downward, upward = ts.pht(cup, [[1, 0], [-1, 0]])
    >>> downward[0].tolist()  # the two sides join at the bottom
    [[0.0, 2.0], [0.0, inf]]
    >>> upward[0].tolist()
    [[-2.0, inf]]
    """
    found = for_each_mask(Transform.bars, mask, directions, voxels, spacing, device, engine, threads)
    return found if _is_batch(mask) else found[0]


def ect(
    mask: ArrayLike | Sequence[Array],
    directions: ArrayLike | int,
    levels: ArrayLike,
    *,
    voxels: VoxelKind = "points",
    spacing: ArrayLike | None = None,
    device: DeviceChoice = "auto",
    engine: Engine = "fast",
    threads: int | None = None,
) -> np.ndarray:
    """Compute the Euler characteristic transform: pieces less loops plus cavities, up to each level in each direction.

    Parameters
    ----------
    mask, directions
        As for `pht`.
    levels : array_like of shape (level,)
        Heights, in any order. Whatever lies exactly at a level counts as below it.
    voxels, spacing, device, engine, threads
        As for `pht`.

    Returns
    -------
    ndarray of int64, shape (direction, level)
        A batch gives (mask, direction, level).

    Examples
    --------
    >>> cup = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    >>> ts.ect(cup, [[1, 0]], levels=[-1, 0, 1, 2]).tolist()
    [[0, 2, 2, 1]]
    """
    heights = _numbers(levels, "levels")
    if heights.ndim != 1 or np.isnan(heights).any():
        raise InputError("levels must be a list of heights, such as np.linspace(-100, 100, 64), with no NaN.")
    order = heights.argsort()
    curves_of = partial(Transform.euler_curves, levels=heights[order])
    curves = np.array(for_each_mask(curves_of, mask, directions, voxels, spacing, device, engine, threads))
    return curves[slice(None) if _is_batch(mask) else 0].take(order.argsort(), axis=-1)


def even_directions(count: int, axes: int) -> np.ndarray:
    """Spread unit vectors evenly: in order round the circle, or in a Fibonacci spiral over the sphere.

    Parameters
    ----------
    count : int
        How many, from 1 to 100,000.
    axes : {2, 3}
        How many axes the masks have.

    Returns
    -------
    ndarray of shape (count, axes)
        They are rounded to about nine decimals, so that voxels which lie level with each other get the same height.

    Examples
    --------
    >>> ts.even_directions(4, axes=2).tolist()
    [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]]
    """
    _require_count(count)
    numbers = np.arange(count)
    if axes == 2:
        angles = 2 * np.pi * numbers / count
        vectors = [np.cos(angles), np.sin(angles)]
    elif axes == 3:
        first = 1 - (2 * numbers + 1) / count
        radii = np.sqrt(1 - first**2)
        vectors = [first, radii * np.cos(GOLDEN_ANGLE * numbers), radii * np.sin(GOLDEN_ANGLE * numbers)]
    else:
        raise InputError(f"axes must be 2 or 3, not {axes!r}.")
    return np.rint(np.column_stack(vectors) / GRAIN).astype(np.int64) * GRAIN


def for_each_mask(
    compute: Callable[[Transform], Result],
    mask: Any,
    directions: ArrayLike | int,
    voxels: VoxelKind,
    spacing: ArrayLike | None,
    choice: DeviceChoice,
    engine: Engine,
    threads: int | None,
) -> list[Result]:
    """Check everything that is quick to check, and then compute."""
    require_engine(engine)
    require_choice("voxels", voxels, VOXEL_KINDS)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}.")
    masks = {f"Mask {index}": one for index, one in enumerate(mask)} if _is_batch(mask) else {"The mask": mask}
    masks = {name: as_array(one) for name, one in masks.items()}
    axes = _count_axes(masks)
    vectors, steps = _checked_directions(directions, axes), _checked_spacing(spacing, axes)

    def compute_one(device: Device, name: str) -> Result:
        booleans = as_booleans(masks[name], name)
        if not booleans.any():
            raise EmptySequenceError(f"{name} is empty, so it has no shape.")
        return compute(Transform(booleans, vectors, steps, voxels, engine, device))

    def compute_all(device: Device) -> list[Result]:
        if device.kind == "gpu" or threads == 1 or len(masks) == 1:
            return [compute_one(device, name) for name in masks]
        with ThreadPoolExecutor(threads or cpu_count()) as pool:
            return list(pool.map(partial(compute_one, device), masks))

    return compute_on(choice, [check_direction_kernels], compute_all)


def _is_batch(mask: object) -> bool:
    """A list of rows, or of lists, is one mask."""
    return isinstance(mask, list | tuple) and any(is_array(one) and one.ndim > 1 for one in mask)


def _count_axes(masks: dict[str, Array]) -> int:
    """How many axes the masks have, if they all have as many and are within the limits."""
    axes = next(iter(masks.values())).ndim
    for name, mask in masks.items():
        if mask.ndim not in (2, 3):
            raise InputError(f"{name} has the shape {mask.shape}, but a mask has two or three axes.")
        if mask.ndim != axes:
            raise InputError(f"{name} has {mask.ndim} axes and the first has {axes}. Give each kind a call of its own.")
        check_mask_shape(mask.shape)
    return axes


def _checked_directions(directions: ArrayLike | int, axes: int) -> np.ndarray:
    if isinstance(directions, int | np.integer):
        return even_directions(int(directions), axes)
    vectors = _numbers(directions, "directions")
    if vectors.ndim != 2 or vectors.shape[1] != axes:
        raise InputError(
            f"directions must be a whole number, or have the shape (direction, {axes}) for a mask of {axes} axes, "
            f"not {vectors.shape}. Write one direction as [{[1] + [0] * (axes - 1)}]."
        )
    _require_count(len(vectors))
    is_sound = _is_ordinary(abs(vectors).max(axis=1))
    if not is_sound.all():
        index = is_sound.argmin()
        raise InputError(f"Direction {index} is {vectors[index].tolist()}. It must be finite and not zero, {IN_RANGE}.")
    return vectors


def _checked_spacing(spacing: ArrayLike | None, axes: int) -> np.ndarray:
    steps = np.ones(axes) if spacing is None else _numbers(spacing, "spacing")
    if steps.shape != (axes,) or not _is_ordinary(steps).all():
        raise InputError(
            f"spacing must be {axes} finite distances above zero, one for each axis, {IN_RANGE}, not {steps.tolist()}."
        )
    return steps


def _require_count(count: int) -> None:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_DIRECTIONS:
        raise InputError(f"There must be from 1 to {MAX_DIRECTIONS:,} directions, not {count!r}.")


def _is_ordinary(sizes: np.ndarray) -> np.ndarray:
    return (sizes > 1 / MAX_MAGNITUDE) & (sizes < MAX_MAGNITUDE)


def _numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        return as_host_array(values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
