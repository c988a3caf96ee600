"""The accumulator for scores that have no labels."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from .._core.accumulator import Accumulator, Columns, Metrics, Results, leaf_of
from .._core.state import Options, Stack, State
from .._core.tabulating import BuiltIn
from .._inputs import options
from .._inputs.arrays import Array, ArrayLike, as_floats, row_shape
from .._inputs.batch import ABSENT, UNSET, Batch, NanPolicy, prediction_given
from .._inputs.categories import Categories, Label, as_categories
from .._inputs.class_rows import ClassRule
from .._inputs.classes import Classes, ClassNames
from .._measures import distribution
from .._measures.bounds import Bounds
from .._measures.evaluator import Evaluator
from .._measures.metric import Arguments
from ..exceptions import Argument, InputError, Option
from .binary_options import DEFAULT_MAX_BINS, BinaryOptions, Thresholds
from .binary_state import BinaryStack, BinaryState
from .class_states import top_scores
from .score_state import ClassScores


@dataclass(frozen=True, repr=False)
class DistributionOptions(Options):
    """The arguments of `ScoreDistribution`, checked and in their plainest form."""

    ADJUSTABLE = ("thresholds", "nan_policy")

    classes: int | tuple[Label, ...] | None = None
    thresholds: tuple[float, ...] | None = None
    max_bins: int | None = DEFAULT_MAX_BINS
    from_logits: bool = False
    nan_policy: NanPolicy = "raise"


class ScoreDistribution(Accumulator[State], kind="score_distribution"):
    """A model's scores without their labels, in fixed memory, for `drift` and `estimate`.

    Args:
        classes: For a model of several classes, their number, or their labels in the order of
            the score columns. The scores kept are then each row's top probability.
        thresholds: Those at which `flag_rate` stays exact; the first is the default. Without them
            the default is 0.5, or 0 with `from_logits`, and with `classes` there is none.
        max_bins: Results are exact up to this many distinct scores, and bounded past it.
        from_logits: Whether scores are logits. They are kept as given, except that several
            classes go through softmax.
        nan_policy: "raise" refuses a batch with a NaN score; "omit" leaves such rows out and
            counts them in `omitted`.

    Examples:
        >>> scores = sm.ScoreDistribution()
        >>> scores.update([0.1, 0.2, 0.3, 0.9])
        >>> scores.mean(), scores.quantile(0.5), scores.flag_rate()
        (0.375, 0.2, 0.25)
    """

    options: DistributionOptions

    def __init__(
        self,
        *,
        classes: ClassNames | None = None,
        thresholds: Thresholds = None,
        max_bins: int | None = DEFAULT_MAX_BINS,
        from_logits: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self._classes = None if classes is None else Classes.checked(classes)
        names = self._classes.option if self._classes else None
        from_logits = options.flag(from_logits, "from_logits")
        self._binary = kept = BinaryOptions(  # how the scores that are kept are read
            thresholds=() if names and thresholds is None else thresholds,  # type: ignore[arg-type]
            max_bins=max_bins,
            from_logits=from_logits and not names,
            nan_policy=nan_policy,
        )
        thresholds = (kept.thresholds or None) if names else kept.thresholds
        chosen = DistributionOptions(names, thresholds, kept.max_bins, from_logits, nan_policy)
        self._blank = blank = BinaryState(kept.empty_sketch())
        super().__init__(chosen, ClassScores(len(self._classes), blank) if self._classes else blank)

    def update(
        self,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        """Count a batch or one event. A refused batch raises `InputError` and changes nothing.

        Args:
            y_score: A score for each row, or a column for each class.
            y_pred: With `classes`, predicted labels in place of scores. They count only
                towards the shares of the classes.
            sample_weight: A weight for each row. A row of weight 0 leaves no trace.

        Examples:
            >>> scores = sm.ScoreDistribution(classes=3)
            >>> scores.update([[0.75, 0.25, 0], [0.25, 0.25, 0.5]])
            >>> scores.mean()
            0.625
        """
        given = dict([prediction_given(y_score, y_pred)])
        super().update(**given, sample_weight=sample_weight)

    def check(
        self,
        y_score: ArrayLike = UNSET,
        *,
        y_pred: ArrayLike = UNSET,
        sample_weight: ArrayLike | None = None,
    ) -> Batch:
        name, given = prediction_given(y_score, y_pred)
        if self._classes:
            return self._class_batch(self._classes, name, given, sample_weight)
        if name == "y_pred":
            raise InputError(Argument(name), " needs ", Option("classes"))
        scores = as_floats(given, name)
        if row_shape(scores.shape[1:]) not in ((), (2,)):
            found = Argument(name), f" has shape {scores.shape}; pass one score for each row, "
            raise InputError(*found, "or name the columns in ", Option("classes"))
        batch = self._binary.rule().batch(None, ABSENT, sample_weight, y_score=scores)
        batch.columns["flag"] = np.zeros(batch.size, np.uint8)
        return batch

    @property
    def scores(self) -> BinaryState:
        """The state of the scores that are kept, in which every row counts as a negative.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1], [0.2, 0.9])).scores.effective_rows
            2
        """
        state = self.state
        return state.scores if isinstance(state, ClassScores) else cast(BinaryState, state)

    def mean(self) -> float:
        """The mean score.

        Returns:
            The weighted mean, or NaN without rows.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1], [0.25, 0.75])).mean()
            0.5
        """
        return self._evaluator().value("mean")

    def quantile(self, q: float) -> float:
        """The lowest score that has a share of the rows at or below it.

        Args:
            q: The share, from 0 to 1.

        Returns:
            What `np.quantile` gives with `method="inverted_cdf"`, or NaN without rows.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1, 1], [0.2, 0.6, 0.9])).quantile(0.5)
            0.6
        """
        return self._evaluator().value("quantile", q=q)

    def flag_rate(self, threshold: float | None = None) -> float:
        """The share of rows whose score reaches a threshold.

        Args:
            threshold: The lowest score that is flagged, if not the default.

        Returns:
            The share, or NaN without rows.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1], [0.6, 0.9])).flag_rate(0.8)
            0.5
        """
        return self._evaluator().value("flag_rate", threshold=threshold)

    def histogram(self, bins: int | ArrayLike = 10) -> tuple[Array, Array]:
        """The weight of the rows in each range of scores, as `np.histogram` gives it.

        The weight that can be on the wrong side of an edge is within `bounds("flag_rate")` there.

        Args:
            bins: The edges, or a number of equal ranges. Those cover 0 to 1 for probabilities,
                and all finite scores otherwise.

        Returns:
            The weights, and the edges, which are one more.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1, 1], [0.2, 0.6, 0.9])).histogram(2)
            (array([1., 2.]), array([0. , 0.5, 1. ]))
        """
        evaluator = self._evaluator()
        is_in_range = evaluator.are_probabilities and not self._binary.from_logits
        return distribution.histogram(evaluator.bins, bins, is_in_range)

    def class_shares(self) -> dict[Label, float]:
        """The share of the rows for which each class is predicted. It needs `classes`.

        Returns:
            The exact shares by label, or NaN for each without rows.

        Examples:
            >>> scores = sm.ScoreDistribution(classes=["cat", "dog"])
            >>> scores.update(y_pred=["cat", "dog", "dog", "dog"])
            >>> scores.class_shares()
            {'cat': 0.25, 'dog': 0.75}
        """
        if not (self._classes and isinstance(state := self.state, ClassScores)):
            raise InputError("class_shares needs ", Option("classes"), "; use flag_rate")
        keys, weights = state.predicted
        shares = np.bincount(keys, weights, len(self._classes)) / (weights.sum() or math.nan)
        return dict(zip(self._classes.labels, shares.tolist(), strict=True))

    def bounds(self, name: distribution.MeasureName, **arguments: float | None) -> Bounds:
        """An interval that is certain to hold the exact value of a result on the rows seen.

        Args:
            name: "mean", "quantile" or "flag_rate".
            **arguments: Its `q` or `threshold`.

        Returns:
            The lowest and highest value that it can have. They are equal in an exact state.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1], [0.2, 0.9])).bounds("quantile", q=1)
            Bounds(lower=0.9, upper=0.9)
        """
        return self._evaluator().bounds(name, **arguments)

    def compute(self) -> Results:
        """The row counts and a summary of the scores.

        Returns:
            `count`, `omitted`, `out_of_range`, the default `threshold`, and then `flag_rate`,
            `mean`, `p05`, `median` and `p95`, each with its `<name>_max_error`.

        Examples:
            >>> sm.score_distribution(sm.evaluate([0, 1, 1], [0.2, 0.6, 0.9])).compute()["median"]
            0.6
        """
        bins, scoring, omitted, *_ = self.scores.evaluator(self._binary)
        found = distribution.table([bins], scoring, None, omitted)
        return {key: column.item() for key, column in found.items()}

    def _built_in(self) -> BuiltIn:
        return BuiltIn(ScoreDistribution, distribution.KEYWORDS, self._built_in_columns)

    def _built_in_columns(self, stack: Stack, metrics: Metrics, given: Arguments) -> Columns:
        states = cast(BinaryStack, stack)
        if self._classes:
            states = self._blank.stack([state.scores for state in cast(Stack[ClassScores], stack)])
        scoring = states.scoring(self._binary)
        keys = None if isinstance(metrics, str) else metrics
        chunks, omitted = states.sketches.bins(), states.row_counts()[1]
        return {**distribution.table(chunks, scoring, keys, omitted, **given)}

    def _evaluator(self) -> Evaluator:
        evaluator = self.scores.evaluator(self._binary)
        evaluator.bins_for("this result")  # Predicted labels give none but the classes' shares.
        return evaluator._replace(metrics=distribution.MEASURES, pooled=None)

    def _class_batch(
        self, classes: Classes, name: str, given: ArrayLike, weight: ArrayLike | None
    ) -> Batch:
        """Check the rows as those of a multiclass accumulator whose labels are all the same."""
        if name == "y_pred":
            shape = (given := as_categories(given, name)).codes.shape
        else:
            given = as_floats(classes.in_column_order(given), name)
            # A data frame gives nothing but null vectors as one column.
            lacks_rows = given.ndim == 1 and len(given) != len(classes) and np.isnan(given).all()
            if not lacks_rows and given.shape[-1:] != (len(classes),):
                advice = f"; pass a column for each of the {len(classes)} classes, or labels as "
                raise InputError(
                    Argument(name), f" has shape {given.shape}{advice}", Argument("y_pred")
                )
            shape = given.shape if lacks_rows else given.shape[:-1]
        rule = ClassRule(classes, -1, None, self.options.from_logits, self.options.nan_policy)
        labels = Categories(np.zeros(shape, np.int8), [classes.labels[0]])
        batch = rule.batch(labels, name, given, weight)
        flags = np.zeros(batch.size, np.uint8)
        if "scores" in batch.columns:
            batch.columns = top_scores(batch, flags).columns
        else:
            top = np.full(batch.size, np.inf, np.float32)
            batch.columns |= {"y_score": top, "flag": flags, "y_pred": flags}
        return batch


def has_labels(model: Accumulator) -> bool:
    """Whether the rows of any nesting come with labels."""
    return not isinstance(leaf_of(model), ScoreDistribution)
