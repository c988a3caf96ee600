"""How often healthy streams alarm, how soon a drop is raised and how well it is dated, alarms on
error rate beside river's ADWIN, the census file beside NannyML, and the time that alarms take. The
simulations have `tolerance=0`, so a healthy stream lies right at the limit. The census file is the
one that comes with NannyML: US Census Bureau data for Massachusetts, through folktables."""

from statistics import NormalDist

import numpy as np
from river import drift

import streammetrics as sm
from tests.streams import expit

from . import isolated
from .harness import limits, races, seconds, table, verdict

STREAMS, PANES, HOUR, CHUNK = 100, 100, 3600, 5000
CLOCK = 32  # the rows between two of ADWIN's checks
JUDGED = ("roc_auc", "average_precision", "recall", "precision", "log_loss")
CENSUS = ["recall", "precision", "f1", "accuracy", "specificity", "roc_auc", "average_precision"]
LEVELS = np.linspace(-4, 5.5, 41)  # of the scores of panes that are too large to draw row by row

PEER = f"""
import nannyml as nml

past, later, targets = nml.load_us_census_ma_employment_data()
later = later.assign(employed=targets.employed.to_numpy())
shared = dict(
    y_pred_proba="predicted_probability", y_pred="prediction", y_true="employed",
    problem_type="classification_binary", metrics={CENSUS}, chunk_size={CHUNK},
)
alerts = {{}}
for prefix, calculator in (
    ("", nml.PerformanceCalculator(**shared).fit(past).calculate),
    ("estimated_", nml.CBPE(**shared).fit(past).estimate),
):
    found = calculator(later).filter(period="analysis").to_df()
    alerts |= {{prefix + n: np.flatnonzero(found[n, "alert"]).tolist() for n in {CENSUS}}}
name = "predicted_probability"
calculator = nml.UnivariateDriftCalculator([name], chunk_size={CHUNK}).fit(past)
found = calculator.calculate(later).filter(period="analysis").to_df()
alerts["drift_ks"] = np.flatnonzero(found[name, "jensen_shannon", "alert"]).tolist()
rows = [[part.employed.tolist(), part[name].tolist()] for part in (past, later)]
result = dict(alerts=alerts, rows=rows)
"""


def gap(auc):
    """The distance between two normal classes that gives this ROC AUC."""
    return NormalDist().inv_cdf(auc) * 2**0.5


def scored(values):
    """Calibrated at an AUC of 0.85 and 10% positives."""
    return expit(gap(0.85) * (values - gap(0.85) / 2) - np.log(9)).astype(np.float32)


def rows(rng, size, auc=0.85):
    y = rng.random(size) < 0.1
    return y, scored(rng.standard_normal(size) + y * gap(auc))


def streams(rng, sizes, auc=0.85, first=0, model=None):
    """Independent streams as groups, with the rows of each in a column of `sizes`.

    Groups share the chance of a false alarm, so with `horizon=1` each of a hundred has the limit
    that one stream has by default. Large panes are drawn as counts, which are frequency weights.
    """
    model = model or sm.Window(sm.Grouped(sm.BinaryMetrics(thresholds=[0.3])), size="1h")
    cells, weights = np.arange(sizes.size), None
    if sizes.mean() <= 200:
        cells = cells.repeat(sizes.ravel())
        y, scores = rows(rng, len(cells), auc)
    else:
        shares = np.exp(-((LEVELS - [[0], [gap(auc)]]) ** 2) / 2) * [[0.9], [0.1]]
        weights = rng.multinomial(sizes.ravel(), shares.ravel() / shares.sum()).ravel()
        y, scores = np.tile(np.indices(shares.shape).reshape(2, -1), sizes.size)
        cells, scores = cells.repeat(shares.size), scored(LEVELS[scores])
    times = (first + cells // STREAMS) * HOUR
    model.update(y, scores, sample_weight=weights, groups=cells % STREAMS, timestamp=times)
    return model


def each(model, reference, name, **options):
    found = sm.alarms(
        model, reference, name, tolerance=0, horizon=1, frequency_weights=True, **options
    )
    return {alarm.group: alarm for alarm in found}  # the last of each stream


def false_alarms(case, positives, reference_panes=30, uneven=0.0, repeats=2):
    rng, fired = np.random.default_rng(positives), np.zeros(len(JUDGED))
    for _ in range(repeats):
        traffic = rng.lognormal(-(uneven**2) / 2, uneven, (PANES, STREAMS))
        model = streams(rng, (10 * positives * traffic).astype(int))
        sizes = np.full((reference_panes, STREAMS), 10 * positives)
        reference = streams(rng, sizes).total() if reference_panes else None
        fired += [len(each(model, reference, name)) / STREAMS / repeats for name in JUDGED]
    return case, *(f"{share:.1%}" for share in fired), verdict(case, fired.max() <= 0.05)


def while_filling(panes=10, looks=10, repeats=2):
    """The horizon is these panes, and `false_alarm` makes up for the hundred streams."""
    rng, fired = np.random.default_rng(1), {name: set() for name in JUDGED}
    for repeat in range(repeats):
        model, reference = None, streams(rng, np.full((1, STREAMS), 30_000)).total()
        for look in range(panes * looks):
            model = streams(rng, np.full((1, STREAMS), 300), first=look // looks, model=model)
            for name, seen in fired.items():
                found = each(model, reference, name, false_alarm=0.05 * STREAMS / panes)
                seen |= {(repeat, group) for group in found}
    shares = [len(seen) / STREAMS / repeats for seen in fired.values()]
    case = f"300 positives a pane, asked {looks} times in each of {panes} panes"
    return case, *(f"{share:.1%}" for share in shares), verdict(case, max(shares) <= 0.05)


def drop(trials=300):
    rng, delays, misdatings = np.random.default_rng(2), [], []
    for _ in range(trials):
        model = sm.Window(sm.BinaryMetrics(), size=1000)
        model.update(*rows(rng, 20_000))
        model.update(*rows(rng, 30_000, 0.81))
        found = sm.alarms(model, sm.evaluate(*rows(rng, 30_000)), tolerance=0)
        found = [alarm for alarm in found if alarm.raised >= 20_000]
        delays.append(found[0].raised // 1000 - 19 if found else np.inf)
        misdatings.append(abs(found[0].start // 1000 - 20) if found else np.inf)
    yield "median bad panes until it is raised", np.median(delays), 5, "panes"
    yield "median error of its start", np.median(misdatings), 2, "panes"


def adwin_rises(errors, delta):
    """The rows at which ADWIN finds that the error rate has risen."""
    detector = drift.ADWIN(delta, CLOCK)
    for row, error in enumerate(errors.tolist()):
        before = detector.estimation
        detector.update(error)
        if detector.drift_detected and detector.estimation > before:
            yield row


def our_rises(errors, with_reference, false_alarm):
    """For each stream, the rows at which it alarms. A pane is as long as ADWIN's own clock."""
    trials, size = errors.shape
    model, reference = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h"), None
    groups, places = np.indices(errors.shape).reshape(2, -1)
    model.update(errors.ravel(), y_pred=0 * groups, groups=groups, timestamp=places // CLOCK * HOUR)
    if with_reference:
        reference, wrong = (
            sm.Grouped(sm.BinaryMetrics()),
            np.random.default_rng(6).random(groups.size) < 0.1,
        )
        reference.update(wrong, y_pred=0 * groups, groups=groups)
    shared = false_alarm * trials / (size // CLOCK)  # This gives each stream `false_alarm` in all.
    rises = [[] for _ in range(trials)]
    for alarm in sm.alarms(
        model, reference, "error_rate", tolerance=0, false_alarm=shared, horizon=1
    ):
        rises[alarm.group].append((int(alarm.raised.timestamp()) // HOUR + 1) * CLOCK - 1)
    return rises


def beside_adwin(size=20_000, trials=100):
    """Each gets the loosest of its settings at which at most 5% of healthy streams alarm."""
    rng, rates = np.random.default_rng(3), (0.12, 0.15, 0.2)
    healthy = rng.random((trials, size)) < 0.1
    changed = [rng.random((trials, size)) < np.repeat([0.1, rate], size // 2) for rate in rates]
    detectors = {
        "ADWIN": (
            lambda errors, delta: [adwin_rises(own, delta) for own in errors],
            (0.05, 0.02, 0.01, 0.002),
        ),
        "ours, no reference": (
            lambda errors, chance: our_rises(errors, False, chance),
            (0.4, 0.3, 0.2, 0.1, 0.05),
        ),
        "ours, with a reference": (
            lambda errors, chance: our_rises(errors, True, chance),
            (0.2, 0.1, 0.05),
        ),
    }
    for name, (detect, settings) in detectors.items():
        for setting in settings:
            if (
                share := np.mean([next(iter(own), 0) > 0 for own in detect(healthy, setting)])
            ) <= 0.05:
                break
        firsts = [
            [next((at for at in own if at >= size // 2), np.inf) for own in detect(errors, setting)]
            for errors in changed
        ]
        delays = np.median(firsts, axis=1) + 1 - size // 2
        if name == "ADWIN":
            theirs, is_met = delays, ""
        else:
            is_met = verdict(f"beside ADWIN: {name}", (delays <= theirs).all())
        yield name, setting, f"{share:.0%}", *(f"{delay:,.0f}" for delay in delays), is_met


def cost_a_row(size=2_000_000):
    errors = np.random.default_rng(4).random(size) < 0.1
    peer = seconds(lambda: [*adwin_rises(errors[:200_000], 0.002)]) / 200_000

    def watch(pane):
        model = sm.Window(sm.BinaryMetrics(), size=pane)
        model.update(labels, scores)
        return sm.alarms(model, reference, "error_rate")

    labels, scores = np.zeros(size, bool), errors.astype(np.float32)
    reference = sm.evaluate(labels[:30_000], scores[:30_000])
    for pane in 2000, 20_000:
        ours = seconds(lambda pane=pane: watch(pane)) / size
        yield f"counting and alarms, for each row in panes of {pane:,}", ours, {"ADWIN": peer}, 20


def census():
    peer = isolated.run(PEER)
    past, later = (sm.Window(sm.BinaryMetrics(), size=CHUNK) for _ in range(2))
    for model, columns in zip((past, later), peer["rows"], strict=True):
        model.update(*columns)
    for name, chunks in peer["alerts"].items():
        found = sm.alarms(later, past, name)
        spans = [
            (a.start // CHUNK, a.raised // CHUNK, (a.end or later.count) // CHUNK - 1)
            for a in found
        ]
        ours = "; ".join(f"{first} to {last}, raised in {raised}" for first, raised, last in spans)
        is_found = (
            verdict("the census incident", [span[0] for span in spans] == [26])
            if name == "recall"
            else ""
        )
        yield name, ours or "none", ", ".join(map(str, chunks)) or "none", is_found


def timings():
    rng, model = np.random.default_rng(5), sm.Window(sm.BinaryMetrics(), size=1000)
    model.update(*rows(rng, 900_000))
    model.update(*rows(rng, 100_000, 0.8))
    reference = sm.evaluate(*rows(rng, 30_000))
    for name in *JUDGED, "estimated_roc_auc", "drift_ks":
        yield (
            f"{name}, 1,000 panes of 1,000 rows",
            seconds(lambda n=name: sm.alarms(model, reference, n)),
            0.2,
            "s",
        )
    yield "roc_auc, the same without a reference", seconds(lambda: sm.alarms(model)), 0.2, "s"
    grouped, size = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h"), 1_200_000
    grouped.update(
        *rows(rng, size),
        groups=rng.integers(10_000, size=size),
        timestamp=np.arange(size) * 12 // size * HOUR,
    )
    taken = seconds(lambda: sm.alarms(grouped, reference, ["roc_auc", "recall", "precision"]))
    yield "three metrics, 12 panes of 10,000 groups", taken, 1, "s"


def main():
    def cases():
        for positives in 10, 100, 1000, 10_000, 100_000:
            yield false_alarms(f"{positives:,} positives a pane", positives)
        yield false_alarms("10 positives a pane, a reference of 3 panes", 10, 3)
        yield false_alarms("10 positives a pane, very uneven traffic", 10, uneven=1.5)
        yield false_alarms("100 positives a pane, no reference", 100, 0)
        yield while_filling()

    table("Healthy streams with any alarm in 100 panes", ["", *JUDGED, "at most 5%"], cases())
    limits("AUC drops from 0.85 to 0.81, in panes of 1,000 rows with 10% positives", drop())
    table(
        "Median rows until a rise in error rate from 10% is raised, in streams of 20,000 rows",
        [
            "",
            "delta or false_alarm",
            "healthy streams that alarm",
            "to 12%",
            "to 15%",
            "to 20%",
            "no later",
        ],
        beside_adwin(),
    )
    races("Cost beside ADWIN", cost_a_row())
    table(
        f"The census file, in chunks of {CHUNK:,} numbered from 0",
        ["", "our alarms", "NannyML's alerts", "dated"],
        census(),
    )
    limits("Time", timings())
