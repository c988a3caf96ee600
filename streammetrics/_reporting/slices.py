"""What a snapshot says of groups beside their results: the weak ones, and the gaps between them."""

from collections.abc import Mapping
from contextlib import suppress

from .._analysis.criteria import Rules
from .._analysis.fairness import fairness
from .._analysis.slices import weak_slices
from .._compose.grouped import Grouped
from .._tables import Table
from ..exceptions import InputError

_MAX_FAIRNESS_GROUPS = 1000  # Of a column with more values, such as users, nobody asks for parity.


def weak_slices_of(grouped: Grouped, rules: Rules) -> Table | None:
    """The tables of `weak_slices` for the judged metrics, which share the chance of an error."""
    tables = {}
    for name in rules.metrics:
        with suppress(InputError):  # The scores do not suit it, or the groups are too many.
            chance = rules.false_alarm / len(rules.metrics)
            tables[name] = weak_slices(
                grouped,
                name,
                tolerance=rules.tolerance(name),
                false_alarm=chance,
                **rules.costs(name),
            )
    return _one_table("metric", tables)


def fairness_of(grouped: Grouped) -> Table | None:
    """The tables of `fairness` for each key column, whose intervals hold together."""
    tables, level = {}, 1 - 0.05 / len(grouped.key_columns)
    for name in grouped.key_columns:
        with suppress(InputError):  # The model is not binary, or has no threshold.
            if 1 < len(groups := grouped.by(name)) <= _MAX_FAIRNESS_GROUPS:
                tables[name] = fairness(groups, level=level)
    return _one_table("by", tables)


def _one_table(column: str, tables: Mapping[str, Table]) -> Table | None:
    """The rows of all the tables, after a column that says which each came from."""
    joined: dict[str, list[object]] = {}
    for name, table in tables.items():
        for key, values in {column: [name] * len(next(iter(table.values()))), **table}.items():
            joined.setdefault(key, []).extend(values)
    return Table(joined) if tables else None
