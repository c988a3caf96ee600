"""Calendar periods and time zones, against pandas and zoneinfo."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import streammetrics as sm

BERLIN, NEW_YORK = "Europe/Berlin", "America/New_York"
# Each with a day on which its clock changed: at midnight, by half an hour, or by a whole day.
CHANGES = {
    "UTC": "2024-02-29",
    BERLIN: "2025-10-26",
    NEW_YORK: "2025-03-09",
    "America/Sao_Paulo": "2017-10-15",
    "America/Havana": "2025-11-02",
    "Australia/Lord_Howe": "2025-04-06",
    "Pacific/Apia": "2011-12-30",
    "Asia/Kathmandu": "2025-01-01",
}


def window(size, zone=None, **options):
    return sm.Window(sm.BinaryMetrics(), size=size, time_zone=zone, **options)


def filled(m, moments):
    m.update(np.ones(len(moments)), np.full(len(moments), 0.9), timestamp=moments)
    return m


def counts(m):
    return {start.isoformat(): pane.count for start, pane in m.panes().items()}


def around(day, days, every):
    middle, reach = pd.Timestamp(day, tz="UTC"), pd.Timedelta(days=days)
    return pd.Series(pd.date_range(middle - reach, middle + reach, freq=every))


@pytest.mark.parametrize("zone", CHANGES)
@pytest.mark.parametrize(
    ("size", "period", "days"),
    [("1d", "D", 3), ("1w", "W-SUN", 10), ("1mo", "M", 40), ("1q", "Q", 100), ("1y", "Y", 370)],
)
def test_periods_equal_those_of_pandas(zone, size, period, days):
    moments = around(CHANGES[zone], days, "15min")
    table = filled(window(size, zone), moments).table(["count"])
    rows = moments.groupby(moments.dt.tz_convert(zone).dt.tz_localize(None).dt.to_period(period))
    assert table["count"] == rows.size().tolist()
    assert [at.timestamp() for at in table["start"][1:]] == [
        at.timestamp() for at in rows.min()[1:]
    ]
    assert [at.date() for at in table["start"]] == [p.start_time.date() for p in rows.groups]
    assert table["end"][:-1] == table["start"][1:]


def test_the_hour_that_comes_twice_has_two_panes():
    m = filled(window("1h", BERLIN), around("2025-10-26T01:00", 1 / 24, "30min"))
    assert counts(m) == {
        "2025-10-26T02:00:00+02:00": 2,
        "2025-10-26T02:00:00+01:00": 2,
        "2025-10-26T03:00:00+01:00": 1,
    }


@pytest.mark.parametrize("zone", CHANGES)
def test_hours_follow_the_local_clock(zone):
    moments = around(CHANGES[zone], 2, "5min")
    local = moments.dt.tz_convert(zone).dt.tz_localize(None)
    shifts = filled(window("6h", zone), moments).table(["count"])
    assert shifts["count"] == local.groupby(local.dt.floor("6h")).size().tolist()
    hours = filled(window("1h", zone), moments).table(["count"])
    assert sum(at.minute != 0 for at in hours["start"]) <= ("Howe" in zone)
    assert max(hours["count"]) <= (18 if "Howe" in zone else 12)


@pytest.mark.parametrize("size", ["1h", "1d", "1mo"])
def test_every_way_in_gives_the_same_state(size):
    seconds = 1_761_440_400 + 1800 * np.arange(-60, 300, 3)
    seconds[0] = -(10**9)  # one stray, so that the batch spans far more panes than it fills
    whole = filled(window(size, BERLIN, keep="100y"), seconds)
    events, batches = whole.empty(), whole.empty()
    for at in seconds:
        events.update(1, 0.9, timestamp=int(at))
        filled(batches, np.array([at]))
    halves = filled(whole.empty(), seconds[::2]) + filled(whole.empty(), seconds[1::2])
    assert whole == events == batches == halves == sm.from_bytes(whole.to_bytes())


def test_seven_days_start_on_thursday_and_a_week_on_monday():
    starts = [filled(window(size), ["2026-03-04"]).span()[0] for size in ("7d", "1w", "1 week")]
    assert [f"{start:%a %d}" for start in starts] == ["Thu 26", "Mon 02", "Mon 02"]
    assert window("1w", step="1d") == window("7d", step="1d")
    assert window("1q") == window("3 months") != window("1mo")
    assert window("1d", "UTC") == window("1d", dt.UTC) == window("1d")
    assert window("1d", ZoneInfo(BERLIN)) == window("1d", BERLIN)


@pytest.mark.parametrize(
    "first",
    [
        "2026-03-01",
        dt.date(2026, 3, 1),
        np.datetime64("2026-03-01"),
        ["2026-03-01", "2026-03-31"],
        np.array(["2026-03-01", "2026-03-31"], "datetime64[D]"),
    ],
    ids=repr,
)
def test_a_date_is_that_day_in_the_zone_and_a_naive_time_is_in_utc(first):
    m, ones = window("1mo", NEW_YORK), np.ones(np.shape(first), int).tolist()
    m.update(1, 0.9, timestamp="2026-03-01T02:00")
    m.update(ones, ones if np.ndim(first) else 0.9, timestamp=first)
    assert counts(m) == {
        "2026-02-01T00:00:00-05:00": 1,
        "2026-03-01T00:00:00-05:00": np.size(first),
    }
    join, ids = sm.LabelJoin(m.empty(), max_wait="60d"), np.cumsum(ones).squeeze().tolist()
    join.add_predictions(ids, ones, timestamp=first)
    join.add_labels(ids, ones, timestamp=first)
    assert counts(join.current()) == {"2026-03-01T00:00:00-05:00": np.size(first)}


@pytest.mark.parametrize("zone", [BERLIN, NEW_YORK])
def test_spans_are_read_in_the_zone(zone):
    m = filled(window("1q", zone, step="1mo"), [f"2026-0{n}-15" for n in (1, 2, 3, 3, 4, 4, 4)])
    for kind in str, dt.datetime.fromisoformat, np.datetime64, pd.Timestamp:
        assert m.between(kind("2026-03-01T00:00"), kind("2026-04-01")).count == 2
    assert m.between(-1e30, 1e30).count == 7
    assert (m.current().count, m.current("2026-03-01").count) == (6, 4)
    assert [at.date().isoformat() for at in m.span()] == ["2026-02-01", "2026-05-01"]


def test_rows_carry_over_to_months_and_to_another_zone():
    moments = around("2025-10-26", 10, "1h")
    months = filled(window("1mo", BERLIN), moments)
    assert months.empty().carry_over(filled(window("1h"), moments)) == months
    assert months.empty().carry_over(filled(window("1d", BERLIN), moments)) == months
    moved = window("1mo", NEW_YORK).carry_over(months)
    assert [start.month for start in moved.panes()] == [10, 11]
    with pytest.raises(ValueError, match="same time_zone"):
        moved.merge(months)


def test_a_wrong_year_does_not_move_a_window_of_months():
    m = filled(window("1mo", BERLIN, keep="3mo"), ["2024-01-15"] * 50 + ["2025-01-15"])
    assert (m.current().count, m.late) == (50, 0)
    filled(m, ["2024-02-15"] * 20 + ["2024-04-15"] * 20)
    assert [start.month for start in m.panes()] == [2, 4, 1]


@pytest.mark.parametrize("default_label", [None, 0])
def test_a_join_counts_each_row_in_the_month_of_its_prediction(default_label):
    moments = around("2025-10-31T23:00", 3, "1h")
    target = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1mo", time_zone=BERLIN)
    join = sm.LabelJoin(target, max_wait="1d", default_label=default_label)
    for row, at in enumerate(moments):
        join.add_predictions(row, 0.9, timestamp=at, groups="DE")
        join.add_labels(row, 1, timestamp=at)
    join.advance("2025-12-01T12:00")
    join = sm.from_bytes(join.to_bytes())
    assert counts(join.current()) == {
        "2025-10-01T00:00:00+02:00": 72,
        "2025-11-01T00:00:00+01:00": 73,
    }
    shown = sm.snapshot(join, metrics=["recall"], span="current")
    assert next(r.value for r in shown if (r.scope, r.metric) == ("overall", "count")) == 73


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: window("1mo", step="1d"), "whole number of steps"),
        (lambda: window("1y", step="1s"), "whole number of steps"),
        (lambda: window("1y", step="5mo"), "whole number of steps"),
        (lambda: window("1.5mo"), '"1mo"'),
        (lambda: window("1000y"), "duration"),
        (lambda: window("1y", keep="11mo"), "at least"),
        (lambda: window("1d", "Berlin"), "Europe/Berlin"),
        (lambda: window("1d", "Europe"), "Europe/Berlin"),
        (lambda: window("1d", "../zone"), "Europe/Berlin"),
        (lambda: window(100, BERLIN), "number of rows"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
