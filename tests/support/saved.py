"""Writes sequences as people have them, and loads them as a sweep would."""

import io
import tarfile
import zipfile

import cv2
import numpy as np

from gpu_topsig.gait import reader
from gpu_topsig.gait.cropping import MASK_FACTS
from gpu_topsig.gait.method import Ingest
from gpu_topsig.gait.parameters import MaskParameters


def png(mask):
    return cv2.imencode(".png", np.asarray(mask, np.uint8) * 255)[1].tobytes()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def frame_files(folder, frames):
    return {f"{folder}/{number:03}.png".lstrip("/"): png(frame) for number, frame in enumerate(frames, 1)}


def write(root, files):
    """A name that ends with a slash is an empty folder."""
    for name, content in files.items():
        path = root / name
        if name.endswith("/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return root


def pack(suffix, files):
    content = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    else:
        with tarfile.open(fileobj=content, mode="w" if suffix == ".tar" else "w:gz") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                member.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
                archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def sources(root):
    return {source.id: source for source in reader.find(str(root))}


def load(source, **settings):
    """What `ingest` would store, in a form that compares with ==."""
    columns = Ingest().load(reader.list_files(source), MaskParameters.of(settings))
    facts = dict(zip(MASK_FACTS, columns["facts"][0].tolist(), strict=True))
    return {"boxes": columns["boxes"].values.tolist(), "bits": columns["bits"].values.tobytes()} | facts


def load_one(path, **settings):
    (source,) = sources(path).values()
    return load(source, **settings)
