"""Steps on 64-bit words, for kernels on either device."""

from numpy import int32, uint64

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, Int, Word, leading_zeros, popcount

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
    """The position of the highest bit that is set."""
    return 63 - leading_zeros(word)


@step
def bit_at(word: Word, position: Int) -> Int:
    """One bit of a word, as 0 or 1."""
    return int32((word >> uint64(position)) & ONE)
