"""The signature of a periodic motion: barcodes of the surface of its stacked silhouettes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_topsig.columns import Columns, Ragged, join, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.align import PARTS, align
from gpu_topsig.geometry.masks import RIGHTWARD, Masks
from gpu_topsig.methods.base import Computed, Context, Method, Variable
from gpu_topsig.methods.ingest import MASK_FACTS, Ingest, MaskParameters, load_masks
from gpu_topsig.methods.parameters import TRUTHS
from gpu_topsig.readers import silhouettes
from gpu_topsig.readers.files import Files
from gpu_topsig.topology.barcodes import NEVER, Barcodes
from gpu_topsig.topology.distances import angle_distances
from gpu_topsig.topology.engines import check_engine, find_barcodes
from gpu_topsig.topology.planes import PLANES, directions
from gpu_topsig.topology.stacks import working_bytes
from gpu_topsig.topology.vectors import count_in_windows

NO_CUBE = "The stack has no cube: no 2x2 block of the figure lasts two frames."
MIRROR_VALUES = TRUTHS | {"right": True, "left": False}


@dataclass(frozen=True)
class GaitParameters(MaskParameters):
    height: int = 128
    part: str = "body"
    mirror: str = "auto"
    planes: tuple[str, ...] = PLANES
    windows: int = 24

    def __post_init__(self) -> None:
        self.require_range("height", 8, 4096)
        self.require_range("windows", 1, 1024)
        self.require_choice("part", PARTS)
        directions(self.planes)


class Gait(Method):
    name = "gait"
    version = 1
    parameters = GaitParameters
    reader = silhouettes
    reading_parameters = Ingest.reading_parameters
    derived_parameters = ("windows",)
    facts = (*MASK_FACTS, "mirrored")
    compared = ("signature",)
    ingested_by = Ingest.name

    def shared_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        planes = len(parameters.planes)
        return {
            "bars": Variable(np.uint16, f"Birth and death levels; {NEVER} is never.", {"end": 2}, ragged=True),
            "bar_counts": Variable(np.int32, "How many bars each barcode has.", {"plane": planes, "dimension": 2}),
            "top_level": Variable(np.int32, "The greatest level.", {"plane": planes}),
            "facts": self.facts_variable(),
        }

    def derived_variables(self, parameters: GaitParameters) -> dict[str, Variable]:
        sizes = {"plane": len(parameters.planes), "dimension": 2, "entry": 2 * parameters.windows}
        return {"signature": Variable(np.int32, "Bars alive at each window's start, and born in it.", sizes)}

    def coordinates(self, parameters: GaitParameters) -> dict[str, Sequence[Any]]:
        return {"plane": parameters.planes, "dimension": (0, 1)}

    def check(self, parameters: GaitParameters, engine: str) -> None:
        check_engine(engine, parameters.planes)

    def label_used(self, parameters: GaitParameters) -> str | None:
        return None if parameters.mirror in ("auto", "never") else parameters.mirror

    def load(self, files: Files, parameters: GaitParameters) -> Columns:
        return load_masks(files, parameters)

    def compute(self, loaded: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
        parameters, masks = configurations[0], Masks(loaded["boxes"], loaded["bits"])
        mirrored = _mirrored(loaded, parameters.mirror)

        def compute_span(span: slice) -> list[Columns]:
            with context.stage("align"):
                stacks = align(masks[span], mirrored[span], parameters.height, parameters.part, context.device)
            with context.stage("barcodes"):
                barcodes = find_barcodes(stacks, parameters.planes, context.engine)
            with context.stage("vectors"):
                return [_as_columns(barcodes), *_signatures(barcodes, configurations)]

        frames = masks.boxes.lengths
        likely_shapes = np.column_stack(np.broadcast_arrays(frames, parameters.height, parameters.height))
        spans = context.device.map_batches(compute_span, working_bytes(likely_shapes) // PARTS[parameters.part])
        shared, *derived = (join(pieces) for pieces in zip(*spans, strict=True))
        shared["facts"] = np.column_stack([loaded["facts"], mirrored])
        return Computed(shared, derived, dict.fromkeys(np.flatnonzero(shared["bars"].lengths == 0), NO_CUBE))

    def derive(self, shared: Columns, configurations: Sequence[GaitParameters]) -> list[Columns]:
        return _signatures(stored_barcodes(shared), configurations)

    def distances(self, first: Columns, second: Columns, parameters: GaitParameters) -> np.ndarray:
        return angle_distances(first["signature"], second["signature"])

    def diagrams(self, shared: Columns, parameters: GaitParameters) -> list[dict[str, list[np.ndarray]]]:
        return stored_barcodes(shared).diagrams(parameters.planes, parameters.height)


def stored_barcodes(shared: Columns) -> Barcodes:
    """Checked, since kernels trust their input and a store may come from anywhere."""
    bars, counts, top = (
        shared["bars"],
        shared["bar_counts"].astype(np.int64),
        shared["top_level"].astype(np.int64),
    )
    if (counts >= 0).all() and (counts.sum(axis=(1, 2)) == bars.lengths).all() and (top >= 0).all():
        highest = np.where(bars.values[:, 1] == NEVER, bars.values[:, 0], bars.values.max(axis=1, initial=0))
        if (highest <= top.ravel().repeat(counts.sum(axis=2).ravel())).all() and (top < NEVER).all():
            return Barcodes(bars.values, counts, top)
    raise InputError("These barcodes are damaged: their counts and levels do not match their bars.")


def _as_columns(barcodes: Barcodes) -> Columns:
    bars = Ragged(barcodes.on_host().bars, offsets_of(barcodes.counts.sum(axis=(1, 2))))
    return {"bars": bars, "bar_counts": barcodes.counts, "top_level": barcodes.top}


def _signatures(barcodes: Barcodes, configurations: Sequence[GaitParameters]) -> list[Columns]:
    choices = [parameters.windows for parameters in configurations]
    return [{"signature": signature} for signature in count_in_windows(barcodes, choices)]


def _mirrored(loaded: Columns, mirror: str) -> np.ndarray:
    if mirror in ("auto", "never"):
        return (loaded["facts"][:, MASK_FACTS.index("direction")] == RIGHTWARD) & (mirror == "auto")
    for value in loaded["cue"]:
        if value.lower() not in MIRROR_VALUES:
            raise InputError(
                f"To decide mirroring, label {mirror!r} must be one of {', '.join(MIRROR_VALUES)}, not {value!r}."
            )
    return np.array([MIRROR_VALUES[value.lower()] for value in loaded["cue"]])
