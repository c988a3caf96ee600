"""Lists of distinct keys. Many integers stay in an array, at a tenth of the memory and time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from .._kernels.threads import cached
from .arrays import Array
from .categories import Value, factorize

MIN_INTEGER_KEYS = 2048  # fewer are quicker in a list


class IntegerKeys(Sequence[int]):
    """Distinct integers that read as a list of Python's own."""

    def __init__(self, array: Array) -> None:
        self.array = array.astype(np.int64, copy=False)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: int) -> int:  # type: ignore[override]
        return int(self.array[place])

    def __iter__(self) -> Iterator[int]:
        keys: list[int] = self.array.tolist()
        return iter(keys)

    def __contains__(self, key: object) -> bool:
        return self.get(key) is not None

    def get(self, key: object) -> int | None:
        """The place of a key, as a dict of the places would give it."""
        if not isinstance(key, int | float | np.integer) or not -(2**63) <= key < 2**63:
            return None
        rank = int(self._ascending.searchsorted(int(key)))
        place = self.order.item(min(rank, len(self) - 1))
        return place if self.array.item(place) == key else None

    @cached
    def order(self) -> Array:
        return self.array.argsort()

    @cached
    def _ascending(self) -> Array:
        return self.array[self.order]


def as_integers(keys: Sequence[Value]) -> Array | None:
    """The keys as int64, if they all are such."""
    if isinstance(keys, IntegerKeys):
        return keys.array
    is_int64 = set(map(type, keys)) <= {int} and all(-(2**63) <= key < 2**63 for key in keys)
    return np.array(keys, np.int64) if is_int64 else None


def selected(keys: Sequence[Value], places: Array) -> Sequence[Value]:
    if not isinstance(keys, IntegerKeys):
        return [*map(keys.__getitem__, places.tolist())]
    return IntegerKeys(keys.array[places]) if len(places) else []


def united(lists: Sequence[Sequence[Value]]) -> tuple[Sequence[Value], list[Array]]:
    """All the keys in order of appearance, and the int32 places there of each list's own."""
    if any(isinstance(keys, IntegerKeys) for keys in lists):
        arrays = [array for keys in lists if (array := as_integers(keys)) is not None]
        if len(arrays) == len(lists):
            codes, firsts = factorize(joined := np.concatenate(arrays))
            return IntegerKeys(joined[firsts]), np.split(codes, np.cumsum([*map(len, arrays[:-1])]))
    numbers: dict[Value, int] = defaultdict(count().__next__)
    places = [np.fromiter(map(numbers.__getitem__, keys), np.int32, len(keys)) for keys in lists]
    return list(numbers), places
