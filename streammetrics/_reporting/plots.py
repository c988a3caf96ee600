"""The curves and the confusion matrix, as charts and as Matplotlib plots."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._analysis.wording import short
from .._inputs.arrays import Array
from .._metrics.binary import BinaryMetrics
from ..exceptions import InputError
from .breakdown import joined
from .charts import Axis, Chart, Line, Style, cut_short, styles
from .drawing import axes, draw
from .snapshot import Models, snapshot
from .views import curves_of, matrix_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES, MAX_CLASSES = 20, 200

Curves = Sequence[tuple[str, BinaryMetrics]]


def plot_roc(models: Models, ax: Axes | None = None, *, log_fpr: bool = False) -> Axes:
    """Draw ROC curves over every row that the models hold.

    Args:
        models: An accumulator, a join, or a dict of named ones. Each model of a pair, each class
            and each group becomes a curve, up to 20.
        ax: Where to draw; by default in a new figure.
        log_fpr: Whether to spread out the low false positive rates that matter for rare events.

    Returns:
        The axes.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4])
        >>> sm.plot_roc({"launch": m}).get_legend_handles_labels()[1]
        ['launch: AUC 0.750']
    """
    chart = roc_chart(_curves(models), log_fpr)
    return draw(chart, ax, "best" if log_fpr else "lower right")


def roc_chart(curves: Curves, log_fpr: bool = False) -> Chart:
    lines, lowest = [], 0.1
    for (name, model), style in zip(curves, styles(), strict=False):
        fpr, tpr, _ = model.roc_curve()
        lowest = min(lowest, fpr[fpr > 0].min(initial=1))
        if log_fpr:  # A tie is a straight line, which this axis bends.
            extra = np.geomspace(lowest, 1, 200)
            places = fpr.searchsorted(extra)
            tpr = np.insert(tpr, places, np.interp(extra, fpr, tpr))
            fpr = np.insert(fpr, places, extra)
        lines.append(Line(fpr, tpr, style, _label(name, "AUC", model.roc_auc())))
    lines.append(_diagonal(np.geomspace(lowest, 1, 100) if log_fpr else (0, 1)))
    chart = _square("False positive rate", "True positive rate", lines)
    return chart._replace(x=Axis(chart.x.label, (lowest, 1), "log")) if log_fpr else chart


def plot_precision_recall(models: Models, ax: Axes | None = None) -> Axes:
    """Draw precision-recall curves, each with a marker at its break-even point.

    Args:
        models: As for `plot_roc`.
        ax: Where to draw; by default in a new figure.

    Returns:
        The axes.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4])
        >>> sm.plot_precision_recall(m).get_legend_handles_labels()[1]
        ['AP 0.833, break-even 0.500']
    """
    return draw(precision_recall_chart(_curves(models)), ax)


def precision_recall_chart(curves: Curves) -> Chart:
    lines, marks = [], []
    for (name, model), style in zip(curves, styles(), strict=False):
        precision, recall, _ = model.precision_recall_curve()
        precision[-1] = precision[-2:][0]  # The closing point (0, 1) has no threshold behind it.
        point = model.break_even_point()
        label = f"{_label(name, 'AP', model.average_precision())}, break-even {short(point)}"
        lines.append(Line(recall, precision, style, label, steps="post"))
        at = np.array([point])
        marks.append(Line(at, at, style._replace(dashes="none"), "", "break-even", 8))
    return _square("Recall", "Precision", [*lines, *marks, _diagonal()])


def plot_calibration(models: Models, ax: Axes | None = None, *, bins: int = 10) -> Axes:
    """Draw the observed share of positives against the predicted probability.

    Args:
        models: As for `plot_roc`. Their scores must be probabilities or declared logits.
        ax: Where to draw; by default in a new figure.
        bins: The number of equal intervals of probability.

    Returns:
        The axes.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 0, 0, 1], [0.25] * 4)
        >>> sm.plot_calibration(m).get_legend_handles_labels()[1]
        ['error 0.000']
    """
    return draw(calibration_chart(_curves(models), bins), ax)


def calibration_chart(curves: Curves, bins: int = 10) -> Chart:
    lines, highest = [], 0.0
    for (name, model), style in zip(curves, styles(), strict=False):
        observed, predicted = model.calibration_curve(bins)
        label = _label(name, "error", model.calibration_error(bins))
        lines.append(Line(predicted, observed, style, label, marker_size=5))
        highest = max(highest, observed.max(initial=0), predicted.max(initial=0))
    side = 2 * highest if 0 < highest < 0.25 else 1
    lines.append(_diagonal((0, side)))
    return _square("Predicted probability", "Observed share of positives", lines, side)


def plot_confusion_matrix(
    models: Models, ax: Axes | None = None, *, threshold: float | None = None
) -> Axes:
    """Draw counts with truth in rows, shaded by their share of the row.

    Args:
        models: Binary or multiclass models with the same classes, which stand side by side.
            Each covers all its groups and periods.
        ax: Where to draw; by default in a new figure.
        threshold: For binary models, the score from which a row is predicted positive.

    Returns:
        The axes.

    Examples:
        >>> m = sm.BinaryMetrics()
        >>> m.update([0, 0, 0, 1], [0.2, 0.7, 0.8, 0.9])
        >>> [text.get_text() for text in sm.plot_confusion_matrix(m).texts]
        ['threshold 0.5', '1', '2', '0', '1']
    """
    singles = snapshot(models).singles
    matrices = [matrix_of(single, threshold, MAX_CLASSES) for single in singles]
    classes = matrices[0].classes
    if any(matrix.classes != classes for matrix in matrices):
        raise InputError("confusion matrices side by side need the same classes")
    ax, size, ticks = axes(ax), len(classes), []
    for place, (single, matrix) in enumerate(zip(singles, matrices, strict=True)):
        left, shares, cut = place * (size + 0.3), matrix.shares, matrix.threshold
        extent = (left - 0.5, left + size - 0.5, size - 0.5, -0.5)
        ax.imshow(shares, "Blues", vmin=0, vmax=1, extent=extent, aspect="auto").set(
            interpolation="nearest"
        )
        heading = [cut_short(single.name), "" if cut is None else f"threshold {cut:.4g}"]
        ax.text(left + size / 2 - 0.5, 1.02, "\n".join(filter(None, heading))).set(
            transform=ax.get_xaxis_transform(), ha="center", va="bottom", parse_math=False
        )
        ticks += [left + column for column in range(size)]
        for row, column in np.ndindex(size, size) if size * len(matrices) <= 12 else ():
            text = matrix.text(row, column)
            colour = "white" if shares[row, column] > 0.55 else "black"
            cell = ax.text(left + column, row, text, ha="center", va="center", color=colour)
            cell.set(fontsize=9, gid=f"cell-{place}-{row}-{column}")
    step, names = -(-size // 25), [cut_short(label, 16) for label in classes]
    ax.set_xticks(ticks[::step], (names * len(matrices))[::step], parse_math=False)
    ax.set_yticks(range(0, size, step), names[::step], parse_math=False)
    for label in ax.get_xticklabels() if sum(map(len, names)) * len(matrices) > 40 else ():
        label.set(rotation=45, ha="right")
    ax.set(xlim=(-0.5, ticks[-1] + 0.5), xlabel="Predicted", ylabel="Actual")
    ax.spines[:].set_visible(False)
    return ax


def _curves(models: Models) -> Curves:
    curves: list[tuple[str, BinaryMetrics]] = []
    for model in snapshot(models).models:
        if model.group_count <= MAX_CURVES:
            curves += itertools.islice(curves_of(model, by_group=True), MAX_CURVES + 1)
        if max(model.group_count, len(curves)) > MAX_CURVES:
            raise InputError(
                f"over {MAX_CURVES} curves would not be readable; pass a dict of up to "
                f"{MAX_CURVES} groups or classes, or m.total() for all groups together"
            )
    return curves


def _square(xlabel: str, ylabel: str, lines: Sequence[Line], side: float = 1) -> Chart:
    limits = (-0.02 * side, 1.02 * side)
    return Chart(Axis(xlabel, limits), Axis(ylabel, limits), lines)


def _diagonal(points: Array | Sequence[float] = (0, 1)) -> Line:
    return Line(np.array(points), np.array(points), Style(0, "grey", ":"), role="diagonal")


def _label(name: str, metric: str, value: float) -> str:
    return joined(cut_short(name), f"{metric} {short(value)}")
