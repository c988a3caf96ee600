"""The names of an accumulator's classes, and the columns that they stand for."""

from collections import Counter
from collections.abc import KeysView, Mapping, Sequence, ValuesView
from typing import Self, TypeAlias

import numpy as np

from .. import _kernels
from ..exceptions import Argument, InputError, Option, Part
from .arrays import Array, ArrayLike, as_array, brief
from .batch import Batch
from .categories import Categories, Label, as_label, plain
from .options import whole_number

ClassNames: TypeAlias = int | Sequence[Label] | KeysView[Label] | ValuesView[Label] | Array

MAX_CLASSES = 1 << 22
MAX_SCORED_CLASSES = 1 << 16  # each of these has a sketch

_MISSING, _UNKNOWN = -1, -2


def checked_axis(class_axis: int | None) -> int | None:
    return None if class_axis is None else whole_number(class_axis, "class_axis", -32, 31)


def chosen_axis(fitting: Sequence[int], choice: int | None, ndim: int, *found: str | Part) -> int:
    """The chosen one of the axes that could hold the classes. Otherwise those are offered."""
    if choice is not None and -ndim <= choice < ndim and choice % ndim in fitting:
        return choice % ndim
    advice: list[str | Part] = ["; say which axis holds the classes, with "]
    for axis in [axis for axis in fitting if axis] or fitting:  # The first is the batch, if it can.
        advice += Option("class_axis", -1 if axis == ndim - 1 else axis), " or "
    raise InputError(*found, *advice[:-1])


def as_rows(array: Array, axis: int) -> Array:
    """A contiguous matrix whose columns are one axis of the array."""
    if array.ndim == 2 and axis == 1:
        return np.ascontiguousarray(array)
    moved = array if axis == array.ndim - 1 else np.moveaxis(array, axis, -1)
    return np.ascontiguousarray(moved.reshape(-1, array.shape[axis]))


def column_names(values: ArrayLike) -> list[str]:
    """A data frame's column names as text, or none for anything else."""
    if type(values) is np.ndarray:
        return []
    names = list(getattr(values, "column_names", None) or getattr(values, "columns", ()))
    # pandas numbers the columns of a bare array, which says nothing of their meaning.
    return [] if names == list(range(len(names))) else list(map(str, names))


def in_order_of(wanted: list[str], values: ArrayLike) -> ArrayLike:
    """A data frame that has just these columns, with them in this order; else the values."""
    found = column_names(values)
    places = {name: place for place, name in enumerate(found)}
    if found == wanted or len(places) < len(found) or sorted(found) != sorted(wanted):
        return values
    return as_array(values, "a data frame")[:, [places[name] for name in wanted]]


class Classes:
    """Labels in column order. A number stands for the labels from 0 up."""

    def __init__(self, option: int | tuple[Label, ...]) -> None:
        self.option, self.are_numbered = option, isinstance(option, int)
        self.labels: Sequence[Label] = range(option) if isinstance(option, int) else option
        named = () if self.are_numbered else self.labels
        self._columns: dict[object, int] = {label: at for at, label in enumerate(named)}

    @classmethod
    def checked(
        cls, given: ClassNames, name: str = "classes", least: int = 2, most: int = MAX_CLASSES
    ) -> Self:
        """From a constructor's argument, whose plainest form becomes `option`."""
        listed = as_array(list(given) if isinstance(given, KeysView | ValuesView) else given, name)
        if listed.ndim != 1:
            return cls(whole_number(given, f"{name}, if not a list,", least, most))
        labels = tuple(as_label(label, f"each of {name}") for label in listed.tolist())
        count = whole_number(len(labels), f"the number of {name}", least, most)
        _refuse_repeats(labels, name)
        return cls(count if labels == tuple(range(count)) else labels)

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, label: object) -> int:
        """A label's column, which is negative if the label is missing or unknown."""
        if label is None:
            return _MISSING
        if self.are_numbered:
            return label if isinstance(label, int) and 0 <= label < len(self) else _UNKNOWN
        return self._columns.get(label, _UNKNOWN)

    def column(self, label: object) -> int:
        column = self.find(plain(label))
        if column < 0:
            raise KeyError(f"{brief(label)} is not among {self._listed()}")
        return column

    def chosen(self, labels: Sequence[Label] | Array) -> Array:
        """The columns of the classes that a metric's `labels` lists."""
        listed = as_array(labels, "labels")
        if listed.ndim != 1 or not listed.size:
            raise InputError(Option("labels"), f" must list some classes, not {brief(labels)}")
        names = list(map(plain, listed.tolist()))
        columns = np.array(list(map(self.find, names)))
        if columns.min() < 0:
            found = f" lists {brief(names[columns.argmin()])}, which is not among {self._listed()}"
            raise InputError(Option("labels"), found)
        _refuse_repeats(names, "labels")
        return columns

    def columns(
        self, values: Categories, batch: Batch, name: str
    ) -> tuple[Array, dict[str, Array]]:
        """The column of each kept row's label and, under `name`, the rows that lack one, if any.

        Those rows get the first column. An unknown label is refused.
        """
        codes = batch.aligned(values.codes, name)
        is_plain = self.are_numbered and values.names is None and codes.dtype.kind in "iu"
        if is_plain and _kernels.all_within(codes, 0, len(self) - 1):
            return codes.astype(np.int32), {}
        codes, names = Categories(codes, values.names).named(name)
        columns: Array = np.array(list(map(self.find, names)), np.int32)[codes]
        if (lowest := columns.min(initial=0)) == _UNKNOWN:
            row = int(columns.argmin())
            label = names[codes[row]]
            raise InputError(
                Argument(name),
                f" holds {brief(label)}",
                batch.row(row),
                f", which is not among {self._listed()}; ",
                *_advice_on(label, name),
            )
        return (columns.clip(0), {name: columns < 0}) if lowest else (columns, {})

    def in_column_order(self, values: ArrayLike, name: str = "y_score") -> ArrayLike:
        """A data frame whose columns are named after the classes, with them in our order."""
        if not (found := column_names(values)) or len(found) != len(self):
            return values
        wanted = list(map(str, self.labels))
        if sorted(found) == sorted(wanted):
            return in_order_of(wanted, values)
        for place, column in enumerate(found):
            if self._columns.get(column, place) != place:
                raise InputError(
                    Argument(name),
                    f" has a column {brief(column)} in the place of {brief(wanted[place])}; name "
                    f"every column after one of {self._listed()}, or put them in that order",
                )
        return values

    def by_name(self, values: ArrayLike, name: str) -> ArrayLike:
        """A dict or a pandas series with a value for each class, as a list in our order."""
        if not hasattr(values, "items"):
            return values
        named = {plain(key): value for key, value in values.items()}
        if len(named) == len(values) and named.keys() == set(self.labels):
            return [named[label] for label in self.labels]
        # Numbers on either side say nothing of the meaning, so then a series goes by position.
        is_unnamed = self.are_numbered or list(named) == list(range(len(named)))
        if is_unnamed and not isinstance(values, Mapping):
            return values
        raise InputError(
            Option(name), f" names {brief(list(named))}, but must name each of {self._listed()}"
        )

    def _listed(self) -> str:
        if self.are_numbered:
            return f"the classes 0 to {len(self) - 1}"
        return f"the classes {brief(list(self.labels))}"


def _refuse_repeats(labels: Sequence[Label], name: str) -> None:
    [(label, times)] = Counter(labels).most_common(1)
    if times > 1:
        raise InputError(Option(name), f" lists {brief(label)} twice")


def _advice_on(label: object, name: str) -> list[str | Part]:
    if isinstance(label, float):
        return [
            "each row takes one true label, with one score a class or one predicted label (for "
            "one-hot truth pass its argmax, and for several labels a row use MultilabelMetrics)"
        ]
    advice: list[str | Part] = ["list it in ", Option("classes")]
    if name == "y_true":
        advice += [", or leave its rows out with ", Option("ignore_label")]
    return advice
