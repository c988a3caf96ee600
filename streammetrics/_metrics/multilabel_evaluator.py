"""Answer for one multilabel state."""

import numpy as np

from .._core.accumulator import Results
from .._inputs.arrays import Array, ArrayLike, as_floats, brief
from .._inputs.classes import Classes
from .._kernels.threads import cached
from .._measures import class_intervals, columns, intervals, noise
from .._measures.averages import WITHIN_ROWS, Statistic, count_function, mean_of_defined
from .._measures.bounds import Bounds
from .._measures.columns import CountLimits
from .._measures.confusion import Counts, ratio
from .._measures.intervals import Interval
from .._measures.metric import Arguments
from .._measures.scoring import Need, Scoring, are_probabilities, has_scores
from .._sketch.stack import SketchStack
from ..exceptions import InputError, Option
from .class_evaluator import (
    UNKNOWN,
    Averaging,
    ClassEvaluator,
    Measurement,
    Scope,
    Threshold,
    checked,
)
from .class_states import MultilabelState


class MultilabelEvaluator(ClassEvaluator):
    """Counts come from each label's sketch, at a threshold."""

    OVERALL = ("subset_accuracy", "hamming_loss")

    def __init__(
        self, state: MultilabelState, scope: Scope, scoring: Scoring, labels: Classes
    ) -> None:
        self._labels = labels
        self._state, self._counts = state, dict[object, CountLimits]()
        size = state.width if scope.every_class or state.size else 0
        self._sketches, self._unscored = state.sketches.merge([], size), None
        self._pooled = state.pooled().merge([], size)  # for counts at the default threshold
        if len(state.predicted):
            self._unscored = state.predicted.totals()
            scored = state.sketches.totals().sum() if len(state.sketches) else 0.0
            scoring = scoring._replace(has_scores=bool(has_scores(scored, self._unscored.sum())))
        super().__init__(scoring, np.arange(size), scope)

    @property
    def scored_share(self) -> float:
        if self._unscored is None:
            return 1.0
        return float(1 - self._unscored.sum() / self._pooled.totals().sum())

    @property
    def is_exact(self) -> bool:
        is_mixed = self._unscored is not None and self._unscored.any() and self.scoring.has_scores
        is_whole = not (is_mixed or self._state.unjudged)
        return is_whole and all(bins.is_exact for bins in self._sketches.bins())

    @property
    def is_weighted(self) -> bool:
        return any(np.any(bins.weighted) for bins in self._pooled.bins())

    def offers(self, need: Need) -> bool:
        cells = int(self._pooled.rows.sum())
        is_in_range = need == "scores" or are_probabilities(cells, self._out_of_range)
        return bool(self.scoring.offers(need, is_in_range))

    def counts(self, threshold: Threshold) -> CountLimits:
        if threshold is not None:
            threshold = self._labels.by_name(threshold, "threshold")
            cuts = as_floats(threshold, "threshold")
            threshold = one_for_each(threshold, self._state.width) if cuts.ndim else float(cuts)
        if threshold not in self._counts:
            self._counts[threshold] = self._counted(threshold)
        return self._counts[threshold]

    def sketches(self, name: str) -> SketchStack:
        self.scoring.require("scores", name, 0, 0)
        return self._sketches

    def unscored(self) -> Array | None:
        return self._unscored

    def row_weights(self) -> Array:
        sketches, are_frequencies = self._pooled, self.confidence.frequency_weights
        rows = np.array([sketches.rows - sketches.positive_rows, sketches.positive_rows])
        excess = np.zeros(1) if self._state.excess is None else self._state.excess
        return noise.row_weights(sketches.totals(), rows, None if are_frequencies else excess)

    @property
    def out_of_range(self) -> int:
        return self._out_of_range

    @cached
    def _out_of_range(self) -> int:
        cells = sum(int(np.sum(bins.out_of_range)) for bins in self._sketches.bins())
        return int(self.scoring.out_of_range(cells))

    def _counted(self, threshold: float | tuple[float, ...] | None) -> CountLimits:
        if threshold is None:
            cuts, sketches, scoring = self._state.threshold, self._pooled, self.scoring
            if self._unscored is not None:
                scoring = scoring._replace(extra_strays=self._state.predicted.rows)
        else:
            cuts, sketches = threshold, self.sketches("a threshold")
            scoring = self._scoring_of("macro")
        if not (isinstance(cuts, tuple) and len(sketches)):
            shared = None if threshold is None else float(np.max(threshold))
            return columns.counts(sketches.bins(), scoring, shared)
        each, unscored = [], scoring.unscored
        for slot, cut in enumerate(cuts):
            own = Scoring((cut,), False, unscored=None if unscored is None else unscored[:, [slot]])
            each.append(columns.counts([sketches[slot].bins()], own))
        return CountLimits(*(Counts(*counts) for counts in np.concatenate(each, axis=-1)))

    def _is_present(self, counts: Counts) -> Array:
        return counts.total > 0

    def _noise(self, statistic: Statistic, counts: Counts) -> class_intervals.Jackknife:
        return class_intervals.noise_in_columns(statistic, counts, self.row_weights())

    def _overall(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        if name == "hamming_loss":
            return self._count_average("error_rate", "micro", given)
        values, weights = self._by_row(name, given)
        value, total = mean_of_defined(values, weights), self._state.weight

        def interval() -> Interval:
            squares = (self.row_weights() * self._pooled.totals()).sum(axis=0).max(initial=0)
            rows, level = ratio(weights.sum() * total, squares), self.confidence.level
            variance = mean_of_defined((values - value) ** 2, weights) / rows
            return Interval(*intervals.within_limits(value, variance, 0, 1, rows, level).tolist())

        if (known := weights.sum() / (total or 1)) > 1 - 1e-9:
            return Measurement.exact(value, interval)
        # The rows that were counted at another threshold, or in format 1, may have any value.
        lower = float(value * known if known else ratio(0, total))
        return Measurement(value, Bounds(lower, lower + float(1 - known)), interval)

    def _by_row(self, name: str, given: Arguments) -> tuple[Array, Array]:
        """The values that a metric takes within single rows, and the weight of those rows."""
        if "multi_class" in given:
            raise ValueError("multi_class is for one class a row; each label stands alone")
        if name not in (*WITHIN_ROWS, "subset_accuracy"):
            known = ", ".join(WITHIN_ROWS)
            raise ValueError(f'{name} has no average="samples"; those with one are {known}')
        if self.chosen is not None or "threshold" in given:
            raise ValueError(
                f"{name} of whole rows is counted over all labels at the default threshold, and "
                "takes no other; choose those when you create the accumulator"
            )
        self.counts(None)  # This refuses if there is no default threshold.
        state = self._state
        if name == "subset_accuracy":
            if given:
                raise ValueError(f"{next(iter(given))}= is no argument of {name}; leave it out")
            return np.array([1.0, 0.0]), np.array([state.right, state.wrong])
        fp, fn, tp = np.array(np.unravel_index(state.outcomes.keys, [state.width + 1] * 3), float)
        values = count_function(name, checked(name, given))(Counts(tp, fp, 0 * tp, fn))
        return np.nan_to_num(values), state.outcomes.weights

    def _overall_results(self, everything: bool) -> Results:
        results: Results = {"count": self._state.size, "omitted": self._state.omitted}
        results["out_of_range"] = self._out_of_range
        has_counts = self.offers("default threshold")
        for name in self.OVERALL:
            results |= (self._overall(name, "auto", {}) if has_counts else UNKNOWN).named(name)
        return results


def one_for_each(threshold: ArrayLike, width: int) -> tuple[float, ...]:
    """Check a list with a threshold for each label."""
    values = as_floats(threshold, "threshold")
    if values.shape != (width,):
        raise InputError(
            Option("threshold"),
            f" must be one number, or one for each of the {width} labels, not {brief(threshold)}",
        )
    if (is_missing := np.isnan(values)).any():
        raise InputError(
            Option("threshold"),
            f" is NaN for column {is_missing.argmax()}, as it is where none meets a constraint; "
            "np.nan_to_num(threshold, nan=np.inf) predicts such a label for no row",
        )
    return tuple((values + 0.0).tolist())
