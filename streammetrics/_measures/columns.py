"""Answer for many binary states in one pass, with an entry for each in every column.

The states come as `chunks`, such as `SketchStack.bins()` gives, and those are read once. What
each state offers depends on them all, so it is measured first and blanked afterwards.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from .._inputs.arrays import Array
from .._kernels.threads import in_parts
from .._sketch.bins import Bins
from .._sketch.segments import CHUNK
from .._sketch.table import EMPTY
from . import catalog, confusion, results
from .bounds import Estimate, Numbers
from .catalog import MAX_ERROR, METRICS
from .confusion import Counts
from .metric import ArgumentValue
from .scoring import Need, Scoring, are_probabilities

Key = TypeVar("Key")

ROW_KEYS = (*results.ROW_COUNTS, "threshold")


class CountLimits(NamedTuple):
    """The counts at a threshold, and those with every row in doubt wrong, and right."""

    likeliest: Counts
    worst: Counts
    best: Counts


class _States:
    """What the states of one table offer."""

    def __init__(self, scoring: Scoring, rows: Array, out_of_range: Array) -> None:
        self.scoring, self.rows = scoring, rows
        self.count = rows = rows - scoring.split_rows
        self.out_of_range = strays = np.asarray(scoring.out_of_range(out_of_range))
        # One stray is over 1% of a small group. So if all the rows together are probabilities,
        # then so are those of a group that has a single stray, or has half its rows in range.
        is_excused = are_probabilities(rows.sum(), strays.sum()) & (
            strays <= np.maximum(rows // 2, 1)
        )
        self.are_probabilities = is_excused | are_probabilities(rows, strays)

    def blanked(self, column: Array, need: Need) -> Array:
        return np.where(self.scoring.offers(need, self.are_probabilities), column, np.nan)

    def require(self, need: Need, name: str) -> None:
        """Refuse what one state with all these rows would refuse."""
        together = self.scoring._replace(has_scores=bool(np.all(self.scoring.has_scores)))
        together.require(need, name, int(self.count.sum()), int(self.out_of_range.sum()))


def table(
    chunks: Iterable[Bins],
    scoring: Scoring,
    metrics: Literal["all"] | Sequence[str] | None = None,
    omitted: int | Array = 0,
    **arguments: ArgumentValue,
) -> dict[str, Array]:
    """The keys of `compute()`, with "all" those of `compute_all()`, or just the keys named.

    Each metric takes those of the arguments that are its own. It is NaN for a state whose scores
    do not suit it.
    """
    permissive = Scoring(scoring.thresholds or None, scoring.from_logits)
    is_chosen = metrics is not None and metrics != "all"
    keys = [metrics] if isinstance(metrics, str) else list(metrics or ())
    if is_chosen:
        names = [key.removesuffix(MAX_ERROR) for key in keys if key not in ROW_KEYS]
        with_errors = [name for name in names if name + MAX_ERROR in keys]
    else:
        names, with_errors = results.default_names(permissive, True, metrics == "all"), None
    given = catalog.arguments_by_metric(names, arguments)
    found, states = gathered(
        chunks, scoring, lambda bins: results.results(bins, permissive, True, 0, given, with_errors)
    )
    found["omitted"] += omitted
    found["count"], found["out_of_range"] = states.count, states.out_of_range
    found["threshold"] = states.blanked(found["threshold"], "default threshold")
    for name, own in given.items():
        found[name] = states.blanked(found[name], METRICS[name].need(own))
        if name + MAX_ERROR in found:
            found[name + MAX_ERROR][np.isnan(found[name])] = np.nan
    if not is_chosen:
        if len(states.rows):
            names = results.default_names(scoring, states.are_probabilities, metrics == "all")
        keys = [*ROW_KEYS, *(name + end for name in names for end in ("", MAX_ERROR))]
    return {key: found[key] for key in keys if key in found}


def values(
    chunks: Iterable[Bins], scoring: Scoring, name: str, **arguments: ArgumentValue
) -> Array:
    """One metric. It is refused if it does not suit the scores of all the states together."""
    own, metric = catalog.arguments_by_metric([name], arguments)[name], METRICS[name]
    found, states = gathered(chunks, scoring, lambda bins: {0: metric.value(bins, scoring, own)})
    states.require(metric.need(own), name)
    return states.blanked(found[0], metric.need(own))


def estimates(
    chunks: Iterable[Bins], scoring: Scoring, names: Sequence[str], **arguments: ArgumentValue
) -> dict[str, Estimate]:
    """As `values`, for several metrics and with their bounds."""
    given = catalog.arguments_by_metric(names, arguments)

    def measure(bins: Bins) -> dict[tuple[str, int], Array]:
        return {
            (name, place): column
            for name, own in given.items()
            for place, column in enumerate(METRICS[name].estimate(bins, scoring, own))
        }

    found, states = gathered(chunks, scoring, measure)
    estimated = {}
    for name, own in given.items():
        states.require(need := METRICS[name].need(own), name)
        estimated[name] = Estimate(*(states.blanked(found[name, i], need) for i in range(3)))
    return estimated


def counts(chunks: Iterable[Bins], scoring: Scoring, threshold: float | None = None) -> CountLimits:
    """The confusion counts. They are refused if all the states together have no such threshold."""
    cut = scoring.threshold(threshold)

    def measure(bins: Bins) -> dict[int, Array]:
        worst, best = confusion.extreme_counts(bins, cut)
        return dict(enumerate((*confusion.counts_at(bins, cut), *worst, *best)))

    found, states = gathered(chunks, scoring, measure)
    states.require("default threshold" if threshold is None else "scores", "a threshold")
    return CountLimits(*(Counts(*(found[at + i] for i in range(4))) for at in (0, 4, 8)))


def gathered(
    chunks: Iterable[Bins], scoring: Scoring, measure: Callable[[Bins], Mapping[Key, Numbers]]
) -> tuple[dict[Key, Array], _States]:
    """What `measure` gives for every state. A column that a chunk does not give is 0 there."""
    listed = chunks if isinstance(chunks, Sequence) else list(chunks)

    def measure_some(some: slice) -> list[tuple[Array, Array, Mapping[Key, Numbers]]]:
        return [
            (bins.each(bins.rows), bins.each(bins.out_of_range), measure(bins))
            for number in range(some.start, some.stop)
            for bins in listed[number].parts()
        ]

    parts = [part for some in in_parts(measure_some, len(listed), CHUNK) for part in some]
    if not parts:
        none = Bins(EMPTY, 0, 0, False, False, offsets=np.zeros(1, np.int64))
        parts = [(none.each(0), none.each(0), measure(none))]
    rows, out_of_range, measured = zip(*parts, strict=True)
    size, start = sum(map(len, rows)), 0
    columns: dict[Key, Array] = {}
    for part_rows, found in zip(rows, measured, strict=True):
        where = slice(start, start := start + len(part_rows))
        for key, column in found.items():
            if key not in columns:
                columns[key] = np.zeros(size, np.result_type(column))
            columns[key][where] = column
    return columns, _States(scoring, np.concatenate(rows), np.concatenate(out_of_range))
