"""Match predictions with labels by id, and follow the time of their stream.

An id is a run of bytes. The hash table holds a row's number plus one in the low bits of an entry,
and a part of the id's hash in the rest, so that most other ids are passed over unread.
"""

from typing import Any

import numpy as np

from .compiler import Array, helper, int64, kernel, prefetch, short_kernel

NO_LABEL, ENDED = -1, -2  # in `label_of`, in place of a position in the log of labels

IdBytes = tuple[Array, Array]  # the bytes of all ids, and where each one ends
Index = tuple[Array, int, IdBytes, Array, Array]  # entries, row mask, ids, times, `label_of`

_LONG_AGO, _NEVER = -(2**62), 2**62
_ODD = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16  # ids whose slots are on their way from memory


@helper
def _span(ids: IdBytes, row: int) -> tuple[int, int]:
    return int64(ids[1][np.uint64(row - 1)]) if row else 0, int64(ids[1][np.uint64(row)])


@helper
def _word(data: Array, start: int, at: int, stop: int) -> np.uint64:
    """8 bytes of an id as one number. The last 8 may overlap those before."""
    word = np.uint64(0)
    if stop - start >= 8:
        first = np.uint64(min(at, stop - 8))
        for byte in range(8):  # this compiles to one load
            word |= np.uint64(data[first + np.uint64(byte)]) << np.uint64(8 * byte)
    else:
        for byte in range(start, stop):
            word = word << np.uint64(8) | np.uint64(data[np.uint64(byte)])
    return word


@helper
def _mixed(value: np.uint64) -> np.uint64:
    value *= _ODD
    return value ^ (value >> np.uint64(32))


@helper
def _hash(ids: IdBytes, row: int, seed: int) -> np.uint64:
    start, stop = _span(ids, row)
    value, at = np.uint64(seed * (2 * (stop - start) + 1)), start
    while at < stop:
        value, at = _mixed(value ^ _word(ids[0], start, at, stop)), at + 8
    return _mixed(value)


@helper
def _home(entries: Array, hashed: np.uint64) -> int:
    """The slot where the search for an id starts. It is not among the last three."""
    return int64((hashed >> np.uint64(32)) * np.uint64(len(entries) - 3) >> np.uint64(32))


@helper
def _is_same(ids: IdBytes, row: int, others: IdBytes, other: int) -> bool:
    (start, stop), (other_start, other_stop) = _span(ids, row), _span(others, other)
    at, is_same = 0, bool(stop - start == other_stop - other_start)
    while is_same and at < stop - start:
        word = _word(others[0], other_start, other_start + at, other_stop)
        at, is_same = at + 8, _word(ids[0], start, start + at, stop) == word
    return is_same


@helper
def _copy_ids(ids: IdBytes, first: int, last: int, out: IdBytes, out_row: int) -> None:
    start, end = _span(ids, first)[0], _span(out, out_row)[0]
    for byte in range(ids[1][last] - start):
        out[0][np.uint64(end + byte)] = ids[0][np.uint64(start + byte)]
    for row in range(last + 1 - first):
        out[1][np.uint64(out_row + row)] = ids[1][np.uint64(first + row)] + end - start


@helper
def _search(
    index: Index, ids: IdBytes, event: int, hashed: np.uint64, limits: tuple[int, int, int, int]
) -> tuple[int, int]:
    """The row that an event belongs to or -1, and the slot for a new row with its id.

    An id has several rows if it comes at times more than the wait apart. So an id can be used
    again, and a stray time leaves the id's real row alone.
    """
    (entries, mask, held_ids, times, label_of), (time, cutoff, clock, wait) = index, limits
    slot, best, best_slot, best_distance = _home(entries, hashed), -1, -1, _NEVER
    while entries[slot]:
        row = (entries[slot] & mask) - 1
        if entries[slot] ^ np.uint32(hashed) <= mask and _is_same(ids, event, held_ids, row):
            age = time - times[row]
            distance = age if age >= 0 else wait - age  # a row before the event comes first
            if label_of[row] == ENDED or times[row] < cutoff:
                best_slot = slot if best < 0 else best_slot
            elif (
                age <= wait
                and (age >= -wait or times[row] <= clock)
                and (distance < best_distance or (distance == best_distance and row > best))
            ):
                best, best_slot, best_distance = row, slot, distance
        slot = slot + 1 if slot + 1 < len(entries) else 0
    return best, slot if best_slot < 0 else best_slot


@kernel
def hash_ids(ids: IdBytes, seed: int, hashes: Array) -> None:
    """Write the hash of as many ids as there is room for."""
    for row in range(len(hashes)):
        hashes[row] = _hash(ids, row, seed)


@short_kernel
def find_row(index: Index, key: bytes, seed: int, time: int, wait: int) -> int:
    """The held row that one event belongs to, or -1."""
    ids: Any = key, (len(key),)  # Numba indexes these as it does arrays
    return _search(index, ids, 0, _hash(ids, 0, seed), (time, _LONG_AGO, time, wait))[0]


@kernel
def find_rows(
    index: Index, ids: IdBytes, hashes: Array, times: Array, wait: int, rows: Array
) -> None:
    """As `find_row`, for a batch."""
    for event, time in enumerate(times):
        prefetch(index[0], _home(index[0], hashes[min(event + _AHEAD, len(hashes) - 1)]))
        rows[event] = _search(index, ids, event, hashes[event], (time, _LONG_AGO, time, wait))[0]


@kernel
def place_events(
    index: Index,
    logs: tuple[Array, Array, Array, Array, Array],
    events: tuple[IdBytes, Array, Array, Array, Array, Array],
    given_labels: Array,
    limits: tuple[int, int, int],
    placed: Array,
    sizes: Array,
    counts: Array,
) -> int:
    """Append events from the first in `limits` on until a log is full, and return the next one.

    A record is never changed: a row that takes a new prediction or time is ended and written
    anew. `placed` gets the new row of each event that made one. `sizes` has the lengths of the
    logs of rows, labels and ended rows. `counts` has the rows without a label, the rows without a
    prediction, the duplicates and the corrections.
    """
    entries, mask, held_ids, times, label_of = index
    is_predicted, label_rows, label_times, labels, ended = logs
    (ids, hashes, event_times, are_labels, cutoffs, clocks), (first, wait, future) = events, limits
    given = -1
    for event in range(first, len(hashes)):
        (start, stop), time, row = _span(ids, event), event_times[event], sizes[0]
        if row == len(times) or sizes[1] == len(labels) or sizes[2] == len(ended):
            return event
        if _span(held_ids, row)[0] + stop - start > len(held_ids[0]):
            return event
        prefetch(entries, _home(entries, hashes[min(event + _AHEAD, len(hashes) - 1)]))
        hashed, is_label = hashes[event], are_labels[event]
        old, slot = _search(index, ids, event, hashed, (time, cutoffs[event], clocks[event], wait))
        label, has_prediction = (label_of[old], is_predicted[old]) if old >= 0 else (-1, False)
        given, rival = given + is_label, _LONG_AGO
        if is_label and label >= 0:
            differs, rival = False, label_times[label]
            for cell in range(labels.shape[1]):
                differs |= labels[label, cell] != given_labels[given, cell]
            counts[3 if differs else 2] += 1
        elif has_prediction and not is_label:
            counts[2], rival = counts[2] + 1, times[old]
        if time < rival and not time <= future < rival:  # the latest wins, unless it is yet to come
            continue
        counts[0] += (label < 0 and not is_label) - (label < 0 and old >= 0)
        if is_label and has_prediction:
            row = old
        else:
            _copy_ids(ids, event, event, held_ids, row)
            times[row], is_predicted[row], label_of[row] = time, not is_label, NO_LABEL
            entries[slot], placed[event] = np.uint32(hashed) & ~mask | (row + 1), row
            sizes[0] += 1
            counts[1] += is_label - (old >= 0 and not has_prediction)
            if old >= 0:
                ended[sizes[2]], label_of[old] = old, ENDED
                sizes[2] += 1
        if is_label or label >= 0:
            new = label_of[row] = sizes[1]
            label_rows[new], label_times[new] = row, time if is_label else label_times[label]
            for cell in range(labels.shape[1]):
                labels[new, cell] = given_labels[given, cell] if is_label else labels[label, cell]
            sizes[1] += 1
    return len(hashes)


@kernel
def index_hashes(entries: Array, mask: int, hashes: Array, max_steps: int) -> bool:
    """Enter rows in an empty table. False if a search takes too many steps."""
    for row in range(len(hashes)):
        prefetch(entries, _home(entries, hashes[min(row + _AHEAD, len(hashes) - 1)]))
        slot, steps = _home(entries, hashes[row]), 0
        for _ in range(3):  # without a branch, which would be mispredicted
            slot += entries[np.uint64(slot)] != 0
        while entries[slot]:
            slot, steps = slot + 1 if slot + 1 < len(entries) else 0, steps + 1
        if steps > max_steps:
            return False
        entries[slot] = np.uint32(hashes[row]) & ~mask | (row + 1)
    return True


@kernel
def link_labels(label_rows: Array, ended: Array, label_of: Array) -> None:
    """Fill in each row's last label from the logs."""
    label_of[:] = NO_LABEL
    for label in range(len(label_rows)):
        label_of[label_rows[label]] = label
    for row in ended:
        label_of[row] = ENDED


@kernel
def note_oldest(times: Array, label_of: Array, blocks: Array, size: int, oldest: Array) -> None:
    """Write the oldest time of the live rows in some blocks of `size` rows."""
    for block in blocks:
        found = _NEVER
        for row in range(block * size, min((block + 1) * size, len(times))):
            time = times[np.uint64(row)]
            found = min(found, _NEVER if label_of[np.uint64(row)] == ENDED else time)
        oldest[block] = found


@kernel
def take_ids(ids: IdBytes, rows: Array, out: IdBytes) -> None:
    """Copy the ids of some rows, each run of them at once."""
    first = 0
    for last in range(len(rows)):
        if last + 1 == len(rows) or rows[last + 1] != rows[last] + 1:
            _copy_ids(ids, rows[first], rows[last], out, first)
            first = last + 1


@helper
def _sort(values: Array) -> None:
    for end in range(1, len(values)):
        while end and values[end - 1] > values[end]:
            values[end - 1], values[end] = values[end], values[end - 1]
            end -= 1


@kernel
def follow_clock(
    times: Array, clock: int, before: int, tolerance: int, wait: int, scratch: Array, clocks: Array
) -> int:
    """Write the clock after each of the last times, and return its time before its last move.

    Earlier times are those of recent rows. `scratch` has two rows, as long as the number of rows
    that vote. See `Clock` for the rules.
    """
    voters, first = scratch.shape[1], len(times) - len(clocks)
    for row in range(first, len(times)):
        time, previous = times[row], clock
        if row == 0 or (row <= voters // 2 and time < clock - tolerance):
            clock = previous = before = time
        elif before < clock - wait and before - wait <= time < clock - wait and row >= voters - 1:
            behind = 0
            for back in range(voters):
                behind += before - wait <= times[row - back] < clock - wait
            if behind == voters:
                clock = previous = before = max(before, min(time, times[row - 1]))
        elif time <= clock + tolerance:
            clock = max(clock, time)
        elif row >= voters // 2:
            recent, gaps = scratch[0, : row + 1], scratch[1, : voters - 1]
            for back in range(len(recent)):
                recent[back] = times[row - len(recent) + 1 + back]
            _sort(recent)
            clock, reach = max(clock, recent[len(recent) - 1 - voters // 2]), tolerance
            if len(recent) == voters:
                for gap in range(len(gaps)):
                    gaps[gap] = recent[gap + 1] - recent[gap]
                _sort(gaps)
                reach = max(reach, 8 * gaps[len(gaps) // 2])
            for time in recent:
                clock = time if clock < time <= clock + reach else clock
        clocks[row - first], before = clock, before if clock == previous else previous
    return before
