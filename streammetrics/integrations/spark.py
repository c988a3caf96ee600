"""Count a PySpark DataFrame or stream. Needs the `spark` extra, on the workers too."""

import logging
import os
from collections.abc import Iterator

import pyarrow as pa
from pyspark import TaskContext, sql

from .._core.accumulator import Accumulator
from .._inputs.options import whole_number
from ..exceptions import InputError
from ._partitions import AnyAccumulator, ColumnNames, Job, merge, require_few
from ._stream_file import Progress, StreamFile

_log = logging.getLogger("streammetrics")

_FAN_IN, _LEVELS = 64, 2
_SCHEMA = "branch long, state binary"
_STREAM_SCHEMA = "state binary, faults array<string>"


def accumulate(
    template: AnyAccumulator,
    frame: sql.DataFrame,
    *,
    y_true: ColumnNames = None,
    y_score: ColumnNames = None,
    y_pred: ColumnNames = None,
    sample_weight: ColumnNames = None,
    groups: ColumnNames = None,
    timestamp: ColumnNames = None,
    **columns: ColumnNames,
) -> AnyAccumulator:
    """Count the rows of a Spark DataFrame where they are. Only states leave the executors.

    Args:
        template: An empty accumulator, which does not change.
        frame: The rows. Only the named columns are read.
        y_true: The column of labels, or a list with a column for each label of a multilabel task.
        y_score: A column of numbers, arrays or ML vectors, such as MLlib's `probability`, or a
            list with a column for each class.
        y_pred: The column of predicted labels, in place of scores.
        sample_weight: The column of weights.
        groups: The column of keys, or a list with the parts of a composite key.
        timestamp: The column of times.
        **columns: The column for each other argument of `update`, such as `y_score_a`.

    Returns:
        A new accumulator with the template's class and options.

    Examples:
        >>> from pyspark.sql import SparkSession
        >>> spark = SparkSession.builder.getOrCreate()
        >>> frame = spark.createDataFrame([(0, 0.2), (1, 0.9)], ["label", "p"])
        >>> accumulate(sm.BinaryMetrics(), frame, y_true="label", y_score="p").roc_auc()
        1.0
    """
    columns.update(y_true=y_true, y_score=y_score, y_pred=y_pred, sample_weight=sample_weight)
    job = Job(template, columns | {"groups": groups, "timestamp": timestamp}, frame.columns)
    needed = job.columns.needed()

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        state = job.count(batch.rename_columns(needed) for batch in batches)
        yield from _node(TaskContext.get().partitionId(), state).to_batches()

    def merge_branch(table: pa.Table) -> pa.Table:
        return _node(table["branch"][0].as_py(), job.merge(s.as_py() for s in table["state"]))

    states = _selected(frame, needed).mapInArrow(count, _SCHEMA)
    for _ in range(_LEVELS):
        states = states.groupBy("branch").applyInArrow(merge_branch, _SCHEMA)
    return merge(template, (row.state for row in states.collect()))


class StateSink:
    """Keeps a state file up to date from Structured Streaming. Pass it to `foreachBatch`.

    The file holds the query's id and its last batch's id beside the rows, so a batch that Spark
    repeats after a restart counts once. `load` reads the file at any time. The query must be in
    append mode, and have a `checkpointLocation`.

    Args:
        template: An empty accumulator, which does not change.
        path: The state file, on a disk of the driver that outlives it. It may hold rows already.
        name: What the file calls this stream. It takes one query under each name, and refuses
            another, since that may read the same rows again.
        max_refused: How many bad rows of a batch are left out with a warning. More fail the query.
        allow_gaps: Whether to go on if the file lacks earlier batches of the query.
        **columns: The column for each argument of `update`, as for `accumulate`.

    Examples:
        >>> from pyspark.sql import SparkSession
        >>> spark = SparkSession.builder.getOrCreate()
        >>> folder, checkpoint = os.path.abspath("events"), os.path.abspath("checkpoint")
        >>> spark.createDataFrame([(0, 0.2), (1, 0.9)], ["label", "p"]).write.json(folder)
        >>> events = spark.readStream.json(folder, "label long, p double")
        >>> sink = StateSink(sm.BinaryMetrics(), "model.state", y_true="label", y_score="p")
        >>> query = events.writeStream.foreachBatch(sink).trigger(availableNow=True)
        >>> query.start(checkpointLocation=checkpoint).awaitTermination()
        >>> sm.load("model.state").roc_auc()
        1.0
    """

    def __init__(
        self,
        template: Accumulator,
        path: str | os.PathLike[str],
        *,
        name: str = "default",
        max_refused: int = 100,
        allow_gaps: bool = False,
        **columns: ColumnNames,
    ) -> None:
        self._job = Job(template, columns, None)
        self._max_refused = whole_number(max_refused, "max_refused", 0, 2**31)
        self._file = StreamFile(self._job.template, path, str(name), allow_gaps)

    @property
    def refused(self) -> int:
        """The number of bad rows that this stream has left out, over all its restarts."""
        return progress.refused if (progress := self._file.progress) else 0

    def __call__(self, frame: sql.DataFrame, batch_id: int) -> None:
        """Count a batch into the file, unless it is there already.

        Args:
            frame: The batch's rows.
            batch_id: Its number within the query.
        """
        query = frame.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
        if query is None:
            raise InputError("a StateSink runs within foreachBatch; elsewhere, use accumulate")
        job, max_refused, needed = self._job, self._max_refused, self._job.columns.needed()
        job.columns.require(frame.columns)

        def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            tables = (batch.rename_columns(needed) for batch in batches)
            state, faults = job.count_valid(tables, max_refused)
            texts = pa.array([faults], pa.list_(pa.string()))
            yield pa.record_batch({"state": [state], "faults": texts})

        # A repeated batch is read too, since a query with state of its own must see every row.
        parts = _selected(frame, needed).mapInArrow(count, _STREAM_SCHEMA).collect()
        faults = [fault for part in parts for fault in part.faults]
        require_few(faults, max_refused)
        rows = merge(job.template, (part.state for part in parts))
        if self._file.add(rows, Progress(query, batch_id, len(faults))) and faults:
            message = "Batch %d had %d bad rows. The first: %s"
            _log.warning(message, batch_id, len(faults), faults[0])


def _selected(frame: sql.DataFrame, names: list[str]) -> sql.DataFrame:
    """The columns under plain names, since mapInArrow takes a dot in one for a field."""
    return frame.select([_column(frame, name).alias(f"c{at}") for at, name in enumerate(names)])


def _column(frame: sql.DataFrame, name: str) -> sql.Column:
    column = sql.functions.col("`" + name.replace("`", "``") + "`")
    if frame.schema[name].dataType.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array

        # Spark's conversion raises on a null, which is for `nan_policy` to decide.
        return sql.functions.when(column.isNotNull(), vector_to_array(column))
    return column


def _node(number: int, state: bytes) -> pa.Table:
    return pa.table({"branch": [number // _FAN_IN], "state": [state]})
