"""What counts as worse, and what errors cost."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from .._measures.catalog import METRICS
from .estimates import Shift


class Costs(TypedDict, total=False):
    """What each outcome of a prediction costs."""

    fp_cost: float
    fn_cost: float
    tp_cost: float
    tn_cost: float


class Criteria(Costs, total=False):
    """The arguments of `verdict`, with `watch` for its `metrics`."""

    watch: Sequence[str] | None
    tolerance: float | None
    drift_tolerance: float
    false_alarm: float
    shift: Shift


def costs_of(metric: str, costs: Mapping[str, object]) -> dict[str, Any]:
    """Those of the costs that are arguments of a metric."""
    own = METRICS[metric].arguments if metric in METRICS else ()
    return {name: cost for name, cost in costs.items() if name in own}


def judgeable(names: Iterable[str]) -> list[str]:
    """Those of the names that are metrics which can get worse."""
    entries = ((name, METRICS[name]) for name in names if name in METRICS)
    return [name for name, entry in entries if entry.direction or entry.ideal is not None]
