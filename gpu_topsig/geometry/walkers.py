"""Synthetic people who differ in build and stride, for the demo, the tests and the notebooks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from gpu_topsig.geometry.capsules import (
    FORWARD,
    HALF_HIP_WIDTH,
    RADIUS,
    SHOULDER_DROP,
    SUBPIXEL_BITS,
    UP,
    Capsule,
    as_rows,
    torso_and_head,
)

FOOT_LENGTH = 0.16  # metres
PICTURE_ROWS = 120
MIN_PICTURE_COLUMNS = 320
FIGURE_ROWS = 90
MARGIN = 12  # pixels below the feet, and at least as many on either side

# The least and the greatest value of each measure of a random walker, in the order that they are drawn.
_RANGES = {
    "leg": (0.78, 0.98),
    "torso": (0.48, 0.62),
    "arm": (0.52, 0.68),
    "head": (0.09, 0.13),
    "girth": (0.09, 0.17),
    "limb": (0.040, 0.075),
    "hip_swing": (0.28, 0.52),
    "knee_bend": (0.5, 1.1),
    "arm_swing": (0.15, 0.65),
    "elbow_bend": (0.1, 0.8),
    "lean": (-0.04, 0.16),
    "frames_per_stride": (24, 32),
}


@dataclass(frozen=True)
class Walker:
    """One synthetic person's build and way of walking.

    Parameters
    ----------
    leg, torso, arm : float
        Their lengths, in metres.
    head, girth, limb : float
        The radii of the head, the torso and the shin, in metres.
    hip_swing, arm_swing : float
        How far a thigh and an upper arm swing from upright, in radians.
    knee_bend, elbow_bend : float
        The most that a knee bends, and the constant bend of an elbow, in radians.
    lean : float
        How far the torso leans forward, in radians.
    frames_per_stride : float
        How long two steps take.

    Examples
    --------
    >>> walker = Walker.random(np.random.default_rng(0))
    >>> print(f"{walker.leg:.2f}")
    0.91
    """

    leg: float
    torso: float
    arm: float
    head: float
    girth: float
    limb: float
    hip_swing: float
    knee_bend: float
    arm_swing: float
    elbow_bend: float
    lean: float
    frames_per_stride: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Walker:
        """Draw a person whose every measure is within a plausible range.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of the measures.

        Returns
        -------
        Walker
            The same person for the same seed.

        Examples
        --------
        >>> Walker.random(np.random.default_rng(0)) == Walker.random(np.random.default_rng(0))
        True
        """
        lows, highs = zip(*_RANGES.values(), strict=True)
        measures = rng.uniform(lows, highs)
        return cls(**dict(zip(_RANGES, measures, strict=True)))

    @property
    def height(self) -> float:
        """How tall the person stands, in metres."""
        return self.leg + self.torso + 2.2 * self.head + self.limb

    def capsules(self, strides: float) -> np.ndarray:
        """The body at one moment of a walk along the x axis, with its lowest point on the ground.

        Parameters
        ----------
        strides : float
            How many strides, of two steps each, have been walked from the origin.

        Returns
        -------
        ndarray, shape (capsule, 7)
            Cylinders with round ends, in metres. Each row is x, y and z of one end, the same of the other end,
            and the radius. x is forward, y is to the left and z is up.

        Examples
        --------
        >>> Walker.random(np.random.default_rng(0)).capsules(0.25).shape
        (13, 7)
        """
        hip = np.array([0, 0, self.leg])
        neck = hip - _hanging(self.torso, -self.lean)
        parts = torso_and_head(hip, neck, girth=self.girth, head=self.head, head_forward=0.02)
        right_phase = 2 * np.pi * strides
        for side, phase in ((-1, right_phase), (1, right_phase + np.pi)):
            parts += self._leg(hip + np.array([0, HALF_HIP_WIDTH * side, 0]), phase)
            parts += self._arm(neck + np.array([0, (self.girth + self.limb) * side, -SHOULDER_DROP]), phase)

        body = as_rows(parts)
        stride_length = 4 * self.leg * np.sin(self.hip_swing)
        body[:, FORWARD] += stride_length * strides
        lowest_point = (body[:, UP] - body[:, [RADIUS]]).min()
        body[:, UP] -= lowest_point
        return body

    def _leg(self, socket: np.ndarray, phase: float) -> list[Capsule]:
        thigh_angle = self.hip_swing * np.sin(phase)
        shin_angle = thigh_angle - self.knee_bend * max(np.cos(phase + 0.5), 0) ** 2
        knee = socket + _hanging(self.leg / 2, thigh_angle)
        ankle = knee + _hanging(self.leg / 2, shin_angle)
        toe = ankle + _hanging(FOOT_LENGTH, shin_angle + np.pi / 2)
        return [
            Capsule(socket, knee, 1.3 * self.limb),
            Capsule(knee, ankle, self.limb),
            Capsule(ankle, toe, 0.7 * self.limb),
        ]

    def _arm(self, shoulder: np.ndarray, phase: float) -> list[Capsule]:
        angle = -self.arm_swing * np.sin(phase)
        elbow = shoulder + _hanging(self.arm / 2, angle)
        hand = elbow + _hanging(self.arm / 2, angle + self.elbow_bend)
        return [Capsule(shoulder, elbow, 0.8 * self.limb), Capsule(elbow, hand, 0.65 * self.limb)]


def _hanging(length: float, angle: float) -> np.ndarray:
    """From a joint to the end of a bone that has swung forward by `angle` from straight down."""
    return length * np.array([np.sin(angle), 0, -np.cos(angle)])


def film(walker: Walker, rng: np.random.Generator, frames: int = 56, noise: float = 0.08) -> np.ndarray:
    """Film one take from the side, in a random direction, from a random phase and at a slightly random pace.

    Parameters
    ----------
    walker : Walker
        Who walks.
    rng : numpy.random.Generator
        The source of all that differs between takes.
    frames : int, default 56
        How many frames to film. A stride takes about 28.
    noise : float, default 0.08
        How rough the outline is. With 0 it is smooth.

    Returns
    -------
    ndarray of bool, shape (frames, 120, column)
        The silhouettes. There are 320 columns, or more if the walk needs them.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> film(Walker.random(rng), rng, frames=10).shape
    (10, 120, 320)
    """
    first_phase = rng.uniform()
    strides_per_frame = rng.uniform(0.96, 1.04) / walker.frames_per_stride
    bodies = np.array([walker.capsules(first_phase + frame * strides_per_frame) for frame in range(frames)])
    hips_forward = bodies[:, 0, 0]  # the first capsule is the torso, which starts at the hip
    bodies[:, :, FORWARD] -= hips_forward.mean()
    bodies *= FIGURE_ROWS / walker.height

    walk_columns = int(2 * abs(bodies[:, :, FORWARD]).max())
    columns = max(MIN_PICTURE_COLUMNS, walk_columns + 2 * MARGIN)
    pictures = np.zeros((frames, PICTURE_ROWS, columns), np.float32)
    for picture, body in zip(pictures, bodies, strict=True):
        _draw_from_side(picture, body)
        # Noise on a softened edge roughens the outline, as background subtraction does.
        picture += noise * 3 * rng.standard_normal(picture.shape, np.float32)
        picture[:] = cv2.GaussianBlur(picture, (5, 5), 0.9)
    direction = rng.choice([-1, 1])
    return pictures[:, :, ::direction] > 0.5


def _draw_from_side(picture: np.ndarray, body: np.ndarray) -> None:
    """Draw capsules that are measured in pixels, with the origin in the middle of the ground."""
    rows, columns = picture.shape
    subpixels = 1 << SUBPIXEL_BITS

    def place(forward: float, up: float) -> tuple[int, int]:
        return round(subpixels * (columns / 2 + forward)), round(subpixels * (rows - MARGIN - up))

    for start_x, _, start_z, end_x, _, end_z, radius in body:
        thickness = max(1, round(2 * radius))
        cv2.line(picture, place(start_x, start_z), place(end_x, end_z), (1.0,), thickness, shift=SUBPIXEL_BITS)


def write_frames(folder: str | os.PathLike[str], frames: Iterable[np.ndarray]) -> None:
    """Write silhouettes as the images 001.png, 002.png and so on, white on black.

    Parameters
    ----------
    folder : str or path
        Where to write. It is made if it does not exist.
    frames : iterable of ndarray of bool, shape (row, column)
        The silhouettes, in order.

    Examples
    --------
    >>> write_frames("take", np.ones((2, 4, 4), bool))
    >>> import os
    >>> sorted(os.listdir("take"))
    ['001.png', '002.png']
    """
    os.makedirs(folder, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        _, png = cv2.imencode(".png", frame.astype(np.uint8) * 255)
        Path(folder, f"{number:03}.png").write_bytes(png.tobytes())


def write_walks(root: str | os.PathLike[str], people: int = 8, takes: int = 4, frames: int = 56, seed: int = 0) -> None:
    """Write a data set of walks as `root/<subject>/nm-<take>/090/<frame>.png`, which is CASIA-B's layout.

    Parameters
    ----------
    root : str or path
        Where to write. It is made if it does not exist.
    people : int, default 8
        How many subjects there are.
    takes : int, default 4
        How many walks each has.
    frames : int, default 56
        How many frames a walk has.
    seed : int, default 0
        The same seed gives the same people and the same walks.

    Examples
    --------
    >>> write_walks("walks", people=1, takes=2, frames=5)
    >>> import os
    >>> sorted(os.listdir("walks/001"))
    ['nm-01', 'nm-02']
    """
    for person in range(1, people + 1):
        walker = Walker.random(np.random.default_rng([seed, person]))
        for take in range(1, takes + 1):
            pictures = film(walker, np.random.default_rng([seed, person, take]), frames)
            write_frames(Path(root, f"{person:03}", f"nm-{take:02}", "090"), pictures)
