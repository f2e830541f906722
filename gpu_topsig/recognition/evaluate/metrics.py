"""Rates, curves and intervals from distances. Rates are in per cent.

A genuine distance is from a probe to its own class, and an impostor's is to another class.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import betaincinv

from gpu_topsig.columns import apart_from

LEVEL = 0.05  # the share of true values that an interval may miss, and of false findings that a test allows
# A small study often lacks the rare person on whom a matcher always fails. Intervals and tests allow for this much of
# one. `python -m benchmarks.coverage` measures how they then hold.
UNSEEN_PERSON = 0.2
HITS_KEPT = 1 - np.append(0, np.geomspace(1e-6, 0.3, 120))  # shares of the real hits, in studies that went worse
CURVE_POINTS = 500
ALL = "all"  # the name of the summary's row for every trial
GALLERY_VIEW = "gallery_view"
PROBE_VIEW = "probe_view"
VIEWS = [GALLERY_VIEW, PROBE_VIEW]
PROBE_SET = "probe_set"  # the column of trials that names a listed split
MEANS = {"mAP": "average_precision", "mINP": "inverse_negative_penalty"}  # rates that are means of a column of trials
RANK_K = re.compile(r"rank_[1-9]\d{0,8}")


def ranks_and_winners(distances: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From distances (probe, class), find the truth's rank and the nearest class. The truth loses every tie."""
    probes = np.arange(len(truths))
    rivals = distances <= distances[probes, truths, None]
    rivals[probes, truths] = False
    ranks = 1 + rivals.sum(axis=1)
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    nearest_rivals = (rivals & is_nearest).argmax(axis=1)
    return ranks, np.where(ranks > 1, nearest_rivals, truths)


def retrieval(distances: np.ndarray, relevant: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From distances (probe, entry): the rank of the nearest relevant entry, the mean precision, and the last.

    A relevant entry's precision is the share of relevant ones among all that are as near.
    """
    ranks = np.empty(len(distances), int)
    averages, lasts = np.empty((2, len(distances)))
    for probe, (row, is_relevant) in enumerate(zip(distances, relevant, strict=True)):
        hits = np.sort(row[is_relevant])
        retrieved = np.sort(row[row <= hits[-1]])
        hits_as_near, all_as_near = hits.searchsorted(hits, "right"), retrieved.searchsorted(hits, "right")
        precisions = hits_as_near / all_as_near
        ranks[probe] = 1 + all_as_near[0] - hits_as_near[0]
        averages[probe], lasts[probe] = precisions.sum() / len(hits), precisions[-1]
    return ranks, averages, lasts


def scores(trials: pd.DataFrame, rate: str) -> np.ndarray:
    """What each trial adds to a rate, such as "rank_5" or "mAP", from 0 to 1."""
    if rate in MEANS:
        return trials[MEANS[rate]].to_numpy()
    return (trials["rank"] <= int(rate.removeprefix("rank_"))).to_numpy(float)


def roc(genuine: np.ndarray, impostors: np.ndarray) -> pd.DataFrame:
    """The ROC curve's corners: at each genuine distance, at the impostor's just below it, and at both ends."""
    genuine = np.sort(genuine)
    impostors = np.sort(impostors)
    count_below = impostors.searchsorted(genuine)
    just_below = impostors[count_below[count_below > 0] - 1]
    thresholds = np.unique(np.concatenate([[-np.inf], genuine, just_below, impostors[-1:]]))
    return _shares_up_to(thresholds, false_accept=impostors, true_accept=genuine)


def equal_error_rate(curve: pd.DataFrame) -> float:
    """Where the ROC curve, drawn straight between its corners, has false accepts equal to false rejects."""
    false_accepts = curve["false_accept"].to_numpy()
    true_accepts = curve["true_accept"].to_numpy()
    # False rejects are 100 less the true accepts, so the two errors are equal where this sum is 100.
    return float(np.interp(100, false_accepts + true_accepts, false_accepts))


def threshold_curves(genuine: np.ndarray, impostors: np.ndarray, sampling: float = 1) -> pd.DataFrame:
    """The shares up to each threshold of the genuine distances (TP), and of as many of the nearest impostors (TN).

    If only the share `sampling` of the impostors was kept, that share of the nearest is taken.
    """
    genuine = np.sort(genuine)
    hardest_count = max(1, round(len(genuine) * sampling))
    hardest = np.sort(impostors)[:hardest_count]
    return _shares_up_to(np.union1d(genuine, hardest), TP=genuine, TN=hardest)


def _shares_up_to(thresholds: np.ndarray, **ascending: np.ndarray) -> pd.DataFrame:
    """A column for each set of sorted distances, with its share at or below each threshold."""
    shares = {
        name: 100 * distances.searchsorted(thresholds, "right") / len(distances) if len(distances) else np.nan
        for name, distances in ascending.items()
    }
    return pd.DataFrame({"threshold": thresholds} | shares)


def thinned(curve: pd.DataFrame, spacing: Callable[..., np.ndarray] = np.linspace) -> pd.DataFrame:
    """At most `CURVE_POINTS` rows, with the first and the last among them."""
    rows = spacing(1, len(curve), CURVE_POINTS).round().astype(int) - 1
    return curve.iloc[np.unique(rows)]


def trial_weights(trials: pd.DataFrame) -> np.ndarray:
    """Each trial's weight. Every probe set and every pair of views weighs the same, however many trials it has."""
    cells = [name for name in (PROBE_SET, *VIEWS) if name in trials]
    if not cells:
        return np.ones(len(trials))
    return 1 / trials.groupby(cells)["rank"].transform("size").to_numpy()


def enrolled_only(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials whose class is in their gallery. The others have an infinite rank."""
    return trials[np.isfinite(trials["rank"])]


def overall(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that stand for all. Probe sets may overlap, and then the one that is called "all" does."""
    if PROBE_SET in trials and (is_all := trials[PROBE_SET] == ALL).any():
        return trials[is_all]
    return trials


def trials_by_group(trials: pd.DataFrame, groups: Sequence[str]) -> dict[tuple[str, ...], pd.DataFrame]:
    """The trials of each row of a summary. A single group's row is also the row for all."""
    by_group = dict(iter(trials.groupby(list(groups)))) if groups else {}
    if list(groups) == [PROBE_SET]:  # as the protocol lists them
        by_group = dict(sorted(by_group.items(), key=lambda item: (item[0] == (ALL,), item[1]["split"].min())))
        if (ALL,) in by_group:
            return by_group
    if len(by_group) != 1:
        total = apart_from({value for group in by_group for value in group}, ALL)
        by_group[(total,) * max(1, len(groups))] = overall(trials)
    return by_group


def group_index(keys: Iterable[tuple[str, ...]], groups: Sequence[str]) -> pd.Index:
    """The index of a table that has a row for each key of `trials_by_group`."""
    index = pd.MultiIndex.from_tuples(list(keys), names=list(groups) or ["group"])
    return index if index.nlevels > 1 else index.get_level_values(0)


def rank_1_interval(trials: pd.DataFrame) -> tuple[float, float]:
    """The 95% interval for these trials' rank 1."""
    return rate_interval(trials, trials["rank"].to_numpy() == 1)


def rate_interval(trials: pd.DataFrame, hits: np.ndarray) -> tuple[float, float]:
    """The 95% interval for the rate of these hits among the trials."""
    people, _ = pd.factorize(trials["person"])
    covariance = look_alike_covariance(losses_between_people(trials, hits))
    return interval(hits, trial_weights(trials), people, trials["sequence"].nunique(), covariance)


def interval(
    hits: np.ndarray, weights: np.ndarray, people: np.ndarray, probes: int, covariance: float = 0
) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for the rate of hits, with as many independent trials as these are worth.

    One person's trials succeed or fail together, and splits use a probe again. So, as Korn and Graubard do, the count
    is the one that would give the variance seen between people. It lies between the number of people and that of
    different `probes`, until a `look_alike_covariance` lowers it.
    """
    weights = weights / weights.sum()
    rate = float(np.clip(weights @ hits, 0, 1))
    shares = np.bincount(people, weights)
    residuals = np.bincount(people, weights * (hits - rate))
    effect = look_alike_effect(covariance, shares, residuals)
    if len(shares) == 1:
        probes, variance = 1, 0.0
    else:  # a heavy person pulls the rate towards their own, which the divisor undoes
        variance = (residuals**2 / (1 - shares)).sum()
    equal_people = 1 / float(shares @ shares)  # Kish's number of them that these are worth
    low = _lower_end(rate, variance, equal_people, probes, effect) if hits.any() else 0.0
    high = 1.0 if hits.all() else 1 - _lower_end(1 - rate, variance, equal_people, probes, effect)
    return 100 * low, 100 * high


def losses_between_people(trials: pd.DataFrame, scores: np.ndarray) -> csr_array:
    """What the mean of the trials' scores lost because each person (row) was nearest to each other (column)."""
    people, names = pd.factorize(trials["person"], sort=True)
    if (trials["truth"] == trials["person"]).all():
        winners = names.get_indexer(trials["predicted"])
    else:  # as for actions, where the winning sequence shows someone. A template shows nobody.
        sequences, ids = pd.factorize(trials["sequence"])
        owners = np.full(len(ids) + 1, -1)
        owners[sequences] = people
        winners = owners[ids.get_indexer(trials["winner"])]
    confused = (winners >= 0) & (winners != people)
    weights = trial_weights(trials)
    losses = (1 - scores) * weights / weights.sum()
    return csr_array((losses[confused], (people[confused], winners[confused])), shape=(len(names), len(names)))


def look_alike_covariance(losses: csr_array) -> float:
    """What a rate's variance gains because two people who look alike are each taken for the other.

    `losses` (person, person) has what the rate lost by taking the first for the second.
    """
    pairs = losses.shape[0] * (losses.shape[0] - 1)
    by_chance = losses.sum() ** 2 / max(1, pairs)
    return max(0.0, float(losses.multiply(losses.T).sum() - by_chance))


def look_alike_effect(covariance: float, shares: np.ndarray, residuals: np.ndarray) -> float:
    """The factor by which that covariance raises the variance between people. At worst two people count as one."""
    variance = residuals @ residuals + UNSEEN_PERSON * (shares @ shares) ** 2
    return 1 + min(1.0, float(covariance / variance))


def _lower_end(rate: float, variance: float, people: float, probes: int, effect: float) -> float:
    """Few misses say little of how people differ. But the end is never lower than if everyone had missed more."""
    rates, variances = rate * HITS_KEPT, variance * HITS_KEPT**2
    # The unseen person hits always or never, and so adds as much to the spread that is seen as to the most possible.
    most = people * rates * (1 - rates) + UNSEEN_PERSON
    seen = people**2 * variances + UNSEEN_PERSON
    trials = np.minimum(probes, people * np.maximum(1, most / seen)) / effect
    return float(betaincinv(trials * rates, trials * (1 - rates) + 1, LEVEL / 2).max())
