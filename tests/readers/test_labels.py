import pickle

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import find_labels
from tests.support.labels import CASIA, IDS, labels_at
from tests.support.saved import pack, write


@pytest.mark.parametrize(
    ("id", "labels"),
    [
        ("001/nm-01/090", CASIA),
        ("videos/001-nm-01-090", CASIA),
        ("001/fq01", {"subject": "001", "condition": "fq", "take": "01"}),
        ("fyc/00_1", {"subject": "fyc", "view": "00", "take": "1"}),
        ("Silhouette_015-01/00002", {"view": "015", "take": "01", "subject": "00002"}),
        ("train/00001/4XPn5Z28", {"split": "train", "subject": "train/00001", "take": "4XPn5Z28"}),
        ("test/gallery/20001/79XJefi8", {"split": "gallery", "subject": "20001", "take": "79XJefi8"}),
        ("test/gallery/00001/79XJefi8", {"split": "gallery", "subject": "00001", "take": "79XJefi8"}),
        ("train/7/walk", {"split": "train", "subject": "7", "take": "walk"}),
        ("a12_s03_e02_skeleton3D", {"action": "12", "subject": "03", "take": "02"}),
        ("S001C002P003R002A013", {"setup": "001", "view": "002", "subject": "003", "take": "002", "action": "013"}),
        ("test/probe/01DdvEHX", {"split": "probe", "take": "01DdvEHX"}),
        ("0002/camid33_videoid2/seq0", {"subject": "0002", "view": "33", "video": "2", "take": "0"}),
        ("100/U0_D0_BG/07_0", {"subject": "100", "condition": "U0_D0_BG", "view": "07", "take": "0"}),
        ("0001/01-bg-cl/000-far", {"subject": "0001", "condition": "01-bg-cl", "view": "000-far"}),
        ("masks/lena_walk2", {"subject": "lena", "action": "walk", "take": "2"}),
        ("masks/lena_wave2", {"subject": "lena", "action": "wave2", "take": "1"}),
        ("daria_pjump", {"subject": "daria", "action": "pjump", "take": "1"}),
        ("some/other/layout", {}),
    ],
)
def test_known_layouts(tmp_path, id, labels):
    assert find_labels([id, f"a wrapper/{id}"], str(tmp_path)) == [labels, labels]


@pytest.mark.parametrize(
    "root", ["", "步态 é", "步态 é/001", "步态 é/001/nm-01", "步态 é/001/nm-01/090", "link", "probe"]
)
@pytest.mark.parametrize("pattern", [None, "casia-b", "{subject}/{condition}-{take}/{view}"])
def test_labels_do_not_depend_on_where_the_root_is(tmp_path, root, pattern):
    write(tmp_path, {"步态 é/001/nm-01/090/1.png": b""})
    (tmp_path / "link").symlink_to("步态 é/001")
    (tmp_path / "probe").symlink_to("步态 é/001/nm-01/090")
    assert labels_at(tmp_path / root, pattern=pattern) == [CASIA]


@pytest.mark.parametrize("top", ["", "001/", "wrapper/001/"])
def test_labels_of_an_archive(tmp_path, top):
    write(tmp_path, {"001.tar.gz": pack(".tar.gz", {f"{top}nm-01/090/1.png": b""})})
    for root in ("", "001.tar.gz", f"001.tar.gz/{top}nm-01/090"):
        assert labels_at(tmp_path / root) == [CASIA]


@pytest.mark.parametrize("path", ["001/nm-01/090.npy", "001/nm-01/090/090.pkl"])
def test_labels_of_one_file(tmp_path, path):
    assert labels_at(write(tmp_path, {path: b""}) / path) == [CASIA]


def test_opengait_is_known_by_its_pickles(tmp_path):
    content = pickle.dumps(np.zeros((2, 4, 4)))
    write(tmp_path, {"00001/00/015/015.pkl": content, "anna/coat-2/side/side.pkl": content})
    assert labels_at(tmp_path) == [
        {"subject": "00001", "condition": "00", "take": "00", "view": "015"},
        {"subject": "anna", "condition": "coat", "take": "2", "view": "side"},
    ]


@pytest.mark.parametrize("pattern", [None, "opengait"])
def test_grew_in_opengaits_layout_has_no_views_and_its_probes_no_subject(tmp_path, pattern):
    folders = ["00001/01/hJ7kL9mN", "00001train/00/aB3dE5fG", "probe/03/vW6xY8zA", "probe/cD1eF3gH"]
    write(tmp_path, {f"{folder}/{folder[-8:]}.pkl": pickle.dumps(np.zeros((2, 4, 4))) for folder in folders})
    assert labels_at(tmp_path, pattern=pattern) == [
        {"subject": "00001", "condition": "01", "take": "hJ7kL9mN"},
        {"subject": "00001train", "condition": "00", "take": "aB3dE5fG"},
        {"take": "vW6xY8zA"},
        {"take": "cD1eF3gH"},
    ]


@pytest.mark.parametrize("pattern", ["{who}/*_{take}", "/{who}\\run_{take}/", "{ who }/run_{take}.avi"])
def test_a_pattern_of_ones_own(tmp_path, pattern):
    assert find_labels(["x/anna/run_07", "run_08"], str(tmp_path), pattern) == [{"who": "anna", "take": "07"}, {}]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("casiab", "one of casia-b"), ("{a}/{b", "not a pattern"), ("{a}{b}", "nothing marks"), ("{a}=", "fits no")],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, cause):
    with pytest.raises(InputError, match=cause):
        find_labels(IDS, str(tmp_path), pattern)
