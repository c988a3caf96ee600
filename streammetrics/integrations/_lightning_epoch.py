"""One pass of Lightning over its loaders, with each row counted once over all ranks."""

import math
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from lightning.fabric.utilities.data import has_iterable_dataset
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import ModelParallelStrategy

from .._core.accumulator import Accumulator
from .._inputs.batch import Batch
from ._padding import Padding, find_padding
from .torch import sync

# Takes a loader's rows over all ranks, the end of its names, and whether its last step still runs.
Report = Callable[[Accumulator[Any], str, bool], None]


class _Recording(NamedTuple):
    """The step that has a repeated sample: the rows before it, and what its updates counted."""

    padding: Padding
    before: Accumulator[Any]
    batches: list[Batch]


class Epoch:
    """The loaders of an evaluation fill the accumulator in turn, and those of training at once."""

    def __init__(self, trainer: Trainer, accumulator: Accumulator[Any], report: Report) -> None:
        self._trainer, self._accumulator, self._report = trainer, accumulator, report
        # `trainer.val_dataloaders` would give those of an earlier `fit` in place of these.
        combined: Any = trainer._active_loop._combined_loader  # type: ignore[union-attr]
        self._paddings = list(map(find_padding, combined.flattened))
        self._lengths = [trainer.num_training_batches]
        if not trainer.training:
            self._lengths = trainer.num_test_batches if trainer.testing else trainer.num_val_batches
        # The table that Lightning prints is right only for what is logged within each loader's
        # steps. That takes a last step which every rank is sure to reach.
        has_ends = all(0 < length < math.inf for length in self._lengths)
        has_ends &= not any(map(has_iterable_dataset, combined.flattened))
        agree = trainer.strategy.reduce_boolean_decision
        self._knows_last_steps = len(self._lengths) > 1 and agree(has_ends)
        self._loader: int | None = None
        self._ended: dict[int, Accumulator[Any]] = {}
        # For each loader, the number of this rank's rows, and the rows of all ranks.
        self._logged: dict[int, tuple[int, Accumulator[Any]]] = {}
        self._recording: _Recording | None = None
        self._recorder = ExitStack()

    def start_step(self, step: int, loader: int | None) -> None:
        """`loader` is None unless several loaders take turns."""
        self.drop_padding()
        if self._loader is not None and loader != self._loader:
            self._ended[self._loader] = self._accumulator.copy()
            self._accumulator.reset()
        self._loader = loader
        padding, *others = set(self._paddings) if loader is None else [self._paddings[loader]]
        if padding and not others and step == padding.step:
            before = self._accumulator.copy()
            batches = self._recorder.enter_context(self._accumulator.recording())
            self._recording = _Recording(padding, before, batches)

    def end_step(self, step: int, loader: int | None) -> None:
        if loader is not None and self._knows_last_steps and step + 1 == self._lengths[loader]:
            self._log(loader, self._real_rows(), is_apart=True, is_in_step=True)

    def end(self) -> list[Accumulator[Any]]:
        """Log the loaders that remain, and return each one's merge over the ranks."""
        self.drop_padding()
        self._ended[self._loader or 0] = self._accumulator
        agree = self._trainer.strategy.reduce_boolean_decision
        are_apart = len(self._lengths) > 1 and agree(self._loader is not None, all=False)
        loaders = range(len(self._lengths) if are_apart else 1)
        for loader in loaders:
            rows = self._ended.get(loader, self._accumulator.empty())
            # A later hook of the last step may have added rows since they were logged.
            if loader not in self._logged or not agree(self._logged[loader][0] == rows_seen(rows)):
                self._log(loader, rows, is_apart=are_apart, is_in_step=False)
        return [self._logged[loader][1] for loader in loaders]

    def stop_recording(self) -> None:
        self._recording = None
        self._recorder.close()

    def drop_padding(self) -> None:
        """This waits for the next step, since the module may update in its own later hooks."""
        if self._recording:
            rows = self._real_rows()
            self.stop_recording()
            replace_rows(self._accumulator, rows)

    def _real_rows(self) -> Accumulator[Any]:
        """A copy of the accumulator, without the repeated sample if this step has one."""
        rows = self._accumulator.copy()
        if not self._recording:
            return rows
        padding, before, batches = self._recording
        # The step may also have reset the accumulator, or merged rows into it.
        is_whole = rows_seen(before) + sum(batch.size for batch in batches) == rows_seen(rows)
        real = padding.removed_from(batches) if is_whole else None
        if real is None:
            warnings.warn(
                "a sample that DistributedSampler repeats is counted twice, since the shapes "
                f"{[batch.shape for batch in batches]} do not tell which rows belong to which of "
                f"the batch's {padding.samples} samples; keep the batch axis first, and leave rows "
                "out with ignore_label or a sample_weight of 0",
                stacklevel=1,
            )
            return rows
        rows = before.copy()
        for batch in real:
            rows.add(batch)
        return rows

    def _log(
        self, loader: int, rows: Accumulator[Any], *, is_apart: bool, is_in_step: bool
    ) -> None:
        strategy = self._trainer.strategy
        if self._trainer.world_size == 1:  # An open process group is then somebody else's.
            merged = rows.copy()
        elif isinstance(strategy, ModelParallelStrategy):  # Its other ranks see the same rows.
            merged = sync(rows, strategy.device_mesh["data_parallel"].get_group())
        else:
            merged = sync(rows)
        self._logged[loader] = rows_seen(rows), merged
        self._report(merged, f"/dataloader_idx_{loader}" if is_apart else "", is_in_step)


def rows_seen(accumulator: Accumulator[Any]) -> int:
    return accumulator.count + accumulator.omitted


def replace_rows(accumulator: Accumulator[Any], rows: Accumulator[Any]) -> None:
    """Change the accumulator in place, since the module may know it by several names."""
    accumulator.reset()
    accumulator.carry_over(rows)
