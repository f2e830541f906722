"""Puts trials in order of how badly they went, and finds the one that a user names."""

from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError

# A probe's id, a row of trials, that row's label in the index, or None for the worst miss.
TrialChoice: TypeAlias = str | int | pd.Series | None


def worst_first(trials: pd.DataFrame) -> pd.DataFrame:
    """By the truth's rank, and then by how much nearer the winner was."""
    margins = trials["distance"] - trials["winner_distance"]
    return trials.iloc[np.lexsort([-margins.to_numpy(), -trials["rank"].to_numpy()])]


def misses_among(trials: pd.DataFrame) -> pd.DataFrame:
    """Each missed probe's worst trial, with how many of its trials were missed, and how many it had."""
    wrong = trials[trials["rank"] > 1]
    worst = worst_first(wrong).drop_duplicates("sequence")
    missed = worst["sequence"].map(wrong["sequence"].value_counts())
    tried = worst["sequence"].map(trials["sequence"].value_counts())
    return worst.assign(missed=missed.astype(int), trials=tried.astype(int))


def chosen_trial(trials: pd.DataFrame, choice: TrialChoice) -> pd.Series:
    """The row of trials that a user means. A probe's id stands for its worst trial."""
    if choice is None:
        wrong = trials[trials["rank"] > 1]
        if wrong.empty:
            raise InputError(f"No trial was missed. Name a probe to explain, such as {trials['sequence'].iloc[0]!r}.")
        return worst_first(wrong).iloc[0]
    if isinstance(choice, str):
        found = trials[trials["sequence"] == choice]
    elif isinstance(choice, Integral):
        found = trials[trials.index == choice]
    elif isinstance(choice, pd.Series) and {"sequence", "split"} <= set(choice.index):
        found = trials[(trials["sequence"] == choice["sequence"]) & (trials["split"] == choice["split"])]
        choice = choice["sequence"]
    else:
        raise InputError("Name one trial: by its probe's id, or by a row of `trials` or `misses()`, such as .iloc[0].")
    if found.empty:
        raise InputError(f"There is no such trial of {choice!r}. One probe is {trials['sequence'].iloc[0]!r}.")
    return worst_first(found).iloc[0]
