"""Slices that are worse than the others, or than they were, by more than chance."""

import math
from collections.abc import Callable
from typing import Unpack

import numpy as np

from .._compose.grouped import Grouped
from .._inputs import options
from .._inputs.distinct import united
from .._inputs.keys import Key, as_text
from .._measures.catalog import ResultName
from .._measures.intervals import normal_quantile
from .._measures.metric import Metric
from .._metrics.per_class import ResultArguments
from .._tables import Table
from ..exceptions import InputError, Option
from .frozen_model import Source
from .references import require_comparable, require_probability, require_tolerance
from .roll_ups import RollUp, keyed_alike, plain_groups, roll_ups
from .slices_contrast import Contrast, Side

MAX_ROLL_UPS = 1000


def weak_slices(
    grouped: Source,
    metric: ResultName = "roc_auc",
    *,
    baseline: Source | None = None,
    tolerance: float = 0.0,
    false_alarm: float = 0.05,
    depth: int = 2,
    frequency_weights: bool = False,
    **arguments: Unpack[ResultArguments],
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
    require_probability(false_alarm)
    require_tolerance(tolerance)
    sides = _sides(grouped, baseline)
    names, keys = sides[0].key_columns, sides[0].state.keys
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
        Side(side, own, metric, arguments, frequency_weights, slices)
        for side, own in zip(sides, places, strict=True)
    )
    contrasts: list[Contrast] = []
    for part in parts:
        own = current.measure(part)
        other = earlier[0].measure(part) if earlier else current.rest(own)
        allowed = (
            tolerance + current.bias(own) + (0 if earlier else current.pooling_bias(own, other))
        )
        contrasts.append(Contrast(part, own, other, current.entry, allowed, contrasts))
    own_slots = np.unique(places[0], return_index=True)[1]  # The current keys were matched first.

    def named(part: RollUp, group: int) -> dict[str, Key]:
        return part.named(names, keys[own_slots[group]])

    return _table(contrasts, current.entry, named, false_alarm, by_change=bool(earlier))


def _table(
    contrasts: list[Contrast],
    entry: Metric,
    named: Callable[[RollUp, int], dict[str, Key]],
    false_alarm: float,
    by_change: bool,
) -> Table:
    """The slices that pass Bonferroni's limit, worst first."""
    tried = max(sum(int(contrast.is_tried.sum()) for contrast in contrasts), 1)
    # The limit is two-sided, which leaves room for what the test only approximates.
    limit = normal_quantile(1 - max(false_alarm / tried, 1e-15))
    rows: list[tuple[float, dict[str, Key], int, float, float, float, float, float]] = []
    for contrast in contrasts:
        found, own = contrast.found(limit), contrast.own
        worst = entry.badness(own.value[found])
        if by_change:
            worst -= entry.badness(contrast.other.value[found])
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


def _sides(model: Source, baseline: Source | None) -> list[Grouped]:
    """The current groups, and any baseline's under the same keys."""
    current = plain_groups(model, "the model")
    if baseline is None:
        return [current]
    earlier = plain_groups(baseline, "the baseline")
    require_comparable(earlier.options.template, current.options.template)
    if not (len(current) and len(earlier)):
        return [current, current.empty()]
    current, matching = keyed_alike(current, earlier, current.key_columns)
    if matching is None:
        raise InputError(
            f"the baseline is grouped by {list(earlier.key_columns)}, but the current rows by "
            f"{list(current.key_columns)}; group both alike, or roll the current rows up with by()"
        )
    return [current, matching]
