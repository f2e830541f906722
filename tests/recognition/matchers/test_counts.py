import numpy as np

from gpu_topsig.backend.devices import Device
from gpu_topsig.topology import angles
from tests.support.recognition_data import labelled, numbered, signatures_of

SIGNATURES = signatures_of(labelled(subject=numbered(6), take=numbered(4, 2))["subject"])


def test_the_gpus_arithmetic_run_on_numpy_agrees_with_the_cpus(monkeypatch):
    monkeypatch.setattr(angles, "GPU_TILE_PRODUCTS", 16 * 24 * 5)
    card = type("Card", (Device,), {"kind": "gpu"})()
    packed = angles.pack(SIGNATURES * (SIGNATURES[..., :1] > 23))
    np.testing.assert_allclose(
        angles.summed_angles(packed, packed, card), angles.summed_angles(packed, packed), atol=2e-3
    )
