"""Set a reference beside one state, or beside each of its panes or groups."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from .._compose.group_state import KeyNames
from .._compose.grouped import Grouped
from .._compose.unlabelled import score_distribution
from .._compose.window import Window
from .._core.accumulator import Accumulator, leaf_of
from .._inputs.arrays import brief
from .._inputs.keys import Key
from .._metrics.paired import is_pair
from .._metrics.score_distribution import has_labels
from .._tables import Table, beside
from ..exceptions import InputError, Option
from .reading import Source, groups_of, rows_of, scores_of, whole


class _Computes(Protocol):
    def compute(self) -> Mapping[str, float]: ...


Prepared = TypeVar("Prepared")
Result = TypeVar("Result", bound=_Computes)


class TooFewRows(InputError):
    """A reference is too small to serve."""


def by_part(
    reference: Source,
    current: Source,
    prepare: Callable[[Accumulator[Any]], Prepared],
    measure: Callable[[Prepared, Any], Result],
    convert: Callable[[Source], Accumulator[Any]] = score_distribution,
) -> Result | Table:
    """Measure the current scores against a reference: one result, or a table if they are nested.

    The table has the rows of `current.table()`. `prepare` gets the whole reference as one plain
    accumulator, and then each group's own rows; a group that has `TooFewRows` gets the whole.
    `measure` gets each part as `convert` leaves it.
    """
    reference = rows_of(reference)
    current = current.copy() if isinstance(current, Grouped | Window) else convert(current)
    require_alike(everything := whole(reference), leaf_of(current))
    prepared = prepare(everything)
    if not isinstance(current, Grouped | Window):
        return measure(prepared, current)

    table = current.table(["count"])
    del table["count"]
    if isinstance(current, Window):
        pairs = ((prepared, whole(pane)) for pane in current.panes().values())
    else:
        own, table["reference"] = _groups(reference, current), []

        def serving(key: Key) -> Prepared:
            found = prepared
            with suppress(TooFewRows):
                found = prepare(whole(own[key])) if key in own else prepared
            table["reference"].append("all" if found is prepared else "group")
            return found

        pairs = (
            (serving(k), p.current() if isinstance(p, Window) else p) for k, p in current.items()
        )
    rows = [measure(served, convert(part)).compute() for served, part in pairs]
    names = rows[0] if rows else measure(prepared, convert(leaf_of(current))).compute()
    return Table(beside(table, {name: [row[name] for row in rows] for name in names}))


def part_count(model: Source) -> int:
    """How many entries of a model's table have rows behind them, and so share a chance of error."""
    counts = model.table(["count"])["count"] if isinstance(model, Grouped | Window) else ()
    return max(sum(map(bool, counts)), 1)


def require_chance(false_alarm: float) -> None:
    if not 0 < false_alarm < 1:
        raise InputError(Option("false_alarm"), f" must be between 0 and 1, not {false_alarm!r}")


def _groups(reference: Accumulator[Any], current: Grouped[Any]) -> Mapping[Key, Accumulator[Any]]:
    """The reference's groups, if it has any."""
    groups = reference.total() if isinstance(reference, Window) else reference
    if not isinstance(groups, Grouped):
        return {}
    require_same_columns(groups, current)
    return groups


def require_same_keys(reference: Accumulator[Any], current: Accumulator[Any]) -> None:
    """Refuse groups whose keys are known to be of different things, though they may look alike."""
    ours, theirs = (m and m.options.key_name for m in map(groups_of, (reference, current)))
    if ours and theirs and ours != theirs:
        raise _grouped_apart(repr(ours), repr(theirs))


def require_same_columns(reference: Accumulator[Any], current: Accumulator[Any]) -> None:
    """Refuse also groups that have other key columns, so that no key could match."""
    require_same_keys(reference, current)
    both = reference.learned, current.learned
    names = [keys.names for keys in both if isinstance(keys, KeyNames) and keys.is_known]
    if len(set(names)) > 1:
        found = ("plain keys" if n is None else f"the columns {list(n)}" for n in names)
        raise _grouped_apart(*found)


def match_without_a_name(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    """Whether each side has one key column, and a side has plain keys, which match any name."""
    return len(ours) == len(theirs) == 1 and "group" in ours + theirs


def _grouped_apart(ours: str, theirs: str) -> InputError:
    return InputError(
        f"the reference is grouped by {ours}, but the current rows by {theirs}; "
        "group both alike, or use a reference without groups"
    )


def require_comparable(first: Accumulator[Any], second: Accumulator[Any]) -> None:
    """Refuse plain accumulators whose metrics of one name are not the same thing."""
    kinds = ["binary" if is_pair(m) else m.kind for m in (first, second)]
    if kinds[0] != kinds[1] or not has_labels(first):
        raise InputError(
            f"the metrics of a {type(first).__name__} and a {type(second).__name__} cannot be "
            "compared; pass labelled metrics of one kind or, for scores alone, use drift"
        )
    for name in ("classes",) if kinds[0] == "multiclass" else ("labels", "from_logits"):
        ours, theirs = (getattr(m.options, name, None) for m in (first, second))
        if ours != theirs:
            raise InputError(
                "the two sides differ in ",
                Option(name),
                f", which is {brief(ours)} and {brief(theirs)}; create both with the same",
            )


def require_alike(reference: Accumulator[Any], current: Accumulator[Any]) -> None:
    """Refuse plain accumulators whose scores are not the same thing."""
    theirs, ours = scores_of(current).options, scores_of(reference).options
    # Several classes are kept as probabilities, however they came.
    for name in ["classes"] if ours.classes else ["classes", "from_logits"]:
        expected, found = getattr(ours, name), getattr(theirs, name)
        if expected != found:
            raise InputError(
                "the reference and the current scores differ in ",
                Option(name),
                f", which is {brief(expected)} and {brief(found)}; create both with the same",
            )
