"""Matplotlib plots. Each takes one accumulator or a dict of named ones, and returns its axes.

Each model's line has its legend's text as its label, and a gid such as "curve-0".
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._inputs.arrays import Array
from .._measures.catalog import title
from .._metrics.binary import BinaryMetrics
from ..exceptions import InputError
from .breakdown import Breakdown, joined
from .drawing import axes, cut_short, draw_line, label_periods, styles, with_gaps, with_legend
from .snapshot import Models, snapshot
from .views import curves_of, matrix_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CURVES, MAX_CLASSES = 20, 200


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
    curves, ax = _curves(models), axes(ax)
    lines, lowest = [], 0.1
    for (name, model), style in zip(curves, styles(), strict=False):
        fpr, tpr, _ = model.roc_curve()
        lowest = min(lowest, fpr[fpr > 0].min(initial=1))
        if log_fpr:  # A tie is a straight line, which this axis bends.
            extra = np.geomspace(lowest, 1, 200)
            places = fpr.searchsorted(extra)
            tpr = np.insert(tpr, places, np.interp(extra, fpr, tpr))
            fpr = np.insert(fpr, places, extra)
        lines.append(draw_line(ax, fpr, tpr, style, _label(name, "AUC", model.roc_auc())))
    diagonal = np.geomspace(lowest, 1, 100) if log_fpr else (0, 1)
    _unit_square(ax, "False positive rate", "True positive rate", diagonal=diagonal)
    if log_fpr:
        ax.set(xlim=(lowest, 1), xscale="log")
    return with_legend(ax, lines, "best" if log_fpr else "lower right")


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
    curves, ax = _curves(models), axes(ax)
    lines, marks = [], []
    for (name, model), style in zip(curves, styles(), strict=False):
        precision, recall, _ = model.precision_recall_curve()
        precision[-1] = precision[-2:][0]  # The closing point (0, 1) has no threshold behind it.
        point = model.break_even_point()
        label = f"{_label(name, 'AP', model.average_precision())}, break-even {_short(point)}"
        lines.append(draw_line(ax, recall, precision, style, label))
        lines[-1].set_drawstyle("steps-post")
        marks.append(draw_line(ax, [point], [point], style, "", marker_size=8, gid="break-even"))
        marks[-1].set(linestyle="none", markeredgecolor="white", zorder=3)
    _unit_square(ax, "Recall", "Precision")
    return with_legend(ax, lines, marks=marks)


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
    curves, ax = _curves(models), axes(ax)
    lines, highest = [], 0.0
    for (name, model), style in zip(curves, styles(), strict=False):
        observed, predicted = model.calibration_curve(bins)
        label = _label(name, "error", model.calibration_error(bins))
        lines.append(draw_line(ax, predicted, observed, style, label, marker_size=5))
        highest = max(highest, observed.max(initial=0), predicted.max(initial=0))
    side = 2 * highest if 0 < highest < 0.25 else 1
    _unit_square(ax, "Predicted probability", "Observed share of positives", side)
    return with_legend(ax, lines)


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
    for place, (single, (_, counts, cut)) in enumerate(zip(singles, matrices, strict=True)):
        left = place * (size + 0.3)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        extent = (left - 0.5, left + size - 0.5, size - 0.5, -0.5)
        ax.imshow(shares, "Blues", vmin=0, vmax=1, extent=extent, aspect="auto").set(
            interpolation="nearest"
        )
        heading = [cut_short(single.name), "" if cut is None else f"threshold {cut:.4g}"]
        ax.text(left + size / 2 - 0.5, 1.02, "\n".join(filter(None, heading))).set(
            transform=ax.get_xaxis_transform(), ha="center", va="bottom", parse_math=False
        )
        ticks += [left + column for column in range(size)]
        for row, column in np.ndindex(counts.shape) if size * len(matrices) <= 12 else ():
            text = format(counts[row, column], ",.0f" if counts.dtype.kind == "i" else ".4g")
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


def plot_history(
    models: Models,
    ax: Axes | None = None,
    *,
    metric: str = "roc_auc",
    level: float = 0.95,
    pair_names: Sequence[str] | None = None,
) -> Axes:
    """Draw a metric in each pane of a window, with its confidence interval where it has one.

    Args:
        models: A `Window` in any nesting, a join on one, or a dict of named ones.
        ax: Where to draw; by default in a new figure.
        metric: Any key of `compute_all()`.
        level: The level of the intervals.
        pair_names: What to call the two models of a `PairedMetrics`.

    Returns:
        The axes.

    Examples:
        >>> m = sm.Window(sm.BinaryMetrics(), size="1d")
        >>> m.update([1, 1], [0.9, 0.4], timestamp=["2026-03-04", "2026-03-05"])
        >>> ax = sm.plot_history(m, metric="recall")
        >>> [line.get_ydata().tolist() for line in ax.lines]
        [[1.0, 0.0]]
    """
    found = snapshot(models, metrics=[metric], level=level, pair_names=pair_names).models
    for model in found:
        if not model.has_window:
            raise InputError(f"plot_history needs a Window, not {type(model.total).__name__}")
    return draw_history(found, ax, metric=metric, level=level)


def draw_history(
    models: Iterable[Breakdown], ax: Axes | None, *, metric: str, level: float = 0.95
) -> Axes:
    """`plot_history` for models that are already taken apart."""
    series = [
        (model.name_of(column.side), periods, column)
        for model in models
        for periods in filter(None, (model.periods, model.scores.periods if model.scores else None))
        for column in periods.columns.values()
        if column.metric == metric
    ]
    ax, lines = axes(ax), []
    for (name, periods, column), style in zip(series, styles(), strict=False):
        ends = periods.intervals(column, level, bootstrap=True)
        starts, (value, lower, upper) = with_gaps(periods.keys, np.c_[column.values, ends])
        is_dense, gid = len(starts) >= 80, f"interval-{style.number}"
        lines.append(draw_line(ax, starts, value, style, cut_short(name), 1.5 if is_dense else 4))
        if is_dense:
            ax.fill_between(starts, lower, upper, color=style.colour, alpha=0.2, lw=0, gid=gid)
        else:
            ax.vlines(starts, lower, upper, color=style.colour, alpha=0.35, lw=2, gid=gid)
    label_periods(ax, [periods for _, periods, _ in series], title(metric))
    return with_legend(ax, [line for line, (name, *_) in zip(lines, series, strict=True) if name])


def _curves(models: Models) -> list[tuple[str, BinaryMetrics]]:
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


def _unit_square(
    ax: Axes, xlabel: str, ylabel: str, side: float = 1, diagonal: Array | Sequence[float] = (0, 1)
) -> None:
    ax.plot(diagonal, diagonal, color="0.7", linewidth=0.8, zorder=0, gid="diagonal")
    limits = (-0.02 * side, 1.02 * side)
    ax.set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel)
    ax.grid(color="0.92")


def _label(name: str, metric: str, value: float) -> str:
    return joined(cut_short(name), f"{metric} {_short(value)}")


def _short(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.2g}" if 0 < value < 0.01 else f"{value:.3f}"
