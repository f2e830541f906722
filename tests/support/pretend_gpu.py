"""A preload for `dask worker` that stands in for a GPU. The CPU does its work, under another name."""

import os

from gpu_topsig.backend import devices

NAME = "Pretend GPU"


class PretendGpu(devices.Device):
    name = NAME


def dask_setup(worker):
    devices._why_no_card = str
    devices._gpu = PretendGpu
    devices.why_card_is_unusable = _why_card_is_unusable


def _why_card_is_unusable():
    return os.environ.get("PRETEND_FAULT", "")
