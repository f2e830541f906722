"""Finds the sequences whose labels their neighbours do not bear out.

A sequence is compared only with those of its own view. What is usual is then learned from its *peers*, which share its
condition too. So a coat is odd only if it is further from its wearer's other walks than most coats are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.recognition.all_pairs import least_in_rows

KEPT = 8  # neighbours of the same class, and as many again of other classes
# The distance to a class is a weighted mean over its nearest members, since the very nearest may be mislabelled too.
WEIGHTS = (0.7, 0.3)
LEAST_PEERS = 5  # with fewer, the whole view shows what is usual
DEVIATIONS_PER_MAD = 1.4826  # for a normal distribution
# These are in standard deviations among peers.
LABEL_SCORE = 2.5  # how unusual it must be that another class is so near
LABEL_LEAD = 0.5  # how much nearer that class must be than the sequence's own
CLEARER = 1.5  # the further lead by which one case is much clearer than another
OUTLIER_SCORE = 5.0


@dataclass(frozen=True)
class Nearby:
    """Each sequence's nearest others, in order. A distance is infinite where there are no more."""

    positions: np.ndarray  # (sequence, neighbour)
    distances: np.ndarray

    @classmethod
    def joined(cls, parts: list[tuple[np.ndarray, np.ndarray]]) -> Nearby:
        """From what `least_in_rows` gave for each strip."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def of(self, position: int, ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One sequence's neighbours and their distances, apart from those that are `ignored`."""
        kept = np.isfinite(self.distances[position]) & ~ignored[self.positions[position]]
        return self.positions[position, kept], self.distances[position, kept]


@dataclass(frozen=True)
class Suspect:
    """A sequence that is out of place. Sequences are given by their positions in the view."""

    position: int
    score: float  # standard deviations beyond the median of its peers
    nearest: int  # its nearest member of the suggested class or, for an outlier, of its own
    distance: float  # to that class
    expected: float  # the distance to its own class or, for an outlier, the usual one


@dataclass(frozen=True)
class _Comparison:
    """One sequence's distances to its own class and to the nearest other, which are NaN if there is none."""

    own: float = np.nan
    rival: float = np.nan
    nearest_rival: int = -1


class Neighbourhood:
    """The sequences of one view, each with its nearest of its own class and of others.

    `strips` is as `distance_strips` gives it. Each other argument has a number for each sequence. Sequences that share
    one of the `origins`, such as their recording, are no evidence about each other.
    """

    def __init__(
        self,
        strips: Iterator[tuple[np.ndarray, np.ndarray]],
        *,
        classes: np.ndarray,
        conditions: np.ndarray,
        origins: list[np.ndarray],
    ) -> None:
        self._classes = classes
        self._conditions = conditions
        own = []
        others = []
        for positions, strip in strips:
            for origin in origins:
                strip[origin[positions, None] == origin] = np.inf
            same_class = classes[positions, None] == classes
            own.append(least_in_rows(np.where(same_class, strip, np.inf), KEPT))
            others.append(least_in_rows(np.where(same_class, np.inf, strip), KEPT))
        self._own = Nearby.joined(own)
        self._others = Nearby.joined(others)

    @property
    def judged(self) -> np.ndarray:
        """Whether each sequence has any of its own class to be compared with, and enough do to show what is usual."""
        has_classmates = np.isfinite(self._own.distances[:, 0])
        return has_classmates & (has_classmates.sum() >= LEAST_PEERS)

    def wrong_labels(self) -> Iterator[Suspect]:
        """Those that are clearly nearer to another class than to their own.

        A wrong label also casts doubt on the sequences that it was parted from, such as its wearer's other coat. So a
        much clearer case is no evidence against another. If the two are about as clear, both are given.
        """
        wrong = np.zeros(len(self._classes), bool)
        compared = [self._compare(position, ignored=wrong) for position in range(len(wrong))]
        leads = np.array([one.own - one.rival for one in compared])
        usual, spreads = self._usual_among_peers(leads)
        least_leads = np.maximum(usual + LABEL_SCORE * spreads, LABEL_LEAD * spreads)
        candidates = np.flatnonzero(leads > least_leads)
        for position in candidates[np.argsort(-leads[candidates], kind="stable")]:
            clearer = wrong & (leads > leads[position] + CLEARER * spreads[position])
            found = self._compare(position, ignored=clearer)
            lead = found.own - found.rival
            if lead > least_leads[position]:
                wrong[position] = True
                score = (lead - usual[position]) / spreads[position]
                yield Suspect(position, score, found.nearest_rival, found.rival, expected=found.own)

    def outliers(self) -> Iterator[Suspect]:
        """Those that are unusually far from even the nearest of their own class."""
        distances = np.where(self.judged, self._own.distances[:, 0], np.nan)
        usual, spreads = self._usual_among_peers(distances)
        scores = (distances - usual) / spreads
        for position in np.flatnonzero(scores > OUTLIER_SCORE).tolist():
            nearest = self._own.positions[position, 0]
            yield Suspect(position, scores[position], nearest, distances[position], expected=usual[position])

    def _compare(self, position: int, ignored: np.ndarray) -> _Comparison:
        _, own = self._own.of(position, ignored)
        neighbours, distances = self._others.of(position, ignored)
        if len(own) == 0 or len(neighbours) == 0:
            return _Comparison()
        weights = np.array(WEIGHTS[: len(own)]) / sum(WEIGHTS[: len(own)])
        classes = self._classes[neighbours]
        rivals = {}
        for first in np.unique(classes, return_index=True)[1]:
            # A member that is not among the neighbours is at least as far as the last of them.
            members = [*distances[classes == classes[first]], *[distances[-1]] * len(weights)]
            rivals[int(neighbours[first])] = weights @ members[: len(weights)]
        nearest = min(rivals, key=rivals.__getitem__)
        return _Comparison(weights @ own[: len(weights)], rivals[nearest], nearest)

    def _usual_among_peers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sequence, the median of its peers' values, and their spread. NaN stands for no value."""
        known = ~np.isnan(values)
        usual = np.full(len(values), np.nan)
        if known.sum() < LEAST_PEERS:
            return usual, usual
        usual[:] = np.median(values[known])
        groups = [self._conditions == condition for condition in np.unique(self._conditions)]
        groups = [peers for peers in groups if (peers & known).sum() >= LEAST_PEERS]
        for peers in groups:
            usual[peers] = np.median(values[peers & known])
        deviations = np.abs(values - usual)
        # A few peers may agree by chance, so their spread is never taken for less than the whole view's.
        spreads = np.full(len(values), np.median(deviations[known]) or deviations[known].mean() or np.nan)
        for peers in groups:
            spreads[peers] = spreads[peers].clip(np.median(deviations[peers & known]), None)
        return usual, DEVIATIONS_PER_MAD * spreads
