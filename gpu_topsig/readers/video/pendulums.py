"""A pendulum goes nowhere, yet all of it is seen, since it leaves the scene bare on each side in turn."""

import numpy as np

from gpu_topsig.geometry.boxes import Box
from gpu_topsig.geometry.tracking import ESTABLISHED, Thing, Track
from gpu_topsig.readers.video.frames import moved_box
from gpu_topsig.readers.video.survey import Survey

PIVOT_WIDTH = 0.1  # how far it may reach past the middle at the end of a swing, as a share of the swing's width
LEAST_CROSSINGS = 2  # of the middle
LEAST_ARC = 0.8  # the correlation between how far out it is and how high


def pendulum_in(survey: Survey) -> Track | None:
    """All that moves, as one thing, if it swings from above. The limbs of someone on the spot do not."""
    boxes = {n: Box.around(thing.box for thing in shot.things) for n, shot in enumerate(survey.shots) if shot.things}
    if len(boxes) < max(ESTABLISHED, len(survey.shots) / 2):
        return None
    left, _, right, bottom = np.array([moved_box(box, survey.shots[n].to_scene) for n, box in boxes.items()]).T
    if not _swings_in_an_arc(left, right, bottom):
        return None
    return Track({number: Thing(box) for number, box in boxes.items()})


def _swings_in_an_arc(left: np.ndarray, right: np.ndarray, bottom: np.ndarray) -> bool:
    """Whether these edges go wholly to each side of the middle, and are higher the further out they are."""
    middle = (left.min() + right.max()) / 2
    slack = PIVOT_WIDTH * (right.max() - left.min())
    if np.quantile(left, 0.9) < middle - slack or np.quantile(right, 0.1) > middle + slack:
        return False
    if np.count_nonzero(np.diff(left + right > 2 * middle)) < LEAST_CROSSINGS:
        return False
    reach = np.maximum(right - middle, middle - left)
    return bool(reach.std() and bottom.std() and np.corrcoef(reach, -bottom)[0, 1] > LEAST_ARC)
