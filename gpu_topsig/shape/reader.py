"""Finds pictures and scans, and reads each as a mask with its place in space. Each file is one shape."""

import gzip
import math
import re
import struct
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import IO, TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import DTypeLike

from gpu_topsig.errors import EmptySequenceError, InputError, TopsigError
from gpu_topsig.readers import paths
from gpu_topsig.readers.arrays import NUMBER_KINDS, npy_header
from gpu_topsig.readers.files import NUMBER, Files, Source, find_files, list_named, require_distinct
from gpu_topsig.readers.limits import MAX_HELD_BYTES, require_at_most
from gpu_topsig.shape.parameters import ShapeParameters
from gpu_topsig.topology.cubical.engines import check_mask_shape

if TYPE_CHECKING:
    from tifffile import TiffFile

MIN_SLICES = 4  # fewer numbered pictures than this are not mistaken for a scan
MAX_EDGE_OF_LIGHT_SHAPE = 0.5  # the share of a picture's edge that is light, up to which its ground is dark,
MIN_EDGE_OF_LIGHT_GROUND = 0.9  # and from which its ground is light
LABEL_TOLERANCE = 0.01  # a NIfTI file's scaling leaves whole numbers slightly off
LUMA = np.array([299, 587, 114], np.uint32)  # thousandths of red, green and blue, from ITU-R BT.601
MILLIMETRES = {  # in each unit, as NIfTI, OME and ImageJ spell it
    **dict.fromkeys(["m", "meter"], 1e3),
    **dict.fromkeys(["in", "inch"], 25.4),
    **dict.fromkeys(["µm", "μm", "\\u00b5m", "um", "micron", "microns"], 1e-3),
    **dict.fromkeys(["å", "\\u00c5"], 1e-7),
    **{"cm": 10.0, "mm": 1.0, "nm": 1e-6, "pm": 1e-9},
    **dict.fromkeys(["", "pixel", "pixels", "unknown"], 1.0),
}
# For each value of a TIFF's tag: whether to exchange its rows and columns, and which axes then to reverse.
TIFF_ORIENTATIONS = dict(enumerate(product([False, True], [(), (-1,), (-1, -2), (-2,)]), start=1))


class Scan(NamedTuple):
    """What a file holds. A voxel lies at `steps @ index + origin`, in millimetres if the file has a unit."""

    values: np.ndarray
    steps: np.ndarray  # (axis of space, axis of the array)
    origin: np.ndarray


def find(root: str) -> list[Source]:
    """Every picture and scan at or below a path. Its id has no suffix, even if that is `.nii.gz` or `.ome.tif`."""
    sources = [
        replace(source, id=re.sub(r"(?i)(?<=[^/])\.(nii|ome)$", "", source.id))
        for source in find_files(root, tuple(FORMATS))
    ]
    _warn_of_slices(sources)
    return require_distinct(sources)


def list_files(source: Source) -> Files:
    return list_named(source.path, source.names)


def _warn_of_slices(sources: list[Source]) -> None:
    """Nothing tells a scan's slices from numbered specimens, so say which they are taken for."""
    series = defaultdict(list)
    for source in sources:
        if source.names[0].lower().endswith(PICTURE_SUFFIXES):
            series[source.path, NUMBER.sub("#", source.names[0])].append(source)
    in_folder = Counter(source.path for source in sources)
    for (folder, pattern), members in series.items():
        if len(members) >= MIN_SLICES and 2 * len(members) > in_folder[folder] and not _is_stack(members[0]):
            warnings.warn(
                f"Each of the {len(members):,} pictures {pattern} in {folder} is taken as a shape of its own. If they "
                "are the slices of one scan, save them as one TIFF stack.",
                stacklevel=2,
            )
            return


def _is_stack(source: Source) -> bool:
    from tifffile import TiffFile

    with suppress(Exception), paths.open_file(source.place) as file:  # a damaged file fails when it is read
        return TiffFile(file).pages.is_multipage
    return False


def read_shape(files: Files, parameters: ShapeParameters) -> Scan:
    """An input's scan, with booleans for values."""
    name = files.own_name
    read = next(read for suffix, read in FORMATS.items() if name.lower().endswith(suffix))
    with files.open(name) as file:
        try:
            values, steps, origin = read(name, file, parameters)
        except (TopsigError, MemoryError):
            raise
        except Exception as error:  # each library has errors of its own for a damaged file
            raise InputError(f"{name} is damaged, or is not what its suffix says: {error}") from error
    if parameters.spacing:
        if len(parameters.spacing) != values.ndim:
            raise InputError(f"{name} has {values.ndim} axes, but spacing has {len(parameters.spacing)} distances.")
        with np.errstate(invalid="ignore"):
            steps = steps / np.linalg.norm(steps, axis=0) * parameters.spacing
    if not (np.isfinite(steps).all() and np.isfinite(origin).all() and np.linalg.matrix_rank(steps) == values.ndim):
        raise InputError(f"{name} has an impossible spacing or orientation: {steps.tolist()}.")
    return Scan(_mask(name, values, parameters), steps, origin)


# From levels to a mask


def _mask(name: str, values: np.ndarray, parameters: ShapeParameters) -> np.ndarray:
    """Which voxels are the shape. One that is not a number never is."""
    lowest, highest = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    levels = f"from {lowest:g} to {highest:g}"
    is_plain_mask = 0 <= lowest <= highest == 1 and not name.lower().endswith(PICTURE_SUFFIXES)
    label, threshold = parameters.label_value, parameters.grey_threshold
    if values.dtype == bool:  # it is a mask already, as a probe for a store of grey scans may be
        label = threshold = None
    if label is not None:
        mask = (values >= label - LABEL_TOLERANCE) & (values <= label + LABEL_TOLERANCE)
    elif threshold is None and not lowest < highest:  # a mask may be solid, but a page of one level is blank
        mask = (values == 1) & is_plain_mask
    else:
        if threshold is None and np.count_nonzero(values > lowest) != np.count_nonzero(values == highest):
            raise InputError(
                f"{name} has more than two levels, {levels}. Set grey_threshold to the level that parts the shape "
                "from its ground, or label_value to the shape's value in a segmentation."
            )
        threshold = lowest if threshold is None else threshold
        mask = values > threshold
        foreground = parameters.foreground
        if foreground == "dark" or (foreground == "auto" and not is_plain_mask and _has_light_ground(name, mask)):
            mask = values <= threshold
    if not mask.any():
        raise EmptySequenceError(f"No voxel of {name} is part of a shape. Its levels run {levels}.")
    return mask


def _has_light_ground(name: str, light: np.ndarray) -> bool:
    """Judge by the edge. A light edge proves nothing of a volume, which may be cut from within a solid."""
    faces = [np.moveaxis(light, axis, 0)[[0, -1]] for axis, side in enumerate(light.shape) if side > 2]
    share = np.concatenate(faces, axis=None).mean() if faces else 0
    if share <= MAX_EDGE_OF_LIGHT_SHAPE:
        return False
    if share >= MIN_EDGE_OF_LIGHT_GROUND and light.ndim == 2:
        return True
    raise InputError(
        f"{share:.0%} of the edge of {name} is light, so its shape could be either light or dark. "
        "Set foreground=light or foreground=dark."
    )


def _grey(name: str, colours: np.ndarray, parameters: ShapeParameters) -> np.ndarray:
    """The levels of pixels (..., channel): the opacity of a cut-out, and otherwise the brightness."""
    has_alpha = colours.shape[-1] in (2, 4)
    colour = colours[..., :-1] if has_alpha else colours
    if (colour == colour[..., :1]).all():
        grey = colour[..., 0]
    elif parameters.label_value is None:
        grey = colour @ LUMA / 1000
    else:
        raise InputError(f"{name} is in colour, so it has no label values. Save it in grey, or with a palette.")
    alpha = colours[..., -1]
    if not has_alpha or parameters.label_value is not None or alpha.all() or not alpha.any():
        return grey
    if parameters.grey_threshold is None and len(np.unique(grey[alpha > 0])) == 2:
        raise InputError(
            f"{name} has two colours as well as transparency, so either could mark its shape. "
            "Set grey_threshold=0 to take all that shows, or save it without transparency."
        )
    return alpha


# The formats


def _check_header(name: str, shape: tuple[int, ...], dtype: DTypeLike, channels: int = 1) -> None:
    """Refuse what is no picture or volume, or is too large, before any of it is decoded."""
    dtype = np.dtype(dtype)
    if len(shape) not in (2, 3) or min(shape) < 1 or dtype.kind not in NUMBER_KINDS:
        raise InputError(f"{name} is {dtype} of shape {shape}, but a shape is numbers with two or three axes.")
    check_mask_shape(shape)
    require_at_most(name, math.prod(shape) * channels * dtype.itemsize, MAX_HELD_BYTES, "bytes")


def _upright(values: np.ndarray, spacing: list[float]) -> Scan:
    return Scan(values, np.diag(spacing), np.zeros(values.ndim))


def _millimetres(name: str, unit: str) -> float:
    if unit.lower() not in MILLIMETRES:
        raise InputError(f"{name} has lengths in {unit!r}, which is no known unit. Set spacing.")
    return MILLIMETRES[unit.lower()]


def _read_npy(name: str, file: IO[bytes], parameters: ShapeParameters) -> Scan:
    _check_header(name, *npy_header(file))
    file.seek(0)
    values = np.lib.format.read_array(file, allow_pickle=False)
    return _upright(values, [1.0] * values.ndim)


def _read_png(name: str, file: IO[bytes], parameters: ShapeParameters) -> Scan:
    """OpenCV decodes the colours, since Pillow keeps only 8 of their 16 bits."""
    import cv2
    from PIL.PngImagePlugin import PngImageFile

    image = PngImageFile(file)
    _check_header(name, image.size[::-1], np.uint16, channels=4)
    if image.is_animated:
        raise InputError(f"{name} is an animation. Save one picture, or the slices of a scan as a TIFF stack.")
    across, down = image.info.get("dpi") or image.info.get("aspect") or (1, 1)
    if image.mode == "P" and parameters.label_value is not None:
        values = np.asarray(image)
    else:
        file.seek(0)
        decoded = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if decoded is None:
            raise ValueError("its pixels cannot be decoded.")
        values = (
            decoded if decoded.ndim == 2 else _grey(name, decoded[..., [2, 1, 0, 3][: decoded.shape[2]]], parameters)
        )
    return _upright(values, [across / down if across and down else 1.0, 1.0])


def _read_nifti(name: str, file: IO[bytes], parameters: ShapeParameters) -> Scan:
    """A NIfTI file lies in space, so it is a volume even if it has one slice."""
    import nibabel

    stream = gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file
    is_second_version = nibabel.Nifti2Header.may_contain_header(stream.read(nibabel.Nifti2Header.sizeof_hdr))
    stream.seek(0)
    kind: Any = nibabel.Nifti2Image if is_second_version else nibabel.Nifti1Image
    image = kind.from_stream(stream)
    header, sides = image.header, (*image.shape, 1, 1)
    if math.prod(sides[3:]) > 1:
        raise InputError(f"{name} has the shape {image.shape}, which is several volumes. Give each a file of its own.")
    is_scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
    _check_header(name, sides[:3], float if is_scaled else header.get_data_dtype())
    values = np.asarray(image.dataobj).reshape(sides[:3])
    stream.read(1)  # gzip checks its sum only at the end
    # With neither code, the standard takes the spacing alone, where nibabel would mirror the first axis.
    is_placed = header["sform_code"] or header["qform_code"]
    affine = image.affine if is_placed else np.diag([*header["pixdim"][1:4], 1.0])
    affine = affine * _millimetres(name, header.get_xyzt_units()[0])
    return Scan(values, affine[:3, :3], affine[:3, 3])


def _read_tiff(name: str, file: IO[bytes], parameters: ShapeParameters) -> Scan:
    """A picture (row, column), or a stack (slice, row, column)."""
    from tifffile import PHOTOMETRIC, TIFF, TiffFile

    tiff = TiffFile(file, name=name)
    if tiff.is_shaped and not tiff.is_ome and len(tiff.series) > 1:  # its slices were appended one by one
        file.seek(0)
        tiff = TiffFile(file, name=name, is_shaped=False)
    series, page = tiff.series[0], tiff.series[0].keyframe
    sizes = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1 or axis in "YX"]
    axes = "".join(axis for axis, _ in sizes)
    shape = tuple(size for axis, size in sizes if axis != "S")  # S is for the samples of a colour
    if len(tiff.series) > 1 or not re.fullmatch("[ZQI]?YX", axes.replace("S", "")):
        raise InputError(
            f"{name} has {len(tiff.series)} series, and the first has the axes {axes}. A shape is one picture (YX) or "
            "one stack (ZYX). Give each series, channel (C) or time (T) a file of its own, or mark its slices as Z."
        )
    _check_header(name, shape, series.dtype, page.samplesperpixel)
    _require_every_slice(name, tiff)
    values = series.asarray() if page.compression in TIFF.DECOMPRESSORS else _decode_with_pillow(tiff, file)
    values = values.reshape([size for _, size in sizes])
    if "S" in axes:
        if page.photometric != PHOTOMETRIC.RGB and not (page.samplesperpixel == 2 and page.extrasamples):
            raise InputError(f"{name} has several channels, which are not RGB. Save it in grey.")
        values = _grey(name, np.moveaxis(values, axes.index("S"), -1), parameters)
    spacing = [1.0] * values.ndim if parameters.spacing else _tiff_spacing(name, tiff, values.ndim)
    transposed, flipped = TIFF_ORIENTATIONS[page.tags.valueof("Orientation", 1)]
    if transposed:
        values, spacing = values.swapaxes(-1, -2), [*spacing[:-2], spacing[-1], spacing[-2]]
    return _upright(np.flip(values, flipped), spacing)


def _require_every_slice(name: str, tiff: "TiffFile") -> None:
    """tifffile would read what there is of a stack that is cut short or is spread over files, and only log it."""
    series = tiff.series[0]
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    declared = (tiff.imagej_metadata or {}).get("images", 1)
    if next_page or series.size < declared * series.keyframe.size or (tiff.is_ome and None in list(series)):
        raise InputError(f"{name} lacks some of its slices. It is cut short, or the rest are in other files.")


def _decode_with_pillow(tiff: "TiffFile", file: IO[bytes]) -> np.ndarray:
    """The samples as they are stored, for LZW and the other compressions that tifffile leaves to a large package."""
    from PIL.TiffImagePlugin import TiffImageFile
    from tifffile import PHOTOMETRIC

    series, page = tiff.series[0], tiff.series[0].keyframe
    transposed, flipped = TIFF_ORIENTATIONS[page.tags.valueof("Orientation", 1)]
    file.seek(0)
    image = TiffImageFile(file)
    values = np.empty((len(series), *page.shape), series.dtype)
    for position, one in enumerate(filter(None, series)):
        image.seek(one.index)
        pixels = np.flip(np.asarray(image), tuple(axis + 2 for axis in flipped))  # Pillow has turned it upright
        pixels = pixels.swapaxes(0, 1) if transposed else pixels
        values[position] = np.moveaxis(pixels, -1, 0) if page.axes == "SYX" else pixels
    was_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample <= 8
    return ~values if was_inverted else values


def _tiff_spacing(name: str, tiff: "TiffFile", axes: int) -> list[float]:
    """OME and ImageJ record true lengths. Other files' resolution is for printing, and gives only proportions."""
    if tiff.ome_metadata:
        pixels = next(ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels")).attrib
        keys = [f"PhysicalSize{axis}" for axis in "ZYX"[-axes:]]
        missing = [key for key in keys if key not in pixels]
        if not missing:
            return [float(pixels[key]) * _millimetres(name, pixels.get(f"{key}Unit", "µm")) for key in keys]
        if missing != keys:
            raise InputError(f"{name} gives its spacing along some axes, but has no {missing[0]}. Set spacing.")
    across, down = (resolution or 1 for resolution in tiff.series[0].keyframe.resolution)
    imagej = tiff.imagej_metadata or {}
    if "unit" in imagej or "spacing" in imagej:  # ImageJ leaves out a spacing of 1, and units that repeat the first
        lengths = {"zunit": abs(imagej.get("spacing", 1)), "yunit": 1 / down, "unit": 1 / across}
        unit = imagej.get("unit", "")
        return [length * _millimetres(name, imagej.get(key, unit)) for key, length in lengths.items()][-axes:]
    return [1.0, across / down, 1.0][-axes:]


FORMATS: dict[str, Callable[[str, IO[bytes], ShapeParameters], Scan]] = {
    ".png": _read_png,
    ".tif": _read_tiff,
    ".tiff": _read_tiff,
    ".nii": _read_nifti,
    ".nii.gz": _read_nifti,
    ".npy": _read_npy,
}
PICTURE_SUFFIXES = (".png", ".tif", ".tiff")
