"""Rows of a file whose cells are read only when asked for, so that a row left out has no fault."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Self, SupportsInt

import numpy as np
import pyarrow as pa

from .._inputs.arrays import Array, ArrayLike
from .._inputs.categories import as_categories, with_plain_names
from . import cells
from .cells import FileColumn
from .schema import Schema
from .where import Condition

_WAY_OUT = "; correct that cell, or leave its row out with --where"


class ColumnCells(NamedTuple):
    """A column's values where SQL could read them, and the text of the others for `read`."""

    plain: pa.Array
    unread: pa.Array | None
    read: Callable[[str], object]


class FileBatch(NamedTuple):
    """Some rows of one file.

    Attributes:
        cells: The cells of each column that the file has.
        numbers: The number of each row in the file, from 0.
        origin: The file's name.
        name_of: Says where the row of a number is.
    """

    schema: Schema
    cells: dict[FileColumn, ColumnCells]
    numbers: range | Array
    origin: str
    name_of: Callable[[int], str]

    def row_name(self, row: int) -> str:
        """Where a row of this batch is in its file."""
        return self.name_of(int(self.numbers[row]))

    def part(self, rows: slice | Array) -> Self:
        """A slice of the rows, or those for which a mask is true."""

        def taken(array: pa.Array | None) -> pa.Array | None:
            if array is None:
                return None
            return array[rows] if isinstance(rows, slice) else array.filter(rows)

        found = {
            column: ColumnCells(taken(plain), taken(unread), read)
            for column, (plain, unread, read) in self.cells.items()
        }
        numbers = self.numbers
        if isinstance(numbers, range) and not isinstance(rows, slice):
            numbers = np.arange(numbers.start, numbers.stop)
        return self._replace(cells=found, numbers=numbers[rows])  # type: ignore[arg-type]

    def values(self, column: FileColumn) -> ArrayLike:
        """A column's values, as `update` takes them."""
        plain, unread, _ = self.cells[column]
        if unread is not None and unread.null_count == len(unread):
            unread = None
        is_list = bool(plain.type.num_fields)
        if column.role in ("label", "key", "prediction") and not is_list:
            found = plain if unread is None else unread.fill_null(plain.cast(unread.type))
            return self._named(column, found)
        if unread is not None:
            encoded = unread.dictionary_encode()
            results = [
                self._read(column, text, partial(_first_row, unread, text))
                for text in encoded.dictionary.to_pylist()
            ]
            plain = pa.array(results, plain.type).take(encoded.indices).fill_null(plain)
        if column.role == "id":
            return plain
        if is_list:
            return self._matrix(column, plain)
        array: Array = plain.to_numpy(zero_copy_only=False)
        if column.role == "time":
            return array.view("datetime64[us]")
        return array if array.dtype.kind == "f" else array.astype(np.float64)

    def _named(self, column: FileColumn, values: pa.Array) -> ArrayLike:
        found = as_categories(values, column.name)
        if column.role != "key" and found.names is None:
            return found
        codes, names = found.named(column.name)
        if column.role == "key" and values.type == "bool":
            names = [None if name is None else bool(name) for name in names]
        rule = cells.key if column.role == "key" else self.schema.label
        return with_plain_names(codes, list(map(rule, names)))

    def _read(self, column: FileColumn, text: str, find_row: Callable[[], SupportsInt]) -> object:
        try:
            return self.cells[column].read(text)
        except ValueError as error:
            row = self.row_name(int(find_row()))
            reason = error if isinstance(error, cells.CellError) else f"{error}{_WAY_OUT}"
            raise ValueError(f"{self.origin}: column {column.name!r}{row} holds {reason}") from None

    def _matrix(self, column: FileColumn, lists: pa.Array) -> Array:
        count = self.schema.class_count
        if (is_odd := np.asarray(lists.value_lengths().fill_null(count)) != count).any():
            self._read(
                column, str(lists[int(is_odd.argmax())].as_py()), is_odd.argmax
            )  # It raises.
        found = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, count)
        if not lists.null_count:
            return np.asarray(found)
        matrix = np.full((len(lists), count), np.nan, found.dtype)
        matrix[np.asarray(lists.is_valid())] = found
        return matrix


class FileRows(NamedTuple):
    """Values to count. Given some columns, `source` names their file and the rows in it."""

    values: dict[FileColumn, ArrayLike]
    size: int
    source: Callable[[Sequence[FileColumn]], tuple[str, Callable[[int], str]]]

    @classmethod
    def of(cls, batches: Sequence[FileBatch]) -> "FileRows":
        """The values of batches that hold different columns of the same rows."""

        def source(columns: Sequence[FileColumn]) -> tuple[str, Callable[[int], str]]:
            batch = next((b for b in batches if b.cells.keys() & columns), batches[0])
            return batch.origin, batch.row_name

        size, needed = len(batches[0].numbers), batches[0].schema.columns.needed()
        values = {c: b.values(c) for b in batches for c in needed if size and c in b.cells}
        return cls(values, size, source)


def _first_row(texts: pa.Array, text: str) -> int:
    return int(texts.index(text).as_py())


def kept(batches: Sequence[FileBatch], conditions: Iterable[Condition]) -> list[FileBatch]:
    """The rows that meet the conditions, in batches that hold other columns of the same rows."""
    # Tests of text come first. They cannot fail, and may leave out rows that the others would.
    for condition in sorted(conditions, key=lambda condition: condition.column.role != "key"):
        tested = next((batch for batch in batches if condition.column in batch.cells), None)
        if (
            tested
            and len(tested.numbers)
            and not (passes := condition.passes(tested.values(condition.column))).all()
        ):
            batches = [batch.part(passes) for batch in batches]
    return list(batches)
