"""Metrics before the labels come, and the check of those estimates once they have."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, Unpack, cast, overload

from .._core.state import Options, State
from .._inputs import options
from .._measures import catalog
from .._measures.catalog import MetricArguments, MetricName, ResultNames
from .._measures.confusion import ratio
from .._measures.evaluator import Evaluator
from .._measures.intervals import Interval, normal_quantile
from .._measures.metric import HIGHER, LOWER, Arguments, CountMetric, Metric
from .._measures.scoring import Need, Scoring
from .._metrics.binary_methods import BinaryMethods
from .._metrics.binary_options import SharedOptions
from .._metrics.binary_state import BinaryState
from .._metrics.class_states import MulticlassState
from .._metrics.paired import first_model
from .._metrics.score_distribution import has_labels
from .._metrics.score_state import ClassScores
from .._public import public
from .._sketch.bins import Bins
from .._tables import Table
from ..exceptions import InputError, Option
from .expected_labels import ExpectedLabels
from .frozen_model import Nested, Source, scores_of
from .isotonic import IsotonicMap, RowWeights
from .references import (
    Model,
    TooFewRows,
    by_part,
    labelled_rows,
    part_count,
    require_same_positives,
    scored_rows,
)

Shift = Literal["covariate", "label"]

MIN_ROWS, MIN_CLASS_ROWS = 100, 10  # of a reference
_ROUNDING = 1e-9  # A smaller gap is none.

# With several classes the score is the top probability, and a positive is a right prediction.
_CLASS_METRICS: dict[str, Metric] = {
    "accuracy": CountMetric("Accuracy", lambda c: ratio(c.tp + c.fn, c.total), HIGHER, (0, 1)),
    "error_rate": CountMetric("Error rate", lambda c: ratio(c.fp + c.tn, c.total), LOWER, (0, 1)),
}


class _ClassEvaluator(Evaluator):
    def bins_for(self, name: str, need: Need = "scores") -> Bins:
        if name not in self.metrics:
            raise ValueError("for several classes, only accuracy and error_rate can be estimated")
        return self.bins


def score_state(state: State) -> BinaryState:
    """With several classes, a score is the top probability, and a positive a right prediction."""
    match state:
        case MulticlassState():
            return state.top_of_all_rows()
        case ClassScores():
            return state.scores
    return cast(BinaryState, state)


def _scores(model: Model, role: str, needs_labels: bool = True) -> BinaryState:
    """The binary state that stands for a plain accumulator."""
    if needs_labels and not has_labels(model):
        raise InputError(f"{role} have no labels; pass the metrics of labelled rows")
    state = score_state(first_model(model).state)
    if not state.has_scores:
        raise InputError(
            f"an estimate needs scores, but most of {role} have none; "
            "pass y_score in place of y_pred, and for several classes keep max_bins above 0"
        )
    return state


class EstimateRequest(NamedTuple):
    """The arguments of `estimate`, for each reference and each part."""

    shift: Shift
    metrics: Sequence[str] | None
    level: float
    frequency_weights: bool

    def fit(self, model: Model) -> "Reference":
        if self.shift not in ("covariate", "label"):
            raise ValueError(f'shift must be "covariate" or "label", not {self.shift!r}')
        normal_quantile(self.level)
        state = _scores(model, "the reference's rows")
        has_classes = isinstance(model.state, MulticlassState)
        if has_classes and self.shift == "label":
            raise InputError(Option("shift", "label"), " is for two classes; leave it out")
        weights = RowWeights.of(state, options.flag(self.frequency_weights, "frequency_weights"))
        table = (bins := state.sketch.bins().likeliest()).table
        negatives, positives = (round(n / w) for n, w in zip(table.totals(), weights, strict=True))
        if negatives + positives < MIN_ROWS or min(negatives, positives) < MIN_CLASS_ROWS:
            kinds = ("right", "wrong") if has_classes else ("positive", "negative")
            raise TooFewRows(
                f"an estimate needs a reference of {MIN_ROWS} rows or more, with {MIN_CLASS_ROWS} "
                f"{kinds[0]} and {MIN_CLASS_ROWS} {kinds[1]}, but this one has "
                f"{'the worth of ' * (weights != (1, 1))}{positives:,} {kinds[0]} and "
                f"{negatives:,} {kinds[1]}; give it more labelled rows"
            )
        thresholds = None if has_classes else cast(SharedOptions, model.options).thresholds
        fit = IsotonicMap(table, weights)
        return Reference(self, bins, fit, state.scored_rows, thresholds, has_classes)


class Reference(NamedTuple):
    """Labelled rows, made ready for many estimates."""

    request: EstimateRequest
    bins: Bins
    fit: IsotonicMap
    size: int
    thresholds: tuple[float, ...] | None
    has_classes: bool

    def evaluator(self, bins: Bins, current: Options) -> Evaluator:
        """For rows with the `current` options. Their thresholds hold, or else the reference's."""
        if self.has_classes:
            return _ClassEvaluator(bins, Scoring(None, False), 0, _CLASS_METRICS)
        own = cast(SharedOptions, current)
        return Evaluator(bins, Scoring(own.thresholds or self.thresholds, own.from_logits), 0)


@public
class Estimate(BinaryMethods):
    """What the metrics of unlabelled rows probably are. `estimate` makes it.

    It cannot see a change in what a score means: if a score of 0.8 is now right less often than
    in the reference, the estimate and its interval are both wrong. `check_estimate` finds that
    once labels come.

    It has the metrics, curves and thresholds of `BinaryMetrics`, computed on the expected labels.
    For several classes it has `accuracy` and `error_rate`.

    Attributes:
        count: The number of current rows, less any that came as predicted labels.
        reference_count: The number of rows in the reference.
        outside_share: The share of the current rows whose scores lie outside the reference's range.
        prevalence: The expected share of positives, or NaN for several classes.

    Examples:
        >>> reference = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
        >>> today = sm.ScoreDistribution()
        >>> today.update([0.2] * 300 + [0.8] * 100)
        >>> found = sm.estimate(reference, today)
        >>> found.recall(), found.prevalence, found.outside_share
        (0.5, 0.375, 0.0)
    """

    CAVEAT = "An estimate cannot see a change in what a score means."

    def __init__(self, reference: Reference, current: Model) -> None:
        state, self._request = _scores(current, "the current rows", False), reference.request
        weights = RowWeights.of(state, self._request.frequency_weights)
        self._expected = expected = ExpectedLabels(
            reference.fit, state.sketch.bins(), weights, self._request.shift == "label"
        )
        self._reference, self._options = reference, current.options
        self.count, self.reference_count = state.scored_rows, reference.size
        self.outside_share = expected.outside_share
        self.prevalence = math.nan if reference.has_classes else expected.prevalence

    def value(self, name: MetricName, **arguments: Unpack[MetricArguments]) -> float:
        """A metric by its name.

        Args:
            name: The metric, such as "roc_auc" or "cost".
            **arguments: Its arguments, such as `threshold`.

        Returns:
            The estimate, or NaN if it is undefined.

        Examples:
            >>> m = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
            >>> sm.estimate(m, m).value("cost", fp_cost=1, fn_cost=3)
            0.5
        """
        return self._evaluator().value(name, **arguments)

    def confidence_interval(  # type: ignore[override]
        self, name: MetricName, level: float | None = None, **arguments: Unpack[MetricArguments]
    ) -> Interval:
        """An interval for the value that the labels of these very rows will show.

        It allows for the chance in those labels and in the reference's, for scores where the
        reference has no rows, and with `shift="label"` for the error in the share of positives.

        Args:
            name: The metric, such as "roc_auc" or "f1".
            level: How often such an interval holds the value; by default the level of `estimate`.
            **arguments: The metric's arguments, such as `threshold` or `max_fpr`.

        Returns:
            The two ends, or NaN if the metric is undefined or is "break_even_threshold".

        Examples:
            >>> m = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
            >>> [round(end, 2) for end in sm.estimate(m, m).confidence_interval("accuracy")]
            [0.69, 0.81]
        """
        return self._answer(name, self._request.level if level is None else level, arguments)[1]

    def compute(self) -> dict[str, float | int]:
        """The row counts, and each metric that `estimate` was asked for with its interval.

        Returns:
            `count`, `reference_count`, `outside_share`, for two classes `prevalence`, and then
            `<name>`, `<name>_lower` and `<name>_upper`. They are NaN if the scores do not suit it.

        Examples:
            >>> m = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
            >>> list(sm.estimate(m, m, metrics=["f1"]).compute())[2:]
            ['outside_share', 'prevalence', 'f1', 'f1_lower', 'f1_upper']
        """
        return self._results(self._request.metrics)

    def compute_all(self) -> dict[str, float | int]:
        """As `compute`, for every metric that needs no argument.

        Returns:
            A flat dict, whatever metrics `estimate` was asked for.

        Examples:
            >>> m = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
            >>> sm.estimate(m, m).compute_all()["tp"]
            150.0
        """
        return self._results("all")

    @property
    def is_exact(self) -> bool:
        """An estimate never is.

        Examples:
            >>> m = sm.evaluate([0, 1] * 50, [0.2, 0.8] * 50)
            >>> sm.estimate(m, m).is_exact
            False
        """
        return False

    def bounds(self, name: MetricName, **arguments: Unpack[MetricArguments]) -> NoReturn:
        """Refuse, since nothing is certain without labels.

        Args:
            name: Any metric.
            **arguments: Its arguments.

        Examples:
            >>> m = sm.evaluate([0, 1] * 50, [0.2, 0.8] * 50)
            >>> sm.estimate(m, m).bounds("f1")
            Traceback (most recent call last):
            ValueError: an estimate has no certain bounds; use confidence_interval
        """
        raise ValueError("an estimate has no certain bounds; use confidence_interval")

    def __repr__(self) -> str:
        name = "accuracy" if self._reference.has_classes else "roc_auc"
        value, (lower, upper) = self._answer(name, self._request.level, {})
        return (
            f"<Estimate for {self.count:,} rows: {name} {value:.4f} ({lower:.4f} to {upper:.4f}), "
            f"{self.outside_share:.1%} outside the reference's range. {self.CAVEAT}>"
        )

    def _evaluator(self) -> Evaluator:
        return self._reference.evaluator(self._expected.bins, self._options)

    def _answer(self, name: str, level: float, arguments: Arguments) -> tuple[float, Interval]:
        evaluator = self._evaluator()
        (metric, given), scoring = evaluator.checked(name, arguments), evaluator.scoring
        value = float(metric.value(self._expected.bins, scoring, given))
        return value, self._expected.interval(metric, scoring, given, value, level)

    def _results(self, names: Sequence[str] | None) -> dict[str, float | int]:
        known = self._evaluator().metrics
        if names is None:
            names = [name for name in catalog.HEADLINE_METRICS if name in known]
        elif names == "all":
            names = [name for name, metric in known.items() if not metric.needs_arguments]
        found = {key: vars(self)[key] for key in ("count", "reference_count", "outside_share")}
        if not self._reference.has_classes:
            found["prevalence"] = self.prevalence
        for name in [names] if isinstance(names, str) else names:
            try:
                value, (lower, upper) = self._answer(name, self._request.level, {})
            except InputError:  # The scores do not suit this metric.
                value = lower = upper = math.nan
            found |= {name: value, f"{name}_lower": lower, f"{name}_upper": upper}
        return found


@overload
def estimate(
    reference: Source,
    current: Nested,
    *,
    shift: Shift = ...,
    metrics: ResultNames = ...,
    level: float = ...,
    frequency_weights: bool = ...,
) -> Table: ...
@overload
def estimate(
    reference: Source,
    current: Source,
    *,
    shift: Shift = ...,
    metrics: ResultNames = ...,
    level: float = ...,
    frequency_weights: bool = ...,
) -> Estimate: ...
def estimate(
    reference: Source,
    current: Source,
    *,
    shift: Shift = "covariate",
    metrics: ResultNames = None,
    level: float = 0.95,
    frequency_weights: bool = False,
) -> Estimate | Table:
    """Estimate the metrics of rows that have no labels yet, from their scores.

    The reference shows how often each score was a positive, and that is taken to hold still. So
    an estimate cannot see a change in what a score means; `check_estimate` can, once labels come.

    Args:
        reference: The same model's metrics on labelled rows that it was not trained on: binary,
            paired (its first model) or multiclass, in any nesting. If it has groups, each serves
            with its own rows where they are enough.
        current: A `ScoreDistribution` or labelled accumulator in any nesting, or a join. Its
            default threshold holds, or the reference's if it declares none.
        shift: What has changed. "covariate" takes each score to be a positive as often as before.
            "label" takes each class to score as before, and finds the new share of positives.
        metrics: The names for `compute` and tables; by default the headline ones, or "all".
        level: How often an interval holds the value that the labels will show.
        frequency_weights: Whether a weight of 3 stands for three rows, and not for one that was
            sampled from three.

    Returns:
        An `Estimate`. For a window, groups or a join of those, a table with the rows of their own
        `table()` and the keys of `Estimate.compute` as columns.

    Raises:
        InputError: The reference has under 100 rows, or under 10 of either class.

    Examples:
        >>> reference = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
        >>> panes = sm.Window(sm.ScoreDistribution(), size=4)
        >>> panes.update([0.2, 0.2, 0.8, 0.8, 0.2, 0.2, 0.2, 0.8])
        >>> sm.estimate(reference, panes)["recall"]
        [0.75, 0.5]
    """
    request = EstimateRequest(shift, metrics, level, frequency_weights)
    require_same_positives(reference, current)
    both = labelled_rows(reference, "the reference"), scored_rows(current, "current")
    return by_part(*both, request.fit, lambda served, part: Estimate(served, scores_of(part)))


@public
@dataclass(frozen=True)
class EstimateCheck:
    """A metric as it was estimated from the scores alone, and as the labels show it.

    Attributes:
        count: The number of labelled rows. Both values are of these rows.
        estimate: The metric that their scores led one to expect.
        lower: The lower end of its interval.
        upper: The upper end.
        actual: The metric by their labels.
        gap: `actual` minus `estimate`.
        outside_share: The share of the rows whose scores lie outside the reference's range.
        has_gap: Whether `actual` is outside the interval. It is False where either is undefined.

    Examples:
        >>> m = sm.evaluate([0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50)
        >>> found = sm.check_estimate(m, m)
        >>> found.estimate, found.actual, found.has_gap
        (0.75, 0.75, False)
    """

    count: int
    estimate: float
    lower: float
    upper: float
    actual: float
    gap: float
    outside_share: float
    has_gap: bool

    def compute(self) -> dict[str, float]:
        """The attributes by name.

        Returns:
            A flat dict of built-in numbers.

        Examples:
            >>> m = sm.evaluate([0, 1] * 50, [0.2, 0.8] * 50)
            >>> sm.check_estimate(m, m).compute()["gap"]
            0.0
        """
        return dict(vars(self))


@overload
def check_estimate(
    reference: Source,
    labelled: Nested,
    metric: MetricName | None = ...,
    *,
    shift: Shift = ...,
    level: float = ...,
    frequency_weights: bool = ...,
    **arguments: Unpack[MetricArguments],
) -> Table: ...
@overload
def check_estimate(
    reference: Source,
    labelled: Source,
    metric: MetricName | None = ...,
    *,
    shift: Shift = ...,
    level: float = ...,
    frequency_weights: bool = ...,
    **arguments: Unpack[MetricArguments],
) -> EstimateCheck: ...
def check_estimate(
    reference: Source,
    labelled: Source,
    metric: MetricName | None = None,
    *,
    shift: Shift = "covariate",
    level: float = 0.95,
    frequency_weights: bool = False,
    **arguments: Unpack[MetricArguments],
) -> EstimateCheck | Table:
    """Set an estimate beside the real value. A gap is the sign that scores changed their meaning.

    The estimate is made from the labelled rows' own scores, so a period that is only partly
    labelled compares fairly, also if high scores get their labels first. If positives do, the
    labelled rows have a label shift: pass `shift="label"`, or wait until the period has settled.

    Args:
        reference: As for `estimate`. It should share no rows with `labelled`.
        labelled: The same model's later metrics in any nesting, or a join for its labelled rows.
        metric: By default "roc_auc", or "accuracy" for several classes.
        shift: As for `estimate`.
        level: The chance that no gap is reported while scores mean what they did. In a table that
            is for all rows together, so its intervals are wider than those of `estimate`.
        frequency_weights: As for `estimate`.
        **arguments: The metric's arguments, such as `threshold`.

    Returns:
        An `EstimateCheck`. For a window, groups or a join of those, a table with the rows of their
        own `table()` and those attributes as columns.

    Examples:
        >>> labels, scores = [0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50
        >>> later = sm.Window(sm.BinaryMetrics(), size=400)
        >>> later.update(labels + [0, 1] * 200, scores + scores)
        >>> table = sm.check_estimate(sm.evaluate(labels, scores), later)
        >>> table["estimate"], table["actual"], table["has_gap"]
        ([0.75, 0.75], [0.75, 0.5], [False, True])
    """
    normal_quantile(level)
    labelled = labelled_rows(labelled, "labelled")
    level = 1 - (1 - level) / part_count(labelled)

    def measure(served: Reference, part: Model) -> EstimateCheck:
        name = metric or ("accuracy" if served.has_classes else "roc_auc")
        real = served.evaluator(_scores(part, "the rows to check").sketch.bins(), part.options)
        actual, found = real.value(name, **arguments), Estimate(served, part)
        value = found.value(name, **arguments)
        lower, upper = found.confidence_interval(name, **arguments)
        has_gap = actual < lower - _ROUNDING or actual > upper + _ROUNDING
        return EstimateCheck(
            found.count, value, lower, upper, actual, actual - value, found.outside_share, has_gap
        )

    request = EstimateRequest(shift, None, level, frequency_weights)
    return by_part(labelled_rows(reference, "the reference"), labelled, request.fit, measure)
