"""A window's lengths: how they are checked, spelt, and turned into a layout of panes."""

import datetime as dt
import numbers
from dataclasses import dataclass
from typing import Generic

import numpy as np

from .._core.state import Options
from .._inputs import options, periods, times
from ..exceptions import InputError, Option
from .clock import PaneLayout
from .wrapper import Part, Template

Length = str | dt.timedelta | int

_DEFAULT_STEPS_KEPT = 1000


@dataclass(frozen=True, repr=False)
class WindowOptions(Options, Generic[Template]):
    """The arguments of `Window`, with each duration as its plainest text."""

    ADJUSTABLE = ("size", "step", "keep", "time_zone")

    template: Template
    size: str | int
    step: str | int
    keep: str | int
    time_zone: str | None = None


def configure(
    template: Part,
    size: Length,
    step: Length | None,
    keep: Length | None,
    time_zone: str | dt.tzinfo | None,
) -> tuple[WindowOptions[Part], PaneLayout]:
    by_rows = isinstance(size, numbers.Integral) and not isinstance(size, np.timedelta64)
    if by_rows and time_zone is not None:
        raise InputError(Option("time_zone"), " needs a duration as size, not a number of rows")
    whole = read_length(size, "size", by_rows)
    pane = whole if step is None else read_length(step, "step", by_rows)
    if whole.micros % pane.micros or (whole.unit == "mo") != (pane.unit == "mo"):
        raise InputError(
            Option("size", size), " must be a whole number of steps, but ", Option("step", step)
        )
    kept = _default_keep(whole, pane) if keep is None else read_length(keep, "keep", by_rows)
    if kept.micros < whole.micros:
        raise InputError(Option("keep", keep), " must be at least ", Option("size", size))
    zone = periods.zone(time_zone, "time_zone")
    steps_a_window, steps_kept = whole.micros // pane.micros, -(-kept.micros // pane.micros)
    layout = PaneLayout(periods.steps_of(pane, zone), steps_a_window, steps_kept, by_rows)

    # Only a step's weeks differ from seven days, and equal windows must have equal options.
    whole = whole._replace(unit=pane.unit)
    kept = kept._replace(unit="") if kept.unit == "w" else kept
    size, step, keep = (n.micros if by_rows else str(n) for n in (whole, pane, kept))
    return WindowOptions(template, size, step, keep, None if zone is dt.UTC else str(zone)), layout


def read_length(value: Length, name: str, by_rows: bool) -> periods.Length:
    if by_rows:
        rows = options.whole_number(value, f"{name}, in a window by rows,", 1, times.LONGEST)
        return periods.Length(rows)
    return periods.length(value, name)


def _default_keep(size: periods.Length, step: periods.Length) -> periods.Length:
    longest = times.LONGEST - (times.LONGEST % step.micros if step.unit else 0)
    return step._replace(micros=max(min(_DEFAULT_STEPS_KEPT * step.micros, longest), size.micros))
