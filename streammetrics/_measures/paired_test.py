"""DeLong's test of two ROC AUCs measured on the same rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._inputs.arrays import Array
from .._public import public
from .._sketch.bins import Bins, Ranking, running_total
from .._sketch.pairs import PairSummary
from .curves import roc_auc
from .intervals import Interval, normal_quantile, variance_of_mean

_LIKELY_DIFFERENCE = 0.02  # The anytime test is sharpest for about this. It is valid for any.


@public
class PairedTest(NamedTuple):
    """ROC AUC of a minus that of b, and the two-sided test that it is zero.

    Attributes:
        difference: The ROC AUC of model a minus that of model b.
        standard_error: DeLong's standard error of the difference.
        z: The difference in standard errors.
        p_value: The probability of a difference this large if the models were equally good.

    Examples:
        >>> pair = sm.PairedMetrics()
        >>> pair.update([1, 1, 1, 0, 0, 0], [9, 8, 7, 3, 2, 1], [9, 2, 7, 3, 8, 1])
        >>> test = pair.roc_auc_test()
        >>> round(test.difference, 3), test.p_value < 0.05
        (0.333, False)
    """

    difference: float
    standard_error: float
    z: float
    p_value: float

    @property
    def lower(self) -> float:
        """The lower end of the 95% confidence interval of the difference.

        Examples:
            >>> round(sm.PairedTest(0.05, 0.01, 5, 0).lower, 3)
            0.03
        """
        return self.confidence_interval().lower

    @property
    def upper(self) -> float:
        """The upper end of that interval.

        Examples:
            >>> round(sm.PairedTest(0.05, 0.01, 5, 0).upper, 3)
            0.07
        """
        return self.confidence_interval().upper

    def confidence_interval(self, level: float = 0.95) -> Interval:
        """An interval for the difference. It leaves out 0 just if `p_value` is below 1 - `level`.

        Args:
            level: The chance that it holds the true difference. After `anytime=True`, that is the
                chance that it does so at every look.

        Returns:
            The two ends.

        Examples:
            >>> [round(end, 3) for end in sm.PairedTest(0.05, 0.01, 5, 0).confidence_interval(0.5)]
            [0.043, 0.057]
        """
        reach = self._deviates(level) * self.standard_error
        return Interval(max(self.difference - reach, -1), min(self.difference + reach, 1))

    def _deviates(self, level: float) -> float:
        return normal_quantile(level)


class AnytimeTest(PairedTest):
    """A test that may be repeated as rows come in.

    It mixes the likelihood ratio of the difference over a normal prior. While the models are
    equally good, the chance that this ever reaches 1 / p is at most p, by Ville's inequality.
    """

    __slots__ = ()

    @classmethod
    def of(cls, difference: float, error: float) -> "AnytimeTest":
        z, news = difference / error, (_LIKELY_DIFFERENCE / error) ** 2
        log_ratio = (z * z * news / (1 + news) - math.log1p(news)) / 2
        return cls(difference, error, z, math.exp(-max(log_ratio, 0)))

    def _deviates(self, level: float) -> float:
        normal_quantile(level)  # to refuse a bad level
        news = (_LIKELY_DIFFERENCE / self.standard_error) ** 2
        return math.sqrt((1 + 1 / news) * (math.log1p(news) - 2 * math.log1p(-level)))


def roc_auc_test(
    a: Bins, b: Bins, summaries: Sequence[PairSummary], row_weights: Array, anytime: bool
) -> PairedTest:
    """`summaries` and `row_weights` are those of the negatives and of the positives."""
    difference = float(roc_auc(a) - roc_auc(b))
    if math.isnan(difference):
        return PairedTest(math.nan, math.nan, math.nan, math.nan)
    sides = (_gaps(a.estimate, b.estimate, summaries[side], bool(side)) for side in (0, 1))
    error = math.sqrt(
        sum(variance_of_mean(*gaps, w) for gaps, w in zip(sides, row_weights, strict=True))
    )
    if anytime:
        # The first few rows may show no noise by chance, so one of each class adds its own.
        steps = row_weights / a.table.totals()
        return AnytimeTest.of(difference, math.hypot(error, *steps))
    if error == 0:
        z = math.copysign(math.inf, difference) if difference else 0.0
    else:
        z = difference / error
    return PairedTest(difference, error, z, math.erfc(abs(z) / math.sqrt(2)))


def _gaps(a: Ranking, b: Ranking, summary: PairSummary, of_positives: bool) -> tuple[Array, Array]:
    """The gaps between the two placements of one class's rows, and their weights."""
    _, level, grid, sample = summary
    gaps, sample_gaps = (
        _placed(a, pairs.a, of_positives) - _placed(b, pairs.b, of_positives)
        for pairs in (grid, sample)
    )
    if not level:
        return gaps, grid.weights
    cells = grid.cells(level)
    order = cells.argsort()
    homes = order[cells[order].searchsorted(sample.cells(level))]
    sampled = np.bincount(homes, sample.weights, len(cells))
    rate = float(sample.cells(0)[-1]) / 2**64
    # A cell far heavier than its sampled pairs explain holds a repeated pair that was missed.
    # The rest of its weight goes to the mean placements there, which that pair dominates.
    expected = len(sample.a) * grid.weights / grid.weights.sum()
    hides_tie = sampled / rate < grid.weights * (1 - 3 / np.sqrt(expected))
    explained = np.where(hides_tie, sampled / rate, grid.weights * (sampled > 0))
    gaps[hides_tie] = _mean_placed(a, grid.a[hides_tie], level, of_positives)
    gaps[hides_tie] -= _mean_placed(b, grid.b[hides_tie], level, of_positives)
    weights = grid.weights - explained, sample.weights * (explained[homes] / sampled[homes])
    return np.concatenate([gaps, sample_gaps]), np.concatenate(weights)


def _placed(r: Ranking, scores: Array, of_positives: bool) -> Array:
    """The share of the other class above each score, which is spread evenly within a bin."""
    at = np.minimum(len(r.low) - np.searchsorted(r.low[::-1], scores, "right"), len(r.low) - 1)
    high, above = r.high[at], r.fp if of_positives else r.tp
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        depth = np.clip((high - scores) / (high - r.low[at]), 0, 1)
    depth[np.isnan(depth)] = 0.5
    return np.asarray((above[at] + depth * (above[at + 1] - above[at])) / above[-1])


def _mean_placed(r: Ranking, scores: Array, level: int, of_positives: bool) -> Array:
    """The mean placement of the class's rows whose scores share a cell's side with each score."""
    own = r.positives if of_positives else r.negatives
    sides = -_keys(scores, level)
    starts = np.searchsorted(-_keys(r.low, level), sides, "left")
    stops = np.searchsorted(-_keys(r.high, level), sides, "right")
    above = r.fp if of_positives else r.tp
    placements = (above[:-1] + above[1:]) / (2 * above[-1])
    weights, sums = running_total(own), running_total(own * placements)
    inside, means = weights[stops] - weights[starts], _placed(r, scores, of_positives)
    return np.asarray(np.divide(sums[stops] - sums[starts], inside, out=means, where=inside > 0))


def _keys(scores: Array, level: int) -> Array:
    keys = np.empty(len(scores), np.int64)
    _kernels.score_keys(np.ascontiguousarray(scores), level, keys)
    return keys
