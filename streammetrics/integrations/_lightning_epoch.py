"""One pass of Lightning over its loaders, with each row counted once over all ranks."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, cast

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import ModelParallelStrategy

from .._core.accumulator import Accumulator
from ._padding import find_padding, leaving_out
from .torch import sync


class Epoch:
    """The loaders of an evaluation fill the accumulator in turn, and those of training at once."""

    def __init__(self, trainer: Trainer, accumulator: Accumulator) -> None:
        self._trainer, self._accumulator = trainer, accumulator
        # Nothing public says which loaders run: `val_dataloaders` may be those of an earlier `fit`.
        self._loop = cast(Any, trainer._active_loop)
        loaders = self._loop._combined_loader.flattened
        self._paddings = [find_padding(loader) for loader in loaders]
        self._loader: int | None = None
        self._ended: dict[int, Accumulator] = {}
        self._step = ExitStack()

    def start_step(self, step: int, loader: int | None) -> None:
        """`loader` is None unless several loaders take turns."""
        self.end_step()
        if self._loader is not None and loader != self._loader:
            self._ended[self._loader] = self._accumulator.copy()
            self._accumulator.reset()
        self._loader = loader
        padding, *others = set(self._paddings) if loader is None else [self._paddings[loader]]
        if padding and not others and step == padding.step:
            self._step.enter_context(leaving_out(padding, self._accumulator))

    def end_step(self) -> None:
        """Drop a repeated sample. Call it late, since the module may update in its own hooks."""
        self._step.close()

    def end(self) -> list[Accumulator]:
        """Each loader's rows over all ranks."""
        self.end_step()
        self._ended[self._loader or 0] = self._accumulator
        agree = self._trainer.strategy.reduce_boolean_decision
        are_apart = len(self._paddings) > 1 and agree(self._loader is not None, all=False)
        loaders = range(len(self._paddings) if are_apart else 1)
        return [self._merged(self._ended.get(n, self._accumulator.empty())) for n in loaders]

    def log(self, results: Sequence[dict[str, float]]) -> None:
        """Give each loader's results to the loggers, and to `validate` and `test` to return."""
        trainer = self._trainer
        if trainer.training:
            values = results[0] | {"epoch": trainer.current_epoch}
            for logger in trainer.loggers:
                logger.log_metrics(values, step=max(trainer.global_step - 1, 0))
            return
        # After the last step, the module's `log` would put each value in every loader's column.
        outputs = self._loop._logged_outputs
        outputs += [{} for _ in results[len(outputs) :]]  # A loader without batches has none.
        for output, found in zip(outputs, results, strict=False):
            output.update({name: torch.tensor(value) for name, value in found.items()})
            trainer.logged_metrics.update(output)

    def _merged(self, rows: Accumulator) -> Accumulator:
        strategy = self._trainer.strategy
        if self._trainer.world_size == 1:  # An open process group is then somebody else's.
            return rows.copy()
        if isinstance(strategy, ModelParallelStrategy):  # Its other ranks see the same rows.
            return sync(rows, strategy.device_mesh["data_parallel"].get_group())
        return sync(rows)
