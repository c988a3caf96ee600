"""Whole streams of float32 tensors, from construction to the results, for one score. torchrec's
times are those of its metric functions alone, without the modules around them."""

import numpy as np
import scipy.sparse
import torch
from sklearn import metrics
from torchmetrics import classification

import streammetrics as sm
from tests import torchrec_kernels as torchrec

from .harness import batches, fed, limits, memory, races, seconds

SCORES = 4_000_000


def clicks(tasks):
    """Labels, click rates of about 0.7%, and weights, with a column for each task."""
    rng, shape = np.random.default_rng(0), (SCORES // tasks, tasks)
    rates = 1 / (1 + np.exp(-rng.normal(-5.5, 1, shape)))
    columns = rng.random(shape) < rates, rates, rng.uniform(0.5, 2, shape)
    return [torch.from_numpy(column).float() for column in columns]


def click_race(tasks, size, is_weighted):
    y, rates, weights = clicks(tasks)
    given = batches(size, y, rates, weights if is_weighted else torch.ones_like(weights))
    by_task = [[column.T.contiguous() for column in batch] for batch in given]
    given = [[column.squeeze(1) for column in batch] for batch in given]

    def ours():
        m = sm.MultilabelMetrics(tasks) if tasks > 1 else sm.BinaryMetrics()
        for labels, scores, own in given:
            m.update(labels, scores, sample_weight=own if is_weighted else None)
        return m.normalized_entropy(), m.roc_auc()

    def theirs():
        return torchrec.normalized_entropy(by_task).mean(), torchrec.auc(by_task).mean()

    assert np.allclose(ours(), theirs(), atol=1e-3)
    case = f"{tasks} {'weighted ' * is_weighted}task{'s' * (tasks > 1)}, batches of {size:,}"
    return case, seconds(ours) / SCORES, {"torchrec": seconds(theirs, 2) / SCORES}, 5


def other_races():
    rng = np.random.default_rng(0)
    masks = torch.from_numpy(rng.random((64, 1, 256, 256), np.float32))
    images = batches(8, (torch.rand(masks.shape) < masks).long(), masks)
    dice = classification.BinaryF1Score(validate_args=False)
    yield (
        "Dice of masks, with every other metric",
        seconds(lambda: fed(sm.BinaryMetrics(), images).dice()) / masks.numel(),
        {"torchmetrics": torchmetrics_seconds(dice, images) / masks.numel()},
        1,
    )
    scores, y = rng.dirichlet(np.ones(10), 100_000), rng.integers(10, size=100_000)
    given = batches(4096, y, scores)

    def one_vs_one():
        return fed(sm.MulticlassMetrics(10, one_vs_one=True), given).roc_auc(multi_class="ovo")

    peer = seconds(lambda: metrics.roc_auc_score(y, scores, multi_class="ovo"), 2)
    yield (
        "one-against-one AUC, 10 classes",
        seconds(one_vs_one) / 1e6,
        {"scikit-learn": peer / 1e6},
        1,
    )
    scores = rng.random((50_000, 20))
    tags = batches(4096, y := rng.random(scores.shape) < scores, scores)
    yield (
        "samples F1, 20 labels, with every other metric",
        seconds(lambda: fed(sm.MultilabelMetrics(20), tags).f1("samples")) / 1e6,
        {
            "scikit-learn": seconds(
                lambda: metrics.f1_score(y, scores >= 0.5, average="samples"), 2
            )
            / 1e6
        },
        1,
    )


def torchmetrics_seconds(metric, given):
    def run():
        metric.reset()
        for y, scores in given:
            metric.update(scores, y)
        return metric.compute()

    return seconds(run)


def sparse_peak():
    y, guess = (
        scipy.sparse.random_array((200_000, 1000), density=0.003, rng=k) > 0 for k in (0, 1)
    )
    sm.evaluate(y.tocsr()[:2000], y_pred=guess.tocsr()[:2000], labels=1000).f1()
    return memory(lambda: sm.evaluate(y, y_pred=guess, labels=1000).f1())[1]


def main():
    cases = (1, 8192, False), (1, 8192, True), (1, 65_536, False), (4, 8192, True)
    races("Normalised entropy and ROC AUC", (click_race(*case) for case in cases))
    races("Other tasks", other_races())
    case = "peak for 200,000 x 1,000 sparse labels, which take 400 MB as two dense boolean arrays"
    limits("Memory", [(case, sparse_peak(), 200e6, "B")])
