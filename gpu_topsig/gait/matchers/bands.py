"""Compares maps of the body band by band, so that the bands that agree outvote one that a bag has changed.

A *map* is an array (cell row, column, channel) over the body's grid, with no negative value. It is cut into horizontal
*strips* of equal height. Each band of the body is one strip, apart from the top one, which has the room above it too.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import ClassVar

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, dense
from gpu_topsig.gait.alignment import BODY_CELLS, CELLS_ABOVE, GRID_ROWS
from gpu_topsig.methods.base import Differences, Side
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means

BANDS = 8
STRIP_ROWS = BODY_CELLS // BANDS
STRIPS = GRID_ROWS // STRIP_ROWS
# For each band, from the top: the strip at which it starts, and then where the last band stops.
BAND_EDGES = (0, *range(CELLS_ABOVE // STRIP_ROWS + 1, STRIPS + 1))

# An extra entry in each strip, as a share of the map's length. With it, two bands that are nearly empty agree.
FLOOR = 0.05
ERROR = 2e-4  # more than float32 can be off by in the cosine of two bands
ROUNDING = 1e-5  # a cosine this near to 1 is taken for 1, so that a map is exactly 0 from itself

POSE_WEIGHT = 200
POSE_BLUR = 1.2  # downward, in cells
POSE_POOL = 2  # the rows, and the columns, of a map that make one of its pose

STEP = 0.1  # the share of the way that a cell is moved, to see what it adds to a distance
CELLS_AT_ONCE = 128
SAME = 1e-4  # a distance below this is rounding


class BandMatcher(DistanceMatcher):
    """The sum over bands of log(1 + sharpness * (1 - cosine)).

    Its prepared rows are "maps" of length 1. Its encoded rows are "strips" (strip, entry), scaled so that each band
    has length 1.
    """

    parts: Sequence[str] = tuple(f"band_{number}" for number in range(1, BANDS + 1))
    sharpness: ClassVar[float] = 1000

    @abstractmethod
    def maps(self, stored: Columns) -> np.ndarray:
        """Each row's map (row, cell row, column, channel), in float32."""

    @abstractmethod
    def mirrored_channels(self) -> Sequence[int]:
        """The order of channels that a mirror image has."""

    def prepare(self, stored: Columns) -> Columns:
        maps = self.maps(stored)
        lengths = np.sqrt(np.einsum("nrck,nrck->n", maps, maps))
        maps /= np.where(lengths > 0, lengths, 1)[:, None, None, None]
        return {"maps": maps}

    def mirror(self, prepared: Columns) -> Columns:
        return {"maps": self.mirrored(dense(prepared["maps"]))}

    def mirrored(self, maps: np.ndarray) -> np.ndarray:
        """The maps of the mirror images."""
        return maps[:, :, ::-1].take(self.mirrored_channels(), axis=3)

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return {"maps": class_means(dense(gallery["maps"]), classes).astype(np.float32)}

    def encode(self, prepared: Columns) -> Columns:
        by_strip = self.strips(dense(prepared["maps"])).transpose(1, 0, 2)
        # In memory, each strip's rows stay together, since that is how the products read them.
        return {"strips": self.device.upload(by_strip).transpose(1, 0, 2)}

    def strips(self, maps: np.ndarray) -> np.ndarray:
        """The encoded rows (row, strip, entry)."""
        return scale_bands(with_floor(maps.reshape(len(maps), STRIPS, -1), FLOOR))

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = self._gaps(first, second)
        gaps[gaps < ROUNDING] = 0
        return self._total(gaps)

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = self._gaps(first, second) - np.float32(ERROR)
        return self._total(gaps.clip(0, None))

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        """Between vectors of length 1, 1 - cosine is half the squared distance, which loses nothing to rounding."""
        differences = to_host(rows["strips"]).astype(float) - to_host(probe["strips"])
        by_strip = np.einsum("nse,nse->ns", differences, differences) / 2
        gaps = np.add.reduceat(by_strip, BAND_EDGES[:-1], axis=1)
        return np.log1p(self.sharpness * gaps)

    def _gaps(self, first: Columns, second: Columns) -> np.ndarray:
        """1 - cosine (band, first, second), on the device."""
        products = dense(first["strips"]).transpose(1, 0, 2) @ dense(second["strips"]).transpose(1, 2, 0)
        top_strips = BAND_EDGES[1]
        cosines = products[top_strips - 1 :]  # the top band's strips are added into its last, so nothing is copied
        for strip in range(top_strips - 1):
            cosines[0] += products[strip]
        return self.device.xp.subtract(np.float32(1), cosines, out=cosines)

    def _total(self, gaps: np.ndarray) -> np.ndarray:
        gaps *= np.float32(self.sharpness)
        gaps += 1
        return to_host(self.device.xp.log(gaps, out=gaps).sum(axis=0))


class PoseAndBandMatcher(BandMatcher):
    """Adds `POSE_WEIGHT * (1 - cosine) ** 2` between poses, which are coarse maps of the whole body, of length 1.

    Bands forgive a bag, but they would also forgive a raised arm, which tells two actions apart. The gap is squared so
    that the small one which clothes make counts for little, and the large one between actions for much.
    """

    parts: Sequence[str] = (*BandMatcher.parts, "pose")

    def encode(self, prepared: Columns) -> Columns:
        return super().encode(prepared) | {"pose": self.device.upload(_poses(dense(prepared["maps"])))}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = _pose_gaps(first, second)
        gaps[gaps < ROUNDING] = 0
        return super().distances(first, second) + POSE_WEIGHT * gaps**2

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        gaps = (_pose_gaps(first, second) - np.float32(ERROR)).clip(0, None)
        return super().lower_bounds(first, second) + POSE_WEIGHT * gaps**2

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = to_host(rows["pose"]).astype(float) - to_host(probe["pose"])
        gaps = (differences**2).sum(axis=1) / 2
        return np.column_stack([super().shares(probe, rows), POSE_WEIGHT * gaps**2])


def _poses(maps: np.ndarray) -> np.ndarray:
    """Each map's pose (row, entry), over all channels. Maps are square roots, so it is their squares that are added."""
    count, rows, _columns, _channels = maps.shape
    by_row = _blur_matrix(rows, POSE_BLUR, POSE_POOL) @ np.einsum("nrck,nrck->nrc", maps, maps)
    energy = by_row.reshape(count, -1, POSE_POOL).sum(axis=2)
    energy += np.finfo(np.float32).tiny  # so that even a blank map has a pose
    return np.sqrt(energy / energy.sum(axis=1, keepdims=True))


def _pose_gaps(first: Columns, second: Columns) -> np.ndarray:
    """1 - cosine (first, second)."""
    return to_host(1 - dense(first["pose"]) @ dense(second["pose"]).T)


def with_floor(strips: np.ndarray, floor: float) -> np.ndarray:
    """Strips (row, strip, entry) in float32, each with one more entry, of this value."""
    rows, count, entries = strips.shape
    longer = np.empty((rows, count, entries + 1), np.float32)
    longer[:, :, :-1] = strips
    longer[:, :, -1] = floor
    return longer


def scale_bands(strips: np.ndarray) -> np.ndarray:
    """Scale strips (row, strip, entry), in place, so that each band has length 1."""
    squares = np.einsum("nse,nse->ns", strips, strips)
    lengths = np.sqrt(np.add.reduceat(squares, BAND_EDGES[:-1], axis=1))
    strips /= lengths.repeat(np.diff(BAND_EDGES), axis=1)[:, :, None]
    return strips


def fixed_maps(energy: np.ndarray) -> np.ndarray:
    """Heights on the body are steady, but a bag pulls the centroid sideways. So the blur is mostly across."""
    return _blurred_roots(energy, down=0.4, across=1.25)


def maps_to_learn_from(energy: np.ndarray) -> np.ndarray:
    """These are sharper across, since a learner finds out for itself which shifts to forgive."""
    return _blurred_roots(energy, down=0.5, across=0.7)


def _blurred_roots(energy: np.ndarray, *, down: float, across: float) -> np.ndarray:
    """Blur maps (row, cell row, column, channel), and take square roots, which even out the noise of counts.

    `down` and `across` are the Gaussian's deviations in cells. Each two columns are then added into one.
    """
    count, rows, columns, channels = energy.shape
    pooling = _blur_matrix(columns, across, pool=2)
    by_row = energy.reshape(count, rows, columns * channels).astype(np.float32, copy=False)
    # As one wide product, this is far quicker than a small one for each row of cells.
    blurred = by_row.reshape(count * rows, -1) @ np.kron(pooling.T, np.eye(channels, dtype=np.float32))
    blurred = _blur_matrix(rows, down) @ blurred.reshape(count, rows, -1)
    return np.sqrt(blurred, out=blurred).reshape(count, rows, -1, channels)


@cache
def _blur_matrix(size: int, deviation: float, pool: int = 1) -> np.ndarray:
    """The weights (to, from) of a Gaussian blur, with zeros beyond the ends. Each `pool` results are added."""
    from scipy.ndimage import gaussian_filter1d

    weights = gaussian_filter1d(np.eye(size), deviation, axis=0, mode="constant")
    return weights.reshape(-1, pool, size).sum(axis=1).astype(np.float32)


# Explaining a distance


def locate_differences(matcher: BandMatcher, probe: Side, entry: Side) -> Differences:
    """Both figures of two located signatures, and each cell's share of the distance between them."""
    [probe_map] = dense(probe.prepared["maps"])
    entry_maps = dense(entry.prepared["maps"])
    [entry_map] = _mirrored_where(matcher, entry_maps, _turned_by_matcher(matcher, entry_maps, probe_map))
    figure = _figure(matcher, probe, probe_map)
    shares = _cell_shares(matcher, probe_map, entry_map)
    pooled = figure.shape[1] // shares.shape[1]  # a map may have fewer columns than the counts
    pictures = [figure, _figure(matcher, entry, probe_map), shares.repeat(pooled, axis=1) / pooled]
    if probe.mirrored.any():
        pictures = [picture[:, ::-1] for picture in pictures]
    bands = zip(matcher.parts, BAND_EDGES, BAND_EDGES[1:], strict=False)  # any further part is of the whole body
    part_rows = {part: range(STRIP_ROWS * start, STRIP_ROWS * stop) for part, start, stop in bands}
    return Differences(pictures[0], pictures[1], pictures[2], part_rows)


def _figure(matcher: BandMatcher, side: Side, probe_map: np.ndarray) -> np.ndarray:
    """The share of the side's events that each cell has, with its sequences facing as they were compared."""
    located = dense(side.stored["located"])
    counts = located.reshape(*located.shape[:3], -1).sum(axis=3)
    maps = _mirrored_where(matcher, dense(matcher.prepare(side.stored)["maps"]), side.mirrored)
    flipped = side.mirrored ^ _turned_by_matcher(matcher, maps, probe_map)
    counts = np.where(flipped[:, None, None], counts[:, :, ::-1], counts)
    return (counts / counts.sum(axis=(1, 2), keepdims=True).clip(1)).mean(axis=0)


def _turned_by_matcher(matcher: BandMatcher, maps: np.ndarray, probe_map: np.ndarray) -> np.ndarray:
    """Whether each map faces away from the probe's, and the matcher turns it unasked, as a learned one does."""
    images = matcher.mirrored(maps)
    turned = np.einsum("nrck,rck->n", images - maps, probe_map) > 0
    for row in np.flatnonzero(turned):
        turned[row] = _distance_shares(matcher, images[[row]], matcher.encode({"maps": maps[[row]]})).sum() < SAME
    return turned


def _mirrored_where(matcher: BandMatcher, maps: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    return np.where(mirrored[:, None, None, None], matcher.mirrored(maps), maps)


def _cell_shares(matcher: BandMatcher, probe_map: np.ndarray, entry_map: np.ndarray) -> np.ndarray:
    """The distance between two maps, divided among their cells (row, column).

    One cell at a time is moved toward the entry's, and each part's share is divided by how much it then falls. This
    asks nothing of how the matcher works, so a difference that a learned one discounts is discounted here too.
    """
    entry = matcher.encode({"maps": entry_map[None]})
    [by_part] = _distance_shares(matcher, probe_map[None], entry)
    steps = STEP * (entry_map - probe_map)
    cells = np.argwhere(steps.any(axis=2))
    falls = np.zeros((*probe_map.shape[:2], len(by_part)))
    for start in range(0, len(cells), CELLS_AT_ONCE):
        rows, columns = cells[start : start + CELLS_AT_ONCE].T
        moved = np.repeat(probe_map[None], len(rows), axis=0)
        moved[np.arange(len(rows)), rows, columns] += steps[rows, columns]
        falls[rows, columns] = by_part - _distance_shares(matcher, moved, entry)
    falls = falls.clip(0)  # a cell whose change would part them further is not what keeps them apart
    totals = falls.sum(axis=(0, 1))
    return falls @ np.divide(by_part, totals, out=np.zeros_like(totals), where=totals > 0)


def _distance_shares(matcher: BandMatcher, maps: np.ndarray, entry: Columns) -> np.ndarray:
    """The terms (map, part) of each map's distance from one encoded entry."""
    return matcher.shares(entry, matcher.encode({"maps": maps}))
