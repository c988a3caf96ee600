"""Tensors in, a macro average out. Times are for one score."""

import torch
import torcheval.metrics as torcheval
import torchmetrics.classification as torchmetrics

import streammetrics as sm
from tests.streams import class_stream, stream

from .harness import batches, fed, limits, memory, races, seconds

SHAPES = {10: (1_000_000, 4096), 1000: (50_000, 256)}  # classes: rows, and rows a batch


def peer(make, given):
    metric = make()
    for y, scores in given:
        metric.update(scores, y)
    return float(metric.compute())


def on_classes(classes, facts):
    rows, size = SHAPES[classes]
    given = batches(size, *map(torch.from_numpy, class_stream(classes, rows)))
    exact = {
        "torcheval": lambda: torcheval.MulticlassAUROC(num_classes=classes),
        "torchmetrics": lambda: torchmetrics.MulticlassAUROC(classes, validate_args=False),
    }
    counting = {
        "torcheval": lambda: torcheval.MulticlassF1Score(num_classes=classes, average="macro"),
        "torchmetrics": lambda: torchmetrics.MulticlassF1Score(classes, validate_args=False),
    }

    def auc(**options):
        return fed(sm.MulticlassMetrics(classes, **options), given).roc_auc()

    def f1():
        return fed(sm.MulticlassMetrics(classes, max_bins=0), given).f1()

    for name, ours, others, wanted in (
        ("ROC AUC", auc, exact, {10: 15, 1000: 10}),
        ("F1 alone", f1, counting, {10: 2, 1000: 1}),
    ):
        theirs = {
            n: seconds(lambda make=make: peer(make, given)) / rows / classes
            for n, make in others.items()
        }
        yield (
            f"{name}, {classes:,} classes",
            seconds(ours) / rows / classes,
            theirs,
            wanted[classes],
        )
    facts.append((f"ROC AUC error, {classes:,} classes", abs(auc() - auc(max_bins=None)), 1e-5, ""))
    facts.append((f"peak memory, {classes:,} classes", memory(auc)[1], 1e8, "B"))
    if classes == 1000:
        facts.extend(reads(lambda: fed(sm.MulticlassMetrics(classes), given)))


def reads(make):
    make().compute()  # A run that compiles would use up a model without being timed.
    for name, read in ("`compute()`", sm.MulticlassMetrics.compute), ("`repr`", repr):
        models = [make() for _ in range(3)]  # so that no answer is cached
        for model in models:
            model[0]  # counts the rows that still wait
        taken = seconds(lambda read=read, models=models: read(models.pop()), repeats=2)
        yield f"the first {name}, 1,000 classes", taken, 0.05, "s"
    yield "a later `compute()`, 1,000 classes", seconds(model.compute), 0.05, "s"


def small_updates():
    given = batches(32, *map(torch.from_numpy, stream(rows=1_000_000)))
    swapped = [batch[::-1] for batch in given]
    theirs = {"torcheval": seconds(lambda: fed(torcheval.BinaryAUROC(), swapped)) / len(given)}
    return (
        "one binary update of 32 rows",
        seconds(lambda: fed(sm.BinaryMetrics(), given)) / len(given),
        theirs,
        3,
    )


def vocabulary():
    y = torch.randint(50_000, (1_000_000,), generator=torch.Generator().manual_seed(0))
    given = batches(4096, y, torch.where(torch.arange(len(y)) % 2 == 0, y, y.flip(0)))
    peak = memory(lambda: fed(sm.MulticlassMetrics(50_000), given).compute())[1]
    return "peak memory, 50,000 classes, a million rows half wrong at random", peak, 1e8, "B"


def main():
    facts = []
    races("Speed", [*on_classes(10, facts), *on_classes(1000, facts), small_updates()])
    limits("Error and memory", [*facts, vocabulary()])
