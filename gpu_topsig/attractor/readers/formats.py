"""The formats of clips. To add one, write a function that parses it, and add a row to `FORMATS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpu_topsig.attractor.motion import Detections, Motion
from gpu_topsig.attractor.readers.amc import parse_amc
from gpu_topsig.attractor.readers.array_files import parse_mat, parse_npy, parse_npz
from gpu_topsig.attractor.readers.bvh import parse_bvh
from gpu_topsig.attractor.readers.c3d import parse_c3d
from gpu_topsig.attractor.readers.keypoints import parse_alphapose
from gpu_topsig.attractor.readers.marker_tables import parse_trc
from gpu_topsig.attractor.readers.ntu import parse_ntu
from gpu_topsig.attractor.readers.plain_tables import parse_table, parse_text
from gpu_topsig.attractor.skeletons import SkeletonName
from gpu_topsig.readers.files import suffix_of

SKELETON_SUFFIX = ".asf"


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    parse: Callable[..., Motion | Detections]  # takes the contents, and then any skeleton's or the parameters
    is_text: bool  # whether `parse` takes text, rather than bytes
    needs_skeleton: bool = False
    needs_parameters: bool = False
    may_be_notes: bool = False  # whether such files are often no clips, and give way to others of the same name
    usual_rate: float | None = None  # for when neither the file nor the user gives one
    usual_joints: SkeletonName = "auto"
    usual_person: int | None = None


FORMATS = {
    ".amc": Format(parse_amc, is_text=True, needs_skeleton=True, usual_rate=120.0),  # the rate of CMU and HDM05
    ".bvh": Format(parse_bvh, is_text=True),
    ".trc": Format(parse_trc, is_text=True),
    ".skeleton": Format(parse_ntu, is_text=True, usual_person=1),  # some of its actions take two
    ".csv": Format(parse_table, is_text=True, needs_parameters=True),
    ".c3d": Format(parse_c3d, is_text=False),
    ".npy": Format(parse_npy, is_text=False, needs_parameters=True),
    ".npz": Format(parse_npz, is_text=False, needs_parameters=True, may_be_notes=True),
    ".json": Format(parse_alphapose, is_text=True, needs_parameters=True, may_be_notes=True),
    ".tsv": Format(parse_table, is_text=True, needs_parameters=True, may_be_notes=True),
    ".mat": Format(parse_mat, is_text=False, needs_parameters=True, may_be_notes=True),
    ".txt": Format(parse_text, is_text=True, needs_parameters=True, may_be_notes=True),
}
# The files of MSR Action3D and of UTKinect are bare numbers, and are known by their names.
DATA_SETS = {
    r"a\d\d_s\d\d_e\d\d_skeleton(3d)?\.txt": replace(FORMATS[".txt"], usual_rate=15.0, usual_joints="msr20"),
    r"joints_s\d\d_e\d\d\.txt": replace(FORMATS[".txt"], usual_rate=30.0, usual_joints="kinect20"),
}


def format_of(name: str) -> Format:
    """The format of a file that has one of the suffixes in `FORMATS`."""
    for pattern, file_format in DATA_SETS.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return file_format
    return FORMATS[suffix_of(name)]


def is_skeleton(name: str) -> bool:
    """Whether a file is the skeleton of some AMC files."""
    return suffix_of(name) == SKELETON_SUFFIX
