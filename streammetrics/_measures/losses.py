"""The catalog entry for a loss of probabilities, made from the loss of one row."""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import TypeVar

from .._inputs.arrays import Array
from .._sketch.bins import Bins
from . import calibration, influence
from .calibration import Loss
from .metric import LOWER, ArgumentValue, ScoreMetric

Result = TypeVar("Result")
LossWithArguments = Callable[..., tuple[Array, Array]]


def mean_loss(title: str, loss: LossWithArguments, cap: float) -> ScoreMetric:
    """The mean of a `Loss` from 0 to `cap`. Its further parameters are the metric's arguments."""

    def of_bins(measure: Callable[[Bins, bool, Loss], Result]) -> Callable[..., Result]:
        @wraps(loss)  # The entry reads its arguments from this signature.
        def function(bins: Bins, from_logits: bool, **arguments: ArgumentValue) -> Result:
            return measure(bins, from_logits, _given(loss, **arguments) if arguments else loss)

        return function

    return ScoreMetric(
        title,
        of_bins(calibration.mean_loss),
        LOWER,
        (0, cap),
        bounds_function=of_bins(partial(calibration.mean_loss_bounds, cap=cap)),
        influence=of_bins(influence.mean_loss),
        is_mean=True,
    )


@lru_cache
def _given(loss: LossWithArguments, **arguments: ArgumentValue) -> Loss:
    """The same object each time, since means are remembered by their loss."""
    return partial(loss, **arguments)
