"""Seeded streams of labels and scores, shaped like those of real models and of awkward ones."""

from statistics import NormalDist

import numpy as np


def expit(logits):
    return 1 / (1 + np.exp(-logits))


def _signal(rng, rows, prevalence=0.25, gap=1.4):
    labels = rng.random(rows) < prevalence
    return labels, rng.standard_normal(rows) + gap * labels


def _shaped(transform, prevalence=0.25):
    def draw(rng, rows):
        labels, signal = _signal(rng, rows, prevalence)
        return labels, transform(signal, rng, rows)

    return draw


def _typical(z):
    return expit(1.3 * z - 2)


def _zipf(z, rng, rows):
    repeated = np.random.default_rng(99).random(5000)
    return np.where(rng.random(rows) < 0.6, repeated[rng.zipf(1.3, rows) % 5000], _typical(z))


def _clusters(z, rng, rows, centres):
    tight = rng.choice(centres, rows) + 1e-6 * z
    return np.where(rng.random(rows) < 0.03, expit(8 * rng.standard_normal(rows)), tight)


def _nested(z, rng, rows):
    return 0.37 + z * 10.0 ** -rng.choice([1, 4, 7, 10, 13], rows)


def _second_half(rows):
    return np.arange(rows) >= rows // 2


SMOOTH = {
    "typical float32": _shaped(lambda z, *_: _typical(z).astype(np.float32)),
    "typical float64": _shaped(lambda z, *_: _typical(z)),
    "rare positives": _shaped(lambda z, *_: expit(1.4 * z - 8).astype(np.float32), 0.003),
    "overconfident": _shaped(lambda z, *_: expit(8 * z - 6)),
    "close to one": _shaped(lambda z, *_: expit(z + 9)),
    "logits": _shaped(lambda z, *_: (5 * z - 3).astype(np.float32)),
    "narrow range": _shaped(lambda z, *_: 0.42 + 2e-4 * z),
    "heavy tail": _shaped(lambda z, *_: np.exp(2.5 * z), 0.05),
    "drifting": _shaped(lambda z, _, rows: expit(z + np.linspace(-5, 3, rows))),
}
CROWDED = {
    "clipped": _shaped(lambda z, *_: np.clip(_typical(z), 0.1, 0.6)),
    "fallback score": _shaped(lambda z, rng, n: np.where(rng.random(n) < 0.33, 0.15, _typical(z))),
    "fallback from halfway": _shaped(
        lambda z, rng, n: np.where(_second_half(n) & (rng.random(n) < 0.7), 0.15, _typical(z))
    ),
    "Zipf repeats": _shaped(_zipf),
    "one cluster": _shaped(lambda z, rng, n: _clusters(z, rng, n, [0.27])),
    "five clusters": _shaped(lambda z, rng, n: _clusters(z, rng, n, [0.01, 0.2, 0.4, 0.8, 0.97])),
    "cluster from halfway": _shaped(
        lambda z, _, n: np.where(_second_half(n), 0.27 + 1e-7 * z, _typical(z))
    ),
    "clusters within clusters": _shaped(_nested),
}
STREAMS = SMOOTH | CROWDED


def stream(name="typical float32", rows=1_000_000, seed=0):
    labels, scores = STREAMS[name](np.random.default_rng(seed), rows)
    return labels.astype(np.int64), scores


def class_stream(classes, rows, seed=0):
    """Labels, and float32 probabilities with a column for each class."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, classes, rows)
    scores = rng.standard_normal((rows, classes), np.float32)
    scores[np.arange(rows), labels] += 2
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return labels, scores


def calibrated(rng, auc, rows, share):
    """Labels and true probabilities whose ROC AUC is `auc`. It and `share` may vary by row."""
    levels, codes = np.unique(auc, return_inverse=True)
    gap = 2**0.5 * np.array([NormalDist().inv_cdf(level) for level in levels])[codes]
    labels = rng.random(rows) < share
    signal = rng.standard_normal(rows) + gap * labels
    return labels, expit(gap * (signal - gap / 2) + np.log(share / (1 - share))).astype(np.float32)
