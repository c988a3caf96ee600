import gc
import json
import math
import re
import time
import weakref
from dataclasses import asdict, astuple, dataclass

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, WRAPPERS, arguments, full, make, part
from pages import Page, shop_rows
from prometheus_client import generate_latest
from support import ROOT, binary, close, filled, samples

import streammetrics as sm
from streammetrics._measures.catalog import METRICS
from streammetrics._reporting.page.live import live_page
from streammetrics.cli.output import present
from streammetrics.integrations.prometheus import Collector


def values(records, scope, key=None):
    """The records of one row, under the keys that `compute()` gives them."""
    return {
        f"{r.model}_{r.metric}".lstrip("_"): r.value
        for r in records
        if r.scope == scope and key in (r.group, r.period, r.class_label)
    }


def headline(model):
    return {key: n for key, n in model.compute().items() if not key.endswith("_max_error")}


def printed(capsys, model, as_json=False):
    present(sm.snapshot(model, metrics=None), source="", notes={}, as_json=as_json, report=None)
    output = capsys.readouterr().out
    return json.loads(output) if as_json else output


@pytest.mark.parametrize("kind", KINDS)
def test_records_equal_those_of_a_plain_accumulator_on_the_same_rows(kind):
    given, leaf = arguments(kind), kind.split()[-1]
    records = list(sm.snapshot(filled(make(kind), **given), metrics=None))
    groups, times = given.pop("groups", np.array([])), given.pop("timestamp", np.array([]))
    rows = {("overall", None): slice(None)}
    rows |= {("group", key): groups == key for key in set(groups)}
    for hour in set(times // 3600):
        rows["period", pd.Timestamp(hour * 3600, unit="s", tz="UTC")] = times // 3600 == hour
    for (scope, key), chosen in rows.items():
        assert values(records, scope, key) == close(
            headline(filled(make(leaf), **part(given, chosen)))
        )
    places = {(r.scope, r.group or r.period) for r in records if r.scope not in ("class", "feed")}
    assert places == set(rows)
    assert {type(record.value) for record in records} == {int, float}


@pytest.mark.parametrize("kind", ["multiclass", "counts", "window grouped multilabel"])
def test_each_class_has_its_records(kind):
    given = arguments(kind)
    leaf = filled(make(kind.split()[-1]), given["y_true"], given["y_score"])
    recalls = [r for r in sm.snapshot(full(kind)) if (r.scope, r.metric) == ("class", "recall")]
    assert [r.class_label for r in recalls] == [0, 1, 2]
    assert [r.value for r in recalls] == close(leaf.recall(average=None))
    chosen = sm.snapshot(full(kind), metrics=["specificity"])
    assert values(chosen, "class", 2) == close(
        {"support": leaf.class_table()["support"][2], "specificity": leaf.specificity(None)[2]}
    )


def test_bounds_hold_the_exact_value_and_intervals_are_the_models():
    given = arguments("grouped binary")
    records = sm.snapshot(full("grouped binary"), level=0.9)
    for record in (r for r in records if r.metric in ("roc_auc", "average_precision", "f1")):
        rows = slice(None) if record.group is None else given["groups"] == record.group
        exact = binary(given["y_true"][rows], given["y_score"][rows])
        lower, upper = record.bounds
        assert 0 <= lower <= getattr(exact, record.metric)() <= upper <= 1
        assert (lower == upper) == (record.metric == "f1")
    m = full("binary")
    for bootstrap in False, True:
        chosen = ["roc_auc", "f1", "ks"]
        found = sm.snapshot(m, metrics=chosen, level=0.9, bootstrap=bootstrap)
        intervals = {r.metric: r.interval for r in found if not math.isnan(r.interval.lower)}
        assert intervals == {n: m.confidence_interval(n, 0.9) for n in chosen[: 2 + bootstrap]}


def test_the_table_holds_the_records():
    found = sm.snapshot({"old": full("window grouped paired"), "new": full("multiclass")})
    rows = [(*r[:7], *r.bounds, *r.interval) for r in found]
    table = pd.DataFrame(found.table())
    expected = pd.DataFrame(rows, columns=table.columns, dtype=object)
    pd.testing.assert_frame_equal(table, expected.astype(table.dtypes))
    assert list(table["model"].unique()) == ["old: a", "old: b", "old", "new"]


@pytest.mark.parametrize("kind", ["window grouped binary", "grouped window binary"])
def test_the_current_span_ends_at_one_moment_for_every_group(kind):
    m = filled(make(kind), [1] * 3, [0.9] * 3, groups=list("aab"), timestamp=[9e4, 9e4, 0])

    def counts(**options):
        records = sm.snapshot(m, **options)
        return {r.group: r.value for r in records if r.metric == "count" and r.scope != "period"}

    assert counts() == {None: 3, "a": 2, "b": 1}
    assert counts(span="current")[None] == m.compute()["count"] == 2
    assert counts(span="current").get("b", 0) == 0
    assert counts(span="current", now=60)[None] == 1


def test_later_updates_do_not_reach_a_snapshot():
    m = full("grouped binary")
    before, expected = sm.snapshot(m), sm.snapshot(m).table()["value"]
    m.update(**arguments("grouped binary", seed=1))
    assert before.table()["value"] == close(expected)


@pytest.mark.parametrize("kind", ["window grouped binary", "grouped window paired"])
def test_merged_rows_are_freed_without_the_garbage_collector(kind):
    found = sm.snapshot(full(kind))
    assert list(found)
    merged = [weakref.ref(model.total) for model in (*found.models, *found.singles)]
    gc.disable()
    try:
        del found
        assert not any(reference() for reference in merged)
    finally:
        gc.enable()


def test_keys_that_look_like_results_or_are_missing_stay_keys():
    m = filled(sm.Grouped(sm.BinaryMetrics()), [1, 0], [0.9, 0.1], groups={"count": ["x", None]})
    found = {r.group: r.value for r in sm.snapshot(m) if (r.scope, r.metric) == ("group", "count")}
    assert found == {("x",): 1, (None,): 1}


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({}, {}, "at least one"),
        ([make("binary")], {}, "not list"),
        (make("paired"), {"metrics": ["auc"]}, "no metric 'auc'; choose from .*roc_auc"),
        (make("binary"), {"span": "week"}, "span must be"),
        (make("binary"), {"now": 0}, 'span="current"'),
        (make("binary"), {"level": 95}, "level must be"),
        (make("paired"), {"pair_names": ["one"]}, "two names"),
    ],
)
def test_bad_arguments_are_refused_at_once(models, options, message):
    with pytest.raises(ValueError, match=message):
        sm.snapshot(models, **options)


def test_the_terminal_and_json_show_the_span_the_feed_and_stray_scores(capsys):
    join = sm.LabelJoin(sm.Window(sm.BinaryMetrics(), size="1d"), max_wait="1h")
    join.add_predictions(np.arange(800), [-1] + [0.9] * 799, timestamp=time.time())
    join.add_labels(np.arange(200), np.ones(200), timestamp=time.time())
    lines = printed(capsys, join).splitlines()
    for fact in "Covers: all rows", "Pending: 600", "Scores outside 0 to 1: 1":
        assert fact in lines
    assert "Predictions of the current window with a label: 25.0%" in lines
    found = printed(capsys, join, as_json=True)
    assert (found["covers"], found["pending"], found["labelled_share"]) == ("all rows", 600, 0.25)
    assert found["recall"] == found["periods"][0]["recall"] == 199 / 200


@pytest.mark.parametrize("kind", ["binary", "window binary", "grouped window binary"])
def test_the_current_span_of_a_join_is_what_it_computes(kind):
    join, given = sm.LabelJoin(make(kind), max_wait="1h", default_label=0), arguments(kind, 3000)
    y, times = given.pop("y_true"), 1_700_000_000 + 10 * np.arange(3000)
    with join.together():
        join.add_predictions(np.arange(3000), **given | {"timestamp": times})
        join.add_labels(np.flatnonzero(y), y[y == 1], timestamp=times[y == 1])
    (model,) = sm.snapshot(join, metrics=None, span="current").models
    assert 0 < model.total.count < 3000
    assert model.overall.results() | join.counters() == close(join.compute())
    assert model.covers.endswith("whose wait for a label is over")


def test_the_terminal_shows_the_largest_slices_and_json_all(capsys):
    keys = np.r_[np.arange(5000).repeat(2), 77, 77]
    y = np.arange(len(keys)) % 2
    scores = np.where((y == 1) == (keys != 4321), 0.9, 0.1)
    m = filled(sm.Grouped(sm.BinaryMetrics()), y, scores, groups=keys)
    lines = printed(capsys, m).splitlines()
    assert lines[-1] == "Showing the largest 100 of 5,000. --json has all."
    assert lines[-102].split()[:4] == ["77", "4", "2", "1.0000"]
    assert "No slice is worse than the rest by more than chance explains." in lines
    groups = printed(capsys, m, as_json=True)["groups"]
    assert [(row["group"], row["roc_auc"]) for row in groups] == [
        (key, key != 4321) for key in range(5000)
    ]


@dataclass(frozen=True)
class Errors(sm.State):
    rows: int = 0
    total: float = 0

    @property
    def size(self):
        return self.rows

    def add(self, batch):
        return self.merge([Errors(batch.size, np.abs(batch["y_true"] - batch["y_score"]).sum())])

    def merge(self, others):
        return Errors(*map(sum, zip(*map(astuple, [self, *others]), strict=True)))

    def dump(self):
        return asdict(self)

    def load(self, saved):
        return Errors(**saved)


class AbsoluteError(sm.Accumulator):
    """A user's own kind. It has only `compute`, whose names suit no output."""

    def __init__(self):
        super().__init__(sm.Options(), Errors())

    def check(self, y_true, y_score):
        return sm.Batch.read(y_true=y_true, y_score=y_score)

    def compute(self):
        rows, total = astuple(self.state)
        return {"error@row": total / rows if rows else math.nan, "groups": float(total)}


@pytest.mark.parametrize("nesting", ["", "window grouped", "grouped window"])
def test_a_users_own_kind_reaches_every_output(nesting, capsys, tmp_path):
    m, keywords = AbsoluteError(), {"groups": ["DE", "FR"]} if nesting else {}
    for wrapper in reversed(nesting.split()):
        m = WRAPPERS[wrapper](m)
    m.update([1, 2], [2, 5], **keywords)
    errors = [record.value for record in sm.snapshot(m) if record.metric == "error@row"]
    assert errors == ([2, 1, 3, 2] if nesting else [2])
    assert printed(capsys, m, as_json=True)["error@row"] == 2
    lines = [line.split() for line in printed(capsys, m).splitlines()]
    assert ["Error@row", "2.0000"] in lines
    assert (["FR", "3.0000", "3.0000"] in lines) == bool(nesting)
    sm.report(m, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<strong>2.000</strong>" in page
    assert ("<summary>Periods</summary>" in page) == bool(nesting)
    served = samples(generate_latest(Collector(m, "m")).decode())
    scope = "overall_" if nesting else ""
    assert (served[f"m_{scope}error_row",], served[f"m_{scope}groups_",]) == (2, 4)
    with pytest.raises(ValueError, match="AbsoluteError has no curves"):
        sm.plot_roc(m)


def test_predicted_labels_reach_every_output(capsys, tmp_path):
    m = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h", step="5m")
    m.update([0, 1, 1], y_pred=[0, 1, 0], groups="DE")
    assert re.search(r"^Recall +0.5000", printed(capsys, m), re.MULTILINE)
    sm.report({"old": m, "new": m}, tmp_path / "page.html")
    pictures = re.findall("<figcaption><h3>(.*?)<", (tmp_path / "page.html").read_text())
    assert pictures == ["old: Confusion matrix", "new: Confusion matrix"]
    served = samples(generate_latest(Collector(m, "m")).decode())
    assert served["m_recall", "DE"] == 0.5
    assert math.isnan(served["m_roc_auc", "DE"])


def test_a_choice_that_fits_no_model_is_refused():
    shops, plain = sm.Grouped(sm.BinaryMetrics()), binary([0, 1], [0.2, 0.9])
    assert not sm.snapshot(shops, where={"shop": "a"}).models[0].total.count  # no columns yet
    shops.update([0, 1], [0.2, 0.9], groups={"shop": ["a", "b"]})
    with pytest.raises(sm.InputError, match=r"'shpo'; choose from \['shop'\]"):
        sm.snapshot(shops, where={"shpo": "a"})
    with pytest.raises(sm.InputError, match="groups of a Grouped"):
        sm.snapshot(plain, where={"shop": "a"})
    with pytest.raises(sm.InputError, match="panes of a Window"):
        sm.snapshot(shops, since=0)
    both = sm.snapshot({"shops": shops, "plain": plain}, where={"shop": "a"})
    assert [model.total.count for model in both.models] == [1, 0]


def test_a_plain_key_that_is_a_tuple_stays_whole_in_every_output(capsys, tmp_path):
    good, bad = ("DE", "web"), ("DE", "app")
    rows = shop_rows(range(14), ("good", "bad"), incident=range(10, 14))
    rows["groups"] = [good if shop == "good" else bad for shop in rows["groups"]]
    rows["timestamp"] += int(time.time()) - rows["timestamp"].max()
    model = filled(sm.Window(sm.Grouped(sm.BinaryMetrics()), size="2d", step="1d"), **rows)
    count = rows["groups"].count(bad)

    assert {f.slice["group"] for f in sm.verdict(model).findings if f.slice} == {bad}
    assert sm.weak_slices(model, "recall")["slice"] == [{"group": bad}]
    assert sm.snapshot(model, where={"group": bad}).models[0].total.count == count
    assert "group = DE, app" in printed(capsys, model)
    assert [row["group"] for row in printed(capsys, model, True)["groups"]] == [[*bad], [*good]]

    served = {f.name: f.samples for f in Collector(model, "m").collect()}
    alarms = {sample.labels["group"]: sample.value for sample in served["m_alarm"]}
    assert alarms == {"('DE', 'app')": 1, "('DE', 'web')": 0}
    assert {sample.labels["group"] for sample in served["m_rows"]} == set(alarms)
    assert {sample.labels["group"] for sample in served["m_alarm_change"]} == {str(bad)}

    sm.report(model, tmp_path / "page.html")
    assert "group = DE, web" in (tmp_path / "page.html").read_text("utf-8")
    options = Page(live_page(model, baseline=None, query={})).root.iter("option")
    (address,) = [option.get("value") for option in options if option.text == "DE, app"]
    page = Page(live_page(model, baseline=None, query={"by.group": address, "span": "all"}))
    assert f"Rows counted {count:,}" in page.text().replace(":", "")
    assert len(sm.plot_roc(model).get_legend_handles_labels()[1]) == 2


def with_results(kind, results):
    """A model of some nesting with rows, whose leaf is a subclass with another `compute`."""
    *wrappers, leaf = kind.split()
    plain = make(leaf)
    model = type("Own", (type(plain),), {"compute": results})(**vars(plain.options))
    for wrapper in reversed(wrappers):
        model = WRAPPERS[wrapper](model)
    return filled(model, **arguments(kind))


@pytest.mark.parametrize("nesting", ["", "window grouped "])
@pytest.mark.parametrize("leaf", ["binary", "multiclass", "multilabel", "paired"])
def test_a_subclass_with_only_its_own_results_reaches_every_output(nesting, leaf, capsys, tmp_path):
    side = "a_" * (leaf == "paired")
    model = with_results(nesting + leaf, lambda self: {f"{side}profit": 10.0 * self.count})
    assert printed(capsys, model, as_json=True)[f"{side}profit"] == 10 * model.count
    assert "Profit" in printed(capsys, model) or side
    sm.report(model, tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert ("What each threshold gives" in page.text()) == (leaf in ("binary", "paired"))
    assert b"profit" in generate_latest(Collector(model, "m"))


@pytest.mark.parametrize("kind", ["binary", "grouped multiclass"])
@pytest.mark.parametrize("value", ["v2", [1, 2], {"a": 1}])
def test_a_result_that_is_no_number_is_named(kind, value):
    model = with_results(kind, lambda self: {"rows": self.count, "version": value})
    for read in (list, sm.Snapshot.table):
        with pytest.raises(sm.InputError, match=r"Own.compute\(\) .* 'version' is"):
            read(sm.snapshot(model))
    with pytest.raises(sm.InputError, match="'version' is"):
        generate_latest(Collector(model))


def test_only_the_snapshot_asks_which_kind_a_model_has():
    package = ROOT / "streammetrics"
    files = [*package.glob("_reporting/**/*.py"), *package.glob("integrations/*prometheus*.py")]
    kinds = "Metrics|ScoreDistribution|Grouped|Window|LabelJoin"
    asks = re.compile(rf"isinstance\(.*({kinds})|case \w*({kinds})\(|is_pair\(")
    files.append(package / "cli" / "output.py")
    asking = {file.stem for file in files if asks.search(file.read_text("utf-8"))}
    assert {"breakdown", "views"} <= asking <= {"breakdown", "views", "intervals", "bounds"}


ASKED_AS = {
    "top_2_accuracy": ("top_k_accuracy", {"k": 2}),
    "roc_auc_ovo": ("roc_auc", {"multi_class": "ovo"}),
    **{name: ("quantile", {"q": q}) for name, q in [("p05", 0.05), ("median", 0.5), ("p95", 0.95)]},
}


@pytest.mark.parametrize("leaf", ["binary", "multiclass", "multilabel", "paired", "scores"])
def test_a_records_bounds_are_the_models_own(leaf):
    kind = f"grouped {leaf}"
    m = filled(make(kind), **arguments(kind))
    columns = [c for s in sm.snapshot(m).models[0].sections for c in s.columns.values()]
    metrics, lopsided = {column.metric for column in columns if column.is_metric}, 0
    for r in (r for r in sm.snapshot(m) if r.metric in metrics and not math.isnan(r.value)):
        rows = m[r.group] if r.scope == "group" else m.total()
        name, given = ASKED_AS.get(r.metric, (r.metric, {}))
        if r.scope == "class":
            expected = rows.bounds(name, None)[r.class_label]
        else:
            expected = (getattr(rows, r.model) if r.model else rows).bounds(name, **given)
        assert r.bounds == pytest.approx(expected, abs=1e-8), r
        lopsided += abs(sum(expected) / 2 - r.value) > 1e-6
    assert lopsided


def test_a_replaced_result_has_not_the_built_in_bounds():
    def halved(self):
        results = sm.BinaryMetrics.compute(self)
        return results | {"roc_auc": results["roc_auc"] / 2}

    (record,) = (r for r in sm.snapshot(with_results("binary", halved)) if r.metric == "roc_auc")
    assert np.isnan(record.bounds).all()


@pytest.mark.parametrize("nesting", ["", "window grouped "])
@pytest.mark.parametrize("leaf", ["binary", "multiclass", "multilabel"])
def test_own_results_may_have_any_name_of_the_catalog_and_any_size(nesting, leaf, tmp_path):
    model = with_results(nesting + leaf, lambda self: dict.fromkeys(METRICS, 70.0))
    records = [r for r in sm.snapshot(model) if r.metric in METRICS and r.scope != "class"]
    assert {r.metric for r in records} == set(METRICS)
    for r in records:
        assert r.value == 70, r
        assert r.bounds == (70, 70) or np.isnan(r.bounds).all(), r
        assert np.isnan(r.interval).all(), r
    assert b"cost 70.0" in generate_latest(Collector(model, "m")) or nesting
    sm.report(model, tmp_path / "page.html")
    if nesting:
        assert model.total().table(["cost"])["cost"] == [70] * 3
        assert model.compute_all()["f1"] == model.total().compute_all()["f1"] == 70


def with_profit(self):
    return {**sm.BinaryMetrics.compute(self), "profit": self.confusion_matrix().tp}


@pytest.mark.parametrize("metrics", [None, "all", ["profit", "f1"]])
@pytest.mark.parametrize("kind", ["binary", "grouped binary", "window grouped binary"])
def test_stray_scores_that_a_subclass_refuses_stop_no_output(kind, metrics, tmp_path):
    good, bad = (with_results(kind, with_profit) for _ in "ab")
    given = arguments(kind)
    bad.update(**given | {"y_score": -given["y_score"]})
    with pytest.raises(sm.InputError, match="outside"):
        bad.compute()
    found = values(sm.snapshot(bad, metrics=metrics), "overall")
    assert found["count"] == 600
    assert math.isnan(found["profit"])
    series = [samples(generate_latest(Collector(m, metrics=metrics)).decode()) for m in (good, bad)]
    assert {key for key in series[0] if "profit" in key[0]} <= set(series[1])
    sm.report(bad, tmp_path / "page.html", baseline=good)
    assert "count=" in repr(bad)
    assert sm.verdict(bad, good).lines == sm.verdict(sm.from_bytes(bad.to_bytes()), good).lines
    if kind == "grouped binary":
        assert sum(bad.table()["count"]) == 600


def test_a_metric_that_needs_arguments_is_not_called_unknown():
    with pytest.raises(sm.InputError, match="fbeta needs arguments"):
        sm.snapshot(sm.BinaryMetrics(), metrics=["fbeta"])
