"""Brings a recording to the standard coordinates: metres, right-handed, with z up.

What the user does not state is inferred from the cameras, and from the size and the shape of the figure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpu_topsig.columns import Ragged, join_ragged, offsets_of
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.parameters import AUTO, UNITS, metres_per

# The figure's length, in its own units, that makes each one certain. Between them lie feet and inches.
PLAUSIBLE_LENGTHS = {"m": (0.2, 3), "cm": (80, 300), "mm": (600, 3000)}
# For each up axis, the recording's axes that become x, y and z.
UP_AXES = {
    "z": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-z": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "y": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "-y": ((0, 0, 1), (-1, 0, 0), (0, -1, 0)),
    "x": ((0, 1, 0), (0, 0, 1), (1, 0, 0)),
    "-x": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
}
MIN_ELONGATION = 1.3  # of a figure's points along the up axis, against the next longest
MAX_SKEW = 0.2  # of the heights of a figure's points, which thin legs make negative
NEAR_ORIGIN = 0.2  # how far a calibration's refinement may move its first camera, in radians and in subject's distances
MAX_DOUBT = 0.07  # radians: the greatest standard error of the vertical, which is 4 degrees
MIN_FAN = 0.35  # the spread of two cameras' rows when 30 degrees apart; less magnifies their rolls too much
MIN_SIDEWAYS = 1.5  # the width of a figure that lies in its picture, against its height
MIN_AGREEMENT = 0.5  # how far the tops of the pictures must point along the up axis, on average
MAX_ROW_SLOPE = 0.2  # how far their rows may
SAMPLE_FRAMES = 8  # in which the subject is located
ASK_FOR_UP = f"Set up to one of {', '.join(UP_AXES)}"


@dataclass(frozen=True)
class Location:
    """In the recording's own coordinates. All but `place` have a row for each sampled mask that shows the figure."""

    place: np.ndarray  # (3,): the subject's median position
    depths: np.ndarray  # how far in front of the camera the subject is
    lengths: np.ndarray  # the figure's width or its height, whichever is greater
    extents: np.ndarray  # (mask, 2): its width and height in pixels


def upright_footage(footage: Footage, units: str, up: str) -> tuple[Footage, np.ndarray]:
    """The same footage with its cameras in the standard coordinates, and about where the subject is in them."""
    location = _locate_subject(footage)
    # Matrices come with a positive determinant, so a left-handed world puts the subject behind every camera.
    left_handed = bool((location.depths < 0).mean() > 0.9)
    if units == AUTO:
        units = _units_of_figure(float(np.median(location.lengths)), advice="Check the calibrations, or set")
    cameras = footage.cameras
    is_tilted = any(_is_the_world(camera, location) for camera in cameras)
    levelling = _levelling(cameras, up) if is_tilted else np.eye(3)
    if up == AUTO:
        up = _up_of_cameras([in_coordinates(camera, levelling.T) for camera in cameras], location, left_handed)

    axes = np.array(UP_AXES[up]) @ levelling
    if left_handed:
        axes[1] *= -1
        cameras = [replace(camera, pose=-camera.pose) for camera in cameras]
    cameras = [in_coordinates(camera, axes.T / metres_per(units)) for camera in cameras]
    return replace(footage, cameras=cameras), axes @ location.place * metres_per(units)


def upright_matrix(clouds: Sequence[np.ndarray], units: str, up: str) -> np.ndarray:
    """The 3x3 matrix that takes these frames' points (point, 3) to the standard coordinates."""
    spread = np.median([cloud.std(axis=0) for cloud in clouds], axis=0)
    if up == AUTO:
        up = _up_of_points(clouds, spread)
    if units == AUTO:
        length = np.sqrt(12) * spread.max()  # that of an even rod with this standard deviation
        units = _units_of_figure(length, advice="Set")
    return np.array(UP_AXES[up]) * metres_per(units)


def in_coordinates(camera: Camera, to_world: np.ndarray) -> Camera:
    """The same camera, for coordinates that the 3x3 matrix `to_world` takes to its present ones."""
    return replace(camera, pose=np.column_stack([camera.pose[:, :3] @ to_world, camera.pose[:, 3]]))


def _units_of_figure(length: float, advice: str) -> str:
    """The units in which a figure of this length is the size of a person."""
    for units, (shortest, longest) in PLAUSIBLE_LENGTHS.items():
        if shortest <= length <= longest:
            return units
    raise InputError(
        f"The figure is about {length:.3g} units long, which is not a person in m, cm or mm. "
        f"{advice} units to one of {', '.join(UNITS)} or to a length in metres."
    )


# Which way is up


def _up_of_points(clouds: Sequence[np.ndarray], spread: np.ndarray) -> str:
    """The axis along which the figure is longest. `spread` is its usual standard deviation along each."""
    if spread.max() <= MIN_ELONGATION * np.median(spread):
        raise InputError(f"The figure is not clearly longest along one axis, so up is unknown. {ASK_FOR_UP}.")
    axis = spread.argmax()
    up = "xyz"[axis]
    heights = [cloud[:, axis] for cloud in clouds]
    third_moment = np.median([np.mean((height - height.mean()) ** 3) for height in heights])
    if third_moment > MAX_SKEW * spread.max() ** 3:
        raise InputError(f"With {up} up, the figure seems upside down. Set up=-{up}, or up={up} if it is not.")
    return up


def _up_of_cameras(cameras: Sequence[Camera], location: Location, left_handed: bool) -> str:
    """The axis that the tops of the pictures point along, provided that the cameras stand level."""
    rightward, downward = _picture_directions(cameras).swapaxes(0, 1) * (-1 if left_handed else 1)
    upward = -downward.mean(axis=0)
    axis = abs(upward).argmax()

    widths, heights = location.extents.T
    figure_lies_sideways = np.median(widths - MIN_SIDEWAYS * heights) > 0
    tops_disagree = abs(upward[axis]) < MIN_AGREEMENT
    rows_slope = np.median(abs(rightward[:, axis])) > MAX_ROW_SLOPE
    if figure_lies_sideways or tops_disagree or rows_slope:
        raise InputError(f"The cameras or the figure are not upright along one axis, so up is unknown. {ASK_FOR_UP}.")
    sign = "-" if upward[axis] < 0 else ""
    return sign + "xyz"[axis]


def _is_the_world(camera: Camera, location: Location) -> bool:
    """Whether the world has this camera's own axes, as in Anipose and FreeMoCap, and so knows nothing of the floor."""
    is_at_origin = np.linalg.norm(camera.centre) < NEAR_ORIGIN * np.linalg.norm(location.place)
    return bool(is_at_origin and np.allclose(_picture_directions([camera]), np.eye(2, 3), atol=NEAR_ORIGIN))


def _levelling(cameras: Sequence[Camera], up: str) -> np.ndarray:
    """The rotation that takes the true vertical to the axis that is nearest to it.

    However far a camera looks down, its picture's rows stay level. So the vertical is at right angles to them all.
    """
    nearest = np.array(UP_AXES["-y" if up == AUTO else up][2])
    lie_on_their_sides = up.endswith("x")
    level = _picture_directions(cameras)[:, int(lie_on_their_sides)]
    _, spreads, directions = np.linalg.svd(level)
    vertical = np.copysign(1, directions[2] @ nearest) * directions[2]
    typical_roll = np.linalg.norm(level @ vertical) / np.sqrt(max(len(cameras) - 2, 1))
    if spreads[1] >= MIN_FAN and typical_roll <= MAX_DOUBT * spreads[1]:
        from scipy.spatial.transform import Rotation

        return Rotation.align_vectors(nearest, vertical)[0].as_matrix()
    if up == AUTO:
        raise InputError(
            "The calibration's world is one camera's own, and the cameras are too nearly in line, or too far from "
            "level, to show which way is up. Calibrate to the floor, or set up=-y if that camera looks straight ahead."
        )
    return np.eye(3)


def _picture_directions(cameras: Sequence[Camera]) -> np.ndarray:
    """Unit vectors (camera, 2, 3) towards each picture's right and bottom."""
    axes = np.array([camera.picture_axes for camera in cameras])
    return axes / np.linalg.norm(axes, axis=2, keepdims=True)


# Roughly where the subject is and how large, from the middles and the extents of a few silhouettes


def _locate_subject(footage: Footage) -> Location:
    """Triangulate the subject in a few frames."""
    sample = footage.sample(SAMPLE_FRAMES)
    if len(sample) == 0:
        ever_shows = footage.has_foreground.any(axis=1)
        blank = [footage.cameras[index].name for index in np.flatnonzero(~ever_shows).tolist()]
        raise EmptySequenceError(f"No frame shows a figure to two cameras. Always blank: {', '.join(blank) or 'none'}.")

    cameras = sample.cameras
    shown = sample.has_foreground
    middles, extents = _middles_and_extents(join_ragged(sample.runs))
    middles = middles.reshape(len(cameras), len(sample), 2)
    extents = extents.reshape(len(cameras), len(sample), 2)
    places = _triangulate(cameras, middles, shown)
    depths = np.array([places @ camera.projection[2, :3] + camera.projection[2, 3] for camera in cameras])
    focal_lengths = np.array([np.linalg.norm(camera.picture_axes, axis=1) for camera in cameras])
    lengths = abs(depths) * (extents / focal_lengths[:, None]).max(axis=2)
    return Location(np.median(places, axis=0), depths=depths[shown], lengths=lengths[shown], extents=extents[shown])


def _middles_and_extents(runs: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each mask's middle and extent, as (column, row). They come from quartiles, which take no notice of specks."""
    rows, starts, stops = runs.values.T.astype(np.int64, order="C")
    lengths = stops - starts
    mask_of_run = np.arange(len(runs)).repeat(runs.lengths)
    # With every mask's pixels laid end to end, these are the places of each mask's three quartiles.
    mask_bounds = offsets_of(lengths)[runs.offsets]
    quartile_places = mask_bounds[:-1, None] + np.diff(mask_bounds)[:, None] * np.arange(1, 4) // 4

    def quartiles(values: np.ndarray) -> np.ndarray:
        """(mask, 3), for a value that each run has. A run counts once for each of its pixels."""
        order = np.argsort(mask_of_run << 32 | values, kind="stable")  # by mask, and then by value
        ranks = np.searchsorted(np.cumsum(lengths[order]), quartile_places, "right")
        return values[order[ranks.clip(max=len(order) - 1)]]

    left, middle_column, right = quartiles(starts + stops - 1).T / 2
    top, middle_row, bottom = quartiles(rows).T
    _, run_length, _ = quartiles(lengths).T
    widths = 2 * (right - left) + run_length
    heights = 2 * (bottom - top)
    return np.column_stack([middle_column, middle_row]), np.column_stack([widths, heights])


def _triangulate(cameras: Sequence[Camera], middles: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """For each frame, the point that is nearest, by least squares, to the rays through its figures' middles."""
    centres = np.array([camera.centre for camera in cameras])
    if np.ptp(centres, axis=0).max() <= 1e-9 * abs(centres).max():
        raise InputError("The calibrations put every camera in one place. Each camera needs its own.")
    rays = np.array([rays_through(camera, pixels) for camera, pixels in zip(cameras, middles, strict=True)])
    # (camera, frame, 3, 3): takes a vector to its part at right angles to the ray.
    across_ray = (np.eye(3) - rays[..., None] * rays[..., None, :]) * shown[..., None, None]
    return np.einsum("fij,cfjk,ck->fi", np.linalg.pinv(across_ray.sum(axis=0)), across_ray, centres)


def rays_through(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """The unit direction through each (column, row), ignoring the lens's distortion."""
    homogeneous = np.column_stack([pixels, np.ones(len(pixels))])
    directions = np.linalg.solve(camera.projection[:, :3], homogeneous.T).T
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
