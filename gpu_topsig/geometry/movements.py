"""Cuts a long recording into movements, where the centre of mass accelerates."""

import numpy as np

# As shares of `spacing`, the widths of the Gaussians that hide the voxels' jitter and that merge a group of peaks.
PATH_SMOOTHING, PEAK_SMOOTHING = 1 / 16, 1 / 6
LEAST_PROMINENCE = 0.2  # of the effort that the busiest tenth of the recording exceeds
LEAST_TRAVEL = 0.1  # metres; an acceleration that could not move the body this far in `spacing` is noise
EDGE = 0.25  # a movement ends where its effort has fallen to this share of its rise


def second_difference(centres: np.ndarray) -> np.ndarray:
    """The paper's measure for each frame, summed over the axes. The first and last frames copy their neighbours."""
    return np.pad(abs(np.diff(centres, 2, axis=0)).sum(axis=1), 1, "edge")


def effort(centres: np.ndarray, spacing: float) -> np.ndarray:
    """The second difference of evenly timed centres, smoothed into one hump for each movement."""
    from scipy.ndimage import gaussian_filter1d

    # Smoothing the steps, not the places, keeps steady travel from seeming to stop at either end.
    steps = gaussian_filter1d(np.diff(centres, axis=0), spacing * PATH_SMOOTHING, axis=0)
    path = np.cumsum(np.concatenate([centres[:1], steps]), axis=0)
    return gaussian_filter1d(second_difference(path), spacing * PEAK_SMOOTHING)


def find_movements(centres: np.ndarray, numbers: np.ndarray, spacing: float) -> list[slice]:
    """Spans of frames, whose peaks are at least `spacing` frames apart. With no peak, the whole is one movement."""
    from scipy.signal import find_peaks

    if len(centres) < max(3, spacing):
        return [slice(0, len(centres))]
    steps = np.diff(numbers)
    times = np.cumsum([0, *np.clip(np.rint(steps / np.median(steps)), 1, max(1, spacing)).astype(int)])
    curve = effort(np.column_stack([np.interp(np.arange(times[-1] + 1), times, axis) for axis in centres.T]), spacing)
    least = max(LEAST_PROMINENCE * np.quantile(curve, 0.9), 8 * LEAST_TRAVEL / spacing**2)
    peaks = find_peaks(curve, distance=max(1, spacing), prominence=least)[0]
    spans = [np.searchsorted(times, _hump(curve, peaks, index)).tolist() for index in range(len(peaks))]
    return [slice(start, stop) for start, stop in spans if stop - start >= 2] or [slice(0, len(centres))]


def _hump(curve: np.ndarray, peaks: np.ndarray, index: int) -> tuple[int, int]:
    """Where one peak starts and stops, within the valleys that part it from its neighbours."""
    before, peak, after = np.concatenate([[0], peaks, [len(curve)]])[index : index + 3]
    sides = curve[before : peak + 1][::-1], curve[peak:after]
    back, forth = (int(np.argmax(side <= side.min() + EDGE * (side[0] - side.min()))) for side in sides)
    return peak - back, peak + forth
