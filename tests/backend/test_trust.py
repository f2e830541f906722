"""A faulty card is found out before it gives a caller anything."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, choose_device
from gpu_topsig.backend.trust import disagreements, prove
from gpu_topsig.columns import Ragged
from gpu_topsig.errors import DeviceError
from gpu_topsig.gait.method import Gait
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.volume.method import Volume
from tests.support.gpu import QUIET_FAULTS, launched_kernels, plant
from tests.support.rigs import rally, ring
from tests.support.volumes import random_volumes


def on_the_emulator(test):
    return pytest.mark.gpu(pytest.mark.emulator_only(test))


def test_whole_numbers_must_be_equal_and_floats_close():
    rows = [np.array([1, 2]), np.array([3])]
    expected = {
        "counts": np.array([10**6]),
        "floats": np.array([2.0, 0, np.inf, np.nan]),
        "bars": Ragged.from_rows(rows),
    }
    close = expected | {"floats": np.array([2.001, 0.001, np.inf, np.nan])}
    assert disagreements(close, expected) == []
    other_rows = Ragged(expected["bars"].values, np.array([0, 1, 3]))
    wrong = {"counts": np.array([10**6 + 1]), "floats": np.array([2.0, 0.1, np.inf, np.nan]), "bars": other_rows}
    assert disagreements(wrong, expected) == ["counts", "floats", "bars"]


def test_there_is_a_fault_to_plant_in_every_kernel():
    assert set(QUIET_FAULTS) == launched_kernels()


@on_the_emulator
@pytest.mark.parametrize("kernel", QUIET_FAULTS)
def test_a_methods_self_checks_find_a_fault_in_any_of_its_kernels(card, kernel):
    plant(kernel)
    method = Volume() if kernel in ("carve_cubes", "count_cells") else Gait()
    with pytest.raises(DeviceError, match="Emulated GPU gave wrong values in its self-check"):
        prove(choose_device("gpu"), method.self_checks())


@on_the_emulator
def test_a_card_proves_itself_once(card):
    for launches in (3, 4):  # the self-check finds the bars of surfaces and of solids
        ts.signatures(random_volumes(0, 1), device="gpu")
        assert card.launches["pair"] == launches


def carved(folder, device):
    write_recording(folder, ring(), rally()[0][20:23])
    return list(ts.carve(folder, device=device).cells)


CALLS = {
    "signatures": ("pair", lambda walk, _, device: ts.signatures([ts.align(walk)], device=device)),
    "barcodes": ("pair", lambda walk, _, device: ts.barcodes(ts.align(walk), device=device)),
    "events": ("count_births", lambda walk, _, device: ts.events(ts.align(walk), device=device)),
    "located": ("draw", lambda walk, _, device: ts.located_signatures(iter([walk]), device=device)),
    "transformer": ("count_bars", lambda walk, _, device: ts.SignatureTransformer(device=device).transform([walk])),
    "carve": ("carve_cubes", lambda _, folder, device: carved(folder, device)),
}


@on_the_emulator
@pytest.mark.parametrize("name", CALLS)
def test_auto_gives_the_cpus_result_and_gpu_names_the_cause(card, walk, tmp_path, name):
    kernel, call = CALLS[name]
    plant(kernel)
    with pytest.warns(UserWarning, match="A GPU goes unused, since Emulated GPU gave wrong values"):
        np.testing.assert_equal(call(walk, tmp_path, "auto"), call(walk, tmp_path, "cpu"))
    with pytest.raises(DeviceError, match="cannot be used, since Emulated GPU gave wrong values"):
        call(walk, tmp_path, "gpu")


@on_the_emulator
def test_an_error_after_the_self_check_hands_arrays_on_the_card_to_the_cpu(card):
    stacks = random_volumes(0, 3)
    on_card = list(map(choose_device("gpu").upload, stacks))
    expected = ts.signatures(on_card, device="gpu")
    card.before_launch = lambda kernel, jobs: 1 / 0
    with pytest.warns(UserWarning, match=r"failed where the CPU does not \(ZeroDivisionError"):
        np.testing.assert_array_equal(ts.signatures(on_card), expected)
    assert choose_device("auto") is CPU


@on_the_emulator
def test_a_card_that_is_only_full_is_used_again(card, walk):
    stacks = [ts.align(walk)]
    pool = choose_device("gpu").xp.get_default_memory_pool()
    pool.set_limit(1)
    with pytest.warns(UserWarning, match="ran out of memory"):
        on_cpu = ts.signatures(stacks)
    pool.set_limit(0)
    np.testing.assert_array_equal(ts.signatures(stacks, device="gpu"), on_cpu)


@on_the_emulator
def test_a_search_does_without_a_card_whose_products_are_wrong(card, monkeypatch):
    kind = choose_device("gpu").xp.ndarray
    product = kind.__matmul__
    monkeypatch.setattr(kind, "__matmul__", lambda first, second: -product(first, second))
    collection = ts.Collection.from_embeddings(np.eye(3), {"subject": list("abc")})
    with pytest.warns(UserWarning, match=r"wrong values in its self-check \(matrix products\)"):
        assert collection.query(np.array([0, 1, 0.1]), k=1).subject.tolist() == ["b"]


@on_the_emulator
def test_a_lack_of_memory_outside_the_pool_is_no_fault_either(card):
    from cupy.cuda.runtime import CUDARuntimeError

    def refuse(kernel, jobs):
        raise CUDARuntimeError(2)

    card.before_launch = refuse
    with pytest.raises(DeviceError, match=r"ran out of memory \(cudaErrorMemoryAllocation"):
        ts.signatures(random_volumes(0, 1), device="gpu")
    assert choose_device("auto").kind == "gpu"


@on_the_emulator
def test_every_thread_computes_on_the_callers_current_card(card):
    cuda = choose_device("gpu").xp.cuda
    cards = set()
    card.before_launch = lambda kernel, jobs: cards.add(cuda.get_device_id())
    with cuda.Device(1):
        ts.signatures(random_volumes(0, 8), device="gpu", threads=4)
    assert cards == {1}
