import collections
import datetime as dt
import itertools
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kinds import KINDS, arguments, full, make
from support import ROOT, binary, close, interrupted, run_python

import streammetrics as sm
from streammetrics._compose import held
from streammetrics._core import storage
from streammetrics._core.checkpoint import Checkpoint

DAY = 86_400
STRIDE = 41  # lines between interrupts


def join(**options):
    return sm.LabelJoin(sm.BinaryMetrics(), **{"max_wait": "10s"} | options)


def naive_join(events, default):
    held, done, counters, newest = {}, [], collections.Counter(), 0
    for kind, key, value, time in events:
        newest = max(newest, time)
        for sweep in "before", "after":
            for gone, row in list(held.items()):
                if row.get("score", row.get("label"))[0] < newest - 10:
                    del held[gone]
                    label = row.get("label", (0, default))[1]
                    if "score" in row and label is not None:
                        done.append((label, row["score"][1]))
                    else:
                        counters["expired" if "score" in row else "unmatched_labels"] += 1
            if sweep == "before":
                row = held.setdefault(key, {})
                if kind in row:
                    counters[
                        "corrected" if kind == "label" and row[kind][1] != value else "duplicates"
                    ] += 1
                if time >= row.get(kind, (-1,))[0]:
                    row[kind] = time, value
    for row in held.values():
        if len(row) == 2 and default is None:
            done.append((row["label"][1], row["score"][1]))
        elif len(row) == 1:
            counters["pending" if "score" in row else "unmatched_labels"] += 1
    return done, counters


@given(st.integers(0, 2**32), st.sampled_from([None, 0]), st.booleans())
def test_a_join_equals_a_naive_one(seed, default, in_order):
    rng = np.random.default_rng(seed)
    times = 100 + rng.integers(0, 3, 80).cumsum() - (0 if in_order else rng.integers(0, 15, 80))
    kinds = rng.choice(["score", "label"], 16).repeat(5)
    events = [
        (
            kind,
            int(rng.integers(9)),
            rng.random() if kind == "score" else int(rng.integers(2)),
            int(time),
        )
        for kind, time in zip(kinds, times, strict=True)
    ]
    m, step = join(default_label=default), 5 if in_order else 1
    for start in range(0, 80, step):
        (kind, *_), ids, values, moments = zip(*events[start : start + step], strict=True)
        (m.add_predictions if kind == "score" else m.add_labels)(ids, values, timestamp=moments)
        m = sm.from_bytes(m.to_bytes()) if start % 7 == 0 else m
    done, counters = naive_join(events, default)
    assert m.current() == binary([label for label, _ in done], [score for _, score in done])
    assert m.counters() == {name: counters[name] for name in m.counters()}
    assert m.counters() == {name: getattr(m, name) for name in m.counters()}


@pytest.mark.parametrize("kind", KINDS)
def test_any_target_gets_the_rows_that_it_would_have_got_directly(kind):
    rows, ids = arguments(kind), [f"id{row}" for row in range(300)]
    m = sm.LabelJoin(make(kind), max_wait="1d")
    y_true, y_score = rows.pop("y_true"), rows.pop(next(iter(rows)))
    m.add_labels(ids[:100], y_true[:100], timestamp=1_700_000_000)
    m.add_predictions(ids, y_score, **{"timestamp": 1_700_000_000} | rows)
    m = sm.from_bytes(m.to_bytes())
    for row in range(100, 300):
        m.add_labels(ids[row], y_true[row], timestamp=1_700_020_000)
    assert m.current() == full(kind)
    m.advance()
    assert (m.current(), m.copy(), m.pending) == (full(kind), m, 0)


def test_weights_and_predicted_labels_are_held():
    m = sm.LabelJoin(sm.MulticlassMetrics(["a", "b"]), max_wait="1h", default_label="a")
    m.add_predictions([1, 2], ["a", "b"], timestamp=0, sample_weight=[3, 1])
    m.add_predictions(3, "b", timestamp=0)
    m.add_labels(3, "b", timestamp=0)
    m = sm.from_bytes(m.to_bytes())
    m.advance()
    assert m.current().accuracy() == 0.8


def test_released_rows_go_into_the_target_itself():
    m = sm.LabelJoin(target := sm.BinaryMetrics(), max_wait="1s", default_label=0)
    m.add_predictions("a", 0.5, timestamp=0)
    m.add_predictions("b", 0.5, timestamp=2)
    assert target.count == 1


def test_together_lets_a_replay_span_more_than_the_wait():
    m = join()
    with m.together():
        m.add_predictions([1, 2], [0.9, 0.1], timestamp=[0, 100])
        m.add_labels([1, 2], [1, 0], timestamp=[5, 105])
    assert (m.current().count, m.expired) == (2, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.add_predictions([3, 4], [0.5, math.nan], timestamp=9), "missing"),
        (lambda m: m.add_predictions([3, None], [0.5, 0.5], timestamp=9), "ids is missing"),
        (lambda m: m.add_predictions([3, 4], [0.5], timestamp=9), "shape"),
        (lambda m: m.add_labels(np.float32([2, 2**24 + 1]), [1, 1]), "float32 at row 1, which"),
        (lambda m: m.add_labels(np.float64([2**53 + 1]), [1]), "too large for float64"),
        (lambda m: m.add_labels([2], [1], timestamp="9999-12-31"), "ahead of the clock$"),
        (lambda m: m.add_predictions([3, 4, 5], [0.5] * 3, timestamp=9), "max_held=4"),
        (lambda m: m.add_labels([2], [-1], timestamp=9), "third label"),
        (lambda m: m.add_labels([2], [1], timestamp=1.7e12), "millisecond"),
    ],
)
def test_a_refused_batch_changes_nothing(call, message):
    m = join(max_held=4)
    m.add_predictions([1, 2], [0.9, 0.2], timestamp=0)
    m.add_labels(1, 0, timestamp=0)
    before = m.to_bytes()
    with pytest.raises(ValueError, match=message):
        call(m)
    assert m.to_bytes() == before


def test_a_full_join_takes_a_batch_that_makes_its_own_room():
    m = join(max_held=2)
    m.add_predictions([1, 2], [0.9, 0.2], timestamp=0)
    m.add_predictions([3, 4], [0.9, 0.2], timestamp=11)
    assert (m.pending, m.expired) == (2, 2)


def test_a_window_must_keep_panes_for_the_whole_wait():
    with pytest.raises(ValueError, match="keep"):
        sm.LabelJoin(sm.Grouped(sm.Window(sm.BinaryMetrics(), size="1m")), max_wait="7d")


def test_a_label_that_comes_with_ids_of_any_kind_finds_only_its_own_row():
    ids = [1, "1", -1, 2**64 - 1, 2**64, 1.5, (1, "a"), dt.date(2026, 3, 4), "", "é", "\ud800"]
    m = join()
    m.add_predictions(ids, np.linspace(0, 1, len(ids)), timestamp=0)
    m.add_labels(np.array([1.0, -1.0]), [0, 0], timestamp=0)
    m.add_labels(np.array([2**64 - 1], np.uint64), [0], timestamp=0)
    m.add_labels(np.array(["1", "é"]), [0, 0], timestamp=0)
    assert (m.pending, m.duplicates, m.unmatched_labels) == (len(ids) - 5, 0, 0)
    m = sm.from_bytes(m.to_bytes())
    m.add_labels(ids, [0] * len(ids), timestamp=0)
    assert (m.pending, m.duplicates, m.unmatched_labels) == (0, 5, 0)


@pytest.mark.parametrize("size", [1, 7, 5000])
def test_the_size_of_the_calls_does_not_change_the_bytes(size):
    rng, rows = np.random.default_rng(0), 10_000
    ids, seconds = rng.integers(3000, size=rows), 1000 + np.arange(rows) / 100
    given = rng.random(rows).round(2), rng.choice(["DE", "FR"], rows), rng.integers(2, size=rows)

    def fed(size):
        m = sm.LabelJoin(sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1m"), max_wait="1m")
        for half in range(0, rows, 5000):
            calls = [
                slice(at, min(at + size, half + 5000)) for at in range(half, half + 5000, size)
            ]
            calls = calls if size > 1 else range(half, half + 5000)
            for at in calls:
                m.add_predictions(ids[at], given[0][at], groups=given[1][at], timestamp=seconds[at])
            for at in calls:
                m.add_labels(ids[at] + 1, given[2][at], timestamp=seconds[half + 4999])
        return m

    assert fed(size) == fed(1000)


def test_a_queued_batch_keeps_its_own_weights_and_none_of_the_callers_arrays():
    m, scores = join(), np.array([0.9, 0.9])
    m.add_predictions([1, 2], scores, timestamp=0)
    m.add_predictions([3, 4], scores, timestamp=0, sample_weight=[2, 3])
    m.add_predictions([5, 6], scores, timestamp=0)
    scores[:] = 0.1
    m.add_labels(range(1, 7), [1, 1, 1, 0, 1, 1], timestamp=0)
    assert m.current().precision() == close(6 / 9)


def test_a_read_of_the_target_sees_what_queued_events_release():
    m = sm.LabelJoin(target := sm.BinaryMetrics(), max_wait="10s", default_label=0)
    for second in range(100):
        m.add_predictions(second, 0.5, timestamp=second)
    del m
    assert target.count == 89


def test_a_data_frame_is_put_in_the_order_of_the_classes():
    m = sm.LabelJoin(sm.MulticlassMetrics(["a", "b", "c"]), max_wait="1h")
    m.add_predictions([1], pd.DataFrame({"c": [0.7], "a": [0.2], "b": [0.1]}))
    m.add_labels(1, "c")
    assert m.current().accuracy() == 1


def test_another_shape_of_prediction_is_refused_only_while_the_first_is_held():
    m = sm.LabelJoin(sm.BinaryMetrics(), max_wait="10s", default_label=0)
    m.add_predictions(1, 0.9, timestamp=0)
    with pytest.raises(sm.InputError, match="same kind of prediction"):
        m.add_predictions([2], [[0.8, 0.2]], timestamp=0)
    m.advance(20)
    m.add_predictions([2], [[0.8, 0.2]], timestamp=20)
    m.advance(40)
    assert m.current().accuracy() == 0.5


def test_two_columns_of_scores_are_refused_at_once_if_later_labels_could_put_them_in_doubt():
    (m := join()).add_predictions([1], [[0.2, 0.8]])
    m.add_labels(1, 1)
    assert m.current().recall() == 1
    with pytest.raises(sm.InputError, match="two columns"):
        sm.LabelJoin(sm.BinaryMetrics(pos_label=1), max_wait="1h").add_predictions(1, [0.2, 0.8])


def test_a_batch_of_one_id_again_and_again_copies_the_logs_only_a_few_times(monkeypatch):
    m, copies, rebuilt = join(), itertools.count(), held.HeldRows._rebuilt
    monkeypatch.setattr(held.HeldRows, "_rebuilt", lambda *args: (next(copies), rebuilt(*args))[1])
    m.add_predictions(np.zeros(100_000, int), np.full(100_000, 0.5), timestamp=0)
    assert (m.pending, m.duplicates) == (1, 99_999)
    assert next(copies) < 60


class TestResults:
    @pytest.mark.parametrize("nesting", ["window", "window grouped", "grouped window"])
    @pytest.mark.parametrize(
        ("size", "step", "wait"), [(1, 1, 1), (1, 1, 30), (2, 1, 5), (24, 1, 3), (24, 24, 50)]
    )
    def test_a_default_label_never_leaves_a_healthy_window_half_empty(
        self, nesting, size, step, wait
    ):
        target = (
            sm.Grouped(sm.BinaryMetrics()) if nesting == "window grouped" else sm.BinaryMetrics()
        )
        target = sm.Window(target, size=f"{size}h", step=f"{step}h")
        target = sm.Grouped(target) if nesting == "grouped window" else target
        m = sm.LabelJoin(target, max_wait=f"{wait}h", default_label=0)
        groups = {"groups": "DE"} if "grouped" in nesting else {}
        minutes = [0, *(60 * (3 * size + wait) + 17 * step * np.arange(5))]
        for start, stop in itertools.pairwise(minutes):
            ids = np.arange(10 * start, 10 * stop)  # one prediction in five is right
            m.add_predictions(ids, np.full(len(ids), 0.9), timestamp=6 * ids, **groups)
            m.add_labels(ids[-50::5], [1] * 10, timestamp=60 * stop)
            view = m.view(60 * stop)
            window = view.target.total() if nesting == "grouped window" else view.target
            assert 0.74 * 600 * size <= window.current(view.end).count <= 600 * size
            assert window.current(view.end).count == m.compute()["count"]
            assert window.count == 10 * (stop - 60 * wait)
        assert window.current(m.view(60 * stop + 3600 * size).end).count == 0
        assert "labelled_share" not in m.compute()

    def test_with_a_default_label_the_window_of_a_daily_job_ends_with_its_last_settled_batch(self):
        m = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1h"), max_wait="2d", default_label=0)
        for day in range(5):
            m.add_predictions(
                range(100 * day, 100 * day + 20 + day), [0.9] * (20 + day), timestamp=day * DAY
            )
        view = m.view(4 * DAY + 60)
        assert view.target.current(view.end).count == m.compute()["count"] == 21

    def test_a_stream_that_stopped_drains_although_its_clock_is_advanced(self):
        m = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1h"), max_wait="2d", default_label=0)
        m.add_predictions(range(20), [0.9] * 20, timestamp=0)
        m.advance(3 * DAY)
        view = m.view(3 * DAY)
        assert (view.target.current(view.end).count, m.compute()["count"]) == (0, 20)

    @pytest.mark.parametrize("is_windowed", [False, True])
    def test_the_labelled_share_counts_expired_rows_as_unlabelled(self, is_windowed):
        window = sm.Window(sm.BinaryMetrics(), size="2d", step="1d")
        m = sm.LabelJoin(window if is_windowed else sm.BinaryMetrics(), max_wait="1h")
        assert math.isnan(m.compute()["labelled_share"])
        for day, labelled in enumerate([100, 10, 50]):
            ids = np.arange(100) + 100 * day
            m.add_predictions(ids, [0.9] * 100, timestamp=day * DAY)
            m.add_labels([*ids[:labelled], -1], [1] * (labelled + 1), timestamp=day * DAY)
        m = sm.from_bytes(m.to_bytes())
        assert m.compute()["labelled_share"] == close(60 / 200 if is_windowed else 160 / 300)
        assert m.view(DAY).labelled_share == close(110 / 200 if is_windowed else 160 / 300)


class TestStrays:
    @pytest.mark.parametrize("count", [1, 1000])
    def test_no_rows_move_the_clock_past_the_wall_clock(self, count):
        m, start = join(max_wait="1h"), dt.datetime.now(dt.UTC).timestamp()
        m.add_predictions(range(-20, 0), [0.9] * 20, timestamp=start)
        m.add_predictions(range(count), [0.9] * count, timestamp=start + 7200)
        assert (m.pending, m.expired) == (count + 20, 0)

    @pytest.mark.parametrize("wait", ["1h", "7d"])
    def test_strays_within_a_batch_expire_nothing(self, wait):
        m, ids = join(max_wait=wait), np.arange(1000)
        seconds = np.where(ids % 111 == 0, 10 * DAY + 1000 * ids, ids)
        m.add_predictions(ids, [0.9] * 1000, timestamp=seconds)
        m.add_labels(ids, ids % 2, timestamp=1000)
        assert (m.current().count, m.expired) == (990, 0)

    def test_a_time_in_the_future_does_not_block_its_id(self):
        m, start = join(max_wait="7d"), dt.datetime.now(dt.UTC).timestamp()
        m.add_predictions("a", 0.1, timestamp=start + 7200)
        m.add_labels("a", 0, timestamp=start + 7200)
        m.add_predictions("a", 0.9, timestamp=start)
        m.add_labels("a", 1, timestamp=start)
        assert m.current().precision() == 1

    @pytest.mark.parametrize("restarts", [False, True])
    def test_a_stray_leaves_after_its_wait_and_takes_no_window_with_it(self, restarts):
        m = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1h"), max_wait="1m", default_label=0)
        m.add_predictions("stray", 0.9, timestamp=999 * DAY)
        for minute in range(4):
            m.add_predictions(
                range(20 * minute, 20 * minute + 20), [0.9] * 20, timestamp=60 * minute + 30
            )
            m = sm.from_bytes(m.to_bytes()) if restarts else m
        assert (m.pending, m.compute()["count"], len(m.current().panes())) == (40, 41, 1)

    def test_the_rows_of_a_steady_sparse_stream_expire_on_time(self):
        m = join(max_wait="1h")
        for day in range(20):
            m.add_predictions(day, 0.9, timestamp=day * DAY)
        assert (m.pending, m.expired) == (1, 19)

    def test_a_saved_clock_of_format_1_that_a_stray_pushed_ahead_recovers(self):
        m = sm.load(ROOT / "tests" / "fixtures" / "pushed_join_v1.state")
        m.add_predictions(range(20), [0.9] * 20, timestamp=1_700_000_100)
        m.add_labels(range(20), [1] * 20, timestamp=1_700_000_200)
        assert (m.current().count, m.pending) == (20, 1)

    @pytest.mark.parametrize("is_released", [False, True])
    @pytest.mark.parametrize("kind", ["binary", "window grouped binary"])
    def test_a_stray_first_label_gives_way(self, kind, is_released):
        m, refused = sm.LabelJoin(make(kind), max_wait="10s"), 0
        groups = {"groups": "DE"} if "grouped" in kind else {}
        m.add_predictions("stray", 0.9, timestamp=0, **groups)
        m.add_labels("stray", -1, timestamp=0)
        m = sm.from_bytes(m.to_bytes())
        for row in range(100):
            m.add_predictions(row, 0.9, timestamp=11 * is_released + row, **groups)
            try:
                m.add_labels(row, int(row % 10 == 0), timestamp=11 * is_released + row)
            except sm.InputError:
                refused += 1
            m = sm.from_bytes(m.to_bytes()) if row in (8, 12) else m
        m.advance(200)
        assert (refused, m.expired, m.compute()["count"], m.compute()["positives"]) == (
            3,
            3,
            98,
            10,
        )
        with pytest.raises(sm.InputError, match="third label"):
            m.add_labels(0, -1, timestamp=200)


class TestLimits:
    @pytest.mark.parametrize("nesting", ["window grouped", "grouped window", "grouped"])
    def test_keys_that_come_and_go_use_up_neither_max_groups_nor_memory(self, nesting):
        grouped, window = (
            partial(sm.Grouped, max_groups=30),
            partial(sm.Window, size="1h", keep="2h"),
        )
        target = sm.BinaryMetrics()
        for name in reversed(nesting.split()):
            target = (grouped if name == "grouped" else window)(target)
        has_window = "window" in nesting
        m = sm.LabelJoin(target, max_wait="1h", default_label=0 if has_window else None)
        for day in range(30):
            keys = np.arange(20) + 20 * day
            m.add_predictions(keys, [0.9] * 20, groups=keys, timestamp=day * DAY)
            m = sm.from_bytes(m.to_bytes()) if day % 7 == 0 else m
        assert len(m.dump()["words"]["groups"]) == 20
        for key in range(10):
            m.add_predictions(key, 0.9, groups=key, timestamp=day * DAY)
        with pytest.raises(sm.InputError, match=r"31 groups.*max_groups=30"):
            m.add_predictions(10, 0.9, groups=10, timestamp=day * DAY)
        m.advance(31 * DAY)
        assert (m.current().count, m.expired) == ((610, 0) if has_window else (0, 610))

    def test_a_release_goes_on_although_the_target_was_filled_behind_the_joins_back(self):
        target = sm.Grouped(sm.BinaryMetrics(), max_groups=1)
        m = sm.LabelJoin(target, max_wait="10s", default_label=0)
        m.add_predictions([1, 2], [0.9, 0.9], groups="DE", timestamp=0)
        target.update([-1] * 50, [0.5] * 50, groups="FR")
        m.advance(20)
        assert (target.count, m.pending) == (52, 0)

    @pytest.mark.parametrize("max_held", [5, 300])
    def test_single_events_fill_a_join_exactly_and_it_still_takes_labels(self, max_held):
        m = join(max_held=max_held)
        for row in range(max_held):
            m.add_predictions(row, 0.9, timestamp=row / 100)
        for row in range(max_held):
            with pytest.raises(sm.InputError, match=f"max_held={max_held}"):
                m.add_predictions(-1, 0.9, timestamp=5)
            m.add_labels(row, 1, timestamp=5)
        m.add_predictions(-1, 0.9, timestamp=10.005)
        with pytest.raises(sm.InputError, match="max_held"):
            m.add_predictions(-2, 0.9, timestamp=10.005)
        assert (m.current().count, m.pending) == (max_held, 1)

    def test_repeated_predictions_use_up_no_room(self):
        m = join(max_held=4)
        m.add_predictions(range(2), [0.9] * 2, timestamp=0)
        for row in 0, 1, 2, 0, 3:
            m.add_predictions(row, 0.9, timestamp=1)
        with pytest.raises(sm.InputError, match="max_held=4"):
            m.add_predictions(4, 0.9, timestamp=1)
        assert (m.pending, m.duplicates) == (4, 3)

    @pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [value]])
    def test_a_full_join_goes_on_after_a_gap(self, wrap):
        m = join(max_held=10)
        m.add_predictions(range(10), [0.9] * 10, timestamp=0)
        for row in range(10, 20):
            m.add_predictions(wrap(row), wrap(0.9), timestamp=DAY)
        assert (m.pending, m.expired) == (10, 10)


class TestCarryOver:
    def old(self):
        m = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1h"), max_wait="1h")
        m.add_predictions(range(30), [0.6] * 30, timestamp=0)
        m.add_labels(range(10), [1] * 10, timestamp=1800)
        return m

    def test_pending_predictions_get_their_labels_under_other_options(self):
        old, target = self.old(), sm.Window(sm.BinaryMetrics(thresholds=[0.7]), size="2h")
        new = sm.LabelJoin(target, max_wait="2h", default_label=0, max_held=5).carry_over(old)
        new.add_labels(range(10, 20), [1] * 10, timestamp=5400)
        with pytest.raises(sm.InputError, match="max_held=5"):
            new.add_predictions(99, 0.5, timestamp=5400)
        new.advance(DAY)
        assert (target.count, new.compute()["accuracy"], old) == (30, close(1 / 3), self.old())

    def test_a_shorter_wait_releases_at_once(self):
        new = sm.LabelJoin(target := self.old().options.target, max_wait="1m").carry_over(
            self.old()
        )
        assert (target.count, new.expired) == (10, 20)

    def test_a_declared_negative_label_replaces_a_stray(self):
        old = join()
        old.add_labels("a", -1, timestamp=0)
        new = sm.LabelJoin(sm.BinaryMetrics(neg_label=0), max_wait="10s").carry_over(old)
        new.add_predictions("a", 0.2, timestamp=0)
        assert new.current().accuracy() == 1

    def test_it_refuses_what_it_cannot_do(self):
        with pytest.raises(ValueError, match="do not merge"):
            self.old().carry_over(self.old())
        with pytest.raises(ValueError, match="cannot carry over"):
            join().carry_over(self.old())


def busy(target):
    """A join with released, held and queued rows."""
    m = sm.LabelJoin(target, max_wait="10s")
    m.add_predictions(range(30), [0.9] * 30, groups="DE", timestamp=range(30))
    m.add_labels(range(15, 30), [0] * 15, timestamp=29)
    m.add_labels(range(20, 28), [0, 1] * 4, timestamp=29)
    m.counters()
    m.add_predictions(30, 0.2, groups="DE", timestamp=31)
    return m


def replay(m):
    with m.together():
        m.add_labels([40, 28], [1, 1], timestamp=[45, 35])


STEPS = {
    "predictions": lambda m: m.add_predictions(
        range(28, 48), [0.4] * 20, groups="FR", timestamp=35, sample_weight=[2] * 20
    ),
    "labels": lambda m: m.add_labels([29, 50], [1, 0], timestamp=36),
    "event": lambda m: m.add_labels(30, 1, timestamp=36),
    "advance": lambda m: m.advance(99),
    "together": replay,
    "save": lambda m: m.to_bytes(),
}


class TestInterrupts:
    @pytest.fixture(autouse=True)
    def _small_logs(self, monkeypatch):
        monkeypatch.setattr(held, "_MIN_SPARE", 4)

    def outcome(self, m, target):
        saved = m.to_bytes()
        assert sm.from_bytes(saved) == m
        m.add_labels(range(29, 35), [1] * 6, timestamp=37)
        m.advance(200)
        return saved, m.to_bytes(), target.to_bytes()

    def outcomes(self, step):
        before, after = (sm.Grouped(sm.BinaryMetrics(), max_groups=5) for _ in range(2))
        step(m := busy(after))
        return self.outcome(busy(before), before), self.outcome(m, after)

    @pytest.mark.parametrize("name", STEPS)
    def test_an_interrupt_at_any_line_leaves_whole_batches(self, name):
        allowed = self.outcomes(STEPS[name])
        for line in itertools.count(0, STRIDE):
            m = busy(target := sm.Grouped(sm.BinaryMetrics(), max_groups=5))
            came = interrupted(partial(STEPS[name], m), line)
            assert self.outcome(m, target) in allowed[not came :]
            if not came:
                break

    def test_a_signal_handler_may_save_during_an_update(self):
        allowed, saved = self.outcomes(STEPS["predictions"]), set()
        m, lines = busy(target := sm.Grouped(sm.BinaryMetrics(), max_groups=5)), itertools.count()

        def handler(frame, event, argument):
            if "_compose" in frame.f_code.co_filename and next(lines) % STRIDE == 0:
                saved.add(m.to_bytes())
                target.copy()
            return handler

        previous = sys.gettrace()
        sys.settrace(handler)
        try:
            STEPS["predictions"](m)
            m.counters()
        finally:
            sys.settrace(previous)
        assert saved == {outcome[0] for outcome in allowed}
        assert self.outcome(m, target) == allowed[1]


def test_threads_may_add_and_read_at_once():
    m = sm.LabelJoin(target := sm.BinaryMetrics(), max_wait="1h", default_label=0)

    def work(start):
        for row in range(start, 20_000, 4):
            m.add_predictions(row, 0.5, timestamp=0)
            m.add_labels(row, row % 2, timestamp=0)
            if row % 501 == 0:
                assert m.copy().unmatched_labels == target.count == 0

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    m.advance()
    assert (target.count, target.compute()["positives"]) == (20_000, 10_000)


FORKING = """
import itertools, os, signal, threading
import numpy as np
import streammetrics as sm

m, is_done = sm.LabelJoin(sm.BinaryMetrics(), max_wait="2s"), threading.Event()

def add(second):
    m.add_predictions(np.arange(5000) + 5000 * second, np.full(5000, 0.5), timestamp=second)

def feed():
    for second in itertools.takewhile(lambda _: not is_done.is_set(), itertools.count(5)):
        add(second)

for second in range(5):
    add(second)
threading.Thread(target=feed).start()
for _ in range(5):
    if not (child := os.fork()):
        signal.alarm(60)
        add(10**6)
        os._exit(int(m.pending != 5000 or m.expired % 5000 != 0))
    print(os.waitpid(child, 0)[1])
is_done.set()
"""


@pytest.mark.posix
def test_a_child_forked_during_an_update_sees_whole_batches():
    assert run_python(FORKING, timeout=300).split() == ["0"] * 5


def test_a_periodic_save_costs_what_changed(tmp_path):
    m, rng, rows = join(max_wait="7d"), np.random.default_rng(0), 200_000
    m.add_predictions(range(rows), rng.random(rows), timestamp=np.linspace(0, 7 * DAY, rows))
    m.add_labels(0, 0, timestamp=7 * DAY)
    checkpoint, sizes = Checkpoint(tmp_path / "join.state"), []
    for step in range(10):
        now = 7 * DAY + 60 * step
        m.add_predictions(rng.integers(2**62, size=100), rng.random(100), timestamp=now)
        m.add_labels(rng.integers(rows, size=100), rng.integers(2, size=100), timestamp=now)
        sizes.append(checkpoint.save(m))
    assert sum(sizes[1:]) < sizes[0] / 10
    assert sm.load(tmp_path / "join.state") == m


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("id.end", lambda log: log + 1),
        ("id.end", lambda log: log[::-1]),
        ("label.row", lambda log: log + 5000),
        ("label.row", lambda log: log - 5000),
        ("row.is_predicted", lambda log: ~log),
        ("row.time", lambda log: log + 2**62),
        ("id.data", np.zeros_like),
        ("y_true", lambda log: log + 2),
        ("y_true", lambda log: log.repeat(2, axis=1)),
        ("y_score", lambda log: log * np.nan),
        ("y_score", lambda log: log[1:]),
    ],
)
def test_a_damaged_log_is_refused(name, damage):
    m = join()
    m.add_predictions(range(4096), [0.5] * 4096, timestamp=0)
    m.add_labels([1, 2], [0, 1], timestamp=0)
    saved = m.dump()
    saved["logs"][name] = [damage(np.concatenate(saved["logs"][name]))]
    with pytest.raises(sm.DamagedStateError):
        sm.from_bytes(storage.pack({**m.describe(), "saved": saved}))


@pytest.mark.parametrize("is_reloaded", [False, True])
def test_the_clock_returns_from_one_batch_with_a_wrong_time(is_reloaded):
    m, start = join(max_wait="1m"), 1e9
    for second in range(400):
        m.add_predictions(second, 0.9, timestamp=start + second)
        if second == 200:
            m.add_labels(range(192, 200), [1] * 8, timestamp=start + 7200)
            m = sm.from_bytes(m.to_bytes()) if is_reloaded else m
        if second >= 30:
            m.add_labels(second - 30, 1, timestamp=start + second)
    assert m.expired <= 40  # those that were waiting, and the next few
    assert (m.current().count + m.expired, m.pending) == (370, 30)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_rows_that_the_target_starts_with_count_as_labelled(is_grouped):
    window, now = sm.Window(sm.BinaryMetrics(), size="2d", step="1d"), 1_700_000_000
    target, keys = (sm.Grouped(window), {"groups": "a"}) if is_grouped else (window, {})
    target.update([0, 1, 1], [0.2, 0.9, 0.8], timestamp=now - 86400, **keys)
    join = sm.LabelJoin(target, max_wait="1d")
    settled = sm.LabelJoin(target.empty(), max_wait="1d", default_label=0).carry_over(join)
    assert settled.view(now).end.timestamp() <= now
    join.add_predictions("new", 0.5, timestamp=now, **keys)
    assert join.view(now).labelled_share == 0.75
