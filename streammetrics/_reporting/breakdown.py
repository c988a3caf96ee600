"""Every result of one model, in sections. Only this asks which kind of metrics it has."""

import math
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._analysis.baseline import Baseline
from .._analysis.verdict import Criteria, Verdict
from .._compose.grouped import Grouped
from .._compose.label_join import LabelJoin
from .._compose.unlabelled import has_scores
from .._compose.window import Moment, Window
from .._core.accumulator import Accumulator, Metrics, Results, all_results
from .._inputs.arrays import ArrayLike, brief
from .._inputs.categories import Label
from .._inputs.keys import Key
from .._kernels.threads import cached
from .._measures.catalog import MAX_ERROR
from .._measures.paired_test import PairedTest
from .._metrics.binary import BinaryMetrics
from .._metrics.paired import PairedMetrics
from .._metrics.per_class import PerClassMetrics
from .._metrics.score_distribution import ScoreDistribution
from ..exceptions import InputError
from .nesting import Nesting, Span, panes_of
from .records import ROW_COUNTS, Column, Section
from .scores import Scores, recent

Source: TypeAlias = Accumulator[Any] | LabelJoin[Any]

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
        has_labels: Whether its rows have labels, which those of a `ScoreDistribution` have not.
        covers: Which rows the results cover, in words.
        scores: What the scores say without labels, for a join or with a baseline; else None.
    """

    def __init__(self, name: str, source: Source, request: Request) -> None:
        self.name, self.pair_names, self._request = name, request.pair_names, request
        self._counters: Results = {}
        end, is_settled, predictions = request.now, False, None
        if isinstance(source, LabelJoin):
            view = source.view(request.now)
            predictions = source.predictions() if has_scores(view.target) else None
            source, end = view.target, view.end
            self._counters |= view.counters
            if view.labelled_share is None:
                is_settled = True
            else:
                self._counters["labelled_share"] = view.labelled_share
        elif not isinstance(source, Accumulator):
            kind = type(source).__name__
            raise InputError(f"expected an accumulator, a LabelJoin or a dict of them, not {kind}")
        super().__init__(source, request.span, end)
        self._has_classes = isinstance(self.leaf, PerClassMetrics)
        self.has_labels = not isinstance(self.leaf, ScoreDistribution)
        self._has_predictions = predictions is not None
        self.covers = "the rows of the current window" if self.is_current else "all rows"
        self.covers += " whose wait for a label is over" * is_settled
        self._chosen = None if request.metrics == "all" else request.metrics
        if baseline := request.baseline:
            baseline.require_alike(self.source)
        if self._chosen:
            known = dict.fromkeys(self._split(key)[1] for key in self._empty_results)
            known |= dict.fromkeys(baseline.metrics if baseline else ())
            if unknown := [metric for metric in self._chosen if metric not in known]:
                raise InputError(
                    f"{type(self.leaf).__name__} has no metric {brief(unknown[0])}; "
                    f"choose from {', '.join(n for n in known if not n.endswith(MAX_ERROR))}"
                )
        self.scores = self._scores(predictions) if baseline or self._has_predictions else None

    @cached
    def overall(self) -> Section:
        """The results of all groups together."""
        results = dict.fromkeys(self._empty_results, math.nan) | self._results(self.total)
        columns = self._columns({key: [value] for key, value in results.items()})
        parts = partial(_sides, self.total)
        return Section("overall", [None], columns, None, parts, self._has_classes)

    @cached
    def classes(self) -> Section | None:
        """The results of each class against the rest, or without labels its share."""
        if isinstance(self.total, ScoreDistribution) and self.total.options.classes:
            shares = self.total.class_shares()
            column = Column("", "predicted_share", np.array(list(shares.values())))
            return Section("class", list(shares), {column.key: column})
        if not isinstance(self.total, PerClassMetrics):
            return None
        metrics: Metrics = None if self._request.metrics is None else "all"
        skip_empty = self.total.state.width > _MAX_LISTED_CLASSES
        table = self.total.class_table(metrics, skip_empty=skip_empty)
        return Section("class", table.pop("class"), self._columns(table))

    @cached
    def groups(self) -> Section | None:
        """The results of each group."""
        return self.largest_groups(self.group_count)

    @cached
    def periods(self) -> Section | None:
        """The results of each kept pane, whatever the span."""
        if not self.history:
            return None
        (starts, _), columns = self._table(self.history, 2)
        parts = cache(partial(_sides, self.history))
        section = Section("period", starts, columns, None, parts, self._has_classes)
        return section if starts else None

    @cached
    def feed(self) -> Section:
        """How the rows arrived: a join's counters, and a window's `late`."""
        counts = self._counters | ({"late": self.late} if self.has_window else {})
        return Section("feed", [None], {k: Column("", k, np.array([n])) for k, n in counts.items()})

    @property
    def sections(self) -> list[Section]:
        """Every section that the model has."""
        found = self.overall, self.classes, self.groups, self.periods, self.feed
        own = [section for section in found if section is not None]
        return own + (self.scores.sections if self.scores else [])

    def largest_groups(self, count: int) -> Section | None:
        """The results of the groups with the most rows, at the cost of those alone."""
        if (chosen := self.largest(count)) is None:
            return None
        count, names = min(count, self.group_count), self.key_names
        key_columns, columns = self._table(chosen, len(chosen.key_names or [None]))
        keys = list(zip(*key_columns, strict=True)) if names else key_columns[0]
        if count > len(keys):  # A group with a window of its own stays when that window is empty.
            keys += [key for key in self.source if key not in chosen][: count - len(keys)]
            for key, column in columns.items():
                rest = np.full(count - len(chosen), self._empty_results.get(key, math.nan))
                columns[key] = column._replace(values=np.r_[column.values, rest])
        return Section("group", keys, columns, names)

    @property
    def singles(self) -> list["Breakdown"]:
        """Each model of a pair over all groups, or else this model."""
        return self._pair if isinstance(self.total, PairedMetrics) else [self]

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
        is_binary = isinstance(self.leaf, ScoreDistribution) and not self.leaf.options.classes
        return is_binary or self.pos_label is not None

    @cached
    def paired_test(self) -> PairedTest | None:
        """DeLong's test of a pair. There is none with weights, whose meaning it cannot know."""
        try:
            return self.total.roc_auc_test() if isinstance(self.total, PairedMetrics) else None
        except ValueError:
            return None

    def each_group(self) -> Iterator["Breakdown"]:
        """Each group's rows in the span, as a model of its own."""
        for key, part in (self.largest(self.group_count) or {}).items():
            yield Breakdown(joined(self.name, key_text(key)), part, self._request)

    @cached
    def verdict(self) -> Verdict:
        """Whether the model is worse than the baseline, or than its own earlier periods."""
        return Verdict("undecided", "There are too few rows to say.", (), (), (), "labels")

    @cached
    def _empty_results(self) -> Results:
        """They have every key, so that no stray row can make a result disappear."""
        return self._results(self.leaf)

    @cached
    def _pair(self) -> list["Breakdown"]:
        request = self._request._replace(baseline=None)
        return [Breakdown(self.name_of(s), getattr(self.total, s), request) for s in "ab"]

    def _scores(self, predictions: Accumulator[Any] | None) -> Scores:
        request, source = self._request, self.source
        if predictions is not None:
            source = recent(predictions) if self.is_current else predictions
        own = self._columns(dict.fromkeys(self._empty_results, ())).values()
        return Scores(
            source,
            request.span,
            request.now,
            labelled=Nesting(self.source, request.span, self._end),
            baseline=request.baseline,
            metrics=self._chosen,
            level=request.level,
            without={column.metric for column in own},
        )

    def _results(self, model: Accumulator[Any]) -> Results:
        return model.compute() if self._request.metrics is None else all_results(model)

    def _table(
        self, wrapper: Grouped[Any] | Window[Any], key_count: int
    ) -> tuple[list[list[Key]], dict[str, Column]]:
        """A wrapper's key columns, and for each of its parts the results that `overall` has."""
        wanted = list(self.overall.columns)
        metrics = self._request.metrics if self._chosen is None else wanted
        table = wrapper.table(metrics, as_arrays=True)
        keys = [table.pop(name) for name in list(table)[:key_count]]
        undefined = np.full(len(keys[0]), math.nan)
        return keys, self._columns({key: table.get(key, undefined) for key in wanted})

    def _columns(self, table: Mapping[str, ArrayLike]) -> dict[str, Column]:
        """The columns that were asked for."""
        columns = {key: Column(*self._split(key), np.asarray(c)) for key, c in table.items()}
        if self._has_predictions:  # Their flag rate is the true one, as it waits for no label.
            columns = {k: c for k, c in columns.items() if not c.metric.startswith("flag_rate")}
        if self._chosen is None:
            return columns
        wanted = {*ROW_COUNTS, *self._chosen, *(name + MAX_ERROR for name in self._chosen)}
        return {key: column for key, column in columns.items() if column.metric in wanted}

    def _split(self, key: str) -> tuple[str, str]:
        """The side and the metric in a key of `compute()`."""
        is_sided = isinstance(self.leaf, PairedMetrics) and key.startswith(("a_", "b_"))
        return (key[0], key[2:]) if is_sided else ("", key)


def _sides(model: Accumulator[Any], side: str) -> list[Accumulator[Any]]:
    """One side of each pane of a window, or of a model that has none."""
    parts = panes_of(model).values() if isinstance(model, Window) else [model]
    return [getattr(part, side) if side else part for part in parts]


def joined(*parts: object) -> str:
    """One name from those of a model and its parts."""
    return ": ".join(filter(None, map(str, parts)))


def key_text(key: Key) -> str:
    """A group's key as people read it."""
    if isinstance(key, tuple):
        return ", ".join(map(key_text, key))
    return "(missing)" if key is None else str(key)
