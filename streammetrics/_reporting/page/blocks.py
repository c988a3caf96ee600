"""What the page is made of. The templates know these, and nothing of models."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._inputs.arrays import Array
from ..breakdown import joined
from ..charts import Chart, short
from ..text import Table
from ..views import Matrix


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
    matrix: Matrix


class Listing(NamedTuple):
    """A table, whose rows may each have a link and a picture of an interval."""

    table: Table
    is_folded: bool = False
    links: Sequence[str] = ()
    scale: str = ""  # what the pictures span
    ranges: Sequence[Sequence[float]] = ()  # lower end, value, upper end and a mark, in percent

    @property
    def is_text(self) -> list[bool]:
        """For each column, whether it has words, which stand to the left, and not numbers."""
        columns = zip(*self.table.rows, strict=True)
        return [all(cell[:1].isalpha() for cell in column if cell) for column in columns]

    def with_ranges(
        self, lower: Array, values: Array, upper: Array, mark: Array | float, meaning: str
    ) -> "Listing":
        points = np.column_stack(np.broadcast_arrays(lower, values, upper, mark)).astype(float)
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


class Panel(NamedTuple):
    """A section of the page. One without content is left out."""

    id: str
    title: str
    sentences: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    figures: Sequence[Figure] = ()
    matrices: Sequence[MatrixFigure] = ()
    tables: Sequence[Listing] = ()

    def __bool__(self) -> bool:
        return any(self[2:])

    def named(self, name: str) -> "Panel":
        """With a model's name before its sentences and the titles of its tiles and figures."""
        return self._replace(
            sentences=[joined(name, sentence) for sentence in self.sentences],
            tiles=[tile._replace(title=joined(name, tile.title)) for tile in self.tiles],
            figures=[one._replace(title=joined(name, one.title)) for one in self.figures],
        )

    def followed_by(self, other: "Panel") -> "Panel":
        both: list[Any] = [[*a, *b] for a, b in zip(self[2:], other[2:], strict=True)]
        return Panel(self.id, self.title, *both)


def range_text(lower: float, upper: float) -> str:
    return "" if math.isnan(lower) else f"{short(lower)} to {short(upper)}"


def percent(share: float) -> str:
    """A share that reads as none or as all only if it is."""
    if math.isnan(share):
        return "n/a"
    if 0 < share < 0.001:
        return f"{100 * share:.2g}%" if share >= 1e-6 else "under 0.0001%"
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}"
