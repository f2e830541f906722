"""python -m benchmarks.strangers --data FOLDER: how many strangers `identify` lets in, and how many people it names."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd
import typer

import gpu_topsig as ts
from benchmarks.accuracy import CASIA_B, CASIA_C, FIRST_UNSEEN

CLIP_FRAMES = 28
CASIA_B_WALKS = {"condition": "nm", "take": ["01", "02"]}
CASIA_C_WALKS = {"condition": "fn", "take": ["00", "01"]}


def main(
    data: Annotated[Path, typer.Option(envvar="TOPSIG_DATA", help="Holds casia-b-side and casia-c.")],
    draws: Annotated[int, typer.Option(help="How many galleries to draw.")] = 20,
) -> None:
    """Enrol people at random from two walks each, and identify every other walk."""
    side = data / "casia-b-side"
    answers = partial(_answers, draws)

    def middle_clip(id: str) -> np.ndarray:
        frames = np.load(side / f"{id}.npy")
        return frames[max(0, len(frames) - CLIP_FRAMES) // 2 :][:CLIP_FRAMES]

    with TemporaryDirectory() as work:
        walks = _swept(side, Path(work, "walks"))
        whole = answers(walks, CASIA_B_WALKS, people=60, strangers=0.01)
        on_casia_b = {
            "whole walks": whole,
            f"the same, for probes from {FIRST_UNSEEN}": whole[whole["subject"] >= FIRST_UNSEEN],
            "clips as probes": answers(walks, CASIA_B_WALKS, 60, 0.01, as_probe=middle_clip),
            "clips on both sides": answers(_swept(side, Path(work, "clips"), CLIP_FRAMES), CASIA_B_WALKS, 60, 0.01),
            "learned from 30 others": answers(walks, CASIA_B_WALKS, 60, 0.01, learned_from=30),
        }
        on_casia_c = {"CASIA-C": answers(_swept(data / "casia-c", Path(work, "c")), CASIA_C_WALKS, 20, 0.05)}
    for rows, conditions in (on_casia_b, CASIA_B), (on_casia_c, CASIA_C):
        print(pd.DataFrame({name: _rates(table, conditions) for name, table in rows.items()}).T.round(1).to_string())


def _swept(source: Path, store: Path, clip_frames: int | None = None) -> ts.SignatureStore:
    ts.run(source, store, clip_frames=clip_frames, progress=False)
    return ts.open_store(store)


def _answers(
    draws: int,
    store: ts.SignatureStore,
    walks: dict[str, object],
    people: int,
    strangers: float,
    learned_from: int = 0,
    as_probe: Callable[[str], str | np.ndarray] = str,
) -> pd.DataFrame:
    """Every draw's probes, with their labels, whether they are of someone enrolled, and the name that they got."""
    table = store.table({"status": "ok", "subject": {"except": "005"}} if "nm" in walks.values() else {"status": "ok"})
    rng = np.random.default_rng(0)
    tables = []
    for _ in range(draws):
        enrolled, trained, _rest = np.split(rng.permutation(table["subject"].unique()), [people, people + learned_from])
        gallery = walks | {"subject": list(enrolled)}
        matcher = store.fit(where={"subject": list(trained)}) if learned_from else None
        probes = table[~table.index.isin(store.table(gallery).index) & ~table["subject"].isin(trained)]
        found = store.identify(list(map(as_probe, probes.index)), where=gallery, strangers=strangers, matcher=matcher)
        tables.append(probes.assign(enrolled=probes["subject"].isin(enrolled), name=found["subject"].to_numpy()))
    return pd.concat(tables)


def _rates(answers: pd.DataFrame, conditions: dict[str, str]) -> pd.Series:
    strangers, known = answers[~answers["enrolled"]], answers[answers["enrolled"]]
    accepted = strangers["name"].notna()
    is_normal = strangers["condition"] == next(iter(conditions))
    named = (known["name"] == known["subject"]).groupby(known["condition"]).mean()[list(conditions)].rename(conditions)
    return 100 * pd.Series({"strangers": accepted.mean(), "normal strangers": accepted[is_normal].mean(), **named})


if __name__ == "__main__":
    typer.run(main)
