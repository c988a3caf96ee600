"""Answer for one state with several classes, by a metric's name in the catalog."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np

from .._core.accumulator import Metrics, Results
from .._inputs.arrays import Array, brief
from .._measures import averages, catalog, class_intervals, columns, intervals, noise
from .._measures.averages import CountAverage, Statistic
from .._measures.bounds import Bounds, Estimate, max_error
from .._measures.catalog import MAX_ERROR, METRICS, Average
from .._measures.class_intervals import Noise
from .._measures.columns import CountLimits
from .._measures.confusion import Counts
from .._measures.intervals import UNDEFINED, Interval
from .._measures.metric import Arguments, CountMetric
from .._measures.scoring import Need, Scoring
from .._sketch.bins import Bins
from .._sketch.stack import SketchStack

Averaging = Literal["auto", Average]
Given = Mapping[str, Any]  # A metric's keywords, as yet unchecked.

UNKNOWN = math.nan, Bounds(math.nan, math.nan)

_HEADLINE_METRICS = ("precision", "recall", "f1", "roc_auc", "average_precision")
_TABLE_METRICS = ("precision", "recall", "f1", "iou", "roc_auc", "average_precision")


class ClassEvaluator(ABC):
    """A snapshot, in which each class stands against the rest. Subclasses say what it holds.

    Arrays have an entry for each of `numbers`. That may leave out the classes which have no rows,
    so that a huge vocabulary costs no more than the part of it in use.
    """

    OVERALL: ClassVar[tuple[str, ...]]  # The metrics that have a form of their own for whole rows.

    frequency_weights = False

    def __init__(self, scoring: Scoring, numbers: Array, ignored: int = -1) -> None:
        self.scoring, self.numbers = scoring, numbers
        self.is_averaged = numbers != ignored
        self.chosen: Array | None = None  # the classes that the caller listed, in that order

    def weighing(self, frequency_weights: bool) -> Self:
        """The same, with intervals that take a weight of 3 for three rows or for a sampled one."""
        twin = copy(self)
        twin.frequency_weights = frequency_weights
        return twin

    def over(self, chosen: Array) -> Self:
        """The same for some classes only. This snapshot must have every class."""
        narrowed = copy(self)
        narrowed.chosen = chosen
        narrowed.is_averaged = self.is_averaged & np.isin(self.numbers, chosen)
        return narrowed

    @property
    def shown(self) -> Array | slice:
        """The entries that results for each class have."""
        return slice(None) if self.chosen is None else self.chosen

    @abstractmethod
    def offers(self, need: Need) -> bool:
        """Whether the state has what some metrics need."""

    @abstractmethod
    def counts(self, threshold: Any) -> CountLimits:
        """The confusion counts of each class."""

    @abstractmethod
    def sketches(self, name: str) -> SketchStack:
        """The scores of each class. Without them, `name` is refused."""

    @abstractmethod
    def row_weights(self) -> Array:
        """The weight that stands for one independent negative and positive of each class."""

    @abstractmethod
    def _is_present(self, counts: Counts) -> Array:
        """Which classes the averages of count metrics cover."""

    @abstractmethod
    def _noise(self, statistic: Statistic, counts: Counts) -> Noise: ...

    @abstractmethod
    def _overall(self, name: str, average: Averaging, given: Given) -> tuple[float, Bounds]:
        """A metric that is no average over the classes, and its bounds."""

    @abstractmethod
    def _overall_interval(
        self, name: str, average: Averaging, given: Given, level: float, seed: int
    ) -> Interval: ...

    @abstractmethod
    def _overall_results(self, everything: bool) -> Results:
        """The row counts and the overall metrics."""

    def value(self, name: str, average: Averaging | None, given: Given) -> float | Array:
        if self._is_overall(name, average, given := _changed(given)):
            return self._overall(name, average or "auto", given)[0]
        if average is None:
            return self._each([name], given)[name].value[self.shown]
        if _is_count(name):
            mean, counts = self._count_average(name, average, given)
            return mean.statistic(counts.likeliest)
        values = columns.values(self._chunks(name, average), self.scoring, name, **given)
        return averages.mean_of_defined(values, self._weights(name, average))

    def bounds(self, name: str, average: Averaging | None, given: Given) -> Bounds | list[Bounds]:
        if self._is_overall(name, average, given := _changed(given)):
            return self._overall(name, average or "auto", given)[1]
        if average is None:
            _, lower, upper = self._each([name], given)[name]
            return list(map(Bounds, lower[self.shown].tolist(), upper[self.shown].tolist()))
        return self._averaged(name, average, given)[1]

    def interval(
        self, name: str, average: Averaging | None, given: Given, level: float, seed: int
    ) -> Interval | list[Interval]:
        intervals.normal_quantile(level)  # This refuses a bad level whatever the state.
        if self._is_overall(name, average, given := _changed(given)):
            return self._overall_interval(name, average or "auto", given, level, seed)
        if average is None:
            each = self._each_interval(name, given, level, seed)[1]
            return [Interval(*ends) for ends in each[self.shown].tolist()]
        return self._averaged_interval(name, average, given, level, seed)

    def results(self, everything: bool) -> Results:
        """What `compute` gives, or `compute_all`. A headline metric that cannot be had is NaN."""
        names = list(_HEADLINE_METRICS)
        if everything:  # A mean of counts or of thresholds says nothing of the model.
            others = [name for name in METRICS if name not in (*names, *self.OVERALL)]
            names += self._offered([name for name in others if METRICS[name].direction])
        results, offered = self._overall_results(everything), self._offered(names)
        each = self._each([name for name in offered if not _is_count(name)], {})
        for name in names:
            if name in each:
                value, bounds = averages.mean_estimate(name, each[name], 1)
            else:
                value, bounds = self._averaged(name, "macro", {}) if name in offered else UNKNOWN
            results |= with_error(name, value, bounds, always=not _is_count(name))
        scored = np.count_nonzero(~np.isnan(each["roc_auc"].value)) if each else 0
        return results | {"classes_scored": int(scored)}

    def table(self, metrics: Metrics, given: Given) -> dict[str, Array]:
        """The support and the metrics of each class."""
        if metrics is None or metrics == "all":
            metrics = self._offered(METRICS if metrics else _TABLE_METRICS)
        found, table = self._each([metrics] if isinstance(metrics, str) else metrics, given), {}
        if self.offers("default threshold"):
            counts = self.counts(None).likeliest
            table["support"] = counts.tp + counts.fn
        for name, (value, lower, upper) in found.items():
            table[name] = value
            if _is_count(name) and (lower < upper).any():
                table[name + MAX_ERROR] = max_error(value, (lower, upper))
        return {key: column[self.shown] for key, column in table.items()}

    def _is_overall(self, name: str, average: Averaging | None, given: Given) -> bool:
        if average not in (*get_args(Averaging), None):
            raise ValueError(
                'average must be "auto", "macro", "micro", "weighted", "samples" or None, '
                f"not {average!r}"
            )
        if name not in (*self.OVERALL, *METRICS):
            known = ", ".join(dict.fromkeys([*self.OVERALL, *METRICS]))
            raise ValueError(f"there is no metric {brief(name)}; choose from {known}")
        if name not in METRICS and average is None:
            raise ValueError(f"{name} has no value for each class; leave average out")
        if name == "roc_auc" and "multi_class" in given:
            if given["multi_class"] != "ovo" or average not in ("auto", "macro", "weighted"):
                raise ValueError(
                    'multi_class must be "ovr", or "ovo" with a macro or weighted average'
                )
            return True
        is_default = name in self.OVERALL and (average == "auto" or name not in METRICS)
        return is_default or average == "samples"

    def _offered(self, names: Iterable[str]) -> list[str]:
        """Those of the metrics that can be had without arguments."""
        needs = {n: METRICS[n].need({}) for n in names if not METRICS[n].needs_arguments}
        offered = set(filter(self.offers, set(needs.values())))
        return [name for name, need in needs.items() if need in offered]

    def _each(self, names: Sequence[str], given: Given) -> dict[str, Estimate]:
        """Metrics of each class, which are NaN for an ignored one. Scores are read once."""
        arguments, found = catalog.arguments_by_metric(names, given), {}
        if of_scores := [name for name in names if not _is_count(name)]:
            shared = {key: value for name in of_scores for key, value in arguments[name].items()}
            chunks = self.sketches(of_scores[0]).bins()
            found = columns.estimates(chunks, self.scoring, of_scores, **shared)
        for name in filter(_is_count, names):
            counts = self.counts(arguments[name].get("threshold"))
            found[name] = averages.count_estimate(name, arguments[name], counts)
        return {n: Estimate(*np.where(self.is_averaged, found[n], np.nan)) for n in names}

    def _averaged(self, name: str, average: Averaging, given: Given) -> tuple[float, Bounds]:
        if _is_count(name):
            mean, counts = self._count_average(name, average, given)
            value = mean.statistic(counts.likeliest)
            is_exact = not averages.is_in_doubt(counts).any()
            return value, Bounds(value, value) if is_exact else mean.bounds(counts)
        each = columns.estimates(self._chunks(name, average), self.scoring, [name], **given)[name]
        return averages.mean_estimate(name, each, self._weights(name, average))

    def _count_average(
        self, name: str, average: Averaging, given: Given
    ) -> tuple[CountAverage, CountLimits]:
        arguments = checked(name, given)
        counts = self.counts(arguments.get("threshold"))
        # As in scikit-learn, a class that was asked for counts even if no row has shown it.
        is_present = self._is_present if self.chosen is None else lambda c: c.total > 0
        included = self.is_averaged & is_present(counts.likeliest)
        if average == "auto":  # A total is that of all classes, and not their mean.
            average = "micro" if METRICS[name].per_row else "macro"
        return CountAverage(name, arguments, average, included), counts

    def _pooled(self, name: str) -> Bins:
        """The scores of the averaged classes as those of one."""
        return self.sketches(name).pooled(self.is_averaged).bins()

    def _chunks(self, name: str, average: Averaging) -> Iterable[Bins]:
        return [self._pooled(name)] if average == "micro" else self.sketches(name).bins()

    def _weights(self, name: str, average: Averaging) -> Array:
        """What each value of a metric of scores weighs in its average."""
        if average != "weighted":
            return np.ones(1) if average == "micro" else self.is_averaged
        return np.asarray(class_totals(self.sketches(name))[1] * self.is_averaged)

    def _averaged_interval(
        self, name: str, average: Averaging, given: Given, level: float, seed: int
    ) -> Interval:
        metric = METRICS[name]
        if _is_count(name):
            mean, counts = self._count_average(name, average, given)
            is_macro = mean.average == "macro"
            return self._jackknife(name, mean.statistic, counts.likeliest, is_macro, level)
        if average == "micro":
            if math.isnan(value := float(self.value(name, average, given))):
                return UNDEFINED
            pool, excess = self._pooled(name), self._excess(name)[:, self.is_averaged]
            ends = Interval(
                *self._ends(name, [pool], excess.sum(1, keepdims=True), given, level, seed)[0]
            )
            return class_intervals.pooled_interval(value, ends, int(self.is_averaged.sum()), metric)
        values, each = self._each_interval(name, given, level, seed)
        units = self.row_weights()[1] if average == "weighted" else None
        return class_intervals.mean_interval(
            values, each, self._weights(name, average), units, metric, level
        )

    def _jackknife(
        self, name: str, statistic: Statistic, counts: Counts, is_macro: bool, level: float
    ) -> Interval:
        if math.isnan(value := statistic(counts)) or not counts.total.any():
            return UNDEFINED
        with np.errstate(invalid="ignore"):  # Leaving out a row may leave a metric undefined.
            found = self._noise(statistic, counts)
        rows = class_intervals.deciding_rows(counts, self.row_weights(), is_macro)
        return class_intervals.interval_from(value, found, METRICS[name], rows, level)

    def _each_interval(
        self, name: str, given: Given, level: float, seed: int
    ) -> tuple[Array, Array]:
        """Each class's value, and the ends of its interval as a binary accumulator gives them."""
        values, arguments = self._each([name], given)[name].value, checked(name, given)
        if isinstance(metric := METRICS[name], CountMetric):
            counts = self.counts(arguments.get("threshold")).likeliest
            found = noise.of_counts(metric, counts, arguments, self.row_weights())
            ends = np.column_stack(noise.uncertain(metric, found, level)[2:])
        else:
            ends = self._ends(
                name, self.sketches(name).bins(), self._excess(name), given, level, seed
            )
        return values, np.where(np.isnan(values)[:, np.newaxis], np.nan, ends)

    def _ends(
        self,
        name: str,
        chunks: Iterable[Bins],
        excess: Array,
        given: Given,
        level: float,
        seed: int,
    ) -> Array:
        kept, metric = None if self.frequency_weights else excess, METRICS[name]
        found = noise.of_bins(metric, chunks, self.scoring, checked(name, given), kept, seed)
        return np.column_stack(noise.uncertain(metric, found, level)[2:])

    def _excess(self, name: str) -> Array:
        return np.asarray((self.row_weights() - 1) * class_totals(self.sketches(name)))


def class_totals(sketches: SketchStack) -> Array:
    """The weight of the negatives and of the positives in each slot."""
    parts = ([b.each(b.sum(side)) for side in b.table.weights.T] for b in sketches.bins())
    return np.hstack([np.empty((2, 0)), *parts])


def with_error(name: str, value: float, bounds: Bounds, always: bool = False) -> Results:
    """A result, followed by the most that it can be off if it may be inexact."""
    if always or bounds.lower < bounds.upper:
        return {name: value, name + MAX_ERROR: max_error(value, bounds)}
    return {name: value}


def _changed(given: Given) -> Given:
    """Without the keywords that only some forms of a metric take, if they have their defaults."""
    defaults = {"multi_class": "ovr", "weights": None, "threshold": None}
    return {
        k: v
        for k, v in given.items()
        if not (k in defaults and isinstance(v, str | None) and v == defaults[k])
    }


def _is_count(name: str) -> bool:
    return isinstance(METRICS[name], CountMetric)


def checked(name: str, given: Given) -> Arguments:
    return catalog.arguments_by_metric([name], given)[name]
