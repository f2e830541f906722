"""Evaluations to draw."""

import numpy as np
import pandas as pd

from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.scoring import evaluate


def evaluated(subjects, protocol="casia-c", conditions=("fn", "fb"), views=("090",), takes=("00", "01", "02", "03")):
    """Noisy signatures, so that some probes are missed."""
    rng = np.random.default_rng(0)
    names = ["subject", "condition", "take", "view"]
    labels = pd.MultiIndex.from_product([subjects, conditions, takes, views], names=names).to_frame(index=False)
    labels.index = labels.agg("/".join, axis=1)
    means = rng.uniform(9, 10.5, (len(subjects), 8, 2, 48))[pd.factorize(labels["subject"])[0]]
    return evaluate(Collection.from_arrays({"signature": rng.poisson(means)}, labels), protocol, device="cpu")
