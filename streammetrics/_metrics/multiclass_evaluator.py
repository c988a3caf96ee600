"""Answer for one multiclass state."""

import math

import numpy as np

from .._core.accumulator import Results
from .._inputs.arrays import Array
from .._kernels.threads import cached
from .._measures import averages, class_intervals, classes, columns, intervals, noise
from .._measures.averages import Statistic
from .._measures.bounds import Bounds
from .._measures.calibration import MAX_CLIPPED_LOSS, log_losses
from .._measures.catalog import METRICS
from .._measures.columns import CountLimits
from .._measures.confusion import Counts, ratio
from .._measures.intervals import Interval
from .._measures.kappa import KappaWeights, OrderedCells
from .._measures.metric import Arguments
from .._measures.scoring import Need, Scoring
from .._sketch.bins import Bins
from .._sketch.stack import SketchStack
from .._sketch.tallies import Tally
from ..exceptions import Argument, InputError, Option
from . import class_pairs
from .class_evaluator import (
    UNKNOWN,
    Averaging,
    ClassEvaluator,
    Measurement,
    Scope,
    Threshold,
    checked,
)
from .class_states import MulticlassState, remainder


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

    def __init__(
        self, state: MulticlassState, scope: Scope, ignored: int = -1, from_logits: bool = False
    ) -> None:
        self._max_loss = math.inf if from_logits else MAX_CLIPPED_LOSS  # of one row
        self._state, self._cell_weights = state, state.cells.weights
        self._cells = np.array(np.divmod(state.cells.keys, state.width))  # True, then predicted.
        self._has_sketches = state.keeps_scores and state.has_scores
        if scope.every_class or (self._has_sketches and state.size):
            numbers = np.arange(state.width)
        else:
            numbers = Tally.of(self._cells.ravel(), None, state.width).keys
        if len(numbers) < state.width:
            self._cells = numbers.searchsorted(self._cells)
        super().__init__(Scoring((), from_logits=False), numbers, scope)
        self.is_averaged &= numbers != ignored

    @property
    def scored_share(self) -> float:
        return 1 - self._state.predicted_weight / (float(self._cell_weights.sum()) or 1)

    @property
    def is_exact(self) -> bool:
        if (state := self._state).predicted_rows:
            return not state.has_scores
        if state.keeps_scores and state.top.size < state.size:  # Format 1 has no top scores.
            return False
        pairs = () if state.pairs is None else state.pairs.bins()
        return all(b.is_exact for b in (state.top.sketch.bins(), *state.sketches.bins(), *pairs))

    def offers(self, need: Need) -> bool:
        return need == "default threshold" or self._has_sketches

    def counts(self, threshold: Threshold) -> CountLimits:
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

    def unscored(self) -> Array | None:
        if not self._state.predicted_rows:
            return None
        own = remainder(self._support, self.sketches("bounds").totals()[1])
        return np.array([classes.sum_of_others(own), own])

    def top(self, name: str) -> Bins:
        """The top probabilities, which are positive where that class was right."""
        self.sketches(name)
        return self._state.top.sketch.bins()

    def row_weights(self) -> Array:
        state, support = self._state, self._support
        if self.confidence.frequency_weights or not state.weighted:
            return np.ones((2, len(support)))
        excess = -support if state.excess is None else state.excess[self.numbers]
        own = noise.kish_weights(support, excess)
        # The mean weight serves where the excess was lost to rounding or never kept.
        own = np.where(np.isnan(own), mean := support.sum() / state.size, own)
        rest = ratio(classes.sum_of_others(own * support), classes.sum_of_others(support))
        return np.array([np.nan_to_num(rest, nan=mean), own])

    @cached
    def _counts(self) -> Counts:
        truth, predicted = self._cells
        return classes.against_the_rest(truth, predicted, self._cell_weights, len(self.numbers))

    @property
    def _support(self) -> Array:
        return np.asarray(self._counts.tp + self._counts.fn)

    def _is_present(self, counts: Counts) -> Array:
        return np.asarray(counts.tp + counts.fp + counts.fn > 0)

    def _noise(self, statistic: Statistic, counts: Counts) -> class_intervals.Jackknife:
        truth, predicted = self._cells
        weights, units = self._cell_weights, self.row_weights()[1, truth]
        return class_intervals.noise_in_matrix(statistic, counts, truth, predicted, weights, units)

    def _overall_results(self, everything: bool) -> Results:
        state, has_scores = self._state, self._state.has_scores
        results: Results = {"count": state.size, "omitted": state.omitted}
        results |= {name: statistic(self._counts) for name, statistic in classes.OVERALL.items()}
        results |= (self._loss("log_loss") if has_scores else UNKNOWN).named("log_loss")
        for k in state.top_k:
            results |= (self._top_k(k) if has_scores else UNKNOWN).named(f"top_{k}_accuracy")
        if state.pairs is not None:
            measured = self._one_vs_one("macro", {}) if has_scores else UNKNOWN
            results |= measured.named("roc_auc_ovo", with_error=True)
        if everything and has_scores:
            results |= self._loss("normalized_entropy").named("normalized_entropy")
        if everything and self._has_sketches:
            results |= self._brier_score().named("brier_score", with_error=True)
            results |= self._calibration_error({}).named("calibration_error", with_error=True)
        return results

    def _overall(self, name: str, average: Averaging, given: Arguments) -> Measurement:
        if average == "samples":
            raise ValueError('average="samples" is for several labels a row; here it is accuracy')
        if name == "roc_auc":
            return self._one_vs_one(average, _without(given, "multi_class"))
        if self.chosen is not None and name != "kappa":
            raise ValueError(f"{name} is of whole rows; for some classes, pass an average too")
        if name == "top_k_accuracy":
            if list(given) != ["k"]:
                raise ValueError("top_k_accuracy needs the argument k=, and takes no other")
            return self._top_k(given["k"])
        arguments = checked(name, _without(given, "weights") if name == "kappa" else given)
        counts = self.counts(arguments.get("threshold")).likeliest
        match name:
            case "accuracy" | "error_rate":
                return self._share_of_rows(classes.OVERALL[name](counts), self._cell_weights.sum())
            case "log_loss" | "normalized_entropy":
                return self._loss(name)
            case "brier_score":
                return self._brier_score()
            case "calibration_error":
                return self._calibration_error(arguments)
            case "kappa" if given or self.chosen is not None:
                return self._ordered_kappa(given.get("weights"))
        return self._of_counts(name, classes.OVERALL[name], counts, name == "balanced_accuracy")

    def _share_of_rows(self, value: float, weight: float) -> Measurement:
        def interval() -> Interval:
            counts, units = self._counts, self.row_weights()[1]
            hits, misses = (count + units / len(units) / 2 for count in (counts.tp, counts.fn))
            trials = weight / noise.weight_of_trial(hits, misses, units)
            return Interval(*intervals.wilson(value, trials, self.confidence.level).tolist())

        return Measurement.exact(value, interval)

    def _top_k(self, k: int) -> Measurement:
        if k not in self._state.top_k:
            raise InputError(
                f"top-{k} accuracy was not counted; create the accumulator with ",
                Option("top_k", [k]),
            )
        self._require_scores("top_k_accuracy")
        ranks, weights = self._state.ranks
        value = float(ratio(weights[ranks < k].sum(), weights.sum()))
        return self._of_scored_rows(self._share_of_rows(value, weights.sum()), 1)

    def _of_scored_rows(self, mean: Measurement, max_term: float) -> Measurement:
        """A mean over the rows with scores, whose bounds let each other row add 0 to `max_term`."""
        if not (lacking := 1 - self.scored_share):
            return mean
        lower = mean.value * (1 - lacking)
        return mean._replace(bounds=Bounds(lower, lower + lacking * max_term))

    def _loss(self, name: str) -> Measurement:
        """Log loss, or that over the loss of predicting the classes' shares for every row."""
        self._require_scores("log_loss")
        surprises, scale = np.ones(len(self.numbers)), 1.0
        if name == "normalized_entropy":
            shares = ratio(self._support, float(self._support.sum()))
            surprises = -np.log(np.where(shares > 0, shares, 1))
            scale = float(shares @ surprises)
        value = float(ratio(ratio(self._state.loss.total, self._state.scored_weight), scale))

        def interval() -> Interval:
            variance, slope = self._loss_noise(value * surprises)
            level = self.confidence.level
            ends = intervals.skewed(value, variance / scale**2, slope / scale, level)
            return Interval(*ends.clip(0).tolist())

        return self._of_scored_rows(
            Measurement.exact(value, interval), float(ratio(self._max_loss, scale))
        )

    def _loss_noise(self, centres: Array) -> tuple[float, float]:
        """The variance of the mean loss around each class's centre, and third cumulant over it."""
        chunks, total = self.sketches("an interval for log_loss").bins(), self._state.scored_weight
        rows, start, moments = self.row_weights()[1] / total, 0, []
        for bins in chunks:  # The positives are the rows of each true class.
            sizes = np.diff(bins.offsets)
            own = centres[start : (start := start + len(sizes))].repeat(sizes)
            gaps = log_losses(bins.table.ranges).mean(axis=1) - own
            moments.append([bins.sum(bins.table.weights[:, 1] * gaps**k) for k in (2, 3)])
        second, third = (np.hstack(moments) / total * [rows, rows**2]).sum(axis=1)
        return float(second), abs(float(ratio(third, second))) if second else 0.0

    def _brier_score(self) -> Measurement:
        """It judges a whole row of probabilities, with any for an ignored class."""
        every_column = MulticlassEvaluator(self._state, Scope(confidence=self.confidence))
        value, (lower, upper), interval = every_column.measure("brier_score", "macro", {})
        # scikit-learn sums over the classes, and halves the sum if there are two.
        scale = self._state.width if self._state.width > 2 else 1
        bounds = Bounds(scale * lower, scale * upper)
        return Measurement(
            scale * value, bounds, lambda: Interval(*(scale * end for end in interval()))
        )

    def _calibration_error(self, arguments: Arguments) -> Measurement:
        bins = self.top(name := "calibration_error")
        value, lower, upper = map(float, METRICS[name].estimate(bins, self.scoring, arguments))
        if 0 < bins.rows < self._state.size:  # Predicted labels and format 1 leave no top score.
            lost = 1 - sum(bins.table.totals()) / float(self._cell_weights.sum())
            lower, upper = max(lower * (1 - lost) - lost, 0), upper * (1 - lost) + lost
            if arguments.get("strategy") == "quantile":  # Those rows would move the intervals too.
                lower, upper = 0, 1

        def interval() -> Interval:
            ends = self._ends(name, arguments, [bins], self._state.top.class_excess)
            return Interval(*ends[0].tolist())

        return Measurement(value, Bounds(lower, upper), interval)

    def _ordered_kappa(self, weights: KappaWeights) -> Measurement:
        places = self.numbers
        if self.chosen is not None:  # As in scikit-learn, rows with any other class are left out.
            places = np.full(len(self.numbers), -1)
            places[self.chosen] = np.arange(len(self.chosen))
        kept = (places[self._cells] >= 0).all(axis=0)
        truth, predicted = self._cells[:, kept]
        units = self.row_weights()
        counts = self._cell_weights[kept]
        cells = OrderedCells(places[truth], places[predicted], counts, units[1, truth])
        value, level = cells.kappa(weights), self.confidence.level

        def interval() -> Interval:
            rows = class_intervals.deciding_rows(self._counts, units, is_macro=False)
            found = cells.noise(weights)
            return class_intervals.interval_from(value, found, METRICS["kappa"], rows, level)

        return Measurement.exact(value, interval)

    def _one_vs_one(self, average: Averaging, given: Arguments) -> Measurement:
        """The mean ROC AUC of each class's scores on its own rows and those of each other class."""
        if self._state.pairs is None:
            raise InputError(
                "one-against-one AUC needs the scores of each pair of classes; create the "
                "accumulator with ",
                Option("one_vs_one", True),
            )
        self._require_scores(name := "roc_auc")
        pairs = class_pairs.with_positives(self._state.pairs)
        own, other = np.divmod(np.arange(len(pairs)), self._state.width)
        if (unscored := self.unscored()) is not None:
            unscored = unscored[1, [other, own]] * (own != other)
        scoring = self.scoring._replace(unscored=unscored)
        each = columns.estimates(pairs.bins(), scoring, [name], **given)[name]
        weights = self.is_averaged[own] & self.is_averaged[other]
        if average == "weighted":
            weights = weights * (self._support[own] + self._support[other])

        def interval() -> Interval:
            units = self.row_weights()[1]
            excess = (units - 1) * self.sketches(name).totals()[1]
            ends = self._ends(name, given, pairs.bins(), np.array([excess[other], excess[own]]))
            of_weights = units.max(keepdims=True) if average == "weighted" else None
            return class_intervals.mean_interval(
                each.value, ends, weights, of_weights, METRICS[name], self.confidence.level
            )

        return Measurement(*averages.mean_estimate(name, each, weights), interval)

    def _require_scores(self, name: str) -> None:
        if not (state := self._state).has_scores:
            raise InputError(
                f"{name} needs a score for each class, but {state.predicted_rows} rows came with a "
                "predicted label, and outweigh those with scores; pass ",
                Argument("y_score"),
                " with a column for each class",
            )


def _without(given: Arguments, keyword: str) -> Arguments:
    return {key: value for key, value in given.items() if key != keyword}
