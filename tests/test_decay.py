"""`Window.decayed` equals counting the rows with weights that fall with their age."""

import numpy as np
import pytest
from kinds import LEAVES, UNLABELLED, arguments, make

import streammetrics as sm

HOUR = 3600


def same(found, wanted):
    assert found.compute_all() == pytest.approx(wanted.compute_all(), nan_ok=True)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("nesting", ["", "grouped "])
@pytest.mark.parametrize("leaf", sorted({*LEAVES, *UNLABELLED} - {"crowded"}))
def test_every_kind_equals_a_weighted_count(leaf, nesting, is_weighted):
    given = arguments(f"window {nesting}{leaf}", 30)
    weights = np.random.default_rng(0).uniform(0.5, 2, 30) if is_weighted else np.ones(30)
    window, wanted = make(f"window {nesting}{leaf}"), make(nesting + leaf)
    window.update(**given, sample_weight=weights if is_weighted else None)
    before, hours = window.to_bytes(), given.pop("timestamp") // HOUR
    wanted.update(**given, sample_weight=weights * 0.5 ** ((hours.max() - hours) / 2))
    found = sm.from_bytes(window.decayed("2h").to_bytes())
    same(found, wanted)
    assert window.to_bytes() == before
    if nesting:
        found, wanted = found["west"], wanted["west"]
    if leaf == "paired":
        assert found.roc_auc_test() == pytest.approx(wanted.roc_auc_test())
    elif leaf in LEAVES:
        assert found.confidence_interval("recall") == pytest.approx(
            wanted.confidence_interval("recall")
        )


def test_large_panes_stay_within_their_bounds():
    rng, hours = np.random.default_rng(1), np.arange(60_000) // 10_000
    scores = rng.random(60_000)
    y = rng.random(60_000) < np.where(hours < 3, scores, 0.5)
    window = sm.Window(sm.Grouped(sm.BinaryMetrics(max_bins=256)), size="1h")
    window.update(y, scores, groups="a", timestamp=hours * HOUR)
    exact = sm.evaluate(y, scores, sample_weight=0.5 ** (5 - hours), max_bins=None)
    found = sm.from_bytes(window.decayed("1h").to_bytes())["a"]
    lower, upper = found.bounds("roc_auc")
    assert lower <= exact.roc_auc() <= upper < lower + 0.03
    assert found.confidence_interval("f1") == pytest.approx(exact.confidence_interval("f1"))


def test_ages_by_rows_by_months_and_from_a_given_time():
    rows = sm.Window(sm.BinaryMetrics(), size=2)
    assert rows.decayed(2).count == 0
    rows.update([1] * 4, [0.1, 0.1, 0.9, 0.9])
    assert rows.decayed(1).recall() == 0.8
    months = sm.Window(sm.BinaryMetrics(), size="1mo")
    days = ["1990-01-01", "2026-02-10", "2026-03-10", "2026-04-10"]
    months.update([1] * 4, [0.1, 0.1, 0.9, 0.1], timestamp=days)
    march = months.decayed("14d", now="2026-03-20")
    assert (march.recall(), march.count) == (0.8, 2)
    with pytest.raises(ValueError, match="half_life"):
        months.decayed(7)
