"""Results over the panes of a window, as charts and as Matplotlib plots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np

from .._analysis.baseline import CAVEAT, Baseline
from .._analysis.criteria import Criteria
from .._analysis.verdict import Finding
from .._analysis.wording import short
from .._measures.catalog import METRICS, ResultName, title
from ..exceptions import InputError
from .breakdown import Breakdown, Source, joined
from .charts import Band, Chart, Line, Rule, Style, cut_short, styles
from .drawing import draw
from .records import Section
from .scores import Scores
from .snapshot import Models, Snapshot, snapshot
from .timeline import Timeline, points
from .views import history_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Named = Sequence[tuple[str, Breakdown]]  # with what the legend calls each


def plot_history(
    models: Models,
    ax: Axes | None = None,
    *,
    metric: ResultName = "roc_auc",
    baseline: Source | None = None,
    level: float = 0.95,
    pair_names: Sequence[str] | None = None,
    **criteria: Unpack[Criteria],
) -> Axes:
    """Draw a metric in each pane of a window, with its confidence interval where it has one.

    The panes in which an alarm stood are shaded, and a cross marks where each was raised.

    Args:
        models: A `Window` in any nesting, a join on one, or a dict of named ones.
        ax: Where to draw; by default in a new figure.
        metric: Any key of `compute_all()`.
        baseline: A reference with labels. Its value is drawn as a line, and alarms are raised
            against it; without one, against the earlier panes.
        level: The level of the intervals.
        pair_names: What to call the two models of a `PairedMetrics`.
        **criteria: What raises an alarm, such as `tolerance`, as for `snapshot`.

    Returns:
        The axes.

    Examples:
        >>> m = sm.Window(sm.BinaryMetrics(), size="1d")
        >>> m.update([1, 1], [0.9, 0.4], timestamp=["2026-03-04", "2026-03-05"])
        >>> ax = sm.plot_history(m, metric="recall")
        >>> [line.get_ydata().tolist() for line in ax.lines]
        [[1.0, 0.0]]
    """
    can_alarm = metric in METRICS and bool(METRICS[metric].direction)
    if can_alarm:
        criteria.setdefault("watch", [metric])
    results = snapshot(
        models, baseline=baseline, metrics=[metric], level=level, pair_names=pair_names, **criteria
    )
    named = _windows(results, "plot_history")
    found = [f for _, model in named if can_alarm for f in model.verdict.findings if not f.slice]
    findings = [f for f in found if (f.metric, f.basis) == (metric, "labels")]
    return draw(history_chart(named, metric, findings, level, is_thorough=True), ax)


def history_chart(
    models: Named,
    metric: str,
    findings: Sequence[Finding],
    level: float = 0.95,
    *,
    is_thorough: bool = False,
) -> Chart:
    """A thorough chart has the intervals that are slow to resample too, as bars if they are few."""
    series = [
        (joined(name, model.pair_names.get(column.side, "")), periods, column)
        for name, model in models
        for periods, column in history_of(model, metric)
    ]
    # A join's newest periods may have no label yet, and the chart must not hide that.
    joins = [m.scores for _, m in models if m.scores and m.awaits_labels]
    waiting = [scores.summary_of_periods for scores in joins]
    timeline = Timeline([*(periods for _, periods, _ in series), *filter(None, waiting)])
    for (name, periods, column), style in zip(series, styles(), strict=False):
        ends = periods.intervals(column, level, bootstrap=is_thorough)
        starts, values, lower, upper = points(periods, column.values, *ends.T)
        timeline.lines.append(Line(starts, values, style, cut_short(name), "curve", timeline.dot))
        has_bars = is_thorough and not timeline.is_dense
        timeline.bands.append(Band(starts, lower, upper, style, has_bars=has_bars))
    # Without a baseline of its own, an alarm has that of the earlier panes or of all slices.
    level_before, name = models[0][1].baseline_value(metric), "baseline"
    if np.isnan(level_before) and findings:
        level_before = findings[0].baseline
        name = "compared with" if findings[0].slice else "earlier periods"
    if np.isfinite(level_before):
        timeline.rules.append(Rule("y", level_before, f"{name} {short(level_before)}", "baseline"))
    timeline.mark(findings)
    return timeline.chart(title(metric), METRICS.get(metric))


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
    results = snapshot(models, baseline=baseline, metrics=["count"])
    return draw(drift_chart(_compared(results, "plot_drift")), ax)


def drift_chart(models: Named, findings: Sequence[Finding] = ()) -> Chart:
    found = _scored(models)
    timeline = Timeline([periods for _, _, periods, _ in found])
    lines = timeline.lines
    for name, _, periods, style in found:
        starts, ks, limit, flags = points(periods, "drift_ks", "drift_ks_limit", "has_drifted")
        lines.append(Line(starts, ks, style, joined(name, "KS distance"), "curve", timeline.dot))
        dotted = Style(style.number, "ink" if len(found) == 1 else style.colour, ":")
        lines.append(Line(starts, limit, dotted, joined(name, "limit"), "limit", steps="mid"))
        if "drift_class_shift" in periods.columns:
            _, shift = points(periods, "drift_class_shift")
            label = joined(name, "shift in classes")
            lines.append(Line(starts, shift, style._replace(dashes="--"), label, "classes"))
            ks = np.where(ks > limit, ks, shift)  # A cross goes on the line that caused it.
        timeline.cross(starts[flags == 1], ks[flags == 1], style, joined(name, "drift"))
    timeline.shade(findings)
    return timeline.chart("Distance from the baseline", from_zero=True)


def plot_estimate(
    models: Models,
    ax: Axes | None = None,
    *,
    baseline: Source,
    metric: ResultName | None = None,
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
    results = snapshot(models, baseline=prepared, metrics=[metric], level=level)
    return draw(estimate_chart(_compared(results, "plot_estimate"), metric, level=level), ax)


def estimate_chart(
    models: Named, metric: str, findings: Sequence[Finding] = (), level: float = 0.95
) -> Chart:
    found = _scored(models)
    timeline = Timeline([periods for _, _, periods, _ in found])
    for name, scores, periods, style in found:
        key = f"estimated_{metric}"
        starts, values, lower, upper = points(periods, key, f"{key}_lower", f"{key}_upper")
        label = joined(name, "estimated")
        legend, dot = f"{label}, with its {100 * level:g}% band", timeline.dot / 2
        timeline.lines.append(Line(starts, values, style, legend, "curve", dot, short_label=label))
        timeline.bands.append(Band(starts, lower, upper, style))
        is_headline = scores.baseline and metric == scores.baseline.headline
        if checks := scores.checks if is_headline else scores.check(metric):
            keys = f"actual_{metric}", f"expected_{metric}_lower", f"expected_{metric}_upper"
            starts, actual, lower, upper, flags = points(checks, *keys, "has_gap")
            real = style._replace(colour="ink" if len(found) == 1 else style.colour, dashes="none")
            label = joined(name, "real")
            timeline.lines.append(Line(starts, actual, real, label, "real", timeline.dot))
            grey = style._replace(colour="grey")
            timeline.bands.append(Band(starts, lower, upper, grey, "check", has_bars=True))
            timeline.cross(starts[flags == 1], actual[flags == 1], style, joined(name, "gap"))
    timeline.shade(findings)
    return timeline.chart(title(metric), METRICS[metric])._replace(note=CAVEAT)


def _windows(results: Snapshot, plot: str) -> Named:
    for model in results.models:
        if not model.has_window:
            raise InputError(f"{plot} needs a Window, not {type(model.total).__name__}")
    return [(model.name, model) for model in results.models]


def _compared(results: Snapshot, plot: str) -> Named:
    named = _windows(results, plot)
    if not all(model.scores and model.scores.baseline for model in results.models):
        raise InputError(f"{plot} needs a baseline, and scores in both that and the model")
    return named


def _scored(models: Named) -> list[tuple[str, Scores, Section, Style]]:
    """The models that have periods of scores, each with its style."""
    return [
        (cut_short(name), model.scores, model.scores.periods, style)
        for (name, model), style in zip(models, styles(), strict=False)
        if model.scores and model.scores.periods
    ]
