"""Each measure on a full state with nothing cached, a table of every metric, DeLong against an
exact NumPy one, and the share of 1,000 simulated samples whose 95% interval holds the population's
value, also with sampling weights. Last, how often daily looks call two equal models different."""

import numpy as np

import streammetrics as sm
from tests.streams import expit, stream

from .harness import batches, fed, limits, races, seconds, table, verdict

MEASURES = {
    "best_threshold": lambda m: m.best_threshold("mcc"),
    "threshold_at": lambda m: m.threshold_at(precision=0.8),
    "threshold_table": lambda m: m.threshold_table(),
    "ks": lambda m: m.ks(),
    "log_loss": lambda m: m.log_loss(),
    "brier_score": lambda m: m.brier_score(),
    "calibration_error": lambda m: m.calibration_error(),
    "DeLong's interval": lambda m: m.confidence_interval("roc_auc"),
    "interval of average precision": lambda m: m.confidence_interval("average_precision"),
    "Wilson's interval": lambda m: m.confidence_interval("recall"),
}
COVERED = (
    "roc_auc",
    "precision",
    "recall",
    "f1",
    "average_precision",
    "log_loss",
    "calibration_ratio",
)


def exact_placements(y, scores):
    """One sort, with ties counted half."""
    _, ranks = np.unique(scores, return_inverse=True)
    counts = [np.bincount(ranks, y == side) for side in (1, 0)]
    return [((n.cumsum() - n / 2) / n.sum())[ranks[y == side]] for side, n in enumerate(counts)]


def exact_error(y, first, second=None):
    parts = exact_placements(y, first)
    if second is not None:
        parts = map(np.subtract, parts, exact_placements(y, second))
    return np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))


def sample(rng, rows, prevalence):
    y = rng.random(rows) < prevalence
    return y, expit(
        2 * (rng.standard_normal(rows) + 2 * y) - 2 + np.log(prevalence / (1 - prevalence))
    )


def coverage(rows, prevalence, kept, trials=1000):
    """Each sample is a group. It keeps a share of its negatives, which weigh that much more."""
    rng, samples = np.random.default_rng(0), sm.Grouped(sm.BinaryMetrics(thresholds=[0.2]))
    for trial in range(trials):
        y, scores = sample(rng, rows, prevalence)
        is_kept = y | (rng.random(rows) < kept)
        weights = np.where(y[is_kept], 1, 1 / kept)
        samples.update(y[is_kept], scores[is_kept], sample_weight=weights, groups=trial)
    truths, found = samples.compute_all(), samples.table(COVERED, level=0.95, as_arrays=True)
    shares = [
        np.mean((found[f"{n}_lower"] <= truths[n]) & (truths[n] <= found[f"{n}_upper"]))
        for n in COVERED
    ]
    case = f"{rows:,} rows, {prevalence:.0%} positive" + f", {kept:.0%} of negatives kept" * (
        kept < 1
    )
    is_met = all(0.93 <= share <= 0.97 for share in shares)
    return case, *(f"{share:.1%}" for share in shares), verdict(case, is_met)


def daily_looks(trials=200, days=30, rows=300):
    rng, wrong = np.random.default_rng(1), np.zeros((trials, 2), bool)
    for own in wrong:
        pair = sm.PairedMetrics()
        for _ in range(days):
            y = rng.random(rows) < 0.3
            pair.update(y, *(rng.normal(1.5 * y) + rng.normal(0, 0.6, (2, rows))))
            own |= [pair.roc_auc_test(anytime=anytime).p_value < 0.05 for anytime in (False, True)]
    plain, anytime = wrong.mean(axis=0)
    yield (
        f"{days} looks",
        f"{plain:.1%}",
        f"{anytime:.1%}",
        verdict("anytime test", anytime <= 0.05),
    )


def uncached(ask, model, repeats=5):
    """A copy would share the rankings that earlier reads worked out; a loaded state has none."""
    loaded = [sm.from_bytes(model.to_bytes()) for _ in range(repeats + 2)]
    ask(loaded.pop())  # A run that compiled would be repeated, and use up a state.
    return seconds(lambda: ask(loaded.pop()), repeats)


def every_metric_by_group(groups=10_000, rows=1_000_000):
    grouped = sm.Grouped(sm.BinaryMetrics())
    grouped.update(*stream(rows=rows), groups=np.arange(rows) % groups)
    case = f"every metric of {groups:,} groups of {rows // groups} rows"
    return case, seconds(lambda: grouped.table("all")), 0.5, "s"


def main(rows=10_000_000):
    y, a = stream(rows=rows)
    b = a * np.random.default_rng(1).lognormal(0, 0.2, rows).astype(np.float32)
    full = fed(sm.BinaryMetrics(), [(y, a)])
    timings = [(name, uncached(ask, full), 5e-3, "s") for name, ask in MEASURES.items()]
    bootstraps = [
        (f"bootstrap of {name}", seconds(lambda name=name: full.confidence_interval(name)), 1, "s")
        for name in ("ks", "calibration_error")
    ]
    limits("Measures", [*timings, *bootstraps, every_metric_by_group()])
    single = seconds(lambda: fed(sm.BinaryMetrics(), [(y, a)]).confidence_interval("roc_auc"))
    paired = seconds(lambda: fed(sm.PairedMetrics(), batches(65_536, y, a, b)).roc_auc_test())
    races(
        "Ten million rows",
        [
            ("update and interval", single, {"NumPy": seconds(lambda: exact_error(y, a))}, 20),
            ("update and paired test", paired, {"NumPy": seconds(lambda: exact_error(y, a, b))}, 5),
        ],
    )
    table(
        "Coverage",
        ["", *COVERED, "93 to 97%"],
        (coverage(*case) for case in ((2000, 0.3, 1), (30_000, 0.01, 1), (30_000, 0.01, 0.05))),
    )
    table("Equal models called different", ["", "plain", "anytime", "at most 5%"], daily_looks())
