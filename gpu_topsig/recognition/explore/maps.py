"""Lays sequences out in a plane by t-SNE, so that those which a matcher finds near lie together."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.search.neighbours import nearest_among, require_few_enough
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

MAX_SEQUENCES = 20_000
MIN_SEQUENCES = 3
PERPLEXITY = 30  # about how many neighbours each sequence keeps near it
SMALL_SHARE = 4  # in a small collection, it keeps one sequence in so many
STEPS = 750
COARSENESS = 0.8  # t-SNE lumps far points together. This is the most that scikit-learn calls harmless
NOT_MAPPED = ("status", "reason")  # the same for every sequence that has a result


def map_table(
    collection: SequenceSet, matcher: Matcher, where: filters.Filter, perplexity: float | None, seed: int
) -> pd.DataFrame:
    """By id: the coordinates "x" and "y", then the labels and facts."""
    distance = require_distance(matcher)
    rows = filters.comparable_rows(collection, where, "this map")
    require_few_enough(distance, len(rows), MAX_SEQUENCES, "A map")
    perplexity = _checked_perplexity(perplexity, len(rows))
    with naming_incompatible(collection):
        # t-SNE looks at three times the perplexity and one more, and each sequence is in its own list.
        graph = _neighbour_graph(collection, distance, rows, int(3 * perplexity) + 2)
    x, y = _lay_out(graph, perplexity, seed).T
    table = collection.table.iloc[rows]
    table = table.drop(columns=[name for name in NOT_MAPPED if name in table and name not in collection.labels])
    table = table.rename(columns=label_columns(table, ["x", "y", "sequence"]))
    return pd.concat([pd.DataFrame({"x": x, "y": y}, table.index), table], axis=1)


def _checked_perplexity(perplexity: float | None, count: int) -> float:
    if count < MIN_SEQUENCES:
        raise InputError(f"A map needs {MIN_SEQUENCES} sequences or more, and has {count}.")
    if perplexity is None:
        return min(PERPLEXITY, max(1, count / SMALL_SHARE))
    if not 1 <= perplexity < count:
        raise InputError(f"The perplexity must be from 1 to {count - 1:,}, for {count:,} sequences, not {perplexity}.")
    return perplexity


def _neighbour_graph(collection: SequenceSet, matcher: DistanceMatcher, rows: np.ndarray, count: int) -> csr_array:
    """Each sequence's distances to itself and its nearest, scaled to 0..1, since a matcher's may have any range."""
    neighbours, distances = nearest_among(collection, matcher, rows, count)
    finite = distances[np.isfinite(distances)]
    lowest = finite.min(initial=0)
    scaled = ((distances - lowest) / (finite.max(initial=0) - lowest or 1)).clip(0, 1)
    starts = np.arange(len(rows) + 1) * neighbours.shape[1]
    return csr_array((scaled.ravel(), neighbours.ravel(), starts), shape=(len(rows), len(rows)))


def _lay_out(graph: csr_array, perplexity: float, seed: int) -> np.ndarray:
    """The points (sequence, 2), turned so that they spread most from left to right."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    # scikit-learn's first phase pulls 12 times as hard. That suits thousands of points, and crushes a few into one.
    exaggeration = float(np.clip(graph.shape[0] / 100, 1, 12))
    tsne = TSNE(
        perplexity=perplexity,
        early_exaggeration=exaggeration,
        learning_rate=graph.shape[0] / exaggeration / 4,  # its own rule, without the floor that flings a few apart
        max_iter=STEPS,
        angle=COARSENESS,
        metric="precomputed",
        init="random",
        random_state=seed,
    )
    return PCA().fit_transform(tsne.fit_transform(graph))
