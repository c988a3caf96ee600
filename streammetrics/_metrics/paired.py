"""Two models scored on the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeGuard, TypeVar, Unpack, cast

import numpy as np

from .._core.accumulator import Accumulator, Columns, Metrics, Results
from .._core.state import Stack, State
from .._core.tabulating import BuiltIn, Given
from .._inputs import options
from .._inputs.arrays import ArrayLike
from .._inputs.batch import Batch, NanPolicy
from .._inputs.binary_rows import refuse_one_hot
from .._inputs.categories import Label
from .._inputs.stored import Saved, require
from .._measures import paired_test
from .._measures.bounds import Bounds
from .._measures.catalog import MetricArguments, MetricName
from .._measures.intervals import Interval
from .._measures.paired_test import PairedTest
from .._sketch.pairs import Pairs, PairSummary
from .binary import KEYWORDS, BinaryMetrics
from .binary_options import DEFAULT_MAX_BINS, SharedOptions, Thresholds
from .binary_state import BinaryState
from .negative_label import NegativeLabel

Value = TypeVar("Value")

_PASS_ROWS = 1 << 19
_SHARED_KEYS = ("count", "positives", "omitted")  # Both models have the same rows.
_KEYWORDS = {key: KEYWORDS[key] for key in _SHARED_KEYS} | {
    f"{side}_{key}": keywords for side in "ab" for key, keywords in KEYWORDS.items()
}


@dataclass(frozen=True, repr=False, kw_only=True)
class PairedOptions(SharedOptions):
    """The arguments of `PairedMetrics`."""

    ADJUSTABLE = (*SharedOptions.ADJUSTABLE, "thresholds_b")

    thresholds_b: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.thresholds_b == self.thresholds:
            vars(self).update(thresholds_b=None)


@dataclass(frozen=True, eq=False)
class PairedState(State):
    """The state of each model, and how their scores go together."""

    a: BinaryState
    b: BinaryState
    summaries: tuple[PairSummary, ...]  # of the negatives and of the positives

    @property
    def size(self) -> int:
        return self.a.size

    @property
    def omitted(self) -> int:
        return self.a.omitted

    @property
    def negative_rows(self) -> int:
        return self.a.negative_rows

    @property
    def batch_rows(self) -> int:
        return _PASS_ROWS

    def add(self, batch: Batch) -> Self:
        rows, summaries = batch.without_omitted(), self.summaries
        for start in range(0, rows.size, _PASS_ROWS):
            part = rows.take(slice(start, min(start + _PASS_ROWS, rows.size)))
            weights = np.ones(part.size) if part.weights is None else part.weights
            columns = part["y_score_a"], part["y_score_b"], weights
            sides = (
                Pairs(*(column.take(at).astype(np.float64, copy=False) for column in columns))
                for at in (np.flatnonzero(part["flag"] == side) for side in (0, 1))
            )
            summaries = tuple(map(PairSummary.with_rows, summaries, sides))
        return type(self)(self.a.add(batch, "y_score_a"), self.b.add(batch, "y_score_b"), summaries)

    def merge(self, others: Sequence[Self]) -> Self:
        summaries = tuple(map(PairSummary.union, *(part.summaries for part in (self, *others))))
        a, b = self.a.merge([o.a for o in others]), self.b.merge([o.b for o in others])
        return type(self)(a, b, summaries)

    def compact(self) -> Self:
        return type(self)(self.a.compact(), self.b.compact(), self.summaries)

    def scaled(self, factor: float) -> Self:
        summaries = tuple(summary.scaled(factor) for summary in self.summaries)
        return type(self)(self.a.scaled(factor), self.b.scaled(factor), summaries)

    def dump(self) -> Saved:
        pairs = [summary.dump() for summary in self.summaries]
        return {"a": self.a.dump(), "b": self.b.dump(), "pairs": pairs}

    def load(self, saved: Saved) -> Self:
        a, b = self.a.load(saved["a"]), self.b.load(saved["b"])
        seen = [(m.size, m.negative_rows, m.omitted, m.sketch.bins().weighted) for m in (a, b)]
        require(seen[0] == seen[1], "the two models saw different rows")
        found = zip(self.summaries, saved["pairs"], strict=True)
        summaries = tuple(summary.load(pairs) for summary, pairs in found)
        totals = [summary.grid.weights.sum() for summary in summaries]
        is_whole = np.allclose(totals, a.sketch.bins().table.weights.sum(axis=0), rtol=1e-6, atol=0)
        require(is_whole, "the pairs and the models differ")
        return type(self)(a, b, summaries)


class PairedMetrics(Accumulator[PairedState], kind="paired"):
    """A champion and a challenger, with a test of whether their ROC AUCs really differ.

    The options are those of `BinaryMetrics`, and hold for both models, but for `thresholds_b`.

    Args:
        thresholds: Operating points whose counts stay exact; the first is the default.
        thresholds_b: Those of the second model, if it has others.
        max_bins: Results are exact up to this many distinct scores, and bounded past it.
        pos_label: The positive label, unless labels are 0/1, -1/1 or booleans.
        neg_label: The negative label. Without it, the rows show which it is.
        ignore_label: A label whose rows are dropped unchecked, such as padding.
        from_logits: Whether the scores are logits.
        nan_policy: "raise" or "omit". A row omitted from one model is omitted from both.

    Examples:
        >>> pair = sm.PairedMetrics()
        >>> pair.update([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], [0.1, 0.7, 0.6, 0.9])
        >>> pair.roc_auc_test().difference
        0.25
    """

    options: PairedOptions
    learned: NegativeLabel

    def __init__(
        self,
        *,
        thresholds: Thresholds = None,
        thresholds_b: Thresholds = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        pos_label: Label | None = None,
        neg_label: Label | None = None,
        ignore_label: Label | None = None,
        from_logits: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        chosen = PairedOptions(
            thresholds=options.declared_thresholds(thresholds),
            thresholds_b=options.declared_thresholds(thresholds_b),
            max_bins=max_bins,
            pos_label=pos_label,
            neg_label=neg_label,
            ignore_label=ignore_label,
            from_logits=from_logits,
            nan_policy=nan_policy,
        )
        a = b = BinaryMetrics(**chosen.shared())
        if chosen.thresholds_b is not None:
            b = BinaryMetrics(**replace(chosen, thresholds=chosen.thresholds_b).shared())
        self._models, summaries = {"a": a, "b": b}, (PairSummary(chosen.max_bins),) * 2
        super().__init__(chosen, PairedState(a.state, b.state, summaries), a.learned)

    def update(
        self,
        y_true: ArrayLike,
        y_score_a: ArrayLike,
        y_score_b: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        """Count a batch or one event. A refused batch raises `InputError` and changes nothing.

        Args:
            y_true: The labels.
            y_score_a: The first model's score for each label.
            y_score_b: The second model's.
            sample_weight: A weight for each label.

        Examples:
            >>> pair = sm.PairedMetrics()
            >>> pair.update(1, 0.9, 0.4)
            >>> pair.a.recall(), pair.b.recall()
            (1.0, 0.0)
        """
        super().update(y_true, y_score_a, y_score_b, sample_weight=sample_weight)

    if TYPE_CHECKING:  # This shows the arguments, yet a subclass may take others.

        def __call__(
            self,
            y_true: ArrayLike,
            y_score_a: ArrayLike,
            y_score_b: ArrayLike,
            *,
            sample_weight: ArrayLike | None = None,
        ) -> Self:
            """Count a batch as `update` does, and return the results of that batch alone."""

    def check(
        self,
        y_true: ArrayLike,
        y_score_a: ArrayLike,
        y_score_b: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Batch:
        rule, known = self.learned.rule, self.learned.label
        batch = rule.batch(known, y_true, sample_weight, y_score_a=y_score_a, y_score_b=y_score_b)
        refuse_one_hot(batch, "y_score_a")
        return batch

    @property
    def a(self) -> BinaryMetrics:
        """A copy of the first model's accumulator.

        Examples:
            >>> sm.PairedMetrics().a.count
            0
        """
        return self._models["a"].with_state(self.state.a, self.learned)

    @property
    def b(self) -> BinaryMetrics:
        """A copy of the second model's accumulator.

        Examples:
            >>> sm.PairedMetrics(pos_label="spam").b.pos_label
            'spam'
        """
        return self._models["b"].with_state(self.state.b, self.learned)

    def compute(self) -> Results:
        """The headline results of both models.

        Returns:
            The keys of `BinaryMetrics.compute`, each after `a_` and after `b_`.

        Examples:
            >>> pair = sm.PairedMetrics()
            >>> pair.update(1, 0.9, 0.4)
            >>> pair.compute()["b_recall"]
            0.0
        """
        pair = self.copy()  # Both models must be read at the same moment.
        return _prefixed("a", pair.a.compute()) | _prefixed("b", pair.b.compute())

    def compute_all(self) -> Results:
        pair = self.copy()
        return _prefixed("a", pair.a.compute_all()) | _prefixed("b", pair.b.compute_all())

    def bounds(self, name: str, **arguments: Unpack[MetricArguments]) -> Bounds:
        """An interval that is certain to hold the exact value of one model's metric.

        Args:
            name: Its key in the results, such as "b_roc_auc".
            **arguments: Its arguments, such as `threshold` or `max_fpr`.

        Returns:
            The lowest and highest value that the metric can have.

        Examples:
            >>> pair = sm.PairedMetrics()
            >>> pair.update([1, 1], [0.9, 0.8], [0.9, 0.4])
            >>> pair.bounds("b_recall")
            Bounds(lower=0.5, upper=0.5)
        """
        model, metric = self._asked(name)
        return model.bounds(metric, **arguments)

    def confidence_interval(
        self,
        name: str,
        level: float = 0.95,
        *,
        frequency_weights: bool = False,
        seed: int = 0,
        **arguments: Unpack[MetricArguments],
    ) -> Interval:
        """An interval for the sampling noise of one model's metric.

        Args:
            name: Its key in the results, such as "b_roc_auc".
            level: The share of samples whose interval should hold the true value.
            frequency_weights: Whether a weight of 3 stands for three rows.
            seed: The seed of the bootstrap, for the metrics that use one.
            **arguments: The metric's arguments, such as `threshold`.

        Returns:
            The interval that this model gives alone. To compare the two, use `roc_auc_test`.

        Examples:
            >>> pair = sm.PairedMetrics()
            >>> pair.update([1, 1], [0.9, 0.8], [0.9, 0.4])
            >>> pair.confidence_interval("b_recall") == pair.b.confidence_interval("recall")
            True
        """
        model, metric = self._asked(name)
        return model.confidence_interval(
            metric, level, frequency_weights=frequency_weights, seed=seed, **arguments
        )

    def roc_auc_test(self, *, anytime: bool = False, frequency_weights: bool = False) -> PairedTest:
        """DeLong's paired test of the two ROC AUCs.

        Past 2 x `max_bins` distinct pairs of scores in a class, its standard error is an estimate.

        Args:
            anytime: Whether the p-value and the interval must hold however often you look while
                rows come in. Without it they hold for one look, whose time was chosen beforehand.
            frequency_weights: Whether a weight of 3 stands for three rows. Otherwise it stands
                for one row that was sampled from three.

        Returns:
            The ROC AUC of a minus that of b, with its standard error, z, p-value and interval.

        Examples:
            >>> pair = sm.PairedMetrics()
            >>> pair.update([0, 0, 1, 1], [0.1, 0.2, 0.8, 0.9], [0.1, 0.7, 0.6, 0.9])
            >>> pair.roc_auc_test().p_value < 0.05
            False
        """
        state = self.state
        a, b = state.a.sketch.bins(), state.b.sketch.bins()
        return paired_test.roc_auc_test(
            a, b, state.summaries, state.a.row_weights(frequency_weights), anytime
        )

    def _asked(self, key: str) -> tuple[BinaryMetrics, MetricName]:
        side, metric = side_and_metric(self, key)
        if not side:
            raise ValueError(f"a pair has two models; ask for a_{key} or b_{key}")
        return self.a if side == "a" else self.b, cast(MetricName, metric)

    def _built_in(self) -> BuiltIn:
        return BuiltIn(PairedMetrics, _KEYWORDS, self._built_in_columns)

    def _built_in_columns(self, stack: Stack, metrics: Metrics, arguments: Given) -> Columns:
        keys = [] if metrics is None or isinstance(metrics, str) else list(metrics)
        own_keys = [f"a_{key}" if key in _SHARED_KEYS else key for key in keys]
        found: Columns = {}
        for side, model in self._models.items():
            names = [key[2:] for key in own_keys if key[0] == side]
            if names or not keys:
                taken = {keyword for name in names for keyword in KEYWORDS[name]}
                given = {k: v for k, v in arguments.items() if k in taken or not keys}
                states = model.state.stack([getattr(state, side) for state in stack])
                found |= _prefixed(side, model.tabulate(states, names or metrics, **given))
        return {key: found[own] for key, own in zip(keys, own_keys, strict=True)} or found


def _prefixed(side: str, results: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{side}_{name}": value for name, value in results.items()}


def is_pair(model: Accumulator) -> TypeGuard[PairedMetrics]:
    return isinstance(model, PairedMetrics)


def first_model(model: Accumulator) -> Accumulator:
    """A pair stands for its first model, and any other plain accumulator for itself."""
    return model.a if is_pair(model) else model


def side_and_metric(model: Accumulator, name: str) -> tuple[str, str]:
    """A pair's result "b_recall" is the "recall" of its "b". Other names have no side."""
    return (name[0], name[2:]) if is_pair(model) and name[:2] in ("a_", "b_") else ("", name)
