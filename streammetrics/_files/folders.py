"""Which files the names on a command line stand for."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

# These tables keep removed rows in their data files, and only their logs say which are live.
_TABLE_MARKERS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/*.metadata.json*",
    "Paimon": "snapshot/snapshot-*",
}


class File(NamedTuple):
    """A file to read, or - for standard input, and the columns that its folders give it."""

    name: str
    partitions: dict[str, str | None]
    is_delta: bool = False  # If so, it is the folder of a table.

    @property
    def origin(self) -> str:
        """What a message calls it."""
        return "standard input" if self.name == "-" else self.name


def listed(names: Sequence[str]) -> list[File]:
    """The files, with each pattern replaced by its matches and each folder by its data files."""
    files: list[File] = []
    for name in names:
        matches = [name] if name == "-" or os.path.exists(name) else sorted(glob.glob(name))
        if not matches:
            raise ValueError(f"there is no file {name!r}")
        for match in matches:
            is_delta = os.path.isdir(os.path.join(match, _TABLE_MARKERS["Delta"]))
            is_folder = match != "-" and os.path.isdir(match) and not is_delta
            files += _data_files(Path(match)) if is_folder else [File(match, {}, is_delta)]
    if [file.name for file in files] != list(names[:1]):  # One file by name is only that file.
        # Excel keeps a lock file beside an open workbook, and a pattern such as *.xlsx matches it.
        files = [file for file in files if not Path(file.name).name.startswith("~$")] or files
        parts = {Path(file.name).parent for file in files if file.name.endswith(".parquet")}
        _refuse_tables({folder.resolve() for folder in parts})
    return files


def _data_files(root: Path) -> list[File]:
    """A file that links show twice is read once, unless they put it in different partitions."""
    found = [File(str(path), _partitions(path.relative_to(root))) for path in _walk(root, [])]
    if not found:
        raise ValueError(f"the folder {str(root)!r} has no data files")
    kept: dict[str, list[File]] = {}
    for file in sorted(found, key=lambda file: -len(file.partitions)):
        twins = kept.setdefault(os.path.realpath(file.name), [])
        if not any(file.partitions.items() <= twin.partitions.items() for twin in twins):
            twins.append(file)
    return sorted((file for twins in kept.values() for file in twins), key=lambda f: Path(f.name))


def _walk(folder: Path, above: list[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if any(outer.is_relative_to(real) for outer in above):  # The link leads in a circle.
        return
    for path in sorted(folder.iterdir()):
        if path.name[0] in "._" and not (path.is_dir() and "=" in path.name):
            continue  # Spark's markers and checksums have such names.
        if path.is_dir():
            yield from _walk(path, [*above, real])
        elif path.is_file():
            yield path
        elif not path.exists():
            raise ValueError(f"{path}: the link leads to no file; mend or remove it")


def _partitions(path: Path) -> dict[str, str | None]:
    pairs = [map(unquote, folder.split("=", 1)) for folder in path.parts[:-1] if "=" in folder]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _refuse_tables(folders: set[Path]) -> None:
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        for kind, marker in _TABLE_MARKERS.items():
            if any(folder.glob(marker)):
                way_out = "export its current rows to Parquet, and evaluate that"
                raise ValueError(
                    f"{folder} is a table in the {kind} format, whose files may hold removed "
                    f"rows; {'name that folder itself' if kind == 'Delta' else way_out}"
                )
