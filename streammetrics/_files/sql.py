"""Start DuckDB, and write values into its SQL."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

Engine = duckdb.DuckDBPyConnection

_MAX_THREADS = 8
_WIDE = 256


@contextmanager
def started_engine(on_disk: bool, width: int = 0) -> Iterator[Engine]:
    """An engine whose memory is bounded, for queries of `width` columns.

    Only one that is on disk can hold large tables.
    """
    with (
        TemporaryDirectory() as scratch,
        duckdb.connect(
            f"{scratch}/scratch.db" if on_disk else ":memory:",
            config={
                "autoinstall_known_extensions": False,
                "enable_external_file_cache": False,
                "temp_directory": scratch,
            },
        ) as engine,
    ):
        ((cores,),) = engine.sql("SELECT current_setting('threads')").fetchall()
        threads = min(cores, _MAX_THREADS if width < _WIDE else 2)
        megabytes = (128 + width) * max(threads, 2)  # A thread has buffers for every column.
        for setting in (
            f"threads={threads}",
            f"memory_limit='{megabytes}MB'",  # Past it, a join spills to disk.
            "streaming_buffer_size='16MB'",
            "force_compression='uncompressed'",  # A join would spend half of its time on that.
            "TimeZone='UTC'",
            "enable_progress_bar=true",
            "enable_progress_bar_print=false",
        ):
            engine.execute(f"SET {setting}")
        yield engine


def literal(text: str | None) -> str:
    """SQL for a text."""
    return "NULL::VARCHAR" if text is None else "'" + text.replace("'", "''") + "'"


def address(path: Path) -> str:
    """SQL for a file's name, which DuckDB would otherwise take for a pattern."""
    return literal(glob.escape(str(path.absolute())))


def pointer(key: str) -> str:
    """SQL for the JSON pointer to one key or index."""
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))
