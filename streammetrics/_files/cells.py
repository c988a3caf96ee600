"""What a cell means, however people spelt it. Files and streams are read by these rules alone."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from .._inputs.arrays import brief
from .._inputs.categories import Label, plain
from .names import normalized

Cell = str | float | None
Json: TypeAlias = Any  # whatever a line of JSON may hold

# An id such as 7.0 is 7, but 7.000 may be seven thousand. DuckDB is given this pattern too.
WHOLE_NUMBER = r"^(-?\d+)[.,](?:00?|0{4,})$"
# Numbers as array libraries print them, such as tensor(0.93, device='cuda:0') and [0.7 0.3].
LISTED = (
    r"(?s)\s*(?:(?:(?:tf\.)?[Tt]ensor|[Aa]rray|(?:np|numpy)\.\w+)\(([^=()]*)(?:,\s*\w+=.*)?\)"
    r"|(\[.*\]|\{[^:]*\}))\s*"
)
LIST_ENDS, LIST_SEPARATOR = "[]{} \r\n", r"\s*,\s*|\s+"

_FORMULA_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_MISSING = frozenset(
    ("", "?", ".", "-", "na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n", *_FORMULA_ERRORS)
)
_TRUTHS = {"true": 1, "false": 0}
_ANSWERS = {"yes": 1, "no": 0, "y": 1, "n": 0, "t": 1, "f": 0}
_THOUSANDS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_LISTED = re.compile(LISTED, re.ASCII)
_OTHER_MARK = {".": ",", ",": "."}
_MAX_REMEMBERED = 10_000


class CellError(ValueError):
    """What a cell holds, and a way out that is better than to correct the cell."""

    def __init__(self, fault: str, way_out: str) -> None:
        super().__init__(fault, way_out)
        self.fault, self.way_out = fault, way_out

    def __str__(self) -> str:
        return f"{self.fault}; {self.way_out}"


@dataclass(frozen=True)
class FileColumn:
    """A column's name, and the rule by which its cells are read.

    A column of predictions holds a label or a list of class scores, whichever most cells do.
    """

    name: str
    role: Literal["label", "number", "prediction", "key", "time", "id"]


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or one of the words for a missing value."""
    return not cell[:1].isdigit() and normalized(cell) in _MISSING


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of a column's own numbers prove to be the decimal one, if any do."""
    marks = Counter(filter(None, map(_proven_mark, cells)))
    return max(marks, key=marks.__getitem__, default=None)


def _proven_mark(cell: str) -> str | None:
    found = re.fullmatch(r"[-+]?[\d.,]*([.,])\d+([eE][-+]?\d+| ?%)?", cell := cell.strip())
    return found[1] if found and not _THOUSANDS[_OTHER_MARK[found[1]]].fullmatch(cell) else None


def number(cell: str, decimal: str | None) -> float:
    """NaN if the cell is missing. `decimal` settles numbers such as 1,234."""
    if (listed := items(cell)) is not None:
        if len(listed) != 1:
            raise CellError(
                f"{brief(cell)}, which is not one number",
                "pick one by ending the name with an index such as [1], or pass --classes",
            )
        cell, decimal = listed[0], "."
    text = normalized(cell).replace("\N{MINUS SIGN}", "-")
    if text in _MISSING:
        return math.nan
    if text in _TRUTHS:
        return _TRUTHS[text]
    digits = re.sub(
        r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)", "", text.removesuffix("%").strip()
    )
    mark = _proven_mark(digits) or decimal
    if mark and _THOUSANDS[mark].fullmatch(digits):
        digits = digits.replace(_OTHER_MARK[mark], "")
    elif not mark and _THOUSANDS["."].fullmatch(digits):
        raise CellError(
            f"{brief(cell)}, whose comma may mark decimals or thousands",
            "pass --decimal , or --decimal .",
        )
    try:
        return float(digits.replace(",", ".") + ("e-2" if text.endswith("%") else ""))
    except ValueError:
        raise ValueError(f"{brief(cell)}, which is not a number") from None


def items(cell: str) -> list[str] | None:
    """The items of a list or an array as it is printed, or None if the cell is something else."""
    found = _LISTED.fullmatch(cell)
    return (
        re.split(LIST_SEPARATOR, (found[1] or found[2] or "").strip(LIST_ENDS)) if found else None
    )


def is_several(cell: str) -> bool:
    """Whether a cell lists more than one item."""
    return len(items(cell) or ()) > 1


def numbers(cell: str, count: int) -> list[float]:
    """A list of a score for each class. All are NaN if the cell is missing."""
    if is_missing(cell):
        return [math.nan] * count
    listed = items(cell) or [cell]
    if len(listed) != count:
        raise ValueError(f"{brief(cell)}, but --classes calls for a list of {count} scores")
    return [number(item.strip('"'), ".") for item in listed]


def key(cell: Cell) -> str | None:
    """A group's key. It is always text, so that files of different formats agree; NA is a key."""
    if cell is None or cell != cell:
        return None
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))  # One missing cell makes pandas write a column's 7 as 7.0.
    text = str(cell).lower() if isinstance(cell, bool) else str(cell)
    if not text.isascii():
        if re.search("[\ud800-\udfff]", text):  # JSON can spell it, but no scrape could.
            raise ValueError(f"{brief(text)}, which has half of a character")
        text = re.sub("[\xa0\u2007\u202f]", " ", unicodedata.normalize("NFC", text))
    return text.strip() or None


def identity(cell: Cell) -> str | None:
    """A row's id, as text. 7, 7.0 and " 7" are one id, and so are 100000 and R's 1e+05."""
    text = key(cell)
    if text is None or text.isalnum():
        return text
    if found := re.fullmatch(r"-?\d(?:[.,]\d+)?([eE])\+\d\d", text):
        value = float(text.replace(",", "."))
        if found[1] == "E" or abs(value) >= 2**53:  # A spreadsheet writes E, and drops digits.
            raise CellError(f"{brief(text)}, an id that has lost digits", "save ids as text")
        text = str(value)
    return re.sub(WHOLE_NUMBER, r"\1", text, flags=re.ASCII)


def label_value(text: str) -> Label:
    """A number if the text spells one or a truth value, and else the text."""
    try:
        value = plain(number(text, None))
    except ValueError:
        value = None
    return text.strip() if value is None or math.isinf(value) else value


class LabelReader:
    """Gives every spelling of a label the same value: that of the options, or else the first.

    Args:
        classes: The positive label, or every class. Unless one is text, yes and no are 1 and 0.
    """

    def __init__(self, classes: Sequence[Label]) -> None:
        self._exact = {label for label in classes if isinstance(label, str)}
        self._known: dict[str, Label | None] = {} if self._exact else {**_ANSWERS}
        self._known |= dict.fromkeys(_MISSING) | {normalized(label): label for label in self._exact}

    def declare(self, text: str) -> Label:
        """The value of a label that an option names. From now on it never reads as missing."""
        label = self(text)
        if label is None:
            label = self._known[normalized(text)] = text.strip()
        return label

    def __call__(self, cell: Cell) -> Label | None:
        if not isinstance(cell, str) or cell in self._exact:
            return cell
        if cell in self._known:
            return self._known[cell]
        text = normalized(cell)
        label = self._known[text] if text in self._known else label_value(cell)
        if len(self._known) < _MAX_REMEMBERED:
            self._known[text] = label
        return label
