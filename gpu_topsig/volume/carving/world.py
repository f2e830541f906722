"""Brings a recording's coordinates to metres, right-handed, with z up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpu_topsig.columns import Ragged, join_column, offsets_of
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.geometry.cameras import Footage

AUTO = "auto"
UNITS = {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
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
MOST_SKEW = 0.2  # of the heights of a figure's points, which thin legs make negative
STATE_UP = f"Set up to one of {', '.join(UP_AXES)}"


def metres_per(units: str) -> float:
    """`units` is a name, or the length of one in metres."""
    try:
        metres = UNITS.get(units) or float(units)
    except ValueError:
        metres = 0
    if not 0 < metres < np.inf:
        raise InputError(f"units must be {AUTO}, {', '.join(UNITS)} or a length in metres, not {units!r}.")
    return metres


def upright_footage(footage: Footage, units: str = AUTO, up: str = AUTO) -> tuple[Footage, np.ndarray]:
    """The same footage with cameras in the standard frame, and about where the subject is in it."""
    sample = footage.sample()
    if len(sample) == 0:
        blank = [c.name for c, runs in zip(footage.cameras, footage.runs, strict=True) if not len(runs.values)]
        raise EmptySequenceError(f"No frame shows a figure to two cameras. Always blank: {', '.join(blank) or 'none'}.")
    shown = np.array([runs.lengths > 0 for runs in sample.runs])
    middles, extents = np.moveaxis(_measure(join_column(sample.runs)).reshape(*shown.shape, 2, 2), 2, 0)
    places = _triangulate(sample, middles, shown)
    depths = np.array([places @ camera.projection[2, :3] + camera.projection[2, 3] for camera in sample.cameras])
    # Matrices come with a positive determinant, so a left-handed world puts the subject behind every camera.
    left_handed = (depths[shown] < 0).mean() > 0.9
    if units == AUTO:
        focal = np.array([np.linalg.norm(camera.picture_axes, axis=1) for camera in sample.cameras])[:, None]
        lengths = abs(depths) * (extents / focal).max(axis=2)
        units = _infer_units(np.median(lengths[shown]), "Check the calibrations, or set")
    axes = np.array(UP_AXES[_up_of_cameras(sample, extents[shown], left_handed) if up == AUTO else up], float)
    axes[1] *= -1 if left_handed else 1
    cameras = [replace(camera, pose=-camera.pose) if left_handed else camera for camera in footage.cameras]
    cameras = [camera.in_frame(axes.T / metres_per(units)) for camera in cameras]
    return replace(footage, cameras=cameras), axes @ np.median(places, axis=0) * metres_per(units)


def upright_matrix(clouds: Sequence[np.ndarray], units: str = AUTO, up: str = AUTO) -> np.ndarray:
    """The 3x3 matrix to the standard frame, for these frames of points."""
    typical = np.median([cloud.std(axis=0) for cloud in clouds], axis=0)
    if up == AUTO:
        if typical.max() <= 1.3 * np.median(typical):
            raise InputError(f"The figure is not clearly longest along one axis, so up is unknown. {STATE_UP}.")
        up, heights = "xyz"[typical.argmax()], [cloud[:, typical.argmax()] for cloud in clouds]
        if np.median([np.mean((height - height.mean()) ** 3) for height in heights]) > MOST_SKEW * typical.max() ** 3:
            raise InputError(f"With {up} up, the figure seems upside down. Set up=-{up}, or up={up} if it is not.")
    if units == AUTO:
        units = _infer_units(np.sqrt(12) * typical.max(), "Set")
    return np.array(UP_AXES[up]) * metres_per(units)


def _infer_units(length: float, advice: str) -> str:
    for units, (least, most) in PLAUSIBLE_LENGTHS.items():
        if least <= length <= most:
            return units
    raise InputError(
        f"The figure is about {length:.3g} units long, which is not a person in m, cm or mm. "
        f"{advice} units to one of {', '.join(UNITS)} or to a length in metres."
    )


def _up_of_cameras(footage: Footage, extents: np.ndarray, left_handed: bool) -> str:
    """Cameras stand level: the tops of their pictures point up, and their rows are horizontal."""
    axes = np.array([camera.picture_axes for camera in footage.cameras]) * (-1 if left_handed else 1)
    rightward, downward = (axes / np.linalg.norm(axes, axis=2, keepdims=True)).swapaxes(0, 1)
    upward = -downward.mean(axis=0)
    axis = abs(upward).argmax()
    sideways = np.median(extents[:, 0] - 1.5 * extents[:, 1]) > 0
    if sideways or abs(upward[axis]) < 0.5 or np.median(abs(rightward[:, axis])) > 0.2:
        raise InputError(f"The cameras or the figure are not upright along one axis, so up is unknown. {STATE_UP}.")
    return "-" * int(upward[axis] < 0) + "xyz"[axis]


def _measure(runs: Ragged) -> np.ndarray:
    """(mask, 2, 2): the figure's middle and its extent, in columns and rows. Quartiles take no notice of specks."""
    row, start, stop = runs.values.T.astype(np.int64, order="C")
    length, masks = stop - start, np.arange(len(runs)).repeat(runs.lengths)
    bounds = offsets_of(length)[runs.offsets]
    quartiles = bounds[:-1, None] + np.diff(bounds)[:, None] * np.arange(1, 4) // 4

    def at_quartiles(values: np.ndarray) -> np.ndarray:
        order = np.argsort(masks << 32 | values, kind="stable")
        return values[order[np.searchsorted(np.cumsum(length[order]), quartiles, "right").clip(max=len(order) - 1)]]

    columns, rows, widths = at_quartiles(start + stop - 1) / 2, at_quartiles(row), at_quartiles(length)[:, 1]
    middles = np.column_stack([columns[:, 1], rows[:, 1]])
    extents = np.column_stack([2 * np.ptp(columns, axis=1) + widths, 2 * np.ptp(rows, axis=1)])
    return np.stack([middles, extents], axis=1)


def _triangulate(footage: Footage, middles: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """For each frame, the point nearest to the rays through the middles of its figures."""
    rays = np.array([camera.rays(pixels) for camera, pixels in zip(footage.cameras, middles, strict=True)])
    across = (np.eye(3) - rays[..., None] * rays[..., None, :]) * shown[..., None, None]
    centres = np.array([camera.centre for camera in footage.cameras])
    if np.ptp(centres, axis=0).max() <= 1e-9 * abs(centres).max():
        raise InputError("The calibrations put every camera in one place. Each camera needs its own.")
    return np.einsum("fij,cfjk,ck->fi", np.linalg.pinv(across.sum(axis=0)), across, centres)
