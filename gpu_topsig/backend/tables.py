"""The table that tells a kernel about its jobs: a row of whole numbers for each.

A module names its table's fields once, as `START, FRAMES, ROWS, JOB_FIELDS = range(4)`, with the number of
fields last. It fills them in with `job_table`, and its kernel reads them by the same names:

    entry = tail(table, JOB_FIELDS * job)
    frames = entry[FRAMES]
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike


def job_table(fields: Mapping[int, ArrayLike]) -> np.ndarray:
    """The table (job, field), from each field's value for every job, or its one value for all of them.

    >>> START, FRAMES = range(2)
    >>> job_table({START: [0, 40], FRAMES: 30}).tolist()
    [[0, 30], [40, 30]]
    """
    table = np.empty((*np.broadcast(*fields.values()).shape, len(fields)), np.int64)
    for field, values in fields.items():
        table[..., field] = values
    return table.reshape(-1, len(fields))
