"""Prometheus scrapes while updates go on, with `generate_latest`, and outputs on many groups.

Each time is the best of three scrapes, after a first one. A verdict of over half a second is
found between scrapes, and so is not part of these times.
"""

import contextlib
import io
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry, generate_latest

import streammetrics as sm
from streammetrics.cli.output import present
from streammetrics.integrations.prometheus import Collector
from tests.streams import stream

from .harness import limits, seconds


def filled(groups, panes, rows, groups_outside=False):
    """An hour of rows up to now, with `rows` in each pane of each group."""
    y, scores = stream(rows=groups * panes * rows)
    lengths = {"size": "1h", "step": f"{60 // panes}m"}
    if groups_outside:
        model = sm.Grouped(sm.Window(sm.BinaryMetrics(), **lengths))
    else:
        model = sm.Window(sm.Grouped(sm.BinaryMetrics()), **lengths)
    times = time.time() + np.linspace(-3600 + 3600 / panes, 0, len(y))
    model.update(y, scores, groups=np.arange(len(y)) % groups, timestamp=times)
    return model


def scrape(model, rows=100, **options):
    """The seconds of a scrape, and of the slowest update that ran beside any."""
    y, scores = stream(rows=rows)
    registry, is_done, waits = CollectorRegistry(), threading.Event(), []
    registry.register(Collector(model, **options))

    def feed():
        while not is_done.wait(0.01):
            started = time.perf_counter()
            model.update(y, scores, groups=np.arange(rows))
            waits.append(time.perf_counter() - started)

    model.update(y, scores, groups=np.arange(rows))
    generate_latest(registry)  # The first scrape loads kernels.
    feeder, times = threading.Thread(target=feed), []
    feeder.start()
    try:
        for _ in range(3):  # The harness collects garbage between runs, which would stop updates.
            started = time.perf_counter()
            generate_latest(registry)
            times.append(time.perf_counter() - started)
    finally:
        is_done.set()
        feeder.join()
    return min(times), max(waits)


def scrapes():
    model, case = filled(10_000, 12, 20), "10,000 groups by 12 panes of 20 rows"
    elapsed, wait = scrape(model, rows=1000)
    yield case, elapsed, 3, "s"
    yield "the slowest update beside it, of 1,000 rows every 10 ms", wait, 0.05, "s"
    yield "its verdict, with the alarms of every group", seconds(lambda: sm.verdict(model)), 1, "s"
    yield "the scrape with two metrics", scrape(model, metrics=["roc_auc", "recall"])[0], 1, "s"
    yield "the same as groups of windows", scrape(filled(10_000, 12, 20, True))[0], 3, "s"
    launch = sm.evaluate(*stream(rows=100_000))
    yield "the window of groups with a baseline", scrape(model, baseline=launch)[0], 3, "s"
    yield "100 groups by 60 panes of 1,000 rows", scrape(filled(100, 60, 1000))[0], 1, "s"


def outputs():
    y, scores = stream(rows=10_000_000)
    model = sm.Grouped(sm.BinaryMetrics())
    model.update(y, scores, groups=np.arange(len(y)) // 10)
    yield "a scrape, which serves the largest groups", scrape(model)[0], 5, "s"
    with contextlib.redirect_stdout(io.StringIO()):
        options = {"source": "", "notes": {}, "as_json": False, "report": None}
        shown = seconds(lambda: present(sm.snapshot(model, metrics=None), **options))
    yield "the terminal's tables", shown, 5, "s"
    with tempfile.TemporaryDirectory() as folder:
        yield "the report", seconds(lambda: sm.report(model, Path(folder, "page.html"))), 5, "s"


def main():
    limits("A scrape", scrapes())
    limits("A million groups of 10 rows", outputs())
