"""The library's options and refusals, in the terms of the command line."""

from .._files.terminal import for_terminal
from ..exceptions import InputError, Option

_MAX_LISTED = 20
_AS_IN_PYTHON = (
    "baseline classes default_label drift_tolerance false_alarm fn_cost fp_cost keep max_groups "
    "max_held max_series max_wait metric neg_label pos_label prefix shift step threshold time_zone "
    "tn_cost tolerance tp_cost"
)
FLAGS = {name: f"--{name.replace('_', '-')}" for name in _AS_IN_PYTHON.split()} | {
    "from_logits": "--logits",
    "key_name": "--by",
    "nan_policy": "--missing",
    "size": "--window",
    "thresholds": "--threshold",
    "watch": "--metric",
}


def flag(option: str, value: object = None) -> str:
    """The flag that sets one of the library's options, with its value if it takes one.

    An option that no flag sets is written as in Python.
    """
    if (name := FLAGS.get(option)) is None:
        return str(Option(option, value))
    if value is False:
        return f"no {name}"
    return name if value is None or value is True else f"{name} {_typed(value)}"


def change(option: str, old: object, new: object) -> str:
    """An option whose value has changed, as in "--window 1h to 2h"."""
    return f"{flag(option)} {_typed(old)} to {_typed(new)}"


def _typed(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value[:_MAX_LISTED])) + ", ..." * (len(value) > _MAX_LISTED)
    return "unset" if value is None else str(value)


def reason(error: Exception) -> str:
    """One line that says why a command failed."""
    if isinstance(error, InputError):
        return for_terminal(error.describe(lambda p: flag(*p) if isinstance(p, Option) else str(p)))
    if isinstance(error, OSError) and error.filename and error.strerror:
        return for_terminal(f"{error.filename}: {error.strerror}")
    return for_terminal(str(error))
