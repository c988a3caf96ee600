"""Confusion counts at a threshold, and the metrics made from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import InitVar, dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from .._inputs.arrays import Array
from .._public import public
from .._sketch.bins import Bins, cut_for
from .._tables import NamedMatrix
from .bounds import Limits, Numbers


@public
@dataclass(frozen=True)
class ConfusionMatrix(NamedMatrix):
    """Exact counts for `score >= threshold`: ints, or floats if rows were weighted.

    `np.asarray` gives scikit-learn's layout, with truth in rows and negatives first.

    Attributes:
        tp: The positives that are predicted positive.
        fp: The negatives that are predicted positive.
        tn: The negatives that are predicted negative.
        fn: The positives that are predicted negative.
        threshold: The threshold at which these counts are exact. It is the one asked for, unless
            that falls inside a bin.
        classes: The names of the negative and the positive class.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([1, 1, 0, 0], [0.9, 0.6, 0.7, 0.2])
        >>> m.confusion_matrix()
        ConfusionMatrix(tp=2, fp=1, tn=1, fn=0, threshold=0.5)
        >>> np.asarray(m.confusion_matrix()).tolist()
        [[1, 1], [0, 2]]
    """

    tp: float
    fp: float
    tn: float
    fn: float
    threshold: float
    # It is no field, so that `==`, `repr` and `astuple` keep to the numbers.
    classes: InitVar[Sequence[object]] = ("negative", "positive")

    def __post_init__(self, classes: Sequence[object]) -> None:
        object.__setattr__(self, "classes", classes)

    def _repr_html_(self) -> str:
        return self._as_html(f"At the threshold {self.threshold:.6g}")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array([[self.tn, self.fp], [self.fn, self.tp]], dtype=dtype)


class Counts(NamedTuple):
    """Four NumPy scalars, or four arrays with an entry for each threshold, class or group."""

    tp: Array
    fp: Array
    tn: Array
    fn: Array

    @property
    def total(self) -> Array:
        return cast(Array, (self.tp + self.tn) + (self.fp + self.fn))

    @property
    def by_class(self) -> Array:
        """The weight of the negatives, and that of the positives."""
        return np.array([self.fp + self.tn, self.tp + self.fn])


def ratio(part: Numbers, whole: Numbers) -> Array:
    """NaN where `whole` is 0."""
    if isinstance(whole, float | int):
        return cast(Array, part / whole if whole else part * math.nan)
    with np.errstate(invalid="ignore", divide="raise"):
        try:
            return part / whole
        except FloatingPointError:  # Only a part that is not 0 needs this second pass.
            return part / np.where(whole == 0, np.nan, whole)


def shifted(rates: Array, odds: Numbers) -> Array:
    """The rates once their odds are so many times as high."""
    return np.asarray(rates * odds / (rates * odds + (1 - rates)))


def accuracy(c: Counts) -> Array:
    return ratio(c.tp + c.tn, c.total)


def error_rate(c: Counts) -> Array:
    return ratio(c.fp + c.fn, c.total)


def precision(c: Counts) -> Array:
    return ratio(c.tp, c.tp + c.fp)


def recall(c: Counts) -> Array:
    return ratio(c.tp, c.tp + c.fn)


def fpr(c: Counts) -> Array:
    return ratio(c.fp, c.fp + c.tn)


def fnr(c: Counts) -> Array:
    return ratio(c.fn, c.tp + c.fn)


def specificity(c: Counts) -> Array:
    return ratio(c.tn, c.fp + c.tn)


def npv(c: Counts) -> Array:
    return ratio(c.tn, c.tn + c.fn)


def flag_rate(c: Counts) -> Array:
    return ratio(c.tp + c.fp, c.total)


def fbeta(c: Counts, beta: float) -> Array:
    if not beta >= 0:
        raise ValueError(f"beta must be 0 or more, not {beta!r}")
    if beta > 1e9:  # its square would swamp precision or overflow
        return recall(c)
    hits = (1 + beta * beta) * c.tp
    return ratio(hits, hits + beta * beta * c.fn + c.fp)


def f1(c: Counts) -> Array:
    return fbeta(c, 1)


def iou(c: Counts) -> Array:
    return ratio(c.tp, c.tp + c.fp + c.fn)


def balanced_accuracy(c: Counts) -> Array:
    return cast(Array, (recall(c) + specificity(c)) / 2)


def youden(c: Counts) -> Array:
    return recall(c) - fpr(c)


def mcc(c: Counts) -> Array:
    # Written in rates, since products of four counts overflow.
    agreement = precision(c) * recall(c) * specificity(c) * npv(c)
    disagreement = ratio(c.fp, c.tp + c.fp) * fnr(c) * fpr(c) * ratio(c.fn, c.tn + c.fn)
    return cast(Array, agreement**0.5 - disagreement**0.5)


def kappa(c: Counts) -> Array:
    tp, fp, tn, fn = (ratio(count, c.total) for count in c)
    return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def total_cost(
    c: Counts, fp_cost: float, fn_cost: float, tp_cost: float = 0, tn_cost: float = 0
) -> Array:
    if any(map(np.ndim, (fp_cost, fn_cost, tp_cost, tn_cost))):
        raise ValueError(
            "each cost is one number; for costs that differ by row, count the rows with those "
            "as sample_weight, and for costs that differ by label, ask m[label]"
        )
    if not (0 <= fp_cost < math.inf and 0 <= fn_cost < math.inf):
        raise ValueError(f"costs must be finite and 0 or more, not {fp_cost!r} and {fn_cost!r}")
    if not (math.isfinite(tp_cost) and math.isfinite(tn_cost)):
        raise ValueError(f"tp_cost and tn_cost must be finite, not {tp_cost!r} and {tn_cost!r}")
    return cast(Array, (fp_cost * c.fp + fn_cost * c.fn) + (tp_cost * c.tp + tn_cost * c.tn))


def cost(
    c: Counts, fp_cost: float, fn_cost: float, tp_cost: float = 0, tn_cost: float = 0
) -> Array:
    return ratio(total_cost(c, fp_cost, fn_cost, tp_cost, tn_cost), c.total)


def counts_at(bins: Bins, threshold: float) -> Counts:
    """The best estimate, which is exact unless the threshold falls inside a bin."""
    if bins.overlaps and bins.split(threshold).is_in_doubt:
        bins = bins.likeliest()
    return Counts(*bins.split(threshold).likeliest)


def extreme_counts(bins: Bins, threshold: float) -> tuple[Counts, Counts]:
    """The counts with every row in doubt wrong, and with every one right."""
    _, (tp, fp, tn, fn), n, p, _ = bins.split(threshold)
    # Just inside the corners, because a metric can be undefined on one.
    few_n, few_p = n * 1e-40, p * 1e-40
    worst = Counts(tp + few_p, fp + n, tn + few_n, fn + p)
    return worst, Counts(tp + p, fp + few_n, tn + n, fn + few_p)


def limits(metric: Callable[[Counts], Array], *extremes: Counts) -> Limits:
    """Every count metric is monotone in TP and in FP, so its extremes are at the corners."""
    corners = np.array([metric(Counts(p.tp, n.fp, n.tn, p.fn)) for p in extremes for n in extremes])
    return corners.min(axis=0), corners.max(axis=0)


def confusion_matrix(bins: Bins, threshold: float) -> ConfusionMatrix:
    """Exact counts: a threshold inside a bin moves past the nearer end of that bin."""
    split = bins.split(threshold)
    if split.is_in_doubt:
        split, is_float32 = bins.joined().split(threshold), bool(bins.is_float32)
        cut, threshold = cut_for(threshold, is_float32), float(split.nearest_end)
        if threshold >= cut:
            float_type = np.float32 if is_float32 else np.float64
            with np.errstate(over="ignore"):
                threshold = float(np.nextafter(float_type(threshold), float_type(math.inf)))
    tp, fp, tn, fn = (float(n) if bins.weighted else round(float(n)) for n in split.likeliest)
    return ConfusionMatrix(tp, fp, tn, fn, threshold)
