"""The volume method's parameters."""

import subprocess
import sys

import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.parameters import VolumeParameters


@pytest.mark.parametrize(
    "settings",
    [{"units": "furlong"}, {"up": "w"}, {"voxel": 4}, {"views": (0, 360)}, {"planes": ("start",)}, {"seen_by": 1}],
)
def test_unusable_parameters_are_refused(settings):
    with pytest.raises(InputError, match="(?i)" + next(iter(settings)).rstrip("s")):
        VolumeParameters.of(settings)


def test_the_parameters_import_no_large_library():
    program = "import sys, gpu_topsig.volume.parameters; print(*{'numba', 'cv2', 'trimesh'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
