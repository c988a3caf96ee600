"""Real gloo ranks, Dask and Ray workers and Spark executors, each against one process."""

import dataclasses
import math
import os
import signal
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from kinds import full, make
from streams import class_stream, stream
from support import binary, filled, run_examples
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

import streammetrics as sm
from streammetrics._inputs import devices
from streammetrics.integrations.torch import sync
from streammetrics.integrations.torch_checkpoint import ReshardingLoadPlanner

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore")]  # the engines' own

Y, SCORES = stream("typical float64", 60_000)
FRAME = pd.DataFrame(
    {
        "label": Y,
        "p.1": SCORES,
        "other": SCORES**2,
        "time": pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(np.arange(len(Y)), "s"),
    }
)
FRAME["shop"] = np.array(["DE", "NA", None])[np.arange(len(Y)) % 3]
FRAME[["a", "b", "c"]] = class_stream(3, len(Y))[1]
FRAME["said"] = (SCORES > 0.5).astype(int)
FRAME = FRAME.sort_values("label", ignore_index=True)  # so that partitions have one class
PLAIN = {"y_true": "label", "y_score": "p.1"}
JOBS = {
    "binary": (sm.BinaryMetrics(), PLAIN),
    "predicted": (sm.BinaryMetrics(), {"y_true": "label", "y_pred": "said"}),
    "paired": (
        sm.PairedMetrics(max_bins=64),
        {"y_true": "label", "y_score_a": "p.1", "y_score_b": "other"},
    ),
    "classes": (sm.MulticlassMetrics(3), {"y_true": "label", "y_score": ["a", "b", "c"]}),
    "scores": (sm.Grouped(sm.ScoreDistribution()), {"y_score": "p.1", "groups": "shop"}),
    "class scores": (sm.ScoreDistribution(classes=3), {"y_score": ["a", "b", "c"]}),
    "nested": (
        sm.Window(sm.Grouped(sm.BinaryMetrics()), size="6h"),
        PLAIN | {"groups": "shop", "timestamp": "time"},
    ),
}


def in_one_process(template, columns, frame=FRAME):
    return filled(template.copy(), **{name: frame[given] for name, given in columns.items()})


def rank_main(rank, meeting_point):
    dist.init_process_group("gloo", f"file://{meeting_point}", rank=rank, world_size=2)
    mine = binary(Y[rank::2], SCORES[rank::2])
    assert sync(mine) == sync(mine) == binary(Y, SCORES)
    assert mine.count == len(Y) // 2
    for kind in "window grouped multiclass", "grouped scores", "class_scores":
        assert sync(full(kind) if rank else make(kind)) == full(kind)
    assert sync(mine, dist.new_group([0])) == mine
    with pytest.raises(ValueError, match="max_bins"):
        sync(sm.BinaryMetrics(max_bins=16 + rank))
    devices.is_remote = lambda tensor: True
    staged = filled(sm.BinaryMetrics(), torch.ones(1), torch.tensor([math.nan if rank else 0.5]))
    with pytest.raises(ValueError, match="staged batch 1" if rank else "rank 1"):
        sync(staged)
    for step in "to_bytes", "merge":
        with pytest.raises(MemoryError if rank else ValueError, match="no room"):
            sync(failing_at(step) if rank else sm.BinaryMetrics())
    own = sync(filled(sm.Grouped(own_subclass()), [0, 1], [0.2, 0.9], groups="a"))
    assert own["a"].misses() == 0
    assert own.count == 4
    dist.destroy_process_group()


def failing_at(step):
    def fail(*arguments):
        raise MemoryError("no room")

    return type("Failing", (sm.BinaryMetrics,), {step: fail})()


def own_subclass():
    class Own(sm.BinaryMetrics):
        def misses(self):
            return self.confusion_matrix().fn

    return Own()


def test_two_gloo_ranks(tmp_path):
    torch.multiprocessing.spawn(rank_main, (tmp_path / "ranks",), nprocs=2)
    alone = binary([1], [0.5])
    assert sync(alone) == alone
    assert sync(alone) is not alone


def checkpoint_main(rank, folder):
    """Each size of world saves, and loads what the earlier ones saved."""
    everything = binary(Y[:12], SCORES[:12])
    for size in 2, 3, 1:
        if rank < size:
            dist.init_process_group("gloo", f"file://{folder}/{size}", rank=rank, world_size=size)
            mine = binary(Y[rank:12:size], SCORES[rank:12:size])
            dcp.save(
                {"m": mine, "app": {"m": mine.state_dict()}}, checkpoint_id=folder / f"by{size}"
            )
            dcp.load({"m": (loaded := sm.BinaryMetrics())}, checkpoint_id=folder / f"by{size}")
            assert loaded == mine
            for saved in [folder / "released", *sorted(folder.glob("by*"))]:
                loaded, nested = binary([1], [0.5]), binary([1], [0.5])
                state = {"m": loaded, "app": {"m": nested.state_dict()}}
                dcp.load(state, checkpoint_id=saved, planner=ReshardingLoadPlanner())
                nested.load_state_dict(state["app"]["m"])
                assert sync(loaded) == sync(nested) == everything
            if size != 2:
                with pytest.raises(dcp.CheckpointException, match="Missing key"):
                    dcp.load({"m": loaded}, checkpoint_id=folder / "by2")
            if rank == 0:  # One rank may save alone.
                torch.save(mine.state_dict(), folder / f"plain{size}.pt")
            dist.barrier()
            dist.destroy_process_group()


def test_a_distributed_checkpoint_holds_each_row_once(tmp_path):
    released = {"state": binary(Y[:12], SCORES[:12]).to_bytes()}
    dcp.save({"m": released, "app": {"m": released}}, checkpoint_id=tmp_path / "released")
    torch.multiprocessing.spawn(checkpoint_main, (tmp_path,), nprocs=3)
    m = sm.BinaryMetrics()
    m.load_state_dict(torch.load(tmp_path / "plain2.pt"))
    assert m == binary(Y[:12:2], SCORES[:12:2])
    dcp_to_torch_save(tmp_path / "by3", tmp_path / "converted.pt")
    m.load_state_dict(torch.load(tmp_path / "converted.pt")["m"])
    assert m == binary(Y[:12], SCORES[:12])


@pytest.fixture(scope="module")
def on_dask():
    import dask
    import dask.dataframe as dd
    from distributed import Client

    from streammetrics.integrations.dask import accumulate

    def run(template, columns, frame=FRAME, tamper=None):
        parts = dd.from_pandas(frame, npartitions=20)
        parts = dd.concat([parts, parts[parts.label > 9]])  # the second half is empty
        with dask.annotate(retries=1), dask.config.set({"optimization.fuse.active": False}):
            parts = parts.map_partitions(tamper, meta=parts._meta) if tamper else parts
            return accumulate(template, parts, **columns)

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        yield run


@pytest.fixture(scope="module")
def on_spark():
    import pyarrow as pa
    from pyspark.sql import SparkSession

    from streammetrics.integrations.spark import accumulate

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    spark = (
        SparkSession.builder.master("local[2,2]").config("spark.ui.enabled", "false").getOrCreate()
    )

    def run(template, columns, frame=FRAME, tamper=None):
        parts = spark.createDataFrame(pa.Table.from_pandas(frame)).repartition(6, "label", "shop")
        if tamper:
            parts = parts.withColumnRenamed("p.1", "p")
            parts = parts.mapInArrow(lambda batches: map(tamper, batches), parts.schema)
            parts = parts.withColumnRenamed("p", "p.1")
        return accumulate(template, parts, **columns)

    run.spark = spark
    yield run
    spark.stop()


@pytest.fixture(scope="module")
def on_ray():
    from ray_job import local_ray

    # On a machine that is short of memory, Ray would kill a task and run its model again.
    with patch.dict(os.environ, RAY_memory_monitor_refresh_ms="0"), local_ray() as ray:
        from streammetrics.integrations.ray import accumulate

        def run(template, columns, frame=FRAME, tamper=None):
            parts = ray.data.from_pandas([frame[at::6] for at in range(6)])
            if tamper:
                parts = parts.map_batches(
                    tamper, batch_size=None, batch_format="pandas", retry_exceptions=[OSError]
                )
            return accumulate(template, parts, **columns)

        run.ray = ray
        yield run


@pytest.fixture(params=["on_dask", "on_spark", "on_ray"])
def run(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("job", JOBS)
def test_an_engine_gives_the_bytes_of_one_process(run, job):
    assert run(*JOBS[job]).to_bytes() == in_one_process(*JOBS[job]).to_bytes()


def own_kind():
    """A kind that workers cannot import, like one in a notebook or a script."""

    @dataclasses.dataclass(frozen=True)
    class Total(sm.State):
        size: int = 0
        total: float = 0.0

        def add(self, batch):
            return Total(self.size + batch.size, self.total + float(batch["value"].sum()))

        def merge(self, others):
            parts = [self, *others]
            return Total(sum(part.size for part in parts), sum(part.total for part in parts))

        def dump(self):
            return dataclasses.asdict(self)

        def load(self, saved):
            return Total(**saved)

    class Sum(sm.Accumulator):
        def __init__(self):
            super().__init__(sm.Options(), Total())

        def check(self, value):
            return sm.Batch.read(value=value)

        def compute(self):
            return {"total": self.state.total}

    return Sum()


def test_an_engine_keeps_the_class_of_the_template(run):
    template = own_subclass()
    counted = run(template, PLAIN)
    assert type(counted) is type(template)
    assert counted.misses() == ((Y == 1) & (SCORES < 0.5)).sum()
    shops = run(sm.Grouped(own_kind()), {"value": "label", "groups": "shop"})
    assert shops["DE"].compute() == {"total": Y[::3].sum()}


@pytest.mark.parametrize("width", [2, 3])
def test_ml_vectors_with_nulls(on_spark, width):
    from pyspark.ml.linalg import Vectors

    from streammetrics.integrations.spark import accumulate

    make_template = sm.BinaryMetrics if width == 2 else partial(sm.MulticlassMetrics, 3)
    y, scores = class_stream(width, 40)
    rows = [(float(label), Vectors.dense(row)) for label, row in zip(y, scores, strict=True)]
    rows[0] = rows[0][0], Vectors.sparse(width, enumerate(scores[0].tolist()))
    # The last partition has nothing but nulls.
    parts = on_spark.spark.sparkContext.parallelize(rows + [(1.0, None)] * 25, 3)
    frame = parts.toDF(["label", "probability"])
    columns = {"y_true": "label", "y_score": "probability"}
    counted = accumulate(make_template(nan_policy="omit"), frame, **columns)
    expected = filled(make_template(), y, scores.astype(float))
    assert (counted.count, counted.omitted) == (40, 25)
    assert (counted.roc_auc(), counted.f1()) == (expected.roc_auc(), expected.f1())
    with pytest.raises(Exception, match=r'is missing.*nan_policy="omit"'):
        accumulate(make_template(), frame, **columns)


def test_the_spark_examples_in_docstrings(on_spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("streammetrics.integrations.spark")


def test_ray_merges_many_blocks_of_tensors_and_runs_the_model_once(on_ray, tmp_path):
    from streammetrics.integrations.ray import accumulate

    y, scores = class_stream(3, 700)

    def predict(rows):
        (tmp_path / str(rows["id"][0])).touch(exist_ok=False)
        return {"label": y[rows["id"]], "p": scores[rows["id"]]}

    rows = on_ray.ray.data.range(700, override_num_blocks=70).map_batches(predict, batch_size=None)
    counted = accumulate(sm.MulticlassMetrics(3), rows, y_true="label", y_score="p")
    assert counted == sm.evaluate(y, scores, classes=3)
    assert accumulate(sm.BinaryMetrics(), rows.limit(0), y_true="label", y_score="p").count == 0
    run_examples("streammetrics.integrations.ray")


def test_nulls_follow_the_policy(run):
    frame = FRAME.astype({"label": "Int64"})
    frame.loc[5, "label"], frame.loc[50_000, "p.1"] = None, None
    template = sm.BinaryMetrics(nan_policy="omit")
    assert run(template, PLAIN, frame) == in_one_process(template, PLAIN, frame)
    with pytest.raises(Exception, match=r'is missing.*nan_policy="omit"'):
        run(sm.BinaryMetrics(), PLAIN, frame)


def test_a_retried_task_counts_once(run, tmp_path):
    marker = tmp_path / "failed"

    def fail_once(rows):
        if len(rows) and not marker.exists():
            marker.touch()
            raise OSError("a passing fault")
        return rows

    assert run(*JOBS["binary"], tamper=fail_once) == in_one_process(*JOBS["binary"])
    assert marker.exists()


def test_a_killed_dask_worker_loses_nothing(on_dask, tmp_path):
    marker = tmp_path / "killed"

    def die_once(rows):
        if 30_000 in rows.index and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    assert on_dask(*JOBS["binary"], tamper=die_once) == in_one_process(*JOBS["binary"])
    assert marker.exists()


@pytest.mark.parametrize(
    ("template", "columns", "message"),
    [
        (sm.BinaryMetrics(), PLAIN | {"y_score": "p"}, "there are only"),
        (sm.BinaryMetrics(), {"y_true": "label"}, "y_score"),
        (sm.BinaryMetrics(), PLAIN | {"y_true": FRAME["label"]}, "name, not a Series"),
        (sm.Window(sm.BinaryMetrics(), size=10), PLAIN, "order"),
        (binary([1], [0.5]), PLAIN, "empty"),
    ],
)
def test_a_bad_job_is_refused_before_it_starts(run, template, columns, message):
    with pytest.raises(ValueError, match=message):
        run(template, columns, FRAME[:40])
