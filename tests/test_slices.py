"""Weak slices and fairness: values against SciPy and pandas, and error rates by simulation."""

import math

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, full
from metric_arguments import REQUIRED
from scipy import stats
from streams import calibrated

import streammetrics as sm
from streammetrics._analysis import slices_contrast
from streammetrics._measures.catalog import METRICS

ROWS = 12_000
KEYS = {"shop": np.arange(ROWS) % 4, "app": np.arange(ROWS) // 4 % 3}
IN_SHOP, IN_APP = KEYS["shop"] == 3, KEYS["app"] == 1


def counted(y, scores, groups=KEYS, weights=None, **options):
    m = sm.Grouped(sm.BinaryMetrics(**options))
    m.update(y, scores, groups=groups, sample_weight=weights)
    return m


def simulated(auc, seed=0, groups=KEYS, share=0.3):
    return counted(*calibrated(np.random.default_rng(seed), auc, ROWS, share), groups)


def recalls(**counts):
    """Groups of positives alone, each given as those found and those missed."""
    m = sm.Grouped(sm.BinaryMetrics())
    for key, (found, missed) in counts.items():
        m.update([1] * (found + missed), [0.9] * found + [0.1] * missed, groups=key)
    return m


def test_a_rate_is_tested_against_all_other_rows():
    weak = sm.weak_slices(m := recalls(a=(180, 20), b=(350, 50), c=(60, 40)), "recall")
    test = stats.chi2_contingency([[60.5, 39.5], [530, 70]], False, "log-likelihood")
    lower, upper = m["c"].confidence_interval("recall")
    assert {name: column[0] for name, column in weak.items()} == {
        "slice": {"group": "c"},
        "rows": 100,
        "value": 0.6,
        "lower": pytest.approx(lower),
        "upper": pytest.approx(upper),
        "reference": pytest.approx(530 / 600),
        "p_value": pytest.approx(3 * test.pvalue),
    }
    assert sm.weak_slices(m, "fnr")["p_value"] == pytest.approx(weak["p_value"])
    assert not sm.weak_slices(m, "recall", tolerance=0.2)["slice"]
    assert not sm.weak_slices(m, "recall", false_alarm=1e-12)["slice"]


@pytest.mark.parametrize("metric", [name for name, entry in METRICS.items() if entry.can_worsen])
def test_every_metric_finds_a_broken_slice_in_its_bad_direction(metric):
    rng, shop = np.random.default_rng(1), KEYS["shop"]
    y, scores = calibrated(rng, 0.95, ROWS, 0.3)
    broken = counted(y, np.where(IN_SHOP, rng.random(ROWS), scores), shop)
    weak = sm.weak_slices(broken, metric, **REQUIRED[metric])
    assert weak["slice"] == [{"group": 3}]


@pytest.mark.parametrize("factor", [0.7, 1.4])
def test_a_ratio_is_bad_on_both_sides(factor):
    y, scores = calibrated(np.random.default_rng(2), 0.6, ROWS, 0.2)
    weak = sm.weak_slices(counted(y, scores * np.where(IN_SHOP, factor, 1)), "calibration_ratio")
    assert weak["slice"] == [{"shop": 3}]


def test_the_table_names_the_slice_that_accounts_for_the_others():
    assert sm.weak_slices(simulated(np.where(IN_SHOP, 0.7, 0.85)))["slice"] == [{"shop": 3}]
    cell = sm.weak_slices(simulated(np.where(IN_SHOP & IN_APP, 0.6, 0.85)))
    assert cell["slice"] == [{"shop": 3, "app": 1}, {"shop": 3}, {"app": 1}]
    assert cell["value"] == sorted(cell["value"])
    nested = {"region": KEYS["shop"] // 3, "shop": KEYS["shop"]}
    weak = sm.weak_slices(simulated(np.where(IN_SHOP, 0.7, 0.85), groups=nested))
    assert sorted(weak["slice"], key=str) == [{"region": 1}, {"shop": 3}]


def test_a_pair_of_columns_is_found_among_many():
    rng = np.random.default_rng(3)
    keys = KEYS | {name: rng.integers(3, size=ROWS) for name in "abcde"}
    m = simulated(np.where(IN_SHOP & IN_APP, 0.6, 0.85), groups=keys)
    assert sm.weak_slices(m)["slice"][0] == {"shop": 3, "app": 1}
    assert {"shop": 3, "app": 1} not in sm.weak_slices(m, depth=1)["slice"]


def test_slices_that_differ_only_in_their_share_of_positives_are_not_weak():
    m = simulated(0.75, share=np.where(IN_SHOP, 0.7, 0.1))
    assert m.total().roc_auc() > max(m.table(["roc_auc"])["roc_auc"]) + 0.05
    assert not sm.weak_slices(m)["slice"]


def test_many_tiny_slices_do_not_make_a_large_one_look_weak():
    m = simulated(0.7, groups=np.maximum(np.arange(ROWS) // 8, 750), share=0.2)
    assert m.mean("average_precision") > m[750].average_precision() + 0.15
    assert not sm.weak_slices(m, "average_precision")["slice"]


def test_small_slices_are_not_badly_calibrated_by_their_noise():
    m = simulated(0.85, groups=np.minimum(np.arange(ROWS) // 100, 8))
    assert not sm.weak_slices(m, "calibration_error")["slice"]


def test_tiny_and_one_class_slices():
    m = recalls(a=(990, 10), stray=(0, 1), few=(0, 4))
    m.update([0] * 50, [0.9] * 50, groups="negatives")
    assert sm.weak_slices(m, "recall")["slice"] == [{"group": "few"}]
    assert sm.weak_slices(m, "precision")["slice"] == [{"group": "negatives"}]
    assert not sm.weak_slices(m)["slice"]
    for lonely in recalls(), recalls(a=(5, 5)):
        assert not any(sm.weak_slices(lonely, "recall").values())
        assert math.isnan(sm.fairness(lonely)["gap"][1])


def test_a_baseline_shows_what_got_worse_and_not_what_was_always_weak():
    always = np.where(KEYS["shop"] == 0, 0.7, 0.85)
    before, after = simulated(always), simulated(np.where(IN_SHOP, 0.75, always), 1)
    weak = sm.weak_slices(after, baseline=before)
    assert weak["slice"][0] == {"shop": 3}
    assert all(found.get("shop") != 0 for found in weak["slice"])
    assert weak["reference"][0] == before.by("shop")[3].roc_auc()
    assert sm.weak_slices(after, baseline=before.by("app", "shop")) == weak
    for model, baseline in [
        (after.by("shop"), before),
        (after.by("shop"), simulated(always, groups=KEYS["shop"].astype(str))),
        (simulated(np.where(IN_SHOP, 0.75, always), 1, {"shop": KEYS["shop"]}), before),
    ]:
        assert sm.weak_slices(model, baseline=baseline)["slice"] == [{"shop": 3}]
    assert not sm.weak_slices(before, baseline=after)["slice"]
    assert not sm.weak_slices(after.empty(), baseline=before)["slice"]
    new = recalls(a=(90, 10), new=(0, 100))
    assert not sm.weak_slices(new, "recall", baseline=recalls(a=(90, 10), old=(9, 0)))["slice"]


@pytest.mark.parametrize("metric", ["roc_auc", "recall", "f1", "log_loss"])
@pytest.mark.parametrize(("score", "weight"), [(999, 1), (0, 1), (0.1, 1e9)])
def test_one_stray_row_hides_no_weak_slice(metric, score, weight):
    m = simulated(np.where(IN_SHOP, 0.7, 0.85), groups=KEYS["shop"])
    m.update(1, score, groups="stray", sample_weight=weight)
    assert sm.weak_slices(m, metric)["slice"] == [{"group": 3}]


def test_weights_are_sampling_weights_unless_they_are_frequencies():
    m = counted([1] * 4, [0.9, 0.1] * 2, [1, 1, 2, 2], [90, 10, 60, 40])
    assert not sm.weak_slices(m, "recall")["slice"]
    assert sm.fairness(m, ["tpr"])["lower"] == [0]
    repeated = recalls(a=(90, 10), b=(60, 40))
    for function, column in (sm.weak_slices, "p_value"), (sm.fairness, "lower"):
        found = function(m, "tpr", frequency_weights=True)[column]
        assert found == pytest.approx(function(repeated, "tpr")[column])
        assert found[0] > 0


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "grouped" in kind])
def test_any_nesting_with_groups(kind):
    m = full(kind)
    assert not sm.weak_slices(m, "accuracy", baseline=full(kind, seed=1))["slice"]
    if kind.endswith(("binary", "paired")):
        assert sm.fairness(m)["groups"] == [3] * 4


def test_several_classes_and_a_join():
    y, m = np.arange(ROWS) // 12 % 3, sm.Grouped(sm.MulticlassMetrics(3))
    is_wrong = np.random.default_rng(4).random(ROWS) < np.where(IN_SHOP, 0.3, 0.1)
    m.update(y, y_pred=(y + is_wrong) % 3, groups=KEYS)
    assert sm.weak_slices(m, "f1", average="macro")["slice"] == [{"shop": 3}]
    with pytest.raises(sm.InputError, match="predicted label"):
        sm.weak_slices(m)
    join = sm.LabelJoin(sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h"), max_wait="1h")
    join.add_predictions(np.arange(ROWS), ~is_wrong, groups=KEYS)
    join.add_labels(np.arange(ROWS), np.ones(ROWS))
    assert sm.weak_slices(join, "recall")["slice"] == [{"shop": 3}]


def test_metrics_that_only_several_labels_have():
    m, y = sm.Grouped(sm.MultilabelMetrics(3)), np.ones((ROWS, 3), bool)
    is_right = np.random.default_rng(4).random(y.shape) < np.where(IN_SHOP, 0.7, 0.9)[:, None]
    m.update(y, y_pred=is_right, groups=KEYS)
    for metric in "hamming_loss", "subset_accuracy":
        assert sm.weak_slices(m, metric)["slice"] == [{"shop": 3}]
        assert f"{metric}_upper" in m.table(level=0.95)
    assert "top_2_accuracy_upper" in full("grouped multiclass").table(level=0.95)


def test_flag_rates_need_no_labels():
    m = simulated(np.where(IN_SHOP, 0.7, 0.85))
    assert sm.fairness(sm.score_distribution(m)) == sm.fairness(m, ["flag_rate"])
    with pytest.raises(sm.InputError, match="without labels"):
        sm.fairness(sm.score_distribution(m), ["tpr"])


@pytest.mark.heavy
def test_the_worst_of_very_many_tiny_slices_is_no_finding():
    rng = np.random.default_rng(8)
    scores = rng.random(1_000_000, np.float32)
    m = counted(rng.random(1_000_000) < scores, scores, np.arange(1_000_000) // 10)
    assert min(m.table(["roc_auc"])["roc_auc"]) == 0
    assert not sm.weak_slices(m)["slice"]


def test_gaps_equal_those_of_pandas():
    y, scores = calibrated(np.random.default_rng(5), np.where(IN_SHOP, 0.7, 0.85), ROWS, 0.3)
    frame = pd.DataFrame({"y": y, "flag": scores >= 0.4, "shop": KEYS["shop"]})
    gaps = sm.fairness(counted(y, scores, frame.shop), threshold=0.4).to_pandas()
    rows = [(frame, "flag"), (frame[y], "flag"), (frame[~y], "flag"), (frame[frame.flag], "y")]
    for gap, (part, column) in zip(gaps.itertuples(), rows, strict=True):
        rates = part.groupby("shop")[column].mean()
        assert (gap.highest, gap.lowest) == (rates.idxmax(), rates.idxmin())
        assert (gap.gap, gap.ratio) == pytest.approx((np.ptp(rates), rates.min() / rates.max()))
        assert gap.lower <= gap.gap <= gap.upper


def test_a_small_group_neither_makes_a_gap_nor_gets_the_blame():
    gaps = sm.fairness(recalls(a=(900, 100), b=(800, 200), small=(10, 0), stray=(0, 1)), ["tpr"])
    assert (gaps["highest"], gaps["lowest"], gaps["groups"]) == (["small"], ["b"], [3])
    assert (gaps["clearly_higher"], gaps["clearly_lower"]) == (["a"], ["b"])
    assert sm.fairness(recalls(a=(1, 0), b=(0, 1)), ["tpr"])["gap"] == [1]


def test_the_interval_of_a_gap_is_that_of_the_best_pair():
    rng = np.random.default_rng(6)
    sizes = rng.integers(20_000, 200_000, 40)
    found = rng.binomial(sizes, rng.uniform(0.45, 0.55, 40))
    m = counted([1] * 80, [0.9, 0.1] * 40, np.arange(80) // 2, np.c_[found, sizes - found].ravel())
    gaps, rates = sm.fairness(m, ["tpr"], frequency_weights=True), found / sizes
    variances = rates * (1 - rates) / sizes
    differences, errors = rates[:, None] - rates, np.sqrt(variances[:, None] + variances)
    lower = (differences - stats.norm.isf(0.025 / (40 * 39)) * errors).max()
    upper = (differences + stats.norm.isf(0.025) * errors).max()
    assert [*gaps["lower"], *gaps["upper"]] == pytest.approx([lower, upper], abs=2e-5)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("groups", "share", "is_weighted"), [(20, 0.02, False), (200, 0.2, False), (60, 0.2, True)]
)
def test_groups_that_are_alike_seldom_differ(groups, share, is_weighted):
    rng, found = np.random.default_rng(groups), []
    for _ in range(60):
        weights = rng.lognormal(size=6000) if is_weighted else None
        rows = *calibrated(rng, 0.85, 6000, share), np.arange(6000) % groups, weights
        m = counted(*rows, thresholds=[share])
        tables = [sm.weak_slices(m, name) for name in ("roc_auc", "precision", "log_loss")]
        found.append([*(bool(t["slice"]) for t in tables), any(sm.fairness(m)["lower"])])
    assert np.mean(found) <= 0.05
    assert np.mean(found, axis=0).max() <= 0.1


def test_the_interval_of_a_gap_covers_it():
    rng, held = np.random.default_rng(7), 0
    for _ in range(200):
        found = rng.binomial(200, [0.9, 0.85, 0.85, 0.7]).tolist()
        gaps = sm.fairness(recalls(**{f"g{i}": (n, 200 - n) for i, n in enumerate(found)}), ["tpr"])
        held += gaps["lower"][0] <= 0.2 <= gaps["upper"][0]
    assert held >= 190


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: sm.weak_slices(m.total()), "must have groups"),
        (lambda m: sm.weak_slices(m, baseline=m.total()), "baseline must have groups"),
        (lambda m: sm.weak_slices(m, baseline=m.by("shop")), "group both alike"),
        (lambda m: sm.weak_slices(m.by("app"), baseline=m.by("shop")), "group both alike"),
        (lambda m: sm.weak_slices(m, baseline=full("grouped multiclass")), "one kind"),
        (lambda m: sm.weak_slices(m, "flag_rate"), "fairness"),
        (lambda m: sm.weak_slices(m, "auc"), "no metric"),
        (lambda m: sm.weak_slices(m, "f1"), "from_logits"),
        (lambda m: sm.weak_slices(m, threshold=1), "no argument"),
        (lambda m: sm.weak_slices(m, false_alarm=5), "between 0 and 1"),
        (lambda m: sm.weak_slices(m, tolerance=math.nan), "0 or more"),
        (lambda m: sm.weak_slices(m, "ks"), "largest"),
        (lambda m: sm.weak_slices(counted(1, 1, dict.fromkeys(map(str, range(50))))), "depth"),
        (lambda m: sm.weak_slices(full("grouped scores")), "label"),
        (lambda m: sm.fairness(m), "from_logits"),
        (lambda m: sm.fairness(m, ["f1"]), "choose from"),
        (lambda m: sm.fairness(m, level=95), "level"),
        (lambda m: sm.fairness(full("grouped multiclass")), "binary"),
    ],
)
def test_refusals(call, message, monkeypatch):
    monkeypatch.setattr(slices_contrast, "MAX_SLOW_SLICES", 10)
    with pytest.raises(ValueError, match=message):
        call(counted(IN_APP, np.arange(ROWS)))


def test_a_multiclass_brier_score_may_pass_one():
    rng, keys = np.random.default_rng(0), np.arange(ROWS) % 3
    y, scores = rng.integers(3, size=(2, ROWS)), rng.dirichlet([0.1] * 3, (2, ROWS))
    y[1] = np.where(keys == 0, scores[1].argmin(axis=1), y[1])
    before, now = (sm.Grouped(sm.MulticlassMetrics(3, max_bins=64)) for _ in "ab")
    before.update(y[0], scores[0], groups=keys)
    now.update(y[1], scores[1], groups=keys)
    assert min(before.table(["brier_score"])["brier_score"]) > 1.1
    assert not sm.weak_slices(before, "brier_score")["slice"]
    for baseline in None, before:
        assert sm.weak_slices(now, "brier_score", baseline=baseline)["slice"] == [{"group": 0}]
    assert sm.verdict(now.total(), before.total(), metrics=["brier_score"]).status == "worse"
    record = next(r for r in sm.snapshot(now) if r.metric == "brier_score")
    assert record.bounds == now.total().bounds("brier_score")


@pytest.mark.parametrize("classes", [None, 3])
def test_a_slice_is_weak_against_a_baseline_without_any_spread(classes):
    keys = np.arange(1400) % 2
    scores = np.tile([0.998, 0.001, 0.001], (1400, 1)) if classes else np.full(1400, 0.001)
    leaf = sm.MulticlassMetrics(classes) if classes else sm.BinaryMetrics()
    before, now = sm.Grouped(leaf), sm.Grouped(leaf)
    before.update(0 * keys, scores, groups=keys)
    now.update(keys * (np.arange(1400) < 700), scores, groups=keys)
    assert 0 < before[0].confidence_interval("brier_score").upper < 0.02
    assert sm.weak_slices(now, "brier_score", baseline=before)["slice"] == [{"group": 1}]


def test_a_perfect_baseline_shows_a_broken_slice_and_no_rounding_errors():
    def perfect(seed, is_flipped=False):
        rng = np.random.default_rng(seed)
        y = rng.random(ROWS) < 0.5
        return counted(y ^ (IN_SHOP & is_flipped), np.abs(y - 1e-13 * rng.random(ROWS)))

    assert not sm.weak_slices(perfect(0), "calibration_ratio", baseline=perfect(1))["slice"]
    weak = sm.weak_slices(perfect(0, is_flipped=True), "brier_score", baseline=perfect(1))
    assert weak["slice"][0] == {"shop": 3}


@pytest.mark.parametrize("metric", [name for name, entry in METRICS.items() if entry.can_worsen])
def test_an_empty_side_has_no_weak_slices(metric):
    m = simulated(0.8)
    for model, baseline in (m.empty(), m), (m, m.empty()), (m.empty(), None):
        weak = sm.weak_slices(model, metric, baseline=baseline, **REQUIRED[metric])
        assert weak["slice"] == []


def test_a_collapsed_slice_is_found_beside_values_that_are_perfect_but_for_rounding():
    for seed in range(10):
        y, groups = np.random.default_rng(seed).integers(3, size=2000), np.arange(2000) % 4
        m = sm.Grouped(sm.MulticlassMetrics(3))
        m.update(y, y_pred=np.where(groups == 3, y[::-1], y), groups=groups)
        assert sm.weak_slices(m, "mcc")["slice"] == [{"group": 3}]


def test_rounding_makes_no_perfect_slice_weak():
    for seed in range(20):
        y = np.random.default_rng(seed).integers(3, size=4000)
        m = sm.Grouped(sm.MulticlassMetrics(3))
        m.update(y, y_pred=y, groups=np.arange(4000) % 4)
        assert sm.weak_slices(m, "mcc")["slice"] == []
