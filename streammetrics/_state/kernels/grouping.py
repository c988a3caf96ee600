"""Number the distinct values of a column."""

import numpy as np

from ..arrays import Array
from .compiler import kernel

_GOLDEN = np.uint64(0x9E37_79B9_7F4A_7C15)


@kernel
def factorize(words: Array, slots: Array, codes: Array, firsts: Array) -> int:
    """Give equal rows of `words` equal codes, in order of appearance; return how many there are.

    `slots` is a hash table filled with -1. The result is -1 once it is half full.
    """
    mask = np.uint64(len(slots) - 1)
    distinct = 0
    for row in range(len(words)):
        mixed = np.uint64(0)
        for column in range(words.shape[1]):
            mixed = (mixed ^ np.uint64(words[row, column])) * _GOLDEN
            mixed ^= mixed >> np.uint64(32)
        slot = ((mixed * _GOLDEN) >> np.uint64(32)) & mask
        while True:
            code = slots[slot]
            if code < 0:
                if 2 * distinct >= len(slots):
                    return -1
                code = slots[slot] = distinct
                firsts[distinct] = row
                distinct += 1
                break
            first = np.uint64(firsts[np.uint64(code)])
            same = True
            for column in range(words.shape[1]):
                same &= words[row, column] == words[first, column]
            if same:
                break
            slot = (slot + np.uint64(1)) & mask
        codes[row] = code
    return distinct
