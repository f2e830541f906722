"""Clothes that are only a little darker than the scene, and of its hue. Each of their pixels looks like shade.

That is the usual case in a video without colour. Only their shape and their texture tell them from a shadow.
"""

from collections.abc import Iterable

import cv2
import numpy as np

from gpu_topsig.geometry.boxes import box_of, separate_things
from gpu_topsig.readers.video.differences import DARKEST_SOFT_SHADOW, FAINT_SHADE, SHADED, Differences, compare
from gpu_topsig.readers.video.scene import exposure_of
from gpu_topsig.readers.video.shadows import Example, shows_scene_through

DARKEST_AMONG_CLOTHES = 0.88  # of the scene's brightness: what is still called shade, where clothes look like it
LEAST_ROWS = 16  # of a figure whose shape can be judged
LEAST_SHADED_ROWS = 0.25  # the share of a figure's rows that are nothing but shade
WIDEST = 0.75  # a walker's box, in heights
# A whole person's height, in mean widths. A trunk alone has less, and someone with a shadow at their feet has more.
LEAST_SLENDER = 4.5
MOST_SLENDER = 9.0
MOST_ASIDE = 0.04  # how far the middle of such clothes is from that of the whole figure, in heights


def darkest_shade_in(views: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """What to give `compare` for a video, from some of its pictures, each with the scene's layers behind it."""
    votes = [_shade_is_worn(picture, behind) for picture, behind in views]
    return DARKEST_AMONG_CLOTHES if votes.count(True) > votes.count(False) else DARKEST_SOFT_SHADOW


def _shade_is_worn(picture: np.ndarray, behind: np.ndarray) -> bool | None:
    """Whether shade makes up a part of the largest thing, or None if there is nothing to judge."""
    differences = compare(picture, behind, exposure_of(picture, behind))
    figure = _largest_thing(differences)
    if np.count_nonzero(figure.any(axis=1)) < LEAST_ROWS:
        return None
    has_solid = cv2.medianBlur(differences.solid & figure, 3).any(axis=1)
    shaded = figure & ~has_solid[:, None]
    if not _completes_a_walker(shaded, figure):
        return False
    return not shows_scene_through(Example(picture, behind[:, :, :3], differences.kinds, shaded))


def _largest_thing(differences: Differences) -> np.ndarray:
    """Booleans, with its clear shade."""
    is_shade = (differences.kinds == SHADED) & (differences.amounts > FAINT_SHADE)
    changed = cv2.medianBlur(differences.solid | is_shade, 3)
    thing = np.zeros(changed.shape, bool)
    for box in separate_things(changed)[:1]:
        thing[box.pixels] = changed[box.pixels]
    return thing


def _completes_a_walker(part: np.ndarray, figure: np.ndarray) -> bool:
    """Whether a figure has a walker's proportions, and these rows of it are a large part, in line with the rest."""
    box = box_of(figure)
    if np.count_nonzero(part.any(axis=1)) < LEAST_SHADED_ROWS * box.height:
        return False
    rest = figure & ~part
    is_underfoot = box_of(part).top > box_of(rest).top and _slenderness(rest) > LEAST_SLENDER
    is_upright = box.width < WIDEST * box.height and _slenderness(figure) < MOST_SLENDER
    aside = abs(np.nonzero(part)[1].mean() - np.nonzero(figure)[1].mean())
    return bool(is_upright and not is_underfoot and aside < MOST_ASIDE * box.height)


def _slenderness(mask: np.ndarray) -> float:
    """Its height, in mean widths."""
    return int(mask.any(axis=1).sum()) ** 2 / max(1, int(mask.sum()))
