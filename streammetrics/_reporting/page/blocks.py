"""What the page is made of. The templates know these, and nothing of models."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._inputs.arrays import ArrayLike
from ..charts import Chart
from ..text import TextTable
from ..views import LabelledMatrix


class Tile(NamedTuple):
    """One large number. A flag beside its title has the colour of the status in `tone`."""

    title: str
    value: str
    details: Sequence[str] = ()
    meaning: str = ""
    flag: str = ""
    tone: str = ""


class Figure(NamedTuple):
    title: str
    caption: str
    chart: Chart
    is_square: bool = False


class MatrixFigure(NamedTuple):
    title: str
    caption: str
    matrix: LabelledMatrix


class Listing(NamedTuple):
    """A table, whose rows may each have a link and a picture of an interval."""

    table: TextTable
    is_folded: bool = False
    links: Sequence[str] = ()
    scale: str = ""  # what the pictures span
    ranges: Sequence[Sequence[float]] = ()  # lower end, value, upper end and a mark, in percent

    @property
    def is_text(self) -> list[bool]:
        """For each column, whether it has words, which stand to the left, and not numbers."""
        columns = zip(*self.table.rows, strict=True)
        return [all(cell[:1].isalpha() for cell in column if cell) for column in columns]

    def with_ranges(self, columns: Sequence[ArrayLike], meaning: str) -> "Listing":
        """The `columns` are the lower ends, the values, the upper ends, and a mark for each row."""
        points = np.column_stack(np.broadcast_arrays(*columns)).astype(float)
        points[~np.isfinite(points)] = math.nan
        if np.isnan(points[:, 1]).all():
            return self
        low, high = np.nanmin(points), np.nanmax(points)
        places = 3 + 94 * (points - low) / (high - low or 1)
        return self._replace(scale=meaning, ranges=places.round(1).tolist())


class Banner(NamedTuple):
    """A verdict, with the chart that shows it best."""

    status: str
    label: str
    headline: str
    findings: Sequence[str] = ()
    notes: Sequence[str] = ()
    basis: str = ""
    name: str = ""
    figure: Figure | None = None


class Summary(NamedTuple):
    """The headline numbers of one model."""

    title: str
    tiles: Sequence[Tile]
    facts: Mapping[str, str]


Block: TypeAlias = str | Tile | Figure | MatrixFigure | Listing


class Panel:
    """A section of the page, with its blocks sorted into the order in which it shows them."""

    def __init__(self, title: str, blocks: Sequence[Block]) -> None:
        self.id, self.title = title.lower(), title
        self.sentences = [block for block in blocks if isinstance(block, str)]
        self.tiles = [block for block in blocks if isinstance(block, Tile)]
        self.figures = [block for block in blocks if isinstance(block, Figure)]
        self.matrices = [block for block in blocks if isinstance(block, MatrixFigure)]
        self.tables = [block for block in blocks if isinstance(block, Listing)]
