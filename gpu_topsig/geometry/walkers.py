"""Synthetic people who differ in build and stride, for the demo, the tests and the notebooks."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

PICTURE = (120, 320)
FIGURE_PIXELS = 90


@dataclass(frozen=True)
class Walker:
    """Lengths are in metres and angles in radians. Space is (forward, sideways, up)."""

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
        lows = 0.78, 0.48, 0.52, 0.09, 0.09, 0.040, 0.28, 0.5, 0.15, 0.1, -0.04, 24
        highs = 0.98, 0.62, 0.68, 0.13, 0.17, 0.075, 0.52, 1.1, 0.65, 0.8, 0.16, 32
        return cls(*rng.uniform(lows, highs))

    @property
    def height(self) -> float:
        return self.leg + self.torso + 2.2 * self.head + self.limb

    def capsules(self, strides: float) -> np.ndarray:
        """The body after walking so many strides, as rows of (one end, the other end, radius)."""
        hip = np.array([0, 0, self.leg])
        neck = hip - _hanging(self.torso, -self.lean)
        crown = neck + np.array([0.02, 0, 1.2 * self.head])
        parts = [
            (hip, neck - [0, 0, self.girth / 2], self.girth),
            (neck, crown, 0.05),
            (crown, crown, self.head),
        ]
        for side in (-1, 1):
            phase = 2 * np.pi * strides + (side > 0) * np.pi
            thigh, arm = self.hip_swing * np.sin(phase), -self.arm_swing * np.sin(phase)
            shin = thigh - self.knee_bend * max(np.cos(phase + 0.5), 0) ** 2
            leg = [(self.leg / 2, thigh, 1.3), (self.leg / 2, shin, 1), (0.16, shin + np.pi / 2, 0.7)]
            parts += self._chain(hip + np.array([0, 0.09 * side, 0]), leg)
            shoulder = neck + np.array([0, (self.girth + self.limb) * side, -0.06])
            parts += self._chain(shoulder, [(self.arm / 2, arm, 0.8), (self.arm / 2, arm + self.elbow_bend, 0.65)])
        body = np.array([[*start, *end, radius] for start, end, radius in parts])
        body[:, [0, 3]] += 4 * self.leg * np.sin(self.hip_swing) * strides
        body[:, [2, 5]] -= (body[:, [2, 5]] - body[:, 6:]).min()
        return body

    def _chain(self, start: np.ndarray, bones: list[tuple[float, float, float]]) -> list[tuple]:
        parts = []
        for length, angle, thickness in bones:
            parts.append((start, start := start + _hanging(length, angle), thickness * self.limb))
        return parts


def _hanging(length: float, angle: float) -> np.ndarray:
    return length * np.array([np.sin(angle), 0, -np.cos(angle)])


def film(walker: Walker, rng: np.random.Generator, frames: int = 56, noise: float = 0.08) -> np.ndarray:
    """One take from the side, as booleans (frame, row, column), in a random direction and at a random phase."""
    start, pace = rng.uniform(), rng.uniform(0.96, 1.04) / walker.frames_per_stride
    bodies = np.array([walker.capsules(start + frame * pace) for frame in range(frames)])
    bodies[:, :, [0, 3]] -= bodies[:, 0, 0].mean()
    bodies *= FIGURE_PIXELS / walker.height
    rows, columns = PICTURE[0], max(PICTURE[1], int(2 * abs(bodies[:, :, [0, 3]]).max()) + 24)
    pictures = np.zeros((frames, rows, columns), np.float32)
    for picture, body in zip(pictures, bodies, strict=True):
        for x0, _, z0, x1, _, z1, radius in body:
            ends = [(round(16 * (columns / 2 + x)), round(16 * (rows - 12 - z))) for x, z in ((x0, z0), (x1, z1))]
            cv2.line(picture, ends[0], ends[1], (1.0,), max(1, round(2 * radius)), shift=4)
        # Noise on a softened edge roughens the outline, as background subtraction does.
        picture += noise * 3 * rng.standard_normal(picture.shape, np.float32)
        picture[:] = cv2.GaussianBlur(picture, (5, 5), 0.9)
    return pictures[:, :, :: rng.choice([-1, 1])] > 0.5


def write_frames(folder: Path, frames: Iterable[np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, 1):
        (folder / f"{number:03}.png").write_bytes(cv2.imencode(".png", frame.astype(np.uint8) * 255)[1].tobytes())


def write_walks(root: Path, people: int = 8, takes: int = 4, frames: int = 56, seed: int = 0) -> None:
    """Write `root/<subject>/nm-<take>/090/<frame>.png`, which is CASIA-B's layout."""
    for person in range(1, people + 1):
        walker = Walker.random(np.random.default_rng([seed, person]))
        for take in range(1, takes + 1):
            pictures = film(walker, np.random.default_rng([seed, person, take]), frames)
            write_frames(root / f"{person:03}" / f"nm-{take:02}" / "090", pictures)
