"""Every kernel that the product launches gives the same results with several lanes as with one."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import atomic_add, barrier, block, lane, lanes
from gpu_topsig.columns import Ragged
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import Configuration
from gpu_topsig.sweep.probes import compute_probes
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import pack
from tests.support.rigs import rally, ring
from tests.support.volumes import assert_same_barcodes, nested_shells, random_volumes

if sys.platform != "linux":
    pytest.skip("lanes need Linux's pthreads", allow_module_level=True)

from tests.support import lanes as threads

pytestmark = pytest.mark.slow


def with_lanes(compute):
    """The result of `compute()` with the CPU changed for `Lanes`, and the names of the kernels that it launched."""
    launched = set()

    class Recording(threads.Lanes):
        def launch(self, kernel, *arguments):
            launched.add(kernel.__name__)
            super().launch(kernel, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CPU, "__class__", Recording)
        return compute(), launched


def all_arrays(source, name, **settings):
    """What a sweep would store."""
    method = method_named(name)
    _, columns = compute_probes(source, Configuration(method, method.version, method.parameters(**settings)), "cpu")
    return {name: list(column) if isinstance(column, Ragged) else column for name, column in columns.items()}


def test_the_methods_store_the_same_and_launch_every_kernel(walks, tmp_path):
    bodies, _ = rally()
    write_recording(tmp_path / "rally", ring(), bodies[::3])

    def compute():
        return all_arrays(walks / "001", "gait", height=32), all_arrays(tmp_path / "rally", "volume")

    found, launched = with_lanes(compute)
    np.testing.assert_equal(found, compute())
    source = "".join(path.read_text("utf-8") for path in Path(ts.__file__).parent.rglob("*.py"))
    assert launched >= set(re.findall(r"\.launch\(\s*(\w+),", source))


@pytest.mark.parametrize("solid", [False, True])
def test_hard_volumes_have_the_same_barcodes(solid):
    stacks = [*random_volumes(0, 16), nested_shells(2), np.zeros((3, 3, 3), bool)]

    def compute():
        return find_barcodes(pack(stacks, CPU), solid=solid)

    found, _ = with_lanes(compute)
    assert_same_barcodes(found, compute())


@kernel
def sum_the_lanes(jobs, totals, seen):
    atomic_add(totals, block(), lane() + 1)
    barrier()
    seen[block() * lanes() + lane()] = totals[block()]


def totals_seen():
    seen = np.zeros(4 * threads.LANES, np.int32)
    threads.Lanes().launch(sum_the_lanes, 4, threads.LANES, np.zeros(4, np.int32), seen)
    return set(seen.tolist())


def test_a_missing_barrier_shows(monkeypatch):
    assert totals_seen() == {1 + 2 + 3}
    monkeypatch.setitem(threads.PRIMITIVES, barrier, barrier)  # one lane's, which does nothing
    monkeypatch.setattr(threads, "bind", threads.bind.__wrapped__)
    assert totals_seen() != {1 + 2 + 3}
