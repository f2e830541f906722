"""How a stale chunk is seen, whose own checksum is valid: each row's values have hashes in another file."""

import math
from typing import Any

import numpy as np
import xxhash

from gpu_topsig.methods.base import Variable

ROW_HASHES = "row_hashes"


def row_hashes_variable(arrays: int) -> Variable:
    """The array that holds the hashes of so many others."""
    return Variable(np.uint64, "A hash of this row of each array, in the order of their names.", {"hashed": arrays})


def hash_rows(values: np.ndarray, variable: Variable) -> np.ndarray:
    """A hash of each row, as Zarr holds it."""
    if variable.ragged:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, values), np.uint64, len(values))
    if variable.dtype is str:
        texts = values.ravel().tolist()
        hashes = {text: xxhash.xxh3_64_intdigest(text.encode()) for text in set(texts)}
        of_texts = np.fromiter(map(hashes.get, texts), np.uint64, len(texts))
        return of_texts.reshape(len(values), math.prod(variable.shape)).sum(axis=1)
    rows: Any = np.ascontiguousarray(values, variable.dtype).reshape(len(values), math.prod(variable.shape))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(values))
