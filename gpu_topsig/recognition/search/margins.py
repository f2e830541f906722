"""How far the nearest person stands out from the rest, which is what tells someone enrolled from a stranger.

A distance is a poor guide, because a bag or a short clip moves a probe away from everyone at once.
"""

import math
from numbers import Real

import numpy as np

from gpu_topsig.errors import InputError

RIVALS = 5  # how many of the next nearest people the nearest is set against
MIN_PEOPLE = 3  # one to play the stranger, one to be nearest, and a rival
ROUNDING = 1e-9  # so that 1 in 100 passes as a share of 0.01


def margins(by_person: np.ndarray) -> np.ndarray:
    """From distances (probe, person): the mean distance of the next few people, less the nearest one's."""
    rivals = min(RIVALS, by_person.shape[1] - 2)  # as many as are left when a probe's own person is taken out
    least = np.sort(np.partition(by_person, rivals, axis=1)[:, : rivals + 1], axis=1).astype(float)
    with np.errstate(invalid="ignore"):
        leads = least[:, 1:] - least[:, :1]
        is_met = np.isfinite(leads)  # someone who is infinitely far was left out, and is no rival
        found = np.where(is_met, leads, 0).sum(axis=1) / is_met.sum(axis=1)
    return np.where(np.isfinite(found), found, -np.inf)  # with too few to compare, nobody stands out


def stranger_margins(by_person: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The margin that each probe would have if its `own` person were not enrolled."""
    return margins(np.where(np.arange(by_person.shape[1]) == own[:, None], np.inf, by_person))


def require_share(share: object) -> None:
    """Refuse what is not a share of strangers."""
    if not isinstance(share, Real) or not 0 < float(share) < 1:
        raise InputError(f"strangers is a share between 0 and 1, such as 0.01 for 1%, and not {share!r}.")


def strangers_needed(share: float) -> int:
    """How many strangers' margins must be known, for a further one to pass them all no more often than this."""
    return math.ceil(1 / share - 1 - ROUNDING)
