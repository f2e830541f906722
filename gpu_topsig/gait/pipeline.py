"""From frames to signatures. The sweep, the array functions and the scikit-learn transformers all come through here.

Between the steps a batch is *columns*: arrays with a row for each sequence, named as a store names them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from gpu_topsig.backend.devices import Device
from gpu_topsig.columns import Columns, Ragged, dense, join, offsets_of, ragged, take
from gpu_topsig.errors import InputError
from gpu_topsig.gait.alignment import Aligned, align
from gpu_topsig.gait.located import LOCATED_BYTES, count_in_cells
from gpu_topsig.gait.masks import RIGHTWARD, Cropped, Masks, crop
from gpu_topsig.gait.parameters import PARTS, GaitParameters
from gpu_topsig.gait.windows import count_in_windows
from gpu_topsig.geometry.quality import not_a_figure, quality
from gpu_topsig.methods.base import FACTS, LABEL_VALUES, Computed, Context
from gpu_topsig.methods.parameters import TRUTHS
from gpu_topsig.readers.excerpts import LEAST_QUALITY
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import Stacks, working_bytes

LATER_FACTS = ("quality", "people")  # which the first version of a mask store lacks
MASK_FACTS = ("frames", "dropped", "gaps", "direction", "short", *LATER_FACTS)
NOT_COUNTED = 0
MIRROR_LABEL_VALUES = TRUTHS | {"right": True, "left": False}
NO_CUBE = "The stack has no cube: no 2x2 block of the figure lasts two frames."


def frames_to_masks(
    frames: Iterable[np.ndarray], *, invert: bool, gaps: int = 0, least_quality: int = LEAST_QUALITY
) -> Columns:
    """Crop one sequence's frames to its figure, as one row. `gaps` counts the frames that its files lack."""
    return cropped_to_columns(crop(frames, invert, least_quality), gaps)


def cropped_to_columns(cropped: Cropped, gaps: int) -> Columns:
    """One sequence's masks and facts, as one row."""
    facts = {
        "frames": len(cropped.masks.boxes.values),
        "dropped": cropped.dropped,
        "gaps": gaps,
        "direction": cropped.direction,
        "short": cropped.short,
        "quality": cropped.quality,
        "people": cropped.people,
    }
    return {
        "boxes": cropped.masks.boxes,
        "bits": cropped.masks.bits,
        FACTS: np.array([[facts[name] for name in MASK_FACTS]], np.int32),
    }


def masks_to_stacks(masks: Columns, parameters: GaitParameters, device: Device) -> Aligned:
    """Mirror, scale and centre each sequence's figures, and stack them along time."""
    figures = Masks(ragged(masks["boxes"]), ragged(masks["bits"]))
    mirrored = _mirrored(masks, parameters.mirror)
    return align(figures, mirrored, device, height=parameters.height, part=parameters.part, scale=parameters.scale)


def stacks_to_barcodes(stacks: Stacks, parameters: GaitParameters, context: Context) -> Barcodes:
    """The barcodes of each stack's surface, left on the device."""
    with context.stage("barcodes"):
        return find_barcodes(stacks, parameters.planes, context.engine)


def barcodes_to_signatures(barcodes: Barcodes, configurations: Sequence[GaitParameters]) -> list[Columns]:
    """The papers' signatures, under each configuration's number of windows."""
    choices = [parameters.windows for parameters in configurations]
    return [{"signature": counts} for counts in count_in_windows(barcodes, choices)]


def masks_to_signatures(masks: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
    """All the steps after cropping, for as many sequences at a time as suit the device."""
    parameters = configurations[0]

    def compute_batch(rows: slice) -> list[Columns]:
        with context.stage("align"):
            stacks, grid = masks_to_stacks(take(masks, rows), parameters, context.device)
        barcodes = stacks_to_barcodes(stacks, parameters, context)
        with context.stage("vectors"):
            shared = barcodes_to_columns(barcodes) | {"located": count_in_cells(stacks, grid, context.engine)}
            return [shared, *barcodes_to_signatures(barcodes, configurations)]

    batches = context.device.map_batches(compute_batch, _likely_bytes(masks, parameters))
    shared, *derived = (join(pieces) for pieces in zip(*batches, strict=True))
    facts = _all_facts(masks)
    shared[FACTS] = np.column_stack([facts, _mirrored(masks, parameters.mirror)])
    without_cubes = np.flatnonzero(ragged(shared["bars"]).lengths == 0)
    skipped = _not_figures(facts, parameters.least_quality) | dict.fromkeys(without_cubes.tolist(), NO_CUBE)
    return Computed(shared, derived, skipped=skipped)


def masks_to_located(masks: Columns, configurations: Sequence[GaitParameters], context: Context) -> Computed:
    """The located signatures alone, which spares finding the barcodes."""
    parameters = configurations[0]

    def compute_batch(rows: slice) -> Columns:
        stacks, grid = masks_to_stacks(take(masks, rows), parameters, context.device)
        return {"located": count_in_cells(stacks, grid, context.engine)}

    batches = context.device.map_batches(compute_batch, _likely_bytes(masks, parameters))
    return Computed(join(batches), [], skipped=_not_figures(_all_facts(masks), parameters.least_quality))


def _not_figures(facts: np.ndarray, least_quality: int) -> dict[int, str]:
    """The rows whose quality is too low, each with its reason."""
    scores = facts[:, MASK_FACTS.index("quality")].tolist()
    return {row: not_a_figure(score, least_quality) for row, score in enumerate(scores) if score < least_quality}


def _all_facts(masks: Columns) -> np.ndarray:
    """Masks from a store that lacks the later facts are scored now. Their people were never counted."""
    facts = dense(masks[FACTS])
    if facts.shape[1] == len(MASK_FACTS):
        return facts
    scores = list(map(quality, ragged(masks["boxes"]), ragged(masks["bits"])))
    return np.column_stack([facts, scores, np.full(len(facts), NOT_COUNTED)]).astype(np.int32)


def barcodes_to_columns(barcodes: Barcodes) -> Columns:
    """Barcodes as a store keeps them."""
    bars_per_stack = barcodes.counts.sum(axis=(1, 2))
    return {
        "bars": Ragged(barcodes.on_host().bars, offsets_of(bars_per_stack)),
        "bar_counts": barcodes.counts,
        "top_level": barcodes.top,
    }


def columns_to_barcodes(stored: Columns) -> Barcodes:
    """Stored barcodes, checked for damage."""
    return Barcodes.checked(ragged(stored["bars"]), dense(stored["bar_counts"]), dense(stored["top_level"]))


def _likely_bytes(masks: Columns, parameters: GaitParameters) -> np.ndarray:
    """The working memory of each sequence, taking its figure to be as wide as it is high."""
    frames = ragged(masks["boxes"]).lengths
    side = np.full_like(frames, parameters.height)
    return working_bytes(np.column_stack([frames, side // PARTS[parameters.part], side])) + LOCATED_BYTES


def _mirrored(masks: Columns, mirror: str) -> np.ndarray:
    """Whether to mirror each sequence."""
    directions = dense(masks[FACTS])[:, MASK_FACTS.index("direction")]
    if mirror == "auto":
        return directions == RIGHTWARD
    if mirror in ("always", "never"):
        return np.full(len(directions), mirror == "always")
    if LABEL_VALUES not in masks:
        raise InputError(f"mirror must be one of auto, always, never, not {mirror!r}. Only a sweep has labels.")
    return np.array([_mirrors_by_label(mirror, value) for value in dense(masks[LABEL_VALUES])], bool)


def _mirrors_by_label(label: str, value: str) -> bool:
    if value.lower() not in MIRROR_LABEL_VALUES:
        allowed = ", ".join(MIRROR_LABEL_VALUES)
        raise InputError(f"To decide mirroring, label {label!r} must be one of {allowed}, not {value!r}.")
    return MIRROR_LABEL_VALUES[value.lower()]
