"""Roll-ups, and the tables of groups and periods, against pandas."""

import numpy as np
import pandas as pd
import pytest
from kinds import full
from sklearn.metrics import roc_auc_score

import streammetrics as sm

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "shop": rng.choice(["FR", "DE", "IT"], 900),
        "app": rng.integers(2, size=900),
        "tier": rng.integers(3, size=900),
        "day": rng.integers(4, size=900),
        "p": rng.random(900),
    }
)
FRAME["y"] = rng.random(900) < FRAME.p
COLUMNS = ["shop", "app", "tier"]

NESTINGS = {
    "groups": lambda leaf, **options: sm.Grouped(leaf, **options),
    "window of groups": lambda leaf, keep="9d", **options: sm.Window(
        sm.Grouped(leaf, **options), size="1d", keep=keep
    ),
    "groups of windows": lambda leaf, keep="9d", **options: sm.Grouped(
        sm.Window(leaf, size="1d", keep=keep), **options
    ),
}


def filled(m, groups):
    has_window = len(m.layers()) == 3
    m.update(FRAME.y, FRAME.p, groups=groups, timestamp=FRAME.day * 86400 if has_window else None)
    return m


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("max_bins", [None, 16])
def test_a_roll_up_equals_counting_by_those_columns(nesting, max_bins):
    leaf = sm.BinaryMetrics(max_bins=max_bins)
    make, options = NESTINGS[nesting], {} if nesting == "groups" else {"keep": "2d"}
    fine = filled(make(leaf, **options), FRAME[COLUMNS])
    pair = filled(make(leaf, **options), FRAME[["tier", "shop"]])
    single = filled(make(leaf, key_name="shop", **options), FRAME.shop)
    for found, wanted in (fine.by("tier", "shop"), pair), (fine.by("shop"), single):
        assert found.key_columns == wanted.key_columns
        assert found.total().compute() == wanted.total().compute()
        assert found.table(["count", "roc_auc"]) == wanted.table(["count", "roc_auc"])
        assert sm.from_bytes(found.to_bytes()) == found
    assert single.by("shop") == single
    assert filled(fine.by("shop"), FRAME.shop).count == 2 * fine.count == 2 * len(FRAME)
    assert make(leaf).by("shop").key_columns == ("shop",)


@pytest.mark.parametrize("nesting", NESTINGS)
def test_tables_have_the_intervals_of_their_parts(nesting):
    m = filled(NESTINGS[nesting](sm.BinaryMetrics()), FRAME.shop)
    table = m.table(["count", "recall", "roc_auc"], level=0.9, threshold=0.3)
    assert list(table)[-4:] == ["recall_upper", "roc_auc", "roc_auc_lower", "roc_auc_upper"]
    parts = {
        "groups": lambda: m.values(),
        "window of groups": lambda: [pane.total() for pane in m.panes().values()],
        "groups of windows": lambda: [window.current() for window in m.values()],
    }
    for row, part in enumerate(parts[nesting]()):
        for name, given in ("recall", {"threshold": 0.3}), ("roc_auc", {}):
            ends = table[f"{name}_lower"][row], table[f"{name}_upper"][row]
            assert ends == pytest.approx(part.confidence_interval(name, 0.9, **given))
    assert "break_even_point_lower" not in m.table(level=0.9)
    assert "break_even_point_lower" in m.table(["break_even_point"], level=0.9)


@pytest.mark.parametrize("leaf", ["paired", "multiclass", "counts", "multilabel"])
def test_intervals_for_other_kinds(leaf):
    m, name = full(f"window grouped {leaf}"), "b_f1" if leaf == "paired" else "f1"
    table = m.table(level=0.95, by_group=True)
    part = next(iter(m.panes().values()))["north"]
    wanted = (part.b if leaf == "paired" else part).confidence_interval("f1")
    assert (table[f"{name}_lower"][0], table[f"{name}_upper"][0]) == pytest.approx(wanted)
    with pytest.raises(sm.InputError, match="level"):
        m.table(["count"], level=0.95)


@pytest.mark.parametrize("nesting", ["groups", "groups of windows"])
def test_a_mean_says_why_a_metric_does_not_suit_the_scores(nesting):
    m = NESTINGS[nesting](sm.BinaryMetrics())
    m.update([0, 1, 1, 1], [-3.0, 2.0, 4.0, 0.7], groups=[1, 1, 1, 2])  # group 2 looks innocent
    with pytest.raises(sm.InputError, match="from_logits"):
        m.mean("f1")
    assert m.mean("f1", threshold=0) == m.mean("roc_auc") == 1
    m.reset()
    m.update([1] * 201, [0.9] * 200 + [999], groups=[1] * 200 + [2])
    assert m.mean("f1") == 1
    assert np.isnan(m.mean("roc_auc"))


@pytest.mark.parametrize("keys", [[7, 8, 7], ["b", "c", "b"], {"a": [1, 2, 1], "b": "x"}], ids=str)
def test_a_key_and_a_time_for_each_sequence(keys):
    y, scores = np.array([[0, 1, -1], [-1, -1, -1], [1, 1, 0]]), np.linspace(0, 1, 9).reshape(3, 3)
    m = sm.Window(sm.Grouped(sm.BinaryMetrics(ignore_label=-1)), size="1s")
    m.update(y, scores, groups=keys, timestamp=[0, 1, 2])
    table = m.table(["count"], by_group=True)
    assert (table["count"], [at.second for at in table["start"]]) == ([2, 3], [0, 2])
    assert len(m.total()) == 1
    with pytest.raises(sm.InputError, match="first axis"):
        m.update(y[:2], scores[:2], groups=keys)


def test_a_roll_up_of_another_kind():
    m = sm.Grouped(sm.MulticlassMetrics(3))
    m.update([0, 1, 2], y_pred=[0, 1, 1], groups={"shop": [None, 1, 1], "app": [1, 2, 3]})
    assert m.by("shop").table(["accuracy"]) == {"shop": [1, None], "accuracy": [0.5, 1]}


@pytest.mark.parametrize(
    ("names", "message"),
    [((), "total"), ((COLUMNS,), "name each"), (("Shop",), "'shop'"), (("app", "app"), "once")],
)
def test_roll_ups_that_are_refused(names, message):
    with pytest.raises(sm.InputError, match=message):
        filled(sm.Grouped(sm.BinaryMetrics()), FRAME[COLUMNS]).by(*names)


@pytest.mark.parametrize(
    ("nesting", "flag"), [("window of groups", "by_group"), ("groups of windows", "by_period")]
)
def test_slice_by_period_is_one_table(nesting, flag):
    m = NESTINGS[nesting](sm.BinaryMetrics())
    assert m.table(["count"], **{flag: True}) == {"group": [], "start": [], "end": [], "count": []}
    table = filled(m, FRAME[["shop", "app"]]).table(["roc_auc"], **{flag: True}).to_pandas()
    wanted = {key: roc_auc_score(g.y, g.p) for key, g in FRAME.groupby(["shop", "app", "day"])}
    assert list(table) == ["shop", "app", "start", "end", "roc_auc"]
    assert list(zip(table.shop, table.app, table.start.dt.day - 1, strict=True)) == list(wanted)
    assert table.roc_auc.tolist() == pytest.approx(list(wanted.values()))
    with pytest.raises(sm.InputError, match="needs both"):
        sm.Window(sm.BinaryMetrics(), size="1d").table(by_group=True)
