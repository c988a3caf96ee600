"""Answer for many binary states in one pass, with an entry for each in every column.

The states come as `chunks`, such as `SketchStack.bins()` gives, and those are read once. What
each state offers depends on them all, so it is measured first and blanked afterwards.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._inputs.arrays import Array
from .._kernels.threads import in_parts
from .._sketch.bins import Bins
from .._sketch.segments import CHUNK
from .._sketch.table import EMPTY
from . import catalog, confusion, results, unscored
from .bounds import BoundedValue, Numbers, max_error
from .catalog import MAX_ERROR, Calls
from .confusion import Counts
from .metric import ArgumentValue
from .scoring import Need, Scoring, are_probabilities

ROW_KEYS = (*results.ROW_COUNTS, "threshold")
_NO_COUNTS = np.zeros(0, np.int64)
_NO_STATES = Bins(EMPTY, _NO_COUNTS, _NO_COUNTS, False, False, offsets=np.zeros(1, np.int64))

_Part = tuple[Array, Array, Mapping[str, Numbers]]  # rows, rows out of range, and what was measured


class CountLimits(NamedTuple):
    """The counts at a threshold, and those with every row in doubt wrong, and right."""

    likeliest: Counts
    worst: Counts
    best: Counts


class Pooled(NamedTuple):
    """The same states with their predicted labels as extreme scores, for the default threshold."""

    chunks: Sequence[Bins]
    scoring: Scoring


class States:
    """What the states of one table offer."""

    def __init__(self, scoring: Scoring, rows: Array, out_of_range: Array) -> None:
        self.scoring, self.rows = scoring, rows
        self.count = rows = rows - scoring.extra_rows
        self.out_of_range = strays = np.asarray(scoring.out_of_range(out_of_range))
        # One stray is over 1% of a small group. So if all the rows together are probabilities,
        # then so are those of a group that has a single stray, or has half its rows in range.
        is_excused = are_probabilities(rows.sum(), strays.sum()) & (
            strays <= np.maximum(rows // 2, 1)
        )
        self.are_probabilities = is_excused | are_probabilities(rows, strays)

    def blanked(self, column: Array, need: Need) -> Array:
        return np.where(self.scoring.offers(need, self.are_probabilities), column, np.nan)

    def required(self, column: Array, need: Need, name: str) -> Array:
        self.require(need, name)
        return self.blanked(column, need)

    def require(self, need: Need, name: str) -> None:
        """Refuse what the scores of all the states do not suit together, or if none has any."""
        has_scores = self.scoring.has_scores
        has_any = np.all(has_scores) or np.any(has_scores & (self.count > 0))
        together = self.scoring._replace(has_scores=bool(has_any))
        together.require(need, name, int(self.count.sum()), int(self.out_of_range.sum()))


def table(
    chunks: Sequence[Bins],
    scoring: Scoring,
    metrics: Literal["all"] | Sequence[str] | None = None,
    omitted: int | Array = 0,
    pooled: Pooled | None = None,
    /,
    **arguments: ArgumentValue,
) -> dict[str, Array]:
    """The keys of `compute()`, with "all" those of `compute_all()`, or just the keys named.

    Each metric takes those of the arguments that are its own. It is NaN for a state whose scores
    do not suit it.
    """
    if metrics is not None and metrics != "all":
        keys = [metrics] if isinstance(metrics, str) else metrics
        names = [key.removesuffix(MAX_ERROR) for key in keys if key not in ROW_KEYS]
        found, _ = measured(chunks, scoring, catalog.calls(names, arguments), omitted, keys, pooled)
        return {key: found[key] for key in keys}
    names = results.default_names(_permissive(scoring), True, metrics == "all")
    calls = catalog.calls(names, arguments)
    found, states = measured(chunks, scoring, calls, omitted, None, pooled)
    if len(states.rows):
        names = results.default_names(scoring, states.are_probabilities, metrics == "all")
    keys = [*ROW_KEYS, *(name + end for name in names for end in ("", MAX_ERROR))]
    return {key: found[key] for key in keys if key in found}


def measured(
    chunks: Sequence[Bins],
    scoring: Scoring,
    calls: Calls,
    omitted: int | Array,
    keys: Collection[str] | None = None,
    pooled: Pooled | None = None,
) -> tuple[dict[str, Array], States]:
    """What `results.results` gives for each state."""
    permissive, counted = _permissive(scoring), {}
    if pooled:
        counted = {n: c for n, c in calls.items() if c[0].need(c[1]) == "default threshold"}
        calls = {name: call for name, call in calls.items() if name not in counted}
    found, states = gathered(
        chunks, scoring, lambda bins: results.results(bins, permissive, True, 0, calls, keys)
    )
    found["omitted"] += omitted
    found["count"], found["out_of_range"] = states.count, states.out_of_range
    found["threshold"] = states.blanked(found["threshold"], "default threshold")
    bounded = [name for name in calls if keys is None or name + MAX_ERROR in keys]
    for at, bins, weights in unscored.mixed(chunks, scoring) if bounded else ():
        for name in bounded:
            metric, own = calls[name]
            limits = unscored.limits(metric, bins, weights, scoring, own)
            errors = found.setdefault(name + MAX_ERROR, np.zeros(len(states.rows)))
            errors[at] = max_error(found[name][at], limits)
    for name, (metric, arguments) in calls.items():
        found[name] = states.blanked(found[name], metric.need(arguments))
        if name + MAX_ERROR in found:
            found[name + MAX_ERROR][np.isnan(found[name])] = np.nan
    if pooled:
        found |= measured(*pooled, counted, omitted, keys)[0]
    for cut in {own["threshold"] for _, own in calls.values() if "threshold" in own}:
        found["threshold"] = states.blanked(np.full(len(states.rows), float(cut)), "scores")
    return found, states


def values(
    chunks: Iterable[Bins], scoring: Scoring, name: str, **arguments: ArgumentValue
) -> Array:
    """One metric. It is refused if it does not suit the scores of all the states together."""
    metric, own = catalog.call(name, arguments)
    found, states = gathered(chunks, scoring, lambda bins: {name: metric.value(bins, scoring, own)})
    return states.required(found[name], metric.need(own), name)


def estimates(
    chunks: Sequence[Bins], scoring: Scoring, names: Sequence[str], **arguments: ArgumentValue
) -> dict[str, BoundedValue]:
    """As `values`, for several metrics and with their bounds.

    A metric without a value has no bounds, unless rows without scores could have given it one.
    """
    calls = catalog.calls(names, arguments).items()

    def measure(bins: Bins) -> dict[str, Array]:
        return {n: np.array(metric.estimate(bins, scoring, own)) for n, (metric, own) in calls}

    found, states = gathered(chunks, scoring, measure)
    for estimate in found.values():
        estimate[:, np.isnan(estimate[0])] = np.nan
    for at, bins, weights in unscored.mixed(chunks, scoring):
        for name, (metric, own) in calls:
            found[name][1:, at] = unscored.limits(metric, bins, weights, scoring, own)
    return {
        name: BoundedValue(*states.required(found[name], metric.need(own), name))
        for name, (metric, own) in calls
    }


def counts(chunks: Iterable[Bins], scoring: Scoring, threshold: float | None = None) -> CountLimits:
    """The confusion counts. They are refused if all the states together have no such threshold."""
    cut = scoring.threshold(threshold)

    def measure(bins: Bins) -> dict[str, Array]:
        limits = confusion.counts_at(bins, cut), *confusion.extreme_counts(bins, cut)
        return {"limits": np.array(limits)}

    found, states = gathered(chunks, scoring, measure)
    states.require("default threshold" if threshold is None else "scores", "a threshold")
    likeliest, worst, best = found["limits"]
    if scoring.unscored is not None:
        # Just inside the corners, as `extreme_counts` has them.
        (n, p), (few_n, few_p) = scoring.unscored, scoring.unscored * 1e-40
        worst, best = np.add(worst, [few_p, n, few_n, p]), np.add(best, [p, few_n, n, few_p])
    return CountLimits(Counts(*likeliest), Counts(*worst), Counts(*best))


def gathered(
    chunks: Iterable[Bins], scoring: Scoring, measure: Callable[[Bins], Mapping[str, Numbers]]
) -> tuple[dict[str, Array], States]:
    """What `measure` gives, with the states along the last axis. What a chunk lacks is 0 there."""
    listed = chunks if isinstance(chunks, Sequence) else list(chunks)

    def measure_part(bins: Bins) -> _Part:
        found = measure(bins)
        if bins.is_single:
            found = {key: np.asarray(own)[..., np.newaxis] for key, own in found.items()}
        return bins.each(bins.rows), bins.each(bins.out_of_range), found

    def measure_some(some: slice) -> list[_Part]:
        numbers = range(some.start, some.stop)
        return [measure_part(bins) for number in numbers for bins in listed[number].parts()]

    parts = [part for some in in_parts(measure_some, len(listed), CHUNK) for part in some]
    rows, out_of_range, measured = zip(*parts or [measure_part(_NO_STATES)], strict=True)
    size, start = sum(map(len, rows)), 0
    columns: dict[str, Array] = {}
    for part_rows, found in zip(rows, measured, strict=True):
        where = slice(start, start := start + len(part_rows))
        for key, column in found.items():
            if key not in columns:
                columns[key] = np.zeros((*np.shape(column)[:-1], size), np.result_type(column))
            columns[key][..., where] = column
    return columns, States(scoring, np.concatenate(rows), np.concatenate(out_of_range))


def _permissive(scoring: Scoring) -> Scoring:
    """One under which every metric can be measured."""
    return Scoring(scoring.thresholds or None, scoring.from_logits)
