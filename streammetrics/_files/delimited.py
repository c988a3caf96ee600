"""CSV and its relatives, as DuckDB reads them."""

import io
import itertools
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from . import unpacking
from .headers import NUMBER, Layout, find_layout
from .sql import address, literal, refusal
from .tables import Content, FileTable

_SEPARATORS = ",;\t| "
_MAX_LINES = 200
_MAX_CHECKED = 256  # DuckDB holds a buffer for each column that a query touches.
_STRAY_QUOTES = (
    "stray quotes seem to join cells or rows; pass --no-quotes if quotes are only text, "
    "or --quotes if this is one row: "
)


def delimited(content: Content, sheet: str | None = None) -> FileTable | None:
    """A table of text, which may be the copy of a workbook's sheet."""
    if not content.text.strip():
        return None
    lines = list(itertools.islice(io.StringIO(content.text, newline=""), _MAX_LINES))
    layout = find_layout(lines, content, _SEPARATORS if sheet is None else ",")

    # DuckDB skips rows, not lines, so it would miscount a title with quotes or mixed line ends.
    ends = {line[len(line.rstrip("\r\n")) :] for line in lines[: layout.lines_above + 1]}
    is_untidy = len(ends) > 1 or '"' in "".join(lines[: layout.lines_above])
    table = _table(*_tidied(content, layout)) if is_untidy else _table(content, layout)
    if sheet is None:
        return table
    row_name = partial(_sheet_row, content.path, layout, content.options.by_row, sheet)
    return table._replace(row_name=row_name, fallback=None)


def _tidied(content: Content, layout: Layout) -> tuple[Content, Layout]:
    """A copy with one kind of line end, and no lines above the header."""
    if content.path != (copy := content.scratch / "tidy"):
        unpacking.copy_text(content.path, "utf-8", copy, layout.lines_above)
    return content._replace(path=copy), layout._replace(lines_above=0)


def _fallback(content: Content, layout: Layout, error: str) -> FileTable | None:
    """Another way to read a file, for what shows only while the rows are read."""
    if layout.pads_rows and re.search("parallel scanner|invalid state", error):
        return _table(*_tidied(content, layout._replace(pads_rows=False)))
    if layout.escape == '"' and '\\"' in error + content.text:  # as Spark writes a quote
        return _table(content, layout._replace(escape="\\"))
    return None


def _table(content: Content, layout: Layout) -> FileTable:
    count, scan = len(layout.header), _scan(content, layout)
    columns, places = content.columns(layout.header)
    ends = {*range(count)[: _MAX_CHECKED // 2], *range(count)[-_MAX_CHECKED // 2 :]}
    checked = sorted(ends.union(places))
    is_short = f"c{count - 1} IS NULL"
    has_text = f"regexp_matches(concat({', '.join(f'c{at}' for at in checked)}), '[^\\s\\x1a]')"
    has_text = f"(c{min(places, default=0)} >= '!' OR {has_text})"

    # Leave out empty rows, and the headers of files that were joined end to end.
    tests = ["true" if content.options.by_row else has_text]
    are_numbers = [bool(re.fullmatch(NUMBER, layout.header[at])) for at in places]
    if not all(are_numbers):  # Under the header 0,1 that pandas writes, 0,1 is a row.
        is_header = " AND ".join(_is_name(layout.header[at], at) for at in places)
        tests.append(f"({is_header}) IS NOT TRUE")
    if layout.escape == '"' and re.search(r'\\"[\r\n]', content.text):
        # If this quote is Spark's, it does not end its cell, and the row seems to be cut in two.
        reason = literal('a row is short, after a line that ends in \\"')
        tests.append(refusal(reason, is_short, has_text))
    if content.options.quotes is None:
        tests.append(_quote_check(layout, places, checked, has_text))
    rows = f"(FROM {scan} WHERE {' AND '.join(tests)})"

    # An empty row or a header has no number where one belongs, and a short row has no last cell.
    unchecked = None
    if layout.pads_rows and len(set(are_numbers)) == 1:
        is_whole = "true" if count - 1 in places else refusal("'short'", is_short)
        unchecked = f"(FROM {scan} WHERE {is_whole})"
    return FileTable(
        rows,
        columns,
        layout.header,
        unchecked=unchecked,
        has_text=has_text if content.options.by_row else None,
        fallback=partial(_fallback, content, layout),
        decimal="," if layout.separator == ";" else None,
    )


def _is_name(name: str, at: int) -> str:
    """SQL for whether a cell repeats its header, which may follow a byte order mark or `# `."""
    starts = [] if at else [f"\ufeff{name}", f'\ufeff"{name}"', f"# {name}"]
    return f"c{at} IN ({', '.join(map(literal, [name, *starts]))})"


def _scan(content: Content, layout: Layout) -> str:
    count, has_quotes = len(layout.header), content.options.quotes is not False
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
    return f"read_csv({address(content.path)}, {settings})"


def _quote_check(
    layout: Layout, places: Collection[int], checked: Sequence[int], has_text: str
) -> str:
    """SQL that refuses a row if, with its quotes taken as text, it reads as whole rows too.

    Two stray quotes make a valid cell of all that lies between them. Such a row either spans
    lines that each have all the columns, or is short by the separators that it hides. In a file
    too wide to look at every cell, it is enough that the row is short or hides that many.
    """
    count, separator = len(layout.header), literal(layout.separator)
    first_row = dict(enumerate(layout.first_row))
    numeric = {at for at in places if re.fullmatch(NUMBER, first_row.get(at) or "none")}
    mark = f"\\x{ord(layout.separator):02x}"
    row = mark.join(NUMBER if at in numeric else f"[^{mark}]*" for at in range(count))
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
    reason = f"{literal(_STRAY_QUOTES)} || replace(left({whole}, 60), chr(10), ' / ')"
    return refusal(reason, is_suspect, has_text, is_stray)


def _sheet_row(copy: Path, layout: Layout, keeps_empty: bool, sheet: str, row: int) -> str:
    """A data row by the number that the spreadsheet shows for it."""
    with copy.open(encoding="utf-8", newline="") as text:
        lines = itertools.islice(enumerate(text, 1), layout.lines_above, None)
        header = next(lines)[1] if layout.has_header else None
        numbers = (
            at for at, line in lines if line != header and (keeps_empty or line.strip(', "\n'))
        )
        return f" at row {next(itertools.islice(numbers, row, None), row + 1)} of sheet {sheet!r}"
