"""A synthetic ring of cameras, and tennis strokes for the synthetic people to play in it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from gpu_topsig.geometry.cameras import Camera
from gpu_topsig.geometry.walkers import Walker, write_frames

STROKES = ("forehand", "backhand")
RATE = 25
SUBPIXEL_BITS = 4
# Through a stroke, in degrees: the racket arm's bearing (leftward of the net) and rise, and the shoulders' turn.
# Then the hips' shift to the left, in metres.
_READY = -10, -55, 0, 0
_KEY_POSES = {
    "forehand": [_READY, (-125, -5, -50, -0.2), (-55, -20, -5, -0.22), (55, 30, 35, 0.02), _READY],
    "backhand": [_READY, (100, -25, 65, 0.2), (40, -15, 35, 0.22), (-60, 45, -10, -0.02), _READY],
}


def camera_ring(
    count: int = 5, radius: float = 5, shape: tuple[int, int] = (240, 320), focal: float = 330
) -> list[Camera]:
    """Cameras 2.5 m up, evenly round the origin and looking 1 m above it. Metres, with z up."""
    intrinsics = np.array([[focal, 0, (shape[1] - 1) / 2], [0, focal, (shape[0] - 1) / 2], [0, 0, 1]])
    cameras = []
    for index in range(count):
        angle = 2 * np.pi * (index + 0.3) / count
        centre = np.array([radius * np.cos(angle), radius * np.sin(angle), 2.5])
        forward, rightward = np.array([0, 0, 1]) - centre, np.array([-np.sin(angle), np.cos(angle), 0])
        forward /= np.linalg.norm(forward)
        turn = np.array([rightward, np.cross(forward, rightward), forward])
        cameras.append(Camera(f"camera{index + 1}", np.column_stack([turn, -turn @ centre]), shape, intrinsics))
    return cameras


def photograph(camera: Camera, capsules: np.ndarray) -> np.ndarray:
    """The silhouette, through a lens with no distortion, of rows of (one end, the other end, radius)."""
    ends = capsules[:, :6].reshape(-1, 2, 3) @ camera.projection[:, :3].T + camera.projection[:, 3]
    centres = ends[..., :2] / ends[..., 2:]
    # OpenCV fills each pixel that an outline touches, which adds about half a pixel.
    radii = np.maximum(capsules[:, 6:] * np.linalg.norm(camera.picture_axes[0]) / ends[..., 2] - 0.5, 0)
    turns = np.exp(2j * np.pi * np.arange(24) / 24).view(float).reshape(-1, 2)
    outlines = np.rint((centres[:, :, None] + radii[..., None, None] * turns) * (1 << SUBPIXEL_BITS)).astype(np.int32)
    picture = np.zeros(camera.shape, np.uint8)
    for outline in outlines[(ends[..., 2] > 0).all(axis=1)]:
        cv2.fillConvexPoly(picture, cv2.convexHull(outline.reshape(-1, 2)), (1,), shift=SUBPIXEL_BITS)
    return picture.view(bool)


def write_recording(folder: Path, cameras: Sequence[Camera], bodies: Sequence[np.ndarray]) -> None:
    """Film each frame's capsules into `folder/<camera>/`, beside the camera's projection matrix."""
    for camera in cameras:
        write_frames(folder / camera.name, (photograph(camera, body) for body in bodies))
        np.savetxt(folder / camera.name / "projection.txt", camera.projection)


def play(player: Walker, strokes: Iterable[str], rng: np.random.Generator) -> tuple[list[np.ndarray], list[range]]:
    """Each frame's capsules, facing along x, and the frames of each stroke. There is a pause before and after each."""
    from scipy.interpolate import CubicSpline

    poses, spans = [np.array(_READY)] * (RATE // 2), []
    for stroke in strokes:
        keys = np.array(_KEY_POSES[stroke], float)
        keys[1:-1] += rng.normal(0, (6, 6, 5, 0.02), (3, 4))
        frames = round(1.4 * player.frames_per_stride * rng.uniform(0.9, 1.1))
        spans.append(range(len(poses), len(poses) + frames))
        poses += list(CubicSpline([0, 0.35, 0.5, 0.7, 1], keys, bc_type="clamped")(np.linspace(0, 1, frames)))
        poses += [poses[0]] * rng.integers(RATE // 2, RATE)
    return [_posed(player, pose) for pose in poses], spans


def write_rallies(root: Path, people: int = 4, strokes: int = 3, seed: int = 0) -> None:
    """Write `root/<subject>/<action>/<camera>/`: recordings of repeated forehands, and of backhands."""
    for person in range(1, people + 1):
        rng = np.random.default_rng([seed, person])
        player = Walker.random(rng)
        for stroke in STROKES:
            write_recording(root / f"{person:03}" / stroke, camera_ring(), play(player, [stroke] * strokes, rng)[0])


def _posed(player: Walker, pose: np.ndarray) -> np.ndarray:
    (bearing, rise, turn), shift = np.radians(pose[:3]), pose[3]
    hip = np.array([0, shift, 0.93 * player.leg - abs(shift) / 4])
    neck = hip + player.torso * _towards(turn, np.pi / 2 - 0.15 - player.lean)
    crown = neck + np.array([0, 0, 1.2 * player.head])
    parts = [(hip, neck - [0, 0, player.girth / 2], player.girth), (neck, crown, 0.05), (crown, crown, player.head)]
    for side, arm in ((-1, _towards(bearing, rise)), (1, _towards(turn + 0.6, -0.9))):
        foot, socket = np.array([0, 0.3 * side, player.limb]), hip + np.array([0, 0.09 * side, 0])
        knee = (foot + socket) / 2 + [0.1, 0, 0]
        shoulder = neck + (player.girth + player.limb) * _towards(turn + side * np.pi / 2, 0) - [0, 0, 0.06]
        hand = shoulder + player.arm * arm
        parts += [(socket, knee, 1.3 * player.limb), (knee, foot, player.limb), (shoulder, neck, player.limb)]
        parts += [(shoulder, hand, 0.8 * player.limb)]
    return np.array([[*start, *end, radius] for start, end, radius in parts])


def _towards(bearing: float, rise: float) -> np.ndarray:
    return np.array([np.cos(bearing) * np.cos(rise), np.sin(bearing) * np.cos(rise), np.sin(rise)])
