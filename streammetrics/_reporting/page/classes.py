"""The sections on each class, and the curves and confusion matrices."""

import math
from collections.abc import Mapping

import numpy as np

from .. import plots, text
from ..breakdown import Breakdown, joined
from ..charts import cut_short
from ..snapshot import Snapshot
from ..tables import class_table
from ..views import Matrix, curves_of, has_matrix, matrix_of
from .blocks import Figure, Listing, MatrixFigure, Panel, percent

MAX_LISTED, _MAX_CLASSES, _MAX_CONFUSIONS = 20, 2000, 20
_CURVES = (
    ("ROC curve", "Nearer the top left is better.", plots.roc_chart, "roc_auc"),
    (
        "Precision and recall",
        "Finding more costs precision. The dot is where the two are equal.",
        plots.precision_recall_chart,
        "average_precision",
    ),
    (
        "Calibration",
        "On the diagonal, a score of 0.8 comes true 80% of the time.",
        plots.calibration_chart,
        "calibration_error",
    ),
)


def classes_panel(model: Breakdown) -> Panel:
    if not model.classes or not model.total.count:
        return Panel("classes", "Classes")
    tables = [Listing(class_table(model, model.classes, MAX_LISTED))]
    if has_matrix(model, _MAX_CLASSES) and not has_matrix(model, MAX_LISTED):
        matrix = matrix_of(model, None, _MAX_CLASSES)
        if body := _mistakes(matrix):
            header = ["Actual class", "Predicted as", "Rows", "Share of the class"]
            heading = joined(model.name, "Most common mistakes")
            tables.append(Listing(text.Table(heading, header, body)))
    return Panel("classes", "Classes", tables=tables)


def _mistakes(matrix: Matrix) -> list[list[str]]:
    names, shares = [cut_short(name, 60) for name in matrix.classes], matrix.shares
    rows, columns = np.nonzero(matrix.counts * ~np.eye(len(names), dtype=bool))
    most = np.argsort(-matrix.counts[rows, columns], kind="stable")[:_MAX_CONFUSIONS]
    return [
        [names[row], names[column], matrix.text(row, column), percent(shares[row, column])]
        for row, column in zip(rows[most], columns[most], strict=True)
    ]


def curves_panel(results: Snapshot) -> Panel:
    singles = [single for single in results.singles if single.total.count]
    found = [pair for single in singles if _has_curves(single) for pair in curves_of(single)]
    candidates = [(pair, _defined(pair[1].compute_all())) for pair in found[: plots.MAX_CURVES]]
    figures = []
    for heading, caption, chart, needed in _CURVES:
        if curves := [pair for pair, known in candidates if needed in known]:
            figures.append(Figure(heading, caption, chart(curves), is_square=True))
    matrices = []
    for single in singles:
        if has_matrix(single, MAX_LISTED):
            matrix = matrix_of(single, None, MAX_LISTED)
            at = "" if matrix.threshold is None else f"At the threshold {matrix.threshold:g}. "
            caption = f"{at}A cell's shade is its share of the row."
            matrices.append(MatrixFigure(joined(single.name, "Confusion matrix"), caption, matrix))
    return Panel("curves", "Curves" if figures else "Mistakes", figures=figures, matrices=matrices)


def _defined(results: Mapping[str, float]) -> set[str]:
    return {key for key, value in results.items() if not math.isnan(value)}


def _has_curves(single: Breakdown) -> bool:
    """Whether a model is binary, or kept the scores of few enough classes to draw."""
    if classes := single.classes:
        return "roc_auc" in classes.columns and len(classes) <= plots.MAX_CURVES
    return single.pos_label is not None
