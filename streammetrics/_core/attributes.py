"""Hand the attributes that a user's subclass added from one object to its twin."""

from collections.abc import Mapping
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType

_MAY_READ_A_MODEL = {MethodType, FunctionType, partial, dict, list, tuple}


def share_attributes(model: object, twin: object) -> None:
    """As `give_attributes` with all of the model's, but quick enough for a twin for each group."""
    twin.__dict__.update(model.__dict__)
    if isinstance(state := object.__getstate__(model), tuple):
        give_attributes(twin, state[1], model)
    for name, value in model.__dict__.items():
        if type(value) in _MAY_READ_A_MODEL or value is model:
            twin.__dict__[name] = rebound(value, model, twin)


def attributes_of(model: object) -> dict[str, object]:
    """Those in `__dict__`, and those in `__slots__` that are set."""
    state = object.__getstate__(model)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(vars(model))


def give_attributes(model: object, attributes: Mapping[str, object], owner: object) -> None:
    """Set attributes that `owner` had. A function that would read it reads the model instead."""
    for name, value in attributes.items():
        if isinstance(slot := getattr(type(model), name, None), MemberDescriptorType):
            slot.__set__(model, rebound(value, owner, model))
        else:
            vars(model)[name] = rebound(value, owner, model)


def rebound(value: object, old: object, new: object) -> object:
    """A method, partial or closure of `old`, or a list or dict of them, as one of `new`.

    Anything else is returned as it is.
    """
    if value is old:
        return new
    if isinstance(value, MethodType) and value.__self__ is old:
        # A method pickles as an attribute of its object, which a stand-in does not have.
        bind = MethodType if type(new) is type(old) else partial
        return bind(value.__func__, new)
    if isinstance(value, partial):
        parts = [value.func, *value.args]
        func, *arguments = moved = [rebound(part, old, new) for part in parts]
        if callable(func) and _differ(parts, moved):
            return partial(func, *arguments, **value.keywords)
    elif isinstance(value, FunctionType):
        return _with_closure(value, old, new)
    # Only the first item is looked at, so that a large table of data costs a twin nothing.
    elif type(value) is dict and callable(next(iter(value.values()), None)):
        if _differ(parts := [*value.values()], moved := [rebound(p, old, new) for p in parts]):
            return dict(zip(value, moved, strict=True))
    elif (type(value) is list or type(value) is tuple) and value and callable(value[0]):
        moved = [rebound(part, old, new) for part in value]
        return type(value)(moved) if _differ([*value], moved) else value
    return value


def _with_closure(function: FunctionType, old: object, new: object) -> FunctionType:
    cells = function.__closure__ or ()
    is_old = [cell != CellType() and cell.cell_contents is old for cell in cells]
    if not any(is_old):
        return function
    closure = tuple(CellType(new) if hit else cell for cell, hit in zip(cells, is_old, strict=True))
    twin = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, closure
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _differ(first: list[object], second: list[object]) -> bool:
    return any(a is not b for a, b in zip(first, second, strict=True))
