"""Answer for one multiclass state."""

import math
from typing import Any

import numpy as np

from .._core.accumulator import Results
from .._inputs.arrays import Array
from .._kernels.threads import cached
from .._measures import catalog, class_intervals, classes, intervals, noise
from .._measures.averages import Statistic
from .._measures.bounds import Bounds
from .._measures.calibration import log_losses
from .._measures.class_intervals import Noise
from .._measures.columns import CountLimits
from .._measures.confusion import Counts, ratio
from .._measures.intervals import Interval
from .._measures.scoring import Need, Scoring
from .._sketch.bins import Bins
from .._sketch.stack import SketchStack
from .._sketch.tallies import Tally
from ..exceptions import Argument, InputError, Option
from .class_evaluator import ClassEvaluator, Given, with_error
from .class_states import MulticlassState


class MulticlassEvaluator(ClassEvaluator):
    """Counts come from the confusion matrix, in which the prediction is the highest score."""

    OVERALL = (*classes.OVERALL, "log_loss", "top_k_accuracy", "brier_score", "calibration_error")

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

    def loss_noise(self) -> tuple[float, float]:
        """The variance of the log loss, and its third cumulant over that."""
        chunks, total = self.sketches("an interval for log_loss").bins(), self._cell_weights.sum()
        mean, rows = self._log_loss(), self.row_weights()[1] / total

        def moments(bins: Bins) -> Array:  # The positives are the rows of each true class.
            gaps = log_losses(bins.table.ranges).mean(axis=1) - mean
            return np.array(
                [bins.each(bins.sum(bins.table.weights[:, 1] * gaps**k)) for k in (2, 3)]
            )

        second, third = (np.hstack([*map(moments, chunks)]) / total * [rows, rows**2]).sum(axis=1)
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

    def _overall(self, name: str, given: Given) -> tuple[float, Bounds]:
        if self.chosen is not None:
            raise ValueError(f"{name} is of whole rows; for some classes, pass an average too")
        if name == "calibration_error":
            raise ValueError(
                "calibration_error has several definitions for one class a row; "
                'for the mean of each class against the rest, pass average="macro"'
            )
        if name == "top_k_accuracy":
            if list(given) != ["k"]:
                raise ValueError("top_k_accuracy needs the argument k=, and takes no other")
            value = self._top_k_accuracy(given["k"])
            return value, Bounds(value, value)
        if "threshold" in catalog.arguments_by_metric([name], given)[name]:
            self.counts(given["threshold"])
        if name == "brier_score":
            mean, ends = self._every_column._averaged(name, "macro", {})
            return self._brier_scale * mean, Bounds(*(self._brier_scale * end for end in ends))
        value = self._log_loss() if name == "log_loss" else classes.OVERALL[name](self._counts)
        return value, Bounds(value, value)

    def _overall_interval(self, name: str, given: Given, level: float, seed: int) -> Interval:
        value, counts, units = self._overall(name, given)[0], self._counts, self.row_weights()[1]
        if not (total := self._cell_weights.sum()):
            return intervals.UNDEFINED
        if name in ("accuracy", "error_rate", "top_k_accuracy"):
            hits, misses = (count + units / len(units) / 2 for count in (counts.tp, counts.fn))
            trials = total / noise.weight_of_trial(hits, misses, units)
            return Interval(*intervals.wilson(value, trials, level).tolist())
        if name == "brier_score":
            columns = self._every_column.weighing(self.frequency_weights)
            ends = columns._averaged_interval(name, "macro", {}, level, seed)
            return Interval(*(self._brier_scale * end for end in ends))
        if name == "log_loss":
            variance, slope = self.loss_noise()
            return Interval(*intervals.skewed(value, variance, slope, level).clip(0).tolist())
        is_macro = name == "balanced_accuracy"
        return self._jackknife(name, classes.OVERALL[name], self._counts, is_macro, level)

    def _overall_results(self, everything: bool) -> Results:
        state, has_scores = self._state, not self._state.predicted_rows
        results: Results = {"count": state.size, "omitted": state.omitted}
        results |= {name: statistic(self._counts) for name, statistic in classes.OVERALL.items()}
        results["log_loss"] = self._log_loss() if has_scores else math.nan
        for k in state.top_k:
            results[f"top_{k}_accuracy"] = self._top_k_accuracy(k) if has_scores else math.nan
        if everything and self._has_sketches:
            results |= with_error("brier_score", *self._overall("brier_score", {}), always=True)
        return results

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
