"""Whole processes, start-up included, on files with an int64 label and a float64 score. For each
format, the peer is its usual reader followed by scikit-learn's `roc_auc_score`.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import deltalake
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet

import streammetrics as sm
from tests.streams import stream

from .harness import limits, process, races, shown

COMMAND = [sys.executable, "-m", "streammetrics"]
COLUMNS = ["--label", "label", "--score", "score"]
MONITOR = [*COMMAND, "monitor", *COLUMNS, "--by", "shop", "--port", "0", "--state"]


def predictions(rows=50_000_000):
    return pa.table(dict(zip(("label", "score"), stream("typical float64", rows), strict=True)))


def python(code, path, repeats):
    return process([sys.executable, "-c", f"import sys; path = sys.argv[1]; {code}", path], repeats)


def evaluate(*arguments, repeats=3):
    columns = COLUMNS[:2] if "--score" in arguments else COLUMNS
    return process([*COMMAND, "eval", *arguments, *columns, "--json"], repeats)


def small_file(scratch):
    pyarrow.csv.write_csv(predictions(1000), path := scratch / "small.csv")
    ours = process([*COMMAND, "eval", path, *COLUMNS], 6).seconds
    script = (
        "import pandas, sklearn.metrics; rows = pandas.read_csv(path); "
        "print(sklearn.metrics.roc_auc_score(rows.label, rows.score))"
    )
    peers = {"pandas with scikit-learn": python(script, path, 3).seconds}
    races("1,000 rows", [("CSV", ours, peers, 1)])
    return [
        ("`eval` on 1,000 rows", ours, 0.7, "s"),
        ("`--help`", process([*COMMAND, "--help"]).seconds, 0.3, "s"),
    ]


def format_files(scratch, rows=2_000_000):
    """For each case: the arguments of `eval`, and the peer's name and code, which makes `rows`."""
    table, half = predictions(rows), predictions(rows // 2)
    label, score = table["label"].to_numpy(), table["score"].to_numpy()

    np.save(scratch / "score.npy", score)
    np.save(scratch / "label.npy", label)
    code = "import numpy as np; rows = {n: np.load(f'{path}/{n}.npy') for n in ('label', 'score')}"
    arguments = [scratch / "score.npy", "--labels", scratch / "label.npy", "--by-row"]
    yield "two `.npy` files, 2 million rows", arguments, "NumPy", code, scratch

    np.savez(path := scratch / "a.npz", label=label, score=score)
    yield "`.npz`, 2 million rows", [path], "NumPy", "import numpy; rows = numpy.load(path)", path

    pyarrow.feather.write_feather(table, path := scratch / "a.arrow")
    code = "import pandas; rows = pandas.read_feather(path)"
    yield "Arrow, 2 million rows", [path], "pandas", code, path

    deltalake.write_deltalake(path := scratch / "delta", table)
    code = "import deltalake; rows = deltalake.DeltaTable(path).to_pandas()"
    yield "Delta, 2 million rows", [path], "deltalake", code, path

    nested = duckdb.from_arrow(half).select("label, {'p': score} AS out")
    nested.query("nested", f"COPY nested TO '{(path := scratch / 'nested.jsonl')}'")
    code = (
        "import pandas; rows = pandas.read_json(path, lines=True); "
        "rows['score'] = rows['out'].str['p']"
    )
    yield "nested JSON, 1 million rows", [path, "--score", "out.p"], "pandas", code, path

    predictions(50_000).to_pandas().to_excel(path := scratch / "a.xlsx")
    code = "import pandas; rows = pandas.read_excel(path, engine='calamine')"
    yield "a workbook, 50,000 rows", [path], "pandas with Calamine", code, path

    with (path := scratch / "wide.csv").open("w") as wide:
        wide.write("".join(f"x{at}," for at in range(4094)) + "label,score\n")
        wide.writelines(f"{'0.12345,' * 4094}{label[at]},{score[at]}\n" for at in range(5000))
    code = "import pandas; rows = pandas.read_csv(path, usecols=['label', 'score'])"
    yield "a CSV of 4,096 columns, 5,000 rows", [path], "pandas", code, path


def formats(scratch):
    metric = "import sklearn.metrics as m; print(m.roc_auc_score(rows['label'], rows['score']))"
    cases, peaks = [], []
    for case, arguments, name, code, path in format_files(scratch):
        ours, peer = evaluate(*arguments, repeats=2), python(f"{code}; {metric}", path, 1)
        assert abs(json.loads(ours.output)["roc_auc"] - float(peer.output)) < 1e-5, case
        cases.append((case, ours.seconds, {name: peer.seconds}, 1))
        peaks.append(ours.peak_bytes)
    races("Other formats", cases)
    pyarrow.parquet.write_table(predictions(20_000_000), path := scratch / "one", 20_000_000)
    one_group = evaluate(path, repeats=1).peak_bytes
    return [
        ("memory, the most for any of the other formats", max(peaks), 5e8, "B"),
        ("memory, one Parquet row group of 20 million rows", one_group, 5e8, "B"),
    ]


def large_files(scratch):
    parquet, csv, left, right = (scratch / name for name in ("a.parquet", "a.csv", "p", "l"))
    rows = predictions()
    pyarrow.parquet.write_table(rows, parquet)
    pyarrow.csv.write_csv(rows, csv)
    rows = rows.append_column("id", pa.array(np.arange(len(rows))))
    pyarrow.parquet.write_table(rows.select(["id", "score"]), left)
    pyarrow.parquet.write_table(rows.select(["id", "label"]), right)
    del rows
    ours, tenfold = evaluate(parquet), evaluate(*[parquet] * 10, repeats=1)
    polars = python(
        "import polars, polars_ds; "
        "polars.scan_parquet(path).select(polars_ds.query_roc_auc('label', 'score')).collect()",
        parquet,
        1,
    )
    scan = python(
        "import duckdb; duckdb.read_csv(path).aggregate('sum(label), sum(score)').fetchall()",
        csv,
        2,
    )
    peer = f"Polars with polars-ds, in {polars.peak_bytes / 1e9:.1f} GB"
    races(
        "50 million rows",
        [
            ("Parquet", ours.seconds, {peer: polars.seconds}, 3),
            (
                "CSV",
                evaluate(csv, repeats=2).seconds,
                {"DuckDB's bare scan": scan.seconds},
                1 / 1.5,
            ),
        ],
    )
    joined = evaluate(left, "--labels", right, "--id", "id", repeats=1)
    joining = f"memory, joining 50 million labels ({joined.seconds:.0f} s)"
    return [
        ("memory, 50 million Parquet rows", ours.peak_bytes, 5e8, "B"),
        ("memory, 500 million", tenfold.peak_bytes, 5e8, "B"),
        (joining, joined.peak_bytes, 1e9, "B"),
    ]


def monitor_speed(scratch, rows=2_000_000):
    events = duckdb.from_arrow(predictions(rows))
    events = events.select("label, score, 'shop ' || row_number() OVER () % 20 AS shop")
    events.query("events", f"COPY events TO '{scratch}/a.jsonl'")
    done = process([*MONITOR, scratch / "state"], 1, scratch / "a.jsonl")
    return [("one event of `monitor`, 20 groups", done.seconds / rows, 5e-6, "s")]


def periodic_saves(scratch, rows=2_000_000):
    """A quiet monitor on a large state should write far less than that state."""
    labels, scores = stream("typical float64", rows)
    keywords = {
        "groups": np.array(list("abcde"))[np.arange(rows) % 5],
        "timestamp": time.time() - np.linspace(36_000, 0, rows),
    }
    window = sm.Window(sm.Grouped(sm.BinaryMetrics()), size="1h", step="5m", keep="11h")
    join = sm.LabelJoin(window.empty(), max_wait="10h", default_label=0)
    window.update(labels, scores, **keywords)
    join.add_predictions(np.arange(rows).astype(str), scores, **keywords)
    cases = {
        "10 hours of panes": (window, "--keep 11h"),
        "2 million waiting rows": (join, "--id id --max-wait 10h --default-label 0"),
    }
    for name, (model, options) in cases.items():
        model.save(path := scratch / name)
        size, written = path.stat().st_size, written_by([*MONITOR, path, *options.split()])
        case = f"written in 6 s at 10 lines a second, on {name} ({shown(size, 'B')})"
        yield case, written, size / 10, "B"


def written_by(command, seconds=6):
    """The bytes that a running monitor writes, by Linux's count."""
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as monitor:

        def so_far():
            return int(Path(f"/proc/{monitor.pid}/io").read_text().split("wchar:")[1].split()[0])

        assert "serving" in (said := monitor.stderr.readline()), said
        before = so_far()
        for line in range(10 * seconds):
            event = {"id": f"new {line}", "label": line % 2, "score": line / 100}
            print(json.dumps(event | {"shop": "abcde"[line % 5]}), file=monitor.stdin)
            time.sleep(0.1)
        return so_far() - before


def main():
    with tempfile.TemporaryDirectory() as folder:
        parts = small_file, formats, large_files, monitor_speed, periodic_saves
        limits("Limits", [row for part in parts for row in part(Path(folder))])
