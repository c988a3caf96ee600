"""Fill an accumulator from a Ray dataset. Needs the `ray` extra, on the workers too."""

import pyarrow as pa
from ray.data import Dataset

from ._partitions import AnyAccumulator, ColumnNames, Job, merge

_FAN_IN = 64


def accumulate(
    template: AnyAccumulator,
    frame: Dataset,
    *,
    y_true: ColumnNames = None,
    y_score: ColumnNames = None,
    y_pred: ColumnNames = None,
    sample_weight: ColumnNames = None,
    groups: ColumnNames = None,
    timestamp: ColumnNames = None,
    **columns: ColumnNames,
) -> AnyAccumulator:
    """Count the rows of a Ray dataset where they are. Only states leave the workers.

    Args:
        template: An empty accumulator, which does not change.
        frame: The rows. The steps that lead to them, such as a model's, run once.
        y_true: The column of labels, or a list with a column for each label of a multilabel task.
        y_score: A column of numbers, lists or tensors, or a list with a column for each class.
        y_pred: The column of predicted labels, in place of scores.
        sample_weight: The column of weights.
        groups: The column of keys, or a list with the parts of a composite key.
        timestamp: The column of times.
        **columns: The column for each other argument of `update`, such as `y_score_a`.

    Returns:
        A new accumulator with the template's class and options.

    Examples:
        >>> import ray
        >>> frame = ray.data.from_items([{"label": 0, "p": 0.2}, {"label": 1, "p": 0.9}])
        >>> accumulate(sm.BinaryMetrics(), frame, y_true="label", y_score="p").roc_auc()
        1.0
    """
    columns.update(y_true=y_true, y_score=y_score, y_pred=y_pred, sample_weight=sample_weight)
    # Asking a lazy dataset for its columns would run its model on a block of rows.
    found = frame.columns(fetch_if_missing=False)
    job = Job(template, columns | {"groups": groups, "timestamp": timestamp}, found)

    def count(block: pa.Table) -> pa.Table:
        return pa.table({"state": [job.count([block])]})

    def merge_some(states: pa.Table) -> pa.Table:
        return pa.table({"state": [job.merge(states["state"].to_pylist())]})

    needed = frame.select_columns(job.columns.needed())
    # Each level is kept, or Ray would fuse it with the next into one task for 64 rows.
    states = needed.map_batches(count, batch_size=None, batch_format="pyarrow").materialize()
    while states.count() > _FAN_IN:
        states = states.map_batches(merge_some, batch_size=_FAN_IN, batch_format="pyarrow")
        states = states.materialize()
    return merge(template, (row["state"] for row in states.iter_rows()))
