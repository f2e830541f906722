"""Steps on 64-bit words, for kernels on either device."""

from numpy import uint64

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, Int, Word, popcount

TOP_BIT = uint64(63)


@step
def below_lowest(word: Word) -> Word:
    """A mask of the bits below the lowest one that is set. Adding `ONE` to it gives that bit alone."""
    return ~word & (word - ONE)


@step
def lowest_position(word: Word) -> Int:
    """The position of the lowest bit that is set."""
    return popcount(below_lowest(word))


@step
def without_lowest(word: Word) -> Word:
    """The word with its lowest set bit cleared."""
    return word & (word - ONE)


@step
def highest_position(word: Word) -> Int:
    """The position of the highest bit that is set. For CPU kernels alone."""
    for shift in (1, 2, 4, 8, 16, 32):  # set every bit below it
        word |= word >> uint64(shift)
    return popcount(word) - 1
