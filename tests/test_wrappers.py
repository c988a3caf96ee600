import datetime as dt
import math
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from support import binary, close, filled

import streammetrics as sm

HOUR, START = 3600, 1_700_002_800  # a whole hour


def grouped(**options):
    return sm.Grouped(sm.BinaryMetrics(), **options)


def window(size="1h", **options):
    return sm.Window(sm.BinaryMetrics(), size=size, **options)


def assert_covers(m, frame):
    assert m.count == len(frame)
    if frame.y.nunique() == 2:
        assert m.roc_auc() == close(metrics.roc_auc_score(frame.y, frame.score))


@given(
    st.integers(0, 2**32), st.integers(1, 120), st.integers(1, 3), st.integers(3, 9), st.booleans()
)
def test_windows_of_groups_equal_pandas(seed, rows, size, keep, groups_outside):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "y": rng.integers(0, 2, rows),
            "score": rng.random(rows),
            "key": rng.choice(["a", "b"], rows),
        }
    )
    frame["time"] = START + rng.integers(0, 24, rows) * 1800
    # The newest rows are too many to be strays.
    frame = frame.loc[frame.index.repeat(np.where(frame.time == frame.time.max(), 300, 11))]
    frame["pane"] = frame.time // HOUR
    options = {"size": f"{size}h", "step": "1h", "keep": f"{keep}h"}
    m = sm.Grouped(window(**options)) if groups_outside else sm.Window(grouped(), **options)
    for batch in np.array_split(np.arange(rows), rng.integers(1, 9)):
        part = frame.loc[batch]
        m.update(part.y, part.score, groups=part.key, timestamp=part.time)
    for key, mine in frame.groupby("key"):
        assert_covers(m[key].total() if groups_outside else m.total()[key], mine)
    newest, whole = frame.pane.max(), m.total() if groups_outside else m
    flat = (lambda part: part) if groups_outside else sm.Grouped.total
    assert_covers(flat(whole.current()), frame[frame.pane > newest - size])
    assert_covers(
        flat(whole.between((newest - 2) * HOUR, newest * HOUR)),
        frame[frame.pane.between(newest - 2, newest - 1)],
    )
    kept = frame[frame.pane > newest - keep].groupby("pane")
    assert [start.timestamp() for start in whole.panes()] == [pane * HOUR for pane, _ in kept]
    for pane, (_, mine) in zip(whole.panes().values(), kept, strict=True):
        assert_covers(flat(pane), mine)
    if not groups_outside:
        assert m.late == (frame.pane <= frame.pane.cummax() - keep).sum()


@pytest.mark.parametrize(
    "wrap", [list, pd.Series, pl.Series, pa.array, lambda keys: pd.Series(keys, dtype="category")]
)
@pytest.mark.parametrize(
    "keys", [["b", "a"], [2, 1], [2.5, 1.5], [dt.date(2026, 1, 2), dt.date(2026, 1, 1)]]
)
def test_keys_from_any_library_with_missing_ones(wrap, keys):
    m = filled(grouped(), [1] * 120, [0.5] * 120, groups=wrap([*keys, None, keys[0]] * 30))
    assert {key: part.count for key, part in m.items()} == {keys[1]: 30, keys[0]: 60, None: 30}
    assert list(sm.from_bytes(m.to_bytes())) == [keys[1], keys[0], None]


def test_composite_keys_and_the_table():
    columns = {"shop": ["x", "x", "y"], "count": [1, math.nan, 1]}
    m = filled(grouped(), [1, 0, 1], [0.9, 0.2, 0.1], groups=columns)
    assert m == filled(grouped(), [1, 0, 1], [0.9, 0.2, 0.1], groups=pd.DataFrame(columns))
    m.update(1, 0.8, groups={"shop": "y", "count": 1})
    table = m.table()
    assert (table["shop"], table["count_key"], table["count"]) == (
        ["x", "x", "y"],
        [1, None, 1],
        [1, 1, 2],
    )
    assert m["y", 1].recall() == 0.5
    with pytest.raises(ValueError, match="same columns"):
        m.update(1, 0.8, groups={"count": 1, "shop": "y"})


def test_unused_categories_and_dropped_rows_make_no_group():
    keys = pd.Categorical(["a", "b"], ["a", "b", "c"])
    assert list(filled(grouped(), [1, 1], [0.5, 0.5], groups=keys, sample_weight=[1, 0])) == ["a"]


@pytest.mark.parametrize("nested", [False, True])
def test_too_many_groups_or_a_third_label_changes_no_part(nested):
    m = (
        sm.Window(grouped(max_groups=2), size="1h")
        if nested
        else sm.Grouped(window(), max_groups=2)
    )
    m.update(0, 0.5, groups="a", timestamp=START)
    before = m.to_bytes()
    with pytest.raises(ValueError, match="max_groups=2"):
        m.update([0, 0], [0.5, 0.5], groups=["b", "c"], timestamp=START + HOUR)
    with pytest.raises(ValueError, match="third label"):
        m.update(-1, 0.5, groups="d", timestamp=START + HOUR)
    assert m.to_bytes() == before
    m.update(0, 0.5, groups="e", timestamp=START)
    assert m.count == 2


MOMENT = dt.datetime.fromtimestamp(START, dt.UTC)
BERLIN = pd.Timestamp(MOMENT).tz_convert("Europe/Berlin")


@pytest.mark.parametrize(
    "timestamp",
    [
        START,
        START + 3599.9999997,
        MOMENT,
        MOMENT.replace(tzinfo=None),
        BERLIN,
        BERLIN.isoformat(),
        np.datetime64(START, "s"),
        np.array([START * 10**9], "datetime64[ns]"),
        [MOMENT],
        pd.Series([BERLIN]),
        pd.DatetimeIndex([BERLIN]),
        pd.Series([BERLIN]).convert_dtypes(dtype_backend="pyarrow"),
        pl.Series([BERLIN.to_pydatetime()]),
        pa.array([BERLIN]),
        np.array([START], "u4"),
        [str(MOMENT)],
    ],
)
def test_every_form_of_time_lands_in_the_same_pane(timestamp):
    assert list(filled(window(), [1], [0.5], timestamp=timestamp).panes()) == [MOMENT]


@pytest.mark.parametrize(
    ("timestamp", "message"),
    [
        ([START, START * 1000], "millisecond"),
        ([START, time.time() + 2 * 86400], "ahead"),
        ([START, math.nan], "missing"),
        ([MOMENT, None], "missing"),
        (pd.to_datetime([MOMENT, None]), "missing"),
        ([START, math.inf], "ahead"),
        ([START, -1e15], "before"),
        (np.float32([START, START]), "float32"),
        ([START], "shape"),
        ("03/04/2026", "ISO"),
    ],
)
def test_a_bad_time_refuses_the_batch(timestamp, message):
    m = window()
    with pytest.raises(ValueError, match=message):
        m.update([1, 0], [0.5, 0.5], timestamp=timestamp)
    assert m == window()


def test_the_default_time_is_now_and_a_quiet_window_empties():
    m = filled(window("1d", step="1h"), 1, 0.5)
    assert m.current(time.time()).count == 1
    old = filled(window(), 1, 0.5, timestamp=START)
    assert (old.current().count, old.current(START + HOUR).count) == (1, 0)


def test_old_panes_fold_and_memory_stays_flat():
    m, sizes = window(keep="1d"), []
    for hour in range(200):
        m.update([0, 1], [0.2, 0.7], timestamp=START + hour * HOUR)
        sizes.append(len(m.to_bytes()))
    m.update(1, 0.7, timestamp=START)
    assert (len(m.panes()), m.late, m.total().count) == (24, 1, 401)
    assert max(sizes) - sizes[30] < 10


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asarray])
@pytest.mark.parametrize("batch", [1, 3, 100])
def test_windows_by_rows(batch, form):
    y, scores = np.arange(95) % 2, np.random.default_rng(0).random(95)
    m = window(30, step=10, keep=50)
    for start in range(0, 95, batch):
        m.update(*(form(column[start : start + batch].squeeze()) for column in (y, scores)))
        m = sm.from_bytes(m.to_bytes()) if start % 5 == 0 else m
    assert list(m.panes()) == m.table()["start"] == [50, 60, 70, 80, 90]
    assert (m.current(), m.total(), m.late) == (binary(y[70:], scores[70:]), binary(y, scores), 0)
    with pytest.raises(ValueError, match="order"):
        m.merge(m)


def test_groups_of_row_windows_count_their_own_rows():
    m = filled(
        sm.Grouped(window(2)), [1, 0, 1, 0], [0.9, 0.1, 0.8, 0.3], groups=["a", "b", "a", "a"]
    )
    assert (list(m["a"].panes()), m.compute()["count"]) == ([0, 2], 4)


def test_lengths_in_other_words_are_the_same():
    assert (
        window("90min")
        == window("1h30m")
        == window("1.5 hours")
        == window(dt.timedelta(minutes=90))
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: window("1M"), "duration"),
        (lambda: window("0s"), "duration"),
        (lambda: window("1h", step="7m"), "whole number of steps"),
        (lambda: window("1h", keep="5m"), "at least"),
        (lambda: window(10, step="1m"), "by rows"),
        (lambda: sm.Grouped(binary([1], [0.5])), "empty"),
        (lambda: sm.Grouped(sm.BinaryMetrics), "takes an accumulator"),
        (lambda: sm.Grouped(grouped()), "cannot hold another"),
        (lambda: grouped().update(1, 0.5), "groups="),
    ],
)
def test_bad_set_up_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("size", [1, 3, 50])
def test_small_batches_on_the_edges_of_panes_equal_one_batch(size):
    times = START + np.repeat(np.arange(5) * HOUR, 30) + np.tile([-1e-6, 0, 1e-6], 50)
    y, scores, keys = np.arange(150) % 2, np.linspace(0, 1, 150), np.arange(150) // 75
    times.sort()
    for make in lambda: sm.Window(grouped(), size="1h"), lambda: sm.Grouped(window()):
        m = make()
        for rows in np.array_split(np.arange(150), range(size, 150, size)):
            key = int(keys[rows[0]]) if len(set(keys[rows])) == 1 else keys[rows]
            m.update(y[rows], scores[rows], groups=key, timestamp=times[rows])
        assert m == filled(make(), y, scores, groups=keys, timestamp=times)


def test_a_tuple_is_one_key_for_an_event_and_a_key_a_row_for_a_batch():
    m = grouped()
    for _ in range(3):
        m.update(1, 0.5, groups=("a", "b"))
        m.update(np.ones(2), np.ones(2), groups=("a", "b"))
    assert {key: part.count for key, part in m.items()} == {"a": 3, "b": 3, ("a", "b"): 3}


@pytest.mark.parametrize("keys", [[2**63, 2**63 + 1, -1], [2**53 + 1, 2**53, 1.5]])
def test_large_integers_in_a_list_stay_apart(keys):
    m = sm.Grouped(sm.BinaryMetrics())
    m.update([1] * 3, [0.9] * 3, groups=keys)
    assert list(m) == sorted(keys)


def test_one_long_key_does_not_widen_the_others():
    m, keys = sm.Grouped(sm.BinaryMetrics()), ["u"] * 2000 + ["x" * 10_000]
    m.update([1] * 2001, [0.9] * 2001, groups=keys[:1] * 2001)
    tracemalloc.start()
    m.update([1] * 2001, [0.9] * 2001, groups=keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2001 * 10_000


def test_the_weights_of_a_mean_and_of_kappa_can_be_given_together():
    y, predicted = np.array([[0, 1, 2, 2, 0, 1, 2], [0, 2, 0, 2, 0, 1, 1]])
    keys = np.array([1, 1, 1, 1, 2, 2, 2])
    m = filled(sm.Grouped(sm.MulticlassMetrics(3)), y, predicted, groups=keys)
    own = [
        metrics.cohen_kappa_score(y[keys == key], predicted[keys == key], weights="quadratic")
        for key in (1, 2)
    ]
    assert m.table("kappa", weights="quadratic")["kappa"] == close(own)
    assert m.mean("kappa", weights="quadratic") == close(np.mean(own))
    assert m.mean("kappa", ("rows", "quadratic")) == close(np.average(own, weights=[4, 3]))


@pytest.mark.parametrize("wrap", [list, np.array, pa.array])
def test_bytes_that_are_no_text_serve_as_keys_and_ids(wrap):
    keys = wrap([b"\xff\x01", b"\xfe\x01"])
    join = sm.LabelJoin(grouped(), max_wait="1h")
    join.add_predictions(keys, [0.9, 0.2], groups=keys)
    join.add_labels(b"\xff\x01", 1)
    table = sm.from_bytes(join.to_bytes()).current().table(["recall"])
    assert (table, join.pending) == ({"group": ["\\xff\x01"], "recall": [1]}, 1)


def test_groups_of_windows_take_the_spans_of_a_snapshot_and_no_other():
    m = filled(sm.Grouped(window()), [0, 1, 1], [0.1, 0.9, 0.8], groups="a", timestamp=[0, 1, HOUR])
    assert [m.without_window(span).count for span in ("all", "current")] == [3, 1]
    with pytest.raises(sm.InputError, match='"all" or "current"'):
        m.without_window("total")


def test_a_subclass_with_a_kind_of_its_own_is_still_what_it_descends_from():
    class Shops(sm.Grouped, kind="test_shops"):
        pass

    class Spam(sm.BinaryMetrics, kind="test_spam"):
        pass

    for outer, inner in (sm.Grouped, Shops), (Shops, sm.Grouped):
        with pytest.raises(ValueError, match="cannot hold another"):
            outer(inner(sm.BinaryMetrics()))
    rows = [1, 1, 0], [0.9, 0.2, 0.1]
    assert sm.difference(filled(Spam(), *rows), binary(*rows), "recall").difference == 0
