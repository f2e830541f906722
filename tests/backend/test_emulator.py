"""What only the emulator can show of the kernels, and that it sees the faults which it is there to see."""

import gc

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, choose_device
from gpu_topsig.backend.trust import disagreements
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.self_check import check_engine_kernels
from gpu_topsig.topology.cubical.stacks import pack, shapes_of, working_bytes
from tests.support.gpu import ON_THE_EMULATOR, SELF_CHECKS, launched_kernels, plant

pytestmark = ON_THE_EMULATOR


def wrong_values(self_checks=SELF_CHECKS):
    return [name for check in self_checks for name in disagreements(check(choose_device("gpu")), check(CPU))]


@pytest.mark.parametrize("turn", [0, -1, 1, 8, 200])
def test_every_kernel_is_right_however_its_lanes_take_turns(card, turn):
    card.turn = turn
    assert wrong_values() == []
    assert set(card.launches) == launched_kernels()


def test_jobs_may_start_past_what_32_bits_can_count(card):
    card.is_far = True
    assert wrong_values() == []


@pytest.mark.parametrize(
    ("kernel", "edit", "complaint"),
    [
        ("voxelise", (r"\(word\) >= 0", "(word) >= -1"), "out-of-bounds read"),
        ("voxelise", (r"__syncthreads\(\)", "if (threadIdx.x) __syncthreads()"), "barrier"),
        ("list_lasting_loops", (r"\(unsigned long long\)\(barcode\) << 32ull", "barcode << 32"), "shift_out_of_bounds"),
        ("list_lasting_loops", (r"atomicAdd\(&count\[0\], 1\)", "count[0]++"), r"block \d+ wrote entry 0"),
    ],
)
def test_undefined_behaviour_is_an_error(card, kernel, edit, complaint):
    plant(kernel, edit)
    with pytest.raises(RuntimeError, match=f"{kernel}: .*{complaint}"):
        check_engine_kernels(choose_device("gpu"))


def test_a_missing_barrier_shows(card):
    plant("count_bars", (r"(?s)(.*)__syncthreads\(\)", r"\1"))  # the last, after lane 0 has added up the totals
    assert wrong_values() == ["signatures"]


def test_arrays_refuse_what_cupy_refuses(card):
    xp = choose_device("gpu").xp
    array = xp.arange(3)
    for misuse in (lambda: np.asarray(array), lambda: array + np.arange(3), lambda: array.max(initial=1)):
        with pytest.raises(TypeError):
            misuse()
    with xp.cuda.Stream(), pytest.raises(RuntimeError, match="another may still be writing"):
        array.sum()


@pytest.mark.parametrize("alignment", [{}, {"scale": "frame"}, {"height": 32}, {"part": "legs"}])
def test_a_batch_takes_no_more_memory_than_its_estimate_nor_far_less(card, walk, alignment):
    gpu = choose_device("gpu")
    stacks = [ts.align(np.concatenate([walk, walk[::-1]]), **alignment)] * 2
    pool = gpu.xp.get_default_memory_pool()
    gc.collect()
    before = pool.peak = pool.held
    find_barcodes(pack(stacks, gpu))
    assert 0.4 < (pool.peak - before) / working_bytes(shapes_of(stacks)).sum() <= 1
