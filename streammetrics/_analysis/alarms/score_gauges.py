"""Gauges that need no current labels. They read each pane as a histogram, and histograms add up."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ..._core.state import Options, Stack, State
from ..._inputs.arrays import Array
from ..._measures import noise
from ..._measures.bootstrap import tiled
from ..._measures.catalog import METRICS
from ..._measures.confusion import Counts, shifted
from ..._measures.metric import Arguments, CountMetric
from ..._metrics.binary_state import BinaryStack, BinaryState
from ..._metrics.score_state import ClassScores
from ..._sketch.bins import Bins, cut_for
from ..._sketch.sketch import Sketch
from ..._sketch.table import BinTable
from .. import drifting
from ..estimates import Reference, score_state
from ..expected_labels import by_class
from ..isotonic import FLOAT32_ROUNDING, ends, middles
from .binary_gauges import Fit
from .gauge import MIN_ROWS, AddingGauge, Gap

_CELLS = 32
_CLASSES = 31  # the commonest; all others count as one more
_PRIOR_ROWS = 2  # of all groups, in each cell of one group's reference


class Histogram(NamedTuple):
    """Rows without their labels."""

    weights: Array  # by cell
    squares: Array  # of the rows' weights


class Histograms(NamedTuple):
    """Rows by class."""

    weights: Array  # by class and cell
    units: Array  # the weight of one independent row, by class

    @classmethod
    def of(cls, stack: Stack, edges: Sequence[float], frequency_weights: bool) -> "Histograms":
        if not isinstance(stack, BinaryStack):
            states = [*map(score_state, stack)]
            blank = BinaryState(Sketch(states[0].sketch.max_bins if states else None, np.empty(0)))
            stack = blank.stack(states)
        width, parts = len(edges) + 1, [np.empty((2, 0, len(edges) + 1))]
        for bins in stack.sketches.bins():
            sizes = np.diff(bins.offsets)
            cells = np.searchsorted(edges, middles(bins.table), "right")
            cells += (width * np.arange(len(sizes))).repeat(sizes)
            sides = [np.bincount(cells, own, width * len(sizes)) for own in bins.table.weights.T]
            parts.append(np.reshape(sides, (2, -1, width)))
        found = np.concatenate(parts, axis=1).swapaxes(1, 2)
        units = stack.row_weights(found.sum(axis=1), frequency_weights)
        if stack.predicted:  # Without scores, the predicted classes still need their noise.
            pooled = stack.pooled()
            of_all = pooled.row_weights(pooled.sketches.totals(), frequency_weights)
            units = np.where(stack.has_scores, units, of_all)
        return cls(found * stack.has_scores, units)

    def pooled(self) -> Histogram:
        squares = (self.weights.sum(axis=1) * self.units).sum(axis=0)
        return Histogram(self.weights.sum(axis=0), squares)


def _edges(table: BinTable, weights: Array, cells: int) -> Array:
    """Scores that cut the weights into equal shares. A tie that could fill a cell gets its own."""
    if not weights.any():
        return np.empty(0)
    if others := np.delete(weights, weights.argmax()).sum():
        weights = np.minimum(weights, others)  # One heavy row must not use up all the cells.
    shares = weights.cumsum() / weights.sum()
    at = shares.searchsorted(np.arange(1, cells) / cells)
    at = np.union1d(at, at[weights[at] * cells > weights.sum()] + 1)
    low, high = ends(table)
    # A tie stays in its cell if it is rounded to float32, and yet the cell holds little else.
    halfway = np.append(np.nan, (low[1:] + high[:-1]) / 2)
    below = np.fmax(low - np.abs(low) * FLOAT32_ROUNDING, halfway)
    ties = np.flatnonzero(weights * cells > weights.sum())
    above = np.fmin(high + np.abs(high) * FLOAT32_ROUNDING + 1e-300, np.append(below[1:], np.inf))
    return np.union1d(below[at[at < table.size]], above[ties])


def _medians(table: BinTable, edges: Array) -> Array:
    """The median score of each cell, or some score within one that is empty."""
    scores, below = middles(table), table.weights.sum(axis=1).cumsum()
    ranks = np.concatenate([[0], np.append(0, below)[scores.searchsorted(edges)], below[-1:]])
    lowest, highest = np.append(-np.inf, edges), np.nextafter(np.append(edges, np.inf), -np.inf)
    return np.asarray(
        scores[below.searchsorted((ranks[:-1] + ranks[1:]) / 2)].clip(lowest, highest)
    )


class Tallies(NamedTuple):
    """What drift sums."""

    below: Array  # the weight up to each cell's end, so that no run has to sum its cells
    classes: Array  # the weight of each predicted class, if there are several
    squares: Array  # of the rows' weights


class Shares(NamedTuple):
    """The same as shares of the whole."""

    value: Array  # 0, or NaN with too few rows for a baseline
    rows: Array  # how many unweighted rows have the same noise
    below: Array
    classes: Array

    @classmethod
    def of(cls, sums: Tallies) -> "Shares":
        total = sums.classes.sum(axis=0) if len(sums.classes) else sums.below[-1]
        # Both distances get the noise of the rows with scores, which may be the fewer.
        rows = total * np.where(sums.below[-1] > 0, sums.below[-1], total) / sums.squares
        value = np.where(rows >= drifting.MIN_REFERENCE_ROWS, 0, np.nan)
        return cls(value, rows, sums.below / sums.below[-1], sums.classes / total)

    def distances(self, other: "Shares") -> tuple[Array, Array]:
        """The KS distance, and the shift in the classes."""
        ks = np.abs(self.below - other.below).max(axis=0)
        return ks, np.abs(self.classes - other.classes).sum(axis=0) / 2

    def error(self, other: "Shares") -> Array:
        """The scale of the noise in either distance."""
        return np.asarray(np.sqrt(1 / self.rows + 1 / other.rows))


class DriftGauge(AddingGauge[Tallies, Shares]):
    """The KS distance at the baseline's quantiles or, if that is more, the shift in the classes."""

    is_distance = True
    collapse = 16.0  # Scores can move far for a day and do no harm.

    def __init__(self, sample: State, frequency_weights: bool) -> None:
        """The state `sample` has rows like the baselines', which decide the cells."""
        self.frequency_weights = frequency_weights
        table = score_state(sample).sketch.bins().likeliest().table
        self.edges = _edges(table, table.weights.sum(axis=1), _CELLS).tolist()
        self.classes = None
        if isinstance(sample, ClassScores):
            self.classes = sample.predicted.keys[sample.predicted.weights.argsort()[-_CLASSES:]]

    def read(self, stack: Stack) -> Tallies:
        found = Histograms.of(stack, self.edges, self.frequency_weights)
        weights, squares = found.pooled()
        if self.classes is None:
            if not squares.any() and not all(score_state(state).has_scores for state in stack):
                drifting.refuse_predicted_labels()
            return Tallies(weights.cumsum(axis=0), weights[:0], squares)
        classes = np.zeros((len(self.classes) + 1, len(stack)))
        for slot, state in enumerate(cast(Stack[ClassScores], stack)):
            keys, own = state.predicted
            classes[:-1, slot] = (self.classes[:, np.newaxis] == keys) @ own
            classes[-1, slot] = max(own.sum() - classes[:, slot].sum(), 0)
        return Tallies(weights.cumsum(axis=0), classes, classes.sum(axis=0) * found.units[0])

    def effective_rows(self, readings: Tallies) -> Array:
        return Shares.of(readings).rows

    def fit(self, stack: Stack) -> Shares:
        return Shares.of(self.read(stack))

    def gap(self, sums: Tallies, fit: Shares) -> Gap:
        ks, shift = (runs := Shares.of(sums)).distances(fit)
        error = runs.error(fit)
        # Less what noise alone gives, either distance has no longer a tail than a share of a half.
        size = ks - 0.45 * error
        if self.classes is not None:
            usual = np.sqrt(fit.classes * (1 - fit.classes) + 1 / fit.rows).sum(axis=0) * error
            size = np.fmax(size, shift - usual / 2)
        return Gap(size + fit.value, 0.25 / runs.rows, 0 * runs.rows, 0.25 / fit.rows)

    def can_end(self, bad: Tallies, later: Tallies, fit: Shares, tolerance: float) -> Array:
        """Predicted classes alone cannot show that scores have come back."""
        ks, _ = (runs := Shares.of(bad)).distances(fit)
        have_moved = ks > tolerance + runs.error(fit)
        return np.asarray((later.below[-1] > 0) | ~have_moved)

    def values(self, sums: Tallies, fit: Shares, *_: object) -> Array:
        return np.asarray(np.fmax(*Shares.of(sums).distances(fit)))


class BaselineCells(NamedTuple):
    """What an estimate needs of a baseline's rows."""

    rows: Array  # how many unweighted rows have the same noise
    shares: Array  # by cell
    rates: Array  # of positives, by cell


class EstimateGauge(AddingGauge[Histogram, Fit[BaselineCells]]):
    """A metric of the labels that the scores lead one to expect, with the noise of labels."""

    exact_lengths = 2  # since each run takes a pass over its cells

    def __init__(
        self,
        name: str,
        options: Options,
        reference: Reference,
        arguments: Arguments,
        histograms: Callable[[Stack, Sequence[float]], Histograms],
    ) -> None:
        """Gauges of one request share their `histograms`, since their cells are mostly the same."""
        self.arguments, self._histograms = arguments, histograms
        self.has_label_shift, bins = reference.request.shift == "label", reference.bins
        evaluator = reference.evaluator(bins, options)
        self.metric, self.scoring = evaluator.checked(name, arguments)[0], evaluator.scoring
        self.entry, self.is_distance = METRICS[name], not self.metric.direction
        cut = cut_for(self.scoring.threshold(arguments.get("threshold")), bool(bins.is_float32))
        of_classes = (_edges(bins.table, own, _CELLS * 2 // 3) for own in bins.table.weights.T)
        edges = np.unique(np.concatenate([*of_classes, [cut]]))
        self.edges, self.scores = tuple(edges.tolist()), _medians(bins.table, edges)
        self.first_flagged = int(self.scores.searchsorted(cut))
        self.rates = reference.fit.rates(self.scores)[:, np.newaxis]

    def read(self, stack: Stack) -> Histogram:
        return self._histograms(stack, self.edges).pooled()

    def effective_rows(self, readings: Histogram) -> Array:
        return np.asarray(readings.weights.sum(axis=0) ** 2 / readings.squares)

    def fit(self, stack: Stack) -> Fit[BaselineCells]:
        sums = self.read(stack)
        return self._fit(sums, np.broadcast_to(self.rates, sums.weights.shape))

    def fit_reference(self, stack: Stack) -> Fit[BaselineCells]:
        weights, units = found = self._histograms(stack, self.edges)
        prior = _PRIOR_ROWS * units.mean(axis=0)
        rates = (weights[1] + prior * self.rates) / (weights.sum(axis=0) + prior)
        fit = self._fit(found.pooled(), rates)
        fit.value[(weights.sum(axis=1) / units).min(axis=0) < MIN_ROWS] = np.nan
        return fit

    def gap(self, sums: Histogram, fit: Fit[BaselineCells]) -> Gap:
        own, total = fit.own, sums.weights.sum(axis=0)
        values, doubt = self._estimated(shares := sums.weights / total, own)
        gap = fit.gap(self.entry, values, doubt * own.rows * sums.squares / total**2)
        # The reference's rates are least sure where it has few rows.
        stretch = np.einsum("ij,ij->j", shares, shares / (own.shares + 1 / own.rows)).clip(1)
        return gap._replace(baseline_variance=gap.baseline_variance * doubt * stretch)

    def values(self, sums: Histogram, fit: Fit[BaselineCells], *_: object) -> Array:
        return self._estimated(sums.weights / sums.weights.sum(axis=0), fit.own)[0]

    def _estimated(self, shares: Array, own: BaselineCells) -> tuple[Array, Array | float]:
        """The metric of the cells' shares, and how many times the variance a label shift gives."""
        rates, doubt = own.rates, 1.0
        if self.has_label_shift:
            usual = (own.shares * rates).sum(axis=0)
            # The mean rate moves in step with the share of positives, by the part that it explains.
            explained = (own.shares * (rates - usual) ** 2).sum(axis=0) / (usual * (1 - usual))
            new = (usual + ((shares * rates).sum(axis=0) - usual) / explained).clip(1e-6, 1 - 1e-6)
            rates, doubt = shifted(rates, new / (1 - new) * (1 - usual) / usual), 1 / explained
        if isinstance(self.metric, CountMetric):  # It needs only the two sides of the threshold.
            sides = slice(self.first_flagged, None), slice(self.first_flagged)
            tp, fn = (np.einsum("ij,ij->j", shares[side], rates[side]) for side in sides)
            flagged, passed = (shares[side].sum(axis=0) for side in sides)
            counts = Counts(tp, flagged - tp, passed - fn, fn)
            return self.metric.of_counts(self.arguments)(counts), doubt
        return self.metric.value(self._bins(shares, rates), self.scoring, self.arguments), doubt

    def _bins(self, weights: Array, rates: Array) -> Bins:
        """A sketch for each column of weights, with a bin for each cell."""
        ranges = np.column_stack([self.scores, self.scores])
        return tiled(ranges, by_class(weights.T, (weights * rates).T), 1, True)

    def _fit(self, sums: Histogram, rates: Array) -> Fit[BaselineCells]:
        rows, shares = self.effective_rows(sums), sums.weights / sums.weights.sum(axis=0)
        bins = self._bins(shares * rows, rates)
        found = noise.of_bins(self.metric, [bins], self.scoring, self.arguments, None)
        return Fit.of(self.entry, found, BaselineCells(rows, shares, rates))
