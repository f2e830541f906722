import dask.system
import numpy as np
import pytest

from gpu_topsig.backend import devices
from gpu_topsig.backend.devices import CPU, choose_device, cpu_count, why_no_gpu
from gpu_topsig.errors import DeviceError


def test_running_out_of_memory_splits_the_batch():
    def compute(span):
        if span.stop - span.start > 3:
            raise MemoryError
        return list(range(span.start, span.stop))

    assert np.concatenate(CPU.map_batches(compute, np.ones(11))).tolist() == list(range(11))


@pytest.fixture
def card(monkeypatch):
    """A card whose compute capability a test sets. The compiler is the real one."""
    pytest.importorskip("cupy", reason="the cuda-compile dependency group is not installed")
    card = devices.Gpu()
    monkeypatch.setattr(devices, "_gpu", lambda: card)
    monkeypatch.setattr(devices, "_why_no_card", lambda: "")
    for name in ("why_card_is_unusable", "warn_of_unused_gpu"):  # without their memories
        monkeypatch.setattr(devices, name, getattr(devices, name).__wrapped__)
    return card


def test_a_card_that_is_too_old_for_the_toolkit_is_passed_over_with_a_warning(card):
    card.properties = {"major": 3, "minor": 5}
    with pytest.warns(UserWarning, match=r"goes unused, since the card has compute capability 3\.5"):
        assert choose_device("auto") is CPU
    with pytest.raises(DeviceError, match=r"compute capability 3\.5"):
        choose_device("gpu")


@pytest.mark.parametrize(("major", "minor"), [(7, 5), (9, 0), (12, 0)])
def test_a_newer_card_is_usable(card, major, minor):
    card.properties = {"major": major, "minor": minor}
    assert why_no_gpu() == ""


def test_a_containers_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr(dask.system, "LINUX", True)
    monkeypatch.setattr(dask.system, "_try_extract_cgroup_cpu_quota", lambda: (50_000, 100_000))
    assert cpu_count() == 1
