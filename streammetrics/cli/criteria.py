"""The options that say what counts as worse and what errors cost, declared once."""

import enum
from dataclasses import dataclass
from typing import Annotated

from .option_sets import in_panel, with_options


class Shift(enum.StrEnum):
    covariate = "covariate"
    label = "label"


_shared = in_panel("What is judged")


@dataclass(frozen=True, kw_only=True)
class CriteriaOptions:
    """The fields of `Criteria`. None leaves one at the library's default."""

    watch: Annotated[
        list[str] | None,
        _shared("NAME", "Judge by this metric. Repeat it for several.", "--metric"),
    ] = None
    tolerance: Annotated[
        float | None, _shared("T", "How much worse a metric may get; by default 0.01.")
    ] = None
    drift_tolerance: Annotated[
        float | None, _shared("T", "The KS distance that scores may move; by default 0.03.")
    ] = None
    false_alarm: Annotated[
        float | None, _shared("P", "The chance of any false alarm; by default 0.05.")
    ] = None
    shift: Annotated[
        Shift | None, _shared(None, "With label, estimates allow for a new share of positives.")
    ] = None
    fp_cost: Annotated[
        float | None, _shared("C", "What a false positive costs. It adds cost and total_cost.")
    ] = None
    fn_cost: Annotated[float | None, _shared("C", "What a false negative costs.")] = None
    tp_cost: Annotated[float | None, _shared("C", "What a true positive costs.")] = None
    tn_cost: Annotated[float | None, _shared("C", "What a true negative costs.")] = None


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


judging_command = with_options(CriteriaOptions, "criteria", _given)
