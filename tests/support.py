"""Naive references, and Hypothesis strategies."""

import doctest
import json
import math
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import rankdata

import streammetrics as sm
from streammetrics.testing import interrupt_at

ROOT = Path(__file__).parent.parent
EPSILON = np.finfo(float).eps


def filled(model, *columns, **keywords):
    model.update(*columns, **keywords)
    return model


def binary(y, scores, weights=None, **options):
    return filled(sm.BinaryMetrics(**options), y, scores, sample_weight=weights)


def close(expected, tolerance=1e-10):
    return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)


def share(part, whole):
    return part / whole if whole else math.nan


def naive_counts(y, scores, threshold, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    with np.errstate(over="ignore"):
        said, truth = scores >= threshold, y == 1
    cells = said & truth, said & ~truth, ~said & ~truth, ~said & truth
    return tuple(math.fsum(weights[cell]) for cell in cells)  # tp, fp, tn, fn


def naive_ranking(y, scores, weights=None):
    """Ranking metrics from their definitions, in quadratic time."""
    w, s = np.ones(len(y)) if weights is None else weights, scores.astype(float)
    p, n = w * (y == 1), w * (y != 1)
    at_least, above = s[None, :] >= s[:, None], s[None, :] > s[:, None]
    tp, top = at_least @ p, at_least @ w
    tie_p, tie_w = (s[None, :] == s[:, None]) @ p, (s[None, :] == s[:, None]) @ w
    taken = np.clip(p.sum() - above @ w, 0, tie_w) / tie_w
    both = p.sum() and n.sum()
    return {
        "roc_auc": share(n @ (above @ p + tie_p / 2), p.sum() * n.sum()),
        "average_precision": share(p @ (tp / top), p.sum()),
        "break_even_point": share(p @ taken, p.sum()),
        "ks": np.abs(tp / p.sum() - at_least @ n / n.sum()).max() if both else math.nan,
    }


def naive_probability(y, scores, weights=None):
    w, s = np.ones(len(y)) if weights is None else weights, scores.astype(float)
    chance = np.clip(np.where(y == 1, s, 1 - s), EPSILON, 1 - EPSILON)
    interval = np.searchsorted(np.linspace(0, 1, 11)[1:-1], s)
    return {
        "log_loss": w @ -np.log(chance) / w.sum(),
        "brier_score": w @ (s - y) ** 2 / w.sum(),
        "calibration_error": np.abs(np.bincount(interval, w * (y - s))).sum() / w.sum(),
    }


def delong_error(y, *score_columns):
    """The standard error of one ROC AUC, or of the difference of two."""
    variance = 0
    for side in y == 0, y == 1:
        first, *second = (
            (rankdata(s)[side] - rankdata(s[side])) / (~side).sum() for s in score_columns
        )
        variance += np.var(first - sum(second), ddof=1) / side.sum()
    return math.sqrt(variance)


def run_examples(module):
    """Run the examples in a module's docstrings."""
    failed, attempted = doctest.testmod(import_module(module), extraglobs={"np": np, "sm": sm})
    assert attempted
    assert not failed


def run_python(code, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def interrupted(action, lines_before):
    """Raise KeyboardInterrupt after so many lines of an action, and say whether it came."""
    with interrupt_at(lines_before + 1) as lines:
        action()
    return lines[0] > lines_before


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition}"
        time.sleep(0.05)
    return result


AWKWARD = [
    0.0,
    -0.0,
    0.5,
    1.0,
    0.7,
    5e-324,
    1 - EPSILON / 2,
    0.5 + EPSILON / 2,
    1e-300,
    -1,
    3e38,
    math.inf,
    -math.inf,
]


@st.composite
def rows(draw, weighted=False, probabilities=False, most=300):
    """Labels, scores and weights, with ties, clusters and awkward values among the scores."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.integers(1, most))
    sources = {
        "uniform": rng.random(size),
        "ties": rng.integers(0, 9, size) / 8,
        "cluster": 0.3 + 1e-6 * rng.random(size),
        "tails": 1 / (1 + np.exp(12 * rng.standard_normal(size))),
        "wide": rng.standard_cauchy(size) ** 3,
        "awkward": rng.choice(AWKWARD, size),
    }
    names = draw(st.lists(st.sampled_from(list(sources)), min_size=1, max_size=3))
    scores = np.choose(rng.integers(0, len(names), size), [sources[name] for name in names])
    scores = np.clip(scores, 0, 1) if probabilities else scores
    y = (rng.random(size) < draw(st.sampled_from([0.5, 0.5, 0.1, 0.9]))).astype(int)
    low, high = draw(st.sampled_from([(-9, 9), (-6, -6), (-1, 1)]))
    weights = 10 ** rng.uniform(low, high, size) if weighted and draw(st.booleans()) else None
    with np.errstate(over="ignore"):
        return y, scores.astype(draw(st.sampled_from(["f8", "f8", "f4"]))), weights


def scattered(make, columns, seed, reads=False, **keywords):
    """The rows in another order and other batches, on several workers that then merge."""
    rng = np.random.default_rng(seed)
    workers = [make() for _ in range(rng.integers(1, 5))]
    for batch in np.array_split(rng.permutation(len(columns[0])), rng.integers(1, 12)):
        worker = workers[rng.integers(len(workers))]
        given = {name: column[batch] for name, column in keywords.items() if column is not None}
        worker.update(*(column[batch] for column in columns), **given)
        if reads:
            worker.compute()
    while len(workers) > 1:
        workers.append(
            workers.pop(rng.integers(len(workers))) + sm.from_bytes(workers.pop(0).to_bytes())
        )
    return workers[0]


def fetch(url, body=None):
    """The text at a loopback address, posting JSON if there is a body."""
    data = None if body is None else json.dumps(body).encode()
    with build_opener(ProxyHandler({})).open(url, data, timeout=30) as response:
        return response.read().decode()


def samples(exposition):
    """Prometheus samples by their name and their labels' values."""
    families = text_string_to_metric_families(exposition)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
