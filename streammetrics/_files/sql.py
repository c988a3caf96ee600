"""Start DuckDB, and write values into its SQL."""

import glob
import re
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


def refusal(reason: str, *conditions: str) -> str:
    """SQL that is true, or fails if every condition holds. They are tried in their order."""
    passes = " ".join(f"WHEN ({condition}) IS NOT TRUE THEN true" for condition in conditions)
    return f"CASE {passes} ELSE error({reason}) END"


def single_valued(record: str, key: str) -> str:
    """SQL that refuses a JSON object which has a key twice, with unequal values."""
    # Two searches of the text spare most objects a second parsing. The first, for only the end
    # of the key, is quick because it starts with no quote and has no wildcard.
    spelt = re.sub(r"[^\w .-]", "%", key, flags=re.ASCII)
    end = re.split("[_%]", spelt)[-1]
    searches = (f"{record} LIKE '%{part}\"%{part}\"%'" for part in (end, f'"{spelt}'))
    is_own = f"lambda _, place: json_keys({record})[place] = {literal(key)}"
    differ = f"list_unique(list_filter(json_extract({record}, '$.*'), {is_own})) > 1"
    reason = literal(f"the key {key!r} is repeated with unequal values; keep one of them in ")
    return refusal(f"{reason} || left({record}, 80)", *searches, differ)
