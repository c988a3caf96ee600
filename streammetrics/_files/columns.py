"""Which columns of a table feed which arguments of `update`.

The command line, Dask and Spark all use this mapping, so it imports no file reader.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Generic, TypeVar, cast

import numpy as np

from .._inputs.arrays import ArrayLike, as_array, brief

Name = TypeVar("Name", bound=Hashable)


class ColumnMap(Generic[Name]):
    """The columns behind each argument of `update`. It can be pickled, to go to workers.

    Args:
        columns: For each argument, one column, None for no column, or several. A list is the
            parts of a composite key for `groups`, and a matrix for any other argument. A dict
            gives the parts of a key names of their own.
    """

    def __init__(
        self, columns: Mapping[str, Name | Sequence[Name] | Mapping[str, Name] | None]
    ) -> None:
        self._columns = {name: given for name, given in columns.items() if given is not None}

    def __contains__(self, argument: str) -> bool:
        return argument in self._columns

    def columns_of(self, argument: str) -> list[Name]:
        """The columns behind one argument, which are none if it is not mapped."""
        given = self._columns.get(argument, [])
        if isinstance(given, Mapping):
            return list(given.values())
        return list(given) if isinstance(given, list | tuple) else [cast(Name, given)]

    def needed(self) -> list[Name]:
        """Every column that is read, once each."""
        return list(dict.fromkeys(name for of in self._columns for name in self.columns_of(of)))

    def require(self, found: Collection[Name]) -> None:
        """Refuse a table that has only the columns `found`, if it lacks one that is needed."""
        for argument in self._columns:
            for name in self.columns_of(argument):
                if name not in found:
                    raise ValueError(
                        f"{argument} names the column {brief(name)}, "
                        f"but there are only {list(found)}"
                    )

    def arguments(self, table: ArrayLike) -> dict[str, ArrayLike]:
        """The keywords of `update`, from anything that gives a column as `table[name]`."""
        arguments: dict[str, ArrayLike] = {}
        for argument, given in self._columns.items():
            if isinstance(given, Mapping):
                arguments[argument] = {part: table[name] for part, name in given.items()}
            elif not isinstance(given, list | tuple):
                arguments[argument] = table[given]
            elif argument == "groups":
                arguments[argument] = {name: table[name] for name in given}
            else:
                parts = [as_array(table[name], str(name)) for name in given]
                arguments[argument] = np.stack(parts, axis=1)
        return arguments
