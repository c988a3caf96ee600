"""Find the sample that `DistributedSampler` repeats on a rank, and the rows that it became.

The sampler deals samples out in turn, and starts again from the first until all ranks have as
many. So a rank has one repeated sample at most, and it is the last that the sampler gives it.
The batches stay as they are, since ranks with unequal shapes would hang in a user's `all_gather`.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from .._core.accumulator import Accumulator
from .._inputs.arrays import Array, row_shape
from .._inputs.batch import Batch


class Padding(NamedTuple):
    """The repeated sample is at `position` among the `samples` of the batch numbered `step`."""

    step: int
    position: int
    samples: int

    def removed_from(self, batches: Sequence[Batch]) -> list[Batch] | None:
        """What the step's updates counted, without the sample. None if its rows cannot be told."""
        shapes = [row_shape(batch.shape) or (1,) for batch in batches]
        owners = self._samples_of_rows(shapes)
        if owners is None:
            return None
        real = []
        for batch, shape, owner in zip(batches, shapes, owners, strict=True):
            is_real = np.broadcast_to(owner != self.position, shape).ravel()
            real.append(batch.take(np.flatnonzero(batch.aligned(is_real.reshape(batch.shape), ""))))
        return real

    def _samples_of_rows(self, shapes: list[tuple[int, ...]]) -> list[Array] | None:
        """For each update, the sample behind each row, in an array that broadcasts to the rows."""
        samples = self.samples
        if samples == 1:
            return [np.array(0)] * len(shapes)
        # Each update has the whole batch, such as one for each head.
        if all(shape[0] == samples for shape in shapes):
            return [_along(0, shape) for shape in shapes]
        # The updates share the batch out, in chunks.
        starts = np.cumsum([0, *(shape[0] for shape in shapes)])
        if starts[-1] == samples:
            return [start + _along(0, shape) for start, shape in zip(starts, shapes, strict=False)]
        # Or each sample has its own update, or each update has the whole batch in another shape.
        spread = [owner for shape in shapes if (owner := self._spread(shape)) is not None]
        if len(spread) == len(shapes):
            return None if len(shapes) == samples else spread
        return list(np.arange(samples)) if len(shapes) == samples else None

    def _spread(self, shape: tuple[int, ...]) -> Array | None:
        """The sample behind each row, if the rows are flattened or their first axis is time."""
        if len(shape) > 1:
            return _along(shape.index(self.samples), shape) if self.samples in shape else None
        each, rest = divmod(shape[0], self.samples)
        return None if rest else np.arange(self.samples).repeat(each)


def find_padding(loader: object) -> Padding | None:
    """Where this rank's repeated sample is among a loader's batches, if it has one."""
    if not isinstance(loader, DataLoader):
        return None
    batches = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    sampler = getattr(batches, "sampler", batches)
    if not isinstance(sampler, DistributedSampler):
        return None
    total, dealt = len(sampler.dataset), len(sampler)  # type: ignore[arg-type]
    is_rounded_up = dealt == math.ceil(total / sampler.num_replicas)
    if not is_rounded_up or sampler.rank + sampler.num_replicas * (dealt - 1) < total:
        return None
    if batches is sampler:
        return Padding(dealt - 1, 0, 1)
    if type(batches) is BatchSampler:
        step, position = divmod(dealt - 1, batches.batch_size)
        return Padding(step, position, position + 1)
    *_, repeated = sampler
    for step, indices in enumerate(map(list, batches)):
        if repeated in indices:
            return Padding(step, indices.index(repeated), len(indices))
    return None


@contextmanager
def leaving_out(padding: Padding, accumulator: Accumulator) -> Iterator[None]:
    """Record the updates of a step, and afterwards count them again without the repeated sample."""
    before = accumulator.copy()
    with accumulator.recording() as batches:
        yield
    # The step may also have reset the accumulator, or merged rows into it.
    is_whole = rows_seen(before) + sum(batch.size for batch in batches) == rows_seen(accumulator)
    real = padding.removed_from(batches) if is_whole else None
    if real is None:
        warnings.warn(
            "a sample that DistributedSampler repeats is counted twice, since the shapes "
            f"{[batch.shape for batch in batches]} do not tell which rows belong to which of the "
            f"batch's {padding.samples} samples; keep the batch axis first, and leave rows out "
            "with ignore_label or a sample_weight of 0",
            stacklevel=1,
        )
        return
    for batch in real:
        before.add(batch)
    replace_rows(accumulator, before)


def rows_seen(accumulator: Accumulator) -> int:
    return accumulator.count + accumulator.omitted


def replace_rows(accumulator: Accumulator, rows: Accumulator) -> None:
    """Change the accumulator in place, since the module may know it by several names."""
    accumulator.reset()
    accumulator.carry_over(rows)


def _along(axis: int, shape: tuple[int, ...]) -> Array:
    return np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
