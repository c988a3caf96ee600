"""What a state's scores stand for, and so which metrics it can answer."""

import math
from typing import Literal, NamedTuple

from .._inputs import options
from .._inputs.arrays import Array, brief
from ..exceptions import InputError, Option

Need = Literal["default threshold", "scores", "probabilities"]


def are_probabilities(rows: int | Array, out_of_range: int | Array) -> bool | Array:
    """Whether so few rows are out of range that they are strays: 1%, or one of ten or more."""
    return (100 * out_of_range <= rows) | ((out_of_range == 1) & (rows >= 10))


def has_scores(scored: float | Array, unscored: float | Array) -> bool | Array:
    """Whether the rows with scores weigh enough to speak for all: at least half."""
    return scored >= unscored


class Scoring(NamedTuple):
    """The options that measures depend on, and how the rows differ from what their bins show."""

    thresholds: tuple[float, ...] | None
    from_logits: bool
    has_scores: bool | Array = True
    # Bins count a row with a soft label twice, and may leave out those with a predicted label.
    extra_rows: int | Array = 0  # how many more rows the bins have
    extra_strays: int | Array = 0  # those out of range that are repeats, or predicted labels
    unscored: Array | None = None  # the weight that the bins leave out, by class and state

    def threshold(self, given: float | None = None) -> float:
        """The threshold given, or else the default, whether or not the rows offer one."""
        if given is None:
            return options.default_threshold(self.thresholds or None, self.from_logits)
        try:
            if math.isnan(given):
                raise InputError(Option("threshold"), " is NaN; pass a number")
        except TypeError:
            fault = f" must be one number, not {brief(given)}"
            raise InputError(Option("threshold"), fault) from None
        return float(given)

    def out_of_range(self, count: int | Array) -> int | Array:
        """Logits have no range to be out of."""
        return (count - self.extra_strays) * (not self.from_logits)

    def offers(self, need: Need, are_probabilities: bool | Array) -> bool | Array:
        has_scale = self.from_logits or are_probabilities
        if need == "default threshold":
            has_default = has_scale if self.thresholds is None else bool(self.thresholds)
            return has_default | (self.has_scores ^ True)
        return self.has_scores & (need == "scores" or has_scale)

    def require(self, need: Need, name: str, rows: int, out_of_range: int) -> None:
        """Refuse to give `name` unless the rows of one state offer what it needs."""
        if self.offers(need, are_probabilities(rows, out_of_range)):
            return
        if not self.has_scores:
            raise InputError(
                f"{name} needs scores, but most rows came as predicted labels, which give only "
                "count metrics such as f1, with no choice of threshold; pass y_score in place of "
                "y_pred"
            )
        cause = f"{out_of_range:,} of {rows:,} scores are outside [0, 1]"
        if need == "probabilities":
            raise InputError(
                f"{name} needs probabilities, but {cause}; if they are logits, use ",
                Option("from_logits", True),
            )
        if self.thresholds is not None:
            raise InputError(
                "this accumulator has no default threshold; pass a ", Option("threshold")
            )
        raise InputError(
            f"the default threshold of 0.5 is for probabilities, but {cause}; for logits use ",
            Option("from_logits", True),
            ", and otherwise give the metric a threshold, or declare one with ",
            Option("thresholds"),
        )
