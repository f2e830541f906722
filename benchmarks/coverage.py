"""python -m benchmarks.coverage: how often the intervals hold the truth, and how often the paired test is wrong.

A study is a table of trials, as an evaluation has. A model draws one for each of two matchers, on the same probes.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from typing import Annotated, TypeAlias

import numpy as np
import pandas as pd
import typer
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import norm

from gpu_topsig.recognition.compare.comparison import differences_between
from gpu_topsig.recognition.evaluate.metrics import LEVEL, rank_1_interval
from gpu_topsig.recognition.evaluate.open_set import OpenSet
from gpu_topsig.recognition.search.margins import margins, stranger_margins

PEOPLE = (3, 5, 8, 12, 30, 100)
TAKES = 6
ACTIONS = 6
OPEN_SETS = [(10, 0.1), (30, 0.1), (30, 0.01), (100, 0.01), (300, 0.01)]  # people, and the share of strangers

Model: TypeAlias = Callable[[np.random.Generator, int], list[pd.DataFrame]]
Skill: TypeAlias = tuple[float, float]  # a matcher's rate, and the standard deviation of people's log odds


def by_chance(
    rng: np.random.Generator, people: int, skills: list[Skill], probes: int | None, splits: int
) -> list[pd.DataFrame]:
    """Each person has a chance of a hit. With None for `probes`, their numbers are log-normal about 7.

    Each split uses every probe again, and four times in five it ends as it did in the first.
    """
    counts = np.full(people, probes) if probes else np.ceil(rng.lognormal(2, 1, people)).astype(int)
    persons = np.arange(people).repeat(counts)
    asked = {"sequence": np.tile(np.arange(len(persons)), splits), "person": np.tile(persons, splits)}
    studies = []
    for rate, spread in skills:
        chances = expit(_median_log_odds(rate, spread) + spread * rng.normal(size=people))
        hits = rng.random((splits, len(persons))) < chances[persons]
        hits = np.where(rng.random(hits.shape) < 0.8, hits[0], hits).ravel()
        studies.append(pd.DataFrame(asked | {"truth": -1, "winner": -1, "rank": 2 - hits}))
    return studies


def look_alikes(rng: np.random.Generator, people: int, features: int, noises: list[float]) -> list[pd.DataFrame]:
    """People are points, who share a gallery. Each take is enrolled in turn, and the nearest wins."""
    persons, takes = np.divmod(np.arange(people * TAKES), TAKES)
    studies = []
    for noise in noises:
        scatter = noise * rng.lognormal(0, 0.3, (people, 1))[persons]
        vectors = rng.normal(size=(people, features))[persons] + scatter * rng.normal(size=(len(persons), features))
        studies.append(_nearest(vectors, persons, persons, [takes == take for take in range(TAKES)]))
    return studies


def actions(rng: np.random.Generator, people: int, noises: list[float]) -> list[pd.DataFrame]:
    """Each person does every action twice, in a style of their own, and is left out of the gallery in turn."""
    persons, performances = np.divmod(np.arange(people * ACTIONS * 2), ACTIONS * 2)
    truths = performances // 2
    studies = []
    for noise in noises:
        styles = rng.normal(size=(people, 1, ACTIONS)) + rng.normal(size=(people, ACTIONS, ACTIONS))
        vectors = np.eye(ACTIONS)[truths] + noise * (styles[persons, truths] + rng.normal(size=(len(truths), ACTIONS)))
        studies.append(_nearest(vectors, persons, truths, [persons != person for person in range(people)]))
    return studies


def watchlist(rng: np.random.Generator, people: int, features: int, noise: float, probes: int) -> pd.DataFrame:
    """People are points, some steadier than others. Each is enrolled once, and plays a stranger too."""
    persons = np.arange(people).repeat(probes)
    centres, scatter = rng.normal(size=(people, features)), noise * rng.lognormal(0, 0.3, (people, 1))
    gallery = centres + scatter * rng.normal(size=centres.shape)
    distances = cdist(centres[persons] + scatter[persons] * rng.normal(size=(len(persons), features)), gallery)
    winners = distances.argmin(axis=1)
    asked = {"sequence": np.arange(len(persons)), "person": persons, "truth": persons}
    answers = {"predicted": winners, "rank": 1 + (winners != persons), "margin": margins(distances)}
    return pd.DataFrame(asked | answers | {"stranger_margin": stranger_margins(distances, persons)})


def models() -> Iterator[tuple[str, Model, bool]]:
    """Each model after its family, and whether its two matchers are equally good."""
    pairs = [
        [(0.5, 1), (0.5, 2)],
        [(0.8, 0), (0.8, 0)],
        [(0.9, 2), (0.9, 0)],
        [(0.95, 3), (0.95, 1)],
        [(0.7, 2), (0.95, 2)],
        [(0.9, 3), (0.99, 0)],
    ]
    for skills, (probes, splits) in product(pairs, [(2, 15), (20, 1), (None, 1)]):
        yield "chances", partial(by_chance, skills=skills, probes=probes, splits=splits), skills[0][0] == skills[1][0]
    for features, noises in [(2, [0.03, 0.03]), (2, [0.1, 0.1]), (8, [0.3, 0.3]), (8, [0.6, 0.3]), (32, [1.0, 1.0])]:
        yield "look-alikes", partial(look_alikes, features=features, noises=noises), noises[0] == noises[1]
    for noises in [[0.15, 0.15], [0.3, 0.3], [0.3, 0.15]]:
        yield "actions", partial(actions, noises=noises), noises[0] == noises[1]


def open_set_models() -> Iterator[Callable[..., pd.DataFrame]]:
    """From people who often look alike, to people who differ in many ways."""
    for (features, noise), probes in product([(4, 0.15), (8, 0.3), (32, 0.5), (32, 0.8)], (4, 20)):
        yield partial(watchlist, features=features, noise=noise, probes=probes)


def measure(model: Model, people: int, studies: int) -> dict[str, float]:
    """In per cent of the studies. A matcher's true rate is the share of all their trials that it hit."""
    rng = np.random.default_rng([2, people])
    drawn = [model(rng, people) for _ in range(studies)]
    truths = [100 * np.mean(pd.concat(trials)["rank"] == 1) for trials in zip(*drawn, strict=True)]
    lows, highs = np.array([[rank_1_interval(trials) for trials in study] for study in drawn]).transpose(2, 0, 1)
    tests = [differences_between(first, [second], "rank_1")[0] for first, second in drawn]
    return {
        "rate held": 100 * ((lows <= truths) & (truths <= highs)).mean(axis=0).min(),
        "difference held": 100 * float(np.mean([one.low <= truths[1] - truths[0] <= one.high for one in tests])),
        "significant": 100 * float(np.mean([one.p <= LEVEL for one in tests])),
    }


def measure_open_set(model: Callable[..., pd.DataFrame], people: int, share: float, studies: int) -> float:
    """The per cent of studies whose interval held the true open-set rate, which is that of all their trials."""
    rng = np.random.default_rng([3, people])
    drawn = [model(rng, people) for _ in range(studies)]
    pooled = pd.concat(drawn)
    truth = 100 * np.mean((pooled["rank"] == 1) & (pooled["margin"] > pooled["stranger_margin"].quantile(1 - share)))
    found = [OpenSet(trials).rate(share) for trials in drawn]
    return 100 * float(np.mean([one["low"] <= truth <= one["high"] for one in found]))


def main(studies: Annotated[int, typer.Option(help="How many to draw for each model and size.")] = 500) -> None:
    """Print each model's figures, and then the worst and the mean for each number of people."""
    rows = []
    for people, (family, model, are_equal) in product(PEOPLE, models()):
        found = measure(model, people, studies)
        print(people, family, getattr(model, "keywords", ""), {name: f"{value:.1f}" for name, value in found.items()})
        rows.append(found | {"people": people, "false findings": found["significant"] if are_equal else np.nan})
    shown = {"rate held": ["min", "mean"], "difference held": ["min", "mean"], "false findings": ["max", "mean"]}
    print(pd.DataFrame(rows).groupby("people").agg(shown).round(1).to_string())
    for people, share in OPEN_SETS:
        held = [measure_open_set(model, people, share, studies) for model in open_set_models()]
        print(f"{people} people, {share:.0%} of strangers: open-set rate held {min(held):.1f} ({np.mean(held):.1f})")


@cache
def _median_log_odds(rate: float, spread: float) -> float:
    return float(brentq(lambda median: norm.expect(lambda z: expit(median + spread * z)) - rate, -20, 20))


def _nearest(vectors: np.ndarray, persons: np.ndarray, truths: np.ndarray, galleries: list[np.ndarray]) -> pd.DataFrame:
    """Probe each gallery with all the other vectors."""
    probes = np.concatenate([np.flatnonzero(~gallery) for gallery in galleries])
    nearest = [np.flatnonzero(one)[cdist(vectors[~one], vectors[one]).argmin(axis=1)] for one in galleries]
    winners = np.concatenate(nearest)
    asked = {"sequence": probes, "person": persons[probes], "truth": truths[probes]}
    answers = {"winner": winners, "predicted": truths[winners], "rank": 1 + (truths[winners] != truths[probes])}
    return pd.DataFrame(asked | answers)


if __name__ == "__main__":
    typer.run(main)
