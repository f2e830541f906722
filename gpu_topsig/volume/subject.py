"""Carves the subject of a recording, and names the cause if the cameras disagree.

Where few cameras look, their cones cross and leave other components in the hull, so the subject is picked out of it.
It must then account for the silhouettes, most of which a wrong calibration leaves uncovered.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy import int32, uint64

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Word, popcount
from gpu_topsig.columns import Ragged, join_ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.volume.footage import Footage, foreground_area
from gpu_topsig.volume.lenses import CHILD_OFFSETS, CHILDREN, SIDE
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.units_and_axes import upright_footage
from gpu_topsig.volume.visual_hull import Hull, carve_hulls
from gpu_topsig.volume.voxels import Voxels

MIN_COVERED = 0.25  # of the foreground; with a sound calibration the subject covers nearly all of it
CHECKED_FRAMES = 4

WEIGHT_OF_A_CAMERA = 32.0  # a voxel counts this many times as much for each camera that sees it
X, Y, Z = range(3)
_NEIGHBOUR_OFFSETS = np.array([offset for offset in product((-1, 0, 1), repeat=3) if any(offset)])


def carve_subject(footage: Footage, parameters: VolumeParameters, device: Device = CPU) -> Voxels:
    """The subject in each frame. Raises `InputError` if it accounts for too little of the silhouettes."""
    if parameters.seen_by and parameters.seen_by > len(footage.cameras):
        raise InputError(f"seen_by is {parameters.seen_by}, but the recording has {len(footage.cameras)} cameras.")
    footage, place = upright_footage(footage, parameters.units, parameters.up)
    subject = _carve_around(place, footage, parameters, device)

    sample = footage.sample(CHECKED_FRAMES)
    share = _share_covered(subject[np.searchsorted(footage.numbers, sample.numbers)], sample)
    if share >= MIN_COVERED:
        return subject
    result = f"a shape that explains {share:.0%} of the silhouettes" if share else "nothing"
    raise InputError(f"Carving leaves {result}. {_likely_cause(place, sample, parameters, device)}")


def _carve_around(place: np.ndarray, footage: Footage, parameters: VolumeParameters, device: Device) -> Voxels:
    hulls = carve_hulls(footage, place, voxel=parameters.voxel, seen_by=parameters.seen_by, device=device)
    cells = join_ragged([_best_components(hull) for hull in hulls])
    return Voxels(cells, footage.numbers, parameters.voxel)


def _likely_cause(place: np.ndarray, sample: Footage, parameters: VolumeParameters, device: Device) -> str:
    """Carve again without each camera in turn, to see whether one alone is at fault."""
    if len(sample.cameras) > 2:
        parameters = replace(parameters, seen_by=None)
        shares = []
        for camera in range(len(sample.cameras)):
            others = sample.without(camera)
            shares.append(_share_covered(_carve_around(place, others, parameters, device), others))
        if max(shares) >= 2 * MIN_COVERED:
            name = sample.cameras[shares.index(max(shares))].name
            return f"The cameras agree without {name}: its calibration is wrong, or its masks are blank or out of step."
    return "Check that the calibrations share one world and take it to the camera, and that the frames are in step."


# Picking the subject out of a hull


def _best_components(hull: Hull) -> Ragged:
    """For each frame, the voxels of the component that is largest and best seen.

    Components are made of cubes that touch, so a gap of up to three voxels never parts a limb from the body.
    """
    weight_by_votes = WEIGHT_OF_A_CAMERA ** np.arange(hull.votes.max(initial=0) + 1)
    weights, voxel_counts = _weigh_cubes(hull.words, hull.votes, weight_by_votes, hull.frames)
    kept = _in_heaviest_component(weights, _neighbours(hull.corners))

    frame_bits = ONE << np.arange(hull.frames, dtype=uint64)
    frames_of_cube = (kept * frame_bits[:, None]).sum(axis=0)
    offsets = offsets_of((voxel_counts * kept).sum(axis=1))
    cells = np.empty((offsets[-1], 3), int32)
    _list_voxels(hull.words & frames_of_cube[:, None], hull.corners, CHILD_OFFSETS, offsets.copy(), cells)
    return Ragged(cells, offsets)


def _neighbours(corners: np.ndarray) -> np.ndarray:
    """(cube, 26): the cubes that touch each. A cube stands in for any neighbour that it lacks."""
    if len(corners) == 0:
        return np.zeros((0, len(_NEIGHBOUR_OFFSETS)), np.int64)
    # A cube's key is its index in a flat grid, which has an empty border so that no neighbour wraps round.
    places = (corners - corners.min(axis=0)) // SIDE + 1
    grid_shape = places.max(axis=0) + 2
    strides = np.array([1, grid_shape[X], grid_shape[X] * grid_shape[Y]])
    keys = places @ strides

    order = keys.argsort()
    sorted_keys = keys[order]
    wanted = (_NEIGHBOUR_OFFSETS @ strides)[:, None] + sorted_keys  # ascending keys are far quicker to search for
    candidates = order[np.searchsorted(sorted_keys, wanted).clip(max=len(keys) - 1)]
    neighbours = np.where(keys[candidates] == wanted, candidates, order)
    return np.ascontiguousarray(neighbours.T[order.argsort()])


@step
def _lowest_bit(word: Word) -> Int:
    return popcount(~word & (word - ONE))


@kernel
def _weigh_cubes(words: Array, votes: Array, weight_by_votes: Array, frames: Int) -> tuple[Array, Array]:
    """Two arrays (frame, cube): the total weight of the cube's voxels, and their number."""
    weights = np.zeros((len(words), frames))
    voxel_counts = np.zeros((len(words), frames), int32)
    for cube in range(len(words)):
        for child in range(CHILDREN):
            word = words[cube, child]
            weight = weight_by_votes[votes[cube, child]]
            while word != ZERO:
                frame = _lowest_bit(word)
                weights[cube, frame] += weight
                voxel_counts[cube, frame] += 1
                word &= word - ONE
    return weights.T.copy(), voxel_counts.T


@kernel
def _in_heaviest_component(weights: Array, neighbours: Array) -> Array:
    """Booleans (frame, cube), by a breadth-first search. Each component of a frame takes one span of the queue."""
    kept = np.zeros(weights.shape, np.bool_)
    queue = np.empty(len(neighbours) + 1, np.int64)
    for frame in range(len(weights)):
        unvisited = weights[frame] > 0
        best_start = best_stop = stop = 0
        best_weight = 0.0
        for seed in range(len(neighbours)):
            if not unvisited[seed]:
                continue
            start = stop
            stop, weight = _visit_component(seed, weights[frame], neighbours, unvisited, queue, start)
            if weight > best_weight:
                best_start = start
                best_stop = stop
                best_weight = weight
        kept[frame][queue[best_start:best_stop]] = True
    return kept


@step
def _visit_component(
    seed: Int, weights: Array, neighbours: Array, unvisited: Array, queue: Array, start: Int
) -> tuple[Int, float]:
    """Put the seed's component in the queue from `start` on. Returns where it stops there, and its weight."""
    queue[start] = seed
    unvisited[seed] = False
    stop = start + 1
    weight = 0.0
    while start < stop:
        cube = queue[start]
        start += 1
        weight += weights[cube]
        for other in neighbours[cube]:  # no branch, as neighbours are unpredictable
            queue[stop] = other
            stop += unvisited[other]
            unvisited[other] = False
    return stop, weight


@kernel
def _list_voxels(words: Array, corners: Array, child_offsets: Array, next_places: Array, cells: Array) -> None:
    """Write each voxel into `cells` once for each of its frames, at that frame's entry of `next_places`."""
    for cube in range(len(words)):
        for child in range(CHILDREN):
            word = words[cube, child]
            x = corners[cube, X] + child_offsets[child, X]
            y = corners[cube, Y] + child_offsets[child, Y]
            z = corners[cube, Z] + child_offsets[child, Z]
            while word != ZERO:
                frame = _lowest_bit(word)
                place = next_places[frame]
                cells[place, X] = x
                cells[place, Y] = y
                cells[place, Z] = z
                next_places[frame] = place + 1
                word &= word - ONE


# How much of the silhouettes it covers


def _share_covered(subject: Voxels, footage: Footage) -> float:
    """Roughly, the subject's area in all the pictures, as a share of the foreground's."""
    points = np.multiply(subject.cells.values.T, subject.size, order="C")
    area = 0.0
    for camera in footage.cameras:
        projected = camera.projection[:, :3] @ points + camera.projection[:, 3:]
        rows, columns = camera.shape
        area += _area_covered(projected, subject.frames, rows, columns, subject.size * camera.focal_length)
    return area / max(1, sum(foreground_area(runs) for runs in footage.runs))


@kernel
def _area_covered(projected: Array, frames: Array, rows: Int, columns: Int, voxel_width: float) -> float:
    """Divide each picture into squares as wide as a voxel seems, and add up those that hold a point.

    `projected` is (3, point), in homogeneous coordinates. `voxel_width` is in pixels, at a depth of 1.
    """
    across = projected[0]
    down = projected[1]
    depth = projected[2]
    seen = np.flatnonzero((across >= 0) & (across < columns * depth) & (down >= 0) & (down < rows * depth))
    if len(seen) == 0:
        return 0.0
    side = max(1.0, voxel_width / depth[seen].mean())
    covered = np.zeros((frames[-1] + 1, int(rows / side) + 2, int(columns / side) + 2), np.bool_)
    count = 0
    for point in seen:
        row = int(down[point] / (side * depth[point]))
        column = int(across[point] / (side * depth[point]))
        count += not covered[frames[point], row, column]
        covered[frames[point], row, column] = True
    return side**2 * count
