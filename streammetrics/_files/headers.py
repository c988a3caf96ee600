"""Find the header and the separator of a text table. The wanted names show which they are."""

import csv
import itertools
import re
from typing import NamedTuple

from . import names
from .tables import Content

NUMBER = r" *(?:[-+]?\d*\.?\d+(?:[eE][-+]?\d+| ?%)?|(?i:na|nan|null|true|false))? *"

_ALWAYS_TRIED = 5
_FIRMNESS = " ,|;\t"  # Spaces and commas also occur within cells.


class Layout(NamedTuple):
    """Where a table starts. Without a header, its columns are named 1, 2 and so on.

    Attributes:
        pads_rows: Whether short rows are filled up. DuckDB cannot do so if cells have line breaks.
        escape: It stands before a quote within quotes.
    """

    lines_above: int
    separator: str
    header: list[str]
    first_row: list[str]
    has_header: bool = True
    pads_rows: bool = True
    escape: str = '"'


def find_layout(lines: list[str], content: Content, separators: str) -> Layout:
    """The layout in which a line names the most wanted columns."""
    filled = [at for at, line in enumerate(lines) if line.strip(separators + "\r\n")] or [0]
    if all(re.match(r"\d+($|[.\[])", name) for name in content.required):
        if not content.options.has_header:
            return _numbered(lines, filled[0], content, separators)
        if content.wanted:
            del filled[1:]  # Any row of data may hold these numbers too.
    spellings = [{names.normalized(n) for n, _ in names.paths(name)} for name in content.wanted]

    def fit(layout: Layout) -> tuple[int, bool, bool, bool, int]:
        named = {names.normalized(cell).strip('"') for cell in set(layout.header)}
        found = sum(not named.isdisjoint(ways) for ways in spellings)
        is_table = len(layout.first_row) in (0, len(layout.header))
        if layout.separator == " ":  # Any title has spaces, and may well mention the names.
            found *= is_table and found >= len(content.required)
            return found, False, is_table, False, -layout.lines_above
        is_full = sum(map(bool, layout.header)) > 1
        return found, len(layout.header) > 1, is_table, is_full, -layout.lines_above

    # Only a line that holds a name can beat the first few, and most lines hold none.
    words = {word for ways in spellings for name in ways for word in name.split()[:1]}
    tried = filled[:_ALWAYS_TRIED] + [
        at for at in filled[_ALWAYS_TRIED:] if any(map(names.normalized(lines[at]).count, words))
    ]
    ways = itertools.product(tried, separators)
    return max((_headed(lines, at, separator, content) for at, separator in ways), key=fit)


def _headed(lines: list[str], at: int, separator: str, content: Content) -> Layout:
    header, below = _two_rows(lines, at, separator, content)
    if len(below) == len(header) + 1:
        is_quoted = all("".join(lines[line:]).lstrip().startswith('"') for line in (at, at + 1))
        if not below[-1].strip():
            header.append("")  # The rows end with a separator, and the header does not.
        elif separator != "," or is_quoted:  # Unquoted, one more cell could be a decimal comma.
            header.insert(0, "")  # R leaves its row names out of the header.
    return Layout(at, separator, header, below)


def _numbered(lines: list[str], at: int, content: Content, separators: str) -> Layout:
    rows = {separator: _two_rows(lines, at, separator, content)[0] for separator in separators}
    if len(separators) > 1 and content.required == ["1"]:  # The file may have only this column.
        if not all(re.fullmatch(NUMBER, cell) for cell in rows[" "]):
            del rows[" "]
        if all(re.fullmatch(r"\s*(-?\d+,\d+)?\s*", line) for line in lines):
            if not content.options.decimal:
                raise ValueError(
                    f"its first row, {lines[at].strip()!r}, may be one number or two; "
                    "pass --decimal , or --decimal ."
                )
            rows.pop(content.options.decimal, None)
    separator = max(rows, key=lambda mark: (len(rows[mark]) > 1, _FIRMNESS.index(mark)))
    header = [str(number + 1) for number in range(len(rows[separator]))]
    return Layout(at, separator, header, rows[separator], has_header=False)


def _two_rows(
    lines: list[str], at: int, separator: str, content: Content
) -> tuple[list[str], list[str]]:
    """The row that starts at a line, and the next one that is not empty."""
    quoting = csv.QUOTE_NONE if content.options.quotes is False else csv.QUOTE_MINIMAL
    first = lines[at].removeprefix("# ")  # as numpy.savetxt writes a header
    rows = csv.reader([first, *lines[at + 1 :]], delimiter=separator, quoting=quoting)  # type: ignore[arg-type]
    row: list[str] = []
    try:
        row = next(rows)
        return row, next((below for below in rows if "".join(below).strip()), [])
    except csv.Error:
        return row, []
