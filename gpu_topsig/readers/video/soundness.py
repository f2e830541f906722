"""Which frames show the whole person and nothing else, judged by the frames around them."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import binary_propagation, median_filter

from gpu_topsig.geometry.sightings import Sighting

USUAL_FRAMES = 45  # a figure is compared with so many around it
USUAL_AREA = 1.6  # and may be larger or smaller by this factor
IN_FULL_VIEW = 0.9  # the share of its usual area that shows a figure to be clear of what hid it
SUDDEN_GROWTH = 1.3  # nobody's height changes by this factor from one frame to the next


def of_usual_size(sightings: Mapping[int, Sighting]) -> dict[int, Sighting]:
    """Without the frames in which the figure is far larger or smaller than usual."""
    areas = _relative_areas(sightings)
    return _without(sightings, (areas > USUAL_AREA) | (USUAL_AREA * areas < 1))


def of_whole_person(sightings: Mapping[int, Sighting]) -> dict[int, Sighting]:
    """The same, and without those in which the person is going behind something, or is joined to someone."""
    areas = _relative_areas(sightings)
    is_hidden = binary_propagation(USUAL_AREA * areas < 1, mask=areas < IN_FULL_VIEW)
    return _without(sightings, is_hidden | (areas > USUAL_AREA) | _is_suddenly_tall(sightings))


def _is_suddenly_tall(sightings: Mapping[int, Sighting]) -> np.ndarray:
    """Someone who passes above or below the person may be taken for a piece of them. Standing up is more gradual."""
    heights = np.array([sighting.box.height for sighting in sightings.values()], float)
    is_tall = _relative(heights) > SUDDEN_GROWTH
    beside = np.pad(heights, 1, mode="edge")
    is_sudden = heights > SUDDEN_GROWTH * np.minimum(beside[:-2], beside[2:])
    return binary_propagation(is_tall & is_sudden, mask=is_tall)


def _relative_areas(sightings: Mapping[int, Sighting]) -> np.ndarray:
    return _relative(np.array([sighting.area for sighting in sightings.values()], float))


def _relative(values: np.ndarray) -> np.ndarray:
    """Each value, as a multiple of what is usual around it."""
    return values / median_filter(values, USUAL_FRAMES, mode="reflect").clip(min=1)


def _without(sightings: Mapping[int, Sighting], is_dropped: np.ndarray) -> dict[int, Sighting]:
    return {number: sightings[number] for number, dropped in zip(sightings, is_dropped, strict=True) if not dropped}
