"""However a shape is saved, it is read as the same mask in the same place, or the message says what is wrong."""

import gzip
import io
import itertools
import warnings

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.files import FileInMemory
from gpu_topsig.shape import reader
from gpu_topsig.shape.parameters import ShapeParameters

STACK = np.pad(np.random.default_rng(0).random((5, 7, 9)) < 0.6, 1)
PICTURE = STACK[2]
WHITE = STACK * np.uint8(255)


def read(name, content, **settings):
    return reader.read_shape(FileInMemory(name, content), ShapeParameters(**settings))


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def png(pixels, **options):
    return saved((pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save, "PNG", **options)


def tiff(pixels, **options):
    return saved(tifffile.imwrite, pixels, **options)


def pillow_tiff(slices, **options):
    first, *others = map(Image.fromarray, slices)
    return saved(first.save, "TIFF", save_all=True, append_images=others, **options)


def nifti(values, affine=None):
    return nibabel.Nifti1Image(values, affine).to_bytes()


def coloured(shape, ground, mask=PICTURE, dtype=np.uint8):
    return np.where(mask[..., None], shape, ground).astype(dtype)


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def appended(file, slices):
    with tifffile.TiffWriter(file) as writer:
        for one in slices:
            writer.write(one)


PNGS = {
    "1 bit": png(PICTURE),
    "zeros and ones": png(PICTURE.astype(np.uint8)),
    "16 bits": png(PICTURE + np.uint16(1000)),
    "16 bits of colour": cv2.imencode(".png", coloured([1, 2, 3], 0, dtype=np.uint16))[1].tobytes(),
    "dark on light": png(~PICTURE),
    "red on white": png(coloured([200, 0, 0], 255)),
    "opaque": png(coloured([0, 0, 9, 255], [0, 0, 0, 255])),
    "black cut-out": png(coloured([0, 0, 0, 255], 0)),
    "grey cut-out": png(coloured([7, 255], [255, 0])),
    "palette": png(with_palette(~PICTURE, [255, 255, 255, 0, 0, 0])),
    "transparent palette": png(with_palette(PICTURE, [0] * 6), transparency=0),
    "transparent level": png(WHITE[2], transparency=0),
}
TIFFS = {
    "plain": tiff(WHITE),
    "1 bit": tiff(STACK),
    "big and big-endian": tiff(STACK * np.float32(0.5), bigtiff=True, byteorder=">"),
    "tiles": tiff(WHITE, tile=(16, 16), compression="zlib"),
    "colour": tiff(coloured([0, 90, 0], 0, STACK)),
    "planes of colour": tiff(np.stack([WHITE] * 3, axis=1), photometric="rgb", planarconfig="separate"),
    "appended": saved(appended, WHITE),
    "one time and channel": tiff(WHITE[None, :, None], ome=True, metadata={"axes": "TZCYX"}),
    "ImageJ past 4 GB": tiff(WHITE, imagej=True, truncate=True, metadata={"axes": "ZYX"}),
    "LZW": pillow_tiff(STACK * np.uint16(300), compression="tiff_lzw"),
    "LZW in colour": pillow_tiff(coloured([0, 90, 0], 0, STACK), compression="tiff_lzw"),
    "LZW, with zero as white": pillow_tiff(~WHITE, compression="tiff_lzw", tiffinfo={262: 0}),
    "PackBits": pillow_tiff(WHITE, compression="packbits"),
    "fax": pillow_tiff(STACK, compression="group4"),
}


@pytest.mark.parametrize("kind", PNGS)
def test_every_kind_of_png_gives_the_picture(kind):
    np.testing.assert_array_equal(read("a.PNG", PNGS[kind]).values, PICTURE)


@pytest.mark.parametrize("kind", TIFFS)
def test_every_kind_of_tiff_gives_the_stack(kind):
    scan = read("a.tif", TIFFS[kind])
    np.testing.assert_array_equal(scan.values, STACK)
    np.testing.assert_array_equal(scan.steps, np.eye(3))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_a_viewer_turns_it(orientation, compression):
    upright = Image.fromarray(WHITE[2])
    upright.getexif()[274] = orientation
    content = pillow_tiff(WHITE[2:3], compression=compression, tiffinfo={274: orientation})
    np.testing.assert_array_equal(read("a.tif", content).values, np.asarray(ImageOps.exif_transpose(upright)) > 0)


OME = {"axes": "ZYX", "PhysicalSizeX": 500, "PhysicalSizeY": 250}
IMAGEJ = {"imagej": True, "resolution": (1 / 500, 1 / 250)}


@pytest.mark.parametrize(
    ("name", "content", "spacing"),
    [
        (
            "a.tif",
            tiff(WHITE, ome=True, metadata=OME | {"PhysicalSizeZ": 2, "PhysicalSizeZUnit": "mm"}),
            [2, 0.25, 0.5],
        ),
        ("a.tif", tiff(WHITE, **IMAGEJ, metadata={"axes": "ZYX", "unit": "\\u00B5m", "spacing": 2e3}), [2, 0.25, 0.5]),
        ("a.tif", tiff(WHITE, **IMAGEJ, metadata={"axes": "ZYX", "unit": "micron"}), [0.001, 0.25, 0.5]),
        ("a.tif", tiff(WHITE[2], resolution=(300, 150), resolutionunit="inch"), [2, 1]),
        ("a.png", png(PICTURE, dpi=(254, 127)), [2, 1]),
    ],
    ids=["OME", "ImageJ", "ImageJ's default", "TIFF's dots", "PNG's dots"],
)
def test_spacing_is_read_in_millimetres(name, content, spacing):
    np.testing.assert_allclose(read(name, content).steps, np.diag(spacing))
    given = (3, 2, 1)[-len(spacing) :]
    np.testing.assert_allclose(read(name, content, spacing=given).steps, np.diag(given))


def points_of(scan):
    return sorted((np.argwhere(scan.values) @ scan.steps.T + scan.origin).round(3).tolist())


def test_a_nifti_lies_in_one_place_however_its_axes_are_stored():
    image = nibabel.Nifti1Image(WHITE, nibabel.affines.from_matvec(np.diag([2, 1, 0.5]), [10, 20, 30]))
    expected = sorted((np.argwhere(STACK) * [2, 1, 0.5] + [10, 20, 30]).tolist())
    for order in itertools.permutations(range(3)):
        turned = image.as_reoriented(np.column_stack([order, [-1, 1, -1]]))
        assert points_of(read("a.nii.gz", gzip.compress(turned.to_bytes()))) == expected
    in_metres = nibabel.Nifti2Image(WHITE[..., None], np.diag([1e-3, 1e-3, 1e-3, 1]) @ image.affine)
    in_metres.header.set_xyzt_units("meter")
    assert points_of(read("a.nii", in_metres.to_bytes())) == expected
    assert points_of(read("a.nii", nifti(WHITE))) == np.argwhere(STACK).tolist()


def test_thresholds_and_labels_are_in_the_files_true_values():
    labels = STACK * (1 + np.indices(STACK.shape)[2] % 3)
    scaled = nibabel.Nifti1Image(labels.astype(float), np.eye(4), dtype=np.int16).to_bytes()
    assert nibabel.Nifti1Image.from_bytes(scaled).dataobj.slope < 0.01
    np.testing.assert_array_equal(read("a.nii", scaled, label_value=2).values, labels == 2)
    np.testing.assert_array_equal(read("a.nii", scaled, grey_threshold=1.5).values, labels > 1)
    palette = png(with_palette(labels[2], [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]))
    np.testing.assert_array_equal(read("a.png", palette, label_value=2).values, labels[2] == 2)
    ink = png((255 - 80 * labels[2]).astype(np.uint8))
    np.testing.assert_array_equal(read("a.png", ink, grey_threshold=128).values, labels[2] > 1)
    np.testing.assert_array_equal(read("a.png", ink, grey_threshold=128, foreground="light").values, labels[2] <= 1)


@pytest.mark.parametrize("values", [~STACK, np.ones((3, 3)), np.where(STACK, 1, np.nan), np.asfortranarray(STACK)])
def test_an_array_of_zeros_and_ones_is_taken_as_it_is(values):
    np.testing.assert_array_equal(read("a.npy", saved(np.save, values)).values, values == 1)


@pytest.mark.parametrize("settings", [{"grey_threshold": 128}, {"label_value": 3}])
def test_booleans_are_a_mask_already(settings):
    np.testing.assert_array_equal(read("a.npy", saved(np.save, STACK), **settings).values, STACK)


def only_the_header(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": shape})


def huge_nifti():
    header = nibabel.Nifti1Header()
    header.set_data_shape((3000, 3000, 3000))
    return header.binaryblock + bytes(4)


REFUSALS = [
    (
        "a.png",
        png(np.arange(99, dtype=np.uint8).reshape(9, 11)),
        "more than two levels, from 0 to 98. Set grey_threshold",
    ),
    ("a.png", png(np.tri(9, k=3, dtype=bool)), "either light or dark"),
    ("a.tif", tiff(~WHITE), "100% of the edge"),
    ("a.png", png(np.dstack([WHITE[3]] * 3 + [WHITE[2]])), "two colours as well as transparency"),
    ("a.png", png(WHITE[2], save_all=True, append_images=[Image.fromarray(WHITE[3])]), "an animation"),
    ("a.png", png(np.zeros((1, 16001), bool))[:60], "past the limit"),
    ("a.png", PNGS["palette"][:-30], "damaged"),
    ("a.tif", b"", "damaged"),
    ("a.tif", TIFFS["LZW"][: len(TIFFS["LZW"]) // 2], "slices|damaged"),
    ("a.tif", tiff(WHITE, imagej=True, metadata={"axes": "ZYX"})[:-900], "slices|damaged"),
    ("a.tif", TIFFS["one time and channel"].replace(b'SizeZ="7"', b'SizeZ="9"'), "lacks some of its slices"),
    ("a.tif", tiff(WHITE, imagej=True, metadata={"axes": "TYX"}), "the axes TYX"),
    ("a.tif", saved(appended, [WHITE[2], WHITE[3, 1:]]), "2 series"),
    ("a.tif", tiff(WHITE, ome=True, metadata=OME), "no PhysicalSizeZ"),
    ("a.tif", tiff(WHITE, imagej=True, metadata={"axes": "ZYX", "unit": "rod"}), "no known unit"),
    ("a.nii", nifti(np.stack([WHITE, WHITE], axis=-1)), "several volumes"),
    ("a.nii", huge_nifti(), "past the limit"),
    ("a.nii.gz", gzip.compress(nifti(WHITE))[:-8] + bytes(8), "damaged"),
    ("a.npy", saved(np.save, np.array([[print]])), "is object of shape"),
    ("a.npy", saved(np.save, np.ones(4)), "two or three axes"),
    ("a.npy", only_the_header((900, 900, 900)), "bytes; the limit"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_file_that_is_ambiguous_damaged_or_too_large_is_refused(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("settings", [{}, {"foreground": "dark"}, {"grey_threshold": 100}, {"label_value": 3}])
def test_a_blank_page_is_skipped(settings):
    with pytest.raises(EmptySequenceError, match="from 255 to 255"):
        read("a.png", png(np.full((5, 5), 255, np.uint8)), **settings)


def test_ids_have_no_suffix_and_stay_distinct(tmp_path):
    for name in "a.nii.gz", "b.OME.TIF", "c.1.npy", "notes.gz":
        (tmp_path / name).touch()
    assert sorted(source.id for source in reader.find(str(tmp_path))) == ["a", "b", "c.1"]
    (tmp_path / "a.nii").touch()
    with pytest.raises(InputError, match="would both have the id 'a'"):
        reader.find(str(tmp_path))


def test_numbered_pictures_are_said_to_be_many_shapes_and_numbered_stacks_need_no_word(tmp_path):
    for number in range(5):
        tifffile.imwrite(tmp_path / f"z{number}.tif", WHITE)
    with warnings.catch_warnings(action="error"):
        assert len(reader.find(str(tmp_path))) == 5
    for number in range(5):
        tifffile.imwrite(tmp_path / f"z{number}.tif", WHITE[number])
    with pytest.warns(UserWarning, match="Each of the 5 pictures z#.tif .* a shape of its own"):
        assert len(reader.find(str(tmp_path))) == 5
