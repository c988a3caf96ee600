"""Each format of `eval` gives what the library gives for the same rows, or says why it cannot."""

import datetime as dt
import gzip
import io
import pickle
import zipfile
from decimal import Decimal

import deltalake
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from command_line import CLEAN, COLUMNS, EXPECTED, P, Y, csv, json_lines, parquet, printed
from streams import class_stream
from support import binary, close, filled

import streammetrics as sm
from streammetrics._files import columnar, numpy_files, reader, workbooks

LINE = f"eval a {COLUMNS} --json"
ROWS = [["label", "score"], *zip(Y, P, strict=True)]


def written(save, *arguments, **options):
    save(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


def arrow(columns, new=pa.ipc.new_file, batch_rows=3):
    table, options = pa.table(columns), pa.ipc.IpcWriteOptions(compression="zstd")
    with new(sink := pa.BufferOutputStream(), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=batch_rows)
    return sink.getvalue().to_pybytes()


def arrow_stream(columns):
    return arrow(columns, pa.ipc.new_stream)


def npz(columns):
    return written(np.savez_compressed, **columns)


def structured_npy(columns):
    return written(np.save, np.rec.fromarrays(list(columns.values()), names=list(columns)))


def book(edit=lambda sheet: None, **sheets):
    made = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(sheet)
    return written(made.save)


@pytest.mark.parametrize("write", [parquet, arrow, arrow_stream, npz, structured_npy])
def test_binary_formats(run, monkeypatch, write):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2)
    days = np.array(["2026-03-04"] * 3 + ["2026-03-05"], "datetime64[D]")
    content = write({"k": list("aabb"), "score": P, "t": days, "label": Y})
    assert run(LINE, {"a": content}) == printed(EXPECTED)
    results = run(
        f"eval a.gz {COLUMNS} --by k --time t --every 1d --encoding cp1252 --json",
        {"a.gz": gzip.compress(content)},
    )
    assert [group["roc_auc"] for group in results["groups"]] == [1, 0]
    assert [period["count"] for period in results["periods"]] == [3, 1]
    assert run(LINE, {"a": content[:-30]}, fails=True).startswith("error: a: ")


@pytest.mark.parametrize(
    ("label", "score"),
    [
        (pa.array(["1", "0", "1", "0"]).dictionary_encode(), pa.array(P).dictionary_encode()),
        (
            pa.array(["Yes", "no", "y", "N"], pa.string_view()),
            pa.array(list(map(str, P)), "large_string"),
        ),
        (pa.DictionaryArray.from_arrays(Y, pa.array(["no", "yes"], pa.string_view())), P),
        (pa.array([b"1", b"0", b"1", b"0"]), np.array(P, np.float16)),
        ([True, False, True, False], [Decimal(str(p)) for p in P]),
        ([Decimal(y) for y in Y], pa.array([90, 25, 60, 70], "uint8")),
        ([[y] for y in Y], pa.array([[p] for p in P], pa.large_list(pa.float32()))),
    ],
)
def test_arrow_types(run, label, score):
    results = run(LINE, {"a": arrow({"label": label, "score": score})})
    assert (results["count"], results["roc_auc"]) == (4, 0.75)


def test_a_delta_table_has_only_its_current_rows(run, tmp_path):
    rows = {"label": Y * 2, "score": P * 2, "k": list("aaaabbbb")}
    for mode in "error", "overwrite":
        deltalake.write_deltalake(tmp_path / "a", pa.table(rows), mode=mode, partition_by="k")
    deltalake.DeltaTable(tmp_path / "a").delete("k = 'b' AND label = 0")
    groups = run(f"{LINE} --by k")["groups"]
    assert [(group["group"], group["count"]) for group in groups] == [("a", 4), ("b", 2)]
    assert "no order" in run(f"{LINE} --labels b --by-row", {"b": CLEAN}, fails=True)


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 1, 1)])
def test_an_array_of_one_column_is_a_score(run, shape):
    files = {"p.npy": written(np.save, np.reshape(P, shape).astype(">f8"))}
    files["y.npy"] = written(np.save, np.array(Y, bool))
    for names in "", "--label y --score p", "--label 1 --score 1":
        assert run(f"eval p.npy --labels y.npy --by-row --json {names}", files) == printed(EXPECTED)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_of_several_columns_is_of_classes(run, monkeypatch, order):
    monkeypatch.setattr(reader, "BATCH_ROWS", 64)
    y, scores = class_stream(3, 200)
    scores = np.array(scores, order=order)
    files = {"p.npy": written(np.save, scores), "y.npy": written(np.save, y)}
    files["a.npz"] = npz({"y": y, "p": scores, "other": np.array([print])})
    for line in "p.npy --labels y.npy --by-row", "a.npz --label y --score p":
        run(f"eval {line} --save state", files)
        assert sm.load("state").compute() == close(
            filled(sm.MulticlassMetrics(3), y, scores).compute()
        )
    files["y.npy"] = written(np.save, y == 2)
    results = run("eval p.npy --labels y.npy --by-row --score 3 --json", files)
    assert results == close(printed(binary(y == 2, scores[:, 2])))


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (written(np.save, np.array([Trap()])), "pickled objects"),
        (npz({"label": [1], "score": np.array([Trap()])}), "pickled objects"),
        (pickle.dumps(Trap()), "it is a pickle"),
        (npz({"label": Y, "score": P[:3]}), "'label' has 4, 'score' has 3"),
        (npz({"label": Y, "score": np.ones((4, 2, 2))}), "shape (4, 2, 2)"),
        (npz({"label": Y, "scores": P}), "did you mean 'scores'?"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays(run, tmp_path, content, cause):
    assert cause in run(LINE, {"a": content}, fails=True)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("module", "content"),
    [(numpy_files, npz({"label": Y * 99, "score": P * 99})), (workbooks, book(a=ROWS))],
    ids=["npz", "workbook"],
)
def test_a_zip_that_unpacks_past_the_limit_is_refused(run, monkeypatch, module, content):
    monkeypatch.setattr(module, "MAX_UNPACKED_BYTES", len(content))
    assert "the limit" in run(LINE, {"a": content}, fails=True)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_record_batch_that_unpacks_past_the_limit_is_refused(run, monkeypatch, new):
    monkeypatch.setattr(columnar, "MAX_BATCH_BYTES", 50_000)
    columns = {"label": Y * 1000, "score": P * 1000, "unwanted": P * 1000}
    assert len(whole := arrow(columns, new, 4000)) < 5000
    assert "in smaller batches" in run(LINE, {"a": whole}, fails=True)
    assert run(LINE, {"a": arrow(columns, new, 3000)})["count"] == 4000


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_a_frame_that_is_one_json_object_is_refused_with_the_way_out(run, orient):
    frame = pd.DataFrame({"label": Y, "score": P}, index=[7, 3, 9, 1])
    assert 'orient="records"' in run(LINE, {"a": frame.to_json(orient=orient)}, fails=True)


def test_one_row_of_nested_fields_is_no_such_frame(run):
    files = {"a": json_lines({"in": [{"y": 1, "x": 2}], "out": [[0.1, 0.9]]})}
    assert run("eval a --label in.y --score out[1] --json", files)["count"] == 1


def test_another_zip_is_refused(run):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert "unpack it" in run(LINE, {"a": buffer.getvalue()}, fails=True)


def test_a_workbook_as_people_make_it(run):
    def edit(sheet):
        sheet.merge_cells("A1:E1")
        sheet.merge_cells("B4:B5")
        sheet["D4"].number_format = "0%"

    rows = [
        ['The "label", and the score'],
        [],
        [None, "Shop", "Label", "Score", "Time", "Weight\n(kg)"],
        [None, 7, True, 0.9, dt.datetime(2026, 3, 4), 1.125],
        [None, None, 0, "0,25", dt.datetime(2026, 3, 4, 23), "0,5"],
        [],
        [None, "a\nb", "yes", "60%", dt.datetime(2026, 3, 5, 10), "0,5"],
        [None, "a b", 0.0, 0.7, "2026-03-05T10:00", "0,5"],
        [None, 7, 1, "#DIV/0!", dt.datetime(2026, 3, 5), 1],
    ]
    files = {"a": book(edit, Notes=[["Made in March"]], Data=rows)}
    assert "'score' is missing (NaN or null) at row 9 of sheet 'Data'" in run(
        LINE, files, fails=True
    )
    options = "--missing omit --by shop --time time --every 1d --time-zone America/New_York"
    results = run([*LINE.split(), *options.split(), "--weight", "weight (kg)"])
    assert results["roc_auc"] == binary(Y, P, [1.125, 0.5, 0.5, 0.5]).roc_auc()
    assert [(group["group"], group["count"]) for group in results["groups"]] == [
        ("7", 2),
        ("a b", 2),
    ]
    days = [(period["start"][:10], period["count"]) for period in results["periods"]]
    assert [day for day in days if day[1]] == [
        ("2026-03-03", 1),
        ("2026-03-04", 1),
        ("2026-03-05", 2),
    ]


def test_the_choice_of_a_sheet(run):
    files = {"a": book(Train=ROWS[:3], Test=ROWS)}
    assert "['Train', 'Test'] all have these columns" in run(LINE, files, fails=True)
    assert run(f"{LINE} --sheet test") == printed(EXPECTED)
    assert "one of its sheets" in run(f"{LINE} --sheet other", fails=True)


@pytest.mark.parametrize("column", [90, 16_000])
@pytest.mark.heavy
def test_a_far_cell_in_a_workbook_is_refused_before_memory_runs_out(run, column):
    files = {"a": book(lambda sheet: sheet.cell(1_000_000, column, "x"), a=ROWS)}
    assert "stray cell" in run(LINE, files, fails=True)


@pytest.mark.parametrize(
    "text",
    [
        "1,0.9\n0,0.25\n1,0.6\n0,0.7\n",
        "\n1;0,9\n0;0,25\n1;0,6\n0;0,7",
        "1 9e-01\n0 .25\n1 .6\n0 .7\n",
    ],
)
def test_no_header(run, text):
    line = "eval a --label 1 --score 2 --json"
    assert run(f"{line} --no-header", {"a": text}) == printed(EXPECTED)
    assert "--no-header" in run(line, {"a": text + "\n1,2\n1,0.5\n"}, fails=True)


def test_a_first_row_of_text_and_a_score_may_be_no_header(run):
    assert "--no-header" in run("eval a --label y --score p", {"a": "DE,1,0.9312\n"}, fails=True)
    assert "--no-header" not in run("eval a --score p", {"a": "id,0.5,y\n1,1,1\n"}, fails=True)


def test_a_missing_file_and_a_future_date_are_named_plainly(run):
    assert run("show gone", fails=True).strip().endswith("gone: No such file or directory")
    line, text = "eval a --score p --time t --every 1d", "p,t\n0.5,2999-01-01\n"
    assert run(line, {"a": text}, fails=True).strip().endswith("ahead of the clock")


def test_a_header_as_numpy_writes_it(run):
    text = written(np.savetxt, np.column_stack([Y, P]), header="label score")
    assert run(LINE, {"a": text}) == printed(EXPECTED)


def test_labels_by_row(run, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 3)
    line = f"eval a b {COLUMNS} --labels y --by-row --json"
    labels = csv({"k": list("aabb"), "label": Y})
    files = {"a": "score\n0.9\n", "b": parquet({"score": P[1:]}), "y": labels}
    assert run(line, files) == printed(EXPECTED)
    assert run(f"{line} --where k=b")["roc_auc"] == 0
    assert "4 rows, but y has 5" in run(line, {"y": labels + "b,1\n"}, fails=True)
    assert "4 rows, but y has 0" in run(line, {"y": "label\n"}, fails=True)
    bad = {"y": labels.replace("b,0", "b,2")}
    assert "y: column 'label' holds 2 at data row 4" in run(line, bad, fails=True)
    files = {"a": "0.9\n0.25\n0.6\n0.7\n", "y": labels}
    line = "eval a --no-header --score 1 --labels y --label label --by-row --json"
    assert run(line, files) == printed(EXPECTED)


def test_a_single_column_is_not_split(run):
    scores, labels = "0,9\n0,25\n0,6\n0,7\n", "is spam\nnot spam\n" * 2
    line = ["eval", "a", "--labels", "y", "--by-row", "--no-header", "--label", "1", "--json"]
    line += ["--pos-label", "is spam", "--score"]
    assert "one number or two" in run([*line, "1"], {"a": scores, "y": labels}, fails=True)
    assert run([*line, "1", "--decimal", ","]) == printed(EXPECTED)
    assert run([*line, "p"], {"a": "p\n" + scores}) == printed(EXPECTED)


def test_an_empty_cell_keeps_its_place_among_rows_that_are_matched(run):
    files = {"a": "score\n0.9\n\n0.25\n0.6\n0.1\n0.7\n\n\n", "y": 'label\n1\n1\n0\n1\n""\n0\n'}
    results = run(f"{LINE} --labels y --by-row --missing omit", files)
    assert results == printed(EXPECTED) | {"omitted": 2}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_repeated_column(run, kind):
    def file(second):
        if kind == "csv":
            return csv({"score": P, "label": Y, "SAME": second}).replace("SAME", "score")
        return parquet(pa.table([P, Y, second], names=["score", "label", "score"]))

    assert run(LINE, {"a": file([f"{p:.3f}" for p in P])}) == printed(EXPECTED)
    assert "differ at data row 3" in run(LINE, {"a": file([0.9, 0.25, 0.8, 0.7])}, fails=True)
    assert run("eval a --label label --score score#2 --json")["roc_auc"] == 1


@pytest.mark.parametrize("text", ['say "hi", then', '5"', '"', 'a"\nb', 'a\\"b'])
@pytest.mark.parametrize("order", [1, -1])
def test_quotes_as_spark_writes_them(run, text, order):
    cell = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    rows = [["k", "label", "score"], *([cell, str(y), str(p)] for y, p in ROWS[1:])]
    results = run(f"{LINE} --by k", {"a": "".join(",".join(row[::order]) + "\n" for row in rows)})
    assert results["groups"] == [{"group": text, **printed(EXPECTED)}]


def test_a_backslash_may_end_an_ordinary_cell(run):
    text = csv({"k": ["a,\\"] * 4, "label": Y, "score": P})
    assert run(f"{LINE} --by k", {"a": text})["groups"][0]["group"] == "a,\\"


@pytest.mark.heavy
def test_a_wide_csv_with_gaps(run):
    columns = {f"f{at}": [0.5] * 5 for at in range(4094)} | {"label": [*Y, 1], "score": [*P, "NA"]}
    assert run(f"{LINE} --missing omit", {"a": csv(columns)})["roc_auc"] == 0.75
    stray = csv(columns).replace("\n0.5,0.5,", '\n"0.5,0.5",', 1)
    assert "--no-quotes" in run(f"{LINE} --missing omit", {"a": stray}, fails=True)


@pytest.mark.heavy
def test_a_csv_with_a_column_for_each_of_a_thousand_classes(run):
    names = [f"c{at}" for at in range(1000)]
    columns = {name: [at == 7] * 2999 + ["NA"] for at, name in enumerate(names)}
    text = csv(columns | {"label": ["c7", "c8"] * 1500}).replace("False", "0").replace("True", "1")
    line = f"eval a --label label --classes {','.join(names)} --missing omit --json"
    assert run(line, {"a": text})["accuracy"] == 1500 / 2999


def test_an_odd_row_after_many_plain_ones_loses_and_repeats_nothing(run, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2048)
    plain = CLEAN.partition("\n")[2] * 2000
    assert run(LINE, {"a": CLEAN + plain + ",\n" + CLEAN + plain})["count"] == 16_008


@pytest.mark.parametrize("write", [csv, json_lines, parquet])
def test_likely_columns_are_suggested(run, write):
    files = {"a": write({"id": Y, "y_true": Y, "fraudProbability": P})}
    assert "--score; the columns are" in run("eval a", files, fails=True)
    assert run("eval a --label y_true", fails=True).endswith("did you mean 'fraudProbability'?")
    assert run("eval a --label target --score id", fails=True).endswith("did you mean 'y_true'?")
    assert "--label y_true" in run("eval a --score fraudProbability")
