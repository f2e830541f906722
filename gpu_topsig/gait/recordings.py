"""The sequences of one recording: its passes, as they are loaded, and the clips that those are cut into."""

import numpy as np

from gpu_topsig.columns import Columns, Ragged, dense, join, offsets_of, ragged, take
from gpu_topsig.errors import InputError
from gpu_topsig.gait.cropping import (
    BOX_FIELDS,
    CENTROID,
    HEIGHT,
    LEFT,
    MASK_FACTS,
    NOT_KNOWN,
    SUBPIXELS,
    Cropped,
    crop_passes,
    is_short,
)
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.masks.crop import word_counts
from gpu_topsig.masks.quality import quality
from gpu_topsig.masks.tracking import Refused
from gpu_topsig.methods.base import FACTS
from gpu_topsig.methods.sequences import MostlyOne
from gpu_topsig.readers.formats import Frames

MAX_CLIPS = 2_000  # from one recording, whose results are held and stored together
NOT_COUNTED = 0  # the fact "people", for masks that were stored before it was known


def passes_of(frames: Frames, parameters: MaskParameters) -> list[Cropped | Refused]:
    """A recording's passes, each cropped alone."""
    return crop_passes(frames.pictures, parameters.invert, parameters.least_quality, parameters.pass_gap, frames.clock)


def load_passes(frames: Frames, parameters: MaskParameters) -> Columns:
    """A recording's passes, as one row of a mask store."""
    passes = passes_of(frames, parameters)
    if len(passes) == 1 and isinstance(passes[0], Cropped):
        return passes[0].columns(frames.gaps, parameters.start)
    rows = [
        one.columns(frames.gaps_between(one.kept[0], one.kept[-1]), parameters.start, number)
        if isinstance(one, Cropped)
        else _without_masks(one.frames, parameters.start, number)
        for number, one in enumerate(passes, 1)
    ]
    reasons = np.array([one.reason if isinstance(one, Refused) else "" for one in passes], object)
    sequences = MostlyOne(np.array([len(passes)]), np.array([True]), reasons)
    return sequences.fold(join(rows)) | sequences.listing()


def _without_masks(frames: range, start: int, number: int) -> Columns:
    """The row of a pass that is refused."""
    facts = {"dropped": len(frames), "pass_number": number}
    facts |= {"first_frame": start + frames[0], "last_frame": start + frames[-1]}
    return {
        "boxes": Ragged.from_rows([np.zeros((0, len(BOX_FIELDS)), np.int32)]),
        "bits": Ragged.from_rows([np.zeros(0, np.uint64)]),
        "numbers": Ragged.from_rows([np.zeros(0, np.int32)]),
        FACTS: np.array([[facts.get(name, 0) for name in MASK_FACTS]], np.int32),
    }


def all_facts(masks: Columns) -> np.ndarray:
    """Each sequence's `MASK_FACTS`. Masks from a store that lacks some are scored now, and are each a lone pass."""
    facts = dense(masks[FACTS])
    if facts.shape[1] == len(MASK_FACTS):
        return facts
    known = dict(zip(MASK_FACTS, facts.T, strict=False))
    if "quality" not in known:
        known["quality"] = np.array(list(map(quality, ragged(masks["boxes"]), ragged(masks["bits"]))))
    usual = {"people": NOT_COUNTED, "pass_number": 1}
    columns = [known.get(name, np.full(len(facts), usual.get(name, NOT_KNOWN))) for name in MASK_FACTS]
    return np.column_stack(columns).astype(np.int32)


def cut_into_clips(loaded: Columns, length: int, step: int) -> Columns:
    """Recordings whose sequences are clips of `length` usable frames. A shorter pass is one clip."""
    passes = MostlyOne.of(loaded)
    masks = passes.expand(loaded)
    masks[FACTS] = all_facts(masks)
    clip_counts = 1 + np.maximum(ragged(masks["boxes"]).lengths - length, 0) // step
    counts = np.add.reduceat(clip_counts, passes.offsets[:-1])
    if counts.max() > MAX_CLIPS:
        raise InputError(
            f"It would give {counts.max():,} clips; the limit is {MAX_CLIPS:,}. Raise clip_step, or set start and stop."
        )
    clips = [_clips(take(masks, [row]), count, length, step) for row, count in enumerate(clip_counts.tolist())]
    sequences = MostlyOne(counts, np.ones(len(counts), bool), passes.reasons.repeat(clip_counts))
    return sequences.fold(join(clips)) | sequences.listing()


def _clips(one_pass: Columns, count: int, length: int, step: int) -> Columns:
    """A row for each of a pass's clips. They keep the pass's direction, quality, people and gaps."""
    boxes = ragged(one_pass["boxes"]).values
    if len(boxes) <= length:
        return one_pass
    frames = step * np.arange(count)[:, None] + np.arange(length)  # (clip, frame)
    offsets = length * np.arange(count + 1)
    words = offsets_of(word_counts(boxes))
    bits = ragged(one_pass["bits"]).values
    alike = {name: column for name, column in one_pass.items() if not isinstance(column, Ragged)}
    clips = take(alike, np.zeros(count, int))
    clips["boxes"] = Ragged(boxes[frames.ravel()], offsets)
    clips["bits"] = Ragged.from_rows([bits[words[first] : words[first + length]] for first in frames[:, 0]])

    facts = dict(zip(MASK_FACTS, dense(clips[FACTS]).T, strict=True))  # views, which are changed in place
    positions = (boxes[:, LEFT] + boxes[:, CENTROID] / SUBPIXELS) / np.median(boxes[:, HEIGHT])
    facts["frames"][:] = length
    facts["short"][:] = list(map(is_short, positions[frames]))
    if "numbers" in one_pass:  # which the masks of earlier releases lack
        numbers = ragged(one_pass["numbers"]).values[frames]
        clips["numbers"] = Ragged(numbers.ravel(), offsets)
        facts["first_frame"][:], facts["last_frame"][:] = numbers[:, 0], numbers[:, -1]
        facts["dropped"][:] = numbers[:, -1] + 1 - numbers[:, 0] - length
    return clips
