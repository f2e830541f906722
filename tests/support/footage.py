"""Synthetic video of known masks: clothes, a textured scene, a shadow, a soft lens and sensor noise."""

from functools import lru_cache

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


def write_video(path, frames, codec="mpeg4", pixels="yuv420p", display=(), coding=(), sound="", **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        stream.bit_rate = 1_000_000
        if codec == "libx264":  # by default, its output differs from run to run
            stream.options = {"preset": "veryfast", "x264-params": "cpu-independent=1:mbtree=0:threads=1"}
        if codec == "libvpx":  # by default, it is slow
            stream.options = {"deadline": "realtime", "cpu-used": "8"}
        for name, value in dict(coding).items():
            setattr(stream.codec_context, name, value)
        if display:
            stream.set_display_rotation(*display)
        if sound:  # it outlasts the pictures
            audio = container.add_stream(sound, rate=44100, layout="mono", bit_rate=64_000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 3000 * len(frames)), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 44100, 0
            container.mux(audio.encode(silence) + audio.encode())
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="bgr24")))
        container.mux(stream.encode())
    return path


def mean_iou(found, truth):
    pairs = zip(found, truth, strict=True)
    return np.mean([np.count_nonzero(one & other) / np.count_nonzero(one | other) for one, other in pairs])


def tight(frame):
    """A mask, cropped to its foreground."""
    rows, columns = np.nonzero(frame)
    return frame[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def paving(shape, seed=0, grain=1.0):
    """A scene with corners to steady by, as BGR floats."""
    rng = np.random.default_rng(seed)
    texture = sum(cv2.GaussianBlur(rng.normal(0, 35 * blur, shape), (0, 0), blur * grain) for blur in (1, 4))
    return (np.array([150, 160, 170]) + texture[:, :, None]).astype(np.float32)


def dressed(scene, mask, shirt=(40, 40, 190), trousers=(110, 50, 30)):
    """One frame of floats, with a figure before a scene."""
    frame = np.broadcast_to(scene, (*mask.shape, 3)).astype(np.float32, order="C")
    rows, columns = np.nonzero(mask)
    if len(rows):
        frame[rows, columns] = np.where(rows[:, None] < np.unique(rows).mean(), shirt, trousers)
    return frame


def filmed(frames, seed=0):
    """Bytes, through a soft lens and a noisy sensor."""
    noise = _sensor_noise(frames[0].shape, seed)
    softened = (cv2.GaussianBlur(frame, (0, 0), 0.6) + noise[index % 7] for index, frame in enumerate(frames))
    return [frame.clip(0, 255, out=frame).astype(np.uint8) for frame in softened]


@lru_cache(maxsize=2)
def _sensor_noise(shape, seed):
    return 2 * np.random.default_rng(seed).standard_normal((7, *shape), np.float32)


def jumping_jacks(frames=40, shape=(150, 200)):
    """Masks of someone who stays on the spot."""
    masks = np.zeros((frames, *shape), np.uint8)
    for index, mask in enumerate(masks):
        spread = (1 - np.cos(index * np.pi / 10)) / 2
        cv2.circle(mask, (100, 40), 8, 1, -1)
        cv2.line(mask, (100, 55), (100, 85), 1, 18)
        for side in (-1, 1):
            arm = 0.2 + 2.5 * spread
            hand = (round(100 + side * (8 + 38 * np.sin(arm))), round(54 + 38 * np.cos(arm)))
            cv2.line(mask, (100 + 8 * side, 54), hand, 1, 6)
            cv2.line(mask, (100 + 4 * side, 88), (round(100 + side * (6 + 24 * spread)), 136), 1, 8)
    return masks > 0


def colour_model(path, weights=(10.0, -10.0, 0.0), bias=-2.5):
    """An ONNX file of one 1 x 1 convolution of red, green and blue, which finds what is red."""

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def field(tag, *values):
        if isinstance(values[0], int):
            return b"".join(number(tag << 3) + number(value) for value in values)
        content = b"".join(values)
        return number(tag << 3 | 2) + number(len(content)) + content

    def tensor(name, shape, values):
        return field(5, field(1, *shape), field(2, 1), field(8, name), field(9, np.float32(values).tobytes()))

    def picture(tag, name, channels):
        shape = field(2, *(field(1, field(1, size)) for size in (1, channels, 256, 256)))
        return field(tag, field(1, name), field(2, field(1, field(1, 1), shape)))

    kernel = field(5, field(1, b"kernel_shape"), field(8, 1, 1), field(20, 7))
    node = field(1, field(1, b"x"), field(1, b"w"), field(1, b"b"), field(2, b"y"), field(4, b"Conv"), kernel)
    constants = tensor(b"w", (1, 3, 1, 1), weights) + tensor(b"b", (1,), [bias])
    graph = field(7, node, field(2, b"colour"), constants, picture(11, b"x", 3), picture(12, b"y", 1))
    path.write_bytes(field(1, 7) + graph + field(8, field(2, 13)))
    return path
