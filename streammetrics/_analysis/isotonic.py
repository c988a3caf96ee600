"""What a labelled reference says about the share of positives at each score, and how surely."""

from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._metrics.binary_state import BinaryState
from .._sketch.table import BinTable

_MAX_SCORE = 1e300  # Infinite logits are held to this, so that differences stay finite.
FLOAT32_ROUNDING = 2.0**-23

# Cells hold the rows between these quantiles, and so are finer towards both ends.
_CELL_QUANTILES = 1 / (1 + np.exp(np.arange(15, -15.1, -0.3)))
_END_CELL_ROWS = 4
_WIDE_GAP = 0.02  # of the current rows; the errors of narrower gaps cancel out


class RowWeights(NamedTuple):
    """The weight that stands for one independent row of each class."""

    negative: float
    positive: float

    @classmethod
    def of(cls, state: BinaryState, frequency_weights: bool) -> "RowWeights":
        return cls(*state.row_weights(frequency_weights).tolist())

    def at(self, rates: Array) -> Array:
        """The weight of a row, as far as the noise of a rate goes. The rarer class decides it."""
        return self.positive + (self.negative - self.positive) * rates


def ends(table: BinTable) -> Array:
    return table.ranges.clip(-_MAX_SCORE, _MAX_SCORE).T


def middles(table: BinTable) -> Array:
    low, high = ends(table)
    return np.asarray((low + high) / 2)


def _smoothed(rates: Array, rows: Array) -> Array:
    """Laplace's estimate: the rates with one more row of each class."""
    return np.asarray((rates * rows + 1) / (rows + 2)).clip(1e-12, 1 - 1e-12)


class ScoreRanges(NamedTuple):
    """Ranges of scores, and the error of a map's mean rate in each.

    Unlike its blocks they are chosen without the labels, so their errors are independent.
    """

    edges: Array
    shares: Array  # of the reference's weight
    residuals: Array  # the rate seen, less that fitted: pooling flatters a ranking
    errors: Array
    skewness: Array


class IsotonicMap:
    """The rising rate that fits a reference best: level within a block, straight between two."""

    def __init__(self, table: BinTable, row_weights: RowWeights) -> None:
        starts, pooled = np.empty(table.size, np.int64), np.empty((table.size, 2))
        blocks = _kernels.pool_violators(table.weights, starts, pooled)
        bounds, (negatives, positives) = np.append(starts[:blocks], table.size), pooled[:blocks].T
        self._weights, self._row_weights, self._scores = table.weights, row_weights, middles(table)
        self._cells: dict[float, ScoreRanges] = {}
        self._knots = self._scores[np.stack([bounds[:-1], bounds[1:] - 1], axis=1).ravel()]
        self._block_rates = rates = positives / (totals := negatives + positives)
        self.prevalence = float(positives.sum() / totals.sum())
        # The part of its error that comes from which scores were drawn, and not from their labels.
        noise = pooled[:blocks] @ row_weights / totals.sum() * (rates - self.prevalence) ** 2
        self.prevalence_error = float(np.sqrt(noise.sum() / totals.sum()))
        self._block_smoothed = _smoothed(rates, totals / row_weights.at(rates))
        # A score that was rounded to float32 on one side only still meets its bin.
        both = ends(table)
        self._lows, self._highs = both + np.abs(both) * [[-FLOAT32_ROUNDING], [FLOAT32_ROUNDING]]

    def rates(self, scores: Array) -> Array:
        return np.asarray(np.interp(scores, self._knots, self._block_rates.repeat(2)))

    def smoothed_rates(self, scores: Array) -> Array:
        """The rates that noise is judged by. Few rows, or rows of one class, give no certainty."""
        return np.asarray(np.interp(scores, self._knots, self._block_smoothed.repeat(2)))

    def inside(self, scores: Array) -> slice:
        """Which of these ascending scores lie within the reference's range."""
        lowest, highest = self._lows[0], self._highs[-1]
        return slice(scores.searchsorted(lowest), scores.searchsorted(highest, "right"))

    def gaps(self, scores: Array, weights: Array) -> tuple[Array, Array]:
        """Number the stretches that hold many of these rows but none of the reference's.

        Return each score's number, and the error of its rate, which is 0 elsewhere. The nearest
        blocks may be small, so the rate can be anywhere between those of the next ones, and
        beyond an end of the range it can reach 0 or 1.
        """
        above, inside = self._highs[:-1].searchsorted(scores), self.inside(scores)
        is_in_gap = scores < self._lows[above]
        gaps = np.cumsum(np.diff(above, prepend=above[0]) > 0)
        is_wide = np.bincount(gaps, weights * is_in_gap) > _WIDE_GAP * weights.sum()
        levels = np.concatenate([[0, 0], self._block_smoothed, [1, 1]])
        spans = np.abs(levels[3:] - levels[:-3])[self._knots[1::2].searchsorted(scores)]
        numbers, errors = is_wide.cumsum()[gaps] + 1, spans / 4 * (is_in_gap & is_wide[gaps])
        numbers[: inside.start], errors[: inside.start] = 0, levels[3] / 2
        numbers[inside.stop :], errors[inside.stop :] = numbers[-1] + 1, (1 - levels[-4]) / 2
        return numbers, errors

    def cells(self, cut: float) -> ScoreRanges:
        """Cells that do not span a threshold. They are kept, since many parts share a map."""
        if cut in self._cells:
            return self._cells[cut]
        scores, units, (negatives, positives) = self._scores, self._row_weights, self._weights.T
        counts = negatives / units.negative + positives / units.positive
        rows, weights, rates = counts.sum(), negatives + positives, self.smoothed_rates(scores)
        quantiles = _CELL_QUANTILES[np.abs(_CELL_QUANTILES - 0.5) <= 0.5 - _END_CELL_ROWS / rows]
        starts = (counts.cumsum() - counts / 2).searchsorted(quantiles * rows)
        starts = np.unique(np.append(starts, [0, int(scores.searchsorted(cut))]) % len(scores))
        below, above = scores[starts[1:] - 1], scores[starts[1:]]
        edges = np.where((below < cut) & (cut <= above), cut, (below + above) / 2)

        # Where classes weigh differently, a cell's own weight depends on its labels, and would
        # bias a mean. So means are over the weight that its rows would usually have.
        usual = counts / ((1 - rates) / units.negative + rates / units.positive)
        terms = [usual * rates, positives - weights * self.rates(scores)]
        usual = np.add.reduceat(usual, starts)
        rates, residuals = np.add.reduceat(terms, starts, axis=1) / usual
        rows = usual / units.at(rates)
        errors = np.sqrt(rates * (1 - rates) / rows)
        skewness = (1 - 2 * rates) / (rows * errors)
        found = ScoreRanges(edges, usual / usual.sum(), residuals, errors, skewness)
        return self._cells.setdefault(cut, found)
