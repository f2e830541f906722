"""The masks of one person in each pass of a video, by whichever way suits it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.foreground import are_masks
from gpu_topsig.masks.passes import Reel, follow_in_masks, follow_passes, for_each_pass
from gpu_topsig.masks.tracking import Followed
from gpu_topsig.readers.video.background import CoarsePass, coarse_pass
from gpu_topsig.readers.video.frames import Frame
from gpu_topsig.readers.video.segmenters import Function, Model, follow, open_segmenter
from gpu_topsig.readers.video.subtraction import choose_person, of_usual_size, subtract

KEPT_BYTES = 192 << 20  # a video that fits is decoded only once: ten seconds at 480p, or two at 1080p
LIMB = 1.5  # if the person is so many times taller than what moves, that is only a limb
Frames = Iterable[Frame]


def find_person(
    video: Frames, background: Frames | None, segmenter: str, least_quality: int, alone: bool = True, gap: int = 0
) -> Followed:
    """Follow the most prominent person of each pass. Unless they are wanted `alone`, others may be left in the masks.

    `background` shows the empty scene, and `segmenter` is a name from `name_segmenter`. A video of masks needs neither.
    """
    decoder = iter(video)
    first = next(decoder, None)
    if first is None:
        raise EmptySequenceError("The video has no frames, or none from start to stop.")
    room = KEPT_BYTES // sum(plane.pixels.nbytes for plane in first.planes)
    kept = [first, *islice(decoder, room)]
    video = kept if len(kept) <= room else video
    if are_masks(frame.rgb() for frame in video):
        return follow_in_masks((frame.rgb()[:, :, 1] > 127 for frame in video), alone, gap)
    coarse = coarse_pass(chain(kept, decoder), first, background)
    if segmenter:
        followed = _by_segmenter(video, coarse, segmenter, alone, gap)
    else:
        followed = _in_passes(partial(subtract, least_quality=least_quality, alone=alone), video, coarse, gap)
    if segmenter and not coarse.is_steady:
        return followed
    return for_each_pass(followed, lambda one: replace(one, drift=coarse.drift(one.boxes)))


def _in_passes(find: Callable[[Frames, CoarsePass], Followed], video: Frames, coarse: CoarsePass, gap: int) -> Followed:
    """Split a video where no person moves, and `find` one in each part as if that were the whole video."""
    reel, people = Reel(video), []
    with suppress(EmptySequenceError):  # `find` says why
        track, others = choose_person(coarse)
        people = [track, *others]

    def find_during(part: range) -> Followed:
        spans = [range(max(one.start, part.start), min(one.stop, part.stop)) for one in coarse.stretches]
        stretches = [range(span.start - part.start, span.stop - part.start) for span in spans if span]
        frames, tracker = coarse.frames[part.start : part.stop], coarse.tracker.during(part)
        return find(reel.part(part), replace(coarse, frames=frames, stretches=stretches, tracker=tracker))

    return follow_passes(people, len(coarse.frames), gap, find_during)


def _by_segmenter(video: Frames, coarse: CoarsePass, name: str, alone: bool, gap: int) -> Followed:
    segmenter = open_segmenter(name)
    if isinstance(segmenter, Function):
        followed = follow_in_masks(map(segmenter.mask, video), alone, gap)
        if segmenter.has_erred:
            followed = follow_in_masks(map(segmenter.mask, video), alone, gap)
    else:
        followed = _in_passes(partial(_by_model, segmenter, gap), video, coarse, gap)
    if not followed.detections:
        raise EmptySequenceError("The segmenter finds nobody. If the person is small in the picture, set region.")
    if not alone:
        return followed
    return for_each_pass(followed, lambda one: replace(one, detections=of_usual_size(one.detections)))


def _by_model(model: Model, gap: int, video: Frames, coarse: CoarsePass) -> Followed:
    """What moves guides the model, unless it is mostly hidden, or turns out to be no person or only a limb."""
    with suppress(EmptySequenceError):
        guide, others = choose_person(coarse)
        detections = follow(model, video, guide) if len(guide) > len(guide.hidden) else {}
        tallest = LIMB * guide.height
        if 2 * sum(detection.box.height < tallest for detection in detections.values()) > len(guide):
            return Followed(coarse.shape, len(coarse.frames), detections, 1 + len(others))
    # A search that follows a loss may find someone else, so one person is picked.
    return follow_in_masks(Followed(coarse.shape, len(coarse.frames), follow(model, video)), alone=True, gap=gap)
