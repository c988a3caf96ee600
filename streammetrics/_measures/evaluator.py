"""Answer for one binary state, by the metric's name."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from .._inputs.arrays import Array
from .._sketch.bins import Bins
from . import catalog, columns, noise, operating, results, unscored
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
    # If `bins` leave out predicted labels, this has them too, for counts at the default threshold.
    pooled: "Evaluator | None" = None

    @property
    def rows(self) -> int:
        return int(self.bins.rows - self.scoring.extra_rows)

    @property
    def out_of_range(self) -> int:
        return int(self.scoring.out_of_range(self.bins.out_of_range))

    @property
    def are_probabilities(self) -> bool:
        return bool(are_probabilities(self.rows, self.out_of_range))

    @property
    def is_exact(self) -> bool:
        is_mixed = self.scoring.unscored is not None and self.scoring.has_scores
        return self.bins.is_exact and not is_mixed

    @property
    def possible_bins(self) -> Bins:
        """For what must hold of every row. One without a score may lie anywhere in them."""
        weights = self.scoring.unscored
        return self.bins if weights is None else unscored.widened(self.bins, weights)

    def bins_for(self, name: str, need: Need = "scores") -> Bins:
        """The bins, provided that they offer what `name` needs."""
        self.scoring.require(need, name, self.rows, self.out_of_range)
        return self._meeting(need).bins

    def cut(self, threshold: float | None) -> tuple[Bins, float]:
        """The bins to count at a threshold, and that threshold or else the default."""
        bins = self.bins_for("a threshold", "default threshold" if threshold is None else "scores")
        return bins, self.scoring.threshold(threshold)

    def is_available(self, name: str) -> bool:
        """Whether the metric can be asked for with no arguments."""
        metric = catalog.look_up(name)
        is_offered = self.scoring.offers(metric.need({}), self.are_probabilities)
        return bool(is_offered) and not metric.needs_arguments

    def value(self, name: str, **arguments: ArgumentValue) -> float:
        metric, given = self.checked(name, arguments)
        own = self._meeting(metric.need(given))
        return float(metric.value(own.bins, own.scoring, given))

    def bounds(self, name: str, **arguments: ArgumentValue) -> Bounds:
        metric, given = self.checked(name, arguments)
        bins, scoring, *_ = self._meeting(metric.need(given))
        if scoring.unscored is None:
            return Bounds(*map(float, metric.bounds(bins, scoring, given)))
        limits = unscored.limits(metric, bins, scoring.unscored, scoring, given)
        return Bounds(*map(float, limits))

    def interval(
        self,
        name: str,
        level: float,
        seed: int,
        frequency_weights: bool,
        **arguments: ArgumentValue,
    ) -> Interval:
        metric, given = self.checked(name, arguments)
        own = self._meeting(metric.need(given))
        excess = None if frequency_weights else own.excess
        found = noise.of_bins(metric, [own.bins], own.scoring, given, excess, seed)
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
        if self.pooled:
            pooled = columns.Pooled([self.pooled.bins], self.pooled.scoring)
            wanted: Literal["all"] | None = "all" if everything else None
            table = columns.table([self.bins], self.scoring, wanted, self.omitted, pooled)
            return {key: column.item() for key, column in table.items()}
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

    def _meeting(self, need: Need) -> "Evaluator":
        return self.pooled if self.pooled and need == "default threshold" else self
