"""Number the distinct values of a column, and bring the rows of each together."""

import numpy as np

from .compiler import Array, int64, kernel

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


@kernel
def number_close(values: Array, least: int, slots: Array, codes: Array, firsts: Array) -> int:
    """As `factorize`, for integers close enough together that each can have its own slot."""
    distinct = 0
    for row in range(len(values)):
        slot = np.uint64(values[row]) - np.uint64(least)
        if slots[slot] < 0:
            slots[slot], firsts[distinct] = distinct, row
            distinct += 1
        codes[row] = slots[slot]
    return distinct


@kernel
def count_codes(codes: Array, starts: Array) -> bool:
    """Find where each code's rows would start once sorted, and say whether they already are."""
    later, falls = codes[1:], 0
    for i in range(len(later)):
        falls += later[i] < codes[i]
    if falls == 0:
        row = 0
        for code in range(len(starts)):
            while row + 64 < len(codes) and codes[row + 64] < code:
                row += 64
            while row < len(codes) and codes[row] < code:
                row += 1
            starts[code] = row
        return True
    counts = starts[1:]
    for i in range(len(codes)):
        counts[np.uint64(codes[i])] += 1
    for code in range(len(counts)):
        counts[code] += starts[code]
    return False


@kernel
def scatter(values: Array, codes: Array, places: Array, out: Array) -> None:
    """Copy each value to the next of its code's `places`."""
    for i in range(len(values)):
        code = np.uint64(codes[i])
        out[np.uint64(places[code])] = values[i]
        places[code] += 1


@kernel
def to_micros(seconds: Array, micros: Array) -> None:
    """Round to the nearest microsecond, but never up into the next second."""
    for i in range(len(seconds)):
        whole = np.floor(seconds[i])
        part = int64(min((seconds[i] - whole) * 1e6 + 0.5, 999_999.0))
        micros[i] = int64(whole) * 1_000_000 + part
