"""Dask and Ray with two worker processes on 50 million Parquet rows, Spark in local[2] on 5 million
of them, at once and as a stream, and two gloo ranks with 10 million rows each."""

import os
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet
import torch
import torch.distributed as dist

import streammetrics as sm
from tests.streams import stream

from .files import predictions
from .harness import fed, limits, races, seconds, table
from .peers import scors_auc

COLUMNS = {"y_true": "label", "y_score": "score"}
PART_ROWS = 5_000_000


def on_dask(folder):
    import dask.dataframe as dd
    from distributed import Client

    from streammetrics.integrations.dask import accumulate

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        frame = dd.read_parquet(folder)
        reading = seconds(
            lambda: frame.map_partitions(lambda part: part.head(1)).compute(), budget=10
        )
        ours = seconds(
            lambda: accumulate(sm.BinaryMetrics(), frame, **COLUMNS).roc_auc(), budget=10
        )
    return "Dask", ours, {"reading the two columns": reading}, 1 / 1.5


def on_ray(folder):
    from examples.ray_job import local_ray

    with local_ray() as ray:
        from streammetrics.integrations.ray import accumulate

        frame = ray.data.read_parquet(str(folder))
        firsts = frame.map_batches(lambda part: part[:1], batch_size=None, batch_format="pyarrow")
        reading = seconds(firsts.take_all, budget=10)
        ours = seconds(lambda: accumulate(sm.BinaryMetrics(), frame, **COLUMNS), budget=10)
    return "Ray", ours, {"reading the two columns": reading}, 1 / 1.5


def as_a_stream(spark, folder, schema):
    from streammetrics.integrations.spark import StateSink

    def run(make_sink):
        with tempfile.TemporaryDirectory() as scratch:
            events = spark.readStream.schema(schema).parquet(
                str(folder), pathGlobFilter="0.parquet"
            )
            query = events.writeStream.foreachBatch(make_sink(scratch)).trigger(availableNow=True)
            query.start(checkpointLocation=f"{scratch}/checkpoint").awaitTermination()

    def reading(frame, _):
        frame.mapInArrow(lambda parts: (part[:0] for part in parts), schema).collect()

    theirs = {"handing the rows to Python": seconds(lambda: run(lambda _: reading), 1, 10)}
    ours = seconds(
        lambda: run(lambda at: StateSink(sm.BinaryMetrics(), f"{at}/m", **COLUMNS)), 1, 10
    )
    return "Spark's sink", ours, theirs, 1 / 1.5


def on_spark(folder, aucs):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator
    from pyspark.sql import SparkSession

    from streammetrics.integrations.spark import accumulate

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.memory": "6g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
        frame, evaluator = (
            spark.read.parquet(str(folder / "0.parquet")),
            BinaryClassificationEvaluator(rawPredictionCol="score"),
        )
        runs = {
            "streammetrics": lambda rows: accumulate(sm.BinaryMetrics(), rows, **COLUMNS).roc_auc(),
            "BinaryClassificationEvaluator": evaluator.evaluate,
        }
        times = {}
        for name, run in runs.items():
            run(frame.limit(200_000))  # warms the JVM and the workers
            times[name] = seconds(lambda name=name, run=run: aucs.update({name: run(frame)}), 0)
        streamed = as_a_stream(spark, folder, frame.schema)
    return ("Spark", times.pop("streammetrics"), times, 5), streamed


def rank_main(rank, meeting_point, results):
    from torchmetrics.classification import BinaryAUROC

    from streammetrics.integrations.torch import sync

    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{meeting_point}", rank=rank, world_size=2)
    y, scores = map(torch.from_numpy, stream(rows=10_000_000, seed=rank))
    ours, theirs = fed(sm.BinaryMetrics(), [(y, scores)]), fed(BinaryAUROC(), [(scores, y)])
    sync(fed(sm.BinaryMetrics(), [(y[:100_000], scores[:100_000])])).compute()
    for run in lambda: sync(ours).roc_auc(), theirs.compute:
        dist.barrier()
        started = time.perf_counter()
        run()
        if rank == 0:
            results.put(time.perf_counter() - started)
    dist.destroy_process_group()


def on_gloo(meeting_point):
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    torch.multiprocessing.spawn(rank_main, (meeting_point, results), nprocs=2)
    return "sync and ROC AUC", results.get(), {"torchmetrics, exact": results.get()}, 100


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows, aucs = Path(scratch, "rows"), predictions(), {}
        folder.mkdir()
        for part in range(10):
            pyarrow.parquet.write_table(
                rows.slice(part * PART_ROWS, PART_ROWS), folder / f"{part}.parquet"
            )
        exact = scors_auc(*(column.to_numpy() for column in rows.slice(0, PART_ROWS).columns))
        del rows
        engines = on_dask(folder), on_ray(folder), *on_spark(folder, aucs)
        races("Speed", [*engines, on_gloo(Path(scratch, "ranks"))])
    table(
        "ROC AUC on Spark",
        ["", "error"],
        ((name, f"{abs(auc - exact):.0e}") for name, auc in aucs.items()),
    )
    states = [
        fed(sm.BinaryMetrics(), [stream(rows=200_000, seed=seed)]).to_bytes()
        for seed in range(1000)
    ]
    parts = list(map(sm.from_bytes, states))
    limits(
        "1,000 full states",
        [
            ("merging them", seconds(lambda: sum(parts).roc_auc()), 1, "s"),
            (
                "loading and merging them",
                seconds(lambda: sum(map(sm.from_bytes, states)).roc_auc()),
                1,
                "s",
            ),
        ],
    )
