"""Weak slices and fairness. The first times are for one row and include the counting, with 10
million rows for us and 100,000 for fairlearn. Error rates and power are shares of seeded
simulations, in which the threshold is the share of positives, and ROC AUC is 0.85 unless the case
says otherwise."""

import numpy as np
from fairlearn import metrics as fair
from sklearn.metrics import precision_score, roc_auc_score

import streammetrics as sm
from tests.streams import calibrated

from .harness import limits, races, seconds, table

METRICS = "roc_auc", "average_precision", "recall", "precision", "f1", "log_loss"
RUNS = 200


def counted(y, scores, groups, threshold=0.5, weights=None):
    model = sm.Grouped(sm.BinaryMetrics(thresholds=[threshold]))
    model.update(y, scores, groups=groups, sample_weight=weights)
    return model


def speed(rows=10_000_000, peer_rows=100_000):
    rng = np.random.default_rng(0)
    (y, scores), groups = calibrated(rng, 0.85, rows, 0.3), rng.integers(20, size=rows)
    rates = {
        "flag_rate": fair.selection_rate,
        "tpr": fair.true_positive_rate,
        "fpr": fair.false_positive_rate,
        "precision": precision_score,
    }
    for case, ours, metrics, predictions in (
        ("four gaps between 20 groups, with intervals", sm.fairness, rates, scores >= 0.5),
        ("weak slices of 20 by ROC AUC", sm.weak_slices, roc_auc_score, scores),
    ):
        given = {"y_true": y, "y_pred": predictions, "sensitive_features": groups}
        given = {name: column[:peer_rows] for name, column in given.items()}
        theirs = seconds(lambda: fair.MetricFrame(metrics=metrics, **given).difference(), 1)  # noqa: B023
        taken = seconds(lambda: ours(counted(y, scores, groups)))  # noqa: B023
        yield case, taken / rows, {"fairlearn, without intervals": theirs / peer_rows}, 200


def sizes(rows=2_000_000):
    rng = np.random.default_rng(1)
    y, scores = calibrated(rng, 0.85, rows, 0.3)
    users = counted(y, scores, rng.integers(100_000, size=rows))
    cells = counted(y, scores, {name: rng.integers(10, size=rows) for name in "abcde"})
    for case, run, most in (
        ("weak slices of 100,000 groups", lambda: sm.weak_slices(users), 1),
        ("gaps between them", lambda: sm.fairness(users), 1),
        ("their table of ROC AUC with intervals", lambda: users.table(["roc_auc"], level=0.95), 1),
        ("a roll-up of 100,000 groups from 5 key columns to 2", lambda: cells.by("a", "b"), 0.2),
        ("weak slices of those, with 15 roll-ups", lambda: sm.weak_slices(cells), 5),
    ):
        yield case, seconds(run, 2), most, "s"


def alike(rng, group_sizes, share, auc=0.85, is_weighted=False):
    groups = np.repeat(np.arange(len(group_sizes)), group_sizes)
    weights = rng.lognormal(size=len(groups)) if is_weighted else None
    return counted(*calibrated(rng, auc, len(groups), share), groups, share, weights)


def false_alarms():
    for case, *setting in (
        ("2 groups of 500 rows, 20% positive", [500] * 2, 0.2),
        ("20 of 500, 1% positive", [500] * 20, 0.01),
        ("20 of 500, 5% positive, log-normal weights", [500] * 20, 0.05, 0.85, True),
        ("100 of 100, 10% positive, ROC AUC 0.99", [100] * 100, 0.1, 0.99),
        ("400 from 2,000 down to 5, 10% positive", 2000 // np.arange(1, 401), 0.1),
    ):
        rng, found = np.random.default_rng(2), []
        for _ in range(RUNS):
            model, baseline = alike(rng, *setting), alike(rng, *setting)
            tables = [sm.weak_slices(model, metric) for metric in METRICS]
            tables.append(sm.weak_slices(model, baseline=baseline))
            has_gap = any(lower > 0 for lower in sm.fairness(model)["lower"])
            found.append([*(bool(weak["slice"]) for weak in tables), has_gap])
        yield case, 100 * np.mean(found, axis=0)


def power(runs=60):
    for rows, auc in (250, 0.7), (1000, 0.8), (1000, 0.75):
        rng, found = np.random.default_rng(3), []
        shop, app = np.divmod(np.arange(32 * rows) % 32, 4)
        keys, aucs = {"shop": shop, "app": app}, np.where((shop == 3) & (app == 1), auc, 0.85)
        for _ in range(runs):
            model, baseline = (
                counted(*calibrated(rng, own, len(shop), 0.3), keys, 0.3) for own in (aucs, 0.85)
            )
            tables = sm.weak_slices(model), sm.weak_slices(model, baseline=baseline)
            found.append([weak["slice"][:1] == [{"shop": 3, "app": 1}] for weak in tables])
        yield f"{rows:,}", auc, *(f"{share:.0%}" for share in np.mean(found, axis=0))


def main():
    races("Beside fairlearn", speed())
    limits("Many groups, with 2 million rows", sizes())
    rates = list(false_alarms())
    table(
        f"Runs with a finding, of {RUNS} in which all groups are alike",
        ["groups", *METRICS, "roc_auc against a baseline", "fairness"],
        ((case, *(f"{share:.1f}%" for share in shares)) for case, shares in rates),
    )
    worst = np.max([shares for _, shares in rates], axis=0)
    limits(
        "The highest of those",
        [("weak slices", worst[:-1].max(), 5, "%"), ("fairness", worst[-1], 5, "%")],
    )
    table(
        "Runs that name the one weak slice of 8 shops by 4 apps first, with 30% positives",
        ["rows in a slice", "its ROC AUC", "against the rest", "against a baseline"],
        power(),
    )
