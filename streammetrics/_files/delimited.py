"""CSV and its relatives. Knowing the wanted names, we need not guess the header or separator."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from . import names, unpacking
from .sql import address, literal
from .tables import Content, Table

_SEPARATORS = ",;\t| "
_MAX_LINES = 200
_ALWAYS_TRIED = 5
_MAX_CHECKED = 256  # DuckDB takes 100 kB for each column that a query touches.
_NUMBER = r" *(?:[-+]?\d*\.?\d+(?:[eE][-+]?\d+| ?%)?|(?i:na|nan|null|true|false))? *"
_STRAY_QUOTES = (
    "stray quotes seem to join cells or rows; pass --no-quotes if quotes are only text, "
    "or --quotes if this is one row: "
)


class _Layout(NamedTuple):
    lines_above: int
    separator: str
    header: list[str]
    first_row: list[str]
    has_header: bool = True
    escape: str = '"'  # What stands before a quote within quotes.
    pads_rows: bool = True  # DuckDB cannot do this if there are line breaks in cells.


def delimited(content: Content, sheet: str | None = None) -> Table | None:
    """A table of text, which may be the copy of a workbook's sheet."""
    if not content.text.strip():
        return None
    lines = list(itertools.islice(io.StringIO(content.text, newline=""), _MAX_LINES))
    layout = _find_layout(lines, content, _SEPARATORS if sheet is None else ",")

    @functools.cache
    def tidy_copy() -> Content:
        unpacking.copy_text(content.path, "utf-8", content.scratch / "tidy", layout.lines_above)
        return content._replace(path=content.scratch / "tidy")

    def table(way: _Layout, is_tidied: bool) -> Table:
        def fallback(error: str) -> Table | None:
            if way.pads_rows and re.search("parallel scanner|invalid state", error):
                return table(way._replace(pads_rows=False), is_tidied=True)
            if way.escape == '"' and '\\"' in error + content.text:  # as Spark writes a quote
                return table(way._replace(escape="\\"), is_tidied)
            return None

        found = (
            _table(tidy_copy(), way._replace(lines_above=0)) if is_tidied else _table(content, way)
        )
        if sheet is None:
            return found._replace(fallback=fallback)
        keeps_empty = content.options.by_row
        row_name = functools.partial(_sheet_row, content.path, layout, keeps_empty, sheet)
        return found._replace(row_name=row_name)

    # DuckDB skips rows, not lines, so it would miscount a title with quotes or mixed line ends.
    ends = {line[len(line.rstrip("\r\n")) :] for line in lines[: layout.lines_above + 1]}
    return table(layout, is_tidied=len(ends) > 1 or '"' in "".join(lines[: layout.lines_above]))


def _find_layout(lines: list[str], content: Content, separators: str) -> _Layout:
    """The header is the line that names the most wanted columns."""
    quoting = csv.QUOTE_NONE if content.options.quotes is False else csv.QUOTE_MINIMAL

    def layout(line: int, separator: str) -> _Layout:
        first = lines[line].removeprefix("# ")  # as numpy.savetxt writes a header
        rows = csv.reader([first, *lines[line + 1 :]], delimiter=separator, quoting=quoting)  # type: ignore[arg-type]
        header: list[str] = []
        try:
            header = next(rows)
            below = next((row for row in rows if "".join(row).strip()), [])
        except csv.Error:
            below = []
        return _Layout(line, separator, header, below)

    filled = [at for at, line in enumerate(lines) if line.strip(separators + "\r\n")] or [0]
    if content.wanted and all(re.match(r"\d+($|[.\[])", name) for name in content.required):
        del filled[1:]  # Any row of data may hold these numbers too.
        if not content.options.has_header:
            return _numbered([layout(filled[0], separator) for separator in separators], content)
    spellings = [{names.normalized(n) for n, _ in names.paths(w)} for w in content.wanted]

    def fit(candidate: _Layout) -> tuple[int, bool, bool, int, int]:
        line, separator, cells, below = candidate[:4]
        named = {names.normalized(cell).strip('"') for cell in set(cells)}
        found = sum(not named.isdisjoint(ways) for ways in spellings)
        is_table = len(below or cells) - len(cells) in (0, 1)
        if separator == " ":  # Any title has spaces, and may well mention the names.
            return found * (found >= len(content.required) and is_table), False, is_table, 0, -line
        return found, len(cells) > 1, is_table, min(2, sum(map(bool, cells))), -line

    # Only a line that holds a name can beat the first few, and most lines hold none.
    words = {word for ways in spellings for name in ways for word in name.split()[:1]}
    hopeful = (
        at
        for place, at in enumerate(filled)
        if place < _ALWAYS_TRIED or any(map(names.normalized(lines[at]).__contains__, words))
    )
    best = max(itertools.starmap(layout, itertools.product(hopeful, separators)), key=fit)
    line, separator, header, below = best[:4]
    # R leaves its row names out of the header. Unquoted, one more cell could be a decimal comma.
    is_quoted = all("".join(lines[at:]).lstrip().startswith('"') for at in (line, line + 1))
    if len(below) == len(header) + 1 and below[-1].strip() and (separator != "," or is_quoted):
        header.insert(0, "")
    return best


def _numbered(candidates: list[_Layout], content: Content) -> _Layout:
    """A table without a header. Commas and spaces also occur within cells, so they come last."""

    def fit(layout: _Layout) -> tuple[bool, int]:
        return len(layout.header) > 1, " ,|;\t".index(layout.separator)

    best = max(candidates, key=fit)
    header = [str(at + 1) for at in range(len(best.header))]
    return best._replace(header=header, first_row=best.header, has_header=False)


def _table(content: Content, layout: _Layout) -> Table:
    count = len(layout.header)
    columns, places = content.columns(layout.header)
    has_quotes = content.options.quotes is not False
    options = {
        "auto_detect": "false",
        "header": "false",
        "skip": layout.lines_above + layout.has_header,
        "columns": "{" + ", ".join(f"c{at}: 'VARCHAR'" for at in range(count)) + "}",
        "delim": literal(layout.separator),
        "quote": literal('"' * has_quotes),
        "escape": literal(layout.escape * has_quotes),
        # Empty cells stay text, so that NULL marks a short row. But DuckDB then skips empty lines.
        "nullstr": "''" if count == 1 and content.options.by_row else "chr(1)",
        "null_padding": layout.pads_rows,
        "hive_partitioning": "false",
    }
    settings = ", ".join(f"{name}={value}" for name, value in options.items())
    scan = f"read_csv({address(content.path)}, {settings})"
    ends = {*range(count)[: _MAX_CHECKED // 2], *range(count)[-_MAX_CHECKED // 2 :]}
    checked = sorted(ends.union(places))
    # Leave out empty rows, and the headers of files that were joined end to end.
    has_text = f"regexp_matches(concat({', '.join(f'c{at}' for at in checked)}), '[^\\s\\x1a]')"
    has_text = f"(c{min(places, default=0)} >= '!' OR {has_text})"
    tests = ["true" if content.options.by_row else has_text]
    are_numbers = [bool(re.fullmatch(_NUMBER, layout.header[at])) for at in places]
    if not all(are_numbers):  # Under the header 0,1 that pandas writes, 0,1 is a row.
        is_header = " AND ".join(f"c{at} = {literal(layout.header[at])}" for at in places)
        tests.append(f"({is_header}) IS NOT TRUE")
    if layout.escape == '"' and re.search(r'\\"[\r\n]', content.text):
        # If this quote is Spark's, it does not end its cell, and the row seems to be cut in two.
        refusal = literal('a row is short, after a line that ends in \\"')
        tests.append(
            f"CASE WHEN c{count - 1} IS NULL AND {has_text} THEN error({refusal}) ELSE true END"
        )
    if content.options.quotes is None:
        tests.append(
            f"CASE WHEN {has_text} THEN {_quote_check(layout, places, checked)} ELSE true END"
        )
    rows = f"(FROM {scan} WHERE {' AND '.join(tests)})"
    if content.options.by_row:  # An empty row has its place, unless no other follows.
        numbered = f"SELECT row_number() OVER () AS place, {has_text} AS has_text FROM {rows}"
        rows = (
            f"(FROM {rows} LIMIT (SELECT coalesce(max(place), 0) FROM ({numbered}) WHERE has_text))"
        )
    # An empty row or a header has no number where one belongs, and a short row has no last cell.
    is_whole = f"CASE WHEN c{count - 1} IS NULL THEN error('') ELSE true END"
    unchecked = scan if count - 1 in places else f"(FROM {scan} WHERE {is_whole})"
    is_telling = layout.pads_rows and (all(are_numbers) or not any(are_numbers))
    return Table(
        rows,
        columns,
        layout.header,
        unchecked=unchecked if is_telling else None,
        decimal="," if layout.separator == ";" else None,
    )


def _quote_check(layout: _Layout, places: Collection[int], checked: Sequence[int]) -> str:
    """SQL that refuses a row if, with its quotes taken as text, it reads as whole rows too.

    Two stray quotes make a valid cell of all that lies between them. Such a row either spans
    lines that each have all the columns, or is short by the separators that it hides. In a file
    too wide to look at every cell, it is enough that the row is short or hides that many.
    """
    count, separator = len(layout.header), literal(layout.separator)
    first_row = dict(enumerate(layout.first_row))
    numeric = {at for at in places if re.fullmatch(_NUMBER, first_row.get(at) or "none")}
    mark = f"\\x{ord(layout.separator):02x}"
    row = mark.join(_NUMBER if at in numeric else f"[^{mark}]*" for at in range(count))
    header, *swallowed = re.split("\r?\n", layout.separator.join(layout.header))
    if numeric and any(re.fullmatch(row, line) for line in swallowed):
        raise ValueError(_STRAY_QUOTES + header[:60])
    whole = f"concat_ws({separator}, {', '.join(f'c{at}' for at in checked)})"
    is_suspect = f"c{count - 1} IS NULL" if layout.pads_rows else f"contains({whole}, chr(10))"
    if len(checked) < count:
        is_stray = (
            "true" if layout.pads_rows else f"len(string_split({whole}, {separator})) > {count}"
        )
    elif layout.pads_rows:
        before = ", ".join(["''", *(f"c{at}" for at in range(max(places, default=0)))])
        is_suspect += f" AND contains(concat({before}), {separator})"
        is_stray = f"regexp_full_match({whole}, {literal(row)})"
    else:
        is_row = f"lambda line: regexp_full_match(line, {literal(row)})"
        is_stray = f"len(list_filter(string_split({whole}, chr(10)), {is_row})) > 1"
    refusal = f"error({literal(_STRAY_QUOTES)} || replace(left({whole}, 60), chr(10), ' / '))"
    return (
        f"CASE WHEN {is_suspect} THEN CASE WHEN {is_stray} THEN {refusal} ELSE true END "
        "ELSE true END"
    )


def _sheet_row(copy: Path, layout: _Layout, keeps_empty: bool, sheet: str, row: int) -> str:
    """A data row by the number that the spreadsheet shows for it."""
    with copy.open(encoding="utf-8", newline="") as text:
        lines = itertools.islice(enumerate(text, 1), layout.lines_above, None)
        header = next(lines)[1] if layout.has_header else None
        numbers = (
            at for at, line in lines if line != header and (keeps_empty or line.strip(', "\n'))
        )
        return f" at row {next(itertools.islice(numbers, row, None), row + 1)} of sheet {sheet!r}"
