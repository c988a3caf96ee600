"""Parquet, Arrow and Delta, whose libraries give Arrow batches."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa

from .tables import PART, Content, FileTable

MAX_BATCH_BYTES = 2 << 30

_BUFFER_BYTES = 1 << 20
_NESTED_ROWS = 1 << 14  # A list may be of any length, so fewer are read at once.

# Given the positions of some columns and the most rows wanted, it yields those columns' batches.
Read = Callable[[list[int], int], Iterable[pa.RecordBatch]]


def parquet(content: Content) -> FileTable:
    """Arrow reads a page at a time, however large a row group is, and verifies its checksum."""
    from pyarrow.parquet import ParquetFile

    opened = partial(
        ParquetFile,
        content.path,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
    )
    with opened() as file:
        schema, size = file.schema_arrow, file.metadata.num_rows

    def read(places: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        names = list(dict.fromkeys(schema.names[at] for at in places))
        with opened() as file:
            for batch in file.iter_batches(rows, columns=names):
                # A name brings every column that has it, in their own order.
                given = {name: iter(batch.schema.get_all_field_indices(name)) for name in names}
                found = {
                    at: next(given[name]) for at, name in enumerate(schema.names) if name in given
                }
                yield batch.select([found[at] for at in places])

    return arrow_table(content, schema, read, size)


def arrow(content: Content) -> FileTable:
    """An Arrow file, which is also called Feather, or an Arrow stream."""
    is_file = content.head.startswith(b"ARROW1")
    opened = pa.ipc.open_file if is_file else pa.ipc.open_stream

    def read(places: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(content.path)) as source:
            reader = opened(source, options=pa.ipc.IpcReadOptions(included_fields=places))
            for batch in (
                map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            ):
                batch.validate(full=True)  # Arrow would follow a damaged offset anywhere.
                yield batch

    with pa.OSFile(str(content.path)) as source:
        table = arrow_table(content, opened(source).schema, read)
    # Only a row's fixed part is known before it is unpacked, and text may be longer.
    row_bytes = sum(pa.nulls(64, field.type).nbytes // 64 for field in table.schema or ())
    for rows, stored_bytes in _batch_sizes(content.path, is_file):
        if (size := max(rows * row_bytes, stored_bytes)) > MAX_BATCH_BYTES:
            raise ValueError(
                f"a record batch takes {size / 2**30:,.1f} GiB, and the limit is "
                f"{MAX_BATCH_BYTES >> 30} GiB; save it as Parquet, or in smaller batches, "
                "as pyarrow.feather.write_feather does"
            )
    return table


def _batch_sizes(path: Path, is_file: bool) -> Iterator[tuple[int, int]]:
    """The rows and stored bytes of each record batch, without reading it. A file tells the mean."""
    with pa.memory_map(str(path)) as source:
        if not is_file:
            for message in pa.ipc.MessageReader.open_stream(source):
                if message.type == "record batch":
                    yield len(pa.ipc.read_record_batch(message, pa.schema([]))), message.body.size
        elif count := pa.ipc.open_file(source).num_record_batches:
            from pyarrow.dataset import IpcFileFormat

            rows = IpcFileFormat().make_fragment(source).count_rows()
            yield rows // count, source.size() // count


def delta(content: Content) -> FileTable:
    """The rows that a Delta table's log says are current."""
    if content.options.by_row:
        raise ValueError("the rows of a Delta table have no order; match them with --id")
    try:
        import deltalake
    except ImportError:
        raise ValueError("it is a Delta table: pip install 'streammetrics[delta]'") from None
    try:
        table = deltalake.DeltaTable(content.path.absolute())
        schema = pa.RecordBatchReader.from_stream(table.scan()).schema
    except deltalake.exceptions.DeltaError as error:
        raise ValueError(f"its Delta log cannot be read: {error}") from None

    def read(places: list[int], rows: int) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_stream(table.scan([schema.names[at] for at in places]))

    return arrow_table(content, schema, read)


def arrow_table(content: Content, schema: pa.Schema, read: Read, size: int = 0) -> FileTable:
    """A table whose parts have only the wanted columns, in types that DuckDB and NumPy know."""
    found = [name for field in schema for name in _leaves(field)]
    columns, places = content.columns(schema.names, found)
    places = places or [0]  # Every wanted column may come from a folder's name.
    plain = pa.schema({f"c{at}": _plain(schema.types[at]) for at in places})
    is_nested = any(kind.num_fields for kind in plain.types)

    def parts(rows: int) -> Iterator[pa.RecordBatch]:
        rows = min(rows, _NESTED_ROWS) if is_nested else rows
        for batch in _resized(read(places, rows), rows):
            yield pa.record_batch(list(map(_cast, batch.columns, plain.types)), plain)

    return FileTable(PART, columns, found, parts, plain, size)


def _leaves(field: pa.Field) -> Iterator[str]:
    if pa.types.is_struct(field.type):
        yield from (name for inner in field.flatten() for name in _leaves(inner))
    else:
        yield field.name


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain(kind.value_type), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_float16(kind):
        return pa.float32()
    is_text = pa.types.is_null(kind) or pa.types.is_string_view(kind) or kind == pa.binary()
    return pa.string() if is_text else kind


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode those that Polars writes.
        return column.dictionary.cast(kind).take(column.indices)
    return column.cast(kind)


def _resized(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Large batches in slices, and small ones joined, since each has a fixed cost."""
    held, size = [], 0
    for batch in batches:
        for start in range(0, len(batch), rows):
            held.append(batch.slice(start, rows))
            if (size := size + len(held[-1])) >= rows // 2:
                yield from pa.Table.from_batches(held).combine_chunks().to_batches()
                held, size = [], 0
    if held:
        yield from pa.Table.from_batches(held).combine_chunks().to_batches()
