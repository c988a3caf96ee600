import bz2
import gzip
import lzma
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from command_line import CLEAN, COLUMNS, EXPECTED, printed
from streams import class_stream, stream
from support import binary, close, filled

import streammetrics as sm
from streammetrics._files import reader


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",\n").replace("score,", "score"),
        CLEAN.replace("\n", ",a\n").replace("0.7,a", "0.7,a\0"),
        CLEAN.replace(",", " , ").upper(),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "The label and score of each row\n\n" + CLEAN.replace("\n", "\n\n  \n,\n"),
        'Export,,\n,,\nlabel,score,note\n1,0.9,"two\nlines"\n0,0.25,\n'
        '1,0.6,"a ""b"""\n0,0.7,5" nail\n',
        'label,score\nTRUE,"0,9"\nfalse,"0,25"\n True ,"0,6"\nFALSE,"0,7"',
        "label,score\nYes,90%\nno,25 %\n1.0,6e-1\n0.0,.7\n",
        '"label" "score"\n"1" 1 0.9\n"2" 0 0.25\n"3" 1 0.6\n"4" 0 0.7\n',
        '"","label","score"\n"1",1,0.9\n"2",0,0.25\n"3",1,0.6\n"4",0,0.7\n',
        "label,score\n1,0.9\n0,0.25\nlabel,score\n1,0.6\n0,0.7\n",
        '{"Label": true, "score": 0.9}\n\n{"Label": 0, "score": "0.25"}\n'
        '{"score": 0.6, "Label": 1, "x": [1]}\n{"Label": 0, "score": 0.7}',
    ],
)
def test_files_as_people_save_them(run, text):
    assert run(f"eval a.txt {COLUMNS} --json", {"a.txt": text}) == printed(EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "option"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode()), ""),
        ("a.csv.bz2", bz2.compress(CLEAN.encode()), ""),
        ("a.csv.xz", lzma.compress(CLEAN.encode()), ""),
        ("a.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True), ""),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("it's[1].csv", CLEAN, ""),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_compression_encodings_and_names(run, name, content, option):
    assert run(f"eval {name} {COLUMNS} --json {option}", {name: content}) == printed(EXPECTED)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_a_compressed_file_that_was_cut_off_is_refused(run, suffix, compress):
    y, scores = stream(rows=200_000)
    packed = compress(pd.DataFrame({"label": y, "score": scores}).to_csv().encode())
    name = f"a.csv.{suffix}"
    assert name in run(f"eval {name} {COLUMNS} --missing omit", {name: packed[:-1000]}, fails=True)


def test_standard_input_through_the_real_process():
    command = [sys.executable, "-m", "streammetrics", "eval", "-", *COLUMNS.split()]
    done = subprocess.run(command, input=CLEAN + "1,NA\n", capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "standard input: column 'score' is missing" in done.stderr
    done = subprocess.run(
        [*command, "--missing=omit"], input=CLEAN + "1,NA\n", capture_output=True, text=True
    )
    for fact in "Rows read: 5", "Rows omitted: 1", "Positive label: 1", "Threshold: 0.5", "0.7500":
        assert fact in done.stdout


def test_a_spark_folder_with_every_option_equals_the_library(run, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2048)
    y, scores = stream(rows=9000)
    frame = pd.DataFrame(
        {"label": np.array(["ham", "Spam"])[y], "score": scores, "w": np.arange(9000) % 3}
    )
    frame["time"], frame["shop"] = (
        pd.date_range("2016-01-01", periods=9000, freq="7h"),
        np.where(np.arange(9000) % 2, "NA", "DE"),
    )
    files = {
        f"out/shop={shop}/part-0.parquet": rows.drop(columns="shop").to_parquet()
        for shop, rows in frame.groupby("shop")
    }
    files |= {"out/_SUCCESS": "", "out/.part-0.crc": "\0", "out/shop=DE/part-1.csv": ""}
    results = run(
        f"eval out {COLUMNS} --pos-label spam --threshold 0.3 --weight w "
        "--by shop --time time --every 2d --json --save state",
        files,
    )
    kept = frame.w > 0
    for group in results["groups"]:
        mine = kept & (frame.shop == group.pop("group"))
        assert group == close(
            printed(binary(y[mine], scores[mine], frame.w[mine], thresholds=[0.3]))
        )
    assert (
        len(results["periods"])
        == len(sm.load("state").panes())
        == frame.time[kept].dt.floor("2D").nunique()
        > 1000
    )


def test_a_line_break_in_a_late_cell_loses_and_repeats_nothing(run, monkeypatch):
    monkeypatch.setattr(reader, "BATCH_ROWS", 2048)
    text = "label,score,note\n" + "1,0.9,x\n0,0.1,x\n" * 1_500_000 + '1,0.5,"a\nb"\n'
    assert run(f"eval a.csv {COLUMNS} --json", {"a.csv": text})["count"] == 3_000_001


def test_classes_and_pairs(run):
    y, scores = class_stream(3, 200)
    frame = pd.DataFrame(scores.astype(float), columns=["A", "B", "C"]).assign(
        truth=np.array(["a", " B", "C"])[y], label=y == 0
    )
    results = run(
        "eval a.csv --label truth --classes A,B,C --json --report page.html",
        {"a.csv": frame.to_csv()},
    )
    assert [row["class"] for row in results.pop("classes")] == ["A", "B", "C"]
    assert results == close(printed(filled(sm.MulticlassMetrics(3), y, scores)))
    test = filled(sm.PairedMetrics(), y == 0, scores[:, 0], scores[:, 1]).roc_auc_test()
    assert run("eval a.csv --label label --score A --score B --json")["roc_auc_test"] == close(
        test._asdict()
    )
    assert "A has the higher ROC AUC" in run("eval a.csv --label label --score A --score B")


@pytest.mark.parametrize(
    ("first", "second", "option"),
    [
        ("2026-03-04", "2026-03-25T23:59:59.5Z", ""),
        ("2026/03/04 10:00", "2026-03-26T01:00:00+02:00", ""),
        ("04/03/2026", "25/03/2026 14:30", ""),
        ("3/4/26 2:30 PM", "3/25/26", ""),
        ("04.03.2026", "25.03.2026 10:00:00", ""),
        ("4 Mar 2026", '"March 25, 2026"', ""),
        ("20260304", "20260325", ""),
        ("1772600000", "1774400000.5", ""),
        ("1772600000000", "1774400000000", "--time-format ms"),
        ("46085", "46106.5", "--time-format excel"),
        ("2026x063", "2026x084", "--time-format %Yx%j"),
    ],
)
def test_date_spellings(run, first, second, option):
    files = {
        "a.csv": f"label,score,t\n1,0.9,{first}\n",
        "b.csv": f"label,score,t\n0,0.1,{second}\n",
    }
    results = run(f"eval a.csv b.csv {COLUMNS} --time t --every 1d --json {option}", files)
    assert [period["start"][:10] for period in results["periods"]] == ["2026-03-04", "2026-03-25"]


def test_labels_from_a_second_file(run):
    files = {
        "p.csv": "id,score\n1,0.9\n2,0.25\n3,0.6\n4,0.7\n5,0.1\n",
        "l.tsv": "ID\tlabel\n4.0\tno\n3\tYES\n3\t1\n2\t0\n1\t1\n9\t1\n",
    }
    line = f"eval p.csv {COLUMNS} --labels l.tsv --id id"
    assert "for the id '5'" in run(line, files, fails=True)
    assert run(f"{line} --missing omit --json") == printed(EXPECTED) | {"omitted": 1}
    assert "Labels without a prediction: 1" in run(f"{line} --missing omit")
    assert "the id '2' has both" in run(line, {"l.tsv": files["l.tsv"] + "2\t1\n"}, fails=True)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("truth;p\n1;0.9\n", "", "no column 'label'; the columns are 'truth', 'p'"),
        (CLEAN + "1,high\n", "", "column 'score' at data row 5 holds 'high'"),
        (CLEAN + "2,0.5\n", "", "column 'label' holds 2 at data row 5"),
        (CLEAN + "1,0,5\n", "", "Line: 6"),
        (CLEAN + '1,"0.5\n0,0.1\n', "", "unterminated quote"),
        ("label,score\nham,0.1\n", "", "--pos-label"),
        ('label,score\n1,"1,234"\n', "", "--decimal"),
        ("label,score,score\n1,0.1,0.2\n", "", "distinct names"),
        ("label,score\n", "", "no rows"),
        ('// March\n{"label": 1, "score": 0.9}\n', "", "record 1 is not JSON"),
        ('{"label": 1, "score": 0.9}\n' * 2 + '{"label": 1, "sco', "", "record 3 is not JSON"),
        (CLEAN.encode("utf-16"), "", "--encoding"),
        ("label,score,c\n1,0.9,Köln\n".encode("cp1252"), "--by c", "--encoding"),
        (CLEAN.encode() + b"1,\xe9\n", "", "line 6 is not in the expected encoding"),
        (b'{"label": 1, "score": 0.9}\n{"c": "\xe9"}', "", "record 2 is not in the expected"),
        ('{"label": 1, "score": 0.9}\n{"c": "\\ud83d"}', "", "half of a character"),
        (
            gzip.compress(CLEAN.encode(), mtime=0),
            "",
            "compressed; unpack it, or end its name with .gz",
        ),
        ("   label  score\n0      1    0.9\n1      0    0.1", "", "aligned with spaces"),
        ("label,score,m\n1,0.9,{'k': 1}\n", "--by m.k", "a dict as Python prints it"),
        (b"PAR1 and then nothing", "", "a.csv"),
        ("label,score,t\n1,0.9,03/04/2026\n", "--time t --every 1d", "--time-format day-first"),
        ("label,score,t\n1,0.9,46085\n", "--time t --every 1d", "--time-format excel"),
        ("label,score,t\n1,0.9,1772600000000\n", "--time t --every 1d", "--time-format ms"),
        ("label,score,t\n1,0.9,soon\n", "--time t --every 1d", "'soon'"),
        (CLEAN, "--by score --max-groups 2", "--max-groups 2"),
    ],
)
def test_bad_files_are_named_and_leave_outputs_whole(run, tmp_path, text, options, message):
    files = {"a.csv": text, "state": "old", "page.html": "old"}
    error = run(
        f"eval a.csv {COLUMNS} {options} --save state --report page.html", files, fails=True
    )
    assert "a.csv" in error
    assert message in error
    assert (tmp_path / "state").read_text() == (tmp_path / "page.html").read_text() == "old"


def test_an_output_never_replaces_an_input(run):
    assert "overwrite" in run(f"eval a.csv {COLUMNS} --save a.csv", {"a.csv": CLEAN}, fails=True)


@pytest.mark.parametrize(
    "line",
    [
        f"eval a.csv {COLUMNS} --label score",
        f"eval a.csv {COLUMNS} --save a --save=b",
        f"monitor {COLUMNS} --port 0 --state a --window 1h --window 2h",
        "merge a b -o c --output d",
    ],
)
def test_a_repeated_option_is_not_dropped(run, line):
    assert run(line, {"a.csv": CLEAN}, fails=True) == 2


def test_keys_stay_text_on_a_terminal(run):
    output = run(
        f"eval a.csv {COLUMNS} --by k", {"a.csv": "label,score,k\n1,0.9,[/red]\x1b[2J:smile:\n"}
    )
    assert "[/red]\\x1b[2J:smile:" in output


def test_show_merge_and_compare(run):
    files = {
        "a": EXPECTED.to_bytes(),
        "b": binary([1, 0], [0.9, 0.1]).to_bytes(),
        "c": sm.BinaryMetrics(max_bins=99).to_bytes(),
    }
    run("merge a b -o both", files)
    assert run("show both --json") == printed(sm.load("a") + sm.load("b"))
    assert run("compare a b --json")["better"] == "b"
    assert "b has the higher ROC AUC" in run("compare a b --report page.html")
    assert "max_bins" in run("merge a c -o both", fails=True)
    assert "damaged" in run("show a", {"a": EXPECTED.to_bytes()[:-1]}, fails=True)
    assert sm.load("both").count == 6


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert "streammetrics[cli]" in run("--help", fails=True)


def test_a_key_that_the_output_cannot_encode_is_escaped(tmp_path):
    (tmp_path / "a.csv").write_text("y,p,city\n1,0.9,東京\n0,0.2,Köln\n", encoding="utf-8")
    line = "-m streammetrics eval a.csv --label y --score p --by city"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(
        [sys.executable, *line.split()], cwd=tmp_path, env=environment
    )
    assert r"\u6771\u4eac" in printed.decode("cp1252")
    assert "Köln" in printed.decode("cp1252")
