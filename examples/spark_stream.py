"""Keep hourly metrics in a state file from Spark Structured Streaming, across a restart."""

import json
import os
import random
import sys
from pathlib import Path

from pyspark.sql import SparkSession

import streammetrics as sm
from streammetrics.integrations.spark import StateSink

os.environ["PYSPARK_PYTHON"] = sys.executable  # the workers need streammetrics too
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
folder = Path("stream").resolve()
(folder / "events").mkdir(parents=True)


def write_events(hour):
    with open(folder / "events" / f"{hour}.json", "w") as file:
        for score in (random.random() for _ in range(1000)):
            event = {"label": int(random.random() < score), "score": score}
            print(json.dumps(event | {"time": f"2026-01-05T{hour:02}:30:00Z"}), file=file)


def run_query():
    events = spark.readStream.json(
        str(folder / "events"), "label int, score double, time timestamp"
    )
    template = sm.Window(sm.BinaryMetrics(), size="1h", keep="7d")
    sink = StateSink(
        template, folder / "model.state", y_true="label", y_score="score", timestamp="time"
    )
    query = events.writeStream.foreachBatch(sink).trigger(availableNow=True)
    query.start(checkpointLocation=str(folder / "checkpoint")).awaitTermination()


for hour in 9, 10:
    write_events(hour)
    run_query()
spark.stop()
print(sm.load(folder / "model.state").table(["count", "roc_auc"]))
