"""Synthetic video of known masks: clothes, a textured scene, a shadow, a soft lens and sensor noise."""

import av
import cv2
import numpy as np


def stage(masks, seed=0, shadow=True, noise=3.0):
    """BGR frames. The scene depends on the seed alone, so blank masks give its background."""
    rng = np.random.default_rng(seed)
    rows, columns = masks.shape[1:]
    scene = rng.uniform(110, 200, 3) + cv2.resize(rng.normal(0, 10, (12, 30, 3)), (columns, rows))
    scene += rng.normal(0, 5, (rows, columns, 1))
    shirt = rng.uniform(0, 255, 3)
    trousers = rng.uniform(10, 90, 3)
    clothes = np.where(np.arange(rows)[:, None, None] < rows // 2, shirt, trousers)
    frames = []
    for mask in masks:
        frame = scene * (1 - 0.3 * shadow * shadow_of(mask)[:, :, None])
        frame = cv2.GaussianBlur(np.where(mask[:, :, None], clothes, frame).astype(np.float32), (0, 0), 0.7)
        frames.append((frame + noise * rng.standard_normal(frame.shape, np.float32)).clip(0, 255).astype(np.uint8))
    return frames


def shadow_of(mask):
    """Thrown on a wall behind, to the side."""
    return np.roll(mask, 9, axis=1) & ~mask


def write_video(path, frames, codec="mpeg4", pixels="yuv420p", rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        stream.bit_rate = 1_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="bgr24")))
        container.mux(stream.encode())
    return path


def mean_iou(found, truth):
    return np.mean([(one & other).sum() / (one | other).sum() for one, other in zip(found, truth, strict=True)])


def tight(frame):
    """A mask, cropped to its foreground."""
    rows, columns = np.nonzero(frame)
    return frame[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
