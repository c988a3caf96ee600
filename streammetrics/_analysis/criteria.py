"""What counts as worse, and what errors cost."""

from collections.abc import Iterable, Sequence
from typing import TypedDict, Unpack, cast, get_args

import numpy as np

from .._compose.unlabelled import has_one_score
from .._core.accumulator import Accumulator
from .._inputs.arrays import brief
from .._measures.catalog import METRICS, ResultName
from .._metrics.multilabel import MultilabelMetrics
from ..exceptions import InputError, Option
from .alarms.alarms import default_tolerance
from .drifting import DEFAULT_TOLERANCE
from .estimates import Shift
from .references import require_tolerance


class Costs(TypedDict, total=False):
    """What each outcome of a prediction costs."""

    fp_cost: float
    fn_cost: float
    tp_cost: float
    tn_cost: float


# The metrics that need arguments, and none but costs.
COSTS = tuple(
    name
    for name, metric in METRICS.items()
    if metric.needs_arguments and metric.arguments.keys() <= {*Costs.__annotations__, "threshold"}
)


class Criteria(Costs, total=False):
    """The arguments of `verdict`, with `watch` for its `metrics`."""

    watch: Sequence[ResultName] | None
    tolerance: float | None
    drift_tolerance: float
    false_alarm: float
    shift: Shift


class Rules:
    """Criteria that are checked, and completed for one kind of accumulator.

    Attributes:
        metrics: Those that are judged. A total stands for its mean, as it grows with the rows.
        are_chosen: Whether the criteria name them.
        asked_for: The metrics that the criteria name, and the costs if they are given.
    """

    def __init__(
        self,
        leaf: Accumulator,
        *,
        watch: Sequence[ResultName] | None = None,
        tolerance: float | None = None,
        drift_tolerance: float = DEFAULT_TOLERANCE,
        false_alarm: float = 0.05,
        shift: Shift = "covariate",
        **costs: Unpack[Costs],
    ) -> None:
        watch = [watch] if isinstance(watch, str) else list(watch or ())
        if unknown := costs.keys() - Costs.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if unfit := [name for name in watch if not judgeable([name])]:
            names = ", ".join(judgeable(METRICS))
            raise InputError(f"a verdict cannot judge by {brief(unfit[0])}; choose from {names}")
        if (costs or set(watch) & {*COSTS}) and not costs.keys() >= {"fp_cost", "fn_cost"}:
            raise InputError("a cost needs both ", Option("fp_cost"), " and ", Option("fn_cost"))
        require_tolerance(0 if tolerance is None else tolerance)
        require_tolerance(drift_tolerance, "drift_tolerance", is_drift=True)
        for name, value, is_valid, rule in (
            ("false_alarm", false_alarm, 0 < false_alarm < 1, "between 0 and 1, such as 0.05"),
            ("shift", shift, shift in get_args(Shift), '"covariate" or "label"'),
            *(
                (name, cost, np.isfinite(cast(float, cost)), "a finite number")
                for name, cost in costs.items()
            ),
        ):
            if not is_valid:
                raise InputError(Option(name), f" must be {rule}, not {brief(value)}")
        if shift == "label" and getattr(leaf.options, "classes", None):
            raise InputError(Option("shift", "label"), " is for two classes; leave it out")
        self.chosen_tolerance, self.drift_tolerance = tolerance, drift_tolerance
        self.false_alarm, self.shift, self._costs = false_alarm, shift, costs
        self.are_chosen = bool(watch)
        self.asked_for = list(dict.fromkeys([*watch, *COSTS * bool(costs)]))
        watch = watch or [*_default_metrics(leaf), *["cost"] * bool(costs)]
        self.metrics = list(dict.fromkeys(METRICS[name].per_row or name for name in watch))

    def tolerance(self, metric: str) -> float:
        """How much worse a metric may get."""
        return default_tolerance(metric) if self.chosen_tolerance is None else self.chosen_tolerance

    def costs(self, metric: str) -> Costs:
        """Those of the costs that are arguments of a metric."""
        own = METRICS[metric].arguments if metric in METRICS else ()
        return cast(Costs, {name: cost for name, cost in self._costs.items() if name in own})


def judgeable(names: Iterable[str]) -> list[str]:
    """Those of the names that are metrics which can get worse."""
    entries = ((name, METRICS[name]) for name in names if name in METRICS)
    usable = (
        (name, entry) for name, entry in entries if name in COSTS or not entry.needs_arguments
    )
    return [name for name, entry in usable if entry.can_worsen]


def _default_metrics(leaf: Accumulator) -> tuple[str, ...]:
    """A model can rank as well as ever while its threshold flags the wrong rows, so both count."""
    if has_one_score(leaf):
        has_classes = getattr(leaf.options, "classes", None)
        return ("accuracy", "f1") if has_classes else ("roc_auc", "precision", "recall")
    return ("precision", "recall") if isinstance(leaf, MultilabelMetrics) else ()
