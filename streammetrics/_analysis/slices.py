"""Slices that are worse than the others, or than they were, by more than chance.

Each slice is tested by the likelihood ratio of two samples. A metric with two limits is taken to
vary as a share of some trials does, and one with only a floor as a count does. Unlike the normal
curve, those hold far into the tail, where the correction for many slices puts the test.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._compose.grouped import Grouped
from .._compose.results import require_suited
from .._core.state import Stack
from .._inputs import options
from .._inputs.arrays import Array
from .._inputs.distinct import united
from .._inputs.keys import Key
from .._measures import catalog, noise
from .._measures.intervals import normal_quantile
from .._measures.metric import Metric
from .._metrics.binary_state import BinaryStack
from .._metrics.uncertainty import is_quick, uncertainty
from .._tables import Table
from ..exceptions import InputError, Option
from .references import as_text, require_comparable
from .roll_ups import RATES, RollUp, noise_of, plain_groups, roll_ups

MAX_ROLL_UPS = 1000
MAX_SLOW_SLICES = 5000  # where each one is measured alone
_MEANS = ("log_loss", "brier_score", "cost")  # over rows of either class
_MIN_SIZE = 2  # a slice that rests on so few rows says nothing of its own spread


def weak_slices(
    grouped: Any,
    metric: str = "roc_auc",
    *,
    baseline: Any = None,
    tolerance: float = 0.0,
    false_alarm: float = 0.05,
    depth: int = 2,
    frequency_weights: bool = False,
    **arguments: Any,
) -> Table:
    """Find the slices that are worse than the rest, or than in a baseline, beyond chance.

    The slices are the groups and their roll-ups to fewer key columns. A slice is left out if a
    broader one in the table accounts for it.

    Args:
        grouped: A `Grouped`, or a window or join with groups. All its rows count.
        metric: Any metric that has a bad direction.
        baseline: Earlier rows with the same key columns. Each slice is then set against its own
            rows there, and one that has none is not judged.
        tolerance: By how much a slice may be worse, in the metric's own unit.
        false_alarm: The most that the chance may be of listing any slice, if none is worse.
        depth: The most key columns in a roll-up. The groups themselves are always tried.
        frequency_weights: Whether a weight of 3 stands for three rows.
        **arguments: The metric's arguments, such as `threshold`.

    Returns:
        A table, worst first, of `slice` (a dict of key values), `rows`, `value`, its 95% interval
        from `lower` to `upper`, `reference` and `p_value`. The reference is the mean of the other
        slices of the same columns, or the value in the baseline. The p-value is corrected for the
        number of slices tried.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> for shop, found in ("DE", 90), ("FR", 88), ("IT", 60):
        ...     m.update([1] * 100, [0.9] * found + [0.1] * (100 - found), groups={"shop": shop})
        >>> weak = sm.weak_slices(m, "recall")
        >>> weak["slice"], weak["value"], weak["reference"]
        ([{'shop': 'IT'}], [0.6], [0.89])
    """
    if not 0 < false_alarm < 1:
        raise InputError(Option("false_alarm", false_alarm), " must be between 0 and 1")
    if not tolerance >= 0:
        raise InputError(Option("tolerance", tolerance), " must be 0 or more")
    sides = _keyed_alike(grouped, baseline)
    names, is_tuple = sides[0].key_columns, sides[0].key_names is not None
    keys = sides[0].state.keys
    matched, places = united(
        [keys] if baseline is None else [[*map(as_text, side.state.keys)] for side in sides]
    )
    depth = options.whole_number(depth, "depth", 0, 2**31)
    if sum(math.comb(len(names), n + 1) for n in range(min(depth, len(names)))) > MAX_ROLL_UPS:
        raise InputError(
            f"{len(names)} key columns make over {MAX_ROLL_UPS:,} roll-ups; lower ",
            Option("depth", depth),
            ", or keep fewer columns with by()",
        )
    parts = list(roll_ups(matched, len(names), depth))
    slices = sum(len(part.firsts) for part in parts)
    current, *earlier = (
        _Side(side, own, metric, arguments, frequency_weights, slices)
        for side, own in zip(sides, places, strict=True)
    )
    contrasts: list[_Contrast] = []
    for part in parts:
        own = current.measure(part)
        other = earlier[0].measure(part) if earlier else current.rest(own)
        allowed = tolerance + current.bias(own) + (0 if earlier else current.flattery(own, other))
        contrasts.append(_Contrast(part, own, other, current.entry, allowed, contrasts))
    tried = max(sum(int(contrast.is_tried.sum()) for contrast in contrasts), 1)
    limit = normal_quantile(1 - max(false_alarm / tried, 1e-15))

    own_slots = np.unique(places[0], return_index=True)[1]  # The current keys were matched first.

    def named(part: RollUp, group: int) -> dict[str, Key]:
        key = keys[own_slots[group]]
        return {names[at]: key[at] if is_tuple else key for at in part.columns}

    rows: list[tuple[Any, ...]] = []
    for contrast in contrasts:
        found, own = contrast.found(limit), contrast.own
        worst = current.entry.badness(own.value[found])
        if earlier:
            worst -= current.entry.badness(contrast.other.value[found])
        columns = own.rows, own.value, own.lower, own.upper, contrast.other.value
        rows += zip(
            worst.tolist(),
            [named(contrast.part, group) for group in contrast.part.firsts[found].tolist()],
            *(column[found].tolist() for column in columns),
            [min(tried * math.erfc(z / math.sqrt(2)), 1) for z in contrast.z[found].tolist()],
            strict=True,
        )
    rows.sort(key=lambda row: (-row[0], row[-1]))
    header = "slice", "rows", "value", "lower", "upper", "reference", "p_value"
    return Table({name: [row[at] for row in rows] for at, name in enumerate(header, 1)})


class _Sample(NamedTuple):
    """A metric in each slice of a roll-up."""

    rows: Array
    value: Array
    lower: Array
    upper: Array
    size: Array  # the independent rows that the value rests on
    trials: Array  # as many would vary as much as the value does


class _Side:
    """Measures the roll-ups of one model. `places` numbers its groups among those of both."""

    def __init__(
        self,
        grouped: Grouped[Any],
        places: Array,
        metric: str,
        arguments: dict[str, Any],
        frequency_weights: bool,
        slices: int,
    ) -> None:
        self._leaf, self._slots = grouped.options.template, grouped.state.slots
        self._places, self._arguments, self._are_counts = places, arguments, frequency_weights
        self._name = catalog.look_up(metric).per_row or metric
        self.entry = catalog.METRICS[self._name]
        if not (self.entry.direction or self.entry.ideal):
            raise InputError(f"no value of {metric} is worse than another; try fairness()")
        is_slow = not is_quick(self._name) or arguments.get("max_fpr") not in (None, 1)
        if slices > MAX_SLOW_SLICES and (is_slow or self._leaf.kind != "binary"):
            raise InputError(
                f"this {metric} is measured for one slice at a time, so {slices:,} are too many; "
                f"keep at most {MAX_SLOW_SLICES:,} with largest() or by()"
            )
        whole = self._merged(np.zeros(len(places), np.int32), 1)
        self._whole = self._measure(whole, math.inf)
        require_suited(self._leaf, whole, self._whole.value, self._name, **arguments)
        trials, size = self._whole.trials[0], self._whole.size[0]
        # A metric with two limits can vary only so much, though one heavy row may say otherwise.
        least = 0.5 / (self.entry.cap - self.entry.floor)
        self._trials_a_row = max(trials / size, least) if 0 < trials < math.inf else 1.0

    def measure(self, part: RollUp) -> _Sample:
        stack = self._merged(part.slice_of[self._places], len(part.firsts))
        return self._measure(stack, self._trials_a_row)

    def rest(self, own: _Sample) -> _Sample:
        """For each slice, the mean of all the others, by size.

        Their pooled rows would not do for ROC AUC, which is often higher than in any one slice.
        """
        size = np.where(np.isfinite(own.value) & (own.trials > 0), own.size, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(size > 0, [size, size * own.value, size**2 / own.trials], 0)
            others, total, spread = terms.sum(axis=1, keepdims=True) - terms
            value = np.clip(total / others, self.entry.floor, self.entry.cap)
            return own._replace(value=value, size=others, trials=others**2 / spread)

    def bias(self, own: _Sample) -> Array | float:
        """How much worse a slice looks for being small: each bin's noise adds to this error."""
        if self._name != "calibration_error":
            return 0.0
        error = (own.upper - own.lower) / (2 * normal_quantile(0.95))
        return np.asarray(math.sqrt(self._arguments.get("bins") or 10) * error)

    def flattery(self, own: _Sample, other: _Sample) -> Array | float:
        """How much better the rest looks than its pooled rows, as small slices can make it.

        That is so for average precision, whereas ROC AUC, rates and means have no such bias.
        """
        if self._name in ("roc_auc", *_MEANS, *RATES):
            return 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            pooled = own.value + (self._whole.value - own.value) * (1 + own.size / other.size)
            most = np.nansum(np.sqrt(own.size)) / np.nansum(own.size)  # the noise of a usual slice
        return np.asarray(np.fmin(np.fmax(self.entry.direction * (other.value - pooled), 0), most))

    def _merged(self, targets: Array, size: int) -> Stack[Any]:
        if size == len(targets) and (targets == np.arange(size)).all():
            return self._slots
        stack: Stack[Any] = self._leaf.state.stack().merge([(self._slots, targets)], size)
        return stack

    def _measure(self, stack: Stack[Any], trials_a_row: float) -> _Sample:
        leaf, name, rows, exact = self._leaf, self._name, stack.row_counts()[0], None
        if isinstance(stack, BinaryStack) and leaf.kind == "binary":
            own = noise_of(leaf, stack, name, self._are_counts, **self._arguments)
            found, exact, size = noise.uncertain(self.entry, own, 0.95), own.trials, own.rows.sum(0)
            if name not in _MEANS:  # The rarer class decides how much a slice can tell.
                size = own.rows.prod(axis=0) / np.maximum(size, 1)
        else:
            given = self._arguments | {"frequency_weights": self._are_counts}
            found, size = uncertainty(leaf, stack, name, **given), rows.astype(float)
        if exact is not None:
            return _Sample(rows, found.value, found.lower, found.upper, exact, exact)
        with np.errstate(divide="ignore", invalid="ignore"):
            trials = _variance(self.entry, found.value) / found.standard_error**2
            # A small slice can lack spread by chance, so it has at least that of all the rows.
            trials = np.fmin(np.where(trials > 0, trials, np.nan), trials_a_row * size)
        return _Sample(rows, found.value, found.lower, found.upper, size, trials)


class _Contrast:
    """The slices of one roll-up, each against what it is compared with."""

    def __init__(
        self,
        part: RollUp,
        own: _Sample,
        other: _Sample,
        entry: Metric,
        allowed: Array | float,
        earlier: Sequence["_Contrast"],
    ) -> None:
        self.part, self.own, self.other, self._entry = part, own, other, entry
        self._broader = [c for c in earlier if set(c.part.columns) < set(part.columns)]
        self.is_tried = np.isfinite(own.value + other.value)
        self.is_tried &= (own.size > _MIN_SIZE) & (other.size > _MIN_SIZE)
        for broader in self._broader:  # A city that is all of its country needs no second test.
            self.is_tried &= broader.own.rows[broader.part.slice_of[part.firsts]] > own.rows
        self._worse, self._reference = _worse_side(entry, own.value, other.value)
        self.z = self._z(np.arange(len(own.rows)), allowed)
        self.z[~self.is_tried] = 0

    def found(self, limit: float) -> Array:
        """The slices past the limit, but for those that are just as bad as a broader one."""
        found = np.flatnonzero(self.z > limit)
        for broader in self._broader:
            within = broader.part.slice_of[self.part.firsts[found]]
            stands_out = self._z(found, broader.gap[within]) > limit
            found = found[stands_out | (self.z[found] > broader.z[within])]
        return found

    @property
    def gap(self) -> Array:
        return np.asarray(self._worse * (self.own.value - self._reference))

    def _z(self, slices: Array, allowed: Array | float) -> Array:
        """The evidence that slices are worse by more than is allowed, in standard deviations."""
        entry, value, worse = self._entry, self.own.value[slices], self._worse[slices]
        limit = np.clip(self._reference[slices] + worse * allowed, entry.floor, entry.cap)
        ours, theirs = self.own.trials[slices], self.other.trials[slices]
        with np.errstate(divide="ignore", invalid="ignore"):
            if entry in RATES.values():  # A count is whole, so half a row is in doubt.
                value = value - worse / (2 * ours)
            both = (ours * value + theirs * limit) / (ours + theirs)
            deviance = ours * _deviance(entry, value, both) + theirs * _deviance(entry, limit, both)
            return np.where(worse * (value - limit) > 0, np.sqrt(np.fmax(deviance, 0)), 0)


def _worse_side(entry: Metric, value: Array, reference: Array) -> tuple[Array, Array]:
    """1 where higher is worse and else -1, and a value on that side as bad as the reference."""
    if entry.ideal is None:
        return np.full(len(value), -entry.direction), reference
    worse = np.where(value > entry.ideal, 1, -1)
    return worse, entry.ideal * np.exp(worse * entry.badness(reference))


def _variance(entry: Metric, mean: Array) -> Array:
    """Of one trial."""
    if math.isinf(entry.floor):
        return np.ones_like(mean)
    room = 1 if math.isinf(entry.cap) else (entry.cap - mean) / (entry.cap - entry.floor)
    return (mean - entry.floor) * room


def _deviance(entry: Metric, value: Array, mean: Array) -> Array:
    """Twice the log of the likelihood ratio, for each trial: normal, Poisson's or binomial."""
    if math.isinf(entry.floor):
        return np.asarray((value - mean) ** 2)
    total = np.zeros(len(value))
    for end in filter(math.isfinite, (entry.floor, entry.cap)):
        seen, expected = np.abs(value - end), np.abs(mean - end)
        total += np.where(seen > 0, seen * np.log(seen / expected), 0) - seen + expected
    return 2 * total


def _keyed_alike(model: Any, baseline: Any) -> list[Grouped[Any]]:
    """The current groups, and any baseline's under the same keys."""
    current = plain_groups(model, "the model")
    current = current.by(*(ours := current.key_columns))
    if baseline is None:
        return [current]
    earlier = plain_groups(baseline, "the baseline")
    require_comparable(earlier.options.template, current.options.template)
    if not (len(current) and len(earlier)):
        return [current, current.empty()]
    if set(ours) <= set(theirs := earlier.key_columns):
        return [current, earlier.by(*ours)]
    if len(ours) == len(theirs) == 1 and "group" in ours + theirs:  # One side has no name for it.
        return [current, earlier.by(*theirs)]
    raise InputError(
        f"the baseline is grouped by {list(theirs)}, but the current rows by {list(ours)}; "
        "group both alike, or roll the current rows up with by()"
    )
