"""The refusals of a batch that would pass `max_groups` or `max_held`."""

from collections.abc import Collection, Sequence

from .._inputs.arrays import brief
from .._inputs.keys import Key
from ..exceptions import InputError, Option


class LimitError(InputError):
    """Says what is over the limit, so that a stream can leave it out and go on with the rest."""

    excess_keys: Collection[Key] = ()
    excess_rows: Sequence[int] = ()


def too_many_groups(groups: int, max_groups: int, new_keys: Sequence[Key]) -> LimitError:
    error = LimitError(
        f"these rows would make {groups} groups, with new keys such as {brief(new_keys[0])}, but ",
        Option("max_groups", max_groups),
        "; raise it, or use coarser keys",
    )
    error.excess_keys = set(new_keys[max_groups - groups :])
    return error


def too_many_rows(rows: int, max_held: int, new_rows: Sequence[int] = ()) -> LimitError:
    limit, way_out = Option("max_held", max_held), ("; raise it, or shorten ", Option("max_wait"))
    error = LimitError(f"this batch would leave {rows} rows held, but ", limit, *way_out)
    error.excess_rows = new_rows[max_held - rows :]
    return error
