"""The time to make the page, in a process that has made one before. Each model has 30 days of
10,000 rows and a baseline, and 1,000 groups unless it says otherwise."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import streammetrics as sm
from streammetrics._analysis.baseline import Baseline
from streammetrics._reporting.page import live_page

from .harness import limits, seconds

ROWS, DAYS, DAY = 300_000, 30, 86_400


def rows(groups, seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(ROWS)
    return rng.random(ROWS) < scores, scores, rng.integers(0, groups, ROWS)


def models(groups):
    """A baseline, and a window and a join in which one group goes bad on the last days."""
    launch, (y, scores, keys) = sm.Grouped(sm.BinaryMetrics()), rows(groups, 0)
    launch.update(y, scores, groups=keys)
    (y, scores, keys), when = rows(groups, 1), np.linspace(0, DAYS * DAY - 1, ROWS)
    scores = np.where((keys == 0) & (when > 20 * DAY), 1 - scores, scores)
    window = sm.Window(launch.empty(), size="7d", step="1d", keep="30d")
    join = sm.LabelJoin(window.empty(), max_wait="3d")
    window.update(y, scores, groups=keys, timestamp=when)
    for ids in np.array_split(np.arange(ROWS), DAYS):
        join.add_predictions(ids, scores[ids], groups=keys[ids], timestamp=when[ids])
        join.add_labels(ids, y[ids], timestamp=when[ids[-1]])
    return Baseline.of(launch), window, join


def cases(path):
    launch, window, join = models(1000)
    live = partial(live_page, baseline=launch, query={})
    yield "the report", seconds(lambda: sm.report(window, path, baseline=launch))
    yield "the report, without a baseline", seconds(lambda: sm.report(window, path))
    yield "the live page", seconds(lambda: live(window))
    yield "the live page of a join", seconds(lambda: live(join))
    query = {"by.group": "0", "metric": "log_loss", "span": "all"}
    yield "the live page with a slice, metric and span", seconds(lambda: live(window, query=query))
    launch, window, _ = models(10)
    yield "the report on 10 groups", seconds(lambda: sm.report(window, path, baseline=launch))
    rng, classes = np.random.default_rng(0), sm.MulticlassMetrics(1000)
    classes.update(rng.integers(0, 1000, 5000), rng.dirichlet(np.ones(1000), 5000))
    yield "the report on 1,000 classes, in 5,000 rows", seconds(lambda: sm.report(classes, path))


def main():
    with tempfile.TemporaryDirectory() as folder:
        timed = cases(Path(folder, "page.html"))
        limits("The page", ((case, taken, 1, "s") for case, taken in timed))
