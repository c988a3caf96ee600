"""Tables and confusion matrices as a notebook shows them, and as data frames."""

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Column: TypeAlias = Any  # a list or an array

_MAX_SHOWN_ROWS, _ROWS_AT_EACH_END = 60, 10


class Table(dict[str, Column]):
    """A dict of columns of equal length, which a notebook shows as a table.

    Examples:
        >>> m = sm.Grouped(sm.BinaryMetrics())
        >>> m.update([1, 1, 1], [0.9, 0.2, 0.8], groups=["DE", "DE", "FR"])
        >>> m.table(["recall"]).to_pandas()
          group  recall
        0    DE     0.5
        1    FR     1.0
    """

    __slots__ = ()

    def to_pandas(self) -> "pd.DataFrame":
        """The table as a pandas data frame.

        Returns:
            A new frame with the same columns.

        Examples:
            >>> sm.Table(group=["DE", "FR"], recall=[0.5, 1.0]).to_pandas().shape
            (2, 2)
        """
        import pandas as pd

        return pd.DataFrame(self)

    def to_polars(self) -> "pl.DataFrame":
        """The table as a Polars data frame. A column of mixed types takes the widest of them.

        Returns:
            A new frame with the same columns.

        Examples:
            >>> sm.Table(group=["DE", 7], recall=[0.5, 1.0]).to_polars()["group"].to_list()
            ['DE', '7']
        """
        import polars as pl

        # Polars would keep the cells of an array of objects as opaque Python objects.
        columns = {n: list(c) if getattr(c, "dtype", "") == "O" else c for n, c in self.items()}
        return pl.DataFrame(columns, strict=False)

    def _repr_html_(self) -> str:
        size = min(map(len, self.values()), default=0)
        shown: Sequence[int | None] = range(size)
        if size > _MAX_SHOWN_ROWS:
            shown = [*range(_ROWS_AT_EACH_END), None, *range(size - _ROWS_AT_EACH_END, size)]
        rows = (cells("td", ("…" if i is None else c[i] for c in self.values())) for i in shown)
        return as_html("" if len(shown) == size else f"{size:,} rows", [cells("th", self)], rows)


class NamedMatrix(ABC):
    """A confusion matrix that knows its classes. `np.asarray` gives it with truth in rows."""

    classes: Sequence[object]

    def to_pandas(self) -> "pd.DataFrame":
        """The counts as a data frame, with the true classes as its index.

        Returns:
            A pandas frame with a column for each predicted class.

        Examples:
            >>> sm.evaluate([0, 1, 1], [0.2, 0.9, 0.4]).confusion_matrix().to_pandas()
            predicted  negative  positive
            true
            negative          1         0
            positive          1         1
        """
        import pandas as pd

        truth, predicted = (pd.Index(self.classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(np.asarray(self), truth, predicted)

    @abstractmethod
    def __array__(self) -> NDArray[Any]: ...

    def _as_html(self, caption: str) -> str:
        size = len(self.classes)
        head = f'<th></th><th colspan="{size}" style="text-align: center">predicted</th>'
        rows = zip(self.classes, np.asarray(self), strict=True)
        body = (cells("th", [label]) + cells("td", counts) for label, counts in rows)
        return as_html(caption, [head, cells("th", ["true", *self.classes])], body)


def beside(keys: Mapping[str, Column], results: Mapping[str, Column]) -> dict[str, Column]:
    """Key columns and then results. A key column that has a result's name gets a suffix."""
    return {f"{name}_key" if name in results else name: c for name, c in keys.items()} | {**results}


def as_html(caption: str, head: Iterable[str], body: Iterable[str]) -> str:
    """A table around rows that `cells` made."""
    head, body = ("".join(f"<tr>{row}</tr>" for row in rows) for rows in (head, body))
    caption = caption and f"<caption>{html.escape(caption)}</caption>"
    # These classes keep a notebook from reading the text between two dollar signs as TeX.
    start = '<div class="tex2jax_ignore mathjax_ignore"><table>'
    return f"{start}{caption}<thead>{head}</thead><tbody>{body}</tbody></table></div>"


def cells(tag: str, values: Iterable[object]) -> str:
    return "".join(f"<{tag}>{html.escape(as_text(value))}</{tag}>" for value in values)


def as_text(value: object, digits: int = 6) -> str:
    """A float keeps all its digits before the point, since it may be a count."""
    if isinstance(value, float | np.floating):
        is_large = 10**digits <= abs(float(value)) < 1e15
        return f"{value:.0f}" if is_large else f"{value:.{digits}g}"
    if isinstance(value, dict):
        return ", ".join(f"{name}={part}" for name, part in value.items())
    return ", ".join(map(str, value)) if type(value) is tuple else str(value)
