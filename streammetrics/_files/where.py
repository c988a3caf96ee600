"""The conditions of `--where`, which choose the rows that count."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import Array, ArrayLike
from .._inputs.categories import as_categories
from .cells import FileColumn, label_value
from .names import normalized

Compare = Callable[[ArrayLike, ArrayLike], ArrayLike]

_COMPARISONS: dict[str, Compare] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SYNONYMS = {"==": "=", "<>": "!=", "in": "=", "not in": "!=", "is": "=", "is not": "!="}
_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`"""
# A bare word ends where a keyword begins, so that an `or` is refused and not read as text.
_BARE = r"""(?:(?!\s+(?:and|or)\s)[^'"`=!<>(),&|])+"""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_CONDITION = (
    rf"\s*(?P<name>{_QUOTED}|{_BARE}?)\s*(?:"
    rf"(?P<sign>[=!<>]=|<>|[=<>])\s*(?P<value>{_VALUE})"
    rf"|\s(?P<among>(?:not\s+)?in)\s*\(\s*(?P<values>{_VALUE}(?:\s*,\s*{_VALUE})*)\s*\)"
    r"|\s(?P<being>is(?:\s+not)?)\s+null"
    r")(?:\s+and\s+(?=\S)|\s*$)"
)


class Condition(NamedTuple):
    """A test of one column. A missing cell is unequal to every value, and neither more nor less.

    Attributes:
        column: Its role says whether cells are compared as keys, as numbers or as times.
        compare: Compares an array of cells with `value`.
        value: A set of keys, a number, or a time.
    """

    column: FileColumn
    compare: Compare
    value: ArrayLike

    def passes(self, values: ArrayLike) -> Array:
        """Which cells pass, once the rule of the column's role has read them."""
        if self.column.role == "key":
            codes, keys = as_categories(values, self.column.name).named(self.column.name)
            is_listed = np.zeros(len(keys), bool)
            # Looking for a number in every key is slow, and needless if only texts are listed.
            for read in {normalized if isinstance(v, str) else _comparable for v in self.value}:
                is_listed |= np.array([read(key or "") in self.value for key in keys], bool)
            return np.asarray(self.compare(is_listed, True)[codes])
        if self.column.role == "time":
            values = values.view("datetime64[us]")
        return np.asarray(self.compare(values, self.value))

    @property
    def passes_missing(self) -> bool:
        """Whether an empty cell passes."""
        if self.column.role == "key":
            return bool(self.passes([None])[0])
        return self.compare is operator.ne


def conditions(text: str, read_time: Callable[[str], int]) -> list[Condition]:
    """The conditions of a text such as `region in (DE, FR) and age >= 18`."""
    found, rest = list[Condition](), text
    while rest or not found:
        parts = re.match(_CONDITION, rest, re.IGNORECASE)
        if not parts:
            raise ValueError(
                f"cannot read --where {text!r}; write conditions such as region = DE, age >= 18 "
                "or label in (0, 1), join them with 'and', and quote a value that has punctuation"
            )
        sign = normalized(parts["sign"] or parts["among"] or parts["being"])
        listed = re.findall(rf"\s*({_VALUE})\s*,?", parts["value"] or parts["values"] or "''", re.I)
        found.append(_condition(_unquoted(parts["name"]), sign, listed, read_time))
        rest = rest[parts.end() :]
    return found


def _condition(
    name: str, sign: str, words: list[str], read_time: Callable[[str], int]
) -> Condition:
    compare, values = _COMPARISONS[_SYNONYMS.get(sign, sign)], list(map(_unquoted, words))
    try:
        if len(values) == 1 and re.match(r"\d{4}-\d\d-\d\d($|[T ])", values[0]):
            return Condition(
                FileColumn(name, "time"), compare, np.datetime64(read_time(values[0]), "us")
            )
        if compare in (operator.eq, operator.ne):
            return Condition(FileColumn(name, "key"), compare, frozenset(map(_listed, words)))
        return Condition(FileColumn(name, "number"), compare, float(values[0]))
    except ValueError:
        raise ValueError(
            f"--where compares {name!r} with {values[0]!r}, "
            "which is neither a number nor a date such as 2026-03-04"
        ) from None


def _unquoted(word: str) -> str:
    word = word.strip()
    if word.startswith("'"):
        return word[1:-1].replace("''", "'")
    return word[1:-1] if word.startswith(('"', "`")) else word


def _listed(word: str) -> str | float:
    """A value in quotes is text, so that the version '1.10' is not 1.1."""
    text = _unquoted(word)
    return _comparable(text) if text == word.strip() else normalized(text)


def _comparable(text: str) -> str | float:
    """1, 1.0 and true are equal, and letter case is ignored. Long whole numbers stay exact."""
    value = int(text) if re.fullmatch(r"-?[0-9]{1,99}", text) else label_value(text)
    return normalized(value) if isinstance(value, str) else value
