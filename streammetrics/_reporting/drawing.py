"""Draw a chart with Matplotlib. Each mark has a gid of its role and number, such as "curve-0"."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from .._inputs.arrays import Array
from .._kernels.threads import FIRST_USE
from .charts import COLOURS, Axis, Chart, Line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_LIGHT = {name: light for name, (light, _) in COLOURS.items()}


def axes(ax: Axes | None) -> Axes:
    if isinstance(ax, str):  # The analyses take a metric in this place.
        raise TypeError(f"ax must be Matplotlib axes, not {ax!r}; pass a metric as metric=")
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
    earlier = [ax.get_xlim(), ax.get_ylim()] if ax.has_data() else [(), ()]
    handles: list[Artist] = [_line(ax, line, chart.x) for line in chart.lines]
    for x, lower, upper, style, role, has_bars in chart.bands:
        x, colour, gid = _along(chart.x, x), _LIGHT[style.colour], f"{role}-{style.number}"
        if has_bars:
            ax.vlines(x, lower, upper, color=colour, alpha=0.35, lw=2, zorder=1, gid=gid)
        else:
            ax.fill_between(x, lower, upper, color=colour, alpha=0.2, lw=1, gid=gid)
    for rule in chart.rules:
        across = ax.axvline if rule.axis == "x" else ax.axhline
        handles.append(across(rule.value, color=_LIGHT["grey"], ls="--", lw=1.2, zorder=1))
        handles[-1].set(label=rule.label, gid=rule.role)
    for number, episode in enumerate(chart.episodes):
        shade = ax.axvspan(*_along(chart.x, episode), color=_LIGHT["alarm"], alpha=0.1, lw=0)
        shade.set(label="" if number else "alarm", gid=f"alarm-{number}", zorder=0)
        handles.append(shade)
    for name, axis, seen in zip("xy", (chart.x, chart.y), earlier, strict=True):
        _set_axis(ax, name, axis, seen)
    if chart.note:
        ax.set_title(chart.note, fontsize="x-small", color="0.35", loc="left", wrap=True)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    if named := [handle for handle in handles if handle.get_label()]:
        size = "small" if len(named) <= 6 else "xx-small"
        labels = [str(handle.get_label()) for handle in named]
        for text in ax.legend(named, labels, loc=legend, fontsize=size, handlelength=3).get_texts():
            text.set_parse_math(False)  # A name with dollar signs is not a formula.
    return ax


def _along(axis: Axis, values: Iterable[float]) -> Array:
    return np.array(axis.moments(values) if axis.zone else values)


def _line(ax: Axes, line: Line, axis: Axis) -> Line2D:
    x, style, colour = _along(axis, line.x), line.style, _LIGHT[line.style.colour]
    width, layer = (0.9, 1) if style.colour == "grey" else (1.6, 2)
    (drawn,) = ax.plot(x, line.y, color=colour, linestyle=style.dashes, lw=width, zorder=layer)
    drawn.set(label=line.label, gid=f"{line.role}-{style.number}")
    if line.marker_size:
        drawn.set(marker=style.marker, markersize=line.marker_size)
    if line.steps:
        drawn.set(drawstyle=f"steps-{line.steps}")
    if line.shade:
        ax.fill_between(x, line.y, step=line.steps, color=colour, alpha=line.shade, lw=0)
    return drawn


def _set_axis(ax: Axes, name: str, axis: Axis, earlier: Sequence[float]) -> None:
    """`earlier` are the limits of what the user drew before, which stays in view."""
    from matplotlib import dates

    ruler = ax.xaxis if name == "x" else ax.yaxis
    ruler.set_label_text(axis.label, parse_math=False)
    if axis.scale == "log":
        ax.set(**{f"{name}scale": "log"})
    if axis.limits:
        ends = np.r_[ruler.convert_units(_along(axis, axis.limits)), earlier]  # type: ignore[no-untyped-call]
        ends = ends[ends > 0] if axis.scale == "log" else ends
        ax.set(**{f"{name}lim": (ends.min(), ends.max())})
    if axis.zone:
        locator = dates.AutoDateLocator(axis.zone)  # type: ignore[no-untyped-call]
        ruler.set_major_locator(locator)
        ruler.set_major_formatter(dates.ConciseDateFormatter(locator, axis.zone))  # type: ignore[no-untyped-call]
