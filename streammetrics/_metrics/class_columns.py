"""Answer for many states with several classes, by the keys of their results."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, cast

import numpy as np

from .._core.state import Stack, State
from .._core.tabulating import Columns, Given, Metrics, as_columns, unused_argument
from .._inputs.arrays import Array
from .._measures.bounds import max_error
from .._measures.catalog import MAX_ERROR, METRICS
from ..exceptions import InputError
from .class_evaluator import Averaging, ClassEvaluator
from .class_methods import Labels

_MORE_KEYWORDS = {"kappa": ("weights",), "roc_auc": ("multi_class",)}
_ROW_COUNTS = ("count", "omitted")


def keywords(own: Mapping[str, Collection[str]], counts: Iterable[str]) -> dict[str, list[str]]:
    """Every key with its arguments, given the metrics and the row counts that only one kind has."""
    shared = {n: [*m.arguments, *_MORE_KEYWORDS.get(n, ()), "average"] for n, m in METRICS.items()}
    found = {key: list[str]() for key in (*_ROW_COUNTS, *counts)}
    for name, names in (shared | dict(own)).items():
        found[name] = found[name + MAX_ERROR] = [*names, "labels"]
    return found | {"classes_scored": ["labels"]}


def decoded(key: str) -> tuple[str, Given]:
    """The metric that a result stands for, and the arguments that its key implies."""
    if top := re.fullmatch(r"top_(\d+)_accuracy", key):
        return "top_k_accuracy", {"k": int(top[1])}
    return ("roc_auc", {"multi_class": "ovo"}) if key == "roc_auc_ovo" else (key, {})


class MetricCall(NamedTuple):
    """What to ask an evaluator for one key."""

    name: str
    average: Averaging | None
    given: Given
    is_error: bool

    @classmethod
    def of(cls, key: str, arguments: Given) -> "MetricCall":
        name, implied = decoded(key.removesuffix(MAX_ERROR))
        given = {k: v for k, v in arguments.items() if k not in ("average", "labels")}
        average = cast(Averaging | None, arguments.get("average", "auto"))
        return cls(name, average, given | dict(implied), key.endswith(MAX_ERROR))

    def result(self, evaluator: ClassEvaluator) -> float | Array:
        if self.name == "out_of_range":
            return evaluator.out_of_range
        if self.name == "classes_scored":
            each = evaluator.value("roc_auc", None, {}) if evaluator.offers("scores") else math.nan
            return int(np.count_nonzero(~np.isnan(each)))
        value = evaluator.value(self.name, self.average, self.given)
        if not self.is_error:
            return value
        lower, upper = np.transpose(evaluator.bounds(self.name, self.average, self.given))
        return np.where(np.isnan(value), np.nan, max_error(np.asarray(value), (lower, upper)))[()]

    def cell(self, evaluator: ClassEvaluator) -> float | Array:
        """The result, or NaN if these rows do not suit the metric."""
        try:
            return self.result(evaluator)
        except InputError:
            return math.nan if self.average else evaluator.numbers[evaluator.shown] * math.nan

    def fault(self, empty: ClassEvaluator) -> ValueError | None:
        """Why no rows could answer it. A metric that the options rule out is just NaN."""
        try:
            self.result(empty)
        except InputError as error:
            given = {name: value for name, value in self.given.items() if value is not None}
            is_offered = self.name not in METRICS or empty.offers(METRICS[self.name].need(given))
            return error if is_offered else None
        except ValueError as error:
            return error
        return None


class ClassTable(NamedTuple):
    """Makes the columns of one kind."""

    evaluator: Callable[[State, Labels, bool], ClassEvaluator]  # the flag asks for every class
    empty: State
    keywords: Mapping[str, Collection[str]]

    def columns(self, stack: Stack, metrics: Metrics, arguments: Given) -> Columns:
        if not (metrics is None or isinstance(metrics, str)):
            calls, faults = self._calls(metrics, arguments)
            if faults:
                raise faults[0]
            return self._results(stack, calls, arguments)
        everything = metrics is not None
        usual = self._read(self.empty, {}).results(everything)
        if not arguments:
            rows = [self._read(state, {}).results(everything) for state in stack]
            return as_columns(rows) if rows else {key: [] for key in usual}
        # Those that cannot follow an argument are left out, as subset accuracy is at a threshold.
        keys = [k for key in usual for k in (key, key + MAX_ERROR) if k in self.keywords]
        calls, _ = self._calls(keys, arguments)
        for name in arguments:
            takers = [key for key in usual if name in self.keywords[key]]
            if not takers:
                raise unused_argument(name, {key: self.keywords[key] for key in usual})
            if calls.keys().isdisjoint(takers):
                raise self._calls(takers, arguments)[1][0]
        found = self._results(stack, calls, arguments)
        return {key: c for key, c in found.items() if key in usual or np.greater(c, 0).any()}

    def _calls(
        self, keys: Iterable[str], arguments: Given
    ) -> tuple[dict[str, MetricCall], list[ValueError]]:
        """Those that some rows could answer, and what is wrong with the others."""
        empty, calls, faults = self._read(self.empty, arguments), {}, []
        for key in keys:
            own = {name: value for name, value in arguments.items() if name in self.keywords[key]}
            call = MetricCall.of(key, own)
            if key not in _ROW_COUNTS and (fault := call.fault(empty)):
                faults.append(fault)
            else:
                calls[key] = call
        return calls, faults

    def _results(self, stack: Stack, calls: Mapping[str, MetricCall], arguments: Given) -> Columns:
        found: Columns = dict(zip(_ROW_COUNTS, stack.row_counts(), strict=True))
        if asked := {key: own for key, own in calls.items() if key not in found}:
            evaluators = (self._read(state, arguments) for state in stack)
            rows = [[call.cell(own) for call in asked.values()] for own in evaluators]
            found |= {key: [row[place] for row in rows] for place, key in enumerate(asked)}
        return {key: found[key] for key in calls}

    def _read(self, state: State, arguments: Given) -> ClassEvaluator:
        labels = cast(Labels, arguments.get("labels"))
        return self.evaluator(state, labels, arguments.get("average", "auto") is None)
