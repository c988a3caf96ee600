"""What a model has to show beside its sections: curves, scores by class, and its matrix.

This and `breakdown` ask which kind of metrics a model has, so that no output needs to.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._analysis.frozen_model import scores_of
from .._inputs.arrays import Array
from .._metrics.binary import BinaryMetrics
from .._metrics.binary_state import BinaryState
from .._metrics.multiclass import MulticlassMetrics
from .._metrics.paired import PairedMetrics
from .._metrics.per_class import PerClassMetrics
from .._metrics.score_distribution import ScoreDistribution
from ..exceptions import InputError
from .breakdown import Breakdown, joined
from .records import Column, Section

_CHIEF_KEYS: dict[type, tuple[str, ...]] = {
    # Accuracy says little about a binary model, whose positives are often rare.
    BinaryMetrics: (
        *("count", "positives", "roc_auc", "average_precision"),
        *("precision", "recall", "f1"),
    ),
    PerClassMetrics: (
        *("count", "roc_auc", "average_precision"),
        *("accuracy", "precision", "recall", "f1"),
    ),
    PairedMetrics: ("a_count", "a_positives", "a_roc_auc", "b_roc_auc", "a_f1", "b_f1"),
    ScoreDistribution: ("count", "flag_rate", "mean", "p05", "median", "p95"),
}


class LabelledMatrix(NamedTuple):
    """A confusion matrix with truth in rows, and the threshold behind it if there is one."""

    classes: list[str]
    counts: Array
    threshold: float | None

    @property
    def shares(self) -> Array:
        """Each cell's share of its row."""
        return np.asarray(self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1e-300))

    def text(self, row: int, column: int) -> str:
        return format(self.counts[row, column], ",.0f" if self.counts.dtype.kind == "i" else ".4g")


def chief_keys(model: Breakdown, section: Section) -> list[str]:
    """The few results that fit in a table, and those that were asked for."""
    columns = section.columns
    if section.scope == "class":
        return list(columns)
    usual = next((keys for kind, keys in _CHIEF_KEYS.items() if isinstance(model.leaf, kind)), ())
    keys = [key for key in usual if key in columns]
    if not any(columns[key].is_metric for key in keys):
        keys += [key for key, column in columns.items() if column.is_metric or key == "count"]
    return keys + [key for key, c in columns.items() if c.metric in model.rules.asked_for]


def has_curves(single: Breakdown, max_classes: int) -> bool:
    """Whether a model is binary, or kept the scores of few enough classes to draw."""
    if classes := single.classes:
        return "roc_auc" in classes.columns and len(classes) <= max_classes
    return binary_rows(single) is not None


def curves_of(model: Breakdown, *, by_group: bool = False) -> Iterator[tuple[str, BinaryMetrics]]:
    """A named binary accumulator for each model of a pair, each class and each group."""
    for part in model.each_group() if by_group and model.has_groups else [model]:
        for single in part.singles:
            match single.total:
                case BinaryMetrics() as rows:
                    yield single.name, rows
                case PerClassMetrics() as rows:
                    yield from ((joined(single.name, label), rows[label]) for label in rows)
                case rows:
                    raise InputError(f"{type(rows).__name__} has no curves")


def labelled_scores(model: Breakdown) -> tuple[BinaryState, list[str]]:
    """The scores of a model, or of the first of a pair, and the names of their two classes."""
    match model.singles[0].total:
        case BinaryMetrics() as rows:
            return rows.state, ["negatives", "positives"]
        case MulticlassMetrics() as rows if rows.state.top_of_all_rows().has_scores:
            return rows.state.top, ["wrong", "right"]
    raise InputError("by_class needs binary or multiclass metrics with labels and scores")


def binary_rows(single: Breakdown) -> BinaryMetrics | None:
    """The rows of a binary model, which can be set against another's."""
    return single.total if isinstance(single.total, BinaryMetrics) else None


def ranked_rows(single: Breakdown) -> BinaryMetrics | None:
    """The rows of a binary model, if it has scores for both classes."""
    rows = binary_rows(single)
    return None if rows is None or math.isnan(single.built_in_results["roc_auc"]) else rows


def all_scores(model: Breakdown) -> ScoreDistribution | None:
    """Every score of a model, labelled or not. None unless it has rows, most with a score."""
    scores = scores_of((model.scores or model).total)
    return scores if scores.count and scores.scores.has_scores else None


def history_of(model: Breakdown, metric: str) -> list[tuple[Section, Column]]:
    """A metric in each period: from labels if it needs them, and once for each side of a pair."""

    def within(periods: Section | None) -> list[tuple[Section, Column]]:
        if periods is None:
            return []
        return [(periods, column) for column in periods.columns.values() if column.metric == metric]

    return within(model.periods) or within(model.scores.periods if model.scores else None)


def usual_matrix(single: Breakdown, max_classes: int) -> LabelledMatrix | None:
    """The confusion matrix of a single model, if it has one that needs no argument."""
    try:
        return matrix_of(single, None, max_classes)
    except InputError:
        return None


def matrix_of(single: Breakdown, threshold: float | None, max_classes: int) -> LabelledMatrix:
    """The matrix of a single model. A kind that has none raises InputError."""
    match single.total:
        case BinaryMetrics() as rows:
            matrix = rows.confusion_matrix(threshold)
            return LabelledMatrix(["negative", "positive"], np.asarray(matrix), matrix.threshold)
        case MulticlassMetrics() as rows if rows.state.width <= max_classes:
            return LabelledMatrix(
                [*map(str, rows.classes)], np.asarray(rows.confusion_matrix()), None
            )
        case MulticlassMetrics():
            raise InputError(
                f"a plot has room for {max_classes} classes; see class_table() for more"
            )
        case PerClassMetrics():
            raise InputError("each label has its own confusion matrix; pass m[label]")
    raise InputError(f"{type(single.total).__name__} has no confusion matrix")
