"""Join predictions with labels from other files, on disk if they do not fit in memory."""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from .._inputs.arrays import ArrayLike, brief
from .._inputs.categories import Categories, Label
from .batches import FileBatch, FileRows, kept
from .cells import FileColumn
from .faults import naming
from .folders import File
from .reader import Progress, Reader


class FileJoin:
    """Each prediction gets its id's label, or a missing one. A label may repeat, but not differ.

    Each side is stored in a table with the columns id, is_kept, c0, c1 and so on. A row that
    `--where` leaves out is stored too, without its cells, since its partner is not a lone one.

    Attributes:
        rows_read: How many predictions there were, before `--where`.
        unmatched_labels: How many labels met no prediction.
    """

    def __init__(self, reader: Reader, identity: FileColumn) -> None:
        self._reader, self._identity, self._schema = reader, identity, reader.schema
        self._engine = reader.engine.cursor()  # The reader's own is busy streaming.
        self._words: dict[FileColumn, dict[Label | None, int]] = {}
        self.rows_read = self.unmatched_labels = 0

    def read(
        self, files: Sequence[File], label_files: Sequence[File], progress: Progress
    ) -> Generator[FileRows, None, None]:
        """Batches of the joined rows, in no particular order."""
        schema, origin = self._schema, f"{files[0].name} joined with {label_files[0].name}"
        first = self._load(
            "predictions", files, schema.scores, lambda done: progress(done / 3), schema.unplaced
        )
        self.rows_read = self._reader.rows_read
        second = [column for column in schema.read if column not in first]
        self._load("labels", label_files, second, lambda done: progress((1 + done) / 3))
        # A prediction without a label has an empty cell in each column of the labels' files.
        keeps_lone = all(test.passes_missing for test in schema.where if test.column in second)
        first, second = self._stored(first), self._stored(second)
        with naming(origin):
            self._engine.execute("SET preserve_insertion_order=false")
            self._settle_labels(second)
            joined = self._engine.sql(
                "SELECT id, p.id ISNULL AND l.c0 NOTNULL AS is_unmatched, "
                f"p.is_kept AND coalesce(l.is_kept, {keeps_lone}) AS is_counted, "
                "p.* EXCLUDE (id, is_kept), l.* EXCLUDE (id, is_kept, differs) "
                "FROM predictions p FULL JOIN settled l USING (id)"
            )
            for batch in joined.to_arrow_reader(self._reader.batch_rows):
                self.unmatched_labels += batch["is_unmatched"].true_count
                ids, _, _, *arrays = batch.filter(batch["is_counted"]).columns
                if len(ids):
                    pairs = zip(first + second, arrays, strict=True)
                    values = {column: self._decoded(column, array) for column, array in pairs}
                    yield FileRows(values, len(ids), partial(_source, origin, ids))

    def _stored(self, columns: Collection[FileColumn]) -> list[FileColumn]:
        return [column for column in self._schema.columns.needed() if column in columns]

    def _load(
        self,
        table: str,
        files: Sequence[File],
        columns: Sequence[FileColumn],
        progress: Progress,
        optional: Sequence[FileColumn] = (),
    ) -> list[FileColumn]:
        """Store one side, and return the columns that its files have."""
        found: list[FileColumn] = []
        batches = self._reader.read(files, [self._identity, *columns], progress, optional)
        with closing(batches):
            for whole in batches:
                (batch,), found = kept([whole], self._schema.where), list(whole.cells)
                self._insert(table, batch)
                if len(batch.numbers) < len(whole.numbers):
                    others = whole.part(~np.isin(whole.numbers, batch.numbers))
                    self._engine.register("batch", pa.table({"id": others.values(self._identity)}))
                    self._engine.execute(
                        f"INSERT INTO {table} (id, is_kept) SELECT id, false FROM batch"
                    )
        if not found:
            raise ValueError(f"{files[0].name}: there are no rows")
        return found

    def _insert(self, table: str, batch: FileBatch) -> None:
        ids = batch.values(self._identity)
        if ids.null_count:
            row = batch.row_name(int(np.argmax(ids.is_null())))
            raise ValueError(
                f"{batch.origin}: column {self._identity.name!r} is empty{row}; "
                "give every row an id, or leave such rows out with --where"
            )
        arrays = {
            f"c{at}": self._encoded(column, batch.values(column))
            for at, column in enumerate(self._stored(batch.cells))
        }
        with naming(batch.origin):
            self._engine.register("batch", pa.table({"id": ids, **arrays}))
            rows = "SELECT *, true AS is_kept FROM batch"
            self._engine.execute(f"CREATE TABLE IF NOT EXISTS {table} AS {rows} LIMIT 0")
            given, stored = self._engine.sql(rows), self._engine.sql(f"FROM {table}")
            for name, new, old in zip(given.columns, given.types, stored.types, strict=True):
                if new != old and str(old).startswith("FLOAT"):  # It must not round the others.
                    self._engine.execute(f"ALTER TABLE {table} ALTER {name} TYPE {new}")
            self._engine.execute(f"INSERT INTO {table} {rows}")

    def _settle_labels(self, columns: Sequence[FileColumn]) -> None:
        """Make a table of one row for each id. A missing cell gives way to a known one."""
        missing = (self._words.get(column, {}).get(None, "NULL") for column in columns)
        known = [f"nullif(c{at}, {code})" for at, code in enumerate(missing)]
        firsts = ", ".join(f"min({cell}) AS c{at}" for at, cell in enumerate(known))
        differs = " ".join(f"WHEN min({c}) <> max({c}) THEN {at}" for at, c in enumerate(known))
        self._engine.execute(
            f"CREATE TABLE settled AS SELECT id, bool_or(is_kept) AS is_kept, {firsts}, "
            f"(CASE {differs} END)::SMALLINT AS differs FROM labels GROUP BY id"
        )
        query = "SELECT id, differs FROM settled WHERE differs NOTNULL LIMIT 1"
        for key, at in self._engine.sql(query).fetchall():
            query = f"SELECT min({known[at]}), max({known[at]}) FROM labels WHERE id = ?"
            (values,) = self._engine.execute(query, [key]).fetchall()
            words = list(self._words.get(columns[at], ()))
            both = " and ".join(brief(words[value] if words else value) for value in values)
            raise ValueError(
                f"the id {brief(key)} has both {both} as {columns[at].name!r}; keep one"
            )

    def _encoded(self, column: FileColumn, values: ArrayLike) -> ArrayLike:
        if isinstance(values, Categories):
            return values.recoded(self._words.setdefault(column, {}), column.name)
        if values.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return values

    def _decoded(self, column: FileColumn, array: pa.Array) -> ArrayLike:
        if column in self._words:
            words = self._words[column]
            codes = array.fill_null(words.setdefault(None, len(words))).to_numpy()
            return Categories(codes, list(words))
        if array.type.num_fields:
            return array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
        return array.to_numpy(zero_copy_only=False)


def _source(
    origin: str, ids: pa.Array, _: Sequence[FileColumn]
) -> tuple[str, Callable[[int], str]]:
    return origin, lambda row: f" for the id {brief(ids[row].as_py())}"
