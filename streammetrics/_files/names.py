"""Which column or JSON field a name means, and which it may have been meant to."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from .._inputs.arrays import brief

_MAX_LISTED = 30
_MAX_DEPTH = 4
# Words that such columns are often named with, the most telling first. They serve only as hints.
_USUAL_WORDS = {
    "label": "label labels true truth target actual gold obs observed outcome y class",
    "number": "score scores prob probs proba probability probabilities logit logits confidence "
    "pred preds prediction predictions p",
    "time": "time timestamp date datetime ts day",
    "id": "id uuid key",
}


class NoSuchColumnError(ValueError):
    """A file has only the columns `found`. The name is empty if none was asked for."""

    def __init__(self, name: str, found: Sequence[str]) -> None:
        self.name, self.found = name, found
        super().__init__(self.describe("key"))

    def describe(self, role: str) -> str:
        """The message, with hints for a column in this role."""
        shown = ", ".join(map(brief, self.found[:_MAX_LISTED])) or "none"
        if len(self.found) > _MAX_LISTED:
            shown += f" and {len(self.found) - _MAX_LISTED:,} more"
        lack = (
            f"there is no column {self.name!r}"
            if self.name
            else "name the column of scores with --score"
        )
        are_numbers = all(re.fullmatch(r"[-+\d.,eE ]+", name) for name in self.found)
        has_score = any(re.fullmatch(r"-?\d[.,]\d{3,}", name) for name in self.found)
        is_numbered = self.found == [str(number + 1) for number in range(len(self.found))]
        if len(self.found) == 1 and "  " in self.found[0] and self.name in self.found[0].split():
            return f"{lack}, as the columns are aligned with spaces; save the table as CSV"
        if has_score or (are_numbers and not is_numbered):
            return f"{lack}; the first row is {shown}; if that is no header, pass --no-header"
        return f"{lack}; the columns are {shown}{hint(self.name, role, self.found)}"


def normalized(text: str) -> str:
    """Text without what people do not see as a difference."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").casefold().split())


def alike(name: str, found: Iterable[str]) -> list[str]:
    """The names that differ from `name` at most in letter case, spacing or quotes."""
    wanted = normalized(name)
    return [other for other in found if normalized(other).strip('"') == wanted]


def positions(name: str, found: Sequence[str]) -> list[int]:
    """Where the columns are that are spelt so, or else those alike. `p#2` is the second `p`."""
    matches = {name} if name in found else set(alike(name, found))
    if not matches and (numbered := re.fullmatch(r"(.+)#([1-9]\d*)", name)):
        return positions(numbered[1], found)[int(numbered[2]) - 1 :][:1]
    return [at for at, other in enumerate(found) if other in matches]


def paths(name: str) -> Iterator[tuple[str, list[str]]]:
    """Each way to read a name such as `out.p[1]` as a column and steps into it, fewest first."""
    yield name, []
    for step in reversed(list(re.finditer(r"(?<=.)(\.(?=.)|\[\d+\])", name))):
        yield name[: step.start()], re.findall(r"[^.\[\]]+", name[step.start() :])


def located(name: str, found: Sequence[str]) -> tuple[list[int], list[str]]:
    """The positions of a name's column, which are none if it is absent, and the steps into it."""
    ways = ((positions(column, found), steps) for column, steps in paths(name))
    return next((way for way in ways if way[0]), ([], []))


def fields(record: Mapping[str, object], depth: int = _MAX_DEPTH) -> Iterator[str]:
    """The names of a record's fields, with nested ones as `out.p`."""
    for key, value in record.items():
        if isinstance(value, dict) and value and depth:
            yield from (f"{key}.{inner}" for inner in fields(value, depth - 1))
        else:
            yield key


def near(name: str, found: Iterable[str]) -> list[str]:
    """Up to three names that are spelt nearly as `name`, the nearest first."""
    spelt = {normalized(other): other for other in found if other.strip()}
    return [spelt[text] for text in difflib.get_close_matches(normalized(name), spelt, cutoff=0.7)]


def likely(name: str, role: str, found: Sequence[str]) -> list[str]:
    """Up to three columns that are spelt nearly as `name`, or as is usual in this role."""
    words = {other: re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+", other) for other in found}
    usual = [
        other
        for word in [normalized(name), *_USUAL_WORDS.get(role, "").split()]
        for other in found
        if word in map(str.lower, words[other])
    ]
    return list(dict.fromkeys([*near(name, found), *usual]))[:3]


def hint(name: str, role: str, found: Sequence[str]) -> str:
    """The end of a message, which suggests the likely columns if there are any."""
    guesses = " or ".join(map(brief, likely(name, role, found)))
    return guesses and f"; did you mean {guesses}?"


class FieldNames:
    """The same rule for JSON, where each record has its own keys.

    Attributes:
        distinct: Keys that stand for no other name, because they are wanted in their own right
            or because a record held two that are alike.
    """

    def __init__(self, wanted: Iterable[str]) -> None:
        self.distinct = {column for name in wanted for column, _ in paths(name)}

    def other_spellings(self, name: str, layouts: Iterable[Collection[str]]) -> list[str]:
        """The keys that stand for `name` in records that have these sets of keys."""
        found: set[str] = set()
        for keys in layouts:
            matches = alike(name, keys)
            (self.distinct if len(matches) > 1 else found).update(matches)
        return sorted(found - self.distinct)
