"""The sink for Structured Streaming: its file alone, and then on Spark with a killed query."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from streams import stream
from support import binary, filled

import streammetrics as sm
from streammetrics.integrations._partitions import Job
from streammetrics.integrations._stream_file import Progress, StreamFile

ROWS = binary([0, 1], [0.2, 0.9])
COLUMNS = {"y_true": "label", "y_score": "p"}


def opened(path, name="default", allow_gaps=False, **options):
    return StreamFile(sm.BinaryMetrics(**options), path, name, allow_gaps)


def test_a_repeated_batch_counts_once(tmp_path):
    path = tmp_path / "new" / "m.state"
    added = [opened(path).add(ROWS, Progress("q", batch, 3)) for batch in (0, 0, 1, 1)]
    assert added == [True, False, True, False]
    assert (sm.load(path), opened(path).progress) == (ROWS + ROWS, ("q", 1, 6))


@pytest.mark.parametrize(
    ("query", "batch", "message"),
    [
        ("new", 0, "another query.*another name"),
        ("new", 1, "another query"),
        ("q", 0, "gone back"),
        ("q", 3, "lacks the batches from 2 on.*allow_gaps"),
    ],
)
def test_a_batch_out_of_turn_is_refused(tmp_path, query, batch, message):
    file = opened(tmp_path / "m.state")
    for number in 0, 1:
        file.add(ROWS, Progress("q", number, 0))
    with pytest.raises(sm.InputError, match=message):
        file.add(ROWS, Progress(query, batch, 0))
    assert sm.load(tmp_path / "m.state") == ROWS + ROWS


def test_a_lost_file_is_noticed(tmp_path):
    with pytest.raises(sm.InputError, match="lacks the batches from 0 on"):
        opened(tmp_path / "m.state").add(ROWS, Progress("q", 57, 0))
    assert opened(tmp_path / "m.state", allow_gaps=True).add(ROWS, Progress("q", 57, 0))


def test_streams_share_a_file_that_starts_from_a_backfill(tmp_path):
    ROWS.save(path := tmp_path / "m.state")

    def feed(name):
        for batch in range(10):
            opened(path, name).add(ROWS, Progress(name, batch, 0))

    with ThreadPoolExecutor() as pool:
        list(pool.map(feed, "abc"))
    assert sm.load(path).count == 2 * 31


def test_a_file_that_cannot_serve_is_refused_at_once(tmp_path):
    ROWS.save(tmp_path / "m.state")
    with pytest.raises(ValueError, match="from_logits"):
        opened(tmp_path / "m.state", from_logits=True)
    with pytest.raises(sm.InputError, match="mounted disk"):
        opened("s3://bucket/m.state")


def test_a_bad_row_costs_one_row():
    y, scores = stream("typical float64", 1000)
    y, times, bad = y.astype(int), np.arange(1000.0), [0, 500, 501, 999]
    y[[0, 999]], scores[500], times[501] = 7, np.nan, 1e11
    template = sm.Window(sm.BinaryMetrics(), size="1h")
    job = Job(template, COLUMNS | {"timestamp": "time"}, None)
    table = pa.record_batch({"label": y, "p": scores, "time": times})
    state, faults = job.count_valid([table], 4)
    y, scores, times = (np.delete(column, bad) for column in (y, scores, times))
    assert (sm.from_bytes(state), len(faults)) == (filled(template, y, scores, timestamp=times), 4)
    with pytest.raises(sm.InputError, match=r"max_refused=3.*The first: y_"):
        job.count_valid([table], 3)


# Each run kills its own JVM and itself, just before or after the sink saves a batch.
QUERY = """
import os, signal, sys
from pyspark.sql import SparkSession
import streammetrics as sm
from streammetrics.integrations.spark import StateSink

spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
events = spark.readStream.schema("label int, p double").option("maxFilesPerTrigger", 1)
events = events.parquet(os.path.abspath("events"))

def die_at(moment):
    if moment == sys.argv[1]:
        os.killpg(0, signal.SIGKILL)

def start(checkpoint, **options):
    sink = StateSink(sm.BinaryMetrics(), "m.state", y_true="label", y_score="p", **options)
    def write(frame, batch):
        die_at(f"before {batch}")
        sink(frame, batch)
        die_at(f"after {batch}")
    query = events.writeStream.foreachBatch(write).trigger(availableNow=True)
    return query.start(checkpointLocation=os.path.abspath(checkpoint)), sink

query, sink = start("checkpoint")
query.awaitTermination()
sm.load("m.state").save("once.state")
print("refused", sink.refused)
try:
    start("new checkpoint")[0].awaitTermination()
except Exception as error:
    print(error)
for query, _ in [start(name, name=name) for name in "ab"]:
    query.awaitTermination()
"""


@pytest.mark.heavy
def test_a_killed_query_counts_each_row_once(tmp_path):
    y, scores = stream("typical float64", 5000)
    frame = pd.DataFrame({"label": y.astype(np.int32), "p": scores})
    frame.loc[1500, "label"] = 7
    (tmp_path / "events").mkdir()
    for part in range(5):
        frame[1000 * part :][:1000].to_parquet(file := tmp_path / "events" / f"{part}.parquet")
        os.utime(file, (part, part))

    def run(death):
        return subprocess.run(
            [sys.executable, "-c", QUERY, death],
            cwd=tmp_path,
            env=os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"},
            start_new_session=True,  # so that the process group is the query's own
            capture_output=True,
            text=True,
            timeout=500,
        )

    for death, count in ("after 1", 1999), ("before 3", 2999):
        assert run(death).returncode == -signal.SIGKILL
        assert sm.load(tmp_path / "m.state").count == count
    done = run("never")
    assert done.returncode == 0, done.stderr
    expected = binary(np.delete(y, 1500), np.delete(scores, 1500))
    assert sm.load(tmp_path / "once.state") == expected
    assert "refused 1\n" in done.stdout
    assert "holds the rows of another query" in done.stdout
    assert sm.load(tmp_path / "m.state") == sum([expected] * 3)
