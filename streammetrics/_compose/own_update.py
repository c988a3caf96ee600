"""Pass rows through the `update` that a user's class has put in place of ours."""

import inspect
from collections.abc import Callable

import numpy as np

from .._core.accumulator import Accumulator
from .._core.state import State
from .._core.stateful import Stateful, is_built_in
from .._inputs.arrays import ArrayLike
from .._inputs.batch import Batch
from ..exceptions import InputError

NO_ROWS = Batch((0,), 0)  # what an `update` that skips a batch gives, whatever its keys and times


def is_overridden(model: Stateful, method: str) -> bool:
    """Whether a method of a model is a user's."""
    return not is_built_in(next(kind for kind in type(model).__mro__ if method in vars(kind)))


def has_own_update(model: Stateful) -> bool:
    """Whether any layer of a model has a user's `update`."""
    return any(is_overridden(layer, "update") for layer in model.layers())


def signature_of(template: Accumulator) -> inspect.Signature:
    """The arguments that the `row_reader` of a template takes."""
    is_own = is_overridden(template, "update")
    return inspect.signature(template.update if is_own else template.check)


def may_take(template: Accumulator, name: str) -> bool:
    """Whether a user's class may have a column with the name of a wrapper's keyword."""
    if is_built_in(type(template)):
        return False
    taken = signature_of(template).parameters.values()
    return any(own.name == name or own.kind is own.VAR_KEYWORD for own in taken)


def row_reader(template: Accumulator) -> Callable[..., Batch]:
    """What turns the arguments of a template's `update` into the rows that it would count."""
    return _OwnUpdate(template) if is_overridden(template, "update") else template.check


class _OwnUpdate:
    """Runs `update` on a twin without rows, and records what that is given to count."""

    def __init__(self, template: Accumulator) -> None:
        self._empty = template.empty()
        # The parts share a template's attributes, so their results cannot rest on sums kept there.
        # These states show that by their results: no rows and, as a mean needs some, the first.
        self._samples: list[tuple[State, str]] = []
        if is_overridden(template, "compute"):
            self._samples.append((self._empty.state, _outcome(self._empty)))

    def __call__(self, *columns: ArrayLike, **keywords: ArrayLike) -> Batch:
        earlier, twin = self._empty, self._empty.empty()
        with twin.recording() as batches:
            twin.update(*columns, **keywords)
        self._empty = twin.empty()  # with any attribute that it set, such as a number of calls
        name = type(twin).__name__
        if len(batches) > 1 or sum(b.size for b in batches) != twin.count + twin.omitted:
            raise InputError(
                f"{name}.update must pass all its rows to super().update in one call, or they "
                "cannot be told their groups and panes; convert them in check instead"
            )
        if len(self._samples) == 1 and twin.count:
            self._samples.append((twin.state, _outcome(earlier.with_state(twin.state))))
        if any(self._have_results_moved(*sample) for sample in self._samples):
            raise InputError(
                f"{name}.update keeps results in attributes, which groups and panes would share; "
                "write a new kind, whose check returns the columns that its State adds up"
            )
        return batches[0] if batches else NO_ROWS

    def _have_results_moved(self, rows: State, first: str) -> bool:
        found = _outcome(later := self._empty.with_state(rows))
        # A result that reads the clock differs at each call, and is no sum of rows.
        return found != first and found == _outcome(later)


def _outcome(model: Accumulator) -> str:
    """What `compute` gives, as text, since NaN is not equal to itself."""
    try:
        with np.errstate(all="ignore"):
            return repr(model.compute())
    except Exception as error:  # It need not cope with so few rows.
        return type(error).__name__
