"""Answer for one state with several classes, by a metric's name in the catalog."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, get_args

import numpy as np

from .._core.accumulator import Metrics, Results
from .._inputs.arrays import Array, brief
from .._measures import averages, catalog, class_intervals, columns, intervals, noise
from .._measures.averages import CountAverage, Statistic
from .._measures.bounds import BoundedValue, Bounds, max_error
from .._measures.catalog import MAX_ERROR, METRICS, Average
from .._measures.columns import CountLimits
from .._measures.confusion import Counts
from .._measures.intervals import UNDEFINED, Interval
from .._measures.metric import Arguments, CountMetric
from .._measures.scoring import Need, Scoring
from .._sketch.bins import Bins
from .._sketch.stack import SketchStack

Averaging = Literal["auto", Average]
Threshold = float | Sequence[float] | Array | Mapping[str, float] | None

_HEADLINE_METRICS = ("precision", "recall", "f1", "roc_auc", "average_precision")
_TABLE_METRICS = ("precision", "recall", "f1", "iou", "roc_auc", "average_precision")


class Confidence(NamedTuple):
    """What intervals should mean, as `confidence_interval` is told."""

    level: float = 0.95
    frequency_weights: bool = False
    seed: int = 0


class Scope(NamedTuple):
    """What a caller asks about. Without `every_class`, those without rows may be left out."""

    chosen: Array | None = None  # the classes that it listed, in that order
    every_class: bool = False
    confidence: Confidence = Confidence()


class Measurement(NamedTuple):
    """One number about a model. Its interval costs more, so it is found only when called for."""

    value: float
    bounds: Bounds
    interval: Callable[[], Interval]

    @classmethod
    def exact(cls, value: float, interval: Callable[[], Interval]) -> "Measurement":
        return cls(value, Bounds(value, value), interval)

    def named(self, name: str, with_error: bool = False) -> Results:
        """As a result, followed by the most that it can be off if it may be inexact."""
        if with_error or self.bounds.lower < self.bounds.upper:
            return {name: self.value, name + MAX_ERROR: max_error(self.value, self.bounds)}
        return {name: self.value}


UNKNOWN = Measurement.exact(math.nan, lambda: UNDEFINED)


class ClassEvaluator(ABC):
    """A snapshot, in which each class stands against the rest. Subclasses say what it holds.

    Arrays have an entry for each of `numbers`. That may leave out the classes which have no rows,
    so that a huge vocabulary costs no more than the part of it in use. It has every class if the
    caller has `chosen` some.
    """

    OVERALL: ClassVar[tuple[str, ...]]  # The metrics that have a form of their own for whole rows.

    def __init__(self, scoring: Scoring, numbers: Array, scope: Scope) -> None:
        self.scoring, self.numbers = scoring, numbers
        self.chosen, self.confidence = scope.chosen, scope.confidence
        self.shown = slice(None) if self.chosen is None else self.chosen  # in each result
        self.is_averaged = np.zeros(len(numbers), bool)
        self.is_averaged[self.shown] = True

    @property
    @abstractmethod
    def scored_share(self) -> float:
        """The share of the weight that came with scores."""

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether no bin holds two scores, and no row lacks what a metric on offer needs."""

    @property
    def out_of_range(self) -> int:
        """The cells whose score lies outside [0, 1], if the kind takes any."""
        return 0

    @abstractmethod
    def offers(self, need: Need) -> bool:
        """Whether the state has what some metrics need."""

    @abstractmethod
    def counts(self, threshold: Threshold) -> CountLimits:
        """The confusion counts of each class."""

    @abstractmethod
    def sketches(self, name: str) -> SketchStack:
        """The scores of each class. Without them, `name` is refused."""

    @abstractmethod
    def unscored(self) -> Array | None:
        """The negative and the positive weight that each class's scores leave out, if any."""

    @abstractmethod
    def row_weights(self) -> Array:
        """The weight that stands for one independent negative and positive of each class."""

    @abstractmethod
    def _is_present(self, counts: Counts) -> Array:
        """Which classes the averages of count metrics cover."""

    @abstractmethod
    def _noise(self, statistic: Statistic, counts: Counts) -> class_intervals.Jackknife: ...

    @abstractmethod
    def _overall(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        """A metric that is no average over the classes."""

    @abstractmethod
    def _overall_results(self, everything: bool) -> Results:
        """The row counts and the overall metrics."""

    def value(self, name: str, average: Averaging | None, given: Arguments) -> float | Array:
        given = self._validated(name, average, given)
        if average is None:
            return self._each([name], given)[name].value[self.shown]
        if self._is_overall(name, average, given):
            return self._overall(name, average, given).value
        # A `Measurement` would have bounds too, which can take as long again.
        if _is_count(name):
            mean, counts = self._averaging(name, average, given)
            return mean.statistic(counts.likeliest)
        values = columns.values(self._chunks(name, average), self.scoring, name, **given)
        return averages.mean_of_defined(values, self._weights(name, average))

    def bounds(
        self, name: str, average: Averaging | None, given: Arguments
    ) -> Bounds | list[Bounds]:
        given = self._validated(name, average, given)
        if average is not None:
            return self.measure(name, average, given).bounds
        _, lower, upper = self._each([name], given)[name]
        return list(map(Bounds, lower[self.shown].tolist(), upper[self.shown].tolist()))

    def interval(
        self, name: str, average: Averaging | None, given: Arguments
    ) -> Interval | list[Interval]:
        intervals.normal_quantile(self.confidence.level)  # This refuses a bad one in any state.
        given = self._validated(name, average, given)
        if average is not None:
            measured = self.measure(name, average, given)
            return UNDEFINED if math.isnan(measured.value) else measured.interval()
        ends = self._each_interval(name, given, self._each([name], given)[name].value)
        return [Interval(*pair) for pair in ends[self.shown].tolist()]

    def measure(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        """A metric of whole rows, or else its average over the classes."""
        if self._is_overall(name, average, given):
            return self._overall(name, average, given)
        if _is_count(name):
            return self._count_average(name, average, given)
        return self._score_average(name, average, given)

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
                measured = Measurement(
                    *averages.mean_estimate(name, each[name], 1), UNKNOWN.interval
                )
            else:
                measured = self._count_average(name, "macro", {}) if name in offered else UNKNOWN
            results |= measured.named(name, with_error=not _is_count(name))
        scored = np.count_nonzero(~np.isnan(each["roc_auc"].value)) if each else 0
        return results | {"classes_scored": int(scored)}

    def table(self, metrics: Metrics, given: Arguments) -> dict[str, Array]:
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

    def _validated(self, name: str, average: Averaging | None, given: Arguments) -> Arguments:
        """Refuse a question that has no answer, and drop the keywords that change nothing."""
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
        pairing = given.get("multi_class", "ovr")
        if pairing != "ovr" and (pairing != "ovo" or average in ("micro", "samples", None)):
            raise ValueError('multi_class must be "ovr", or "ovo" with a macro or weighted average')
        defaults = {"multi_class": "ovr", "weights": None, "threshold": None}
        return {
            keyword: value
            for keyword, value in given.items()
            if not (isinstance(value, str | None) and (keyword, value) in defaults.items())
        }

    def _is_overall(self, name: str, average: Averaging, given: Arguments) -> bool:
        is_default = name in self.OVERALL and (average == "auto" or name not in METRICS)
        return is_default or average == "samples" or (name == "roc_auc" and "multi_class" in given)

    def _offered(self, names: Iterable[str]) -> list[str]:
        """Those of the metrics that can be had without arguments."""
        needs = {n: METRICS[n].need({}) for n in names if not METRICS[n].needs_arguments}
        offered = set(filter(self.offers, set(needs.values())))
        return [name for name, need in needs.items() if need in offered]

    def _each(self, names: Sequence[str], given: Arguments) -> dict[str, BoundedValue]:
        """Metrics of each class, which are NaN for an ignored one. Scores are read once."""
        arguments, found = {n: own for n, (_, own) in catalog.calls(names, given).items()}, {}
        if of_scores := [name for name in names if not _is_count(name)]:
            shared = {key: value for name in of_scores for key, value in arguments[name].items()}
            chunks = self.sketches(of_scores[0]).bins()
            found = columns.estimates(chunks, self._scoring_of("macro"), of_scores, **shared)
        for name in filter(_is_count, names):
            counts = self.counts(arguments[name].get("threshold"))
            found[name] = averages.count_estimate(name, arguments[name], counts)
        return {n: BoundedValue(*np.where(self.is_averaged, found[n], np.nan)) for n in names}

    def _each_interval(self, name: str, given: Arguments, values: Array) -> Array:
        """The ends of each class's interval, as a binary accumulator gives them."""
        if isinstance(metric := METRICS[name], CountMetric):
            arguments = checked(name, given)
            counts = self.counts(arguments.get("threshold")).likeliest
            found = noise.of_counts(metric, counts, arguments, self.row_weights())
            ends = np.column_stack(noise.uncertain(metric, found, self.confidence.level)[2:])
        else:
            ends = self._ends(name, given, self.sketches(name).bins(), self._excess(name))
        return np.where(np.isnan(values)[:, np.newaxis], np.nan, ends)

    def _averaging(
        self, name: str, average: Averaging, given: Arguments
    ) -> tuple[CountAverage, CountLimits]:
        """How to average a count metric, and the counts to average."""
        arguments = checked(name, given)
        counts = self.counts(arguments.get("threshold"))
        # As in scikit-learn, a class that was asked for counts even if no row has shown it.
        is_present = (
            self._is_present(counts.worst) if self.chosen is None else counts.worst.total > 0
        )
        if average == "auto":  # A total is that of all classes, and not their mean.
            average = "micro" if METRICS[name].per_row else "macro"
        return CountAverage(name, arguments, average, self.is_averaged & is_present), counts

    def _count_average(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        mean, counts = self._averaging(name, average, given)
        measured = self._of_counts(name, mean.statistic, counts.likeliest, mean.average == "macro")
        is_exact = counts.worst is counts.best or not averages.is_in_doubt(counts).any()
        return measured if is_exact else measured._replace(bounds=mean.bounds(counts))

    def _of_counts(
        self, name: str, statistic: Statistic, counts: Counts, is_macro: bool
    ) -> Measurement:
        """A function of the counts, with the jackknife's interval."""
        value, level = statistic(counts), self.confidence.level

        def interval() -> Interval:
            if not counts.total.any():
                return UNDEFINED
            with np.errstate(invalid="ignore"):  # Leaving out a row may leave a metric undefined.
                found = self._noise(statistic, counts)
            rows = class_intervals.deciding_rows(counts, self.row_weights(), is_macro)
            return class_intervals.interval_from(value, found, METRICS[name], rows, level)

        return Measurement.exact(value, interval)

    def _score_average(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        chunks, weights = self._chunks(name, average), self._weights(name, average)
        each = columns.estimates(chunks, self._scoring_of(average), [name], **given)[name]
        value, bounds = averages.mean_estimate(name, each, weights)

        def of_pool() -> Interval:
            excess = self._excess(name)[:, self.is_averaged]
            ends = Interval(*self._ends(name, given, chunks, excess.sum(1, keepdims=True))[0])
            return class_intervals.pooled_interval(value, ends, excess.shape[1], METRICS[name])

        def of_mean() -> Interval:
            ends = self._each_interval(name, given, each.value)
            units = self.row_weights()[1] if average == "weighted" else None
            return class_intervals.mean_interval(
                each.value, ends, weights, units, METRICS[name], self.confidence.level
            )

        return Measurement(value, bounds, of_pool if average == "micro" else of_mean)

    def _chunks(self, name: str, average: Averaging) -> Sequence[Bins]:
        """The scores of each class or, for the micro average, of all those averaged as one."""
        sketches = self.sketches(name)
        return [sketches.pooled(self.is_averaged).bins()] if average == "micro" else sketches.bins()

    def _weights(self, name: str, average: Averaging) -> Array:
        """What each value of a metric of scores weighs in its average."""
        if average != "weighted":
            return np.ones(1) if average == "micro" else self.is_averaged
        support, unscored = self.sketches(name).totals()[1], self.unscored()
        return np.asarray((support + (0 if unscored is None else unscored[1])) * self.is_averaged)

    def _scoring_of(self, average: Averaging) -> Scoring:
        """For bounds on the metrics of `_chunks`."""
        if (unscored := self.unscored()) is not None and average == "micro":
            unscored = unscored[:, self.is_averaged].sum(axis=1, keepdims=True)
        return self.scoring._replace(unscored=unscored)

    def _ends(self, name: str, given: Arguments, chunks: Sequence[Bins], excess: Array) -> Array:
        """The ends of a binary interval for each sketch."""
        level, frequency_weights, seed = self.confidence
        kept, metric = None if frequency_weights else excess, METRICS[name]
        found = noise.of_bins(metric, chunks, self.scoring, checked(name, given), kept, seed)
        return np.column_stack(noise.uncertain(metric, found, level)[2:])

    def _excess(self, name: str) -> Array:
        return np.asarray((self.row_weights() - 1) * self.sketches(name).totals())


def _is_count(name: str) -> bool:
    return isinstance(METRICS[name], CountMetric)


def checked(name: str, given: Arguments) -> Arguments:
    return catalog.call(name, given)[1]
