"""Merge an accumulator over the ranks of `torch.distributed`. Needs the `torch` extra."""

from collections.abc import Callable
from typing import TypeVar

import torch.distributed as dist

from ._partitions import AnyAccumulator, merge

Value = TypeVar("Value")


def sync(accumulator: AnyAccumulator, group: "dist.ProcessGroup | None" = None) -> AnyAccumulator:
    """Merge an accumulator over all ranks. Every rank of the group must call this.

    It makes the same collective calls whatever the data, and if one rank fails, all raise. With
    NCCL, set the rank's CUDA device first.

    Args:
        accumulator: This rank's rows. It does not change.
        group: The ranks that take part; by default all.

    Returns:
        A new accumulator of the same class, equal on every rank. Without a process group, or on
        a rank outside `group`, it is a copy.

    Examples:
        >>> sync(sm.evaluate([0, 1], [0.2, 0.9])).roc_auc()
        1.0
    """
    if not (dist.is_available() and dist.is_initialized()) or dist.get_rank(group) < 0:
        return accumulator.copy()
    states = _gathered(_on_all_ranks(accumulator.to_bytes, group), group)
    return _on_all_ranks(lambda: merge(accumulator, states), group)


def _on_all_ranks(step: Callable[[], Value], group: "dist.ProcessGroup | None") -> Value:
    """Run a step, and raise on every rank if it fails on any. One that left would hang the rest."""
    try:
        value = step()
    except BaseException as error:
        _gathered(f"{type(error).__name__}: {error}", group)
        raise
    for rank, fault in enumerate(_gathered(None, group)):
        if fault:
            raise ValueError(f"sync failed on rank {rank} with {fault}")
    return value


def _gathered(value: Value, group: "dist.ProcessGroup | None") -> list[Value]:
    values = [value] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group)
    return values
