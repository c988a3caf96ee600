"""Count the rows of files into an accumulator."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from .._core.accumulator import Accumulator
from ..exceptions import InputError
from . import sources
from .batches import FileBatch, FileRows, kept
from .faults import naming
from .folders import File, listed
from .joining import FileJoin
from .reader import Progress, Reader
from .schema import Schema
from .sql import started_engine
from .tables import FileOptions


class ReadSummary(NamedTuple):
    """What was read: the rows, those that `--where` kept, labels without a prediction, columns."""

    rows: int
    kept: int
    unmatched_labels: int | None
    columns: Sequence[str]


def count_files(
    model: Accumulator,
    names: Sequence[str],
    label_names: Sequence[str],
    schema: Schema,
    options: FileOptions,
    progress: Progress,
) -> ReadSummary:
    """Update a model with every row. Any label files are matched by the schema's id, or by row."""
    files, label_files, count = listed(names), listed(label_names), 0
    with ExitStack() as stack:
        reader = Reader(
            stack.enter_context(started_engine(bool(schema.id), len(schema.read))), schema, options
        )
        join = schema.id and FileJoin(reader, schema.id)
        if join:
            batches = join.read(files, label_files, progress)
        elif label_files:
            label_reader = Reader(stack.enter_context(started_engine(False)), schema, options)
            batches = _chosen(_paired(reader, files, label_reader, label_files, progress))
        else:
            batches = _chosen([batch] for batch in reader.read(files, schema.read, progress))
        for rows in stack.enter_context(closing(batches)):
            _update(model, rows, schema)
            count += rows.size
    if not count:
        reason = "no row passes --where" if reader.rows_read else "there are no rows"
        raise ValueError(f"{', '.join(names)}: {reason}")
    if join:
        return ReadSummary(join.rows_read, count, join.unmatched_labels, reader.found)
    return ReadSummary(reader.rows_read, count, None, reader.found)


def refuse_unnamed_score(names: Sequence[str], options: FileOptions) -> None:
    """Say that the column of scores must be named, and which of the first file's it may be."""
    file = listed(names)[0]
    with (
        started_engine(False) as engine,
        naming(file.origin),
        sources.opened(engine, file, options, []),
    ):
        pass


def _update(model: Accumulator, rows: FileRows, schema: Schema) -> None:
    try:
        model.update(**schema.arguments(rows.values))
    except ValueError as error:
        argument = error.argument if isinstance(error, InputError) else None
        origin, row_name = rows.source(schema.columns.columns_of(argument or ""))
        raise ValueError(f"{origin}: {schema.explain(error, row_name)}") from None


def _chosen(sides: Generator[list[FileBatch], None, None]) -> Generator[FileRows, None, None]:
    """The rows that count, of batches that lie side by side."""
    with closing(sides):
        for batches in sides:
            if (rows := FileRows.of(kept(batches, batches[0].schema.where))).size:
                yield rows


def _paired(
    reader: Reader,
    files: Sequence[File],
    label_reader: Reader,
    label_files: Sequence[File],
    progress: Progress,
) -> Generator[list[FileBatch], None, None]:
    """Batches of predictions, each beside the labels' rows of the same numbers."""
    schema = reader.schema
    with closing(reader.read(files, schema.scores, progress, schema.unplaced)) as predictions:
        if not (left := next(predictions, None)):
            return
        rest = [column for column in schema.read if column not in left.cells]
        with closing(label_reader.read(label_files, rest, lambda done: None)) as labels:
            right = next(labels, None)
            while left and right:
                size = min(len(left.numbers), len(right.numbers))
                pair = [left.part(slice(size)), right.part(slice(size))]
                left, right = _rest(left, size, predictions), _rest(right, size, labels)
                if bool(left) == bool(right):  # Else the lengths are the fault to name.
                    yield pair
            for _ in itertools.chain(predictions, labels):
                pass
    if reader.rows_read != label_reader.rows_read:
        raise ValueError(
            f"{files[0].name} has {reader.rows_read:,} rows, but {label_files[0].name} has "
            f"{label_reader.rows_read:,}; --by-row needs equal lengths, so look for a header that "
            "only one of them has, or match them with --id"
        )


def _rest(batch: FileBatch, used: int, later: Iterator[FileBatch]) -> FileBatch | None:
    return batch.part(slice(used, None)) if used < len(batch.numbers) else next(later, None)
