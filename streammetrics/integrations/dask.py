"""Fill an accumulator from a Dask DataFrame. Needs the `dask` extra."""

from collections.abc import Iterable
from itertools import chain

import dask
import dask.dataframe as dd
import pandas as pd

from ._partitions import AnyAccumulator, ColumnNames, Job, merge

_FAN_IN = 8


def accumulate(
    template: AnyAccumulator,
    frame: dd.DataFrame,
    *,
    y_true: ColumnNames = None,
    y_score: ColumnNames = None,
    y_pred: ColumnNames = None,
    sample_weight: ColumnNames = None,
    groups: ColumnNames = None,
    timestamp: ColumnNames = None,
    **columns: ColumnNames,
) -> AnyAccumulator:
    """Count the rows of a Dask DataFrame where they are. Only states leave the workers.

    Args:
        template: An empty accumulator, which does not change.
        frame: The rows. Only the named columns are read.
        y_true: The column of labels, or a list with a column for each label of a multilabel task.
        y_score: The column of scores, or a list with a column for each class.
        y_pred: The column of predicted labels, in place of scores.
        sample_weight: The column of weights.
        groups: The column of keys, or a list with the parts of a composite key.
        timestamp: The column of times.
        **columns: The column for each other argument of `update`, such as `y_score_a`.

    Returns:
        A new accumulator with the template's class and options.

    Examples:
        >>> import dask.dataframe as dd
        >>> frame = dd.from_dict({"label": [0, 1], "p": [0.2, 0.9]}, npartitions=2)
        >>> accumulate(sm.BinaryMetrics(), frame, y_true="label", y_score="p").roc_auc()
        1.0
    """
    columns.update(y_true=y_true, y_score=y_score, y_pred=y_pred, sample_weight=sample_weight)
    job = Job(template, columns | {"groups": groups, "timestamp": timestamp}, list(frame.columns))

    # These keep the job out of the graph, where Dask would take its names for keys of its own.
    def count(partition: pd.DataFrame) -> pd.Series:
        return pd.Series([job.count([partition])], dtype=object)

    def merge_some(*parts: Iterable[bytes]) -> list[bytes]:
        return [job.merge(chain(*parts))]

    needed = frame[job.columns.needed()]
    states = needed.map_partitions(count, meta=pd.Series(dtype=object)).to_delayed()
    while len(states) > 1:
        starts = range(0, len(states), _FAN_IN)
        states = [dask.delayed(merge_some)(*states[start : start + _FAN_IN]) for start in starts]
    return merge(template, states[0].compute())
