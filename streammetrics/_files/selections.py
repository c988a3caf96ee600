"""SQL that reads the cells whose meaning is plain, and passes every other one on as text.

These are only short cuts: each must give what the rule in `cells` or `dates` would give.
"""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from . import cells, dates
from .date_spellings import latest_year
from .sql import literal, pointer, single_valued

_SPELLINGS_SAMPLED = 200
_INTEGERS = {
    f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
}
_DIVIDED_ISO = re.compile(rf"(?=....-\d){dates.ISO}")
# DuckDB's JSON spells these numbers otherwise than `cells.key` does.
_RESPELT = r"-?(?:Infinity|\d+\.0|0\.0000\d+|\d{17,}\.\d+|[\d.]+e-?\d+)"


class ColumnSql(NamedTuple):
    """SQL for a column's values. Where it gives NULL, the cell's `text` is left to `read`.

    A strict selection gives NULL for a header and for an empty cell.
    """

    value: str
    text: str | None = None
    read: Callable[[str], object] = str
    is_strict: bool = False


def query(selections: Sequence[ColumnSql], rows: str) -> str:
    """SQL for the values v0, v1... of the selections, and the texts t0, t1... of other cells."""
    # Within one SELECT, DuckDB would work out each value twice.
    inner = [f"{s.value} AS v{at}" for at, s in enumerate(selections)]
    outer = [f"v{at}" for at in range(len(selections))]
    for at, selection in enumerate(selections):
        if selection.text:
            outer.append(f"CASE WHEN v{at} IS NULL THEN {selection.text} END AS t{at}")
    return f"SELECT {', '.join(outer)} FROM (SELECT *, {', '.join(inner)} FROM {rows})"


def step_into_text(cell: str, step: str) -> str:
    """SQL for a field or an item of text that spells JSON or a list."""
    item = f"{_items(cell)}[{int(step) + 1}]" if re.fullmatch("[0-9]{1,9}", step) else "NULL"
    field = f"({cell} ->> {pointer(step)})"
    if item == "NULL":
        field = f"CASE WHEN {single_valued(cell, step)} THEN {field} END"
    return f"CASE WHEN json_valid({cell}) THEN {field} ELSE {item} END"


def json_key(cell: str, json_type: str, name: str) -> str:
    """SQL for a key or an id as a monitor reads it, given a JSON value's text and its type."""
    way_out = f", which is not a single value; name a part, as in {name}[0] or {name}.KEY"
    reason = f"{literal(f'{name!r} holds ')} || left({cell}, 60) || {literal(way_out)}"
    number = f"nullif({cell}::DOUBLE, 'nan')"
    is_whole = f"{number} = trunc({number}) AND abs({number}) < {2**53}"
    spelt = f"CASE WHEN {is_whole} THEN {number}::BIGINT::VARCHAR ELSE {number}::VARCHAR END"
    odd = (
        f"CASE WHEN {json_type} IN ('ARRAY', 'OBJECT') THEN error({reason}) "
        f"WHEN {json_type} = 'DOUBLE' THEN {spelt} ELSE {cell} END"
    )
    is_odd = (  # Only the type tells these from text, and finding it means parsing again.
        f"{cell} IN ('NaN', 'Infinity') OR prefix({cell}, '[') OR prefix({cell}, '{{') "
        f"OR ({cell} < ':' AND regexp_full_match({cell}, '{_RESPELT}'))"
    )
    return f"CASE WHEN {is_odd} THEN {odd} ELSE {cell} END"


def labels(cell: str, kind: str, sample: Sequence[str]) -> ColumnSql:
    """Labels. Here and below, `cell` is the column's SQL and `kind` its DuckDB type."""
    if kind.endswith("]"):
        return ColumnSql(f"{cell}::VARCHAR")
    if kind != "VARCHAR" or not {"0", "1"}.intersection(sample):
        return ColumnSql(cell)
    # Numbers are far cheaper to pass on than text.
    return ColumnSql(
        f"(CASE {cell} WHEN '0' THEN 0 WHEN '1' THEN 1 END)::TINYINT", cell, is_strict=True
    )


def numbers(cell: str, kind: str, decimal: str | None, sample: Sequence[str]) -> ColumnSql:
    """Scores or weights."""
    read = partial(cells.number, decimal=decimal)
    if kind.endswith("]"):
        only = f"try_cast(({cell})[1] AS {'FLOAT' if kind.startswith('FLOAT') else 'DOUBLE'})"
        return _or_text(f"CASE WHEN len({cell}) = 1 THEN {only} END", cell, read)
    if kind in ("FLOAT", "DOUBLE") or kind in _INTEGERS:
        return ColumnSql(cell)
    text = cell
    if kind == "VARCHAR" and decimal == ",":
        text = f"replace(replace({cell}, '.', 'x'), ',', '.')"  # A point needs a closer look.
    value = f"try_cast({text} AS DOUBLE)"
    if kind == "VARCHAR" and any(map(cells.items, sample[:_SPELLINGS_SAMPLED])):
        value = f"coalesce({value}, try_cast({_inside(cell)} AS DOUBLE))"
    return _or_text(value, cell, read)


def score_lists(cell: str, kind: str, count: int) -> ColumnSql:
    """A list of `count` scores in each cell."""
    read = partial(cells.numbers, count=count)
    if kind.endswith("]"):  # Their lengths are checked in Arrow.
        is_float = re.fullmatch(r"(FLOAT|DOUBLE)\[\d*\]", kind)
        return ColumnSql(cell if is_float else f"{cell}::DOUBLE[]", read=read)
    found = f"try_cast({_items(cell)} AS DOUBLE[])"
    is_whole = f"lambda s: len(s) = {count} AND list_count(s) = {count}"
    value = f"list_filter([{found}], {is_whole})[1]"  # This names the list, to make it only once.
    return _or_text(value, cell, read)


def ids(cell: str, kind: str) -> ColumnSql:
    """Ids, as text."""
    if kind in _INTEGERS:
        return ColumnSql(f"{cell}::VARCHAR")
    text = f"nullif({cell}, 'nan')::VARCHAR" if kind in ("FLOAT", "DOUBLE") else f"{cell}::VARCHAR"
    # Spaces at the ends, letters beyond ASCII and the plus of an exponent are left to the rule.
    is_plain = f"regexp_full_match({text}, '[!-*,-~]+( +[!-*,-~]+)*')"
    whole = f"regexp_replace({text}, '{cells.WHOLE_NUMBER}', '\\1')"
    return _or_text(f"CASE WHEN {is_plain} THEN {whole} END", text, cells.identity)._replace(
        is_strict=False
    )


def times(cell: str, kind: str, read: dates.TimeReader, sample: list[str]) -> ColumnSql:
    """Microseconds since the epoch, with a short cut for each spelling in the sample."""
    has_zone = read.zone is not dt.UTC  # Then a date starts at the zone's midnight, by the rule.
    if kind == "DATE" and has_zone:
        return _or_text("NULL::BIGINT", cell, dates.TimeReader(None, read.zone))
    if kind.startswith(("TIMESTAMP", "DATE")):
        return ColumnSql(f"epoch_us({cell})", "''", read)
    text, ways = f"{cell}::VARCHAR", {}
    if not (read.has_pattern or read.unit) and any(map(_DIVIDED_ISO.fullmatch, sample)):
        is_iso = f"regexp_full_match({text}, '{dates.ISO}')"
        is_iso += f" AND strlen({text}) > 10" * has_zone
        ways[is_iso] = f"epoch_us(try_cast({text} AS TIMESTAMPTZ))"
        sample = [found for found in sample if not _DIVIDED_ISO.fullmatch(found)]
    if not (read.has_pattern or (has_zone and read.unit == "excel")):
        (zero, scale, tick), (low, high) = dates.UNITS[read.unit or "s"], dates.EPOCH_SECONDS
        number = f"try_cast({cell} AS DOUBLE)"
        ticks = f"(({number} - {zero}) * {scale}::DOUBLE)"
        is_count = f"abs({ticks}) * {tick} < {high}e6"
        ways[is_count if read.unit else f"{is_count} AND {number} >= {low}"] = (
            f"{ticks}::BIGINT * {tick}"
        )
    parts = [f"CASE WHEN {test} THEN {value} END" for test, value in ways.items()]
    shapes = Counter((read.pattern(found), _shape(found)) for found in sample[:_SPELLINGS_SAMPLED])
    for (pattern, shape), _ in shapes.most_common():
        if pattern:  # DuckDB would take 26 for a year of four digits, and "infinity" for any date.
            parsed = f"epoch_us(try_strptime({text}, {literal(pattern)}))"
            parts.append(f"CASE WHEN regexp_full_match({text}, {literal(shape)}) THEN {parsed} END")
    return _or_text(f"coalesce({', '.join([*parts, 'NULL::BIGINT'])})", cell, read)


def agreement(columns: Sequence[str]) -> ColumnSql:
    """Whether the cells of several columns are the same text or the same number."""
    first, *others = (f"{cell}::VARCHAR" for cell in columns)
    tests = (
        f"({first} IS NOT DISTINCT FROM {other} "
        f"OR coalesce(try_cast({first} AS DOUBLE) = try_cast({other} AS DOUBLE), false))"
        for other in others
    )
    return ColumnSql(" AND ".join(tests))


def proves_order(cell: str) -> str:
    """SQL that is true of any date such as 25/03/2026 whose parts can be in only one order."""
    first, second, third = (
        f"try_cast(regexp_extract({cell}, '{dates.DAY_AND_MONTH}', {at}) AS INT)"
        for at in (1, 2, 3)
    )
    is_no_year = f"greatest({first}, {third}) > {latest_year() % 100}"
    return f"{second} > 12 OR ({first} > 12 AND {is_no_year})"


def _shape(text: str) -> str:
    """A pattern for the texts that have digits in just the places where this one has them."""
    return "".join("[0-9]" if letter.isdecimal() else "[^0-9]" for letter in text)


def _inside(cell: str) -> str:
    inner = f"regexp_replace({cell}, {literal(f'^(?:{cells.LISTED})$|(?s).+')}, '\\1\\2')"
    return f"trim({inner}, {literal(cells.LIST_ENDS)})"


def _items(cell: str) -> str:
    return f"regexp_split_to_array(nullif({_inside(cell)}, ''), {literal(cells.LIST_SEPARATOR)})"


def _or_text(value: str, cell: str, read: Callable[[str], object]) -> ColumnSql:
    return ColumnSql(value, f"coalesce({cell}::VARCHAR, '')", read, is_strict=True)
