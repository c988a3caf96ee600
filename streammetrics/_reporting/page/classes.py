"""The sections on each class, and the curves and confusion matrices."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..._analysis.wording import percent
from .. import plots, text
from ..breakdown import Breakdown, joined
from ..charts import cut_short
from ..tables import class_table
from ..views import LabelledMatrix, curves_of, has_curves, usual_matrix
from .blocks import Figure, Listing, MatrixFigure

MAX_LISTED, _MAX_CLASSES, _MAX_CONFUSIONS = 20, 2000, 20
_ROC = "Nearer the top left is better."
_PRECISION = "Finding more costs precision. The dot is where the two are equal."
_CALIBRATION = "On the diagonal, a score of 0.8 comes true 80% of the time."
_CURVES = {  # by the metric that a model must have
    "roc_auc": ("ROC curve", _ROC, plots.roc_chart),
    "average_precision": ("Precision and recall", _PRECISION, plots.precision_recall_chart),
    "calibration_error": ("Calibration", _CALIBRATION, plots.calibration_chart),
}


def class_tables(model: Breakdown) -> Iterator[Listing]:
    """Where a confusion matrix would be too large, its most common mistakes stand in for it."""
    if not (model.classes and model.total.count):
        return
    yield Listing(class_table(model, model.classes, MAX_LISTED))
    matrix = usual_matrix(model, _MAX_CLASSES) if len(model.classes) > MAX_LISTED else None
    if matrix and (body := _mistakes(matrix)):
        header = ["Actual class", "Predicted as", "Rows", "Share of the class"]
        yield Listing(text.TextTable(joined(model.name, "Most common mistakes"), header, body))


def _mistakes(matrix: LabelledMatrix) -> list[list[str]]:
    names, shares = [cut_short(name, 60) for name in matrix.classes], matrix.shares
    rows, columns = np.nonzero(matrix.counts * ~np.eye(len(names), dtype=bool))
    most = np.argsort(-matrix.counts[rows, columns], kind="stable")[:_MAX_CONFUSIONS]
    return [
        [names[row], names[column], matrix.text(row, column), percent(shares[row, column])]
        for row, column in zip(rows[most], columns[most], strict=True)
    ]


def curve_figures(singles: Sequence[Breakdown]) -> Iterator[Figure]:
    drawn = (single for single in singles if has_curves(single, plots.MAX_CURVES))
    found = [curve for single in drawn for curve in curves_of(single)]
    measured = [(name, rows, rows.compute_all()) for name, rows in found[: plots.MAX_CURVES]]
    for metric, (heading, caption, chart) in _CURVES.items():
        curves = [
            (name, rows)
            for name, rows, results in measured
            if not math.isnan(results.get(metric, math.nan))
        ]
        if curves:
            yield Figure(heading, caption, chart(curves), is_square=True)


def confusion_matrices(singles: Sequence[Breakdown]) -> Iterator[MatrixFigure]:
    for single in singles:
        if matrix := usual_matrix(single, MAX_LISTED):
            at = "" if matrix.threshold is None else f"At the threshold {matrix.threshold:g}. "
            caption = f"{at}A cell's shade is its share of the row."
            yield MatrixFigure(joined(single.name, "Confusion matrix"), caption, matrix)
