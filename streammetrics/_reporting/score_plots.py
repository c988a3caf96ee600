"""How the scores are spread, as a chart and as a Matplotlib plot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._analysis.baseline import Baseline
from .._analysis.frozen_model import scores_of
from .._analysis.references import require_alike
from .._compose.nesting import whole
from .._compose.unlabelled import score_distribution
from .._core.accumulator import Accumulator
from .._inputs import options
from .._inputs.arrays import Array
from .._measures.distribution import middles
from ..exceptions import InputError
from .breakdown import Breakdown, Source, joined
from .charts import Axis, Chart, Line, Style, cut_short, styles
from .drawing import draw
from .snapshot import Models, snapshot
from .views import labelled_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
    found, scores = snapshot(models).models, None
    if baseline is not None:
        scores = baseline.scores if isinstance(baseline, Baseline) else score_distribution(baseline)
        for model in found:
            require_alike(whole(scores), model.leaf)
    bins = options.whole_number(bins, "bins", 1, 10_000)
    return draw(scores_chart(found, scores, by_class, bins), ax)


def scores_chart(
    models: Sequence[Breakdown], baseline: Accumulator | None, by_class: bool, bins: int = 40
) -> Chart:
    series = [one for model in models for one in _weighted_scores(model, by_class)]
    shown = len(series)
    if baseline is not None:
        series += _weighted_scores(snapshot({"baseline": baseline}).models[0], by_class=False)
    (edges, is_log), lines = _edges(series, bins), []
    for (name, values, weights), style in zip(series, styles(), strict=False):
        shares = np.histogram(values, edges, weights=weights)[0] / (weights.sum() or 1)
        if is_behind := style.number >= shown:
            style = Style(style.number, "grey")
        label = name or ("current" if len(series) > 1 else "")
        heights, shade = np.r_[shares, shares[-1]], 0.3 if is_behind else 0.1
        lines.append(Line(edges, heights, style, label, steps="post", shade=shade))
    x = Axis("Score", (edges[0], edges[-1]), "log" if is_log else "linear")
    return Chart(x, Axis("Share of rows", (0, 1.06 * max(max(n.y) for n in lines) or 1)), lines)


def _weighted_scores(model: Breakdown, by_class: bool) -> Iterator[tuple[str, Array, Array]]:
    """A name, the scores of the bins and their weights: for all rows, or for each class."""
    if by_class:
        state, classes = labelled_scores(model)
    else:
        state, classes = scores_of((model.scores or model).total).scores, [""]
    if not state.has_scores:
        raise InputError("plot_scores needs scores, but most rows have only predicted labels")
    bins = state.sketch.bins().likeliest()
    for column, name in enumerate(classes):
        yield joined(cut_short(model.name), name), middles(bins), bins.table.weights[:, column]


def _edges(series: Sequence[tuple[str, Array, Array]], bins: int) -> tuple[Array, bool]:
    """The edges of the ranges, and whether they are spaced on a log scale."""
    ends, crowded_lows = list[float](), list[float]()
    for _, values, weights in series:
        is_kept, tail = (abs(values) < 1e300) & (weights > 0), _TAIL
        is_probability = is_kept & (values >= 0) & (values <= 1)
        if weights[is_probability].sum() >= 0.95 * weights.sum():
            is_kept, tail = is_probability, 0  # Their far tail is where rare positives are.
        if len(kept := np.flatnonzero(is_kept)[values[is_kept].argsort()]):
            reached = weights[kept].cumsum()
            places = reached.searchsorted(np.array([tail, 1 - tail, _TAIL, 0.8]) * reached[-1])
            low, high, near_low, most = values[kept[places]].tolist()
            ends += low, high
            if not tail and 0 < near_low < most < high / 20:
                crowded_lows.append(near_low)
    low, high = min(ends, default=0), max(ends, default=1)
    if crowded_lows and low >= 0:  # On a plain scale, most rows would share the first range or two.
        return np.geomspace(min(crowded_lows), high, bins + 1), True
    is_unit = low >= 0 and high <= 1 and high - low > 0.5
    if high - low <= 1e-9 * abs(high):  # Floats may have no room for the edges between them.
        low, high = low - (room := abs(high) / 2 or 0.5), high + room
    return np.linspace(0 if is_unit else low, 1 if is_unit else high, bins + 1), False
