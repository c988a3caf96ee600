"""Everything that `eval` and `monitor` need to know about their input."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .._inputs.arrays import ArrayLike
from .._inputs.categories import Categories
from .cells import FileColumn, LabelReader
from .columns import ColumnMap
from .dates import TimeReader
from .where import Condition


class Schema(NamedTuple):
    """Which columns are read, and by which rules.

    Attributes:
        columns: The columns behind each argument of `update`.
        id: The column that joins predictions and labels, if they come apart.
        where: The conditions that a row must meet.
        class_count: How many classes were named, and so how long a list of scores is.
        label: Reads labels.
        times: Reads the times of each column that has any.
        decimal: The decimal mark, if the user named it.
        omits: Whether a row that lacks a label or a score is counted as omitted.
        explain: Words a refusal of the library, given a function that names a row of the batch.
    """

    columns: ColumnMap[FileColumn]
    id: FileColumn | None
    where: Sequence[Condition]
    class_count: int
    label: LabelReader
    times: Mapping[str, TimeReader]
    decimal: str | None
    omits: bool
    explain: Callable[[ValueError, Callable[[int], str]], str]

    @property
    def scores(self) -> list[FileColumn]:
        """The columns that hold what the model said."""
        arguments = "y_score", "y_score_a", "y_score_b", "y_pred"
        return [column for name in arguments for column in self.columns.columns_of(name)]

    @property
    def read(self) -> list[FileColumn]:
        """Every column that is counted or tested."""
        return list(dict.fromkeys([*self.columns.needed(), *(c.column for c in self.where)]))

    @property
    def unplaced(self) -> list[FileColumn]:
        """The columns that may be among the predictions or among the labels, if those are apart."""
        labels = [column.name for column in self.columns.columns_of("y_true")]
        return [column for column in self.read if column.name not in labels]

    def arguments(self, table: Mapping[FileColumn, ArrayLike]) -> dict[str, ArrayLike]:
        """The keywords of `update`. A column of predictions holds labels, or rows of scores."""
        arguments = self.columns.arguments(table)
        predicted = arguments.get("y_pred", ())
        if not isinstance(predicted, Categories) and any(map(_is_row, predicted[:1])):
            arguments["y_score"] = arguments.pop("y_pred")
        return arguments


def _is_row(value: object) -> bool:
    return isinstance(value, list) or getattr(value, "ndim", 0) == 1
