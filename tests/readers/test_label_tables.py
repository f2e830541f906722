import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import find_labels
from tests.support.labels import CASIA, IDS, labels_at
from tests.support.saved import pack, write

PEOPLE = [{"subject": "001", "who": "José"}, {"subject": "002", "who": "=1+1"}]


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
