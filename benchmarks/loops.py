"""Each adapter beside torchmetrics or the library's own metric, around models so small that the
metric's cost shows. Times are for one step or event, and whole loops include the library's work."""

import logging
import os
from functools import partial
from types import SimpleNamespace

os.environ.setdefault("KERAS_BACKEND", "torch")

import torch
import torchmetrics
import torchmetrics.classification as peers

import streammetrics as sm
from tests.streams import class_stream, stream

from .harness import batches, races, seconds

STEPS = 300


def race(case, ours, name, theirs, steps=STEPS):
    ours(), theirs()  # Loops compile or import on their first run.
    return case, seconds(ours, 3, 1) / steps, {name: seconds(theirs, 3, 1) / steps}, 1


def tensors(columns, size=32):
    return batches(size, *map(torch.from_numpy, columns))


def step_values():
    binary, classes = tensors(stream(rows=32 * STEPS)), tensors(class_stream(10, 32 * STEPS))
    ten = partial(sm.MulticlassMetrics, 10)
    for case, given, make, name, make_peer in (
        ("binary F1", binary, sm.BinaryMetrics, "f1", peers.BinaryF1Score),
        ("binary ROC AUC", binary, sm.BinaryMetrics, "roc_auc", peers.BinaryAUROC),
        ("F1 of 10 classes", classes, ten, "f1", partial(peers.MulticlassF1Score, 10)),
        ("ROC AUC of 10 classes", classes, ten, "roc_auc", partial(peers.MulticlassAUROC, 10)),
    ):

        def ours(given=given, make=make, name=name):
            m = make()
            return [getattr(m(y, scores), name)() for y, scores in given]

        def theirs(given=given[:30], make=make_peer):
            metric = make()
            return [metric(scores, y) for y, scores in given]

        case, ours, theirs, wanted = race(f"a step's own {case}", ours, "torchmetrics", theirs)
        yield case, ours, {name: t * STEPS / 30 for name, t in theirs.items()}, wanted


def in_lightning():
    import lightning as L

    from streammetrics.integrations.lightning import MetricsCallback

    class Ours(L.LightningModule):
        metrics = sm.BinaryMetrics()

        def validation_step(self, batch):
            self.metrics.update(*batch)

    class Theirs(L.LightningModule):
        def __init__(self):
            super().__init__()
            kinds = peers.BinaryAccuracy, peers.BinaryF1Score, peers.BinaryAUROC
            self.metrics = torchmetrics.MetricCollection([kind() for kind in kinds])

        def validation_step(self, batch):
            self.metrics.update(batch[1], batch[0])
            self.log_dict(self.metrics)

    def validate(module, *callbacks):
        trainer = L.Trainer(callbacks=list(callbacks), logger=False, enable_progress_bar=False)
        trainer.validate(module(), torch.utils.data.DataLoader(given, None), verbose=False)

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    given, ours = (
        tensors(stream(rows=32 * STEPS)),
        partial(validate, Ours, MetricsCallback("metrics")),
    )
    return race("Lightning's validation", ours, "torchmetrics", partial(validate, Theirs))


def for_the_trainer():
    from streammetrics.integrations.huggingface import ComputeMetrics

    y, logits = map(torch.from_numpy, class_stream(9, 50 * 8 * 128))
    y[::3] = -100
    given = batches(8, y.reshape(-1, 128), logits.log().reshape(-1, 128, 9))

    def ours():
        metrics = ComputeMetrics(9)
        for at, (y, logits) in enumerate(given, 1):
            metrics(SimpleNamespace(label_ids=y, predictions=logits), at == len(given))

    def theirs():
        kinds = peers.MulticlassF1Score, peers.MulticlassAUROC
        metrics = torchmetrics.MetricCollection([kind(9, ignore_index=-100) for kind in kinds])
        for y, logits in given:
            metrics.update(logits.transpose(1, 2), y)
        metrics.compute()

    return race("`compute_metrics`, 8 x 128 tokens", ours, "torchmetrics", theirs, len(given))


def in_keras():
    import keras

    from streammetrics.integrations.keras import Metric

    def evaluating(metric):
        model = keras.Sequential([keras.Input([1]), keras.layers.Identity()])
        model.compile(loss="bce", metrics=[metric])
        return partial(model.evaluate, scores[:, None], y, batch_size=256, verbose=0)

    y, scores = stream(rows=256 * STEPS)
    case = f"Keras's `evaluate` on {keras.config.backend()}, 256 rows"
    ours = evaluating(Metric(sm.BinaryMetrics(), "roc_auc"))
    return race(case, ours, "its AUC, 200 thresholds", evaluating(keras.metrics.AUC()))


def for_river():
    import river.metrics

    from streammetrics.integrations.river import Metric

    y, scores = (column.tolist() for column in stream(rows=20_000))
    events = [(bool(label), {False: 1 - p, True: p}) for label, p in zip(y, scores, strict=True)]

    def score(make):
        metric = make()
        for event in events:
            metric.update(*event)
        metric.get()

    for name, peer in ("roc_auc", river.metrics.ROCAUC), ("log_loss", river.metrics.LogLoss):
        ours = partial(score, partial(Metric, sm.BinaryMetrics(), name))
        yield race(f"river, {name}", ours, f"its {peer.__name__}", partial(score, peer), len(y))


def for_boosting():
    from sklearn.metrics import roc_auc_score

    columns = stream(rows=100_000)
    ours, theirs = lambda: sm.evaluate(*columns).roc_auc(), partial(roc_auc_score, *columns)
    return race("a boosting round's 100,000 rows", ours, "scikit-learn", theirs, 1)


def main():
    torch.set_num_threads(1)
    loops = in_lightning(), for_the_trainer(), in_keras(), *for_river(), for_boosting()
    races("Speed", [*step_values(), *loops])
