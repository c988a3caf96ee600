"""Store the columns of an integer matrix in as few bits as each block of their values needs.

A block has two bytes in `headers`: the width of its values, and the number of low bits that are
zero in all of them and so are left out. The second has `_DIFFERENCED` added if the block holds
the differences between neighbouring rows. All arithmetic wraps, so any 64 bits survive.
"""

import numpy as np

from .compiler import Array, helper, int64, kernel, leading_zeros
from .keys import ordinal, score_at

_DIFFERENCED = 64


@helper
def _layout(any_bits: int, magnitudes: int) -> tuple[int, int]:
    """The width, with a sign bit, and the shift of values whose bits were joined by OR."""
    if any_bits == 0:
        return 0, 0
    shift = 63 - leading_zeros(any_bits & -any_bits)
    return 65 - leading_zeros(magnitudes >> shift), shift


@kernel
def pack_bits(matrix: Array, block: int, headers: Array, words: Array) -> int:
    """Fill `headers` and the start of `words`, which are zeros; return the words used."""
    at = 0
    for column in range(matrix.shape[1]):
        for number in range(headers.shape[1]):
            values = matrix[number * block : (number + 1) * block, column]
            before = previous = matrix[number * block - 1, column] if number else 0
            bits = sizes = step_bits = step_sizes = 0
            for value in values:
                step, previous = value - previous, value
                bits, sizes = bits | value, sizes | (value ^ (value >> 63))
                step_bits, step_sizes = step_bits | step, step_sizes | (step ^ (step >> 63))
            plain, stepped = _layout(bits, sizes), _layout(step_bits, step_sizes)
            is_differenced = stepped[0] < plain[0]
            width, shift = stepped if is_differenced else plain
            headers[column, number, 0] = width
            headers[column, number, 1] = shift + _DIFFERENCED * is_differenced
            for value in values[: len(values) if width else 0]:
                step, before = value - before * is_differenced, value
                field = np.uint64((step >> shift) << (64 - width)) >> np.uint64(64 - width)
                word, offset = np.uint64(at >> 6), np.uint64(at & 63)
                words[word] |= field << offset
                words[word + np.uint64(1)] = (field >> np.uint64(1)) >> (np.uint64(63) - offset)
                at += width
    return (at + 63) >> 6


@kernel
def unpack_bits(headers: Array, words: Array, block: int, matrix: Array) -> bool:
    """Fill `matrix`, and say whether the headers were valid and described all but one word.

    The last word is padding, which lets each value be read from two words without a branch.
    """
    at = int64(0)
    for column in range(matrix.shape[1]):
        previous = int64(0)
        for number in range(headers.shape[1]):
            values = matrix[number * block : (number + 1) * block, column]
            width, mode = int64(headers[column, number, 0]), headers[column, number, 1]
            if width > 64 or mode >= 2 * _DIFFERENCED:
                return False
            if at + width * len(values) > 64 * (len(words) - 1):
                return False
            shift, carried = mode % _DIFFERENCED, -int64(mode // _DIFFERENCED)
            if width == 0:
                values[:] = previous = previous & carried
                continue
            for i in range(len(values)):
                word, offset = np.uint64(at >> 6), np.uint64(at & 63)
                rest = (words[word + np.uint64(1)] << np.uint64(1)) << (np.uint64(63) - offset)
                field = int64((words[word] >> offset) | rest) << (64 - width) >> (64 - width)
                values[i] = previous = (field << shift) + (previous & carried)
                at += width
    return int(at + 63) >> 6 == len(words) - 1


@kernel
def to_steps(scores: Array, steps: Array) -> None:
    """Count the floats from each score to the next. Those of float32 scores end in zeros."""
    previous = 0
    for i in range(len(scores)):
        place = ordinal(scores[i])
        steps[i], previous = place - previous, place


@kernel
def from_steps(steps: Array) -> None:
    """Undo `to_steps`, in place."""
    place, scores = 0, steps.view(np.float64)
    for i in range(len(steps)):
        place += steps[i]
        scores[i] = score_at(place)
