"""From the options of `monitor` to its window and join."""

from dataclasses import dataclass

import streammetrics as sm

from .._analysis.reading import Source
from .._inputs import periods, times
from .._inputs.periods import Length
from .settings import Settings, given

_HOUR = 3600 * times.SECOND
_STEPS = [minutes * 60 * times.SECOND for minutes in (1440, 360, 120, 60, 30, 15, 10, 5)]
_STEPS_KEPT_OF_A_BACKFILL = 1000


@dataclass(frozen=True, kw_only=True)
class LiveOptions:
    """The options of these names."""

    window: str | None = None
    step: str | None = None
    keep: str | None = None
    max_wait: str | None = None
    default_label: str | None = None
    max_held: int | None = None

    def model(self, settings: Settings, period: str | None = None) -> Source:
        """A sliding window, behind a join if labels come later.

        Given the `period` of a backfill, the defaults keep its periods apart.
        """
        if bool(settings.id) != bool(self.max_wait):
            raise ValueError("--id and --max-wait go together")
        if not self.max_wait and self.default_label is not None:
            raise ValueError("--default-label needs --id and --max-wait")
        wait = times.duration(self.max_wait, "--max-wait") if self.max_wait else 0
        # Under a default label the window ends where the wait does, so it need not span the wait.
        size, step = self._lengths(wait if self.default_label is None else 0, period)
        kept = max(size.micros + wait, _STEPS_KEPT_OF_A_BACKFILL * step.micros if period else 0)
        window = sm.Window(
            settings.accumulator(),
            size=str(size),
            step=str(step),
            keep=self.keep or times.duration_text(min(kept, times.LONGEST)),
            time_zone=settings.time_zone,
        )
        if not self.max_wait:
            return window
        default = self.default_label
        return sm.LabelJoin(
            window,
            max_wait=self.max_wait,
            default_label=None if default is None else settings.schema.label.declare(default),
            **given(max_held=self.max_held),
        )

    def _lengths(self, wait: int, period: str | None) -> tuple[Length, Length]:
        """The size and step of a window whose rows may wait so long for their labels."""
        if self.window:
            size = periods.length(self.window, "--window")
            if size.micros < wait:
                raise ValueError(
                    "--window is shorter than --max-wait, so a row would leave it before a slow "
                    "label came; lengthen it, leave it out, or pass --default-label"
                )
            parts = next(parts for parts in (12, 10, 1) if size.micros % parts == 0)
            step = (
                Length(periods.MONTH, "mo") if size.unit == "mo" else Length(size.micros // parts)
            )
        else:
            size = Length(max(2 * wait, _HOUR))  # So half of it has had time to get its labels.
            step = Length(next(length for length in _STEPS if 12 * length <= size.micros))
        if self.step:
            step = periods.length(self.step, "--step")
        elif period and (saved := periods.length(period, "--every")).micros > step.micros:
            step = step if self.window and size.micros % saved.micros else saved
        if not self.window:
            size = step._replace(micros=-(-size.micros // step.micros) * step.micros)
        return size, step
