"""python -m benchmarks.accuracy --data FOLDER: every method on the same splits, written to docs/accuracy.md."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scipy.io import loadmat
from sklearn.utils.parallel import Parallel, delayed

import gpu_topsig as ts
from gpu_topsig.gait.parameters import PARTS
from gpu_topsig.methods.registry import method_named
from gpu_topsig.methods.settings import describe
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluation import ALL, Evaluation
from gpu_topsig.recognition.matchers import matchers_for
from gpu_topsig.recognition.protocols import ProtocolChoice, load_protocol
from gpu_topsig.recognition.scoring import evaluate

HERE = Path(__file__).parent
INPUTS = {"casia-c": "casia-c", "weizmann": "weizmann/classification_masks.mat"}
PUBLISHED = "casia-b-published/GaitSignatures.mat"
OURS = ("angle", "cosine", "learned")
THEIRS = matchers_for(method_named("masks"))

CASIA_C = {"fn": "normal", "fs": "slow", "fq": "fast", "fb": "bag", ALL: "all"}
HALVES = {"001-015": {"to": 15}, "016 on": {"from": 16}}
CASIA_B = {"bg": "bag", "cl": "coat", "nm": "normal"}
WEIZMANN = {f"{size}-{8 - size}": f"{size}-{8 - size}" for size in range(1, 8)}
# As printed in Tables 5, 6 and 7 of the paper on periodic motion.
PRINTED_CASIA_B = {
    ("casia-b-normal", "cosine"): (80.5, 81.7, 92.4),
    ("casia-b-normal", "angle"): (84.2, 87.6, 94.1),
    ("casia-b-mixed", "angle"): (92.3, 94.3, 94.7),
}
PRINTED_WEIZMANN = (74.6, 82.1, 85.7, 86.8, 88.9, 90.1, 90.1)


@dataclass(frozen=True)
class Entrant:
    matcher: str
    part: str

    def __str__(self) -> str:
        return f"`{self.matcher}`, {self.part}"


Summaries = Mapping[Entrant, pd.DataFrame]


def main(
    data: Annotated[Path, typer.Option(envvar="TOPSIG_DATA", help="Holds casia-c, weizmann and casia-b-published.")],
    output: Annotated[Path, typer.Option(help="The page to write.")] = HERE.parent / "docs/accuracy.md",
    workers: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
) -> None:
    """Compare the signature with the methods that use no topology."""
    if missing := [name for name in (*INPUTS.values(), PUBLISHED) if not (data / name).exists()]:
        raise typer.BadParameter(f"{data} lacks {', '.join(missing)}.")
    with TemporaryDirectory() as work:
        casia, weizmann = (compare(data / path, name, Path(work, name), workers) for name, path in INPUTS.items())
        halves = separate_halves(Path(work, "casia-c"))
    output.write_text(page(casia, halves, weizmann, published_signatures(data / PUBLISHED)), "utf-8")
    print(f"Wrote {output}")


def compare(source: Path, protocol: str, work: Path, workers: int | None) -> dict[Entrant, Evaluation]:
    """Sweep a data set, and score every entrant on what must be the very same trials."""
    ts.ingest(source, work / "masks.zarr", workers=workers)
    ts.run(work / "masks.zarr", work / "gait.zarr", part=list(PARTS), device="cpu", workers=workers)
    entrants = [Entrant(matcher, part) for matcher in (*OURS, *THEIRS) for part in PARTS]
    found = Parallel(workers or -1, verbose=10)(delayed(_score)(entrant, protocol, work) for entrant in entrants)
    trials = [set(zip(one.trials["split"], one.trials["sequence"], strict=True)) for one in found]
    if unlike := [str(entrant) for entrant, own in zip(entrants, trials, strict=True) if own != trials[0]]:
        raise RuntimeError(f"{'; '.join(unlike)} met other trials than {entrants[0]}.")
    return dict(zip(entrants, found, strict=True))


def _score(entrant: Entrant, protocol: ProtocolChoice, work: Path) -> Evaluation:
    part = {"part": entrant.part}
    store, choice = ("gait.zarr", part) if entrant.matcher in OURS else ("masks.zarr", {"options": part})
    return ts.open_store(work / store).evaluate(protocol, matcher=entrant.matcher, device="cpu", **choice)


def separate_halves(work: Path) -> str:
    """The matchers that learn, fitted on subjects who are not even enrolled."""
    rows = []
    for entrant, (fitted, probed) in product(
        (Entrant("learned", "body"), Entrant("gei-learned", "body")), permutations(HALVES)
    ):
        protocol = load_protocol("casia-c", train={"subject": HALVES[fitted]}, select={"subject": HALVES[probed]})
        found = _score(entrant, protocol, work).summary().loc[list(CASIA_C), "rank_1"]
        rows.append([f"{entrant}, fitted on {fitted}", *(f"{rate:.1f}" for rate in found)])
    return table(["method", *CASIA_C.values()], rows)


def published_signatures(path: Path) -> Collection:
    """The authors' vectors. Each subject has ten rows: two with a bag, two in a coat and six normal."""
    arrays = loadmat(path, simplify_cells=True)["GaitSignatures"]
    subjects = range(1, len(arrays.pop("Labels")) // 10 + 1)
    walks = [(kind, f"{take + 1:02}") for kind, count in (("bg", 2), ("cl", 2), ("nm", 6)) for take in range(count)]
    rows = [(f"{subject:03}", *walk, "090") for subject in subjects for walk in walks]
    signatures = np.stack(list(arrays.values()), axis=1).reshape(len(rows), 8, 2, -1).astype(np.int32)
    labels = pd.DataFrame(rows, columns=["subject", "condition", "take", "view"])
    return Collection.from_arrays({"signature": signatures}, labels, part="legs")


def page(
    casia: Mapping[Entrant, Evaluation], halves: str, weizmann: Mapping[Entrant, Evaluation], published: Collection
) -> str:
    people, actions = ({entrant: one.summary() for entrant, one in found.items()} for found in (casia, weizmann))
    first = next(iter(casia.values()))
    printed = ["The paper's Table 7", *(f"{rate:.1f}" for rate in PRINTED_WEIZMANN)]
    counts = first.summary().loc[list(CASIA_C), "probes"].map("{:,}".format)
    return Template((HERE / "accuracy.template").read_text("utf-8")).substitute(
        settings=table(["matcher", "options"], ([f"`{n}`", f"`{_defaults(n)}`"] for n in THEIRS), align="---"),
        casia_subjects=first.classes,
        casia_remarks=" ".join(first.remarks()),
        casia=rates(people, CASIA_C, ["Probes", *counts]),
        casia_halves=halves,
        casia_verdict=verdict(people, CASIA_C),
        weizmann_sequences=next(iter(weizmann.values())).trials["sequence"].nunique(),
        weizmann=rates(actions, WEIZMANN, printed),
        weizmann_verdict=verdict(actions, WEIZMANN),
        published=table(["protocol", "matcher", *CASIA_B.values()], _reproduced(published)),
    )


def rates(summaries: Summaries, columns: Mapping[str, str], last_row: Sequence[str]) -> str:
    """Rank 1, with each column's best in bold. The interval is for all trials together."""
    shown = _rank_1(summaries, columns)
    rows = []
    for entrant, summary in summaries.items():
        cells = [f"**{r:.1f}**" if r == shown[name].max() else f"{r:.1f}" for name, r in shown.loc[entrant].items()]
        interval = ["{low:.1f} to {high:.1f}".format_map(summary.loc[ALL])] * (ALL in columns)
        rows.append([str(entrant), *cells, *interval])
    return table(["method", *columns.values(), *["95% interval"] * (ALL in columns)], [*rows, last_row])


def verdict(summaries: Summaries, columns: Mapping[str, str]) -> str:
    """Where the best signature is behind, level with and ahead of the best of the rest."""
    shown = _rank_1(summaries, columns).rename(columns=columns)
    ours = np.array([entrant.matcher in OURS for entrant in shown.index])
    leads = shown[ours].max() - shown[~ours].max()
    cases = {"behind": leads[leads < 0], "level": leads[leads == 0], "ahead": leads[leads > 0]}
    listed = {case: [f"{n} ({lead:+.1f})" if lead else n for n, lead in found.items()] for case, found in cases.items()}
    clauses = "; ".join(f"{case} in {', '.join(names)}" for case, names in listed.items() if names)
    return f"Against the best comparison method in each column, the best signature is {clauses}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "---:") -> str:
    lines = [header, ["---", *[align] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join([*line, *[''] * (len(header) - len(line))])} |" for line in lines)


def _rank_1(summaries: Summaries, columns: Iterable[str]) -> pd.DataFrame:
    """Rounded as they are printed, so that what looks level counts as level."""
    rows = [summary.loc[list(columns), "rank_1"] for summary in summaries.values()]
    return pd.DataFrame(rows, list(summaries)).map(lambda rate: round(float(rate), 1))


def _reproduced(published: Collection) -> Iterable[list[str]]:
    for (protocol, matcher), printed in PRINTED_CASIA_B.items():
        found = evaluate(published, protocol, matcher=matcher, device="cpu")
        cells = [f"{found.rank(condition=name):.1f} ({rate})" for name, rate in zip(CASIA_B, printed, strict=True)]
        yield [f"`{protocol}`", f"`{matcher}`", *cells]


def _defaults(matcher: str) -> str:
    return describe(THEIRS[matcher].Options().settings(without=["part"]))


if __name__ == "__main__":
    typer.run(main)
