"""The gait method, which takes a walk from its files to its row, and the ingest that stops halfway.

`reader` finds the walks. A sweep calls `load` for each, which reads the frames and crops each pass to masks. It then
calls `Gait.compute` for a batch of masks, which cuts any clips, aligns them into stacks, finds their barcodes and
counts the signatures. Between the steps a batch is *columns*: arrays with a row for each input, named as in a store.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.columns import Columns, join, ragged, take
from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from gpu_topsig.gait.alignment import are_mirrored, draw, masks_to_stacks
from gpu_topsig.gait.cropping import BOX_FIELDS, LATER_FACTS, MASK_FACTS, UNKNOWN, crop
from gpu_topsig.gait.parameters import PARTS, ClipParameters, GaitParameters
from gpu_topsig.gait.recordings import all_facts, cut_into_clips, load_passes
from gpu_topsig.gait.signatures import (
    LOCATED_BYTES,
    LOCATED_SIZES,
    NO_CUBE,
    barcodes_to_columns,
    barcodes_to_signatures,
    columns_to_barcodes,
    count_in_cells,
    count_in_windows,
)
from gpu_topsig.masks.crop import crop_frames
from gpu_topsig.masks.quality import not_a_figure
from gpu_topsig.methods.base import FACTS, Computed, Context, Differences, Method, NamedDiagrams, Side, Variable
from gpu_topsig.methods.sequences import REASONS, REASONS_VARIABLE, MostlyOne
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import check_engine, find_barcodes
from gpu_topsig.topology.cubical.events import CORNER_PLANES, EVENT_KINDS
from gpu_topsig.topology.cubical.self_check import check_direction_kernels, check_engine_kernels
from gpu_topsig.topology.cubical.stacks import working_bytes
from gpu_topsig.topology.engines import Engine

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher


P = TypeVar("P", bound=ClipParameters)


class SilhouetteMethod(Method[P]):
    """What the methods that read silhouettes share: `load` gives the cropped masks of each pass."""

    reader = reader
    reading_parameters = tuple(ClipParameters.names())
    cutting_parameters = ("clip_frames", "clip_step")
    added_in = MappingProxyType(LATER_FACTS | {"located": 3, "numbers": 5, REASONS: 5})
    several = True
    mostly_one = True
    quick = True
    short_means = "shorter than a stride"

    def load(self, files: Files, parameters: P) -> Columns:
        return load_passes(reader.open_frames(files, parameters.reading), parameters)

    def cut(self, loaded: Columns, parameters: P) -> Columns:
        if parameters.clip_frames is None:
            return loaded
        return cut_into_clips(loaded, parameters.clip_frames, parameters.clip_step or parameters.clip_frames)

    def is_short(self, facts: Mapping[str, np.ndarray]) -> np.ndarray:
        return facts["short"] == 1

    def may_face_either_way(self, facts: Mapping[str, np.ndarray], parameters: P) -> np.ndarray:
        return facts["direction"] == UNKNOWN


class Gait(SilhouetteMethod[GaitParameters]):
    """The signature of a periodic motion: barcodes of the surface of its stacked silhouettes."""

    name = "gait"
    version = 5  # its results include the cropped masks, so raise it whenever `Ingest.version` rises
    parameters = GaitParameters
    derived_parameters = ("windows",)
    facts = (*MASK_FACTS, "mirrored")
    compared = ("signature",)
    barcode_arrays = ("bars", "bar_counts", "top_level")
    uses_gpu = True
    ingested_by = "masks"

    def compute(self, loaded: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
        parameters = configurations[0]
        loaded = self.cut(loaded, parameters)
        sequences = MostlyOne.of(loaded)
        masks = sequences.expand(loaded)
        usable = sequences.only_usable(masks)

        def compute_batch(rows: slice) -> list[Columns]:
            with context.stage("align"):
                stacks, grid = masks_to_stacks(take(usable, rows), parameters, context.device)
            with context.stage("barcodes"):
                barcodes = find_barcodes(stacks, parameters.planes, context.engine)
            with context.stage("vectors"):
                shared = barcodes_to_columns(barcodes) | {"located": count_in_cells(stacks, grid, context.engine)}
                return [shared, *barcodes_to_signatures(barcodes, configurations)]

        batches = context.device.map_batches(compute_batch, _likely_bytes(usable, parameters))
        shared, *derived = (join(pieces) for pieces in zip(*batches, strict=True))
        facts = all_facts(masks)
        without_cubes = np.flatnonzero(ragged(shared["bars"]).lengths == 0)
        refusals = _not_figures(facts[sequences.usable], parameters.least_quality)
        judged = sequences.refusing(refusals | dict.fromkeys(without_cubes.tolist(), NO_CUBE))
        shared, *derived = map(sequences.with_blanks, [shared, *derived])
        shared[FACTS] = np.column_stack([facts, are_mirrored(masks, parameters.mirror)])
        shared = judged.fold(shared, self.shared_variables(parameters)) | judged.listing()
        return Computed(shared, list(map(judged.fold, derived)), judged.skipped())

    def derive(self, shared: Columns, configurations: Sequence[GaitParameters]) -> list[Columns]:
        sequences = MostlyOne.of(shared)
        expanded = sequences.expand(shared, self.shared_variables(configurations[0]))
        barcodes = columns_to_barcodes(sequences.only_usable(expanded))
        return [sequences.fold(sequences.with_blanks(one)) for one in barcodes_to_signatures(barcodes, configurations)]

    def shared_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        planes = len(parameters.planes)
        return {
            "bars": Variable(
                np.uint16,
                f"Birth and death levels; {NEVER} is never.",
                {"end": 2},
                ragged=True,
                counted_by="bar_counts",
            ),
            "bar_counts": Variable(np.int32, "How many bars each barcode has.", {"plane": planes, "dimension": 2}),
            "top_level": Variable(np.int32, "The greatest level.", {"plane": planes}),
            "located": Variable(
                np.int32, "Events in each cell of the body's grid.", LOCATED_SIZES, heavy=True, never_blank=True
            ),
            FACTS: self.facts_variable(),
            REASONS: REASONS_VARIABLE,
        }

    def derived_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        description = "Bars alive at each window's start, and born in it."
        sizes = {"plane": len(parameters.planes), "dimension": 2, "entry": 2 * parameters.windows}
        return {"signature": Variable(np.int32, description, sizes, never_blank=True)}

    def coordinates(self, parameters: GaitParameters) -> dict[str, Sequence[str | int]]:
        return {"plane": parameters.planes, "dimension": (0, 1), "corner": CORNER_PLANES, "event": EVENT_KINDS}

    def check(self, parameters: GaitParameters, engine: Engine) -> None:
        check_engine(engine, parameters.planes)

    def label_used(self, parameters: GaitParameters) -> str | None:
        return parameters.mirror_label

    def self_checks(self) -> Sequence[SelfCheck]:
        return SELF_CHECKS

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [draw]

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.gait.matchers import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: GaitParameters) -> list[NamedDiagrams]:
        return columns_to_barcodes(shared).diagrams(parameters.planes, parameters.height)

    def locate_differences(self, matcher: DistanceMatcher, probe: Side, entry: Side) -> Differences | None:
        from gpu_topsig.gait.matchers.bands import BandMatcher, locate_differences

        if isinstance(matcher, BandMatcher) and "located" in matcher.arrays:
            return locate_differences(matcher, probe, entry)
        return None

    def frames(self, loaded: Columns, parameters: GaitParameters) -> np.ndarray:
        return masks_to_stacks(loaded, parameters, CPU).stacks.unpack(0)

    def may_face_either_way(self, facts: Mapping[str, np.ndarray], parameters: GaitParameters) -> np.ndarray:
        """Only under `mirror=auto`: any other rule says which way each sequence faces."""
        return super().may_face_either_way(facts, parameters) & (parameters.mirror == "auto")


def masks_to_located(masks: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
    """As `Gait.compute`, but the located signatures alone, which spares finding the barcodes."""
    parameters = configurations[0]

    def compute_batch(rows: slice) -> Columns:
        stacks, grid = masks_to_stacks(take(masks, rows), parameters, context.device)
        return {"located": count_in_cells(stacks, grid, context.engine)}

    batches = context.device.map_batches(compute_batch, _likely_bytes(masks, parameters))
    return Computed(join(batches), skipped=_not_figures(all_facts(masks), parameters.least_quality))


def _not_figures(facts: np.ndarray, least_quality: int) -> dict[int, str]:
    """The rows whose quality is too low, each with its reason."""
    scores = facts[:, MASK_FACTS.index("quality")].tolist()
    return {row: not_a_figure(score, least_quality) for row, score in enumerate(scores) if score < least_quality}


def _likely_bytes(masks: Columns, parameters: GaitParameters) -> np.ndarray:
    """The working memory of each sequence, taking its figure to be as wide as it is high."""
    frames = ragged(masks["boxes"]).lengths
    side = np.full_like(frames, parameters.height)
    return working_bytes(np.column_stack([frames, side // PARTS[parameters.part], side])) + LOCATED_BYTES


class Ingest(SilhouetteMethod[ClipParameters]):
    """Stores the masks, so that later sweeps need not decode. Its matchers are the baselines, which use no topology."""

    name = "masks"
    version = 5
    parameters = ClipParameters
    facts = MASK_FACTS

    def shared_variables(self, parameters: ClipParameters) -> dict[str, Variable]:
        box_fields = {"field": len(BOX_FIELDS)}
        return {
            "boxes": Variable(np.int32, f"For each frame: {', '.join(BOX_FIELDS)}.", box_fields, ragged=True),
            "bits": Variable(np.uint64, "Each frame's rows, width // 64 + 1 words a row.", ragged=True, heavy=True),
            "numbers": Variable(np.int32, "Each frame's place in its recording, from 0.", ragged=True),
            FACTS: self.facts_variable(),
            REASONS: REASONS_VARIABLE,
        }

    def compute(self, loaded: Columns, configurations: Sequence[ClipParameters], context: Context) -> Computed:
        return Computed(self.cut(loaded, configurations[0]))

    def kernels(self) -> Sequence[Callable[..., object]]:
        return [crop_frames]

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.gait.baselines import MATCHERS  # late, so that a sweep's workers import none of recognition

        return MATCHERS

    def diagrams(self, shared: Columns, parameters: ClipParameters) -> list[NamedDiagrams]:
        raise InputError("A store of masks has no barcodes. Give it to `run` as the input.")


def check_gait_kernels(device: Device = CPU) -> Columns:
    """A device's self-check: align two sequences, of which one is mirrored, and count some bars in windows."""
    stacks, _grid = masks_to_stacks(_ellipse_masks(), GaitParameters(height=130), device)
    counts = np.array([[[70, 0], [3, 40]]])
    bars = np.sort(np.random.default_rng(0).integers(0, 51, (counts.sum(), 2)), axis=1).astype(np.uint16)
    bars[::7, 1] = NEVER
    bars[0] = 50, NEVER  # born at the top level, which the last window holds too
    barcodes = Barcodes(device.upload(bars), counts, top=np.array([[50, 61]]), device=device)
    signatures = count_in_windows(barcodes, [5, 40])
    return {"aligned stacks": to_host(stacks.words), "signatures": np.concatenate(signatures, axis=-1)}


# The first two take about as long as each other to compile, and are all that the usual planes need.
SELF_CHECKS = (check_engine_kernels, check_gait_kernels, check_direction_kernels)


@cache
def _ellipse_masks() -> Columns:
    """A leaning ellipse that crosses the picture in over 64 frames, growing past 64 pixels wide, and runs back."""
    frame, row, column = np.ogrid[:66, :200, :300]
    across = (column - 60 - 2.5 * frame + (row - 100) / 5) / (20 + frame / 4)
    frames = across**2 + ((row - 100) / 95) ** 2 < 1
    frames &= (row < 100) | (column % 9 > 0)  # slits, whose two edges may land in one column
    return join([crop(one).columns() for one in (frames, frames[::-9].copy())])
