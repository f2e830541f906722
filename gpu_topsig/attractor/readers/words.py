"""The words of a long text that is mostly numbers, with no Python object for each."""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int

# Up to these, the digits and the power of ten are exact floats, so one operation rounds just as `float` does.
MOST_DIGITS, MOST_POWER = 15, 22
_POWERS = np.array([float(10**power) for power in range(MOST_POWER + 1)])
PLUS, MINUS, POINT, NOUGHT, NINE, SMALL_E, CAPITAL_E = b"+-.09eE"


class Words:
    """As `text.split()` gives them."""

    def __init__(self, text: str) -> None:
        self._bytes = f"{text if text.isascii() else ' '.join(text.split())} ".encode()
        self._codes = np.frombuffer(self._bytes, np.uint8)
        self._bounds = _find_words(self._codes)

    def __len__(self) -> int:
        return len(self._bounds)

    def __getitem__(self, place: int) -> str:
        return self._bytes[slice(*self._bounds[place].tolist())].decode()

    def recurs(self, place: int, stride: int) -> bool:
        """Whether every word at this stride from one is the same."""
        return bool(_recurs(self._codes, self._bounds, place, stride))

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """The words at these places, as `float` reads them."""
        bounds = self._bounds.take(places.ravel(), axis=0)
        values = _plain_numbers(self._codes, bounds)
        others = np.isnan(values)
        values[others] = [float(self._bytes[a:b].decode()) for a, b in zip(*bounds[others].T.tolist(), strict=True)]
        return values.reshape(places.shape)


@kernel
def _find_words(codes: Array) -> Array:
    """(word, 2): where each starts and stops. The text ends with a space."""
    edges, found, after_space = np.empty(len(codes) + 1, np.uint32), np.uint64(0), True
    for place in range(len(codes)):  # no branch, as words' lengths are unpredictable
        space = bool((np.uint8(codes[place] - 9) < 5) | (np.uint8(codes[place] - 28) < 5))  # 9 to 13, 28 to 32
        edges[found] = place
        found += np.uint64(space != after_space)
        after_space = space
    return edges[:found].reshape(np.int64(found) // 2, 2)


@kernel
def _recurs(codes: Array, bounds: Array, place: Int, stride: Int) -> bool:
    first, last = bounds[place, 0], bounds[place, 1]
    for other in range(place, len(bounds), stride):
        if bounds[other, 1] - bounds[other, 0] != last - first:
            return False
        for letter in range(last - first):
            if codes[bounds[other, 0] + letter] != codes[first + letter]:
                return False
    return True


@kernel
def _plain_numbers(codes: Array, bounds: Array) -> Array:
    """NaN for a word that is no decimal within the limits."""
    values = np.full(len(bounds), np.nan)
    for word in range(len(bounds)):
        sign, start = _sign(codes, np.int64(bounds[word, 0]))
        whole, point = _digits(codes, start, 0)
        fraction = point + (codes[point] == POINT)
        whole, stop = _digits(codes, fraction, whole)
        power, plain = fraction - stop, 0 < point - start + stop - fraction <= MOST_DIGITS
        if codes[stop] in (SMALL_E, CAPITAL_E):
            direction, start = _sign(codes, stop + 1)
            exponent, stop = _digits(codes, start, 0)
            power, plain = power + direction * exponent, plain and 0 < stop - start <= MOST_DIGITS
        if plain and stop == bounds[word, 1] and abs(power) <= MOST_POWER:
            values[word] = sign * (whole / _POWERS[-power] if power < 0 else whole * _POWERS[power])
    return values


@step
def _sign(codes: Array, place: Int) -> tuple[Int, Int]:
    return 1 - 2 * (codes[place] == MINUS), place + ((codes[place] == MINUS) | (codes[place] == PLUS))


@step
def _digits(codes: Array, place: Int, number: Int) -> tuple[Int, Int]:
    """A number with the digits here put after its own, and where they stop."""
    while NOUGHT <= codes[np.uint64(place)] <= NINE:
        number, place = 10 * number + codes[np.uint64(place)] - NOUGHT, place + 1
    return number, place
