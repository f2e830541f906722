"""The end of the paper's step 3: a stack's 3 x 3 sub-volumes, each filtered along time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpu_topsig.methods.base import Context
from gpu_topsig.volume.filtrations import Filtrations, filter_in_batches
from gpu_topsig.volume.projection import rasterise


def filter_subvolumes(stacks: Sequence[np.ndarray], context: Context) -> Filtrations:
    """A filtration for each stack, and within it for each of the nine sub-volumes."""
    # The fast engine has no plane across time. With time along the columns, "left" is that plane.
    turned = [part.transpose() for stack in stacks for part in subvolumes_of(stack)]
    return filter_in_batches(turned, ["left"], context)


def subvolumes_of(stack: np.ndarray) -> list[np.ndarray]:
    """The nine sub-volumes of a stack, from the top left in reading order, each cropped to what it holds."""
    _, height, width = stack.shape
    return [_cropped(stack[:, rows, columns]) for rows in _thirds(height) for columns in _thirds(width)]


def _thirds(length: int) -> list[slice]:
    """Three spans that share out a length. The first is as long as the last."""
    bounds = [(third * length + 1) // 3 for third in range(4)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _cropped(part: np.ndarray) -> np.ndarray:
    if not part.any():
        return np.zeros((1, 1, 1), bool)
    return rasterise(*np.nonzero(part))
