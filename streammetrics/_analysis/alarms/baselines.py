"""What each pane is compared with: a reference, or else the earlier panes of its own group."""

from collections.abc import Iterator
from typing import Generic, NamedTuple

import numpy as np

from ..._compose.clock import NO_PANE
from ..._inputs.arrays import Array
from .gauge import Gauge, OfBaseline, OfRun, OfSlot, at
from .history import History

MIN_PANES = 4  # before a group's own panes serve; fewer say too little of how panes vary
# A baseline with this much stops growing. More would add little, and would follow a slow decline.
_AMPLE_PANES, _AMPLE_ROWS = 128, 50_000
_MIN_EFFECTIVE_ROWS = 3  # of a pane with ten times as many rows, or it is left out


class Baselines(NamedTuple, Generic[OfBaseline]):
    """What runs are compared with."""

    fit: OfBaseline
    spread: Array  # the variance between its panes beyond sampling noise
    panes: Array  # how many showed that
    worth: Array  # how many such panes it amounts to
    usual_gap: Array  # of a pane, where the gap is a distance

    @classmethod
    def of(
        cls,
        gauge: Gauge[OfSlot, OfRun, OfBaseline],
        fit: OfBaseline,
        readings: OfSlot,
        owners: Array,
    ) -> "Baselines[OfBaseline]":
        """With the DerSimonian-Laird spread of some panes, each of which is part of its owner."""
        served = at(fit, owners)
        gap = gauge.gap(gauge.sums(readings, served), served)
        is_known = np.isfinite(gap.size + gap.variance) & (gap.variance > 0)
        owners, gaps, weights = owners[is_known], gap.size[is_known], 1 / gap.variance[is_known]

        def total(terms: Array | None) -> Array:
            return np.bincount(owners, terms, len(fit.value))

        panes, weight = total(None), total(weights)
        mean = np.nan_to_num(total(weights * gaps) / weight)
        excess = total(weights * (gaps - mean[owners]) ** 2) - (panes - 1)
        spread = np.where(panes > 1, np.fmax(excess / (weight - total(weights**2) / weight), 0), 0)
        worth = np.fmax(panes**2 / weight / total(gap.baseline_variance[is_known]), 1)
        usual = mean.clip(0) * gauge.is_distance  # A distance folds its spread into its mean.
        return cls(fit, spread + usual**2, panes, worth, usual)


def read_sound(history: History, gauge: Gauge[OfSlot, OfRun, OfBaseline]) -> tuple[History, OfSlot]:
    """The readings, without any slot in which a stray weight outweighs all the other rows.

    Such a row cannot be taken out, and would be all that a run or a baseline with it shows.
    """
    readings, rows = gauge.read(history.stack), history.stack.row_counts()[0]
    is_swamped = gauge.effective_rows(readings) < np.minimum(rows / 10, _MIN_EFFECTIVE_ROWS)
    if not is_swamped.any():
        return history, readings
    slots = np.flatnonzero(~is_swamped)
    return history.only(slots), at(readings, slots)


def of_reference(
    reference: History, gauge: Gauge[OfSlot, OfRun, OfBaseline]
) -> Baselines[OfBaseline]:
    """A baseline for each of the reference's groups."""
    if (reference.panes == NO_PANE).all():
        readings = gauge.read(reference.blank.stack())
    else:
        reference, readings = read_sound(reference, gauge)
    slots = np.flatnonzero(reference.panes != NO_PANE)
    fit = gauge.fit_reference(reference.totals)
    return Baselines.of(gauge, fit, at(readings, slots), reference.groups[slots])


def of_earlier_panes(
    history: History,
    gauge: Gauge[OfSlot, OfRun, OfBaseline],
    readings: OfSlot,
    is_wanted: Array,
    is_short: bool,
) -> Iterator[tuple[Baselines[OfBaseline], Array]]:
    """Baselines of ever more panes, and which of them can serve each slot, or -1.

    They include the rows that have left the window. If it `is_short`, those first serve alone.
    """
    groups, is_pane, empty = history.groups, history.panes != NO_PANE, history.blank.stack()
    firsts = groups.searchsorted(groups)
    place = np.arange(len(groups)) - firsts - ~is_pane[firsts]
    stack, owners = empty, np.empty(0, np.int64)
    taken, count = -1, 0 if is_short else MIN_PANES
    while (is_next := is_wanted & (place == count)).any():
        number = np.full(len(history.keys), -1, np.int32)
        number[groups[is_next]] = np.arange(size := int(is_next.sum()))
        targets = np.where(place < count, number[groups], -1)
        added = history.stack, np.where(place >= taken, targets, -1)
        stack, owners = empty.merge([(stack, number[owners]), added], size), groups[is_next]
        members = np.flatnonzero(is_pane & (targets >= 0))
        found = Baselines.of(gauge, gauge.fit(stack), at(readings, members), targets[members])
        yield found, np.where(place >= count, number[groups], -1)
        if count >= _AMPLE_PANES:
            is_wanted = is_wanted & (stack.row_counts()[0] < _AMPLE_ROWS)[number[groups]]
        taken, count = count, max(count * 3 // 2, MIN_PANES)
