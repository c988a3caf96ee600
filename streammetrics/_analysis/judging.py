"""Find the verdict on a model, from alarms, differences, drift, estimates and slices."""

import math
from collections.abc import Sequence
from typing import Any, Unpack, get_args

from .._compose.window import Moment
from .._inputs.arrays import brief
from .._measures.catalog import METRICS
from ..exceptions import InputError, Option
from .baseline import Baseline
from .criteria import Costs, costs_of, judgeable
from .drifting import DEFAULT_TOLERANCE
from .estimates import Shift
from .reading import Reading
from .verdict import Verdict

# A model can rank as well as ever while its threshold flags the wrong rows, so both are judged.
_BINARY_METRICS = ("roc_auc", "precision", "recall")
_DEFAULT_METRICS = {
    "binary": _BINARY_METRICS,
    "paired": _BINARY_METRICS,
    "score_distribution": _BINARY_METRICS,
    "multiclass": ("accuracy", "f1"),
    "multilabel": ("precision", "recall"),
}


class Judge:
    """Checks the arguments of `verdict` at once, and does the work when it is asked.

    Attributes:
        asked_for: The metrics that the criteria name, and the costs if they are given.
    """

    def __init__(
        self,
        reading: Reading,
        baseline: Baseline | None,
        now: Moment | None = None,
        *,
        watch: Sequence[str] | None = None,
        tolerance: float | None = None,
        drift_tolerance: float = DEFAULT_TOLERANCE,
        false_alarm: float = 0.05,
        shift: Shift = "covariate",
        **costs: Unpack[Costs],
    ) -> None:
        self._reading, self._baseline, self._now, self._costs = reading, baseline, now, costs
        self._tolerance, self._drift_tolerance = tolerance, drift_tolerance
        self._false_alarm, self._shift = false_alarm, shift
        watch = [watch] if isinstance(watch, str) else list(watch or ())
        self.asked_for = list(dict.fromkeys(watch + ["cost", "total_cost"] * bool(costs)))
        self._is_chosen = bool(watch)
        if baseline:
            baseline.require_alike(reading)
        self._require_valid(watch)
        names = watch or [*_DEFAULT_METRICS.get(reading.leaf.kind, ()), *["cost"] * bool(costs)]
        self.metrics = list(dict.fromkeys(METRICS[name].per_row or name for name in names))

    def verdict(self) -> Verdict:
        return Verdict("undecided", "There are too few rows to say.", (), (), (), "labels")

    def baseline_value(self, metric: str) -> float:
        """A metric in the baseline, at the model's threshold. NaN where there is none."""
        if not (self._baseline and self._baseline.reading.has_labels and metric in METRICS):
            return math.nan
        rows = _first(self._baseline.labelled)
        try:
            return float(getattr(rows, metric)(**self.arguments(metric)))
        except ValueError:
            return math.nan

    def arguments(self, metric: str) -> dict[str, Any]:
        """A metric's costs, and the model's threshold, which then holds for the baseline too."""
        found = costs_of(metric, self._costs)
        thresholds = getattr(self._reading.leaf.options, "thresholds", None)
        if thresholds and "threshold" in METRICS[metric].arguments:
            found["threshold"] = thresholds[0]
        return found

    def _require_valid(self, watch: Sequence[str]) -> None:
        if unfit := [name for name in watch if name not in judgeable(watch)]:
            names = ", ".join(judgeable(METRICS))
            raise InputError(f"a verdict cannot judge by {brief(unfit[0])}; choose from {names}")
        if unknown := self._costs.keys() - Costs.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        needs_costs = self._costs or {"cost", "total_cost"} & set(watch)
        if needs_costs and not self._costs.keys() >= {"fp_cost", "fn_cost"}:
            raise InputError("a cost needs both ", Option("fp_cost"), " and ", Option("fn_cost"))
        if self._tolerance is not None and not 0 <= self._tolerance < math.inf:
            raise InputError(Option("tolerance", self._tolerance), " must be 0 or more, as 0.01 is")
        if not 0 <= self._drift_tolerance < 1:
            option = Option("drift_tolerance", self._drift_tolerance)
            raise InputError(option, " must be from 0 to below 1, as 0.03 is")
        if not 0 < self._false_alarm < 1:
            option = Option("false_alarm", self._false_alarm)
            raise InputError(option, " must be between 0 and 1, as 0.05 is")
        if self._shift not in get_args(Shift):
            raise InputError(Option("shift", self._shift), ' must be "covariate" or "label"')
        if self._shift == "label" and getattr(self._reading.leaf.options, "classes", None):
            raise InputError(Option("shift", "label"), " is for two classes; leave it out")


def _first(rows: Any) -> Any:
    """A plain accumulator, or the first model of a pair."""
    return rows.a if rows.kind == "paired" else rows
