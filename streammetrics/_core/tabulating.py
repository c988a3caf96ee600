"""The results of many states as columns, by the same rules for every kind."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal, NamedTuple, Protocol

from .._inputs.arrays import Array, brief
from ..exceptions import InputError
from .state import Stack

Results = dict[str, float | int]
Columns = dict[str, Array | list[Any]]
Metrics = Sequence[str] | Literal["all"] | None
Given = Mapping[str, object]  # arguments as a caller gave them

_MAX_ERROR = "_max_error"


class Model(Protocol):
    @property
    def count(self) -> int: ...
    def compute(self) -> Results: ...
    def compute_all(self) -> Results: ...
    def empty(self) -> "Model": ...


class BuiltIn(NamedTuple):
    """What a built-in kind answers for many states, without an accumulator for each."""

    kind: type
    keywords: Mapping[str, Collection[str]]  # every key, with the arguments that it takes
    columns: Callable[[Stack, Metrics, Given], Columns]


class Tabulator(NamedTuple):
    """A key is that of a result, or else the name of a method. Each takes its own arguments."""

    model: Model
    built_in: BuiltIn | None

    def table(
        self, stack: Stack, parts: Iterable[Model], metrics: Metrics, arguments: Given
    ) -> Columns:
        """`parts` has the states of the stack as accumulators, and is read only if need be."""
        built_in, is_plain = self.built_in, self.inherits("compute", "compute_all")
        if metrics is None or metrics == "all":
            if built_in and is_plain:
                return built_in.columns(stack, metrics, arguments)
            if arguments:
                raise ValueError(
                    f"{next(iter(arguments))}= is no argument of {type(self.model).__name__}"
                    ".compute; name the metrics that it is for"
                )
            return self._each(parts, partial(results_or_gaps, everything=metrics == "all"))
        keys = [metrics] if isinstance(metrics, str) else metrics
        calls, found = {key: self.arguments_of(key, arguments) for key in keys}, Columns()
        known = list(filter(self.is_built_in, calls))
        # A subclass may have changed any result in `compute`, but none that is given arguments.
        if rest := {k: own for k, own in calls.items() if k not in known or not (is_plain or own)}:
            found = self._each(parts, lambda part: self._row(part, rest, known))
        if built_in and (left := [key for key in known if key not in found]):
            taken = {name: value for key in left for name, value in calls[key].items()}
            found |= built_in.columns(stack, left, taken)
        for name in arguments:
            if all(name not in own for own in calls.values()):
                raise unused_argument(name, {key: self._keywords(key, ()) for key in calls})
        return {key: found[key] for key in calls}

    def inherits(self, *names: str) -> bool:
        """Whether these members are still those of a built-in kind."""
        if self.built_in is None:
            return False
        ours, theirs = type(self.model), self.built_in.kind
        return all(getattr(ours, name, None) is getattr(theirs, name, None) for name in names)

    def is_built_in(self, key: str) -> bool:
        return bool(self.built_in and key in self.built_in.keywords and self.inherits(key))

    def arguments_of(self, key: str, arguments: Given) -> Given:
        keywords = self._keywords(key, arguments)
        return {name: value for name, value in arguments.items() if name in keywords}

    def _keywords(self, key: str, given: Collection[str]) -> Collection[str]:
        if self.built_in and self.is_built_in(key):
            return self.built_in.keywords[key]
        parameters = _parameters(self.model, key)
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            return given
        return [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL]

    def _each(self, parts: Iterable[Model], row: Callable[[Model], Results]) -> Columns:
        rows, refusals = [], []
        for part in parts:
            try:
                rows.append(row(part))
            except InputError as refusal:  # One part's stray scores must not cost the whole table.
                rows.append({})
                refusals.append(refusal)
        if refusals and len(refusals) == len(rows):
            raise refusals[0]
        return as_columns(rows) if rows else {key: [] for key in row(self.model.empty())}

    def _row(self, part: Model, calls: Mapping[str, Given], built_in: Collection[str]) -> Results:
        plain = {key for key, own in calls.items() if not own}
        results = results_or_gaps(part) if plain else {}
        if plain - results.keys() - set(built_in if self.inherits("compute_all") else ()):
            results = results_or_gaps(part, everything=True) | results
        row = {key: results[key] for key in calls if key in plain and key in results}
        for key in (key for key in calls if key not in row and key not in built_in):
            if key in plain and key in self._empty_results():
                row[key] = math.nan  # It does not suit these rows.
            else:
                row[key] = self._called(part, key, calls[key])
        return row

    def _empty_results(self) -> Results:
        return results_or_gaps(self.model.empty(), everything=True)

    def _called(self, part: Model, key: str, arguments: Given) -> float:
        if (method := _method(part, key)) is None:
            known = chain(self.built_in.keywords if self.built_in else (), self._empty_results())
            names = dict.fromkeys(name.removesuffix(_MAX_ERROR) for name in known)
            raise ValueError(
                f"{type(part).__name__} has no metric {brief(key)}; choose from {', '.join(names)}"
            )
        for p in _parameters(part, key):
            is_optional = p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            if not (is_optional or p.name in arguments):
                raise ValueError(f"{key} needs the argument {p.name}=")
        return method(**arguments)


def unused_argument(name: str, keywords: Mapping[str, Collection[str]]) -> ValueError:
    known = dict.fromkeys(chain(*keywords.values()))
    return ValueError(
        f"{name}= is no argument of {' or '.join(keywords) or 'these results'}; "
        + (f"choose from {', '.join(known)}" if known else "leave it out")
    )


def as_columns(rows: Sequence[Results]) -> Columns:
    """What a row lacks is NaN, but a result that states no largest error is exact."""
    keys, columns = dict.fromkeys(chain(*rows)), Columns()
    for key in keys:
        if key not in columns:
            columns[key] = [row.get(key, math.nan) for row in rows]
        if (error := key + _MAX_ERROR) in keys:
            columns[error] = [row.get(error, 0.0 * row.get(key, math.nan)) for row in rows]
    return columns


def all_results(model: Model) -> Results:
    """`compute_all`, with what a subclass has added to `compute` or changed there."""
    for kind in type(model).__mro__:
        if "compute_all" in vars(kind):
            break
        if "compute" in vars(kind):
            return model.compute_all() | model.compute()
    return model.compute_all()


def results_or_gaps(model: Model, everything: bool = False) -> Results:
    """Stray scores may make a user's `compute` refuse, and that must not stop a whole output."""
    try:
        return _results(model, everything)
    except InputError:
        names = _results(model.empty(), everything)
        return {key: model.count if key == "count" else math.nan for key in names}


def _results(model: Model, everything: bool) -> Results:
    try:
        return all_results(model) if everything else model.compute()
    except ZeroDivisionError:  # Outputs ask an empty copy for the names of the results.
        if model.count:
            raise
        return {"count": 0}


def _method(model: Model, name: str) -> Callable[..., float] | None:
    # The class is asked first, since a property may refuse an empty accumulator.
    is_method = callable(getattr(type(model), name, None) or vars(model).get(name))
    return getattr(model, name) if is_method and not name.startswith("_") else None


def _parameters(model: Model, name: str) -> Collection[inspect.Parameter]:
    method = _method(model, name)
    return inspect.signature(method).parameters.values() if method else ()
