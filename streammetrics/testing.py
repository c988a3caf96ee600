"""The contract that every accumulator keeps, as checks to run on your own kinds.

Each check takes an empty accumulator and valid rows for it, and raises AssertionError if the
contract is broken. `check_accumulator` runs them all. With pytest, parametrize over `CHECKS` to get
a test for each.
"""

import copy
import gc
import inspect
import linecache
import math
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from ._compose.grouped import Grouped
from ._compose.own_update import row_reader
from ._compose.window import Window
from ._core.accumulator import Accumulator, all_results, leaf_of
from ._core.state import State
from ._core.stateful import from_bytes
from ._inputs.arrays import Array, ArrayLike

if TYPE_CHECKING:
    from _typeshed import TraceFunction

__all__ = ["CHECKS", "check_accumulator", "interrupt_at"]

_Kind = TypeVar("_Kind", bound=Accumulator)
_Rows: TypeAlias = Mapping[str, ArrayLike]

_INTERRUPTS = 40
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "numba", "llvmlite", "torch"}


def check_accumulator(template: Accumulator, rows: _Rows) -> None:
    """Run every check of the contract, and raise AssertionError at the first that fails.

    Args:
        template: An empty accumulator. It is empty afterwards too.
        rows: The arguments of its `update` by name, each an array with at least 8 rows.

    Examples:
        >>> from streammetrics.testing import check_accumulator
        >>> scores = np.linspace(0, 1, 20)
        >>> check_accumulator(sm.BinaryMetrics(), {"y_true": scores > 0.3, "y_score": scores})
    """
    for check in CHECKS:
        check(template, rows)


@contextmanager
def interrupt_at(line: int, error: type[BaseException] = KeyboardInterrupt) -> Iterator[list[int]]:
    """Raise an error at the n-th line of Python that runs within, as Ctrl-C might, and catch it.

    Args:
        line: Which line, counting from 1. With 0 nothing is raised.
        error: What to raise.

    Returns:
        A context whose value is a list with one item: the number of lines that ran.

    Examples:
        >>> from streammetrics.testing import interrupt_at
        >>> m = sm.BinaryMetrics()
        >>> with interrupt_at(5):
        ...     m.update([0, 1], [0.2, 0.9])
        >>> m.count
        0
    """
    lines, before, handled = [0], sys.gettrace(), sys.exception()

    def trace(frame: FrameType, event: str, _: object) -> "TraceFunction | None":
        # Only our code and the caller's: other libraries do not promise to survive this.
        module = frame.f_globals.get("__name__", "")
        if module == __name__ or module.partition(".")[0] in _LIBRARIES:
            return None
        # Raising from a trace function while an exception is handled would leave that one active.
        # And no signal comes between the end of a `with` block and the release of its lock.
        code = linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()
        if event == "line" and sys.exception() is handled and not code.startswith("with "):
            lines[0] += 1
            if lines[0] == line:
                raise error
        return trace

    was_collecting = gc.isenabled()
    gc.disable()  # or the error could land in a callback of the collector, and be lost
    sys.settrace(trace)
    try:
        with suppress(error):
            yield lines
    finally:
        sys.settrace(before)
        if was_collecting:
            gc.enable()


def check_results_are_plain_numbers(template: Accumulator, rows: _Rows) -> None:
    """`compute` gives built-in numbers, also without rows, and changes nothing."""
    for model in template.empty(), _filled(template, rows):
        before = model.to_bytes()
        for name, value in (model.compute() | model.compute_all()).items():
            _require(type(value) in (int, float), f"{name} is a {type(value).__name__}")
        _require(repr(model) and model.to_bytes() == before, "reading changed the state")


def check_batches_do_not_matter(template: Accumulator, rows: _Rows) -> None:
    """Single events and small batches give what one batch gives."""
    for length in 1, 3:
        model = template.empty()
        for start in range(0, _size(rows), length):
            model.update(**_part(rows, slice(start, start + length) if length > 1 else start))
            if start % 12 == 0:
                model.compute()
        _require_same(model, _filled(template, rows), f"batches of {length}")


def check_merges_equal_one_stream(template: Accumulator, rows: _Rows) -> None:
    """Any split and order of merging gives what one accumulator gets, and changes no operand."""
    if not _can_merge(template):
        return
    a, b, c = parts = [_filled(template, _part(rows, slice(at, None, 3))) for at in range(3)]
    before = [part.to_bytes() for part in parts]
    for merged in (a + b) + c, a + (b + c), sum([c, template.empty(), b, a], template.empty()):
        _require_same(merged, _filled(template, rows), "a merge")
    # The total of groups or panes merges many states in one call, and some may be empty.
    whole, nothing = _filled(template, rows), template.empty().state
    for first, *others in (
        [a.state, b.state, c.state],
        [nothing, c.state, nothing, a.state, b.state],
        [nothing.merge([nothing]), whole.state, nothing],
        [whole.state],
    ):
        merged = whole.with_state(first.merge(others))
        _require_same(merged, whole, f"a merge with {len(others)} others")
    _require(before == [part.to_bytes() for part in parts], "a merge changed an operand")


def check_states_never_change(template: Accumulator, rows: _Rows) -> None:
    """`add` returns a new state, which neither keeps nor changes the caller's arrays."""
    model, given = _filled(template, rows), {name: np.array(rows[name]) for name in rows}
    before = model.to_bytes()
    larger = model.with_state(model.state.add(row_reader(model)(**given)))
    _require(model.to_bytes() == before, "add changed the state that it was called on")
    for name, column in given.items():
        is_same = repr(column.tolist()) == repr(np.asarray(rows[name]).tolist())
        _require(is_same, f"check or add changed the caller's {name}")
    model.update(**given)
    for column in given.values():
        column[...] = column[0]
    expected = _filled(template, rows).copy()
    expected.update(**rows)
    for found in larger, model:
        _require_same(found, expected, "after the input was overwritten, it")


def check_copies_are_whole_and_independent(template: Accumulator, rows: _Rows) -> None:
    """Copies, pickles, saved bytes and checkpoints hold every row, and can go on counting."""
    model, restored = _filled(template, rows), template.empty()
    restored.load_state_dict(model.state_dict())
    twins = [model.copy(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), restored]
    for twin in twins:
        _require(type(twin) is type(model), f"a copy came back as a {type(twin).__name__}")
        _require(twin == model == from_bytes(model.to_bytes()), "a copy has other bytes")
        twin.update(**rows)
        _require_same(twin, _filled(template, rows, rows), "a copy that went on counting")
    _require_same(model, _filled(template, rows), "the original of a copy")
    model.reset()
    _require(model == template, "reset left something behind")


def check_saved_states_are_whole(template: Accumulator, rows: _Rows) -> None:
    """A state that was saved, with rows or without, has the same options and goes on counting."""
    for batches in (), (rows,):
        model = _filled(template, *batches)
        loaded = from_bytes(model.to_bytes())
        _require(loaded.options == model.options, f"the options came back as {loaded.options}")
        if list(map(type, loaded.layers())) != list(map(type, model.layers())):
            loaded = model.restored(loaded.dump())  # Bytes do not keep a subclass.
        loaded.update(**(more := _part(rows, slice(0, None, 3))))
        expected = _filled(template, *batches, more)
        _require_results(_results(loaded), _results(expected), "a state that was saved")


def check_twins_read_their_own_rows(template: Accumulator, rows: _Rows) -> None:
    """Groups, panes and copies are twins of the template, and no result of theirs comes from it."""
    twin = _filled(template, rows)
    found = _results(twin)
    try:
        template.update(**rows)
        _require_results(found, _results(template), "a twin of the template")
    finally:
        template.reset()


def check_scaling_equals_weighting(template: Accumulator, rows: _Rows) -> None:
    """If the state has `scaled`, doubling it equals giving its rows twice the weight."""
    leaf = leaf_of(template)
    if type(leaf.state).scaled is State.scaled or leaf is not template:
        return
    old, new = _part(rows, slice(0, None, 2)), _part(rows, slice(1, None, 2))
    first, second = _filled(leaf, old), _filled(leaf, new)
    before, scaled = first.to_bytes(), first.state.scaled(2.0)
    _require(first.to_bytes() == before, "scaled changed the state that it was called on")
    found = _results((first + second).with_state(scaled.merge([second.state])))
    if "sample_weight" in inspect.signature(leaf.check).parameters:
        weights = 2.0 * np.asarray(old.get("sample_weight", np.ones(_size(old))))
        expected = _results(_filled(leaf, {**old, "sample_weight": weights}, new))
    else:  # Rows that come twice weigh as much, but count for more.
        twice = _results(_filled(leaf, old, old, new))
        expected = {name: twice[name] for name in found if type(found[name]) is not int}
    _require_results(found, expected, "a scaled state")


def check_a_refused_batch_changes_nothing(template: Accumulator, rows: _Rows) -> None:
    """Columns of unequal length raise ValueError."""
    model = _filled(template, rows)
    for name in rows if len(rows) > 1 else ():
        with suppress(ValueError):
            model.update(**{**rows, name: np.asarray(rows[name])[1:]})
            _require(False, f"a batch whose {name} lacked a row was counted")
    _require_same(model, _filled(template, rows), "after a refused batch, it")


def check_it_nests(template: Accumulator, rows: _Rows) -> None:
    """Within groups and windows, each part gets what an accumulator of its own would."""
    kinds, turns = {layer.kind for layer in template.layers()}, np.arange(_size(rows)) % 2
    expected = [_filled(template, _part(rows, turns == turn)) for turn in (0, 1)]
    if "grouped" not in kinds:
        groups = _filled(Grouped(template), {**rows, "groups": turns})
        for key, part in pickle.loads(pickle.dumps(groups)).items():
            _require_same(part, expected[key], "a group")
            row = {name: column[key] for name, column in groups.table().items()}
            _require(_are_close(expected[key].compute(), row), "the table of groups differs")
    if "window" not in kinds:
        window = _filled(Window(template, size="1h"), {**rows, "timestamp": 3600 * turns})
        for part, wanted in zip(window.panes().values(), expected, strict=True):
            _require_same(part, wanted, "a pane")


def check_threads_lose_nothing(template: Accumulator, rows: _Rows) -> None:
    """Updates and reads from several threads count each row once."""
    model = template.empty()

    def work(start: int) -> None:
        model.update(**_part(rows, slice(start, start + 4)))
        model.to_bytes()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(0, _size(rows), 4)))
    if _can_merge(template):
        _require_same(model, _filled(template, rows), "filled from threads, it")
    _require(model.count == _filled(template, rows).count, "threads lost or doubled rows")


def check_an_interrupt_leaves_whole_batches(template: Accumulator, rows: _Rows) -> None:
    """After an exception at any point, the earlier batches are there, and the last one or not."""
    first, second = _part(rows, slice(0, None, 2)), _part(rows, slice(1, None, 2))
    allowed = _filled(template, first), _filled(template, first, second)

    def interrupted(line: int) -> int:
        model = _filled(template, first)
        with interrupt_at(line) as lines:
            model.update(**second)
            model.count  # noqa: B018 (a read counts the rows that wait)
        saved = model.restored(from_bytes(model.to_bytes()).dump())
        _require_same(saved, allowed[saved.count != allowed[0].count], "after an interrupt, it")
        return lines[0]

    for line in np.linspace(1, interrupted(0), _INTERRUPTS, dtype=int):
        interrupted(line)


CHECKS: tuple[Callable[[Accumulator, _Rows], None], ...] = (
    check_results_are_plain_numbers,
    check_states_never_change,
    check_batches_do_not_matter,
    check_merges_equal_one_stream,
    check_saved_states_are_whole,
    check_copies_are_whole_and_independent,
    check_twins_read_their_own_rows,
    check_scaling_equals_weighting,
    check_a_refused_batch_changes_nothing,
    check_it_nests,
    check_threads_lose_nothing,
    check_an_interrupt_leaves_whole_batches,
)
"""Every check, each a function of an empty accumulator and rows for it."""


def _size(rows: _Rows) -> int:
    return len(next(iter(rows.values())))


def _part(rows: _Rows, which: int | slice | Array) -> _Rows:
    return {name: np.asarray(column)[which] for name, column in rows.items()}


def _filled(template: _Kind, *batches: _Rows) -> _Kind:
    model = template.empty()
    for rows in batches:
        model.update(**rows)
    return model


def _can_merge(template: Accumulator) -> bool:
    with suppress(ValueError):
        template.require_mergeable()
        return True
    return False


def _are_close(expected: Mapping[str, float], found: Mapping[str, float]) -> bool:
    """Equal to rounding or, where both state how far they can be off, within that."""
    if not expected.keys() <= found.keys():
        return False
    for name, value in expected.items():
        slack = sum(np.nan_to_num(side.get(f"{name}_max_error", 0)) for side in (expected, found))
        is_close = math.isclose(value, found[name], rel_tol=1e-9, abs_tol=1e-12 + slack)
        if not (is_close or name.endswith("_max_error") or np.isnan([value, found[name]]).all()):
            return False
    return True


def _require_same(found: Accumulator, expected: Accumulator, what: str) -> None:
    if found != expected:  # sums of floats depend on their order
        _require_results(_results(found), _results(expected), what)


def _results(model: Accumulator) -> dict[str, float]:
    return {**all_results(model), "rows counted": model.count, "rows omitted": model.omitted}


def _require_results(found: Mapping[str, float], expected: Mapping[str, float], what: str) -> None:
    _require(_are_close(expected, found), f"{what} gave {found}, not {expected}")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)
