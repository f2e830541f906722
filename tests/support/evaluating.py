"""Labels, protocols and a spying matcher that the tests of evaluation share."""

from typing import ClassVar

import numpy as np
import pandas as pd

from gpu_topsig.gait.matchers.signatures import Angle
from gpu_topsig.recognition.scoring import evaluate
from tests.support.recognition_data import collection, labelled, numbered

WALKS = labelled(subject=numbered(8), take=numbered(4, 2))
FIRST_TWO = {"gallery": {"take": ["01", "02"]}}
ACTIONS = labelled(action=["jack", "pjump", "skip", "run", "walk", "wave1", "wave2", "bend"], subject=list("abcdefghi"))


def casia_b(subjects, views):
    takes = [("nm", 6), ("bg", 2), ("cl", 2)]
    return pd.concat(labelled(subject=subjects, condition=[c], take=numbered(n, 2), view=views) for c, n in takes)


class Spy(Angle):
    """Its signatures are their own row numbers. It logs what it was fitted on, enrolled and asked."""

    learns = True
    log: ClassVar[list] = []

    def fit(self, training, classes):
        self.learned = training["vectors"][:, 0, 0, 0]

    def enrol(self, gallery, classes, nearest):
        self.enrolled = gallery["vectors"][:, 0, 0, 0]
        return super().enrol(gallery, classes, nearest)

    def score(self, gallery, probes):
        self.log.append((self.learned, self.enrolled, probes["vectors"][:, 0, 0, 0]))
        return super().score(gallery, probes)


def spied(labels, protocol):
    """For each scoring: the labels of what was learned from, of the gallery, and of the probes."""
    Spy.log.clear()
    row_numbers = np.tile(np.arange(len(labels))[:, None, None, None], (8, 2, 2))
    evaluate(collection(labels, row_numbers), protocol, matcher=Spy)
    return [[labels.iloc[rows] for rows in entry] for entry in Spy.log]
