"""Excel and OpenDocument workbooks. Their sheets are copied to CSV, and then read as that is."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from . import names
from .delimited import delimited
from .tables import Content, FileTable

MAX_UNPACKED_BYTES = 512 << 20
MAX_MEMORY_BYTES = 2 << 30

_WAY_OUT = "save the table as CSV or Parquet, which have no limit"


def workbook(content: Content) -> FileTable | None:
    """The one sheet that has the wanted columns."""
    tables, refusals = dict[str, FileTable](), []
    copies = content._replace(options=content.options._replace(quotes=True))
    for place, sheet in enumerate(_copied_sheets(content)):
        try:
            if table := delimited(copies.at(content.scratch / f"{place}.csv"), sheet):
                tables[sheet] = table
        except names.NoSuchColumnError as refusal:
            refusals.append(refusal)
    if len(tables) > 1:
        raise ValueError(f"the sheets {list(tables)} all have these columns; pick one with --sheet")
    if refusals and not tables:  # The sheet that got furthest is the one that was meant.
        order = [*content.wanted, ""]
        raise max(refusals, key=lambda refusal: (order.index(refusal.name), len(refusal.found)))
    return next(iter(tables.values()), None)


def _copied_sheets(content: Content) -> list[str]:
    """Write the sheets to 0.csv, 1.csv and so on in the scratch folder, and return their names."""
    if content.head.startswith(b"PK"):
        with zipfile.ZipFile(content.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"it unpacks to {size >> 20:,} MiB, and the limit for a workbook is "
                f"{MAX_UNPACKED_BYTES >> 20} MiB; {_WAY_OUT}"
            )
    script = Path(__file__).with_name("sheet_copier.py")
    arguments = map(str, [content.path, content.scratch, MAX_MEMORY_BYTES, *content.options.sheets])
    done = subprocess.run([sys.executable, "-P", script, *arguments], capture_output=True)
    if not done.stdout:
        raise ValueError(
            f"a sheet needs more than {MAX_MEMORY_BYTES >> 30} GiB of memory; "
            f"clear any stray cell far below or beside the table, or {_WAY_OUT}"
        )
    answer: list[str] | str = json.loads(done.stdout)
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer
