"""Lays sequences out in a plane by t-SNE, so that those which a matcher finds near lie together."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gpu_topsig.backend.threads import thread_count
from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.search.neighbours import nearest_among, require_few_enough
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

MAX_SEQUENCES = 20_000
MIN_SEQUENCES = 3
PERPLEXITY = 30  # about how many neighbours each sequence keeps near it
SMALL_SHARE = 4  # in a small collection, it keeps one sequence in so many
MANY = 3_000  # sequences, from which a grid is quicker than a tree
TREE_STEPS = 750
COARSENESS = 0.8  # t-SNE lumps far points together. This is the most that scikit-learn calls harmless
GRID_STEPS = 375  # its steps are longer
GRID_SPACING = 1.75  # in the map's units
MIN_GRID = 20  # cells a side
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
        neighbours, distances = nearest_among(collection, distance, rows, int(3 * perplexity) + 2)
    x, y = _lay_out(neighbours, _scaled(distances), perplexity, seed).T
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


def _scaled(distances: np.ndarray) -> np.ndarray:
    """From 0 to 1, since a matcher's distances may have any range."""
    finite = distances[np.isfinite(distances)].astype(float)
    lowest = finite.min(initial=0)
    return ((distances - lowest) / (finite.max(initial=0) - lowest or 1)).clip(0, 1)


def _lay_out(neighbours: np.ndarray, distances: np.ndarray, perplexity: float, seed: int) -> np.ndarray:
    """The points (sequence, 2), turned so that they spread most from left to right."""
    from sklearn.decomposition import PCA

    is_large = len(neighbours) >= MANY and find_spec("openTSNE")  # it is not installed on ARM Linux
    return PCA().fit_transform((_on_a_grid if is_large else _by_a_tree)(neighbours, distances, perplexity, seed))


def _by_a_tree(neighbours: np.ndarray, distances: np.ndarray, perplexity: float, seed: int) -> np.ndarray:
    """Barnes and Hut's t-SNE, which suits any number of points, however few."""
    from sklearn.manifold import TSNE

    count, each = neighbours.shape
    graph = csr_array((distances.ravel(), neighbours.ravel(), np.arange(count + 1) * each), shape=(count, count))
    # scikit-learn's first phase pulls 12 times as hard. That suits thousands of points, and crushes a few into one.
    exaggeration = float(np.clip(count / 100, 1, 12))
    tsne = TSNE(
        perplexity=perplexity,
        early_exaggeration=exaggeration,
        learning_rate=count / exaggeration / 4,  # its own rule, without the floor that flings a few apart
        max_iter=TREE_STEPS,
        angle=COARSENESS,
        metric="precomputed",
        init="random",
        random_state=seed,
    )
    return tsne.fit_transform(graph)


def _on_a_grid(neighbours: np.ndarray, distances: np.ndarray, perplexity: float, seed: int) -> np.ndarray:
    """t-SNE that interpolates its forces, which is several times quicker for thousands of points."""
    from openTSNE import TSNE
    from openTSNE.affinity import PerplexityBasedNN
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    others = PrecomputedNeighbors(neighbours[:, 1:], distances[:, 1:])
    tsne = TSNE(
        early_exaggeration_iter=GRID_STEPS // 3,
        n_iter=GRID_STEPS - GRID_STEPS // 3,
        negative_gradient_method="fft",
        ints_in_interval=GRID_SPACING,
        min_num_intervals=MIN_GRID,
        initialization="random",
        n_jobs=thread_count(),
        random_state=seed,
    )
    return np.array(tsne.fit(affinities=PerplexityBasedNN(perplexity=perplexity, knn_index=others)))
