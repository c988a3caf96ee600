"""Answer for one binary state, by the metric's name."""

from collections.abc import Mapping
from typing import NamedTuple

from .._inputs.arrays import Array
from .._sketch.bins import Bins
from . import catalog, noise, operating, results
from .bounds import Bounds
from .intervals import Interval
from .metric import Arguments, ArgumentValue, CountMetric, Metric
from .scoring import Need, Scoring, are_probabilities


class Evaluator(NamedTuple):
    """A snapshot of a binary accumulator: all that a measure needs, with no lock to hold."""

    bins: Bins
    scoring: Scoring
    omitted: int
    metrics: Mapping[str, Metric] = catalog.METRICS
    excess: Array | None = None  # of each class's squared weights; see `noise`

    @property
    def rows(self) -> int:
        return int(self.bins.rows - self.scoring.split_rows)

    @property
    def out_of_range(self) -> int:
        return int(self.scoring.out_of_range(self.bins.out_of_range))

    @property
    def are_probabilities(self) -> bool:
        return bool(are_probabilities(self.rows, self.out_of_range))

    def bins_for(self, name: str, need: Need = "scores") -> Bins:
        """The bins, provided that they offer what `name` needs."""
        self.scoring.require(need, name, self.rows, self.out_of_range)
        return self.bins

    def threshold(self, given: float | None) -> float:
        self.bins_for("a threshold", "default threshold" if given is None else "scores")
        return self.scoring.threshold(given)

    def is_available(self, name: str) -> bool:
        """Whether the metric can be asked for with no arguments."""
        metric = catalog.look_up(name)
        is_offered = self.scoring.offers(metric.need({}), self.are_probabilities)
        return bool(is_offered) and not metric.needs_arguments

    def value(self, name: str, **arguments: ArgumentValue) -> float:
        metric, given = self.checked(name, arguments)
        return float(metric.value(self.bins, self.scoring, given))

    def bounds(self, name: str, **arguments: ArgumentValue) -> Bounds:
        metric, given = self.checked(name, arguments)
        return Bounds(*map(float, metric.bounds(self.bins, self.scoring, given)))

    def interval(
        self,
        name: str,
        level: float,
        seed: int,
        frequency_weights: bool,
        **arguments: ArgumentValue,
    ) -> Interval:
        metric, given = self.checked(name, arguments)
        excess = None if frequency_weights else self.excess
        found = noise.of_bins(metric, [self.bins], self.scoring, given, excess, seed)
        return Interval(*(float(end[0]) for end in noise.uncertain(metric, found, level)[2:]))

    def best_threshold(self, name: str, **arguments: float) -> float:
        metric = catalog.look_up(name)
        if not (isinstance(metric, CountMetric) and metric.direction):
            raise ValueError(f"{name} has no best threshold; choose a metric such as f1 or youden")
        if "threshold" in arguments:
            raise ValueError("best_threshold finds the threshold; leave threshold= out")
        function = metric.of_counts(catalog.call(name, arguments)[1])
        return operating.best_threshold(
            self.bins_for("best_threshold"), lambda counts: metric.direction * function(counts)
        )

    def results(self, everything: bool = False) -> dict[str, float | int]:
        in_range = self.are_probabilities
        names = results.default_names(self.scoring, in_range, everything)
        calls: catalog.Calls = {name: (catalog.METRICS[name], {}) for name in names}
        found = results.results(self.bins, self.scoring, in_range, self.omitted, calls)
        return {
            key: int(value) if key in results.ROW_COUNTS else float(value)
            for key, value in found.items()
        }

    def checked(self, name: str, arguments: Arguments) -> tuple[Metric, Arguments]:
        metric, given = catalog.call(name, arguments, self.metrics)
        self.bins_for(name, metric.need(given))
        return metric, given
