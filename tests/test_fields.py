"""Nested fields, lists of scores and `--where` mean the same in every format and in `monitor`."""

import datetime as dt

import numpy as np
import pytest
from command_line import P, Y, csv, json_lines, live, parquet, shared_settings
from support import binary, filled

import streammetrics as sm

SCORES = [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.1, 0.1, 0.8]]


def monitored(text, max_wait=None, **options):
    """What the monitor counts, and what it says of the other lines."""
    model, add = live(shared_settings(**options), max_wait=max_wait)
    faults = add(text)
    return (model.current() if max_wait else model).total(), list(faults.values())


def everywhere(run, columns, writers=(csv, json_lines, parquet), **options):
    """The one state that `monitor` and `eval` make of these columns."""
    counted, faults = monitored(json_lines(columns), **options)
    assert faults == []
    words = ["eval", "a", "--save", "state", "--json"]
    for name, value in ({"label": "y", "score": ["p"]} | options).items():
        words += [
            f"--{name.replace('_', '-')}={one}"
            for one in (value if isinstance(value, list) else [value])
        ]
    for write in writers:
        run(words, {"a": write(columns)})
        assert sm.load("state") == counted
    return counted


@pytest.mark.parametrize(
    ("name", "column", "cell"),
    [
        ("out.p", "out", lambda p: {"p": p, "q": 0.5}),
        ("out.p", "Out", lambda p: f'{{"p": {p}}}'),
        ("out.p", "out.p", lambda p: p),
        ("a.b.c[1].d", "a.b", lambda p: {"c": [{"d": 0.5}, {"d": p}]}),
        ("p[1]", "p", lambda p: [1 - p, p]),
        ("p.1", "p", lambda p: f"tensor([{1 - p}, {p}])"),
        ("p[1]", "p", lambda p: f"[{1 - p}  {p} ]"),
        ("p", "p", lambda p: [p]),
        ("p", "p", lambda p: f"[[{p}]]"),
        ("p", "p", lambda p: f"tensor({p}, device='cuda:0', grad_fn=<SigmoidBackward0>)"),
        ("p", "p", lambda p: f"np.float64({p})"),
        ("p", "p", lambda p: f"array([{p}], dtype=float32)"),
        ("p", "p", lambda p: f"tf.Tensor({p}, shape=(), dtype=float32)"),
    ],
)
def test_a_score_inside_a_cell(run, name, column, cell):
    columns = {"y": [f"tensor({y})" for y in Y], column: list(map(cell, P))}
    writers = [json_lines, parquet] + [csv] * (not isinstance(cell(0.5), dict))
    assert everywhere(run, columns, writers, score=[name]) == binary(Y, P)


@pytest.mark.parametrize("cell", ["(0.9)", "[0,9]", "[0.9", "exp(0.9)", [0.1, 0.9]])
def test_a_cell_that_is_not_one_number(run, cell):
    columns = {"y": [1], "p": [cell]}
    assert "which is not" in monitored(json_lines(columns))[1][0]
    for write in csv, parquet:
        assert "row 1 holds" in run("eval a --label y --score p", {"a": write(columns)}, fails=True)


def test_a_no_break_space_makes_no_new_group(run):
    columns = {"y": [1, 0], "p": [0.9, 0.1], "k": ["New York", "New\xa0York"]}
    assert list(everywhere(run, columns, by=["k"])) == ["New York"]


def test_a_nested_field_that_no_row_has(run):
    columns = {"y": Y, "out": [{"prob": p} for p in P]}
    hint = "did you mean 'out.prob'?"
    assert monitored(json_lines(columns), score=["out.prop"])[1][0].endswith(hint)
    for write in json_lines, parquet:
        line = "eval a --label y --score out.prob --by out.prop"
        assert run(line, {"a": write(columns)}, fails=True).endswith(hint)
    assert run("eval a --label y --score out", fails=True).endswith("as in out.prob")


@pytest.mark.parametrize("cell", [list, str, lambda row: str(np.array(row)), "tensor({})".format])
def test_a_list_of_class_scores(run, cell):
    columns = {"y": list("acca"), "p": [*map(cell, SCORES), None]}
    found = everywhere(run, columns, classes="a,b,c", missing="omit")
    expected = filled(sm.MulticlassMetrics(list("abc")), list("acc"), SCORES)
    assert found.compute() == expected.compute() | {"omitted": 1}


@pytest.mark.parametrize("stray", ["d", [0.5, 0.5], [0.5, "x", 0.5]])
def test_a_stray_among_lists_costs_only_its_row(run, stray):
    text = json_lines({"y": list("aacc"), "p": [stray, *SCORES]})
    found, faults = monitored(text, classes="a,b,c")
    assert (found.count, found.roc_auc(average="micro") > 0, len(faults)) == (3, True, 1)
    line = "eval a --label y --score p --classes a,b,c"
    assert "'p' at data row 1 holds" in run(line, {"a": text}, fails=True)


def test_lists_and_other_columns_are_joined_by_id(run):
    files = {"a": parquet({"id": [1, 2, 3], "p": SCORES}), "b": "id,y,k\n3,c,u\n2,c,v\n1,a,u\n"}
    line = "eval a --labels b --id id --label y --score p --classes a,b,c --by k --json"
    assert [group["accuracy"] for group in run(line, files)["groups"]] == [1, 0]
    assert "both 'u' and 'v' as 'k'" in run(line, {"b": files["b"] + "1,a,v\n"}, fails=True)


TABLE = {
    "y": [1, 0, 1, 0, 1],
    "p": [0.1, 0.2, 0.3, 0.4, 0.5],
    "k": ["DE", " de", "NA", "O'Neil and sons", None],
    "the age": [17, 18, None, 40, 2**53 + 1],
    "v": ["1.1", "1.10", "007", "7", "true"],
    "ok": [True, False, True, None, False],
    "t": ["2026-03-03T23:00Z", "2026-03-04", None, "2026-03-05 10:00", "2026-03-04T01:00+02:00"],
}


@pytest.mark.parametrize(
    ("tests", "rows"),
    [
        (["k=DE"], [0, 1]),
        (["K == 'de'", "y <> 0"], [0]),
        (["k != DE"], [2, 3, 4]),
        (["k in (NA, 'O''Neil and sons')"], [2, 3]),
        (['k NOT IN ("DE","NA") AND k is not null'], [3]),
        (["k is null"], [4]),
        (["the age >= 18 and `the age` < 1e3"], [1, 3]),
        (["the age = 18.0"], [1]),
        ([f"the age != {2**53}"], [0, 1, 2, 3, 4]),
        (["v = 1.10"], [0, 1]),
        (["v = '1.10'"], [1]),
        (['v != "007"'], [0, 1, 3, 4]),
        (["v in ('1.1', 7, '1')"], [0, 2, 3]),
        (["ok = 'True' and y = '1'"], [0, 2]),
        (["ok = true"], [0, 2]),
        (["ok = 0"], [1, 4]),
        (["p > 0.3"], [3, 4]),
        (["t >= 2026-03-04"], [1, 3]),
        (["t < '2026-03-04 00:00'"], [0, 4]),
    ],
)
def test_where(run, tests, rows):
    expected = binary(np.take(TABLE["y"], rows), np.take(TABLE["p"], rows))
    assert everywhere(run, TABLE, where=tests) == expected


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        *((test, "cannot read --where") for test in ("", "k", "k = a or k = b", "k = a, b", "k =")),
        ("k = a && y = 1", "cannot read --where"),
        ("k > DE", "neither a number nor a date"),
        ("k > 1", "'k' at data row 1 holds 'DE'"),
        ("k = FR", "no row passes --where"),
        ("kk = FR", "there is no column 'kk'"),
    ],
)
def test_a_bad_condition(run, test, cause):
    words = ["eval", "a", "--label=y", "--score=p", "--where", test]
    assert cause in run(words, {"a": csv(TABLE)}, fails=True)


@pytest.mark.parametrize(
    "test", ["age >= 18", "the_age != 17", "teh age not in (1, 2)", "theage is null"]
)
def test_a_monitor_refuses_the_lines_of_a_misspelt_condition(test):
    found, faults = monitored(json_lines(TABLE), where=[test])
    assert (found.count, len(faults)) == (0, 5)
    assert all(fault.endswith("; did you mean 'the age'?") for fault in faults)


@pytest.mark.parametrize("more", [{}, {"is_best": [1] * 4, "is_test": [None] * 4}])
def test_a_tested_field_that_is_only_rare_costs_no_line(more):
    found, faults = monitored(json_lines({"y": Y, "p": P} | more), where=["is_test != true"])
    assert (found, faults) == (binary(Y, P), [])


def test_a_row_that_is_left_out_has_no_faults_and_the_others_keep_their_numbers(run):
    columns = {"y": ["ham", "unsure", "spam", "ham"], "p": ["0.1", "none given", "0.9", "0.2"]}
    found = everywhere(run, columns, where=["y != unsure"], pos_label="spam")
    assert found.compute()["count"] == 3
    line = "eval a --label y --score p --pos-label spam"
    assert "Rows left out by --where: 1" in run(f"{line} --where y!=unsure")
    bad = {"a": csv(columns).replace("0.2", "x")}
    assert "row 4 holds 'x'" in run(f"{line} --where y!=unsure", bad, fails=True)
    assert "--where" in run(line, {"a": csv(columns).replace("none given", "0")}, fails=True)


@pytest.mark.parametrize(
    ("test", "count", "lone"), [("y != 2 and k = a", 2, 1), ("y in (0, 1)", 3, 0)]
)
def test_where_in_a_join(run, test, count, lone):
    predictions = json_lines({"id": [1, 2, 3, 4, 5], "p": [0.5] * 5, "k": list("aabaa")})
    labels = json_lines({"id": [1, 2, 3, 4], "y": [1, 0, 1, 2]})
    found, faults = monitored(predictions + labels, max_wait="1h", id="id", where=[test])
    assert (found.count, faults) == (count, [])
    line = "eval a --labels b --id id --label y --score p --missing omit --save state --where"
    assert "without a prediction: 0" in run([*line.split(), test], {"a": predictions, "b": labels})
    assert (sm.load("state").count, sm.load("state").omitted) == (count, lone)


@pytest.mark.parametrize(
    ("cell", "option", "start"),
    [
        ("2026-03-01", "", "2026-03"),
        ("1 Mar 2026", "", "2026-03"),
        (dt.date(2026, 3, 1), "", "2026-03"),
        ("01x03x2026", "--time-format %dx%mx%Y", "2026-03"),
        (46082, "--time-format excel", "2026-03"),
        ("2026-03-01 07:30", "", "2026-02"),
        ("2026-03-01 00:30 PST", "", "2026-03"),
    ],
)
def test_a_date_is_that_day_in_the_time_zone(run, cell, option, start):
    line = "eval a --score p --time t --every 1mo --time-zone America/Los_Angeles --save state"
    run(f"{line} {option}", {"a": parquet({"p": [0.5], "t": [cell]})})
    assert [pane.isoformat() for pane in sm.load("state").panes()] == [f"{start}-01T00:00:00-08:00"]


def test_the_place_of_a_short_year_may_be_proven_late(run):
    times = ["12/03/04"] * 3000 + ["99/03/04"]
    files = {"a": csv({"y": [1] * 3001, "p": [0.5] * 3001, "t": times})}
    periods = run("eval a --label y --score p --time t --every 1y --json", files)["periods"]
    assert [(period["start"][:4], period["count"]) for period in periods] == [
        ("1999", 1),
        ("2012", 3000),
    ]
