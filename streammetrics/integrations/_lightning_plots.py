"""Send curves and the confusion matrix to Lightning's loggers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_warn

from .._core.accumulator import Accumulator
from .._inputs.arrays import brief
from .._reporting import plots
from .._reporting.nesting import Nesting
from ..exceptions import InputError, Option

PlotName = Literal["roc", "precision_recall", "calibration", "confusion_matrix"]

_PLOTS: Mapping[str, Callable[..., object]] = {
    "roc": plots.plot_roc,
    "precision_recall": plots.plot_precision_recall,
    "calibration": plots.plot_calibration,
    "confusion_matrix": plots.plot_confusion_matrix,
}


class Plots:
    """The plots that were asked for. One that cannot be drawn never ends a run."""

    def __init__(self, names: Sequence[str]) -> None:
        self._is_all = names == "all"
        self._names = list(_PLOTS if self._is_all else [names] if isinstance(names, str) else names)
        if unknown := set(self._names) - set(_PLOTS):
            choices = f'"all", or from {", ".join(_PLOTS)}'
            raise InputError(Option("plots"), f" has no {brief(min(unknown))}; choose {choices}")
        if self._names:
            import matplotlib  # noqa: F401 (if it is missing, say so before the first epoch)

    def require_logger(self, trainer: Trainer) -> None:
        if self._names and not (_loggers(trainer) or getattr(trainer, "fast_dev_run", False)):
            rank_zero_warn("no plots are drawn, as they need a TensorBoardLogger or MLFlowLogger")

    def send(self, trainer: Trainer, model: Accumulator, prefix: str, suffix: str) -> None:
        if not (self._names and trainer.is_global_zero and model.count and _loggers(trainer)):
            return
        from matplotlib.figure import Figure

        rows, step = Nesting(model, "current", None).total, max(trainer.global_step - 1, 0)
        for name in self._names:
            figure, tag = Figure((5.2, 4.4), layout="constrained"), f"{prefix}{name}{suffix}"
            try:
                _PLOTS[name](rows, figure.subplots())
            except InputError as refusal:
                if not self._is_all:
                    rank_zero_warn(f"{tag} is not drawn: {refusal}")
                continue
            for logger in _loggers(trainer):
                if isinstance(logger, MLFlowLogger):
                    logger.experiment.log_figure(logger.run_id, figure, f"{tag}/{step:08d}.png")
                else:
                    logger.experiment.add_figure(tag, figure, step, close=False)


def _loggers(trainer: Trainer) -> list[TensorBoardLogger | MLFlowLogger]:
    return [each for each in trainer.loggers if isinstance(each, TensorBoardLogger | MLFlowLogger)]
