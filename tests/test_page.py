import re
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from kinds import KINDS, UNLABELLED_KINDS, full, make
from pages import DAY, MARKUP, START, Page, by_shop, shop_rows, story, words
from sklearn import metrics as reference
from support import filled

import streammetrics as sm
from streammetrics._analysis.baseline import Baseline
from streammetrics._reporting.page import live_page


@pytest.fixture
def saved(tmp_path):
    def write(models, **options):
        sm.report(models, tmp_path / "page.html", **options)
        return Page((tmp_path / "page.html").read_text("utf-8"))

    return write


def live(model, baseline=None, query=(), **options):
    return Page(live_page(model, baseline=Baseline.of(baseline), query=dict(query), **options))


def test_the_page_opens_with_the_verdict_and_the_history_behind_it(saved):
    launch, days, _ = story()
    page, verdict = saved(days, baseline=launch), sm.verdict(days, launch)
    assert page.text().startswith("Worse Judged on labels " + verdict.headline)
    assert all(sentence in page.text("verdict-1") for sentence in verdict.summary)
    assert "FR" in page.text("verdict-1")
    (figure,) = page.figures("verdict-1").values()
    shade = figure.find(".//g[@class='episode']/rect")
    assert float(shade.get("x")[:-1]) == pytest.approx(100 * 10 / 14, abs=0.01)
    assert float(shade.get("width")[:-1]) == pytest.approx(100 * 4 / 14, abs=0.01)
    assert figure.find(".//path[@class='grey baseline']") is not None
    assert page.root.find(".//script") is None


def test_many_refused_lines_are_told_above_a_healthy_verdict():
    launch, days, _ = story(incident=())
    few, many = (live(days, launch, feed={"taken": 900, "refused": n}).html for n in (5, 100))
    assert "has refused" not in few
    assert many.index("has refused 100 of 1,000 lines") < many.index("no worse at")


def test_an_incident_that_is_over_is_still_told_and_a_healthy_model_has_no_marks(saved):
    launch, days, _ = story(incident=range(4, 8))
    assert saved(days, baseline=launch).text().startswith("Recovered")
    launch, days, _ = story(incident=())
    page = saved(days, baseline=launch)
    assert page.text().startswith("Healthy")
    assert 'class="episode"' not in page.html
    assert "no slice is worse than the others" in page.text("slices")


def test_a_point_of_a_chart_stands_where_its_axis_says(saved):
    _, days, _ = story()
    plot = saved(days).figures("history")["Recall"].find("svg")
    ticks = [(float(t.text), float(t.get("y")[:-1])) for t in plot.findall("text[@x='-7']")]
    points = re.findall(r"([\d.]+),([\d.]+)", plot.find(".//path[@class='blue curve']").get("d"))
    value_at = np.poly1d(np.polyfit(*np.array(ticks).T[::-1], 1))
    expected = [pane.total().recall() for pane in days.panes().values()]
    assert value_at(np.array(points, float)[:, 1]) == pytest.approx(expected, abs=1e-3)
    assert f"2026-01-14: {expected[-1]:.3f}, interval " in words(plot)


def test_weak_slices_and_fairness_name_the_column(saved):
    page = saved(story(incident=range(14))[1])
    assert list(page.rows("slices")) == ["shop = FR"]
    assert "true positive rate" in page.text("fairness")


def test_each_threshold_gives_what_its_row_says(saved):
    rows = shop_rows(range(10))
    y, scores = rows["y_true"], (rows["y_score"] ** 3).round(3)
    page = saved(sm.evaluate(y, scores))
    table = page.rows("thresholds")
    for cut, flagged, precision, recall, _, f1 in table.values():
        flags = scores >= float(cut)
        assert (flagged, f1) == (f"{flags.mean():.1%}", f"{reference.f1_score(y, flags):.3f}")
        assert (precision, recall) == (f"{y[flags].mean():.1%}", f"{flags[y].mean():.1%}")
    assert float(table["Find 90% of the positives"][3][:-1]) >= 90
    assert f"Lowering the threshold from 0.5 to {table['Best F1'][0]} " in page.text("thresholds")
    costly = saved(sm.evaluate(y, rows["y_score"]), fp_cost=9, fn_cost=1)
    assert float(costly.rows("thresholds")["Lowest cost"][0]) == pytest.approx(0.9, abs=0.05)
    assert "Keep the threshold" in saved(sm.evaluate(y, y * 1.0)).text("thresholds")
    assert "too few rows" in saved(sm.evaluate(y[:40], scores[:40])).text("thresholds")


@pytest.mark.parametrize("default", [{}, {"default_label": 0}])
def test_the_labelled_share_counts_the_newest_days(saved, default):
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1d"), max_wait="60h", **default)
    for day in range(10):
        ids, when = np.arange(100) + 100 * day, START + day * DAY
        join.add_predictions(ids, np.linspace(0, 1, 100), timestamp=when)
        if day < 7:
            join.add_labels(ids, ids % 2, timestamp=when)
    for page in saved(join), live(join, now=when, feed={"taken": 1700, "refused": 3}):
        assert page.tiles("feed")["With a label"] == "70.0%"
        assert page.tiles("feed")["Pending"] == "300"
        assert "the 300 predictions since 2026-01-08" in page.text("feed")
    assert page.tiles("feed")["Refused"] == "3"


@pytest.mark.parametrize("kind", KINDS[:5] + KINDS[-5:] + UNLABELLED_KINDS[-2:])
def test_a_page_on_any_kind_even_an_empty_one(kind, saved):
    for m, rows in (make(kind), 0), (full(kind), 300):
        for page in saved(m), live(m, query={"span": "all"}):
            assert f"Rows counted {rows} " in page.text()
            for section in "history", "slices":
                assert (page.part(section) is not None) == bool(rows and "window" in kind)
            assert not re.search(r"https?://|\bnan\b|\binf\b", page.html)
            ids = re.findall(r' id="(.*?)"', page.html)
            assert len(ids) == len(set(ids))


def test_a_window_by_rows_dates_its_alarm_by_row(saved):
    launch, _, rows = story()
    del rows["timestamp"]
    chunks = filled(sm.Window(by_shop(), size=600), **rows)
    for page in saved(chunks, baseline=launch), live(chunks, launch):
        assert "since row 6,000" in page.text("verdict-1-headline")
        assert "row 7,800: " in words(page.figures("history")["Recall"])


def test_the_hour_that_a_clock_repeats_is_drawn_twice(saved):
    hours = sm.Window(sm.BinaryMetrics(), size="1h", time_zone="America/New_York")
    when = np.datetime64("2026-11-01T03:00") + np.arange(6).repeat(2) * np.timedelta64(1, "h")
    hours.update([0, 1] * 6, [0.2, 0.8] * 6, timestamp=when)
    plot = saved(hours).figures("history")["Recall"]
    assert len(plot.find(".//path[@class='blue curve']").get("d").split()) == 6
    assert re.search("01:00 EDT: 1.000.* 01:00 EST: 1.000", words(plot))


@pytest.mark.parametrize("score", [np.inf, -1.7e308])
def test_one_stray_row_changes_no_verdict_and_squeezes_no_chart(saved, score):
    launch, days, _ = story()
    days.update(1, score, groups="DE", timestamp="2026-12-01")
    for page in saved(days, baseline=launch), live(days, launch, now=START + 13 * DAY):
        assert page.text().startswith("Worse")
        assert page.part("verdict-1").find(".//g[@class='episode']/rect").get("x") == "71.43%"
        assert not re.search(r"\bnan\b", page.html)


@pytest.mark.parametrize("scores", [(0, 0), (0.3, 0.1 + 0.2), (1e17, 1e17), (-1.7e308, 1.7e308)])
def test_scores_of_any_range_are_drawn(saved, scores):
    page = saved(sm.evaluate([0, 1], scores))
    assert "Scores by class" in page.figures("scores")
    assert not re.search(r"\bnan\b", page.html)


def test_scores_alone_lead_with_their_estimates(saved):
    launch, days, _ = story()
    page = saved(sm.score_distribution(days), baseline=launch)
    assert "labels" not in page.text()[:30].split()
    assert {"Drift of the scores", "ROC AUC, estimated"} <= page.figures("history").keys()
    assert "ROC AUC, estimated" in page.tiles()
    assert page.rows("thresholds")["Flag the top 10%"][1] == "10.0%"


def test_many_classes_show_their_most_common_mistakes(saved):
    y = np.arange(3000) % 1000
    model = sm.MulticlassMetrics(1000, max_bins=0)
    model.update(y, y_pred=np.where(y == 7, 8, y))
    page = saved(model)
    assert next(iter(page.rows("classes"))) == "7"
    assert page.text("classes").endswith("Share of the class 7 8 3 100.0%")


def test_several_models_share_the_sections(saved):
    _, days, _ = story()
    page = saved({"old": days, "new": story(incident=())[1]})
    assert {"old: Recall", "new: Recall"} <= page.figures("history").keys()
    assert "new has the higher ROC AUC" in page.text("top")


def test_choices_narrow_the_numbers_and_leave_the_verdict():
    launch, days, rows = story()
    now, is_hit = START + 13 * DAY, rows["groups"] == "FR"
    for query, chosen in (
        ({}, rows["timestamp"] == now),
        ({"by.shop": "FR", "span": "all"}, is_hit),
        (
            {"by.shop": "DE", "span": "7d"},
            (rows["groups"] == "DE") & (rows["timestamp"] > now - 7 * DAY),
        ),
    ):
        page = live(days, launch, query | {"metric": "log_loss"}, now=now)
        loss = reference.log_loss(rows["y_true"][chosen], rows["y_score"][chosen])
        assert next(iter(page.tiles().items())) == ("Log loss", f"{loss:.3f}")
        assert next(iter(page.figures("history"))) == "Log loss"
        assert page.text().startswith("Worse")
        is_marked = page.part("history").find(".//g[@class='episode']") is not None
        assert is_marked == (query.get("by.shop") != "DE")


@pytest.mark.parametrize("key", [MARKUP, "a\r\n\0b", "", None, "(missing)", " \ud800 "])
def test_any_key_stays_text_and_its_link_finds_its_rows(key):
    launch, days, rows = story(shops=("plain", key))
    page = live(days, launch, {"span": "all"}, heading=MARKUP)
    assert len(page.root.findall(".//script")) == 1
    assert page.root.find(".//img") is None
    assert page.root.findtext(".//title") == f"Worse · {MARKUP}"
    query = dict(parse_qsl(urlsplit(page.part("slices").find(".//a").get("href")).query))
    chosen = live(days, launch, query)
    assert f"Rows counted {(rows['groups'] != 'plain').sum():,} " in chosen.text()
    assert chosen.root.find(".//option[@selected]").get("value") == query["by.shop"]


def test_a_bad_choice_and_a_silent_feed_are_said():
    _, days, _ = story()
    page = live(days, query={"metric": MARKUP, "span": "soon", "by.shop": "%ff"})
    assert page.text().count("so the usual one is shown") == 2
    assert "There are no rows for this choice." in page.text()
    silent = live(days, now=START + 20 * DAY).text()
    assert "no rows. The newest are of the period from 2026-01-14" in silent
    assert "Rows counted 8,400" in silent
    assert "No rows have come yet" in live(sm.Window(by_shop(), size="1h"), now=START).text()


def test_the_menu_of_many_keys_is_cut_but_any_key_can_be_chosen():
    model = filled(by_shop(), np.arange(3000) % 2, np.full(3000, 0.5), groups=np.arange(3000))
    page = live(model, query={"by.shop": "2999"})
    assert len(page.root.find(".//select")) == 1 + 1000 + 1
    assert "Rows counted 1 " in page.text()
