"""Every self-check, and a fault to plant in each kernel."""

import re
from pathlib import Path

import pytest

import gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from gpu_topsig.volume.method import Volume

SELF_CHECKS = list(dict.fromkeys([*Gait().self_checks(), *Volume().self_checks()]))
ON_THE_EMULATOR = [pytest.mark.gpu, pytest.mark.emulator_only]

# Edits to the CUDA text that give wrong values, and that no check of accesses can see.
QUIET_FAULTS = {
    "pack_frames": (r"later \* area\) \+ pixel", "later * area) + 0"),
    "draw": (r"_tmp_1 \^ frame_bit", "_tmp_1 | frame_bit"),
    "voxelise": (r"pixels\[0\] & ", "pixels[0] | "),
    "sweep": (r"\(-change\)", "max(change, -change)"),
    "pair": (r"loop_birth, loop_death\)", "loop_birth, loop_birth)"),
    "list_lasting_loops": (r"level, 65535", "level / 2, 65535"),
    "make_keys": (r"= rounded;", "= rounded % 99999;"),
    "pair_by_height": (r"deaths\[younger\] = height", "deaths[younger] = height + 1"),
    "count_births": (r"advances & clear_ahead", "advances & filled_behind"),
    "count_bars": (r"\+ is_last", "+ 0"),
    "carve_cubes": (r"(shown\)?) != ", r"\1 == "),
    "count_cells": (r"2 \* __popcll", "3 * __popcll"),
}


def launched_kernels():
    """The name of every kernel that the package's source launches."""
    source = "".join(path.read_text("utf-8") for path in Path(ts.__file__).parent.rglob("*.py"))
    return set(re.findall(r"\.launch\(\s*(\w+),", source))


def plant(kernel, edit=None):
    """Put a fault in one of this process's emulated kernels. By default it is the quiet one."""
    from tests.emulator import kernels

    kernels.settings.fault = kernels.Fault(kernel, *(edit or QUIET_FAULTS[kernel]))
