"""One sequence of a store of masks, as pictures again."""

import numpy as np

from gpu_topsig.columns import ragged
from gpu_topsig.errors import InputError
from gpu_topsig.gait.masks import LEFT, TOP, Masks
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import MaskParameters
from gpu_topsig.gait.readers.finding import split_at_last_folder
from gpu_topsig.readers import places
from gpu_topsig.store.attributes import read_attributes
from gpu_topsig.store.layout import OK
from gpu_topsig.sweep.inputs import find_inputs


def read_stored(url: str, parameters: MaskParameters) -> np.ndarray | None:
    """The masks at a path such as `masks.zarr/001/nm-01/090`, or None if it does not lead into a store.

    Those of the `parameters` that are not defaults choose among the store's configurations.
    """
    store, name, later_steps = (url, "", []) if places.is_folder(url) else split_at_last_folder(url)
    if read_attributes(store) is None:
        return None
    defaults = MaskParameters().settings()
    choice = {key: value for key, value in parameters.settings().items() if value != defaults[key]}
    data = find_inputs(store, Gait(), choice)
    id = "/".join([name, *later_steps])
    if id not in data.ids:
        raise InputError(f"{store} has no sequence {id!r}. Name one, as in {places.join(store, data.ids[0])}.")
    loaded = data.inputs.select(np.array([data.ids.index(id)])).load(parameters)
    if loaded.status[0] != OK:
        raise InputError(f"{store} has no masks of {id}. {loaded.reason[0]}")
    return drawn(Masks(ragged(loaded.columns["boxes"]), ragged(loaded.columns["bits"])))


def drawn(masks: Masks) -> np.ndarray:
    """One sequence's figures in their places, in a picture just large enough that none touches its edge."""
    figures = masks.figures(0)
    corners = masks.boxes.values[:, [TOP, LEFT]]
    corners = corners + (corners.min(axis=0) == 0)
    ends = corners + [figure.shape for figure in figures]
    pictures = np.zeros((len(figures), *ends.max(axis=0) + 1), bool)
    for picture, figure, (top, left), (bottom, right) in zip(pictures, figures, corners, ends, strict=True):
        picture[top:bottom, left:right] = figure
    return pictures
