"""A synthetic ring of cameras, and tennis strokes for the synthetic people to play in it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import cv2
import numpy as np

from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.geometry.capsules import (
    HALF_HIP_WIDTH,
    RADIUS,
    SHOULDER_DROP,
    SUBPIXEL_BITS,
    Capsule,
    as_rows,
    torso_and_head,
)
from gpu_topsig.geometry.walkers import Walker, write_frames

Stroke: TypeAlias = Literal["forehand", "backhand"]

STROKES: tuple[Stroke, ...] = ("forehand", "backhand")
RATE = 25  # frames a second
CAMERA_HEIGHT = 2.5  # metres
AIM = (0, 0, 1)  # the point that every camera looks at
CIRCLE_POINTS = 24  # round each end of a capsule in a picture


class _Pose(NamedTuple):
    bearing: float  # of the racket arm, in degrees to the left of the net
    rise: float  # of the racket arm, in degrees above level
    turn: float  # of the shoulders, in degrees to the left
    shift: float  # of the hips, in metres to the left


_READY = _Pose(-10, -55, 0, 0)
# A stroke goes from the ready pose through three others and back, at these shares of its time.
_KEY_TIMES = (0, 0.35, 0.5, 0.7, 1)
_KEY_POSES = {
    "forehand": [_Pose(-125, -5, -50, -0.2), _Pose(-55, -20, -5, -0.22), _Pose(55, 30, 35, 0.02)],
    "backhand": [_Pose(100, -25, 65, 0.2), _Pose(40, -15, 35, 0.22), _Pose(-60, 45, -10, -0.02)],
}
_POSE_SPREAD = _Pose(6, 6, 5, 0.02)  # standard deviations, from one stroke to the next


def camera_ring(
    count: int = 5, radius: float = 5, shape: tuple[int, int] = (240, 320), focal: float = 330
) -> list[Camera]:
    """Cameras that stand evenly round the origin, 2.5 m up, and look at the point 1 m above it.

    Parameters
    ----------
    count : int, default 5
        How many cameras there are.
    radius : float, default 5
        The radius of the ring, in metres.
    shape : (int, int), default (240, 320)
        The rows and the columns of their pictures.
    focal : float, default 330
        Their focal length, in pixels.

    Returns
    -------
    list of Camera
        Named camera1, camera2 and so on. They have no distortion, and their world is in metres with z up.

    Examples
    --------
    >>> [camera.name for camera in camera_ring(3)]
    ['camera1', 'camera2', 'camera3']
    """
    rows, columns = shape
    intrinsics = np.array([[focal, 0, (columns - 1) / 2], [0, focal, (rows - 1) / 2], [0, 0, 1]])
    cameras = []
    for index in range(count):
        angle = 2 * np.pi * (index + 0.3) / count
        centre = np.array([radius * np.cos(angle), radius * np.sin(angle), CAMERA_HEIGHT])
        forward = np.array(AIM) - centre
        forward /= np.linalg.norm(forward)
        rightward = np.array([-np.sin(angle), np.cos(angle), 0])
        downward = np.cross(forward, rightward)
        rotation = np.array([rightward, downward, forward])
        pose = np.column_stack([rotation, -rotation @ centre])
        cameras.append(Camera(f"camera{index + 1}", pose, shape, intrinsics))
    return cameras


def photograph(camera: Camera, capsules: np.ndarray) -> np.ndarray:
    """The silhouette of a body in one camera.

    Parameters
    ----------
    camera : Camera
        Its distortion is ignored.
    capsules : ndarray, shape (capsule, 7)
        The body, as `Walker.capsules` and `play` give it. A capsule with an end behind the camera is left out.

    Returns
    -------
    ndarray of bool, shape (row, column)
        True on the body.

    Examples
    --------
    >>> ball = np.array([[0, 0, 1, 0, 0, 1, 0.5]])
    >>> picture = photograph(camera_ring()[0], ball)
    >>> picture.shape, bool(picture[120, 160])
    ((240, 320), True)
    """
    ends = capsules[:, :RADIUS].reshape(-1, 2, 3)
    projected = ends @ camera.projection[:, :3].T + camera.projection[:, 3]
    depths = projected[..., 2]
    centres = projected[..., :2] / depths[..., None]
    # OpenCV fills each pixel that an outline touches, which adds about half a pixel.
    radii = np.maximum(capsules[:, [RADIUS]] * camera.focal_length / depths - 0.5, 0)
    circle = np.exp(2j * np.pi * np.arange(CIRCLE_POINTS) / CIRCLE_POINTS)
    circle_points = np.column_stack([circle.real, circle.imag])
    outlines = centres[:, :, None] + radii[..., None, None] * circle_points  # (capsule, end, point, 2)
    subpixel_outlines = np.rint(outlines * (1 << SUBPIXEL_BITS)).astype(np.int32)

    picture = np.zeros(camera.shape, np.uint8)
    in_front = (depths > 0).all(axis=1)
    for outline in subpixel_outlines[in_front]:
        cv2.fillConvexPoly(picture, cv2.convexHull(outline.reshape(-1, 2)), (1,), shift=SUBPIXEL_BITS)
    return picture.view(bool)


def write_recording(folder: str | os.PathLike[str], cameras: Sequence[Camera], bodies: Sequence[np.ndarray]) -> None:
    """Film a body into `folder/<camera>/`: numbered masks, and the camera's matrix as projection.txt.

    Parameters
    ----------
    folder : str or path
        Where to write. It is made if it does not exist.
    cameras : sequence of Camera
        As `camera_ring` gives them.
    bodies : sequence of ndarray, shape (capsule, 7)
        The body in each frame.

    Examples
    --------
    >>> walker = Walker.random(np.random.default_rng(0))
    >>> write_recording("take", camera_ring(2), [walker.capsules(0), walker.capsules(0.1)])
    >>> import os
    >>> sorted(os.listdir("take/camera2"))
    ['001.png', '002.png', 'projection.txt']
    """
    for camera in cameras:
        camera_folder = Path(folder, camera.name)
        write_frames(camera_folder, (photograph(camera, body) for body in bodies))
        np.savetxt(camera_folder / "projection.txt", camera.projection)


def play(player: Walker, strokes: Iterable[Stroke], rng: np.random.Generator) -> tuple[list[np.ndarray], list[range]]:
    """Play tennis strokes on the spot, facing a net along the x axis, with a pause before and after each.

    Parameters
    ----------
    player : Walker
        Who plays. They are right-handed.
    strokes : iterable of {'forehand', 'backhand'}
        What they play, in order.
    rng : numpy.random.Generator
        The source of each stroke's own shape and length, and of the pauses.

    Returns
    -------
    bodies : list of ndarray, shape (capsule, 7)
        The body in each frame, at 25 frames a second.
    spans : list of range
        The frames of each stroke, counting from 0.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bodies, spans = play(Walker.random(rng), ["forehand", "backhand"], rng)
    >>> bodies[0].shape, len(spans), spans[0].start
    ((11, 7), 2, 12)
    """
    half_second = RATE // 2
    poses = [_READY] * half_second
    spans = []
    for stroke in strokes:
        swing = _swing(player, stroke, rng)
        spans.append(range(len(poses), len(poses) + len(swing)))
        pause = int(rng.integers(half_second, RATE))
        poses += swing + [_READY] * pause
    return [_body_in(pose, player) for pose in poses], spans


def write_rallies(root: str | os.PathLike[str], people: int = 4, strokes: int = 3, seed: int = 0) -> None:
    """Write a data set as `root/<subject>/<action>/<camera>/`: each person's forehands, and their backhands.

    Parameters
    ----------
    root : str or path
        Where to write. It is made if it does not exist.
    people : int, default 4
        How many subjects there are.
    strokes : int, default 3
        How many times a recording repeats its stroke.
    seed : int, default 0
        The same seed gives the same people and the same strokes.

    Examples
    --------
    >>> write_rallies("rallies", people=1, strokes=1)
    >>> import os
    >>> sorted(os.listdir("rallies/001"))
    ['backhand', 'forehand']
    """
    for person in range(1, people + 1):
        rng = np.random.default_rng([seed, person])
        player = Walker.random(rng)
        for stroke in STROKES:
            bodies, _ = play(player, [stroke] * strokes, rng)
            write_recording(Path(root, f"{person:03}", stroke), camera_ring(), bodies)


def _swing(player: Walker, stroke: Stroke, rng: np.random.Generator) -> list[_Pose]:
    """The pose in each frame of one stroke."""
    from scipy.interpolate import CubicSpline  # late, as SciPy is slow to import

    usual = np.array(_KEY_POSES[stroke])
    varied = usual + rng.normal(0, _POSE_SPREAD, usual.shape)
    frames = round(1.4 * player.frames_per_stride * rng.uniform(0.9, 1.1))
    spline = CubicSpline(_KEY_TIMES, [_READY, *varied, _READY], bc_type="clamped")
    return [_Pose(*values) for values in spline(np.linspace(0, 1, frames))]


def _body_in(pose: _Pose, player: Walker) -> np.ndarray:
    """The capsules of a player in one pose, with the feet planted and the knees a little bent."""
    bearing, rise, turn = np.radians([pose.bearing, pose.rise, pose.turn])
    hip = np.array([0, pose.shift, 0.93 * player.leg - abs(pose.shift) / 4])
    neck = hip + player.torso * _towards(turn, np.pi / 2 - 0.15 - player.lean)
    racket_arm = _towards(bearing, rise)
    free_arm = _towards(turn + 0.6, -0.9)

    parts = torso_and_head(hip, neck, girth=player.girth, head=player.head)
    for side, arm in ((-1, racket_arm), (1, free_arm)):
        socket = hip + np.array([0, HALF_HIP_WIDTH * side, 0])
        foot = np.array([0, 0.3 * side, player.limb])
        knee = (foot + socket) / 2 + [0.1, 0, 0]
        outward = _towards(turn + side * np.pi / 2, 0)
        shoulder = neck + (player.girth + player.limb) * outward - [0, 0, SHOULDER_DROP]
        hand = shoulder + player.arm * arm
        parts += [
            Capsule(socket, knee, 1.3 * player.limb),
            Capsule(knee, foot, player.limb),
            Capsule(shoulder, neck, player.limb),
            Capsule(shoulder, hand, 0.8 * player.limb),
        ]
    return as_rows(parts)


def _towards(bearing: float, rise: float) -> np.ndarray:
    """The unit vector at these angles, in radians: to the left of the x axis, and above level."""
    return np.array([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)])
