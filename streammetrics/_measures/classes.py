"""The confusion matrix of several classes, and the metrics that belong to it as a whole."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._inputs.arrays import Array
from .._inputs.categories import Label
from .._public import public
from .._sketch.bins import running_total
from .._sketch.tallies import Tally
from .._tables import NamedMatrix
from .averages import Statistic, mean_terms
from .confusion import Counts, ratio, recall

_MAX_DENSE_CLASSES = 16_384  # That many take 2 GB.
_MAX_SHOWN_CLASSES = 32


@public
class ClassConfusionMatrix(NamedMatrix):
    """Counts with truth in rows. Only occupied cells are held, and `np.asarray` gives them all.

    Attributes:
        classes: The labels, in the order of rows and columns.
        rows: The true class's number for each occupied cell.
        columns: The predicted class's number for each.
        counts: Their counts: ints, or floats if rows were weighted.

    Examples:
        >>> matrix = sm.evaluate([0, 1, 1], y_pred=[0, 0, 1], classes=2).confusion_matrix()
        >>> np.asarray(matrix).tolist()
        [[1, 0], [1, 1]]
        >>> matrix.rows, matrix.columns, matrix.counts
        (array([0, 1, 1]), array([0, 0, 1]), array([1, 1, 1]))
    """

    def __init__(self, classes: Sequence[Label], cells: Tally, weighted: bool) -> None:
        self.classes = classes
        self.rows, self.columns = np.divmod(cells.keys, len(classes))
        self.counts: Array = cells.weights.astype(np.float64 if weighted else np.int64)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of classes, twice.

        Examples:
            >>> sm.MulticlassMetrics(3).confusion_matrix().shape
            (3, 3)
        """
        return len(self.classes), len(self.classes)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if len(self.classes) > _MAX_DENSE_CLASSES:
            raise ValueError(
                f"a dense matrix of {len(self.classes)} classes is too large; "
                "read the occupied cells from .rows, .columns and .counts"
            )
        dense = np.zeros(self.shape, dtype or self.counts.dtype)
        dense[self.rows, self.columns] = self.counts
        return dense

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __repr__(self) -> str:
        is_small = len(self.classes) <= _MAX_SHOWN_CLASSES
        cells = np.asarray(self) if is_small else f"{len(self.counts)} occupied cells"
        return f"ClassConfusionMatrix({len(self.classes)} classes, truth in rows,\n{cells})"

    def _repr_html_(self) -> str | None:
        return self._as_html("") if len(self.classes) <= _MAX_SHOWN_CLASSES else None


def against_the_rest(truth: Array, predicted: Array, weights: Array, size: int) -> Counts:
    """The counts of each of `size` classes, from the occupied cells of a confusion matrix."""
    hits = weights * (truth == predicted)
    tp, fp, fn = (
        np.bincount(places, terms, size).astype(np.float64)
        for places, terms in ((truth, hits), (predicted, weights - hits), (truth, weights - hits))
    )
    # Of the two ways to find TN, the one that starts from less loses less to rounding.
    other_truth, other_predictions = sum_of_others(tp + fn), sum_of_others(tp + fp)
    tn = np.where(other_truth < other_predictions, other_truth - fp, other_predictions - fn)
    return Counts(tp, fp, np.maximum(tn, 0), fn)


def sum_of_others(weights: Array) -> Array:
    """For each entry, the sum of all the others, without a subtraction that loses small ones."""
    return np.asarray(running_total(weights)[:-1] + running_total(weights[::-1])[-2::-1])


def _mcc_terms(c: Counts) -> Sequence[Array]:
    tp, fp, tn, fn = (ratio(count, c.total) for count in c)  # Products of counts overflow.
    return tp * tn - fp * fn, (tp + fn) * (tn + fp), (tp + fp) * (tn + fn), tp + fn


def _mcc(agreement: Array, true_spread: Array, predicted_spread: Array, total: Array) -> Array:
    """0 if truth or prediction is constant, as in scikit-learn, but NaN without rows."""
    scale = np.sqrt(true_spread) * np.sqrt(predicted_spread)
    return np.where(scale > 0, np.clip(ratio(agreement, scale), -1, 1), ratio(0 * total, total))


def _kappa_terms(c: Counts) -> Sequence[Array]:
    tp, fp, tn, fn = (ratio(count, c.total) for count in c)
    return tp * tn - fp * fn, (tp + fn) * (tn + fn)


OVERALL: Mapping[str, Statistic] = {
    "accuracy": Statistic(lambda c: (c.tp, c.tp + c.fn), ratio),
    "error_rate": Statistic(lambda c: (c.fn, c.tp + c.fn), ratio),
    "balanced_accuracy": Statistic(lambda c: mean_terms(recall(c), 1), ratio),
    "mcc": Statistic(_mcc_terms, _mcc),
    "kappa": Statistic(_kappa_terms, ratio),
}
