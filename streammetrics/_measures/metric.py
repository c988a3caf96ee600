"""The two kinds of catalog entry. Each answers for one sketch or for many at once."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Final, Literal, NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._kernels.threads import cached
from .._sketch.bins import Bins
from . import confusion
from .bounds import BoundedValue, Limits, Numbers, with_margin
from .scoring import Need, Scoring

ArgumentValue = float | str | None  # as a caller gives it; None stands for the default
Arguments = Mapping[str, Any]  # each has the type that the metric's function declares

HIGHER: Final = 1
LOWER: Final = -1
NEITHER: Final = 0


@dataclass(frozen=True)
class Metric(ABC):
    """What every metric has. Its arguments are the parameters of its function.

    All that the library knows of a metric is in its fields, which `tests/test_catalog.py` holds to
    what the function does.
    """

    SHARED_ARGUMENTS: ClassVar[tuple[str, ...]] = ()  # those of every metric of a kind

    title: str
    function: Callable[..., Array]
    direction: Literal[-1, 0, 1]  # which is better: HIGHER, LOWER or NEITHER
    span: tuple[float, float]  # its least and greatest value, to which bounds and intervals are cut
    _: KW_ONLY
    is_mean: bool = False  # over all rows. Otherwise the rarer class decides what a sample tells.
    ideal: float | None = None  # the best value of a ratio that is bad on both sides of it
    per_row: str | None = None  # for a total, its mean: only that compares samples of two sizes

    @cached
    def floor(self) -> float:
        return self.span[0]

    @cached
    def cap(self) -> float:
        return self.span[1]

    @cached
    def arguments(self) -> Mapping[str, bool]:
        """The keywords that a caller may give, and whether each is required."""
        _, *parameters = inspect.signature(self.function).parameters.values()
        own = {p.name: p.default is p.empty for p in parameters if p.name != "from_logits"}
        return own | dict.fromkeys(self.SHARED_ARGUMENTS, False)

    @cached
    def needs_arguments(self) -> bool:
        return any(self.arguments.values())

    @property
    def can_worsen(self) -> bool:
        return bool(self.direction) or self.ideal is not None

    def badness(self, values: Numbers) -> Array:
        """The values on a scale where higher is worse. A ratio's half is as bad as its double."""
        if self.ideal is None:
            return np.multiply(-self.direction, values)
        with np.errstate(divide="ignore"):
            return np.asarray(np.abs(np.log(np.divide(values, self.ideal))))

    def estimate(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> BoundedValue:
        """The value with its bounds, which are that very value where a sketch is exact."""
        value = self.value(bins, scoring, arguments)
        if bins.is_exact:
            return BoundedValue(value, value, value)
        limits = self._limits(bins, scoring, arguments)
        if bins.is_single:
            return BoundedValue(value, *limits)
        return BoundedValue(value, *(np.where(bins.are_exact, value, limit) for limit in limits))

    def bounds(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Limits:
        if bins.is_single and not bins.is_exact:  # no value is needed
            return self._limits(bins, scoring, arguments)
        return self.estimate(bins, scoring, arguments)[1:]

    @abstractmethod
    def need(self, arguments: Arguments) -> Need:
        """What a state must offer."""

    @abstractmethod
    def value(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Array: ...

    @abstractmethod
    def _limits(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Limits: ...


@dataclass(frozen=True, kw_only=True)
class CountMetric(Metric):
    """A function of the confusion counts at a threshold, monotone in TP and in FP."""

    SHARED_ARGUMENTS = ("threshold",)

    # For a rate, the counts that it is a share of. They give it Wilson's interval.
    trials: tuple[str, ...] = ()
    # An average skips a class for which the metric is undefined, but scikit-learn's may count a 0.
    zero_if_undefined: bool = False
    within_rows: bool = False  # It has the average "samples", which knows no true negatives.

    def need(self, arguments: Arguments) -> Need:
        return "scores" if "threshold" in arguments else "default threshold"

    def of_counts(self, arguments: Arguments) -> Callable[[confusion.Counts], Array]:
        if not arguments:
            return self.function
        return partial(self.function, **{k: v for k, v in arguments.items() if k != "threshold"})

    def value(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Array:
        threshold = scoring.threshold(arguments.get("threshold"))
        return self.of_counts(arguments)(confusion.counts_at(bins, threshold))

    def _limits(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Limits:
        threshold = scoring.threshold(arguments.get("threshold"))
        is_in_doubt = bins.split(threshold).is_in_doubt
        if np.count_nonzero(is_in_doubt):
            extremes = confusion.extreme_counts(bins, threshold)
            lower, upper = confusion.limits(self.of_counts(arguments), *extremes)
        else:
            lower = upper = self.value(bins, scoring, arguments)
        size = np.maximum(np.maximum(upper, -lower), 1)
        margin = bins.rounding * size * (is_in_doubt | bins.weighted)
        return with_margin(lower, upper, margin, self.floor, self.cap)


class Quotient(NamedTuple):
    """A metric as a mean over the rows, divided by a function of the classes' shares."""

    mean: Callable[..., Array]  # with the metric's own parameters
    divisor: Callable[[Array, Array], Array]  # of the share of negatives and that of positives


@dataclass(frozen=True, kw_only=True)
class ScoreMetric(Metric):
    """A function of all the bins. Its `bounds_function` has the same parameters.

    If those include `from_logits`, it reads the scores as probabilities.
    """

    bounds_function: Callable[..., Limits]
    # The derivative by each bin's weights, which gives the noise. A bootstrap serves without it,
    # and for an argument that it does not take.
    influence: Callable[..., Array] | None = None
    quotient: Quotient | None = None  # With it, alarms add up panes exactly, as for a mean.
    is_pairwise: bool = False  # a mean over pairs of a positive and a negative: DeLong's interval
    is_threshold: bool = False  # It jumps from one score to another, and so has no gradient.
    rises_with_noise: bool = False  # in any direction, as a maximum or a sum of absolute gaps does
    # How much it would fall if a negative of some weight outranked every row. Intervals allow that.
    cost_of_top_negative: Callable[[Bins, Array], Array] | None = None

    @cached
    def needs_probabilities(self) -> bool:
        return "from_logits" in inspect.signature(self.function).parameters

    @property
    def noise_looks_worse(self) -> bool:
        return self.rises_with_noise and self.direction == LOWER

    @cached
    def influence_takes(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.influence).parameters if self.influence else ())

    def need(self, arguments: Arguments) -> Need:
        return "probabilities" if self.needs_probabilities else "scores"

    def value(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Array:
        return self.function(bins, **self.completed(scoring, arguments))

    def _limits(self, bins: Bins, scoring: Scoring, arguments: Arguments) -> Limits:
        return self.bounds_function(bins, **self.completed(scoring, arguments))

    def completed(self, scoring: Scoring, arguments: Arguments) -> Arguments:
        """The keywords for its functions."""
        if self.needs_probabilities:
            return {**arguments, "from_logits": scoring.from_logits}
        return arguments
