"""The groups of any nesting, and their roll-ups to fewer key columns, as stacks."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import attrgetter, itemgetter
from typing import NamedTuple, cast

import numpy as np

from .._compose.grouped import Grouped
from .._compose.nesting import groups_of, key_columns, with_leaves, without_panes
from .._compose.wrapper import Part, Wrapper
from .._core.accumulator import Accumulator
from .._inputs.arrays import Array, brief
from .._inputs.categories import factorize
from .._inputs.distinct import united
from .._inputs.keys import Key, by_column
from .._measures import catalog
from .._measures.confusion import Counts
from .._measures.metric import Arguments, CountMetric
from .._metrics.binary_options import BinaryOptions
from .._metrics.binary_state import BinaryStack
from .._metrics.paired import is_pair
from ..exceptions import InputError
from .frozen_model import Source
from .references import labelled_rows, match_without_a_name

RATES = {n: m for n, m in catalog.METRICS.items() if isinstance(m, CountMetric) and m.trials}


def plain_groups(model: Source, name: str) -> Grouped:
    """All the rows of a model with groups, without its join or window. A pair is its first."""
    rows = without_panes(labelled_rows(model, name))
    if not (grouped := groups_of(rows)):
        raise InputError(
            f"{name} must have groups, but is {brief(rows)}; count the rows in a Grouped"
        )
    if is_pair(leaf := grouped.options.template):
        return cast(Grouped, with_leaves(grouped, leaf.a, attrgetter("a")))
    return grouped


def keyed_alike(
    rows: Part, reference: Part | None, names: tuple[str, ...]
) -> tuple[Part, Part | None]:
    """Both rolled up to some key columns. The reference is None if it lacks them."""
    ours, theirs = key_columns(rows), key_columns(reference) if reference else ()
    if reference and match_without_a_name(ours, theirs):
        return _by(rows, ours), _by(reference, theirs)
    if reference and set(names) <= set(theirs):
        return _by(rows, names), _by(reference, names)
    return rows if names == ours else _by(rows, names), None


def _by(model: Part, names: tuple[str, ...]) -> Part:
    return model.by(*names) if isinstance(model, Wrapper) else model


def rates_of(
    leaf: Accumulator, stack: BinaryStack, name: str, given: Arguments, are_counts: bool
) -> tuple[Array, Array]:
    """A rate in each slice, and its independent trials, for tests that look far into its tail."""
    entry, rows = RATES[name], stack.row_counts()[0]
    options = cast(BinaryOptions, leaf.options)  # Those of scores alone have all that is read.
    is_weighted = stack.meeting(entry.need(given), options)[0].class_excess.any()
    if are_counts or not is_weighted:  # Counting them is far quicker than the noise.
        keys = [name, *Counts._fields]
        found = stack.table(options, keys, given)
        # The first saved format kept weights without their excess.
        if are_counts or not (sum(found[key] for key in Counts._fields) > rows + 1e-6).any():
            return found[name], np.sum([found[key] for key in entry.trials], axis=0, dtype=float)
    noise = stack.noise(entry, options, given, are_counts)
    assert noise.trials is not None
    is_of_one_class = set(entry.trials) in ({"tp", "fn"}, {"fp", "tn"})
    if is_of_one_class or not is_weighted:
        return noise.value, noise.trials
    # Where a small class drew light weights by chance, the rate is both off and too sure of itself.
    usual = np.nansum(noise.trials) / max(rows.sum(), 1)
    return noise.value, np.minimum(noise.trials, 1.25 * usual * rows)


class RollUp(NamedTuple):
    """The slices that some key columns make."""

    columns: tuple[int, ...]
    slice_of: Array  # each group's
    firsts: Array  # a group of each slice

    def named(self, names: Sequence[str], key: Key) -> dict[str, Key]:
        """The slice that holds a group, by the values of its columns."""
        values = by_column(names, key)
        return {names[at]: values[names[at]] for at in self.columns}


def roll_ups(keys: Sequence[Key], width: int, depth: int) -> Iterator[RollUp]:
    """By each set of up to `depth` columns, fewest first, and last by all of them."""
    places = range(width if width > 1 else 0)
    rows = cast(Sequence[tuple[Key, ...]], keys)
    codes = [united([[*map(itemgetter(place), rows)]])[1][0] for place in places]
    for count in range(1, min(depth + 1, width)):
        for chosen in combinations(places, count):
            slice_of = np.zeros(len(keys), np.int32)
            for place in chosen:
                slice_of, firsts = factorize(slice_of * np.int64(len(keys)) + codes[place])
            yield RollUp(chosen, slice_of, firsts)
    every = np.arange(len(keys), dtype=np.int32)
    yield RollUp(tuple(range(width)), every, every)
