"""Set a reference beside one state, or beside each of its panes or groups."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Protocol, TypeAlias, TypeVar

import numpy as np

from .._compose.group_state import KeyNames
from .._compose.grouped import Grouped
from .._compose.label_join import LabelJoin
from .._compose.nesting import groups_of, whole, without_panes
from .._compose.table_rows import table_rows
from .._compose.window import Window
from .._core.accumulator import Accumulator, leaf_of
from .._inputs.arrays import Array, brief
from .._inputs.keys import Key, as_text
from .._metrics.binary import BinaryMetrics
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.paired import is_pair
from .._metrics.score_distribution import has_labels
from .._tables import Table, beside
from ..exceptions import InputError, Option
from .frozen_model import Source, scores_of

Model: TypeAlias = Accumulator  # of any kind, in any nesting


class _Computes(Protocol):
    def compute(self) -> Mapping[str, float]: ...


Prepared = TypeVar("Prepared")
Result = TypeVar("Result", bound=_Computes)


class TooFewRows(InputError):
    """A reference is too small to serve."""


def by_part(
    reference: Model,
    current: Model,
    prepare: Callable[[Model], Prepared],
    measure: Callable[[Prepared, Model], Result],
) -> Result | Table:
    """Measure the current rows against a reference: one result, or a table if they are nested.

    The table has the rows of `current.table()`. `prepare` gets the whole reference as one plain
    accumulator, and then each group's own rows; a group that has `TooFewRows` gets the whole.
    """
    require_alike(everything := whole(reference), leaf_of(current))
    prepared = prepare(everything)
    if not isinstance(current, Grouped | Window):
        return measure(prepared, current)

    table = key_table(current)
    if isinstance(current, Window):
        rows = [measure(prepared, whole(pane)).compute() for pane in current.panes().values()]
    else:
        rows, table["reference"] = [], []
        for part, own in zip(current.values(), _own_rows(reference, current), strict=True):
            served = prepared
            with suppress(TooFewRows):
                served = prepare(own) if own else prepared
            table["reference"].append("all" if served is prepared else "group")
            latest = part.current() if isinstance(part, Window) else part
            rows.append(measure(served, latest).compute())
    names = rows[0] if rows else measure(prepared, leaf_of(current)).compute()
    return Table(beside(table, {name: [row[name] for row in rows] for name in names}))


def _own_rows(reference: Model, current: Grouped) -> Iterable[Model | None]:
    """For each current group, its rows in the reference, if that has such a group."""
    if not isinstance(groups := without_panes(reference), Grouped):
        return [None] * len(current)
    require_same_columns(groups, current)
    keys = list(groups)
    return (None if place < 0 else groups[keys[place]] for place in places_among(current, keys))


def places_among(keys: Iterable[Key], reference_keys: Sequence[Key]) -> Array:
    """Which of the reference's groups serves each key: the same, one with the same text, or -1."""
    same = {key: place for place, key in enumerate(reference_keys)}
    alike = {as_text(key): place for key, place in same.items()}
    return np.array([same.get(key, alike.get(as_text(key), -1)) for key in keys], np.int64)


def key_table(model: Grouped | Window) -> Table:
    """The columns that name the rows of a model's table."""
    return Table(table_rows(model, model.key_columns).keys)


def part_count(model: Model) -> int:
    """How many entries of a model's table have rows behind them, and so share a chance of error."""
    if not isinstance(model, Grouped | Window):
        return 1
    counts = table_rows(model, model.key_columns).stack.row_counts()[0]
    return max(int(np.count_nonzero(counts)), 1)


def labelled_rows(model: Source, role: str) -> Model:
    """A copy, which another thread cannot change between two reads. Of a join, its target's."""
    if not isinstance(model, Accumulator | LabelJoin):
        raise InputError(
            f"{role} must be an accumulator or a join, not {brief(model)}; "
            "count arrays with sm.evaluate, or scores alone in a ScoreDistribution"
        )
    return model.current() if isinstance(model, LabelJoin) else model.copy()


def scored_rows(model: Source, role: str) -> Model:
    """The same, but of a join all its predictions."""
    return model.predictions() if isinstance(model, LabelJoin) else labelled_rows(model, role)


def require_probability(false_alarm: float) -> None:
    if not 0 < false_alarm < 1:
        raise InputError(Option("false_alarm"), f" must be between 0 and 1, not {false_alarm!r}")


def require_tolerance(value: object, name: str = "tolerance", *, is_drift: bool = False) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < (1 if is_drift else math.inf)):
        span = "from 0 to below 1, such as 0.03" if is_drift else "0 or more, such as 0.01"
        raise InputError(Option(name), f" must be {span}, not {brief(value)}")


def require_same_keys(reference: Model, current: Model) -> None:
    """Refuse groups whose keys are known to be of different things, though they may look alike."""
    ours, theirs = (m and m.options.key_name for m in map(groups_of, (reference, current)))
    if ours and theirs and ours != theirs:
        raise _grouped_apart(repr(ours), repr(theirs))


def require_same_columns(reference: Model, current: Model) -> None:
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


def require_comparable(first: Model, second: Model) -> None:
    """Refuse plain accumulators whose metrics of one name are not the same thing."""
    if first_kind(first) is not first_kind(second) or not has_labels(first):
        raise InputError(
            f"the metrics of a {type(first).__name__} and a {type(second).__name__} cannot be "
            "compared; pass labelled metrics of one kind or, for scores alone, use drift"
        )
    names = ["classes"] if isinstance(first, MulticlassMetrics) else ["labels", "from_logits"]
    _require_same_options(names, first, second, "the two sides")
    require_same_positives(first, second)


def first_kind(model: Model) -> type:
    """The kind from which a model's class descends. A pair stands for its first model."""
    kinds = [base for base in type(model).__mro__ if vars(base).get("kind")]
    return BinaryMetrics if is_pair(model) else kinds[-1]


def require_alike(reference: Model, current: Model) -> None:
    """Refuse plain accumulators whose scores are not the same thing."""
    theirs, ours = scores_of(current.empty()), scores_of(reference.empty())
    # Several classes are kept as probabilities, however they came.
    names = ["classes"] if ours.options.classes else ["classes", "from_logits"]
    _require_same_options(names, ours, theirs, "the reference and the current scores")
    require_same_positives(reference, current)


def require_same_positives(first: Source, second: Source) -> None:
    """Refuse sides that count different labels as positive. The default is the label 1."""
    sides = (s.options.target if isinstance(s, LabelJoin) else s for s in (first, second))
    both = [vars(leaf_of(side).options) if isinstance(side, Accumulator) else {} for side in sides]
    if all("pos_label" in options for options in both):
        ours, theirs = (1 if own["pos_label"] is None else own["pos_label"] for own in both)
        if ours != theirs and as_text(ours) != as_text(theirs):
            raise _differing("the two sides", "pos_label", ours, theirs)


def _require_same_options(names: list[str], first: Model, second: Model, subject: str) -> None:
    for name in names:
        ours, theirs = (getattr(model.options, name, None) for model in (first, second))
        if ours != theirs:
            raise _differing(subject, name, ours, theirs)


def _differing(subject: str, option: str, ours: object, theirs: object) -> InputError:
    found = f", which is {brief(ours)} and {brief(theirs)}; create both with the same"
    return InputError(f"{subject} differ in ", Option(option), found)
