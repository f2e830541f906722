"""Compares maps of the body band by band, so that the bands that agree outvote one that a bag has changed.

A *map* is an array (cell row, column, channel) over the body's grid, with no negative value. It is cut into horizontal
*strips* of equal height. Each band of the body is one strip, apart from the top one, which has the room above it too.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import pairwise, product
from math import prod
from operator import iadd
from typing import ClassVar

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, dense, row_count, take
from gpu_topsig.gait.alignment import BODY_CELLS, CELLS_ABOVE, GRID_ROWS
from gpu_topsig.methods.base import Differences, Side
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.recognition.search.neighbours import BothWaysMatcher

BANDS = 8
STRIP_ROWS = BODY_CELLS // BANDS
STRIPS = GRID_ROWS // STRIP_ROWS
# For each band, from the top: the strip at which it starts, and then where the last band stops.
BAND_EDGES = (0, *range(CELLS_ABOVE // STRIP_ROWS + 1, STRIPS + 1))

# An extra entry in each strip, as a share of the map's length. With it, two bands that are nearly empty agree.
FLOOR = 0.05
ERROR = 2e-4  # more than float32 can be off by in the cosine of two bands
ROUNDING = 1e-5  # a distance is 0 if each cosine could be this near to 1, so that a map is exactly 0 from itself
ROWS_AT_ONCE = 32
TILE_ROWS = 512
TILE_CELLS = 1 << 19  # distances that a thread works on at once, so that they stay in the cache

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
        return self._measure(first, second)[0]

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        return self._measure(first, second, slack=ERROR)[0]

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        """Between vectors of length 1, 1 - cosine is half the squared distance, which loses nothing to rounding."""
        differences = to_host(rows["strips"]).astype(float) - to_host(probe["strips"])
        by_strip = np.einsum("nse,nse->ns", differences, differences) / 2
        gaps = np.add.reduceat(by_strip, BAND_EDGES[:-1], axis=1)
        return np.log1p(self.sharpness * gaps)

    def _measure(self, first: Columns, second: Columns, slack: float = 0, ways: int = 1) -> np.ndarray:
        """The distances (way, first, second), if each gap were less by `slack`. A CPU takes a tile at a time."""
        found = np.empty((ways, row_count(first), row_count(second)), np.float32)
        height = max(1, min(TILE_ROWS, row_count(first)))
        width = TILE_CELLS // height
        corners = product(range(0, row_count(first), height), range(0, row_count(second), width))
        tiles = [(slice(top, top + height), slice(left, left + width)) for top, left in corners]

        def fill(tile: tuple[slice, slice]) -> None:
            distances = self._tile(take(first, tile[0]), take(second, tile[1]), slack, ways)
            distances *= distances > BANDS * self.sharpness * ROUNDING
            found[:, *tile] = to_host(distances)

        map_in_threads(fill, tiles if self.device.kind == "cpu" else [(slice(None), slice(None))])
        return found

    def _tile(self, first: Columns, second: Columns, slack: float, ways: int) -> Array:
        """The bands' terms are multiplied, so that one logarithm serves them all."""
        xp = self.device.xp
        ours, theirs = dense(first["strips"]), dense(second["strips"])
        least = 1 / self.sharpness
        total = xp.full((ways, len(ours), len(theirs)), float(self.sharpness) ** BANDS, np.float32)
        for start, stop in pairwise(BAND_EDGES):
            bands = ours[:, start:stop], theirs[:, start:stop]
            for way, terms in enumerate(_less_products(1 + least - slack, *bands, ways)):
                total[way] *= xp.maximum(terms, np.float32(least), out=terms) if slack else terms
        return xp.log(total, out=total)


class PoseAndBandMatcher(BandMatcher, BothWaysMatcher):
    """Adds `POSE_WEIGHT * (1 - cosine) ** 2` between poses, which are coarse maps of the whole body, of length 1.

    Bands forgive a bag, but they would also forgive a raised arm, which tells two actions apart. The gap is squared so
    that the small one which clothes make counts for little, and the large one between actions for much.

    Its strips and poses are *folded* about the body's middle, so that mirror images are compared at no further cost.
    """

    parts: Sequence[str] = (*BandMatcher.parts, "pose")

    def encode(self, prepared: Columns) -> Columns:
        maps = dense(prepared["maps"])
        count, rows, columns, channels = maps.shape
        by_strip = np.empty((STRIPS, count, 1 + STRIP_ROWS * columns * channels), np.float32)
        poses = np.empty((count, 1, 1 + rows * columns // POSE_POOL**2), np.float32)

        def fold(some: slice) -> None:
            left, right = np.split(maps[some], 2, axis=2)
            left, right = (half.reshape(len(half), STRIPS, STRIP_ROWS, -1) for half in (left, self.mirrored(right)))
            by_strip[:, some] = scale_bands(_folded(left, right, FLOOR)).transpose(1, 0, 2)
            left, right = np.split(_poses(maps[some])[:, None], 2, axis=3)  # as one strip
            poses[some] = _folded(left, right[..., ::-1], floor=0)

        _in_chunks(fold, count)
        return {"strips": self.device.upload(by_strip).transpose(1, 0, 2), "pose": self.device.upload(poses)}

    def distances_both_ways(self, first: Columns, second: Columns) -> np.ndarray:
        return self._measure(first, second, ways=2)

    def vectors(self, prepared: Columns) -> np.ndarray:
        """Unfolded, so that each entry is a place on the body."""
        maps = dense(prepared["maps"])
        return np.hstack([self.strips(maps).reshape(len(maps), -1), _poses(maps).reshape(len(maps), -1)])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = to_host(rows["pose"]).astype(float) - to_host(probe["pose"])
        gaps = (differences**2).sum(axis=(1, 2)) / 2
        return np.column_stack([super().shares(probe, rows), POSE_WEIGHT * gaps**2])

    def _tile(self, first: Columns, second: Columns, slack: float, ways: int) -> Array:
        distances = super()._tile(first, second, slack, ways)
        for way, gaps in enumerate(_less_products(1 - slack, dense(first["pose"]), dense(second["pose"]), ways)):
            distances[way] += np.float32(POSE_WEIGHT) * (gaps.clip(0, None) if slack else gaps) ** 2
        return distances


def _in_chunks(work: Callable[[slice], None], count: int) -> None:
    """Go through so many rows in threads, a few at a time, so that they stay in the cache from step to step."""
    map_in_threads(work, [slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE)])


def _folded(left: np.ndarray, right: np.ndarray, floor: float) -> np.ndarray:
    """From left halves (row, strip, ...) and mirrored right ones: the floor, their sums and their differences.

    Lengths and products stay as they were, and a mirror image differs only in the sign of its differences.
    """
    count, strips = left.shape[:2]
    half = prod(left.shape[2:])
    folded = np.empty((count, strips, 1 + 2 * half), np.float32)
    folded[:, :, 0] = floor * np.sqrt(2)
    np.add(left, right, out=folded[:, :, 1 : 1 + half].reshape(left.shape))
    np.subtract(left, right, out=folded[:, :, 1 + half :].reshape(left.shape))
    folded *= np.float32(np.sqrt(0.5))
    return folded


def _less_products(start: float, first: Array, second: Array, ways: int) -> list[Array]:
    """`start` less the products (first, second) of strips (row, strip, entry), and then those of first's images.

    Two `ways` need strips that are folded, and take no more multiplications than one.
    """
    entries = first.shape[2]
    pieces = [slice(None)] if ways == 1 else [slice(entries // 2 + 1), slice(entries // 2 + 1, None)]
    sums, *differences = (
        reduce(iadd, (first[:, strip, piece] @ second[:, strip, piece].T for strip in range(first.shape[1])))
        for piece in pieces
    )
    rest = np.float32(start) - sums
    return [rest - differences[0], iadd(rest, differences[0])] if differences else [rest]


def _poses(maps: np.ndarray) -> np.ndarray:
    """Each map's pose (row, cell row, column), over all channels. Maps are square roots, so their squares are added."""
    count, rows, _columns, _channels = maps.shape
    by_row = _blur_matrix(rows, POSE_BLUR, POSE_POOL) @ np.einsum("nrck,nrck->nrc", maps, maps)
    energy = by_row.reshape(count, -1, POSE_POOL).sum(axis=2)
    energy += np.finfo(np.float32).tiny  # so that even a blank map has a pose
    return np.sqrt(energy / energy.sum(axis=1, keepdims=True)).reshape(count, rows // POSE_POOL, -1)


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
    # As one wide product, this is far quicker than a small one for each row of cells.
    wide_pooling = np.kron(pooling.T, np.eye(channels, dtype=np.float32))
    roots = np.empty((count, rows, len(pooling) * channels), np.float32)

    def blur(some: slice) -> None:
        pooled = energy[some].reshape(-1, columns * channels).astype(np.float32, copy=False) @ wide_pooling
        np.sqrt(_blur_matrix(rows, down) @ pooled.reshape(roots[some].shape), out=roots[some])

    _in_chunks(blur, count)
    return roots.reshape(count, rows, -1, channels)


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
