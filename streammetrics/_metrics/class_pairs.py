"""The scores that one-against-one AUC needs.

With C classes, slot j * C + k of the stack has the scores for class j of the rows of class k.
"""

import math

import numpy as np

from .._inputs.batch import Batch
from .._inputs.options import bin_edges
from .._sketch.sketch import Sketch
from .._sketch.stack import SketchStack
from ..exceptions import InputError, Option

MAX_CLASSES = 50

_SHARED_BINS, _MIN_BINS = 1 << 21, 1024
_BLOCK_SCORES = 1 << 21  # those that get a slot number at once


def empty(max_bins: int | None, width: int) -> SketchStack:
    option = Option("one_vs_one", True)
    if width > MAX_CLASSES:
        raise InputError(
            option,
            f" keeps scores for each pair of classes, and so takes up to {MAX_CLASSES} classes, "
            f"not {width}; leave it out, and set each class against the rest",
        )
    if max_bins == 0:
        raise InputError(option, " needs scores, which ", Option("max_bins", 0), " does not keep")
    share = max_bins and min(max_bins, max(_SHARED_BINS // width**2, _MIN_BINS))
    return SketchStack(Sketch(share, bin_edges((), False)))


def with_rows(pairs: SketchStack, rows: Batch) -> SketchStack:
    width = rows["scores"].shape[1]
    columns, step = np.arange(width, dtype=np.int32), _BLOCK_SCORES // width
    for start in range(0, rows.size, step):
        part = rows.take(slice(start, start + step))
        truth = part["truth"].astype(np.int32)[:, np.newaxis]
        slots, flags = (columns * width + truth).ravel(), (columns == truth).ravel().view(np.uint8)
        weights = None if part.weights is None else part.weights.repeat(width)
        pairs = pairs.add(slots, width**2, part["scores"].ravel(), flags, weights)
    return pairs


def with_positives(pairs: SketchStack) -> SketchStack:
    """Each slot with the rows of class j added, so that it ranks those against class k."""
    width = math.isqrt(len(pairs))
    own, other = np.indices((width, width)).reshape(2, -1)
    copies = [np.where((own == other) & (own != k), own * width + k, -1) for k in range(width)]
    return pairs.merge([(pairs, slots) for slots in copies], len(pairs))
