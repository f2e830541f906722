"""Cuts a long recording into movements, where the centre of mass accelerates."""

import numpy as np

# The widths of two Gaussians, as shares of `spacing`.
PATH_SMOOTHING = 1 / 16  # hides the voxels' jitter
PEAK_SMOOTHING = 1 / 6  # merges a group of peaks
MIN_PROMINENCE = 0.2  # of the effort that the busiest tenth of the recording exceeds
MIN_TRAVEL = 0.1  # metres; an acceleration that could not move the body this far in half of `spacing` is noise
EDGE = 0.25  # a movement ends where its effort has fallen to this share of its rise


def second_difference(centres: np.ndarray) -> np.ndarray:
    """The size of the centre of mass's acceleration in each frame, as Jimenez and others measure it.

    Parameters
    ----------
    centres : ndarray, shape (frame, 3)
        The centre of mass in three or more evenly timed frames.

    Returns
    -------
    ndarray, shape (frame,)
        The absolute second differences, summed over the axes. The first and last frames copy their neighbours.

    Examples
    --------
    >>> second_difference(np.array([[0, 0, 0], [1, 2, 0], [3, 2, 1], [5, 2, 2]])).tolist()
    [4, 4, 0, 0]
    """
    inner_frames = abs(np.diff(centres, 2, axis=0)).sum(axis=1)
    return np.pad(inner_frames, 1, "edge")


def effort(centres: np.ndarray, spacing: float) -> np.ndarray:
    """The second difference of the centre of mass, smoothed into one hump for each movement.

    Parameters
    ----------
    centres : ndarray of float, shape (frame, 3)
        The centre of mass in three or more evenly timed frames.
    spacing : float
        The least number of frames between two movements. The smoothing is in proportion to it.

    Returns
    -------
    ndarray, shape (frame,)
        In the units of `centres`, per frame squared.

    Examples
    --------
    A step to one side at frame 50:

    >>> centres = np.outer(np.tanh((np.arange(101) - 50) / 4), [0, 0.2, 0])
    >>> int(effort(centres, spacing=40).argmax())
    50
    """
    from scipy.ndimage import gaussian_filter1d  # late, as SciPy is slow to import

    # Smoothing the steps, not the places, keeps steady travel from seeming to stop at either end.
    steps = gaussian_filter1d(np.diff(centres, axis=0), spacing * PATH_SMOOTHING, axis=0)
    path = np.cumsum(np.concatenate([centres[:1], steps]), axis=0)
    return gaussian_filter1d(second_difference(path), spacing * PEAK_SMOOTHING)


def find_movements(centres: np.ndarray, numbers: np.ndarray, spacing: float) -> list[slice]:
    """Find the frames of each movement, which is a prominent hump in the `effort`.

    Parameters
    ----------
    centres : ndarray of float, shape (frame, 3)
        The centre of mass in each frame, in metres.
    numbers : ndarray of int, shape (frame,)
        The frames' own numbers, ascending. Missing frames are interpolated.
    spacing : float
        The least number of frames between the peaks of two movements.

    Returns
    -------
    list of slice
        Each movement's rows of `centres`, in order. With no hump, the whole is one movement.

    Examples
    --------
    A step to one side at frame 50, and back at frame 150:

    >>> frames = np.arange(200)
    >>> sideways = np.tanh((frames - 50) / 4) - np.tanh((frames - 150) / 4)
    >>> find_movements(np.outer(sideways, [0, 0.2, 0]), frames, spacing=40)
    [slice(3..., 6..., None), slice(13..., 16..., None)]
    """
    whole = slice(0, len(centres))
    if len(centres) < max(3, spacing):
        return [whole]
    times = _even_times(numbers, longest_gap=max(1, spacing))
    every_time = np.arange(times[-1] + 1)
    path = np.column_stack([np.interp(every_time, times, axis) for axis in centres.T])
    curve = effort(path, spacing)

    movements = []
    for hump in _humps(curve, _peaks(curve, spacing)):
        start, stop = np.searchsorted(times, hump).tolist()
        if stop - start >= 2:
            movements.append(slice(start, stop))
    return movements or [whole]


def _even_times(numbers: np.ndarray, longest_gap: float) -> np.ndarray:
    """Each frame's time from the first, in units of the usual step between numbers. Long gaps are shortened."""
    steps = np.diff(numbers)
    gaps = np.clip(np.rint(steps / np.median(steps)), 1, longest_gap).astype(int)
    return np.cumsum([0, *gaps])


def _peaks(curve: np.ndarray, spacing: float) -> np.ndarray:
    from scipy.signal import find_peaks  # late, as SciPy is slow to import

    share_of_busiest = MIN_PROMINENCE * np.quantile(curve, 0.9)
    noise = 8 * MIN_TRAVEL / spacing**2  # from travel = acceleration * (spacing / 2) ** 2 / 2
    peaks, _ = find_peaks(curve, distance=max(1, spacing), prominence=max(share_of_busiest, noise))
    return peaks


def _humps(curve: np.ndarray, peaks: np.ndarray) -> list[tuple[int, int]]:
    """Where each peak's hump starts and stops, within the valleys that part it from its neighbours."""
    bounds = [0, *peaks, len(curve)]
    humps = []
    for before, peak, after in zip(bounds, peaks, bounds[2:], strict=False):
        backwards = curve[before : peak + 1][::-1]
        forwards = curve[peak:after]
        humps.append((peak - _frames_to_edge(backwards), peak + _frames_to_edge(forwards)))
    return humps


def _frames_to_edge(slope: np.ndarray) -> int:
    """How soon a slope that starts at a peak has fallen to the edge of its hump."""
    valley = slope.min()
    return int(np.argmax(slope <= valley + EDGE * (slope[0] - valley)))
