"""Count partitions of a data frame into saved states, and merge those. Every engine uses this."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeVar

import numpy as np

from .._core.accumulator import Accumulator
from .._core.stateful import from_bytes
from .._files.columns import ColumnMap
from .._inputs.arrays import ArrayLike, brief
from ..exceptions import InputError, Option, Row

AnyAccumulator = TypeVar("AnyAccumulator", bound=Accumulator)
ColumnNames = str | Sequence[str] | Mapping[str, str] | None


class Job:
    """What the workers need. It is checked before any of them starts, and reaches them pickled."""

    def __init__(
        self,
        template: Accumulator,
        columns: Mapping[str, ColumnNames],
        found: Collection[str] | None,
    ) -> None:
        if not isinstance(template, Accumulator) or template.count or template.omitted:
            raise ValueError(f"the template must be an empty accumulator, not {brief(template)}")
        template.require_mergeable()
        for argument, given in columns.items():
            if not isinstance(given, Integral | Sequence | Mapping | None):
                raise InputError(f"{argument} takes a column's name, not a {type(given).__name__}")
        self.template, self.columns = template.empty(), ColumnMap[str](columns)
        if found is not None:
            self.columns.require(found)
        no_rows = dict.fromkeys(self.columns.needed(), np.empty(0))
        try:
            template.empty().update(**self.columns.arguments(no_rows))
        except (TypeError, ValueError) as error:
            raise ValueError(f"name a column for each argument of update: {error}") from error

    def count(self, tables: Iterable[ArrayLike]) -> bytes:
        """Count pandas or Arrow tables into a fresh state, so a retry counts nothing twice."""
        accumulator = self.template.empty()
        for table in filter(len, tables):
            accumulator.update(**self.columns.arguments(table))
        return accumulator.to_bytes()

    def merge(self, states: Iterable[bytes]) -> bytes:
        return merge(self.template, states).to_bytes()

    def count_valid(self, tables: Iterable[ArrayLike], max_refused: int) -> tuple[bytes, list[str]]:
        """Count the rows of Arrow tables that `update` takes, and say why it refused each other."""
        accumulator, faults = self.template.empty(), []
        for table in tables:
            parts = [table]
            while parts:
                if not len(part := parts.pop()):
                    continue
                try:
                    accumulator.update(**self.columns.arguments(part))
                except InputError as error:
                    at = 0 if len(part) == 1 else error.row
                    if at is None:
                        parts += part[len(part) // 2 :], part[: len(part) // 2]
                        continue
                    parts += part[at + 1 :], part[:at]
                    faults.append(error.describe(lambda p: "" if isinstance(p, Row) else str(p)))
                    require_few(faults, max_refused)
        return accumulator.to_bytes(), faults


def require_few(faults: Sequence[str], max_refused: int) -> None:
    if len(faults) > max_refused:
        raise InputError(
            "a batch has more bad rows than ",
            Option("max_refused", max_refused),
            f", so none of it is counted; mend or filter them in the query. The first: {faults[0]}",
        )


def merge(template: AnyAccumulator, states: Iterable[bytes]) -> AnyAccumulator:
    """The rows of saved states, in a new accumulator of the template's class."""
    total = template.empty()
    for state in states:
        total.merge(from_bytes(state))
    return total
