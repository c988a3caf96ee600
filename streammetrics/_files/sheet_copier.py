"""A script that copies a workbook's sheets to CSV, and prints their names or a fault as JSON.

It runs in a process of its own, with a limit on memory. Calamine holds the whole rectangle that a
sheet's cells span, and ends the process if it cannot, so one stray cell could take gigabytes.
"""

import contextlib
import csv
import datetime as dt
import json
import sys
from collections.abc import Iterator
from typing import Any

import python_calamine as calamine


def copy_sheets(path: str, folder: str, chosen: list[str]) -> list[str]:
    """Write the chosen sheets, or else the visible ones, to 0.csv, 1.csv and so on."""
    with open(path, "rb") as file:  # Given a name, Calamine would go by its suffix.
        book = calamine.load_workbook(file)
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    if chosen:
        names = [s.name for s in sheets if s.name.casefold() in map(str.casefold, chosen)]
        if not names:
            raise LookupError(f"--sheet must name one of its sheets, {[s.name for s in sheets]}")
    else:
        names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    for place, name in enumerate(names):
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        for (top, left), (bottom, _) in merged:  # A cell that spans rows belongs to each of them.
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        with open(f"{folder}/{place}.csv", "w", encoding="utf-8", newline="") as copy:
            columns = map(_texts, zip(*rows, strict=True))
            csv.writer(copy, lineterminator="\n").writerows(zip(*columns, strict=True))
    return names


def _texts(column: tuple[object, ...]) -> Iterator[str]:
    # Calamine gives a time at midnight as a date.
    midnight = " 00:00:00" if dt.datetime in set(map(type, column)) else ""
    for cell in column:
        if type(cell) is float:
            text = repr(cell).removesuffix(".0")
            # Beside text such as 0,5 a bare 1.234 would be read as thousands.
            yield text + "0" if text[-4:-3] == "." and abs(cell) >= 1 else text
        elif type(cell) is dt.date:
            yield f"{cell}{midnight}"
        elif type(cell) is calamine.CellError:
            yield cell.value
        elif type(cell) is bool:
            yield str(cell).lower()
        else:
            yield str(cell).replace("\r", " ").replace("\n", " ")  # So each row is one line.


def main(path: str, folder: str, max_bytes: str, *chosen: str) -> list[str] | str:
    with contextlib.suppress(ImportError, ValueError, OSError):  # Not every system has this limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (int(max_bytes), int(max_bytes)))
    try:
        return copy_sheets(path, folder, list(chosen))
    except calamine.PasswordError:
        return "the workbook has a password; save a copy without one"
    except calamine.CalamineError as error:
        return (
            f"it cannot be read as a workbook ({error}); clear any stray cells, or save it as CSV"
        )
    except (LookupError, OSError) as error:
        return str(error)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
