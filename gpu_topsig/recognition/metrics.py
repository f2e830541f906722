"""Rates, curves and intervals from distances. Rates are in per cent.

A genuine distance is from a probe to its own class, and an impostor's is to another class.
"""

import numpy as np
import pandas as pd

Z_95 = 1.959963984540054  # standard deviations either side of a normal distribution's mean that hold 95% of it
CURVE_POINTS = 500
NO_VARIANCE = 1e-20  # anything less is rounding


def ranks_and_winners(distances: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From distances (probe, class), find the truth's rank and the nearest class. The truth loses every tie."""
    probes = np.arange(len(truths))
    rivals = distances <= distances[probes, truths, None]
    rivals[probes, truths] = False
    ranks = 1 + rivals.sum(axis=1)
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    nearest_rivals = (rivals & is_nearest).argmax(axis=1)
    return ranks, np.where(ranks > 1, nearest_rivals, truths)


def average_precisions(distances: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """For each probe, the mean over its relevant entries of the precision among all that are as near."""
    averages = np.empty(len(distances))
    for probe, (row, is_relevant) in enumerate(zip(distances, relevant, strict=True)):
        hits = np.sort(row[is_relevant])
        retrieved = np.sort(row[row <= hits[-1]])
        precisions = hits.searchsorted(hits, "right") / retrieved.searchsorted(hits, "right")
        averages[probe] = precisions.sum() / len(hits)
    return averages


def roc(genuine: np.ndarray, impostors: np.ndarray) -> pd.DataFrame:
    """The ROC curve's corners: at each genuine distance, at the impostor's just below it, and at both ends."""
    genuine = np.sort(genuine)
    impostors = np.sort(impostors)
    count_below = impostors.searchsorted(genuine)
    just_below = impostors[count_below[count_below > 0] - 1]
    thresholds = np.unique(np.concatenate([[-np.inf], genuine, just_below, impostors[-1:]]))
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "false_accept": _share_up_to(impostors, thresholds),
            "true_accept": _share_up_to(genuine, thresholds),
        }
    )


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
    thresholds = np.union1d(genuine, hardest)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "TP": _share_up_to(genuine, thresholds),
            "TN": _share_up_to(hardest, thresholds),
        }
    )


def thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """At most `CURVE_POINTS` evenly spaced rows, with the first and the last among them."""
    rows = np.linspace(0, len(curve) - 1, CURVE_POINTS).round().astype(int)
    return curve.iloc[np.unique(rows)]


def interval(hits: np.ndarray, weights: np.ndarray, people: np.ndarray, probes: int) -> tuple[float, float]:
    """Wilson's 95% interval for the rate of hits, with as many independent trials as these are worth.

    One person's trials succeed or fail together, and splits use a probe again. So the count is the one that
    would give the variance seen between people, and never more than the number of different probes.
    """
    weights = weights / weights.sum()
    rate = float(np.clip(weights @ hits, 0, 1))
    residuals = np.bincount(people, weights=weights * (hits - rate))
    variance = (residuals**2).sum() * len(residuals) / max(1, len(residuals) - 1)
    if variance <= NO_VARIANCE:
        return _wilson(rate, probes)
    return _wilson(rate, min(probes, rate * (1 - rate) / variance))


def _wilson(rate: float, trials: float) -> tuple[float, float]:
    spread = Z_95**2 / trials
    centre = rate + spread / 2
    reach = np.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    low = max(0.0, (centre - reach) / (1 + spread))
    high = min(1.0, (centre + reach) / (1 + spread))
    return 100 * low, 100 * high


def _share_up_to(ascending: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    if len(ascending) == 0:
        return np.full(len(thresholds), np.nan)
    return 100 * ascending.searchsorted(thresholds, "right") / len(ascending)
