"""Where on the body two located signatures differ, as a matcher weighs it.

A cell is tested by moving the probe's map a little toward the other's in that cell alone, and seeing how much each
part of the distance falls. Each part's share is then divided among the cells in proportion. This asks nothing of how
the matcher works, so a difference that a learned one discounts is discounted here too.
"""

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.gait.matchers.bands import BAND_EDGES, STRIP_ROWS, BandMatcher
from gpu_topsig.recognition.matches import Differences, Side

STEP = 0.1  # the share of the way that a cell is moved
CELLS_AT_ONCE = 128
SAME = 1e-4  # a distance below this is rounding


def locate(matcher: BandMatcher, probe: Side, entry: Side) -> Differences:
    """Both figures, and each cell's share of the distance between them."""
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
    images = dense(matcher.mirror({"maps": maps})["maps"])
    turned = np.einsum("nrck,rck->n", images - maps, probe_map) > 0
    for row in np.flatnonzero(turned):
        turned[row] = _shares(matcher, images[[row]], matcher.encode({"maps": maps[[row]]})).sum() < SAME
    return turned


def _mirrored_where(matcher: BandMatcher, maps: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    return np.where(mirrored[:, None, None, None], dense(matcher.mirror({"maps": maps})["maps"]), maps)


def _cell_shares(matcher: BandMatcher, probe_map: np.ndarray, entry_map: np.ndarray) -> np.ndarray:
    """The distance between two maps, divided among their cells (row, column)."""
    entry = matcher.encode({"maps": entry_map[None]})
    [by_part] = _shares(matcher, probe_map[None], entry)
    steps = STEP * (entry_map - probe_map)
    cells = np.argwhere(steps.any(axis=2))
    falls = np.zeros((*probe_map.shape[:2], len(by_part)))
    for start in range(0, len(cells), CELLS_AT_ONCE):
        rows, columns = cells[start : start + CELLS_AT_ONCE].T
        moved = np.repeat(probe_map[None], len(rows), axis=0)
        moved[np.arange(len(rows)), rows, columns] += steps[rows, columns]
        falls[rows, columns] = by_part - _shares(matcher, moved, entry)
    falls = falls.clip(0)  # a cell whose change would part them further is not what keeps them apart
    totals = falls.sum(axis=(0, 1))
    return falls @ np.divide(by_part, totals, out=np.zeros_like(totals), where=totals > 0)


def _shares(matcher: BandMatcher, maps: np.ndarray, entry: Columns) -> np.ndarray:
    """The terms (map, part) of each map's distance from one encoded entry."""
    return matcher.shares(entry, matcher.encode({"maps": maps}))
