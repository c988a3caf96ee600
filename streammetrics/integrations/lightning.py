"""Log an accumulator from a Lightning run. Needs the `lightning` extra."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_info

from .._core.accumulator import Accumulator, Metrics
from .._core.stateful import from_bytes
from .._inputs.options import whole_number
from ..exceptions import InputError
from ._lightning_epoch import Epoch
from ._lightning_plots import PlotName, Plots
from ._logged import Choice, Custom
from ._padding import replace_rows, rows_seen

# The module itself lists the attributes in which an evaluation left its rows, because the next
# trainer may have another callback, which must not take them for training rows.
_EVALUATED = "_streammetrics_evaluated"


class MetricsCallback(Callback):
    """Logs the module's accumulator for each epoch of training, validation and testing.

    The module only calls `update` in its steps, and one accumulator serves them all. Results are
    merged over ranks, leave out the samples that the distributed sampler repeats, and are logged
    as `train_f1`, `val_roc_auc` and so on. With several loaders, names end in `/dataloader_idx_0`
    and so on. `EarlyStopping` and the like can monitor any key of `compute_all()`, logged or not.

    Args:
        attribute: The name of the module's attribute that holds the accumulator. It may have dots.
        prefix: Put before each metric's name. Callbacks with the same prefix add their attributes
            to it, as in `val_spam_roc_auc`.
        metrics: The names to log, or "all". By default they are the metrics of `compute()` and
            the count of rows.
        custom: Further results by name, each a function of the epoch's merged accumulator.
        prog_bar: The names to show in the progress bar, such as `["roc_auc"]`.
        plots: What to send to TensorBoard and MLflow after each evaluation: any of "roc",
            "precision_recall", "calibration" and "confusion_matrix", or "all" that suit.
        max_groups: How many groups of a `Grouped` to log, as `val_f1_by_group/DE`. Those with the
            most rows are chosen.
        per_class: Whether to log each class or label too, as `val_f1_by_class/cat`.

    Attributes:
        results: For each loader, the accumulator of the last whole evaluation over all ranks.
        train_result: The same for the last training epoch, or None if that counted no rows.

    Examples:
        >>> import lightning as L
        >>> class Model(L.LightningModule):
        ...     metrics = sm.BinaryMetrics()
        ...     def validation_step(self, batch):
        ...         self.metrics.update(batch["label"], batch["score"])
        >>> callback = MetricsCallback("metrics", custom={"f2": lambda m: m.fbeta(2)})
        >>> trainer = L.Trainer(callbacks=[callback], logger=False, enable_progress_bar=False)
        >>> batch = {"label": [0, 1], "score": [0.2, 0.9]}
        >>> (logged,) = trainer.validate(Model(), iter([batch]), verbose=False)
        >>> logged["val_roc_auc"], logged["val_f2"]
        (1.0, 1.0)
    """

    def __init__(
        self,
        attribute: str,
        *,
        prefix: str = "",
        metrics: Metrics = None,
        custom: Custom | None = None,
        prog_bar: Sequence[str] = (),
        plots: Sequence[PlotName] | Literal["all"] = (),
        max_groups: int = 20,
        per_class: bool = False,
    ) -> None:
        if not isinstance(attribute, str):
            raise InputError('pass the name of the accumulator, as in MetricsCallback("metrics")')
        if isinstance(prog_bar, bool):
            raise InputError('pass the names to show, as in prog_bar=["roc_auc"]')
        self.attribute, self.prefix = attribute, prefix
        self.results: list[Accumulator] = []
        self.train_result: Accumulator | None = None
        max_groups = whole_number(max_groups, "max_groups", 0, 2**31)
        self._choice, self._plots = Choice(metrics, custom, max_groups, per_class), Plots(plots)
        self._prog_bar = [prog_bar] if isinstance(prog_bar, str) else list(prog_bar)
        self._epoch: Epoch | None = None
        self._training: Epoch | None = None
        self._set_aside: Accumulator | None = None
        self._is_trained = False

    def __setstate__(self, state: dict[str, object]) -> None:
        if "result" in state:  # A pickle of 0.1.0 has only that, the attribute and the prefix.
            MetricsCallback.__init__(self, str(state["attribute"]))
            last = state.pop("result")
            state["results"] = [] if last is None else [last]
        vars(self).update(state)

    @property
    def result(self) -> Accumulator | None:
        """The last loader's entry in `results`, or None before the first whole epoch.

        Examples:
            >>> print(MetricsCallback("metrics").result)
            None
        """
        return self.results[-1] if self.results else None

    @property
    def state_key(self) -> str:
        return self._generate_state_key(attribute=self.attribute)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._choice.require(self._accumulator(pl_module), self._prog_bar)
        self._plots.require_logger(trainer)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._training = None  # It starts with the first batch, as the module may read until then.

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: object, batch_idx: int
    ) -> None:
        self._clear_evaluated_rows(pl_module)
        if self._training is None:
            (accumulator := self._accumulator(pl_module)).reset()
            self._training = Epoch(trainer, accumulator)
        self._training.start_step(batch_idx, None)

    def on_train_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: object,
        batch: object,
        batch_idx: int,
    ) -> None:
        if batch_idx == 0:  # A read waits for the device, so it must not come at every step.
            self._is_trained = self._accumulator(pl_module).count > 0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        training, self._training, self.train_result = self._training, None, None
        if training is None:
            return
        training.end_step()
        accumulator = self._accumulator(pl_module)
        has_rows = self.attribute not in _evaluated(pl_module) and rows_seen(accumulator) > 0
        if trainer.strategy.reduce_boolean_decision(has_rows, all=False):
            self._clear_evaluated_rows(pl_module)
            (self.train_result,) = self._end(trainer, training)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._training:
            self._training.end_step()
        accumulator = self._accumulator(pl_module)
        if not trainer.sanity_checking:
            self._clear_evaluated_rows(pl_module)
        if accumulator.count or self._is_trained or trainer.sanity_checking:
            self._set_aside = accumulator.copy()
        else:
            _evaluated(pl_module).add(self.attribute)
        accumulator.reset()
        if not trainer.sanity_checking:
            self._epoch = Epoch(trainer, accumulator)

    def on_validation_batch_start(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        batch: object,
        batch_idx: int,
        dataloader_idx: int | None = None,
    ) -> None:
        if self._epoch:
            self._epoch.start_step(batch_idx, dataloader_idx)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._epoch:
            self.results, self._epoch = self._end(trainer, self._epoch), None
            if not any(map(rows_seen, self.results)):
                self._put_back(pl_module)  # Only training fills it, and the module may read it.

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._put_back(pl_module)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_start = on_validation_batch_start
    on_test_epoch_end = on_validation_epoch_end
    on_test_end = on_validation_end

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        for epoch in filter(None, [self._epoch, self._training]):
            epoch.end_step()
        self._epoch = self._training = None
        self._put_back(pl_module)

    def state_dict(self) -> dict[str, list[bytes]]:
        # There is no sync here, since a checkpoint on an exception is written by one rank alone.
        return {"state": [result.to_bytes() for result in self.results]} if self.results else {}

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        saved = checkpoint.get("callbacks", {}).get(self.state_key, {}).get("state", [])
        accumulator = self._accumulator(pl_module)
        try:
            states = map(from_bytes, [saved] if isinstance(saved, bytes) else saved)
            self.results = [accumulator.empty().carry_over(state) for state in states]
        except ValueError as error:
            self.results = []
            rank_zero_info(f"{self.attribute} starts without the checkpoint's results: {error}")
        self._clear_evaluated_rows(pl_module)
        if self.result is not None and not accumulator.count:
            _evaluated(pl_module).add(self.attribute)
            if trainer.is_global_zero:  # The result holds every rank's rows.
                accumulator.carry_over(self.result)

    def _accumulator(self, module: LightningModule) -> Accumulator:
        try:
            found = attrgetter(self.attribute)(module)
        except AttributeError:
            found = None
        if not isinstance(found, Accumulator):
            raise ValueError(
                f"{type(module).__name__}.{self.attribute} is not an accumulator; "
                f"set self.{self.attribute} = BinaryMetrics() or another in its __init__"
            )
        return found

    def _prefix(self, trainer: Trainer) -> str:
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        prefixes = [other.prefix for other in callbacks if isinstance(other, MetricsCallback)]
        own = f"{self.attribute}_" if prefixes.count(self.prefix) > 1 else ""
        stage = "train" if trainer.training else "test" if trainer.testing else "val"
        return f"{stage}_{self.prefix}{own}"

    def _end(self, trainer: Trainer, epoch: Epoch) -> list[Accumulator]:
        """Merge and log the rows of each loader."""
        results, prefix, logged = epoch.end(), self._prefix(trainer), []
        for loader, rows in enumerate(results):
            suffix = f"/dataloader_idx_{loader}" if len(results) > 1 else ""
            chosen, everything = self._choice.read(rows)
            names = {key: f"{prefix}{key}{suffix}" for key in everything}
            logged.append({names[key]: value for key, value in chosen.items()})
            # `log` would raise if the module logged one of these names itself, as well it may.
            tensors = {names[key]: torch.tensor(value) for key, value in everything.items()}
            trainer.callback_metrics.update(tensors)
            in_bar = {names[key]: everything[key] for key in self._prog_bar if key in everything}
            trainer.progress_bar_metrics.update(in_bar)
            if not trainer.training:
                self._plots.send(trainer, rows, prefix, suffix)
        epoch.log(logged)
        return results

    def _clear_evaluated_rows(self, module: LightningModule) -> None:
        if self.attribute in _evaluated(module):
            self._accumulator(module).reset()
            _evaluated(module).remove(self.attribute)

    def _put_back(self, module: LightningModule) -> None:
        if self._set_aside is not None:
            replace_rows(self._accumulator(module), self._set_aside)
            self._set_aside = None


def _evaluated(module: LightningModule) -> set[str]:
    attributes: set[str] = vars(module).setdefault(_EVALUATED, set())
    return attributes
