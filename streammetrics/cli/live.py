"""From the options of `monitor` to its window and join."""

import streammetrics as sm

from .._analysis.frozen_model import Source
from .._inputs import periods, times
from .._inputs.periods import Length
from .options import LiveOptions
from .settings import Settings, given

_HOUR = 3600 * times.SECOND
_STEPS = [minutes * 60 * times.SECOND for minutes in (1440, 360, 120, 60, 30, 15, 10, 5)]
_STEPS_KEPT_OF_A_BACKFILL = 1000


def live_model(settings: Settings, live: LiveOptions, period: str | None = None) -> Source:
    """A sliding window, behind a join if labels come later.

    Given the `period` of a backfill, the defaults keep its periods apart.
    """
    if bool(settings.id) != bool(live.max_wait):
        raise ValueError("--id and --max-wait go together")
    if not live.max_wait and live.default_label is not None:
        raise ValueError("--default-label needs --id and --max-wait")
    wait = times.duration(live.max_wait, "--max-wait") if live.max_wait else 0
    # Under a default label the window ends where the wait does, so it need not span the wait.
    size, step = _lengths(live, wait if live.default_label is None else 0, period)
    kept = max(size.micros + wait, _STEPS_KEPT_OF_A_BACKFILL * step.micros if period else 0)
    window = sm.Window(
        settings.accumulator(),
        size=str(size),
        step=str(step),
        keep=live.keep or times.duration_text(min(kept, times.LONGEST)),
        time_zone=settings.time_zone,
    )
    if not live.max_wait:
        return window
    return sm.LabelJoin(
        window,
        max_wait=live.max_wait,
        default_label=settings.declared(live.default_label),
        **given(max_held=live.max_held),
    )


def _lengths(live: LiveOptions, wait: int, period: str | None) -> tuple[Length, Length]:
    """The size and step of a window whose rows may wait so long for their labels."""
    if live.window:
        size = periods.length(live.window, "--window")
        if size.micros < wait:
            raise ValueError(
                "--window is shorter than --max-wait, so a row would leave it before a slow "
                "label came; lengthen it, leave it out, or pass --default-label"
            )
        parts = next(parts for parts in (12, 10, 1) if size.micros % parts == 0)
        step = Length(periods.MONTH, "mo") if size.unit == "mo" else Length(size.micros // parts)
    else:
        size = Length(max(2 * wait, _HOUR))  # So half of it has had time to get its labels.
        step = Length(next(length for length in _STEPS if 12 * length <= size.micros))
    if live.step:
        step = periods.length(live.step, "--step")
    elif period and (saved := periods.length(period, "--every")).micros > step.micros:
        step = step if live.window and size.micros % saved.micros else saved
    if not live.window:
        size = step._replace(micros=-(-size.micros // step.micros) * step.micros)
    return size, step
