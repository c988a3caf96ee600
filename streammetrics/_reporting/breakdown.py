"""Every result of one model, in sections. Only this asks which kind of metrics it has."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np

from .._analysis.baseline import Baseline
from .._analysis.criteria import Costs, Criteria, Rules
from .._analysis.judging import Judge
from .._analysis.reading import Reading
from .._analysis.reading import Source as Source
from .._analysis.verdict import Verdict
from .._analysis.wording import key_text as key_text
from .._compose.cells import cells
from .._compose.grouped import Grouped
from .._compose.window import Moment, Window
from .._core.accumulator import Accumulator, Columns, Metrics, Results
from .._core.state import Stack
from .._inputs.arrays import Array, ArrayLike, brief
from .._inputs.categories import Label
from .._inputs.keys import Key, sorted_places
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR
from .._measures.paired_test import PairedTest
from .._metrics.binary import BinaryMetrics
from .._metrics.paired import PairedMetrics
from .._metrics.per_class import PerClassMetrics
from .._metrics.score_distribution import ScoreDistribution
from .._tables import Table
from ..exceptions import InputError
from .intervals import StateIntervals, class_intervals
from .nesting import Nesting, Span
from .records import ROW_COUNTS, Column, Section
from .scores import Scores, recent
from .slices import fairness_of, weak_slices_of

_MAX_LISTED_CLASSES = 2000  # Of more, only those with rows are listed.


class Request(NamedTuple):
    """The arguments of `snapshot`."""

    metrics: Metrics
    span: Span
    now: Moment | None
    pair_names: dict[str, str]
    baseline: Baseline | None
    level: float
    criteria: Criteria


class Breakdown(Nesting):
    """One named model, taken apart. A section is None where the model has no such rows.

    Attributes:
        name: The model's name.
        pair_names: What to call the sides "a" and "b" of a pair.
        criteria: What counts as worse, and what errors cost.
        rules: The criteria, checked and with their defaults.
        baseline: What the model is set against, or None.
        has_labels: Whether its rows have labels, which those of a `ScoreDistribution` have not.
        covers: Which rows the results cover, in words.
        scores: What the scores say without labels, for a join or with a baseline; else None.
    """

    def __init__(self, name: str, reading: Reading, request: Request) -> None:
        super().__init__(reading.rows, request.span, reading.end)
        self.name, self._reading, self._request = name, reading, request
        self.pair_names, self.criteria = request.pair_names, request.criteria
        self.baseline, self.has_labels = request.baseline, reading.has_labels
        self.rules = Rules(self.leaf, **self.criteria)
        self._judge = Judge(reading, self.baseline, self.rules, request.now)
        self._pair = self.leaf if isinstance(self.leaf, PairedMetrics) else None
        self.covers = "the rows of the current window" if self.is_current else "all rows"
        if reading.counters and "labelled_share" not in reading.counters:
            self.covers += " whose wait for a label is over"
        self._chosen = None if request.metrics == "all" else request.metrics
        if self._chosen:
            known = dict.fromkeys(self._split(key)[1] for key in self._empty_results)
            known |= dict.fromkeys(self.baseline.metrics if self.baseline else ())
            if unknown := [metric for metric in self._chosen if metric not in known]:
                raise InputError(
                    f"{type(self.leaf).__name__} has no metric {brief(unknown[0])}; "
                    f"choose from {', '.join(n for n in known if not n.endswith(MAX_ERROR))}"
                )
        self.scores = self._scores()

    @cached
    def overall(self) -> Section:
        """The results of all groups together."""
        results = dict.fromkeys(self._empty_results, math.nan) | self._results(self.total)
        columns = self._columns({key: [value] for key, value in results.items()})
        intervals = self._intervals(1, partial(_stacked, self.leaf, self.total))
        return Section("overall", [None], columns, None, intervals)

    @cached
    def classes(self) -> Section | None:
        """The results of each class against the rest, or without labels its share."""
        match self.total:
            case ScoreDistribution() as rows if rows.options.classes:
                shares = rows.class_shares()
                column = Column("", "predicted_share", np.array(list(shares.values())))
                return Section("class", list(shares), {column.key: column})
            case PerClassMetrics() as rows:
                metrics: Metrics = None if self._request.metrics is None else "all"
                is_wide = rows.state.width > _MAX_LISTED_CLASSES
                table = rows.class_table(metrics, skip_empty=is_wide)
                intervals = None if is_wide else partial(class_intervals, rows)
                return Section("class", table.pop("class"), self._columns(table), None, intervals)
        return None

    @cached
    def groups(self) -> Section | None:
        """The results of each group."""
        return self.largest_groups(self.group_count)

    @cached
    def periods(self) -> Section | None:
        """The results of each kept pane, whatever the span."""
        if not ((history := self.pooled_history) and history.state.panes):
            return None
        (starts, _), columns = self._table(history, 2)
        intervals = self._intervals(len(starts), partial(_pane_states, self.leaf, history))
        return Section("period", starts, columns, None, intervals)

    @cached
    def feed(self) -> Section:
        """How the rows arrived: a join's counters, and a window's `late`."""
        counts = self._reading.counters | ({"late": self.late} if self.has_window else {})
        return Section("feed", [None], {k: Column("", k, np.array([n])) for k, n in counts.items()})

    @property
    def sections(self) -> list[Section]:
        """Every section that the model has."""
        found = self.overall, self.classes, self.groups, self.periods, self.feed
        own = [section for section in found if section is not None]
        return own + (self.scores.sections if self.scores else [])

    @cached
    def verdict(self) -> Verdict:
        """Whether the model is worse than the baseline, or than its own earlier periods."""
        return self._judge.verdict()

    @property
    def can_compare(self) -> bool:
        """Whether there is a baseline or there are periods, without which no verdict is found."""
        return self.has_window or self.baseline is not None

    @cached
    def weak_slices(self) -> Table | None:
        """The slices that are worse than the others, by each metric that the verdict judges."""
        return (
            weak_slices_of(self.grouped, self.rules) if self.grouped and self.has_labels else None
        )

    @cached
    def fairness(self) -> Table | None:
        """The gaps between the groups of each key column, for a binary model."""
        return fairness_of(self.grouped) if self.grouped and self.has_labels else None

    @property
    def chief_keys(self) -> list[str]:
        """The keys of the judged metrics, or without labels of the flag rate and the mean score."""
        names = self.rules.metrics if self.has_labels else ["flag_rate", "mean"]
        columns = self.overall.columns.values()
        return [c.key for name in names for c in columns if c.metric == name]

    def by_period(self, count: int) -> Section | None:
        """The chief results of the largest groups in each pane. A key is a group and a start."""
        if not (self.has_groups and self.periods and (chosen := self.largest(count))):
            return None
        keys, panes, stack = cells(self.source.state)
        slots = np.flatnonzero([*map(chosen.state.slot_of.__contains__, keys)])
        targets = np.full(len(keys), -1, np.int32)
        targets[slots] = np.arange(len(slots))
        stack = self.leaf.state.stack().merge([(stack, targets)], len(slots))
        table: Columns = {"count": stack.row_counts()[0]}
        for key in self.chief_keys:
            table |= self.leaf.tabulate(stack, [key], **self._extras.get(key, {}))
        assert self.history
        start = cache(self.history.pane_start)
        places = [(keys[slot], start(int(panes[slot]))) for slot in slots]
        intervals = self._intervals(len(slots), lambda: (stack, slice(None)))
        return Section("group", places, self._columns(table), self.key_names, intervals)

    def baseline_value(self, metric: str) -> float:
        """A metric in the baseline, at this model's threshold. NaN where there is none."""
        return self._judge.labels.baseline_value(metric)

    def largest_groups(self, count: int) -> Section | None:
        """The results of the groups with the most rows, at the cost of those alone."""
        if (chosen := self.largest(count)) is None:
            return None
        count, names = min(count, self.group_count), self.key_names
        key_columns, columns = self._table(chosen, len(chosen.key_columns))
        keys = list(zip(*key_columns, strict=True)) if names else key_columns[0]
        intervals = self._intervals(len(keys), partial(_group_states, chosen))
        if count > len(keys):  # A group with a window of its own stays when that window is empty.
            keys += [k for k in self._outer_groups or () if k not in chosen][: count - len(keys)]
            for key, column in columns.items():
                rest = np.full(count - len(chosen), self._empty_results.get(key, math.nan))
                columns[key] = column._replace(values=np.r_[column.values, rest])
        return Section("group", keys, columns, names, intervals)

    def narrowed(self, where: Mapping[str, Key], since: Moment | None = None) -> "Breakdown":
        """Some groups from some time on, against their own baseline if they have one."""
        baseline = self.baseline and self.baseline.narrowed(where)
        reading = self._reading.narrowed(where, since)
        return Breakdown(self.name, reading, self._request._replace(baseline=baseline))

    def each_group(self) -> Iterator["Breakdown"]:
        """Each group's rows in the span, as a model of its own."""
        for key, rows in (self.grouped or {}).items():
            yield self._part(joined(self.name, key_text(key)), rows)

    @property
    def singles(self) -> list["Breakdown"]:
        """Each model of a pair over all groups, or else this model."""
        return self._sides if self._pair else [self]

    def name_of(self, side: str) -> str:
        """The name of one model of a pair, or of this model for an empty `side`."""
        return joined(self.name, self.pair_names.get(side, ""))

    @property
    def pos_label(self) -> Label | None:
        """The positive label of a single binary model, or None for other kinds."""
        return self.total.pos_label if isinstance(self.total, BinaryMetrics) else None

    @property
    def has_threshold(self) -> bool:
        """Whether a single model flags the rows whose score reaches a threshold."""
        return self.pos_label is not None or not (self.has_labels or self.classes)

    @cached
    def paired_test(self) -> PairedTest | None:
        """The paired test of the ROC AUCs. A pair over time is looked at again and again."""
        pair = cast(PairedMetrics, self.total)
        return pair.roc_auc_test(anytime=self.is_watched) if self._pair else None

    @property
    def is_watched(self) -> bool:
        """Whether rows go on coming, as in a window or a join, so that results are read often."""
        return self.has_window or bool(self._reading.counters)

    @cached
    def _empty_results(self) -> Results:
        """They have every key, so that no stray row can make a result disappear."""
        return self._results(self.leaf)

    @cached
    def _sides(self) -> list["Breakdown"]:
        return [self._part(self.name_of(side), getattr(self.total, side)) for side in "ab"]

    @cached
    def _extras(self) -> dict[str, Costs]:
        """The keys of the costs and of the metrics that are watched, each with its arguments."""
        names = self.rules.asked_for if self.has_labels else []
        sides = ("a_", "b_") if self._pair else ("",)
        return {side + name: self.rules.costs(name) for side in sides for name in names}

    def _part(self, name: str, rows: Accumulator[Any]) -> "Breakdown":
        return Breakdown(name, Reading.of(rows), self._request._replace(baseline=None))

    def _scores(self) -> Scores | None:
        request, reading = self._request, self._reading
        baseline = self.baseline if self.baseline and self.baseline.has_scores else None
        if reading.scored is None or not (baseline or reading.predictions):
            return None
        return Scores(
            recent(reading.scored) if reading.predictions and self.is_current else reading.scored,
            request.span,
            request.now,
            labelled=Nesting(self.source, request.span, self._end) if self.has_labels else None,
            baseline=baseline,
            metrics=self._chosen,
            level=request.level,
            rules=self.rules,
            without={c.metric for c in self._columns(self._empty_results).values()},
        )

    def _results(self, model: Accumulator[Any]) -> Results:
        found = model.compute() if self._request.metrics is None else model.compute_all()
        for key in [key for key in self._extras if key not in found]:
            table = self.leaf.tabulate(_stacked(self.leaf, model)[0], [key], **self._extras[key])
            found = found | {key: float(table[key][0])}
        return found

    def _table(
        self, wrapper: Grouped[Any] | Window[Any], key_count: int
    ) -> tuple[list[list[Key]], dict[str, Column]]:
        """A wrapper's key columns, and for each of its parts the results that `overall` has."""
        wanted = list(self.overall.columns)
        plain = [key for key in wanted if not self._extras.get(key)]
        table = wrapper.table(plain if self._chosen else self._request.metrics, as_arrays=True)
        keys = [table.pop(name) for name in list(table)[:key_count]]
        for key in wanted:
            if key in self._extras and key not in table:
                table[key] = wrapper.table([key], as_arrays=True, **self._extras[key])[key]
        undefined = np.full(len(keys[0]), math.nan)
        return keys, self._columns({key: table.get(key, undefined) for key in wanted})

    def _columns(self, table: Mapping[str, ArrayLike]) -> dict[str, Column]:
        """The columns that were asked for."""
        columns = {key: Column(*self._split(key), np.asarray(c)) for key, c in table.items()}
        if self._reading.predictions:  # Their flag rate is the true one, as it waits for no label.
            columns = {k: c for k, c in columns.items() if not c.metric.startswith("flag_rate")}
        if self._chosen is None:
            return columns
        names = *self._chosen, *self.rules.asked_for
        wanted = {*ROW_COUNTS, *names, *(name + MAX_ERROR for name in names)}
        return {key: column for key, column in columns.items() if column.metric in wanted}

    def _intervals(
        self, size: int, states: Callable[[], tuple[Stack[Any], Array | slice]]
    ) -> StateIntervals | None:
        intervals = StateIntervals(self.leaf, size, cache(states), self.rules)
        return intervals if self.has_labels else None

    def _split(self, key: str) -> tuple[str, str]:
        """The side and the metric in a key of `compute()`."""
        return (key[0], key[2:]) if self._pair and key.startswith(("a_", "b_")) else ("", key)


def _stacked(leaf: Accumulator[Any], *parts: Accumulator[Any]) -> tuple[Stack[Any], slice]:
    return leaf.state.stack([part.state for part in parts]), slice(None)


def _pane_states(leaf: Accumulator[Any], window: Window[Any]) -> tuple[Stack[Any], slice]:
    return _stacked(leaf, *window.panes().values())


def _group_states(grouped: Grouped[Any]) -> tuple[Stack[Any], Array]:
    return grouped.state.slots, sorted_places(grouped.state.keys)


def joined(*parts: object) -> str:
    """One name from those of a model and its parts."""
    return ": ".join(filter(None, map(str, parts)))
