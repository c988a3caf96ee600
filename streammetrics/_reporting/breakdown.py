"""Every result of one model, in sections.

This and `views` ask which kind of metrics a model has, so that no output needs to.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import cast

import numpy as np

from .._analysis.criteria import Costs, Rules
from .._analysis.frozen_model import FrozenModel
from .._analysis.frozen_model import Source as Source
from .._analysis.judging import Judge
from .._analysis.verdict import Verdict
from .._analysis.wording import key_text
from .._compose.cells import cells
from .._compose.group_state import Groups
from .._compose.nesting import late_rows
from .._compose.pane_state import Panes
from .._compose.window import Moment
from .._core.accumulator import Accumulator, Columns, Metrics, Results
from .._core.state import Stack
from .._core.tabulating import results_or_gaps
from .._inputs.arrays import Array, ArrayLike, brief
from .._inputs.categories import Label
from .._inputs.distinct import selected
from .._inputs.keys import Key, sorted_places
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR, METRICS
from .._measures.paired_test import PairedTest
from .._metrics.binary import BinaryMetrics
from .._metrics.paired import is_pair, side_and_metric
from .._metrics.per_class import PerClassMetrics
from .._metrics.score_distribution import ScoreDistribution
from .._tables import Table
from ..exceptions import InputError
from .bounds import class_bounds, state_bounds
from .intervals import class_intervals, state_intervals
from .model_results import ModelResults
from .nesting import Nesting, SnapshotRequest
from .records import ROW_COUNTS, Column, Scope, Section, columns_of
from .scores import Scores, recent
from .slices import fairness_of, weak_slices_of

_MAX_LISTED_CLASSES = 2000  # Of more, only those with rows are listed.


class Breakdown(Nesting, ModelResults):
    """One named model, taken apart, with what our own outputs need beyond `ModelResults`.

    Attributes:
        pair_names: What to call the sides "a" and "b" of a pair.
        rules: What counts as worse, and what errors cost.
        baseline: What the model is set against, or None.
        has_labels: Whether its rows have labels, which those of a `ScoreDistribution` have not.
        scores: What the scores say without labels, for a join or with a baseline; else None.
    """

    def __init__(self, name: str, frozen: FrozenModel, request: SnapshotRequest) -> None:
        super().__init__(frozen.rows, request.span, frozen.end)
        self.name, self._frozen, self._request = name, frozen, request
        self.pair_names, self.rules = request.pair_names, Rules(self.leaf, **request.criteria)
        self.baseline, self.has_labels = request.baseline, frozen.has_labels
        self._judge = Judge(frozen, self.baseline, self.rules, request.now)
        self.covers = "the rows of the current window" if self.is_current else "all rows"
        if frozen.counters and "labelled_share" not in frozen.counters:
            self.covers += " whose wait for a label is over"
        if request.chosen:
            self._require_known(request.chosen)
        self.scores = self._scores()

    @cached
    def overall(self) -> Section:
        results = dict.fromkeys(self._empty_results, math.nan) | self._results(self.total)
        table = {key: [value] for key, value in results.items()}
        return self._section("overall", [None], self._stack([self.total]), table)

    @cached
    def classes(self) -> Section | None:
        """The results of each class against the rest, or without labels its share."""
        match self.total:
            case ScoreDistribution() as rows if rows.options.classes:
                labels, shares = zip(*rows.class_shares().items(), strict=True)
                return Section("class", labels, columns_of({"predicted_share": shares}))
            case PerClassMetrics() as rows:
                metrics: Metrics = None if self._request.metrics is None else "all"
                is_wide = rows.state.width > _MAX_LISTED_CLASSES
                table = rows.class_table(metrics, skip_empty=is_wide)
                keys = table.pop("class")
                if is_wide:
                    return Section("class", keys, self._columns(table))
                intervals, bounds = partial(class_intervals, rows), partial(class_bounds, rows)
                return Section("class", keys, self._columns(table), None, intervals, bounds)
        return None

    @cached
    def groups(self) -> Section | None:
        return self.largest_groups(self.group_count)

    @cached
    def periods(self) -> Section | None:
        stack = self._stack(self.panes)
        return (
            self._section("period", self.starts, stack, self._table(stack)) if self.panes else None
        )

    @cached
    def feed(self) -> Section:
        late = {"late": late_rows(self.source)} if self.has_window else {}
        counts = self._frozen.counters | late
        return Section("feed", [None], columns_of({key: [n] for key, n in counts.items()}))

    @property
    def sections(self) -> list[Section]:
        found = self.overall, self.classes, self.groups, self.periods, self.feed
        own = [section for section in found if section is not None]
        return own + (self.scores.sections if self.scores else [])

    @cached
    def verdict(self) -> Verdict:
        return self._judge.verdict()

    @property
    def can_compare(self) -> bool:
        """Whether there is a baseline or there are periods, without which no verdict is found."""
        return self.has_window or self.baseline is not None

    @cached
    def weak_slices(self) -> Table | None:
        return (
            weak_slices_of(self.grouped, self.rules) if self.grouped and self.has_labels else None
        )

    @cached
    def fairness(self) -> Table | None:
        return fairness_of(self.grouped) if self.grouped and self.has_labels else None

    def by_period(self, count: int) -> Section | None:
        """The judged metrics of the largest groups in each pane. A key is a group and a start."""
        if not (self.history and self.periods and (chosen := self.largest(count))):
            return None
        keys, panes, stack = cells(cast(Groups | Panes, self.source.state))
        slots = np.flatnonzero([*map(chosen.state.slot_of.__contains__, keys)])
        stack = stack.take(slots)
        table: Columns = {"count": stack.row_counts()[0]}
        names = self.rules.metrics if self.has_labels else ["flag_rate", "mean"]
        for key in (c.key for n in names for c in self.overall.columns.values() if c.metric == n):
            table |= self.leaf.tabulate(stack, [key], **self._extras.get(key, {}))
        start = cache(self.history.pane_start)
        places = [(keys[slot], start(int(panes[slot]))) for slot in slots]
        return self._section("group", places, stack, table)

    def baseline_value(self, metric: str) -> float:
        """A metric in the baseline, at this model's threshold. NaN where there is none."""
        return self._judge.labels.baseline_value(metric)

    def largest_groups(self, count: int) -> Section | None:
        if (chosen := self.largest(count)) is None:
            return None
        count, order = min(count, self.group_count), sorted_places(chosen.state.keys)
        keys = [*selected(chosen.state.keys, order)]
        if count > len(keys):  # The groups whose own window is empty come last.
            keys += [k for k in self.every_group or () if k not in chosen][: count - len(keys)]
        stack = chosen.state.slots.take(order, count)
        return self._section("group", keys, stack, self._table(stack))

    def narrowed(self, where: Mapping[str, Key], since: Moment | None = None) -> "Breakdown":
        """Some groups from some time on, against their own baseline if they have one."""
        baseline = self.baseline and self.baseline.narrowed(where)
        frozen = self._frozen.narrowed(where, since)
        return Breakdown(self.name, frozen, self._request._replace(baseline=baseline))

    def each_group(self) -> Iterator["Breakdown"]:
        """Each group's rows in the span, as a model of its own."""
        for key, rows in (self.grouped or {}).items():
            yield self._part(joined(self.name, key_text(key)), rows)

    @property
    def singles(self) -> list["Breakdown"]:
        """Each model of a pair over all groups, or else this model."""
        return self._sides if is_pair(self.leaf) else [self]

    def name_of(self, side: str) -> str:
        return joined(self.name, self.pair_names.get(side, ""))

    @property
    def positives(self) -> tuple[Label, int] | None:
        """The label that a single model counts as positive, and its rows, if it has one."""
        if not isinstance(self.total, BinaryMetrics):
            return None
        return self.total.pos_label, int(self.built_in_results["positives"])

    @property
    def threshold(self) -> float | None:
        """From what score a single model flags a row: NaN if none is set, None if none can be."""
        return self.built_in_results.get("threshold")

    @property
    def average(self) -> str | None:
        """How the overall results join those of the classes, if they do."""
        return "macro" if isinstance(self.leaf, PerClassMetrics) else None

    @cached
    def built_in_results(self) -> Results:
        """Those of a single model with one score for each row, whatever a subclass leaves out."""
        match self.total:
            case BinaryMetrics() as rows:
                return BinaryMetrics.compute(rows)
            case ScoreDistribution() as rows if not rows.options.classes:
                return ScoreDistribution.compute(rows)
        return {}

    @property
    def awaits_labels(self) -> bool:
        """Whether labels come after their predictions, so that new rows may have none yet."""
        return bool(self._frozen.counters)

    @cached
    def paired_test(self) -> PairedTest | None:
        """The paired test of the ROC AUCs. It allows for repeated looks if it `is_watched`."""
        return self.total.roc_auc_test(anytime=self.is_watched) if is_pair(self.total) else None

    @property
    def is_watched(self) -> bool:
        """Whether it is a look at a stream that goes on, as on the live page, and not the last."""
        return self._request.span == "current"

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
        sides = ("a_", "b_") if is_pair(self.leaf) else ("",)
        return {side + name: self.rules.costs(name) for side in sides for name in names}

    def _require_known(self, metrics: Iterable[str]) -> None:
        known = dict.fromkeys(side_and_metric(self.leaf, key)[1] for key in self._empty_results)
        known |= dict.fromkeys(self.baseline.metrics if self.baseline else ())
        if unknown := [metric for metric in metrics if metric not in known]:
            if (name := unknown[0]) in METRICS and METRICS[name].needs_arguments:
                raise InputError(
                    f"{name} needs arguments, and a snapshot takes none but fp_cost and fn_cost; "
                    "return it from the compute() of a subclass"
                )
            raise InputError(
                f"{type(self.leaf).__name__} has no metric {brief(name)}; "
                f"choose from {', '.join(n for n in known if not n.endswith(MAX_ERROR))}"
            )

    def _part(self, name: str, rows: Accumulator) -> "Breakdown":
        return Breakdown(name, FrozenModel.of(rows), self._request._replace(baseline=None))

    def _scores(self) -> Scores | None:
        request, frozen = self._request, self._frozen
        baseline = self.baseline if self.baseline and self.baseline.has_scores else None
        if frozen.scored is None or not (baseline or frozen.predictions):
            return None
        blank = self._columns({key: [value] for key, value in self._empty_results.items()})
        given = {column.metric for column in blank.values()}
        labelled = Nesting(self.source, request.span, self._end) if self.has_labels else None
        rows = recent(frozen.scored) if frozen.predictions and self.is_current else frozen.scored
        return Scores(rows, request._replace(baseline=baseline), self.rules, labelled, given)

    def _results(self, model: Accumulator) -> Results:
        found = results_or_gaps(model, everything=self._request.metrics is not None)
        extras = self._extra_columns(self._stack([model]), found)
        return found | {key: float(column[0]) for key, column in extras.items()}

    def _table(self, stack: Stack) -> Columns:
        """The results that `overall` has, for each state."""
        plain = [key for key in self.overall.columns if not self._extras.get(key)]
        table = self.leaf.tabulate(stack, plain if self._request.chosen else self._request.metrics)
        table |= self._extra_columns(stack, table)
        undefined = np.full(len(stack), math.nan)
        return {key: table.get(key, undefined) for key in self.overall.columns}

    def _extra_columns(self, stack: Stack, known: Container[str]) -> Columns:
        missing = {key: costs for key, costs in self._extras.items() if key not in known}
        return {k: self.leaf.tabulate(stack, [k], **costs)[k] for k, costs in missing.items()}

    def _section(
        self, scope: Scope, keys: Sequence[Key], stack: Stack, table: Mapping[str, ArrayLike]
    ) -> Section:
        """With a row for each state of a stack."""
        intervals = partial(state_intervals, self.leaf, stack, self.rules)
        bounds = partial(state_bounds, self.leaf, stack, self.rules)
        names = self.key_names if scope == "group" else None
        return Section(scope, keys, self._columns(table), names, intervals, bounds)

    def _stack(self, parts: Iterable[Accumulator]) -> Stack:
        return self.leaf.state.stack([part.state for part in parts])

    def _numbers(self, key: str, values: ArrayLike) -> Array:
        """A user's `compute` may return anything."""
        found = np.asarray(values)
        if found.ndim == 1 and found.dtype.kind in "biufO":
            with suppress(TypeError, ValueError):
                return found.astype(float) if found.dtype == object else found
        raise InputError(
            f"each result of {type(self.leaf).__name__}.compute() must be one number, but "
            f"{key!r} is {brief(values[0])}"
        )

    def _columns(self, table: Mapping[str, ArrayLike]) -> dict[str, Column]:
        """The columns that were asked for."""
        split = partial(side_and_metric, self.leaf)
        columns = {key: Column(*split(key), self._numbers(key, own)) for key, own in table.items()}
        if self._frozen.predictions:  # Their flag rate is the true one, as it waits for no label.
            columns = {k: c for k, c in columns.items() if not c.metric.startswith("flag_rate")}
        if self._request.chosen is None:
            return columns
        names = *self._request.chosen, *self.rules.asked_for
        wanted = {*ROW_COUNTS, *names, *(name + MAX_ERROR for name in names)}
        return {key: column for key, column in columns.items() if column.metric in wanted}


def joined(*parts: object) -> str:
    """One name from those of a model and its parts."""
    return ": ".join(filter(None, map(str, parts)))
