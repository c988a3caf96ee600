"""Two binary models side by side: which is better, and whether that could be chance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .._analysis.comparison import Comparison, compare
from .._analysis.difference import Difference, plain_difference
from .._analysis.wording import interval_text, number_text
from .._kernels.threads import cached
from .._measures.catalog import title
from .._measures.paired_test import PairedTest
from .._metrics.uncertainty import is_quick
from ..exceptions import InputError
from .breakdown import Breakdown
from .text import TextTable
from .views import binary_rows

_DOMINANCE = {
    "a": "{a} is on or above {b} everywhere",
    "b": "{b} is on or above {a} everywhere",
    "equal": "the two are the same",
    "crossing": "they cross, so the better model depends on the threshold",
    "undecided": "somewhere they are too close to tell apart",
}


@dataclass(frozen=True)
class HeadToHead:
    """Two binary models side by side.

    Attributes:
        test: The paired test, if they scored the same rows.
        is_anytime: Whether that test allows for repeated looks.
    """

    first: Breakdown
    second: Breakdown
    comparison: Comparison
    test: PairedTest | None
    is_anytime: bool

    @cached
    def differences(self) -> dict[str, Difference]:
        """The test of each headline metric that has a quick one, as of separate samples."""
        names = [n for n, gap in self.comparison.differences.items() if not math.isnan(gap)]
        a, b = self.first.total, self.second.total
        return {name: plain_difference(a, b, name) for name in names if is_quick(name)}


def head_to_head_of(models: Sequence[Breakdown]) -> HeadToHead | None:
    """None unless they are a pair, or two binary models with scores."""
    singles = [single for model in models for single in model.singles]
    if len(singles) != 2:
        return None
    a, b = singles
    if (first := binary_rows(a)) is None or (second := binary_rows(b)) is None:
        return None
    try:
        found = compare(first, second)
    except InputError:  # Predicted labels have no curves to compare.
        return None
    return HeadToHead(a, b, found, models[0].paired_test, models[0].is_watched)


def not_comparable(models: Sequence[Breakdown]) -> list[str]:
    """The names of the models to blame if they cannot be compared."""
    return [m.name for m in models if binary_rows(m) is None] or [m.name for m in models]


def comparison_sentences(both: HeadToHead) -> list[str]:
    """Sentences on which of two binary models is better. The first is the answer."""
    first, second, found = both.first.name, both.second.name, both.comparison
    gap = found.differences["roc_auc"]
    if math.isnan(gap):
        return ["There is no verdict: ROC AUC needs both positive and negative rows."]
    leader = f"{first if gap > 0 else second} has the higher ROC AUC, by {number_text(abs(gap))}."
    if found.better in ("equal", "undecided"):
        leader = f"{first} and {second} cannot be told apart by ROC AUC."
    evidence = "There are too few rows to test that."
    test = both.test or both.differences["roc_auc"]
    if not math.isnan(p := test.p_value):
        weight = "That is unlikely to be chance" if p < 0.05 else "A gap this size could be chance"
        method = "DeLong's paired test" if both.test else "a test for separate samples"
        if both.test and both.is_anytime:
            method = "a paired test that allows for repeated looks"
        evidence = (
            f"{weight}: {_p_text(p)} by {method}, "
            f"with a standard error of {number_text(test.standard_error)}."
        )
    curves = {"ROC": found.roc_dominance, "Precision-recall": found.pr_dominance}
    shapes = (f"{c} curves: {_DOMINANCE[d].format(a=first, b=second)}." for c, d in curves.items())
    return [leader, evidence, *shapes]


def comparison_table(both: HeadToHead) -> TextTable:
    """The headline metrics of two models that scored separate rows, and their differences."""
    first, second = both.first.overall.results(), both.second.overall.results()
    body = [["Rows", number_text(first["count"]), number_text(second["count"]), "", "", ""]]
    for key, gap in both.comparison.differences.items():
        test, noise = both.differences.get(key), ["", ""]
        if test and not math.isnan(test.p_value):
            noise = [interval_text(test.lower, test.upper), _p_text(test.p_value)]
        body.append([title(key), *map(number_text, (first[key], second[key], gap)), *noise])
    names = both.first.name, both.second.name
    return TextTable("", ["Metric", *names, "Difference", "95% interval", "Test"], body)


def _p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}"
