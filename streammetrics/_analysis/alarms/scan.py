"""Find the runs of panes that are worse than their baseline, beyond a tolerance and beyond chance.

Each run gives a likelihood ratio, mixed over the sizes that a change might have. In a healthy
stream its mean stays at 1 however often the growing run is looked at. The ratios of the runs that
end at a pane are summed, as in the Shiryaev-Roberts procedure. After n panes that sum has a mean of
n, so by Doob's inequality the chance that it has ever reached n / p is at most p.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Generic, NamedTuple

import numpy as np

from ..._inputs.arrays import Array
from .baselines import MIN_PANES, Baselines
from .gauge import Gauge, OfBaseline, OfRun, OfSlot, at, each

_CHANGE = 1.75  # the likely size of a change, in standard errors of a pane
_RECOVERY = 7.0  # the log of the likelihood ratio that ends an alarm
_NOT_YET = 3.0  # the log of the likelihood ratio that dates an alarm later
_CLEARLY_BAD = 2.75  # the deviate at which the panes just before an alarm belong to it
_MIN_DOUBT = 0.25  # the share of the variance that may be spread, even if panes showed none
_MAX_EXPONENT, _MAX_GAP = 600, 1e100  # These keep all that follows finite.
_MAX_WIDENING = 3  # of the limit by that doubt, so that a collapse is never missed
_USUAL, _FREEDOM = 2, 2.5  # the deviate at which a pane's heavy tail begins, and its degrees
_BLOCK = 16_384  # about so many panes are worked on at once


class PaneSeries(NamedTuple, Generic[OfSlot]):
    """The panes of some groups, by group and then by time."""

    readings: OfSlot
    rows: Array
    groups: Array
    serving: Array  # the baseline of the runs that start here
    limits: Array  # of the evidence


class Runs(NamedTuple, Generic[OfRun]):
    """Sums over some runs of panes."""

    sums: OfRun
    rows: Array
    squares: Array  # of the panes' rows, which say how even the panes are
    outlying: Array  # the panes' rows, times the part of their excess that heavy tails explain


class Excess(NamedTuple):
    """How far some runs are beyond the tolerance."""

    size: Array
    variance: Array  # of the run alone
    jump: Array
    z: Array  # the normal deviate that is as unlikely, or 0 if there is no excess
    sampling: Array  # the run's sampling variance
    total: Array  # all the variance of its gap


class Episode(NamedTuple, Generic[OfRun]):
    """Places among the panes. `end` is the first that is well again, or the end of its group."""

    start: int
    raised: int
    end: int
    baseline: int
    sums: OfRun  # of its panes


class Scan(NamedTuple, Generic[OfSlot, OfRun, OfBaseline]):
    """The search for one metric's alarms."""

    gauge: Gauge[OfSlot, OfRun, OfBaseline]
    tolerance: float
    baselines: Baselines[OfBaseline]

    def episodes(self, panes: PaneSeries[OfSlot]) -> Iterator[Episode[OfRun]]:
        """A group's baseline stays as it was when its first alarm began."""
        firsts = np.flatnonzero(np.diff(panes.groups, prepend=-1))
        borders = firsts[np.diff(firsts // _BLOCK, prepend=-1) > 0].tolist()
        for first, stop in pairwise([*borders, len(panes.groups)]):
            for start, raised, end, baseline, sums in self._episodes(at(panes, slice(first, stop))):
                yield Episode(first + start, first + raised, first + end, baseline, sums)

    def _episodes(self, panes: PaneSeries[OfSlot]) -> Iterator[Episode[OfRun]]:
        evidence, lengths, alone = self._evidence(panes)
        over = np.flatnonzero(evidence.sum(axis=0) >= panes.limits)
        raises = over[np.diff(panes.groups[over], prepend=-1) > 0]
        served = panes.serving[raises + 1 - lengths[evidence[:, raises].argmax(axis=0)]]
        serving, spans = panes.serving.copy(), []
        for raised, baseline in zip(raises.tolist(), served.tolist(), strict=True):
            first, stop = panes.groups.searchsorted(panes.groups[raised] + np.arange(2)).tolist()
            if serving[first] != baseline:  # The trouble may have begun in the baseline's panes.
                baseline = int(serving[self._start(alone, first, raised, self._one(baseline))])
            # No run may start among the panes that make up its baseline.
            first += int((serving[first:stop] == baseline).argmax())
            serving[first:stop] = baseline
            spans.append((first, raised, stop, baseline))
        if (serving != panes.serving).any():
            evidence, _, alone = self._evidence(panes._replace(serving=serving))
        for first, raised, stop, baseline in spans:
            own = self._one(baseline)
            while raised < stop:
                start = self._start(alone, first, raised, own)
                totals = _running(alone, slice(start, stop))
                first = start + self._length(totals, raised + 1 - start, own, lengths)
                sums = at(totals.sums, np.array([first - start - 1]))
                yield Episode(start, raised, first, baseline, sums)
                fits = lengths[:, np.newaxis] <= np.arange(1, stop - first + 1)
                is_over = (evidence[:, first:stop] * fits).sum(axis=0) >= panes.limits[first:stop]
                raised = first + int(np.append(is_over, True).argmax())

    def _one(self, baseline: int) -> Baselines[OfBaseline]:
        return at(self.baselines, slice(baseline, baseline + 1))

    def _evidence(self, panes: PaneSeries[OfSlot]) -> tuple[Array, Array, Runs[OfRun]]:
        """The ratio of each run by its length and last pane, those lengths, and each pane alone.

        Long runs are tried at fewer lengths, each of which counts for those that it skips.
        """
        served, size = at(self.baselines, panes.serving), len(panes.groups)
        sums = self.gauge.sums(panes.readings, served.fit)
        alone = Runs(sums, panes.rows, panes.rows**2, np.zeros(size))
        place = np.arange(size) - (firsts := panes.groups.searchsorted(panes.groups))
        before = panes.rows.cumsum() - panes.rows
        # The usual size comes from earlier panes, so a pane that is still filling counts as such.
        usual = np.where(place > 0, (before - before[firsts]) / place, panes.rows)
        evidence, lengths, length, step = [], [], 1, 1
        runs = pieces = alone
        if served.spread.any():
            runs = pieces = alone._replace(outlying=panes.rows * self._outlying(alone, served))
        while length <= place.max() + 1:
            starts = slice(size + 1 - length)
            excess = self._excess(runs, at(served, starts))
            of_pane = excess.sampling * runs.rows / usual[starts] + served.spread[starts]
            news = _CHANGE**2 * of_pane / excess.total
            exponent = np.minimum(excess.z**2 / 2 * news / (1 + news), _MAX_EXPONENT)
            ratios = np.zeros(size)
            counts = (excess.z > 0) & (place[length - 1 :] >= length - 1)
            ratios[length - 1 :] = np.where(counts, 2 * np.exp(exponent) / np.sqrt(1 + news), 0)
            evidence.append(step * ratios)
            lengths.append(length)
            if length == self.gauge.exact_lengths * step:
                pieces, step = _extended(pieces, step, pieces, step), 2 * step
            runs, length = _extended(runs, length, pieces, step), length + step
        return np.array(evidence), np.array(lengths), alone

    def _outlying(self, alone: Runs[OfRun], baselines: Baselines[OfBaseline]) -> Array:
        """The part of each pane's excess that is no evidence, since healthy days can be very odd.

        Past a usual deviate, the variation between panes is taken to have Student's tails. It is
        done for each pane, because one odd pane would also make the runs around it look bad.
        """
        excess = self._excess(alone, baselines)
        lacking = 1 / _FREEDOM - 1 / (baselines.panes - 1)  # Few panes give such tails already.
        beyond, tails = excess.z**2 - _USUAL**2, lacking * baselines.spread / excess.total
        kept = np.sqrt(_USUAL**2 + np.log1p(beyond * tails) / tails) / excess.z
        is_odd = (beyond > 0) & (excess.size < self.gauge.collapse * np.sqrt(excess.total))
        return np.where(is_odd & (tails > 0), excess.size * (1 - kept), 0)

    def _excess(self, runs: Runs[OfRun], baselines: Baselines[OfBaseline]) -> Excess:
        """By the likelihood-ratio test of two Poisson counts with the same gap, noise and skew."""
        gap = self.gauge.gap(runs.sums, baselines.fit)
        size = np.minimum(gap.size, _MAX_GAP) - baselines.usual_gap - self.tolerance
        sampling = gap.variance + gap.jump * self.tolerance
        between = baselines.spread * runs.squares / runs.rows**2, baselines.spread / baselines.worth
        variance, shared = sampling + between[0], gap.baseline_variance + between[1]
        jump = np.maximum(gap.jump * sampling / variance, 1e-4 * np.sqrt(variance))
        rise, odds = np.maximum(jump * size / variance, 0), shared / variance
        pooled = np.log1p(rise * odds / (1 + odds))
        deviance = (1 + rise) * (np.log1p(rise) - pooled) - pooled / odds
        # A spread that few panes showed may be far too low, which gives Student's tails.
        doubt = np.fmax(sum(between) / (variance + shared), _MIN_DOUBT) / (baselines.panes - 1)
        doubt = np.where(baselines.panes >= MIN_PANES, doubt, 1e-9)
        square = 2 * variance / jump**2 * deviance
        square = np.maximum(np.log1p(square * doubt) / doubt, square / _MAX_WIDENING**2)
        z = np.sqrt(np.fmax(square, 0)) * np.fmax(1 - runs.outlying / runs.rows / size, 0)
        return Excess(size, variance, jump, z, sampling, variance + shared)

    def _start(
        self, alone: Runs[OfRun], first: int, last: int, baseline: Baselines[OfBaseline]
    ) -> int:
        """Where the strongest run that ends at `last` starts, or a milder one that led up to it."""
        start, needed = last + 1, 0.0
        while start > first:
            backwards = slice(start - 1, first - 1 if first else None, -1)
            z = self._excess(_running(alone, backwards), baseline).z
            if z.max() < needed:
                break
            start -= 1 + int(z.argmax())
            if not needed:
                start += self._well_panes(_running(alone, slice(start, last + 1)), baseline)
            needed = _CLEARLY_BAD
        return start

    def _well_panes(self, totals: Runs[OfRun], baseline: Baselines[OfBaseline]) -> int:
        """How many of a run's first panes are far likelier to be well than as bad as the run.

        They hardly dilute a run whose bad panes hold most of the rows that decide its metric.
        """
        heads = self._excess(totals, baseline)
        ratios = np.where(heads.z < _CLEARLY_BAD, _wellness(heads, heads.size[-1]), 0)[:-1]
        return 1 + int(np.nanargmax(ratios)) if (ratios >= _NOT_YET).any() else 0

    def _length(
        self, totals: Runs[OfRun], known: int, baseline: Baselines[OfBaseline], lengths: Array
    ) -> int:
        """How many panes are bad, from their running totals, given that the first `known` are.

        An alarm ends with the first run that is not clearly bad, and is far likelier to be within
        the tolerance than to be as bad as the panes before it. It must also have half as many rows
        as one of those.
        """
        first, size = known, len(totals.rows)
        while first < size:
            lasts = np.arange(first, first := min(first + max(first - known, 16), size))
            last = lasts.repeat(len(lengths))
            start = last + 1 - np.tile(lengths, len(lasts))
            last, start = last[start >= known], start[start >= known]
            earlier = at(totals, start - 1)
            runs = each(np.subtract, at(totals, last), earlier)
            before, after = self._excess(earlier, baseline), self._excess(runs, baseline)
            # The panes that raised an alarm tend to look worse than they are.
            level = np.fmax(before.size - 1.5 * np.sqrt(before.variance), 0.5 * np.abs(before.size))
            ratio = _wellness(after, level)
            is_ample = 2 * runs.rows >= earlier.rows / start
            is_ample &= self.gauge.can_end(earlier.sums, runs.sums, baseline.fit, self.tolerance)
            if (found := np.flatnonzero((ratio >= _RECOVERY) & (after.z < 1) & is_ample)).size:
                found = found[last[found] == last[found[0]]]
                return int(start[found[ratio[found].argmax()]])
        return size


def _wellness(runs: Excess, level: Array) -> Array:
    """The log of how much likelier runs are to be within the tolerance than so far beyond it."""
    return np.asarray(level * (level / 2 - runs.size) / (runs.variance + runs.jump * level))


def _running(alone: Runs[OfRun], panes: slice) -> Runs[OfRun]:
    """The runs from the first of some panes up to each."""
    return each(lambda own: own[..., panes].cumsum(axis=-1), alone)


def _extended(runs: Runs[OfRun], length: int, pieces: Runs[OfRun], step: int) -> Runs[OfRun]:
    """Each run of `length` panes, with the piece of `step` panes that follows it."""
    return each(lambda run, piece: run[..., :-step] + piece[..., length:], runs, pieces)
