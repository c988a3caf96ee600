"""The labels that some scores will probably get, and how far a metric of them can be off."""

import math
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._measures.bootstrap import tiled
from .._measures.confusion import shifted
from .._measures.intervals import UNDEFINED, Interval, normal_quantile
from .._measures.metric import Arguments, Metric, ScoreMetric
from .._measures.scoring import Scoring
from .._sketch.bins import Bins, cut_for, running_total
from .._sketch.table import BinTable
from .isotonic import IsotonicMap, RowWeights, middles

_QUANTILES = np.arange(24) / 24  # More runs do not change the spread of a metric.
_DRAWS = 50


class _Noise(NamedTuple):
    """How the positives' weight in each run of bins can differ from what is expected."""

    runs: BinTable  # as expected
    probes: Bins  # the runs as expected, then with more positives in each in turn, then with fewer
    rises: Array
    falls: Array
    bias: Array  # what the map's residuals add to each run
    effects: (
        Array  # of one standard error, by run and source: first each run's labels, then the fit
    )
    skewness: Array  # of each source


class ExpectedLabels:
    """The bins of some scores, each spread over the two classes by a reference's map."""

    def __init__(
        self, fit: IsotonicMap, bins: Bins, row_weights: RowWeights, has_label_shift: bool
    ) -> None:
        table = bins.likeliest().table
        self._fit, self._row_weights, self._has_label_shift = fit, row_weights, has_label_shift
        self._scores = scores = middles(table)
        self._weights = weights = table.weights[:, 0] + table.weights[:, 1]
        self._noises: dict[float, _Noise] = {}
        rates = fit.rates(scores)
        self._odds, total, inside = 1.0, float(weights.sum()) or math.nan, fit.inside(scores)
        if has_label_shift and table.size:
            floor = 0.5 / (total / row_weights.positive + 1)
            self._odds = _likeliest_odds(rates, weights / total, fit.prevalence, floor)
            rates = shifted(rates, self._odds)
        spread = BinTable(table.ranges, by_class(weights, weights * rates))
        self.bins = Bins(spread, bins.rows, 0, True, False, bins.out_of_range, bins.is_float32)
        self.prevalence = float(weights @ rates) / total
        outside = weights[: inside.start].sum() + weights[inside.stop :].sum()
        self.outside_share = float(outside) / total

    def interval(
        self, metric: Metric, scoring: Scoring, arguments: Arguments, value: float, level: float
    ) -> Interval:
        """Where the real metric will lie, by the delta method with terms for bias and skewness.

        The gradient comes from the metric's own function, so that any metric has an interval.
        """
        z = normal_quantile(level)
        is_threshold = isinstance(metric, ScoreMetric) and metric.is_threshold
        if math.isnan(value) or not self.bins.rows or is_threshold:
            return UNDEFINED
        threshold = scoring.threshold(arguments.get("threshold"))
        if threshold not in self._noises:
            self._noises[threshold] = self._noise(threshold)
        noise = self._noises[threshold]
        probed = metric.value(noise.probes, scoring, arguments)
        (up, down), spans = (probed[1:] - probed[0]).reshape(2, -1), noise.rises + noise.falls
        gradient, curvature = (up - down) / spans, (up * noise.falls + down * noise.rises) / spans
        effects = gradient @ noise.effects
        squares = effects * effects
        error = math.sqrt(squares.sum())
        middle = value + float(gradient @ noise.bias + curvature.sum())
        # Cornish and Fisher's term only widens, since skewness is no assurance of a short tail.
        lean = float((squares * effects) @ noise.skewness) / (error * error or 1) * (z * z - 1) / 6
        lower, upper = middle - z * error + min(lean, 0), middle + z * error + max(lean, 0)
        if isinstance(metric, ScoreMetric) and metric.rises_with_noise:
            # The fit's errors have raised the estimate, and the labels' rise is less sure than
            # curvature has it.
            noisier = metric.value(self._with_fit_errors(noise), scoring, arguments).mean()
            lower -= max(float(noisier - probed[0]), 0) + max(float(curvature.sum()), 0) / 4
        return Interval(max(min(lower, value), metric.floor), min(max(upper, value), metric.cap))

    def _noise(self, threshold: float) -> _Noise:
        fit, scores, weights, bins = self._fit, self._scores, self._weights, self.bins
        smoothed, cut = fit.smoothed_rates(scores), cut_for(threshold, bool(bins.is_float32))
        rates = shifted(smoothed, self._odds) if self._has_label_shift else smoothed
        parts = np.array([weights * (1 - rates), weights * rates, weights * rates * (1 - rates)])
        starts, medians = _runs(parts, int(scores.searchsorted(cut)))
        negatives, positives, variances = np.add.reduceat(parts, starts, axis=1)
        size, totals = len(starts), negatives + positives
        row_weights = self._row_weights.at(positives / totals)
        errors = np.sqrt(variances * row_weights)

        runs = np.arange(size).repeat(np.diff(starts, append=len(scores)))
        slopes = parts[2] / (smoothed * (1 - smoothed))  # of the positives against the map's rate

        def by_run(columns: Array, terms: Array, width: int) -> Array:
            return np.bincount(runs * width + columns, terms, size * width).reshape(size, width)

        cells, (gaps, gap_errors) = fit.cells(cut), fit.gaps(scores, weights)
        by_cell = by_run(cells.edges.searchsorted(scores, "right"), slopes, len(cells.shares))
        # A gap counts as two if it spans the threshold, or the errors of its sides would cancel.
        others = by_run(2 * gaps + (scores >= cut), slopes * gap_errors, 2 * gaps[-1] + 2)
        if self._has_label_shift:
            by_cell, others = self._with_new_odds(by_cell, others, cells.shares, rates, variances)
        effects = np.hstack([np.diag(errors), by_cell * cells.errors, others])
        label_skewness = (negatives - positives) / totals * row_weights / errors
        skewness = np.concatenate([label_skewness, cells.skewness, np.zeros(others.shape[1])])

        # Smoothing adds to a rare class, which flattens a gradient, so the probes undo some of it.
        expected = np.add.reduceat(bins.table.weights[:, 1], starts)
        expected = expected.clip(positives / 2, totals - negatives / 2)
        # A rise and a fall have the labels' variance between them, and leave some of each class.
        max_rises, max_falls = 0.99 * (totals - expected), 0.99 * expected
        rises = np.minimum(errors**2 / np.minimum(errors, max_falls), max_rises)
        falls = np.minimum(errors**2 / rises, max_falls)
        table = BinTable(bins.table.ranges[medians], by_class(totals, expected))
        probes = self._moved(table, np.vstack([np.zeros(size), np.diag(rises), np.diag(-falls)]))
        return _Noise(table, probes, rises, falls, by_cell @ cells.residuals, effects, skewness)

    def _moved(self, runs: BinTable, moves: Array) -> Bins:
        """A sketch for each row of moves: the weight that turns positive in each run."""
        bins, weights = self.bins, runs.weights + moves[..., np.newaxis] * [-1, 1]
        return tiled(runs.ranges, weights, bins.rows, True, bins.out_of_range, bins.is_float32)

    def _with_fit_errors(self, noise: _Noise) -> Bins:
        """The runs with errors like those of the fit, each of them also reversed."""
        effects, (negatives, positives) = noise.effects[:, noise.runs.size :], noise.runs.weights.T
        errors = np.random.default_rng(0).standard_normal((_DRAWS, effects.shape[1])) @ effects.T
        moves = np.vstack([errors, -errors]).clip(-0.99 * positives, 0.99 * negatives)
        return self._moved(noise.runs, moves)

    def _with_new_odds(
        self, cells: Array, others: Array, shares: Array, rates: Array, variance: Array
    ) -> tuple[Array, Array]:
        """Add what each source does through the odds, and the noise of fitting those to scores."""
        fit, total = self._fit, self._weights.sum()
        new, old = self._weights @ rates / total, fit.prevalence
        information = max(self._weights @ (rates - new) ** 2, 1e-12 * total)
        pull = total * new * (1 - new) / (old * (1 - old))  # of the reference's prevalence
        own = math.sqrt(information * self._row_weights.at(new)), pull * fit.prevalence_error
        response = variance[:, np.newaxis] / information
        cells = cells + response * (cells.sum(axis=0) - pull * shares)
        return cells, np.hstack([others + response * others.sum(axis=0), response * own])


def _runs(parts: Array, cut: int) -> tuple[Array, Array]:
    """The first and the middle bin of runs that are short wherever any of the parts is dense.

    A heavy bin is a run alone, and no run spans the cut.
    """
    shares = (parts / parts.sum(axis=1, keepdims=True)).mean(axis=0)
    below, heavy = running_total(shares), np.flatnonzero(shares > _QUANTILES[1])
    ends = np.unique(np.concatenate([below.searchsorted(_QUANTILES), heavy, [cut, len(shares)]]))
    medians = below.searchsorted((below[ends[:-1]] + below[ends[1:]]) / 2) - 1
    return ends[:-1], np.maximum(medians, ends[:-1])


def by_class(weights: Array, positives: Array) -> Array:
    return np.stack([weights - positives, positives], axis=-1)


def _likeliest_odds(rates: Array, shares: Array, old: float, floor: float) -> float:
    """The factor on the odds at which EM would end, found by Newton's method within a bracket."""
    low, high, new = min(floor, old), max(1 - floor, old), old
    for _ in range(60):
        odds = new / (1 - new) * (1 - old) / old
        deviations = shifted(rates, odds) - new
        excess, information = float(shares @ deviations), float(shares @ deviations**2)
        if abs(excess) <= 1e-10 * new * (1 - new):
            break
        low, high = (new, high) if excess > 0 else (low, new)
        new += new * (1 - new) * excess / information
        if not low < new < high:
            new = (low + high) / 2
    return odds
