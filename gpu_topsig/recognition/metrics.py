"""Rates, curves and intervals from distances. Rates are in per cent."""

import numpy as np
import pandas as pd

Z_95 = 1.959963984540054
CURVE_POINTS = 500


def ranks_and_winners(distances: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From distances (probe, class): the truth's rank, and the nearest class. The truth loses every tie."""
    probes = np.arange(len(truths))
    rivals = distances <= distances[probes, truths, None]
    rivals[probes, truths] = False
    nearest = distances == distances.min(axis=1, keepdims=True)
    return 1 + rivals.sum(axis=1), np.where(rivals.any(axis=1), (rivals & nearest).argmax(axis=1), truths)


def average_precisions(distances: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """For each probe, the mean over its relevant entries of the precision among all that are as near."""
    found = np.empty(len(distances))
    for probe, (row, wanted) in enumerate(zip(distances, relevant, strict=True)):
        hits = np.sort(row[wanted])
        as_near = np.sort(row[row <= hits[-1]])
        found[probe] = (hits.searchsorted(hits, "right") / as_near.searchsorted(hits, "right")).sum() / len(hits)
    return found


def roc(genuine: np.ndarray, impostors: np.ndarray) -> pd.DataFrame:
    """The curve's corners: at each genuine distance, at the impostor's just below it, and at both ends."""
    genuine, impostors = np.sort(genuine), np.sort(impostors)
    below = impostors.searchsorted(genuine)
    thresholds = np.unique(np.concatenate([[-np.inf], genuine, impostors[below[below > 0] - 1], impostors[-1:]]))
    accepted = {"false_accept": _share_up_to(impostors, thresholds), "true_accept": _share_up_to(genuine, thresholds)}
    return pd.DataFrame({"threshold": thresholds, **accepted})


def equal_error_rate(curve: pd.DataFrame) -> float:
    """Where the ROC curve, drawn straight between its corners, has false accepts equal to false rejects."""
    false_accepts = curve["false_accept"].to_numpy()
    return float(np.interp(100, false_accepts + curve["true_accept"].to_numpy(), false_accepts))


def threshold_curves(genuine: np.ndarray, impostors: np.ndarray, sampling: float = 1) -> pd.DataFrame:
    """Where the impostors are a sample, the same share of the hardest stands for them."""
    genuine, hardest = np.sort(genuine), np.sort(impostors)[: max(1, round(len(genuine) * sampling))]
    thresholds = np.union1d(genuine, hardest)
    shares = {"TP": _share_up_to(genuine, thresholds), "TN": _share_up_to(hardest, thresholds)}
    return pd.DataFrame({"threshold": thresholds, **shares})


def thinned(curve: pd.DataFrame) -> pd.DataFrame:
    """Evenly spaced rows, the first and last among them."""
    return curve.iloc[np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).round().astype(int))]


def interval(hits: np.ndarray, weights: np.ndarray, people: np.ndarray, probes: int) -> tuple[float, float]:
    """Wilson's 95% interval, for as many independent trials as these are worth.

    One person's trials succeed or fail together, and splits use a probe again, so the count is the one that
    would give the variance seen between people, and never more than the number of different probes.
    """
    weights = weights / weights.sum()
    rate = float(np.clip(weights @ hits, 0, 1))
    residuals = np.bincount(people, weights * (hits - rate))
    variance = (residuals**2).sum() * len(residuals) / max(1, len(residuals) - 1)
    count = min(probes, rate * (1 - rate) / variance) if variance > 1e-20 else probes
    spread = Z_95**2 / count
    centre, reach = rate + spread / 2, np.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
    return 100 * max(0.0, (centre - reach) / (1 + spread)), 100 * min(1.0, (centre + reach) / (1 + spread))


def _share_up_to(ascending: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    if len(ascending) == 0:
        return np.full(len(thresholds), np.nan)
    return 100 * ascending.searchsorted(thresholds, "right") / len(ascending)
