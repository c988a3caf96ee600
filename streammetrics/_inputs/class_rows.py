"""What a valid multiclass row is, and what must be counted of it."""

import math
from typing import NamedTuple

import numpy as np

from .. import _kernels
from .._kernels.threads import in_parts
from ..exceptions import Argument, InputError, Option
from . import devices
from .arrays import Array, ArrayLike, Shape, as_array, as_floats, is_tensor
from .batch import ABSENT, Batch, NanPolicy, are_alike, mark_missing, start_batch, start_labelled
from .categories import Categories, Label, as_categories, encoded_by_owner
from .classes import Classes, as_rows, chosen_axis
from .options import ROUNDING

_CACHED_SCORES = 1 << 16  # Several passes over this many cost one read from memory.
_CONVINCING_ROWS = 32  # So many rows of a mask are not all one-hot by chance.


class ReducedScores(NamedTuple):
    """All that counts need of each row of scores, as tensors worked out on a GPU."""

    predicted: ArrayLike
    own: ArrayLike  # The true class's probability or, for logits, its log loss.
    rank: ArrayLike
    extremes: ArrayLike  # The lowest and highest score, which are NaN if any score is.


class ClassRule(NamedTuple):
    """The options that say how to read multiclass rows."""

    classes: Classes
    class_axis: int | None
    ignore_label: Label | None
    from_logits: bool
    nan_policy: NanPolicy
    needs_ranks: bool = False
    keeps_scores: bool = True

    def batch(self, y_true: ArrayLike, name: str, given: ArrayLike, weight: ArrayLike) -> Batch:
        """Check rows into the columns "truth" and "predicted", which hold class numbers.

        `given` is the argument `name`. Scores add the true class's "probability", or its "loss"
        for logits, and where needed its "rank" and all the probabilities as "scores". The labels
        or `given` may be ABSENT, since a join gets them apart.
        """
        if given is not ABSENT and not isinstance(given, ReducedScores):
            given = self._converted(name, given)
        missing_in: dict[str, Array] = {}
        if y_true is ABSENT:
            batch, labels = start_batch(_shape_of(given)[:1], weight), None
        else:
            batch, labels = start_labelled(y_true, self.ignore_label, weight)
            batch.columns["truth"], missing_in = self.classes.columns(labels, batch, "y_true")
        kept, suspects = slice(None) if batch.kept is None else batch.kept, None
        if isinstance(given, ReducedScores):
            *columns, suspects = (as_array(tensor, name)[kept] for tensor in given)
            batch.columns.update(zip(("predicted", self._own_column, "rank"), columns, strict=True))
        elif given is ABSENT or (0 in batch.shape and 0 in _shape_of(given)):
            pass  # There is nothing to read, and an empty list has no axis for the classes.
        elif (axis := self._axis_of_classes(batch.shape, given)) is None:
            predicted = self._predicted_labels(batch, labels, name, given)
            batch.columns["predicted"], lacking = self.classes.columns(predicted, batch, name)
            missing_in |= lacking
        else:
            scores = as_rows(as_floats(given, name), axis)[kept]
            if labels is None:
                suspects = batch.columns["scores"] = scores
            elif not self._read_scores(batch, scores):
                suspects = scores
        if suspects is not None:
            self._examine(batch, name, suspects, missing_in)
        elif missing_in:
            mark_missing(batch, missing_in, self.nan_policy)
        return batch

    def reduced(self, y_true: ArrayLike, y_score: ArrayLike) -> ArrayLike:
        """A tensor of scores as `ReducedScores` if counts are enough, with no wait for the GPU."""
        if self.keeps_scores or not (
            self.classes.are_numbered and is_tensor(y_true) and is_tensor(y_score)
        ):
            return y_score
        axis = self._axis_of_classes(tuple(y_true.shape), y_score)
        # Labels on their way to the host could be read before they arrive, so host scores stay.
        if axis is None or not y_score.is_floating_point() or not devices.is_remote(y_score):
            return y_score
        scores = y_score.detach().movedim(axis, -1).reshape(-1, len(self.classes))
        # The host refuses unknown labels. Clamping comes first because it makes a copy, which the
        # caller cannot overwrite while it travels.
        truth = y_true.detach().long().reshape(-1, 1).clamp(0, len(self.classes) - 1)
        truth = truth.to(scores.device, non_blocking=True)
        own, (highest, predicted) = scores.gather(1, truth), scores.max(1, keepdim=True)
        rank = predicted
        if self.needs_ranks:
            is_later = truth.new_ones(len(self.classes)).cumsum(0) > truth + 1
            rank = ((scores > own) | ((scores == own) & is_later)).sum(1)
        if self.from_logits:
            wide = scores if scores.element_size() >= 4 else scores.float()
            lowered = (wide - highest).masked_fill_(scores == highest, 0)
            own = -lowered.gather(1, truth) + lowered.exp_().sum(1, keepdim=True).log()
        extremes = highest.repeat(1, 2)
        extremes[:, 0] = scores.amin(1)
        return ReducedScores(predicted.reshape(-1), own.reshape(-1), rank.reshape(-1), extremes)

    @property
    def _score_range(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self.from_logits else (-ROUNDING, 1 + ROUNDING)

    @property
    def _own_column(self) -> str:
        return "loss" if self.from_logits else "probability"

    def _converted(self, name: str, given: ArrayLike) -> Categories | Array:
        if name == "y_pred" or type(given) is Categories:
            return as_categories(given, name)
        if is_tensor(given):  # It has neither column names nor text.
            return as_array(given, name)
        given = self.classes.in_column_order(given)
        return encoded_by_owner(given) or as_array(given, name)

    def _axis_of_classes(self, shape: Shape, given: ArrayLike) -> int | None:
        """The axis of the scores that holds the classes, or None if they are predicted labels."""
        if type(given) is Categories:
            return None
        score_shape = tuple(given.shape)
        if (self.class_axis, len(shape), score_shape) == (None, 1, (*shape, len(self.classes))):
            return 1  # the usual case, without the search below
        if are_alike(score_shape, shape):
            return None
        ndim, width, rows = len(score_shape), len(self.classes), [n for n in shape if n != 1]
        spare_axes = [
            axis
            for axis in range(ndim)
            if [n for at, n in enumerate(score_shape) if at != axis and n != 1] == rows
        ]
        fitting = [axis for axis in spare_axes if score_shape[axis] == width]
        found = Argument("y_score"), f" has shape {score_shape} but the rows have shape {shape}"
        if fitting:
            # A lone fit is not taken on trust, as a later batch of the same stream could have two.
            is_last = ndim == 1 or (ndim == 2 and self.class_axis is None)
            return chosen_axis(fitting, -1 if is_last else self.class_axis, ndim, *found)
        if spare_axes:
            raise InputError(
                *found,
                f", which is {score_shape[spare_axes[-1]]} scores a row for {width} classes; pass "
                "a column for each class, or check ",
                Option("classes"),
            )
        raise InputError(*found, "; for each row, pass one label or one score for each class")

    def _predicted_labels(
        self, batch: Batch, truth: Categories | None, name: str, given: ArrayLike
    ) -> Categories:
        predicted = as_categories(given, name)
        shape = predicted.codes.shape
        if name == "y_pred" and shape == (*batch.shape, len(self.classes)):
            raise batch.misfit(name, shape, "labels, or scores as ", Argument("y_score"))
        if truth is not None:
            self._refuse_one_hot(truth, predicted, name)
        return predicted

    def _refuse_one_hot(self, truth: Categories, predicted: Categories, name: str) -> None:
        """One-hot arrays have the same shape, so each cell would pass for a row of class 0 or 1."""
        shape = truth.codes.shape
        for axis in range(1, len(shape) if shape == predicted.codes.shape else 0):
            if shape[axis] != len(self.classes) or (hot := truth.matching(1).sum(axis)).max() != 1:
                continue
            is_one_hot = (hot == 1) & (truth.matching(0).sum(axis) == shape[axis] - 1)
            is_left_out = (truth.matching(None) | truth.matching(self.ignore_label)).all(axis)
            if not (is_one_hot | is_left_out).all():
                continue
            if is_one_hot.sum() >= _CONVINCING_ROWS or predicted.matching(1).sum(axis).max() <= 1:
                raise InputError(
                    Argument("y_true"),
                    f" looks one-hot along axis {axis}, and ",
                    Argument(name),
                    f" has its shape; pass argmax({axis}) of whichever is one-hot or, if each cell "
                    "really is a row, flatten both",
                )

    def _read_scores(self, batch: Batch, scores: Array) -> bool:
        """Fill the batch's columns, and say whether every score is valid."""
        rows, width = scores.shape
        columns, truth = batch.columns, batch["truth"]
        predicted = columns["predicted"] = np.empty(rows, np.int32)
        own = columns[self._own_column] = np.empty(rows)
        if self.needs_ranks:
            columns["rank"] = np.empty(rows, np.int32)
        if self.keeps_scores:
            columns["scores"] = np.empty((rows, width)) if self.from_logits else scores
        step = max(_CACHED_SCORES // width, 1)
        limits = np.array(self._score_range, scores.dtype).view(f"i{scores.itemsize}")

        def read(part: slice) -> bool:
            is_valid = True
            for start in range(part.start, part.stop, step):
                block = slice(start, min(start + step, part.stop))
                values = scores[block]
                keys = values.ravel().view(limits.dtype)
                is_valid &= _kernels.first_highest(values, keys, limits, predicted[block])
                if self.needs_ranks:
                    _kernels.rank_truth(values, truth[block], columns["rank"][block])
                if self.from_logits:
                    out = columns["scores"][block] if self.keeps_scores else np.empty(values.shape)
                    own[block] = _softmax(values, predicted[block], truth[block], out)
                else:
                    _kernels.pick(values, truth[block], own[block])
            return is_valid

        return all(in_parts(read, rows, width))

    def _examine(
        self, batch: Batch, name: str, scores: Array, missing_in: dict[str, Array]
    ) -> None:
        """Mark or refuse the rows that lack something, and refuse scores out of range."""
        missing_in[name] = np.asarray(np.isnan(scores).any(axis=1))
        missing = mark_missing(batch, missing_in, self.nan_policy)
        lowest, highest = self._score_range
        if (is_outside := ((scores < lowest) | (scores > highest)) & ~missing[:, None]).any():
            row, column = np.unravel_index(is_outside.argmax(), is_outside.shape)
            raise InputError(
                Argument(name),
                f" holds {scores[row, column]:g}",
                batch.row(int(row)),
                ", which is not a probability; for logits, pass ",
                Option("from_logits", True),
            )


def _shape_of(given: Categories | Array) -> Shape:
    return given.codes.shape if isinstance(given, Categories) else given.shape


def _softmax(logits: Array, predicted: Array, truth: Array, out: Array) -> Array:
    """Write the probabilities, and return each row's log loss, which no underflow has cut."""
    own, totals = np.empty((2, len(logits)))
    _kernels.lower_to_zero(logits, predicted, out)
    _kernels.pick(out, truth, own)
    with np.errstate(all="ignore"):
        np.exp(out, out=out)  # NumPy's is vectorised, and Numba's is not.
        _kernels.normalize(out, totals)
        return np.asarray(np.log(totals) - own)
