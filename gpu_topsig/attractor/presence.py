"""When the subject is in view, and which markers are lost. Each function takes `Motion.seen` (frame, joint)."""

import numpy as np

MAX_ENTERING = 0.25  # the share of a clip that may be cut from its ends because only some joints are in view


def frames_with_subject(seen: np.ndarray) -> slice:
    """From the first to the last frame that has half of the joints that a good frame has."""
    counts = seen.sum(axis=1)
    good_count = np.percentile(counts[counts > 0], 90)
    present = np.flatnonzero(2 * counts >= good_count)
    return slice(present[0], present[-1] + 1)


def mostly_lost(seen: np.ndarray, longest: int) -> np.ndarray:
    """Whether each joint is missing from most frames that have any, with a gap of over `longest` frames."""
    lost = 2 * seen.sum(axis=0) < seen.any(axis=1).sum()
    for joint in np.flatnonzero(lost & seen.any(axis=0)):
        _, length = longest_gap(seen[:, joint])
        lost[joint] = length > longest
    return lost


def frames_in_full_view(seen: np.ndarray, longest: int) -> slice:
    """The frames less those in which the subject enters or leaves, where that makes a gap of over `longest`."""
    entering = int(seen.argmax(axis=0).max())
    leaving = int(seen[::-1].argmax(axis=0).max())
    start = entering if entering > longest else 0
    cut_from_end = leaving if leaving > longest else 0
    is_whole_view_lost = not seen[:start].any() and not seen[len(seen) - cut_from_end :].any()
    if is_whole_view_lost or start + cut_from_end <= MAX_ENTERING * len(seen):
        return slice(start, len(seen) - cut_from_end)
    return slice(0, len(seen))


def longest_gap(seen: np.ndarray) -> tuple[int, int]:
    """The first frame and the length of the longest run in which one joint is not `seen` (frame,)."""
    frames = np.flatnonzero(seen)
    starts = np.concatenate([[0], frames + 1])
    lengths = np.concatenate([frames, [len(seen)]]) - starts
    return int(starts[lengths.argmax()]), int(lengths.max())
