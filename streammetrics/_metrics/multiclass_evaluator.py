"""Answer for one multiclass state."""

import math
from typing import Any

import numpy as np

from .._core.accumulator import Results
from .._inputs.arrays import Array
from .._kernels.threads import cached
from .._measures import averages, class_intervals, classes, columns, intervals, noise
from .._measures.averages import Statistic
from .._measures.bounds import Bounds, Estimate
from .._measures.calibration import log_losses
from .._measures.catalog import METRICS
from .._measures.class_intervals import Noise
from .._measures.columns import CountLimits
from .._measures.confusion import Counts, ratio
from .._measures.intervals import Interval
from .._measures.kappa import OrderedCells
from .._measures.metric import Arguments
from .._measures.scoring import Need, Scoring
from .._sketch.bins import Bins
from .._sketch.stack import SketchStack
from .._sketch.tallies import Tally
from ..exceptions import Argument, InputError, Option
from . import class_pairs
from .class_evaluator import UNKNOWN, Averaging, ClassEvaluator, Given, checked, with_error
from .class_states import MulticlassState


class MulticlassEvaluator(ClassEvaluator):
    """Counts come from the confusion matrix, in which the prediction is the highest score."""

    OVERALL = (
        *classes.OVERALL,
        "log_loss",
        "normalized_entropy",
        "top_k_accuracy",
        "brier_score",
        "calibration_error",
    )

    def __init__(self, state: MulticlassState, ignored: int, every_class: bool) -> None:
        self._state, self._cell_weights = state, state.cells.weights
        self._cells = np.array(np.divmod(state.cells.keys, state.width))  # True, then predicted.
        self._has_sketches = state.keeps_scores and not state.predicted_rows
        if every_class or (self._has_sketches and state.size):
            numbers = np.arange(state.width)
        else:
            numbers = Tally.of(self._cells.ravel(), None, state.width).keys
        if len(numbers) < state.width:
            self._cells = numbers.searchsorted(self._cells)
        super().__init__(Scoring((), from_logits=False), numbers, ignored)

    def offers(self, need: Need) -> bool:
        return need == "default threshold" or self._has_sketches

    def counts(self, threshold: Any) -> CountLimits:
        if threshold is not None:
            raise ValueError("the prediction is the highest score; for a threshold, ask m[label]")
        return CountLimits(*[self._counts] * 3)

    def sketches(self, name: str) -> SketchStack:
        if not self._state.keeps_scores:
            raise InputError(
                f"{name} needs each class's scores, but this accumulator keeps counts only, as is "
                "the default for thousands of classes; create it with ",
                Option("max_bins", 1024),
            )
        self._require_scores(name)
        return self._state.sketches.merge([], len(self.numbers))

    def top(self, name: str) -> Bins:
        """The top probabilities, which are positive where that class was right."""
        self.sketches(name)
        return self._state.top.sketch.bins()

    def row_weights(self) -> Array:
        state, support = self._state, self._counts.tp + self._counts.fn
        if self.frequency_weights or not state.weighted:
            return np.ones((2, len(support)))
        excess = -support if state.excess is None else state.excess[self.numbers]
        own = ratio(excess, support) + 1
        # The mean weight serves where the excess was lost to rounding or never kept.
        own = np.where(own > 1e-9, own, mean := support.sum() / state.size)
        rest = ratio(classes.sum_of_others(own * support), classes.sum_of_others(support))
        return np.array([np.nan_to_num(rest, nan=mean), own])

    def loss_noise(self, centres: Array | None = None) -> tuple[float, float]:
        """The variance of the log loss, and its third cumulant over that.

        With `centres`, it is that of the loss less the centre of each row's class.
        """
        chunks, total = self.sketches("an interval for log_loss").bins(), self._cell_weights.sum()
        rows, start, moments = self.row_weights()[1] / total, 0, []
        centres = np.full(len(rows), self._log_loss()) if centres is None else centres
        for bins in chunks:  # The positives are the rows of each true class.
            sizes = np.diff(bins.offsets)
            own = centres[start : (start := start + len(sizes))].repeat(sizes)
            gaps = log_losses(bins.table.ranges).mean(axis=1) - own
            moments.append(
                [bins.each(bins.sum(bins.table.weights[:, 1] * gaps**k)) for k in (2, 3)]
            )
        second, third = (np.hstack(moments) / total * [rows, rows**2]).sum(axis=1)
        return float(second), abs(float(ratio(third, second))) if second else 0.0

    @cached
    def _counts(self) -> Counts:
        truth, predicted = self._cells
        return classes.against_the_rest(truth, predicted, self._cell_weights, len(self.numbers))

    def _is_present(self, counts: Counts) -> Array:
        return np.asarray(counts.tp + counts.fp + counts.fn > 0)

    def _noise(self, statistic: Statistic, counts: Counts) -> Noise:
        truth, predicted = self._cells
        weights, units = self._cell_weights, self.row_weights()[1, truth]
        return class_intervals.noise_in_matrix(statistic, counts, truth, predicted, weights, units)

    def _overall(self, name: str, average: Averaging, given: Given) -> tuple[float, Bounds]:
        if average == "samples":
            raise ValueError('average="samples" is for several labels a row; here it is accuracy')
        if name == "roc_auc":
            _, each, weights = self._pairs(average, given)
            return averages.mean_estimate(name, each, weights)
        if self.chosen is not None and name != "kappa":
            raise ValueError(f"{name} is of whole rows; for some classes, pass an average too")
        if name == "calibration_error":
            return self._top_calibration_error(checked(name, given))
        if name == "brier_score":
            mean, ends = self._every_column._averaged(name, "macro", given)
            return self._brier_scale * mean, Bounds(*(self._brier_scale * end for end in ends))
        value = self._exact(name, given)
        return value, Bounds(value, value)

    def _exact(self, name: str, given: Given) -> float:
        """A metric of whole rows that needs no sketch."""
        if name == "top_k_accuracy":
            if list(given) != ["k"]:
                raise ValueError("top_k_accuracy needs the argument k=, and takes no other")
            return self._top_k_accuracy(given["k"])
        arguments = checked(name, _without(given, "weights") if name == "kappa" else given)
        counts = self.counts(arguments.get("threshold")).likeliest
        if name == "kappa" and (given or self.chosen is not None):
            return self._ordered_cells().kappa(given.get("weights"))
        if name == "normalized_entropy":
            return float(ratio(self._log_loss(), self._surprises()[1]))
        return self._log_loss() if name == "log_loss" else classes.OVERALL[name](counts)

    def _overall_interval(
        self, name: str, average: Averaging, given: Given, level: float, seed: int
    ) -> Interval:
        value = self._overall(name, average, given)[0]
        if math.isnan(value):
            return intervals.UNDEFINED
        counts, units, total = self._counts, self.row_weights()[1], self._cell_weights.sum()
        if name in ("accuracy", "error_rate", "top_k_accuracy"):
            hits, misses = (count + units / len(units) / 2 for count in (counts.tp, counts.fn))
            trials = total / noise.weight_of_trial(hits, misses, units)
            return Interval(*intervals.wilson(value, trials, level).tolist())
        if name == "brier_score":
            every = self._every_column.weighing(self.frequency_weights)
            ends = every._averaged_interval(name, "macro", {}, level, seed)
            return Interval(*(self._brier_scale * end for end in ends))
        if name in ("log_loss", "normalized_entropy"):
            surprises, scale = self._surprises() if name != "log_loss" else (None, 1)
            variance, slope = self.loss_noise(None if surprises is None else value * surprises)
            limits = intervals.skewed(value, variance / scale**2, slope / scale, level)
            return Interval(*limits.clip(0).tolist())
        if name == "calibration_error":
            chunks, excess = [self.top(name)], self._state.top.class_excess
            return Interval(*self._ends(name, chunks, excess, given, level, seed)[0].tolist())
        if name == "roc_auc":
            return self._pairs_interval(average, given, level, seed)
        if name == "kappa" and (given or self.chosen is not None):
            found = self._ordered_cells().noise(given.get("weights"))
            rows = class_intervals.deciding_rows(counts, self.row_weights(), is_macro=False)
            return class_intervals.interval_from(value, found, METRICS[name], rows, level)
        is_macro = name == "balanced_accuracy"
        return self._jackknife(name, classes.OVERALL[name], self._counts, is_macro, level)

    def _overall_results(self, everything: bool) -> Results:
        state, has_scores = self._state, not self._state.predicted_rows
        results: Results = {"count": state.size, "omitted": state.omitted}
        results |= {name: statistic(self._counts) for name, statistic in classes.OVERALL.items()}
        results["log_loss"] = self._log_loss() if has_scores else math.nan
        for k in state.top_k:
            results[f"top_{k}_accuracy"] = self._top_k_accuracy(k) if has_scores else math.nan
        if state.pairs is not None:
            found = self._overall("roc_auc", "macro", {}) if has_scores else UNKNOWN
            results |= with_error("roc_auc_ovo", *found, always=True)
        if everything and has_scores:
            results["normalized_entropy"] = self._overall("normalized_entropy", "auto", {})[0]
        for name in ("brier_score", "calibration_error") * (everything and self._has_sketches):
            results |= with_error(name, *self._overall(name, "auto", {}), always=True)
        return results

    def _top_calibration_error(self, arguments: Arguments) -> tuple[float, Bounds]:
        bins = self.top("calibration_error")
        found = METRICS["calibration_error"].estimate(bins, self.scoring, arguments)
        value, lower, upper = map(float, found)
        if 0 < bins.rows < self._state.size:  # Format 1 kept no top probabilities.
            lost = 1 - sum(bins.table.totals()) / float(self._cell_weights.sum())
            lower, upper = max(lower * (1 - lost) - lost, 0), upper * (1 - lost) + lost
            if arguments.get("strategy") == "quantile":  # Those rows would move the intervals too.
                lower, upper = 0, 1
        return value, Bounds(lower, upper)

    def _surprises(self) -> tuple[Array, float]:
        """The loss of each class's rows, and its mean, if the classes' shares were predicted."""
        support = self._counts.tp + self._counts.fn
        shares = ratio(support, float(support.sum()))
        losses = -np.log(np.where(shares > 0, shares, 1))
        return losses, float(shares @ losses)

    def _ordered_cells(self) -> OrderedCells:
        places = self.numbers
        if self.chosen is not None:  # As in scikit-learn, rows with any other class are left out.
            places = np.full(len(self.numbers), -1)
            places[self.chosen] = np.arange(len(self.chosen))
        kept = (places[self._cells] >= 0).all(axis=0)
        truth, predicted = self._cells[:, kept]
        units = self.row_weights()[1, truth]
        return OrderedCells(places[truth], places[predicted], self._cell_weights[kept], units)

    def _pairs(self, average: Averaging, given: Given) -> tuple[SketchStack, Estimate, Array]:
        """For each class and each other: its scores on the rows of both, their AUC, its weight."""
        if (pairs := self._state.pairs) is None:
            raise InputError(
                "one-against-one AUC needs the scores of each pair of classes; create the "
                "accumulator with ",
                Option("one_vs_one", True),
            )
        self._require_scores("roc_auc")
        arguments = checked("roc_auc", _without(given, "multi_class"))
        pairs, support = class_pairs.with_positives(pairs), self._counts.tp + self._counts.fn
        each = columns.estimates(pairs.bins(), self.scoring, ["roc_auc"], **arguments)
        own, other = np.divmod(np.arange(len(pairs)), self._state.width)
        weights = support[own] + support[other] if average == "weighted" else 1
        return pairs, each["roc_auc"], weights * (self.is_averaged[own] & self.is_averaged[other])

    def _pairs_interval(
        self, average: Averaging, given: Given, level: float, seed: int
    ) -> Interval:
        pairs, each, weights = self._pairs(average, given)
        units, width = self.row_weights()[1], len(self.numbers)
        excess = (units - 1) * (self._counts.tp + self._counts.fn)
        excess = np.array([np.tile(excess, width), excess.repeat(width)])
        arguments = _without(given, "multi_class")
        ends = self._ends("roc_auc", pairs.bins(), excess, arguments, level, seed)
        of_weights = units.max(keepdims=True) if average == "weighted" else None
        return class_intervals.mean_interval(
            each.value, ends, weights, of_weights, METRICS["roc_auc"], level
        )

    @property
    def _every_column(self) -> "MulticlassEvaluator":
        """The Brier score judges a whole row of probabilities, with any for an ignored class."""
        return MulticlassEvaluator(self._state, ignored=-1, every_class=False)

    @property
    def _brier_scale(self) -> int:
        """scikit-learn sums over the classes, and halves the sum if there are two."""
        return self._state.width if self._state.width > 2 else 1

    def _log_loss(self) -> float:
        self._require_scores("log_loss")
        return float(ratio(self._state.loss.total, self._cell_weights.sum()))

    def _top_k_accuracy(self, k: int) -> float:
        if k not in self._state.top_k:
            raise InputError(
                f"top-{k} accuracy was not counted; create the accumulator with ",
                Option("top_k", [k]),
            )
        self._require_scores("top_k_accuracy")
        ranks, weights = self._state.ranks
        return float(ratio(weights[ranks < k].sum(), weights.sum()))

    def _require_scores(self, name: str) -> None:
        if rows := self._state.predicted_rows:
            raise InputError(
                f"{name} needs a score for each class, but {rows} rows came with a predicted "
                "label; pass ",
                Argument("y_score"),
                " with a column for each class",
            )


def _without(given: Given, keyword: str) -> Given:
    return {key: value for key, value in given.items() if key != keyword}
