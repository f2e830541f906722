"""Small clips whose positions are known by hand."""

import numpy as np

from gpu_topsig.attractor.readers.clips import read_motion
from tests.support import clips

NAMES = ["LASI", "RASI", "Top"]


POSITIONS = np.random.default_rng(0).integers(1, 4000, (12, 3, 3)) / 4
POSITIONS[4:6, 2] = np.nan


TABLES = {
    "a.trc": clips.trc,
    "b.csv": clips.vicon,
    "c.CSV": clips.table,
    "motive.csv": clips.motive,
    "qualisys.tsv": clips.qualisys,
    "long.csv": clips.long_table,
}


BVH = """HIERARCHY
ROOT Hips {
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Left Arm
  {
    OFFSET 1 0 0
    CHANNELS 2 Xposition Zrotation
    End Site { OFFSET 0 2 0 }
  }
}
MOTION
Frames: 2
Frame Time: .0083333
0 0 0 0 0 0 1 0
10 20 30 90 90 0 3 90
"""


ASF = """:units
  length 0.5
  angle deg
:root
  order TX TY TZ RX RY RZ
  axis XYZ
  position 0 0 0
  orientation 0 0 0
:bonedata
  begin
    name thigh  # it hangs down, and its own x is the world's y
    direction 0 -1 0
    length 2
    axis 0 0 90 XYZ
    dof ry
    limits (-90 90)
  end
:hierarchy
  begin
    root thigh
  end
"""


AMC = "# für\n:FULLY-SPECIFIED\n:DEGREES\n1\nroot 0 5 0 0 0 0\nthigh 90\n2\nroot 1 5 0 90 90 0\nthigh 0\n"


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_motion(tmp_path / name)
