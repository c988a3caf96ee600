"""Plots that need no labels: the scores, their drift, and the estimates that they give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._analysis.baseline import Baseline
from .._analysis.references import require_alike, whole
from .._compose.unlabelled import score_distribution
from .._inputs import options
from .._inputs.arrays import Array
from .._measures.catalog import title
from .._measures.distribution import middles
from ..exceptions import InputError
from .breakdown import Breakdown, Source, joined
from .drawing import (
    Style,
    axes,
    cut_short,
    draw_line,
    label_periods,
    styles,
    with_gaps,
    with_legend,
)
from .records import Section
from .scores import Scores
from .snapshot import Models, snapshot
from .text import CAVEAT
from .views import labelled_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_TAIL = 0.005  # So large a share at each end may lie off the axis, or a stray score would set it.


def plot_scores(
    models: Models,
    ax: Axes | None = None,
    *,
    baseline: Source | Baseline | None = None,
    by_class: bool = False,
    bins: int = 40,
) -> Axes:
    """Draw how the scores are spread, as the share of the rows in each range.

    The axis leaves out stray scores among probabilities, and of other scores the farthest 0.5% at
    either end. It is logarithmic if probabilities crowd near 0, as those of rare events do. With
    several classes, the score is the top probability.

    Args:
        models: An accumulator with or without labels, a join, or a dict of named ones. Each covers
            all its groups and periods.
        ax: Where to draw; by default in a new figure.
        baseline: A reference, which is shaded behind them.
        by_class: Whether to draw negatives and positives apart, or with several classes the wrong
            and the right predictions. It needs labels.
        bins: The number of ranges.

    Returns:
        The axes.

    Examples:
        >>> m = sm.evaluate([0, 1, 0, 1], [0.2, 0.9, 0.7, 0.4])
        >>> sm.plot_scores(m, by_class=True).get_legend_handles_labels()[1]
        ['negatives', 'positives']
    """
    found = snapshot(models).models
    series = [one for model in found for one in _weighted_scores(model, by_class)]
    behind = []
    if baseline is not None:
        scores = baseline.scores if isinstance(baseline, Baseline) else score_distribution(baseline)
        for model in found:
            require_alike(whole(scores), score_distribution(model.leaf))
        behind = [*_weighted_scores(snapshot({"baseline": scores}).models[0], by_class=False)]
    edges, is_log = _edges([*behind, *series], options.whole_number(bins, "bins", 1, 10_000))
    ax, lines = axes(ax), list["Line2D"]()
    for (name, values, weights), style in zip([*series, *behind], styles(), strict=False):
        shares = np.histogram(values, edges, weights=weights)[0] / (weights.sum() or 1)
        if is_behind := len(lines) >= len(series):
            style = Style(style.number, "0.7", "-", "")
        lines.append(draw_line(ax, edges, np.r_[shares, shares[-1]], style, name or "current"))
        lines[-1].set(drawstyle="steps-post", zorder=1 if is_behind else 2)
        shade = 0.4 if is_behind else 0.08
        ax.stairs(shares, edges, fill=True, color=style.colour, alpha=shade, lw=0, zorder=0)
    ax.set_xscale("log" if is_log else "linear")
    ax.set(xlabel="Score", ylabel="Share of rows", xlim=edges[[0, -1]], ylim=(0, None))
    return with_legend(ax, lines if len(lines) > 1 or series[0][0] else [])


def plot_drift(models: Models, ax: Axes | None = None, *, baseline: Source) -> Axes:
    """Draw the KS distance from a baseline in each pane of a window, and the limit that it has.

    Args:
        models: A `Window` in any nesting, a join on one, or a dict of named ones.
        ax: Where to draw; by default in a new figure.
        baseline: The reference, as for `drift`.

    Returns:
        The axes.

    Examples:
        >>> launch, later = sm.ScoreDistribution(), sm.Window(sm.ScoreDistribution(), size=100)
        >>> launch.update(np.arange(100))
        >>> later.update(np.arange(200))
        >>> sm.plot_drift(later, baseline=launch).lines[0].get_ydata().tolist()
        [0.0, 1.0]
    """
    return draw_drift(snapshot(models, baseline=baseline, metrics=["count"]).models, ax)


def draw_drift(models: Sequence[Breakdown], ax: Axes | None) -> Axes:
    """`plot_drift` for models that are already taken apart."""
    found = list(_histories(models, "plot_drift"))
    ax, lines = axes(ax), []
    for name, _, periods, style in found:
        starts, (ks, limit, flags) = _over_time(
            periods, "drift_ks", "drift_ks_limit", "has_drifted"
        )
        lines.append(draw_line(ax, starts, ks, style, joined(name, "KS distance"), _dot(starts)))
        lines.append(draw_line(ax, starts, limit, style, joined(name, "limit"), gid="limit"))
        lines[-1].set(linestyle=":", drawstyle="steps-mid", marker="_", linewidth=1.2)
        lines[-1].set_color("0.3" if len(found) == 1 else style.colour)
        if "drift_class_shift" in periods.columns:
            shift, label = _over_time(periods, "drift_class_shift")[1][0], "shift in classes"
            lines.append(draw_line(ax, starts, shift, style, joined(name, label), gid="classes"))
            lines[-1].set(linestyle="--", linewidth=1)
            ks = np.where(ks > limit, ks, shift)  # A cross goes on the line that caused it.
        lines += _crosses(ax, starts, ks, flags, style, joined(name, "drift"))
    label_periods(ax, [periods for _, _, periods, _ in found], "Distance from the baseline")
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    return with_legend(ax, lines)


def plot_estimate(
    models: Models,
    ax: Axes | None = None,
    *,
    baseline: Source,
    metric: str | None = None,
    level: float = 0.95,
) -> Axes:
    """Draw a metric's estimate and its band in each pane of a window, and the real values so far.

    A bar at each real value shows what `check_estimate` allows for the rows that have labels, and
    a cross marks a value outside it.

    Args:
        models: A `Window` in any nesting, a join on one, or a dict of named ones.
        ax: Where to draw; by default in a new figure.
        baseline: The labelled reference, as for `estimate`.
        metric: By default "roc_auc", or "accuracy" for several classes.
        level: The level of each pane's band, and of all bars together.

    Returns:
        The axes.

    Examples:
        >>> labels, scores = [0, 0, 0, 1, 0, 1, 1, 1] * 50, ([0.2] * 4 + [0.8] * 4) * 50
        >>> later = sm.Window(sm.BinaryMetrics(), size=400)
        >>> later.update(labels + [0, 1] * 200, scores + scores)
        >>> ax = sm.plot_estimate(later, baseline=sm.evaluate(labels, scores))
        >>> ax.get_legend_handles_labels()[1]
        ['estimated, with its 95% band', 'real', 'gap']
    """
    prepared = Baseline.of(baseline)
    if not (prepared and prepared.metrics):
        raise InputError("an estimate needs a baseline with both labels and scores")
    if (metric := metric or prepared.headline) not in prepared.metrics:
        raise InputError(f"{metric!r} has no estimate; choose from {', '.join(prepared.metrics)}")
    found = snapshot(models, baseline=prepared, metrics=[metric], level=level).models
    return draw_estimate(found, ax, metric=metric, level=level)


def draw_estimate(
    models: Sequence[Breakdown], ax: Axes | None, *, metric: str, level: float = 0.95
) -> Axes:
    """`plot_estimate` for models that are already taken apart."""
    found = list(_histories(models, "plot_estimate"))
    ax, lines, ends = axes(ax), [], ("", "_lower", "_upper")
    for name, scores, periods, style in found:
        starts, (value, *band) = _over_time(periods, *(f"estimated_{metric}{e}" for e in ends))
        label = joined(name, f"estimated, with its {100 * level:g}% band")
        lines.append(draw_line(ax, starts, value, style, label, _dot(starts) / 2))
        gid = f"interval-{style.number}"
        ax.fill_between(starts, *band, color=style.colour, alpha=0.2, lw=1, gid=gid)
        if checks := scores.check(metric):
            keys = f"actual_{metric}", *(f"expected_{metric}{e}" for e in ends[1:]), "has_gap"
            starts, (actual, lower, upper, flags) = _over_time(checks, *keys)
            real = style._replace(
                colour="black" if len(found) == 1 else style.colour, dashes="none"
            )
            lines.append(
                draw_line(ax, starts, actual, real, joined(name, "real"), _dot(starts), "real")
            )
            limits = (
                ax.dataLim.frozen()
            )  # The bar of a period with few labels must not set the scale.
            ax.vlines(
                starts,
                lower,
                upper,
                color="0.6" if len(starts) < 80 else "0.88",
                lw=1,
                zorder=0,
                gid=f"check-{style.number}",
            )
            ax.dataLim.set(limits)
            lines += _crosses(ax, starts, actual, flags, style, joined(name, "gap"))
    label_periods(ax, [periods for _, _, periods, _ in found], title(metric))
    ax.set_title(CAVEAT, fontsize="x-small", color="0.35", loc="left", wrap=True)
    return with_legend(ax, lines)


def _weighted_scores(model: Breakdown, by_class: bool) -> Iterator[tuple[str, Array, Array]]:
    """A name, the scores of the bins and their weights: for all rows, or for each class."""
    if by_class:
        state, classes = labelled_scores(model)
    else:
        state, classes = score_distribution((model.scores or model).total).scores, [""]
    if state.predicted_rows:
        raise InputError("plot_scores needs scores, but some rows have only predicted labels")
    bins = state.sketch.bins().likeliest()
    for column, name in enumerate(classes):
        yield joined(cut_short(model.name), name), middles(bins), bins.table.weights[:, column]


def _edges(series: Sequence[tuple[str, Array, Array]], bins: int) -> tuple[Array, bool]:
    """The edges of the ranges, and whether they are spaced on a log scale."""
    ends, crowded_lows = list[float](), list[float]()
    for _, values, weights in series:
        is_kept, tail = np.isfinite(values) & (weights > 0), _TAIL
        is_probability = is_kept & (values >= 0) & (values <= 1)
        if weights[is_probability].sum() >= 0.95 * weights.sum():
            is_kept, tail = is_probability, 0  # Their far tail is where rare positives are.
        if len(kept := np.flatnonzero(is_kept)[values[is_kept].argsort()]):
            reached = weights[kept].cumsum()
            places = reached.searchsorted(np.array([tail, 1 - tail, _TAIL, 0.8]) * reached[-1])
            low, high, near_low, most = values[kept[places]].tolist()
            ends += low, high
            crowded_lows += [near_low] * (not tail and 0 < near_low < most < high / 20)
    low, high = min(ends, default=0), max(ends, default=1)
    if crowded_lows and low >= 0:  # On a plain scale, most rows would share the first range or two.
        return np.geomspace(min(crowded_lows), high, bins + 1), True
    is_unit = low >= 0 and high <= 1 and high - low > 0.5
    return np.histogram_bin_edges([], bins, (0, 1) if is_unit else (low, high)), False


def _histories(
    models: Sequence[Breakdown], plot: str
) -> Iterator[tuple[str, Scores, Section, Style]]:
    for model, style in zip(models, styles(), strict=False):
        if not model.has_window:
            raise InputError(f"{plot} needs a Window, not {type(model.total).__name__}")
        if not (model.scores and model.scores.baseline):
            raise InputError(f"{plot} needs a baseline")
        if model.scores.periods:
            yield cut_short(model.name), model.scores, model.scores.periods, style


def _over_time(periods: Section, *keys: str) -> tuple[Array, Array]:
    points = np.column_stack([periods.columns[key].values for key in keys]).astype(float)
    return with_gaps(periods.keys, points)


def _dot(starts: Array) -> float:
    return 4 if len(starts) < 80 else 2


def _crosses(ax: Axes, x: Array, y: Array, flags: Array, style: Style, label: str) -> list[Line2D]:
    """Mark the flagged points, if there are any."""
    marks, chosen = Style(style.number, "#D55E00", "none", "X"), flags == 1
    return (
        [draw_line(ax, x[chosen], y[chosen], marks, label, 2 * _dot(x), "mark")]
        if chosen.any()
        else []
    )
