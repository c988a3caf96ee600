"""What a valid binary row is."""

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._kernels.threads import in_parts
from ..exceptions import Argument, InputError, Option, Part, Row
from .arrays import Array, ArrayLike, as_array, as_floats, brief
from .batch import ABSENT, Batch, NanPolicy, are_alike, mark_missing, start_batch, start_labelled
from .categories import Categories, Label, as_categories
from .options import ROUNDING

# Predicted labels are kept as these scores, which lie on either side of every threshold.
EXTREME_SCORES = np.array([-np.inf, np.inf], np.float32)

_SUM_TOLERANCE = 0.02  # two probabilities in bfloat16 can miss 1 by this much


class BinaryRule(NamedTuple):
    """The options that say how to read binary rows."""

    pos_label: Label | None
    neg_label: Label | None
    ignore_label: Label | None
    from_logits: bool
    nan_policy: NanPolicy
    soft_labels: bool = False

    @property
    def positive(self) -> Label:
        return 1 if self.pos_label is None else self.pos_label

    def may_be_negative(self, label: object) -> bool:
        if self.neg_label is not None:
            return label == self.neg_label
        if label == self.ignore_label or label == self.positive:
            return False
        if self.pos_label is None:
            return label in (0, -1)
        if isinstance(label, float):
            return isinstance(self.positive, float) and math.isfinite(label)
        return isinstance(label, int | str)

    def batch(
        self, known: Label | None, y_true: ArrayLike, weight: ArrayLike | None, **scores: ArrayLike
    ) -> Batch:
        """Check rows into the column "flag", which is 1 for a positive, and one for each score.

        `known` is the negative label of earlier rows, which only serves as a first guess. The
        labels or the scores may be ABSENT, since a join gets them apart. Soft labels add the
        column "share", unless all are 0 or 1.
        """
        scores = {name: values for name, values in scores.items() if values is not ABSENT}
        if self.positive == 0 and any(map(may_be_labels, scores.values())):
            raise InputError(
                Argument(next(iter(scores))),
                " holds only the integers 0 and 1, and as scores those would favour the label 1; "
                "pass predicted labels as y_pred=, and scores as floats",
            )
        given = {name: as_floats(values, name) for name, values in scores.items()}
        if y_true is ABSENT:
            batch = start_batch(next(iter(given.values())).shape[:1], weight)
            has_two_columns = self._add_scores(batch, given)
            mark_missing(batch, {name: np.isnan(batch[name]) for name in given}, self.nan_policy)
            # Unless the options rule it out, the negative label may turn out to be any other.
            negative = 0 if self.pos_label is None else self.neg_label
            negative = self.positive if negative is None else negative
        else:
            batch, labels = self._started(y_true, weight)
            has_two_columns = self._add_scores(batch, given)
            columns = {name: batch[name] for name in given}
            if not (columns and self._passes_screen(known, labels, columns, batch)):
                nans = {name: np.isnan(column) for name, column in columns.items()}
                labels = self._hardened(batch, labels)
                batch.columns["flag"] = self._flags(batch, known, {"y_true": labels}, nans)[0]
            negative = known if batch.negative is None else batch.negative
        if has_two_columns and not (self.positive == 1 and negative in (None, 0, -1)):
            raise InputError(
                Argument(next(iter(given))),
                " has two columns, and with these labels either may be the positive one; pass "
                f"the score of {self.positive!r} alone or, for logits, its logit minus the other",
            )
        return batch

    def predicted_batch(
        self, known: Label | None, y_true: ArrayLike, y_pred: ArrayLike, weight: ArrayLike | None
    ) -> Batch:
        """As `batch`, with predicted labels as flags in the column "y_pred"."""
        batch, labels = self._started(y_true, weight)
        labels = self._hardened(batch, labels)
        codes, names = as_categories(y_pred, "y_pred")
        both = {"y_true": labels, "y_pred": Categories(batch.aligned(codes, "y_pred"), names)}
        batch.columns["flag"], batch.columns["y_pred"] = self._flags(batch, known, both, {})
        return batch

    def refusal(self, name: str, label: object, negative: Label | None, *row: Row) -> InputError:
        """Why a label is neither the positive nor the negative one."""
        found: list[str | Part] = [Argument(name), f" holds {brief(label)}", *row]
        if self.soft_labels and name == "y_true":
            return InputError(*found, ", but soft labels must be from 0 to 1")
        if isinstance(label, float) and not isinstance(self.positive, float):
            found += ", which is not a class label; are ", Argument(name)
            found += " and ", Argument("y_score"), " swapped?"
            if name == "y_true" and 0 < label < 1:
                found += " If not, use BinaryMetrics(", Option("soft_labels", True), ") in Python"
            return InputError(*found)
        if negative is None and self.pos_label is None:
            return InputError(
                *found,
                ", but labels must be 0 and 1, -1 and 1, or booleans; "
                "for others, name the positive one with ",
                Option("pos_label"),
            )
        if negative is None:
            return InputError(*found, ", but labels must be numbers, booleans or text")
        return InputError(
            *found,
            f", a third label beside the positive {self.positive!r} and the negative "
            f"{brief(negative)}; check ",
            Option("pos_label"),
            " and ",
            Option("neg_label"),
            ", leave such rows out, or use several classes",
        )

    def _started(self, y_true: ArrayLike, weight: ArrayLike | None) -> tuple[Batch, Categories]:
        batch, (codes, names) = start_labelled(y_true, self.ignore_label, weight)
        return batch, Categories(batch.aligned(codes, "y_true"), names)

    def _hardened(self, batch: Batch, labels: Categories) -> Categories:
        """The labels with 0 for each soft one, which goes into the batch. Bad ones stay."""
        if not self.soft_labels:
            return labels
        codes, names = labels
        if names is not None:
            codes = as_floats(np.array(names, object)[codes], "y_true")
        # A label that was mixed from others may be past 0 or 1 by a rounding error.
        is_soft = (codes > -ROUNDING) & (codes < 1 + ROUNDING)
        if (is_soft := is_soft & (codes != 0) & (codes != 1)).any():
            batch.columns["share"] = codes.astype(np.float64).clip(0, 1)
        return Categories(codes * ~is_soft, None)

    def _add_scores(self, batch: Batch, given: dict[str, Array]) -> bool:
        """Add a column for each score, and say whether any came as a column for each class."""
        has_two_columns = False
        for name, scores in given.items():
            if scores.shape != batch.shape and (axis := _axis_of_two(batch, scores, name)):
                low, high = (batch.aligned(side, name) for side in np.moveaxis(scores, axis, 0))
                batch.columns[name], has_two_columns = self._one_score(batch, name, low, high), True
            else:
                batch.columns[name] = batch.aligned(scores, name)
        return has_two_columns

    def _one_score(self, batch: Batch, name: str, negative: Array, positive: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            if self.from_logits:
                return np.asarray(positive - negative)
            is_off = np.abs(negative + positive - 1) > _SUM_TOLERANCE
        if is_off.any():
            raise InputError(
                Argument(name),
                " has two columns that do not add up to 1",
                batch.row(int(is_off.argmax())),
                "; for a head with two logits, pass ",
                Option("from_logits", True),
            )
        return positive

    def _passes_screen(
        self, known: Label | None, labels: Categories, columns: dict[str, Array], batch: Batch
    ) -> bool:
        """The usual case in one pass: nothing is missing, and the negative is the likely one."""
        if labels.names is None:
            negative: Label | None = 0 if known is None else known
            codes = [self.positive, negative]
        else:
            negative = next(filter(self.may_be_negative, labels.names), None)
            codes = [*labels.codes_of(self.positive, negative)]
        if not (self.may_be_negative(negative) and all(map(is_small_integer, codes))):
            return False
        flags = batch.columns["flag"] = np.empty(batch.size, np.uint8)

        def screen(part: slice) -> bool:
            return all(
                _kernels.screen(labels.codes[part], scores[part], codes[0], codes[1], flags[part])  # type: ignore[arg-type]
                for scores in columns.values()
            )

        if not all(in_parts(screen, batch.size)):
            return False
        if batch.size and not flags[flags.view(bool).argmin()]:
            batch.negative = negative
        return True

    def _flags(
        self,
        batch: Batch,
        known: Label | None,
        columns: dict[str, Categories],
        missing_in: dict[str, Array],
    ) -> list[Array]:
        """Flag the positives of each column, and refuse the first label that does not belong."""
        lacking = {name: labels.matching(None) for name, labels in columns.items()}
        missing, flags = mark_missing(batch, lacking | missing_in, self.nan_policy), []
        for name, labels in columns.items():
            flags.append(is_positive := labels.matching(self.positive))
            others = ~(is_positive | missing)
            if batch.negative is None and others.any():
                batch.negative = self._likely_negative(labels, others, known)
            if batch.negative is not None:
                others &= ~labels.matching(batch.negative)
            if others.any():
                row, negative = int(others.argmax()), batch.negative
                negative = self.neg_label if negative is None else negative
                raise self.refusal(name, labels.name_at(row), negative, batch.row(row))
        return [column.view(np.uint8) for column in flags]

    def _likely_negative(
        self, labels: Categories, rows: Array, known: Label | None
    ) -> Label | None:
        """The known label if it is here, and else the commonest, so that a stray gets the blame."""
        if known is not None and (rows & labels.matching(known)).any():
            return known
        some = np.flatnonzero(rows)[:1024]
        _, firsts, counts = np.unique(labels.codes[some], return_index=True, return_counts=True)
        found = (labels.name_at(row) for row in some[firsts[np.lexsort((firsts, -counts))]])
        return next(filter(self.may_be_negative, found), None)


def _axis_of_two(batch: Batch, scores: Array, name: str) -> int | None:
    """The axis with a score for each class, if there is one: the channels, or the last."""
    shape, rows = scores.shape, batch.shape
    if len(shape) <= min(len(rows), 1):
        return None
    fitting = [
        axis
        for axis in {min(1, len(shape) - 1), len(shape) - 1}
        if shape[axis] == 2 and are_alike(shape[:axis] + shape[axis + 1 :], rows)
    ]
    if len(fitting) > 1:
        raise InputError(
            Argument(name),
            f" has shape {shape}, so axis 1 or the last may hold the two classes; pass the score "
            "of the positive class alone or, for logits, its logit minus the other",
        )
    if not fitting and shape[:-1] == rows and shape[-1] > 2:
        wanted = "one value for each row or, for more than two classes, use MulticlassMetrics with "
        raise batch.misfit(name, shape, wanted, Option("classes", shape[-1]))
    return fitting[0] - len(shape) if fitting else None


def is_small_integer(label: object) -> bool:
    """Whether a kernel can compare labels of any numeric type with this one."""
    return isinstance(label, int) and abs(label) < 2**53


def may_be_labels(y_score: ArrayLike) -> bool:
    scores = as_array(y_score, "y_score")
    return scores.dtype.kind in "biu" and scores.size > 0 and 0 <= scores.min() <= scores.max() <= 1


def refuse_one_hot(batch: Batch, name: str) -> None:
    """One-hot truth beside a probability for each class would count every row twice."""
    if batch.shape[1:] == (2,) and batch.kept is None and batch.size > 2 and name in batch.columns:
        flags, scores = batch["flag"].reshape(-1, 2), batch[name].reshape(-1, 2)
        with np.errstate(invalid="ignore", over="ignore"):
            are_shares = (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE).all()
        if are_shares and (flags[:, 0] != flags[:, 1]).all():
            raise InputError(
                Argument("y_true"),
                " looks one-hot; pass y_true[:, 1] or, if each cell is a row, flatten both arrays",
            )
