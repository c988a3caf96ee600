"""Turn whatever goes wrong in reading a file into one line that names it and the way out."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from .cells import FileColumn
from .json_lines import ONE_OBJECT_A_ROW
from .names import NoSuchColumnError

_DAMAGE = (EOFError, OSError, pa.ArrowException, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


@contextmanager
def naming(origin: str, columns: Sequence[FileColumn] = ()) -> Iterator[None]:
    """Put the file's name before any fault in reading these columns of it."""
    try:
        yield
    except NoSuchColumnError as error:
        role = next((column.role for column in columns if column.name == error.name), "number")
        raise ValueError(f"{origin}: {error.describe(role)}") from None
    except (ValueError, LookupError, duckdb.Error, *_DAMAGE) as error:
        raise ValueError(f"{origin}: {_reason(error)}") from None


def _reason(error: Exception) -> str:
    said = re.split("Possible |\n  file = |LINE 1:", str(error))[0].strip()
    malformed = re.search(r"(?s)Malformed JSON.* in (?:line|record/value) (\d+): ([^.]*)", said)
    record = malformed and int(malformed[1]) - 1  # DuckDB counts records, not lines, and from 2.
    if isinstance(error, UnicodeError) or re.search("Invalid unicode|JSON .* UTF-8", said):
        line = re.search(r"CSV Error on Line: (\d+)", said)
        part = f"record {record}" if record else f"line {line[1]}" if line else "it"
        return f"{part} is not in the expected encoding; name its own, as in --encoding cp1252"
    lines = list(filter(None, said.removeprefix("Invalid Input Error: ").split("\n")))
    if len(lines) > 1:
        lines = [line[:200] for line in (*lines[:2], *lines[2:][-1:])]
    if malformed:
        cause = "it has half of a character, such as a cut emoji" * ("surrogate" in malformed[2])
        return f"record {record} is not JSON ({cause or malformed[2]}); mend or remove it"
    if "maximum_object_size" in said:
        return f"a JSON object is over 16 MB; {ONE_OBJECT_A_ROW}"
    if "Maximum line size" in said:
        lines = [lines[0], "a row is over 2 MB; close an open quote, or save it as Parquet"]
    elif "CSV Error" in said and '"' in said:
        lines.append("if its quotes are only text, pass --no-quotes")
    elif "CSV Error" in said:
        lines.append("put quotes around a cell that holds the separator")
    elif isinstance(error, _DAMAGE) and not getattr(error, "errno", None):
        lines.append("the file may be damaged, so save or copy it again")
    return "; ".join(line.rstrip(".") for line in lines)
