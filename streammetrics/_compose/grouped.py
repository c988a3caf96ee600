"""An accumulator for each slice of the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Literal, Self, Unpack, overload

import numpy as np

from .._core.accumulator import Results, all_results
from .._core.state import Options, State
from .._core.stateful import options_of
from .._inputs import options
from .._inputs.arrays import ArrayLike, brief
from .._inputs.batch import UNSET, Batch
from .._inputs.distinct import selected
from .._inputs.keys import Key, as_key, read_keys, sorted_places
from .._inputs.times import Moment
from .._measures.catalog import ResultName, ResultNames
from .._measures.kappa import KappaWeights
from .._metrics.class_evaluator import Averaging
from .._metrics.class_methods import ArgumentsButWeights
from .._metrics.per_class import ResultArguments
from .._tables import Table
from ..exceptions import Argument, InputError, Option
from .group_state import Groups, KeyNames
from .nested_state import GroupsOfPanes, Span, current_states
from .own_update import NO_ROWS
from .pane_state import Panes, as_panes
from .results import require_suited
from .wrapper import Part, Template, Wrapper

if TYPE_CHECKING:
    from .window import Window

DEFAULT_MAX_GROUPS = 10_000_000

Shares = Literal["rows", "positives"]


class MeanArguments(ArgumentsButWeights, total=False):
    """As `ResultArguments`, for a method that has `weights` of its own."""

    average: Averaging


@dataclass(frozen=True, repr=False)
class GroupedOptions(Options, Generic[Template]):
    """The arguments of `Grouped`."""

    template: Template
    max_groups: int = field(default=DEFAULT_MAX_GROUPS, compare=False)
    key_name: str | None = field(default=None, compare=False, metadata={"compare_if_set": True})


class Grouped(Wrapper[Template, Groups], Mapping[Key, Template], kind="grouped"):
    """An accumulator for each key, which reads as a sorted mapping from keys to copies.

    `update` adds `groups=`. Missing keys form the group None. `table` and `mean` answer for all
    groups in one pass, and are far quicker than a loop over them.

    Args:
        template: A configured, empty accumulator.
        max_groups: A batch that would make more groups is refused. With a window, only keys in
            kept panes count.
        key_name: What the keys are, such as "country". Two accumulators that name theirs
            differently do not merge, and neither serves as the other's reference.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.8, 0.3], groups=["DE", "DE", "FR", "FR"])
        >>> m["FR"].roc_auc(), m.total().roc_auc()
        (0.0, 0.75)
    """

    options: GroupedOptions[Template]
    learned: KeyNames

    def __init__(
        self,
        template: Template,
        *,
        max_groups: int = DEFAULT_MAX_GROUPS,
        key_name: str | None = None,
    ) -> None:
        template = self._checked(template, Grouped)
        max_groups = options.whole_number(max_groups, "max_groups", 1, 2**31 - 1)
        if not isinstance(key_name, str | None):
            raise InputError(Option("key_name"), f" must be text or None, not {brief(key_name)}")
        blank = template.state
        kind = GroupsOfPanes if isinstance(blank, Panes) and not blank.layout.by_rows else Groups
        chosen = GroupedOptions(template, max_groups, key_name)
        super().__init__(chosen, template, kind.of(blank, max_groups), KeyNames(template.learned))

    def check(self, *columns: ArrayLike, groups: ArrayLike = UNSET, **keywords: ArrayLike) -> Batch:
        if groups is UNSET:
            raise InputError(
                "Grouped needs ", Argument("groups"), "=: a key for each row, or one for the batch"
            )
        if (batch := self._read(*columns, **keywords)) is not NO_ROWS:
            batch.columns["group"], batch.grouping = read_keys(groups, batch)
        return batch

    @property
    def key_names(self) -> tuple[str, ...] | None:
        """The names of the key columns, if `groups` was a dict or data frame of them.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update(1, 0.9, groups={"shop": "DE", "app": "web"})
            >>> m.key_names
            ('shop', 'app')
        """
        self._flush()
        return self.learned.names

    def __getitem__(self, key: object) -> Template:
        state = self.state
        if (slot := state.slot_of.get(as_key(key))) is None:
            raise KeyError(key)
        return self._part(state.slots[slot])

    def __contains__(self, key: object) -> bool:
        return as_key(key) in self.state.slot_of

    def __iter__(self) -> Iterator[Key]:
        keys = self.state.keys
        return iter(selected(keys, sorted_places(keys)))

    def __len__(self) -> int:
        return len(self.state.keys)

    def __bool__(self) -> bool:
        return True  # as every accumulator is, with rows or without

    def total(self) -> Template:
        """Every row, whatever its key.

        Returns:
            A new accumulator like the template. Windows by rows do not merge, so groups of them
            give the merge of their totals. A type checker cannot see that, but it does follow
            `without_window().total()`, which gives the same.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([0, 1], [0.2, 0.9], groups=["DE", "FR"])
            >>> m.total().count
            2
        """
        if self._layout and self._layout.by_rows:
            return self.without_window().total()  # type: ignore[return-value]
        return self._part(self.state.total())

    def compute(self) -> Results:
        """The results of `total()`.

        Returns:
            The template's flat dict, over all groups.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([0, 1], [0.2, 0.9], groups=["DE", "FR"])
            >>> m.compute()["roc_auc"]
            1.0
        """
        return self.total().compute()

    def compute_all(self) -> Results:
        return all_results(self.total())

    def table(
        self,
        metrics: ResultNames = None,
        *,
        level: float | None = None,
        frequency_weights: bool = False,
        by_period: bool = False,
        as_arrays: bool = False,
        **arguments: Unpack[ResultArguments],
    ) -> Table:
        """The results of every group, in the order of the keys.

        Args:
            metrics: Names of results; by default those of `compute`, or "all" for `compute_all`.
            level: Adds confidence intervals at this level, such as 0.95, as `<metric>_lower` and
                `<metric>_upper`. A metric that needs a bootstrap has them only if it is named.
            frequency_weights: Whether a weight of 3 stands for three rows in those intervals.
            by_period: For groups of windows, whether each kept pane has a row. Otherwise a group's
                row covers its current window.
            as_arrays: Whether results come as NumPy arrays, which are smaller than lists.
            **arguments: The arguments of the named metrics, such as `threshold`.

        Returns:
            The `key_columns`, "start" and "end" if it is by period, and then the results.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([1, 1, 1], [0.9, 0.2, 0.8], groups=["DE", "DE", "FR"])
            >>> m.table(["count", "recall"])
            {'group': ['DE', 'FR'], 'count': [2, 1], 'recall': [0.5, 1.0]}
        """
        return self._table(metrics, level, frequency_weights, by_period, as_arrays, arguments)

    def mean(
        self,
        metric: ResultName,
        weights: Shares | KappaWeights | tuple[Shares, KappaWeights] = None,
        **arguments: Unpack[MeanArguments],
    ) -> float:
        """The mean of a metric over the groups for which it is defined, such as AUC by user.

        Args:
            metric: Its name.
            weights: "rows" or "positives" weighs each group by those; by default all weigh alike.
                The weights of kappa, "linear" or "quadratic", go to that metric. For both kinds
                pass a pair, such as `("rows", "quadratic")`.
            **arguments: The metric's arguments, such as `threshold`.

        Returns:
            The mean, or NaN if no group has a value. A metric that does not suit the scores is
            refused, as it is by `total()`.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([0, 1, 0, 1, 1], [0.2, 0.9, 0.8, 0.3, 0.5], groups=[1, 1, 2, 2, 3])
            >>> m.mean("roc_auc")
            0.5
        """
        by: object = weights
        given: dict[str, object] = {**arguments}
        if isinstance(weights, tuple) and len(weights) == 2:
            by, given["weights"] = weights
        elif weights in ("linear", "quadratic"):
            by, given["weights"] = None, weights
        if by not in (None, "rows", "positives"):
            raise ValueError(f'weights must be "rows", "positives" or None, not {brief(by)}')
        slots = current_states(self.state.slots, self._template.state)
        values = np.asarray(self._leaf.tabulate(slots, [metric], **given)[metric], float)
        if values.ndim > 1:
            raise ValueError("mean gives one number; for each class's values, use table")
        require_suited(self._leaf, slots, values, metric, **given)
        shares = ~np.isnan(values)
        if by:
            name = "count" if by == "rows" else "positives"
            shares = shares * np.asarray(self._leaf.tabulate(slots, [name])[name])
        used = np.flatnonzero(shares)
        return float(np.average(values[used], weights=shares[used])) if len(used) else np.nan

    def largest(self, count: int) -> Self:
        """The groups with the most rows.

        Args:
            count: How many to keep.

        Returns:
            A new `Grouped` without the rows of the others.

        Examples:
            >>> m = sm.Grouped(sm.BinaryMetrics())
            >>> m.update([0, 1, 1], [0.2, 0.9, 0.8], groups=["DE", "FR", "FR"])
            >>> list(m.largest(1))
            ['FR']
        """
        state, count = self.state, options.whole_number(count, "count", 0, 2**63)
        order = sorted_places(state.keys)  # so that ties fall the same way each time
        order = order[np.argsort(-state.slots.row_counts()[0][order], kind="stable")]
        return self.with_state(replace(state.select(order[:count]), forgotten=state.blank))

    @overload
    def without_window(
        self: "Grouped[Window[Part]]", span: Span = "all", now: Moment | None = None
    ) -> "Grouped[Part]": ...
    @overload
    def without_window(self, span: Span = "all", now: Moment | None = None) -> "Grouped": ...
    def without_window(self, span: Span = "all", now: Moment | None = None) -> "Grouped":
        """For groups of windows: the same groups, each with its window merged into one.

        Args:
            span: "all" takes every row, and "current" each window's `current(now)`.
            now: As for `Window.current`.

        Returns:
            A new `Grouped` of the windows' own template.

        Examples:
            >>> m = sm.Grouped(sm.Window(sm.BinaryMetrics(), size="1h"))
            >>> m.update([0, 1], [0.2, 0.9], groups="DE", timestamp=[0, 3600])
            >>> m.without_window()["DE"].count, m.without_window("current")["DE"].count
            (2, 1)
        """
        if self._layout is None:
            raise InputError("these groups hold no window")
        if span not in ("all", "current"):
            raise InputError(Option("span"), f' must be "all" or "current", not {brief(span)}')
        last = None if now is None else self._layout.pane_at(now)

        def merged(window: State) -> State:
            return as_panes(window).total() if span == "all" else as_panes(window).current(last)

        flat = Grouped(**options_of(self, template=self._leaf))
        return flat.with_state(flat.state.converted(self.state, merged), self.learned)

    def _part(self, state: State) -> Template:
        return self._template.with_state(state, self.learned.inner)

    def _plain_key_columns(self) -> tuple[str, ...]:
        return (self.options.key_name or "group",)

    def _headline(self) -> str:
        return f"groups={len(self)}, {super()._headline()}"
