"""Check a batch of binary rows in one vectorised pass."""

import numpy as np

from ..arrays import Array
from .compiler import kernel


@kernel
def screen(
    labels: Array,
    scores: Array,
    positive: int,
    negative: int,
    flags: Array,
    copies: Array | None,
    at: int,
) -> bool:
    """Flag the positives, and say whether every label is one of the two and no score is NaN.

    Flags, and copies of the scores if wanted, are written from position `at`.
    """
    flags = flags[at:]
    faults = np.uint8(0)
    for i in range(len(labels)):
        is_positive = labels[i] == positive
        flags[i] = is_positive
        faults |= np.uint8(not (is_positive | (labels[i] == negative)))
        faults |= np.uint8(scores[i] != scores[i])
    if copies is not None:
        free = copies[at:]
        for i in range(len(scores)):
            free[i] = scores[i]
    return bool(faults == 0)
