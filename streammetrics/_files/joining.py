"""Join predictions with labels from other files, on disk if they do not fit in memory."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pyarrow as pa

from .._inputs.arrays import ArrayLike, brief
from .._inputs.categories import Categories, Label
from .batches import Batch, Rows, kept
from .cells import Column
from .faults import naming
from .folders import File
from .reader import Progress, Reader


class FileJoin:
    """Each prediction gets its id's label, or a missing one. A label may repeat, but not differ.

    Attributes:
        rows_read: How many predictions there were, before `--where`.
        unmatched_labels: How many labels met no prediction.
    """

    def __init__(self, reader: Reader, identity: Column) -> None:
        self._reader, self._identity, self._schema = reader, identity, reader.schema
        self._engine = reader.engine.cursor()  # The reader's own is busy streaming.
        self._words: dict[Column, dict[Label | None, int]] = {}
        self.rows_read = self.unmatched_labels = 0

    def read(
        self, files: Sequence[File], label_files: Sequence[File], progress: Progress
    ) -> Generator[Rows, None, None]:
        """Batches of the joined rows, in no particular order."""
        schema, origin = self._schema, f"{files[0].name} joined with {label_files[0].name}"
        own = [self._identity, *schema.scores]
        batches = self._reader.read(files, own, lambda done: progress(done / 3), schema.unplaced)
        first, self.rows_read = self._load("predictions", batches, files)
        own = [self._identity, *(column for column in schema.read if column not in first)]
        batches = self._reader.read(label_files, own, lambda done: progress((1 + done) / 3))
        second, _ = self._load("labels", batches, label_files)
        # A prediction without a label has an empty cell in each column of the labels' files.
        tested = [condition for condition in schema.where if condition.column not in first]
        keeps_lone = all(condition.passes_missing for condition in tested)
        first, second = self._stored(first), self._stored(second)
        with naming(origin):
            self._engine.execute("SET preserve_insertion_order=false")
            self._settle_labels(second)
            joined = (
                "SELECT predictions.*, settled.* EXCLUDE (id, differs) "
                "FROM predictions LEFT JOIN settled USING (id)"
            )
            if tested:
                is_lone = f"{keeps_lone} AND id NOT IN (FROM labels_left_out)"
                joined += f" WHERE settled.id IS NOT NULL OR ({is_lone})"
            for batch in self._engine.sql(joined).to_arrow_reader(self._reader.batch_rows):
                ids, *arrays = batch.columns
                values = {
                    column: self._decoded(column, array)
                    for column, array in zip([*first, *second], arrays, strict=True)
                }
                yield Rows(values, len(batch), partial(_source, origin, ids))

    def _stored(self, columns: Sequence[Column]) -> list[Column]:
        return [column for column in self._schema.columns.needed() if column in columns]

    def _load(
        self, table: str, batches: Generator[Batch, None, None], files: Sequence[File]
    ) -> tuple[list[Column], int]:
        """Store the rows that count and the ids of the others. Returns the columns and the rows."""
        self._engine.execute(f"CREATE TABLE {table}_left_out (id VARCHAR)")
        columns, count = list[Column](), 0
        with closing(batches):
            for whole in batches:
                (batch,) = kept([whole], self._schema.where)
                columns = list(batch.cells)
                self._insert(table, batch, is_new=not count)
                count += len(whole.numbers)
                if len(batch.numbers) < len(whole.numbers):
                    others = whole.part(~np.isin(whole.numbers, batch.numbers))
                    self._engine.register("batch", pa.table({"id": others.values(self._identity)}))
                    self._engine.execute(
                        f"INSERT INTO {table}_left_out FROM batch WHERE id NOTNULL"
                    )
        if not count:
            raise ValueError(f"{files[0].name}: there are no rows")
        return columns, count

    def _insert(self, table: str, batch: Batch, is_new: bool) -> None:
        ids = batch.values(self._identity)
        if ids.null_count:
            row = batch.row_name(int(np.argmax(ids.is_null())))
            raise ValueError(
                f"{batch.origin}: column {self._identity.name!r} is empty{row}; "
                "give every row an id, or leave such rows out with --where"
            )
        arrays = {
            f"c{at}": self._encoded(column, batch.values(column))
            for at, column in enumerate(self._stored(list(batch.cells)))
        }
        with naming(batch.origin):
            self._engine.register("batch", pa.table({"id": ids, **arrays}))
            if is_new:
                self._engine.execute(f"CREATE TABLE {table} AS FROM batch LIMIT 0")
            given, stored = self._engine.sql("FROM batch"), self._engine.sql(f"FROM {table}")
            for name, new, old in zip(given.columns, given.types, stored.types, strict=True):
                if new != old and str(old).startswith("FLOAT"):  # It must not round the others.
                    self._engine.execute(f"ALTER TABLE {table} ALTER {name} TYPE {new}")
            self._engine.execute(f"INSERT INTO {table} FROM batch")

    def _settle_labels(self, columns: Sequence[Column]) -> None:
        """Make a table of one row for each id. A missing cell gives way to a known one."""
        known = []
        for at, column in enumerate(columns):
            missing = self._words[column].get(None, "NULL") if column in self._words else "NULL"
            known.append(f"nullif(c{at}, {missing})")
        firsts = ", ".join(f"min({cell}) AS c{at}" for at, cell in enumerate(known))
        differs = " ".join(f"WHEN min({c}) <> max({c}) THEN {at}" for at, c in enumerate(known))
        self._engine.execute(
            f"CREATE TABLE settled AS SELECT id, {firsts}, "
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
        ((self.unmatched_labels,),) = self._engine.sql(
            "SELECT count(c0) FROM settled ANTI JOIN predictions USING (id) "
            "ANTI JOIN predictions_left_out USING (id)"
        ).fetchall()

    def _encoded(self, column: Column, values: ArrayLike) -> ArrayLike:
        if isinstance(values, Categories):
            return values.recoded(self._words.setdefault(column, {}), column.name)
        if values.ndim == 2:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        return values

    def _decoded(self, column: Column, array: pa.Array) -> ArrayLike:
        if column in self._words:
            words = self._words[column]
            codes = array.fill_null(words.setdefault(None, len(words))).to_numpy()
            return Categories(codes, list(words))
        if array.type.num_fields:
            return array.flatten().to_numpy(zero_copy_only=False).reshape(len(array), -1)
        return array.to_numpy(zero_copy_only=False)


def _source(origin: str, ids: pa.Array, _: Sequence[Column]) -> tuple[str, Callable[[int], str]]:
    return origin, lambda row: f" for the id {brief(ids[row].as_py())}"
