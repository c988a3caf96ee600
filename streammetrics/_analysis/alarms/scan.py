"""Find the runs of panes that are worse than their baseline, beyond a tolerance and beyond chance.

Each run gives a likelihood ratio, mixed over the sizes that a change might have. In a healthy
stream its mean stays at 1 however often the growing run is looked at. The ratios of the runs that
end at a pane are summed, as in the Shiryaev-Roberts procedure. After n panes that sum has a mean of
n, so by Doob's inequality the chance that it has ever reached n / p is at most p.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._inputs.arrays import Array
from .baselines import MIN_PANES, Baselines
from .gauge import Gauge

_CHANGE = 1.75  # the likely size of a change, in standard errors of a pane
_RECOVERY = 7.0  # the log of the likelihood ratio that ends an alarm
_CLEARLY_BAD = 2.75  # the deviate at which the panes just before an alarm belong to it
_MIN_DOUBT = 0.25  # the share of the variance that may be spread, even if panes showed none
_MAX_EXPONENT, _MAX_GAP = 600, 1e100  # These keep all that follows finite.
_MAX_WIDENING = 3  # of the limit by that doubt, so that a collapse is never missed
# The gauge's sums are followed by the rows and their squares, which say how even a run's panes are.
_OWN, _ROWS, _SQUARES = slice(-2), -2, -1
_BLOCK = 1 << 20  # the numbers that are worked on at once


class Excess(NamedTuple):
    """How far some runs are beyond the tolerance."""

    size: Array
    variance: Array  # of the run alone
    jump: Array
    z: Array  # the normal deviate that is as unlikely, or 0 if there is no excess
    sampling: Array  # the run's sampling variance
    total: Array  # all the variance of its gap


class Episode(NamedTuple):
    """Places among the panes. `end` is the first that is well again, or the end of its group."""

    start: int
    raised: int
    end: int
    baseline: int
    sums: Array  # of its panes


class Scan(NamedTuple):
    """The panes of some groups, by group and then by time. Each array has an entry a pane."""

    gauge: Gauge
    tolerance: float
    baselines: Baselines
    readings: Array
    rows: Array
    groups: Array
    serving: Array  # the baseline of the runs that start here
    limits: Array  # of the evidence

    def episodes(self) -> Iterator[Episode]:
        """A group's baseline stays as it was when its first alarm began."""
        firsts = np.flatnonzero(np.diff(self.groups, prepend=-1))
        blocks = firsts * (len(self.readings) + len(self.baselines.fitted) + 32) // _BLOCK
        borders = [*firsts[np.flatnonzero(np.diff(blocks, prepend=-1))].tolist(), len(self.groups)]
        for first, stop in pairwise(borders):
            part = Scan(*self[:3], *(own[..., first:stop] for own in self[3:]))
            for start, raised, end, baseline, sums in part._episodes():
                yield Episode(first + start, first + raised, first + end, baseline, sums)

    def _episodes(self) -> Iterator[Episode]:
        evidence, lengths, sums = self._evidence()
        over = np.flatnonzero(evidence.sum(axis=0) >= self.limits)
        raises = over[np.diff(self.groups[over], prepend=-1) > 0]
        served = self.serving[raises + 1 - lengths[evidence[:, raises].argmax(axis=0)]]
        serving, spans = self.serving.copy(), []
        for raised, baseline in zip(raises.tolist(), served.tolist(), strict=True):
            first, stop = self.groups.searchsorted(self.groups[raised] + np.arange(2)).tolist()
            if serving[first] != baseline:  # The trouble may have begun in the baseline's panes.
                baseline = int(serving[self._start(sums, first, raised, baseline)])
            # No run may start among the panes that make up its baseline.
            first += int((serving[first:stop] == baseline).argmax())
            serving[first:stop] = baseline
            spans.append((first, raised, stop, baseline))
        if (serving != self.serving).any():
            evidence, _, sums = self._replace(serving=serving)._evidence()
        for first, raised, stop, baseline in spans:
            own = self.baselines.at(slice(baseline, baseline + 1))
            while raised < stop:
                start = self._start(sums, first, raised, baseline)
                first = start + self._length(sums[:, start:stop], raised + 1 - start, own, lengths)
                yield Episode(start, raised, first, baseline, sums[_OWN, start:first].sum(axis=1))
                fits = lengths[:, np.newaxis] <= np.arange(1, stop - first + 1)
                is_over = (evidence[:, first:stop] * fits).sum(axis=0) >= self.limits[first:stop]
                raised = first + int(np.append(is_over, True).argmax())

    def _evidence(self) -> tuple[Array, Array, Array]:
        """The ratio of each run by its length and last pane, those lengths, and the panes' sums.

        Long runs are tried at fewer lengths, each of which counts for those that it skips.
        """
        served, size = self.baselines.at(self.serving), len(self.groups)
        sums = np.vstack([self.gauge.sums(self.readings, served.fitted), self.rows, self.rows**2])
        place = np.arange(size) - (firsts := self.groups.searchsorted(self.groups))
        before = self.rows.cumsum() - self.rows
        # The usual size comes from earlier panes, so a pane that is still filling counts as such.
        usual = np.where(place > 0, (before - before[firsts]) / place, self.rows)
        evidence, lengths, length, step, run, piece = [], [], 1, 1, sums, sums
        while length <= place.max() + 1:
            starts = slice(size + 1 - length)
            excess = self._excess(run, served.at(starts))
            of_pane = excess.sampling * run[_ROWS] / usual[starts] + served.spread[starts]
            news = _CHANGE**2 * of_pane / excess.total
            exponent = np.minimum(excess.z**2 / 2 * news / (1 + news), _MAX_EXPONENT)
            ratios = np.zeros(size)
            counts = (excess.z > 0) & (place[length - 1 :] >= length - 1)
            ratios[length - 1 :] = np.where(counts, 2 * np.exp(exponent) / np.sqrt(1 + news), 0)
            evidence.append(step * ratios)
            lengths.append(length)
            if length == self.gauge.exact_lengths * step:
                piece, step = piece[:, :-step] + piece[:, step:], 2 * step
            run, length = run[:, :-step] + piece[:, length:], length + step
        return np.array(evidence), np.array(lengths), sums

    def _excess(self, sums: Array, baselines: Baselines) -> Excess:
        """By the likelihood-ratio test of two Poisson counts with the same gap, noise and skew."""
        gap = self.gauge.gap(sums[_OWN], baselines.fitted)
        size = np.minimum(gap.size, _MAX_GAP) - baselines.usual_gap - self.tolerance
        sampling = gap.variance + gap.jump * self.tolerance
        between = (
            baselines.spread * sums[_SQUARES] / sums[_ROWS] ** 2,
            baselines.spread / baselines.worth,
        )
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
        z = np.sqrt(np.fmax(square, 0))
        return Excess(size, variance, jump, z, sampling, variance + shared)

    def _start(self, sums: Array, first: int, last: int, baseline: int) -> int:
        """Where the strongest run that ends at `last` starts, or a milder one that led up to it."""
        own, start, needed = self.baselines.at(slice(baseline, baseline + 1)), last + 1, 0.0
        while start > first:
            z = self._excess(sums[:, first:start][:, ::-1].cumsum(axis=1), own).z
            if z.max() < needed:
                break
            start, needed = start - 1 - int(z.argmax()), _CLEARLY_BAD
        return start

    def _length(self, sums: Array, known: int, baseline: Baselines, lengths: Array) -> int:
        """How many of these panes are bad, given that the first `known` are.

        An alarm ends with the first run that is not clearly bad, and is far likelier to be within
        the tolerance than to be as bad as the panes before it. It must also have half as many rows
        as one of those.
        """
        totals, size = sums.cumsum(axis=1), len(sums[0])
        first = known
        while first < size:
            lasts = np.arange(first, first := min(first + max(first - known, 16), size))
            last = lasts.repeat(len(lengths))
            start = last + 1 - np.tile(lengths, len(lasts))
            last, start = last[start >= known], start[start >= known]
            earlier = totals[:, start - 1]
            run = totals[:, last] - earlier
            before, after = self._excess(earlier, baseline), self._excess(run, baseline)
            # The panes that raised an alarm tend to look worse than they are.
            level = np.fmax(before.size - 1.5 * np.sqrt(before.variance), 0.5 * np.abs(before.size))
            ratio = level * (level / 2 - after.size) / (after.variance + after.jump * level)
            is_ample = 2 * run[_ROWS] >= earlier[_ROWS] / start
            if (found := np.flatnonzero((ratio >= _RECOVERY) & (after.z < 1) & is_ample)).size:
                found = found[last[found] == last[found[0]]]
                return int(start[found[ratio[found].argmax()]])
        return size
