"""What the synthetic people are made of: capsules, which are cylinders with round ends.

In an array, each is a row of seven numbers: x, y and z of one end, the same of the other end, and the radius.
x is forward, y is to the left and z is up. Lengths are in metres.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FORWARD = [0, 3]  # the columns that hold x
UP = [2, 5]  # and z
RADIUS = 6

NECK_RADIUS = 0.05
HALF_HIP_WIDTH = 0.09
SHOULDER_DROP = 0.06  # below the neck
SUBPIXEL_BITS = 4  # OpenCV draws capsules to a sixteenth of a pixel


class Capsule(NamedTuple):
    """One part of a body."""

    start: np.ndarray
    end: np.ndarray
    radius: float


def as_rows(capsules: Iterable[Capsule]) -> np.ndarray:
    """A body as an array (capsule, 7)."""
    return np.array([[*start, *end, radius] for start, end, radius in capsules])


def torso_and_head(
    hip: np.ndarray, neck: np.ndarray, *, girth: float, head: float, head_forward: float = 0
) -> list[Capsule]:
    """The torso, the neck and the head. `girth` and `head` are radii."""
    chest = neck - [0, 0, girth / 2]
    head_centre = neck + np.array([head_forward, 0, 1.2 * head])
    return [
        Capsule(hip, chest, girth),
        Capsule(neck, head_centre, NECK_RADIUS),
        Capsule(head_centre, head_centre, head),
    ]
