"""Windows on a bad day: stray times, wrong clocks, keys that come and go, and restarts."""

import time

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from support import binary, filled

import streammetrics as sm
from streammetrics._compose import nested_state
from streammetrics._inputs import times

HOUR, DAY, START = 3600, 86400, 1_700_006_400  # midnight


def window(template=None, **options):
    return sm.Window(template or sm.BinaryMetrics(), **{"size": "1h", "step": "5m"} | options)


def feed(m, rows, moment, one_by_one=False, **keywords):
    for size in [1] * rows if one_by_one else [rows]:
        m.update([1] * size, [0.9] * size, timestamp=moment, **keywords)
        m.count  # noqa: B018 (so that each row meets the state alone)
    return m


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("rows_before", [0, 50])
@pytest.mark.parametrize("age", [0, 400 * DAY], ids=["live", "replay"])
def test_a_lone_row_far_ahead_silences_nothing(age, rows_before, one_by_one):
    now, m = time.time() - age, window(keep="1h")
    feed(feed(m, rows_before, now), 1, now + 9 * HOUR)
    m = feed(sm.from_bytes(m.to_bytes()), 50, now, one_by_one)
    assert (m.compute()["count"], m.late, m.count) == (rows_before + 50, 0, rows_before + 51)


def test_strays_scattered_through_a_replay_never_move_the_window():
    m = window(keep="1h")
    for turn in range(12):
        feed(feed(m, 1000, START + 300 * turn), 1, START + DAY * (1 + turn * 7 % 12))
        assert m.compute()["count"] == 1000 * (turn + 1)


@pytest.mark.parametrize(("rows", "days_apart"), [(100, 1), (10_000, 0)])
def test_strays_do_not_add_up_while_the_stream_goes_on(rows, days_apart):
    m = window(keep="1h")
    for hour in range(30):
        feed(feed(m, rows, START + HOUR * hour), 1, START + DAY * (365 + days_apart * hour))
        m = sm.from_bytes(m.to_bytes()).copy()
        assert (m.compute()["count"], m.late) == (rows, 0)


def test_strays_do_not_take_over_in_a_quiet_hour():
    m = feed(window(keep="1h"), 10_000, START)
    m.update([1] * 5, [0.9] * 5, timestamp=START + DAY * np.arange(100, 105))
    for hour, rows in enumerate([10_000, 50, 10_000], 1):
        assert feed(m, rows, START + HOUR * hour).compute()["count"] == rows


def test_a_real_gap_moves_the_window_after_a_few_rows():
    m = feed(window(keep="1h"), 100_000, START)
    assert feed(m, 11, START + DAY).compute()["count"] == 11
    for step in range(1, 13):
        assert len(m.panes()) == 1 + step  # nothing is archived until they have lasted a window
        feed(m, 1, START + DAY + 300 * step)
    assert min(m.panes()) == m.span()[0]


@pytest.mark.parametrize("step", ["5m", "1h"])
@pytest.mark.parametrize("wrong_rows", [11, 1000])
def test_a_batch_with_one_wrong_time_costs_only_its_own_rows(step, wrong_rows):
    m = window(step=step, keep="8h")
    for hour in range(20):
        feed(m, 1000, START + HOUR * hour)
        assert (m.compute()["count"], m.late) == (1000, 0)
        assert len(m.panes()) == min(hour + 1, 8) + (hour > 10)
        if hour == 10:
            m = sm.from_bytes(feed(m, wrong_rows, START + 365 * DAY).to_bytes())


def test_a_worker_whose_clock_is_wrong_costs_only_its_own_rows(monkeypatch):
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(times, "now", lambda: int((now + 30 * DAY) * 1e6))
        wrong = feed(window(keep="1h"), 5000, now + 30 * DAY).to_bytes()
    for merged in (
        feed(window(keep="1h"), 100, now) + sm.from_bytes(wrong),
        feed(sm.from_bytes(wrong), 100, now),
    ):
        assert (merged.compute()["count"], merged.late, merged.count) == (100, 0, 5100)


def test_rows_ahead_of_the_wall_clock_show_when_their_time_comes(monkeypatch):
    now = time.time()
    m = feed(feed(window(), 20, now), 30, now + 2 * HOUR)
    assert m.compute()["count"] == 20
    monkeypatch.setattr(times, "now", lambda: int((now + 2 * HOUR + 1) * 1e6))
    assert m.compute()["count"] == 30


def test_the_repr_says_which_span_each_count_covers():
    m = feed(feed(window(), 70, START), 30, START + DAY)
    assert repr(m).startswith("Window(current 1h: count=30, ")
    assert repr(m).endswith("; all time: count=100)")


NESTINGS = {
    "window of groups": lambda **limit: window(sm.Grouped(sm.BinaryMetrics(), **limit), keep="2h"),
    "groups of windows": lambda **limit: sm.Grouped(window(keep="2h"), **limit),
}


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("limit", [{"max_groups": 50}, {}])
def test_keys_that_come_and_go_use_up_nothing(nesting, limit, monkeypatch):
    monkeypatch.setattr(nested_state, "MAX_IDLE_KEYS", 60)
    m = NESTINGS[nesting](**limit)
    for day in range(30):
        keys = ["steady", *range(19 * day, 19 * day + 19)]
        m.update([0, 1] * 10, [0.2, 0.8] * 10, groups=keys, timestamp=START + day * DAY)
        m = sm.from_bytes(m.to_bytes()) if day % 7 == 0 else m
    groups = m.total() if nesting == "window of groups" else m.without_window()
    assert groups.total() == binary([0, 1] * 300, [0.2, 0.8] * 300)
    assert (m.count, m.compute()["count"], groups["steady"].count) == (600, 20, 30)
    assert 20 <= len(groups) <= limit.get("max_groups", 100)


def test_idle_keys_stay_in_the_total_while_there_is_room():
    m = NESTINGS["window of groups"]()
    for day in range(5):
        feed(m, 20, START + day * DAY, groups=day)
    assert m.total().table(["count"]) == {"group": [0, 1, 2, 3, 4], "count": [20] * 5}


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("as_events", [False, True])
def test_the_limit_holds_for_rows_that_wait_and_for_merges(nesting, as_events):
    m, wrap = NESTINGS[nesting](max_groups=3), (lambda x: x) if as_events else (lambda x: [x])
    for key in "abcab":
        m.update(wrap(1), wrap(0.5), groups=key, timestamp=START)
    with pytest.raises(sm.InputError, match="4 groups, with new keys such as 'd'") as refusal:
        m.update(wrap(1), wrap(0.5), groups="d", timestamp=START)
    with pytest.raises(sm.InputError, match="max_groups=3"):
        m += feed(m.empty(), 1, START, groups="e")
    assert (refusal.value.option, m.count) == ("max_groups", 5)


def test_groups_forget_keys_by_their_own_limit_after_a_merge():
    template = window(keep="1h")
    m = sm.Grouped(template, max_groups=2).merge(feed(sm.Grouped(template), 20, START, groups=0))
    for day in range(1, 5):
        for step in range(13):
            feed(m, 20, START + day * DAY + 300 * step, groups=day // 2)
    assert (list(m), m.count) == ([1, 2], 1060)


def test_a_limit_does_not_stop_a_merge():
    old = filled(sm.Grouped(sm.BinaryMetrics(), max_groups=10_000), 1, 0.5, groups="a")
    new = sm.Grouped(sm.BinaryMetrics())
    new.load_state_dict(old.state_dict())
    assert ((new + old)["a"].count, new.options.max_groups) == (2, 10_000_000)


@pytest.mark.parametrize(
    ("options", "panes", "current"),
    [
        ({"size": "2h", "step": "10m"}, 12, 2400),
        ({"size": "30m", "step": "150s"}, 24, 600),
        ({"keep": "1h"}, 12, 1200),
    ],
)
def test_rows_carry_over_to_other_lengths(options, panes, current):
    old = filled(window(), [1] * 2400, [0.9] * 2400, timestamp=START + 3 * np.arange(2400))
    new = window(**options).carry_over(old)
    assert (len(new.panes()), new.compute()["count"], new.total()) == (panes, current, old.total())
    assert sm.from_bytes(new.to_bytes()) == new


def test_rows_carry_over_to_another_threshold_with_bounds():
    rng = np.random.default_rng(0)
    y, scores, keys = rng.integers(0, 2, 6000), rng.random(6000), rng.integers(0, 2, 6000)
    old, new = (
        window(sm.Grouped(sm.BinaryMetrics(max_bins=16, thresholds=cut))) for cut in (0.5, 0.3)
    )
    old.update(y[:3000], scores[:3000], groups=keys[:3000], timestamp=START)
    new = sm.from_bytes(new.carry_over(old).to_bytes())
    widths = []
    for rows in slice(3000), slice(6000):
        lower, upper = new.total().total().bounds("tp")
        assert lower <= (y[rows] & (scores[rows] >= 0.3)).sum() <= upper
        widths.append(upper - lower)
        new.update(y[3000:], scores[3000:], groups=keys[3000:], timestamp=START)
    assert widths[0] == pytest.approx(widths[1])  # new rows add no doubt
    assert widths[0] > 1


def test_options_that_give_rows_their_meaning_do_not_carry_over():
    with pytest.raises(ValueError, match="from_logits"):
        window().carry_over(window(sm.BinaryMetrics(from_logits=True)))
    with pytest.raises(ValueError, match="Grouped"):
        window().carry_over(window(sm.Grouped(sm.BinaryMetrics())))


class WindowOfGroups(RuleBasedStateMachine):
    """Against a list of rows. Real rows come in bursts; strays come alone, days ahead."""

    @initialize(keep=st.integers(2, 5))
    def start(self, keep):
        self.keep, self.hour, self.rows, self.strays = keep, 0, [], 0
        self.m = self.made()
        self.burst(0, 0, "batch", 0)

    def made(self):
        return window(
            sm.Grouped(sm.BinaryMetrics(), max_groups=99),
            size="2h",
            step="1h",
            keep=f"{self.keep}h",
        )

    @rule(
        step=st.integers(0, 8),
        back=st.integers(0, 1),
        route=st.sampled_from(["batch", "events", "arrays", "merge"]),
        seed=st.integers(0, 99),
    )
    def burst(self, step, back, route, seed):
        rng, hour = np.random.default_rng(seed), self.hour + step - back * (step == 0)
        y, scores, key = rng.integers(0, 2, 15), rng.random(15), hour // 3 + seed % 2
        place = {"groups": key, "timestamp": START + hour * HOUR + seed}
        if route == "events":
            for row in zip(y.tolist(), scores.tolist(), strict=True):
                self.m.update(*row, **place)
        elif route == "merge":
            self.m += filled(self.made(), y, scores, **place)
        else:
            self.m.update(y.tolist() if route == "batch" else y, scores, **place)
        self.rows += [(hour, key, *row) for row in zip(y, scores, strict=True)]
        self.hour += step

    @rule(is_future=st.booleans())
    def stray(self, is_future):
        if self.strays < 3:
            moment = time.time() + 3 * HOUR if is_future else START + 300 * DAY
            self.m.update(1, 0.5, groups="stray", timestamp=moment)
            self.strays += 1

    @rule()
    def refused(self):
        with pytest.raises(sm.InputError):
            self.m.update([1, 7], [0.5, 0.5], groups="bad", timestamp=START + 999 * DAY)

    @rule(keep=st.integers(2, 5))
    def restart(self, keep):
        self.keep, saved = keep, sm.from_bytes(self.m.to_bytes())
        self.m = self.made().carry_over(saved)

    @invariant()
    def no_row_is_lost_or_silenced(self):
        assert (self.m.count, self.m.late) == (len(self.rows) + self.strays, 0)
        current = [row for row in self.rows if row[0] > self.hour - 2]
        _, keys, y, scores = zip(*current, strict=True)
        assert self.m.current() == filled(
            self.m.options.template.empty(), y, scores, groups=list(keys)
        )


TestWindowOfGroups = WindowOfGroups.TestCase
TestWindowOfGroups.settings = settings(max_examples=25, stateful_step_count=25)


def test_one_sentinel_in_a_quiet_window_removes_no_metric():
    m = filled(window(), [0, 1] * 5 + [1], [0.2, 0.8] * 5 + [-1], timestamp=START)
    results = m.compute_all()
    assert (results["accuracy"], round(results["brier_score"], 6)) == (10 / 11, 0.04)
