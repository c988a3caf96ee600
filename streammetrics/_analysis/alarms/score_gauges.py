"""Gauges that need no current labels. They read each pane as a histogram, and histograms add up."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.accumulator import Accumulator
from ..._core.state import Stack, State
from ..._inputs.arrays import Array
from ..._measures import noise
from ..._measures.catalog import METRICS
from ..._measures.confusion import Counts
from ..._measures.metric import Arguments, CountMetric
from ..._measures.scoring import Scoring
from ..._metrics.binary_state import BinaryStack, BinaryState
from ..._metrics.class_states import MulticlassState
from ..._metrics.score_state import ClassScores
from ..._sketch.bins import Bins, cut_for
from ..._sketch.sketch import Sketch
from ..._sketch.table import Table
from .. import drifting
from ..estimates import Request
from ..isotonic import middles
from .binary_gauges import OWN, baseline_noise, scaled_gap
from .gauge import MIN_ROWS, Gap, Gauge

_CELLS = 32
_CLASSES = 31  # the commonest; all others count as one more
_FLOAT32_ROUNDING = 2.0**-23
_SQUARES, _WEIGHTS = 0, slice(1, None)  # the rows of sums: squared weights, and each cell's weight
_PRIOR_ROWS = 2  # of all groups, in each cell of one group's reference

Histograms = dict[tuple[Stack[Any], bytes], tuple[Array, Array]]  # by stack and edges


def _scores(state: State) -> BinaryState:
    """With several classes, a score is the top probability, and a positive a right prediction."""
    own = state.top if isinstance(state, MulticlassState) else getattr(state, "scores", state)
    assert isinstance(own, BinaryState)
    return own


def _edges(table: Table, weights: Array, cells: int) -> Array:
    """Scores that cut the weights into equal shares. A tie that could fill a cell gets its own."""
    if not weights.any():
        return np.empty(0)
    shares = weights.cumsum() / weights.sum()
    at = shares.searchsorted((np.arange(1, cells)) / cells)
    at = np.union1d(at, at[weights[at] * cells > weights.sum()] + 1)
    low, high = table.ranges.clip(-1e300, 1e300).T
    # A tie stays in its cell if it is rounded to float32, and yet the cell holds little else.
    below = np.fmax(
        low - np.abs(low) * _FLOAT32_ROUNDING, np.append(np.nan, (low[1:] + high[:-1]) / 2)
    )
    ties = np.flatnonzero(weights * cells > weights.sum())
    above = np.fmin(high + np.abs(high) * _FLOAT32_ROUNDING + 1e-300, np.append(below[1:], np.inf))
    return np.union1d(below[at[at < table.size]], above[ties])


def _medians(table: Table, edges: Array) -> Array:
    """The median score of each cell, or some score within one that is empty."""
    scores, below = middles(table), table.weights.sum(axis=1).cumsum()
    ends = np.concatenate([[0], np.append(0, below)[scores.searchsorted(edges)], below[-1:]])
    lowest, highest = np.append(-np.inf, edges), np.nextafter(np.append(edges, np.inf), -np.inf)
    return np.asarray(scores[below.searchsorted((ends[:-1] + ends[1:]) / 2)].clip(lowest, highest))


def _histograms(stack: Stack[Any], edges: Array, frequency_weights: bool) -> tuple[Array, Array]:
    """The weight by class, cell and slot, and that of one independent row by class and slot."""
    if not isinstance(stack, BinaryStack):
        states = [*map(_scores, stack)]
        blank = BinaryState(Sketch(states[0].sketch.max_bins if states else None, np.empty(0)))
        stack = blank.stack(states)
    width, parts = len(edges) + 1, [np.empty((2, 0, len(edges) + 1))]
    for bins in stack.sketches.bins():
        sizes = np.diff(bins.offsets)
        cells = edges.searchsorted(middles(bins.table), "right") + (
            width * np.arange(len(sizes))
        ).repeat(sizes)
        sides = [np.bincount(cells, own, width * len(sizes)) for own in bins.table.weights.T]
        parts.append(np.reshape(sides, (2, -1, width)))
    found, positives = np.concatenate(parts, axis=1).swapaxes(1, 2), stack.sketches.positive_rows
    rows, excess = np.array([stack.sketches.rows - positives, positives]), stack.class_excess
    units = noise.row_weights(found.sum(axis=1), rows, None if frequency_weights else excess)
    return found * (stack.predicted_rows == 0), units


def _unlabelled(histograms: Array, units: Array) -> Array:
    """The sum of the squared weights, and then the weight in each cell."""
    return np.vstack([(histograms.sum(axis=1) * units).sum(axis=0), histograms.sum(axis=0)])


def _cells_of(baselines: Array) -> tuple[Array, Array, Array]:
    """The effective rows of some baselines, and each cell's share and rate of positives."""
    own = baselines[OWN]
    shares, rates = np.split(own[1:], 2)
    return own[0], shares, rates


class DriftGauge(Gauge):
    """The KS distance at the baseline's quantiles or, if that is more, the shift in the classes."""

    is_distance = True

    def __init__(self, sample: State, frequency_weights: bool) -> None:
        """The state `sample` has rows like the baselines', which decide the cells."""
        self.frequency_weights = frequency_weights
        table = _scores(sample).sketch.bins().likeliest().table
        self.edges = _edges(table, table.weights.sum(axis=1), _CELLS)
        self.classes = None
        if isinstance(sample, ClassScores):
            self.classes = sample.predicted.keys[sample.predicted.weights.argsort()[-_CLASSES:]]

    def read(self, stack: Stack[Any]) -> Array:
        histograms, units = _histograms(stack, self.edges, self.frequency_weights)
        below = histograms.sum(axis=0).cumsum(axis=0)  # These add up too, so no run sums its cells.
        if self.classes is None:
            sums = _unlabelled(histograms, units)
            sums[_WEIGHTS] = below
            if len(stack) and not sums.any():  # This refuses predicted labels, and says why.
                Scoring(None, False, not any(s.predicted_rows for s in stack)).require(
                    "scores", "drift", 0, 0
                )
            return sums
        shares = np.zeros((len(self.classes) + 1, len(stack)))
        for slot, state in enumerate(stack):
            keys, weights = state.predicted
            shares[:-1, slot] = (self.classes[:, np.newaxis] == keys) @ weights
            shares[-1, slot] = max(weights.sum() - shares[:, slot].sum(), 0)
        return np.vstack([shares.sum(axis=0) * units[0], below, shares])

    def fit(self, stack: Stack[Any]) -> Array:
        """The value 0, the effective rows, and the shares of the cells and of the classes."""
        rows, *shares = self._shares(self.read(stack))
        return np.vstack([np.where(rows >= drifting.MIN_REFERENCE_ROWS, 0, np.nan), rows, *shares])

    def gap(self, sums: Array, baselines: Array) -> Gap:
        rows, below, classes = self._shares(sums)
        own_rows, (own_below, own_classes) = baselines[1], np.split(baselines[2:], [len(below)])
        error = np.sqrt(1 / rows + 1 / own_rows)
        # Less what noise alone gives, either distance has no longer a tail than a share of a half.
        size = np.abs(below - own_below).max(axis=0) - 0.45 * error
        if len(classes):
            usual = np.sqrt(own_classes * (1 - own_classes) + 1 / own_rows).sum(axis=0) * error
            size = np.fmax(size, (np.abs(classes - own_classes).sum(axis=0) - usual) / 2)
        return Gap(size + baselines[0], 0.25 / rows, 0 * rows, 0.25 / own_rows)

    def values(self, sums: Array, baselines: Array, rows: Callable[[], Stack[Any]]) -> Array:
        _, below, classes = self._shares(sums)
        own_below, own_classes = np.split(baselines[2:], [len(below)])
        return np.asarray(
            np.fmax(
                np.abs(below - own_below).max(axis=0), np.abs(classes - own_classes).sum(axis=0) / 2
            )
        )

    def _shares(self, sums: Array) -> tuple[Array, Array, Array]:
        below, classes = np.split(sums[_WEIGHTS], [len(self.edges) + 1])
        total = classes.sum(axis=0) if len(classes) else below[-1]
        return total**2 / sums[_SQUARES], below / below[-1], classes / total


class EstimateGauge(Gauge):
    """A metric of the labels that the scores lead one to expect, with the noise that labels have.

    A baseline is that of a labelled metric, followed by what `_cells_of` gives.
    """

    exact_lengths = 2  # since each run takes a pass over its cells

    def __init__(
        self,
        name: str,
        template: Accumulator[Any],
        reference: Accumulator[Any],
        request: Request,
        arguments: Arguments,
        known: Histograms,
    ) -> None:
        """Gauges of one request share `known`, since their cells are mostly the same."""
        self.name, self.arguments, self.request, self._known = name, arguments, request, known
        fitted, bins = request.fit(reference), _scores(reference.state).sketch.bins().likeliest()
        evaluator = fitted.evaluator(bins, template.options)
        self.metric, self.scoring = evaluator.checked(name, dict(arguments))[0], evaluator.scoring
        self.is_distance = not self.metric.direction
        cut = cut_for(self.scoring.threshold(arguments.get("threshold")), bool(bins.is_float32))
        by_class = (_edges(bins.table, own, _CELLS * 2 // 3) for own in bins.table.weights.T)
        self.edges = np.unique(np.concatenate([*by_class, [cut]]))
        self.scores = _medians(bins.table, self.edges)
        self.first_flagged = int(self.scores.searchsorted(cut))
        self.rates = fitted.fit.rates(self.scores)[:, np.newaxis]

    def read(self, stack: Stack[Any]) -> Array:
        return _unlabelled(*self._histograms(stack))

    def fit(self, stack: Stack[Any]) -> Array:
        sums = self.read(stack)
        return self._fitted(sums, np.broadcast_to(self.rates, sums[_WEIGHTS].shape))

    def fit_reference(self, stack: Stack[Any]) -> Array:
        histograms, units = self._histograms(stack)
        prior = _PRIOR_ROWS * units.mean(axis=0)
        rates = (histograms[1] + prior * self.rates) / (histograms.sum(axis=0) + prior)
        fitted = self._fitted(_unlabelled(histograms, units), rates)
        fitted[0, (histograms.sum(axis=1) / units).min(axis=0) < MIN_ROWS] = np.nan
        return fitted

    def gap(self, sums: Array, baselines: Array) -> Gap:
        rows, shares, _ = _cells_of(baselines)
        total = sums[_WEIGHTS].sum(axis=0)
        values, doubt = self._estimated(found := sums[_WEIGHTS] / total, baselines)
        scale = doubt * rows * sums[_SQUARES] / total**2
        gap = scaled_gap(METRICS[self.name], values, baselines, scale)
        # The reference's rates are least sure where it has few rows.
        stretch = np.einsum("ij,ij->j", found, found / (shares + 1 / rows)).clip(1)
        return gap._replace(baseline_variance=gap.baseline_variance * doubt * stretch)

    def values(self, sums: Array, baselines: Array, rows: Callable[[], Stack[Any]]) -> Array:
        return self._estimated(sums[_WEIGHTS] / sums[_WEIGHTS].sum(axis=0), baselines)[0]

    def _histograms(self, stack: Stack[Any]) -> tuple[Array, Array]:
        if (key := (stack, self.edges.tobytes())) not in self._known:
            self._known[key] = _histograms(stack, self.edges, self.request.frequency_weights)
        return self._known[key]

    def _estimated(self, found: Array, baselines: Array) -> tuple[Array, Array | float]:
        """The metric of the cells' shares, and how many times the variance a label shift gives."""
        (_, shares, rates), doubt = _cells_of(baselines), 1.0
        if self.request.shift == "label":
            usual = (shares * rates).sum(axis=0)
            # The mean rate moves in step with the share of positives, by the part that it explains.
            explained = (shares * (rates - usual) ** 2).sum(axis=0) / (usual * (1 - usual))
            new = (usual + ((found * rates).sum(axis=0) - usual) / explained).clip(1e-6, 1 - 1e-6)
            odds, doubt = new / (1 - new) * (1 - usual) / usual, 1 / explained
            rates = rates * odds / (rates * odds + 1 - rates)
        if isinstance(self.metric, CountMetric):  # It needs only the two sides of the threshold.
            sides = slice(self.first_flagged, None), slice(self.first_flagged)
            tp, fn = (np.einsum("ij,ij->j", found[side], rates[side]) for side in sides)
            flagged, passed = (found[side].sum(axis=0) for side in sides)
            counts = Counts(tp, flagged - tp, passed - fn, fn)
            return self.metric.of_counts(self.arguments)(counts), doubt
        return self.metric.value(self._bins(found, rates), self.scoring, self.arguments), doubt

    def _bins(self, weights: Array, rates: Array) -> Bins:
        """A segment for each column of weights, with a bin for each cell."""
        cells, size = weights.shape
        by_class = np.empty((size, cells, 2))
        by_class[..., 1] = (positives := weights * rates).T
        by_class[..., 0] = (weights - positives).T
        table = Table(np.tile(self.scores.repeat(2), size).reshape(-1, 2), by_class.reshape(-1, 2))
        return Bins(table, 1, 0, True, False, offsets=np.arange(size + 1) * cells)

    def _fitted(self, sums: Array, rates: Array) -> Array:
        total = sums[_WEIGHTS].sum(axis=0)
        rows, shares = total**2 / sums[_SQUARES], sums[_WEIGHTS] / total
        bins = self._bins(shares * rows, rates)
        found = noise.of_bins(self.metric, [bins], self.scoring, self.arguments, None)
        return np.vstack([baseline_noise(METRICS[self.name], found), rows, shares, rates])
