"""python -m benchmarks.accuracy --data FOLDER: every method on the same splits, written to docs/accuracy.md."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scipy.io import loadmat
from sklearn.neighbors import KNeighborsClassifier

import gpu_topsig as ts
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluate.protocols import ProtocolChoice, load_protocol
from gpu_topsig.recognition.evaluate.result import Evaluation
from gpu_topsig.recognition.matchers import matchers_for
from gpu_topsig.recognition.scoring import evaluate

HERE = Path(__file__).parent
INPUTS = {"casia-b": "casia-b-all", "casia-c": "casia-c", "weizmann": "weizmann/classification_masks.mat"}
PUBLISHED = "casia-b-published/GaitSignatures.mat"
BASELINES = matchers_for(method_named("masks"))

# Each table's groups of trials, with their headings.
CASIA_B = {"nm": "normal", "bg": "bag", "cl": "coat"}
CASIA_C = {"fn": "normal", "fs": "slow", "fq": "fast", "fb": "bag"}
WEIZMANN = {f"{size}-{8 - size}": f"{size}-{8 - size}" for size in range(1, 8)}
FIRST_UNSEEN = "075"  # no choice was made on this subject of CASIA-B, or on any later one

# As printed in Tables 5, 6 and 7 of the paper on periodic motion, and in OpenGait's model zoo.
PRINTED_CASIA_B = {
    ("casia-b-normal", "cosine"): (92.4, 80.5, 81.7),
    ("casia-b-normal", "angle"): (94.1, 84.2, 87.6),
    ("casia-b-mixed", "angle"): (94.7, 92.3, 94.3),
}
PRINTED_WEIZMANN = (74.6, 82.1, 85.7, 86.8, 88.9, 90.1, 90.1)
PRINTED_GAITBASE = (97.6, 94.0, 77.4)


@dataclass(frozen=True)
class Entrant:
    """A row of a table."""

    matcher: str
    part: str = "body"

    @property
    def is_baseline(self) -> bool:
        return self.matcher in BASELINES

    def __str__(self) -> str:
        return f"`{self.matcher}`" if self.part == "body" else f"`{self.matcher}`, {self.part}"


UNTRAINED = [Entrant("located"), Entrant("angle"), Entrant("angle", "legs"), Entrant("gradient"), Entrant("gei")]
LEARNED = [Entrant("learned"), Entrant("signature-learned"), Entrant("gradient-learned"), Entrant("gei-learned")]
CLASSIFIERS = [Entrant("pca-svm"), Entrant("hmm")]

Results = Mapping[Entrant, Evaluation]


def main(
    data: Annotated[Path, typer.Option(envvar="TOPSIG_DATA", help="Holds the data sets that the page lists.")],
    output: Annotated[Path, typer.Option(help="The page to write.")] = HERE.parent / "docs/accuracy.md",
) -> None:
    """Compare the signatures with the methods that use no topology."""
    missing = [name for name in (*INPUTS.values(), PUBLISHED) if not (data / name).exists()]
    if missing:
        raise typer.BadParameter(f"{data} lacks {', '.join(missing)}.")
    with TemporaryDirectory() as work:
        casia_b, casia_c, weizmann = (sweep(data / path, Path(work, name)) for name, path in INPUTS.items())
        sections = casia_b_sections(casia_b) | casia_c_section(casia_c) | weizmann_section(weizmann)
    sections["published"] = published_table(published_signatures(data / PUBLISHED))
    output.write_text(Template((HERE / "accuracy.template").read_text("utf-8")).substitute(sections), "utf-8")
    print(f"Wrote {output}")


def sweep(source: Path, work: Path) -> Path:
    """Fill a folder with a data set's masks and signatures."""
    ts.ingest(source, work / "masks.zarr")
    ts.run(work / "masks.zarr", work / "gait.zarr", part=["body", "legs"])
    return work


def compare(work: Path, protocol: ProtocolChoice, entrants: Sequence[Entrant]) -> Results:
    """Score every entrant on the very same trials."""
    rows = {str(entrant): {"matcher": entrant.matcher, "part": entrant.part} for entrant in entrants}
    found = ts.open_store(work / "gait.zarr").compare(rows, protocol)
    print(found, flush=True)
    return {entrant: found[str(entrant)] for entrant in entrants}


def casia_b_sections(work: Path) -> dict[str, str]:
    side = compare(work, "casia-b-normal", [UNTRAINED[0], Entrant("located", "legs"), *UNTRAINED[1:], *LEARNED])
    people = set(side[UNTRAINED[0]].trials["person"])
    unseen = [person for person in people if person >= FIRST_UNSEEN]
    on_all = rank_1(side, CASIA_B)
    on_unseen = rank_1({entrant: found.restrict(person=unseen) for entrant, found in side.items()}, CASIA_B)
    both = pd.concat([on_all, on_unseen.add_suffix(f", from {FIRST_UNSEEN}")], axis=1)
    across = rank_1(compare(work, "casia-b-cross-view", [Entrant("located"), *LEARNED]), CASIA_B)
    return {
        "side_subjects": str(len(people)),
        "side": rates(both, {"The paper's Table 5, legs": PRINTED_CASIA_B["casia-b-normal", "angle"]}),
        "side_verdict": verdict(on_all),
        "scikit_learn": scikit_learn_table(work),
        "across": rates(across, {"GaitBase, as published": PRINTED_GAITBASE}),
        "across_verdict": verdict(across),
    }


def scikit_learn_table(work: Path) -> str:
    """How a nearest-neighbour classifier does with the default matcher's distances, and with its features."""
    store = ts.open_store(work / "gait.zarr")
    features = store.features({"view": "090", "subject": {"except": "005"}}, part="body")
    distances = store.distances(list(features["sequence"].values), part="body").to_numpy()
    subject, condition, take = (features[label].values for label in ("subject", "condition", "take"))
    enrolled = (condition == "nm") & (take <= "04")
    given = {"distances": ("precomputed", distances[:, enrolled]), "features": ("euclidean", features.values)}
    rows = []
    for name, (metric, values) in given.items():
        model = KNeighborsClassifier(1, metric=metric).fit(values[enrolled], subject[enrolled])
        is_right = model.predict(values) == subject
        rows.append([f"`{name}`", *(f"{100 * is_right[~enrolled & (condition == one)].mean():.1f}" for one in CASIA_B)])
    return table(["given", *CASIA_B.values()], rows)


def casia_c_section(work: Path) -> dict[str, str]:
    one_walk = load_protocol("casia-c", split={"kind": "combinations", "label": "take", "choose": 1})
    found = compare(work, one_walk, UNTRAINED + LEARNED + CLASSIFIERS)
    shown = rank_1(found, CASIA_C)
    subjects = found[UNTRAINED[0]].classes
    return {"casia_c_subjects": str(subjects), "casia_c": rates(shown), "casia_c_verdict": verdict(shown)}


def weizmann_section(work: Path) -> dict[str, str]:
    shown = rank_1(compare(work, "weizmann", UNTRAINED + LEARNED + CLASSIFIERS), WEIZMANN)
    return {"weizmann": rates(shown, {"The paper's Table 7": PRINTED_WEIZMANN}), "weizmann_verdict": verdict(shown)}


def published_signatures(path: Path) -> Collection:
    """The authors' vectors. Each subject has ten rows: two with a bag, two in a coat and six normal."""
    arrays = loadmat(path, simplify_cells=True)["GaitSignatures"]
    subjects = range(1, len(arrays.pop("Labels")) // 10 + 1)
    walks = [(kind, f"{take + 1:02}") for kind, count in (("bg", 2), ("cl", 2), ("nm", 6)) for take in range(count)]
    rows = [(f"{subject:03}", *walk, "090") for subject in subjects for walk in walks]
    signatures = np.stack(list(arrays.values()), axis=1).reshape(len(rows), 8, 2, -1).astype(np.int32)
    labels = pd.DataFrame(rows, columns=["subject", "condition", "take", "view"])
    return Collection.from_arrays({"signature": signatures}, labels, part="legs")


def published_table(published: Collection) -> str:
    rows = []
    for (protocol, matcher), printed in PRINTED_CASIA_B.items():
        found = evaluate(published, protocol, matcher=matcher)
        cells = [f"{found.rank(condition=name):.1f} ({rate})" for name, rate in zip(CASIA_B, printed, strict=True)]
        rows.append([f"`{protocol}`", f"`{matcher}`", *cells])
    return table(["protocol", "matcher", *CASIA_B.values()], rows)


def rank_1(results: Results, headings: Mapping[str, str]) -> pd.DataFrame:
    """The rates (entrant, heading), rounded as they are printed, so that what looks level counts as level."""
    rows = [found.summary().loc[list(headings), "rank_1"] for found in results.values()]
    shown = pd.DataFrame(rows, list(results)).rename(columns=headings)
    return shown.map(lambda rate: round(float(rate), 1))


def rates(shown: pd.DataFrame, printed: Mapping[str, Sequence[float]] | None = None) -> str:
    """A table with each column's best in bold, and then some rates that others have printed."""
    best = shown.max()
    rows = []
    for entrant, row in shown.iterrows():
        cells = [f"**{rate:.1f}**" if rate == best[heading] else f"{rate:.1f}" for heading, rate in row.items()]
        rows.append([str(entrant), *cells])
    rows += [[name, *(f"{rate:.1f}" for rate in row)] for name, row in (printed or {}).items()]
    return table(["matcher", *shown.columns], rows)


def verdict(shown: pd.DataFrame) -> str:
    """Where the best signature is behind, level with and ahead of the best of the rest."""
    is_baseline = np.array([entrant.is_baseline for entrant in shown.index])
    leads = shown[~is_baseline].max() - shown[is_baseline].max()
    clauses = []
    for case, found in {"behind": leads[leads < 0], "level": leads[leads == 0], "ahead": leads[leads > 0]}.items():
        columns = [f"{heading} ({lead:+.1f})" if lead else heading for heading, lead in found.items()]
        if columns:
            clauses.append(f"{case} in {', '.join(columns)}")
    return f"Against the best baseline in each column, the best signature is {'; '.join(clauses)}."


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table. Short rows are filled with empty cells."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = [[*cells, *[""] * (len(header) - len(cells))] for cells in (header, rule, *rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    typer.run(main)
