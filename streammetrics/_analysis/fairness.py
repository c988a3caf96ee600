"""The gaps between groups in their rates, with intervals that allow for having picked the ends."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._compose.results import require_suited
from .._inputs import options
from .._inputs.arrays import Array
from .._inputs.distinct import selected
from .._inputs.keys import Key, sorted_places
from .._measures import catalog
from .._measures.catalog import ResultName
from .._measures.intervals import normal_quantile
from .._metrics.binary_state import BinaryStack
from .._metrics.score_distribution import has_labels
from .._tables import Table
from ..exceptions import InputError
from .frozen_model import Source
from .roll_ups import RATES, plain_groups, rates_of


class _Gap(NamedTuple):
    """A row of the table. The defaults are for fewer than two groups."""

    gap: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    ratio: float = math.nan
    highest: Key = None
    lowest: Key = None
    highest_value: float = math.nan
    lowest_value: float = math.nan
    clearly_higher: Key = None
    clearly_lower: Key = None
    groups: int = 0


def fairness(
    grouped: Source,
    metrics: Sequence[ResultName] = ("flag_rate", "tpr", "fpr", "precision"),
    *,
    threshold: float | None = None,
    level: float = 0.95,
    min_rows: int = 10,
    frequency_weights: bool = False,
) -> Table:
    """Measure how far apart groups are in some rates, and how much of that could be chance.

    The widest gap among many groups is above 0 even if they are all alike. The intervals allow
    for that, and hold for all the rates together, so `lower` is above 0 only for a real gap.

    Args:
        grouped: A `Grouped` of binary metrics, or a window or join of one. All its rows count.
            Groups of a `ScoreDistribution` give `flag_rate` alone.
        metrics: The rates. The default ones stand for demographic parity, equal opportunity,
            with `fpr` equalised odds, and predictive parity.
        threshold: The threshold, if not the default.
        level: The level of the intervals.
        min_rows: A group is left out of a rate that it has fewer rows for, such as positives for
            `tpr`, unless that would leave no two groups.
        frequency_weights: Whether a weight of 3 stands for three rows.

    Returns:
        A table with a row for each `metric`. `gap` is `highest_value` minus `lowest_value`, its
        interval is from `lower` to `upper`, and `ratio` is the lowest over the highest. The groups
        at the ends are `highest` and `lowest`. Where `lower` is above 0, `clearly_higher` and
        `clearly_lower` are the two groups that show it. `groups` is how many were compared.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> for shop, found in ("DE", 90), ("FR", 88), ("IT", 60):
        ...     m.update([1] * 100, [0.9] * found + [0.1] * (100 - found), groups=shop)
        >>> gaps = sm.fairness(m, ["tpr"])
        >>> gaps["lowest"], round(gaps["gap"][0], 2), gaps["lower"][0] > 0
        (['IT'], 0.3, True)
    """
    groups = plain_groups(grouped, "the model")
    leaf, state = groups.options.template, groups.state
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    if not isinstance(slots := state.slots, BinaryStack):
        raise InputError(
            f"fairness compares the rates of a binary model, not of a {type(leaf).__name__}; "
            "count one class against the rest in a Grouped(BinaryMetrics())"
        )
    normal_quantile(level)  # This refuses a bad level whatever the rows.
    if not has_labels(leaf):
        if "flag_rate" not in names:
            raise InputError("without labels, only flag_rate can be compared")
        names = ["flag_rate"]
    min_rows = options.whole_number(min_rows, "min_rows", 0, 2**63)
    order, rows = sorted_places(state.keys), []  # so that ties fall the same way each time
    for name in names:
        catalog.look_up(name, RATES)
        given = catalog.call(name, {"threshold": threshold})[1]
        rates, trials = rates_of(leaf, slots, name, given, frequency_weights)
        require_suited(leaf, slots, rates, name, threshold=threshold)
        used = order[~np.isnan(rates[order])]
        large = used[trials[used] > min_rows - 1e-6]
        used = large if len(large) > 1 else used
        keys, miss = selected(state.keys, used), (1 - level) / len(names)
        rows.append(_gap(keys, rates[used], trials[used], miss))
    columns = {field: [row[at] for row in rows] for at, field in enumerate(_Gap._fields)}
    return Table({"metric": names, **columns})


def _gap(keys: Sequence[Key], rates: Array, trials: Array, miss: float) -> _Gap:
    """The interval fails with the chance `miss`."""
    if (count := len(keys)) < 2:
        return _Gap(groups=count)
    high, low = int(rates.argmax()), count - 1 - int(rates[::-1].argmin())
    top, bottom = float(rates[high]), float(rates[low])
    # Any ordered pair could set the lower end too high. The upper end needs only the true pair.
    pairs = count * (count - 1)
    below, above = _reaches(rates, trials, normal_quantile(1 - max(miss / pairs, 1e-15)))
    lower, first, second = _widest(rates, below, above, -1)
    below, above = _reaches(rates, trials, normal_quantile(1 - miss))
    return _Gap(
        gap=top - bottom,
        lower=max(lower, 0.0),
        upper=min(_widest(rates, above, below, 1)[0], 1.0),
        ratio=bottom / top if top else math.nan,
        highest=keys[high],
        lowest=keys[low],
        highest_value=top,
        lowest_value=bottom,
        clearly_higher=keys[first] if lower > 0 else None,
        clearly_lower=keys[second] if lower > 0 else None,
        groups=count,
    )


def _reaches(rates: Array, trials: Array, z: float) -> tuple[Array, Array]:
    """How far below and above each rate the truth may be.

    Far out, Wilson's interval is too short on the side of the nearer limit and the arcsine's on
    the other, so each end is the wider of the two.
    """
    pull, signs = z * z / trials, np.array([[-1], [1]])
    wilson = rates + pull / 2 + signs * np.sqrt(pull * (rates * (1 - rates) + pull / 4))
    angles = np.arcsin(np.sqrt(rates)) + signs * np.sqrt(pull) / 2
    ends = np.array([wilson / (1 + pull), np.sin(angles.clip(0, np.pi / 2)) ** 2])
    below, above = np.abs(ends - rates).max(axis=0)
    return below, above


def _widest(rates: Array, first: Array, second: Array, sign: int) -> tuple[float, int, int]:
    """The highest of one end of Newcombe's intervals for all differences, and its two groups."""
    highs, lows = _leaders(rates, rates + sign * first), _leaders(-rates, sign * second - rates)
    ends = rates[highs, None] - rates[lows] + sign * np.hypot(first[highs, None], second[lows])
    ends[highs[:, None] == lows] = -np.inf
    high, low = np.unravel_index(ends.argmax(), ends.shape)
    return float(ends[high, low]), int(highs[high]), int(lows[low])


def _leaders(a: Array, b: Array) -> Array:
    """The places that no other tops in both, and then the same among the rest.

    The best pair is among them, even if one group leads on both sides.
    """
    order = np.lexsort((-b, -a))
    ranked, leads = b[order], np.zeros(len(b), bool)
    for _ in range(2):
        ranked = np.where(leads, -np.inf, ranked)
        leads |= ranked > np.maximum.accumulate(np.append(-np.inf, ranked[:-1]))
    return np.asarray(order[leads])
