"""Checked rows on their way to a state, and the checks that all kinds of row share."""

import enum
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _kernels
from .._kernels.threads import in_parts
from .._public import public
from ..exceptions import Argument, InputError, Option, Part, Row
from .arrays import Array, ArrayLike, Shape, as_floats, row_shape
from .categories import Categories, Label, Value, as_categories
from .distinct import united

NanPolicy = Literal["raise", "omit"]
Column: TypeAlias = ArrayLike  # an array, or one value that holds for every row

MAX_WEIGHT = 1e100  # so that sums and products of weights stay finite
_OWN_COLUMNS = {"group", "pane", "omitted", "weight"}


class Marker(enum.Enum):
    """What stands for an argument without a value, since None is a missing value."""

    UNSET = "the caller did not pass it"
    ABSENT = "it comes later, so that `check` looks at the other half of the rows alone"

    def __repr__(self) -> str:
        return self.name


UNSET, ABSENT = Marker


class Grouping(NamedTuple):
    """The group keys of some rows, and the names of the columns that they came from, if any."""

    names: tuple[str, ...] | None
    keys: Sequence[Value]


@public
class Batch:
    """Checked rows, as flat columns of equal length. An accumulator's `check` returns one.

    Rows of weight 0 and ignored rows are already gone. `batch[name]` is a column, and `weights`
    the sample weights. The wrappers add the columns "group" and "pane", and a kind that leaves
    rows out marks them in "omitted". A column that is a plain number holds for every row.

    A kind needs only `read`, `size`, `columns`, `weights`, `row` and `take`. The other members
    serve the library, and may change.

    Examples:
        >>> batch = sm.Batch.read(y_true=[1, 2, 3], y_score=[1.5, 2, 2], sample_weight=[2, 1, 0])
        >>> batch.size, batch["y_score"], batch.weights
        (2, array([1.5, 2. ]), array([2., 1.]))
    """

    __slots__ = ("columns", "grouping", "is_part", "kept", "negative", "shape", "size")

    def __init__(self, shape: Shape, size: int) -> None:
        self.shape = shape  # of the rows as they were passed
        self.size = size
        self.kept: Array | None = None  # their flat positions, if some were dropped
        self.columns: dict[str, Column] = {}
        self.negative: Label | None = None  # the negative label, if the batch has one
        self.grouping: Grouping | None = None  # the keys that the column "group" numbers
        self.is_part = False  # whether some of those keys may have no row here

    @classmethod
    def read(
        cls,
        sample_weight: ArrayLike | None = None,
        *,
        may_be_infinite: Collection[str] = (),
        **columns: ArrayLike,
    ) -> "Batch":
        """Check columns of numbers from any array library, refusing a missing or infinite value.

        Args:
            sample_weight: A weight for each row. Rows of weight 0 are dropped unchecked.
            may_be_infinite: The names of the columns in which infinity is a value, as in logits.
            **columns: Arrays of one shape, or one number each for a single event. The names
                "group", "pane", "omitted" and "weight" are taken.

        Returns:
            A batch with a column of floats under each name.

        Examples:
            >>> sm.Batch.read(price=[3, np.inf])
            Traceback (most recent call last):
            streammetrics.exceptions.InputError: price is infinite at row 1
        """
        if taken := columns.keys() & _OWN_COLUMNS:
            raise TypeError(f"a batch has its own column {min(taken)!r}; choose another name")
        if not columns:
            raise TypeError("a batch needs a column; pass each by its name")
        arrays = {name: as_floats(v, name) for name, v in columns.items()}
        first = next(iter(arrays.values()))
        batch = start_batch(first.shape, sample_weight)
        arrays = {name: batch.aligned(array, name) for name, array in arrays.items()}
        for name, array in arrays.items():
            is_good = ~np.isnan(array) if name in may_be_infinite else np.isfinite(array)
            if not is_good.all():
                row = int(is_good.argmin())
                fault = " is missing" if np.isnan(array[row]) else " is infinite"
                raise InputError(Argument(name), fault, batch.row(row))
        batch.columns.update(arrays)
        return batch

    def __getitem__(self, name: str) -> Array:
        column: Array = self.columns[name]
        return column

    @property
    def weights(self) -> Array | None:
        """The weight of each row, or None if all weigh 1.

        Examples:
            >>> sm.Batch.read(price=[3, 4], sample_weight=[2, 0]).weights
            array([2.])
        """
        return self.columns.get("weight")

    @property
    def nbytes(self) -> int:
        return sum([c.nbytes for c in self.columns.values() if isinstance(c, np.ndarray)])

    def aligned(self, array: Array, name: str) -> Array:
        """An array with a value for each row passed, cut down to the rows kept."""
        if array.shape != self.shape and not are_alike(array.shape, self.shape):
            raise self.misfit(name, array.shape, "one value for each row")
        return array.ravel() if self.kept is None else array.ravel()[self.kept]

    def spread(self, array: Array, name: str) -> Array:
        """As `aligned`, or from one value for each image or sequence of a (B, ...) batch.

        Those always go along the first axis, even if another is as long, unlike in NumPy.
        """
        if len(row_shape(self.shape)) > 1 and not are_alike(array.shape, self.shape):
            if row_shape(array.shape) != row_shape(self.shape[:1]):
                each = f"one for each of the {self.shape[0]} on the first axis"
                raise self.misfit(name, array.shape, f"one value for each row, or {each}")
            array = array.repeat(math.prod(self.shape[1:])).reshape(self.shape)
        return self.aligned(array, name)

    def misfit(self, name: str, shape: Shape, *wanted: str | Part) -> InputError:
        """The refusal of an argument whose shape does not suit the rows."""
        found = f" has shape {shape} but the rows have shape {self.shape}; pass "
        return InputError(Argument(name), found, *wanted)

    def row(self, row: int) -> Row:
        """Where a kept row was among those passed, for messages.

        Args:
            row: Its position in this batch's columns.

        Returns:
            A part of an `InputError`, which the command line turns into a line of the file.

        Examples:
            >>> batch = sm.Batch.read(price=[3, -4], sample_weight=[0, 1])
            >>> str(sm.InputError("a price is negative", batch.row(0)))
            'a price is negative at row 1'
        """
        flat = int(row if self.kept is None else self.kept[row])
        return Row(tuple(map(int, np.unravel_index(flat, row_shape(self.shape) or (1,)))))

    def take(self, rows: slice | Array) -> "Batch":
        """Some of the rows.

        Args:
            rows: Their positions, or a slice with a start and a stop.

        Returns:
            A new batch, which may share this one's arrays.

        Examples:
            >>> sm.Batch.read(price=[3, 4, 5]).take(np.array([0, 2]))["price"]
            array([3., 5.])
        """
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        columns = {n: c[rows] if isinstance(c, np.ndarray) else c for n, c in self.columns.items()}
        return self._with(columns, size)

    def copy(self) -> "Batch":
        """A batch that shares no memory with the caller's arrays."""
        columns = {n: c.copy() if isinstance(c, np.ndarray) else c for n, c in self.columns.items()}
        return self._with(columns, self.size)

    def without(self, name: str) -> "Batch":
        """The same rows without one column."""
        return self._with({n: c for n, c in self.columns.items() if n != name}, self.size)

    def without_omitted(self) -> "Batch":
        omitted = self.columns.get("omitted")
        return self if omitted is None else self.take(np.flatnonzero(~omitted))

    def split(self, codes: Array | int, code_count: int) -> Iterator[tuple[int, "Batch"]]:
        """Each code in use with its rows, which keep their order."""
        if not isinstance(codes, np.ndarray) or code_count == 1:
            yield 0 if isinstance(codes, np.ndarray) else codes, self
            return
        starts, ordered = np.zeros(code_count + 1, np.int64), self
        if not _kernels.count_codes(codes, starts):
            ordered = self._with(dict(self.columns), self.size)
            names = [name for name, c in self.columns.items() if isinstance(c, np.ndarray)]

            def reorder(some: slice) -> None:
                for name in names[some]:
                    ordered.columns[name] = _in_code_order(self.columns[name], codes, starts)

            in_parts(reorder, len(names), self.size)
        used = np.flatnonzero(starts[1:] > starts[:-1])
        for code, start, stop in np.stack([used, starts[used], starts[used + 1]], 1).tolist():
            yield code, ordered.take(slice(start, stop))

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> Iterator["Batch"]:
        """Each run of batches whose columns are alike, as one batch."""
        for _, run in groupby(batches, _layout):
            first, *others = parts = list(run)
            if not others:
                yield first
                continue
            sizes = [part.size for part in parts]
            columns = {name: [part.columns[name] for part in parts] for name in first.columns}
            whole = Batch((sum(sizes),), sum(sizes))
            whole.negative = first.negative
            if first.grouping:
                columns["group"], keys = _renumbered(parts)
                whole.grouping = first.grouping._replace(keys=keys)
            whole.columns = {name: _joined(pieces, sizes) for name, pieces in columns.items()}
            yield whole

    def _with(self, columns: dict[str, Column], size: int) -> "Batch":
        twin = Batch((size,), size)
        twin.columns, twin.negative, twin.grouping = columns, self.negative, self.grouping
        twin.is_part = self.is_part or size < self.size
        return twin


def _layout(batch: Batch) -> list[object]:
    return [
        name if name in ("group", "pane") else (name, getattr(column, "dtype", column))
        for name, column in batch.columns.items()
    ]


def _joined(pieces: list[Column], sizes: list[int]) -> Column:
    if not any(isinstance(piece, np.ndarray) for piece in pieces):
        return pieces[0] if len(set(pieces)) == 1 else np.repeat(pieces, sizes)
    sized = zip(pieces, sizes, strict=True)
    return np.concatenate([p if isinstance(p, np.ndarray) else np.full(n, p) for p, n in sized])


def _renumbered(parts: Sequence[Batch]) -> tuple[list[Array], Sequence[Value]]:
    """The column "group" of each batch as numbers into one list of keys, and that list."""
    keys, places = united([part.grouping.keys if part.grouping else [] for part in parts])
    columns = zip(parts, places, strict=True)
    return [np.broadcast_to(own[part["group"]], part.size) for part, own in columns], keys


def _in_code_order(column: Array, codes: Array, starts: Array) -> Array:
    if column.ndim > 1 or column.dtype.kind not in "biuf":
        return np.asarray(column[_in_code_order(np.arange(len(column)), codes, starts)])
    out, words = np.empty_like(column), f"u{column.itemsize}"  # one compiled kernel a width
    _kernels.scatter(column.view(words), codes, starts.copy(), out.view(words))
    return out


def are_alike(first: Shape, second: Shape) -> bool:
    """Whether two shapes differ only in axes of size 1: trailing ones, or that of one channel."""
    shorter, longer = sorted((row_shape(first), row_shape(second)), key=len)
    return shorter == longer or (longer[1:2] == (1,) and shorter == longer[:1] + longer[2:])


def prediction_given(y_score: ArrayLike, y_pred: ArrayLike) -> tuple[str, ArrayLike]:
    """The name and value of the one argument of the two that was passed."""
    if (y_score is UNSET) == (y_pred is UNSET):
        raise InputError("pass one of ", Argument("y_score"), " and ", Argument("y_pred"))
    return ("y_score", y_score) if y_pred is UNSET else ("y_pred", y_pred)


def start_labelled(
    y_true: ArrayLike, ignore_label: Label | None, weight: ArrayLike | None
) -> tuple[Batch, Categories]:
    """The batch of some labels, and all those labels in their shape."""
    labels = as_categories(y_true, "y_true")
    ignored = None if ignore_label is None else labels.matching(ignore_label).ravel()
    return start_batch(labels.codes.shape, weight, ignored), labels


def start_batch(shape: Shape, weight: ArrayLike | None, ignored: Array | None = None) -> Batch:
    """Drop the rows that are ignored or weigh nothing, and check the weights of the others."""
    batch, weights = Batch(shape, math.prod(shape)), None
    if weight is not None:
        weights = batch.spread(as_floats(weight, "sample_weight"), "sample_weight")
        if ignored is None and are_weights(weights):
            batch.columns["weight"] = weights
            return batch
        ignored = weights == 0 if ignored is None else ignored | (weights == 0)
    if ignored is not None and ignored.any():
        batch.kept = np.flatnonzero(~ignored)
        batch.size = len(batch.kept)
    if weights is not None:
        weights = batch.columns["weight"] = weights if batch.kept is None else weights[batch.kept]
        if not are_weights(weights):
            row = int(np.argmin((weights > 0) & (weights.astype(np.float64) <= MAX_WEIGHT)))
            raise InputError(
                Argument("sample_weight"),
                f" is {weights[row]}",
                batch.row(row),
                f"; weights must be from 0 to {MAX_WEIGHT:g}, and 0 leaves a row out",
            )
    return batch


def keep_rows(batch: Batch, is_kept: Array) -> Batch:
    """Drop more rows from a batch that is still being checked."""
    used = np.flatnonzero(is_kept)
    batch.columns, batch.size = batch.take(used).columns, len(used)
    batch.kept = used if batch.kept is None else batch.kept[used]
    return batch


def are_weights(values: Array) -> bool:
    """Whether every value is the weight of a row that counts."""
    # A limit of the least subnormal number would read as 0 where PyTorch or XLA flush those.
    return _kernels.all_within(values, 1e-300, MAX_WEIGHT) or (
        bool(values.all()) and _kernels.all_within(values, 0.0, MAX_WEIGHT)
    )


def checked_policy(nan_policy: NanPolicy) -> NanPolicy:
    if nan_policy not in ("raise", "omit"):
        raise InputError(Option("nan_policy"), f' must be "raise" or "omit", not {nan_policy!r}')
    return nan_policy


def mark_missing(batch: Batch, missing_in: dict[str, Array], nan_policy: NanPolicy) -> Array:
    """Mark and return the rows that lack one of the arguments, or refuse them."""
    missing = np.zeros(batch.size, bool)
    for name, rows in missing_in.items():
        if nan_policy == "raise" and rows.any():
            raise InputError(
                Argument(name),
                " is missing (NaN or null)",
                batch.row(int(rows.argmax())),
                "; pass ",
                Option("nan_policy", "omit"),
                " to leave such rows out and count them",
            )
        missing |= rows
    if missing.any():
        batch.columns["omitted"] = missing
    return missing
