"""Hard shadows, which are as dark as clothes. The scene's texture shows through them, or they lie to one side."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gpu_topsig.geometry.boxes import box_of
from gpu_topsig.readers.video.differences import DARKENED, SHADED

PATCH = (5, 5)
LEAST_TEXTURE = 2.0  # the standard deviation of a patch's levels
LEAST_CORRELATION = 0.7
STRIDE_REACH = 0.36  # how far a foot goes from below the trunk, in heights
ABOVE_FLOOR = 0.8  # of a figure's rows, from the top, where no shadow on the floor reaches it
LEAST_WALL_SHADOW = 0.05  # its width, in heights
LEAST_WALL_ROWS = 0.36  # its height, which is more than a bag's or a sleeve's

# The shares of a mask that show that there is a shadow
LEAST_SEEN_THROUGH = 0.03
LEAST_ON_FLOOR = 0.025
LEAST_ON_WALL = 0.1


class Example(NamedTuple):
    """One frame's close-up."""

    picture: np.ndarray
    scene: np.ndarray  # RGB, at the picture's exposure
    kinds: np.ndarray
    mask: np.ndarray


def shadow_depth(examples: Sequence[Example]) -> float | None:
    """The share of the scene's brightness that is left in a hard shadow, or None if the masks include none."""
    examples = [example for example in examples if example.mask.any()]
    if not any((example.kinds == DARKENED).any() for example in examples):
        return None
    for find, least in ((_seen_through, LEAST_SEEN_THROUGH), (_on_floor, LEAST_ON_FLOOR), (_on_wall, LEAST_ON_WALL)):
        votes = [find(example) for example in examples]
        # Limbs swing to both sides, and so cancel out. A shadow stays on one.
        share = np.median([vote.sum() / np.count_nonzero(ex.mask) for vote, ex in zip(votes, examples, strict=True)])
        if abs(share) > least:
            depths = [_dimming(ex, vote == np.sign(share)) for vote, ex in zip(votes, examples, strict=True)]
            return float(np.median(np.concatenate(depths)))
    return None


def has_shade_beside(examples: Sequence[Example]) -> bool:
    """Whether soft shade stays on one side of the figure, as on a wall. If not, it is clothes of the scene's hue."""
    shares = []
    for example in examples:
        rows = np.flatnonzero(example.mask.any(axis=1))
        rows = rows[: round(ABOVE_FLOOR * len(rows))]
        solid = example.mask[rows]
        columns = np.arange(solid.shape[1])
        sides = np.sign(columns - (solid @ columns / solid.sum(axis=1))[:, None])
        shares.append((sides * ((example.kinds[rows] == SHADED) & (solid == 0))).sum() / max(1, solid.sum()))
    return bool(abs(np.median(shares)) > LEAST_ON_WALL)


def shows_scene_through(example: Example) -> bool:
    """Whether the scene's texture can be seen inside a mask, as in a shadow."""
    is_inside = cv2.erode(example.mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    seen = example.picture[is_inside].sum(axis=1, dtype=float)
    behind = example.scene[is_inside].sum(axis=1, dtype=float)
    if len(seen) < 2 or min(seen.std(), behind.std()) < LEAST_TEXTURE:
        return False
    return bool(np.corrcoef(seen, behind)[0, 1] > LEAST_CORRELATION)


def _dimming(example: Example, where: np.ndarray) -> np.ndarray:
    return example.picture[where].sum(axis=1) / (1 + example.scene[where].sum(axis=1))


def _darkened(example: Example) -> np.ndarray:
    return (example.kinds == DARKENED) & (example.mask > 0)


def _seen_through(example: Example) -> np.ndarray:
    """Darkened pixels that still have the scene's texture."""
    seen = cv2.cvtColor(example.picture, cv2.COLOR_RGB2GRAY).astype(np.float32)
    behind = cv2.cvtColor(example.scene, cv2.COLOR_RGB2GRAY).astype(np.float32)
    scene_variance = _covariance(behind, behind)
    correlation = _covariance(seen, behind) / np.sqrt(np.abs(_covariance(seen, seen) * scene_variance) + 1)
    is_inside = cv2.erode(_darkened(example).view(np.uint8), np.ones(PATCH, np.uint8)).view(bool)
    is_telling = is_inside & (scene_variance > LEAST_TEXTURE**2)
    is_alike = is_telling & (correlation > LEAST_CORRELATION)
    # Dark clothes agree with the scene here and there by chance, so most of a neighbourhood must.
    majority = cv2.blur(2 * is_alike.astype(np.float32) - is_telling, (3 * PATCH[0], 3 * PATCH[1]))
    return is_alike & (majority > 0)


def _covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.blur(first * second, PATCH) - cv2.blur(first, PATCH) * cv2.blur(second, PATCH)


def _on_floor(example: Example) -> np.ndarray:
    """Darkened pixels that are low down, and further from the trunk than a foot goes: -1 on its left, else 1."""
    box = box_of(example.mask)
    _, trunk = np.nonzero(example.mask[: int(box.top + box.height / 2) + 1])
    offsets = np.arange(example.mask.shape[1]) - np.median(trunk)
    sides = (np.sign(offsets) * (np.abs(offsets) > STRIDE_REACH * box.height)).astype(np.int8)
    votes = _darkened(example) * sides
    votes[: int(box.bottom - box.height / 3)] = 0
    return votes


def _on_wall(example: Example) -> np.ndarray:
    """Darkened pixels in rows that have the rest of the figure beside them: -1 to its left, 1 to its right."""
    height = box_of(example.mask).height
    darkened = _darkened(example)
    rest = (example.mask > 0) & ~darkened
    rows = np.minimum(rest.sum(axis=1), darkened.sum(axis=1)) > LEAST_WALL_SHADOW * height
    votes = np.zeros(darkened.shape, np.int8)
    if rows.sum() > LEAST_WALL_ROWS * height:
        columns = np.arange(darkened.shape[1])
        middles = rest[rows] @ columns / rest[rows].sum(axis=1)
        votes[rows] = np.sign(columns - middles[:, None]) * darkened[rows]
    return votes
