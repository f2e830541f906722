"""How each pixel of a picture differs from the empty scene."""

from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array

NOISE = 12  # levels of a colour by which any pixel may differ: compression smears whatever moves
DARKEST_SOFT_SHADOW = 0.55  # of the scene's brightness
FAINT_SHADE = 26  # levels. Less is the light that a body keeps from a wall, or a smear of compression
HUE_NOISE = 5.0  # a darkened pixel keeps the scene's hue to within so many levels,
HUE_SHARE = 0.06  # and this share of its own brightness

SAME, SHADED, DARKENED, OTHER = range(4)  # the kinds of pixel. Shade is soft; what is darkened may be dark clothes


class Differences(NamedTuple):
    """Bytes (row, column)."""

    kinds: np.ndarray
    amounts: np.ndarray  # the greatest difference in red, green or blue, or 0 where the pixel is the same

    @property
    def solid(self) -> np.ndarray:
        """Bytes, which are 1 where the pixel differs by more than a soft shadow would make it."""
        return (self.kinds >= DARKENED).view(np.uint8)


def compare(
    picture: np.ndarray, layers: np.ndarray, exposure: np.ndarray, darkest_shade: float = DARKEST_SOFT_SHADOW
) -> Differences:
    """Compare an RGB picture with the layers of the `Scene` behind it. No shade is darker than `darkest_shade`."""
    return Differences(*_compare(picture, layers, exposure, darkest_shade))


@kernel
def _compare(picture: Array, layers: Array, exposure: Array, darkest_shade: float) -> tuple[Array, Array]:
    rows, columns, _ = picture.shape
    exposed = np.empty((3, 256), np.int32)
    for channel in range(3):
        for level in range(256):
            exposed[channel, level] = min(max(exposure[channel, 0] * level + exposure[channel, 1] + 0.5, 0), 255)
    kinds = np.zeros(rows * columns, np.uint8)
    amounts = np.zeros(rows * columns, np.uint8)
    seen = picture.reshape(-1, 3)
    behind = layers.reshape(-1, 4)
    for pixel in range(len(kinds)):
        red = np.int32(seen[pixel, 0])
        green = np.int32(seen[pixel, 1])
        blue = np.int32(seen[pixel, 2])
        scene_red = exposed[0, behind[pixel, 0]]
        scene_green = exposed[1, behind[pixel, 1]]
        scene_blue = exposed[2, behind[pixel, 2]]
        amount = max(abs(red - scene_red), abs(green - scene_green), abs(blue - scene_blue))
        if amount <= NOISE + behind[pixel, 3]:
            continue
        amounts[pixel] = amount
        power = red * red + green * green + blue * blue
        product = red * scene_red + green * scene_green + blue * scene_blue
        dimming = product / (scene_red * scene_red + scene_green * scene_green + scene_blue * scene_blue + 1)
        off_hue = power - dimming * product  # the squared distance from any multiple of the scene's colour
        if dimming >= 1 or off_hue > (HUE_NOISE + HUE_SHARE * np.sqrt(power)) ** 2:
            kinds[pixel] = OTHER
        else:
            kinds[pixel] = SHADED if dimming >= darkest_shade else DARKENED
    return kinds.reshape(rows, columns), amounts.reshape(rows, columns)
