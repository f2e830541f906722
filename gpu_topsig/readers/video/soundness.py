"""Which frames show the whole person and nothing else, judged by the frames around them."""

from collections.abc import Mapping

import numpy as np
from scipy.ndimage import binary_propagation, median_filter

from gpu_topsig.geometry.sightings import Sighting

USUAL_FRAMES = 45  # a figure is compared with so many around it
USUAL_AREA = 1.6  # and may be larger or smaller by this factor
IN_FULL_VIEW = 0.9  # the share of its usual area that shows a figure to be clear of what hid it
SUDDEN_GROWTH = 1.3  # nobody's height or area changes by this factor from one frame to the next


def of_usual_size(sightings: Mapping[int, Sighting]) -> dict[int, Sighting]:
    """Without the frames in which the figure is far larger or smaller than usual."""
    areas = _relative(_areas(sightings))
    return _without(sightings, (areas > USUAL_AREA) | (USUAL_AREA * areas < 1))


def of_whole_person(sightings: Mapping[int, Sighting]) -> dict[int, Sighting]:
    """The same, and without those in which the person is going behind something, or is joined to something."""
    areas = _areas(sightings)
    is_large = _relative(areas) > USUAL_AREA
    is_flicker = areas > SUDDEN_GROWTH * median_filter(areas, 3, mode="nearest")  # as when leaves join the figure
    return _without(sightings, is_large | is_flicker | _is_half_hidden(areas) | _is_suddenly_tall(sightings))


def _is_half_hidden(areas: np.ndarray) -> np.ndarray:
    """The frames that are far too small, and those that lead up to them."""
    # Someone may be hidden in many of their first or last frames, so those are compared with frames further in.
    margin = min(USUAL_FRAMES, len(areas) - 1) // 2
    further_in = np.arange(len(areas)).clip(margin, len(areas) - 1 - margin)
    shares = areas / _usual(areas)[further_in]
    return binary_propagation(USUAL_AREA * shares < 1, mask=shares < IN_FULL_VIEW)


def _is_suddenly_tall(sightings: Mapping[int, Sighting]) -> np.ndarray:
    """Someone who passes above or below the person may be taken for a piece of them. Standing up is more gradual."""
    heights = np.array([sighting.box.height for sighting in sightings.values()], float)
    is_tall = _relative(heights) > SUDDEN_GROWTH
    beside = np.pad(heights, 1, mode="edge")
    is_sudden = heights > SUDDEN_GROWTH * np.minimum(beside[:-2], beside[2:])
    return binary_propagation(is_tall & is_sudden, mask=is_tall)


def _areas(sightings: Mapping[int, Sighting]) -> np.ndarray:
    return np.array([sighting.area for sighting in sightings.values()], float)


def _usual(values: np.ndarray) -> np.ndarray:
    return median_filter(values, USUAL_FRAMES, mode="reflect").clip(min=1)


def _relative(values: np.ndarray) -> np.ndarray:
    return values / _usual(values)


def _without(sightings: Mapping[int, Sighting], is_dropped: np.ndarray) -> dict[int, Sighting]:
    return {number: sightings[number] for number, dropped in zip(sightings, is_dropped, strict=True) if not dropped}
