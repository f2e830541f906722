import pickle

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import find_labels
from tests.support.saved import pack, sources, write

CASIA = {"subject": "001", "condition": "nm", "take": "01", "view": "090"}
IDS = ["001/walk", "002/walk"]
PEOPLE = [{"subject": "001", "who": "José"}, {"subject": "002", "who": "=1+1"}]


def labels_at(root, **options):
    return find_labels(sorted(sources(root)), str(root), **options)


@pytest.mark.parametrize(
    ("id", "labels"),
    [
        ("001/nm-01/090", CASIA),
        ("videos/001-nm-01-090", CASIA),
        ("001/fq01", {"subject": "001", "condition": "fq", "take": "01"}),
        ("fyc/00_1", {"subject": "fyc", "view": "00", "take": "1"}),
        ("Silhouette_015-01/00002", {"view": "015", "take": "01", "subject": "00002"}),
        ("train/00001/4XPn5Z28", {"split": "train", "subject": "00001", "take": "4XPn5Z28"}),
        ("test/gallery/20001/79XJefi8", {"split": "gallery", "subject": "20001", "take": "79XJefi8"}),
        ("test/probe/01DdvEHX", {"split": "probe", "take": "01DdvEHX"}),
        ("0002/camid33_videoid2/seq0", {"subject": "0002", "view": "33", "video": "2", "take": "0"}),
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
        {"subject": "00001", "condition": "00", "view": "015"},
        {"subject": "anna", "condition": "coat", "take": "2", "view": "side"},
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


TABLES = {
    "clean": "sequence,subject,who\n001/walk,001,José\n002/walk,002,=1+1\n",
    "excel": "\ufeffSequence;SUBJECT;Who;\r\n\r\n001\\walk;001;José;\r\n;;;\r\n002\\walk\\;002;=1+1;\r\n",
    "typed": ' file , subject, who\n ./001/walk.avi , 001, "Jose\u0301"\n002/walk.MP4,002 ,=1+1\n002/walk,002,=1+1',
    "titled": "sep=\t\nWalks, spring\n\nsubject\twho\tPath\n001\tJosé\t001/walk\n002\t=1+1\t002/walk\n",
    "another machine": "path,subject,who\nC:\\me\\001\\walk,001,José\nC:\\me\\002\\walk,002,=1+1\n",
    "own header": "clip,subject,who\n001/walk,001,José\n002/walk,002,=1+1\n003/walk,003,x\n",
    "archives": "file,subject,who\n001.tar.gz/001/walk,001,José\n002.zip/walk/0.pkl,002,=1+1\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_as_people_save_it(tmp_path, form):
    write(tmp_path, {"mine.csv": TABLES[form].encode()})
    assert find_labels(IDS, str(tmp_path), table=str(tmp_path / "mine.csv")) == PEOPLE


def test_a_table_at_the_root_is_used_unasked_also_when_wrapped_or_packed(tmp_path):
    files = {"data/labels.csv": TABLES["clean"].encode()} | {f"data/{id}/1.png": b"" for id in IDS}
    write(tmp_path, {"all.tgz": pack(".tar.gz", files), "packed/data.zip": pack(".zip", files)})
    write(tmp_path / "wrapper", files)
    for root in ("wrapper/data", "wrapper", "all.tgz", "packed"):
        assert labels_at(tmp_path / root) == PEOPLE


def test_a_table_of_the_whole_data_set_serves_one_subjects_folder(tmp_path):
    write(tmp_path, {"labels.csv": TABLES["clean"].encode()})
    assert find_labels(["walk"], str(tmp_path / "002"), table=str(tmp_path / "labels.csv")) == PEOPLE[1:]


def test_a_table_adds_to_the_pattern_and_overrides_it(tmp_path):
    write(tmp_path, {"labels.csv": b"sequence,view,take,shoes\n001/nm-01/090,side,,boots\n"})
    assert find_labels(["001/nm-01/090"], str(tmp_path)) == [CASIA | {"view": "side", "shoes": "boots"}]


def test_a_table_may_have_a_row_for_each_subject(tmp_path):
    write(tmp_path, {"labels.csv": b"subject,age\n001,30\n002,40\n"})
    found = find_labels(["001/fn00", "001/fn01", "002/fn00"], str(tmp_path))
    assert [labels["age"] for labels in found] == ["30", "30", "40"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"sequence,who\n001/walk,a\n001\\walk,b\n", "Lines 2 and 3 .* different labels"),
        (b"sequence,who\nwalk,a\n", "fits both '001/walk' and '002/walk'"),
        (b"sequence,who,Who\n001/walk,a,b\n", "two columns named 'who'"),
        (b"sequence,who\n001/walk,Smith, Anna\n", "Line 2 .* more cells"),
        (b"sequence,who\n1/walk,a\n", "No row .* leading zeros"),
        (b"001/walk,a\n002/walk,b\n", "needs a header"),
        (b'sequence,who\n001/walk,"a\n002/walk,b\n', "not a CSV file"),
        ("sequence,who\n001/walk,José\n".encode("cp1252"), "CSV UTF-8"),
        (b"", "needs a header"),
    ],
)
def test_an_ambiguous_table_is_explained(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        find_labels(IDS, str(write(tmp_path, {"labels.csv": content})))


def test_a_missing_table_is_an_error_and_a_mistyped_row_a_warning(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv cannot be read"):
        find_labels(IDS, str(tmp_path), table=str(tmp_path / "gone.csv"))
    write(tmp_path, {"labels.csv": b"sequence,who\n001/walk,a\n002/wakl,b\n"})
    with pytest.warns(UserWarning, match=r"'002/walk'.*'002/wakl'"):
        assert find_labels(IDS, str(tmp_path)) == [{"who": "a"}, {}]
