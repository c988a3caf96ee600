"""The answer to the on-call questions: is the model worse, since when, and where."""

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypedDict

from .._inputs.keys import Key
from .._measures.catalog import METRICS
from .estimates import Shift

Status = Literal["healthy", "recovered", "worse", "drifted", "undecided"]
Basis = Literal["labels", "estimate", "scores"]
Start: TypeAlias = dt.datetime | int  # of a pane: a time, or the number of a row


class Costs(TypedDict, total=False):
    """What each outcome of a binary prediction costs."""

    fp_cost: float
    fn_cost: float
    tp_cost: float
    tn_cost: float


class Criteria(Costs, total=False):
    """What counts as worse. These are the arguments of `verdict`, with `watch` for `metrics`."""

    watch: Sequence[str] | None
    tolerance: float
    drift_tolerance: float
    false_alarm: float
    shift: Shift


@dataclass(frozen=True)
class Finding:
    """One thing that got worse or moved, beyond the tolerance and beyond noise."""

    metric: str
    basis: Basis
    value: float
    baseline: float
    slice: dict[str, Key]
    start: Start | None
    raised: Start | None
    end: Start | None
    side: str
    text: str

    @property
    def lasts(self) -> bool:
        return self.end is None


@dataclass(frozen=True)
class Verdict:
    """Whether a model is healthy, and if not, what changed, since when and where."""

    status: Status
    headline: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    metrics: tuple[str, ...]
    basis: Basis

    @property
    def is_healthy(self) -> bool:
        return self.status in ("healthy", "recovered")

    @property
    def label(self) -> str:
        return self.status.capitalize()


def judgeable(names: Iterable[str]) -> list[str]:
    """Those of the names that are metrics with a worse and a better direction."""
    return [name for name in names if name in METRICS and METRICS[name].direction]
