"""Draw a chart with Matplotlib. Each mark has a gid of its role and number, such as "curve-0"."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .._kernels.threads import FIRST_USE
from .charts import COLOURS, Chart, Line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_LIGHT = {name: light for name, (light, _) in COLOURS.items()}


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        with FIRST_USE:
            from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install 'streammetrics[plot]'") from error
    return pyplot.subplots(figsize=(5.2, 4.4), layout="constrained")[1]


def draw(chart: Chart, ax: Axes | None, legend: Literal["best", "lower right"] = "best") -> Axes:
    ax = axes(ax)
    earlier = [ax.get_xlim(), ax.get_ylim()] if ax.has_data() else []
    handles: list[Artist] = [_line(ax, line) for line in chart.lines]
    for x, lower, upper, style, role, has_bars in chart.bands:
        shared: dict[str, Any] = {"color": _LIGHT[style.colour], "gid": f"{role}-{style.number}"}
        if has_bars:
            ax.vlines(x, lower, upper, alpha=0.35, lw=2, zorder=1, **shared)
        else:
            ax.fill_between(x, lower, upper, alpha=0.2, lw=1, **shared)
    for rule in chart.rules:
        across = ax.axvline if rule.axis == "x" else ax.axhline
        handles.append(across(rule.value, color=_LIGHT["grey"], ls="--", lw=1.2, zorder=1))
        handles[-1].set(label=rule.label, gid=rule.role)
    for number, (start, end, label) in enumerate(chart.episodes):
        handles.append(ax.axvspan(start, end, color=_LIGHT["alarm"], alpha=0.1, lw=0, zorder=0))
        is_repeat = label in (episode.label for episode in chart.episodes[:number])
        handles[-1].set(label="" if is_repeat else label, gid=f"alarm-{number}")
    _frame(ax, chart, earlier)
    if named := [handle for handle in handles if handle.get_label()]:
        size = "small" if len(named) <= 6 else "xx-small"
        labels = [str(handle.get_label()) for handle in named]
        for text in ax.legend(named, labels, loc=legend, fontsize=size, handlelength=3).get_texts():
            text.set_parse_math(False)  # A name with dollar signs is not a formula.
    return ax


def _line(ax: Axes, line: Line) -> Line2D:
    style, colour = line.style, _LIGHT[line.style.colour]
    (drawn,) = ax.plot(line.x, line.y, color=colour, linestyle=style.dashes, linewidth=1.6)
    drawn.set(label=line.label, gid=f"{line.role}-{style.number}")
    if line.marker_size:
        drawn.set(marker=style.marker, markersize=line.marker_size)
    if line.steps:
        drawn.set(drawstyle=f"steps-{line.steps}")
    if line.shade:
        ax.fill_between(line.x, line.y, step=line.steps, color=colour, alpha=line.shade, lw=0)
    if style.colour == "grey":
        drawn.set(linewidth=0.9, zorder=1)
    return drawn


def _frame(ax: Axes, chart: Chart, earlier: list[tuple[float, float]]) -> None:
    """The scales, limits and labels. What the user drew on these axes before stays in view."""
    for place, (name, axis, ruler) in enumerate(
        [("x", chart.x, ax.xaxis), ("y", chart.y, ax.yaxis)]
    ):
        ruler.set_label_text(axis.label, parse_math=False)
        if axis.scale == "log":
            ax.set(**{f"{name}scale": "log"})
        if axis.limits:
            own = ruler.convert_units(list(axis.limits))  # type: ignore[no-untyped-call]
            ends = np.r_[own, earlier[place] if earlier else ()]
            ends = ends[ends > 0] if axis.scale == "log" else ends
            ax.set(**{f"{name}lim": (ends.min(), ends.max())})
    if chart.x.scale == "time" and chart.x.limits:
        from matplotlib import dates

        zone = chart.x.limits[0].tzinfo
        locator = dates.AutoDateLocator(zone)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    if chart.note:
        ax.set_title(chart.note, fontsize="x-small", color="0.35", loc="left", wrap=True)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
