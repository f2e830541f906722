"""One person's masks from a video, by whichever way suits it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.tracking import Crowd, Detection, Followed
from gpu_topsig.readers.video.background import STRETCH, CoarsePass, coarse_pass
from gpu_topsig.readers.video.frames import Frame
from gpu_topsig.readers.video.segmenters import Function, Model, follow, open_segmenter
from gpu_topsig.readers.video.subtraction import choose_person, of_usual_size, subtract

KEPT_BYTES = 192 << 20  # a video that fits is decoded only once: ten seconds at 480p, or two at 1080p
DARK_BELOW, WHITE_ABOVE = 64, 191  # in a video of masks
LIMB = 1.5  # if the person is so many times taller than what moves, that is only a limb


def find_person(
    video: Iterable[Frame], background: Iterable[Frame] | None, segmenter: str, least_quality: int, alone: bool = True
) -> Followed:
    """Follow the most prominent person. Unless they are wanted `alone`, others may be left in the masks.

    `background` shows the empty scene, and `segmenter` is a name from `name_segmenter`. A video of masks needs neither.
    """
    decoder = iter(video)
    first = next(decoder, None)
    if first is None:
        raise EmptySequenceError("The video has no frames, or none from start to stop.")
    room = KEPT_BYTES // sum(plane.pixels.nbytes for plane in first.planes)
    kept = [first, *islice(decoder, room)]
    if len(kept) <= room:
        video = kept
    if _shows_masks(video):
        return _from_masks((frame.rgb()[:, :, 1] > 127 for frame in video), alone)
    coarse = coarse_pass(chain(kept, decoder), first, background)
    if segmenter:
        followed = _by_segmenter(video, coarse, segmenter, alone)
    else:
        followed = subtract(video, coarse, least_quality, alone)
    boxes = {number: detection.box for number, detection in followed.detections.items()}
    return replace(followed, drift=coarse.drift(boxes)) if coarse.is_steady or not segmenter else followed


def _by_segmenter(video: Iterable[Frame], coarse: CoarsePass, name: str, alone: bool) -> Followed:
    segmenter = open_segmenter(name)
    if isinstance(segmenter, Function):
        followed = _from_masks(map(segmenter.mask, video), alone)
        if segmenter.has_erred:
            followed = _from_masks(map(segmenter.mask, video), alone)
    else:
        followed = _by_model(video, coarse, segmenter)
    if not followed.detections:
        raise EmptySequenceError("The segmenter finds nobody. If the person is small in the picture, set region.")
    return replace(followed, detections=of_usual_size(followed.detections)) if alone else followed


def _by_model(video: Iterable[Frame], coarse: CoarsePass, model: Model) -> Followed:
    """What moves guides the model, unless it is mostly hidden, or turns out to be no person or only a limb."""
    with suppress(EmptySequenceError):
        guide, others = choose_person(coarse)
        detections = follow(model, video, guide) if len(guide) > len(guide.hidden) else {}
        tallest = LIMB * guide.height
        if 2 * sum(detection.box.height < tallest for detection in detections.values()) > len(guide):
            return Followed(coarse.shape, len(coarse.frames), detections, 1 + len(others))
    # A search that follows a loss may find someone else, so one person is picked.
    return _from_masks(Followed(coarse.shape, len(coarse.frames), follow(model, video)), alone=True)


def _from_masks(masks: Iterable[np.ndarray], alone: bool) -> Followed:
    crowd = Crowd()
    everyone = {}
    for number, mask in enumerate(masks):
        crowd.add(mask)
        if not alone and mask.any():
            everyone[number] = Detection.of(mask)
    followed = crowd.follow_one()
    return followed if alone else replace(followed, detections=everyone)


def _shows_masks(video: Iterable[Frame]) -> bool:
    """Whether a video is already white figures on black, give or take their edges."""
    has_figure = False
    for frame in islice(video, STRETCH):
        channels = frame.rgb()[::2, ::2].transpose(2, 0, 1).copy()  # not averaged, which would make edges grey
        dark, white = (channels.max(axis=0) < DARK_BELOW).sum(), (channels.min(axis=0) > WHITE_ABOVE).sum()
        if 2 * dark < channels[0].size or channels[0].size - dark - white > white / 4 + 4:
            return False
        has_figure |= white > 0
    return has_figure
